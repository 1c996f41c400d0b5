// What follows from a schedule: the loops of each sweep, and where each value lives.
#include "plan/schedule.h"

#include "base/numbers.h"
#include "plan/cpu/cpu.h"

// A slice's part of a value goes through global memory if it is larger than this.
enum { MOST_SHARED_BYTES = 64 << 10 };

static int group_count(const pn_schedule *schedule) { return schedule->threads / schedule->lanes; }

pn_axis pn_slice_axis(const pn_fusion *fusion, const pn_schedule *schedule) {
  int64_t per_block = schedule->batches * group_count(schedule) * schedule->slice_vector;
  return (pn_axis){.extent = fusion->slices,
                   .parts = pn_ceil_div(fusion->slices, per_block),
                   .batches = schedule->batches,
                   .vector = schedule->slice_vector,
                   .depth = 1,
                   .lanes = group_count(schedule),
                   .spacing = schedule->slices_minor ? 1 : schedule->lanes,
                   .abreast = schedule->slices_minor && schedule->threads == 1
                                  ? pn_vectors_abreast(schedule, schedule->batches, INFINITY, true)
                                  : 0};
}

int64_t pn_block_count(const pn_fusion *fusion, const pn_schedule *schedule) {
  return pn_slice_axis(fusion, schedule).parts * schedule->splits;
}

// Vectors give way to keeping every lane busy, and to an extent short enough to be unrolled.
static pn_axis deal(int64_t extent, int64_t parts, int lanes, int vector, int unroll) {
  bool fits_one_batch = pn_ceil_div(extent, lanes * parts) <= unroll;
  while (vector > 1 && (extent / vector < lanes || (fits_one_batch && extent % vector)))
    vector /= 2;
  int64_t vectors = extent / vector;
  lanes = (int)pn_min(lanes, pn_ceil_power_of_two(vectors));
  int64_t steps = pn_ceil_div(vectors, lanes * parts);
  int64_t batches = pn_max(1, pn_ceil_div(steps, pn_max(1, unroll / vector)));
  int depth = (int)pn_ceil_div(steps, batches);
  return (pn_axis){extent, parts, batches, vector, depth, .lanes = lanes};
}

pn_sweep_axes pn_axes_of(const pn_target *target, const pn_kernel_sweep *sweep,
                         const pn_schedule *schedule) {
  if (!pn_is_gpu(target)) return pn_cpu_axes_of(sweep, schedule);
  int lanes = schedule->lanes, vector = schedule->vector, unroll = schedule->unroll;
  int64_t parts = sweep->whole ? 1 : schedule->splits;
  pn_sweep_axes axes;
  if (schedule->any_size && sweep->inner > 1) {
    axes = (pn_sweep_axes){pn_serial_axis(1), pn_serial_axis(sweep->inner)};
    axes.inner.lanes = axes.outer.spacing = lanes;
    axes.inner.depth = unroll;
    axes.inner.batches = pn_ceil_div(sweep->inner, (int64_t)lanes * unroll);
    return axes;
  }
  if (sweep->outer_minor) {
    int outer_vector = (int)pn_gcd(schedule->vector, sweep->outer);
    axes.outer = deal(sweep->outer, 1, lanes, outer_vector, 1);
    axes.inner = deal(sweep->inner, parts, lanes / axes.outer.lanes, vector, unroll);
  } else {
    int inner_lanes = (int)pn_clamp(pn_ceil_power_of_two(sweep->inner / vector), 1, lanes);
    if (sweep->outer == 1) inner_lanes = lanes;
    axes.inner = deal(sweep->inner, parts, inner_lanes, vector, unroll);
    axes.outer = deal(sweep->outer, 1, lanes / axes.inner.lanes, 1, 1);
  }
  pn_axis *minor = sweep->outer_minor ? &axes.outer : &axes.inner;
  pn_axis *major = sweep->outer_minor ? &axes.inner : &axes.outer;
  minor->spacing = schedule->slices_minor ? group_count(schedule) : 1;
  major->spacing = minor->spacing * minor->lanes;
  return axes;
}

pn_local_home pn_home_of(const pn_target *target, const pn_fusion *fusion, const pn_local *local,
                         const pn_schedule *schedule) {
  if (local->rewritten && local->exported) return PN_HOME_GLOBAL;
  if (!local->read && !local->rewritten) return PN_HOME_REGISTERS;
  if (local->aligned) {
    if (local->run == local->size || (local->one_sweep && !local->rewritten))
      return PN_HOME_REGISTERS;
    pn_axis inner = pn_axes_of(target, &fusion->sweeps.at[local->sweep], schedule).inner;
    if (inner.batches == 1 && inner.extent % inner.vector == 0) return PN_HOME_REGISTERS;
  }
  bool fits =
      local->size && local->size * pn_dtype_bytes(local->tensor->dtype) <= MOST_SHARED_BYTES;
  return fits ? PN_HOME_SHARED : PN_HOME_GLOBAL;
}

pn_local_home pn_reach_of(const pn_target *target, const pn_fusion *fusion,
                          const pn_sweep_access *use, const pn_schedule *schedule) {
  if (!use->local || (use->access->written && use->local->exported)) return PN_HOME_GLOBAL;
  return pn_home_of(target, fusion, use->local, schedule);
}

int64_t pn_partial_count(const pn_fusion *fusion, const pn_placed_task *placed,
                         const pn_schedule *schedule) {
  if (!placed->folding) return 1;
  const pn_kernel_sweep *sweep =
      &fusion->sweeps.at[pn_find_local(fusion, pn_task_output(placed->task, 0))->sweep];
  int64_t splits = sweep->whole || placed->folding == PN_FOLDS_SLICES ? 1 : schedule->splits;
  if (placed->folding == PN_FOLDS_WITHIN_SLICE) return splits;
  return splits * pn_slice_axis(fusion, schedule).parts;
}
