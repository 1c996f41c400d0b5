#include "partition/masks.h"

pn_value *pn_count_from(pn_builder *builder, pn_value *first, pn_ints dims, int dimension) {
  pn_value *counts = pn_iota(builder, (pn_type){first->type.dtype, dims}, dimension);
  return pn_binary(builder, PN_OP_ADD, counts, pn_broadcast_scalar(builder, first, dims));
}

pn_value *pn_is_within(pn_builder *builder, pn_value *positions, int64_t limit) {
  pn_value *low = pn_full(builder, positions->type, 0);
  pn_value *high = pn_full(builder, positions->type, (double)limit);
  pn_value *from_low = pn_compare(builder, PN_GE, positions, low);
  return pn_binary(builder, PN_OP_AND, from_low, pn_compare(builder, PN_LT, positions, high));
}

pn_value *pn_keep_within(pn_builder *builder, pn_value *x, int dimension, pn_value *first,
                         int64_t limit, pn_value *other) {
  pn_value *positions = pn_count_from(builder, first, x->type.dims, dimension);
  if (!pn_rank(other)) other = pn_broadcast_scalar(builder, other, x->type.dims);
  return pn_select(builder, pn_is_within(builder, positions, limit), x, other);
}
