// Result types, shared by the builder and the verifier. The attributes must suit the operands.
#pragma once

#include "ir/lists.h"

// What an elementwise op other than convert and bitcast makes of operands of type `dtype`.
pn_dtype pn_elementwise_dtype(pn_op op, pn_dtype dtype);

// The length of `size` elements that lie `dilation` apart.
static inline int64_t pn_dilated_size(int64_t size, int64_t dilation) {
  return size ? (size - 1) * dilation + 1 : 0;
}

pn_ints pn_repacked_dims(pn_arena *arena, pn_type from, pn_dtype to);
pn_ints pn_padded_dims(pn_arena *arena, pn_ints dims, pn_ints low, pn_ints high, pn_ints interior);
pn_ints pn_gather_dims(pn_arena *arena, pn_ints indices, const pn_indexing *how);
pn_ints pn_dot_dims(pn_arena *arena, pn_ints lhs, pn_ints rhs, const pn_dot *how);

// One operand's part in a dot. The result has the batch dimensions, then each operand's free ones.
typedef struct {
  pn_value *value;
  pn_ints batch, contracting, free;
} pn_factor;

pn_factor pn_factor_of(pn_arena *arena, pn_values operands, const pn_dot *how, int side);

// How many places a window has along each dimension. Its padding and base dilations may be empty.
pn_ints pn_window_counts(pn_arena *arena, pn_ints dims, const pn_window *window);
