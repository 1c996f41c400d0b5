// Buffers, events, donation, callbacks and running out of memory, on every backend.
#include <semaphore.h>

#include "base/parallel.h"
#include "executables.h"
#include "pinion/python.h"

static pn_buffer *filled(uint32_t value) {
  cell values;
  for (int i = 0; i < CELL; i++) values[i] = value + (uint32_t)i;
  return upload_cell(values);
}

// The buffer holds `filled(value)` after that many runs of the affine program.
static void check_affine(pn_buffer *buffer, uint32_t value, int runs) {
  cell got;
  CHECK_OK(download(buffer, got));
  for (int i = 0; i < CELL; i++) {
    uint32_t expected = value + (uint32_t)i;
    for (int run = 0; run < runs; run++) expected = 3 * expected + 1;
    CHECK(got[i] == expected);
  }
}

static pn_pointer address_of(pn_buffer *buffer) {
  pn_pointer address = 0;
  CHECK_OK(pn_buffer_address(buffer, &address));
  return address;
}

static void test_round_trips(void) {
  const int64_t sizes[] = {0, 1, 4, 65536, 65537, 300001, (3 << 20) + 5, (41 << 20) + 3};
  uint8_t *data = malloc(42 << 20), *back = malloc(42 << 20);
  for (int i = 0; i < 42 << 20; i++) data[i] = (uint8_t)((unsigned)i * 2654435761U >> 24);
  for (int i = 0; i < 2 * PN_COUNT_OF(sizes) - 1; i++) {
    int64_t size = sizes[i / 2];
    pn_buffer *buffer = NULL, *copy = NULL;
    CHECK_OK(pn_buffer_upload((pn_buffer_info){executor, i % 2, PN_U8, .dims = PN_INTS(size)},
                              data + i, NULL, &buffer));
    CHECK_OK(pn_buffer_copy(buffer, executor, !(i % 2) && size < 4 << 20, &copy));
    pn_buffer_release(buffer);
    back[size + 1] = 7;
    CHECK_OK(download(copy, back + 1));
    CHECK(memcmp(back + 1, data + i, (size_t)size) == 0 && back[size + 1] == 7);
    pn_buffer_release(copy);
  }
  free(data);
  free(back);
}

static void test_strided_sources(void) {
  enum { A = 3, B = 70, C = 130 };
  static int16_t data[A * B * C], got[A * B * C];
  for (int i = 0; i < A * B * C; i++) data[i] = (int16_t)i;
  const struct {
    int start;
    int64_t strides[3];
  } views[] = {
      {0, {2, 2 * A, 2 * A * B}}, {5, {0, 2, 0}}, {A * B * C - 1, {-2 * B * C, -2 * C, -2}}};
  for (int v = 0; v < PN_COUNT_OF(views); v++) {
    const int64_t *s = views[v].strides;
    pn_buffer *buffer = NULL;
    CHECK_OK(pn_buffer_upload(
        (pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_S16, .dims = PN_INTS(A, B, C)},
        data + views[v].start, s, &buffer));
    CHECK_OK(download(buffer, got));
    for (int i = 0; i < A * B * C; i++) {
      CHECK(got[i] == views[v].start + (i / (B * C) * s[0] + i / C % B * s[1] + i % C * s[2]) / 2);
    }
    pn_buffer_release(buffer);
  }
}

static void test_copy_between_devices(void) {
  pn_executor *other = NULL;
  CHECK_OK(pn_executor_create(backend, 0, NULL, &other));
  pn_loaded *loaded = load(affine_program());
  pn_buffer *arguments[] = {filled(1), filled(2)}, *results[PORTS], *copies[PORTS], *unused[PORTS];
  CHECK_OK(execute(loaded, arguments, results));
  for (int i = 0; i < PORTS; i++)
    CHECK_OK(pn_buffer_copy(results[i], other, PN_MEMORY_DEVICE, &copies[i]));
  release_all(results);
  check_affine(copies[1], 2, 1);
  CHECK_FAILS(execute(loaded, copies, unused), "but the program is on device");
  pn_executor_stop(other);
  pn_executor_release(other);
  release_all(copies);
  release_all(arguments);
  pn_loaded_release(loaded);
}

static void test_argument_checks(void) {
  pn_executable *program = affine_program();
  pn_loaded *loaded = load(program);
  pn_buffer *arguments[] = {filled(1), NULL}, *results[PORTS];
  CHECK_FAILS(pn_execute(loaded, &(pn_run_inputs){arguments, .argument_count = 1}, results, NULL),
              "2 arguments, not 1");
  CHECK_OK(
      pn_buffer_upload((pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_PRED, .dims = PN_INTS(0, 3)},
                       NULL, NULL, &arguments[1]));
  CHECK_FAILS(execute(loaded, arguments, results),
              "argument 1: it is i1[0,3], but the program takes i32[64]");
  pn_loaded_release(loaded);

  program->arguments.at[1] = program->results.at[1] = (pn_port){PN_TOKEN, .donor = -1};
  program->commands.count = 1;
  loaded = load(program);
  CHECK_OK(execute(loaded, arguments, results));
  CHECK_OK(download(results[1], NULL));
  release_all(results);
  pn_buffer_delete(arguments[0]);
  CHECK_FAILS(execute(loaded, arguments, results), "argument 0: the buffer has been deleted");
  CHECK_FAILS(download(arguments[0], NULL), "deleted");
  release_all(arguments);
  pn_loaded_release(loaded);
}

static void test_code_for_another_platform_is_refused(void) {
  pn_executable *program = affine_program();
  pn_loaded *loaded = NULL;
  pn_image *images = PN_COPY_ARRAY(&blank.arena, pn_image, blank.images.at, blank.images.count);
  images[0].format = blank.target.code == PN_CODE_CUBIN ? PN_CODE_HSACO : PN_CODE_CUBIN;
  program->images.at = images;
  CHECK_FAILS(pn_load(executor, program, NULL, NULL, &loaded), "backend cannot run");
}

static pn_executable *donating_program(void) {
  pn_executable *program = affine_program();
  program->results.at[0].donor = 0;
  program->commands.at[0].seconds = 1; // Too long to run on the caller's thread.
  return program;
}

static void test_donation(void) {
  pn_loaded *loaded = load(donating_program());
  pn_buffer *arguments[] = {filled(1), filled(2)}, *results[PORTS];
  pn_pointer address = address_of(arguments[0]);
  for (int run = 0; run < 100; run++) {
    CHECK_OK(execute(loaded, arguments, results));
    CHECK(pn_buffer_is_deleted(arguments[0]) && !pn_buffer_is_deleted(arguments[1]));
    release_all(arguments);
    memcpy(arguments, results, sizeof results);
  }
  CHECK(address_of(arguments[0]) == address);

  CHECK_OK(
      pn_execute(loaded, &(pn_run_inputs){arguments, PORTS, .kept = PN_INTS(0)}, results, NULL));
  check_affine(results[0], 1, 101);
  check_affine(arguments[0], 1, 100);
  release_all(results);

  CHECK_OK(execute(loaded, (pn_buffer *[]){arguments[0], arguments[0]}, results));
  CHECK(pn_buffer_is_deleted(arguments[0]));
  for (int i = 0; i < PORTS; i++) check_affine(results[i], 1, 101);
  release_all(results);
  release_all(arguments);
  pn_loaded_release(loaded);
}

typedef struct {
  sem_t may_go_on;
  pn_loaded *inner;
  bool fails;
} gate;

// Runs a program of its own, which overwrites the shared scratch.
static pn_status send_through_gate(void *context, int64_t channel, const void *data, int64_t size) {
  (void)channel, (void)data, (void)size;
  gate *g = context;
  sem_wait(&g->may_go_on);
  pn_buffer *arguments[] = {filled(7), filled(8)}, *results[PORTS];
  CHECK_OK(execute(g->inner, arguments, results));
  check_affine(results[0], 7, 1);
  release_all(arguments);
  release_all(results);
  return g->fails ? pn_fail(PN_CANCELLED, "the callback gave up") : NULL;
}

static pn_executable *through_scratch(bool sends) {
  pn_executable *program = new_program();
  for (int i = 0; i < PORTS; i++)
    add_mix(&program->commands, (mix){argument(i), .out = scratch(i), .immediate = 1});
  if (sends) add_command(&program->commands, (pn_command){PN_COMMAND_SEND, .slot = scratch(0)});
  for (int i = 0; i < PORTS; i++)
    add_mix(&program->commands, (mix){zeroes(), scratch(i), .out = result(i)});
  return program;
}

// While a callback blocks, nothing that the caller does may.
static void check_gated_run(pn_loaded *gated, pn_loaded *donating, gate *g) {
  pn_buffer *arguments[] = {filled(1), filled(2)}, *middle[PORTS], *results[PORTS], *copy = NULL;
  pn_event *done = NULL, *downloaded = NULL;
  cell got;
  CHECK_OK(pn_execute(
      gated, &(pn_run_inputs){arguments, PORTS, .callbacks = {send_through_gate, .context = g}},
      middle, &done));
  CHECK_OK(pn_buffer_download(middle[0], got, &downloaded));
  CHECK_OK(execute(donating, middle, results));
  CHECK_OK(pn_buffer_copy(results[0], executor, PN_MEMORY_PINNED_HOST, &copy));
  CHECK(!pn_event_is_ready(done) && !pn_event_is_ready(pn_buffer_definition(copy)));
  CHECK(pn_python_mark_work() && !pn_python_is_work_done());
  sem_post(&g->may_go_on);
  while (!pn_python_is_work_done()) sched_yield();
  CHECK(pn_event_is_settled(done));
  const char *error = g->fails ? "the callback gave up" : NULL;
  CHECK_FAILS(pn_event_wait(done), error);
  CHECK_FAILS(pn_event_wait(downloaded), error);
  CHECK_FAILS(pn_event_wait(pn_buffer_definition(copy)), error);
  if (!g->fails) CHECK(got[0] == 4);
  if (!g->fails) check_affine(copy, 1, 2);
  pn_event_release(done);
  pn_event_release(downloaded);
  pn_buffer_release(copy);
  release_all(middle);
  release_all(results);

  CHECK_OK(execute(gated, arguments, results));
  CHECK_FAILS(download(results[0], got), "no host callback");
  release_all(results);
  release_all(arguments);
}

static void test_callbacks(void) {
  pn_loaded *gated = load(through_scratch(true)), *donating = load(donating_program());
  gate g = {.inner = load(through_scratch(false))};
  sem_init(&g.may_go_on, 0, 0);
  check_gated_run(gated, donating, &g);
  g.fails = true;
  check_gated_run(gated, donating, &g);
  pn_loaded_release(gated);
  pn_loaded_release(donating);
  pn_loaded_release(g.inner);
}

static void post(void *semaphore, pn_status outcome) {
  CHECK_OK(outcome);
  sem_post(semaphore);
}

// Nobody waits for these runs, yet their callbacks come.
static pn_status run_chain(void *loaded, int index) {
  enum { RUNS = 100 };
  sem_t told;
  sem_init(&told, 0, 0);
  pn_buffer *arguments[] = {filled((uint32_t)index), filled(0)}, *results[PORTS];
  for (int run = 0; run < RUNS; run++) {
    pn_event *done = NULL;
    CHECK_OK(
        pn_execute(loaded, &(pn_run_inputs){arguments, .argument_count = PORTS}, results, &done));
    pn_event_on_ready(done, run % 10 == 5 ? PN_PROMPTLY : PN_EVENTUALLY, post, &told);
    pn_event_release(done);
    release_all(arguments);
    memcpy(arguments, results, sizeof results);
  }
  for (int run = 0; run < RUNS; run++) sem_wait(&told);
  check_affine(arguments[0], (uint32_t)index, RUNS);
  release_all(arguments);
  return NULL;
}

static void test_many_threads(void) {
  pn_loaded *loaded = load(through_scratch(false));
  int modules = counted.modules, allocations = counted.allocations;
  pn_loaded *twin = load(through_scratch(false));
  CHECK_OK(pn_parallel_for(4, run_chain, loaded));
  CHECK(counted.modules == modules && counted.allocations == allocations);
  pn_loaded_release(twin);
  pn_loaded_release(loaded);
}

static void test_out_of_memory(void) {
  enum { LIMIT = 24 << 20 };
  pn_executor *outer = executor;
  CHECK_OK(pn_executor_create(
      backend, 0, &(pn_memory_options){.fraction = LIMIT / (double)blank.target.memory_bytes},
      &executor));
  pn_executable *greedy = donating_program(), *modest = through_scratch(false);
  greedy->scratch_bytes = 2 * LIMIT;
  modest->scratch_bytes = LIMIT / 2;
  pn_loaded *refused = load(greedy), *loaded = load(modest);
  pn_buffer *arguments[] = {filled(1), filled(2)}, *results[PORTS], *large = NULL, *second = NULL;
  CHECK_FAILS(execute(refused, arguments, results), "cannot allocate 50331648 bytes");
  CHECK_OK(execute(loaded, arguments, results));
  check_affine(results[0], 1, 1);
  release_all(results);

  // This fits only once the scratch has been given back.
  pn_ints dims = PN_INTS(15 << 20);
  void *data = calloc(15 << 20, 1);
  CHECK_OK(pn_buffer_upload((pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_U8, .dims = dims}, data,
                            NULL, &large));
  CHECK_FAILS(pn_buffer_upload((pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_U8, .dims = dims},
                               data, NULL, &second),
              "out of memory");
  pn_memory_stats stats = pn_executor_memory_stats(executor, PN_MEMORY_DEVICE);
  CHECK(stats.peak_in_use >= 15 << 20 && stats.peak_reserved <= LIMIT &&
        stats.largest_allocation == 15 << 20);
  free(data);
  pn_buffer_release(large);

  // Stopping finishes this run, and what outlives the executor can still be released.
  CHECK_OK(execute(loaded, arguments, results));
  pn_executor_stop(executor);
  CHECK(pn_event_is_ready(pn_buffer_definition(results[0])));
  pn_executor_release(executor);
  release_all(results);
  release_all(arguments);
  pn_loaded_release(refused);
  pn_loaded_release(loaded);
  executor = outer;
}

static pn_status whole_life(const pn_executable *program) {
  cell values = {0};
  pn_loaded *loaded = NULL;
  pn_buffer *arguments[PORTS] = {0}, *results[PORTS] = {0};
  pn_status status = pn_load(executor, program, NULL, NULL, &loaded);
  for (int i = 0; !status && i < PORTS; i++) {
    status = pn_buffer_upload(
        (pn_buffer_info){executor, PN_MEMORY_DEVICE, PN_S32, .dims = PN_INTS(CELL)}, values,
        (int64_t[]){0}, &arguments[i]);
  }
  if (!status) status = execute(loaded, arguments, results);
  if (!status) status = download(results[0], values);
  CHECK(status || values[0] == 1);
  release_all(arguments);
  release_all(results);
  pn_loaded_release(loaded);
  pn_worker_throttle(&executor->runs, 0);
  return status;
}

static void test_each_heap_allocation_may_fail(void) {
  const pn_executable *program = donating_program();
  CHECK_OK(whole_life(program));
  int64_t in_use = pn_executor_memory_stats(executor, PN_MEMORY_DEVICE).in_use;
  for (long nth = 1, unreached = 0; !unreached; nth++) {
    pn_fail_allocation(nth);
    pn_status status = whole_life(program);
    unreached = pn_fail_allocation(0);
    CHECK_FAILS(status, unreached ? NULL : "out of host memory");
    CHECK(pn_executor_memory_stats(executor, PN_MEMORY_DEVICE).in_use == in_use);
  }
}

static pn_status execute_and_wait(pn_loaded *loaded, pn_buffer **arguments) {
  pn_buffer *results[PORTS];
  PN_TRY(execute(loaded, arguments, results));
  pn_status status = pn_event_wait(pn_buffer_definition(results[0]));
  release_all(results);
  return status;
}

// On a GPU the fault is sticky, so this comes last.
static void test_fault_reaches_every_waiter(void) {
  pn_executable *program = affine_program();
  program->commands.at[0].launch.words.at[0] = immediate(256);
  program->name = "the faulty one";
  pn_executable *other = affine_program();
  other->name = "the idle one";
  pn_loaded *faulty = load(program), *sound = load(affine_program()), *idle = load(other);
  pn_buffer *arguments[] = {filled(1), filled(2)}, *middle[PORTS], *results[PORTS];
  CHECK_OK(execute(faulty, arguments, middle));
  CHECK_OK(execute(sound, middle, results));
  cell got;
  const char *words = backend == &pn_cuda_backend ? "illegal" : "bounds";
  CHECK_FAILS(download(results[1], got), words);
  CHECK_FAILS(pn_event_wait(pn_buffer_definition(middle[0])), words);
  pn_status status = download(results[0], got);
  CHECK(!strstr(pn_status_message(status), other->name));
  CHECK_FAILS(status, program->name);
  if (!backend->synchronous) CHECK_FAILS(execute_and_wait(idle, arguments), program->name);
  pn_loaded_release(idle);
  release_all(arguments);
  release_all(middle);
  release_all(results);
  pn_loaded_release(faulty);
  pn_loaded_release(sound);
}

static void test_runtime(void) {
  RUN(test_round_trips);
  RUN(test_strided_sources);
  RUN(test_copy_between_devices);
  RUN(test_argument_checks);
  RUN(test_code_for_another_platform_is_refused);
  RUN(test_donation);
  RUN(test_callbacks);
  RUN(test_many_threads);
  RUN(test_out_of_memory);
  if (backend->synchronous) RUN(test_each_heap_allocation_may_fail);
  // On those two, a fault ends the process.
  if (backend != &pn_host_backend && backend != &pn_hip_backend)
    RUN(test_fault_reaches_every_waiter);
}

static void test_options(void) {
  pn_runtime *runtime = NULL;
  CHECK_FAILS(pn_runtime_create(&(pn_runtime_options){.backend = "abacus"}, &runtime),
              "unknown backend 'abacus'");
  CHECK_FAILS(
      pn_runtime_create(&(pn_runtime_options){"sim", .visible_devices = PN_INTS(1)}, &runtime),
      "no device 1");
  CHECK_FAILS(pn_runtime_create(&(pn_runtime_options){"sim", .memory.fraction = 2}, &runtime),
              "between 0 and 1");
  if (!pn_cuda_backend.present())
    CHECK_FAILS(pn_runtime_create(&(pn_runtime_options){.backend = "cuda"}, &runtime),
                "NVIDIA driver");
  setenv("PINION_BACKEND", "sim", 1);
  CHECK_OK(pn_runtime_create(&(pn_runtime_options){.visible_devices = PN_INTS(0, 0)}, &runtime));
  CHECK(strcmp(pn_runtime_backend(runtime), "sim") == 0 && pn_runtime_executor_count(runtime) == 2);
  CHECK(pn_runtime_executor(runtime, 1)->index == 1);
  pn_runtime_destroy(runtime);
}

int main(int argc, char **argv) {
  test_options();
  return run_on_every_backend(argc, argv, test_runtime);
}
