// Triangular and tridiagonal solves, and the Cholesky and LU factorisations.
#include <math.h>

#include "passes/linalg/expand/steps.h"

static pn_value *less_product(pn_builder *builder, pn_value *x, pn_value *a, pn_value *b) {
  return OP(SUBTRACT, x, pn_matrix_product(builder, a, false, b));
}

// The state is b and a. Row k is final, and is taken out of the rows below.
static void substitute(pn_builder *builder, pn_value **state, pn_value *k) {
  pn_value *b = state[0], *column = COLUMN_AT(state[1], k);
  pn_value *found = OP(DIVIDE, ROW_AT(b, k), ROW_AT(column, k));
  state[0] = SELECT(IS(ROWS(b), GT, k), OP(SUBTRACT, b, OP(MULTIPLY, column, found)),
                    SELECT(IS(ROWS(b), EQ, k), found, b));
}

static pn_value *solve_square(pn_builder *builder, pn_value *square, pn_value *b) {
  return pn_take_steps(builder, pn_last_dim(b, PN_ROW), substitute, 1, PN_VALUES(b, square)).at[0];
}

static void substitute_panel(pn_builder *builder, pn_value **state, pn_column_panel panel) {
  pn_value *b = state[0], *columns = PANEL(state[1], COLUMN);
  pn_value *found = solve_square(builder, PANEL(columns, ROW), PANEL(b, ROW));
  b = SELECT(IS(ROWS(b), GE, panel.end), less_product(builder, b, columns, found), b);
  state[0] = WITH_PANEL(b, ROW, found);
}

static pn_value *with_unit_diagonal(pn_builder *builder, pn_value *a) {
  return SELECT(IS(ROWS(a), EQ, COLUMNS(a)), NUMBER(a, 1), a);
}

// A system on the right is the transpose of one on the left, and an upper one a lower one reversed.
pn_value *pn_expand_triangular_solve(pn_builder *builder, pn_value *a, pn_value *b,
                                     const pn_solver_problem *how) {
  bool transposed = how->transpose == how->left_side, lower = how->lower != transposed;
  if (how->unit_diagonal) a = with_unit_diagonal(builder, a);
  if (transposed) a = pn_transpose_matrices(builder, a);
  if (!how->left_side) b = pn_transpose_matrices(builder, b);
  if (!lower) {
    a = pn_reversed(builder, pn_reversed(builder, a, PN_ROW), PN_COLUMN);
    b = pn_reversed(builder, b, PN_ROW);
  }
  pn_value *x =
      pn_take_panels(builder, pn_last_dim(a, PN_ROW), substitute_panel, 1, PN_VALUES(b, a)).at[0];
  if (!lower) x = pn_reversed(builder, x, PN_ROW);
  return how->left_side ? x : pn_transpose_matrices(builder, x);
}

// What lies above the diagonal never reaches what lies on or below it.
static void take_root(pn_builder *builder, pn_value **state, pn_value *k) {
  pn_value *a = state[0], *column = COLUMN_AT(a, k), *corner = UNARY(REAL, ROW_AT(column, k));
  pn_value *root =
      SELECT(IS(corner, GT, NUMBER(corner, 0)), UNARY(SQRT, corner), NUMBER(corner, NAN));
  column = SELECT(IS(ROWS(column), EQ, k), root, OP(DIVIDE, column, root));
  pn_value *rest = OP(SUBTRACT, a, OP(MULTIPLY, column, pn_adjoint(builder, column)));
  state[0] = SELECT(IS(COLUMNS(a), GT, k), rest, SELECT(IS(COLUMNS(a), EQ, k), column, a));
}

static void take_roots(pn_builder *builder, pn_value **state, pn_column_panel panel) {
  pn_value *a = state[0], *columns = PANEL(a, COLUMN);
  pn_value *square =
      pn_take_steps(builder, panel.width, take_root, 1, PN_VALUES(PANEL(columns, ROW))).at[0];
  pn_value *rows = solve_square(builder, square, pn_adjoint(builder, columns));
  columns = pn_adjoint(builder, rows);
  a = SELECT(IS(COLUMNS(a), GE, panel.end), less_product(builder, a, columns, rows), a);
  state[0] = WITH_PANEL(a, COLUMN, WITH_PANEL(columns, ROW, square));
}

pn_value *pn_looped_cholesky(pn_builder *builder, pn_value *a) {
  return pn_take_panels(builder, pn_last_dim(a, PN_ROW), take_roots, 1, PN_VALUES(a)).at[0];
}

// The state is a panel's columns, their pivots, where each row came from, and the panel's start.
// Below a zero pivot there are only zeros, which stay.
static void eliminate(pn_builder *builder, pn_value **state, pn_value *k) {
  pn_value *top = OP(ADD, state[3], k), *column = COLUMN_AT(state[0], k);
  pn_value *pivot = pn_first_largest(builder, pn_magnitude(builder, column), PN_ROW, top);
  pn_value *a = pn_swap_rows(builder, state[0], top, pivot);
  pn_value *row = pn_take_rows(builder, state[0], pivot);
  column = OP(DIVIDE, pn_swap_rows(builder, column, top, pivot),
              pn_one_if_zero(builder, COLUMN_AT(row, k)));
  pn_value *below = SELECT(IS(COLUMNS(a), GT, k), OP(SUBTRACT, a, OP(MULTIPLY, column, row)),
                           SELECT(IS(COLUMNS(a), EQ, k), column, a));
  state[0] = SELECT(IS(ROWS(a), GT, top), below, a);
  state[1] = SELECT(IS(COLUMNS(state[1]), EQ, k), pivot, state[1]);
  state[2] = pn_swap_rows(builder, state[2], top, pivot);
}

static void eliminate_panel(pn_builder *builder, pn_value **state, pn_column_panel panel) {
  pn_value *a = state[0], *in_order = ROWS(COLUMN_AT(a, panel.first));
  pn_values found =
      pn_take_steps(builder, panel.width, eliminate, 3,
                    PN_VALUES(PANEL(a, COLUMN), PANEL(state[1], COLUMN), in_order, panel.first));
  pn_value *columns = found.at[0];
  a = pn_take_rows(builder, a, found.at[2]);
  pn_value *rows =
      solve_square(builder, with_unit_diagonal(builder, PANEL(columns, ROW)), PANEL(a, ROW));
  pn_value *rest = SELECT(IS(ROWS(a), GE, panel.end), less_product(builder, a, columns, rows), a);
  a = SELECT(IS(COLUMNS(a), GE, panel.end), WITH_PANEL(rest, ROW, rows), a);
  state[0] = WITH_PANEL(a, COLUMN, columns);
  state[1] = WITH_PANEL(state[1], COLUMN, found.at[1]);
}

pn_factors pn_looped_lu(pn_builder *builder, pn_value *a) {
  pn_value *pivots = pn_zero_row(builder, a, PN_S32, pn_shorter_side(a));
  pn_values done =
      pn_take_panels(builder, pn_shorter_side(a), eliminate_panel, 2, PN_VALUES(a, pivots));
  return (pn_factors){done.at[0], done.at[1]};
}

// An equation of a tridiagonal system is a row of this many coefficients and its right-hand sides.
enum { BAND = 3 };

static pn_value *coefficient(pn_builder *builder, pn_value *equations, int position) {
  return pn_some_lines(builder, equations, PN_COLUMN, position, 1);
}

static pn_value *right_sides(pn_builder *builder, pn_value *equations) {
  return pn_some_lines(builder, equations, PN_COLUMN, BAND,
                       pn_last_dim(equations, PN_COLUMN) - BAND);
}

static pn_value *without_first_unknown(pn_builder *builder, pn_value *equation) {
  pn_value *kept = pn_some_lines(builder, equation, PN_COLUMN, 1, BAND - 1);
  kept = pn_joined(builder, PN_COLUMN, kept, pn_zero_row(builder, kept, kept->type.dtype, 1));
  return pn_joined(builder, PN_COLUMN, kept, right_sides(builder, equation));
}

// The state is the finished equations, the one that is held back, and those yet to come.
static void eliminate_in_band(pn_builder *builder, pn_value **state, pn_value *k) {
  pn_value *held = state[1], *next = ROW_AT(state[2], k);
  pn_value *swaps = IS(pn_magnitude(builder, coefficient(builder, next, 0)), GT,
                       pn_magnitude(builder, coefficient(builder, held, 0)));
  pn_value *top = SELECT(swaps, next, held), *other = SELECT(swaps, held, next);
  pn_value *factor = OP(DIVIDE, coefficient(builder, other, 0), coefficient(builder, top, 0));
  state[0] = pn_with_panel(builder, state[0], PN_ROW, (pn_column_panel){.first = k}, top);
  state[1] = without_first_unknown(builder, OP(SUBTRACT, other, OP(MULTIPLY, top, factor)));
}

// The state is the solution, its two latest rows, and the finished equations.
static void substitute_in_band(pn_builder *builder, pn_value **state, pn_value *trip) {
  pn_value *k = OP(SUBTRACT, NUMBER(trip, (double)pn_last_dim(state[0], PN_ROW) - 1), trip);
  pn_value *equation = ROW_AT(state[3], k), *x = right_sides(builder, equation);
  for (int i = 1; i < BAND; i++)
    x = OP(SUBTRACT, x, OP(MULTIPLY, state[i], coefficient(builder, equation, i)));
  state[2] = state[1];
  state[1] = OP(DIVIDE, x, coefficient(builder, equation, 0));
  state[0] = pn_with_panel(builder, state[0], PN_ROW, (pn_column_panel){.first = k}, state[1]);
}

pn_value *pn_looped_tridiagonal_solve(pn_builder *builder, pn_value *equations,
                                      pn_value **singular) {
  int64_t m = pn_last_dim(equations, PN_ROW);
  pn_value *first = without_first_unknown(builder, pn_some_lines(builder, equations, PN_ROW, 0, 1));
  // An equation of zeros at the end pushes out the last one.
  pn_value *zeros = pn_full_like(builder, first, 0);
  pn_value *rest =
      pn_joined(builder, PN_ROW, pn_some_lines(builder, equations, PN_ROW, 1, m - 1), zeros);
  pn_value *finished =
      pn_take_steps(builder, m, eliminate_in_band, 2, PN_VALUES(equations, first, rest)).at[0];
  pn_value *pivots = coefficient(builder, finished, 0), *beyond = right_sides(builder, zeros);
  *singular = FOLD(OR, IS(pivots, EQ, NUMBER(pivots, 0)), PN_ROW);
  return pn_take_steps(builder, m, substitute_in_band, 3,
                       PN_VALUES(right_sides(builder, equations), beyond, beyond, finished))
      .at[0];
}
