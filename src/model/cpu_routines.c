// The time of the host's own products and transforms, and of LAPACK's routines.
#include "base/numbers.h"
#include "model/model.h"

// Spreads the cycles over the cores, if there are enough of them.
static double shared_seconds(const pn_target *target, double cycles) {
  const double least_share = 10e3, waking_cycles = 5e3;
  double cores = fmin(floor(cycles / least_share), target->processors);
  return (cores < 2 ? cycles : cycles / cores + waking_cycles) / target->clock_hz;
}

// A tile has an even number of rows, and with one vector of columns it waits for its sums.
static double gemm_cycles(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  const double per_call = 1000, per_problem = 200, per_result = 0.3, per_packed = 0.4,
               per_term = 0.55;
  double lanes = pn_lanes_for(target, dtype), rows = (double)pn_round_up(gemm->m, 2),
         depth = (double)gemm->k;
  double vectors = fmax(ceil((double)gemm->n / lanes), 2), columns = vectors * lanes;
  return per_call + (double)gemm->batch * (per_problem + rows * vectors * depth * per_term +
                                           columns * (depth * per_packed + rows * per_result));
}

pn_estimate pn_cpu_routine_time(const pn_target *target, const pn_routine *routine) {
  pn_dtype dtype = (pn_dtype)routine->dtype;
  double flops_per_cycle =
      (routine->kind == PN_ROUTINE_FFT ? 1 : 0.5) * pn_lanes_for(target, pn_real_dtype(dtype));
  double compute = shared_seconds(target, routine->kind == PN_ROUTINE_GEMM
                                              ? gemm_cycles(target, dtype, &routine->gemm)
                                              : 1000 + pn_routine_flops(routine) / flops_per_cycle);
  double memory = fmax(pn_routine_bytes(routine) - (double)target->cache_bytes / 2, 0) /
                  target->memory_bandwidth;
  return (pn_estimate){target->launch_seconds + pn_blend(memory, compute),
                       pn_largest_limit(memory, 0, compute, 0)};
}

// Lanes lie along the longer side of the result, or else along the depth, and must then be merged.
double pn_cpu_reduction_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  const double merging_cycles = 8, compile_cycles = 600;
  double lanes = pn_lanes_for(target, dtype), depth = (double)gemm->k;
  double each = (double)gemm->n >= lanes ? depth / lanes * (pn_dtype_bytes(dtype) < 4 ? 1.5 : 1)
                                         : fmin(depth, ceil(depth / lanes) + merging_cycles);
  return target->launch_seconds +
         shared_seconds(target, compile_cycles +
                                    (double)gemm->batch * (double)gemm->m * (double)gemm->n * each);
}
