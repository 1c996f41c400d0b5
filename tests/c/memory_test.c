// Allocators, limits, views and redzones, on every backend.
#include "executables.h"
#include "runtime/buffers/foreign.h"

enum { MIB = 1 << 20, LIMIT = 64 * MIB };

static const pn_allocator_kind allocators[] = {PN_BEST_FIT, PN_PLATFORM, PN_STREAM_ORDERED,
                                               PN_VIRTUAL};

static pn_executor *outer;

static double share(int64_t bytes) {
  return ((double)bytes + 0.5) / (double)blank.target.memory_bytes;
}

static void open_with(pn_memory_options options) {
  outer = executor;
  CHECK_OK(pn_executor_create(backend, 0, &options, &executor));
}

static void close_it(void) {
  close_executor(executor);
  executor = outer;
}

static pn_memory_stats stats(void) { return pn_executor_memory_stats(executor, PN_MEMORY_DEVICE); }

static void trim(void) {
  CHECK_OK(pn_executor_lock(executor));
  pn_executor_trim(executor);
  pn_executor_unlock(executor);
}

static pn_status allocate(int64_t size, pn_pool_block **out) {
  return pn_executor_allocate(executor, PN_MEMORY_DEVICE, size, out);
}

static void give_back(pn_pool_block *block) {
  pn_pool_free(&executor->pools[PN_MEMORY_DEVICE], block);
}

// Each run's arguments are freed while it is still on the stream.
static void check_chain_of_runs(void) {
  enum { RUNS = 20 };
  pn_executable *program = new_program();
  for (int i = 0; i < PORTS; i++) {
    add_mix(&program->commands, (mix){argument(i), .out = scratch(i), .tabled = true});
    add_mix(&program->commands,
            (mix){scratch(i), .out = result(i), .immediate = 1, .tabled = true});
  }
  pn_loaded *loaded = load(program);
  cell values = {5, [CELL - 1] = 7}, got;
  pn_buffer *arguments[] = {upload_cell(values), upload_cell(values)}, *results[PORTS];
  for (int run = 0; run < RUNS; run++) {
    CHECK_OK(execute(loaded, arguments, results));
    release_all(arguments);
    memcpy(arguments, results, sizeof results);
    for (int i = 0; i < CELL; i++) values[i] = 9 * values[i] + 1;
  }
  CHECK_OK(download(arguments[1], got));
  CHECK(!memcmp(got, values, sizeof got));
  release_all(arguments);
  pn_loaded_release(loaded);
}

static void test_each_allocator(void) {
  for (int i = 0; i < PN_COUNT_OF(allocators); i++) {
    open_with((pn_memory_options){allocators[i], .fraction = share(LIMIT)});
    CHECK(stats().limit == LIMIT && stats().reserved == 0);
    check_chain_of_runs();
    pn_pool_block *odd = NULL, *large = NULL, *refused = NULL;
    CHECK_OK(allocate(3, &odd));
    CHECK_OK(allocate(40 * MIB + 1, &large));
    CHECK(odd->address % PN_BUFFER_ALIGNMENT == 0 && large->address % PN_BUFFER_ALIGNMENT == 0);
    CHECK_FAILS(allocate(30 * MIB, &refused), "buffers in use:\n    40.00 MiB");
    give_back(large);
    CHECK_OK(allocate(30 * MIB, &large));
    give_back(large);
    give_back(odd);
    trim();
    CHECK(stats().reserved == 0 && stats().peak_in_use > 40 * MIB &&
          stats().peak_reserved <= LIMIT);
    close_it();
  }
}

// The queued backend, with a driver's cache of one block. It checks that memory goes back to the
// system only when no work is left that might use it.

static struct {
  pn_pointer address;
  bool in_use;
} cached;
static int blocks_released;

static void note_idle_release(pn_device *device) {
  CHECK(advance_queue(device, 0) == device->stream->count);
  blocks_released++;
}

static void watched_free(pn_device *device, pn_memory memory, pn_pointer address, int64_t size) {
  note_idle_release(device);
  pn_sim_backend.free(device, memory, address, size);
}

static void watched_unmap(pn_device *device, pn_pointer page) {
  note_idle_release(device);
  pn_host_memory.virtual_memory->unmap(device, page);
}

static pn_status open_cache(pn_device *device, void **cache) {
  (void)device;
  *cache = &cached;
  return NULL;
}

static void close_cache(pn_device *device, void *cache) {
  CHECK(device && cache && !cached.address);
}

static pn_status take_cached(pn_device *device, void *cache, int64_t size, pn_pointer *out) {
  CHECK(cache == &cached && size == CELL_BYTES && !cached.in_use);
  if (!cached.address)
    PN_TRY(pn_sim_backend.allocate(device, PN_MEMORY_DEVICE, size, &cached.address));
  cached.in_use = true;
  *out = cached.address;
  return NULL;
}

static void give_cached(pn_device *device, pn_pointer address) {
  CHECK(device && address == cached.address);
  cached.in_use = false;
}

static void trim_cache(pn_device *device, void *cache, int64_t kept_bytes) {
  CHECK(cache == &cached && !kept_bytes && !cached.in_use);
  if (cached.address) watched_free(device, PN_MEMORY_DEVICE, cached.address, CELL_BYTES);
  cached.address = 0;
}

static void watch_releases(void) {
  static const pn_ordered_calls ordered = {.open = open_cache,
                                           .close = close_cache,
                                           .allocate = take_cached,
                                           .free = give_cached,
                                           .trim = trim_cache};
  static pn_virtual_calls pages;
  static const pn_memory_calls calls = {.ordered = &ordered, .virtual_memory = &pages};
  pages = *pn_host_memory.virtual_memory;
  pages.unmap = watched_unmap;
  queued_backend.memory = &calls;
  queued_backend.free = watched_free;
}

// Fills a new block and copies it to `kept`, and frees it while both are still on the stream.
static void pass_through_a_block(uint32_t value, pn_pointer kept) {
  pn_device *device = executor->device;
  pn_pool_block *block = NULL;
  CHECK_OK(allocate(CELL_BYTES, &block));
  CHECK_OK(pn_executor_lock(executor));
  CHECK_OK(backend->fill(device, device->stream, block->address, value, 4, CELL));
  CHECK_OK(backend->copy(device, device->stream, kept, block->address, CELL_BYTES));
  pn_executor_unlock(executor);
  give_back(block);
}

static void test_frees_wait_for_the_stream(void) {
  if (backend == &queued_backend) watch_releases();
  for (int i = 0; i < PN_COUNT_OF(allocators); i++) {
    open_with((pn_memory_options){allocators[i], .fraction = share(LIMIT)});
    pn_pool_block *kept = NULL;
    CHECK_OK(pn_executor_allocate(executor, PN_MEMORY_PINNED_HOST, sizeof(cell[2]), &kept));
    blocks_released = 0;
    for (uint32_t round = 0; round < 2; round++)
      pass_through_a_block(7 + round, kept->address + round * sizeof(cell));
    trim();
    const cell *got = (const cell *)kept->address;
    CHECK(got[0][0] == 7 && got[0][CELL - 1] == 7 && got[1][0] == 8 && got[1][CELL - 1] == 8);
    CHECK(stats().reserved == 0 && (backend != &queued_backend || blocks_released));
    pn_pool_free(&executor->pools[PN_MEMORY_PINNED_HOST], kept);
    close_it();
  }
  make_queued_backend(); // As it was.
}

static void test_preallocation_outlasts_trimming(void) {
  for (int i = 0; i < 2; i++) {
    open_with((pn_memory_options){i ? PN_VIRTUAL : PN_BEST_FIT, share(LIMIT), .preallocate = true});
    CHECK(stats().reserved == LIMIT && stats().peak_in_use == 0);
    pn_pool_block *block = NULL;
    CHECK_FAILS(allocate(LIMIT + 1, &block), "out of memory");
    CHECK(stats().reserved == LIMIT);
    CHECK_OK(allocate(LIMIT, &block));
    give_back(block);
    close_it();
  }
}

// Every other block is freed, so no hole has room for the last one.
static void test_virtual_memory_does_not_fragment(void) {
  enum { BLOCKS = LIMIT / PN_PAGE_BYTES };
  for (int i = 0; i < 2; i++) {
    open_with((pn_memory_options){i ? PN_VIRTUAL : PN_BEST_FIT, share(LIMIT), .preallocate = true});
    pn_pool *pool = &executor->pools[PN_MEMORY_DEVICE];
    pool->preallocated = 0;
    pn_pool_block *blocks[BLOCKS], *last = NULL;
    for (int b = 0; b < BLOCKS; b++) CHECK_OK(allocate(PN_PAGE_BYTES, &blocks[b]));
    for (int b = 0; b < BLOCKS; b += 2) give_back(blocks[b]);
    CHECK_FAILS(allocate(LIMIT / 2, &last), i ? NULL : "in pieces");
    give_back(last);
    for (int b = 1; b < BLOCKS; b += 2) give_back(blocks[b]);
    close_it();
  }
}

static void test_overlapping_maps_are_refused(void) {
  pn_address_space space;
  CHECK_OK(pn_address_space_reserve(executor->device, 3, &space));
  CHECK_OK(pn_address_space_map(&space, 1));
  CHECK_FAILS(pn_address_space_map(&space, 1), "mapped already");
  CHECK_FAILS(pn_address_space_map(&space, 3), "outside");
  pn_address_space_unmap(&space, 1);
  CHECK_OK(pn_address_space_map(&space, 1));
  CHECK(space.is_mapped[1] && !space.is_mapped[0] && space.base % PN_BUFFER_ALIGNMENT == 0);
  pn_address_space_release(&space);
}

static void test_collectives_have_their_own_pool(void) {
  open_with((pn_memory_options){.fraction = 0.75});
  pn_pool_block *block = NULL;
  CHECK(pn_pool_stats(&executor->collective).limit == blank.target.memory_bytes / 4);
  CHECK_OK(pn_pool_allocate(&executor->collective, MIB, &block));
  CHECK(block && stats().reserved == 0);
  pn_pool_free(&executor->collective, block);
  close_it();
  open_with((pn_memory_options){.collective_bytes = MIB});
  CHECK_OK(pn_pool_allocate(&executor->collective, MIB + 1, &block));
  CHECK(!block);
  close_it();
}

static void test_unified_memory(void) {
  pn_executor *refused = NULL;
  CHECK_FAILS(pn_executor_create(backend, 0, &(pn_memory_options){.fraction = 2}, &refused),
              "unless memory is unified");
  CHECK_FAILS(
      pn_executor_create(backend, 0, &(pn_memory_options){PN_VIRTUAL, .unified = true}, &refused),
      "needs the allocator");
  open_with((pn_memory_options){.fraction = share(LIMIT), .unified = true, .preallocate = true});
  CHECK(stats().reserved == 0);
  check_chain_of_runs();
  close_it();
}

static pn_status open_small_device(int ordinal, pn_device **out) {
  PN_TRY(pn_sim_backend.open(ordinal, out));
  (*out)->target.memory_bytes = 4 * MIB;
  return NULL;
}

// Only ever on a simulated device: paging through more than a real GPU holds can stall it.
static void test_unified_memory_oversubscribes(void) {
  pn_backend small = pn_sim_backend;
  small.open = open_small_device;
  outer = executor;
  CHECK_OK(pn_executor_create(&small, 0, &(pn_memory_options){.fraction = 2, .unified = true},
                              &executor));
  pn_pool_block *block = NULL, *refused = NULL;
  CHECK_OK(allocate(7 * MIB, &block));
  CHECK_FAILS(allocate(2 * MIB, &refused), "limit is 8.00 MiB");
  give_back(block);
  close_it();
}

static pn_status one_mib_is_free(pn_device *device, int64_t *out) {
  (void)device;
  *out = MIB;
  return NULL;
}

static void test_running_out_recalls_the_last_load(void) {
  pn_backend crowded = pn_sim_backend;
  crowded.memory = &(pn_memory_calls){.free_bytes = one_mib_is_free};
  open_with((pn_memory_options){.fraction = share(MIB)});
  executor->device->backend = &crowded;
  executor->free_bytes_at_load = 3 * MIB;
  pn_pool_block *refused = NULL;
  CHECK_FAILS(allocate(2 * MIB, &refused), "has 1.00 MiB free, but had 3.00 MiB at the last");
  CHECK_FAILS(allocate(4 * MIB, &refused), "has 1.00 MiB free.");
  close_it();
}

typedef struct {
  atomic_int releases;
} lender;

static void note_release(void *address, void *context) {
  lender *owner = context;
  CHECK(address && pn_timeline_passed(&executor->timeline, executor->timeline.issued));
  owner->releases++;
}

static void check_view(bool names_stream) {
  cell values = {1, 2, 3, 0x5eed + names_stream}, got;
  pn_buffer *owned = upload_cell(values), *arguments[] = {NULL, owned}, *results[PORTS];
  lender owner = {0};
  pn_foreign_memory memory = {.release = note_release, .owner = &owner};
  CHECK_OK(pn_buffer_address(owned, &memory.address));
  if (names_stream) memory.stream = executor->device->stream;
  CHECK_OK(pn_buffer_view(*pn_buffer_describe(owned), &memory, &arguments[0]));
  CHECK_OK(download(arguments[0], got));
  CHECK(!memcmp(got, values, sizeof got)); // It waited for the upload.
  pn_executable *program = affine_program();
  program->results.at[0].donor = 0;
  pn_loaded *loaded = load(program);
  CHECK_OK(execute(loaded, arguments, results));
  CHECK(pn_buffer_is_deleted(arguments[0]));
  while (!owner.releases) sched_yield();
  CHECK_OK(download(results[0], got));
  CHECK(got[2] == 10);
  CHECK_OK(download(owned, got));
  CHECK(!memcmp(got, values, sizeof got)); // The donation was copied.
  release_all(arguments);
  release_all(results);
  pn_loaded_release(loaded);
  CHECK(owner.releases == 1);
}

static void test_a_view_is_released_after_its_readers(void) {
  check_view(false);
  if (backend->await) check_view(true);
}

static void test_a_view_is_released_after_its_executor_has_stopped(void) {
  open_with((pn_memory_options){0});
  pn_buffer *owned = upload_cell((cell){0}), *view = NULL;
  lender owner = {0};
  pn_foreign_memory memory = {.release = note_release, .owner = &owner};
  CHECK_OK(pn_buffer_address(owned, &memory.address));
  CHECK_OK(pn_buffer_view(*pn_buffer_describe(owned), &memory, &view));
  pn_executor_stop(executor);
  for (int i = 0; i < 4; i++) pn_buffer_release(upload_cell((cell){0})); // The stream is not idle.
  pn_buffer_release(view);
  CHECK(owner.releases == 1);
  pn_buffer_release(owned);
  close_it();
}

// Writes one byte anywhere. The simulator refuses that by itself, so it runs only elsewhere.
static const pn_kernel *stray_kernel(void) {
  pn_kernel_builder *k = pn_kernel_begin(&blank.arena, &blank.target, blank.target.wave_size);
  pn_kernel_array out = pn_k_buffer(k, 0);
  pn_reg offset = pn_k_scalar_parameter(k, PN_S32), byte = pn_k_int(k, PN_U32, 1);
  pn_k_store(k, (pn_address){out, offset, 1, 0}, PN_U8, 1, &byte, 0);
  return pn_kernel_finish(k);
}

static pn_status write_at(pn_executable *program, pn_slot slot, int64_t offset) {
  program->commands = (pn_commands){0};
  pn_command *command = add_launch(&program->commands, 0, 1);
  add_word(command, (pn_word){PN_WORD_ADDRESS, true, .slot = slot});
  add_word(command, immediate(offset));
  pn_loaded *loaded = load(program);
  pn_buffer *arguments[] = {upload_cell((cell){0}), upload_cell((cell){0})}, *results[PORTS];
  CHECK_OK(execute(loaded, arguments, results));
  pn_status status = pn_event_wait(pn_buffer_definition(results[0]));
  release_all(arguments);
  release_all(results);
  pn_loaded_release(loaded);
  return status;
}

static void test_redzones(void) {
  enum { ZONE = 8 * MIB };
  setenv("PINION_REDZONES", "8388608", 1);
  open_with((pn_memory_options){0});
  setenv("PINION_REDZONES", "1", 1);
  if (blank.target.code != PN_CODE_KERNEL_IR) {
    pn_executable own = {.target = blank.target}, *program = new_program();
    const pn_kernel *kernel = stray_kernel();
    CHECK_OK(pn_build_kernels(&own, &kernel, 1, blank.target.code, NULL));
    program->images.at = own.images.at;
    program->kernels.at = own.kernels.at;
    program->images.count = program->kernels.count = 1;
    pn_slot odd = {PN_IN_SCRATCH, 0, CELL_BYTES, 13};
    CHECK_FAILS(write_at(program, odd, 13), "byte 1 past the end of a temporary, which has 13");
    CHECK_FAILS(write_at(program, odd, 12 + ZONE), "byte 8388608 past the end");
    CHECK_FAILS(write_at(program, odd, -ZONE), "byte 8388608 before the start");
    CHECK_FAILS(write_at(program, result(1), -1), "byte 1 before the start of result 1");
    CHECK_FAILS(write_at(program, argument(0), CELL_BYTES), "a test's command: the kernel ");
    CHECK_FAILS(write_at(program, odd, 13), own.kernels.at[0].symbol);
    CHECK_OK(write_at(program, odd, 12));
    CHECK_OK(write_at(program, odd, 0));
    pn_arena_release(&own.arena);
  }
  close_it();
  open_with((pn_memory_options){0});
  check_chain_of_runs();
  close_it();
  unsetenv("PINION_REDZONES");
}

static void test_opening_may_fail(void) {
  for (long nth = 1, unreached = 0; !unreached; nth++) {
    pn_executor *opened = NULL;
    pn_fail_allocation(nth);
    pn_status status = pn_executor_create(
        backend, 0, &(pn_memory_options){PN_VIRTUAL, share(LIMIT), .preallocate = true}, &opened);
    unreached = pn_fail_allocation(0);
    CHECK_FAILS(status, unreached ? NULL : "out of host memory");
    if (opened) pn_executor_stop(opened);
    if (opened) pn_executor_release(opened);
  }
}

static void test_memory(void) {
  RUN(test_each_allocator);
  RUN(test_frees_wait_for_the_stream);
  RUN(test_preallocation_outlasts_trimming);
  RUN(test_virtual_memory_does_not_fragment);
  RUN(test_overlapping_maps_are_refused);
  RUN(test_collectives_have_their_own_pool);
  RUN(test_unified_memory);
  RUN(test_a_view_is_released_after_its_readers);
  RUN(test_a_view_is_released_after_its_executor_has_stopped);
  RUN(test_redzones);
  if (backend == &pn_sim_backend) RUN(test_unified_memory_oversubscribes);
  if (backend == &pn_sim_backend) RUN(test_running_out_recalls_the_last_load);
  if (backend == &pn_sim_backend) RUN(test_opening_may_fail);
}

int main(int argc, char **argv) { return run_on_every_backend(argc, argv, test_memory); }
