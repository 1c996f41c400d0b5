#include "passes/simplify/products.h"

#include "passes/lower/elements.h"
#include "passes/simplify/shapes.h"

pn_value *pn_multiply_factors(pn_builder *builder, const pn_factor factors[2], int64_t precision,
                              pn_dtype dtype) {
  pn_dot how = {factors[0].batch, factors[1].batch, factors[0].contracting, factors[1].contracting,
                precision};
  return pn_dot_general(builder, factors[0].value, factors[1].value, &how, dtype);
}

// A dot names its operands' dimensions in any order, except that the free ones keep theirs.
static pn_value *absorb_transposes(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_factor factors[2];
  bool changed = false;
  for (int side = 0; side < 2; side++) {
    pn_factor factor = factors[side] =
        pn_factor_of(arena, spec->operands, &spec->attributes.dot, side);
    if (!pn_defined_by(factor.value, PN_OP_TRANSPOSE)) continue;
    pn_ints order = factor.value->node->attributes.dimensions;
    if (!pn_ints_rise(pn_ints_picked(arena, order, factor.free))) continue;
    factors[side] =
        (pn_factor){pn_operand(factor.value, 0), pn_ints_picked(arena, order, factor.batch),
                    .contracting = pn_ints_picked(arena, order, factor.contracting)};
    changed = true;
  }
  if (!changed) return NULL;
  return pn_multiply_factors(builder, factors, spec->attributes.dot.precision,
                             spec->types[0].dtype);
}

// The type in which a dot multiplies.
static pn_dtype working_dtype(pn_dtype operands, pn_dtype result) {
  if (pn_is_exact(result)) return result;
  pn_dtype wider = pn_dtypes[operands].bits > pn_dtypes[result].bits ? operands : result;
  return pn_is_narrow_float(wider) ? PN_F32 : wider;
}

// With one term in each sum, a dot is an elementwise product, which fuses.
static pn_value *outer_product(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  const pn_dot *how = &spec->attributes.dot;
  pn_type type = spec->types[0], lhs = spec->operands.at[0]->type;
  if (!pn_ints_all(pn_ints_picked(arena, lhs.dims, how->lhs_contracting), 1)) return NULL;
  pn_ints batch = pn_ints_range(arena, 0, how->lhs_batch.count);
  pn_value *spread[2];
  for (int side = 0, next = batch.count; side < 2; side++) {
    pn_factor factor = pn_factor_of(arena, spec->operands, how, side);
    pn_ints kept = pn_ints_joined(arena, factor.batch, factor.free);
    pn_ints dims = pn_ints_picked(arena, factor.value->type.dims, kept);
    pn_value *x = pn_convert(builder, factor.value, working_dtype(lhs.dtype, type.dtype));
    x = pn_transpose(builder, x, pn_ints_joined(arena, kept, factor.contracting));
    pn_ints places =
        pn_ints_joined(arena, batch, pn_ints_range(arena, next, next + factor.free.count));
    spread[side] = pn_broadcast(builder, pn_reshape(builder, x, dims), type.dims, places);
    next += factor.free.count;
  }
  return pn_convert(builder, pn_binary(builder, PN_OP_MULTIPLY, spread[0], spread[1]), type.dtype);
}

// The array that `x` is a reshape of, if that only merges dimensions among `summed`. Then `*kept`
// has its dimensions for the others.
static pn_value *unmerged(pn_arena *arena, const pn_value *x, pn_ints summed, pn_ints *kept) {
  pn_value *source = pn_merged_from(x);
  if (!source) return NULL;
  pn_ints others = pn_ints_of_mask(arena, ~pn_ints_mask(summed), pn_rank(x));
  return pn_surviving_dims(arena, x->type.dims, source->type.dims, others, kept) ? source : NULL;
}

// Summing an array in its own shape lets the sum share a kernel with what computes the array.
static pn_value *unflatten_reduction(pn_builder *builder, const pn_node_spec *spec) {
  if (spec->result_count != 1) return NULL;
  pn_ints kept;
  pn_value *x = unmerged(builder->arena, spec->operands.at[0], spec->attributes.dimensions, &kept);
  if (!x) return NULL;
  pn_ints summed = pn_ints_of_mask(builder->arena, ~pn_ints_mask(kept), pn_rank(x));
  return pn_reduce(builder, PN_VALUES(x), pn_values_after(spec->operands, 1), summed,
                   spec->regions.at[0])
      .at[0];
}

// The same for vdot, which flattens both of its operands.
static pn_value *unflatten_inner_product(pn_builder *builder, const pn_node_spec *spec) {
  const pn_dot *how = &spec->attributes.dot;
  if (spec->types[0].dims.count != how->lhs_batch.count || !pn_ints_rise(how->lhs_batch) ||
      !pn_ints_equal(how->lhs_batch, how->rhs_batch) ||
      !pn_ints_equal(how->lhs_contracting, how->rhs_contracting)) {
    return NULL;
  }
  pn_ints batch, other_batch;
  pn_value *lhs = unmerged(builder->arena, spec->operands.at[0], how->lhs_contracting, &batch);
  pn_value *rhs =
      unmerged(builder->arena, spec->operands.at[1], how->rhs_contracting, &other_batch);
  if (!lhs || !rhs || !pn_types_equal(lhs->type, rhs->type)) return NULL;
  pn_ints summed = pn_ints_of_mask(builder->arena, ~pn_ints_mask(batch), pn_rank(lhs));
  pn_dot whole = {batch, batch, summed, summed, how->precision};
  return pn_dot_general(builder, lhs, rhs, &whole, spec->types[0].dtype);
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

pn_values pn_transpose_product(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_arena *arena = sweep->builder->arena;
  if (sweep->uses[sweep->node->operands.at[0]->id] != 1) return PN_NO_MATCH;
  const pn_node *dot = pn_defined_by(spec->operands.at[0], PN_OP_DOT);
  if (!dot) return PN_NO_MATCH;
  const pn_dot *how = &dot->attributes.dot;
  pn_factor swapped[] = {pn_factor_of(arena, dot->operands, how, 1),
                         pn_factor_of(arena, dot->operands, how, 0)};
  int batch = how->lhs_batch.count, left = swapped[1].free.count;
  pn_ints order =
      pn_ints_joined(arena, pn_ints_range(arena, 0, batch),
                     pn_ints_range(arena, batch + left, batch + left + swapped[0].free.count));
  order = pn_ints_joined(arena, order, pn_ints_range(arena, batch, batch + left));
  if (!pn_ints_equal(order, spec->attributes.dimensions)) return PN_NO_MATCH;
  pn_value *product =
      pn_multiply_factors(sweep->builder, swapped, how->precision, spec->types[0].dtype);
  return pn_values_kept(arena, PN_VALUES(product));
}

static const pn_rule rules[] = {
    {PN_OP_DOT, .value = absorb_transposes},       {PN_OP_DOT, .value = outer_product},
    {PN_OP_DOT, .value = unflatten_inner_product}, {PN_OP_REDUCE, .values = combine_once},
    {PN_OP_REDUCE, .value = reduce_known_truth},   {PN_OP_REDUCE, .value = unflatten_reduction},
    {PN_OP_SCAN, .values = combine_once},          {PN_OP_SORT, .values = sort_one},
};
const pn_rules pn_product_rules = {rules, PN_COUNT_OF(rules)};
