#include "ir/lists.h"

#include <stdlib.h>

pn_ints pn_ints_filled(pn_arena *arena, int count, int64_t value) {
  int64_t *filled = PN_NEW_ARRAY(arena, int64_t, count);
  for (int i = 0; i < count; i++) filled[i] = value;
  return (pn_ints){filled, count};
}

pn_ints pn_ints_range(pn_arena *arena, int64_t start, int64_t end) {
  int count = (int)pn_max(end - start, 0);
  int64_t *range = PN_NEW_ARRAY(arena, int64_t, count);
  for (int i = 0; i < count; i++) range[i] = start + i;
  return (pn_ints){range, count};
}

pn_ints pn_other_dims(pn_arena *arena, pn_ints dimensions, int rank) {
  return pn_ints_of_mask(arena, ~pn_ints_mask(dimensions), rank);
}

pn_ints pn_ints_shifted(pn_arena *arena, pn_ints ints, int64_t by) {
  int64_t *shifted = PN_NEW_ARRAY(arena, int64_t, ints.count);
  for (int i = 0; i < ints.count; i++) shifted[i] = ints.at[i] + by;
  return (pn_ints){shifted, ints.count};
}

pn_ints pn_ints_joined(pn_arena *arena, pn_ints first, pn_ints second) {
  int64_t *joined = PN_NEW_ARRAY(arena, int64_t, first.count + second.count);
  int count = 0;
  PN_EACH (value, first) joined[count++] = *value;
  PN_EACH (value, second) joined[count++] = *value;
  return (pn_ints){joined, count};
}

pn_ints pn_ints_inverse(pn_arena *arena, pn_ints permutation) {
  int64_t *inverse = PN_NEW_ARRAY(arena, int64_t, permutation.count);
  for (int i = 0; i < permutation.count; i++) inverse[permutation.at[i]] = i;
  return (pn_ints){inverse, permutation.count};
}

pn_ints pn_ints_picked(pn_arena *arena, pn_ints ints, pn_ints positions) {
  int64_t *picked = PN_NEW_ARRAY(arena, int64_t, positions.count);
  for (int i = 0; i < positions.count; i++) picked[i] = ints.at[positions.at[i]];
  return (pn_ints){picked, positions.count};
}

pn_ints pn_ints_without(pn_arena *arena, pn_ints ints, uint64_t position_mask) {
  int64_t *kept = PN_NEW_ARRAY(arena, int64_t, ints.count);
  int count = 0;
  for (int i = 0; i < ints.count; i++) {
    if (!pn_has_bit(position_mask, i)) kept[count++] = ints.at[i];
  }
  return (pn_ints){kept, count};
}

pn_ints pn_ints_replaced(pn_arena *arena, pn_ints ints, int64_t position, int64_t value) {
  int64_t *copy = PN_COPY_ARRAY(arena, int64_t, ints.at, ints.count);
  copy[position] = value;
  return (pn_ints){copy, ints.count};
}

bool pn_ints_all(pn_ints ints, int64_t value) {
  PN_EACH (entry, ints) {
    if (*entry != value) return false;
  }
  return true;
}

static int ascending(const void *a, const void *b) {
  int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
  return (left > right) - (left < right);
}

pn_ints pn_ints_sorted(pn_arena *arena, pn_ints ints) {
  int64_t *sorted = PN_COPY_ARRAY(arena, int64_t, ints.at, ints.count);
  qsort(sorted, (size_t)ints.count, sizeof *sorted, ascending);
  return (pn_ints){sorted, ints.count};
}

pn_ints pn_ints_found(pn_arena *arena, pn_ints ints, pn_ints items) {
  pn_int_list positions = {0};
  PN_EACH (item, items) PN_PUSH(arena, &positions, pn_ints_find(ints, *item));
  return PN_AS_INTS(positions);
}

pn_ints pn_ints_of_mask(pn_arena *arena, uint64_t mask, int rank) {
  pn_int_list members = {0};
  for (int d = 0; d < rank; d++) {
    if (pn_has_bit(mask, d)) PN_PUSH(arena, &members, d);
  }
  return PN_AS_INTS(members);
}

uint64_t pn_unit_dims(pn_ints dims) {
  uint64_t mask = 0;
  for (int d = 0; d < dims.count; d++) mask |= dims.at[d] == 1 ? pn_bit(d) : 0;
  return mask;
}

bool pn_ints_rise(pn_ints ints) {
  for (int i = 1; i < ints.count; i++) {
    if (ints.at[i] < ints.at[i - 1]) return false;
  }
  return true;
}

pn_values pn_values_kept(pn_arena *arena, pn_values values) {
  return (pn_values){PN_COPY_ARRAY(arena, pn_value *, values.at, values.count), values.count};
}

pn_values pn_values_joined(pn_arena *arena, pn_values first, pn_values second) {
  pn_value **values = PN_NEW_ARRAY(arena, pn_value *, first.count + second.count);
  int count = 0;
  PN_EACH (value, first) values[count++] = *value;
  PN_EACH (value, second) values[count++] = *value;
  return (pn_values){values, count};
}

bool pn_same_values(pn_values a, pn_values b) {
  bool same = a.count == b.count;
  for (int i = 0; same && i < a.count; i++) same = a.at[i] == b.at[i];
  return same;
}
