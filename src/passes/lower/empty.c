// Empty arrays: nothing computes one, and nothing computes from one.
#include "passes/rules.h"

static pn_values all_zeros(pn_builder *builder, const pn_node_spec *spec) {
  pn_value_list zeros = {0};
  for (int i = 0; i < spec->result_count; i++) {
    PN_PUSH(builder->arena, &zeros, pn_full(builder, spec->types[i], 0));
  }
  return PN_AS_VALUES(zeros);
}

static pn_values empty_results(pn_builder *builder, const pn_node_spec *spec) {
  if (spec->op == PN_OP_CONSTANT || spec->op == PN_OP_CUSTOM_CALL) return PN_NO_MATCH;
  if (pn_is_control(spec->op) || pn_has_trait(spec->op, PN_EFFECTFUL)) return PN_NO_MATCH;
  for (int i = 0; i < spec->result_count; i++) {
    if (pn_element_count(spec->types[i])) return PN_NO_MATCH;
  }
  return all_zeros(builder, spec);
}

// A sum of no products is zero.
static pn_values sum_nothing(pn_builder *builder, const pn_node_spec *spec) {
  PN_EACH (operand, spec->operands) {
    if (pn_is_empty(*operand)) return all_zeros(builder, spec);
  }
  return PN_NO_MATCH;
}

// The specification leaves open what this reads.
static pn_values gather_from_nothing(pn_builder *builder, const pn_node_spec *spec) {
  return pn_is_empty(spec->operands.at[0]) ? all_zeros(builder, spec) : PN_NO_MATCH;
}

static pn_value *pad_nothing(pn_builder *builder, const pn_node_spec *spec) {
  if (!pn_is_empty(spec->operands.at[0])) return NULL;
  return pn_broadcast_scalar(builder, spec->operands.at[1], spec->types[0].dims);
}

static pn_values nonempty(pn_arena *arena, pn_values values) {
  pn_value_list kept = {0};
  PN_EACH (value, values) {
    if (!pn_is_empty(*value)) PN_PUSH(arena, &kept, *value);
  }
  return PN_AS_VALUES(kept);
}

static pn_value *concatenate_nothing(pn_builder *builder, const pn_node_spec *spec) {
  pn_values parts = nonempty(builder->arena, spec->operands);
  if (parts.count == spec->operands.count) return NULL;
  return pn_concatenate(builder, parts, spec->attributes.dimension);
}

static pn_values hold_nothing_back(pn_builder *builder, const pn_node_spec *spec) {
  pn_node_spec barrier = *spec;
  barrier.operands = nonempty(builder->arena, spec->operands);
  if (barrier.operands.count == spec->operands.count) return PN_NO_MATCH;
  PN_LIST(pn_type) types = {0};
  PN_EACH (operand, barrier.operands) PN_PUSH(builder->arena, &types, (*operand)->type);
  barrier.types = types.at;
  barrier.result_count = types.count;
  pn_value *const *held = pn_build(builder, &barrier).at;
  pn_value_list results = {0};
  PN_EACH (operand, spec->operands) {
    PN_PUSH(builder->arena, &results, pn_is_empty(*operand) ? *operand : *held++);
  }
  return PN_AS_VALUES(results);
}

static pn_values reduce_nothing(pn_builder *builder, const pn_node_spec *spec) {
  if (!pn_is_empty(spec->operands.at[0])) return PN_NO_MATCH;
  pn_value_list results = {0};
  for (int i = 0; i < spec->result_count; i++) {
    pn_value *init = spec->operands.at[spec->result_count + i];
    PN_PUSH(builder->arena, &results, pn_broadcast_scalar(builder, init, spec->types[i].dims));
  }
  return PN_AS_VALUES(results);
}

static pn_value *update_nothing(pn_builder *builder, const pn_node_spec *spec) {
  (void)builder;
  return pn_is_empty(spec->operands.at[1]) ? spec->operands.at[0] : NULL;
}

static pn_values scatter_nothing(pn_builder *builder, const pn_node_spec *spec) {
  if (!pn_is_empty(spec->operands.at[spec->result_count + 1])) return PN_NO_MATCH;
  return pn_values_kept(builder->arena, pn_values_part(spec->operands, 0, spec->result_count));
}

// Indices without components all mean the origin. They become zeros along a new unit dimension.
static pn_values index_with_nothing(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  int count = spec->result_count, rank = pn_rank(spec->operands.at[0]);
  if (!pn_is_empty(spec->operands.at[count])) return PN_NO_MATCH;
  pn_ints longer = pn_ints_joined(arena, spec->operands.at[0]->type.dims, PN_INTS(1));
  pn_value **operands = PN_COPY_ARRAY(arena, pn_value *, spec->operands.at, spec->operands.count);
  for (int i = 0; i < count; i++) operands[i] = pn_reshape(builder, operands[i], longer);

  pn_node_spec indexed = *spec;
  pn_indexing *how = &indexed.attributes.indexing;
  pn_ints index_dims =
      pn_ints_replaced(arena, operands[count]->type.dims, how->index_vector_dim, 1);
  operands[count] = pn_full(builder, (pn_type){PN_S32, index_dims}, 0);
  indexed.operands.at = operands;
  how->start_dims = pn_ints_range(arena, rank, rank + 1);
  how->collapsed_dims = pn_ints_joined(arena, how->collapsed_dims, how->start_dims);
  if (spec->op == PN_OP_GATHER) {
    how->slice_sizes = pn_ints_joined(arena, how->slice_sizes, PN_INTS(1));
    return pn_build(builder, &indexed);
  }
  indexed.types = pn_types_sized(arena, spec->regions.at[0]->results, longer);
  pn_values scattered = pn_build(builder, &indexed);
  pn_value_list results = {0};
  PN_EACH (result, scattered) {
    PN_PUSH(arena, &results, pn_reshape(builder, *result, spec->types[0].dims));
  }
  return PN_AS_VALUES(results);
}

// A collapsed dimension may claim a size of 0, yet one element is read along it.
static pn_value *gather_empty_slices(pn_builder *builder, const pn_node_spec *spec) {
  pn_indexing how = spec->attributes.indexing;
  int empty = pn_ints_find(how.slice_sizes, 0);
  if (empty < 0) return NULL;
  how.slice_sizes = pn_ints_replaced(builder->arena, how.slice_sizes, empty, 1);
  return pn_gather(builder, spec->operands.at[0], spec->operands.at[1], &how);
}

static const pn_rule rules[] = {
    {PN_ANY_OP, .values = empty_results},
    {PN_OP_PAD, .value = pad_nothing},
    {PN_OP_CONCATENATE, .value = concatenate_nothing},
    {PN_OP_BARRIER, .values = hold_nothing_back},
    {PN_OP_REDUCE, .values = reduce_nothing},
    {PN_OP_DOT, .values = sum_nothing},
    {PN_OP_CONVOLUTION, .values = sum_nothing},
    {PN_OP_FFT, .values = sum_nothing},
    {PN_OP_DYNAMIC_UPDATE_SLICE, .value = update_nothing},
    {PN_OP_GATHER, .values = gather_from_nothing},
    {PN_OP_GATHER, .values = index_with_nothing},
    {PN_OP_GATHER, .value = gather_empty_slices},
    {PN_OP_SCATTER, .values = scatter_nothing},
    {PN_OP_SCATTER, .values = index_with_nothing},
};
const pn_rules pn_empty_rules = {rules, PN_COUNT_OF(rules)};
