// Commands of every kind, run by the runtime and by a plain evaluator, must agree.
#include "executable/serialize.h"
#include "executables.h"

enum { DATA_CELLS = 12, SIDE = 8, MOST_DEPTH = 3, RANDOM_PROGRAMS = 60 };

static uint64_t seed;

typedef struct {
  const pn_executable *program;
  cell arguments[PORTS], results[PORTS], scratch[SCRATCH_CELLS], mailbox;
  uint32_t trips[MOST_DEPTH + 1];
} machine;

static uint32_t *place_of(machine *m, pn_slot slot) {
  const void *spaces[] = {m->arguments[slot.index], m->results[slot.index],
                          m->scratch, [PN_IN_CONSTANTS] = m->program->constants.data};
  return (uint32_t *)((char *)spaces[slot.space] + slot.offset);
}

static void evaluate_launch(machine *m, const pn_command *command) {
  const pn_word *words = command->launch.words.at;
  uint32_t *first = place_of(m, words[0].slot), *second = place_of(m, words[1].slot);
  if (command->launch.kernel == KERNEL_COUNT) {
    second[0] = (uint32_t)words[2].value * first[0] + (uint32_t)words[3].value;
    *(uint8_t *)&second[1] = (int32_t)second[0] < words[4].value;
  } else if (command->launch.kernel == KERNEL_REVERSE) {
    for (int i = 0; i < CELL; i++) second[i] = first[CELL - 1 - i];
  } else {
    uint32_t trip = command->launch.kernel & READS_TRIP ? m->trips[words[4].value] : 0;
    uint32_t *out = place_of(m, words[2].slot);
    for (int i = 0; i < CELL; i++)
      out[i] = 3 * first[i] + second[i] + (uint32_t)words[3].value + 5 * trip;
  }
}

static void evaluate(machine *m, const pn_commands *commands, int level) {
  PN_EACH (command, *commands) {
    const pn_commands *bodies = command->bodies.at;
    uint32_t *slot = place_of(m, command->slot);
    if (command->kind == PN_COMMAND_LAUNCH) evaluate_launch(m, command);
    if (command->kind == PN_COMMAND_SEND) memcpy(m->mailbox, slot, CELL_BYTES);
    if (command->kind == PN_COMMAND_RECV) memcpy(slot, m->mailbox, CELL_BYTES);
    if (command->kind == PN_COMMAND_CASE)
      evaluate(m, &bodies[pn_min(*slot, command->bodies.count - 1)], level);
    while (command->kind == PN_COMMAND_WHILE && *(uint8_t *)slot) evaluate(m, bodies, level);
    for (uint32_t trip = 0; trip < command->trips; trip++) {
      m->trips[level] = trip;
      evaluate(m, bodies, level + 1);
    }
  }
}

static pn_status send_mail(void *mailbox, int64_t channel, const void *data, int64_t size) {
  CHECK(channel == 1);
  memcpy(mailbox, data, (size_t)size);
  return NULL;
}

static pn_status receive_mail(void *mailbox, int64_t channel, void *data, int64_t size) {
  CHECK(channel == 2);
  memcpy(data, mailbox, (size_t)size);
  return NULL;
}

// All runs are in flight together, so each has other addresses.
static void check_runs(pn_loaded *loaded, const pn_executable *program) {
  enum { RUNS = 2 };
  static machine expected[RUNS];
  cell mailboxes[RUNS];
  pn_buffer *arguments[RUNS][PORTS], *results[RUNS][PORTS];
  for (int run = 0; run < RUNS; run++) {
    machine *m = &expected[run];
    *m = (machine){.program = program};
    for (int i = 0; i < PORTS * CELL; i++)
      m->arguments[i / CELL][i % CELL] = (uint32_t)random_below(&seed, i ? 1 << 30 : 4);
    for (int i = 0; i < PORTS; i++) arguments[run][i] = upload_cell(m->arguments[i]);
    pn_run_inputs inputs = {arguments[run], PORTS,
                            .callbacks = {send_mail, receive_mail, .context = mailboxes[run]}};
    CHECK_OK(pn_execute(loaded, &inputs, results[run], NULL));
    release_all(arguments[run]);
    evaluate(m, &program->commands, 0);
  }
  for (int run = 0; run < RUNS; run++) {
    cell got[PORTS];
    for (int i = 0; i < PORTS; i++) CHECK_OK(download(results[run][i], got[i]));
    CHECK(memcmp(got, expected[run].results, sizeof got) == 0);
    release_all(results[run]);
  }
}

static void check_program(const pn_executable *program) {
  pn_loaded *loaded = load(program);
  check_runs(loaded, program);
  pn_loaded_release(loaded);
}

// Fills the data cells from the arguments, runs `middle`, and folds them into the results.
static pn_executable *around(pn_commands middle) {
  pn_executable *program = new_program();
  pn_commands *commands = &program->commands;
  for (int i = 0; i < DATA_CELLS; i++)
    add_mix(commands,
            (mix){argument(i % PORTS), .out = scratch(i), .immediate = i, .tabled = true});
  for (int i = 0; i < PORTS; i++)
    add_mix(commands, (mix){argument(i), .out = result(i), .tabled = true});
  PN_EACH (command, middle) add_command(commands, *command);
  for (int i = 0; i < DATA_CELLS; i++)
    add_mix(commands, (mix){result(i % PORTS), scratch(i), result(i % PORTS), .tabled = true});
  return program;
}

static pn_commands steps(int count, int trip) {
  pn_commands commands = {0};
  for (int i = 0; i < count; i++)
    add_mix(&commands, (mix){scratch(0), scratch(1), scratch(i % 2), i, .trip = trip});
  return commands;
}

typedef struct {
  int depth, repeats, budget;
  int rarity; // One command in this many takes a port's address directly.
  bool calls_host;
} context;

static pn_slot random_cell(bool written) {
  int choice = random_below(&seed, DATA_CELLS + 2);
  if (choice < DATA_CELLS) return scratch(choice);
  return written || random_below(&seed, 2) ? result(choice - DATA_CELLS)
                                           : argument(choice - DATA_CELLS);
}

static pn_commands random_commands(context c);

static void add_random_control(pn_commands *commands, context c) {
  pn_slot counter = scratch(DATA_CELLS + c.depth++);
  int kind = random_below(&seed, 3),
      trips = random_below(&seed, kind || random_below(&seed, 2) ? 4 : c.budget + 1);
  c.budget /= trips + 1;
  c.repeats += kind == 0;
  pn_commands bodies[] = {random_commands(c), random_commands(c), random_commands(c)};
  if (kind == 0) add_repeat(commands, trips, bodies[0]);
  if (kind == 1) add_while(commands, counter, trips, bodies[0]);
  if (kind != 2) return;
  add_count(commands, random_below(&seed, c.rarity) ? zeroes() : argument(0), counter, 1,
            random_below(&seed, 5) - 1, 0);
  add_with_bodies(commands, (pn_command){PN_COMMAND_CASE, .slot = counter}, bodies,
                  1 + random_below(&seed, 3));
}

static pn_commands random_commands(context c) {
  pn_commands commands = {0};
  for (int count = random_below(&seed, c.depth ? 7 : 16); count > 0; count--) {
    int choice = random_below(&seed, 12);
    if (choice < 3 && c.depth < MOST_DEPTH) {
      add_random_control(&commands, c);
    } else if (choice == 3 && c.calls_host) {
      add_command(&commands,
                  (pn_command){PN_COMMAND_SEND, .slot = random_cell(false), .channel = 1});
      add_command(&commands,
                  (pn_command){PN_COMMAND_RECV, .slot = random_cell(true), .channel = 2});
    } else {
      pn_slot in = random_cell(false), other = scratch(random_below(&seed, DATA_CELLS)),
              out = random_cell(true);
      mix m = {in,
               other,
               out,
               random_below(&seed, 100),
               random_below(&seed, c.rarity),
               random_below(&seed, c.repeats + 1)};
      add_mix(&commands, m)->seconds = random_below(&seed, 2) ? 1e-6 : 20e-6;
    }
  }
  return commands;
}

static void destroy_executable(void *executable) { pn_executable_destroy(executable); }

// Each also goes through its file form.
static void test_random_programs(void) {
  for (int i = 0; i < RANDOM_PROGRAMS; i++) {
    seed = (uint64_t)i;
    pn_executable *program =
        around(random_commands((context){0, 0, 150, i % 2 ? 2 : 1000, i % 10 == 0}));
    pn_bytes file;
    pn_executable *copy = NULL;
    CHECK_OK(pn_executable_serialize(&blank.arena, program, "test", &file));
    CHECK_OK(pn_executable_deserialize(file, &copy));
    pn_loaded *loaded = NULL;
    CHECK_OK(pn_load(executor, copy, destroy_executable, copy, &loaded));
    check_runs(loaded, program);
    pn_loaded_release(loaded);
  }
  if (backend == &queued_backend) CHECK(counted.conditionals && counted.forks && counted.chained);
}

static void test_short_list_is_launched_directly(void) {
  pn_executable *program = affine_program();
  add_mix(&program->commands, (mix){result(0), .out = result(0), .tabled = true});
  counted.graphs = 0;
  check_program(program);
  CHECK(!counted.graphs);
}

static void test_graph_is_rebuilt_only_when_the_scratch_moves(void) {
  pn_executable *program = around(steps(10, 0)), *large = around(steps(1, 0));
  pn_loaded *loaded = load(program);
  counted.graphs = counted.launches = 0;
  for (int i = 0; i < 3; i++) check_runs(loaded, program);
  if (backend == &queued_backend) CHECK(counted.graphs == 1 && !counted.launches);
  large->scratch_bytes = 20 << 20;
  check_program(large);
  for (int i = 0; i < 3; i++) check_runs(loaded, program);
  if (backend == &queued_backend) CHECK(counted.graphs == 3);
  pn_loaded_release(loaded);
}

static void test_long_repeats(void) {
  pn_commands flat = {0}, inner = steps(2, 1), nested = {0};
  add_repeat(&flat, 1009, steps(3, 1));
  add_repeat(&inner, 263, steps(1, 2));
  add_repeat(&inner, 300, steps(1, 1));
  add_repeat(&nested, 3, inner);
  counted.launches = counted.largest_graph = 0;
  check_program(around(flat));
  CHECK(!counted.launches && counted.largest_graph <= 256);
  check_program(around(nested));
}

static void test_while(void) {
  for (int trips = 0; trips < 6; trips += 5) {
    pn_commands on_device = {0}, on_host = {0}, inner = steps(2, 0);
    add_while(&inner, scratch(DATA_CELLS + 1), 3, steps(2, 0));
    add_while(&on_device, scratch(DATA_CELLS), trips, inner);
    add_while(&on_host, result(1), trips, steps(5, 0));
    counted.conditionals = 0;
    check_program(around(on_device));
    check_program(around(on_host));
    if (backend == &queued_backend) CHECK(counted.conditionals == 2);
  }
}

static void test_case(void) {
  for (int index = -1; index < 5; index++) {
    pn_commands commands = {0}, bodies[] = {steps(1, 0), {0}, steps(3, 0)};
    add_count(&commands, zeroes(), scratch(DATA_CELLS), 0, index, 0);
    add_with_bodies(&commands, (pn_command){PN_COMMAND_CASE, .slot = scratch(DATA_CELLS)}, bodies,
                    3);
    check_program(around(commands));
  }
}

static void test_branches(void) {
  pn_commands commands = {0};
  for (int i = 0; i < 40; i++) {
    add_mix(&commands, (mix){scratch(i % 5), scratch(i % 7 ? 5 : 1), .out = scratch(i % 5)})
        ->seconds = 20e-6;
  }
  counted.forks = 0;
  check_program(around(commands));
  if (backend == &queued_backend) CHECK(counted.forks);
}

// Writing a result must wait for the readers of the argument that it takes over, and for no others.
static void test_branches_respect_donation(void) {
  for (int donor = -1; donor <= 0; donor++) {
    pn_executable *program = new_program();
    program->results.at[0].donor = donor;
    add_mix(&program->commands, (mix){argument(0), .out = result(1), .tabled = true})->seconds =
        1e-4;
    add_mix(&program->commands, (mix){argument(1), .out = result(0), .tabled = true})->seconds =
        1e-4;
    counted.forks = 0;
    check_program(program);
    if (backend == &queued_backend) CHECK((counted.forks > 0) == (donor < 0));
  }
}

static void test_large_shared_memory(void) {
  pn_commands commands = {0};
  pn_command *command = add_launch(&commands, KERNEL_REVERSE, 1);
  add_word(command, (pn_word){PN_WORD_ADDRESS, .slot = scratch(0)});
  add_word(command, (pn_word){PN_WORD_ADDRESS, true, .slot = scratch(1)});
  check_program(around(commands));
}

static void add_product(pn_commands *commands, pn_slot in, pn_slot out) {
  static const pn_matrix_strides dense = {0, SIDE, 1};
  static pn_routine routine = {PN_ROUTINE_GEMM, .dtype = PN_F32};
  routine.gemm = (pn_gemm){1,
                           SIDE,
                           SIDE,
                           SIDE,
                           dense,
                           dense,
                           dense,
                           PN_F32,
                           PN_PRECISION_HIGHEST,
                           .alignment = CELL_BYTES};
  pn_command *command =
      add_command(commands, (pn_command){PN_COMMAND_ROUTINE, .call.routine = &routine});
  PN_PUSH(&blank.arena, &command->call.operands, in);
  PN_PUSH(&blank.arena, &command->call.operands, slot_in(PN_IN_CONSTANTS, 1));
  PN_PUSH(&blank.arena, &command->call.results, out);
}

// Each product rotates the columns by one. Those on ports split the graph.
static void test_routines(void) {
  static float constants[2][CELL];
  float values[CELL], got[CELL];
  for (int i = 0; i < SIDE; i++) constants[1][i * SIDE + (i + 1) % SIDE] = 1;
  for (int i = 0; i < CELL; i++) values[i] = (float)i;
  pn_commands pair = {0}, loops = {0};
  add_product(&pair, scratch(2), scratch(3));
  add_mix(&pair, (mix){zeroes(), scratch(3), .out = scratch(4)});
  add_product(&pair, scratch(4), scratch(2));
  add_repeat(&loops, 3, pair);
  pn_executable *program = affine_program();
  program->constants = (pn_bytes){constants, sizeof constants};
  add_product(&program->commands, argument(0), scratch(2));
  add_while(&program->commands, scratch(5), 3, loops);
  add_product(&program->commands, scratch(2), result(0));
  pn_loaded *loaded = load(program);
  pn_buffer *arguments[] = {upload_cell((void *)values), upload_cell((void *)values)},
            *results[PORTS];
  CHECK_OK(execute(loaded, arguments, results));
  CHECK_OK(download(results[0], got));
  for (int i = 0; i < CELL; i++)
    CHECK(got[i / SIDE * SIDE + (i + 2 + 2 * 3 * 3) % SIDE] == values[i]);
  release_all(arguments);
  release_all(results);
  pn_loaded_release(loaded);
}

static void test_replay(void) {
  RUN(test_short_list_is_launched_directly);
  RUN(test_graph_is_rebuilt_only_when_the_scratch_moves);
  RUN(test_large_shared_memory);
  RUN(test_long_repeats);
  RUN(test_branches);
  RUN(test_branches_respect_donation);
  RUN(test_while);
  RUN(test_case);
  if (backend->graphs) RUN(test_routines);
  RUN(test_random_programs);
}

int main(int argc, char **argv) { return run_on_every_backend(argc, argv, test_replay); }
