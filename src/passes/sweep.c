#include "passes/sweep.h"

#include "passes/ranges.h"

pn_sweep pn_sweep_begin(pn_builder *builder, const pn_graph *graph, pn_values arguments) {
  pn_sweep sweep = {builder, graph, PN_NEW_ARRAY(builder->arena, pn_value *, graph->value_count),
                    pn_count_uses(builder->arena, graph),
                    .last_user = PN_NEW_ARRAY(builder->arena, const pn_node *, graph->value_count)};
  PN_EACH (node, graph->nodes) {
    PN_EACH (operand, (*node)->operands) sweep.last_user[(*operand)->id] = *node;
  }
  for (int i = 0; i < arguments.count; i++)
    sweep.now[graph->parameters.at[i]->id] = arguments.at[i];
  return sweep;
}

pn_values pn_sweep_values(const pn_sweep *sweep, pn_values old) {
  pn_value **values = PN_NEW_ARRAY(sweep->builder->arena, pn_value *, old.count);
  for (int i = 0; i < old.count; i++) values[i] = sweep->now[old.at[i]->id];
  return (pn_values){values, old.count};
}

pn_node_spec pn_sweep_spec(const pn_sweep *sweep, const pn_node *old) {
  sweep->builder->location = old->location;
  return pn_spec_of(sweep->builder->arena, old, pn_sweep_values(sweep, old->operands));
}

void pn_sweep_bind(const pn_sweep *sweep, const pn_node *old, pn_values results) {
  for (int i = 0; i < old->results.count; i++) sweep->now[old->results.at[i]->id] = results.at[i];
}

void pn_sweep_copy(const pn_sweep *sweep, const pn_node *old) {
  pn_node_spec spec = pn_sweep_spec(sweep, old);
  pn_sweep_bind(sweep, old, pn_build(sweep->builder, &spec));
}

typedef struct {
  pn_arena *arena;
  const pn_target *target;
  const pn_sweep_rule *rules;
  bool changed;
  pn_map swept; // Regions that nodes share stay shared.
} sweeper;

static pn_values apply_first(const pn_sweep_rule *rules, const pn_sweep *sweep,
                             const pn_node_spec *spec) {
  for (const pn_sweep_rule *rule = rules; rule->apply; rule++) {
    pn_values results = rule->op == spec->op ? rule->apply(sweep, spec) : PN_NO_MATCH;
    if (results.at) return results;
  }
  return PN_NO_MATCH;
}

static const pn_graph *sweep_graph(sweeper *self, const pn_graph *graph, int64_t trips);

static pn_regions sweep_regions(sweeper *self, const pn_node *node) {
  const pn_graph **regions = PN_NEW_ARRAY(self->arena, const pn_graph *, node->regions.count);
  int64_t trips = node->op == PN_OP_REPEAT ? node->attributes.repeat.trips : 0;
  for (int i = 0; i < node->regions.count; i++) {
    int64_t key[] = {(intptr_t)node->regions.at[i], trips};
    regions[i] = pn_map_get(&self->swept, key, sizeof key);
    if (regions[i]) continue;
    regions[i] = sweep_graph(self, node->regions.at[i], trips);
    *pn_map_slot(self->arena, &self->swept, key, sizeof key) = (void *)regions[i];
  }
  return (pn_regions){regions, node->regions.count};
}

// `trips` is 0 unless the graph is the body of a repeat.
static const pn_graph *sweep_graph(sweeper *self, const pn_graph *graph, int64_t trips) {
  pn_builder *builder = pn_folding_builder(self->arena, self->target);
  pn_value *last = NULL;
  PN_EACH (parameter, graph->parameters) last = pn_add_parameter(builder, (*parameter)->type);
  if (trips) pn_assume_range(builder, last, (pn_range){0, trips - 1});
  pn_sweep sweep = pn_sweep_begin(builder, graph, PN_AS_VALUES(builder->parameters));
  PN_EACH (old, graph->nodes) {
    pn_node_spec spec = pn_sweep_spec(&sweep, *old);
    sweep.node = *old;
    if (pn_is_control(spec.op)) spec.regions = sweep_regions(self, *old);
    pn_values results = apply_first(self->rules, &sweep, &spec);
    self->changed |= results.at != NULL;
    pn_sweep_bind(&sweep, *old, results.at ? results : pn_build(builder, &spec));
  }
  return pn_builder_finish(builder, pn_sweep_values(&sweep, graph->results));
}

static bool concerns(const pn_sweep_rule *rules, const pn_graph *graph) {
  PN_EACH (node, graph->nodes) {
    for (const pn_sweep_rule *rule = rules; rule->apply; rule++) {
      if (rule->op == (*node)->op) return true;
    }
    PN_EACH (region, (*node)->regions) {
      if (pn_is_control((*node)->op) && concerns(rules, *region)) return true;
    }
  }
  return false;
}

const pn_graph *pn_sweep_graph(pn_arena *arena, const pn_target *target, const pn_graph *graph,
                               const pn_sweep_rule *rules, bool always) {
  if (!always && !concerns(rules, graph)) return graph;
  sweeper self = {arena, target, rules, .changed = always};
  const pn_graph *swept = sweep_graph(&self, graph, 0);
  return self.changed ? swept : graph;
}
