// Building an op on its operands' parts. Most ops only get smaller types.
#include "ir/collectives.h"
#include "partition/frame.h"
#include "partition/masks.h"

static pn_values only(const pn_local_op *op, pn_value *result) {
  return pn_values_kept(op->builder->arena, PN_VALUES(result));
}

static int64_t parts_of(const pn_local_op *op, pn_split split) {
  return pn_part_count(op->frame->numbering, split);
}

static pn_value *own_start(const pn_local_op *op, pn_split split, int64_t size) {
  return pn_part_start(op->builder, op->frame->numbering, split, size, 0);
}

// The padding of a reduced dimension must not count.
static void mask_padding(pn_local_op *op, int operand) {
  pn_op reduction = op->division->factoring->reduction;
  pn_value **x = &op->operands[operand];
  for (int d = 0; d < pn_rank(*x); d++) {
    pn_split split = pn_split_at(op->division, operand, d, PN_REDUCED);
    int64_t size = pn_dim(op->node->operands.at[operand], d);
    if (size % parts_of(op, split) == 0) continue;
    pn_value *fill = reduction == PN_OP_COUNT
                         ? op->operands[op->node->results.count + operand]
                         : pn_identity_of(op->builder, reduction, (*x)->type.dtype);
    *x = pn_keep_within(op->builder, *x, d, own_start(op, split, pn_dim(*x, d)), size, fill);
  }
}

static pn_values build_iota(pn_local_op *op) {
  int d = (int)op->spec.attributes.dimension;
  pn_type type = op->spec.types[0];
  if (!op->spreads[0].dims[d].count) return pn_build(op->builder, &op->spec);
  pn_value *start = own_start(op, op->spreads[0].dims[d], type.dims.at[d]);
  return only(op,
              pn_convert(op->builder, pn_count_from(op->builder, start, type.dims, d), type.dtype));
}

// The parts trade places too.
static pn_values build_reverse(pn_local_op *op) {
  pn_split reversed = {0};
  PN_EACH (d, op->node->attributes.dimensions) {
    reversed = pn_splits_joined(reversed, op->spreads[0].dims[*d]);
  }
  pn_device_groups groups = pn_groups_of(op->frame->numbering, reversed);
  int parts = (int)pn_group_size(&groups);
  int64_t *sources = PN_NEW_ARRAY(op->builder->arena, int64_t, parts);
  for (int i = 0; i < parts; i++) sources[i] = parts - 1 - i;
  op->operands[0] = pn_permute(op->builder, op->operands[0], (pn_ints){sources, parts}, &groups);
  return pn_build(op->builder, &op->spec);
}

// No collective knows a region such as argmax's, so each device combines all the partial results.
static pn_values build_reduce(pn_local_op *op) {
  pn_builder *builder = op->builder;
  pn_values results = pn_build(builder, &op->spec);
  pn_split reduced = pn_split_of_kind(op->division, PN_REDUCED);
  if (!reduced.count || op->division->factoring->reduction != PN_OP_COUNT) return results;
  pn_collective gather = {PN_ALL_GATHER, .groups = pn_groups_of(op->frame->numbering, reduced)};
  pn_values inits = {op->operands + results.count, results.count};
  return pn_reduce(builder, pn_build_collective(builder, &gather, results), inits, PN_INTS(0),
                   op->node->regions.at[0]);
}

static void shrink_groups(pn_local_op *op) {
  pn_convolution *how =
      PN_COPY_ARRAY(op->builder->arena, pn_convolution, op->spec.attributes.convolution, 1);
  int64_t *groups = how->feature_groups > 1 ? &how->feature_groups : &how->batch_groups;
  if (*groups > 1) *groups /= parts_of(op, op->division->splits[0]);
  op->spec.attributes.convolution = how;
}

static void shrink_indexing(pn_local_op *op) {
  pn_indexing *how = &op->spec.attributes.indexing;
  for (int d = 0; d < how->slice_sizes.count; d++) {
    int64_t size = pn_min(how->slice_sizes.at[d], pn_dim(op->operands[0], d));
    how->slice_sizes = pn_ints_replaced(op->builder->arena, how->slice_sizes, d, size);
  }
  // Padded indices may be anything.
  int indices = op->node->results.count;
  for (int d = 0; d < op->spreads[indices].rank; d++) {
    if (pn_dim(op->node->operands.at[indices], d) % parts_of(op, op->spreads[indices].dims[d])) {
      how->sorted = how->unique = 0;
    }
  }
}

static pn_values build(pn_local_op *op) {
  pn_op kind = op->node->op;
  bool shifts = pn_split_of_kind(op->division, PN_SHIFTED).count;
  for (int i = 0; i < op->node->operands.count; i++) mask_padding(op, i);
  if (shifts) pn_take_spans(op);
  if (kind == PN_OP_CONVOLUTION) shrink_groups(op);
  if (kind == PN_OP_GATHER || kind == PN_OP_SCATTER) shrink_indexing(op);
  if (pn_split_of_kind(op->division, PN_INDEXED).count) return pn_build_lookup(op);
  if (kind == PN_OP_CONCATENATE && shifts) return only(op, pn_join_spans(op));
  if (kind == PN_OP_IOTA) return build_iota(op);
  if (kind == PN_OP_REVERSE) return build_reverse(op);
  if (kind == PN_OP_REDUCE) return build_reduce(op);
  return pn_build(op->builder, &op->spec);
}

pn_values pn_build_divided(pn_frame *frame, const pn_division *division) {
  const pn_node *node = division->node;
  int operands = node->operands.count;
  pn_spread *spreads = PN_NEW_ARRAY(frame->arena, pn_spread, division->factoring->arrays);
  pn_type *types = PN_NEW_ARRAY(frame->arena, pn_type, node->results.count);
  pn_value **parts = PN_NEW_ARRAY(frame->arena, pn_value *, operands);
  for (int array = 0; array < division->factoring->arrays; array++) {
    const pn_value *value = pn_node_array(node, array);
    spreads[array] = pn_spread_under(frame, division, array);
    if (array < operands) {
      parts[array] = pn_fetch(frame, value, spreads[array]);
    } else {
      types[array - operands] = pn_local_type(frame->numbering, value->type, spreads[array]);
    }
  }
  pn_node_spec spec = {node->op,      {parts, operands}, types, node->results.count,
                       node->regions, node->attributes};
  pn_local_op op = {frame, frame->builder, division, node, spreads, parts, spec};
  return build(&op);
}
