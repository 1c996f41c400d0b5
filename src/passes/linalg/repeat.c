#include "passes/linalg/repeat.h"

pn_open_repeat pn_begin_repeat(pn_builder *outer, pn_values operands) {
  pn_builder *body = pn_region_builder(outer);
  pn_value **state = PN_NEW_ARRAY(outer->arena, pn_value *, operands.count);
  for (int i = 0; i < operands.count; i++) state[i] = pn_add_parameter(body, operands.at[i]->type);
  pn_value *trip = pn_add_parameter(body, (pn_type){.dtype = PN_S32});
  return (pn_open_repeat){outer, body, operands, state, trip};
}

pn_values pn_end_repeat(const pn_open_repeat *loop, int64_t trips, int carries) {
  pn_type *types = PN_NEW_ARRAY(loop->outer->arena, pn_type, carries);
  for (int i = 0; i < carries; i++) types[i] = loop->operands.at[i]->type;
  pn_node_spec spec = {PN_OP_REPEAT, loop->operands, types, carries,
                       .attributes.repeat.trips = trips};
  const pn_graph *body = pn_builder_finish(loop->body, (pn_values){loop->state, carries});
  return pn_build_with_region(loop->outer, spec, body);
}
