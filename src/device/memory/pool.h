// A memory pool: hands out blocks of one kind of a device's memory, up to a limit, and keeps count.
//
// An allocator decides where blocks come from. Under each, a block may be freed as soon as the last
// work that touches it is on the device's stream. Thread-safe.
#pragma once

#include <pthread.h>

#include "device/memory/address_space.h"

typedef enum {
  PN_BEST_FIT,       // Cuts blocks from chunks that it takes as demand grows, and keeps.
  PN_PLATFORM,       // Asks the driver for each block, and waits for the stream to free it.
  PN_STREAM_ORDERED, // The driver's own cache, where it has one; else as PN_PLATFORM.
  PN_VIRTUAL,        // Best fit in one range of addresses, whose pages are mapped on demand.
} pn_allocator_kind;

typedef struct {
  pn_memory memory;
  int64_t limit;
  pn_allocator_kind allocator;
  bool unified; // Device memory that spills to the host. Only for the first two allocators.
} pn_pool_options;

// In bytes, but for the count.
typedef struct {
  int64_t in_use, peak_in_use;
  int64_t reserved, peak_reserved; // Taken from the device, whether in use or cached.
  int64_t allocations, largest_allocation;
  int64_t limit;
} pn_memory_stats;

// What a block is for, to be named when memory runs out.
typedef struct {
  const char *role; // A literal, such as "a result".
  bool is_array;
  pn_dtype dtype;
  int rank;
  int64_t dims[6]; // As many as fit.
} pn_purpose;

typedef struct pn_pool_block {
  pn_pointer address;
  int64_t size;
  bool is_free;
  struct pn_pool_block *below, *above;   // Neighbours in its chunk.
  struct pn_pool_block *previous, *next; // In its bin while free, else among those in use.
  pn_purpose purpose;
} pn_pool_block;

enum { PN_POOL_BINS = 512 };

typedef struct {
  pthread_mutex_t lock;
  pn_device *device;
  pn_pool_options options;
  const struct pn_allocator *allocator;
  pn_memory_stats stats;
  int64_t preallocated; // Trimming keeps this much.
  pn_pool_block *in_use, *spare_records;

  // The allocators' own.
  uint64_t filled_bins[PN_POOL_BINS / 64];
  pn_pool_block *bins[PN_POOL_BINS];
  pn_address_space space;
  void *driver_cache;
} pn_pool;

// Destroy the pool even if this fails.
pn_status pn_pool_init(pn_pool *pool, pn_device *device, pn_pool_options options);
void pn_pool_destroy(pn_pool *pool); // Accepts a zeroed one. No block is in use, nor the stream.

// Takes this much from the device for good, or what it can get of that.
pn_status pn_pool_preallocate(pn_pool *pool, int64_t size);

// These give NULL when the device or the limit has no room. A size of 0 still gets a block.
pn_status pn_pool_allocate_for(pn_pool *pool, int64_t size, const pn_purpose *purpose,
                               pn_pool_block **out);
pn_status pn_pool_allocate(pn_pool *pool, int64_t size, pn_pool_block **out); // Working memory.
void pn_pool_free(pn_pool *pool, pn_pool_block *block);                       // Accepts NULL.

// Gives cached memory back to the device. The stream is idle.
void pn_pool_trim(pn_pool *pool);

pn_memory_stats pn_pool_stats(pn_pool *pool);
void pn_pool_clear_stats(pn_pool *pool); // Peaks and counts start again from now.

// Copies the largest blocks in use, largest first, and returns how many are in use in all.
int64_t pn_pool_list_largest(pn_pool *pool, pn_pool_block *out, int capacity);
