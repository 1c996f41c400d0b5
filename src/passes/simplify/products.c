#include "passes/simplify/products.h"

#include "passes/simplify/shapes.h"
#include "passes/simplify/simplify.h"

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
  return pn_f32_if_narrow(wider);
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

// vdot flattens both of its operands. In their own shape, the sum can share a kernel with them.
static pn_value *unflatten_inner_product(pn_builder *builder, const pn_node_spec *spec) {
  const pn_dot *how = &spec->attributes.dot;
  if (spec->types[0].dims.count != how->lhs_batch.count || !pn_ints_rise(how->lhs_batch) ||
      !pn_ints_equal(how->lhs_batch, how->rhs_batch) ||
      !pn_ints_equal(how->lhs_contracting, how->rhs_contracting)) {
    return NULL;
  }
  pn_ints batch, other_batch;
  pn_value *lhs = pn_unmerged(builder->arena, spec->operands.at[0], how->lhs_contracting, &batch);
  pn_value *rhs =
      pn_unmerged(builder->arena, spec->operands.at[1], how->rhs_contracting, &other_batch);
  if (!lhs || !rhs || !pn_types_equal(lhs->type, rhs->type)) return NULL;
  pn_ints summed = pn_other_dims(builder->arena, batch, pn_rank(lhs));
  pn_dot whole = {batch, batch, summed, summed, how->precision};
  return pn_dot_general(builder, lhs, rhs, &whole, spec->types[0].dtype);
}

pn_values pn_transpose_product(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  pn_arena *arena = builder->arena;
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
  pn_value *product = pn_multiply_factors(builder, swapped, how->precision, spec->types[0].dtype);
  return pn_match(builder, product);
}

static const pn_rule rules[] = {
    {PN_OP_DOT, .value = absorb_transposes},
    {PN_OP_DOT, .value = outer_product},
    {PN_OP_DOT, .value = unflatten_inner_product},
};
const pn_rules pn_product_rules = {rules, PN_COUNT_OF(rules)};
