// Arrays seen along the axes of one domain, however a program has transposed and reshaped them.
#pragma once

#include "index/maps.h"
#include "ir/builder.h"

// Axes are named like their index variables. 0 and 1 are the queries and the keys, in either order.
enum {
  PN_WIDTH_AXIS = 2,
  PN_SPLIT_AXIS,
  PN_FIRST_BATCH_AXIS,
  PN_MOST_AXES = PN_FIRST_BATCH_AXIS + 8
};

// The functions that return one give a NULL value where an axis would have to be split.
typedef struct {
  const pn_value *value;
  const pn_index *flat; // A sum of multiples of the axes' variables.
} pn_on_axes;

static inline bool pn_same_on_axes(pn_on_axes a, pn_on_axes b) {
  return a.value == b.value && a.flat == b.flat;
}

static inline bool pn_varies_along(pn_on_axes array, int axis) {
  return array.flat->variables >> axis & 1;
}

static inline bool pn_keeps_elements(const pn_node *node) {
  return node->op == PN_OP_RESHAPE || node->op == PN_OP_TRANSPOSE;
}

bool pn_is_on_axes(const pn_index *flat);
int64_t pn_axis_size(const pn_index *flat, int64_t axis);   // 1 if it lacks the axis,
int64_t pn_axis_stride(const pn_index *flat, int64_t axis); // and this 0.
pn_ints pn_axis_sizes(pn_arena *arena, const pn_index *flat, pn_ints axes);
pn_ints pn_axes_in(pn_arena *arena, const pn_index *flat); // Major first.

pn_position pn_position_in(pn_index_space *space, pn_on_axes array);
pn_on_axes pn_array_at(pn_index_space *space, const pn_value *value, pn_position position);

// One step through an elementwise op, a reshape or a transpose; or back through a broadcast.
pn_on_axes pn_operand_on_axes(pn_index_space *space, pn_on_axes array);
pn_on_axes pn_result_on_axes(pn_index_space *space, const pn_node *node, pn_on_axes operand);

// Goes back through reshapes, transposes, broadcasts, and conversions among f16, bf16 and f32.
typedef enum { PN_WIDENING_CONVERSION, PN_ANY_CONVERSION } pn_conversions;
pn_on_axes pn_origin_of(pn_index_space *space, pn_on_axes array, pn_conversions passed);

// `x`, which is laid out as `from`, with a dimension for each axis of `to`.
pn_value *pn_spread_over(pn_builder *builder, pn_value *x, const pn_index *from, const pn_index *to,
                         pn_dtype dtype);

// `x`, which is laid out as `flat`, with one dimension for each of `axes`.
pn_value *pn_spread_to_axes(pn_builder *builder, pn_value *x, const pn_index *flat, pn_ints axes,
                            pn_ints dims);
