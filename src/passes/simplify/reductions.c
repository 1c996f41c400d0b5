// Reductions, scans and sorts: those that are trivial, and those that can read or move less data.
#include "passes/lower/lower.h"
#include "passes/simplify/shapes.h"
#include "passes/simplify/simplify.h"

enum { FEWEST_COLUMNS = 3, MOST_COLUMNS = 7, SHORTEST_COLUMN = 1 << 18 };
enum { SHORTEST_TILED_SIDE = 512, MOST_SEARCHED_OPS = 32 };

// Summing an array in its own shape lets the sum share a kernel with what computes the array.
static pn_value *unflatten_reduction(pn_builder *builder, const pn_node_spec *spec) {
  if (spec->result_count != 1) return NULL;
  pn_ints kept;
  pn_value *x =
      pn_unmerged(builder->arena, spec->operands.at[0], spec->attributes.dimensions, &kept);
  if (!x) return NULL;
  pn_ints summed = pn_other_dims(builder->arena, kept, pn_rank(x));
  return pn_reduce(builder, PN_VALUES(x), pn_values_after(spec->operands, 1), summed,
                   spec->regions.at[0])
      .at[0];
}

// A reduction or scan of one element combines it with the initial value.
static pn_values combine_once(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *first = spec->operands.at[0];
  pn_ints dims = spec->types[0].dims;
  bool single = spec->op == PN_OP_SCAN ? pn_dim(first, spec->attributes.scan.dimension) == 1
                                       : pn_element_count(first->type) == pn_ints_product(dims);
  if (!single) return PN_NO_MATCH;
  int count = spec->result_count;
  pn_value **arguments = PN_NEW_ARRAY(builder->arena, pn_value *, 2 * (size_t)count);
  for (int i = 0; i < count; i++) {
    arguments[i] = pn_broadcast_scalar(builder, spec->operands.at[count + i], dims);
    arguments[count + i] = pn_reshape(builder, spec->operands.at[i], dims);
  }
  return pn_apply_region(builder, spec->regions.at[0], (pn_values){arguments, 2 * count});
}

// All or any of one truth value is that value, as when a bounds check is known to pass.
static pn_value *reduce_known_truth(pn_builder *builder, const pn_node_spec *spec) {
  pn_op op = spec->result_count == 1 ? pn_region_op(spec->regions.at[0]) : PN_OP_COUNT;
  pn_value *x = spec->operands.at[0];
  if ((op != PN_OP_AND && op != PN_OP_OR) || !pn_fill_element(x)) return NULL;
  x = pn_binary(builder, op, spec->operands.at[1], pn_resplat(builder, x, (pn_ints){0}));
  return pn_broadcast_scalar(builder, x, spec->types[0].dims);
}

static pn_values sort_one(pn_builder *builder, const pn_node_spec *spec) {
  if (pn_dim(spec->operands.at[0], spec->attributes.sort.dimension) != 1) return PN_NO_MATCH;
  return pn_values_kept(builder->arena, spec->operands);
}

// Each of a few long columns would be read and written in scraps of sectors. Two transposes cost
// less.
static pn_value *scan_rows_instead(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0];
  int along = (int)spec->attributes.scan.dimension, last = pn_rank(x) - 1;
  int64_t columns = pn_size_along(x, pn_ints_range(arena, along + 1, last + 1));
  if (!pn_is_gpu(pn_target_of(builder)) || spec->result_count > 1 || columns < FEWEST_COLUMNS ||
      columns > MOST_COLUMNS || pn_dim(x, along) < SHORTEST_COLUMN) {
    return NULL;
  }
  pn_ints all = pn_ints_range(arena, 0, last + 1);
  pn_ints order = pn_ints_joined(arena, pn_ints_without(arena, all, pn_bit(along)), PN_INTS(along));
  pn_node_spec rows = *spec;
  rows.operands = PN_VALUES(pn_transpose(builder, x, order), spec->operands.at[1]);
  rows.types = &(pn_type){spec->types[0].dtype, rows.operands.at[0]->type.dims};
  rows.attributes.scan.dimension = last;
  pn_value *scanned = pn_build(builder, &rows).at[0];
  return pn_transpose(builder, scanned, pn_ints_inverse(arena, order));
}

static const pn_rule rules[] = {
    {PN_OP_REDUCE, .values = combine_once},       {PN_OP_REDUCE, .value = reduce_known_truth},
    {PN_OP_REDUCE, .value = unflatten_reduction}, {PN_OP_SCAN, .values = combine_once},
    {PN_OP_SCAN, .value = scan_rows_instead},     {PN_OP_SORT, .values = sort_one},
};
const pn_rules pn_reduction_rules = {rules, PN_COUNT_OF(rules)};

pn_values pn_trim_sort(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_arena *arena = sweep->builder->arena;
  const pn_graph *comparator = spec->regions.at[0];
  const int *reads = pn_count_uses(arena, comparator);
  pn_builder *builder = pn_region_builder(sweep->builder);
  pn_value_list arrays = {0}, arguments = {0};
  pn_int_list positions = {0};
  for (int i = 0; i < spec->result_count; i++) {
    pn_values pair = pn_values_part(comparator->parameters, 2 * i, 2);
    bool needed = sweep->uses[sweep->node->results.at[i]->id] || reads[pair.at[0]->id] ||
                  reads[pair.at[1]->id];
    PN_EACH (side, pair)
      PN_PUSH(arena, &arguments, needed ? pn_add_parameter(builder, (*side)->type) : NULL);
    if (!needed) continue;
    PN_PUSH(arena, &arrays, spec->operands.at[i]);
    PN_PUSH(arena, &positions, i);
  }
  if (arrays.count == spec->result_count) return PN_NO_MATCH;
  pn_node_spec trimmed = *spec;
  trimmed.operands = PN_AS_VALUES(arrays);
  trimmed.types = pn_types_sized(arena, trimmed.operands, spec->types[0].dims);
  trimmed.result_count = arrays.count;
  comparator = pn_builder_finish(builder, pn_inline(builder, comparator, PN_AS_VALUES(arguments)));
  pn_values sorted = pn_build_with_region(sweep->builder, trimmed, comparator);
  pn_value **results = PN_NEW_ARRAY(arena, pn_value *, spec->result_count);
  for (int i = 0; i < arrays.count; i++) results[positions.at[i]] = sorted.at[i];
  return (pn_values){results, spec->result_count};
}

// Whether elementwise ops make x from a transpose that moves the last dimension. It gives up after
// looking at `*budget` values.
static bool reads_across(const pn_value *x, int *budget) {
  if (!x->node || --*budget < 0) return false;
  if (x->node->op == PN_OP_TRANSPOSE)
    return x->node->attributes.dimensions.at[pn_rank(x) - 1] != pn_rank(x) - 1;
  if (!pn_has_trait(x->node->op, PN_ELEMENTWISE)) return false;
  PN_EACH (operand, x->node->operands) {
    if (reads_across(*operand, budget)) return true;
  }
  return false;
}

pn_values pn_reduce_rows_first(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  pn_value *x = spec->operands.at[0];
  pn_ints reduced = spec->attributes.dimensions;
  int last = pn_rank(x) - 1, budget = MOST_SEARCHED_OPS;
  pn_op op = spec->result_count == 1 ? pn_region_op(spec->regions.at[0]) : PN_OP_COUNT;
  if ((op != PN_OP_ADD && op != PN_OP_MAXIMUM && op != PN_OP_MINIMUM) || reduced.count < 2 ||
      reduced.at[reduced.count - 2] != last - 1 ||
      pn_min(pn_dim(x, last - 1), pn_dim(x, last)) < SHORTEST_TILED_SIDE ||
      pn_is_narrow_float(x->type.dtype) || !reads_across(x, &budget)) {
    return PN_NO_MATCH;
  }
  return pn_reduce(builder, PN_VALUES(pn_reduce_with(builder, op, x, PN_INTS(last))),
                   pn_values_after(spec->operands, 1), pn_ints_part(reduced, 0, reduced.count - 1),
                   spec->regions.at[0]);
}
