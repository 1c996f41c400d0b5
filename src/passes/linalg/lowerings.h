// Lowers convolutions, FFTs, factorisations and solves to library routines or to ordinary ops.
#pragma once

#include "passes/linalg/matrix.h"
#include "passes/rules.h"

// No operand or result of these four is empty.
pn_value *pn_lower_convolution(pn_builder *builder, const pn_node_spec *spec);
pn_value *pn_lower_fft(pn_builder *builder, const pn_node_spec *spec);
pn_value *pn_lower_cholesky(pn_builder *builder, const pn_node_spec *spec);
pn_value *pn_lower_triangular_solve(pn_builder *builder, const pn_node_spec *spec);

// No match unless the custom call is one of the solvers. Its arrays may be empty.
pn_values pn_lower_solver_call(pn_builder *builder, const pn_node_spec *spec);

// Matrices up to this size are factorised and solved by elementwise ops, one for each step of the
// arithmetic, which fuse with their surroundings.
enum { PN_LARGEST_UNROLLED = 8 };

// A batch of such matrices, in which each entry is an array with one element for each of them.
typedef struct {
  int rows, columns;
  pn_value *at[PN_LARGEST_UNROLLED][PN_LARGEST_UNROLLED];
} pn_small_matrix;

pn_small_matrix pn_split_entries(pn_builder *builder, pn_value *a);
pn_value *pn_join_entries(pn_builder *builder, const pn_small_matrix *e);

// The lower factor, from the lower triangle. It is NaN unless the matrix is positive definite.
pn_value *pn_unrolled_cholesky(pn_builder *builder, pn_value *a);

// The packed factors, and the row that each row was swapped with.
void pn_unrolled_lu(pn_builder *builder, pn_value *a, pn_value **factors, pn_value **pivots);

pn_value *pn_unrolled_triangular_solve(pn_builder *builder, pn_value *a, pn_value *b,
                                       const pn_solver_problem *how);

enum { PN_LARGEST_JACOBI = 4 };

// Both take finite real matrices. The first reads the lower triangle, and gives the vectors and the
// rising values. The second takes no wide matrix, and gives the falling values, all of u, and v.
pn_values pn_jacobi_eigh(pn_builder *builder, pn_value *a);
pn_values pn_jacobi_svd(pn_builder *builder, pn_value *a);

// For targets without libraries, and matrices of any size. Each gives the results of the routine of
// that kind, as row-major matrices and with `info` last. `.at` is NULL if there is no such
// expansion.
pn_values pn_expand_solver(pn_builder *builder, const pn_routine *routine, pn_values operands);
pn_value *pn_expand_triangular_solve(pn_builder *builder, pn_value *a, pn_value *b,
                                     const pn_solver_problem *how);

// Multiplies x on the left by the product of the reflectors that a QR factorisation has packed.
pn_value *pn_apply_reflectors(pn_builder *builder, pn_value *packed, pn_value *taus, pn_value *x,
                              bool adjoint);

// The same, for reflectors that are the columns of v.
pn_value *pn_reflect(pn_builder *builder, pn_value *v, pn_value *taus, pn_value *x, bool adjoint);

// Where each of `size` rows comes from after the swaps. Pivots out of range swap nothing.
pn_value *pn_permutation_of_pivots(pn_builder *builder, pn_value *pivots, int64_t size);
