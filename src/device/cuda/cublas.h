// The parts of cuBLASLt and cuBLAS that Pinion uses. Constants keep NVIDIA's names after PN_.
#pragma once

#include <stdint.h>

#include "device/gpu/solver_abi.h"

enum {
  PN_CUDA_R_32F = 0,
  PN_CUDA_R_64F = 1,
  PN_CUDA_R_16F = 2,
  PN_CUDA_C_32F = 4,
  PN_CUDA_C_64F = 5,
  PN_CUDA_R_16BF = 14,

  PN_CUBLAS_OP_N = 0,
  PN_CUBLAS_OP_T = 1,
  PN_CUBLAS_OP_C = 2,
  PN_CUBLAS_FILL_MODE_LOWER = 0,
  PN_CUBLAS_FILL_MODE_UPPER = 1,
  PN_CUBLAS_SIDE_LEFT = 0,
  PN_CUBLAS_SIDE_RIGHT = 1,
  PN_CUBLAS_DIAG_NON_UNIT = 0,
  PN_CUBLAS_DIAG_UNIT = 1,
  PN_CUBLAS_COMPUTE_32F = 68,
  PN_CUBLAS_COMPUTE_64F = 70,
  PN_CUBLAS_COMPUTE_32F_FAST_TF32 = 77,

  PN_CUBLASLT_MATMUL_DESC_TRANSA = 3,
  PN_CUBLASLT_MATMUL_DESC_TRANSB = 4,
  PN_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
  PN_CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
  PN_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
  PN_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
  PN_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5, // Those of B, C and D follow.
  PN_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
  PN_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2,
  PN_CUBLASLT_REDUCTION_SCHEME_MASK = 7,
};

typedef struct {
  uint64_t algo[8];
  size_t workspaceSize;
  int state;
  float wavesCount;
  int reserved[4];
} pn_cublasLtMatmulHeuristicResult_t;

#define PN_CUBLASLT_SYMBOLS(X)                                                                     \
  X(create, "cublasLtCreate", int, (void **))                                                      \
  X(destroy, "cublasLtDestroy", int, (void *))                                                     \
  X(status_string, "cublasLtGetStatusString", const char *, (int))                                 \
  X(create_product, "cublasLtMatmulDescCreate", int, (void **, int, int))                          \
  X(destroy_product, "cublasLtMatmulDescDestroy", int, (void *))                                   \
  X(set_product, "cublasLtMatmulDescSetAttribute", int, (void *, int, const void *, size_t))       \
  X(create_layout, "cublasLtMatrixLayoutCreate", int, (void **, int, uint64_t, uint64_t, int64_t)) \
  X(destroy_layout, "cublasLtMatrixLayoutDestroy", int, (void *))                                  \
  X(set_layout, "cublasLtMatrixLayoutSetAttribute", int, (void *, int, const void *, size_t))      \
  X(create_preference, "cublasLtMatmulPreferenceCreate", int, (void **))                           \
  X(destroy_preference, "cublasLtMatmulPreferenceDestroy", int, (void *))                          \
  X(set_preference, "cublasLtMatmulPreferenceSetAttribute", int,                                   \
    (void *, int, const void *, size_t))                                                           \
  X(heuristic, "cublasLtMatmulAlgoGetHeuristic", int,                                              \
    (void *, void *, void *, void *, void *, void *, void *, int,                                  \
     pn_cublasLtMatmulHeuristicResult_t *, int *))                                                 \
  X(multiply, "cublasLtMatmul", int,                                                               \
    (void *, void *, const void *, const void *, void *, const void *, void *, const void *,       \
     const void *, void *, void *, void *, const void *, void *, size_t, void *))

#define PN_CUBLAS_SYMBOLS(X) PN_BLAS_SYMBOLS(X, "cublas", "_v2")
#define PN_CUBLAS_TYPED_SYMBOLS(X) PN_BLAS_TYPED_SYMBOLS(X, "cublas", "_v2")

typedef struct {
  PN_CUBLASLT_SYMBOLS(PN_SYMBOL_FIELD)
} pn_cublaslt_table;

extern pn_cublaslt_table pn_cublaslt;
