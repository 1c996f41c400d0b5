// The ways to run a fusion on a CPU, and the loops that each one makes.
#include "base/numbers.h"
#include "plan/cpu/cpu.h"

enum {
  WHOLE_STEPS = 32,    // A stretch of a multiple of this many points needs no mask.
  BLOCKS_PER_CORE = 4, // So that a core that is early can help one that is late.
  MOST_ROWS_AT_ONCE = 8,
  MOST_VECTORS = 4,
  LANES = 8,
  TILE_ROWS = 512,
  LEAST_TILED_BYTES = 2 << 20,
  LIGHT_BODY = 12, // A core overlaps the trips of so few instructions by itself.
};

// The points that each of `parts` blocks takes.
static int64_t stretch(int64_t extent, int64_t parts, int64_t unit) {
  int64_t share = pn_ceil_div(extent, parts);
  while (unit > 1 && unit > share) unit /= 2;
  return pn_min(pn_round_up(share, unit), extent);
}

// Whether two updates at different inner points may meet. With `across_windows`, also if they
// belong to different slices, as when windows overlap.
static bool may_collide(const pn_placed_task *placed, bool across_windows) {
  const pn_task *task = placed->task;
  const pn_indexing *how = pn_scatter_of(task);
  if (!how || how->unique) return false;
  for (int d = 0; d < task->dims.count; d++) {
    if (pn_has_bit(placed->position[d]->variables, PN_INNER) &&
        pn_ints_find(how->window_dims, d) < 0)
      return true;
  }
  PN_EACH (d, how->start_dims) {
    if (across_windows && pn_ints_find(how->collapsed_dims, *d) < 0) return true;
  }
  return false;
}

// Blocks can take the columns of a scatter, each going through all the rows in order.
static bool can_split(const pn_fusion *fusion) {
  PN_EACH (placed, fusion->tasks) {
    if (may_collide(*placed, true)) return false;
  }
  return fusion->splittable;
}

int pn_vectors_abreast(const pn_schedule *schedule, int64_t trips, double instructions,
                       bool waits) {
  int vectors = waits && 2 * instructions <= LIGHT_BODY ? MOST_VECTORS
                : instructions <= LIGHT_BODY && !waits  ? 1
                                                        : schedule->vector;
  // What is left over goes one vector at a time.
  while (vectors > 1 && 4 * (trips % (vectors * LANES)) > trips) vectors /= 2;
  return trips > 1 ? vectors : 0;
}

pn_sweep_axes pn_cpu_axes_of(const pn_kernel_sweep *sweep, const pn_schedule *schedule) {
  pn_sweep_axes axes = {pn_serial_axis(sweep->outer), pn_serial_axis(sweep->inner)};
  axes.inner.parts = sweep->whole ? 1 : schedule->splits;
  axes.inner.batches = stretch(sweep->inner, axes.inner.parts, WHOLE_STEPS);
  if (axes.inner.batches <= schedule->unroll) {
    axes.inner.depth = (int)axes.inner.batches;
    axes.inner.batches = 1;
  }
  if (schedule->slices_minor) return axes;
  bool by_outer = sweep->outer > 1 && (sweep->outer_minor || axes.inner.batches == 1);
  PN_EACH (placed, sweep->tasks) {
    if (may_collide(*placed, false)) return axes;
  }
  double instructions = 0;
  for (int along = 0; along < PN_ALONG_SETS; along++) {
    if (along & (PN_ALONG_OUTER | PN_ALONG_INNER)) instructions += sweep->instructions[along];
  }
  pn_axis *axis = by_outer ? &axes.outer : &axes.inner;
  axis->abreast = pn_vectors_abreast(schedule, axis->batches, instructions, sweep->folds);
  return axes;
}

// Blocks that take slices in lanes must not share the cache lines that they write.
static int64_t batches_for(int64_t groups, int64_t blocks, int64_t cores, bool in_lanes) {
  if (!in_lanes) return stretch(groups, blocks, 1);
  int64_t fewest =
      pn_clamp(stretch(groups, cores, WHOLE_STEPS), pn_min(groups, WHOLE_STEPS / 2), WHOLE_STEPS);
  return pn_max(stretch(groups, blocks, WHOLE_STEPS), fewest);
}

// Whether a large array is walked across so many rows that their lines and pages leave the caches.
static bool needs_tiles(const pn_fusion *fusion) {
  if (fusion->serial || fusion->folds_slices || !fusion->splittable || fusion->widest < TILE_ROWS ||
      fusion->regular_slices < WHOLE_STEPS || fusion->memory_bytes < LEAST_TILED_BYTES)
    return false;
  PN_EACH (sweep, fusion->sweeps) {
    PN_EACH (use, sweep->accesses) {
      if (use->access->strides[PN_INNER] > LANES && use->access->strides[PN_FIRST_FACTOR] == 1)
        return !sweep->folds;
    }
  }
  return false;
}

// Adds the schedule for one core, and for all cores: by slices, or within each slice.
static void add_divisions(pn_arena *arena, const pn_target *target, const pn_fusion *fusion,
                          pn_schedule whole, pn_schedules *all) {
  int64_t groups = whole.batches = fusion->slices / whole.slice_vector, cores = target->processors;
  pn_schedule by_slices = whole, by_points = whole;
  PN_PUSH(arena, all, whole);
  by_slices.batches = batches_for(groups, cores * (fusion->folds_slices ? 1 : BLOCKS_PER_CORE),
                                  cores, whole.slices_minor);
  if (cores > 1 && groups > 1 && !fusion->serial) PN_PUSH(arena, all, by_slices);
  if (!can_split(fusion) || whole.slices_minor || fusion->widest < 2 * (int64_t)WHOLE_STEPS) return;
  by_points.splits = pn_min(cores, fusion->widest / WHOLE_STEPS);
  if (cores > 1 && (groups < 2 * cores || fusion->folds_slices || fusion->serial))
    PN_PUSH(arena, all, by_points);
}

// Whether raising the limit from `below` would unroll another loop.
static bool unrolls_more(const pn_fusion *fusion, int below, int unroll) {
  PN_EACH (sweep, fusion->sweeps) {
    if (sweep->inner > below && sweep->inner <= unroll) return true;
  }
  return false;
}

static void add_shapes(pn_arena *arena, const pn_target *target, const pn_fusion *fusion,
                       pn_schedule rows, pn_schedules *all) {
  pn_schedule across = rows;
  across.slices_minor = true;
  add_divisions(arena, target, fusion, rows, all);
  if (fusion->serial) return;
  if (fusion->slices > LANES * (int64_t)(rows.vector - 1) + 1)
    add_divisions(arena, target, fusion, across, all);
  if (fusion->has_control_flow || fusion->widest <= PN_FEW_POINTS || rows.unroll > PN_FEW_POINTS ||
      rows.vector > 1)
    return;
  while (rows.slice_vector < MOST_ROWS_AT_ONCE &&
         fusion->regular_slices % (rows.slice_vector *= 2) == 0)
    add_divisions(arena, target, fusion, rows, all);
}

pn_schedules pn_cpu_schedules(pn_arena *arena, const pn_target *target, const pn_fusion *fusion) {
  pn_schedules all = {0};
  if (needs_tiles(fusion)) {
    int rows = (int)pn_gcd(fusion->regular_slices, MOST_ROWS_AT_ONCE);
    pn_schedule tiles = pn_plain_schedule(1, 1, PN_FEW_POINTS);
    tiles.slice_vector = rows;
    tiles.batches = pn_min(fusion->slices, TILE_ROWS) / rows;
    tiles.splits = pn_ceil_div(fusion->widest, rows > 1 ? WHOLE_STEPS : LANES);
    PN_PUSH(arena, &all, tiles);
    return all;
  }
  for (int unroll = PN_FEW_POINTS; unroll <= PN_THREAD_POINTS; unroll *= 2) {
    if (unroll > PN_FEW_POINTS && !unrolls_more(fusion, unroll / 2, unroll)) continue;
    for (pn_schedule rows = pn_plain_schedule(1, 1, unroll); rows.vector <= MOST_VECTORS;
         rows.vector *= 2)
      add_shapes(arena, target, fusion, rows, &all);
  }
  return all;
}
