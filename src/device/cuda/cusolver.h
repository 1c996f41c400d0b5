// What Pinion uses of cuSOLVER, cuSPARSE and cuFFT. Constants keep NVIDIA's names after PN_.
#pragma once

#include "device/cuda/cublas.h"
#include "device/gpu/fft.h"

enum { PN_CUSOLVER_EIG_MODE_NOVECTOR = 0, PN_CUSOLVER_EIG_MODE_VECTOR = 1 };

#define PN_CUSOLVER_SYMBOLS(X) PN_SOLVER_SYMBOLS(X, "cusolverDn", "Params")
#define PN_CUSOLVER_TYPED_SYMBOLS(X) PN_SOLVER_TYPED_SYMBOLS(X, "cusolverDn")
#define PN_CUSPARSE_SYMBOLS(X) PN_SPARSE_SYMBOLS(X, "cusparse")
#define PN_CUSPARSE_TYPED_SYMBOLS(X) PN_SPARSE_TYPED_SYMBOLS(X, "cusparse")
#define PN_CUFFT_SYMBOLS(X) PN_FFT_SYMBOLS(X, "cufft", int)

#define PN_CUSOLVER_EIGEN_SYMBOLS(X)                                                             \
  X(syev_size, "cusolverDnXsyevBatched_bufferSize", int,                                         \
    (void *, void *, int, int, int64_t, int, const void *, int64_t, int, const void *, int,      \
     size_t *, size_t *, int64_t))                                                               \
  X(syev, "cusolverDnXsyevBatched", int,                                                         \
    (void *, void *, int, int, int64_t, int, void *, int64_t, int, void *, int, void *, size_t,  \
     void *, size_t, int *, int64_t))                                                            \
  X(geev_size, "cusolverDnXgeev_bufferSize", int,                                                \
    (void *, void *, int, int, int64_t, int, const void *, int64_t, int, const void *, int,      \
     const void *, int64_t, int, const void *, int64_t, int, size_t *, size_t *))                \
  X(geev, "cusolverDnXgeev", int,                                                                \
    (void *, void *, int, int, int64_t, int, void *, int64_t, int, void *, int, void *, int64_t, \
     int, void *, int64_t, int, void *, size_t, void *, size_t, int *))

typedef struct {
  pn_solver_table shared;
  PN_CUSOLVER_EIGEN_SYMBOLS(PN_SYMBOL_FIELD)
} pn_cusolver_table;

extern pn_cusolver_table pn_cusolver;
