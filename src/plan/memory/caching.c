// The last-level cache, planned like any other memory: what stays in it from one step to the next,
// and what merely streams through.
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/planner.h"

enum { LEAST_PLANNED_BYTES = 128 << 10 };

void pn_mark_cold_inputs(pn_planner *planner, pn_tasks tasks) {
  pn_map written = {0}, seen = {0};
  int64_t bytes = 0;
  PN_EACH (task, tasks) {
    PN_EACH (access, (*task)->accesses) {
      pn_tensor *tensor = access->tensor;
      void **slot = pn_tensor_slot(planner->arena, &seen, tensor);
      if (!*slot && tensor != (*task)->workspace) bytes += pn_tensor_bytes(tensor);
      *slot = tensor;
      if (access->written) *pn_tensor_slot(planner->arena, &written, tensor) = tensor;
    }
  }
  if (bytes < planner->target->cache_bytes) return;
  PN_EACH (task, tasks) {
    PN_EACH (access, (*task)->accesses) {
      access->tensor->cold = !pn_tensor_entry(&written, access->tensor);
    }
  }
}

// Kernels that stream more than the cache holds take turns going forwards and backwards, so that
// each starts with what the last one left there.
static void choose_directions(const pn_target *target, pn_block *block) {
  bool backwards = false;
  PN_EACH (step, block->steps) {
    if (step->task) {
      backwards = false;
    } else if (step->parts.at[0]->work.memory_bytes >= (double)target->cache_bytes / 4) {
      backwards = step->parts.at[0]->schedule.backwards = !backwards;
    }
  }
}

// One step's use of one large tensor.
typedef struct {
  pn_tensor *tensor; // A root.
  int step;
  int distance;  // In steps, to the next use of the same elements; 0 if there is none.
  int64_t bytes; // Touched.
  bool once;     // The step touches no element twice, neighbours aside.
  bool cold;
  bool moving; // A window whose place changes from trip to trip.
} visit;

typedef struct {
  pn_planner *planner;
  pn_block *block;
  PN_LIST(visit) visits; // In order.
} itinerary;

static void add_visit(itinerary *it, visit added) {
  if (added.bytes < LEAST_PLANNED_BYTES) return;
  added.cold = added.tensor->cold;
  added.tensor = pn_tensor_root(added.tensor);
  for (int v = it->visits.count - 1; v >= 0 && it->visits.at[v].step == added.step; v--) {
    visit *same = &it->visits.at[v];
    if (same->tensor != added.tensor) continue;
    same->bytes = pn_max(same->bytes, added.bytes);
    same->once &= added.once;
    return;
  }
  PN_PUSH(it->planner->arena, &it->visits, added);
}

static void visit_part(itinerary *it, int step, const pn_part *part) {
  PN_EACH (sweep, part->fusion->sweeps) {
    PN_EACH (use, sweep->accesses) {
      const pn_placed_access *access = use->access;
      pn_tensor *tensor = access->tensor;
      if (use->local && pn_part_destination(it->planner->target, part, tensor) != tensor) continue;
      int64_t points = pn_ints_product(use->task->task->dims) * access->fold_count;
      add_visit(it, (visit){tensor, step,
                            .bytes = pn_min(points, tensor->count) * pn_dtype_bytes(tensor->dtype),
                            .once = points <= tensor->count && !use->again && !access->looks_up &&
                                    !part->fusion->has_control_flow,
                            .moving = access->has_lookup && points < tensor->count});
    }
  }
}

static void list_visits(itinerary *it) {
  for (int s = 0; s < it->block->steps.count; s++) {
    const pn_step *step = &it->block->steps.at[s];
    PN_EACH (part, step->parts) visit_part(it, s, *part);
    if (step->parts.count) continue;
    // No step reads more than the memory delivers in its time, so the rest must be a window.
    double most = 2 * step->seconds * it->planner->target->memory_bandwidth;
    PN_EACH (access, step->task->accesses) {
      int64_t bytes = pn_tensor_bytes(access->tensor);
      if (access->tensor == step->task->workspace || (double)bytes > most) continue;
      add_visit(it, (visit){access->tensor, s, .bytes = bytes});
    }
  }
}

// The block is a loop's body, so its first step follows its last.
static void measure_distances(itinerary *it) {
  int steps = it->block->steps.count;
  pn_map next = {0};
  for (int lap = 0; lap < 2; lap++) {
    for (int v = it->visits.count - 1; v >= 0; v--) {
      visit *here = &it->visits.at[v];
      void **slot = pn_tensor_slot(it->planner->arena, &next, here->tensor);
      const visit *later = *slot;
      if (later && !here->moving)
        here->distance = (later->step - here->step + steps - 1) % steps + 1;
      *slot = here;
    }
  }
}

static int by_distance(const void *left, const void *right) {
  const visit *a = *(const visit *const *)left, *b = *(const visit *const *)right;
  return a->distance != b->distance ? a->distance - b->distance : (a > b) - (a < b);
}

static bool reserve(int64_t *room, int steps, const visit *v) {
  if (v->cold && v->distance == steps) return false; // One of many weights, each used once a trip.
  for (int d = 0; d < v->distance; d++) {
    if (room[(v->step + d) % steps] < v->bytes) return false;
  }
  for (int d = 0; d < v->distance; d++) room[(v->step + d) % steps] -= v->bytes;
  return v->distance > 0;
}

// What is needed again soonest keeps its place. The rest is evicted first, unless the very next
// step wants it: that one starts with whatever part is still there.
static void choose_streamed(itinerary *it) {
  pn_arena *arena = it->planner->arena;
  int steps = it->block->steps.count, count = it->visits.count;
  int64_t *room = PN_NEW_ARRAY(arena, int64_t, steps);
  for (int s = 0; s < steps; s++) room[s] = it->planner->target->cache_bytes * 7 / 10;
  const visit **ranked = PN_NEW_ARRAY(arena, const visit *, count);
  for (int v = 0; v < count; v++) ranked[v] = &it->visits.at[v];
  qsort((void *)ranked, (size_t)count, sizeof(const visit *), by_distance);
  for (int r = 0; r < count; r++) {
    const visit *v = ranked[r];
    if (reserve(room, steps, v) || !v->once || v->distance == 1) continue;
    PN_PUSH(arena, &it->block->steps.at[v->step].streamed, v->tensor);
  }
}

void pn_plan_caching(pn_planner *planner, pn_block *block) {
  if (!pn_is_gpu(planner->target)) return;
  choose_directions(planner->target, block);
  if (!planner->loop_depth) return;
  itinerary it = {.planner = planner, .block = block};
  list_visits(&it);
  if (!it.visits.count) return;
  measure_distances(&it);
  choose_streamed(&it);
}
