// Matrix products by rocBLAS, which unlike hipBLASLt has every type on every chip. It is
// column-major, so it is asked for c' = b' a'.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/hip/libraries.h"
#include "device/hip/rocm.h"

typedef struct {
  pn_prepared base;
  pn_library_handles *handles;
  pn_routine routine;
  pn_blas_layout a, b, c;
} prepared_gemm;

static int data_type(pn_dtype dtype) {
  static const int types[] = {PN_rocblas_datatype_f32_r, PN_rocblas_datatype_f64_r,
                              PN_rocblas_datatype_f32_c, PN_rocblas_datatype_f64_c};
  if (dtype == PN_F16) return PN_rocblas_datatype_f16_r;
  return dtype == PN_BF16 ? PN_rocblas_datatype_bf16_r : types[pn_blas_type(dtype)];
}

static int operation(pn_blas_layout layout) {
  return layout.transposed ? PN_rocblas_operation_transpose : PN_rocblas_operation_none;
}

static int multiply(const prepared_gemm *p, void *handle, pn_gemm_arrays x, int count) {
  const pn_gemm *gemm = &p->routine.gemm;
  pn_dtype dtype = (pn_dtype)p->routine.dtype;
  int given = data_type(dtype), found = data_type((pn_dtype)gemm->result_dtype),
      c_line = (int)p->c.leading_dimension;
  return pn_rocblas.multiply(handle, operation(p->b), operation(p->a), (int)gemm->n, (int)gemm->m,
                             (int)gemm->k, x.alpha, x.b, given, (int)p->b.leading_dimension,
                             gemm->b.batch, x.a, given, (int)p->a.leading_dimension, gemm->a.batch,
                             x.beta, x.addend, found, c_line, gemm->c.batch, x.c, found, c_line,
                             gemm->c.batch, count, data_type(pn_is_half(dtype) ? PN_F32 : dtype),
                             PN_rocblas_gemm_algo_standard, 0, 0);
}

// With a workspace of the caller's, the library allocates nothing. Without atomics, results repeat.
static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_gemm *p = (prepared_gemm *)prepared;
  const pn_gemm *gemm = &p->routine.gemm;
  void *handle = p->handles->handles[PN_PRODUCT_LIBRARY];
  bool in_tf32 = p->routine.dtype == PN_F32 && gemm->precision != PN_PRECISION_HIGHEST;
  int code = pn_rocblas.set_stream(handle, call->stream);
  if (!code)
    code = pn_rocblas.set_workspace(handle, (void *)call->workspace,
                                    (size_t)p->routine.workspace_bytes);
  if (!code) code = pn_rocblas.set_atomics(handle, PN_rocblas_atomics_not_allowed);
  if (!code)
    code = pn_rocblas.set_math(handle,
                               in_tf32 ? PN_rocblas_xf32_xdl_math_op : PN_rocblas_default_math);
  for (int64_t first = 0; !code && first < gemm->batch; first += PN_LONGEST_BATCH) {
    code = multiply(p, handle, pn_gemm_arrays_from(&p->routine, call, first),
                    (int)pn_min(gemm->batch - first, PN_LONGEST_BATCH));
  }
  return pn_library_status(p->handles, PN_PRODUCT_LIBRARY, code, "multiplying");
}

static void destroy(pn_prepared *prepared) { pn_free(prepared); }

pn_status pn_hip_prepare_gemm(pn_library_handles *handles, const pn_routine *routine,
                              pn_prepared **out) {
  const pn_gemm *gemm = &routine->gemm;
  PN_TRY(pn_open_library(handles, PN_PRODUCT_LIBRARY));
  prepared_gemm *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_gemm){
      {run, destroy, routine->workspace_bytes > 0},
      handles,
      *routine,
      pn_blas_layout_of(gemm->a, gemm->m, gemm->k),
      pn_blas_layout_of(gemm->b, gemm->k, gemm->n),
      pn_blas_layout_of((pn_matrix_strides){gemm->c.batch, gemm->c.row, 1}, gemm->m, gemm->n)};
  *out = &p->base;
  const int64_t sizes[] = {gemm->m,
                           gemm->n,
                           gemm->k,
                           p->a.leading_dimension,
                           p->b.leading_dimension,
                           p->c.leading_dimension};
  for (int i = 0; i < PN_COUNT_OF(sizes); i++) {
    if (sizes[i] > INT32_MAX)
      return pn_fail(PN_UNIMPLEMENTED, "rocBLAS takes no matrix with 2^31 rows or columns");
  }
  return NULL;
}
