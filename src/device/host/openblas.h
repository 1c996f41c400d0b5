// The parts of BLAS and LAPACK that Pinion uses, by their Fortran interface.
//
// Everything is passed by address, and the length of each string follows the other arguments.
#pragma once

#include <stddef.h>

#include "base/text.h"

typedef const int *pn_f77_int;
typedef const char *pn_f77_text;

// Columns: real name, complex name, parameters. The table's entries go by pn_blas_type.
#define PN_LAPACK_FOR_ALL_TYPES(X)                                                                 \
  X(gemm, gemm,                                                                                    \
    (pn_f77_text, pn_f77_text, pn_f77_int, pn_f77_int, pn_f77_int, const void *, const void *,     \
     pn_f77_int, const void *, pn_f77_int, const void *, void *, pn_f77_int, size_t, size_t))      \
  X(trsm, trsm,                                                                                    \
    (pn_f77_text, pn_f77_text, pn_f77_text, pn_f77_text, pn_f77_int, pn_f77_int, const void *,     \
     const void *, pn_f77_int, void *, pn_f77_int, size_t, size_t, size_t, size_t))                \
  X(potrf, potrf, (pn_f77_text, pn_f77_int, void *, pn_f77_int, int *, size_t))                    \
  X(getrf, getrf, (pn_f77_int, pn_f77_int, void *, pn_f77_int, int *, int *))                      \
  X(geqrf, geqrf, (pn_f77_int, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int, int *)) \
  X(orgqr, ungqr,                                                                                  \
    (pn_f77_int, pn_f77_int, pn_f77_int, void *, pn_f77_int, const void *, void *, pn_f77_int,     \
     int *))                                                                                       \
  X(ormqr, unmqr,                                                                                  \
    (pn_f77_text, pn_f77_text, pn_f77_int, pn_f77_int, pn_f77_int, void *, pn_f77_int,             \
     const void *, void *, pn_f77_int, void *, pn_f77_int, int *, size_t, size_t))                 \
  X(gehrd, gehrd,                                                                                  \
    (pn_f77_int, pn_f77_int, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int, int *))   \
  X(sytrd, hetrd,                                                                                  \
    (pn_f77_text, pn_f77_int, void *, pn_f77_int, void *, void *, void *, void *, pn_f77_int,      \
     int *, size_t))                                                                               \
  X(gtsv, gtsv, (pn_f77_int, pn_f77_int, void *, void *, void *, void *, pn_f77_int, int *))       \
  X(gbsv, gbsv,                                                                                    \
    (pn_f77_int, pn_f77_int, pn_f77_int, pn_f77_int, void *, pn_f77_int, int *, void *,            \
     pn_f77_int, int *))

// These differ between real and complex types. Entries go by whether the precision is double.
#define PN_LAPACK_FOR_REAL_TYPES(X)                                                                \
  X(geqp3, (pn_f77_int, pn_f77_int, void *, pn_f77_int, int *, void *, void *, pn_f77_int, int *)) \
  X(syevd, (pn_f77_text, pn_f77_text, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int,  \
            int *, pn_f77_int, int *, size_t, size_t))                                             \
  X(gesdd, (pn_f77_text, pn_f77_int, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int,   \
            void *, pn_f77_int, void *, pn_f77_int, int *, int *, size_t))                         \
  X(geev, (pn_f77_text, pn_f77_text, pn_f77_int, void *, pn_f77_int, void *, void *, void *,       \
           pn_f77_int, void *, pn_f77_int, void *, pn_f77_int, int *, size_t, size_t))             \
  X(gees, (pn_f77_text, pn_f77_text, void *, pn_f77_int, void *, pn_f77_int, int *, void *,        \
           void *, void *, pn_f77_int, void *, pn_f77_int, int *, int *, size_t, size_t))

#define PN_LAPACK_FOR_COMPLEX_TYPES(X)                                                             \
  X(geqp3, (pn_f77_int, pn_f77_int, void *, pn_f77_int, int *, void *, void *, pn_f77_int, void *, \
            int *))                                                                                \
  X(heevd, (pn_f77_text, pn_f77_text, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int,  \
            void *, pn_f77_int, int *, pn_f77_int, int *, size_t, size_t))                         \
  X(gesdd, (pn_f77_text, pn_f77_int, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int,   \
            void *, pn_f77_int, void *, pn_f77_int, void *, int *, int *, size_t))                 \
  X(geev, (pn_f77_text, pn_f77_text, pn_f77_int, void *, pn_f77_int, void *, void *, pn_f77_int,   \
           void *, pn_f77_int, void *, pn_f77_int, void *, int *, size_t, size_t))                 \
  X(gees, (pn_f77_text, pn_f77_text, void *, pn_f77_int, void *, pn_f77_int, int *, void *,        \
           void *, pn_f77_int, void *, pn_f77_int, void *, int *, int *, size_t, size_t))

#define PN_LAPACK_FOUR(name, complex_name, parameters) void(*name[4]) parameters;
#define PN_LAPACK_TWO(name, parameters) void(*name[2]) parameters;

typedef struct {
  PN_LAPACK_FOR_ALL_TYPES(PN_LAPACK_FOUR)
  struct {
    PN_LAPACK_FOR_REAL_TYPES(PN_LAPACK_TWO)
  } for_real;
  struct {
    PN_LAPACK_FOR_COMPLEX_TYPES(PN_LAPACK_TWO)
  } for_complex;
  int (*thread_count)(void); // These two are NULL unless the library is OpenBLAS.
  void (*set_thread_count)(int);
} pn_lapack_table;

extern pn_lapack_table pn_lapack;

// Fills `pn_lapack` from SciPy's build of OpenBLAS, or else from the system's BLAS and LAPACK.
pn_status pn_open_openblas(void);
void pn_describe_openblas(pn_text *out); // Prints its file, or raises.

// Between these, OpenBLAS runs each call on its caller's thread. Its own threads spin while they
// wait, which would starve Pinion's. Other users of the library get their setting back afterwards.
void pn_begin_serial_blas(void);
void pn_end_serial_blas(void);
