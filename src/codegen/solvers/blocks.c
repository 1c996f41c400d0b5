// A triangular solve in blocks: generated kernels on the diagonal, and products for the rest.
//
// The solve is halved until a part fits in shared memory, and each half that is found is taken out
// of the other by a library product, in place.
//
// Unknowns are numbered in the order in which they are found.
#include "base/numbers.h"
#include "codegen/solvers/solvers.h"

enum {
  TILE = PN_SOLVE_TILE,
  PITCH = TILE + 1, // Of a tile in shared memory, whose rows and columns then both span the banks.
  MOST_TILES = PN_LARGEST_SOLVE_BLOCK / TILE,
  WAVES = 8,
  MOST_WAVE_SYSTEMS = TILE / WAVES,
  UNROLLED_STEPS = 4,
  WIDEST_TRIANGULAR_STEP = 512, // A wider product would multiply too many zeros.
};

typedef struct {
  int64_t start, count;
} span;

typedef struct {
  pn_codegen *codegen;
  const pn_task *task;
  const pn_solver_problem *problem;
  pn_tensor *a, *b;
  pn_solve_layout layout;
  int wave_systems;
  int first_command;
} solve;

// Where a span of unknowns lies in memory.
static span stored(const solve *s, span part) {
  return s->layout.forward ? part
                           : (span){s->layout.unknowns - part.start - part.count, part.count};
}

// The systems in which the first `known` unknowns may be other than zero.
static span systems_of(const solve *s, int64_t known) {
  return s->problem->triangular_solution ? stored(s, (span){0, known})
                                         : (span){0, s->layout.systems};
}

// The kernel for a block of the diagonal. A wave takes a few systems, and each lane one unknown of
// every tile. Unknowns past the last repeat it; nothing earlier depends on them. Each half of a
// wave of 64 counts as a wave here.

typedef struct {
  const solve *solve;
  pn_emitter *emitter;
  pn_kernel_builder *k;
  int count, tiles;
  pn_reg lane, wave;
  pn_reg first_lane; // Of the thread's half of a wave of 64; else none.
  pn_reg a_start, b_start, block_systems;
  pn_kernel_array shared; // The tiles of a's triangle by rows, then those of b.
} diagonal;

static int a_tile(int row, int column) { return row * (row + 1) / 2 + column; }
static int b_tile(const diagonal *d, int row) { return a_tile(d->tiles, row); }

static pn_address in_tile(const diagonal *d, int tile, pn_reg row, pn_reg column) {
  int bytes = pn_dtype_bytes(d->solve->b->dtype);
  return (pn_address){d->shared, plus(d->k, times_int(d->k, column, PITCH), row), bytes,
                      (int64_t)tile * TILE * PITCH * bytes};
}

static pn_reg load(const diagonal *d, pn_address from) {
  pn_reg x;
  pn_k_load(d->k, from, d->solve->b->dtype, 1, &x);
  return x;
}

static void store(const diagonal *d, pn_address to, pn_reg x, pn_reg guard) {
  pn_k_store(d->k, to, d->solve->b->dtype, 1, &x, guard);
}

// Moves an address on by an unknown: the one at `within` in a tile.
static pn_address moved(const diagonal *d, pn_address at, int tile, pn_reg within, int64_t stride) {
  if (!d->solve->layout.forward) stride = -stride;
  if ((tile + 1) * TILE > d->count) within = least_int(d->k, within, d->count - 1 - tile * TILE);
  within = pn_k_convert(d->k, within, pn_k_type(d->k, at.index));
  at.index = plus(d->k, at.index, times_int(d->k, within, stride));
  at.offset += (int64_t)tile * TILE * stride * at.scale;
  return at;
}

static pn_address start_of(const diagonal *d, pn_tensor *tensor, pn_reg index) {
  return (pn_address){pn_tensor_array(d->emitter, tensor), index, pn_dtype_bytes(tensor->dtype), 0};
}

// A thread's element in a line of a tile. Lanes run along whichever side is adjacent in memory.
typedef struct {
  pn_reg row, column;
} element;

static element element_of(const diagonal *d, const int64_t strides[2], pn_reg line) {
  return strides[0] == 1 ? (element){d->lane, line} : (element){line, d->lane};
}

static pn_address b_address(const diagonal *d, int tile, element e) {
  const solve *s = d->solve;
  pn_reg system = least(d->k, e.column, minus_int(d->k, d->block_systems, 1));
  system = pn_k_convert(d->k, system, pn_k_type(d->k, d->b_start));
  pn_reg start = plus(d->k, d->b_start, times_int(d->k, system, s->layout.b_strides[1]));
  return moved(d, start_of(d, s->b, start), tile, e.row, s->layout.b_strides[0]);
}

static pn_reg for_each_line(const diagonal *d) {
  return pn_k_for(d->k, d->wave, number(d->k, TILE), number(d->k, WAVES), 0);
}

// A trip loads a line of every tile before it stores any, so that it waits once.
static void stage_tiles(const diagonal *d) {
  const solve *s = d->solve;
  pn_reg line = for_each_line(d), loaded[MOST_TILES * (MOST_TILES + 3) / 2] = {0};
  element in_a = element_of(d, s->layout.a_strides, line),
          in_b = element_of(d, s->layout.b_strides, line);
  for (int row = 0; row < d->tiles; row++) {
    pn_address equation =
        moved(d, start_of(d, s->a, d->a_start), row, in_a.row, s->layout.a_strides[0]);
    for (int column = 0; column <= row; column++)
      loaded[a_tile(row, column)] =
          load(d, moved(d, equation, column, in_a.column, s->layout.a_strides[1]));
    loaded[b_tile(d, row)] = load(d, b_address(d, row, in_b));
  }
  for (int tile = 0; tile < b_tile(d, d->tiles); tile++) {
    element e = tile < b_tile(d, 0) ? in_a : in_b;
    store(d, in_tile(d, tile, e.row, e.column), loaded[tile], 0);
  }
  pn_k_end(d->k);
}

typedef pn_variable remainders[MOST_TILES][MOST_WAVE_SYSTEMS];

// Takes one unknown of a tile out of all the later equations. `scale` is none for a unit diagonal.
static void eliminate(const diagonal *d, remainders left, int tile, pn_reg step, pn_reg scale) {
  pn_kernel_builder *k = d->k;
  pn_reg weights[MOST_TILES] = {0}, is_later = below(k, step, d->lane);
  for (int row = tile; row < d->tiles; row++)
    weights[row] = load(d, in_tile(d, a_tile(row, tile), d->lane, step));
  pn_reg source = d->first_lane ? plus(k, step, d->first_lane) : step;
  for (int i = 0; i < d->solve->wave_systems; i++) {
    pn_reg x = pn_k_get(k, left[tile][i]);
    x = pn_k_shuffle(k, PN_SHUFFLE_FROM, scale ? times(k, x, scale) : x, source);
    x = pn_k_unary(k, PN_K_NEG, x);
    for (int row = tile; row < d->tiles; row++) {
      pn_reg before = pn_k_get(k, left[row][i]), after = pn_k_fma(k, weights[row], x, before);
      pn_k_set(k, left[row][i], row > tile ? after : pn_k_select(k, is_later, after, before));
    }
  }
}

static void substitute(const diagonal *d, pn_reg first_system) {
  pn_kernel_builder *k = d->k;
  const solve *s = d->solve;
  remainders left = {0};
  for (int tile = 0; tile < d->tiles; tile++) {
    for (int i = 0; i < s->wave_systems; i++) {
      left[tile][i] = pn_k_variable_from(
          k, load(d, in_tile(d, b_tile(d, tile), d->lane, plus_int(k, first_system, i))));
    }
  }
  for (int tile = 0; tile < d->tiles; tile++) {
    pn_reg pivot = 0, scale = 0;
    if (!s->problem->unit_diagonal) {
      pivot = load(d, in_tile(d, a_tile(tile, tile), d->lane, d->lane));
      scale = pn_k_binary(k, PN_K_DIV, pn_k_float(k, s->b->dtype, 1), pivot);
    }
    pn_reg step = pn_k_for(k, number(k, 0), number(k, pn_min(TILE, d->count - tile * TILE)),
                           number(k, UNROLLED_STEPS), 0);
    for (int i = 0; i < UNROLLED_STEPS; i++) eliminate(d, left, tile, plus_int(k, step, i), scale);
    pn_k_end(k);
    for (int i = 0; i < s->wave_systems; i++) {
      pn_reg x = pn_k_get(k, left[tile][i]);
      store(d, in_tile(d, b_tile(d, tile), d->lane, plus_int(k, first_system, i)),
            pivot ? divided(k, x, pivot, scale) : x, 0);
    }
  }
}

static void write_solution(const diagonal *d) {
  element e = element_of(d, d->solve->layout.b_strides, for_each_line(d));
  pn_reg is_real = below(d->k, e.column, d->block_systems);
  for (int tile = 0; tile < d->tiles; tile++) {
    pn_reg guard = both(d->k, is_real, below_int(d->k, e.row, d->count - tile * TILE));
    store(d, b_address(d, tile, e), load(d, in_tile(d, b_tile(d, tile), e.row, e.column)), guard);
  }
  pn_k_end(d->k);
}

// What differs between the blocks of a diagonal. These are the kernel's first parameters.
enum { SYSTEM_COUNT, A_START, B_START, PARAMETERS };

static void emit_diagonal(const solve *s, int count) {
  pn_emitter *emitter = pn_begin_kernel(s->codegen, WAVES * TILE);
  pn_kernel_builder *k = emitter->k;
  pn_declare_written(emitter, s->b);
  pn_dtype type = pn_index_type(pn_max(s->a->count, s->b->count));
  pn_reg given[PARAMETERS];
  for (int i = 0; i < PARAMETERS; i++) given[i] = pn_immediate(emitter, type, 0);
  diagonal d = {
      s, emitter, k, count, (int)pn_ceil_div(count, TILE), .lane = modulo(k, pn_k_thread(k), TILE)};
  // The shuffle shows the assembler that the number is the same across the wave.
  pn_reg leader = pn_k_shuffle(k, PN_SHUFFLE_FROM, quotient(k, pn_k_thread(k), TILE), number(k, 0));
  if (emitter->target->wave_size > TILE) d.first_lane = both_int(k, pn_k_thread(k), TILE);
  d.wave = d.first_lane ? quotient(k, pn_k_thread(k), TILE) : leader;
  int64_t shared_bytes = pn_solve_block_bytes(count, s->b->dtype);
  d.shared = pn_shared_array(emitter, shared_bytes);
  pn_k_resident_blocks(k, (int)pn_min(emitter->target->processor_shared_bytes / shared_bytes, 4));

  int64_t batch = s->problem->batch, each = (int64_t)WAVES * s->wave_systems;
  pn_reg block = pn_k_convert(k, pn_k_block(k), type);
  pn_reg matrix = modulo(k, block, batch), skipped = times_int(k, quotient(k, block, batch), each);
  d.block_systems = narrow(k, least_int(k, minus(k, given[SYSTEM_COUNT], skipped), each));
  d.a_start =
      plus(k, given[A_START], times_int(k, matrix, s->layout.unknowns * s->layout.unknowns));
  d.b_start = plus(k, given[B_START], times_int(k, matrix, s->layout.unknowns * s->layout.systems));
  d.b_start = plus(k, d.b_start, times_int(k, skipped, s->layout.b_strides[1]));

  stage_tiles(&d);
  pn_k_barrier(k);
  pn_k_if(k, below(k, times_int(k, leader, s->wave_systems), d.block_systems));
  substitute(&d, times_int(k, d.wave, s->wave_systems));
  pn_k_end(k);
  pn_k_barrier(k);
  write_solution(&d);
  pn_launch_kernel(emitter, 0, s->task->seconds * count / (double)s->layout.unknowns);
}

// A whole block after the first repeats the first's command, with other numbers.
static void solve_diagonal(const solve *s, span part) {
  pn_commands *commands = s->codegen->commands;
  pn_arena *kept = &s->codegen->executable->arena;
  if (part.start && part.count == s->problem->block) {
    pn_command again = commands->at[s->first_command];
    again.launch.words.at =
        PN_COPY_ARRAY(kept, pn_word, again.launch.words.at, again.launch.words.count);
    PN_PUSH(kept, commands, again);
  } else {
    emit_diagonal(s, (int)part.count);
  }
  span systems = systems_of(s, part.start + part.count);
  int64_t first = stored(s, (span){part.start, 1}).start;
  pn_command *command = &commands->at[commands->count - 1];
  pn_word *words = command->launch.words.at;
  words[SYSTEM_COUNT].value = systems.count;
  words[A_START].value = first * (s->layout.unknowns + 1);
  words[B_START].value = first * s->layout.b_strides[0] + systems.start * s->layout.b_strides[1];
  command->launch.blocks =
      s->problem->batch * pn_ceil_div(systems.count, (int64_t)WAVES * s->wave_systems);
}

// Products

static pn_view view_of(pn_tensor *tensor, const int64_t strides[2], span rows, span columns) {
  return (pn_view){tensor, rows.start * strides[0] + columns.start * strides[1]};
}

// A product's rows must be adjacent in memory, so on the left side it takes the transposes.
static void subtract_found(const solve *s, span found, span rest) {
  span systems = systems_of(s, rest.start);
  found = stored(s, found);
  rest = stored(s, rest);
  bool left = s->problem->left_side;
  pn_view weights = view_of(s->a, s->layout.a_strides, rest, found);
  pn_view known = view_of(s->b, s->layout.b_strides, found, systems);
  pn_view result = view_of(s->b, s->layout.b_strides, rest, systems);
  pn_matrix_strides of_a = {s->layout.unknowns * s->layout.unknowns, s->layout.a_strides[left],
                            s->layout.a_strides[!left]};
  pn_matrix_strides of_b = {s->layout.unknowns * s->layout.systems, s->layout.b_strides[left],
                            s->layout.b_strides[!left]};
  int64_t bytes = pn_dtype_bytes(s->b->dtype);
  int64_t aligned = pn_gcd(pn_gcd(weights.offset, known.offset), pn_gcd(result.offset, 16 / bytes));
  pn_routine *routine = PN_NEW(s->codegen->arena, pn_routine);
  routine->kind = PN_ROUTINE_GEMM;
  routine->dtype = s->b->dtype;
  routine->workspace_bytes = s->task->routine->workspace_bytes;
  routine->gemm = (pn_gemm){s->problem->batch,
                            left ? systems.count : rest.count,
                            left ? rest.count : systems.count,
                            found.count,
                            left ? of_b : of_a,
                            left ? of_a : of_b,
                            of_b,
                            .result_dtype = s->b->dtype,
                            .precision = PN_PRECISION_HIGHEST,
                            .has_addend = true,
                            .subtracts = true,
                            .alignment = aligned * bytes};
  const pn_view operands[] = {left ? known : weights, left ? weights : known, result};
  double share = pn_routine_flops(routine) / pn_routine_flops(s->task->routine);
  pn_command *call = pn_add_call(s->codegen, routine, s->task->workspace, s->task->seconds * share);
  for (int i = 0; i < PN_COUNT_OF(operands); i++)
    PN_PUSH(&s->codegen->executable->arena, &call->call.operands, pn_slot_of_view(operands[i]));
  PN_PUSH(&s->codegen->executable->arena, &call->call.results, pn_slot_of_view(result));
}

static void solve_span(const solve *s, span part) {
  int64_t block = s->problem->block;
  while (part.count > block) {
    span found = {part.start, pn_ceil_div(part.count, block) / 2 * block};
    if (s->problem->triangular_solution) found.count = pn_min(found.count, WIDEST_TRIANGULAR_STEP);
    part = (span){part.start + found.count, part.count - found.count};
    solve_span(s, found);
    subtract_found(s, found, part);
  }
  solve_diagonal(s, part);
}

void pn_emit_substitution(pn_codegen *codegen, const pn_task *task) {
  const pn_solver_problem *p = &task->routine->solver;
  solve s = {codegen,
             task,
             p,
             task->operands.at[1].tensor,
             task->operands.at[0].tensor,
             pn_solve_layout_of(p),
             .first_command = codegen->commands->count};
  int64_t spread =
      pn_ceil_div(p->batch * s.layout.systems, (int64_t)WAVES * codegen->target->processors);
  s.wave_systems =
      (int)pn_min(pn_min(spread, pn_ceil_div(s.layout.systems, WAVES)), MOST_WAVE_SYSTEMS);
  solve_span(&s, (span){0, s.layout.unknowns});
}
