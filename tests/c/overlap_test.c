// Collectives beside other work: the runtime's streams and branches, and the planner's buffers.
#include "runtime/programs/overlap.h"

#include "compile/compile.h"
#include "executables.h"
#include "model/collective_time.h"
#include "runtime/programs/gang.h"

// A transport for one device, whose collectives are copies.

static struct {
  pn_clique clique;
  int aside, calls, failing_call;
} lone;

static pn_status copy_arrays(pn_clique *clique, const pn_collective_call *call) {
  (void)clique;
  pn_device *device = executor->device;
  lone.aside += call->stream != device->stream;
  if (++lone.calls == lone.failing_call) return pn_fail(PN_INTERNAL, "the link is down");
  return device->backend->copy(device, call->stream, call->results[0], call->operands[0],
                               CELL_BYTES);
}

static pn_status pass_outcome(pn_clique *clique, int index, pn_status outcome) {
  (void)clique, (void)index;
  return outcome;
}

static void keep(pn_clique *clique) { (void)clique; }

static pn_status connect_lone(const pn_transport *transport, const pn_executable *executable,
                              const pn_member *members, pn_clique **out) {
  (void)transport, (void)executable, (void)members;
  *out = &lone.clique;
  return NULL;
}

static void add_copy(pn_commands *commands, pn_slot from, pn_slot to) {
  static const pn_exchange exchange = {.how.kind = PN_ALL_GATHER};
  pn_command *command =
      add_command(commands, (pn_command){PN_COMMAND_COLLECTIVE, .exchange = &exchange});
  PN_PUSH(&blank.arena, &command->call.operands, from);
  PN_PUSH(&blank.arena, &command->call.results, to);
}

// Each cell holds one value throughout, so a number stands for it.
typedef struct {
  uint32_t scratch[SCRATCH_CELLS], results[PORTS];
} state;

enum { GIVEN = 7 };

static uint32_t *place_of(state *s, pn_slot slot) {
  static uint32_t given = GIVEN, zero = 0;
  if (slot.space == PN_IN_SCRATCH) return &s->scratch[slot.offset / CELL_BYTES];
  return slot.space == PN_IN_RESULT ? &s->results[slot.index] : slot.space ? &zero : &given;
}

static void run_in_order(state *s, const pn_commands *commands) {
  PN_EACH (command, *commands) {
    const pn_word *words = command->launch.words.at;
    for (int trip = 0; trip < command->trips; trip++) run_in_order(s, command->bodies.at);
    if (command->exchange)
      *place_of(s, command->call.results.at[0]) = *place_of(s, command->call.operands.at[0]);
    if (!words) continue;
    *place_of(s, words[2].slot) =
        3 * *place_of(s, words[0].slot) + *place_of(s, words[1].slot) + (uint32_t)words[3].value;
  }
}

static uint64_t seed;

// A command that names an argument cannot be recorded, and so splits the graphs.
static void add_random(pn_commands *commands, int count, int depth) {
  for (int i = 0; i < count; i++) {
    int from = random_below(&seed, SCRATCH_CELLS),
        to = (from + 1 + random_below(&seed, SCRATCH_CELLS - 1)) % SCRATCH_CELLS;
    pn_slot in = random_below(&seed, 16) ? scratch(from) : argument(0);
    int choice = random_below(&seed, 20);
    if (choice < 6) {
      add_copy(commands, in, scratch(to));
    } else if (choice == 6 && depth) {
      pn_commands body = {0};
      add_random(&body, 1 + random_below(&seed, 6), depth - 1);
      add_repeat(commands, 1 + random_below(&seed, 3), body);
    } else {
      add_mix(commands, (mix){in, scratch(to), scratch(to), .immediate = i})->seconds = 4e-6;
    }
  }
}

static pn_executable *random_program(int count) {
  pn_executable *program = new_program();
  pn_commands *commands = &program->commands;
  for (int i = 0; i < SCRATCH_CELLS; i++)
    add_mix(commands, (mix){zeroes(), .out = scratch(i), .immediate = i});
  add_random(commands, count, 2);
  for (int i = 1; i < SCRATCH_CELLS; i++)
    add_mix(commands, (mix){scratch(0), scratch(i), scratch(0), .trip = 0});
  add_copy(commands, scratch(0), result(0));
  add_mix(commands, (mix){scratch(0), .out = result(1)})->seconds = 1e-3;
  return program;
}

static pn_status run_twice(const pn_executable *program) {
  pn_gang *gang = NULL;
  pn_transport transport = {.connect = connect_lone};
  PN_TRY(pn_gang_load(&(pn_gang_devices){&transport, &executor, (int64_t[]){0}}, program, NULL,
                      NULL, &gang));
  state expected = {0};
  run_in_order(&expected, &program->commands);
  cell values;
  for (int i = 0; i < CELL; i++) values[i] = GIVEN;
  pn_buffer *arguments[PORTS] = {upload_cell(values), upload_cell(values)};
  pn_status status = NULL;
  for (int run = 0; run < 2 && !status; run++) {
    pn_buffer *results[PORTS], **lists[] = {results};
    pn_event *done = NULL;
    CHECK_OK(
        pn_gang_execute(gang, &(pn_run_inputs){arguments, .argument_count = PORTS}, lists, &done));
    status = pn_event_wait(done);
    for (int port = 0; port < PORTS && !status; port++) {
      CHECK_OK(download(results[port], values));
      CHECK(values[0] == expected.results[port] && values[CELL - 1] == values[0]);
    }
    pn_event_release(done);
    release_all(results);
  }
  release_all(arguments);
  pn_gang_release(gang);
  pn_worker_throttle(&executor->runs, 0);
  return status;
}

static void check_random_programs(bool recordable) {
  lone = (__typeof__(lone)){
      .clique = {
          .run = copy_arrays, .finish = pass_outcome, .destroy = keep, .recordable = recordable}};
  for (int i = 0; i < 24; i++) CHECK_OK(run_twice(random_program(i % 8 ? 40 : 400)));
  CHECK(backend->synchronous ? !lone.aside : 2 * lone.aside > lone.calls);
}

static void test_a_second_stream_keeps_the_effect(void) { check_random_programs(false); }
static void test_branches_keep_the_effect(void) { check_random_programs(true); }

static void test_a_failure_leaves_nothing_in_flight(void) {
  lone.clique.recordable = false;
  for (int nth = 1; nth < 6; nth++) {
    lone.failing_call = lone.calls + nth;
    CHECK_FAILS(run_twice(random_program(100)), "the link is down");
    CHECK_OK(run_twice(random_program(20)));
  }
}

static void test_runtime(void) {
  RUN(test_a_second_stream_keeps_the_effect);
  RUN(test_branches_keep_the_effect);
  RUN(test_a_failure_leaves_nothing_in_flight);
}

#define M "tensor<2048x2048xf32>"

// The sum's operand dies as it starts, and the products would gladly take its memory.
static const char *const sum_and_products =
    "module attributes {mhlo.num_replicas = 8 : i32} {\n"
    "func.func @main(%x: " M ", %w: " M ") -> " M
    " {\n"
    "  %t = stablehlo.tanh %x : " M
    "\n"
    "  %s = \"stablehlo.all_reduce\"(%t) ({\n"
    "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "    %c = stablehlo.add %a, %b : tensor<f32>\n"
    "    stablehlo.return %c : tensor<f32>\n"
    "  }) {replica_groups = dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>}\n"
    "    : (" M ") -> " M
    "\n"
    "  %0 = stablehlo.dot_general %w, %w, contracting_dims = [1] x [0] : (" M ", " M ") -> " M
    "\n"
    "  %1 = stablehlo.dot_general %0, %w, contracting_dims = [1] x [0] : (" M ", " M ") -> " M
    "\n"
    "  %2 = stablehlo.dot_general %1, %0, contracting_dims = [1] x [0] : (" M ", " M ") -> " M
    "\n"
    "  %r = stablehlo.maximum %s, %2 : " M
    "\n"
    "  return %r : " M
    "\n"
    "}}";

static void find_flights(pn_arena *arena, void *context) {
  const pn_executable *program = context;
  pn_actions actions = {PN_NEW_ARRAY(arena, pn_action, program->commands.count), .count = 0};
  PN_EACH (command, program->commands)
    actions.at[actions.count++] = (pn_action){command, .traits.seconds = command->seconds};
  pn_plan_flights(arena, &(pn_airway){.executable = program}, &actions);
  int shadowed = 0;
  PN_EACH (action, actions) shadowed += action->shadowed;
  CHECK(actions.count == 6 && actions.at[1].flight && shadowed == 3);
}

static void test_buffers_are_kept_apart(const pn_target *h100) {
  pn_executable *program = NULL;
  pn_bytes text = {sum_and_products, strlen(sum_and_products)};
  CHECK_OK(pn_compile_executable(h100, text, "test", &(pn_compile_options){.plan_only = true},
                                 &program));
  CHECK_OK(pn_arena_try(&program->arena, find_flights, program));
  pn_executable_destroy(program);
}

static void test_one_rank_costs_the_launch(const pn_target *h100) {
  for (int kind = 0; kind < PN_COLLECTIVE_KIND_COUNT; kind++)
    CHECK(pn_collective_time(h100, &(pn_collective){.kind = kind}, 1e9, 1).seconds ==
          h100->launch_seconds);
}

int main(int argc, char **argv) {
  pn_target h100 = chip_named("h100");
  test_one_rank_costs_the_launch(&h100);
  test_buffers_are_kept_apart(&h100);
  return run_on_every_backend(argc, argv, test_runtime);
}
