// Eigenvalues and singular values of tiny real matrices, with their vectors, by Jacobi's rotations.
// They are written out entry by entry, so a thread does a whole matrix.
#include "passes/linalg/lowerings.h"
#include "passes/linalg/repeat.h"

#define OP(op, a, b) pn_binary(builder, PN_OP_##op, a, b)

enum { SIDE = PN_LARGEST_JACOBI };

typedef struct {
  pn_small_matrix a, vectors; // The second is the product of the rotations so far.
} state;

typedef struct {
  pn_value *cos, *sin, *tan;
} angle;

static pn_small_matrix identity(pn_builder *builder, int size, const pn_value *like) {
  pn_small_matrix x = {size, .columns = size};
  for (int i = 0; i < size; i++) {
    for (int j = 0; j < size; j++) x.at[i][j] = pn_full_like(builder, like, i == j);
  }
  return x;
}

static pn_value *vector_of(pn_builder *builder, pn_small_matrix row) {
  pn_value *x = pn_join_entries(builder, &row);
  return pn_reshape(builder, x,
                    pn_ints_without(builder->arena, x->type.dims, pn_bit(pn_rank(x) - 2)));
}

// The smaller of the two angles that make [[first, off], [off, second]] diagonal. A ratio that
// overflows gives none.
static angle angle_for(pn_builder *builder, pn_value *first, pn_value *second, pn_value *off) {
  pn_value *zero = pn_full_like(builder, off, 0);
  pn_value *half = pn_full_like(builder, off, 0.5), *one = pn_full_like(builder, off, 1);
  pn_value *gap = OP(SUBTRACT, OP(MULTIPLY, half, second), OP(MULTIPLY, half, first));
  pn_value *ratio = OP(DIVIDE, gap, off);
  pn_value *root = pn_unary(builder, PN_OP_SQRT, OP(ADD, OP(MULTIPLY, ratio, ratio), one));
  root = pn_select(builder, pn_compare(builder, PN_LT, ratio, zero),
                   pn_unary(builder, PN_OP_NEGATE, root), root);
  pn_value *tan = pn_select(builder, pn_compare(builder, PN_EQ, off, zero), zero,
                            OP(DIVIDE, one, OP(ADD, ratio, root)));
  pn_value *cos =
      OP(DIVIDE, one, pn_unary(builder, PN_OP_SQRT, OP(ADD, OP(MULTIPLY, tan, tan), one)));
  return (angle){cos, OP(MULTIPLY, tan, cos), tan};
}

static void turn(pn_builder *builder, pn_value **x, pn_value **y, angle by) {
  pn_value *turned = OP(SUBTRACT, OP(MULTIPLY, by.cos, *x), OP(MULTIPLY, by.sin, *y));
  *y = OP(ADD, OP(MULTIPLY, by.sin, *x), OP(MULTIPLY, by.cos, *y));
  *x = turned;
}

static void turn_columns(pn_builder *builder, pn_small_matrix *x, int p, int q, angle by) {
  for (int i = 0; i < x->rows; i++) turn(builder, &x->at[i][p], &x->at[i][q], by);
}

// Changes `a` so that its columns p and q have nothing more to do with each other.
typedef angle (*rotation)(pn_builder *, pn_small_matrix *a, int p, int q);

// Convergence is quadratic, so these counts leave a sweep or two to spare.
static int sweeps_for(int n, pn_dtype dtype) { return n <= 2 ? n : n + (dtype == PN_F64 ? 5 : 3); }

static state sweep_until_settled(pn_builder *builder, pn_small_matrix a, rotation rotate) {
  state s = {a, identity(builder, a.columns, a.at[0][0])};
  pn_value **places[2 * SIDE * SIDE], *carries[2 * SIDE * SIDE];
  int count = 0;
  for (int i = 0; i < SIDE * SIDE; i++) {
    if (s.a.at[i / SIDE][i % SIDE]) places[count++] = &s.a.at[i / SIDE][i % SIDE];
    if (s.vectors.at[i / SIDE][i % SIDE]) places[count++] = &s.vectors.at[i / SIDE][i % SIDE];
  }
  for (int i = 0; i < count; i++) carries[i] = *places[i];
  pn_open_repeat sweep = pn_begin_repeat(builder, (pn_values){carries, count});
  for (int i = 0; i < count; i++) *places[i] = sweep.state[i];
  for (int p = 0; p < a.columns; p++) {
    for (int q = p + 1; q < a.columns; q++)
      turn_columns(sweep.body, &s.vectors, p, q, rotate(sweep.body, &s.a, p, q));
  }
  for (int i = 0; i < count; i++) sweep.state[i] = *places[i];
  pn_values finals = pn_end_repeat(&sweep, sweeps_for(a.columns, a.at[0][0]->type.dtype), count);
  for (int i = 0; i < count; i++) *places[i] = finals.at[i];
  return s;
}

// Sorts the columns of all of `parts` alike, by the one row of the first.
static void sort_columns(pn_builder *builder, pn_small_matrix *const *parts, int count,
                         bool rising) {
  for (int end = 1; end < parts[0]->columns; end++) {
    for (int j = end; j > 0; j--) {
      pn_value **keys = parts[0]->at[0];
      pn_value *moves = pn_compare(builder, rising ? PN_LT : PN_GT, keys[j], keys[j - 1]);
      for (int part = 0; part < count; part++) {
        for (int i = 0; i < parts[part]->rows; i++) {
          pn_value **row = parts[part]->at[i], *earlier = row[j - 1];
          row[j - 1] = pn_select(builder, moves, row[j], earlier);
          row[j] = pn_select(builder, moves, earlier, row[j]);
        }
      }
    }
  }
}

// Eigenvalues. Only the lower triangle is kept.

static pn_value **mirrored(pn_small_matrix *a, int i, int j) {
  return i < j ? &a->at[j][i] : &a->at[i][j];
}

static angle zero_entry(pn_builder *builder, pn_small_matrix *a, int p, int q) {
  pn_value *off = a->at[q][p];
  angle by = angle_for(builder, a->at[p][p], a->at[q][q], off);
  pn_value *shift = OP(MULTIPLY, by.tan, off);
  a->at[p][p] = OP(SUBTRACT, a->at[p][p], shift);
  a->at[q][q] = OP(ADD, a->at[q][q], shift);
  a->at[q][p] = pn_full_like(builder, off, 0);
  for (int i = 0; i < a->rows; i++) {
    if (i != p && i != q) turn(builder, mirrored(a, i, p), mirrored(a, i, q), by);
  }
  return by;
}

pn_values pn_jacobi_eigh(pn_builder *builder, pn_value *a) {
  pn_small_matrix lower = pn_split_entries(builder, a);
  for (int j = 0; j < lower.columns; j++) {
    for (int i = 0; i < j; i++) lower.at[i][j] = NULL;
  }
  state s = sweep_until_settled(builder, lower, zero_entry);
  pn_small_matrix values = {1, .columns = s.a.columns};
  for (int j = 0; j < values.columns; j++) values.at[0][j] = s.a.at[j][j];
  sort_columns(builder, (pn_small_matrix *[]){&values, &s.vectors}, 2, true);
  return pn_values_kept(
      builder->arena, PN_VALUES(pn_join_entries(builder, &s.vectors), vector_of(builder, values)));
}

// Singular values, which are the lengths of the columns once those are orthogonal.

static pn_value *column_product(pn_builder *builder, const pn_small_matrix *a, int p, int q) {
  pn_value *sum = OP(MULTIPLY, a->at[0][p], a->at[0][q]);
  for (int i = 1; i < a->rows; i++) sum = OP(ADD, sum, OP(MULTIPLY, a->at[i][p], a->at[i][q]));
  return sum;
}

static angle orthogonalise_pair(pn_builder *builder, pn_small_matrix *a, int p, int q) {
  angle by = angle_for(builder, column_product(builder, a, p, p), column_product(builder, a, q, q),
                       column_product(builder, a, p, q));
  turn_columns(builder, a, p, q, by);
  return by;
}

// Divides numbers by the largest of their sizes, unless all are zero, so that their squares neither
// overflow nor vanish. Returns the divisor.
static pn_value *normalise(pn_builder *builder, pn_small_matrix *x) {
  pn_value *zero = pn_full_like(builder, x->at[0][0], 0), *scale = zero;
  for (int i = 0; i < x->rows; i++) {
    for (int j = 0; j < x->columns; j++)
      scale = OP(MAXIMUM, scale, pn_unary(builder, PN_OP_ABS, x->at[i][j]));
  }
  scale = pn_select(builder, pn_compare(builder, PN_EQ, scale, zero),
                    pn_full_like(builder, zero, 1), scale);
  for (int i = 0; i < x->rows; i++) {
    for (int j = 0; j < x->columns; j++) x->at[i][j] = OP(DIVIDE, x->at[i][j], scale);
  }
  return scale;
}

// The angle that turns (x, y) onto the positive first axis.
static angle angle_onto_axis(pn_builder *builder, pn_value *x, pn_value *y) {
  pn_small_matrix point = {2, 1, {{x}, {y}}};
  normalise(builder, &point);
  pn_value *length = pn_unary(builder, PN_OP_SQRT, column_product(builder, &point, 0, 0));
  pn_value *zero = pn_full_like(builder, x, 0), *is_zero = pn_compare(builder, PN_EQ, length, zero);
  pn_value *cos = OP(DIVIDE, point.at[0][0], length), *sin = OP(DIVIDE, point.at[1][0], length);
  return (angle){pn_select(builder, is_zero, pn_full_like(builder, x, 1), cos),
                 .sin = pn_select(builder, is_zero, zero, pn_unary(builder, PN_OP_NEGATE, sin))};
}

// A whole orthonormal basis that starts with the directions of the columns, even of those that are
// zero: the Q of a QR factorisation by Givens's rotations.
static pn_small_matrix basis_along(pn_builder *builder, pn_small_matrix a) {
  pn_small_matrix basis = identity(builder, a.rows, a.at[0][0]);
  for (int j = 0; j < a.columns; j++) {
    for (int i = j + 1; i < a.rows; i++) {
      angle by = angle_onto_axis(builder, a.at[j][j], a.at[i][j]);
      for (int k = j; k < a.columns; k++) turn(builder, &a.at[j][k], &a.at[i][k], by);
      turn_columns(builder, &basis, j, i, by);
    }
  }
  if (a.columns < a.rows) return basis;
  int last = a.rows - 1; // No rotation was left to make its entry positive.
  pn_value *corner = a.at[last][last];
  pn_value *flips = pn_compare(builder, PN_LT, corner, pn_full_like(builder, corner, 0));
  for (int i = 0; i < a.rows; i++) {
    pn_value *x = basis.at[i][last];
    basis.at[i][last] = pn_select(builder, flips, pn_unary(builder, PN_OP_NEGATE, x), x);
  }
  return basis;
}

pn_values pn_jacobi_svd(pn_builder *builder, pn_value *a) {
  pn_small_matrix given = pn_split_entries(builder, a), values = {1, .columns = given.columns};
  pn_value *scale = normalise(builder, &given);
  state s = sweep_until_settled(builder, given, orthogonalise_pair);
  for (int j = 0; j < values.columns; j++)
    values.at[0][j] = pn_unary(builder, PN_OP_SQRT, column_product(builder, &s.a, j, j));
  sort_columns(builder, (pn_small_matrix *[]){&values, &s.vectors, &s.a}, 3, false);
  for (int j = 0; j < values.columns; j++) values.at[0][j] = OP(MULTIPLY, values.at[0][j], scale);
  pn_small_matrix left = basis_along(builder, s.a);
  return pn_values_kept(builder->arena,
                        PN_VALUES(vector_of(builder, values), pn_join_entries(builder, &left),
                                  pn_join_entries(builder, &s.vectors)));
}
