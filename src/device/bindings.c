#include "device/bindings.h"

#include <inttypes.h>

#include "base/numbers.h"

const void *pn_blas_scalar(pn_dtype dtype, int number) {
  _Alignas(16) static const float singles[3][2] = {{-1, 0}, {0, 0}, {1, 0}};
  _Alignas(16) static const double doubles[3][2] = {{-1, 0}, {0, 0}, {1, 0}};
  return pn_real_dtype(dtype) == PN_F64 ? (const void *)doubles[number + 1] : singles[number + 1];
}

pn_solver_arrays pn_solver_arrays_of(const pn_routine *routine, const pn_routine_call *call) {
  pn_solver_arrays arrays = {.signature = pn_solver_signature(routine)};
  const pn_signature *signature = &arrays.signature;
  for (int i = 0, result = 0; i < signature->count; i++) {
    bool is_result = pn_is_solver_result(signature, i);
    arrays.arrays[i] = (void *)(is_result ? call->results[result++] : call->operands[i]);
  }
  return arrays;
}

void pn_solver_arrays_advance(pn_solver_arrays *arrays, int64_t count) {
  for (int i = 0; i < arrays->signature.count; i++) {
    arrays->arrays[i] =
        (char *)arrays->arrays[i] + count * pn_solver_array_bytes(arrays->signature.arrays[i]);
  }
}

pn_gemm_arrays pn_gemm_arrays_from(const pn_routine *routine, const pn_routine_call *call,
                                   int64_t first) {
  const pn_gemm *gemm = &routine->gemm;
  pn_dtype result = (pn_dtype)gemm->result_dtype;
  int64_t input_step = first * pn_dtype_bytes((pn_dtype)routine->dtype);
  int64_t c_offset = first * pn_dtype_bytes(result) * gemm->c.batch;
  pn_pointer addend = gemm->has_addend ? call->operands[2] : call->results[0];
  return (pn_gemm_arrays){.alpha = pn_blas_scalar(result, gemm->subtracts ? -1 : 1),
                          .beta = pn_blas_scalar(result, (int)gemm->has_addend),
                          .a = (char *)call->operands[0] + input_step * gemm->a.batch,
                          .b = (char *)call->operands[1] + input_step * gemm->b.batch,
                          .addend = (char *)addend + c_offset,
                          .c = (char *)call->results[0] + c_offset};
}

pn_status pn_check_solver_sizes(const pn_solver_problem *problem) {
  if (pn_max(pn_max(problem->m, problem->n), problem->k) < INT32_MAX) return NULL;
  return pn_fail(PN_UNIMPLEMENTED,
                 "a matrix of %" PRId64 " by %" PRId64 " is too large for the solver libraries",
                 problem->m, problem->n);
}
