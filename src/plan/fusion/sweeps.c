// Sorts a fusion's tasks into sweeps. Tasks share a loop nest when they have the same extents and
// each thread needs from the others only what it has just computed itself.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/fusion/fuse.h"

// If blocks share a slice, each must still compute in full whatever others of its threads read.
// Marks those tasks, and returns false if some value is wanted both in full and by its owner alone.
static bool find_whole_tasks(const pn_fusion *fusion, bool *whole) {
  bool splittable = !fusion->has_control_flow;
  for (int t = fusion->tasks.count - 1; t >= 0; t--) {
    const pn_placed_task *placed = fusion->tasks.at[t];
    whole[t] = placed->inner == 1 || placed->outer > 1;
    PN_EACH (access, placed->accesses) {
      pn_local *local = pn_find_local(fusion, access->tensor);
      if (!local) continue;
      if (!access->written) {
        local->needed_whole |= whole[t];
      } else if (local->size) {
        whole[t] |= local->needed_whole || !local->aligned || local->run == local->size;
        splittable &= !local->rewritten;
      }
    }
  }
  for (int t = 0; t < fusion->tasks.count; t++) {
    PN_EACH (access, fusion->tasks.at[t]->accesses) {
      pn_local *local = pn_find_local(fusion, access->tensor);
      if (!local || !local->aligned || local->run == local->size) continue;
      if (access->written && whole[t]) local->needed_whole = true;
      splittable &= whole[t] == local->needed_whole;
    }
  }
  return splittable;
}

// The lowest level, from `floor` up, at which the task has what it reads and spoils no other read.
static int level_of(const pn_fusion *fusion, const pn_placed_task *placed, bool whole, int floor) {
  int64_t level = floor;
  PN_EACH (access, placed->accesses) {
    const pn_local *local = pn_find_local(fusion, access->tensor);
    if (!local) continue;
    if (access->written) level = pn_max(level, local->read_level + 1);
    if (!local->write_level) continue;
    const pn_kernel_sweep *written_in = &fusion->sweeps.at[local->sweep];
    bool follows = local->aligned && !local->rewritten && !local->writer->folding &&
                   local->writer->task->kind == PN_TASK_MAP && placed->outer == 1 &&
                   written_in->inner == placed->inner && written_in->whole == whole;
    bool beside = access->written && !local->rewritten;
    if (!beside) level = pn_max(level, local->write_level + !follows);
  }
  return (int)level;
}

// Sweeps stay sorted by level, so inserting one moves those after it.
static int find_sweep(pn_arena *arena, pn_fusion *fusion, pn_kernel_sweep wanted) {
  int at = fusion->sweeps.count;
  while (at && fusion->sweeps.at[at - 1].level > wanted.level) at--;
  for (int s = at - 1; s >= 0 && fusion->sweeps.at[s].level == wanted.level; s--) {
    const pn_kernel_sweep *sweep = &fusion->sweeps.at[s];
    if (sweep->outer == wanted.outer && sweep->inner == wanted.inner &&
        sweep->whole == wanted.whole) {
      return s;
    }
  }
  PN_PUSH(arena, &fusion->sweeps, wanted);
  if (at == fusion->sweeps.count - 1) return at;
  for (int s = fusion->sweeps.count - 1; s > at; s--)
    fusion->sweeps.at[s] = fusion->sweeps.at[s - 1];
  fusion->sweeps.at[at] = wanted;
  PN_EACH (local, fusion->locals) (*local)->sweep += (*local)->sweep >= at;
  return at;
}

static void join_sweep(pn_arena *arena, pn_fusion *fusion, const pn_placed_task *placed,
                       pn_kernel_sweep wanted) {
  int s = find_sweep(arena, fusion, wanted);
  pn_kernel_sweep *sweep = &fusion->sweeps.at[s];
  PN_PUSH(arena, &sweep->tasks, placed);
  sweep->folds |= placed->folding != PN_FOLDS_NOTHING;
  PN_EACH (access, placed->accesses) {
    pn_local *local = pn_find_local(fusion, access->tensor);
    if (!local) continue;
    if (local->write_level) local->one_sweep &= local->sweep == s;
    if (!access->written) {
      local->read_level = (int)pn_max(local->read_level, wanted.level);
    } else if (wanted.level >= local->write_level) {
      local->write_level = wanted.level;
      local->sweep = s;
    }
  }
}

// How many times the tasks inside a bracket run for each time that it is reached.
static double runs_inside(const pn_task *bracket) {
  if (bracket->kind == PN_TASK_BEGIN_BRANCH) return 1.0 / bracket->node->regions.count;
  return pn_expected_trips(bracket->node);
}

static void sort_into_sweeps(pn_arena *arena, pn_fusion *fusion, const bool *whole) {
  double trips[PN_MAX_NESTING + 2] = {1};
  int open_loops[PN_MAX_NESTING + 2] = {0};
  int depth = 0, floor = 1, top = 0;
  for (int t = 0; t < fusion->tasks.count; t++) {
    const pn_placed_task *placed = fusion->tasks.at[t];
    pn_task_kind kind = placed->task->kind;
    bool is_bracket = !pn_task_fuses(placed->task), is_whole = whole[t] && fusion->splittable;
    int level = is_bracket ? top + 1 : level_of(fusion, placed, is_whole, floor);
    join_sweep(arena, fusion, placed,
               (pn_kernel_sweep){.level = level,
                                 .outer = placed->outer,
                                 .inner = placed->inner,
                                 .whole = is_whole,
                                 .trips = trips[depth],
                                 .open_loops = open_loops[depth]});
    top = (int)pn_max(top, level);
    if (!is_bracket) continue;
    floor = level + 1;
    if (kind == PN_TASK_END) {
      depth--;
    } else if (kind != PN_TASK_LEAVE_UNLESS) {
      trips[depth + 1] = trips[depth] * runs_inside(placed->task);
      open_loops[depth + 1] = open_loops[depth] + (kind == PN_TASK_BEGIN_LOOP);
      depth++;
    }
  }
}

typedef struct {
  const pn_kernel_sweep *sweep; // The last that touched the tensor.
  const pn_index *index;
  double bytes;
} tensor_history;

static double distinct_bytes(const pn_fusion *fusion, const pn_kernel_sweep *sweep,
                             pn_sweep_access use) {
  const int64_t extents[] = {sweep->outer, sweep->inner, use.task->unrolled, fusion->slices};
  double count = (double)use.access->fold_count * fmax(sweep->trips, 1);
  for (int v = 0; v <= PN_FIRST_FACTOR; v++) {
    if (use.access->strides[v] || v == PN_FIRST_FACTOR) count *= (double)extents[v];
  }
  const pn_index *index = use.access->index;
  return fmin(count, (double)(index->max - index->min + 1)) *
         pn_dtype_bytes(use.access->tensor->dtype);
}

static void add_sweep_access(pn_arena *arena, pn_arena *scratch, pn_fusion *fusion,
                             pn_kernel_sweep *sweep, pn_sweep_access use, pn_map *seen) {
  const pn_placed_access *access = use.access;
  // `seen` maps the whole key to a sweep, and its first two words to a history.
  int key[] = {access->tensor->id, access->written, access->index->id};
  void **last_sweep = pn_map_slot(scratch, seen, key, sizeof key);
  if (*last_sweep == sweep) return;
  use.again = *last_sweep && !access->written;
  *last_sweep = sweep;

  void **slot = pn_map_slot(scratch, seen, key, 2 * sizeof *key);
  if (!*slot) *slot = PN_NEW(scratch, tensor_history);
  tensor_history *history = *slot;
  use.nearby = history->sweep == sweep && !access->looks_up &&
               llabs(history->index->min - access->index->min) <= PN_FEW_POINTS;
  use.revisits = history->sweep != NULL;
  use.bytes = distinct_bytes(fusion, sweep, use);
  history->sweep = sweep;
  history->index = access->index;
  PN_PUSH(arena, &sweep->accesses, use);
  if (use.again || (use.local && (!access->written || !use.local->exported))) return;
  double fresh = fmin(use.bytes, (double)pn_tensor_bytes(access->tensor) - history->bytes);
  history->bytes += fresh;
  fusion->memory_bytes += fresh;
  if (access->tensor->cold) fusion->cold_bytes += fresh;
}

static void count_operations(pn_arena *arena, pn_kernel_sweep *sweep, const pn_placed_task *placed,
                             pn_map *counted) {
  uint64_t last_factor =
      placed->factors.count ? pn_bit(pn_min(PN_FIRST_FACTOR + placed->factors.count - 1, 63)) : 0;
  PN_EACH (operation, placed->task->operations) {
    uint64_t variables = 0;
    for (int d = 0; d < placed->task->dims.count; d++) {
      if (pn_has_bit(operation->dimensions, d)) variables |= placed->position[d]->variables;
    }
    if (sweep->tasks.count > 1) {
      int64_t key[] = {(intptr_t)placed->task->scope, operation->value, operation->occurrence,
                       (int64_t)variables};
      void **counter = pn_map_slot(arena, counted, key, sizeof key);
      if (*counter && *counter != placed) continue;
      *counter = (void *)placed;
    }
    int along = (pn_has_bit(variables, PN_OUTER) ? PN_ALONG_OUTER : 0) |
                (pn_has_bit(variables, PN_INNER) ? PN_ALONG_INNER : 0) |
                (variables & last_factor ? PN_ALONG_SLICES : 0);
    double copies = pn_has_bit(variables, PN_UNROLLED) ? (double)placed->unrolled : 1;
    sweep->instructions[along] += copies * operation->instructions;
  }
}

static void survey_sweep(pn_arena *arena, pn_arena *scratch, pn_fusion *fusion,
                         pn_kernel_sweep *sweep, pn_map *seen) {
  pn_map counted = {0};
  PN_EACH (placed, sweep->tasks) {
    count_operations(scratch, sweep, *placed, &counted);
    PN_EACH (access, (*placed)->accesses) {
      pn_sweep_access use = {access, *placed, .local = pn_find_local(fusion, access->tensor)};
      add_sweep_access(arena, scratch, fusion, sweep, use, seen);
    }
  }
  sweep->outer_minor = true;
  PN_EACH (use, sweep->accesses) {
    const int64_t *strides = use->access->strides;
    if (strides[PN_INNER] && strides[PN_INNER] < strides[PN_OUTER]) sweep->outer_minor = false;
  }
}

void pn_form_sweeps(pn_planner *planner, pn_fusion *fusion) {
  bool *whole = PN_NEW_ARRAY(planner->arena, bool, fusion->tasks.count);
  fusion->splittable =
      find_whole_tasks(fusion, whole) && !(fusion->serial && pn_is_gpu(planner->target));
  sort_into_sweeps(planner->arena, fusion, whole);
  pn_arena *scratch = pn_arena_scratch(planner->arena);
  pn_map seen = {0};
  PN_EACH (sweep, fusion->sweeps) survey_sweep(planner->arena, scratch, fusion, sweep, &seen);
}
