// From the row swaps of an LU factorisation to its permutation.
//
// Each position follows the swaps backwards by itself, so the work is elementwise, and no more
// than the size of the matrix that was factorised.
#include "passes/linalg/lowerings.h"
#include "passes/linalg/repeat.h"

enum { SWAPS_PER_TRIP = 16 };

// Undoes `swaps`, the first of which is that of row `first`.
static pn_value *undo_swaps(pn_builder *builder, pn_value *rows, pn_value *swaps, pn_value *first) {
  for (int64_t i = pn_last_dim(swaps, 1) - 1; i >= 0; i--) {
    pn_value *row = pn_spread_like(builder, pn_with_integer(builder, PN_OP_ADD, first, i), rows);
    pn_value *other =
        pn_spread_like(builder, pn_slice_along(builder, swaps, pn_rank(swaps) - 1, i, 1), rows);
    pn_value *moved = pn_select(builder, pn_compare(builder, PN_EQ, rows, other), row, rows);
    rows = pn_select(builder, pn_compare(builder, PN_EQ, rows, row), other, moved);
  }
  return rows;
}

pn_value *pn_permutation_of_pivots(pn_builder *builder, pn_value *pivots, int64_t size) {
  pn_arena *arena = builder->arena;
  int last = pn_rank(pivots) - 1;
  int64_t count = pn_last_dim(pivots, 1), trips = count / SWAPS_PER_TRIP;
  pn_type type = {PN_S32, pn_ints_replaced(arena, pivots->type.dims, last, size)};
  pn_value *unsigned_pivots = pn_bitcast(builder, pivots, PN_U32);
  pn_value *in_range = pn_compare(builder, PN_LT, unsigned_pivots,
                                  pn_full_like(builder, unsigned_pivots, (double)size));
  pivots = pn_select(builder, in_range, pivots, pn_iota(builder, pivots->type, last));

  int64_t looped = trips > 1 ? trips * SWAPS_PER_TRIP : 0;
  pn_value *rows = undo_swaps(builder, pn_iota(builder, type, last),
                              pn_slice_along(builder, pivots, last, looped, count - looped),
                              pn_scalar(builder, PN_S32, (double)looped));
  if (!looped) return rows;
  pn_open_repeat loop = pn_begin_repeat(builder, PN_VALUES(rows, pivots));
  pn_value *last_trip = pn_integer(loop.body, loop.trip->type, trips - 1);
  pn_value *left = pn_binary(loop.body, PN_OP_SUBTRACT, last_trip, loop.trip);
  pn_value *first = pn_with_integer(loop.body, PN_OP_MULTIPLY, left, SWAPS_PER_TRIP);
  pn_value *swaps = pn_cut_at(loop.body, loop.state[1], last, first, SWAPS_PER_TRIP);
  loop.state[0] = undo_swaps(loop.body, loop.state[0], swaps, first);
  return pn_end_repeat(&loop, trips, 1).at[0];
}
