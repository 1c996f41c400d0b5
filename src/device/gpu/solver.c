// Factorisations and solves by a GPU's dense and sparse libraries.
//
// Many of these wait or use host memory, and only a live library knows their workspace. So none is
// recorded, and all use the device's spare workspace.
#include "device/gpu/solver.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "device/gpu/gpu.h"

enum {
  LARGEST_JACOBI_SVD = 1024,
  // Batched LU and QR give each matrix few threads, so they need a matrix for every so many rows.
  ROWS_PER_BATCHED_MATRIX = 128,
};

typedef struct {
  pn_prepared base;
  pn_routine routine;
  pn_solver_call call; // Each run starts from a copy.
} prepared_solver;

static int job(const pn_solver_call *c, int64_t wanted) {
  return wanted ? c->constants->vectors : c->constants->no_vectors;
}
static int adjoint(const pn_solver_call *c) {
  return pn_is_complex(c->dtype) ? c->constants->adjoint : c->constants->transpose;
}

static int cholesky(pn_solver_call *c) {
  void *a = c->arrays[0];
  if (c->sizing)
    return c->solver->potrf_size[c->type](c->handle, c->fill, c->n, a, c->n, &c->work_size);
  return c->solver->potrf[c->type](c->handle, c->fill, c->n, a, c->n, c->work, c->work_size,
                                   c->info);
}

static int cholesky_batched(pn_solver_call *c) {
  return c->solver->potrf_batched[c->type](c->handle, c->fill, c->n, c->pointers[0], c->n, c->info,
                                           c->count);
}

static int triangular_solve(pn_solver_call *c) {
  if (c->sizing) return 0;
  int operation = c->problem->transpose ? c->constants->transpose : c->constants->plain;
  int diagonal = c->problem->unit_diagonal ? c->constants->unit : c->constants->non_unit;
  const void *one = pn_blas_scalar(c->dtype, 1);
  if (c->method.batching == PN_SINGLE) {
    return c->blas->trsm[c->type](c->handle, c->side, c->fill, operation, diagonal, c->m, c->n, one,
                                  c->arrays[1], c->side_size, c->arrays[0], c->m);
  }
  return c->blas->trsm_batched[c->type](c->handle, c->side, c->fill, operation, diagonal, c->m,
                                        c->n, one, c->pointers[1], c->side_size, c->pointers[0],
                                        c->m, c->count);
}

static int lu(pn_solver_call *c) {
  void *a = c->arrays[0];
  if (c->sizing)
    return c->solver->getrf_size[c->type](c->handle, c->m, c->n, a, c->m, &c->work_size);
  return c->solver->getrf[c->type](c->handle, c->m, c->n, a, c->m, c->work, c->arrays[1], c->info);
}

static int lu_batched(pn_solver_call *c) {
  return c->blas->getrf_batched[c->type](c->handle, c->n, c->pointers[0], c->n, c->arrays[1],
                                         c->info, c->count);
}

static int qr(pn_solver_call *c) {
  void *a = c->arrays[0];
  if (c->sizing)
    return c->solver->geqrf_size[c->type](c->handle, c->m, c->n, a, c->m, &c->work_size);
  return c->solver->geqrf[c->type](c->handle, c->m, c->n, a, c->m, c->arrays[1], c->work,
                                   c->work_size, c->info);
}

static int qr_batched(pn_solver_call *c) {
  int bad_argument;
  return c->blas->geqrf_batched[c->type](c->handle, c->m, c->n, c->pointers[0], c->m,
                                         c->pointers[1], &bad_argument, c->count);
}

static int form_q(pn_solver_call *c) {
  void *a = c->arrays[0], *taus = c->arrays[1];
  if (c->sizing) {
    return c->solver->orgqr_size[c->type](c->handle, c->m, c->n, c->k, a, c->m, taus,
                                          &c->work_size);
  }
  return c->solver->orgqr[c->type](c->handle, c->m, c->n, c->k, a, c->m, taus, c->work,
                                   c->work_size, c->info);
}

static int apply_q(pn_solver_call *c) {
  void *x = c->arrays[0], *a = c->arrays[1], *taus = c->arrays[2];
  int operation = c->problem->transpose ? adjoint(c) : c->constants->plain;
  if (c->sizing) {
    return c->solver->ormqr_size[c->type](c->handle, c->side, operation, c->m, c->n, c->k, a,
                                          c->side_size, taus, x, c->m, &c->work_size);
  }
  return c->solver->ormqr[c->type](c->handle, c->side, operation, c->m, c->n, c->k, a, c->side_size,
                                   taus, x, c->m, c->work, c->work_size, c->info);
}

static int svd_by_jacobi(pn_solver_call *c) {
  void *a = c->arrays[0], *values = c->arrays[1], *u = c->arrays[2], *v = c->arrays[3];
  void *jacobi = c->jacobi;
  int vectors = job(c, c->problem->left_vectors), thin = !c->problem->full_matrices;
  int m = c->m, n = c->n;
  if (c->method.batching == PN_SINGLE) {
    return c->sizing ? c->solver->gesvdj_size[c->type](c->handle, vectors, thin, m, n, a, m, values,
                                                       u, m, v, n, &c->work_size, jacobi)
                     : c->solver->gesvdj[c->type](c->handle, vectors, thin, m, n, a, m, values, u,
                                                  m, v, n, c->work, c->work_size, c->info, jacobi);
  }
  if (c->sizing) {
    return c->solver->gesvdj_batched_size[c->type](c->handle, vectors, m, n, a, m, values, u, m, v,
                                                   n, &c->work_size, jacobi, c->count);
  }
  return c->solver->gesvdj_batched[c->type](c->handle, vectors, m, n, a, m, values, u, m, v, n,
                                            c->work, c->work_size, c->info, jacobi, c->count);
}

// gesvd gives the adjoint of v, which goes to the extra workspace first.
static int svd_by_qr(pn_solver_call *c) {
  int m = c->m, n = c->n;
  if (c->sizing) {
    c->extra_bytes = (size_t)n * n * pn_dtype_bytes(c->dtype);
    return c->solver->gesvd_size[c->type](c->handle, m, n, &c->work_size);
  }
  signed char vectors = !c->problem->left_vectors ? 'N' : c->problem->full_matrices ? 'A' : 'S';
  int code =
      c->solver->gesvd[c->type](c->handle, vectors, vectors, m, n, c->arrays[0], m, c->arrays[1],
                                c->arrays[2], m, c->extra, n, c->work, c->work_size, NULL, c->info);
  if (code || vectors == 'N') return code;
  return c->blas->geam[c->type](c->handles->handles[PN_BLAS_LIBRARY], adjoint(c),
                                c->constants->plain, n, n, pn_blas_scalar(c->dtype, 1), c->extra, n,
                                pn_blas_scalar(c->dtype, 0), c->arrays[3], n, c->arrays[3], n);
}

static int tridiagonal(pn_solver_call *c) {
  void *a = c->arrays[0], *diagonal = c->arrays[1], *beside = c->arrays[2], *taus = c->arrays[3];
  if (c->sizing) {
    return c->solver->sytrd_size[c->type](c->handle, c->fill, c->n, a, c->n, diagonal, beside, taus,
                                          &c->work_size);
  }
  return c->solver->sytrd[c->type](c->handle, c->fill, c->n, a, c->n, diagonal, beside, taus,
                                   c->work, c->work_size, c->info);
}

static int tridiagonal_solve(pn_solver_call *c) {
  void *b = c->arrays[0], *below = c->arrays[1], *diagonal = c->arrays[2], *above = c->arrays[3];
  if (c->sizing) {
    return c->sparse->gtsv_size[c->type](c->handle, c->m, c->n, below, diagonal, above, b, c->m,
                                         &c->extra_bytes);
  }
  return c->sparse->gtsv[c->type](c->handle, c->m, c->n, below, diagonal, above, b, c->m, c->extra);
}

// The step is NULL if no library has one.
static pn_solver_method method_for(const pn_library_suite *suite, const pn_routine *routine) {
  const pn_solver_problem *p = &routine->solver;
  bool several = p->batch > 1;
  bool many = several && pn_max(p->m, p->n) / p->batch <= ROWS_PER_BATCHED_MATRIX;
  switch (routine->kind) {
  case PN_ROUTINE_CHOLESKY:
    if (many) return (pn_solver_method){cholesky_batched, PN_SOLVER_LIBRARY, PN_BY_POINTERS};
    return (pn_solver_method){cholesky, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_TRIANGULAR_SOLVE:
    return (pn_solver_method){triangular_solve, PN_BLAS_LIBRARY,
                              several ? PN_BY_POINTERS : PN_SINGLE};
  case PN_ROUTINE_LU:
    if (many && p->m == p->n)
      return (pn_solver_method){lu_batched, PN_BLAS_LIBRARY, PN_BY_POINTERS};
    return (pn_solver_method){lu, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_QR:
    if (many) return (pn_solver_method){qr_batched, PN_BLAS_LIBRARY, PN_BY_POINTERS};
    return (pn_solver_method){qr, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_FORM_Q: return (pn_solver_method){form_q, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_APPLY_Q: return (pn_solver_method){apply_q, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_EIGH:
  case PN_ROUTINE_EIG: return suite->eigensolver(routine);
  case PN_ROUTINE_SVD:
    if (p->m > LARGEST_JACOBI_SVD)
      return (pn_solver_method){svd_by_qr, PN_SOLVER_LIBRARY, PN_SINGLE};
    several = several && p->m <= PN_LARGEST_BATCHED_SVD && p->full_matrices;
    return (pn_solver_method){svd_by_jacobi, PN_SOLVER_LIBRARY, several ? PN_STRIDED : PN_SINGLE};
  case PN_ROUTINE_TRIDIAGONAL: return (pn_solver_method){tridiagonal, PN_SOLVER_LIBRARY, PN_SINGLE};
  case PN_ROUTINE_TRIDIAGONAL_SOLVE:
    return (pn_solver_method){tridiagonal_solve, PN_SPARSE_LIBRARY, PN_SINGLE};
  default: return (pn_solver_method){0};
  }
}

static pn_status upload_pointers(pn_solver_call *c, const pn_solver_arrays *arrays) {
  pn_device *device = c->handles->device;
  int64_t bytes = (int64_t)sizeof(pn_pointer) * 2 * c->count;
  PN_TRY(pn_spare_workspace(c->handles, bytes, &c->pointers[0]));
  c->pointers[1] = (pn_pointer *)c->pointers[0] + c->count;
  pn_pointer *pointers = pn_malloc((size_t)bytes);
  if (!pointers) return pn_out_of_memory();
  for (int array = 0, next = 0; array < 2; array++) {
    int64_t stride = pn_solver_array_bytes(arrays->signature.arrays[array]);
    for (int i = 0; i < c->count; i++)
      pointers[next++] = (uintptr_t)arrays->arrays[array] + i * stride;
  }
  pn_status status =
      device->backend->upload(device, device->stream, (uintptr_t)c->pointers[0], pointers, bytes);
  pn_free(pointers);
  return status;
}

// Older builds of hipSOLVER give `work_size` in bytes, and a version does not tell which do. Taking
// it for elements wastes memory with those, but is safe with all.
static pn_status find_workspace(pn_solver_call *c) {
  const pn_solver_method *method = &c->method;
  c->sizing = true;
  PN_TRY(pn_library_status(c->handles, method->library, method->step(c), "sizing a workspace"));
  c->sizing = false;
  int64_t work_bytes =
      pn_round_up((int64_t)c->work_size * pn_dtype_bytes(c->dtype), PN_BUFFER_ALIGNMENT);
  PN_TRY(pn_spare_workspace(c->handles, work_bytes + (int64_t)c->extra_bytes, &c->work));
  c->extra = (char *)c->work + work_bytes;
  pn_free(c->host);
  c->host = pn_malloc(c->host_bytes);
  return c->host ? NULL : pn_out_of_memory();
}

static pn_status solve_batch(pn_solver_call *c, pn_solver_arrays *arrays) {
  const pn_solver_method *method = &c->method;
  // The libraries address one call's matrices by 32-bit offsets.
  int64_t fitting = INT32_MAX / pn_solver_array_bytes(arrays->signature.arrays[0]);
  int64_t most = method->batching == PN_SINGLE ? 1 : pn_clamp(fitting, 1, PN_LONGEST_BATCH);
  for (int64_t left = c->problem->batch; left; left -= c->count) {
    int last_count = c->count;
    c->count = (int)pn_min(left, most);
    c->info = pn_solver_info(arrays);
    if (method->batching == PN_BY_POINTERS) {
      PN_TRY(upload_pointers(c, arrays));
    } else if (c->count != last_count) {
      PN_TRY(find_workspace(c));
    }
    PN_TRY(pn_library_status(c->handles, method->library, method->step(c), "solving"));
    pn_solver_arrays_advance(arrays, c->count);
  }
  return NULL;
}

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_solver *p = (prepared_solver *)prepared;
  pn_solver_arrays arrays = pn_solver_arrays_of(&p->routine, call);
  pn_solver_call c = p->call;
  c.arrays = arrays.arrays;
  if (c.method.library == PN_SPARSE_LIBRARY) { // It reports no failures.
    pn_pointer info = call->results[call->result_count - 1];
    PN_TRY(
        pn_gpu_fill(c.handles->device, call->stream, info, 0, sizeof(int32_t), c.problem->batch));
  }
  pn_status status = solve_batch(&c, &arrays);
  pn_free(c.host);
  return status;
}

static void destroy(pn_prepared *prepared) {
  const pn_solver_call *c = &((prepared_solver *)prepared)->call;
  if (c->options) c->solver->destroy_options(c->options);
  if (c->jacobi) c->solver->destroy_jacobi(c->jacobi);
  pn_free(prepared);
}

static pn_solver_call call_for(pn_library_handles *handles, const pn_routine *routine,
                               pn_solver_method method) {
  const pn_library_suite *suite = handles->suite;
  const pn_solver_problem *problem = &routine->solver;
  return (pn_solver_call){
      .handles = handles,
      .blas = suite->blas,
      .solver = suite->solver,
      .sparse = suite->sparse,
      .constants = &suite->constants,
      .method = method,
      .problem = problem,
      .handle = handles->handles[method.library],
      .dtype = (pn_dtype)routine->dtype,
      .type = pn_blas_type((pn_dtype)routine->dtype),
      .m = (int)problem->m,
      .n = (int)problem->n,
      .k = (int)problem->k,
      .fill = problem->lower ? suite->constants.lower : suite->constants.upper,
      .side = problem->left_side ? suite->constants.left : suite->constants.right,
      .side_size = (int)(problem->left_side ? problem->m : problem->n)};
}

pn_status pn_prepare_gpu_solver(pn_library_handles *handles, const pn_routine *routine,
                                pn_prepared **out) {
  pn_solver_method method = method_for(handles->suite, routine);
  if (!method.step) return pn_prepare_staged_solver(handles, routine, out);
  PN_TRY(pn_check_solver_sizes(&routine->solver));
  PN_TRY(pn_open_library(handles, method.library));
  if (method.step == svd_by_qr) PN_TRY(pn_open_library(handles, PN_BLAS_LIBRARY));
  prepared_solver *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_solver){.base = {run, destroy, false}, .routine = *routine};
  p->call = call_for(handles, &p->routine, method);
  *out = &p->base;
  if (method.library != PN_SOLVER_LIBRARY) return NULL;
  int code = p->call.solver->create_options(&p->call.options);
  if (!code) code = p->call.solver->create_jacobi(&p->call.jacobi);
  return pn_library_status(handles, PN_SOLVER_LIBRARY, code, "starting");
}
