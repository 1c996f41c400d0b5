// Factorisations for targets without libraries, as loops whose trips each update a whole batch of
// matrices. Shapes never change from trip to trip, so masks pick the part that a trip works on.
//
// Every array here is a batch of matrices, with a size of 1 where it is a row, a column or a
// number. Dimensions count from the end.
#pragma once

#include "passes/linalg/lowerings.h"

enum { PN_COLUMN = 1, PN_ROW = 2 };

static inline int64_t pn_shorter_side(const pn_value *a) {
  return pn_min(pn_last_dim(a, PN_ROW), pn_last_dim(a, PN_COLUMN));
}

// Replaces the carries in `state`, which the invariants follow.
typedef void (*pn_trip_step)(pn_builder *builder, pn_value **state, pn_value *trip);

pn_values pn_take_steps(pn_builder *builder, int64_t trips, pn_trip_step step, int carries,
                        pn_values state);

// A large problem goes a panel of columns at a time, which leaves most of its work to products.
// Those span the whole matrix, so that one set of kernels serves every panel.
typedef struct {
  pn_value *first, *end; // Scalars.
  int64_t width;
} pn_column_panel;

typedef void (*pn_panel_step)(pn_builder *builder, pn_value **state, pn_column_panel panel);

pn_values pn_take_panels(pn_builder *builder, int64_t columns, pn_panel_step step, int carries,
                         pn_values state);

// A panel's part of x, as rows or columns, and x with another in its place.
pn_value *pn_panel_of(pn_builder *builder, pn_value *x, int back, pn_column_panel panel);
pn_value *pn_with_panel(pn_builder *builder, pn_value *x, int back, pn_column_panel panel,
                        pn_value *part);

// Elementwise ops that repeat an operand along its dimensions of size 1, or a scalar along all. A
// real operand may scale or divide a complex one.
pn_value *pn_spread_binary(pn_builder *builder, pn_op op, pn_value *a, pn_value *b);
pn_value *pn_spread_compare(pn_builder *builder, pn_direction direction, pn_value *a, pn_value *b);
pn_value *pn_spread_select(pn_builder *builder, pn_value *condition, pn_value *yes, pn_value *no);

// These use the variables `builder` and `panel`.
#define OP(op, a, b) pn_spread_binary(builder, PN_OP_##op, a, b)
#define UNARY(op, x) pn_unary(builder, PN_OP_##op, x)
#define IS(a, direction, b) pn_spread_compare(builder, PN_##direction, a, b)
#define SELECT(condition, yes, no) pn_spread_select(builder, condition, yes, no)
#define NUMBER(like, value) pn_scalar(builder, (like)->type.dtype, value)
#define ROWS(x) pn_positions(builder, x, PN_ROW)
#define COLUMNS(x) pn_positions(builder, x, PN_COLUMN)
#define ROW_AT(x, k) pn_line_at(builder, x, PN_ROW, k)
#define COLUMN_AT(x, k) pn_line_at(builder, x, PN_COLUMN, k)
#define PANEL(x, side) pn_panel_of(builder, x, PN_##side, panel)
#define WITH_PANEL(x, side, part) pn_with_panel(builder, x, PN_##side, panel, part)
#define FOLD(op, x, back) pn_fold_lines(builder, PN_OP_##op, x, back)

// Reduces each row or column, and leaves a size of 1.
pn_value *pn_fold_lines(pn_builder *builder, pn_op op, pn_value *x, int back);

pn_value *pn_line_at(pn_builder *builder, pn_value *x, int back, pn_value *position); // A scalar.
pn_value *pn_some_lines(pn_builder *builder, pn_value *x, int back, int64_t start, int64_t count);
pn_value *pn_joined(pn_builder *builder, int back, pn_value *first, pn_value *second);
pn_value *pn_reversed(pn_builder *builder, pn_value *x, int back);
pn_value *pn_take_rows(pn_builder *builder, pn_value *x, pn_value *positions); // From a column.
pn_value *pn_zero_row(pn_builder *builder, const pn_value *like, pn_dtype dtype, int64_t length);
pn_value *pn_as_vector(pn_builder *builder, pn_value *line);
pn_value *pn_diagonal(pn_builder *builder, pn_value *x); // As a row.
pn_value *pn_squared_size(pn_builder *builder, pn_value *x);
pn_value *pn_one_if_zero(pn_builder *builder, pn_value *x);
pn_value *pn_scale_of(pn_builder *builder, pn_value *x); // Its largest magnitude, or else 1.

// The position of the first largest of the `sizes` from position `first` on.
pn_value *pn_first_largest(pn_builder *builder, pn_value *sizes, int back, pn_value *first);

// Exchanges row k with each matrix's own `other` row.
pn_value *pn_swap_rows(pn_builder *builder, pn_value *x, pn_value *k, pn_value *other);

// Packed factors as LAPACK leaves them, and a row of pivots (from 0) or of the reflectors' factors.
typedef struct {
  pn_value *packed, *row;
} pn_factors;

// elimination.c
pn_value *pn_looped_cholesky(pn_builder *builder, pn_value *a); // Ends in NaN unless definite.
pn_factors pn_looped_lu(pn_builder *builder, pn_value *a);
// A row of `equations` has its entries below, on and above the diagonal, then its right-hand sides.
pn_value *pn_looped_tridiagonal_solve(pn_builder *builder, pn_value *equations,
                                      pn_value **singular);

// householder.c. `order` is a row with LAPACK's meaning, both ways.
pn_factors pn_looped_qr(pn_builder *builder, pn_value *a);
pn_factors pn_looped_pivoted_qr(pn_builder *builder, pn_value *a, pn_value **order);
pn_factors pn_looped_hessenberg(pn_builder *builder, pn_value *a);

// rotations.c, for finite matrices. `values` is a column, and `unsettled` a PRED.
typedef struct {
  pn_value *values, *left, *right, *unsettled;
} pn_spectrum;

pn_spectrum pn_looped_eigh(pn_builder *builder, pn_value *a); // Leaves `left` unset.
pn_spectrum pn_looped_svd(pn_builder *builder, pn_value *a, int64_t left_columns); // Not wide.
