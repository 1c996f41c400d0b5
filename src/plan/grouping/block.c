// Turns tasks into a block of steps: merges them, finishes partial results, writes results in place
// where the order allows, and shares launches.
#include <limits.h>

#include "base/numbers.h"
#include "plan/grouping/groups.h"
#include "plan/overlap/overlap.h"
#include "plan/products/products.h"

// Follows each kernel that leaves partial results with the tasks that finish them.
static pn_groups add_finishers(pn_grouper *gr) {
  pn_groups in_order = {0}, before = pn_current_order(gr);
  PN_EACH (g, before) {
    PN_PUSH(gr->planner->arena, &in_order, *g);
    pn_tasks finishers = {0};
    if ((*g)->tasks.count) pn_finish_partials(gr->planner, pn_part_of(*g), &finishers);
    if (finishers.count) (*g)->tasks.count = 0;
    PN_EACH (task, finishers) PN_PUSH(gr->planner->arena, &in_order, pn_group_for(gr, *task));
  }
  return in_order;
}

static bool can_overwrite(pn_grouper *gr, const pn_group *g, pn_tensor *input,
                          const pn_tensor *output) {
  if (g->step.parts.count) return pn_can_overwrite(pn_part_of(g), input, output);
  return g->step.task->chain &&
         pn_chain_can_overwrite(gr->planner, g->step.task->chain, input, output);
}

static bool comes_before_writers(pn_grouper *gr, pn_groups users, pn_tensor *destination,
                                 const pn_tensor_users *result) {
  PN_EACH (user, users) {
    PN_EACH (writer, result->writers) {
      if (*user != *writer) {
        if (!pn_order_require(&gr->order, &(*user)->node, &(*writer)->node)) return false;
      } else if (!can_overwrite(gr, *user, destination, result->tensor)) {
        return false;
      }
    }
  }
  return true;
}

// Lets a result be written straight to its destination, if all that uses the old contents can come
// first.
static bool write_in_place(pn_grouper *gr, pn_tensor *result, pn_tensor *destination) {
  if (result->stays_in_scratch && pn_tensor_root(destination)->kind != PN_TENSOR_TEMPORARY) {
    return false;
  }
  const pn_tensor_users *old = pn_users_of(gr, destination), *fresh = pn_users_of(gr, result);
  if (!comes_before_writers(gr, old->writers, destination, fresh) ||
      !comes_before_writers(gr, old->readers, destination, fresh)) {
    return false;
  }
  result->host = destination;
  destination->stays_in_scratch |= result->stays_in_scratch;
  return true;
}

// Whether a copy of the carry's old value could share a launch before anything reads that.
static bool can_set_aside(pn_grouper *gr, pn_tensor *carry, const pn_tensor *result) {
  const pn_tensor_users *old = pn_users_of(gr, carry);
  if (!carry->detachable || old->writers.count || result->stays_in_scratch) return false;
  int first_read = INT_MAX;
  PN_EACH (reader, old->readers) first_read = (int)pn_min(first_read, (*reader)->node.position);
  PN_EACH (node, gr->order.nodes) {
    if (!*node) continue;
    if ((*node)->position >= first_read) break;
    if (pn_can_share_launch(gr->planner->target, (pn_group *)*node)) return true;
  }
  return false;
}

// Results that cannot be written in place are moved at the end, which takes a launch. If all are
// small carries, their old values are set aside at the start instead, which takes none.
static void place_results(pn_grouper *gr, int count, pn_tensor *const *results,
                          pn_tensor *const *destinations) {
  pn_planner *planner = gr->planner;
  PN_LIST(int) blocked = {0};
  for (int i = 0; i < count; i++) {
    if (results[i] != destinations[i] && !write_in_place(gr, results[i], destinations[i]))
      PN_PUSH(planner->arena, &blocked, i);
  }
  bool set_aside = true;
  PN_EACH (i, blocked) set_aside = set_aside && can_set_aside(gr, destinations[*i], results[*i]);
  pn_tasks moves = {0};
  PN_EACH (i, blocked) {
    pn_tensor *from = results[*i], *to = destinations[*i];
    if (set_aside) {
      from = results[*i]->host = to->host;
      to->host = NULL;
    }
    pn_add_move(planner, &moves, from, to, pn_ints_copy(planner->arena, PN_INTS(from->count)));
  }
  pn_groups steps = pn_current_order(gr), copies = {0};
  PN_EACH (move, moves) PN_PUSH(planner->arena, &copies, pn_group_for(gr, *move));
  pn_groups first = set_aside ? copies : steps, second = set_aside ? steps : copies;
  PN_EACH (g, second) PN_PUSH(planner->arena, &first, *g);
  pn_set_order(gr, first);
}

// The temporary bytes that a group would stop holding by running as late as it can.
static int64_t saving_if_late(pn_grouper *gr, pn_group *g) {
  int latest = pn_order_latest(&gr->order, &g->node);
  pn_map seen = {0};
  int64_t saving = 0;
  PN_EACH (task, g->tasks) {
    PN_EACH (access, (*task)->accesses) {
      const pn_tensor_users *users = pn_users_of(gr, access->tensor);
      void **slot = pn_tensor_slot(gr->planner->arena, &seen, users->tensor);
      if (*slot || users->tensor->kind != PN_TENSOR_TEMPORARY || !users->writers.count) continue;
      *slot = g;
      bool outlives = false;
      PN_EACH (reader, users->readers) outlives |= (*reader)->node.position > latest;
      int64_t bytes = pn_tensor_bytes(users->tensor);
      saving += users->writers.at[0] == g ? bytes : outlives ? 0 : -bytes;
    }
  }
  return saving;
}

// Merging leaves some kernels far ahead of their readers. What a small one reads is better read
// while the cache still has it.
static void postpone_large_results(pn_grouper *gr) {
  pn_groups in_order = pn_current_order(gr);
  for (int i = in_order.count - 1; i >= 0; i--) {
    pn_group *g = in_order.at[i];
    int64_t large = gr->planner->target->cache_bytes / 4;
    if (g->tasks.count && pn_part_of(g)->work.memory_bytes > (double)large &&
        saving_if_late(gr, g) > large)
      pn_order_postpone(&gr->order, &g->node);
  }
}

static pn_block *block_of(const pn_grouper *gr) {
  pn_block *block = PN_NEW(gr->planner->arena, pn_block);
  pn_groups in_order = pn_current_order(gr);
  PN_EACH (g, in_order) {
    if ((*g)->tasks.count && (*g)->step.parts.count == 1) {
      pn_try_tiles(gr->planner, pn_part_of(*g));
      (*g)->step.seconds = pn_part_of(*g)->estimate.seconds;
    }
    PN_PUSH(gr->planner->arena, &block->steps, (*g)->step);
    block->seconds += (*g)->step.seconds;
  }
  return block;
}

pn_block *pn_plan_block(pn_planner *planner, pn_tasks tasks, int count, pn_tensor *const *results,
                        pn_tensor *const *destinations) {
  pn_grouper gr = {.planner = planner};
  pn_mark_cold_inputs(planner, tasks);
  for (int i = 0; i < count; i++) {
    results[i]->access_count++;
    destinations[i]->access_count++;
  }
  tasks = pn_nest_products(planner, pn_chain_transforms(planner, tasks));
  pn_groups in_order = {0};
  PN_EACH (task, tasks) PN_PUSH(planner->arena, &in_order, pn_group_for(&gr, *task));
  pn_set_order(&gr, in_order);
  pn_merge_groups(&gr, 0);

  // A program of one kernel is probably an eager op, soon to be called with other shapes.
  in_order = pn_current_order(&gr);
  if (!planner->loop_depth && in_order.count == 1 && in_order.at[0]->tasks.count) {
    pn_serve_any_size(planner, pn_part_of(in_order.at[0]));
  }

  if (planner->forced_schedule && !planner->loop_depth) pn_force_schedule(&gr);

  // The tasks that finish partial results get their own chance to merge.
  int first_round = gr.versions;
  gr.flags = PN_SEARCH_NO_PARTIALS;
  pn_set_order(&gr, add_finishers(&gr));
  pn_merge_groups(&gr, first_round);

  pn_set_order(&gr, pn_current_order(&gr));
  place_results(&gr, count, results, destinations);
  postpone_large_results(&gr);
  pn_share_launches(&gr);

  pn_block *block = block_of(&gr);
  pn_overlap_collectives(planner, block);
  pn_plan_caching(planner, block);
  return block;
}
