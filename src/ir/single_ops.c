// The builder's helpers for single ops.
#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ir/builder.h"
#include "ir/shapes.h"

static const pn_attributes none;

static pn_type retyped(const pn_value *x, pn_dtype dtype) { return (pn_type){dtype, x->type.dims}; }
static pn_type resized(const pn_value *x, pn_ints dims) { return (pn_type){x->type.dtype, dims}; }

static pn_ints or_filled(pn_builder *builder, pn_ints ints, const pn_value *x, int64_t value) {
  return ints.count ? ints : pn_ints_filled(builder->arena, pn_rank(x), value);
}

pn_value *pn_constant(pn_builder *builder, pn_type type, pn_bytes elements) {
  size_t width = (size_t)pn_dtype_bytes(type.dtype);
  const char *bytes = elements.size ? elements.data : pn_arena_alloc(builder->arena, 1, width);
  if (elements.size <= width || memcmp(bytes, bytes + width, elements.size - width) == 0) {
    elements = (pn_bytes){bytes, width};
  }
  return pn_build_one(builder, PN_OP_CONSTANT, (pn_values){0}, type,
                      (pn_attributes){.constant = elements});
}

static uint64_t all_ones(pn_dtype dtype) {
  return pn_dtypes[dtype].bits < 64 ? pn_bit(pn_dtypes[dtype].bits) - 1 : UINT64_MAX;
}

pn_value *pn_full_bits(pn_builder *builder, pn_type type, uint64_t bits) {
  uint64_t *element = PN_NEW_ARRAY(builder->arena, uint64_t, 2);
  element[0] = bits & all_ones(type.dtype);
  return pn_constant(builder, type, (pn_bytes){element, (size_t)pn_dtype_bytes(type.dtype)});
}

// The least or the greatest value of a type, infinities included.
static uint64_t extreme_bits(pn_dtype dtype, bool greatest) {
  const pn_dtype_info *info = &pn_dtypes[dtype];
  uint64_t ones = all_ones(dtype), sign = ones ^ ones >> 1;
  if (info->kind == PN_SIGNED) return greatest ? ones >> 1 : sign;
  if (info->kind == PN_BOOLEAN || info->kind == PN_UNSIGNED) return greatest ? ones : 0;
  if (dtype == PN_F8E8M0FNU) return greatest ? ones - 1 : 0;
  if (info->specials == PN_IEEE) {
    return pn_encode_float(pn_real_dtype(dtype), greatest ? INFINITY : -INFINITY);
  }
  return (greatest ? 0 : sign) | ((ones >> 1) - (info->specials == PN_NAN_ONLY));
}

// Integers saturate.
static uint64_t encode(pn_dtype dtype, double value) {
  if (dtype == PN_PRED) return value != 0;
  if (!pn_is_integer(dtype)) return pn_encode_float(pn_real_dtype(dtype), value);
  double limit = ldexp(1, pn_dtypes[dtype].bits - pn_is_signed(dtype));
  if (isnan(value)) return 0;
  if (value >= limit) return extreme_bits(dtype, true);
  if (value <= (pn_is_signed(dtype) ? -limit : 0)) return extreme_bits(dtype, false);
  return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

pn_value *pn_full(pn_builder *builder, pn_type type, double value) {
  return pn_full_bits(builder, type, encode(type.dtype, value));
}

pn_value *pn_scalar(pn_builder *builder, pn_dtype dtype, double value) {
  return pn_full(builder, (pn_type){.dtype = dtype}, value);
}

pn_value *pn_iota(pn_builder *builder, pn_type type, int64_t dimension) {
  return pn_build_one(builder, PN_OP_IOTA, (pn_values){0}, type,
                      (pn_attributes){.dimension = dimension});
}

static pn_value *elementwise(pn_builder *builder, pn_op op, pn_values operands,
                             pn_attributes attributes) {
  const pn_value *last = operands.at[operands.count - 1];
  pn_type type = retyped(last, pn_elementwise_dtype(op, last->type.dtype));
  return pn_build_one(builder, op, operands, type, attributes);
}

pn_value *pn_unary(pn_builder *builder, pn_op op, pn_value *x) {
  if (op == PN_OP_REAL && !pn_is_complex(x->type.dtype)) return x;
  return elementwise(builder, op, PN_VALUES(x), none);
}

pn_value *pn_binary(pn_builder *builder, pn_op op, pn_value *a, pn_value *b) {
  return elementwise(builder, op, PN_VALUES(a, b), none);
}

pn_value *pn_with_number(pn_builder *builder, pn_op op, pn_value *x, double number) {
  return pn_binary(builder, op, x, pn_full(builder, x->type, number));
}

pn_value *pn_compare(pn_builder *builder, pn_direction direction, pn_value *a, pn_value *b) {
  return elementwise(builder, PN_OP_COMPARE, PN_VALUES(a, b),
                     (pn_attributes){.compare = {.direction = direction}});
}

pn_value *pn_select(pn_builder *builder, pn_value *condition, pn_value *yes, pn_value *no) {
  if (yes == no) return yes;
  return elementwise(builder, PN_OP_SELECT, PN_VALUES(condition, yes, no), none);
}

pn_value *pn_convert(pn_builder *builder, pn_value *x, pn_dtype dtype) {
  if (x->type.dtype == dtype) return x;
  return pn_build_one(builder, PN_OP_CONVERT, PN_VALUES(x), retyped(x, dtype), none);
}

pn_value *pn_bitcast(pn_builder *builder, pn_value *x, pn_dtype dtype) {
  if (x->type.dtype == dtype) return x;
  pn_op op = pn_dtypes[dtype].bits == pn_dtypes[x->type.dtype].bits ? PN_OP_BITCAST : PN_OP_REPACK;
  pn_type type = {dtype, pn_repacked_dims(builder->arena, x->type, dtype)};
  return pn_build_one(builder, op, PN_VALUES(x), type, none);
}

static bool counts_up(pn_ints ints) {
  for (int i = 0; i < ints.count; i++) {
    if (ints.at[i] != i) return false;
  }
  return true;
}

pn_value *pn_broadcast(pn_builder *builder, pn_value *x, pn_ints dims, pn_ints dimensions) {
  if (pn_ints_equal(dims, x->type.dims) && counts_up(dimensions)) return x;
  return pn_build_one(builder, PN_OP_BROADCAST, PN_VALUES(x), resized(x, dims),
                      (pn_attributes){.dimensions = dimensions});
}

pn_value *pn_broadcast_scalar(pn_builder *builder, pn_value *scalar, pn_ints dims) {
  return pn_broadcast(builder, scalar, dims, (pn_ints){0});
}

pn_value *pn_reshape(pn_builder *builder, pn_value *x, pn_ints dims) {
  if (pn_ints_equal(dims, x->type.dims)) return x;
  return pn_build_one(builder, PN_OP_RESHAPE, PN_VALUES(x), resized(x, dims), none);
}

pn_value *pn_transpose(pn_builder *builder, pn_value *x, pn_ints permutation) {
  if (counts_up(permutation)) return x;
  pn_ints dims = pn_ints_picked(builder->arena, x->type.dims, permutation);
  return pn_build_one(builder, PN_OP_TRANSPOSE, PN_VALUES(x), resized(x, dims),
                      (pn_attributes){.dimensions = permutation});
}

pn_value *pn_reverse(pn_builder *builder, pn_value *x, pn_ints dimensions) {
  if (pn_ints_all(pn_ints_picked(builder->arena, x->type.dims, dimensions), 1)) return x;
  return pn_build_one(builder, PN_OP_REVERSE, PN_VALUES(x), x->type,
                      (pn_attributes){.dimensions = dimensions});
}

pn_value *pn_slice(pn_builder *builder, pn_value *x, pn_ints starts, pn_ints sizes,
                   pn_ints strides) {
  if (pn_ints_equal(sizes, x->type.dims)) return x;
  return pn_build_one(builder, PN_OP_SLICE, PN_VALUES(x), resized(x, sizes),
                      (pn_attributes){.slice = {starts, or_filled(builder, strides, x, 1)}});
}

pn_value *pn_slice_along(pn_builder *builder, pn_value *x, int64_t dimension, int64_t start,
                         int64_t size) {
  pn_arena *arena = builder->arena;
  pn_ints starts = pn_ints_replaced(arena, pn_ints_filled(arena, pn_rank(x), 0), dimension, start);
  pn_ints sizes = pn_ints_replaced(arena, x->type.dims, dimension, size);
  return pn_slice(builder, x, starts, sizes, (pn_ints){0});
}

pn_value *pn_windows(pn_builder *builder, pn_value *x, pn_ints sizes, pn_ints strides,
                     pn_ints dilations) {
  if (!pn_rank(x)) return x;
  pn_window window = {.sizes = sizes,
                      .strides = or_filled(builder, strides, x, 1),
                      .dilations = or_filled(builder, dilations, x, 1)};
  pn_ints counts = pn_window_counts(builder->arena, x->type.dims, &window);
  window.sizes = (pn_ints){0}; // The result's type holds them.
  return pn_build_one(builder, PN_OP_WINDOWS, PN_VALUES(x),
                      resized(x, pn_ints_joined(builder->arena, counts, sizes)),
                      (pn_attributes){.window = window});
}

pn_value *pn_pad(pn_builder *builder, pn_value *x, pn_value *fill, pn_ints low, pn_ints high,
                 pn_ints interior) {
  if (pn_ints_all(low, 0) && pn_ints_all(high, 0) && pn_ints_all(interior, 0)) return x;
  pn_ints dims = pn_padded_dims(builder->arena, x->type.dims, low, high, interior);
  pn_attributes attributes = {
      .pad = {or_filled(builder, low, x, 0), or_filled(builder, interior, x, 0)}};
  return pn_build_one(builder, PN_OP_PAD, PN_VALUES(x, fill), resized(x, dims), attributes);
}

pn_value *pn_pad_along(pn_builder *builder, pn_value *x, int64_t dimension, int64_t low,
                       int64_t high, pn_value *fill) {
  pn_arena *arena = builder->arena;
  pn_ints zeros = pn_ints_filled(arena, pn_rank(x), 0);
  if (!fill) fill = pn_full_bits(builder, (pn_type){.dtype = x->type.dtype}, 0);
  return pn_pad(builder, x, fill, pn_ints_replaced(arena, zeros, dimension, low),
                pn_ints_replaced(arena, zeros, dimension, high), zeros);
}

pn_value *pn_concatenate(pn_builder *builder, pn_values parts, int64_t dimension) {
  pn_value *first = parts.at[0];
  if (parts.count == 1) return first;
  int64_t size = 0;
  PN_EACH (part, parts) size += pn_dim(*part, dimension);
  pn_ints dims = pn_ints_replaced(builder->arena, first->type.dims, dimension, size);
  return pn_build_one(builder, PN_OP_CONCATENATE, parts, resized(first, dims),
                      (pn_attributes){.dimension = dimension});
}

pn_value *pn_dynamic_slice(pn_builder *builder, pn_value *x, pn_values starts, pn_ints sizes) {
  if (pn_ints_equal(sizes, x->type.dims)) return x;
  return pn_build_one(builder, PN_OP_DYNAMIC_SLICE,
                      pn_values_joined(builder->arena, PN_VALUES(x), starts), resized(x, sizes),
                      none);
}

pn_value *pn_dynamic_update_slice(pn_builder *builder, pn_value *x, pn_value *update,
                                  pn_values starts) {
  if (pn_ints_equal(update->type.dims, x->type.dims)) return update;
  return pn_build_one(builder, PN_OP_DYNAMIC_UPDATE_SLICE,
                      pn_values_joined(builder->arena, PN_VALUES(x, update), starts), x->type,
                      none);
}

static pn_values starts_along(pn_builder *builder, int rank, int dimension, pn_value *start) {
  pn_value **starts = PN_NEW_ARRAY(builder->arena, pn_value *, rank);
  for (int d = 0; d < rank; d++) {
    starts[d] = d == dimension ? start : pn_full(builder, start->type, 0);
  }
  return (pn_values){starts, rank};
}

pn_value *pn_cut_at(pn_builder *builder, pn_value *x, int dimension, pn_value *start,
                    int64_t size) {
  return pn_dynamic_slice(builder, x, starts_along(builder, pn_rank(x), dimension, start),
                          pn_ints_replaced(builder->arena, x->type.dims, dimension, size));
}

pn_value *pn_paste_at(pn_builder *builder, pn_value *x, pn_value *update, int dimension,
                      pn_value *start) {
  return pn_dynamic_update_slice(builder, x, update,
                                 starts_along(builder, pn_rank(x), dimension, start));
}

pn_value *pn_gather(pn_builder *builder, pn_value *x, pn_value *indices, const pn_indexing *how) {
  pn_ints dims = pn_gather_dims(builder->arena, indices->type.dims, how);
  return pn_build_one(builder, PN_OP_GATHER, PN_VALUES(x, indices), resized(x, dims),
                      (pn_attributes){.indexing = *how});
}

pn_value *pn_dot_general(pn_builder *builder, pn_value *lhs, pn_value *rhs, const pn_dot *how,
                         pn_dtype dtype) {
  pn_type type = {dtype, pn_dot_dims(builder->arena, lhs->type.dims, rhs->type.dims, how)};
  return pn_build_one(builder, PN_OP_DOT, PN_VALUES(lhs, rhs), type, (pn_attributes){.dot = *how});
}

pn_values pn_reduce(pn_builder *builder, pn_values inputs, pn_values inits, pn_ints dimensions,
                    const pn_graph *combiner) {
  pn_arena *arena = builder->arena;
  uint64_t reduced = pn_ints_mask(dimensions);
  pn_ints dims = inputs.at[0]->type.dims, kept = pn_ints_without(arena, dims, reduced);
  pn_type *types = PN_NEW_ARRAY(arena, pn_type, inputs.count);
  for (int i = 0; i < inputs.count; i++) types[i] = resized(inputs.at[i], kept);
  pn_ints rising = pn_ints_of_mask(arena, reduced, dims.count);
  return pn_build(builder,
                  &(pn_node_spec){.op = PN_OP_REDUCE,
                                  .operands = pn_values_joined(builder->arena, inputs, inits),
                                  .types = types,
                                  .result_count = inputs.count,
                                  .regions = {&combiner, 1},
                                  .attributes.dimensions = rising});
}

pn_value *pn_identity_of(pn_builder *builder, pn_op op, pn_dtype dtype) {
  pn_type scalar = {.dtype = dtype};
  if (op == PN_OP_MAXIMUM || op == PN_OP_MINIMUM) {
    return pn_full_bits(builder, scalar, extreme_bits(dtype, op == PN_OP_MINIMUM));
  }
  if (op == PN_OP_AND) return pn_full_bits(builder, scalar, UINT64_MAX);
  assert(op == PN_OP_ADD || op == PN_OP_MULTIPLY || op == PN_OP_OR || op == PN_OP_XOR);
  return pn_full(builder, scalar, op == PN_OP_MULTIPLY);
}

pn_value *pn_reduce_with(pn_builder *builder, pn_op op, pn_value *x, pn_ints dimensions) {
  if (!dimensions.count) return x;
  pn_value *init = pn_identity_of(builder, op, x->type.dtype);
  const pn_graph *combiner = pn_op_region(builder->arena, op, x->type.dtype);
  return pn_reduce(builder, PN_VALUES(x), PN_VALUES(init), dimensions, combiner).at[0];
}

const pn_graph *pn_op_region(pn_arena *arena, pn_op op, pn_dtype dtype) {
  pn_builder *builder = pn_builder_create(arena);
  pn_value *a = pn_add_parameter(builder, (pn_type){.dtype = dtype});
  pn_value *b = pn_add_parameter(builder, (pn_type){.dtype = dtype});
  pn_value *result = pn_binary(builder, op, a, b);
  return pn_builder_finish(builder, PN_VALUES(result));
}
