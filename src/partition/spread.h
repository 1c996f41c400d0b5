// How an array lies on the devices.
#pragma once

#include "partition/digits.h"

// Each dimension is cut into equal parts, after padding at its end. The padding may hold anything.
// No digit appears twice, and the devices along those that do not appear hold copies.
typedef struct {
  pn_split *dims;
  int rank;
  // The array is what the devices along these digits hold, combined by `reduction`.
  pn_digit_set partial;
  pn_op reduction;
} pn_spread;

pn_spread pn_replicated(pn_arena *arena, int rank);
bool pn_spreads_equal(pn_spread a, pn_spread b);
pn_digit_set pn_splitting_digits(pn_spread spread);
pn_type pn_local_type(const pn_numbering *numbering, pn_type type, pn_spread spread); // Of a part.
