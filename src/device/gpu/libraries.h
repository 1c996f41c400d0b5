// What the bindings to NVIDIA's and AMD's libraries share.
#pragma once

#include <pthread.h>

#include "device/bindings.h"
#include "device/gpu/fft.h"
#include "device/gpu/solver_abi.h"

typedef enum {
  PN_PRODUCT_LIBRARY,
  PN_BLAS_LIBRARY,
  PN_SOLVER_LIBRARY,
  PN_SPARSE_LIBRARY,
  PN_FFT_LIBRARY,
  PN_CONVOLUTION_LIBRARY,
  PN_LIBRARY_ROLES
} pn_library_role;

enum { PN_LONGEST_BATCH = 1 << 15 }; // A batch may be a dimension of a grid, which ends at 65535.

// A library, and where its table has the functions for its handle. Those that it lacks are NULL.
typedef struct {
  pn_dylib dylib;
  int (**create)(void **);
  int (**destroy)(void *);
  int (**set_stream)(void *, void *);
  const char *(**status_string)(int);
} pn_gpu_library;

#define PN_HANDLE_CALLS(table) \
  .create = &(table).create, .destroy = &(table).destroy, .set_stream = &(table).set_stream

// A device's `libraries`.
typedef struct {
  pn_device *device;
  const struct pn_library_suite *suite;
  void *handles[PN_LIBRARY_ROLES];  // FFTs have none.
  pthread_mutex_t convolution_lock; // Planning and running both use the handle.
  pn_pointer spare;                 // Workspace that no plan provided.
  int64_t spare_bytes;
} pn_library_handles;

// It leaves in `out` what must be destroyed, even when it fails.
typedef pn_status pn_preparer(pn_library_handles *, const pn_routine *, pn_prepared **out);

typedef struct pn_solver_call pn_solver_call;

typedef struct {
  int (*step)(pn_solver_call *); // Solves `count` problems, or sizes their workspace.
  pn_library_role library;
  enum {
    PN_SINGLE,      // One problem a step.
    PN_STRIDED,     // Many, which follow each other in memory.
    PN_BY_POINTERS, // Many, listed in `pointers`. Such a step has no workspace, and never sizes.
  } batching;
} pn_solver_method;

// One vendor's libraries.
typedef struct pn_library_suite {
  pn_gpu_library *libraries; // By role.
  const pn_blas_table *blas;
  const pn_solver_table *solver;
  const pn_sparse_table *sparse;
  const pn_fft_table *fft;
  pn_blas_constants constants;
  pn_preparer *prepare_gemm, *prepare_convolution;
  pn_solver_method (*eigensolver)(const pn_routine *); // Its step is NULL if there is none.
} pn_library_suite;

// The calls of a pn_library_bindings.
pn_status pn_prepare_gpu_routine(const pn_library_suite *suite, pn_device *device,
                                 const pn_routine *routine, pn_prepared **out);
void pn_close_gpu_libraries(pn_device *device);

// Loads the library and makes its handle, on the device's stream, unless that is done.
pn_status pn_open_library(pn_library_handles *handles, pn_library_role role);

// The status for what one of the library's functions returned while it was `doing` something.
pn_status pn_library_status(const pn_library_handles *handles, pn_library_role role, int code,
                            const char *doing);

// Workspace for a routine that is not recordable. It is valid until the next call.
pn_status pn_spare_workspace(pn_library_handles *handles, int64_t bytes, void **out);

pn_preparer pn_prepare_gpu_fft, pn_prepare_gpu_solver, pn_prepare_staged_solver;
