// Factorisations and solves by LAPACK, one problem of the batch after another.
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/libraries.h"
#include "device/host/openblas.h"
#include "device/team.h"

enum { LEAST_THREADED_ELEMENTS = 512 * 512 };

typedef struct {
  const pn_solver_problem *problem;
  int type, precision; // Positions in the tables of all types, and of real or complex ones.
  bool is_complex;
  int m, n, k;
  void *const *arrays;
  int *info;
  // LAPACK's three workspaces. With a `work_size` of -1, it only stores the size that it wants.
  void *work;
  char *reals;
  int *integers;
  int work_size, real_count, integer_count;
} lapack_call;

static const char *triangle(const lapack_call *c) { return c->problem->lower ? "L" : "U"; }
static const char *side(const lapack_call *c) { return c->problem->left_side ? "L" : "R"; }
static const char *job(int64_t wanted) { return wanted ? "V" : "N"; }
static const int *side_size(const lapack_call *c) { return c->problem->left_side ? &c->m : &c->n; }
static size_t real_bytes(const lapack_call *c) { return c->precision ? 8 : 4; }

// The start of the index-th run of n numbers in the real workspace.
static void *real_vector(const lapack_call *c, int index) {
  return c->reals + (size_t)index * c->n * real_bytes(c);
}

// OpenBLAS may take a NaN for a positive pivot. It spreads from there to the last one.
static void cholesky(const lapack_call *c) {
  pn_lapack.potrf[c->type](triangle(c), &c->n, c->arrays[0], &c->n, c->info, 1);
  size_t last = ((size_t)c->n * c->n - 1) << c->is_complex;
  double pivot = c->precision ? ((double *)c->arrays[0])[last] : ((float *)c->arrays[0])[last];
  if (isnan(pivot)) *c->info = c->n;
}

static void triangular_solve(const lapack_call *c) {
  const void *one = pn_blas_scalar(c->precision ? PN_F64 : PN_F32, 1);
  pn_lapack.trsm[c->type](side(c), triangle(c), c->problem->transpose ? "T" : "N",
                          c->problem->unit_diagonal ? "U" : "N", &c->m, &c->n, one, c->arrays[1],
                          side_size(c), c->arrays[0], &c->m, 1, 1, 1, 1);
}

static void lu(const lapack_call *c) {
  pn_lapack.getrf[c->type](&c->m, &c->n, c->arrays[0], &c->m, c->arrays[1], c->info);
}

static void qr(const lapack_call *c) {
  pn_lapack.geqrf[c->type](&c->m, &c->n, c->arrays[0], &c->m, c->arrays[1], c->work, &c->work_size,
                           c->info);
}

static void pivoted_qr(const lapack_call *c) {
  void *a = c->arrays[0], *pivots = c->arrays[1], *taus = c->arrays[2];
  if (c->is_complex) {
    pn_lapack.for_complex.geqp3[c->precision](&c->m, &c->n, a, &c->m, pivots, taus, c->work,
                                              &c->work_size, c->reals, c->info);
  } else {
    pn_lapack.for_real.geqp3[c->precision](&c->m, &c->n, a, &c->m, pivots, taus, c->work,
                                           &c->work_size, c->info);
  }
}

static void form_q(const lapack_call *c) {
  pn_lapack.orgqr[c->type](&c->m, &c->n, &c->k, c->arrays[0], &c->m, c->arrays[1], c->work,
                           &c->work_size, c->info);
}

static void apply_q(const lapack_call *c) {
  const char *adjoint = c->is_complex ? "C" : "T";
  pn_lapack.ormqr[c->type](side(c), c->problem->transpose ? adjoint : "N", &c->m, &c->n, &c->k,
                           c->arrays[1], side_size(c), c->arrays[2], c->arrays[0], &c->m, c->work,
                           &c->work_size, c->info, 1, 1);
}

static void eigh(const lapack_call *c) {
  void *a = c->arrays[0], *values = c->arrays[1];
  if (c->is_complex) {
    pn_lapack.for_complex.heevd[c->precision]("V", triangle(c), &c->n, a, &c->n, values, c->work,
                                              &c->work_size, c->reals, &c->real_count, c->integers,
                                              &c->integer_count, c->info, 1, 1);
  } else {
    pn_lapack.for_real.syevd[c->precision]("V", triangle(c), &c->n, a, &c->n, values, c->work,
                                           &c->work_size, c->integers, &c->integer_count, c->info,
                                           1, 1);
  }
}

static void take_adjoint(const lapack_call *c, char *square) {
  size_t bytes = real_bytes(c) << c->is_complex, n = (size_t)c->n;
  for (size_t i = 0; i < n; i++) {
    for (size_t j = 0; j < i; j++) {
      char held[16], *below = square + (j * n + i) * bytes, *above = square + (i * n + j) * bytes;
      memcpy(held, below, bytes);
      memcpy(below, above, bytes);
      memcpy(above, held, bytes);
    }
  }
  for (size_t i = 0; c->is_complex && i < n * n; i++) {
    if (c->precision) {
      ((double *)square)[2 * i + 1] *= -1;
    } else {
      ((float *)square)[2 * i + 1] *= -1;
    }
  }
}

static void svd(const lapack_call *c) {
  void *a = c->arrays[0], *values = c->arrays[1], *u = c->arrays[2], *v = c->arrays[3];
  const char *vectors = !c->problem->left_vectors ? "N" : c->problem->full_matrices ? "A" : "S";
  if (c->is_complex) {
    pn_lapack.for_complex.gesdd[c->precision](vectors, &c->m, &c->n, a, &c->m, values, u, &c->m, v,
                                              &c->n, c->work, &c->work_size, c->reals, c->integers,
                                              c->info, 1);
  } else {
    pn_lapack.for_real.gesdd[c->precision](vectors, &c->m, &c->n, a, &c->m, values, u, &c->m, v,
                                           &c->n, c->work, &c->work_size, c->integers, c->info, 1);
  }
  if (c->work_size > 0 && c->problem->right_vectors) take_adjoint(c, v);
}

static void eig(const lapack_call *c) {
  void *a = c->arrays[0], *left = c->arrays[2], *right = c->arrays[3];
  char *values = c->arrays[1];
  const char *left_job = job(c->problem->left_vectors), *right_job = job(c->problem->right_vectors);
  if (c->is_complex) {
    pn_lapack.for_complex.geev[c->precision](left_job, right_job, &c->n, a, &c->n, values, left,
                                             &c->n, right, &c->n, c->work, &c->work_size, c->reals,
                                             c->info, 1, 1);
    return;
  }
  pn_lapack.for_real.geev[c->precision](left_job, right_job, &c->n, a, &c->n, real_vector(c, 0),
                                        real_vector(c, 1), left, &c->n, right, &c->n, c->work,
                                        &c->work_size, c->info, 1, 1);
  size_t bytes = real_bytes(c);
  for (size_t i = 0; i < 2 * (size_t)c->n; i++) {
    memcpy(values + i * bytes, (char *)real_vector(c, (int)(i % 2)) + i / 2 * bytes, bytes);
  }
}

static void schur(const lapack_call *c) {
  void *a = c->arrays[0], *vectors = c->arrays[1];
  const char *wanted = job(c->problem->right_vectors);
  int selected;
  if (c->is_complex) {
    pn_lapack.for_complex.gees[c->precision](wanted, "N", NULL, &c->n, a, &c->n, &selected,
                                             real_vector(c, 0), vectors, &c->n, c->work,
                                             &c->work_size, real_vector(c, 2), NULL, c->info, 1, 1);
  } else {
    pn_lapack.for_real.gees[c->precision](wanted, "N", NULL, &c->n, a, &c->n, &selected,
                                          real_vector(c, 0), real_vector(c, 1), vectors, &c->n,
                                          c->work, &c->work_size, NULL, c->info, 1, 1);
  }
}

static void hessenberg(const lapack_call *c) {
  pn_lapack.gehrd[c->type](&c->n, &(int){1}, &c->n, c->arrays[0], &c->n, c->arrays[1], c->work,
                           &c->work_size, c->info);
}

static void tridiagonal(const lapack_call *c) {
  pn_lapack.sytrd[c->type](triangle(c), &c->n, c->arrays[0], &c->n, c->arrays[1], c->arrays[2],
                           c->arrays[3], c->work, &c->work_size, c->info, 1);
}

static void tridiagonal_solve(const lapack_call *c) {
  char *below = (char *)c->arrays[1] + (real_bytes(c) << c->is_complex);
  pn_lapack.gtsv[c->type](&c->m, &c->n, below, c->arrays[2], c->arrays[3], c->arrays[0], &c->m,
                          c->info);
}

static const struct {
  void (*solve)(const lapack_call *);
  bool needs_work;
} solvers[PN_ROUTINE_KIND_COUNT] = {
    [PN_ROUTINE_CHOLESKY] = {cholesky, false},
    [PN_ROUTINE_TRIANGULAR_SOLVE] = {triangular_solve, false},
    [PN_ROUTINE_LU] = {lu, false},
    [PN_ROUTINE_QR] = {qr, true},
    [PN_ROUTINE_PIVOTED_QR] = {pivoted_qr, true},
    [PN_ROUTINE_FORM_Q] = {form_q, true},
    [PN_ROUTINE_APPLY_Q] = {apply_q, true},
    [PN_ROUTINE_EIGH] = {eigh, true},
    [PN_ROUTINE_SVD] = {svd, true},
    [PN_ROUTINE_EIG] = {eig, true},
    [PN_ROUTINE_SCHUR] = {schur, true},
    [PN_ROUTINE_HESSENBERG] = {hessenberg, true},
    [PN_ROUTINE_TRIDIAGONAL] = {tridiagonal, true},
    [PN_ROUTINE_TRIDIAGONAL_SOLVE] = {tridiagonal_solve, false},
};

// The size of the real workspace, by the bounds in LAPACK's documentation.
static int64_t reals_needed(const lapack_call *c, int64_t kind) {
  int64_t m = c->m, n = c->n;
  if (c->is_complex && kind == PN_ROUTINE_EIGH) return 1 + 5 * n + 2 * n * n;
  if (c->is_complex && kind == PN_ROUTINE_SVD && c->problem->left_vectors) {
    return n * pn_max(5 * n + 7, 2 * m + 2 * n + 1);
  }
  return 7 * n;
}

static pn_status too_large(const lapack_call *c) {
  return pn_fail(PN_UNIMPLEMENTED, "LAPACK's 32-bit workspace is too small for a %d by %d matrix",
                 c->m, c->n);
}

static pn_status allocate_workspaces(lapack_call *c, int64_t kind) {
  int64_t reals = reals_needed(c, kind), integers = 8 * (int64_t)c->n;
  if (pn_max(reals, integers) > INT32_MAX) return too_large(c);
  c->real_count = (int)reals;
  c->integer_count = (int)integers;
  c->reals = pn_calloc((size_t)reals, real_bytes(c));
  c->integers = pn_calloc((size_t)integers, sizeof(int));
  if (!c->reals || !c->integers) return pn_out_of_memory();

  union {
    float single[2];
    double wide[2];
  } wanted = {0};
  lapack_call query = *c;
  query.work = &wanted;
  query.work_size = -1;
  solvers[kind].solve(&query);
  // A float may have rounded the size down.
  double size = c->precision ? wanted.wide[0] : ceilf(nextafterf(wanted.single[0], INFINITY));
  if (size < 1 || size > INT32_MAX) return too_large(c);
  c->work_size = (int)size;
  c->work = pn_malloc((size_t)c->work_size * (real_bytes(c) << c->is_complex));
  return c->work ? NULL : pn_out_of_memory();
}

typedef struct {
  const pn_routine *routine;
  pn_solver_arrays arrays;
  int jobs;
} batch;

static pn_status solve_share(void *context, int job) {
  const batch *all = context;
  const pn_routine *routine = all->routine;
  const pn_solver_problem *problem = &routine->solver;
  int64_t first = problem->batch * job / all->jobs, end = problem->batch * (job + 1) / all->jobs;
  pn_solver_arrays arrays = all->arrays;
  pn_solver_arrays_advance(&arrays, first);
  int type = pn_blas_type((pn_dtype)routine->dtype);
  lapack_call c = {.problem = problem,
                   .type = type,
                   .precision = type % 2,
                   .is_complex = type / 2,
                   .m = (int)problem->m,
                   .n = (int)problem->n,
                   .k = (int)problem->k,
                   .arrays = arrays.arrays,
                   .info = pn_solver_info(&arrays)};
  pn_status status = NULL;
  if (solvers[routine->kind].needs_work) status = allocate_workspaces(&c, routine->kind);
  for (int64_t i = first; !status && i < end; i++) {
    c.info = pn_solver_info(&arrays);
    *c.info = 0;
    solvers[routine->kind].solve(&c);
    pn_solver_arrays_advance(&arrays, 1);
  }
  pn_free(c.work);
  pn_free(c.reals);
  pn_free(c.integers);
  return status;
}

// Small problems go to the team, and large ones one at a time to OpenBLAS's own threads.
pn_status pn_host_solve(const pn_routine *routine, const pn_routine_call *call) {
  const double call_cycles = 1000;
  const pn_solver_problem *problem = &routine->solver;
  PN_TRY(pn_check_solver_sizes(problem));
  batch all = {routine, pn_solver_arrays_of(routine, call), 1};
  if (routine->kind == PN_ROUTINE_SPARSE_SOLVE) return pn_host_solve_sparse(routine, &all.arrays);
  if (problem->m * problem->n >= LEAST_THREADED_ELEMENTS) return solve_share(&all, 0);
  double cycles = call_cycles + (double)(problem->m * problem->n * problem->n);
  all.jobs = pn_host_job_count((double)problem->batch * cycles, problem->batch);
  pn_begin_serial_blas();
  pn_status status = pn_team_run(all.jobs, solve_share, &all);
  pn_end_serial_blas();
  return status;
}
