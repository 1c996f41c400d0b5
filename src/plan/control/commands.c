// A loop or branch as a command around the steps of its bodies.
#include <math.h>

#include "ir/builder.h"
#include "plan/control/control.h"

static bool is_among(const pn_tensor *tensor, pn_tensor *const *tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (tensors[i] == tensor) return true;
  }
  return false;
}

static pn_block *plan_region(pn_planner *planner, const pn_graph *graph, pn_tensor *const *inputs,
                             int writable_count, pn_tensor *const *destinations) {
  pn_tasks tasks = {0};
  graph = pn_prepare_products(planner, graph);
  pn_lowering *lowering = pn_enter_region(planner, graph, inputs, writable_count, false, &tasks);
  // A branch may also overwrite an operand whose memory a result has taken over.
  for (int i = writable_count; i < graph->parameters.count; i++) {
    if (is_among(inputs[i], destinations, graph->results.count))
      pn_bind(lowering, graph->parameters.at[i], inputs[i], true);
  }
  pn_tensor **results = pn_lower(lowering, graph->results, destinations);
  return pn_plan_block(planner, tasks, graph->results.count, results, destinations);
}

// A while's body followed by its condition, so that the two share kernels.
static const pn_graph *body_then_condition(pn_arena *arena, const pn_node *node) {
  pn_builder *builder = pn_builder_create(arena);
  int carries = node->results.count, count = node->operands.count;
  pn_value **state = PN_NEW_ARRAY(arena, pn_value *, count + 1);
  for (int i = 0; i < count; i++) state[i] = pn_add_parameter(builder, node->operands.at[i]->type);
  pn_values next = pn_inline(builder, node->regions.at[1], (pn_values){state, count});
  pn_value **after = PN_COPY_ARRAY(arena, pn_value *, state, count + 1);
  for (int i = 0; i < carries; i++) after[i] = next.at[i];
  after[carries] = pn_inline(builder, node->regions.at[0], (pn_values){after, count}).at[0];
  return pn_builder_finish(builder, (pn_values){after, carries + 1});
}

// Guards a while's kernels if checking the predicate in each is cheaper than deciding on every
// trip. Returns what remains to pay for a trip.
static double choose_guard(pn_planner *planner, pn_task *task, const pn_block *body) {
  double decision_seconds = pn_decision_time(planner->target);
  double guarded = decision_seconds / PN_GUARDED_TRIPS;
  PN_EACH (step, body->steps) {
    bool generated = step->parts.count || step->task->kind == PN_TASK_OWN_EMITTER;
    guarded += generated ? 2 * planner->target->cache_latency : INFINITY;
  }
  if (guarded >= decision_seconds) return decision_seconds;
  task->guard = pn_new_tensor(planner, (pn_type){PN_PRED, {0}});
  pn_add_access(planner, task, task->guard, NULL, true);
  return guarded;
}

// A second name for the memory of `tensor`. Clearing its `host` later makes it a copy instead, with
// no need to plan the body again. Fusion tells tensors apart by name, so no block may use both.
static pn_tensor *stand_in_for(pn_planner *planner, pn_tensor *tensor) {
  pn_tensor *stand_in = pn_new_tensor(planner, (pn_type){tensor->dtype, PN_INTS(tensor->count)});
  stand_in->host = tensor;
  return stand_in;
}

// The body sees each small carry through a stand-in, so that pn_plan_block may set it aside.
static pn_block *plan_trip(pn_planner *planner, const pn_graph *body, pn_tensor **inputs,
                           int carries, pn_tensor *const *destinations) {
  pn_tensor **ends = PN_COPY_ARRAY(planner->arena, pn_tensor *, destinations, carries + 1);
  inputs = PN_COPY_ARRAY(planner->arena, pn_tensor *, inputs, body->parameters.count);
  for (int i = 0; i < carries; i++) {
    if (destinations[i]->count > planner->target->wave_size) continue;
    inputs[i] = ends[i] = stand_in_for(planner, destinations[i]);
    ends[i]->detachable = true;
  }
  pn_block *block = plan_region(planner, body, inputs, carries, ends);
  for (int i = 0; i < carries; i++) destinations[i]->stays_in_scratch |= ends[i]->stays_in_scratch;
  return block;
}

// A while's first test comes before the loop, and each later one at the end of a trip. The first
// may share a kernel with what writes its inputs, so it must not see them through stand-ins.
static void plan_first_test(pn_planner *planner, pn_task *task, pn_tensor *const *inputs,
                            pn_alternative *way) {
  const pn_graph *condition = pn_prepare_products(planner, task->node->regions.at[0]);
  pn_lowering *lowering = pn_enter_region(planner, condition, inputs, 0, false, &way->tasks);
  task->selector = pn_lower(lowering, condition->results, NULL)[0];
  way->results[task->node->results.count] = task->selector;
  pn_add_access(planner, task, task->selector, NULL, true);
}

static void plan_loop_body(pn_planner *planner, pn_task *task, pn_tensor **inputs,
                           pn_alternative *way) {
  const pn_node *node = task->node;
  int carries = node->results.count;
  const pn_graph *body;
  if (node->op == PN_OP_WHILE) {
    body = body_then_condition(planner->arena, node);
  } else {
    pn_tensor *trip = inputs[node->operands.count] = pn_new_tensor(planner, (pn_type){PN_S32, {0}});
    trip->kind = PN_TENSOR_TRIP;
    trip->index = planner->repeat_depth;
    body = node->regions.at[0];
  }
  int repeats = node->op == PN_OP_REPEAT;
  planner->repeat_depth += repeats;
  planner->loop_depth++;
  pn_block *block = plan_trip(planner, body, inputs, carries, way->results);
  planner->loop_depth--;
  planner->repeat_depth -= repeats;
  PN_PUSH(planner->arena, &task->bodies, block);
  double decision = repeats ? 0 : choose_guard(planner, task, block);
  task->seconds = pn_expected_trips(node) * (block->seconds + decision);
}

// The body sees each argument of the program through a stand-in, which becomes a copy in the
// scratch if a brief library call turns out to use it.
static void plan_loop(pn_planner *planner, pn_task *task, pn_tensor **inputs, pn_alternative *way) {
  const pn_node *node = task->node;
  if (node->op == PN_OP_WHILE) plan_first_test(planner, task, inputs, way);
  pn_tensor **seen = PN_COPY_ARRAY(planner->arena, pn_tensor *, inputs, node->operands.count + 1);
  for (int i = node->results.count; i < node->operands.count; i++) {
    if (inputs[i]->kind == PN_TENSOR_ARGUMENT) seen[i] = stand_in_for(planner, inputs[i]);
  }
  plan_loop_body(planner, task, seen, way);
  pn_tasks copies = {0};
  for (int i = node->results.count; i < node->operands.count; i++) {
    if (seen[i] == inputs[i] || !seen[i]->stays_in_scratch) continue;
    seen[i]->host = NULL;
    pn_add_move(planner, &copies, inputs[i], seen[i], node->operands.at[i]->type.dims);
    inputs[i] = seen[i];
  }
  PN_EACH (earlier, way->tasks) PN_PUSH(planner->arena, &copies, *earlier);
  way->tasks = copies;
}

// The parameter that a branch's result is, perhaps updated, or -1.
static int passed_parameter(const pn_graph *branch, int result) {
  const pn_value *value = branch->results.at[result];
  while (pn_is_update(value->node) || pn_defined_by(value, PN_OP_WHILE) ||
         pn_defined_by(value, PN_OP_REPEAT)) {
    value = value->node->operands.at[value->position];
  }
  return value->node ? -1 : value->position;
}

// A result that some branch only hands on takes over its operand's memory, as a carry does.
static void take_passed_operands(const pn_lowering *lowering, const pn_node *node,
                                 pn_tensor **inputs, pn_tensor **results) {
  for (int r = 0; r < node->results.count; r++) {
    PN_EACH (branch, node->regions) {
      int p = passed_parameter(*branch, r);
      if (p < 0 || is_among(inputs[p], results, r) ||
          !pn_can_take(lowering, node->operands.at[1 + p], node))
        continue;
      results[r] = inputs[p];
      // Only a loop's body may set its carry aside. A branch would do so for the whole trip.
      results[r]->detachable = false;
    }
  }
}

static void plan_branches(pn_planner *planner, pn_task *task, pn_tensor *const *inputs,
                          const pn_alternative *way) {
  PN_EACH (branch, task->node->regions) {
    planner->branch_depth++;
    pn_block *block = plan_region(planner, *branch, inputs, 0, way->results);
    planner->branch_depth--;
    PN_PUSH(planner->arena, &task->bodies, block);
    task->seconds += block->seconds / task->node->regions.count;
  }
  task->seconds += pn_decision_time(planner->target);
}

pn_alternative pn_as_commands(const pn_lowering *outer, const pn_node *node) {
  pn_planner *planner = outer->planner;
  pn_alternative way = {.results = pn_new_results(planner, node)};
  pn_lowering lowering = pn_redirect(outer, &way.tasks);
  pn_task *task = pn_new_task(&lowering, PN_TASK_CONTROL, node);
  pn_tensor **inputs = pn_region_inputs(outer, node);
  int carries = node->op == PN_OP_CASE ? 0 : node->results.count;
  for (int i = 0; i < carries; i++) {
    way.results[i] = inputs[i] = pn_take_tensor(&lowering, node->operands.at[i], node);
  }
  if (node->op == PN_OP_CASE) take_passed_operands(&lowering, node, inputs, way.results);
  for (int i = 0; i < node->results.count; i++) {
    pn_add_access(planner, task, way.results[i], NULL, true);
  }
  if (pn_is_effectful(node)) pn_add_access(planner, task, planner->effects, NULL, true);
  if (node->op == PN_OP_CASE) {
    task->selector = inputs[node->operands.count - 1] =
        pn_tensor_in_memory(&lowering, node->operands.at[0]);
    plan_branches(planner, task, inputs, &way);
  } else {
    plan_loop(planner, task, inputs, &way);
  }
  for (int i = carries; i < node->operands.count; i++) {
    pn_add_access(planner, task, inputs[i], NULL, false);
  }
  pn_add_task(planner, &way.tasks, task);
  way.seconds = task->seconds;
  return way;
}
