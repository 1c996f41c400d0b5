// Recognises a vmapped while: it runs until no lane's predicate holds, and a lane whose predicate
// fails keeps its carries. Lanes that are otherwise independent may then each loop on their own.
#include "passes/loops/loops.h"

// The predicate of the lanes, if `goes_on` is true where any of it is.
static pn_value *any_of(const pn_value *goes_on) {
  const pn_node *reduce = pn_defined_by(goes_on, PN_OP_REDUCE);
  return pn_reduces_with(reduce, PN_OP_OR, 0) ? reduce->operands.at[0] : NULL;
}

static const pn_value *without_unit_dims(pn_builder *builder, pn_value *x) {
  pn_ints dims = x->type.dims;
  return pn_reshape(builder, x, pn_ints_without(builder->arena, dims, pn_unit_dims(dims)));
}

// Whether `next` is select(broadcast(predicate), anything, carry).
static bool is_masked(pn_builder *builder, const pn_value *next, const pn_value *carry,
                      const pn_value *predicate) {
  if (!pn_defined_by(next, PN_OP_SELECT) || pn_operand(next, 2) != carry) return false;
  pn_value *mask = pn_operand(next, 0);
  if (without_unit_dims(builder, mask) == predicate) return true;
  return pn_defined_by(mask, PN_OP_BROADCAST) && pn_operand(mask, 0) == predicate;
}

// Both regions are built on one set of parameters, so equal computations become one value.
static bool keeps_finished_lanes(const pn_builder *outer, const pn_node_spec *loop) {
  const pn_graph *condition = loop->regions.at[0], *body = loop->regions.at[1];
  if (condition->effectful || body->effectful || !any_of(condition->results.at[0])) return false;
  pn_builder *builder = pn_region_builder(outer);
  PN_EACH (operand, loop->operands) pn_add_parameter(builder, (*operand)->type);
  pn_values parameters = PN_AS_VALUES(builder->parameters);
  pn_value *lanes = any_of(pn_inline(builder, condition, parameters).at[0]);
  if (!lanes) return false;
  const pn_value *predicate = without_unit_dims(builder, lanes);
  pn_values next = pn_inline(builder, body, parameters);
  for (int i = 0; i < next.count; i++) {
    if (!is_masked(builder, next.at[i], parameters.at[i], predicate)) return false;
  }
  return true;
}

pn_values pn_mark_lanes(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_node_spec marked = *spec;
  marked.attributes.loop.per_lane = keeps_finished_lanes(sweep->builder, spec);
  return pn_values_kept(sweep->builder->arena, pn_build(sweep->builder, &marked));
}
