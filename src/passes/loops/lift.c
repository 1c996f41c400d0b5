// Moves work from a repeat to before it: products of its inputs, copies of them, and the filling of
// outputs that it overwrites anyway.
#include "passes/loops/loops.h"
#include "passes/loops/stacks.h"

static bool is_lifted_product(const pn_trips *trips, const pn_node *node) {
  return node->op == PN_OP_DOT && pn_dependence_of(trips, node->results.at[0]) == PN_LIFTED;
}

static bool is_copied_output(const pn_trips *trips, int carry) {
  const pn_value *slice = trips->outputs[carry].slice;
  return slice && pn_dependence_of(trips, slice) <= PN_COPIED && pn_rank(slice) < PN_MAX_RANK / 2;
}

static pn_value *read_stack(const pn_trips *trips, pn_draft *draft, pn_value *stack,
                            const pn_value *old) {
  pn_builder *builder = draft->body->builder;
  stack = pn_draft_import(draft, draft->body, stack);
  pn_value *layer = pn_cut_at(builder, stack, 0, pn_place_in_stack(trips, draft), 1);
  return pn_reshape(builder, layer, old->type.dims);
}

pn_values pn_lift_inputs(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_trips *trips = pn_study_trips(builder, spec);
  bool *copied = PN_NEW_ARRAY(builder->arena, bool, spec->result_count), any = false;
  for (int i = 0; i < spec->result_count; i++) any |= copied[i] = is_copied_output(trips, i);
  PN_EACH (node, trips->body->nodes) any |= is_lifted_product(trips, *node);
  if (!any) return PN_NO_MATCH;

  pn_stacker stacker = pn_stack_up_to(builder, trips, PN_LIFTED);
  pn_draft *draft = pn_draft_begin(builder, spec, copied);
  pn_sweep body = pn_draft_sweep(draft, 0);
  PN_EACH (node, trips->body->nodes) {
    pn_sweep_copy(&body, *node);
    if (!is_lifted_product(trips, *node)) continue;
    const pn_value *product = (*node)->results.at[0];
    body.now[product->id] = read_stack(trips, draft, pn_stack_of(&stacker, product), product);
  }
  draft->body->results = pn_sweep_values(&body, trips->body->results);
  pn_value **results = pn_draft_finish(draft);
  for (int i = 0; i < spec->result_count; i++) {
    if (!copied[i]) continue;
    results[i] = pn_stack_to_output(&stacker, pn_stack_of(&stacker, trips->outputs[i].slice), i);
  }
  return (pn_values){results, spec->result_count};
}

// Outputs of the same slices in the same places are one array.
static pn_values merge_equal_outputs(const pn_trips *trips, pn_values results) {
  pn_value **merged = PN_COPY_ARRAY(trips->arena, pn_value *, results.at, results.count);
  pn_map seen = {0};
  for (int i = 0; i < results.count; i++) {
    pn_output output = trips->outputs[i];
    if (!output.slice) continue;
    int64_t key[] = {output.slice->id, output.track.dimension, output.track.falling};
    void **first = pn_map_slot(trips->arena, &seen, key, sizeof key);
    if (!*first) *first = merged[i];
    merged[i] = *first;
  }
  return (pn_values){merged, results.count};
}

pn_values pn_skip_output_fills(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_trips *trips = pn_study_trips(builder, spec);
  pn_value **operands =
      PN_COPY_ARRAY(builder->arena, pn_value *, spec->operands.at, spec->operands.count);
  for (int i = 0; i < spec->result_count; i++) {
    if (trips->outputs[i].slice) operands[i] = pn_undefined(builder, spec->types[i]);
  }
  pn_node_spec unfilled = *spec;
  unfilled.operands.at = operands;
  return merge_equal_outputs(trips, pn_build(builder, &unfilled));
}
