// What the library bindings of every backend share.
#pragma once

#include "device/device.h"

// -1, 0 or 1, as the alpha or beta of a BLAS function for `dtype`.
const void *pn_blas_scalar(pn_dtype dtype, int number);

// The arrays of a solver from one problem of its batch on.
typedef struct {
  pn_signature signature;
  void *arrays[PN_MOST_SOLVER_ARRAYS]; // In the signature's order.
} pn_solver_arrays;

pn_solver_arrays pn_solver_arrays_of(const pn_routine *routine, const pn_routine_call *call);

// Moves on by `count` problems.
void pn_solver_arrays_advance(pn_solver_arrays *arrays, int64_t count);

static inline int *pn_solver_info(const pn_solver_arrays *arrays) {
  return arrays->arrays[arrays->signature.count - 1];
}

// The arguments of a product from one problem of its batch on.
typedef struct {
  const void *alpha, *beta, *a, *b, *addend;
  void *c;
} pn_gemm_arrays;

pn_gemm_arrays pn_gemm_arrays_from(const pn_routine *routine, const pn_routine_call *call,
                                   int64_t first);

// Fails unless the problem's sizes fit the 32-bit integers that the libraries take.
pn_status pn_check_solver_sizes(const pn_solver_problem *problem);
