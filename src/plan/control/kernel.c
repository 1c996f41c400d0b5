// A loop or branch inside one kernel, as tasks between brackets.
#include <math.h>

#include "plan/control/control.h"
#include "plan/schedule/search.h"

enum { MOST_ANCHOR_CARRIES = 3, MOST_COPIED_CARRY_BYTES = 1024 };

static void add_bracket(pn_lowering *lowering, pn_task_kind kind, const pn_node *node,
                        pn_tensor *tensor, pn_ints dims) {
  pn_planner *planner = lowering->planner;
  pn_task *task = pn_new_task(lowering, kind, node);
  task->dims = dims;
  if (tensor)
    pn_add_access(planner, task, tensor, pn_own_index(planner, dims), kind == PN_TASK_BEGIN_REPEAT);
  pn_add_task(planner, lowering->tasks, task);
}

static void inline_region(pn_lowering *outer, const pn_graph *graph, pn_tensor *const *inputs,
                          int writable_count, pn_tensor *const *destinations) {
  pn_planner *planner = outer->planner;
  if (!outer->in_kernel) graph = pn_expand_products(planner, graph);
  pn_lowering *lowering =
      pn_enter_region(planner, graph, inputs, writable_count, true, outer->tasks);
  pn_tensor **results = pn_lower(lowering, graph->results, destinations);
  for (int i = 0; i < graph->results.count; i++) {
    pn_add_move(planner, outer->tasks, results[i], destinations[i],
                graph->results.at[i]->type.dims);
  }
  add_bracket(outer, PN_TASK_END, NULL, NULL, (pn_ints){0});
}

// In a loop per lane, each slice looks at its own predicate instead of at whether any holds.
static void add_loop_test(pn_lowering *outer, const pn_node *node, pn_tensor *const *inputs) {
  const pn_graph *condition = node->regions.at[0];
  if (!outer->in_kernel) condition = pn_expand_products(outer->planner, condition);
  pn_value *predicate = condition->results.at[0];
  bool per_lane = outer->planner->lanes_apart && node->attributes.loop.per_lane;
  if (per_lane && pn_defined_by(predicate, PN_OP_REDUCE))
    predicate = predicate->node->operands.at[0];
  pn_lowering *lowering = pn_enter_region(outer->planner, condition, inputs, 0, true, outer->tasks);
  pn_tensor *tensor = pn_lower(lowering, PN_VALUES(predicate), NULL)[0];
  add_bracket(outer, PN_TASK_LEAVE_UNLESS, node, tensor, predicate->type.dims);
}

static bool is_updated_in_place(const pn_graph *body, int carry) {
  const pn_value *value = body->results.at[carry];
  while (pn_is_update(value->node)) value = value->node->operands.at[value->position];
  // A small array does better on the chip, even at the price of a copy in and a copy out.
  return value == body->parameters.at[carry] && pn_byte_size(value->type) > MOST_COPIED_CARRY_BYTES;
}

static pn_tensor **inline_loop(pn_lowering *lowering, pn_lowering *before, const pn_node *node) {
  pn_planner *planner = lowering->planner;
  const pn_graph *body = node->regions.at[node->regions.count - 1];
  pn_tensor **inputs = pn_region_inputs(lowering, node), **results = pn_new_results(planner, node);
  for (int i = 0; i < node->results.count; i++) {
    if (is_updated_in_place(body, i)) {
      results[i] = inputs[i] = pn_take_tensor(before, node->operands.at[i], node);
    } else {
      inputs[i] =
          lowering->in_kernel ? results[i] : pn_new_tensor(planner, node->results.at[i]->type);
      pn_add_copy(lowering, node->operands.at[i], inputs[i]);
    }
  }
  if (node->op == PN_OP_REPEAT) {
    pn_tensor *trip = inputs[node->operands.count] = pn_new_tensor(planner, (pn_type){PN_S32, {0}});
    add_bracket(lowering, PN_TASK_BEGIN_REPEAT, node, trip, (pn_ints){0});
  } else {
    add_bracket(lowering, PN_TASK_BEGIN_LOOP, node, NULL, (pn_ints){0});
    add_loop_test(lowering, node, inputs);
  }
  inline_region(lowering, body, inputs, node->results.count, inputs);
  for (int i = 0; i < node->results.count; i++) {
    if (lowering->facts[node->results.at[i]->id].last_read < 0) continue;
    pn_add_move(planner, lowering->tasks, inputs[i], results[i], node->results.at[i]->type.dims);
  }
  return results;
}

static pn_tensor **inline_branches(pn_lowering *lowering, const pn_node *node) {
  pn_tensor **inputs = pn_region_inputs(lowering, node);
  pn_tensor **results = pn_new_results(lowering->planner, node);
  pn_tensor *index = pn_stored_tensor(lowering, node->operands.at[0]);
  for (int branch = 0; branch < node->regions.count; branch++) {
    add_bracket(lowering, PN_TASK_BEGIN_BRANCH, node, index, (pn_ints){0});
    lowering->tasks->at[lowering->tasks->count - 1]->branch = branch;
    inline_region(lowering, node->regions.at[branch], inputs, 0, results);
  }
  return results;
}

pn_tensor **pn_inline_control_flow(pn_lowering *lowering, pn_lowering *before,
                                   const pn_node *node) {
  if (node->op == PN_OP_CASE) return inline_branches(lowering, node);
  return inline_loop(lowering, before, node);
}

static bool has_same_dims_as_any(const pn_task *task, pn_task *const *others, int count) {
  for (int i = 0; i < count; i++) {
    if (pn_ints_equal(task->dims, others[i]->dims)) return true;
  }
  return false;
}

// A loop is independent along the lanes of its predicate, or else perhaps along some leading
// dimensions, or one other, of what it carries. Failing all that, it is one slice.
static pn_choice slice_control_flow(pn_planner *planner, pn_tasks tasks) {
  pn_choice best = {0};
  pn_task *tried[MOST_ANCHOR_CARRIES];
  int count = 0;
  for (int t = tasks.count - 1; t >= 0; t--) {
    pn_task *task = tasks.at[t];
    if (task->kind == PN_TASK_LEAVE_UNLESS && pn_ints_product(task->dims) > 1) {
      pn_anchor lanes = {task, pn_ints_range(planner->arena, 0, task->dims.count), 0};
      pn_try_anchor(planner, tasks, lanes, PN_SEARCH_THOROUGH, &best);
      return best;
    }
    if (task->source && pn_ints_product(task->dims) > 1 && count < MOST_ANCHOR_CARRIES &&
        !has_same_dims_as_any(task, tried, count)) {
      tried[count++] = task;
    }
  }
  pn_try_anchor(planner, tasks, (pn_anchor){.task = tasks.at[0]}, PN_SEARCH_THOROUGH, &best);
  for (int i = 0; i < count; i++) {
    for (int d = 0; d < tried[i]->dims.count; d++) {
      if (tried[i]->dims.at[d] == 1) continue;
      pn_anchor leading = {tried[i], pn_ints_range(planner->arena, 0, d + 1), 0};
      pn_anchor alone = {tried[i], pn_ints_range(planner->arena, d, d + 1), 0};
      pn_try_anchor(planner, tasks, leading, PN_SEARCH_THOROUGH, &best);
      if (d) pn_try_anchor(planner, tasks, alone, PN_SEARCH_THOROUGH, &best);
    }
  }
  return best;
}

typedef struct {
  pn_planner *planner;
  pn_task *task;
} access_collector;

static void collect_access(void *context, pn_tensor *tensor, bool written) {
  access_collector *collector = context;
  pn_add_access(collector->planner, collector->task, tensor, NULL, written);
}

pn_alternative pn_as_kernel(const pn_lowering *outer, const pn_node *node, bool lanes_apart) {
  pn_planner *planner = outer->planner;
  planner->lanes_apart = lanes_apart;
  pn_alternative way = {.seconds = INFINITY};
  pn_tasks inside = {0};
  pn_lowering lowering = pn_redirect(outer, &inside), before = pn_redirect(outer, &way.tasks);
  way.results = pn_inline_control_flow(&lowering, &before, node);
  for (int i = 0; i < node->results.count; i++) way.results[i]->access_count++;
  pn_part *part = slice_control_flow(planner, inside).part;
  if (!part) return way;

  pn_task *task = pn_new_task(&before, PN_TASK_KERNEL, node);
  task->part = part;
  task->seconds = part->estimate.seconds;
  pn_step step = {.parts = {&task->part, 1, 1}};
  pn_visit_step(planner->target, &step, collect_access, &(access_collector){planner, task});
  pn_add_task(planner, &way.tasks, task);
  way.seconds = task->seconds;
  return way;
}
