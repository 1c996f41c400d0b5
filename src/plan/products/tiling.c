// The time of a tiled product, and the search for its best tiling.
#include <math.h>

#include "base/numbers.h"
#include "model/model.h"
#include "plan/matmul.h"

enum {
  VECTOR_BYTES = 16,
  MOST_THREADS = 512,
  MOST_BLOCK_ROWS = 128,
  MOST_STEP = 256,
  MOST_FETCHES = 24,      // By one thread in one step.
  MOST_FETCHED_WORDS = 64 // Likewise.
};

static const double cycles_per_fetch = 70; // For one wave to issue it and stage its elements.

bool pn_uses_matrix_units(const pn_target *target, pn_dtype dtype, pn_precision precision) {
  return pn_units_take(target, dtype, precision == PN_PRECISION_HIGHEST);
}

int pn_fetch_width(const pn_matmul_problem *problem, int side) {
  return (int)pn_gcd(VECTOR_BYTES / pn_dtype_bytes(problem->dtype),
                     problem->depth_minor[side] ? problem->depth : problem->rows[side]);
}

// What one wave does in one step.
typedef struct {
  double fetches, fetched_words; // Of each thread.
  double instructions;
  double unit_cycles;   // Of its quarter of a processor's arithmetic.
  double shared_cycles; // Of the whole processor's shared memory.
} step_work;

static step_work work_of_step(const pn_target *target, const pn_matmul_problem *problem,
                              const pn_tiling *tiling, double threads) {
  step_work work = {0};
  double bytes = pn_dtype_bytes(problem->dtype), reads = 0, wave = target->wave_size;
  bool loads_matrices = target->compute_capability > 0;
  for (int side = 0; side < 2; side++) {
    double elements = tiling->block_rows[side] * tiling->step / threads;
    work.fetches += ceil(elements / pn_fetch_width(problem, side));
    work.fetched_words += elements * bytes / 4;
    double read_bytes = tiling->wave_rows[side] * tiling->step * bytes;
    if (problem->on_matrix_units) {
      bool by_items = !problem->depth_minor[side] && (bytes == 4 || !loads_matrices);
      reads += read_bytes / (by_items ? bytes * wave : 512);
      work.shared_cycles += read_bytes / 128;
    } else {
      double vectors = read_bytes / pn_fma_lanes(target, side) / VECTOR_BYTES;
      reads += vectors;
      work.shared_cycles += 2 * vectors;
    }
  }
  double terms = (double)tiling->wave_rows[0] * tiling->wave_rows[1] * tiling->step;
  double lanes = pn_lanes_for(target, problem->dtype);
  work.instructions = reads + 4 * work.fetches + 20;
  if (problem->on_matrix_units) {
    lanes = 0.6 * target->matrix_flops / (target->processors * target->clock_hz * bytes);
    work.instructions += terms * bytes / 4096 + (bytes == 4 ? 2 * work.fetched_words : 0);
  } else {
    work.instructions += terms / wave;
  }
  work.unit_cycles = 4 * terms / lanes;
  work.shared_cycles += 2 * work.fetched_words;
  return work;
}

static double tiled_time(const pn_target *target, const pn_matmul_problem *problem,
                         const pn_tiling *tiling) {
  double waves = pn_tiling_waves(tiling, 0) * pn_tiling_waves(tiling, 1);
  double threads = waves * target->wave_size;
  step_work work = work_of_step(target, problem, tiling, threads);
  double bytes = pn_dtype_bytes(problem->dtype), sum_bytes = fmax(bytes, 4);
  double steps = (double)pn_ceil_div(tiling->split_depth, tiling->step);
  double sums = (double)tiling->wave_rows[0] * tiling->wave_rows[1] / target->wave_size;
  double registers = sums * sum_bytes / 4 * 1.5 + work.fetched_words + 2 * work.fetches + 32;
  double shared_bytes = fmin(steps, 2) * 1.2 * 4 * work.fetched_words * threads;
  double resident = floor(fmin(target->processor_registers / (registers * threads),
                               (double)target->processor_shared_bytes / (shared_bytes + 1024)));
  resident = fmin(resident, target->processor_blocks);
  if (work.fetches > MOST_FETCHES || work.fetched_words > MOST_FETCHED_WORDS || registers > 240 ||
      resident < 1 || shared_bytes > (double)target->block_shared_bytes) {
    return INFINITY;
  }

  double m = (double)problem->rows[0], n = (double)problem->rows[1];
  double copies = (double)(problem->batch * tiling->splits), depth = (double)tiling->split_depth;
  double blocks = copies * ceil(m / tiling->block_rows[0]) * ceil(n / tiling->block_rows[1]);
  if (blocks > INT32_MAX / 2) return INFINITY;
  double on_busiest = ceil(blocks / target->processors), rounds = ceil(on_busiest / resident);
  double tile_m = fmin(m, tiling->block_rows[0]), tile_n = fmin(n, tiling->block_rows[1]);
  double distinct = copies * ((m + n) * depth * bytes + m * n * sum_bytes);
  bool in_cache = distinct < (double)target->cache_bytes / 2;
  double cycle = 1 / target->clock_hz;
  double latency = in_cache ? target->cache_latency : target->memory_latency;

  double alone = fmax(work.instructions, work.unit_cycles);
  double arithmetic = steps * cycle *
                      pn_blend(ceil(on_busiest * waves / 4) * 1.3 * alone,
                               0.4 * on_busiest * waves * work.shared_cycles);
  double byte_seconds =
      fmax(on_busiest * cycle / 48, blocks / target->cache_bandwidth); // For a byte in each block.
  double fetching = (tile_m + tile_n) * depth * bytes * byte_seconds;
  double storing = tile_m * tile_n * sum_bytes * byte_seconds;
  // A step's barrier waits for the slowest of all its loads.
  double waiting = rounds * (latency + (steps - 1) * (latency + 2 * target->memory_latency) +
                             steps * work.fetches * cycles_per_fetch * cycle);
  double seconds = pn_blend(pn_blend(arithmetic, fetching), waiting) +
                   (storing + fetching / steps) / fmin(on_busiest, 2);
  if (!in_cache) seconds = pn_blend(seconds, distinct / target->memory_bandwidth);
  if (tiling->splits > 1) {
    seconds += target->launch_seconds / 2 + copies * m * n * sum_bytes / target->cache_bandwidth;
  }
  return pn_empty_kernel_time(target) + seconds * (problem->on_matrix_units ? 1 : 1.05);
}

double pn_nested_time(const pn_target *target, const pn_matmul *outer, const pn_nest *nest) {
  const pn_tiling *tiling = &nest->tiling;
  const pn_matmul_problem *inner = &nest->inner->matmul->problem;
  double waves = pn_tiling_waves(tiling, 0) * pn_tiling_waves(tiling, 1);
  step_work work = work_of_step(target, inner, tiling, waves * target->wave_size);
  int64_t blocks =
      outer->problem.batch * pn_ceil_div(inner->rows[nest->fixed], tiling->block_rows[nest->fixed]);
  double rounds = ceil((double)pn_ceil_div(blocks, target->processors) * waves / 4);
  return (double)pn_ceil_div(outer->problem.depth, outer->tiling.step) *
         (rounds * 1.3 * fmax(work.instructions, work.unit_cycles) / target->clock_hz +
          target->cache_latency);
}

typedef struct {
  const pn_target *target;
  const pn_matmul_problem *problem;
  bool may_split;
  pn_tiling best;
} search;

static void try_steps(search *s, pn_tiling tiling, int64_t splits) {
  pn_matmul_problem part = *s->problem;
  int bytes = pn_dtype_bytes(part.dtype);
  if (splits > 1) part.depth = pn_round_up(pn_ceil_div(part.depth, splits), VECTOR_BYTES / bytes);
  tiling.split_depth = part.depth;
  tiling.splits = pn_ceil_div(s->problem->depth, part.depth);
  for (tiling.step = bytes == 2 ? 16 : 8; tiling.step <= MOST_STEP; tiling.step *= 2) {
    tiling.seconds = tiled_time(s->target, &part, &tiling);
    if (tiling.seconds < s->best.seconds) s->best = tiling;
    if (tiling.step >= part.depth) break;
  }
}

// Splitting serves to give each processor a block or two.
static void try_splits(search *s, pn_tiling tiling) {
  const int64_t least_depth = 32;
  if (pn_tiling_waves(&tiling, 0) * pn_tiling_waves(&tiling, 1) * s->target->wave_size >
      pn_min(MOST_THREADS, s->target->block_threads))
    return;
  try_steps(s, tiling, 1);
  int64_t tiles = s->problem->batch;
  for (int side = 0; side < 2; side++) {
    tiles *= pn_ceil_div(s->problem->rows[side], tiling.block_rows[side]);
  }
  for (int halves = 1; halves <= 8 && s->may_split; halves *= 2) {
    int64_t splits =
        pn_min(halves * s->target->processors / 2 / tiles, s->problem->depth / least_depth);
    if (splits > 1) try_steps(s, tiling, (int64_t)1 << pn_floor_log2(splits));
  }
}

static void try_rows(search *s, pn_tiling tiling, int side) {
  int most = (int)pn_clamp(pn_ceil_power_of_two(s->problem->rows[side]), 16, MOST_BLOCK_ROWS);
  int most_in_wave = s->problem->on_matrix_units ? 64 : 8 * pn_fma_lanes(s->target, side);
  for (int block = 16; block <= most; block *= 2) {
    for (int wave = (int)pn_max(16, block / 4); wave <= pn_min(block, most_in_wave); wave *= 2) {
      tiling.block_rows[side] = block;
      tiling.wave_rows[side] = wave;
      if (side) {
        try_splits(s, tiling);
      } else {
        try_rows(s, tiling, 1);
      }
    }
  }
}

pn_tiling pn_choose_tiling(const pn_target *target, const pn_matmul_problem *problem,
                           bool may_split) {
  search s = {target, problem, may_split, {.seconds = INFINITY}};
  bool is_plain = problem->dtype == PN_F32 || problem->dtype == PN_F64;
  bool is_half = pn_is_half(problem->dtype);
  if (pn_is_gpu(target) && (is_plain || (is_half && problem->on_matrix_units))) {
    try_rows(&s, s.best, 0);
  }
  return s.best;
}
