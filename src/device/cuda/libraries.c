#include "device/cuda/libraries.h"

#include <dlfcn.h>

#include "base/numbers.h"
#include "device/cuda/cudnn.h"
#include "device/cuda/cusolver.h"

pn_cublaslt_table pn_cublaslt;
pn_cusolver_table pn_cusolver;
pn_cudnn_table pn_cudnn;
static pn_blas_table cublas;
static pn_sparse_table cusparse;
static pn_fft_table cufft;

// clang-format off
static const char *const cublaslt_symbols[] = {PN_CUBLASLT_SYMBOLS(PN_SYMBOL_NAME)};
static const char *const cublas_symbols[] = {
    PN_CUBLAS_SYMBOLS(PN_SYMBOL_NAME) PN_CUBLAS_TYPED_SYMBOLS(PN_TYPED_NAMES)};
static const char *const cusolver_symbols[] = {
    PN_CUSOLVER_SYMBOLS(PN_SYMBOL_NAME) PN_CUSOLVER_TYPED_SYMBOLS(PN_TYPED_NAMES)
    PN_CUSOLVER_EIGEN_SYMBOLS(PN_SYMBOL_NAME)};
static const char *const cusparse_symbols[] = {
    PN_CUSPARSE_SYMBOLS(PN_SYMBOL_NAME) PN_CUSPARSE_TYPED_SYMBOLS(PN_TYPED_NAMES)};
static const char *const cufft_symbols[] = {PN_CUFFT_SYMBOLS(PN_SYMBOL_NAME)};
static const char *const cudnn_symbols[] = {PN_CUDNN_SYMBOLS(PN_SYMBOL_NAME)};
// clang-format on

static pn_gpu_library libraries[PN_LIBRARY_ROLES] = {
    [PN_PRODUCT_LIBRARY] = {PN_DYLIB("cuBLASLt", PN_CUDA_REMEDY("12"), &pn_cublaslt,
                                     cublaslt_symbols, "libcublasLt.so.13", "libcublasLt.so.12"),
                            &pn_cublaslt.create, &pn_cublaslt.destroy,
                            .status_string = &pn_cublaslt.status_string},
    [PN_BLAS_LIBRARY] = {PN_DYLIB("cuBLAS", PN_CUDA_REMEDY("12"), &cublas, cublas_symbols,
                                  "libcublas.so.13", "libcublas.so.12"),
                         PN_HANDLE_CALLS(cublas)},
    [PN_SOLVER_LIBRARY] = {PN_DYLIB("cuSOLVER", PN_CUDA_REMEDY("11"), &pn_cusolver,
                                    cusolver_symbols, "libcusolver.so.12", "libcusolver.so.11"),
                           PN_HANDLE_CALLS(pn_cusolver.shared)},
    [PN_SPARSE_LIBRARY] = {PN_DYLIB("cuSPARSE", PN_CUDA_REMEDY("12"), &cusparse, cusparse_symbols,
                                    "libcusparse.so.12"),
                           PN_HANDLE_CALLS(cusparse)},
    [PN_FFT_LIBRARY] = {.dylib = PN_DYLIB("cuFFT", PN_CUDA_REMEDY("11"), &cufft, cufft_symbols,
                                          "libcufft.so.12", "libcufft.so.11")},
    [PN_CONVOLUTION_LIBRARY] = {PN_DYLIB("cuDNN", PN_CUDA_REMEDY("9"), &pn_cudnn, cudnn_symbols,
                                         "libcudnn.so.9"),
                                PN_HANDLE_CALLS(pn_cudnn),
                                .status_string = &pn_cudnn.status_string},
};

static const pn_library_suite suite = {
    .libraries = libraries,
    .blas = &cublas,
    .solver = &pn_cusolver.shared,
    .sparse = &cusparse,
    .fft = &cufft,
    .constants = PN_BLAS_CONSTANTS(PN_CUBLAS, PN_CUSOLVER),
    .prepare_gemm = pn_cuda_prepare_gemm,
    .prepare_convolution = pn_cuda_prepare_convolution,
    .eigensolver = pn_cuda_eigensolver,
};

void pn_cuda_describe_library(pn_text *out, pn_library_role role) {
  static const char *const prefixes[PN_LIBRARY_ROLES] = {"cublasLt", "cublas", "cusolver",
                                                         "cusparse", "cufft",  "cudnn"};
  pn_dylib *library = &libraries[role].dylib;
  pn_raise_if(out->arena, pn_dylib_open(library));
  int (*property)(int, int *) =
      dlsym(library->handle, pn_format(out->arena, "%sGetProperty", prefixes[role]));
  int version[3] = {0}; // The first properties are its major, minor and patch numbers.
  for (int i = 0; property && i < PN_COUNT_OF(version); i++) property(i, &version[i]);
  pn_print(out, "%d.%d.%d, %s", version[0], version[1], version[2], pn_dylib_path(library));
}

int pn_cuda_data_type(pn_dtype dtype) {
  static const int types[] = {PN_CUDA_R_32F, PN_CUDA_R_64F, PN_CUDA_C_32F, PN_CUDA_C_64F};
  if (dtype == PN_F16) return PN_CUDA_R_16F;
  return dtype == PN_BF16 ? PN_CUDA_R_16BF : types[pn_blas_type(dtype)];
}

static pn_status prepare(pn_device *device, const pn_routine *routine, pn_prepared **out) {
  return pn_prepare_gpu_routine(&suite, device, routine, out);
}

const pn_library_bindings pn_cuda_libraries = {prepare, pn_close_gpu_libraries};
