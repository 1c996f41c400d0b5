// Programs on several devices, built by hand: the order of streams, failures and stored files.
#include "runtime/programs/gang.h"

#include "executable/serialize.h"
#include "executables.h"

enum { DEVICES = 4, TRIPS = 5 };

static pn_executor *executors[DEVICES];

static void add_collective(pn_commands *commands, pn_collective_kind kind, pn_ints sources,
                           const pn_slot *from, const pn_slot *to, int count) {
  pn_arena *arena = &blank.arena;
  pn_exchange *exchange = PN_NEW(arena, pn_exchange);
  pn_device_groups everyone = {.sizes = PN_INTS(DEVICES), .strides = PN_INTS(1)};
  exchange->how = (pn_collective){kind, .groups = pn_groups_copy(arena, &everyone),
                                  .sources = pn_ints_copy(arena, sources)};
  pn_command *command =
      add_command(commands, (pn_command){PN_COMMAND_COLLECTIVE, .exchange = exchange});
  for (int i = 0; i < count; i++) {
    PN_PUSH(arena, &exchange->dtypes, PN_S32);
    PN_PUSH(arena, &command->call.operands, from[i]);
    PN_PUSH(arena, &command->call.results, to[i]);
  }
}

// Both arguments go round a ring, and become 3 times themselves plus 1 at each stop. Each trip
// overwrites what the last one sent.
static pn_executable *ring_program(void) {
  pn_executable *program = new_program();
  program->replicas = 1;
  program->partitions = DEVICES;
  for (int i = 0; i < 2 * PORTS; i++) PN_PUSH(&blank.arena, &program->shardings, (pn_sharding){0});
  pn_slot sent[PORTS] = {scratch(0), scratch(1)}, received[PORTS] = {scratch(2), scratch(3)};
  pn_commands trip = {0};
  add_collective(&trip, PN_PERMUTE, PN_INTS(3, 0, 1, 2), sent, received, PORTS);
  for (int i = 0; i < PORTS; i++) {
    add_mix(&program->commands, (mix){argument(i), .out = sent[i], .immediate = 1});
    add_mix(&trip, (mix){received[i], .out = sent[i], .immediate = 1});
  }
  add_repeat(&program->commands, TRIPS, trip);
  add_collective(&program->commands, PN_ALL_TO_ALL, (pn_ints){0}, sent,
                 (pn_slot[]){result(0), result(1)}, PORTS);
  return program;
}

static uint32_t given(int device, int port, int i) { return 1000 * device + 100 * port + i; }

static uint32_t expected(int device, int port, int i) {
  int part = CELL / DEVICES, origin = (i / part + (DEVICES - 1) * TRIPS) % DEVICES;
  uint32_t value = given(origin, port, device * part + i % part);
  for (int stop = 0; stop <= TRIPS; stop++) value = 3 * value + 1;
  return value;
}

static pn_buffer *arguments[DEVICES][PORTS];

static pn_status run_once(pn_gang *gang) {
  pn_buffer *results[DEVICES][PORTS] = {0}, **lists[DEVICES];
  pn_run_inputs inputs[DEVICES];
  pn_event *done[DEVICES];
  for (int d = 0; d < DEVICES; d++) {
    inputs[d] = (pn_run_inputs){arguments[d], .argument_count = PORTS};
    lists[d] = results[d];
  }
  PN_TRY(pn_gang_execute(gang, inputs, lists, done));
  pn_status status = NULL;
  for (int d = 0; d < DEVICES; d++) {
    for (int port = 0; port < PORTS && !status; port++) {
      cell got;
      status = download(results[d][port], got);
      for (int i = 0; i < CELL && !status; i++) CHECK(got[i] == expected(d, port, i));
    }
    pn_status_destroy(pn_event_wait(done[d]));
    pn_event_release(done[d]);
    release_all(results[d]);
  }
  return status;
}

static pn_status whole_life(const pn_executable *program) {
  pn_gang_devices devices = {&pn_local_transport, executors, (int64_t[]){0, 1, 2, 3}};
  pn_gang *gang = NULL;
  PN_TRY(pn_gang_load(&devices, program, NULL, NULL, &gang));
  pn_status status = run_once(gang);
  if (!status) status = run_once(gang);
  pn_gang_release(gang);
  for (int d = 0; d < DEVICES; d++) pn_worker_throttle(&executors[d]->runs, 0);
  return status;
}

static void test_ring(void) { CHECK_OK(whole_life(ring_program())); }

static void test_one_device_cannot_load_it(void) {
  pn_loaded *loaded = NULL;
  CHECK_FAILS(pn_load(executor, ring_program(), NULL, NULL, &loaded), "is for 4 devices");
}

static pn_status restore_and_run(const pn_executable *program) {
  pn_bytes file;
  pn_executable *restored = NULL;
  CHECK_OK(pn_executable_serialize(&blank.arena, program, "build", &file));
  PN_TRY(pn_executable_deserialize(file, &restored));
  pn_status status = whole_life(restored);
  pn_executable_destroy(restored);
  return status;
}

static void test_stored_collectives_are_checked(void) {
  CHECK_OK(restore_and_run(ring_program()));
  pn_executable *program = ring_program();
  program->partitions = 2;
  CHECK_FAILS(restore_and_run(program), "damaged");
  program = ring_program();
  program->commands.at[program->commands.count - 1].call.results.at[1].size -= 16;
  CHECK_FAILS(restore_and_run(program), "damaged");
}

static void test_each_allocation_may_fail(void) {
  pn_executable *program = ring_program();
  CHECK_OK(whole_life(program));
  int64_t in_use = pn_executor_memory_stats(executors[1], PN_MEMORY_DEVICE).in_use;
  for (long nth = 1, unreached = 0; !unreached; nth += 1 + nth / 32) {
    pn_fail_allocation(nth);
    pn_status status = whole_life(program);
    unreached = pn_fail_allocation(0);
    if (status) CHECK_FAILS(status, "out of host memory");
    CHECK(pn_executor_memory_stats(executors[1], PN_MEMORY_DEVICE).in_use == in_use);
  }
}

static void test_gangs(void) {
  for (int d = 0; d < DEVICES; d++) {
    CHECK_OK(pn_executor_create(backend, 0, NULL, &executors[d]));
    for (int port = 0; port < PORTS; port++) {
      cell values;
      for (int i = 0; i < CELL; i++) values[i] = given(d, port, i);
      CHECK_OK(pn_buffer_upload(
          (pn_buffer_info){executors[d], PN_MEMORY_DEVICE, PN_S32, .dims = PN_INTS(CELL)}, values,
          NULL, &arguments[d][port]));
    }
  }
  RUN(test_ring);
  RUN(test_one_device_cannot_load_it);
  RUN(test_stored_collectives_are_checked);
  RUN(test_each_allocation_may_fail);
  for (int d = 0; d < DEVICES; d++) pn_executor_stop(executors[d]);
  for (int d = 0; d < DEVICES; d++) {
    release_all(arguments[d]);
    CHECK(executors[d]->references == 1);
    pn_executor_release(executors[d]);
  }
}

int main(int argc, char **argv) { return run_on_every_backend(argc, argv, test_gangs); }
