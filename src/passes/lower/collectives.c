// Leaves only the collectives that the target's transport can carry out.
//
// Where it cannot combine, arrays are exchanged as they are and an ordinary reduction combines
// them. That serves every element type, in the order of the ranks, so all members get equal bits.
#include "ir/collectives.h"

#include "passes/rules.h"

// Up to this, fetching all the members' arrays is cheaper than meeting them a second time.
enum { MOST_GATHERED_BYTES = 256 << 10 };

static pn_values exchange_nothing(pn_builder *builder, const pn_node_spec *spec) {
  const pn_collective *how = &spec->attributes.collective;
  if (how->kind == PN_RAGGED_ALL_TO_ALL) {
    bool idle = false;
    PN_EACH (operand, spec->operands) idle |= pn_is_empty(*operand);
    return idle ? pn_match(builder, spec->operands.at[0]) : PN_NO_MATCH;
  }
  pn_value_list kept = {0}, results = {0};
  PN_EACH (operand, spec->operands) {
    if (!pn_is_empty(*operand)) PN_PUSH(builder->arena, &kept, *operand);
  }
  if (kept.count == spec->operands.count) return PN_NO_MATCH;
  pn_values exchanged = PN_AS_VALUES(kept);
  if (kept.count) exchanged = pn_build_collective(builder, how, exchanged);
  for (int i = 0, next = 0; i < spec->result_count; i++) {
    bool empty = pn_is_empty(spec->operands.at[i]);
    PN_PUSH(builder->arena, &results,
            empty ? pn_full_bits(builder, spec->types[i], 0) : exchanged.at[next++]);
  }
  return PN_AS_VALUES(results);
}

// What NCCL and RCCL do as StableHLO asks. Their minimum and maximum may lose a NaN.
static bool libraries_combine(pn_reduction reduction, pn_dtype dtype) {
  int bits = pn_dtypes[dtype].bits;
  if (pn_is_integer(dtype)) return (bits == 8 || bits >= 32) && reduction < PN_REDUCE_AND;
  return pn_is_float(dtype) && bits >= 16 && reduction <= PN_REDUCE_PRODUCT;
}

static pn_values exchange(pn_builder *builder, const pn_collective *how, pn_collective_kind kind,
                          pn_values arrays) {
  return pn_build_collective(builder, &(pn_collective){kind, .groups = how->groups}, arrays);
}

static pn_values combine(pn_builder *builder, const pn_collective *how, pn_values stacks) {
  pn_value_list totals = {0};
  pn_op op = pn_reducing_op(how->reduction);
  PN_EACH (stack, stacks) {
    pn_dtype dtype = (*stack)->type.dtype;
    pn_values total =
        pn_reduce(builder, PN_VALUES(*stack), PN_VALUES(pn_neutral(builder, op, dtype)), PN_INTS(0),
                  pn_op_region(builder->arena, op, dtype));
    PN_PUSH(builder->arena, &totals, total.at[0]);
  }
  return PN_AS_VALUES(totals);
}

static pn_values reduce_scatter(pn_builder *builder, const pn_collective *how, pn_values arrays) {
  return combine(builder, how, exchange(builder, how, PN_ALL_TO_ALL, arrays));
}

static pn_value *cut_evenly(pn_builder *builder, pn_value *x, int64_t parts) {
  int64_t count = pn_element_count(x->type), share = pn_ceil_div(count, parts);
  x = pn_pad_along(builder, pn_reshape(builder, x, PN_INTS(count)), 0, 0, parts * share - count,
                   NULL);
  return pn_reshape(builder, x, PN_INTS(parts, share));
}

static pn_value *join_as(pn_builder *builder, pn_value *parts, pn_type type) {
  pn_value *flat = pn_reshape(builder, parts, PN_INTS(pn_element_count(parts->type)));
  return pn_reshape(builder, pn_slice_along(builder, flat, 0, 0, pn_element_count(type)),
                    type.dims);
}

static pn_values all_reduce(pn_builder *builder, const pn_collective *how, pn_values arrays) {
  int64_t members = pn_group_size(&how->groups), bytes = 0;
  PN_EACH (x, arrays) bytes += pn_byte_size((*x)->type);
  if (members == 2 || bytes <= MOST_GATHERED_BYTES / members) {
    return combine(builder, how, exchange(builder, how, PN_ALL_GATHER, arrays));
  }
  pn_value_list parts = {0}, results = {0};
  PN_EACH (x, arrays) PN_PUSH(builder->arena, &parts, cut_evenly(builder, *x, members));
  pn_values shares = reduce_scatter(builder, how, PN_AS_VALUES(parts));
  pn_values totals = exchange(builder, how, PN_ALL_GATHER, shares);
  for (int i = 0; i < arrays.count; i++) {
    PN_PUSH(builder->arena, &results, join_as(builder, totals.at[i], arrays.at[i]->type));
  }
  return PN_AS_VALUES(results);
}

static pn_values combine_in_kernels(pn_builder *builder, const pn_node_spec *spec) {
  const pn_collective *how = &spec->attributes.collective;
  bool stays = !pn_target_of(builder)->only_copies;
  PN_EACH (x, spec->operands) stays &= libraries_combine(how->reduction, (*x)->type.dtype);
  if (stays || !pn_combines(how)) return PN_NO_MATCH;
  return (how->kind == PN_ALL_REDUCE ? all_reduce : reduce_scatter)(builder, how, spec->operands);
}

static const pn_rule rules[] = {
    {PN_OP_COLLECTIVE, .values = exchange_nothing},
    {PN_OP_COLLECTIVE, .values = combine_in_kernels},
};
const pn_rules pn_collective_rules = {rules, PN_COUNT_OF(rules)};
