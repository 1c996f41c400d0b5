#include "target/routine.h"

#include "base/numbers.h"

const char *pn_routine_name(const pn_routine *routine) {
  static const char *const names[] = {"product",
                                      "convolution",
                                      "fft",
                                      "cholesky",
                                      "triangular_solve",
                                      "lu",
                                      "qr",
                                      "pivoted_qr",
                                      "form_q",
                                      "apply_q",
                                      "eigh",
                                      "svd",
                                      "eig",
                                      "schur",
                                      "hessenberg",
                                      "tridiagonal",
                                      "tridiagonal_solve",
                                      "sparse_solve"};
  _Static_assert(PN_COUNT_OF(names) == PN_ROUTINE_KIND_COUNT, "a routine has no name");
  return names[routine->kind];
}

pn_blas_layout pn_blas_layout_of(pn_matrix_strides strides, int64_t rows, int64_t columns) {
  if (strides.column == 1) return (pn_blas_layout){false, pn_max(strides.row, columns)};
  return (pn_blas_layout){true, pn_max(strides.column, rows)};
}

void pn_convolved_sizes(const pn_convolution_problem *problem, pn_convolved_array array,
                        int64_t sizes[5]) {
  const int64_t features[] = {problem->inputs, problem->inputs / problem->groups, problem->outputs};
  sizes[0] = array == PN_CONVOLVED_FILTER ? problem->outputs : problem->batch;
  sizes[1] = features[array];
  for (int i = 0; i < 3; i++) sizes[2 + i] = problem->axes[i].sizes[array];
}

double pn_convolved_points(const pn_convolution_problem *problem, pn_convolved_array array) {
  double points = 1;
  for (int i = 0; i < 3; i++) points *= (double)problem->axes[i].sizes[array];
  return points;
}

int64_t pn_solver_order(const pn_routine *routine) {
  const pn_solver_problem *p = &routine->solver;
  if (routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE) return p->left_side ? p->m : p->n;
  return pn_max(p->m, p->n);
}

// Many right-hand sides of a larger triangle do better to share it, as a solve in blocks does.
bool pn_is_wave_solver(const pn_routine *routine) {
  enum { FEW_SYSTEMS = 8 };
  if (!pn_is_generated_solver(routine)) return false;
  bool has_many = routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE &&
                  pn_min(routine->solver.m, routine->solver.n) > FEW_SYSTEMS;
  return pn_solver_order(routine) <= (has_many ? PN_SOLVE_TILE / 2 : PN_SOLVE_TILE);
}

static pn_solver_array matrix(pn_dtype dtype, int64_t rows, int64_t columns) {
  return (pn_solver_array){dtype, 2, rows, columns};
}

static pn_solver_array vector(pn_dtype dtype, int64_t size) {
  return (pn_solver_array){dtype, 1, size, 1};
}

static pn_signature with_info(pn_signature signature) {
  while (signature.arrays[signature.count].rank) signature.count++;
  signature.arrays[signature.count++] = (pn_solver_array){PN_S32, 0, 1, 1};
  return signature;
}

#define SIGNATURE(in_place, operands, ...) \
  with_info((pn_signature){in_place, operands, 0, {__VA_ARGS__}})

// Vectors that LAPACK gives n - 1 entries have n, so that none is empty.
pn_signature pn_solver_signature(const pn_routine *routine) {
  const pn_solver_problem *p = &routine->solver;
  pn_dtype type = (pn_dtype)routine->dtype, real = pn_real_dtype(type);
  int64_t m = p->m, n = p->n, least = pn_min(m, n), side = p->left_side ? m : n;
  int64_t left = p->left_vectors ? n : 1, right = p->right_vectors ? n : 1;
  pn_solver_array a = matrix(type, m, n), taus = vector(type, least), diagonal = vector(type, m);
  switch (routine->kind) {
  case PN_ROUTINE_TRIANGULAR_SOLVE: return SIGNATURE(1, 2, a, matrix(type, side, side));
  case PN_ROUTINE_LU: return SIGNATURE(1, 1, a, vector(PN_S32, least));
  case PN_ROUTINE_QR:
  case PN_ROUTINE_HESSENBERG: return SIGNATURE(1, 1, a, taus);
  case PN_ROUTINE_PIVOTED_QR: return SIGNATURE(2, 2, a, vector(PN_S32, n), taus);
  case PN_ROUTINE_FORM_Q: return SIGNATURE(1, 2, a, vector(type, p->k));
  case PN_ROUTINE_APPLY_Q: // LAPACK writes to the reflectors as it goes.
    return SIGNATURE(2, 3, a, matrix(type, side, p->k), vector(type, p->k));
  case PN_ROUTINE_EIGH: return SIGNATURE(1, 1, a, vector(real, n));
  case PN_ROUTINE_SVD:
    return SIGNATURE(1, 1, a, vector(real, n), matrix(type, m, p->full_matrices ? m : n),
                     matrix(type, n, n));
  case PN_ROUTINE_EIG:
    return SIGNATURE(1, 1, a, vector(pn_complex_dtype(type), n), matrix(type, left, left),
                     matrix(type, right, right));
  case PN_ROUTINE_SCHUR: return SIGNATURE(1, 1, a, matrix(type, right, right));
  case PN_ROUTINE_TRIDIAGONAL: return SIGNATURE(1, 1, a, vector(real, n), vector(real, n), taus);
  case PN_ROUTINE_TRIDIAGONAL_SOLVE: return SIGNATURE(4, 4, a, diagonal, diagonal, diagonal);
  case PN_ROUTINE_SPARSE_SOLVE: // (b, entries, columns, row starts) -> x
    return SIGNATURE(0, 4, a, vector(type, p->k), vector(PN_S32, p->k), vector(PN_S32, m + 1), a);
  default: return SIGNATURE(1, 1, a);
  }
}
