// Making groups, and finding their dependencies.
#include "plan/grouping/groups.h"

void pn_set_choice(pn_grouper *gr, pn_group *g, pn_choice choice) {
  g->anchor = choice.anchor;
  g->step.parts.count = 0;
  PN_PUSH(gr->planner->arena, &g->step.parts, choice.part);
  g->step.seconds = choice.part->estimate.seconds;
}

pn_group *pn_group_for(pn_grouper *gr, pn_task *task) {
  pn_planner *planner = gr->planner;
  pn_group *g = PN_NEW(planner->arena, pn_group);
  if (!pn_task_fuses(task)) {
    g->step = (pn_step){.task = task, .seconds = task->seconds};
    if (task->part) PN_PUSH(planner->arena, &g->step.parts, task->part);
    return g;
  }
  PN_PUSH(planner->arena, &g->tasks, task);
  g->version = ++gr->versions;
  g->accesses = task->accesses.count;
  pn_choice choice = {0};
  pn_try_task(planner, g->tasks, task, gr->flags, &choice);
  if (!choice.part)
    pn_raise(planner->arena, PN_UNIMPLEMENTED, "an array is too large for one kernel");
  pn_set_choice(gr, g, choice);
  return g;
}

pn_tensor_users *pn_users_of(pn_grouper *gr, pn_tensor *tensor) {
  tensor = pn_tensor_root(tensor);
  void **slot = pn_tensor_slot(gr->planner->arena, &gr->users, tensor);
  if (!*slot) {
    pn_tensor_users *users = *slot = PN_NEW(gr->planner->arena, pn_tensor_users);
    users->tensor = tensor;
    PN_PUSH(gr->planner->arena, &gr->tensors, users);
  }
  return *slot;
}

static void depend(pn_grouper *gr, pn_group *earlier) {
  if (earlier != gr->current) pn_order_require(&gr->order, &earlier->node, &gr->current->node);
}

static void note_use(void *context, pn_tensor *tensor, bool written) {
  pn_grouper *gr = context;
  pn_tensor_users *users = pn_users_of(gr, tensor);
  pn_groups *same = written ? &users->writers : &users->readers;
  if (same->count && same->at[same->count - 1] == gr->current) return;
  if (users->writers.count) depend(gr, users->writers.at[users->writers.count - 1]);
  for (; written && users->readers_seen < users->readers.count; users->readers_seen++) {
    depend(gr, users->readers.at[users->readers_seen]);
  }
  PN_PUSH(gr->planner->arena, same, gr->current);
}

void pn_set_order(pn_grouper *gr, pn_groups in_order) {
  gr->order = (pn_order){.arena = gr->planner->arena};
  gr->users = (pn_map){0};
  gr->tensors.count = 0;
  PN_EACH (g, in_order) {
    gr->current = *g;
    pn_order_append(&gr->order, &(*g)->node);
    pn_visit_step(gr->planner->target, &(*g)->step, note_use, gr);
  }
}

pn_groups pn_current_order(const pn_grouper *gr) {
  pn_groups in_order = {0};
  PN_EACH (node, gr->order.nodes) {
    if (*node) PN_PUSH(gr->planner->arena, &in_order, (pn_group *)*node);
  }
  return in_order;
}
