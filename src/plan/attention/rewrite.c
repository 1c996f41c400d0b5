// Puts attention nodes in the place of the sinks that they compute. What only the sinks used is
// then dead.
//
// A pass may need a value that comes after its first sink, so nodes wait until their operands are
// built, and otherwise keep their order.
#include "plan/attention/group.h"

typedef struct {
  const pn_attention_group *group;
  pn_sink *sink;
} replacement;

typedef struct {
  pn_rebuilding to;
  replacement *replacements; // By node id.
  PN_LIST(const pn_node *) waiting;
  bool effect_waits;
} rewriter;

// Returns NULL unless all are built.
static pn_value **built(const rewriter *r, pn_values old) {
  pn_value **values = PN_NEW_ARRAY(r->to.builder->arena, pn_value *, old.count + 1);
  for (int i = 0; i < old.count; i++) {
    values[i] = r->to.now[old.at[i]->id];
    if (!values[i]) return NULL;
  }
  return values;
}

static bool try_to_build(rewriter *r, const pn_node *node) {
  pn_builder *builder = r->to.builder;
  replacement by = r->replacements[node->id];
  builder->location = node->location;
  if (by.sink) return pn_build_sink(&r->to, by.group, by.sink);
  bool effectful = pn_is_effectful(node);
  pn_value **operands = effectful && r->effect_waits ? NULL : built(r, node->operands);
  r->effect_waits |= effectful && !operands;
  if (!operands) return false;
  pn_node_spec spec = pn_spec_of(builder->arena, node, (pn_values){operands, node->operands.count});
  pn_values results = pn_build(builder, &spec);
  for (int i = 0; i < results.count; i++) r->to.now[node->results.at[i]->id] = results.at[i];
  return true;
}

static void retry_waiting(rewriter *r) {
  for (int before = -1; before != r->waiting.count;) {
    before = r->waiting.count;
    r->waiting.count = 0;
    r->effect_waits = false;
    for (int i = 0; i < before; i++) {
      const pn_node *node = r->waiting.at[i];
      if (!try_to_build(r, node)) r->waiting.at[r->waiting.count++] = node;
    }
  }
}

static void mark_replaced(rewriter *r, const pn_attention_group *group, pn_sink *sink) {
  r->replacements[sink->node->id] = r->replacements[sink->result.value->node->id] =
      (replacement){group, sink};
}

const pn_graph *pn_fuse_attention(pn_planner *planner, const pn_graph *graph) {
  pn_arena *arena = planner->arena;
  if (!pn_matrix_units_of(planner->target)) return graph;
  pn_attention_groups groups = pn_find_attention_groups(planner, graph);
  if (!groups.count) return graph;
  rewriter r = {{pn_builder_create(arena), PN_NEW_ARRAY(arena, pn_value *, graph->value_count)},
                .replacements = PN_NEW_ARRAY(arena, replacement, graph->nodes.count)};
  PN_EACH (group, groups) {
    for (int i = 0; i < (*group)->sink_count; i++) mark_replaced(&r, *group, &(*group)->sinks[i]);
  }
  PN_EACH (old, graph->parameters)
    r.to.now[(*old)->id] = pn_add_parameter(r.to.builder, (*old)->type);
  PN_EACH (node, graph->nodes) {
    if (!try_to_build(&r, *node)) PN_PUSH(arena, &r.waiting, *node);
    if (r.replacements[(*node)->id].sink) retry_waiting(&r);
  }
  retry_waiting(&r);
  if (r.waiting.count) return graph; // Two passes each need a result of the other.
  return pn_builder_finish(r.to.builder,
                           (pn_values){built(&r, graph->results), graph->results.count});
}
