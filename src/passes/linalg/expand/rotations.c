// Singular values and Hermitian eigenvalues, by the one-sided method of Jacobi and Hestenes.
//
// Pairs of columns are rotated until all are orthogonal, and the identity is rotated with them.
// Here the columns are held as rows, each followed by its part of the identity. A round turns every
// row of the top half with its partner in the bottom half, and then they change partners.
#include <math.h>

#include "passes/linalg/expand/steps.h"

enum { MOST_SWEEPS = 40 }; // About ten are usual.

static double epsilon_of(const pn_value *x) {
  return pn_real_dtype(x->type.dtype) == PN_F64 ? 0x1p-52 : 0x1p-23;
}

static pn_value *squared_lengths(pn_builder *builder, pn_value *rows) {
  return FOLD(ADD, pn_squared_size(builder, rows), PN_COLUMN);
}

// The first stays, and the others move round. So each meets each in a sweep, and ends where it
// began.
static pn_value *change_partners(pn_builder *builder, pn_value *top, pn_value *bottom) {
  int64_t pairs = pn_last_dim(top, PN_ROW);
  if (pairs == 1) return pn_joined(builder, PN_ROW, top, bottom);
#define SOME(x, start, count) pn_some_lines(builder, x, PN_ROW, start, count)
  return pn_concatenate(builder,
                        PN_VALUES(SOME(top, 0, 1), SOME(bottom, 0, 1), SOME(top, 1, pairs - 2),
                                  SOME(bottom, 1, pairs - 1), SOME(top, pairs - 1, 1)),
                        pn_rank(top) - PN_ROW);
#undef SOME
}

// The state is the rows, and whether each pair of places has held rows that were not orthogonal.
static void turn_pairs(pn_builder *builder, pn_value **state, pn_value *round) {
  (void)round;
  int64_t count = pn_last_dim(state[0], PN_ROW), length = pn_last_dim(state[0], PN_COLUMN) - count;
  pn_value *top = pn_some_lines(builder, state[0], PN_ROW, 0, count / 2);
  pn_value *bottom = pn_some_lines(builder, state[0], PN_ROW, count / 2, count / 2);
  pn_value *x = pn_some_lines(builder, top, PN_COLUMN, 0, length);
  pn_value *y = pn_some_lines(builder, bottom, PN_COLUMN, 0, length);
  pn_value *xx = squared_lengths(builder, x), *yy = squared_lengths(builder, y);
  pn_value *xy = FOLD(ADD, OP(MULTIPLY, pn_conjugate(builder, x), y), PN_COLUMN);
  pn_value *overlap = UNARY(ABS, xy), *zero = NUMBER(xx, 0), *one = NUMBER(xx, 1);

  // A row that is only the rounding error of others need not ever become orthogonal to them.
  double epsilon = epsilon_of(xx);
  pn_value *matter = IS(OP(MINIMUM, xx, yy), GT, NUMBER(xx, pow(epsilon, 4)));
  pn_value *cosine =
      SELECT(matter, OP(DIVIDE, overlap, OP(MULTIPLY, UNARY(SQRT, xx), UNARY(SQRT, yy))), zero);
  pn_value *turns = IS(cosine, GT, NUMBER(xx, epsilon));
  state[1] = OP(OR, state[1], IS(cosine, GT, NUMBER(xx, (4 + sqrt((double)length)) * epsilon)));

  pn_value *ratio = OP(DIVIDE, OP(SUBTRACT, yy, xx), OP(ADD, overlap, overlap));
  pn_value *root = UNARY(SQRT, OP(ADD, OP(MULTIPLY, ratio, ratio), one));
  root = SELECT(IS(ratio, LT, zero), UNARY(NEGATE, root), root);
  pn_value *tan = SELECT(turns, OP(DIVIDE, one, OP(ADD, ratio, root)), zero);
  pn_value *cos = OP(DIVIDE, one, UNARY(SQRT, OP(ADD, OP(MULTIPLY, tan, tan), one)));
  pn_value *phase = OP(DIVIDE, xy, SELECT(turns, overlap, one));
  pn_value *sin = OP(MULTIPLY, phase, OP(MULTIPLY, tan, cos));
  state[0] = change_partners(
      builder,
      OP(SUBTRACT, OP(MULTIPLY, top, cos), OP(MULTIPLY, bottom, pn_conjugate(builder, sin))),
      OP(ADD, OP(MULTIPLY, top, sin), OP(MULTIPLY, bottom, cos)));
}

enum { ALL_ROWS, UNSETTLED, SWEEPS, CARRIES };

// The condition of the loop over sweeps, or its body.
static const pn_graph *sweep_region(const pn_builder *outer, const pn_type *types, bool is_body) {
  pn_builder *builder = pn_region_builder(outer);
  pn_value *rows = pn_add_parameter(builder, types[ALL_ROWS]);
  pn_value *unsettled = pn_add_parameter(builder, types[UNSETTLED]);
  pn_value *sweeps = pn_add_parameter(builder, types[SWEEPS]);
  if (!is_body) {
    pn_value *any = pn_reduce_with(builder, PN_OP_OR, unsettled,
                                   pn_ints_range(builder->arena, 0, pn_rank(unsettled)));
    return pn_builder_finish(builder,
                             PN_VALUES(OP(AND, any, IS(sweeps, LT, NUMBER(sweeps, MOST_SWEEPS)))));
  }
  pn_values next = pn_take_steps(builder, pn_last_dim(rows, PN_ROW) - 1, turn_pairs, 2,
                                 PN_VALUES(rows, pn_full_like(builder, unsettled, 0)));
  return pn_builder_finish(
      builder, PN_VALUES(next.at[0], next.at[1], pn_with_integer(builder, PN_OP_ADD, sweeps, 1)));
}

// Gives the transposes of a v, as `left`, and of the unitary v that makes its columns orthogonal.
// No entry of a may be much larger than 1.
static pn_spectrum orthogonalise(pn_builder *builder, pn_value *a) {
  int64_t m = pn_last_dim(a, PN_ROW), n = pn_last_dim(a, PN_COLUMN), even = pn_round_up(n, 2);
  pn_ints none = pn_ints_filled(builder->arena, pn_rank(a), 0);
  pn_ints more = pn_ints_joined(builder->arena, pn_ints_part(none, 0, none.count - 2),
                                PN_INTS(even - n, even));
  pn_value *rows =
      pn_pad(builder, pn_transpose_matrices(builder, a), NUMBER(a, 0), none, more, (pn_ints){0});
  pn_value *is_one = IS(pn_with_integer(builder, PN_OP_ADD, ROWS(rows), m), EQ, COLUMNS(rows));
  rows = SELECT(is_one, NUMBER(a, 1), rows);

  pn_ints pairs = pn_ints_joined(builder->arena, pn_batch_dims(a, 2), PN_INTS(even / 2, 1));
  const pn_type types[] = {rows->type, {PN_PRED, pairs}, {.dtype = PN_S32}};
  const pn_graph *regions[] = {sweep_region(builder, types, false),
                               sweep_region(builder, types, true)};
  pn_values start =
      PN_VALUES(rows, pn_full(builder, types[UNSETTLED], 1), pn_full(builder, types[SWEEPS], 0));
  pn_values done = pn_build(
      builder, &(pn_node_spec){PN_OP_WHILE, start, types, CARRIES, .regions = {regions, 2}});

  // Rounded rotations stretch a row a little, and its part of the identity shows by how much.
  pn_value *right = pn_submatrix(builder, done.at[ALL_ROWS], 0, m, n, n);
  pn_value *stretch = UNARY(SQRT, squared_lengths(builder, right));
  return (pn_spectrum){
      .left = OP(DIVIDE, pn_submatrix(builder, done.at[ALL_ROWS], 0, 0, n, m), stretch),
      .right = OP(DIVIDE, right, stretch),
      .unsettled = FOLD(OR, done.at[UNSETTLED], PN_ROW)};
}

// The positions of a column's keys, from the least up. Counting costs less than one round did.
static pn_value *rising_order(pn_builder *builder, pn_value *keys) {
  pn_value *others = pn_transpose_matrices(builder, keys), *less = IS(others, LT, keys);
  pn_value *ties = OP(AND, IS(others, EQ, keys), IS(COLUMNS(less), LT, ROWS(less)));
  pn_value *ranks = FOLD(ADD, pn_convert(builder, OP(OR, less, ties), PN_S32), PN_COLUMN);
  pn_value *belongs = IS(pn_transpose_matrices(builder, ranks), EQ, ROWS(less));
  return FOLD(ADD, SELECT(belongs, COLUMNS(less), NUMBER(ranks, 0)), PN_COLUMN);
}

static pn_value *as_columns(pn_builder *builder, pn_value *rows, pn_value *order) {
  return pn_transpose_matrices(builder, pn_take_rows(builder, rows, order));
}

// Once a shift has left no eigenvalue negative, the singular vectors are the eigenvectors.
pn_spectrum pn_looped_eigh(pn_builder *builder, pn_value *a) {
  pn_value *scale = pn_scale_of(builder, a);
  a = OP(DIVIDE, a, scale);
  pn_value *by_squares = UNARY(SQRT, FOLD(ADD, squared_lengths(builder, a), PN_ROW));
  pn_value *by_rows = FOLD(MAXIMUM, FOLD(ADD, pn_magnitude(builder, a), PN_COLUMN), PN_ROW);
  // With a margin, since the method sees squares, and cannot part those that are close to zero.
  pn_value *shift = OP(MULTIPLY, OP(MINIMUM, by_squares, by_rows), NUMBER(scale, 1.25));
  pn_spectrum found =
      orthogonalise(builder, OP(ADD, a, OP(MULTIPLY, pn_identity_like(builder, a), shift)));
  pn_value *images = pn_matrix_product(builder, found.right, false, pn_conjugate(builder, a));
  pn_value *values =
      FOLD(ADD, UNARY(REAL, OP(MULTIPLY, pn_conjugate(builder, found.right), images)), PN_COLUMN);
  pn_value *order = rising_order(builder, values);
  return (pn_spectrum){.values = OP(MULTIPLY, pn_take_rows(builder, values, order), scale),
                       .right = as_columns(builder, found.right, order),
                       .unsettled = found.unsettled};
}

// Reflectors make a whole orthonormal basis of the left vectors, even of those that are zero.
pn_spectrum pn_looped_svd(pn_builder *builder, pn_value *a, int64_t left_columns) {
  pn_value *scale = pn_scale_of(builder, a);
  pn_spectrum found = orthogonalise(builder, OP(DIVIDE, a, scale));
  pn_value *values = UNARY(SQRT, squared_lengths(builder, found.left));
  pn_value *order = rising_order(builder, UNARY(NEGATE, values));
  pn_factors qr = pn_looped_qr(builder, as_columns(builder, found.left, order));
  pn_type basis = {a->type.dtype,
                   pn_ints_replaced(builder->arena, a->type.dims, pn_rank(a) - 1, left_columns)};
  pn_value *left =
      pn_apply_reflectors(builder, qr.packed, pn_as_vector(builder, qr.row),
                          pn_identity_like(builder, pn_full(builder, basis, 0)), false);
  pn_value *signs = UNARY(REAL, pn_diagonal(builder, qr.packed));
  pn_value *right = as_columns(builder, found.right, order);
  return (pn_spectrum){OP(MULTIPLY, pn_take_rows(builder, values, order), scale), left,
                       SELECT(IS(signs, LT, NUMBER(signs, 0)), UNARY(NEGATE, right), right),
                       found.unsettled};
}
