// Eigenvalues and eigenvectors of tiny real symmetric matrices, by Jacobi's rotations. As in
// unrolled.c, each entry is an array over the batch, so a thread does a whole matrix.
#include "passes/linalg/lowerings.h"
#include "passes/linalg/repeat.h"

enum { SIDE = PN_LARGEST_JACOBI };

typedef struct {
  int n;
  pn_value *a[SIDE][SIDE]; // Only the lower triangle is kept.
  pn_value *vectors[SIDE][SIDE];
} state;

static pn_value **entry(state *s, int i, int j) { return i < j ? &s->a[j][i] : &s->a[i][j]; }

// The places of all the state's values. Returns how many there are.
static int list_places(state *s, pn_value **places[2 * SIDE * SIDE]) {
  int count = 0;
  for (int i = 0; i < s->n; i++) {
    for (int j = 0; j <= i; j++) places[count++] = &s->a[i][j];
    for (int j = 0; j < s->n; j++) places[count++] = &s->vectors[i][j];
  }
  return count;
}

#define OP(op, a, b) pn_binary(builder, PN_OP_##op, a, b)

static void turn(pn_builder *builder, pn_value **x, pn_value **y, pn_value *cos, pn_value *sin) {
  pn_value *turned = OP(SUBTRACT, OP(MULTIPLY, cos, *x), OP(MULTIPLY, sin, *y));
  *y = OP(ADD, OP(MULTIPLY, sin, *x), OP(MULTIPLY, cos, *y));
  *x = turned;
}

// Zeroes entry (q, p) by the smaller of the two angles that do. A ratio that overflows gives none.
static void rotate(pn_builder *builder, state *s, int p, int q) {
  pn_value *off = s->a[q][p], *zero = pn_full_like(builder, off, 0);
  pn_value *half = pn_full_like(builder, off, 0.5), *one = pn_full_like(builder, off, 1);
  pn_value *gap = OP(SUBTRACT, OP(MULTIPLY, half, s->a[q][q]), OP(MULTIPLY, half, s->a[p][p]));
  pn_value *ratio = OP(DIVIDE, gap, off);
  pn_value *root = pn_unary(builder, PN_OP_SQRT, OP(ADD, OP(MULTIPLY, ratio, ratio), one));
  root = pn_select(builder, pn_compare(builder, PN_LT, ratio, zero),
                   pn_unary(builder, PN_OP_NEGATE, root), root);
  pn_value *tan = pn_select(builder, pn_compare(builder, PN_EQ, off, zero), zero,
                            OP(DIVIDE, one, OP(ADD, ratio, root)));
  pn_value *cos =
      OP(DIVIDE, one, pn_unary(builder, PN_OP_SQRT, OP(ADD, OP(MULTIPLY, tan, tan), one)));
  pn_value *sin = OP(MULTIPLY, tan, cos), *shift = OP(MULTIPLY, tan, off);
  s->a[p][p] = OP(SUBTRACT, s->a[p][p], shift);
  s->a[q][q] = OP(ADD, s->a[q][q], shift);
  s->a[q][p] = zero;
  for (int i = 0; i < s->n; i++) {
    if (i != p && i != q) turn(builder, entry(s, i, p), entry(s, i, q), cos, sin);
    turn(builder, &s->vectors[i][p], &s->vectors[i][q], cos, sin);
  }
}

#undef OP

// Convergence is quadratic, so these counts leave a sweep or two to spare.
static int sweeps_for(int n, pn_dtype dtype) { return n <= 2 ? 1 : n + (dtype == PN_F64 ? 5 : 3); }

static void diagonalise(pn_builder *builder, state *s, pn_dtype dtype) {
  pn_value **places[2 * SIDE * SIDE], *carries[2 * SIDE * SIDE];
  int count = list_places(s, places);
  for (int i = 0; i < count; i++) carries[i] = *places[i];
  pn_open_repeat sweep = pn_begin_repeat(builder, (pn_values){carries, count});
  for (int i = 0; i < count; i++) *places[i] = sweep.state[i];
  for (int p = 0; p < s->n; p++) {
    for (int q = p + 1; q < s->n; q++) rotate(sweep.body, s, p, q);
  }
  for (int i = 0; i < count; i++) sweep.state[i] = *places[i];
  pn_values finals = pn_end_repeat(&sweep, sweeps_for(s->n, dtype), count);
  for (int i = 0; i < count; i++) *places[i] = finals.at[i];
}

static void exchange_if(pn_builder *builder, pn_value *condition, pn_value **x, pn_value **y) {
  pn_value *first = pn_select(builder, condition, *y, *x);
  *y = pn_select(builder, condition, *x, *y);
  *x = first;
}

void pn_jacobi_eigh(pn_builder *builder, pn_value *a, pn_value **vectors, pn_value **values) {
  state s = {.n = (int)pn_last_dim(a, 1)};
  int n = s.n, rank = pn_rank(a);
  pn_type type = pn_submatrix(builder, a, 0, 0, 1, 1)->type;
  for (int i = 0; i < n; i++) {
    for (int j = 0; j <= i; j++) s.a[i][j] = pn_submatrix(builder, a, i, j, 1, 1);
    for (int j = 0; j < n; j++) s.vectors[i][j] = pn_full(builder, type, i == j);
  }
  diagonalise(builder, &s, type.dtype);
  pn_value *diagonal[SIDE], *rows[SIDE];
  for (int i = 0; i < n; i++) {
    diagonal[i] = s.a[i][i];
    for (int j = i; j > 0; j--) {
      pn_value *falls = pn_compare(builder, PN_LT, diagonal[j], diagonal[j - 1]);
      exchange_if(builder, falls, &diagonal[j - 1], &diagonal[j]);
      for (int k = 0; k < n; k++)
        exchange_if(builder, falls, &s.vectors[k][j - 1], &s.vectors[k][j]);
    }
  }
  for (int i = 0; i < n; i++)
    rows[i] = pn_concatenate(builder, (pn_values){s.vectors[i], n}, rank - 1);
  *vectors = pn_concatenate(builder, (pn_values){rows, n}, rank - 2);
  *values = pn_reshape(builder, pn_concatenate(builder, (pn_values){diagonal, n}, rank - 1),
                       pn_batch_dims(a, 1));
}
