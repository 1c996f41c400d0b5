#include "passes/idioms.h"

#include <math.h>
#include <string.h>

bool pn_has_control_flow(const pn_graph *graph) {
  PN_EACH (node, graph->nodes) {
    if (pn_is_control((*node)->op)) return true;
  }
  return false;
}

int64_t pn_size_along(const pn_value *value, pn_ints dimensions) {
  int64_t size = 1;
  PN_EACH (dimension, dimensions) size *= pn_dim(value, *dimension);
  return size;
}

bool pn_dtype_holds(pn_dtype wide, pn_dtype narrow) {
  const pn_dtype_info *big = &pn_dtypes[wide], *small = &pn_dtypes[narrow];
  if (wide == narrow) return true;
  if (big->bits <= small->bits) return false;
  if (pn_is_integer(wide)) {
    return pn_is_exact(narrow) && (pn_is_signed(wide) || !pn_is_signed(narrow));
  }
  return big->kind == small->kind && big->bits >= 16 &&
         big->exponent_bits >= small->exponent_bits && big->mantissa_bits >= small->mantissa_bits;
}

pn_dtype pn_unsigned_of_width(int bits) {
  for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
    if (pn_is_exact(dtype) && !pn_is_signed(dtype) && pn_dtypes[dtype].bits == bits) return dtype;
  }
  return PN_DTYPE_COUNT;
}

pn_int128 pn_integer_at(pn_dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, pn_dtype_bytes(dtype));
  return dtype == PN_U64 ? (pn_int128)bits : (pn_int128)pn_decode_integer(dtype, bits);
}

bool pn_splat_integer(const pn_value *value, pn_int128 *out) {
  const void *element = pn_is_exact(value->type.dtype) ? pn_fill_element(value) : NULL;
  *out = element ? pn_integer_at(value->type.dtype, element) : 0;
  return element;
}

bool pn_splat_float(const pn_value *value, double *out) {
  pn_dtype dtype = value->type.dtype;
  const void *element = pn_is_float(dtype) ? pn_fill_element(value) : NULL;
  *out = element ? pn_float_at(dtype, element) : 0;
  return element;
}

bool pn_reduces_with(const pn_node *node, pn_op op, double init) {
  return node && node->op == PN_OP_REDUCE && pn_region_op(node->regions.at[0]) == op &&
         pn_is_filled_with(node->operands.at[1], init);
}

bool pn_is_filled_with(const pn_value *value, double number) {
  pn_int128 integer;
  double real;
  if (pn_splat_integer(value, &integer)) return (double)integer == number;
  return pn_splat_float(value, &real) && real == number && !signbit(real) == !signbit(number);
}

pn_value *pn_other_operand(const pn_value *value, pn_op op, const pn_value *known) {
  if (!pn_defined_by(value, op)) return NULL;
  if (pn_operand(value, 0) == known) return pn_operand(value, 1);
  return pn_operand(value, 1) == known ? pn_operand(value, 0) : NULL;
}

pn_value *pn_integer(pn_builder *builder, pn_type type, pn_int128 number) {
  return pn_full_bits(builder, type, (uint64_t)number);
}

pn_value *pn_resplat(pn_builder *builder, const pn_value *splat, pn_ints dims) {
  pn_bytes element = {pn_fill_element(splat), pn_dtype_bytes(splat->type.dtype)};
  return pn_constant(builder, (pn_type){splat->type.dtype, dims}, element);
}

pn_value *pn_undefined(pn_builder *builder, pn_type type) {
  return pn_build_one(builder, PN_OP_UNDEFINED, (pn_values){0}, type, (pn_attributes){0});
}

pn_value *pn_with_integer(pn_builder *builder, pn_op op, pn_value *x, pn_int128 number) {
  return pn_binary(builder, op, x, pn_integer(builder, x->type, number));
}

pn_value *pn_flat_iota(pn_builder *builder, pn_type type) {
  pn_value *flat = pn_iota(builder, (pn_type){type.dtype, PN_INTS(pn_element_count(type))}, 0);
  return pn_reshape(builder, flat, type.dims);
}

pn_value *pn_scalar_at(pn_builder *builder, pn_value *x, int64_t position) {
  pn_value *flat = pn_reshape(builder, x, PN_INTS(pn_element_count(x->type)));
  return pn_reshape(builder, pn_slice_along(builder, flat, 0, position, 1), (pn_ints){0});
}

pn_values pn_convert_all(pn_builder *builder, pn_values values, pn_dtype dtype) {
  pn_value_list converted = {0};
  PN_EACH (value, values) PN_PUSH(builder->arena, &converted, pn_convert(builder, *value, dtype));
  return PN_AS_VALUES(converted);
}

const pn_type *pn_types_sized(pn_arena *arena, pn_values values, pn_ints dims) {
  pn_type *types = PN_NEW_ARRAY(arena, pn_type, values.count);
  for (int i = 0; i < values.count; i++) types[i] = (pn_type){values.at[i]->type.dtype, dims};
  return types;
}

pn_values pn_build_with_region(pn_builder *builder, pn_node_spec spec, const pn_graph *region) {
  spec.regions = (pn_regions){&region, 1};
  return pn_build(builder, &spec);
}

pn_value *pn_reapply(pn_builder *builder, const pn_node_spec *spec, pn_values operands) {
  pn_node_spec again = *spec;
  again.operands = operands;
  again.types = &(pn_type){spec->types[0].dtype, operands.at[0]->type.dims};
  return pn_build(builder, &again).at[0];
}

void pn_refuse(pn_builder *builder, pn_op op, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(PN_UNIMPLEMENTED, format, values);
  va_end(values);
  pn_raise_status(builder->arena, pn_status_at(status, builder->location, pn_ops[op].name));
}
