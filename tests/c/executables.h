// Hand-built executables over cells of S32s, and running a test on every backend.
#pragma once

#include "base/memory.h"
#include "kernel_fixture.h"
#include "queued_backend.h"
#include "runtime/executor.h"
#include "runtime/programs/loaded.h"
#include "toolchain/toolchain.h"

enum {
  CELL = 64,
  CELL_BYTES = 4 * CELL,
  PORTS = 2,
  SCRATCH_CELLS = 24,
  BIG_SHARED_BYTES = 100 << 10
};

// MIX: out = 3 in + other + immediate + 5 trip. Its variants add these bits to its number.
enum { TABLED_IN = 1, TABLED_OUT = 2, READS_TRIP = 4 };

// COUNT: counter = keep * source[0] + add, and the PRED after it = counter < limit.
// REVERSE: out = in backwards, through the far end of a large shared array.
enum { KERNEL_MIX = 0, KERNEL_COUNT = 8, KERNEL_REVERSE, KERNELS };

typedef uint32_t cell[CELL];

static const char *only_test; // If set, the other tests are left out.
static int tests_run;

#define RUN(test) run_test(#test, test)

static inline void run_test(const char *name, void (*test)(void)) {
  if (only_test && strcmp(only_test, name) != 0) return;
  fprintf(stderr, "  %s\n", name);
  tests_run++;
  test();
}

static inline pn_reg add_scaled(pn_kernel_builder *k, pn_reg sum, pn_reg x, int scale) {
  return pn_k_binary(k, PN_K_ADD, sum, pn_k_binary_int(k, PN_K_MUL, x, scale));
}

static inline const pn_kernel *mix_kernel(pn_arena *arena, const pn_target *target, int variant) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target, target->wave_size);
  pn_kernel_array in = pn_k_buffer(k, variant & TABLED_IN ? PN_INDIRECT : 0),
                  other = pn_k_buffer(k, 0);
  pn_kernel_array out = pn_k_buffer(k, variant & TABLED_OUT ? PN_INDIRECT : 0);
  pn_reg i = add_scaled(k, pn_k_thread(k), pn_k_block(k), target->wave_size);
  pn_reg sum = add_scaled(k, pn_k_scalar_parameter(k, PN_S32), load_item(k, in, i, PN_S32), 3);
  sum = add_scaled(k, sum, load_item(k, other, i, PN_S32), 1);
  if (variant & READS_TRIP) {
    sum = add_scaled(k, sum, load_item(k, pn_k_buffer(k, PN_READ_ONLY), 0, PN_S32), 5);
    sum = add_scaled(k, sum, pn_k_scalar_parameter(k, PN_S32), 5);
  }
  store_item(k, out, i, sum);
  return pn_kernel_finish(k);
}

static inline const pn_kernel *count_kernel(pn_arena *arena, const pn_target *target) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target, target->wave_size);
  pn_kernel_array source = pn_k_buffer(k, 0), counter = pn_k_buffer(k, 0);
  pn_reg keep = pn_k_scalar_parameter(k, PN_S32), add = pn_k_scalar_parameter(k, PN_S32);
  pn_reg limit = pn_k_scalar_parameter(k, PN_S32);
  pn_k_if(k, pn_k_binary_int(k, PN_K_EQ, pn_k_thread(k), 0));
  pn_reg count =
      add_scaled(k, add, pn_k_binary(k, PN_K_MUL, keep, load_item(k, source, 0, PN_S32)), 1);
  pn_reg below = pn_k_convert(k, pn_k_binary(k, PN_K_LT, count, limit), PN_U32);
  pn_k_store(k, (pn_address){.array = counter}, PN_S32, 1, &count, 0);
  pn_k_store(k, (pn_address){.array = counter, .offset = 4}, PN_U8, 1, &below, 0);
  pn_k_end(k);
  return pn_kernel_finish(k);
}

static inline const pn_kernel *reverse_kernel(pn_arena *arena, const pn_target *target) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target, target->wave_size);
  pn_kernel_array in = pn_k_buffer(k, 0), out = pn_k_buffer(k, 0),
                  shared = pn_k_shared(k, BIG_SHARED_BYTES);
  pn_reg end = pn_k_int(k, PN_S32, CELL), step = pn_k_int(k, PN_S32, target->wave_size);
  pn_reg i = pn_k_for(k, pn_k_thread(k), end, step, 0), item = load_item(k, in, i, PN_S32);
  pn_reg mirrored = add_scaled(k, pn_k_int(k, PN_S32, CELL - 1), i, -1);
  pn_k_store(k, (pn_address){shared, mirrored, 4, BIG_SHARED_BYTES - CELL_BYTES}, PN_S32, 1, &item,
             0);
  pn_k_end(k);
  pn_k_barrier(k);
  i = pn_k_for(k, pn_k_thread(k), end, step, 0);
  pn_k_load(k, (pn_address){shared, i, 4, BIG_SHARED_BYTES - CELL_BYTES}, PN_S32, 1, &item);
  store_item(k, out, i, item);
  pn_k_end(k);
  return pn_kernel_finish(k);
}

// Everything that a test builds lives in the arena of `blank`, whose kernels its programs share.
static pn_executable blank;
static pn_executor *executor;
static const pn_backend *backend;

static inline pn_slot slot_in(pn_space space, int index) {
  bool is_port = space <= PN_IN_RESULT;
  return (pn_slot){space, is_port ? index : 0, is_port ? 0 : index * CELL_BYTES, CELL_BYTES};
}

static inline pn_slot argument(int index) { return slot_in(PN_IN_ARGUMENT, index); }
static inline pn_slot result(int index) { return slot_in(PN_IN_RESULT, index); }
static inline pn_slot scratch(int index) { return slot_in(PN_IN_SCRATCH, index); }
static inline pn_slot zeroes(void) { return slot_in(PN_IN_CONSTANTS, 0); }

static inline void add_word(pn_command *command, pn_word word) {
  PN_PUSH(&blank.arena, &command->launch.words, word);
}
static inline pn_word immediate(int64_t value) {
  return (pn_word){PN_WORD_IMMEDIATE, .value = value};
}

static inline pn_command *add_command(pn_commands *commands, pn_command command) {
  command.label = "a test's command";
  PN_PUSH(&blank.arena, commands, command);
  return &commands->at[commands->count - 1];
}

static inline pn_command *add_launch(pn_commands *commands, int kernel, int64_t blocks) {
  return add_command(commands,
                     (pn_command){PN_COMMAND_LAUNCH, .seconds = 1e-6, .launch = {kernel, blocks}});
}

typedef struct {
  pn_slot in, other, out;
  int32_t immediate;
  bool tabled;
  int trip; // 0 for none, else the level plus 1.
} mix;

static inline pn_command *add_mix(pn_commands *commands, mix m) {
  int variant = (m.tabled && m.in.space <= PN_IN_RESULT ? TABLED_IN : 0) |
                (m.tabled && m.out.space <= PN_IN_RESULT ? TABLED_OUT : 0) |
                (m.trip ? READS_TRIP : 0);
  pn_command *command = add_launch(commands, KERNEL_MIX + variant, CELL / blank.target.wave_size);
  add_word(command,
           (pn_word){variant & TABLED_IN ? PN_WORD_TABLE_ENTRY : PN_WORD_ADDRESS, .slot = m.in});
  add_word(command, (pn_word){PN_WORD_ADDRESS, .slot = m.other.size ? m.other : zeroes()});
  add_word(command, (pn_word){variant & TABLED_OUT ? PN_WORD_TABLE_ENTRY : PN_WORD_ADDRESS, true,
                              .slot = m.out});
  add_word(command, immediate(m.immediate));
  if (m.trip) add_word(command, (pn_word){PN_WORD_TRIP_BASE_ADDRESS, .value = m.trip - 1});
  if (m.trip) add_word(command, (pn_word){PN_WORD_TRIP_OFFSET, .value = m.trip - 1});
  return command;
}

static inline void add_count(pn_commands *commands, pn_slot source, pn_slot counter, int keep,
                             int add, int limit) {
  pn_command *command = add_launch(commands, KERNEL_COUNT, 1);
  add_word(command, (pn_word){PN_WORD_ADDRESS, .slot = source});
  add_word(command, (pn_word){PN_WORD_ADDRESS, true, .slot = counter});
  add_word(command, immediate(keep));
  add_word(command, immediate(add));
  add_word(command, immediate(limit));
}

static inline void add_with_bodies(pn_commands *commands, pn_command command,
                                   const pn_commands *bodies, int count) {
  for (int i = 0; i < count; i++) PN_PUSH(&blank.arena, &command.bodies, bodies[i]);
  add_command(commands, command);
}

static inline void add_repeat(pn_commands *commands, int64_t trips, pn_commands body) {
  add_with_bodies(commands, (pn_command){PN_COMMAND_REPEAT, .trips = trips}, &body, 1);
}

static inline void add_while(pn_commands *commands, pn_slot counter, int trips, pn_commands body) {
  add_count(commands, zeroes(), counter, 0, 0, trips);
  add_count(&body, counter, counter, 1, 1, trips);
  pn_slot predicate = {counter.space, counter.index, counter.offset + 4, 1};
  add_with_bodies(commands, (pn_command){PN_COMMAND_WHILE, .slot = predicate}, &body, 1);
}

// A program with PORTS arguments and results, and no commands yet.
static inline pn_executable *new_program(void) {
  pn_executable *program = PN_COPY_ARRAY(&blank.arena, pn_executable, &blank, 1);
  pn_port port = {PN_S32, pn_ints_copy(&blank.arena, PN_INTS(CELL)), .donor = -1};
  for (int i = 0; i < PORTS; i++) {
    PN_PUSH(&blank.arena, &program->arguments, port);
    PN_PUSH(&blank.arena, &program->results, port);
  }
  return program;
}

// Each result is 3 times its argument, plus 1.
static inline pn_executable *affine_program(void) {
  pn_executable *program = new_program();
  for (int i = 0; i < PORTS; i++)
    add_mix(&program->commands, (mix){argument(i), .out = result(i), .immediate = 1});
  return program;
}

static inline pn_loaded *load(const pn_executable *program) {
  pn_loaded *loaded = NULL;
  CHECK_OK(pn_load(executor, program, NULL, NULL, &loaded));
  return loaded;
}

static inline pn_buffer *upload_cell(const cell values) {
  pn_buffer *buffer = NULL;
  CHECK_OK(
      pn_buffer_upload((pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_S32, .dims = PN_INTS(CELL)},
                       values, NULL, &buffer));
  return buffer;
}

static inline pn_status execute(pn_loaded *loaded, pn_buffer **arguments, pn_buffer **results) {
  return pn_execute(loaded, &(pn_run_inputs){arguments, .argument_count = PORTS}, results, NULL);
}

static inline pn_status download(pn_buffer *buffer, void *host) {
  pn_event *done = NULL;
  PN_TRY(pn_buffer_download(buffer, host, &done));
  pn_status status = pn_event_wait(done);
  pn_event_release(done);
  return status;
}

static inline void release_all(pn_buffer **buffers) {
  for (int i = 0; i < PORTS; i++) pn_buffer_release(buffers[i]);
}

// Nothing may be left that holds on to it.
static inline void close_executor(pn_executor *closing) {
  pn_executor_stop(closing);
  CHECK(closing->references == 1);
  pn_executor_release(closing);
}

typedef struct {
  void (*test)(void);
} backend_test;

static inline void run_backend_test(pn_arena *arena, void *context) {
  static const cell zero_cell;
  const pn_target *target = pn_executor_target(executor);
  blank.name = "test";
  blank.target = *target;
  blank.constants = (pn_bytes){zero_cell, sizeof zero_cell};
  blank.scratch_bytes = SCRATCH_CELLS * CELL_BYTES;
  const pn_kernel *kernels[KERNELS] = {[KERNEL_COUNT] = count_kernel(arena, target),
                                       [KERNEL_REVERSE] = reverse_kernel(arena, target)};
  for (int variant = 0; variant < KERNEL_COUNT; variant++)
    kernels[variant] = mix_kernel(arena, target, variant);
  CHECK_OK(pn_build_kernels(&blank, kernels, KERNELS, target->code, NULL));
  ((backend_test *)context)->test();
}

// Runs `test` on the backend that `only` names, or without it on every one that is present.
static inline void for_each_backend(const char *only, void (*test)(void)) {
  const pn_backend *backends[] = {&pn_sim_backend, make_queued_backend(), &pn_host_backend,
                                  &pn_cuda_backend, &pn_hip_backend};
  for (int i = 0; i < PN_COUNT_OF(backends); i++) {
    backend = backends[i];
    if (only ? strcmp(only, backend->name) != 0 : backend->present && !backend->present()) continue;
    fprintf(stderr, "on %s\n", backend->name);
    CHECK_OK(pn_executor_create(backend, 0, NULL, &executor));
    CHECK_OK(pn_arena_try(&blank.arena, run_backend_test, &(backend_test){test}));
    close_executor(executor);
    pn_arena_release(&blank.arena);
    blank = (pn_executable){0};
  }
}

// The same for tests that RUN their parts. The arguments may name a backend and a part.
static inline int run_on_every_backend(int argc, char **argv, void (*test)(void)) {
  only_test = argc > 2 ? argv[2] : NULL;
  for_each_backend(argc > 1 ? argv[1] : NULL, test);
  CHECK(tests_run); // Or a name is misspelt.
  return 0;
}
