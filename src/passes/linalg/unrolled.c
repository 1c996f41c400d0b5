// Small factorisations and solves, written out entry by entry, so that they are elementwise.
#include "passes/linalg/lowerings.h"

pn_small_matrix pn_split_entries(pn_builder *builder, pn_value *a) {
  pn_small_matrix e = {.rows = (int)pn_last_dim(a, 2), .columns = (int)pn_last_dim(a, 1)};
  for (int i = 0; i < e.rows; i++) {
    for (int j = 0; j < e.columns; j++) e.at[i][j] = pn_submatrix(builder, a, i, j, 1, 1);
  }
  return e;
}

pn_value *pn_join_entries(pn_builder *builder, const pn_small_matrix *e) {
  pn_value *rows[PN_LARGEST_UNROLLED];
  int rank = pn_rank(e->at[0][0]);
  for (int i = 0; i < e->rows; i++) {
    rows[i] = pn_concatenate(builder, (pn_values){e->at[i], e->columns}, rank - 1);
  }
  return pn_concatenate(builder, (pn_values){rows, e->rows}, rank - 2);
}

static pn_value *less_product(pn_builder *builder, pn_value *x, pn_value *a, pn_value *b) {
  return pn_binary(builder, PN_OP_SUBTRACT, x, pn_binary(builder, PN_OP_MULTIPLY, a, b));
}

pn_value *pn_unrolled_cholesky(pn_builder *builder, pn_value *a) {
  pn_small_matrix e = pn_split_entries(builder, a);
  pn_value *root = NULL;
  for (int j = 0; j < e.columns; j++) {
    for (int i = j; i < e.rows; i++) {
      for (int k = 0; k < j; k++) {
        e.at[i][j] =
            less_product(builder, e.at[i][j], e.at[i][k], pn_conjugate(builder, e.at[j][k]));
      }
    }
    root = pn_unary(builder, PN_OP_SQRT, pn_unary(builder, PN_OP_REAL, e.at[j][j]));
    e.at[j][j] = pn_convert(builder, root, a->type.dtype);
    for (int i = j + 1; i < e.rows; i++) {
      e.at[i][j] = pn_with_real(builder, PN_OP_DIVIDE, e.at[i][j], root);
      e.at[j][i] = pn_full_like(builder, e.at[i][j], 0);
    }
  }
  // Any earlier root that is zero or NaN makes the last one NaN.
  pn_value *definite = pn_compare(builder, PN_GT, root, pn_full_like(builder, root, 0));
  for (int i = 0; i < e.rows; i++) {
    for (int j = 0; j <= i; j++) e.at[i][j] = pn_nan_unless(builder, definite, e.at[i][j]);
  }
  return pn_join_entries(builder, &e);
}

// Swaps row k with the first at or below it whose entry in column k is largest, and returns that.
static pn_value *swap_in_pivot(pn_builder *builder, pn_small_matrix *e, int k) {
  pn_type index_type = {PN_S32, e->at[0][0]->type.dims};
  pn_value *pivot = pn_full(builder, index_type, k), *largest = pn_magnitude(builder, e->at[k][k]);
  for (int i = k + 1; i < e->rows; i++) {
    pn_value *size = pn_magnitude(builder, e->at[i][k]);
    pn_value *larger = pn_compare(builder, PN_GT, size, largest);
    largest = pn_select(builder, larger, size, largest);
    pivot = pn_select(builder, larger, pn_full(builder, index_type, i), pivot);
  }
  for (int i = k + 1; i < e->rows; i++) {
    pn_value *chosen = pn_compare(builder, PN_EQ, pivot, pn_full(builder, index_type, i));
    for (int j = 0; j < e->columns; j++) {
      pn_value *above = e->at[k][j];
      e->at[k][j] = pn_select(builder, chosen, e->at[i][j], above);
      e->at[i][j] = pn_select(builder, chosen, above, e->at[i][j]);
    }
  }
  return pivot;
}

void pn_unrolled_lu(pn_builder *builder, pn_value *a, pn_value **factors, pn_value **pivots) {
  pn_small_matrix e = pn_split_entries(builder, a);
  pn_value *swaps[PN_LARGEST_UNROLLED];
  int steps = (int)pn_min(e.rows, e.columns);
  for (int k = 0; k < steps; k++) {
    swaps[k] = swap_in_pivot(builder, &e, k);
    // Below a zero pivot there are only zeros, which stay.
    pn_value *pivot = e.at[k][k];
    pn_value *is_zero = pn_compare(builder, PN_EQ, pivot, pn_full_like(builder, pivot, 0));
    pn_value *divisor = pn_select(builder, is_zero, pn_full_like(builder, pivot, 1), pivot);
    for (int i = k + 1; i < e.rows; i++) {
      e.at[i][k] = pn_binary(builder, PN_OP_DIVIDE, e.at[i][k], divisor);
      for (int j = k + 1; j < e.columns; j++) {
        e.at[i][j] = less_product(builder, e.at[i][j], e.at[i][k], e.at[k][j]);
      }
    }
  }
  *factors = pn_join_entries(builder, &e);
  *pivots = pn_reshape(builder, pn_concatenate(builder, (pn_values){swaps, steps}, pn_rank(a) - 1),
                       pn_ints_joined(builder->arena, pn_batch_dims(a, 2), PN_INTS(steps)));
}

// The unknowns are rows of x on the left side. On the right they are its columns, which solve the
// transposed system.
pn_value *pn_unrolled_triangular_solve(pn_builder *builder, pn_value *a, pn_value *b,
                                       const pn_solver_problem *how) {
  pn_small_matrix e = pn_split_entries(builder, a);
  bool transposed = how->transpose == how->left_side, forward = how->lower != transposed;
  int n = e.rows, dimension = pn_rank(b) - (how->left_side ? 2 : 1);
  pn_value *unknowns[PN_LARGEST_UNROLLED];
  for (int step = 0; step < n; step++) {
    int i = forward ? step : n - 1 - step;
    pn_value *x = pn_slice_along(builder, b, dimension, i, 1);
    for (int earlier = 0; earlier < step; earlier++) {
      int j = forward ? earlier : n - 1 - earlier;
      pn_value *weight = pn_spread_like(builder, transposed ? e.at[j][i] : e.at[i][j], x);
      x = less_product(builder, x, weight, unknowns[j]);
    }
    if (!how->unit_diagonal)
      x = pn_binary(builder, PN_OP_DIVIDE, x, pn_spread_like(builder, e.at[i][i], x));
    unknowns[i] = x;
  }
  return pn_concatenate(builder, (pn_values){unknowns, n}, dimension);
}
