#include "partition/spread.h"

pn_spread pn_replicated(pn_arena *arena, int rank) {
  return (pn_spread){PN_NEW_ARRAY(arena, pn_split, rank), rank, .reduction = PN_OP_ADD};
}

bool pn_spreads_equal(pn_spread a, pn_spread b) {
  for (int d = 0; d < a.rank; d++) {
    if (!pn_splits_equal(a.dims[d], b.dims[d])) return false;
  }
  return a.partial == b.partial && (!a.partial || a.reduction == b.reduction);
}

pn_digit_set pn_splitting_digits(pn_spread spread) {
  pn_digit_set set = 0;
  for (int d = 0; d < spread.rank; d++) set |= pn_digits_in(spread.dims[d]);
  return set;
}

pn_type pn_local_type(const pn_numbering *numbering, pn_type type, pn_spread spread) {
  int64_t *dims = PN_NEW_ARRAY(numbering->arena, int64_t, spread.rank);
  for (int d = 0; d < spread.rank; d++) {
    dims[d] = pn_ceil_div(type.dims.at[d], pn_part_count(numbering, spread.dims[d]));
  }
  return (pn_type){type.dtype, {dims, spread.rank}};
}
