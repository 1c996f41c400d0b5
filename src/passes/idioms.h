// Small things that many rules ask of a value, or build.
#pragma once

#include "ir/builder.h"
#include "ir/lists.h"

typedef __int128 pn_int128; // Holds any integer or boolean element.

static inline bool pn_is_exact(pn_dtype dtype) { return dtype == PN_PRED || pn_is_integer(dtype); }
static inline pn_dtype pn_f32_if_narrow(pn_dtype dtype) {
  return pn_is_narrow_float(dtype) ? PN_F32 : dtype;
}
static inline bool pn_is_empty(const pn_value *value) { return !pn_element_count(value->type); }
static inline pn_value *pn_operand(const pn_value *value, int i) {
  return value->node->operands.at[i];
}
static inline bool pn_is_control(pn_op op) {
  return op == PN_OP_WHILE || op == PN_OP_REPEAT || op == PN_OP_CASE;
}

bool pn_has_control_flow(const pn_graph *graph);

// The number of elements that some of a value's dimensions span.
int64_t pn_size_along(const pn_value *value, pn_ints dimensions);

// Whether every value of type `narrow` is one of type `wide`.
bool pn_dtype_holds(pn_dtype wide, pn_dtype narrow);
pn_dtype pn_unsigned_of_width(int bits); // PN_DTYPE_COUNT if there is none.

pn_int128 pn_integer_at(pn_dtype dtype, const void *element);

// The one element that fills `value`, or NULL. Once folded, such an array is a constant.
static inline const void *pn_fill_element(const pn_value *value) {
  return pn_defined_by(value, PN_OP_CONSTANT) ? pn_splat_element(value) : NULL;
}

// The number that fills an array of integers or booleans, or of floats.
bool pn_splat_integer(const pn_value *value, pn_int128 *out);
bool pn_splat_float(const pn_value *value, double *out);
bool pn_is_filled_with(const pn_value *value, double number);     // Tells the two zeros apart.
bool pn_reduces_with(const pn_node *node, pn_op op, double init); // `node` may be NULL.

// The other operand of `value`, if it is an `op` of which `known` is an operand.
pn_value *pn_other_operand(const pn_value *value, pn_op op, const pn_value *known);

pn_value *pn_integer(pn_builder *builder, pn_type type, pn_int128 number);      // Wraps around.
pn_value *pn_resplat(pn_builder *builder, const pn_value *splat, pn_ints dims); // Other sizes.
pn_value *pn_undefined(pn_builder *builder, pn_type type);
pn_value *pn_with_integer(pn_builder *builder, pn_op op, pn_value *x, pn_int128 number);
pn_value *pn_flat_iota(pn_builder *builder, pn_type type); // Counts in row-major order.
pn_value *pn_scalar_at(pn_builder *builder, pn_value *x, int64_t position); // Row-major; a scalar.
pn_values pn_convert_all(pn_builder *builder, pn_values values, pn_dtype dtype);

// The types of `values`, with other sizes.
const pn_type *pn_types_sized(pn_arena *arena, pn_values values, pn_ints dims);

pn_values pn_build_with_region(pn_builder *builder, pn_node_spec spec, const pn_graph *region);

// An elementwise op again, on other operands of any one shape.
pn_value *pn_reapply(pn_builder *builder, const pn_node_spec *spec, pn_values operands);

// Raises PN_UNIMPLEMENTED for the `op` that is being built, naming its source line.
_Noreturn void pn_refuse(pn_builder *builder, pn_op op, const char *format, ...) PN_PRINTF(3, 4);
