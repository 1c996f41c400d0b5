// The time of library calls. The constants are fitted to NVIDIA's libraries on an H200.
#include <math.h>

#include "base/numbers.h"
#include "model/model.h"
#include "target/units.h"

// The kernels that a library has for one kind of product.
typedef struct {
  double speed;         // Against the target's large bf16 product, or its plain f32 peak.
  double fetched_bytes; // By one processor in a cycle.
  double call_seconds;
  double split_seconds; // To add up the partial results, if it splits the depth.
  int most_splits;
} kernel_family;

typedef struct {
  double batch, m, n, k, element_bytes;
  double flops; // The rate that `speed` is a share of.
} product;

// As pn_blend, for activities that overlap more nearly in full.
static double overlap(double a, double b) { return cbrt(a * a * a + b * b * b); }

static double plain_flops(const pn_target *target, pn_dtype dtype) {
  return 2 * target->processors * target->clock_hz * pn_lanes_for(target, dtype);
}

// A processor takes one tile at a time and walks its depth. The library is trusted to pick the best
// tile and number of splits. Having more shapes than these, it loses half as much to a partial
// wave.
static double tiled_time(const pn_target *target, const kernel_family *family, product p) {
  static const double tiles[][2] = {{256, 128}, {128, 256}, {128, 128},
                                    {128, 64},  {64, 128},  {64, 64}};
  const double step_bytes = 128, stored_bytes = 25, tile_cycles = 400;
  double flops = family->speed * p.flops / (target->processors * target->clock_hz), best = INFINITY;
  for (int t = 0; t < PN_COUNT_OF(tiles); t++) {
    double m = tiles[t][0], n = tiles[t][1], step = step_bytes / p.element_bytes;
    for (int splits = 1; splits <= family->most_splits; splits *= 2) {
      double k = ceil(p.k / splits / step) * step;
      double waves = p.batch * ceil(p.m / m) * ceil(p.n / n) * splits / target->processors;
      double cycles =
          overlap(2 * m * n * k / flops, (m + n) * k * p.element_bytes / family->fetched_bytes) +
          tile_cycles + m * n * p.element_bytes / stored_bytes;
      double seconds = (ceil(waves) + fmax(waves, 1)) / 2 * cycles / target->clock_hz;
      if (splits > 1) {
        seconds +=
            family->split_seconds + 4 * p.batch * p.m * p.n * splits / target->cache_bandwidth;
      }
      best = fmin(best, seconds);
      if (waves > 2) break;
    }
  }
  return best;
}

// A library's loads run well ahead of its arithmetic, so memory counts for less than it would.
static pn_estimate with_data(const pn_target *target, double call, double tiles, double bytes,
                             pn_traffic traffic) {
  const double hidden = 1.2, most_memory_rate = 1.03;
  double memory = (traffic.read + traffic.written) / target->memory_bandwidth;
  double cache = bytes / target->cache_bandwidth;
  double seconds = pn_blend(tiles, fmax(memory / hidden, cache));
  return (pn_estimate){call + fmax(seconds, memory / most_memory_rate),
                       pn_largest_limit(1.5 * memory, 1.2 * cache, tiles, call)};
}

// Strides of 0 stand for a layout that is yet to be chosen, and will be aligned.
static const kernel_family *gemm_family(pn_dtype dtype, const pn_gemm *gemm, bool on_matrix_units) {
  static const kernel_family plain = {0.686, 49, 5.5e-6, 11.5e-6, 16};
  static const kernel_family half = {1.17, 70, 1.97e-6, 2.9e-6, 128};
  static const kernel_family unaligned = {0.204, 11.3, 1.4e-6, 9.2e-6, 16};
  // TF32 units read along the depth. By how many of the operands lie that way:
  static const kernel_family tf32[] = {{0.345, 31.5, 2.76e-6, 13.4e-6, 16},
                                       {0.486, 55.7, 5.24e-6, 12e-6, 16},
                                       {0.6, 64.6, 4.34e-6, 6.8e-6, 16}};
  if (!on_matrix_units) return &plain;
  int64_t leading =
      pn_gcd(pn_max(gemm->a.row, gemm->a.column), pn_max(gemm->b.row, gemm->b.column));
  if (pn_gcd(leading, gemm->c.row) * pn_dtype_bytes(dtype) % 16) return &unaligned;
  if (pn_dtype_bytes(dtype) <= 2) return &half;
  return &tf32[leading ? (gemm->a.column == 1) + (gemm->b.row == 1) : 1];
}

static pn_estimate gemm_time(const pn_target *target, const pn_routine *routine,
                             pn_traffic traffic) {
  const pn_gemm *gemm = &routine->gemm;
  pn_dtype dtype = (pn_dtype)routine->dtype;
  bool on_matrix_units = pn_units_take(target, dtype, gemm->precision == PN_PRECISION_HIGHEST);
  kernel_family family = *gemm_family(dtype, gemm, on_matrix_units);
  if (gemm->batch > 1) family.most_splits = 1; // A batch has its depth walked whole.
  product p = {
      (double)gemm->batch,   (double)gemm->m,
      (double)gemm->n,       (double)gemm->k,
      pn_dtype_bytes(dtype), on_matrix_units ? target->matrix_flops : plain_flops(target, dtype)};
  return with_data(target, family.call_seconds, tiled_time(target, &family, p),
                   pn_routine_bytes(routine), traffic);
}

// Features are fetched 128 bytes at a time, unless there are very few.
static double padded_features(int64_t features, int element_bytes) {
  int64_t bytes = features * element_bytes;
  return (double)pn_round_up(bytes, bytes <= 16 ? 16 : 128) / element_bytes;
}

// Each of the three is a product whose operands are gathered on the way.
static pn_estimate convolution_time(const pn_target *target, const pn_routine *routine,
                                    pn_traffic traffic) {
  static const kernel_family families[][3] = {
      // For the input, the filter and the output; in 16 bits, then in TF32.
      {{0.876, 67.6, 10.3e-6, 0, 1}, {0.747, 140, 4.7e-6, 14.3e-6, 128}, {1.05, 72, 5.9e-6, 0, 1}},
      {{0.73, 38.3, 11.8e-6, 0, 1},
       {0.372, 20.6, 5.8e-6, 10.7e-6, 128},
       {0.677, 45, 4.1e-6, 0, 1}}};
  const pn_convolution_problem *c = &routine->convolution;
  int element = pn_dtype_bytes((pn_dtype)routine->dtype);
  double inputs = padded_features(c->inputs / c->groups, element);
  double outputs = padded_features(c->outputs / c->groups, element);
  double window = pn_convolved_points(c, PN_CONVOLVED_FILTER);
  double before = (double)c->batch * pn_convolved_points(c, PN_CONVOLVED_INPUT);
  double after = (double)c->batch * pn_convolved_points(c, PN_CONVOLVED_OUTPUT);
  const double sizes[][3] = {{before, inputs, outputs * window * after / before},
                             {outputs, inputs * window, after},
                             {after, outputs, inputs * window}};
  const double *size = sizes[c->unknown];
  kernel_family family = families[element > 2][c->unknown];
  double flops = target->matrix_flops;
  if (!pn_units_take(target, (pn_dtype)routine->dtype, c->precision == PN_PRECISION_HIGHEST))
    flops = 0.6 * plain_flops(target, PN_F32) / family.speed;
  double tiles = tiled_time(
      target, &family, (product){(double)c->groups, size[0], size[1], size[2], element, flops});
  double bytes = pn_routine_bytes(routine), call = family.call_seconds;
  if (pn_gcd(c->inputs, c->outputs) * element % 16) { // The library copies them into padding.
    call += 4 * target->launch_seconds + 2 * bytes / target->memory_bandwidth;
  }
  // Depthwise convolutions have kernels of their own, which use no tiles.
  if (c->groups > 1)
    tiles = fmin(tiles, 8 * pn_routine_flops(routine) / plain_flops(target, PN_F32));
  return with_data(target, call, tiles, bytes, traffic);
}

// Transforms take a pass for each dimension, two for a long one, and one to unpack a real signal.
static pn_estimate fft_time(const pn_target *target, const pn_routine *routine,
                            pn_traffic traffic) {
  const double pass_seconds = 2.3e-6, share_of_peak = 0.2, longest_in_one_pass = 16384;
  const pn_fft_problem *fft = &routine->fft;
  double passes = 0;
  bool round = true;
  for (int i = 0; i < fft->rank; i++) {
    passes += (double)fft->lengths[i] > longest_in_one_pass ? 2 : 1;
    round &= pn_is_power_of_two(fft->lengths[i]);
  }
  passes += fft->real && (passes > 1 || !round);
  double bytes = pn_routine_bytes(routine), cache = bytes / (1.2 * target->cache_bandwidth);
  double compute = (round ? 1 : 2) * pn_routine_flops(routine) / passes /
                   (share_of_peak * plain_flops(target, pn_real_dtype((pn_dtype)routine->dtype)));
  double first = (traffic.read + traffic.written) / (1.1 * target->memory_bandwidth);
  double later = bytes * fmin(bytes / (double)target->cache_bytes, 1) / target->memory_bandwidth;
  double chip = overlap(cache, compute);
  return (pn_estimate){
      passes * pass_seconds + overlap(first, chip) + (passes - 1) * overlap(later, chip),
      pn_largest_limit(first, cache, compute, pass_seconds)};
}

// A solver works through its columns in turn, and the wait for each outweighs its arithmetic.
typedef struct {
  double call, column; // Microseconds.
  double rows;         // A column this long takes twice the time.
  double share_of_peak;
} column_costs;

// For one matrix after another, then for a batch at once where there is such a kernel.
static const column_costs solver_costs[PN_ROUTINE_KIND_COUNT][2] = {
    [PN_ROUTINE_CHOLESKY] = {{12.3, 0.298, 10800, 0.7}, {6.2, 0.775, INFINITY, 0.053}},
    [PN_ROUTINE_TRIANGULAR_SOLVE] = {{2.7, 0.285, 42000, 0.9}, {3.2, 0.5, INFINITY, 0.22}},
    [PN_ROUTINE_LU] = {{11.1, 1.41, 3620, 0.48}, {17.7, 0.338, 28.5, 0.3}},
    [PN_ROUTINE_QR] = {{12.5, 2.6, 2700, 0.4}, {3, 1, 8, 0.05}},
    [PN_ROUTINE_FORM_Q] = {{39, 0.6, 19000, 0.84}},
    [PN_ROUTINE_EIGH] = {{140, 7.2, 3240, 0.3}, {10, 6, INFINITY, 0.05}},
    [PN_ROUTINE_SVD] = {{24, 24, 7700, 0.3}, {10, 13, INFINITY, 0.05}},
};

static const column_costs generated_solve_costs = {7, 0.06, INFINITY, 0.68};

// Solvers that have not been measured borrow from the most similar.
static pn_routine_kind measured_like(pn_routine_kind kind) {
  switch (kind) {
  case PN_ROUTINE_APPLY_Q: return PN_ROUTINE_FORM_Q;
  case PN_ROUTINE_EIG:
  case PN_ROUTINE_SCHUR: return PN_ROUTINE_SVD;
  case PN_ROUTINE_TRIDIAGONAL_SOLVE: return PN_ROUTINE_TRIANGULAR_SOLVE;
  default: return solver_costs[kind][0].column > 0 ? kind : PN_ROUTINE_QR;
  }
}

// Each column takes a chain of shuffles and a division, and LU's a search for its pivot too.
static pn_estimate wave_solver_time(const pn_target *target, const pn_routine *routine,
                                    pn_traffic traffic) {
  const double shuffled_lanes = 24; // By one processor in a cycle, between its other instructions.
  const pn_solver_problem *p = &routine->solver;
  bool solves = routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE,
       pivots = routine->kind == PN_ROUTINE_LU;
  int64_t rows = solves ? pn_solver_order(routine) : p->m;
  double columns = (double)(solves ? rows : pn_min(p->m, p->n));
  double shuffles = solves ? (double)(p->m * p->n) : columns * ((double)p->n / 2 + 10 * pivots + 2);
  double lanes = (double)(p->batch * pn_ceil_power_of_two(rows));
  double computing = lanes * shuffles * pn_dtype_bytes((pn_dtype)routine->dtype) / 4 /
                     (shuffled_lanes * target->processors * target->clock_hz);
  double column_cycles = solves ? 40 : pivots ? 360 : 170;
  double waiting = target->launch_seconds + 2 * target->cache_latency +
                   columns * column_cycles / target->clock_hz;
  double memory = (traffic.read + traffic.written) / target->memory_bandwidth;
  return (pn_estimate){waiting + pn_blend(memory, computing),
                       pn_largest_limit(memory, 0, computing, waiting)};
}

static pn_estimate solver_time(const pn_target *target, const pn_routine *routine) {
  const int64_t rows_per_batched_matrix = 128;
  const pn_solver_problem *p = &routine->solver;
  pn_routine_kind kind = measured_like((pn_routine_kind)routine->kind);
  int64_t rows = pn_max(p->m, p->n), columns = pn_min(p->m, p->n);
  bool together = p->batch > 1 && rows / p->batch <= rows_per_batched_matrix;
  if (routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE) {
    columns = pn_solver_order(routine);
    together = p->batch > 1;
  }
  if (kind == PN_ROUTINE_EIGH || kind == PN_ROUTINE_SVD) together = rows <= PN_LARGEST_BATCHED_SVD;
  together &= solver_costs[kind][1].column > 0;
  const column_costs *costs = p->block ? &generated_solve_costs : &solver_costs[kind][together];
  double waiting =
      1e-6 * (costs->call + costs->column * (double)columns * (1 + (double)rows / costs->rows));
  waiting *= together || p->block || kind == PN_ROUTINE_EIGH ? 1 : (double)p->batch;
  double computing =
      pn_routine_flops(routine) /
      (costs->share_of_peak * plain_flops(target, pn_real_dtype((pn_dtype)routine->dtype)));
  return (pn_estimate){waiting + computing, pn_largest_limit(0, 0, computing, waiting)};
}

pn_estimate pn_routine_time_given(const pn_target *target, const pn_routine *routine,
                                  pn_traffic traffic) {
  if (!pn_is_gpu(target)) return pn_cpu_routine_time(target, routine);
  switch (routine->kind) {
  case PN_ROUTINE_GEMM: return gemm_time(target, routine, traffic);
  case PN_ROUTINE_CONVOLUTION: return convolution_time(target, routine, traffic);
  case PN_ROUTINE_FFT: return fft_time(target, routine, traffic);
  default:
    return pn_is_wave_solver(routine) ? wave_solver_time(target, routine, traffic)
                                      : solver_time(target, routine);
  }
}

double pn_routine_time(const pn_target *target, const pn_routine *routine) {
  double bytes = pn_routine_bytes(routine);
  pn_traffic traffic = {bytes * fmin(bytes / (double)target->cache_bytes, 1), 0};
  return pn_routine_time_given(target, routine, traffic).seconds;
}

double pn_gemm_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  return pn_routine_time(target,
                         &(pn_routine){.kind = PN_ROUTINE_GEMM, .dtype = dtype, .gemm = *gemm});
}

double pn_reduction_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  if (!pn_is_gpu(target)) return pn_cpu_reduction_time(target, dtype, gemm);
  const double instructions_per_term = pn_is_complex(dtype) ? 10 : 4;
  double terms = (double)gemm->batch * (double)gemm->m * (double)gemm->n * (double)gemm->k;
  double bytes = terms * pn_dtype_bytes(dtype);
  double distinct = bytes / (double)pn_min(gemm->m, gemm->n);
  return pn_empty_kernel_time(target) + (bytes - distinct) / target->cache_bandwidth +
         pn_streaming_time(target, distinct, terms * instructions_per_term);
}
