// The ways of slicing that are worth trying for a task.
#include "base/numbers.h"
#include "plan/schedule/search.h"

static int kept_rank(const pn_task *task) {
  return task->kind == PN_TASK_REDUCE ? pn_rank(task->node->results.at[0]) : task->dims.count;
}

pn_anchor pn_natural_anchor(pn_planner *planner, pn_task *task) {
  return (pn_anchor){task, pn_ints_range(planner->arena, 0, kept_rank(task)), 0};
}

static int minor_dimension(const pn_task *task) {
  int minor = kept_rank(task) - 1;
  while (minor > 0 && task->dims.at[minor] == 1) minor--;
  return minor;
}

// The dimensions of a scatter's updates along which each has a part of the operand to itself.
static pn_ints scatter_batches(pn_arena *arena, const pn_task *task) {
  const pn_indexing *how = pn_scatter_of(task);
  if (!how) return (pn_ints){0};
  pn_ints indexed = pn_ints_without(arena, pn_ints_range(arena, 0, task->dims.count),
                                    pn_ints_mask(how->window_dims));
  int64_t *batches = PN_NEW_ARRAY(arena, int64_t, how->indices_batch_dims.count);
  for (int i = 0; i < how->indices_batch_dims.count; i++) {
    int64_t d = how->indices_batch_dims.at[i];
    batches[i] = indexed.at[d - (d > how->index_vector_dim)];
  }
  return (pn_ints){batches, how->indices_batch_dims.count};
}

void pn_try_rows(pn_planner *planner, pn_tasks tasks, pn_task *task, unsigned flags,
                 pn_choice *best) {
  pn_ints batches = scatter_batches(planner->arena, task);
  if (batches.count) pn_try_anchor(planner, tasks, (pn_anchor){task, batches, 0}, flags, best);
  int minor = minor_dimension(task);
  if (minor <= 0) return;
  // Slices that follow one another along the input and points along the output make a tile.
  int transposed = pn_transposed_dimension(task, minor);
  pn_ints order = pn_ints_range(planner->arena, 0, minor);
  if (transposed >= 0) {
    order =
        pn_ints_joined(planner->arena, pn_ints_without(planner->arena, order, pn_bit(transposed)),
                       PN_INTS(transposed));
  }
  pn_try_anchor(planner, tasks, (pn_anchor){task, order, 0}, flags, best);
}

// Slices make vectors only if that leaves none over. The points of one long slice always do.
static bool lacks_vectors(const pn_target *target, const pn_part *part) {
  return part && pn_is_gpu(target) && part->fusion->widest == 1 &&
         part->estimate.seconds > 4 * target->launch_seconds &&
         part->fusion->regular_slices % pn_bulk_vector(target, part->fusion);
}

void pn_try_task(pn_planner *planner, pn_tasks tasks, pn_task *task, unsigned flags,
                 pn_choice *best) {
  pn_try_anchor(planner, tasks, pn_natural_anchor(planner, task), flags, best);
  int minor = minor_dimension(task);
  bool on_cpu = !pn_is_gpu(planner->target), wants_loops = on_cpu && minor > 0;
  if (on_cpu && task->kind == PN_TASK_REDUCE) { // Row by row, into a row of sums.
    pn_ints folded = pn_ints_range(planner->arena, kept_rank(task), task->dims.count);
    pn_try_anchor(planner, tasks, (pn_anchor){task, folded, 0}, flags, best);
  }
  if (minor > 0 && (wants_loops || !best->part || task->dims.at[minor] <= PN_FEW_POINTS ||
                    pn_transposed_dimension(task, minor) >= 0)) {
    pn_try_rows(planner, tasks, task, flags, best);
  }
  if (wants_loops || (flags & PN_SEARCH_THOROUGH && lacks_vectors(planner->target, best->part)))
    pn_try_anchor(planner, tasks, (pn_anchor){.task = task}, flags, best);
}
