// Making lists of sizes, dimensions and values. New lists belong to the arena.
#pragma once

#include "base/numbers.h"
#include "ir/ir.h"

typedef PN_LIST(int64_t) pn_int_list;
typedef PN_LIST(pn_value *) pn_value_list;

#define PN_AS_INTS(list) ((pn_ints){(list).at, (list).count})
#define PN_AS_VALUES(list) ((pn_values){(list).at, (list).count})

pn_ints pn_ints_filled(pn_arena *arena, int count, int64_t value);
pn_ints pn_ints_range(pn_arena *arena, int64_t start, int64_t end);
pn_ints pn_ints_of_mask(pn_arena *arena, uint64_t mask, int rank);    // Rising.
pn_ints pn_other_dims(pn_arena *arena, pn_ints dimensions, int rank); // Rising.
pn_ints pn_ints_shifted(pn_arena *arena, pn_ints ints, int64_t by);
pn_ints pn_ints_joined(pn_arena *arena, pn_ints first, pn_ints second);
pn_ints pn_ints_sorted(pn_arena *arena, pn_ints ints);
pn_ints pn_ints_inverse(pn_arena *arena, pn_ints permutation);
pn_ints pn_ints_picked(pn_arena *arena, pn_ints ints, pn_ints positions);
pn_ints pn_ints_found(pn_arena *arena, pn_ints ints, pn_ints items); // Where each item is.
pn_ints pn_ints_without(pn_arena *arena, pn_ints ints, uint64_t position_mask);
pn_ints pn_ints_replaced(pn_arena *arena, pn_ints ints, int64_t position, int64_t value);

bool pn_ints_all(pn_ints ints, int64_t value);
bool pn_ints_rise(pn_ints ints);
uint64_t pn_unit_dims(pn_ints dims); // Those of size 1.

static inline pn_ints pn_ints_part(pn_ints ints, int64_t start, int64_t count) {
  return (pn_ints){start ? ints.at + start : ints.at, (int)count};
}

static inline pn_values pn_values_part(pn_values values, int start, int count) {
  return (pn_values){start ? values.at + start : values.at, count};
}

static inline pn_values pn_values_after(pn_values values, int start) {
  return pn_values_part(values, start, values.count - start);
}

pn_values pn_values_kept(pn_arena *arena, pn_values values); // A copy, whose `at` is never NULL.
pn_values pn_values_joined(pn_arena *arena, pn_values first, pn_values second);
bool pn_same_values(pn_values a, pn_values b);
