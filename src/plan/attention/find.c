// Finds groups. A product of two thin matrices seeds one, and fixes its axes. Everything computed
// from that product must be elementwise on the domain, or a sink; any other use would need the
// scores in memory, and ends the attempt.
#include <math.h>

#include "plan/attention/finder.h"

// A product with fewer points stays in the cache, and one with less depth is never stored anyway.
enum { FEWEST_PLAIN_POINTS = 1 << 20, LEAST_PLAIN_DEPTH = 17 };

static bool keeps_points(const pn_node *node) {
  return pn_has_trait(node->op, PN_ELEMENTWISE) || pn_keeps_elements(node);
}

static bool make_live(pn_finder *f, pn_on_axes array) {
  if (!array.value) return false;
  pn_finding *known = &f->facts[array.value->id];
  known->group = f->group;
  known->flat = array.flat;
  if (!known->last_user) return false;
  f->last_use = (int)pn_max(f->last_use, known->last_user->id);
  return pn_scalar_of(f, array);
}

static bool visit(pn_finder *f, const pn_node *node) {
  pn_attention_group *group = f->group;
  pn_on_axes live = {0};
  uint64_t after = 0;
  PN_EACH (operand, node->operands) {
    const pn_finding *known = &f->facts[(*operand)->id];
    after |= pn_sinks_before(f, *operand);
    if (known->group == group) live = (pn_on_axes){*operand, known->flat};
  }
  PN_EACH (result, node->results) f->facts[(*result)->id].after = after;
  if (!live.flat) return true;
  if (keeps_points(node)) return make_live(f, pn_result_on_axes(f->space, node, live));
  return pn_add_sinks(f, node, live, after);
}

// Each operand's longest free dimension is tiled, and all others count as batch dimensions.
static pn_on_axes name_axes(pn_finder *f) {
  pn_attention_group *group = f->group;
  const pn_value *scores = f->seed->results.at[0];
  int longest[2];
  for (int side = 0; side < 2; side++) {
    pn_factor s = pn_side_of_dot(f->space->arena, f->seed, side);
    if (!s.free.count) return (pn_on_axes){0};
    int first = longest[side] = pn_first_free(f->seed, side);
    for (int d = first; d < first + s.free.count; d++) {
      if (pn_dim(scores, d) >= pn_dim(scores, longest[side])) longest[side] = d;
    }
    if (pn_dim(scores, longest[side]) == 1) return (pn_on_axes){0};
  }
  const pn_index *position[PN_MAX_RANK];
  group->axis_count = PN_FIRST_BATCH_AXIS;
  for (int d = 0; d < pn_rank(scores); d++) {
    position[d] = pn_index_constant(f->space, 0);
    if (pn_dim(scores, d) == 1) continue;
    int axis = d == longest[0] ? 0 : d == longest[1] ? 1 : group->axis_count++;
    if (axis == PN_MOST_AXES) return (pn_on_axes){0};
    group->sizes[axis] = pn_dim(scores, d);
    position[d] = pn_index_variable(f->space, axis, group->sizes[axis]);
  }
  return pn_array_at(f->space, scores, position);
}

// The maximum must have no use on the domain but in the exponential.
static bool finish_scalars(pn_finder *f) {
  pn_attention_group *group = f->group;
  pn_value *results[1 + PN_MOST_SINKS] = {group->score};
  for (int i = 0; i < group->sink_count; i++) results[1 + i] = group->sinks[i].weight;
  group->scalars = pn_builder_finish(f->scalars, (pn_values){results, 1 + group->sink_count});
  uint64_t *inputs = PN_NEW_ARRAY(f->space->arena, uint64_t, group->scalars->value_count);
  for (int i = 0; i < group->input_count; i++) inputs[i] = pn_bit(i);
  PN_EACH (node, group->scalars->nodes) {
    PN_EACH (operand, (*node)->operands) {
      if (!(*operand)->node && group->inputs[(*operand)->position].statistic == group->sinks)
        return false;
      inputs[(*node)->results.at[0]->id] |= inputs[(*operand)->id];
    }
  }
  group->inputs_of = inputs;
  return true;
}

static bool grow_group(pn_finder *f) {
  pn_attention_group *group = f->group;
  group->inputs[group->input_count++].parameter =
      pn_add_parameter(f->scalars, (pn_type){.dtype = PN_F32});
  group->score = pn_full(f->scalars, (pn_type){.dtype = PN_F32}, 0);
  if (!make_live(f, name_axes(f))) return false;
  for (int n = f->seed->id + 1; n <= f->last_use; n++) {
    if (!visit(f, f->graph->nodes.at[n])) return false;
  }
  return (group->shift || !group->has_softmax) && finish_scalars(f);
}

static pn_finding *gather_facts(pn_arena *arena, const pn_graph *graph) {
  pn_finding *facts = PN_NEW_ARRAY(arena, pn_finding, graph->value_count);
  PN_EACH (node, graph->nodes) {
    bool from_product = (*node)->op == PN_OP_DOT;
    PN_EACH (operand, (*node)->operands) {
      pn_finding *known = &facts[(*operand)->id];
      known->uses++;
      known->last_user = *node;
      from_product |= known->from_product && keeps_points(*node);
    }
    if (from_product) facts[(*node)->results.at[0]->id].from_product = true;
  }
  PN_EACH (result, graph->results) facts[(*result)->id].last_user = NULL;
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const pn_node *node = graph->nodes.at[n];
    if (pn_folds_floats_with(node, PN_OP_MAXIMUM, -INFINITY) ||
        (keeps_points(node) && facts[node->results.at[0]->id].feeds_max)) {
      PN_EACH (operand, node->operands) facts[(*operand)->id].feeds_max = true;
    }
  }
  return facts;
}

static pn_attention_group *try_seed(pn_planner *planner, const pn_graph *graph, pn_finding *facts,
                                    const pn_node *seed, bool has_softmax) {
  pn_attention_group *group = PN_NEW(planner->arena, pn_attention_group);
  *group = (pn_attention_group){planner, .keys = 1, .has_softmax = has_softmax, .scale = 1};
  pn_finder f = {
      graph, &planner->space, facts, group, seed, .scalars = pn_builder_create(planner->arena)};
  if (!grow_group(&f) || !pn_plan_passes(group)) return NULL;
  for (int i = 0; i < group->sink_count; i++)
    facts[group->sinks[i].product.value->id].claimed = true;
  return group;
}

static bool is_worth_hiding(pn_arena *arena, const pn_node *dot) {
  pn_factor side = pn_side_of_dot(arena, dot, 0);
  return pn_element_count(dot->results.at[0]->type) >= FEWEST_PLAIN_POINTS &&
         pn_ints_product(pn_ints_picked(arena, side.value->type.dims, side.contracting)) >=
             LEAST_PLAIN_DEPTH;
}

pn_attention_groups pn_find_attention_groups(pn_planner *planner, const pn_graph *graph) {
  pn_attention_groups groups = {0};
  pn_finding *facts = gather_facts(planner->arena, graph);
  for (int has_softmax = 1; has_softmax >= 0; has_softmax--) {
    PN_EACH (node, graph->nodes) {
      if ((*node)->op != PN_OP_DOT) continue;
      bool promising = has_softmax ? facts[(*node)->results.at[0]->id].feeds_max
                                   : is_worth_hiding(planner->arena, *node);
      pn_attention_group *group =
          promising ? try_seed(planner, graph, facts, *node, has_softmax) : NULL;
      if (group) PN_PUSH(planner->arena, &groups, group);
    }
  }
  return groups;
}
