// The parts of ROCm's libraries that Pinion uses. Constants and members keep AMD's names after PN_.
#pragma once

#include <stdint.h>

#include "device/gpu/fft.h"
#include "device/gpu/solver_abi.h"

enum {
  PN_rocblas_operation_none = 111,
  PN_rocblas_operation_transpose = 112,
  PN_rocblas_datatype_f16_r = 150,
  PN_rocblas_datatype_f32_r = 151,
  PN_rocblas_datatype_f64_r = 152,
  PN_rocblas_datatype_f32_c = 154,
  PN_rocblas_datatype_f64_c = 155,
  PN_rocblas_datatype_bf16_r = 168,
  PN_rocblas_gemm_algo_standard = 0,
  PN_rocblas_atomics_not_allowed = 0,
  PN_rocblas_default_math = 0,
  PN_rocblas_xf32_xdl_math_op = 1,

  PN_HIPBLAS_OP_N = 111,
  PN_HIPBLAS_OP_T = 112,
  PN_HIPBLAS_OP_C = 113,
  PN_HIPBLAS_FILL_MODE_UPPER = 121,
  PN_HIPBLAS_FILL_MODE_LOWER = 122,
  PN_HIPBLAS_DIAG_NON_UNIT = 131,
  PN_HIPBLAS_DIAG_UNIT = 132,
  PN_HIPBLAS_SIDE_LEFT = 141,
  PN_HIPBLAS_SIDE_RIGHT = 142,
  PN_HIPSOLVER_EIG_MODE_NOVECTOR = 201,
  PN_HIPSOLVER_EIG_MODE_VECTOR = 202,

  PN_miopenHalf = 0,
  PN_miopenFloat = 1,
  PN_miopenBFloat16 = 5,
  PN_miopenTensorNHWC = 1,
  PN_miopenTensorNDHWC = 8,
  PN_miopenConvolution = 0,
  PN_miopenConvolutionAlgoFFT = 2,
  PN_miopenConvolutionAlgoWinograd = 3,
  PN_MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL = 0,
  PN_MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC = 1,
};

#define PN_ROCBLAS_SYMBOLS(X)                                                                      \
  X(create, "rocblas_create_handle", int, (void **))                                               \
  X(destroy, "rocblas_destroy_handle", int, (void *))                                              \
  X(set_stream, "rocblas_set_stream", int, (void *, void *))                                       \
  X(status_string, "rocblas_status_to_string", const char *, (int))                                \
  X(set_workspace, "rocblas_set_workspace", int, (void *, void *, size_t))                         \
  X(set_atomics, "rocblas_set_atomics_mode", int, (void *, int))                                   \
  X(set_math, "rocblas_set_math_mode", int, (void *, int))                                         \
  X(multiply, "rocblas_gemm_strided_batched_ex", int,                                              \
    (void *, int, int, int, int, int, const void *, const void *, int, int, int64_t, const void *, \
     int, int, int64_t, const void *, const void *, int, int, int64_t, void *, int, int, int64_t,  \
     int, int, int, int32_t, uint32_t))

#define PN_HIPBLAS_SYMBOLS(X) PN_BLAS_SYMBOLS(X, "hipblas", "")
#define PN_HIPBLAS_TYPED_SYMBOLS(X) PN_BLAS_TYPED_SYMBOLS(X, "hipblas", "")
#define PN_HIPSOLVER_SYMBOLS(X) PN_SOLVER_SYMBOLS(X, "hipsolverDn", "SyevjInfo")
#define PN_HIPSOLVER_TYPED_SYMBOLS(X) PN_SOLVER_TYPED_SYMBOLS(X, "hipsolverDn")
#define PN_HIPSPARSE_SYMBOLS(X) PN_SPARSE_SYMBOLS(X, "hipsparse")
#define PN_HIPSPARSE_TYPED_SYMBOLS(X) PN_SPARSE_TYPED_SYMBOLS(X, "hipsparse")
#define PN_HIPFFT_SYMBOLS(X) PN_FFT_SYMBOLS(X, "hipfft", intptr_t)

#define PN_HIPSOLVER_EIGEN_TYPED_SYMBOLS(X)                                                  \
  PN_WITH_SIZE(X, "hipsolverDn", syevd, "syevd", "heevd",                                    \
               (void *, int, int, int, const void *, int, const void *, int *),              \
               (void *, int, int, int, void *, int, void *, void *, int, int *))             \
  PN_WITH_SIZE(X, "hipsolverDn", syevj_batched, "syevjBatched", "heevjBatched",              \
               (void *, int, int, int, const void *, int, const void *, int *, void *, int), \
               (void *, int, int, int, void *, int, void *, void *, int, int *, void *, int))

typedef struct {
  float time;
  size_t workspace_size;
  uint64_t solution_id;
  int algorithm;
} pn_miopenConvSolution_t;

// Each direction takes two arrays, the window, and the array that it finds.
#define PN_MIOPEN_DIRECTION(X, field, name)                                                      \
  X(list_##field, "miopenConvolution" name "GetSolution", int,                                   \
    (void *, void *, void *, void *, void *, size_t, size_t *, pn_miopenConvSolution_t *))       \
  X(compile_##field, "miopenConvolution" name "CompileSolution", int,                            \
    (void *, void *, void *, void *, void *, uint64_t))                                          \
  X(find_##field, "miopenConvolution" name "Immediate", int,                                     \
    (void *, void *, const void *, void *, const void *, void *, void *, void *, void *, size_t, \
     uint64_t))

#define PN_MIOPEN_SYMBOLS(X)                                                 \
  X(create, "miopenCreate", int, (void **))                                  \
  X(destroy, "miopenDestroy", int, (void *))                                 \
  X(set_stream, "miopenSetStream", int, (void *, void *))                    \
  X(status_string, "miopenGetErrorString", const char *, (int))              \
  X(create_tensor, "miopenCreateTensorDescriptor", int, (void **))           \
  X(destroy_tensor, "miopenDestroyTensorDescriptor", int, (void *))          \
  X(set_tensor, "miopenSetNdTensorDescriptorWithLayout", int,                \
    (void *, int, int, const int *, int))                                    \
  X(create_window, "miopenCreateConvolutionDescriptor", int, (void **))      \
  X(destroy_window, "miopenDestroyConvolutionDescriptor", int, (void *))     \
  X(set_window, "miopenInitConvolutionNdDescriptor", int,                    \
    (void *, int, const int *, const int *, const int *, int))               \
  X(set_groups, "miopenSetConvolutionGroupCount", int, (void *, int))        \
  X(set_attribute, "miopenSetConvolutionAttribute", int, (void *, int, int)) \
  PN_MIOPEN_DIRECTION(X, input, "BackwardData")                              \
  PN_MIOPEN_DIRECTION(X, filter, "BackwardWeights")                          \
  PN_MIOPEN_DIRECTION(X, output, "Forward")

typedef struct {
  PN_ROCBLAS_SYMBOLS(PN_SYMBOL_FIELD)
} pn_rocblas_table;

typedef struct {
  pn_solver_table shared;
  PN_HIPSOLVER_EIGEN_TYPED_SYMBOLS(PN_TYPED_FIELD)
} pn_hipsolver_table;

typedef struct {
  PN_MIOPEN_SYMBOLS(PN_SYMBOL_FIELD)
} pn_miopen_table;

extern pn_rocblas_table pn_rocblas;
extern pn_miopen_table pn_miopen;
