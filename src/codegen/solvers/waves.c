// Cholesky, LU and triangular solves of small matrices, each by a crew of lanes in one wave.
//
// A lane keeps one row in its registers, so every step is written out, and rows are read by
// shuffles. Lanes past the last row repeat it, and crews past the last repeat that; neither stores.
#include "base/numbers.h"
#include "codegen/solvers/solvers.h"

enum { THREADS = 128, MOST_CREW_SYSTEMS = 4 };

typedef struct {
  pn_emitter *emitter;
  pn_kernel_builder *k;
  const pn_task *task;
  int lanes;
  int64_t blocks;
  pn_reg number;     // Of the crew.
  pn_reg first_lane; // Of the crew in its wave.
  pn_reg lane, row;
  pn_reg is_real; // The crew and the row both exist.
} crew;

static crew begin_crews(pn_codegen *codegen, const pn_task *task, int64_t count, int64_t rows) {
  pn_emitter *emitter = pn_begin_kernel(codegen, THREADS);
  pn_kernel_builder *k = emitter->k;
  crew c = {emitter, k, task, .lanes = (int)pn_ceil_power_of_two(rows)};
  c.blocks = pn_ceil_div(count * c.lanes, THREADS);
  int64_t largest = count + THREADS;
  PN_EACH (view, task->operands) largest = pn_max(largest, view->tensor->count);
  pn_reg block = pn_k_convert(k, pn_k_block(k), pn_index_type(largest)), thread = pn_k_thread(k);
  pn_reg nth = plus(k, times_int(k, block, THREADS / c.lanes), quotient(k, thread, c.lanes));
  c.number = least_int(k, nth, count - 1);
  c.lane = modulo(k, thread, c.lanes);
  c.first_lane = minus(k, modulo(k, thread, codegen->target->wave_size), c.lane);
  c.row = least_int(k, c.lane, rows - 1);
  c.is_real = both(k, below_int(k, nth, count), below_int(k, c.lane, rows));
  return c;
}

static pn_reg from_lane(const crew *c, pn_reg x, pn_reg lane) {
  return pn_k_shuffle(c->k, PN_SHUFFLE_FROM, x, plus(c->k, c->first_lane, lane));
}

static pn_address element(const crew *c, pn_tensor *tensor, pn_reg index, int64_t further) {
  int bytes = pn_dtype_bytes(tensor->dtype);
  return (pn_address){pn_tensor_array(c->emitter, tensor), index, bytes, further * bytes};
}

static pn_reg load(const crew *c, pn_tensor *tensor, pn_reg index, int64_t further) {
  pn_reg x;
  pn_k_load(c->k, element(c, tensor, index, further), tensor->dtype, 1, &x);
  return x;
}

static void store(const crew *c, pn_tensor *tensor, pn_reg index, int64_t further, pn_reg x,
                  pn_reg guard) {
  pn_k_store(c->k, element(c, tensor, index, further), tensor->dtype, 1, &x, guard);
}

// x - a b
static pn_reg less_product(pn_kernel_builder *k, pn_reg x, pn_reg a, pn_reg b) {
  return pn_k_fma(k, pn_k_unary(k, PN_K_NEG, a), b, x);
}

// Factorisations, which overwrite their matrix.

typedef struct {
  crew crew;
  pn_tensor *matrix, *second; // Their first two results.
  int rows, columns;
  pn_reg start; // Of the crew's matrix.
  pn_reg at[PN_SOLVE_TILE];
} factorisation;

static factorisation load_rows(pn_codegen *codegen, const pn_task *task) {
  const pn_solver_problem *p = &task->routine->solver;
  factorisation f = {begin_crews(codegen, task, p->batch, p->m), pn_task_output(task, 0),
                     pn_task_output(task, 1), (int)p->m, .columns = (int)p->n};
  const crew *c = &f.crew;
  pn_declare_written(c->emitter, f.matrix);
  pn_declare_written(c->emitter, f.second);
  f.start = times_int(c->k, c->number, p->m * p->n);
  for (int j = 0; j < f.columns; j++)
    f.at[j] = load(c, f.matrix, plus(c->k, f.start, c->row), j * p->m);
  return f;
}

static void store_rows(const factorisation *f, pn_reg row) {
  const crew *c = &f->crew;
  pn_k_wave_barrier(c->k);
  for (int j = 0; j < f->columns; j++)
    store(c, f->matrix, plus(c->k, f->start, row), (int64_t)j * f->rows, f->at[j], c->is_real);
  pn_launch_kernel(c->emitter, c->blocks, c->task->seconds);
}

// Of the lower triangle. What lies above it is spoiled, and never reaches the rest.
static void emit_cholesky(pn_codegen *codegen, const pn_task *task) {
  factorisation f = load_rows(codegen, task);
  const crew *c = &f.crew;
  pn_kernel_builder *k = c->k;
  pn_reg root = 0;
  for (int j = 0; j < f.columns; j++) {
    root = pn_k_unary(k, PN_K_SQRT, from_lane(c, f.at[j], number(k, j)));
    f.at[j] =
        pn_k_select(k, equals_int(k, c->row, j), root, pn_k_binary(k, PN_K_DIV, f.at[j], root));
    for (int later = j + 1; later < f.columns; later++)
      f.at[later] = less_product(k, f.at[later], f.at[j], from_lane(c, f.at[j], number(k, later)));
  }
  // Any earlier root that is zero or NaN makes the last one NaN.
  pn_reg definite = below(k, pn_k_float(k, f.matrix->dtype, 0), root);
  store(c, f.second, c->number, 0, pn_k_select(k, definite, number(k, 0), number(k, 1)),
        both(k, c->is_real, equals_int(k, c->lane, 0)));
  store_rows(&f, c->row);
}

// Of the rows placed at `step` or below, the first with the largest entry: its place times the
// number of lanes, plus its lane. Sizes are compared by their bits, so that a NaN has a rank too.
static pn_reg find_pivot(const crew *c, pn_reg entry, pn_reg place, int step, int rows) {
  pn_kernel_builder *k = c->k;
  pn_dtype bits = pn_k_type(k, entry) == PN_F64 ? PN_S64 : PN_S32;
  pn_reg size = pn_k_bitcast(k, entry, bits);
  size =
      pn_k_select(k, both(k, reaches_int(k, place, step), below_int(k, place, rows)),
                  both_int(k, size, bits == PN_S64 ? INT64_MAX : INT32_MAX), pn_k_int(k, bits, -1));
  pn_reg best = plus(k, times_int(k, place, c->lanes), c->lane);
  for (int distance = c->lanes / 2; distance; distance /= 2) {
    pn_reg other_size = pn_k_shuffle(k, PN_SHUFFLE_XOR, size, number(k, distance));
    pn_reg other = pn_k_shuffle(k, PN_SHUFFLE_XOR, best, number(k, distance));
    pn_reg wins = either(k, below(k, size, other_size),
                         both(k, equals(k, size, other_size), below(k, other, best)));
    size = greatest(k, size, other_size);
    best = pn_k_select(k, wins, other, best);
  }
  return best;
}

// A swap moves no row between lanes. It only changes the place where each will be stored.
static void emit_lu(pn_codegen *codegen, const pn_task *task) {
  factorisation f = load_rows(codegen, task);
  const crew *c = &f.crew;
  pn_kernel_builder *k = c->k;
  int steps = (int)pn_min(f.rows, f.columns);
  pn_reg place = c->lane, swapped_with = number(k, 0), zero = pn_k_float(k, f.matrix->dtype, 0);
  for (int step = 0; step < steps; step++) {
    pn_reg found = find_pivot(c, f.at[step], place, step, f.rows);
    pn_reg lane = modulo(k, found, c->lanes), its_place = quotient(k, found, c->lanes);
    swapped_with = pn_k_select(k, equals_int(k, c->lane, step), its_place, swapped_with);
    place = pn_k_select(k, equals_int(k, place, step), its_place, place);
    place = pn_k_select(k, equals(k, c->lane, lane), number(k, step), place);

    // Below a zero pivot there are only zeros, which stay.
    pn_reg pivot = from_lane(c, f.at[step], lane), is_later = reaches_int(k, place, step + 1);
    pn_reg divides = both(k, is_later, pn_k_binary(k, PN_K_NE, pivot, zero));
    f.at[step] = pn_k_select(k, divides, pn_k_binary(k, PN_K_DIV, f.at[step], pivot), f.at[step]);
    for (int j = step + 1; j < f.columns; j++) {
      pn_reg rest = less_product(k, f.at[j], f.at[step], from_lane(c, f.at[j], lane));
      f.at[j] = pn_k_select(k, is_later, rest, f.at[j]);
    }
  }
  // LAPACK counts rows from 1.
  store(c, f.second, plus(k, times_int(k, c->number, steps), least_int(k, c->lane, steps - 1)), 0,
        plus_int(k, swapped_with, 1), both(k, c->is_real, below_int(k, c->lane, steps)));
  store_rows(&f, place);
}

// A crew takes a few systems of one matrix, and a lane one equation and its unknown.
static void emit_solve(pn_codegen *codegen, const pn_task *task) {
  const pn_solver_problem *p = &task->routine->solver;
  pn_solve_layout s = pn_solve_layout_of(p);
  pn_tensor *b = task->operands.at[0].tensor, *a = task->operands.at[1].tensor;
  int64_t crews = pn_ceil_div(s.systems, MOST_CREW_SYSTEMS),
          systems = pn_ceil_div(s.systems, crews);
  crew c = begin_crews(codegen, task, p->batch * crews, s.unknowns);
  pn_kernel_builder *k = c.k;
  pn_declare_written(c.emitter, b);
  pn_reg matrix = quotient(k, c.number, crews);
  pn_reg first = times_int(k, modulo(k, c.number, crews), systems);
  pn_reg row = pn_k_convert(k, c.row, pn_k_type(k, matrix));
  pn_reg equation =
      plus(k, times_int(k, matrix, s.unknowns * s.unknowns), times_int(k, row, s.a_strides[0]));
  pn_reg unknown =
      plus(k, times_int(k, matrix, s.unknowns * s.systems), times_int(k, row, s.b_strides[0]));
  pn_reg places[MOST_CREW_SYSTEMS], left[MOST_CREW_SYSTEMS], pivot = 0, scale = 0;
  for (int i = 0; i < systems; i++) {
    pn_reg system = least_int(k, plus_int(k, first, i), s.systems - 1);
    places[i] = plus(k, unknown, times_int(k, system, s.b_strides[1]));
    left[i] = load(&c, b, places[i], 0);
  }
  if (!p->unit_diagonal) {
    pivot = load(&c, a, plus(k, equation, times_int(k, row, s.a_strides[1])), 0);
    scale = pn_k_binary(k, PN_K_DIV, pn_k_float(k, a->dtype, 1), pivot);
  }
  for (int64_t step = 0; step + 1 < s.unknowns; step++) {
    int64_t j = s.forward ? step : s.unknowns - 1 - step;
    pn_reg weight = load(&c, a, equation, j * s.a_strides[1]);
    pn_reg is_later = s.forward ? reaches_int(k, c.row, j + 1) : below_int(k, c.row, j);
    for (int i = 0; i < systems; i++) {
      pn_reg x = from_lane(&c, scale ? times(k, left[i], scale) : left[i], number(k, j));
      left[i] = pn_k_select(k, is_later, less_product(k, left[i], weight, x), left[i]);
    }
  }
  pn_k_wave_barrier(k);
  for (int i = 0; i < systems; i++) {
    store(&c, b, places[i], 0, pivot ? divided(k, left[i], pivot, scale) : left[i],
          both(k, c.is_real, below_int(k, first, s.systems - i)));
  }
  pn_launch_kernel(c.emitter, c.blocks, task->seconds);
}

void pn_emit_wave_solver(pn_codegen *codegen, const pn_task *task) {
  switch (task->routine->kind) {
  case PN_ROUTINE_CHOLESKY: emit_cholesky(codegen, task); break;
  case PN_ROUTINE_LU: emit_lu(codegen, task); break;
  default: emit_solve(codegen, task);
  }
}
