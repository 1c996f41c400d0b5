#include "device/hip/libraries.h"

#include "device/gpu/solver.h"
#include "device/hip/rocm.h"

pn_rocblas_table pn_rocblas;
pn_miopen_table pn_miopen;
static pn_blas_table hipblas;
static pn_hipsolver_table hipsolver;
static pn_sparse_table hipsparse;
static pn_fft_table hipfft;

// clang-format off
static const char *const rocblas_symbols[] = {PN_ROCBLAS_SYMBOLS(PN_SYMBOL_NAME)};
static const char *const hipblas_symbols[] = {
    PN_HIPBLAS_SYMBOLS(PN_SYMBOL_NAME) PN_HIPBLAS_TYPED_SYMBOLS(PN_TYPED_NAMES)};
static const char *const hipsolver_symbols[] = {
    PN_HIPSOLVER_SYMBOLS(PN_SYMBOL_NAME) PN_HIPSOLVER_TYPED_SYMBOLS(PN_TYPED_NAMES)
    PN_HIPSOLVER_EIGEN_TYPED_SYMBOLS(PN_TYPED_NAMES)};
static const char *const hipsparse_symbols[] = {
    PN_HIPSPARSE_SYMBOLS(PN_SYMBOL_NAME) PN_HIPSPARSE_TYPED_SYMBOLS(PN_TYPED_NAMES)};
static const char *const hipfft_symbols[] = {PN_HIPFFT_SYMBOLS(PN_SYMBOL_NAME)};
static const char *const miopen_symbols[] = {PN_MIOPEN_SYMBOLS(PN_SYMBOL_NAME)};
// clang-format on

// Each has its name in ROCm 7, and then that in ROCm 6.
static pn_gpu_library libraries[PN_LIBRARY_ROLES] = {
    [PN_PRODUCT_LIBRARY] = {PN_ROCM_DYLIB("rocBLAS", &pn_rocblas, rocblas_symbols,
                                          "librocblas.so.5", "librocblas.so.4"),
                            PN_HANDLE_CALLS(pn_rocblas),
                            .status_string = &pn_rocblas.status_string},
    [PN_BLAS_LIBRARY] = {PN_ROCM_DYLIB("hipBLAS", &hipblas, hipblas_symbols, "libhipblas.so.3",
                                       "libhipblas.so.2"),
                         PN_HANDLE_CALLS(hipblas)},
    [PN_SOLVER_LIBRARY] = {PN_ROCM_DYLIB("hipSOLVER", &hipsolver, hipsolver_symbols,
                                         "libhipsolver.so.1", "libhipsolver.so.0"),
                           PN_HANDLE_CALLS(hipsolver.shared)},
    [PN_SPARSE_LIBRARY] = {PN_ROCM_DYLIB("hipSPARSE", &hipsparse, hipsparse_symbols,
                                         "libhipsparse.so.4", "libhipsparse.so.1"),
                           PN_HANDLE_CALLS(hipsparse)},
    [PN_FFT_LIBRARY] = {.dylib =
                            PN_ROCM_DYLIB("hipFFT", &hipfft, hipfft_symbols, "libhipfft.so.0")},
    [PN_CONVOLUTION_LIBRARY] = {PN_ROCM_DYLIB("MIOpen", &pn_miopen, miopen_symbols,
                                              "libMIOpen.so.1"),
                                PN_HANDLE_CALLS(pn_miopen),
                                .status_string = &pn_miopen.status_string},
};

static int eigh(pn_solver_call *c) {
  const int job = PN_HIPSOLVER_EIG_MODE_VECTOR;
  void *a = c->arrays[0], *values = c->arrays[1];
  if (c->sizing)
    return hipsolver.syevd_size[c->type](c->handle, job, c->fill, c->n, a, c->n, values,
                                         &c->work_size);
  return hipsolver.syevd[c->type](c->handle, job, c->fill, c->n, a, c->n, values, c->work,
                                  c->work_size, c->info);
}

static int eigh_by_jacobi(pn_solver_call *c) {
  const int job = PN_HIPSOLVER_EIG_MODE_VECTOR;
  void *a = c->arrays[0], *values = c->arrays[1];
  if (c->sizing) {
    return hipsolver.syevj_batched_size[c->type](c->handle, job, c->fill, c->n, a, c->n, values,
                                                 &c->work_size, c->options, c->count);
  }
  return hipsolver.syevj_batched[c->type](c->handle, job, c->fill, c->n, a, c->n, values, c->work,
                                          c->work_size, c->info, c->options, c->count);
}

static pn_solver_method eigensolver(const pn_routine *routine) {
  enum { LARGEST_BY_JACOBI = 32 };
  if (routine->kind != PN_ROUTINE_EIGH) return (pn_solver_method){0};
  if (routine->solver.batch > 1 && routine->solver.n <= LARGEST_BY_JACOBI)
    return (pn_solver_method){eigh_by_jacobi, PN_SOLVER_LIBRARY, PN_STRIDED};
  return (pn_solver_method){eigh, PN_SOLVER_LIBRARY, PN_SINGLE};
}

static const pn_library_suite suite = {
    .libraries = libraries,
    .blas = &hipblas,
    .solver = &hipsolver.shared,
    .sparse = &hipsparse,
    .fft = &hipfft,
    .constants = PN_BLAS_CONSTANTS(PN_HIPBLAS, PN_HIPSOLVER),
    .prepare_gemm = pn_hip_prepare_gemm,
    .prepare_convolution = pn_hip_prepare_convolution,
    .eigensolver = eigensolver,
};

void pn_hip_describe_library(pn_text *out, pn_library_role role) {
  pn_dylib_describe(out, &libraries[role].dylib);
}

static pn_status prepare(pn_device *device, const pn_routine *routine, pn_prepared **out) {
  return pn_prepare_gpu_routine(&suite, device, routine, out);
}

const pn_library_bindings pn_hip_libraries = {prepare, pn_close_gpu_libraries};
