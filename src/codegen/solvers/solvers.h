// What the kernels of solvers share. Their matrices are column-major, as a library's are.
#pragma once

#include "codegen/arithmetic.h"
#include "codegen/commands.h"

// Every side, triangle and transposition of a solve as one case. A system is one right-hand side.
typedef struct {
  int64_t unknowns, systems;
  bool forward;         // The first unknown in memory is found first.
  int64_t a_strides[2]; // From one equation to the next, and from one unknown to the next.
  int64_t b_strides[2]; // From one unknown to the next, and from one system to the next.
} pn_solve_layout;

static inline pn_solve_layout pn_solve_layout_of(const pn_solver_problem *p) {
  bool left = p->left_side, by_columns = left != p->transpose;
  pn_solve_layout layout = {left ? p->m : p->n, left ? p->n : p->m,
                            .forward = p->lower == by_columns};
  layout.a_strides[!by_columns] = layout.b_strides[!left] = 1;
  layout.a_strides[by_columns] = layout.unknowns;
  layout.b_strides[left] = p->m;
  return layout;
}

// One correction makes the product with the reciprocal exact where the quotient is.
static inline pn_reg divided(pn_kernel_builder *k, pn_reg x, pn_reg pivot, pn_reg reciprocal) {
  pn_reg rough = times(k, x, reciprocal);
  pn_reg missed = pn_k_fma(k, pn_k_unary(k, PN_K_NEG, pivot), rough, x);
  pn_reg corrected = pn_k_fma(k, missed, reciprocal, rough);
  return pn_k_select(k, equals(k, corrected, corrected), corrected, rough);
}
