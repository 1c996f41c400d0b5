// Compares the ways of running a loop or branch.
#include "base/numbers.h"
#include "ir/builder.h"
#include "plan/control/control.h"

enum { MOST_KERNEL_NODES = 6000 };

static const double least_gain = 0.97; // Pays for compiling more kernels.

// The same repeat, with `factor` trips in each of its own.
static const pn_node *unrolled(pn_arena *arena, const pn_node *node, int factor) {
  pn_builder *builder = pn_builder_create(arena);
  const pn_graph *body = node->regions.at[0];
  int carries = node->results.count, last = node->operands.count;
  pn_value **state = PN_NEW_ARRAY(arena, pn_value *, last + 1);
  for (int i = 0; i <= last; i++)
    state[i] = pn_add_parameter(builder, body->parameters.at[i]->type);
  pn_type counter = state[last]->type;
  pn_value *first =
      pn_binary(builder, PN_OP_MULTIPLY, state[last], pn_full(builder, counter, factor));
  for (int trip = 0; trip < factor; trip++) {
    state[last] = pn_binary(builder, PN_OP_ADD, first, pn_full(builder, counter, trip));
    pn_values next = pn_inline(
        builder, body, (pn_values){PN_COPY_ARRAY(arena, pn_value *, state, last + 1), last + 1});
    // Behind a barrier, a carry looks to the next trip as it would in memory.
    for (int i = 0; i < carries; i++)
      state[i] = pn_build_one(builder, PN_OP_BARRIER, PN_VALUES(next.at[i]), next.at[i]->type,
                              (pn_attributes){0});
  }
  body = pn_builder_finish(builder, (pn_values){state, carries});
  pn_node *copy = PN_COPY_ARRAY(arena, pn_node, node, 1);
  copy->regions.at = PN_COPY_ARRAY(arena, const pn_graph *, &body, 1);
  copy->attributes.repeat.trips /= factor;
  return copy;
}

static double copying_seconds(const pn_block *block) {
  double seconds = 0;
  PN_EACH (step, block->steps) {
    if (!step->task && step->parts.at[0]->fusion->tasks.at[0]->task->source)
      seconds += step->seconds;
  }
  return seconds;
}

// With several trips in one body, the brief kernels where two trips meet can merge, and a carry
// needs no copy back to its place. Returns 1 where those are too small a part of the time.
static int unroll_factor(const pn_target *target, const pn_task *loop) {
  enum { MOST_STEPS = 6, FEWEST_TRIPS = 8 };
  static const int factors[] = {4, 3, 2, 5};
  if (loop->node->op != PN_OP_REPEAT || !pn_is_gpu(target)) return 1;
  const pn_block *body = loop->bodies.at[0];
  int64_t trips = loop->node->attributes.repeat.trips;
  if (body->steps.count < 2 || body->steps.count > MOST_STEPS || trips < FEWEST_TRIPS) return 1;
  bool brief = body->seconds <= 50 * target->launch_seconds;
  if (!brief && 12 * copying_seconds(body) < body->seconds) return 1;
  if (!brief && trips % 2 == 0) return 2;
  PN_EACH (step, body->steps) {
    if (step->task && step->task->bodies.count) return 1;
  }
  for (int i = 0; i < PN_COUNT_OF(factors); i++) {
    if (trips % factors[i] == 0) return factors[i];
  }
  return 1;
}

// The size of a node with its regions, or more than the limit if no kernel can hold it.
static int64_t kernel_nodes(const pn_node *node) {
  switch (node->op) {
  case PN_OP_SCAN:
  case PN_OP_SORT:
  case PN_OP_TOP_K:
  case PN_OP_DFT:
  case PN_OP_ROUTINE:
  case PN_OP_FOREIGN_CALL:
  case PN_OP_COLLECTIVE:
  case PN_OP_SEND:
  case PN_OP_RECV: return MOST_KERNEL_NODES + 1;
  default: break;
  }
  if (node->op == PN_OP_CASE && node->regions.count == 1) return MOST_KERNEL_NODES + 1;
  int64_t count = 1;
  PN_EACH (region, node->regions) {
    for (int n = 0; n < (*region)->nodes.count && count <= MOST_KERNEL_NODES; n++) {
      count += kernel_nodes((*region)->nodes.at[n]);
    }
  }
  return count;
}

static bool has_lanes(const pn_node *node) {
  PN_EACH (region, node->regions) {
    PN_EACH (inner, (*region)->nodes) {
      if (has_lanes(*inner)) return true;
    }
  }
  return node->op == PN_OP_WHILE && node->attributes.loop.per_lane;
}

void pn_lower_control_flow(pn_lowering *lowering, const pn_node *node) {
  pn_alternative best = {0};
  if (lowering->in_kernel) {
    best.results = pn_inline_control_flow(lowering, lowering, node);
  } else {
    best = pn_as_commands(lowering, node);
    const pn_task *commands = best.tasks.at[best.tasks.count - 1];
    bool fits = kernel_nodes(node) <= MOST_KERNEL_NODES;
    for (int lanes_apart = has_lanes(node); fits && lanes_apart >= 0; lanes_apart--) {
      pn_alternative fused = pn_as_kernel(lowering, node, lanes_apart);
      if (fused.seconds < best.seconds) best = fused;
    }
    int factor = best.seconds > commands->seconds / 2
                     ? unroll_factor(lowering->planner->target, commands)
                     : 1;
    if (factor > 1) {
      pn_alternative longer =
          pn_as_commands(lowering, unrolled(lowering->planner->arena, node, factor));
      if (longer.seconds < least_gain * best.seconds) best = longer;
    }
  }
  PN_EACH (task, best.tasks) PN_PUSH(lowering->planner->arena, lowering->tasks, *task);
  for (int i = 0; i < node->results.count; i++) {
    pn_bind(lowering, node->results.at[i], best.results[i], true);
  }
}
