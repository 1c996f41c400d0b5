// Makes every combiner and comparator a straight line of ops on scalars.
#include "passes/lower/lower.h"

static bool is_scalar_op(const pn_node *node) {
  return (node->op == PN_OP_CONSTANT || pn_has_trait(node->op, PN_ELEMENTWISE)) &&
         !pn_rank(node->results.at[0]);
}

static bool is_flat(const pn_graph *region) {
  PN_EACH (node, region->nodes) {
    if (!is_scalar_op(*node)) return false;
  }
  return true;
}

static const pn_graph *rebuild(const pn_builder *outer, const pn_graph *region,
                               pn_values (*copy)(pn_builder *, const pn_graph *, pn_values)) {
  pn_builder *builder = pn_region_builder(outer);
  PN_EACH (parameter, region->parameters) pn_add_parameter(builder, (*parameter)->type);
  return pn_builder_finish(builder, copy(builder, region, PN_AS_VALUES(builder->parameters)));
}

// Folding goes first, since it lowers the ops that cannot be taken apart as they are.
const pn_graph *pn_flat_region(const pn_builder *outer, const pn_graph *region) {
  if (is_flat(region)) return region;
  return rebuild(outer, rebuild(outer, region, pn_inline), pn_apply_region);
}

static pn_values flatten_region(pn_builder *builder, const pn_node_spec *spec) {
  const pn_graph *flat = pn_flat_region(builder, spec->regions.at[0]);
  return flat == spec->regions.at[0] ? PN_NO_MATCH : pn_build_with_region(builder, *spec, flat);
}

// Narrow floats are summed and multiplied in f32, and rounded once.
static pn_value *accumulate_wide(pn_builder *builder, const pn_node_spec *spec) {
  pn_op op = spec->result_count == 1 ? pn_region_op(spec->regions.at[0]) : PN_OP_COUNT;
  pn_type type = spec->types[0];
  if (!pn_is_narrow_float(type.dtype) || (op != PN_OP_ADD && op != PN_OP_MULTIPLY)) return NULL;
  pn_node_spec wide = *spec;
  wide.operands = pn_convert_all(builder, spec->operands, PN_F32);
  wide.types = &(pn_type){PN_F32, type.dims};
  pn_values sum = pn_build_with_region(builder, wide, pn_op_region(builder->arena, op, PN_F32));
  return pn_convert(builder, sum.at[0], type.dtype);
}

static const pn_rule rules[] = {
    {PN_OP_REDUCE, .values = flatten_region},  {PN_OP_SCAN, .values = flatten_region},
    {PN_OP_SCATTER, .values = flatten_region}, {PN_OP_SORT, .values = flatten_region},
    {PN_OP_REDUCE, .value = accumulate_wide},
};
const pn_rules pn_combiner_rules = {rules, PN_COUNT_OF(rules)};
