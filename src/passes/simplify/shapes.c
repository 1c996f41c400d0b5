// In normal form a broadcast enlarges, comes last in its chain, and its operand has no dimension of
// size 1. Whatever only adds, drops or moves such dimensions is a reshape.
#include "passes/simplify/shapes.h"

pn_repetition pn_as_repetition(pn_builder *builder, pn_value *x) {
  if (pn_defined_by(x, PN_OP_IOTA)) {
    int64_t along = x->node->attributes.dimension;
    pn_value *row = pn_iota(builder, (pn_type){x->type.dtype, PN_INTS(pn_dim(x, along))}, 0);
    return (pn_repetition){row, pn_ints_range(builder->arena, along, along + 1)};
  }
  if (!pn_defined_by(x, PN_OP_BROADCAST) || pn_unit_dims(pn_operand(x, 0)->type.dims)) {
    return (pn_repetition){0};
  }
  return (pn_repetition){pn_operand(x, 0), x->node->attributes.dimensions};
}

static int surviving_dim(pn_ints from, pn_ints to, int64_t d) {
  int64_t before = pn_ints_product(pn_ints_part(from, 0, d)), seen = 1;
  for (int e = 0; e < to.count; seen *= to.at[e++]) {
    if (seen == before && to.at[e] == from.at[d]) return e;
  }
  return -1;
}

// Finds some dimensions of `from` among those of `to` after a reshape; false if it regroups one.
static bool surviving_dims(pn_arena *arena, pn_ints from, pn_ints to, pn_ints dimensions,
                           pn_ints *out) {
  pn_int_list survivors = {0};
  PN_EACH (d, dimensions) PN_PUSH(arena, &survivors, surviving_dim(from, to, *d));
  *out = PN_AS_INTS(survivors);
  return pn_ints_find(*out, -1) < 0;
}

// The array that `x` is a reshape of, if that has more dimensions and neither has one of size 1.
static pn_value *merged_from(const pn_value *x) {
  if (!pn_defined_by(x, PN_OP_RESHAPE) || pn_unit_dims(x->type.dims)) return NULL;
  pn_value *source = pn_operand(x, 0);
  return pn_rank(source) > pn_rank(x) && !pn_unit_dims(source->type.dims) ? source : NULL;
}

pn_value *pn_unmerged(pn_arena *arena, const pn_value *x, pn_ints summed, pn_ints *kept) {
  pn_value *source = merged_from(x);
  if (!source) return NULL;
  pn_ints others = pn_other_dims(arena, summed, pn_rank(x));
  return surviving_dims(arena, x->type.dims, source->type.dims, others, kept) ? source : NULL;
}

static pn_value *iota_of_one(pn_builder *builder, const pn_node_spec *spec) {
  pn_type type = spec->types[0];
  return type.dims.at[spec->attributes.dimension] == 1 ? pn_full(builder, type, 0) : NULL;
}

static pn_value *simplify_reshape(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_ints dims = spec->types[0].dims;
  if (pn_ints_equal(x->type.dims, dims)) return x;
  if (pn_defined_by(x, PN_OP_RESHAPE)) return pn_reshape(builder, pn_operand(x, 0), dims);
  pn_repetition repeated = pn_as_repetition(builder, x);
  pn_ints places;
  if (!repeated.source ||
      !surviving_dims(builder->arena, x->type.dims, dims, repeated.places, &places)) {
    return NULL;
  }
  return pn_broadcast(builder, repeated.source, dims, places);
}

static pn_value *squeeze_broadcast(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0];
  uint64_t units = pn_unit_dims(x->type.dims);
  if (!units) return NULL;
  pn_ints kept = pn_ints_of_mask(arena, ~units, pn_rank(x));
  x = pn_reshape(builder, x, pn_ints_picked(arena, x->type.dims, kept));
  pn_ints places = pn_ints_picked(arena, spec->attributes.dimensions, kept);
  return pn_broadcast(builder, x, spec->types[0].dims, places);
}

static pn_value *simplify_broadcast(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0];
  pn_type type = spec->types[0];
  pn_ints places = spec->attributes.dimensions;
  if (pn_defined_by(x, PN_OP_IOTA)) {
    return pn_iota(builder, type, places.at[x->node->attributes.dimension]);
  }
  if (pn_defined_by(x, PN_OP_BROADCAST)) {
    places = pn_ints_picked(arena, places, x->node->attributes.dimensions);
    return pn_broadcast(builder, pn_operand(x, 0), type.dims, places);
  }
  if (pn_element_count(type) != pn_element_count(x->type)) return NULL;
  pn_ints rising = pn_ints_of_mask(arena, pn_ints_mask(places), type.dims.count);
  x = pn_transpose(builder, x, pn_ints_found(arena, places, rising));
  return pn_reshape(builder, x, type.dims);
}

static pn_value *simplify_transpose(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0];
  pn_ints order = spec->attributes.dimensions, dims = spec->types[0].dims;
  pn_ints moved = pn_ints_without(arena, order, pn_unit_dims(dims));
  if (pn_ints_rise(moved)) return pn_reshape(builder, x, dims);
  if (pn_defined_by(x, PN_OP_TRANSPOSE)) {
    order = pn_ints_picked(arena, x->node->attributes.dimensions, order);
    return pn_transpose(builder, pn_operand(x, 0), order);
  }
  pn_repetition repeated = pn_as_repetition(builder, x);
  if (!repeated.source) return NULL;
  return pn_broadcast(builder, repeated.source, dims, pn_ints_found(arena, order, repeated.places));
}

static pn_value *simplify_reverse(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  uint64_t given = pn_ints_mask(spec->attributes.dimensions);
  uint64_t reversed = given & ~pn_unit_dims(x->type.dims);
  if (!reversed) return x;
  if (pn_defined_by(x, PN_OP_REVERSE)) {
    reversed ^= pn_ints_mask(x->node->attributes.dimensions);
    x = pn_operand(x, 0);
  } else if (reversed == given) {
    return NULL;
  }
  return pn_reverse(builder, x, pn_ints_of_mask(builder->arena, reversed, pn_rank(x)));
}

// Windows of one element are a strided slice.
static pn_value *windows_of_one(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_ints dims = spec->types[0].dims;
  int rank = pn_rank(x);
  if (!pn_ints_all(pn_ints_part(dims, rank, rank), 1)) return NULL;
  x = pn_slice(builder, x, pn_ints_filled(builder->arena, rank, 0), pn_ints_part(dims, 0, rank),
               spec->attributes.window.strides);
  return pn_reshape(builder, x, dims);
}

// op(broadcast(a), broadcast(b)) -> broadcast(op(a, b)), along the dimensions that none varies on.
static pn_value *compute_before_broadcast(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_ints dims = spec->types[0].dims;
  pn_repetition parts[3] = {0};
  uint64_t varying = 0;
  for (int i = 0; i < spec->operands.count; i++) {
    if (pn_fill_element(spec->operands.at[i])) continue;
    parts[i] = pn_as_repetition(builder, spec->operands.at[i]);
    if (!parts[i].source) return NULL;
    varying |= pn_ints_mask(parts[i].places);
  }
  pn_ints places = pn_ints_of_mask(arena, varying, dims.count),
          small = pn_ints_picked(arena, dims, places);
  if (places.count == dims.count) return NULL;
  pn_value *operands[3];
  for (int i = 0; i < spec->operands.count; i++) {
    operands[i] = parts[i].source ? pn_broadcast(builder, parts[i].source, small,
                                                 pn_ints_found(arena, places, parts[i].places))
                                  : pn_resplat(builder, spec->operands.at[i], small);
  }
  pn_value *result = pn_reapply(builder, spec, (pn_values){operands, spec->operands.count});
  return pn_broadcast(builder, result, dims, places);
}

// op(reshape(a), reshape(b)) -> reshape(op(a, b)), for operands that all reshape freely to `inner`.
static pn_value *compute_as(pn_builder *builder, const pn_node_spec *spec, pn_ints inner) {
  pn_value *operands[3];
  for (int i = 0; i < spec->operands.count; i++) {
    pn_value *x = spec->operands.at[i];
    bool undone =
        pn_defined_by(x, PN_OP_RESHAPE) && pn_ints_equal(pn_operand(x, 0)->type.dims, inner);
    if (!undone && !pn_fill_element(x) && !pn_as_repetition(builder, x).source) return NULL;
    operands[i] = pn_reshape(builder, x, inner);
    if (!undone && pn_defined_by(operands[i], PN_OP_RESHAPE)) return NULL;
  }
  pn_value *result = pn_reapply(builder, spec, (pn_values){operands, spec->operands.count});
  return pn_reshape(builder, result, spec->types[0].dims);
}

// What `keepdims` leaves between a reduction and a broadcast then cancels.
static pn_value *compute_without_unit_dims(pn_builder *builder, const pn_node_spec *spec) {
  pn_ints dims = spec->types[0].dims;
  uint64_t units = pn_unit_dims(dims);
  return units ? compute_as(builder, spec, pn_ints_without(builder->arena, dims, units)) : NULL;
}

// A flattening then reaches the reduction that it was made for.
static pn_value *compute_before_merging(pn_builder *builder, const pn_node_spec *spec) {
  const pn_value *source = merged_from(spec->operands.at[0]);
  return source ? compute_as(builder, spec, source->type.dims) : NULL;
}

static const pn_rule rules[] = {
    {PN_OP_IOTA, .value = iota_of_one},
    {PN_OP_RESHAPE, .value = simplify_reshape},
    {PN_OP_BROADCAST, .value = squeeze_broadcast},
    {PN_OP_BROADCAST, .value = simplify_broadcast},
    {PN_OP_TRANSPOSE, .value = simplify_transpose},
    {PN_OP_REVERSE, .value = simplify_reverse},
    {PN_OP_WINDOWS, .value = windows_of_one},
    {PN_ANY_OP, PN_ELEMENTWISE, .value = compute_before_broadcast},
    {PN_ANY_OP, PN_ELEMENTWISE, .value = compute_without_unit_dims},
    {PN_ANY_OP, PN_ELEMENTWISE, .value = compute_before_merging},
};
const pn_rules pn_shape_rules = {rules, PN_COUNT_OF(rules)};
