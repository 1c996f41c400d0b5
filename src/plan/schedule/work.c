// Counts what a fusion does under a schedule, for the model.
#include <math.h>

#include "base/numbers.h"
#include "plan/cpu/cpu.h"

enum {
  BASE_REGISTERS = 20,
  MOST_LOADS_IN_FLIGHT = 64, // The assembler gives up more of them before it spills,
  MOST_DEFERRED_LOADS = 256, // though past this many it has been seen to keep them all.
  FIRST_LEVEL_BYTES = 128 << 10,
  MOST_CODE = 60000,
  CACHED_INSTRUCTIONS = 2048,
  LONGEST_SHORT_RUN = 64, // Longer ones fill their cache lines.
};

typedef struct {
  const pn_target *target;
  const pn_fusion *fusion;
  const pn_schedule *schedule;
  pn_kernel_work *work;
  pn_axis slices;
  double waves;                     // In the whole grid.
  double held_registers, most_live; // Between sweeps, and within one.
  // Of the current sweep.
  const pn_kernel_sweep *sweep;
  pn_sweep_axes axes;
  double batches;
} tally;

static int lanes_in_wave(const tally *t, const pn_axis *axis) {
  return (int)pn_clamp(t->target->wave_size / axis->spacing, 1, axis->lanes);
}

static double words_of(pn_dtype dtype) { return (double)pn_ceil_div(pn_dtype_bytes(dtype), 4); }

// `count` inner points that are `step` apart, as a side within a run and one from run to run.
typedef struct {
  pn_extent within, across;
} inner_sides;

static inner_sides along_inner(const pn_placed_access *access, int64_t count, int64_t step) {
  if (!access->run || access->run > LONGEST_SHORT_RUN)
    return (inner_sides){{count, step * access->strides[PN_INNER]}, {1, 0}};
  int64_t within = pn_min(count, pn_ceil_div(access->run, step));
  return (inner_sides){
      {within, step * access->strides[PN_INNER]},
      {pn_ceil_div(count, within), pn_ceil_div(step, access->run) * access->run_stride}};
}

// The cost for one batch.
static pn_coalescing coalesce(const tally *t, const pn_sweep_access *use) {
  const pn_placed_access *access = use->access;
  const pn_axis *outer = &t->axes.outer, *inner = &t->axes.inner;
  int64_t by_outer = access->strides[PN_OUTER];
  int64_t by_slice = access->strides[PN_FIRST_FACTOR];
  inner_sides vector = along_inner(access, inner->vector, 1);
  inner_sides depth = along_inner(access, inner->depth, (int64_t)inner->vector * inner->lanes);
  inner_sides lanes = along_inner(access, lanes_in_wave(t, inner), inner->vector);
  // A wave's slices may run over the end of the last factor, into the next row.
  int64_t groups = lanes_in_wave(t, &t->slices);
  int64_t in_row =
      access->flat ? groups : pn_min(groups, t->fusion->regular_slices / t->slices.vector);
  enum { LANE_SIDES = 5 }; // The last ones lie across the wave, and the others within a thread.
  const pn_extent box[] = {
      vector.within,
      vector.across,
      depth.within,
      depth.across,
      {outer->vector, by_outer},
      {t->slices.vector, by_slice},
      {use->task->unrolled, access->strides[PN_UNROLLED]},
      {access->fold_count, access->fold_stride},
      lanes.within,
      lanes.across,
      {lanes_in_wave(t, outer), by_outer * outer->vector},
      {in_row, by_slice * t->slices.vector},
      {(groups + in_row / 2) / in_row, access->row_stride},
  };
  return pn_coalesce(t->target, box, PN_COUNT_OF(box), PN_COUNT_OF(box) - LANE_SIDES,
                     pn_dtype_bytes(access->tensor->dtype), access->alignment);
}

// The chance that a byte has left the cache after `distance` others were touched.
static double miss_rate(const tally *t, double distance) {
  return fmin(distance / (double)t->target->cache_bytes, 1);
}

// What an access to memory takes beyond its distinct bytes. The wave makes it `times` in all.
static void count_misses(tally *t, const pn_sweep_access *use, pn_coalescing cost, double times) {
  const double lost_on_read = 0.28, lost_on_write = 1.46, random_line_bytes = 93;
  const pn_placed_access *access = use->access;
  pn_kernel_work *work = t->work;
  double tensor_bytes = (double)pn_tensor_bytes(access->tensor);
  if (access->looks_up) {
    double asked = times * cost.sector_bytes;
    double repeated = asked + tensor_bytes * expm1(-asked / tensor_bytes);
    double missing = fmax(1 - (double)t->target->cache_bytes / 2 / tensor_bytes, 0);
    work->remissed_bytes += (1 + access->written) * missing *
                            (repeated + times * cost.distinct_lines * random_line_bytes);
    return;
  }
  if (cost.distinct_lines > 1 && tensor_bytes > FIRST_LEVEL_BYTES) {
    work->stray_bytes += times * (cost.distinct_lines * PN_LINE_BYTES - cost.sector_bytes) *
                         (access->written ? lost_on_write : lost_on_read);
  }
  bool extra_pass = use->local ? !access->written || !use->local->exported : use->again;
  if (!extra_pass) return;
  double slices_at_once =
      (double)t->target->processors * t->target->processor_threads / 2 / t->schedule->lanes;
  double distance = t->fusion->memory_bytes * fmin(slices_at_once / (double)t->fusion->slices, 1);
  work->remissed_bytes += tensor_bytes * miss_rate(t, access->written ? tensor_bytes : distance);
}

// Returns how many waits for memory it adds to a batch.
static double count_global_access(tally *t, const pn_sweep_access *use, pn_coalescing cost,
                                  double runs) {
  const pn_placed_access *access = use->access;
  const pn_task *task = use->task->task;
  pn_kernel_work *work = t->work;
  double tensor_bytes = (double)pn_tensor_bytes(access->tensor), times = runs * t->waves;
  // Reads that share a line meet in the first-level cache, but every write goes through by itself.
  if (use->nearby && !access->written) times = 0;
  bool resident = !access->written && tensor_bytes <= FIRST_LEVEL_BYTES;
  if (resident) {
    times = fmin(times, tensor_bytes / cost.sector_bytes *
                            fmin((double)work->blocks, t->target->processors));
  }
  count_misses(t, use, cost, times);
  if (!access->written) {
    work->read_bytes += times * cost.sector_bytes * (use->revisits ? 0.5 : 1);
    work->read_requests += times * cost.distinct_lines;
  } else if (task->kind == PN_TASK_UPDATE &&
             pn_update_mode_of(task->node, t->target) == PN_UPDATE_ATOMICALLY) {
    work->atomic_sectors += times * cost.sector_touches;
    work->contention += times * cost.sector_touches / ceil(tensor_bytes / PN_LINE_BYTES);
  } else {
    work->written_bytes += times * cost.sector_touches * t->target->sector_bytes;
    work->write_requests += times * cost.lines;
  }
  if (access->written) return 0;
  return resident ? 0.2 + 0.8 / fmax(t->batches, 1) + access->looks_up : 1 + access->looks_up;
}

static void count_accesses(tally *t) {
  pn_kernel_work *work = t->work;
  bool unrolled = t->axes.inner.batches == 1 && t->axes.outer.batches == 1;
  double rounds = 0, live = 0, shares = 0;
  PN_EACH (use, t->sweep->accesses) {
    const pn_local *local = use->local;
    bool written = use->access->written;
    pn_local_home reach = pn_reach_of(t->target, t->fusion, use, t->schedule);
    if (reach == PN_HOME_REGISTERS) continue;
    pn_coalescing cost = coalesce(t, use);
    double words = cost.elements * words_of(use->access->tensor->dtype);
    if (use->again && unrolled && !local) {
      t->held_registers += t->sweep->inner > 1 ? words : 0;
      continue;
    }
    double runs =
        written && use->task->folding ? t->batches / (double)t->axes.inner.batches : t->batches;
    double instructions = cost.instructions * (3 + use->access->digits);
    work->instructions += runs * instructions;
    work->code_instructions += instructions;
    work->lines += runs * cost.lines;
    live += written ? 0 : cost.elements * pn_dtype_bytes(use->access->tensor->dtype) / 4;
    shares = fmax(shares, local && !written && t->schedule->lanes > 1);
    if (reach == PN_HOME_GLOBAL) rounds = fmax(rounds, count_global_access(t, use, cost, runs));
  }
  work->load_rounds += t->batches * rounds * fmax(1, live / MOST_LOADS_IN_FLIGHT);
  work->barriers +=
      shares * 2 * t->batches / (double)(t->axes.inner.batches * t->axes.outer.batches);
  t->most_live =
      fmax(t->most_live, live > MOST_DEFERRED_LOADS ? live : fmin(live, MOST_LOADS_IN_FLIGHT));
}

// Combines `values` accumulators of each thread along an axis, `runs` times.
static void count_combining(tally *t, const pn_task *task, const pn_axis *axis, double values,
                            double runs) {
  if (axis->lanes == 1) return;
  int in_wave = lanes_in_wave(t, axis), waves = axis->lanes / in_wave;
  double steps =
      pn_ceil_log2(in_wave) +
      (waves == 1 ? 0 : 2 + (double)waves / in_wave + pn_ceil_log2(pn_min(waves, in_wave)));
  double each =
      2 * task->write_count + pn_region_instructions(t->target, task->node->regions.at[0]);
  t->work->instructions += runs * values * steps * each;
  t->work->code_instructions += values * steps * each;
  t->work->lines += runs * values * steps * task->write_count;
  t->work->barriers += runs * (steps / 2 + (waves > 1));
  for (int i = 0; waves > 1 && i < task->write_count; i++) {
    t->work->shared_bytes += (int64_t)values * (t->schedule->threads / in_wave) *
                             pn_max(4, pn_dtype_bytes(pn_task_output(task, i)->dtype));
  }
}

static bool count_folding(tally *t, const pn_placed_task *placed, double copies) {
  const pn_axis *inner = &t->axes.inner;
  double values = (double)placed->unrolled;
  if (placed->folding == PN_FOLDS_WITHIN_SLICE) {
    values *= copies * t->axes.outer.vector;
    count_combining(t, placed->task, inner, values, t->batches / (double)inner->batches);
    t->most_live = fmax(t->most_live, values * placed->task->write_count);
    return true;
  }
  if (placed->folding == PN_FOLDS_SLICES) {
    if (inner->batches > 1 || inner->extent % inner->vector) return false;
    values *= inner->depth * inner->vector;
  } else {
    count_combining(t, placed->task, inner, values, 1);
  }
  count_combining(t, placed->task, &t->slices, values, 1);
  t->held_registers += values * placed->task->write_count;
  return true;
}

static bool count_sweep(tally *t, const pn_kernel_sweep *sweep) {
  const double loop_instructions = 4;
  pn_kernel_work *work = t->work;
  t->sweep = sweep;
  t->axes = pn_axes_of(t->target, sweep, t->schedule);
  const pn_axis *inner = &t->axes.inner;
  t->batches = sweep->trips * (double)t->slices.batches * (double)t->axes.outer.batches *
               (double)inner->batches;
  work->instructions += inner->batches > 1 ? t->batches * loop_instructions : 0;
  for (int along = 0; along < PN_ALONG_SETS; along++) {
    double instructions = sweep->instructions[along];
    if (along & PN_ALONG_OUTER) instructions *= t->axes.outer.vector;
    if (along & PN_ALONG_INNER) instructions *= inner->depth * inner->vector;
    if (along & PN_ALONG_SLICES) instructions *= t->slices.vector;
    work->instructions += t->batches * instructions;
    work->code_instructions += instructions;
  }
  PN_EACH (placed, sweep->tasks) {
    if ((*placed)->folding && !count_folding(t, *placed, (*placed)->uniform ? 1 : t->slices.vector))
      return false;
  }
  count_accesses(t);
  return true;
}

static bool count_local(tally *t, const pn_local *local) {
  const pn_schedule *schedule = t->schedule;
  switch (pn_home_of(t->target, t->fusion, local, schedule)) {
  case PN_HOME_GLOBAL:
    // Every slice, or every block of one, would write its own copy to the same place.
    return !local->size || !local->read ||
           (pn_ints_find(local->strides, 0) < 0 && schedule->splits == 1);
  case PN_HOME_SHARED:
    t->work->shared_bytes += pn_round_up(local->size * pn_dtype_bytes(local->tensor->dtype), 16) *
                             t->slices.lanes * (local->writer->uniform ? 1 : t->slices.vector);
    return true;
  case PN_HOME_REGISTERS:
    if (local->read && (local->rewritten || (!local->one_sweep && local->run < local->size))) {
      t->held_registers += (double)pn_max(local->run, local->size / schedule->lanes) *
                           t->slices.vector * words_of(local->tensor->dtype);
    }
  }
  return true;
}

static bool suits(const pn_target *target, const pn_fusion *fusion, const pn_schedule *schedule) {
  int lanes = schedule->lanes, threads = schedule->threads;
  if (lanes < 1 || lanes > threads || threads > target->block_threads) return false;
  if (schedule->slice_vector < 1 || schedule->vector < 1 || schedule->unroll < 1) return false;
  if (schedule->batches < 1 || schedule->splits < 1) return false;
  if (fusion->regular_slices % schedule->slice_vector) return false;
  if (schedule->splits > 1 && (!fusion->splittable || schedule->splits > fusion->widest))
    return false;
  int64_t blocks = pn_block_count(fusion, schedule);
  if (blocks > INT32_MAX) return false;
  if (fusion->serial) return threads == 1 && blocks == schedule->splits;
  if (threads < target->wave_size) return false;
  if (!pn_is_gpu(target)) return true;
  // Barriers and shuffles must not tie together slices that go their own ways.
  bool is_wave = lanes == target->wave_size && pn_has_waves(target);
  return !fusion->diverges || (schedule->slice_vector == 1 && !schedule->slices_minor &&
                               (lanes == 1 || is_wave || lanes == threads));
}

bool pn_describe_work(const pn_target *target, const pn_fusion *fusion, const pn_schedule *schedule,
                      pn_kernel_work *work) {
  const double setup_instructions = 12;
  if (!suits(target, fusion, schedule)) return false;
  *work = (pn_kernel_work){.blocks = pn_block_count(fusion, schedule),
                           .threads = schedule->threads,
                           .admits_next = schedule->any_size,
                           .instructions = setup_instructions,
                           .memory_bytes = fusion->memory_bytes,
                           .cold_bytes = fusion->cold_bytes};
  tally t = {target,
             fusion,
             schedule,
             work,
             pn_slice_axis(fusion, schedule),
             .waves = (double)work->blocks * (double)pn_ceil_div(work->threads, target->wave_size)};
  if (schedule->batches > 1 && t.slices.lanes * (schedule->batches - 1) >= fusion->slices)
    return false;
  PN_EACH (local, fusion->locals) {
    if (!count_local(&t, *local)) return false;
  }
  if (!pn_is_gpu(target)) return pn_describe_cpu_work(target, fusion, schedule, work);
  int digits = fusion->regular_slices == fusion->slices ? 0 : fusion->factors.count - 1;
  work->instructions += (double)schedule->batches * (2 + 3 * digits);
  PN_EACH (sweep, fusion->sweeps) {
    if (!count_sweep(&t, sweep)) return false;
  }
  if (schedule->any_size) work->instructions *= 1.85; // It divides by its sizes.
  // So long a loop body misses the instruction cache, and tends to spill.
  if (schedule->batches > 1 && work->code_instructions > CACHED_INSTRUCTIONS)
    work->instructions *= 1.2;
  work->registers = BASE_REGISTERS + t.held_registers + t.most_live;
  return work->code_instructions <= MOST_CODE || fusion->tasks.count == 1;
}
