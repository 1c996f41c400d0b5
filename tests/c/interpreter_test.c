// The interpreter against plain C, and each of its checks against a kernel with that mistake.
#include <stdalign.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "kernel_fixture.h"

enum { THREADS = 128, BLOCKS = 8, ITEMS = THREADS * BLOCKS };

static alignas(16) int32_t cells[ITEMS];

// Runs a kernel whose only parameter is `cells`.
static pn_status run(pn_kernel_builder *k, int blocks) {
  return interpret(pn_k_arena(k), pn_kernel_finish(k), &(uint64_t){(uintptr_t)cells},
                   &(int64_t){sizeof cells}, blocks);
}

static pn_reg global_thread(pn_kernel_builder *k) {
  return pn_k_binary(k, PN_K_ADD, pn_k_binary_int(k, PN_K_MUL, pn_k_block(k), THREADS),
                     pn_k_thread(k));
}

static void add_to(pn_kernel_builder *k, pn_variable sum, pn_reg x) {
  pn_k_set(k, sum, pn_k_binary(k, PN_K_ADD, pn_k_get(k, sum), x));
}

static int32_t wander(int32_t x) {
  for (int32_t sum = 0;; x = x % 2 ? 3 * x + 1 : x / 2) {
    for (int32_t i = 0; i < x % 5; i++) {
      sum += i;
      if (sum > 200) return sum;
    }
    if (x == 1) return sum;
    sum += x % 2 ? 7 : 0;
  }
}

static void test_divergent_control_flow(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
  pn_kernel_array out = pn_k_buffer(k, 0);
  pn_variable state = pn_k_variable(k, PN_S32), sum = pn_k_variable(k, PN_S32);
  pn_k_set(k, state, pn_k_binary_int(k, PN_K_ADD, global_thread(k), 1));
  pn_k_set(k, sum, s32(k, 0));
  pn_k_loop(k);
  pn_reg x = pn_k_get(k, state);
  add_to(k, sum, pn_k_for(k, s32(k, 0), pn_k_binary_int(k, PN_K_REM, x, 5), s32(k, 1), 0));
  pn_k_break_if(k, pn_k_binary_int(k, PN_K_GT, pn_k_get(k, sum), 200));
  pn_k_end(k);
  pn_k_if(k, pn_k_convert(k, pn_k_binary_int(k, PN_K_AND, x, 1), PN_PRED));
  pn_k_break_if(k, pn_k_binary_int(k, PN_K_EQ, x, 1));
  pn_k_set(k, state, pn_k_binary_int(k, PN_K_ADD, pn_k_binary_int(k, PN_K_MUL, x, 3), 1));
  add_to(k, sum, s32(k, 7));
  pn_k_else(k);
  pn_k_set(k, state, pn_k_binary_int(k, PN_K_DIV, x, 2));
  pn_k_end(k);
  pn_k_end(k);
  store_item(k, out, global_thread(k), pn_k_get(k, sum));
  CHECK_OK(run(k, BLOCKS));
  for (int i = 0; i < ITEMS; i++) CHECK(cells[i] == wander(i + 1));
}

// Counts the cells that a hand-over through shared memory gets wrong.
static int pass_to_next_wave(pn_arena *arena, bool with_barrier) {
  pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
  pn_kernel_array out = pn_k_buffer(k, 0), tile = pn_k_shared(k, sizeof(int32_t[THREADS]));
  store_item(k, tile, pn_k_thread(k), global_thread(k));
  if (with_barrier) pn_k_barrier(k);
  pn_reg lower_wave =
      pn_k_binary_int(k, PN_K_MAX, pn_k_binary_int(k, PN_K_SUB, pn_k_thread(k), 32), 0);
  store_item(k, out, global_thread(k), load_item(k, tile, lower_wave, PN_S32));
  CHECK_OK(run(k, BLOCKS));
  int wrong = 0;
  for (int i = 0; i < ITEMS; i++) wrong += cells[i] != i - pn_min(i % THREADS, 32);
  return wrong;
}

// Running the waves in rising order would hide this one.
static void test_missing_barrier_shows(pn_arena *arena) {
  CHECK(pass_to_next_wave(arena, true) == 0);
  CHECK(pass_to_next_wave(arena, false) > 0);
}

static void test_shuffles(pn_arena *arena) {
  for (pn_shuffle_kind kind = PN_SHUFFLE_XOR; kind <= PN_SHUFFLE_FROM; kind++) {
    pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
    pn_reg x = pn_k_convert(k, pn_k_thread(k), PN_F64);
    store_item(k, pn_k_buffer(k, 0), pn_k_thread(k),
               pn_k_convert(k, pn_k_shuffle(k, kind, x, s32(k, 5)), PN_S32));
    CHECK_OK(run(k, 1));
    for (int i = 0, lane = 0; i < THREADS; i++, lane = i % 32) {
      int sources[] = {i ^ 5, lane < 5 ? i : i - 5, lane >= 27 ? i : i + 5, i - lane + 5};
      CHECK(cells[i] == sources[kind]);
    }
  }
}

static void test_fresh_memory_is_poisoned(pn_arena *arena) {
  for (int source = 0; source < 3; source++) {
    pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
    pn_kernel_array array = source ? pn_k_shared(k, 4) : pn_k_private(k, 4);
    pn_reg x = source < 2 ? load_item(k, array, 0, PN_F32) : pn_k_get(k, pn_k_variable(k, PN_F32));
    store_item(k, pn_k_buffer(k, 0), global_thread(k),
               pn_k_convert(k, pn_k_binary(k, PN_K_NE, x, x), PN_S32));
    pn_k_barrier(k);
    store_item(k, array, 0, s32(k, 0));
    CHECK_OK(run(k, BLOCKS));
    for (int i = 0; i < ITEMS; i++) CHECK(cells[i] == 1);
  }
}

static pn_status store_at(pn_arena *arena, int64_t offset, int count, bool shared) {
  pn_kernel_builder *k = begin_on_gpu(arena, 1);
  pn_kernel_array out = pn_k_buffer(k, 0);
  pn_reg zero = s32(k, 0);
  pn_k_store(k, (pn_address){shared ? pn_k_shared(k, 20) : out, .offset = offset}, PN_S32, count,
             (pn_reg[]){zero, zero, zero, zero}, 0);
  return run(k, 1);
}

static void test_accesses_are_checked(pn_arena *arena) {
  CHECK_OK(store_at(arena, sizeof cells - 16, 4, false));
  CHECK_FAILS(store_at(arena, sizeof cells, 1, false), "out of bounds of buffer");
  CHECK_FAILS(store_at(arena, -4, 1, false), "out of bounds");
  CHECK_FAILS(store_at(arena, 8, 4, false), "misaligned");
  CHECK_OK(store_at(arena, 16, 1, true));
  CHECK_FAILS(store_at(arena, 16, 2, true), "out of bounds of shared");
}

static pn_status meet_below(pn_arena *arena, int threads, bool whole_block) {
  pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
  pn_k_buffer(k, 0);
  pn_k_if(k, pn_k_binary_int(k, PN_K_LT, pn_k_thread(k), threads));
  (whole_block ? pn_k_barrier : pn_k_wave_barrier)(k);
  pn_k_end(k);
  return run(k, 1);
}

static void test_everyone_must_arrive(pn_arena *arena) {
  CHECK_OK(meet_below(arena, THREADS, true));
  CHECK_OK(meet_below(arena, 64, false));
  CHECK_FAILS(meet_below(arena, 64, true), "not every thread of the block");
  CHECK_FAILS(meet_below(arena, 70, false), "thread 70: not every thread of the wave");
}

static void test_division_is_checked(pn_arena *arena) {
  for (int guarded = 0; guarded < 2; guarded++) {
    pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
    pn_k_if(k, pn_k_binary_int(k, PN_K_GE, pn_k_thread(k), guarded));
    store_item(k, pn_k_buffer(k, 0), pn_k_thread(k),
               pn_k_binary(k, PN_K_DIV, s32(k, 9), pn_k_thread(k)));
    pn_k_end(k);
    CHECK_FAILS(run(k, 1), guarded ? NULL : "division by zero");
  }
}

static void test_overflowing_counter(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
  store_item(k, pn_k_buffer(k, 0), 0,
             pn_k_for(k, s32(k, 0), s32(k, INT32_MAX), s32(k, 1 << 30), 0));
  pn_k_end(k);
  CHECK_FAILS(run(k, 1), "counter does not rise");
}

// Asks for two groups of copies, waits for all but `pending`, and counts those that have landed.
static int landed_copies(pn_arena *arena, int pending) {
  pn_kernel_builder *k = begin_on_gpu(arena, 1);
  pn_kernel_array buffer = pn_k_buffer(k, 0), tile = pn_k_shared(k, 32);
  for (int offset = 0; offset < 32; offset += 16) {
    pn_k_copy_async(k, (pn_address){tile, .offset = offset}, (pn_address){.array = buffer}, 0);
    pn_k_commit_copies(k);
  }
  pn_k_wait_copies(k, pending);
  for (int i = 0; i < 2; i++)
    store_item(k, buffer, s32(k, 4 + i), load_item(k, tile, s32(k, 4 * i), PN_S32));
  cells[0] = 42;
  CHECK_OK(run(k, 1));
  return (cells[4] == 42) + (cells[5] == 42);
}

static void test_copies_land_only_when_awaited(pn_arena *arena) {
  for (int pending = 0; pending <= 2; pending++)
    CHECK(landed_copies(arena, pending) == 2 - pending);
}

static pn_bytes counting_kernel(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, THREADS);
  pn_kernel_array out = pn_k_buffer(k, 0), tile = pn_k_shared(k, 16 << 10);
  pn_kernel_array steps = pn_k_table(k, (pn_bytes){(int32_t[]){1, 2}, 8});
  store_item(k, tile, pn_k_thread(k),
             load_item(k, steps, pn_k_binary_int(k, PN_K_AND, pn_k_thread(k), 1), PN_S32));
  pn_k_barrier(k);
  pn_k_if(k, pn_k_binary_int(k, PN_K_LT, pn_k_thread(k), 100));
  pn_k_atomic(k, PN_ATOMIC_ADD, (pn_address){.array = out},
              load_item(k, tile, pn_k_thread(k), PN_S32));
  pn_k_end(k);
  return pn_kernel_encode(arena, pn_kernel_finish(k));
}

static pn_status run_some(void *kernel, int index) {
  return pn_interpreter_run(kernel, &(uint64_t){(uintptr_t)cells}, &(int64_t){sizeof cells}, index,
                            1);
}

static void test_threads_share_a_kernel(pn_arena *arena) {
  pn_interpreter *kernel;
  CHECK_OK(pn_interpreter_create(counting_kernel(arena), &kernel));
  cells[0] = 0;
  CHECK_OK(pn_parallel_for(2000, run_some, kernel));
  CHECK(cells[0] == 2000 * 150);
  pn_interpreter_destroy(kernel);
}

static pn_status load_and_run(pn_bytes encoded) {
  pn_interpreter *kernel;
  PN_TRY(pn_interpreter_create(encoded, &kernel));
  uint64_t address = (uintptr_t)cells;
  memcpy(cells, &address, sizeof address); // In case the buffer has become indirect.
  pn_status status = pn_interpreter_parameter_count(kernel) == 1 ? run_some(kernel, 0) : NULL;
  pn_interpreter_destroy(kernel);
  return status;
}

static void test_damaged_encodings(pn_arena *arena) {
  pn_bytes encoded = counting_kernel(arena);
  for (size_t size = 0; size < encoded.size; size++)
    CHECK_FAILS(load_and_run((pn_bytes){encoded.data, size}), "invalid kernel");
  int refused = 0;
  for (size_t bit = 0; bit < 8 * encoded.size; bit++) {
    uint8_t *bytes = pn_arena_copy(arena, encoded.data, encoded.size, 1);
    bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    pn_status status = load_and_run((pn_bytes){bytes, encoded.size});
    refused += status != NULL;
    pn_status_destroy(status);
  }
  CHECK(refused > (int)encoded.size);
}

static void test_running_out_of_memory(pn_arena *arena) {
  pn_bytes encoded = counting_kernel(arena);
  for (long nth = 1;; nth++) {
    pn_fail_allocation(nth);
    pn_status status = load_and_run(encoded);
    bool failed = pn_fail_allocation(0) <= 0;
    CHECK_FAILS(status, failed ? "memory" : NULL);
    if (!failed) break;
  }
}

int main(void) {
  CHECK_OK(in_arena(test_divergent_control_flow));
  CHECK_OK(in_arena(test_missing_barrier_shows));
  CHECK_OK(in_arena(test_shuffles));
  CHECK_OK(in_arena(test_fresh_memory_is_poisoned));
  CHECK_OK(in_arena(test_accesses_are_checked));
  CHECK_OK(in_arena(test_everyone_must_arrive));
  CHECK_OK(in_arena(test_division_is_checked));
  CHECK_OK(in_arena(test_overflowing_counter));
  CHECK_OK(in_arena(test_copies_land_only_when_awaited));
  CHECK_OK(in_arena(test_threads_share_a_kernel));
  CHECK_OK(in_arena(test_damaged_encodings));
  CHECK_OK(in_arena(test_running_out_of_memory));
  return 0;
}
