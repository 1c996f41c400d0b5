// Runs kernel IR on the CPU, and reports what a GPU would get wrong in silence.
//
// Waves take turns in a shuffled order between barriers, so a missing barrier changes the result.
// Every access is checked for bounds and alignment, and fresh variables and arrays hold poison.
#pragma once

#include "base/list.h"

typedef struct pn_interpreter pn_interpreter;

// Validates and copies `encoded`, the bytes of pn_kernel_encode. They need no alignment.
pn_status pn_interpreter_create(pn_bytes encoded, pn_interpreter **out);
void pn_interpreter_destroy(pn_interpreter *interpreter); // Accepts NULL.

int pn_interpreter_parameter_count(const pn_interpreter *interpreter);

// Runs `block_count` blocks from `first_block` on the calling thread; several threads may call at
// once. `words` has an item for each parameter. So has `extents`, unless it is NULL for no bounds:
// how many bytes a buffer parameter may touch, or for PN_INDIRECT, the buffer behind it.
pn_status pn_interpreter_run(const pn_interpreter *interpreter, const uint64_t *words,
                             const int64_t *extents, int64_t first_block, int64_t block_count);
