// An executor's pools: their limits, the scratch, and what happens when they run out.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "runtime/executor.h"

enum { LISTED_BUFFERS = 5 };

static const double DEFAULT_PREALLOCATED_FRACTION = 0.75;

static pn_status check_options(const pn_memory_options *options) {
  enum { MOST_OVERSUBSCRIPTION = 1000 };
  double fraction = options->fraction;
  if (fraction >= 0 && fraction <= (options->unified ? MOST_OVERSUBSCRIPTION : 1)) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "the memory fraction is %g; it must be between 0 and %s",
                 fraction, options->unified ? "1000" : "1, unless memory is unified");
}

static int64_t share_of(const pn_device *device, double fraction) {
  return (int64_t)(fraction * (double)device->target.memory_bytes);
}

pn_status pn_executor_open_pools(pn_executor *executor, const pn_memory_options *options) {
  pn_device *device = executor->device;
  pn_target host;
  PN_TRY(check_options(options));
  PN_TRY(pn_target_named("host", &host));
  double fraction = options->fraction > 0 ? options->fraction : 1;
  pn_pool_options main = {PN_MEMORY_DEVICE, share_of(device, fraction), options->allocator,
                          options->unified};
  pn_pool_options pinned = {PN_MEMORY_PINNED_HOST, .limit = options->pinned_bytes};
  pn_pool_options collective = {PN_MEMORY_DEVICE, .limit = options->collective_bytes};
  if (!pinned.limit) pinned.limit = host.memory_bytes;
  if (!collective.limit) collective.limit = share_of(device, fraction < 1 ? 1 - fraction : 1);
  PN_TRY(pn_pool_init(&executor->pools[PN_MEMORY_DEVICE], device, main));
  PN_TRY(pn_pool_init(&executor->pools[PN_MEMORY_PINNED_HOST], device, pinned));
  PN_TRY(pn_pool_init(&executor->collective, device, collective));

  // Unified memory has no place until it is touched, so taking it early would secure nothing.
  if (!options->preallocate || options->unified || options->allocator == PN_PLATFORM) return NULL;
  double early = options->preallocated_fraction > 0 ? options->preallocated_fraction
                 : options->fraction > 0            ? fraction
                                                    : DEFAULT_PREALLOCATED_FRACTION;
  return pn_pool_preallocate(&executor->pools[PN_MEMORY_DEVICE],
                             share_of(device, early) / pn_max(options->sharers, 1));
}

void pn_executor_close_pools(pn_executor *executor) {
  pn_executor_free_scratch(executor);
  for (int i = 0; i < PN_MEMORY_COUNT; i++) pn_pool_destroy(&executor->pools[i]);
  pn_pool_destroy(&executor->collective);
}

void pn_executor_free_scratch(pn_executor *executor) {
  pn_pool_free(&executor->pools[PN_MEMORY_DEVICE], executor->scratch);
  executor->scratch = NULL;
  executor->scratch_bytes = 0;
}

void pn_executor_trim(pn_executor *executor) {
  pn_executor_free_scratch(executor);
  pn_executor_drain(executor);
  for (int i = 0; i < PN_MEMORY_COUNT; i++) pn_pool_trim(&executor->pools[i]);
  pn_pool_trim(&executor->collective);
}

void pn_executor_poison(pn_executor *executor, pn_pointer address, int64_t size) {
  pn_device *device = executor->device;
  if (device->backend->poison) device->backend->poison(device, address, size);
}

typedef struct {
  const pn_executor *executor;
  pn_pool *pool;
  int64_t size;
  const pn_purpose *purpose;
} request;

static const char *show_bytes(pn_arena *arena, int64_t bytes) {
  int unit = (int)pn_clamp(pn_floor_log2(bytes) / 10, 1, 4);
  return pn_format(arena, "%.2f %ciB", (double)bytes / (double)pn_bit(10 * unit), " KMGT"[unit]);
}

static void print_purpose(pn_text *text, const pn_purpose *purpose) {
  pn_print(text, "%s", purpose->role);
  if (!purpose->is_array) return;
  pn_print(text, " %s[", pn_dtypes[purpose->dtype].name);
  pn_print_ints(text,
                (pn_ints){purpose->dims, (int)pn_min(purpose->rank, PN_COUNT_OF(purpose->dims))});
  pn_print(text, "%s]", purpose->rank > PN_COUNT_OF(purpose->dims) ? ",..." : "");
}

static void print_largest(pn_text *text, pn_pool *pool) {
  pn_pool_block largest[LISTED_BUFFERS];
  int64_t count = pn_pool_list_largest(pool, largest, LISTED_BUFFERS);
  if (count) pn_print(text, "\nThe largest of the %" PRId64 " buffers in use:", count);
  for (int i = 0; i < pn_min(count, LISTED_BUFFERS); i++) {
    pn_print(text, "\n  %11s  ", show_bytes(text->arena, largest[i].size));
    print_purpose(text, &largest[i].purpose);
  }
}

// If there was room when the last program was loaded, something has taken it since.
static void print_free_memory(pn_text *text, const request *wanted) {
  int64_t now = pn_device_free_bytes(wanted->pool->device);
  int64_t earlier = wanted->executor->free_bytes_at_load;
  if (now < 0) return;
  pn_print(text, " The device has %s free", show_bytes(text->arena, now));
  if (now < wanted->size && wanted->size <= earlier)
    pn_print(text, ", but had %s at the last compile or load", show_bytes(text->arena, earlier));
  pn_print(text, ".");
}

static void raise_exhaustion(pn_arena *arena, void *context) {
  const request *wanted = context;
  pn_pool *pool = wanted->pool;
  pn_device *device = pool->device;
  pn_memory_stats stats = pn_pool_stats(pool);
  bool on_device = pool->options.memory == PN_MEMORY_DEVICE;
  pn_text text = {.arena = arena};
  pn_print(&text, "out of memory on %s: cannot allocate %" PRId64 " bytes (%s) of %s memory for ",
           device->target.name, wanted->size, show_bytes(arena, wanted->size),
           on_device ? "device" : "pinned host");
  print_purpose(&text, wanted->purpose);
  pn_print(&text, ".\nThe pool holds %s, of which %s is in use, and its limit is %s.",
           show_bytes(arena, stats.reserved), show_bytes(arena, stats.in_use),
           show_bytes(arena, stats.limit));
  if (on_device) print_free_memory(&text, wanted);
  if (on_device && pool->options.allocator == PN_BEST_FIT &&
      wanted->size <= stats.reserved - stats.in_use) {
    pn_print(&text, " The unused part is in pieces; XLA_PYTHON_CLIENT_ALLOCATOR=vmm avoids that.");
  }
  print_largest(&text, pool);
  pn_raise(arena, PN_RESOURCE_EXHAUSTED, "%s", text.data);
}

pn_status pn_executor_allocate_locked(pn_executor *executor, pn_pool *pool, int64_t size,
                                      const pn_purpose *purpose, pn_pool_block **out) {
  PN_TRY(pn_pool_allocate_for(pool, size, purpose, out));
  if (*out) return NULL;
  pn_executor_trim(executor);
  PN_TRY(pn_pool_allocate_for(pool, size, purpose, out));
  return *out ? NULL : pn_in_new_arena(raise_exhaustion, &(request){executor, pool, size, purpose});
}

pn_status pn_executor_allocate_for(pn_executor *executor, pn_pool *pool, int64_t size,
                                   const pn_purpose *purpose, pn_pool_block **out) {
  pn_status status = pn_pool_allocate_for(pool, size, purpose, out);
  if (!status && !*out) {
    status = pn_executor_lock(executor);
    if (!status) status = pn_executor_allocate_locked(executor, pool, size, purpose, out);
    pn_executor_unlock(executor);
  }
  if (*out) pn_executor_poison(executor, (*out)->address, (*out)->size);
  return status ? pn_executor_explain(executor, status) : NULL;
}

pn_status pn_executor_allocate(pn_executor *executor, pn_memory memory, int64_t size,
                               pn_pool_block **out) {
  static const pn_purpose purpose = {.role = "a program's constants or temporaries"};
  return pn_executor_allocate_for(executor, &executor->pools[memory], size, &purpose, out);
}

pn_status pn_executor_grow_scratch(pn_executor *executor, int64_t size) {
  if (executor->scratch && size <= executor->scratch_bytes) return NULL;
  static const pn_purpose purpose = {.role = "temporaries"};
  pn_pool *pool = &executor->pools[PN_MEMORY_DEVICE];
  pn_executor_free_scratch(executor);
  pn_pool_block *block = NULL;
  PN_TRY(pn_pool_allocate_for(pool, pn_max(size, PN_SMALLEST_SCRATCH), &purpose, &block));
  if (!block) PN_TRY(pn_executor_allocate_locked(executor, pool, size, &purpose, &block));
  executor->scratch = block;
  executor->scratch_bytes = block->size;
  return NULL;
}

pn_memory_stats pn_executor_memory_stats(pn_executor *executor, pn_memory memory) {
  return pn_pool_stats(&executor->pools[memory]);
}

void pn_executor_clear_memory_stats(pn_executor *executor) {
  for (int i = 0; i < PN_MEMORY_COUNT; i++) pn_pool_clear_stats(&executor->pools[i]);
}
