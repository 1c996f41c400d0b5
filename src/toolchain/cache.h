// The kernel cache: in memory, and behind that on disk.
//
// Kernels that were compiled together share an image, and are kept together as a bundle. Each is
// found by its own source text and by the identity of its compiler, both compared in full.
#pragma once

#include "base/list.h"

typedef struct pn_bundle pn_bundle;

pn_bytes pn_bundle_image(const pn_bundle *bundle);
void pn_bundle_release(pn_bundle *bundle); // Accepts NULL.

// The caller releases what these two give. Trouble with the disk is a miss, never an error.
pn_bundle *pn_cache_find(pn_bytes identity, pn_bytes source); // NULL if absent.
pn_status pn_cache_add(pn_bytes identity, const pn_bytes *sources, int count, pn_bytes image,
                       pn_bundle **out);

// Changes how many bytes are kept, so that a test can reach the limits. Memory shrinks at once, and
// the disk as more is added.
void pn_cache_limit(int64_t memory_bytes, int64_t disk_bytes);
