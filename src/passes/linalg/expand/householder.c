// Factorisations by Householder's reflectors: QR, with pivots or without, and Hessenberg's form.
#include <math.h>

#include "passes/linalg/expand/steps.h"

// I - factor * vector * adjoint(vector), whose adjoint zeroes a column below one of its entries.
typedef struct {
  pn_value *vector, *factor;
  pn_value *packed; // The reflected column, with the vector in place of its zeros.
} reflector;

// As LAPACK's larfg, which leaves the entry real, and reflects nothing where it need not.
static reflector reflector_of(pn_builder *builder, pn_value *column, pn_value *k) {
  pn_value *below = IS(ROWS(column), GT, k), *at = IS(ROWS(column), EQ, k);
  pn_value *zero = NUMBER(column, 0), *head = ROW_AT(column, k);
  pn_value *part = SELECT(OP(OR, below, at), column, zero), *scale = pn_scale_of(builder, part);
  pn_value *squares = pn_squared_size(builder, OP(DIVIDE, part, scale));
  pn_value *norm = OP(MULTIPLY, UNARY(SQRT, FOLD(ADD, squares, PN_ROW)), scale);
  pn_value *real = UNARY(REAL, head), *real_head = pn_convert(builder, real, head->type.dtype);
  pn_value *done = FOLD(AND, IS(part, EQ, SELECT(at, real_head, zero)), PN_ROW);
  pn_value *signed_norm = SELECT(IS(real, LT, NUMBER(real, 0)), norm, UNARY(NEGATE, norm));
  pn_value *image = SELECT(done, real, signed_norm);
  pn_value *gap = OP(SUBTRACT, head, pn_convert(builder, image, head->type.dtype));
  pn_value *tail = SELECT(done, zero, OP(DIVIDE, column, gap));
  return (reflector){SELECT(below, tail, SELECT(at, NUMBER(column, 1), zero)),
                     SELECT(done, zero, UNARY(NEGATE, OP(DIVIDE, gap, image))),
                     SELECT(below, tail, SELECT(at, image, column))};
}

// The state starts with a and the factors. Zeroes column k below row `first`.
static reflector reflect_columns(pn_builder *builder, pn_value **state, pn_value *k,
                                 pn_value *first) {
  pn_value *a = state[0];
  reflector h = reflector_of(builder, COLUMN_AT(a, k), first);
  pn_value *weights = FOLD(ADD, OP(MULTIPLY, pn_conjugate(builder, h.vector), a), PN_ROW);
  weights = OP(MULTIPLY, weights, pn_conjugate(builder, h.factor));
  state[0] = SELECT(IS(COLUMNS(a), GT, k), OP(SUBTRACT, a, OP(MULTIPLY, h.vector, weights)),
                    SELECT(IS(COLUMNS(a), EQ, k), h.packed, a));
  state[1] = SELECT(IS(COLUMNS(state[1]), EQ, k), h.factor, state[1]);
  return h;
}

// The state goes on with the start of the panel that a is.
static void reflect(pn_builder *builder, pn_value **state, pn_value *k) {
  reflect_columns(builder, state, k, OP(ADD, state[2], k));
}

static void reflect_panel(pn_builder *builder, pn_value **state, pn_column_panel panel) {
  pn_value *a = state[0];
  pn_values found =
      pn_take_steps(builder, panel.width, reflect, 2,
                    PN_VALUES(PANEL(a, COLUMN), PANEL(state[1], COLUMN), panel.first));
  pn_value *packed = found.at[0], *top = OP(ADD, COLUMNS(packed), panel.first);
  pn_value *vectors = SELECT(IS(ROWS(packed), GT, top), packed,
                             SELECT(IS(ROWS(packed), EQ, top), NUMBER(a, 1), NUMBER(a, 0)));
  pn_value *reflected = pn_reflect(builder, vectors, pn_as_vector(builder, found.at[1]), a, true);
  state[0] = WITH_PANEL(SELECT(IS(COLUMNS(a), GE, panel.end), reflected, a), COLUMN, packed);
  state[1] = WITH_PANEL(state[1], COLUMN, found.at[1]);
}

static pn_value *no_factors(pn_builder *builder, const pn_value *a) {
  return pn_zero_row(builder, a, a->type.dtype, pn_shorter_side(a));
}

pn_factors pn_looped_qr(pn_builder *builder, pn_value *a) {
  pn_values done = pn_take_panels(builder, pn_shorter_side(a), reflect_panel, 2,
                                  PN_VALUES(a, no_factors(builder, a)));
  return (pn_factors){done.at[0], done.at[1]};
}

static pn_value *swap_columns(pn_builder *builder, pn_value *x, pn_value *k, pn_value *other) {
  x = pn_swap_rows(builder, pn_transpose_matrices(builder, x), k, other);
  return pn_transpose_matrices(builder, x);
}

// The state goes on with the columns' numbers, negated for those that must come first.
static void reflect_longest(pn_builder *builder, pn_value **state, pn_value *k) {
  pn_value *a = state[0], *order = state[2];
  pn_value *rest = SELECT(OP(AND, IS(ROWS(a), GE, k), IS(COLUMNS(a), GE, k)), a, NUMBER(a, 0));
  rest = OP(DIVIDE, rest, pn_scale_of(builder, rest));
  pn_value *sizes = FOLD(ADD, pn_squared_size(builder, rest), PN_ROW);
  sizes = SELECT(IS(order, LT, NUMBER(order, 0)), NUMBER(sizes, INFINITY), sizes);
  pn_value *pivot = pn_first_largest(builder, sizes, PN_COLUMN, k);
  state[0] = swap_columns(builder, a, k, pivot);
  state[2] = swap_columns(builder, order, k, pivot);
  reflect_columns(builder, state, k, k);
}

pn_factors pn_looped_pivoted_qr(pn_builder *builder, pn_value *a, pn_value **order) {
  pn_value *numbers = pn_with_integer(builder, PN_OP_ADD, COLUMNS(*order), 1);
  numbers = SELECT(IS(*order, EQ, NUMBER(*order, 0)), numbers, UNARY(NEGATE, numbers));
  pn_values done = pn_take_steps(builder, pn_shorter_side(a), reflect_longest, 3,
                                 PN_VALUES(a, no_factors(builder, a), numbers));
  *order = UNARY(ABS, done.at[2]);
  return (pn_factors){done.at[0], done.at[1]};
}

static void reflect_both_sides(pn_builder *builder, pn_value **state, pn_value *k) {
  reflector h = reflect_columns(builder, state, k, pn_with_integer(builder, PN_OP_ADD, k, 1));
  pn_value *a = state[0], *across = pn_transpose_matrices(builder, h.vector);
  pn_value *weights = OP(MULTIPLY, FOLD(ADD, OP(MULTIPLY, a, across), PN_COLUMN), h.factor);
  state[0] = OP(SUBTRACT, a, OP(MULTIPLY, weights, pn_conjugate(builder, across)));
}

pn_factors pn_looped_hessenberg(pn_builder *builder, pn_value *a) {
  pn_values done = pn_take_steps(builder, pn_shorter_side(a) - 1, reflect_both_sides, 2,
                                 PN_VALUES(a, no_factors(builder, a)));
  return (pn_factors){done.at[0], done.at[1]};
}
