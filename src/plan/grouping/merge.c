// Every task starts as a kernel of its own. Pairs that share a tensor are ranked by the traffic
// that merging would save, and merged when the model agrees that one kernel is faster than two.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/grouping/groups.h"

enum {
  MOST_TASKS = 96,
  MOST_PASSES = 4,
  NEIGHBOURS = 3, // Of the many users that a tensor may have, each pairs with a few.
};

typedef struct {
  pn_group *a, *b;
  double saving;
  int rank; // Breaks ties.
} candidate;

typedef PN_LIST(candidate) candidates;

static int by_saving(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  return a->saving != b->saving ? (a->saving < b->saving) - (a->saving > b->saving)
                                : a->rank - b->rank;
}

static void propose(pn_grouper *gr, candidates *list, pn_group *a, pn_group *b, double bytes) {
  if (!a->tasks.count || !b->tasks.count || a == b) return;
  double saving = pn_streaming_time(gr->planner->target, bytes, 0);
  PN_PUSH(gr->planner->arena, list, (candidate){a, b, saving, list->count});
}

// The arithmetic that two kernels both do, as the bytes that take equally long.
static double shared_work(const pn_grouper *gr, const pn_group *a, const pn_group *b) {
  const pn_target *target = gr->planner->target;
  if (pn_part_of(a)->estimate.limit != PN_BOUND_BY_COMPUTE) return 0;
  const pn_task *first = a->anchor.task, *second = b->anchor.task;
  pn_arena *scratch = pn_arena_scratch(gr->planner->arena);
  pn_map done = {0};
  PN_EACH (operation, first->operations) {
    *pn_map_slot(scratch, &done, &operation->value, sizeof operation->value) = operation;
  }
  double instructions = 0;
  PN_EACH (operation, second->operations) {
    if (pn_map_get(&done, &operation->value, sizeof operation->value))
      instructions += operation->instructions;
  }
  double points = (double)pn_min(pn_ints_product(first->dims), pn_ints_product(second->dims));
  return pn_streaming_time(target, 0, instructions * points) * target->memory_bandwidth;
}

static bool scatters_in_batches(const pn_group *g) {
  const pn_indexing *how = g->tasks.count ? pn_scatter_of(g->anchor.task) : NULL;
  return how && how->indices_batch_dims.count;
}

static candidates rank_candidates(pn_grouper *gr) {
  candidates list = {0};
  PN_EACH (entry, gr->tensors) {
    const pn_tensor_users *users = *entry;
    if (users->tensor->offloaded) continue; // It is meant to leave the device between its users.
    double bytes = (double)pn_tensor_bytes(users->tensor);
    for (int w = 0; w < users->writers.count; w++) {
      double rewritten = scatters_in_batches(users->writers.at[w]) ? 3 * bytes : bytes;
      if (w) propose(gr, &list, users->writers.at[w - 1], users->writers.at[w], rewritten);
      if (w < users->writers.count - NEIGHBOURS) continue;
      PN_EACH (reader, users->readers) propose(gr, &list, users->writers.at[w], *reader, 2 * bytes);
    }
    pn_groups fusing = {0};
    PN_EACH (reader, users->readers) {
      if ((*reader)->tasks.count) PN_PUSH(gr->planner->arena, &fusing, *reader);
    }
    for (int r = 1; r < fusing.count; r++) {
      for (int other = r - 1; other >= 0 && other >= r - NEIGHBOURS; other--) {
        // Sharing matters only if it is much of what a kernel does.
        double shared = bytes + shared_work(gr, fusing.at[other], fusing.at[r]);
        if (8 * shared < pn_part_of(fusing.at[r])->fusion->memory_bytes) continue;
        propose(gr, &list, fusing.at[other], fusing.at[r], shared);
      }
    }
  }
  if (list.count) qsort(list.at, (size_t)list.count, sizeof *list.at, by_saving);
  return list;
}

static bool is_same_slicing(const pn_fusion *fusion, const pn_group *g) {
  const pn_fusion *own = pn_part_of(g)->fusion;
  if (!pn_ints_equal(fusion->factors, own->factors)) return false;
  PN_EACH (placed, own->tasks) {
    if ((*placed)->task == g->anchor.task) {
      return pn_ints_equal((*placed)->strides, g->anchor.task->last_placed->strides);
    }
  }
  return false;
}

static pn_choice search_thoroughly(pn_grouper *gr, const pn_group *g) {
  pn_choice choice = {0};
  unsigned flags = gr->flags | PN_SEARCH_THOROUGH;
  pn_try_anchor(gr->planner, g->tasks, g->anchor, flags, &choice);
  pn_try_task(gr->planner, g->tasks, g->anchor.task, flags, &choice);
  return choice;
}

static void settle(pn_grouper *gr, pn_group *g) {
  if (g->settled) return;
  pn_choice choice = search_thoroughly(gr, g);
  if (choice.part && choice.part->price < pn_part_of(g)->price) pn_set_choice(gr, g, choice);
  g->settled = true;
}

void pn_force_schedule(pn_grouper *gr) {
  pn_planner *planner = gr->planner;
  pn_group *slowest = NULL;
  PN_EACH (node, gr->order.nodes) {
    pn_group *g = (pn_group *)*node;
    if (g && g->tasks.count && (!slowest || g->step.seconds > slowest->step.seconds)) slowest = g;
  }
  if (!slowest) return;
  pn_priced priced = {0};
  planner->priced = &priced;
  search_thoroughly(gr, slowest);
  planner->priced = NULL;
  if (planner->forced_schedule < 1 || planner->forced_schedule > priced.choices.count) return;
  pn_set_choice(gr, slowest, priced.choices.at[planner->forced_schedule - 1]);
  planner->forced_schedule = 0;
}

static pn_choice choose_together(pn_grouper *gr, pn_tasks tasks, const pn_group *a,
                                 const pn_group *b, unsigned flags) {
  pn_choice choice = {0};
  pn_try_anchor(gr->planner, tasks, a->anchor, flags, &choice);
  if (!choice.part || !is_same_slicing(choice.part->fusion, b)) {
    pn_try_anchor(gr->planner, tasks, b->anchor, flags, &choice);
  }
  if (!choice.part || flags & PN_SEARCH_THOROUGH) {
    pn_try_rows(gr->planner, tasks, a->anchor.task, flags, &choice);
    pn_try_rows(gr->planner, tasks, b->anchor.task, flags, &choice);
  }
  return choice;
}

// Keeps, for `explain`, the reason from the attempt that got furthest.
static bool refuse(const pn_group *a, pn_group *b, pn_refusal refusal) {
  refusal.other = a->anchor.task;
  if (!b->step.refusal.other || refusal.reason >= b->step.refusal.reason) b->step.refusal = refusal;
  return false;
}

static bool reads_results(const pn_group *reader, const pn_group *writer) {
  PN_EACH (task, reader->tasks) {
    PN_EACH (access, (*task)->accesses) {
      if (pn_find_local(pn_part_of(writer)->fusion, access->tensor)) return true;
    }
  }
  return false;
}

// Whether another reader of what `a` writes could share a launch with `b`.
static bool has_sibling(pn_grouper *gr, const pn_group *a, pn_group *b) {
  const pn_target *target = gr->planner->target;
  if (!pn_can_share_launch(target, b)) return false;
  PN_EACH (local, pn_part_of(a)->fusion->locals) {
    pn_groups readers = pn_users_of(gr, (*local)->tensor)->readers;
    for (int r = 0; r < pn_min(readers.count, NEIGHBOURS + 1); r++) {
      pn_group *other = pn_find_group(readers.at[r]);
      if (other == a || other == b || !pn_can_share_launch(target, other)) continue;
      bool first = other->node.position < b->node.position;
      if (pn_order_relate(&gr->order, first ? &other->node : &b->node,
                          first ? &b->node : &other->node) == PN_UNRELATED)
        return true;
    }
  }
  return false;
}

// Left apart, a brief `b` would take in the task that finishes the partial results of `a`, and a
// longer one could run beside its sibling.
static double price_apart(pn_grouper *gr, const pn_group *a, pn_group *b) {
  double launch = gr->planner->target->launch_seconds,
         both = pn_part_of(a)->price + pn_part_of(b)->price;
  if (!reads_results(b, a)) return both;
  // Joined to what fills its operand, a scatter stays on the chip once its reader joins too.
  if (scatters_in_batches(b) && a->tasks.count == 1 && a->tasks.at[0]->accesses.count == 1)
    return 1.1 * both;
  if (pn_part_of(b)->price < 3 * launch) return both - fmin(pn_part_of(a)->finishing, launch);
  return both - (gr->planner->loop_depth && has_sibling(gr, a, b) ? 2 * launch : 0);
}

static bool try_merge(pn_grouper *gr, pn_group *a, pn_group *b) {
  pn_planner *planner = gr->planner;
  if (a->tasks.count + b->tasks.count > MOST_TASKS ||
      a->accesses + b->accesses > pn_most_accesses(planner->target)) {
    return refuse(a, b, (pn_refusal){.reason = PN_TOO_LARGE});
  }
  int key[] = {a->version, b->version};
  if (pn_map_get(&gr->refused, key, sizeof key)) return false;
  if (pn_order_relate(&gr->order, &a->node, &b->node) == PN_APART)
    return refuse(a, b, (pn_refusal){.reason = PN_STEP_BETWEEN});

  pn_tasks tasks = {0};
  PN_EACH (task, a->tasks) PN_PUSH(planner->arena, &tasks, *task);
  PN_EACH (task, b->tasks) PN_PUSH(planner->arena, &tasks, *task);
  // Kernels that are long or in a loop deserve a decision between their best schedules.
  bool matters = planner->loop_depth ||
                 pn_part_of(a)->price + pn_part_of(b)->price > 30 * planner->target->launch_seconds;
  if (matters) {
    settle(gr, a);
    settle(gr, b);
  }
  pn_choice choice =
      choose_together(gr, tasks, a, b, gr->flags | (matters ? PN_SEARCH_THOROUGH : 0));
  double apart = price_apart(gr, a, b);
  if (!choice.part || choice.part->price > apart) {
    *pn_map_slot(planner->arena, &gr->refused, key, sizeof key) = a;
    return refuse(a, b,
                  choice.part ? (pn_refusal){NULL, PN_COSTS_MORE, choice.part->price, apart}
                              : (pn_refusal){.reason = PN_NO_SLICING});
  }
  pn_order_merge(&gr->order, &a->node, &b->node);
  b->tasks = tasks;
  b->step.refusal = a->step.refusal;
  b->accesses += a->accesses;
  b->version = ++gr->versions;
  b->settled = matters;
  pn_set_choice(gr, b, choice);
  return true;
}

void pn_merge_groups(pn_grouper *gr, int newer_than) {
  candidates list = rank_candidates(gr);
  bool merged = true;
  for (int pass = 0; merged && pass < MOST_PASSES; pass++) {
    merged = false;
    PN_EACH (pair, list) {
      pn_group *a = pn_find_group(pair->a), *b = pn_find_group(pair->b);
      if (a == b || pn_max(a->version, b->version) <= newer_than) continue;
      merged |= a->node.position < b->node.position ? try_merge(gr, a, b) : try_merge(gr, b, a);
    }
  }
  PN_EACH (node, gr->order.nodes) {
    pn_group *g = (pn_group *)*node;
    if (g && g->tasks.count) settle(gr, g);
  }
}
