// Coalescing: how much memory an access moves, as opposed to how much it needs.
#include <math.h>

#include "base/numbers.h"
#include "model/model.h"

// How a box falls apart: into `pieces` stretches of `length` elements.
typedef struct {
  double pieces;
  int64_t length;
} stretches;

// Sides join a stretch, shortest stride first, while they leave holes of at most `reach` elements.
static stretches find_stretches(const pn_extent *box, int sides, int64_t reach) {
  stretches found = {1, 1};
  for (uint64_t done = 0;;) {
    int next = -1;
    for (int i = 0; i < sides; i++) {
      if (pn_has_bit(done, i) || box[i].count == 1 || !box[i].stride) continue;
      if (next < 0 || box[i].stride < box[next].stride) next = i;
    }
    if (next < 0) return found;
    done |= pn_bit(next);
    if (box[next].stride <= found.length + reach) {
      found.length += (box[next].count - 1) * box[next].stride;
    } else {
      found.pieces *= (double)box[next].count;
    }
  }
}

static double units_touched(const pn_extent *box, int sides, int element_bytes, int unit_bytes) {
  stretches found = find_stretches(box, sides, unit_bytes / element_bytes - 1);
  return found.pieces * (double)pn_ceil_div(found.length * element_bytes, unit_bytes);
}

pn_coalescing pn_coalesce(const pn_target *target, const pn_extent *box, int sides,
                          int thread_sides, int element_bytes, int64_t alignment) {
  stretches own = find_stretches(box, thread_sides, 0);
  int64_t width =
      pn_gcd(pn_gcd(own.length, alignment), pn_max(1, target->vector_bytes / element_bytes));
  pn_coalescing cost = {.elements = own.pieces * (double)own.length};
  cost.instructions = cost.elements / (double)width;
  cost.sector_bytes =
      target->sector_bytes * units_touched(box, sides, element_bytes, target->sector_bytes);
  cost.distinct_lines = units_touched(box, sides, element_bytes, PN_LINE_BYTES);
  // Each instruction passes once through every line that its threads touch.
  const pn_extent *across = box + thread_sides;
  int wave_sides = sides - thread_sides;
  double lines_each = units_touched(across, wave_sides, element_bytes, PN_LINE_BYTES);
  // Even what all threads share has to be delivered to each.
  double delivered_bytes = cost.elements * element_bytes * target->wave_size;
  cost.lines = fmax(cost.instructions * lines_each,
                    fmax(cost.sector_bytes, delivered_bytes / 2) / PN_LINE_BYTES);
  cost.sector_touches =
      cost.instructions * units_touched(across, wave_sides, element_bytes, target->sector_bytes);
  return cost;
}
