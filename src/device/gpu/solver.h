// What a solver's step is given.
#pragma once

#include "device/gpu/libraries.h"

struct pn_solver_call {
  // The same in every run of a routine.
  pn_library_handles *handles;
  const pn_blas_table *blas;
  const pn_solver_table *solver;
  const pn_sparse_table *sparse;
  const pn_blas_constants *constants;
  pn_solver_method method;
  const pn_solver_problem *problem;
  void *handle;           // Of the method's library.
  void *options, *jacobi; // The solver library's default settings for eigenproblems and for SVDs.
  pn_dtype dtype;
  int type; // Its pn_blas_type.
  int m, n, k;
  int fill, side; // As the vendor's constants.
  int side_size;  // The order of the square matrix on that side.

  // The next `count` problems.
  int count;
  void *const *arrays; // Those of the first, as in pn_solver_arrays.
  int *info;
  void *pointers[2]; // On the device, to each problem's first and second array.

  // While `sizing`, a step only says what it needs: elements of work, bytes after them, and bytes
  // on the host.
  bool sizing;
  int work_size;
  size_t extra_bytes, host_bytes;
  void *work, *extra, *host;
};
