#include "ir/collectives.h"

#include "base/numbers.h"
#include "ir/shapes.h"

static const pn_op reducing_ops[PN_REDUCTION_COUNT] = {
    PN_OP_ADD, PN_OP_MULTIPLY, PN_OP_MINIMUM, PN_OP_MAXIMUM, PN_OP_AND, PN_OP_OR, PN_OP_XOR};

pn_op pn_reducing_op(pn_reduction reduction) { return reducing_ops[reduction]; }

pn_reduction pn_reduction_of(pn_op op) {
  pn_reduction reduction = 0;
  while (reduction < PN_REDUCTION_COUNT && reducing_ops[reduction] != op) reduction++;
  return reduction;
}

pn_value *pn_neutral(pn_builder *builder, pn_op op, pn_dtype dtype) {
  if (op != PN_OP_ADD) return pn_identity_of(builder, op, dtype);
  pn_value *zero = pn_scalar(builder, pn_real_dtype(dtype), -0.0);
  return pn_is_complex(dtype) ? pn_binary(builder, PN_OP_COMPLEX, zero, zero) : zero;
}

pn_type pn_collective_type(pn_arena *arena, const pn_collective *how, pn_type operand) {
  if (how->kind == PN_ALL_GATHER) {
    operand.dims = pn_ints_joined(arena, PN_INTS(pn_group_size(&how->groups)), operand.dims);
  }
  if (how->kind == PN_REDUCE_SCATTER) operand.dims = pn_ints_without(arena, operand.dims, 1);
  return operand;
}

pn_values pn_build_collective(pn_builder *builder, const pn_collective *how, pn_values operands) {
  int count = how->kind == PN_RAGGED_ALL_TO_ALL ? 1 : operands.count;
  pn_type *types = PN_NEW_ARRAY(builder->arena, pn_type, count);
  for (int i = 0; i < count; i++) {
    types[i] = pn_collective_type(builder->arena, how, operands.at[i]->type);
  }
  pn_node_spec spec = {PN_OP_COLLECTIVE, operands, types, count, .attributes.collective = *how};
  return pn_build(builder, &spec);
}

static pn_value *exchange(pn_builder *builder, pn_collective how, pn_value *x) {
  if (pn_group_size(&how.groups) > 1) return pn_build_collective(builder, &how, PN_VALUES(x)).at[0];
  return pn_reshape(builder, x, pn_collective_type(builder->arena, &how, x->type).dims);
}

// Cuts a dimension into parts, which a new first dimension counts.
static pn_value *cut(pn_builder *builder, pn_value *x, int64_t dimension, int64_t parts) {
  pn_arena *arena = builder->arena;
  int rank = pn_rank(x);
  int64_t *dims = PN_NEW_ARRAY(arena, int64_t, rank + 1);
  for (int d = 0; d < rank; d++) dims[d + (d >= dimension)] = pn_dim(x, d);
  dims[dimension] = parts;
  dims[dimension + 1] /= parts;
  pn_ints others = pn_ints_joined(arena, pn_ints_range(arena, 0, dimension),
                                  pn_ints_range(arena, dimension + 1, rank + 1));
  return pn_transpose(builder, pn_reshape(builder, x, (pn_ints){dims, rank + 1}),
                      pn_ints_joined(arena, PN_INTS(dimension), others));
}

// Undoes `cut`.
static pn_value *join(pn_builder *builder, pn_value *parts, int64_t dimension) {
  pn_arena *arena = builder->arena;
  int rank = pn_rank(parts);
  int64_t *order = PN_NEW_ARRAY(arena, int64_t, rank);
  for (int d = 0; d < rank; d++) order[d] = d == dimension ? 0 : d + (d < dimension);
  pn_ints part = pn_ints_without(arena, parts->type.dims, 1);
  pn_ints whole = pn_ints_replaced(arena, part, dimension, part.at[dimension] * pn_dim(parts, 0));
  return pn_reshape(builder, pn_transpose(builder, parts, (pn_ints){order, rank}), whole);
}

static const pn_type index_type = {.dtype = PN_S32};

// For each device in `order`, its place divided by `divisor`.
static pn_value *list_places(pn_builder *builder, pn_ints order, int64_t divisor) {
  int32_t *places = PN_NEW_ARRAY(builder->arena, int32_t, order.count);
  int64_t count = 0;
  for (int place = 0; place < order.count; place++) {
    if (order.at[place] < 0 || order.at[place] >= order.count) continue;
    places[order.at[place]] = (int32_t)(place / divisor);
    count++;
  }
  return pn_constant(builder, (pn_type){PN_S32, PN_INTS(count)},
                     (pn_bytes){places, count * sizeof *places});
}

static pn_value *own_entry(pn_builder *builder, pn_value *table) {
  pn_value *index = pn_device_index(builder);
  return pn_reshape(builder, pn_dynamic_slice(builder, table, PN_VALUES(index), PN_INTS(1)),
                    index_type.dims);
}

// Each device fetches all the others' arrays, and ignores those of other groups.
static pn_value *all_reduce_unevenly(pn_builder *builder, pn_value *x, pn_op op,
                                     const pn_device_groups *groups) {
  pn_value *numbers = list_places(builder, groups->order, pn_group_size(groups));
  pn_device_groups everyone = {.sizes = numbers->type.dims, .strides = PN_INTS(1)};
  pn_value *all = exchange(builder, (pn_collective){PN_ALL_GATHER, .groups = everyone}, x);
  pn_ints dims = all->type.dims;
  pn_value *each = pn_broadcast(builder, numbers, dims, PN_INTS(0));
  pn_value *own = pn_broadcast_scalar(builder, own_entry(builder, numbers), dims);
  pn_value *counts = pn_compare(builder, PN_EQ, each, own);
  pn_value *ignored =
      pn_broadcast_scalar(builder, pn_identity_of(builder, op, x->type.dtype), dims);
  return pn_reduce_with(builder, op, pn_select(builder, counts, all, ignored), PN_INTS(0));
}

pn_value *pn_all_reduce(pn_builder *builder, pn_value *x, pn_op op,
                        const pn_device_groups *groups) {
  if (pn_ints_find(groups->order, -1) >= 0) return all_reduce_unevenly(builder, x, op, groups);
  pn_collective how = {PN_ALL_REDUCE, pn_reduction_of(op), .groups = *groups};
  return exchange(builder, how, x);
}

pn_value *pn_reduce_scatter(pn_builder *builder, pn_value *x, pn_op op, int64_t dimension,
                            const pn_device_groups *groups) {
  pn_collective how = {PN_REDUCE_SCATTER, pn_reduction_of(op), .groups = *groups};
  return exchange(builder, how, cut(builder, x, dimension, pn_group_size(groups)));
}

pn_value *pn_all_gather(pn_builder *builder, pn_value *x, int64_t dimension,
                        const pn_device_groups *groups) {
  pn_collective how = {PN_ALL_GATHER, .groups = *groups};
  return join(builder, exchange(builder, how, x), dimension);
}

pn_value *pn_all_to_all(pn_builder *builder, pn_value *x, int64_t split_dimension,
                        int64_t concat_dimension, const pn_device_groups *groups) {
  pn_collective how = {PN_ALL_TO_ALL, .groups = *groups};
  pn_value *parts = cut(builder, x, split_dimension, pn_group_size(groups));
  return join(builder, exchange(builder, how, parts), concat_dimension);
}

pn_value *pn_permute(pn_builder *builder, pn_value *x, pn_ints sources,
                     const pn_device_groups *groups) {
  if (pn_ints_all(sources, -1)) return pn_full_bits(builder, x->type, 0);
  return exchange(builder, (pn_collective){PN_PERMUTE, .groups = *groups, .sources = sources}, x);
}

pn_value *pn_collective_broadcast(pn_builder *builder, pn_value *x,
                                  const pn_device_groups *groups) {
  return exchange(builder, (pn_collective){PN_BROADCAST, .groups = *groups}, x);
}

pn_value *pn_ragged_all_to_all(pn_builder *builder, pn_value *input, pn_value *output,
                               pn_values rows, const pn_device_groups *groups) {
  pn_value *parts[PN_RAGGED_ROW_COUNT];
  for (int i = 0; i < PN_RAGGED_ROW_COUNT; i++) {
    pn_value *row = pn_convert(builder, rows.at[i], PN_S64);
    parts[i] = pn_reshape(builder, row, PN_INTS(1, pn_element_count(row->type)));
  }
  pn_value *table = pn_concatenate(builder, (pn_values){parts, PN_RAGGED_ROW_COUNT}, 0);
  pn_collective how = {PN_RAGGED_ALL_TO_ALL, .groups = *groups};
  return pn_build_collective(builder, &how, PN_VALUES(output, input, table)).at[0];
}

pn_value *pn_device_index(pn_builder *builder) {
  return pn_build_one(builder, PN_OP_DEVICE_INDEX, (pn_values){0}, index_type, (pn_attributes){0});
}

pn_value *pn_own_rank(pn_builder *builder, const pn_device_groups *groups) {
  pn_value *place = groups->order.count ? own_entry(builder, list_places(builder, groups->order, 1))
                                        : pn_device_index(builder);
  pn_value *rank = pn_full(builder, index_type, 0);
  for (int i = 0; i < groups->sizes.count; i++) {
    pn_value *size = pn_full(builder, index_type, (double)groups->sizes.at[i]);
    pn_value *stride = pn_full(builder, index_type, (double)groups->strides.at[i]);
    pn_value *digit =
        pn_binary(builder, PN_OP_REMAINDER, pn_binary(builder, PN_OP_DIVIDE, place, stride), size);
    rank = pn_binary(builder, PN_OP_ADD, pn_binary(builder, PN_OP_MULTIPLY, rank, size), digit);
  }
  return rank;
}
