// Lowers ApproxTopK to a top_k or a sort, and refuses any other custom call that is not a solver's.
#include <string.h>

#include "passes/rules.h"

// The `k` largest along `dimension`, and their positions.
static pn_values top_k(pn_builder *builder, pn_value *x, int64_t dimension, int64_t k) {
  pn_arena *arena = builder->arena;
  int last = pn_rank(x) - 1;
  pn_ints swap = pn_ints_replaced(arena, pn_ints_range(arena, 0, last + 1), dimension, last);
  swap = pn_ints_replaced(arena, swap, last, dimension);
  x = pn_transpose(builder, x, swap);
  pn_ints dims = pn_ints_replaced(arena, x->type.dims, last, k);
  pn_type types[] = {{x->type.dtype, dims}, {PN_S32, dims}};
  pn_node_spec spec = {PN_OP_TOP_K, PN_VALUES(x), types, .result_count = 2};
  pn_values found = pn_build(builder, &spec);
  pn_value *largest = pn_transpose(builder, found.at[0], swap);
  return pn_values_kept(arena, PN_VALUES(largest, pn_transpose(builder, found.at[1], swap)));
}

// Whether the results are the operands, all of one shape, cut short along `dimension`.
static bool keeps_some(pn_arena *arena, const pn_node_spec *spec, int count, int64_t dimension) {
  pn_ints whole = spec->operands.at[0]->type.dims, kept = spec->types[0].dims;
  if (dimension < 0 || dimension >= kept.count || kept.count != whole.count) return false;
  bool fits = kept.at[dimension] <= whole.at[dimension] &&
              pn_ints_equal(kept, pn_ints_replaced(arena, whole, dimension, kept.at[dimension]));
  for (int i = 0; i < count; i++) {
    pn_type operand = spec->operands.at[i]->type;
    fits = fits && pn_ints_equal(operand.dims, whole) &&
           pn_types_equal(spec->types[i], (pn_type){operand.dtype, kept});
  }
  return fits;
}

static bool compares_pairs(const pn_graph *comparator, pn_values arrays) {
  bool fits = comparator->parameters.count == 2 * arrays.count && comparator->results.count == 1 &&
              pn_types_equal(comparator->results.at[0]->type, (pn_type){.dtype = PN_PRED});
  for (int i = 0; fits && i < 2 * arrays.count; i++) {
    pn_type scalar = {.dtype = arrays.at[i / 2]->type.dtype};
    fits = pn_types_equal(comparator->parameters.at[i]->type, scalar);
  }
  return fits;
}

// Floats with their positions, largest or smallest first, need no sort.
static pn_values select_extremes(pn_builder *builder, const pn_node_spec *spec, int64_t dimension) {
  const pn_graph *comparator = spec->regions.at[0];
  const pn_node *compare = pn_defined_by(comparator->results.at[0], PN_OP_COMPARE);
  pn_value *x = spec->operands.at[0], *positions = spec->operands.at[1];
  if (spec->result_count != 2 || !pn_is_float(x->type.dtype) || !compare ||
      !pn_same_values(compare->operands, pn_values_part(comparator->parameters, 0, 2)) ||
      positions != pn_iota(builder, (pn_type){PN_S32, x->type.dims}, dimension)) {
    return PN_NO_MATCH;
  }
  int64_t direction = compare->attributes.compare.direction, k = spec->types[0].dims.at[dimension];
  if (direction == PN_GT) return top_k(builder, x, dimension, k);
  if (direction != PN_LT || x->type.dtype == PN_F8E8M0FNU) return PN_NO_MATCH;
  pn_values found = top_k(builder, pn_unary(builder, PN_OP_NEGATE, x), dimension, k);
  pn_value *smallest = pn_unary(builder, PN_OP_NEGATE, found.at[0]);
  return pn_values_kept(builder->arena, PN_VALUES(smallest, found.at[1]));
}

// The exact answer is a valid approximation.
static pn_values lower_approximate_top_k(pn_builder *builder, const pn_node_spec *spec) {
  int count = spec->result_count;
  double setting = pn_setting_of(&spec->attributes.custom_call, "reduction_dim", -1);
  int64_t dimension = setting >= 0 && setting < PN_MAX_RANK ? (int64_t)setting : -1;
  if (!count || spec->operands.count != 2 * count || spec->regions.count != 1) return PN_NO_MATCH;
  pn_values arrays = pn_values_part(spec->operands, 0, count);
  if (!keeps_some(builder->arena, spec, count, dimension)) return PN_NO_MATCH;
  if (!compares_pairs(spec->regions.at[0], arrays)) return PN_NO_MATCH;
  pn_values extremes = select_extremes(builder, spec, dimension);
  if (extremes.at) return extremes;

  const pn_type *types = pn_types_sized(builder->arena, arrays, arrays.at[0]->type.dims);
  pn_node_spec sort = {PN_OP_SORT, arrays, types, count, spec->regions, {.sort = {dimension, 1}}};
  pn_values sorted = pn_build(builder, &sort);
  pn_value_list results = {0};
  PN_EACH (array, sorted) {
    PN_PUSH(builder->arena, &results,
            pn_slice_along(builder, *array, dimension, 0, spec->types[0].dims.at[dimension]));
  }
  return PN_AS_VALUES(results);
}

static pn_values lower_custom_call(pn_builder *builder, const pn_node_spec *spec) {
  const char *target = spec->attributes.custom_call.target;
  if (strcmp(target, "ApproxTopK") != 0)
    pn_refuse(builder, spec->op, "the target \"%s\" is not supported", target);
  pn_values results = lower_approximate_top_k(builder, spec);
  if (!results.at)
    pn_refuse(builder, spec->op, "these operands and results do not suit ApproxTopK");
  return results;
}

static const pn_rule rules[] = {{PN_OP_CUSTOM_CALL, .values = lower_custom_call}};
const pn_rules pn_custom_call_rules = {rules, PN_COUNT_OF(rules)};
