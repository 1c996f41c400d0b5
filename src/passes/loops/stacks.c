#include "passes/loops/stacks.h"

pn_ints pn_stacked_dims(pn_arena *arena, int64_t count, const pn_value *value) {
  return pn_ints_joined(arena, PN_INTS(count), value->type.dims);
}

// The dimension of the trips, then `dimensions` as a stack numbers them.
static pn_ints with_trips(pn_arena *arena, pn_ints dimensions) {
  return pn_ints_joined(arena, PN_INTS(0), pn_ints_shifted(arena, dimensions, 1));
}

// The permutation that brings one dimension to the front.
static pn_ints to_front(pn_arena *arena, int64_t dimension, int rank) {
  return pn_ints_joined(arena, PN_INTS(dimension),
                        pn_ints_of_mask(arena, ~pn_bit(dimension), rank));
}

static pn_value *track_to_stack(const pn_stacker *stacker, pn_value *whole, pn_track track,
                                pn_ints dims) {
  pn_builder *builder = stacker->invariants.builder;
  pn_value *x =
      pn_slice_along(builder, whole, track.dimension, track.lowest, stacker->trips->trips);
  x = pn_transpose(builder, x, to_front(builder->arena, track.dimension, pn_rank(x)));
  if (track.falling != stacker->trips->falling) x = pn_reverse(builder, x, PN_INTS(0));
  return pn_reshape(builder, x,
                    pn_ints_joined(builder->arena, PN_INTS(stacker->trips->trips), dims));
}

pn_value *pn_output_to_stack(const pn_stacker *stacker, pn_value *output, int carry, pn_ints dims) {
  return track_to_stack(stacker, output, stacker->trips->outputs[carry].track, dims);
}

pn_value *pn_stack_to_output(const pn_stacker *stacker, pn_value *stack, int carry) {
  pn_builder *builder = stacker->invariants.builder;
  pn_track track = stacker->trips->outputs[carry].track;
  pn_ints dims = stacker->trips->loop->types[carry].dims;
  pn_ints order = to_front(builder->arena, track.dimension, dims.count);
  stack = pn_reshape(builder, stack, pn_ints_picked(builder->arena, dims, order));
  if (track.falling != stacker->trips->falling) stack = pn_reverse(builder, stack, PN_INTS(0));
  return pn_transpose(builder, stack, pn_ints_inverse(builder->arena, order));
}

pn_value *pn_stack_of(const pn_stacker *stacker, const pn_value *value) {
  if (pn_dependence_of(stacker->trips, value) != PN_INVARIANT) return stacker->stacks[value->id];
  pn_builder *builder = stacker->invariants.builder;
  return pn_broadcast(builder, stacker->invariants.now[value->id],
                      pn_stacked_dims(builder->arena, stacker->trips->trips, value),
                      pn_ints_range(builder->arena, 1, pn_rank(value) + 1));
}

// The trips join the rows of the varying factor.
static pn_value *stack_product(const pn_stacker *stacker, const pn_node *dot) {
  pn_builder *builder = stacker->invariants.builder;
  pn_arena *arena = builder->arena;
  const pn_dot *how = &dot->attributes.dot;
  int side = pn_batched_side(stacker->trips, dot);
  pn_factor rows = pn_factor_of(arena, dot->operands, how, side);
  pn_factor factors[] = {pn_stacked_factor(stacker, rows),
                         pn_factor_of(arena, dot->operands, how, 1 - side)};
  factors[1].value = stacker->invariants.now[factors[1].value->id];
  pn_value *product =
      pn_multiply_factors(builder, factors, how->precision, dot->results.at[0]->type.dtype);
  int batch = rows.batch.count, columns = batch + 1 + rows.free.count;
  pn_ints free[] = {pn_ints_range(arena, batch + 1, columns),
                    pn_ints_range(arena, columns, pn_rank(product))};
  pn_ints order = pn_ints_joined(arena, to_front(arena, batch, batch + 1),
                                 pn_ints_joined(arena, free[side], free[1 - side]));
  return pn_transpose(builder, product, order);
}

pn_factor pn_stacked_factor(const pn_stacker *stacker, pn_factor factor) {
  pn_arena *arena = stacker->trips->arena;
  return (pn_factor){pn_stack_of(stacker, factor.value), pn_ints_shifted(arena, factor.batch, 1),
                     pn_ints_shifted(arena, factor.contracting, 1), with_trips(arena, factor.free)};
}

static pn_value *stack_plain(const pn_stacker *stacker, const pn_node *node) {
  pn_arena *arena = stacker->trips->arena;
  pn_value_list operands = {0};
  PN_EACH (operand, node->operands) PN_PUSH(arena, &operands, pn_stack_of(stacker, *operand));
  pn_attributes attributes = node->attributes;
  if (node->op == PN_OP_BROADCAST || node->op == PN_OP_TRANSPOSE) {
    attributes.dimensions = with_trips(arena, attributes.dimensions);
  } else if (node->op == PN_OP_SLICE) {
    attributes.slice.starts = pn_ints_joined(arena, PN_INTS(0), attributes.slice.starts);
    attributes.slice.strides = pn_ints_joined(arena, PN_INTS(1), attributes.slice.strides);
  } else if (node->op == PN_OP_CONCATENATE) {
    attributes.dimension++;
  }
  const pn_value *result = node->results.at[0];
  pn_type type = {result->type.dtype, pn_stacked_dims(arena, stacker->trips->trips, result)};
  return pn_build_one(stacker->invariants.builder, node->op, PN_AS_VALUES(operands), type,
                      attributes);
}

void pn_stack_node(const pn_stacker *stacker, const pn_node *node) {
  const pn_value *result = node->results.at[0];
  pn_track track;
  if (pn_reads_track(stacker->trips, node, &track)) {
    pn_value *whole = stacker->invariants.now[node->operands.at[0]->id];
    stacker->stacks[result->id] = track_to_stack(stacker, whole, track, result->type.dims);
  } else {
    stacker->stacks[result->id] =
        node->op == PN_OP_DOT ? stack_product(stacker, node) : stack_plain(stacker, node);
  }
}

// Turns a trip's number into its position in a stack, and back.
static pn_value *in_stack_order(pn_builder *builder, const pn_trips *trips, pn_value *number) {
  if (!trips->falling) return number;
  return pn_binary(builder, PN_OP_SUBTRACT, pn_integer(builder, number->type, trips->trips - 1),
                   number);
}

pn_stacker pn_stack_up_to(pn_builder *outer, const pn_trips *trips, pn_dependence limit) {
  const pn_graph *body = trips->body;
  pn_source_location location = outer->location;
  pn_stacker stacker = {trips, pn_sweep_begin(outer, body, trips->loop->operands),
                        PN_NEW_ARRAY(outer->arena, pn_value *, body->value_count)};
  pn_value *positions = pn_iota(outer, (pn_type){PN_S32, PN_INTS(trips->trips)}, 0);
  stacker.stacks[body->parameters.at[trips->loop->operands.count]->id] =
      in_stack_order(outer, trips, positions);
  PN_EACH (node, body->nodes) {
    if (!(*node)->results.count) continue;
    pn_dependence dependence = pn_dependence_of(trips, (*node)->results.at[0]);
    outer->location = (*node)->location;
    if (dependence == PN_INVARIANT) {
      pn_sweep_copy(&stacker.invariants, *node);
    } else if (dependence <= limit) {
      pn_stack_node(&stacker, *node);
    }
  }
  outer->location = location;
  return stacker;
}

pn_value *pn_place_in_stack(const pn_trips *trips, const pn_draft *draft) {
  return in_stack_order(draft->body->builder, trips, draft->trip);
}
