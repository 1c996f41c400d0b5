// Sends and receives. The host must see each once, so one device makes the call for all those that
// hold copies, and hands them the reply.
#include "ir/collectives.h"
#include "partition/frame.h"

// The branch of the device that calls the host, or that of those that do not.
static const pn_graph *transfer_branch(pn_arena *arena, const pn_node *node, bool calls) {
  pn_builder *builder = pn_builder_create(arena);
  builder->location = node->location;
  PN_EACH (operand, node->operands) pn_add_parameter(builder, (*operand)->type);
  pn_values parameters = PN_AS_VALUES(builder->parameters);
  pn_node_spec spec = pn_spec_of(arena, node, parameters);
  if (calls) return pn_builder_finish(builder, pn_build(builder, &spec));
  pn_value *token = parameters.at[parameters.count - 1];
  if (node->op == PN_OP_SEND) return pn_builder_finish(builder, PN_VALUES(token));
  return pn_builder_finish(builder, PN_VALUES(pn_full_bits(builder, spec.types[0], 0), token));
}

static int64_t server_of(const pn_frame *frame, int64_t channel) {
  int64_t device = 0;
  PN_EACH (listed, frame->annotations->channels) {
    if (listed->channel == channel) device = listed->device;
  }
  return device;
}

pn_values pn_transfer_once(pn_frame *frame, const pn_node *node, pn_digit_set copies) {
  pn_builder *builder = frame->builder;
  pn_device_groups groups = pn_groups_of(frame->numbering, pn_split_of_set(copies));
  int64_t caller = frame->scope->manual ? 0 : server_of(frame, node->attributes.channel);
  pn_value *operands[3], *rank = pn_own_rank(builder, &groups);
  pn_value *waits = pn_compare(builder, PN_NE, rank, pn_full(builder, rank->type, (double)caller));
  operands[0] = pn_convert(builder, waits, PN_S32);
  for (int i = 0; i < node->operands.count; i++) {
    const pn_value *operand = node->operands.at[i];
    operands[i + 1] = pn_fetch(frame, operand, pn_replicated(frame->arena, pn_rank(operand)));
  }
  const pn_graph *branches[] = {transfer_branch(frame->arena, node, true),
                                transfer_branch(frame->arena, node, false)};
  pn_node_spec spec = {PN_OP_CASE,
                       {operands, node->operands.count + 1},
                       pn_spec_of(frame->arena, node, node->operands).types,
                       node->results.count,
                       .regions = {branches, 2}};
  pn_values results = pn_build(builder, &spec);
  if (node->op == PN_OP_SEND) return results;
  pn_ints sources = pn_ints_filled(frame->arena, (int)pn_group_size(&groups), caller);
  pn_value *reply = caller ? pn_permute(builder, results.at[0], sources, &groups)
                           : pn_collective_broadcast(builder, results.at[0], &groups);
  return pn_values_kept(frame->arena, PN_VALUES(reply, results.at[1]));
}
