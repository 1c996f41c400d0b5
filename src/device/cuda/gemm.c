// Matrix products by cuBLASLt. It is column-major, so it is asked for c' = b' a'.
#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cuda/cublas.h"
#include "device/cuda/libraries.h"

enum { A, B, C, MATRICES };

typedef struct {
  pn_prepared base;
  pn_library_handles *handles;
  pn_routine routine;
  void *handle, *product, *layouts[MATRICES];
  pn_cublasLtMatmulHeuristicResult_t choice;
} prepared_gemm;

static int set_batch_count(const prepared_gemm *p, int32_t count) {
  int code = 0;
  for (int i = 0; !code && i < MATRICES; i++) {
    code = pn_cublaslt.set_layout(p->layouts[i], PN_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                  sizeof count);
  }
  return code;
}

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_gemm *p = (prepared_gemm *)prepared;
  int64_t batch = p->routine.gemm.batch;
  int code = 0;
  for (int64_t first = 0; !code && first < batch; first += PN_LONGEST_BATCH) {
    if (batch > PN_LONGEST_BATCH)
      code = set_batch_count(p, (int32_t)pn_min(batch - first, PN_LONGEST_BATCH));
    if (code) break;
    pn_gemm_arrays x = pn_gemm_arrays_from(&p->routine, call, first);
    code = pn_cublaslt.multiply(p->handle, p->product, x.alpha, x.b, p->layouts[B], x.a,
                                p->layouts[A], x.beta, x.addend, p->layouts[C], x.c, p->layouts[C],
                                p->choice.algo, (void *)call->workspace,
                                (size_t)p->routine.workspace_bytes, call->stream);
  }
  return pn_library_status(p->handles, PN_PRODUCT_LIBRARY, code, "multiplying");
}

static void destroy(pn_prepared *prepared) {
  prepared_gemm *p = (prepared_gemm *)prepared;
  if (p->product) pn_cublaslt.destroy_product(p->product);
  for (int i = 0; i < MATRICES; i++) {
    if (p->layouts[i]) pn_cublaslt.destroy_layout(p->layouts[i]);
  }
  pn_free(p);
}

static int describe_matrix(prepared_gemm *p, int which, pn_matrix_strides strides, int64_t rows,
                           int64_t columns) {
  pn_blas_layout layout = pn_blas_layout_of(strides, rows, columns);
  pn_dtype dtype = (pn_dtype)(which == C ? p->routine.gemm.result_dtype : p->routine.dtype);
  int code = pn_cublaslt.create_layout(
      &p->layouts[which], pn_cuda_data_type(dtype), (uint64_t)(layout.transposed ? rows : columns),
      (uint64_t)(layout.transposed ? columns : rows), layout.leading_dimension);
  if (!code && p->routine.gemm.batch > 1) {
    code = pn_cublaslt.set_layout(p->layouts[which], PN_CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                  &strides.batch, sizeof strides.batch);
  }
  if (code || !layout.transposed) return code;
  int attribute = which == B ? PN_CUBLASLT_MATMUL_DESC_TRANSA : PN_CUBLASLT_MATMUL_DESC_TRANSB;
  return pn_cublaslt.set_product(p->product, attribute, &(int32_t){PN_CUBLAS_OP_T},
                                 sizeof(int32_t));
}

static int describe(prepared_gemm *p) {
  const pn_gemm *gemm = &p->routine.gemm;
  pn_dtype dtype = (pn_dtype)p->routine.dtype, real = pn_real_dtype(dtype);
  int compute = real == PN_F64 ? PN_CUBLAS_COMPUTE_64F : PN_CUBLAS_COMPUTE_32F;
  if (real == PN_F32 && gemm->precision != PN_PRECISION_HIGHEST) {
    compute = PN_CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  pn_dtype scale = pn_dtype_bytes(dtype) == 2 ? PN_F32 : dtype;
  pn_matrix_strides c_strides = {gemm->c.batch, gemm->c.row, 1};
  int code = pn_cublaslt.create_product(&p->product, compute, pn_cuda_data_type(scale));
  if (!code) code = describe_matrix(p, A, gemm->a, gemm->m, gemm->k);
  if (!code) code = describe_matrix(p, B, gemm->b, gemm->k, gemm->n);
  if (!code) code = describe_matrix(p, C, c_strides, gemm->m, gemm->n);
  return code ? code : set_batch_count(p, (int32_t)pn_min(gemm->batch, PN_LONGEST_BATCH));
}

static int state_preferences(const pn_routine *routine, void *preference) {
  // Partial sums along k must not pass through a 16-bit result.
  uint32_t reductions = pn_dtype_bytes((pn_dtype)routine->gemm.result_dtype) == 2
                            ? PN_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                            : PN_CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignment = (uint32_t)pn_clamp(routine->gemm.alignment, 1, PN_BUFFER_ALIGNMENT);
  int code = pn_cublaslt.set_preference(preference, PN_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                        &routine->workspace_bytes, sizeof routine->workspace_bytes);
  for (int attribute = PN_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
       !code && attribute <= PN_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; attribute++) {
    code = pn_cublaslt.set_preference(preference, attribute, &alignment, sizeof alignment);
  }
  if (code) return code;
  return pn_cublaslt.set_preference(preference, PN_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                    &reductions, sizeof reductions);
}

static int choose_algorithm(prepared_gemm *p, int *found) {
  void *preference;
  int code = pn_cublaslt.create_preference(&preference);
  if (code) return code;
  code = state_preferences(&p->routine, preference);
  if (!code) {
    code = pn_cublaslt.heuristic(p->handle, p->product, p->layouts[B], p->layouts[A], p->layouts[C],
                                 p->layouts[C], preference, 1, &p->choice, found);
  }
  pn_cublaslt.destroy_preference(preference);
  return code;
}

pn_status pn_cuda_prepare_gemm(pn_library_handles *handles, const pn_routine *routine,
                               pn_prepared **out) {
  PN_TRY(pn_open_library(handles, PN_PRODUCT_LIBRARY));
  prepared_gemm *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_gemm){
      {run, destroy, true}, handles, *routine, .handle = handles->handles[PN_PRODUCT_LIBRARY]};
  *out = &p->base;
  int found = 0, code = describe(p);
  if (!code) code = choose_algorithm(p, &found);
  if (!code && found) return NULL;
  pn_status status =
      code ? pn_library_status(handles, PN_PRODUCT_LIBRARY, code, "choosing an algorithm")
           : pn_fail(PN_UNIMPLEMENTED, "cuBLASLt has no algorithm");
  return pn_status_in(status, "%" PRId64 "x%" PRId64 "x%" PRId64 " product of %s", routine->gemm.m,
                      routine->gemm.n, routine->gemm.k, pn_dtypes[routine->dtype].name);
}
