#include "ir/shapes.h"

pn_dtype pn_elementwise_dtype(pn_op op, pn_dtype dtype) {
  switch (op) {
  case PN_OP_IS_FINITE:
  case PN_OP_COMPARE: return PN_PRED;
  case PN_OP_ABS:
  case PN_OP_REAL:
  case PN_OP_IMAG: return pn_real_dtype(dtype);
  case PN_OP_COMPLEX: return dtype == PN_F64 ? PN_C128 : PN_C64;
  default: return dtype;
  }
}

pn_ints pn_repacked_dims(pn_arena *arena, pn_type from, pn_dtype to) {
  int from_bits = pn_dtypes[from.dtype].bits, to_bits = pn_dtypes[to].bits;
  if (from_bits > to_bits) return pn_ints_joined(arena, from.dims, PN_INTS(from_bits / to_bits));
  return (pn_ints){from.dims.at, from.dims.count - (from_bits < to_bits)};
}

static int64_t entry_or(pn_ints ints, int position, int64_t otherwise) {
  return ints.count ? ints.at[position] : otherwise;
}

pn_ints pn_padded_dims(pn_arena *arena, pn_ints dims, pn_ints low, pn_ints high, pn_ints interior) {
  int64_t *padded = PN_NEW_ARRAY(arena, int64_t, dims.count);
  for (int d = 0; d < dims.count; d++) {
    padded[d] = entry_or(low, d, 0) + pn_dilated_size(dims.at[d], entry_or(interior, d, 0) + 1) +
                entry_or(high, d, 0);
  }
  return (pn_ints){padded, dims.count};
}

pn_ints pn_gather_dims(pn_arena *arena, pn_ints indices, const pn_indexing *how) {
  bool has_vector = how->index_vector_dim < indices.count;
  pn_ints batch = pn_ints_without(arena, indices, has_vector ? pn_bit(how->index_vector_dim) : 0);
  uint64_t dropped = pn_ints_mask(how->collapsed_dims) | pn_ints_mask(how->operand_batch_dims);
  pn_ints window = pn_ints_without(arena, how->slice_sizes, dropped);
  int rank = batch.count + window.count, next_batch = 0, next_window = 0;
  int64_t *dims = PN_NEW_ARRAY(arena, int64_t, rank);
  for (int d = 0; d < rank; d++) {
    bool in_window = pn_ints_find(how->window_dims, d) >= 0;
    dims[d] = in_window ? window.at[next_window++] : batch.at[next_batch++];
  }
  return (pn_ints){dims, rank};
}

pn_factor pn_factor_of(pn_arena *arena, pn_values operands, const pn_dot *how, int side) {
  pn_factor factor = {operands.at[side], side ? how->rhs_batch : how->lhs_batch,
                      .contracting = side ? how->rhs_contracting : how->lhs_contracting};
  uint64_t bound = pn_ints_mask(factor.batch) | pn_ints_mask(factor.contracting);
  factor.free = pn_ints_of_mask(arena, ~bound, pn_rank(factor.value));
  return factor;
}

pn_ints pn_dot_dims(pn_arena *arena, pn_ints lhs, pn_ints rhs, const pn_dot *how) {
  uint64_t lhs_bound = pn_ints_mask(how->lhs_batch) | pn_ints_mask(how->lhs_contracting);
  uint64_t rhs_bound = pn_ints_mask(how->rhs_batch) | pn_ints_mask(how->rhs_contracting);
  pn_ints unbound = pn_ints_joined(arena, pn_ints_without(arena, lhs, lhs_bound),
                                   pn_ints_without(arena, rhs, rhs_bound));
  return pn_ints_joined(arena, pn_ints_picked(arena, lhs, how->lhs_batch), unbound);
}

pn_ints pn_window_counts(pn_arena *arena, pn_ints dims, const pn_window *window) {
  int64_t *counts = PN_NEW_ARRAY(arena, int64_t, dims.count);
  for (int d = 0; d < dims.count; d++) {
    int64_t padded = entry_or(window->low, d, 0) + entry_or(window->high, d, 0) +
                     pn_dilated_size(dims.at[d], entry_or(window->base_dilations, d, 1));
    int64_t span = pn_dilated_size(window->sizes.at[d], window->dilations.at[d]);
    counts[d] = padded <= 0 || span > padded ? 0 : (padded - span) / window->strides.at[d] + 1;
  }
  return (pn_ints){counts, dims.count};
}
