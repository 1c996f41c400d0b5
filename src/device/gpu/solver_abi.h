// The functions of NVIDIA's dense and sparse libraries that AMD's have too, under other prefixes.
#pragma once

#include "base/dylib.h"

// `suffix` is that of the functions that cuBLAS has revised.
#define PN_BLAS_SYMBOLS(X, prefix, suffix)           \
  X(create, prefix "Create" suffix, int, (void **))  \
  X(destroy, prefix "Destroy" suffix, int, (void *)) \
  X(set_stream, prefix "SetStream" suffix, int, (void *, void *))

// A function for each of the types S, D, C and Z. Columns: field, the name's prefix, its rest for
// real and for complex types, parameters.
#define PN_TYPED_FIELD(field, prefix, real, complex, parameters) int(*field[4]) parameters;
#define PN_TYPED_NAMES(field, prefix, real, complex, parameters) \
  prefix "S" real, prefix "D" real, prefix "C" complex, prefix "Z" complex,

#define PN_BLAS_TYPED_SYMBOLS(X, prefix, suffix)                                                   \
  X(geam, prefix, "geam", "geam",                                                                  \
    (void *, int, int, int, int, const void *, const void *, int, const void *, const void *, int, \
     void *, int))                                                                                 \
  X(trsm, prefix, "trsm" suffix, "trsm" suffix,                                                    \
    (void *, int, int, int, int, int, int, const void *, const void *, int, void *, int))          \
  X(trsm_batched, prefix, "trsmBatched", "trsmBatched",                                            \
    (void *, int, int, int, int, int, int, const void *, const void *, int, const void *, int,     \
     int))                                                                                         \
  X(getrf_batched, prefix, "getrfBatched", "getrfBatched",                                         \
    (void *, int, const void *, int, int *, int *, int))                                           \
  X(geqrf_batched, prefix, "geqrfBatched", "geqrfBatched",                                         \
    (void *, int, int, const void *, int, const void *, int *, int))

// `options` names the parameters that the vendor's eigensolvers take.
#define PN_SOLVER_SYMBOLS(X, prefix, options)                 \
  PN_BLAS_SYMBOLS(X, prefix, "")                              \
  X(create_options, prefix "Create" options, int, (void **))  \
  X(destroy_options, prefix "Destroy" options, int, (void *)) \
  X(create_jacobi, prefix "CreateGesvdjInfo", int, (void **)) \
  X(destroy_jacobi, prefix "DestroyGesvdjInfo", int, (void *))

// A typed function, after the one that sizes its workspace.
#define PN_WITH_SIZE(X, prefix, field, real, complex, size_parameters, parameters)    \
  X(field##_size, prefix, real "_bufferSize", complex "_bufferSize", size_parameters) \
  X(field, prefix, real, complex, parameters)

#define PN_SOLVER_TYPED_SYMBOLS(X, prefix)                                                         \
  X(potrf_batched, prefix, "potrfBatched", "potrfBatched",                                         \
    (void *, int, int, void *, int, int *, int))                                                   \
  PN_WITH_SIZE(X, prefix, potrf, "potrf", "potrf", (void *, int, int, void *, int, int *),         \
               (void *, int, int, void *, int, void *, int, int *))                                \
  PN_WITH_SIZE(X, prefix, getrf, "getrf", "getrf", (void *, int, int, void *, int, int *),         \
               (void *, int, int, void *, int, void *, int *, int *))                              \
  PN_WITH_SIZE(X, prefix, geqrf, "geqrf", "geqrf", (void *, int, int, void *, int, int *),         \
               (void *, int, int, void *, int, void *, void *, int, int *))                        \
  PN_WITH_SIZE(X, prefix, orgqr, "orgqr", "ungqr",                                                 \
               (void *, int, int, int, const void *, int, const void *, int *),                    \
               (void *, int, int, int, void *, int, const void *, void *, int, int *))             \
  PN_WITH_SIZE(X, prefix, ormqr, "ormqr", "unmqr",                                                 \
               (void *, int, int, int, int, int, const void *, int, const void *, const void *,    \
                int, int *),                                                                       \
               (void *, int, int, int, int, int, const void *, int, const void *, void *, int,     \
                void *, int, int *))                                                               \
  PN_WITH_SIZE(                                                                                    \
      X, prefix, sytrd, "sytrd", "hetrd",                                                          \
      (void *, int, int, const void *, int, const void *, const void *, const void *, int *),      \
      (void *, int, int, void *, int, void *, void *, void *, void *, int, int *))                 \
  PN_WITH_SIZE(X, prefix, gesvd, "gesvd", "gesvd", (void *, int, int, int *),                      \
               (void *, signed char, signed char, int, int, void *, int, void *, void *, int,      \
                void *, int, void *, int, void *, int *))                                          \
  PN_WITH_SIZE(X, prefix, gesvdj, "gesvdj", "gesvdj",                                              \
               (void *, int, int, int, int, const void *, int, const void *, const void *, int,    \
                const void *, int, int *, void *),                                                 \
               (void *, int, int, int, int, void *, int, void *, void *, int, void *, int, void *, \
                int, int *, void *))                                                               \
  PN_WITH_SIZE(X, prefix, gesvdj_batched, "gesvdjBatched", "gesvdjBatched",                        \
               (void *, int, int, int, const void *, int, const void *, const void *, int,         \
                const void *, int, int *, void *, int),                                            \
               (void *, int, int, int, void *, int, void *, void *, int, void *, int, void *, int, \
                int *, void *, int))

#define PN_SPARSE_SYMBOLS(X, prefix) PN_BLAS_SYMBOLS(X, prefix, "")

#define PN_SPARSE_TYPED_SYMBOLS(X, prefix)                                                     \
  X(gtsv_size, prefix, "gtsv2_bufferSizeExt", "gtsv2_bufferSizeExt",                           \
    (void *, int, int, const void *, const void *, const void *, const void *, int, size_t *)) \
  X(gtsv, prefix, "gtsv2", "gtsv2",                                                            \
    (void *, int, int, const void *, const void *, const void *, void *, int, void *))

typedef struct {
  PN_BLAS_SYMBOLS(PN_SYMBOL_FIELD, "", "")
  PN_BLAS_TYPED_SYMBOLS(PN_TYPED_FIELD, "", "")
} pn_blas_table;

typedef struct {
  PN_SOLVER_SYMBOLS(PN_SYMBOL_FIELD, "", "")
  PN_SOLVER_TYPED_SYMBOLS(PN_TYPED_FIELD, "")
} pn_solver_table;

typedef struct {
  PN_SPARSE_SYMBOLS(PN_SYMBOL_FIELD, "")
  PN_SPARSE_TYPED_SYMBOLS(PN_TYPED_FIELD, "")
} pn_sparse_table;

// What a vendor's functions take for each option.
typedef struct {
  int plain, transpose, adjoint;
  int upper, lower;
  int right, left;
  int non_unit, unit;
  int no_vectors, vectors;
} pn_blas_constants;

// Its initialiser, from the prefixes of the vendor's constants.
#define PN_BLAS_CONSTANTS(blas, solver)                                                           \
  {                                                                                               \
    .plain = blas##_OP_N, .transpose = blas##_OP_T, .adjoint = blas##_OP_C,                       \
    .upper = blas##_FILL_MODE_UPPER, .lower = blas##_FILL_MODE_LOWER, .right = blas##_SIDE_RIGHT, \
    .left = blas##_SIDE_LEFT, .non_unit = blas##_DIAG_NON_UNIT, .unit = blas##_DIAG_UNIT,         \
    .no_vectors = solver##_EIG_MODE_NOVECTOR, .vectors = solver##_EIG_MODE_VECTOR                 \
  }
