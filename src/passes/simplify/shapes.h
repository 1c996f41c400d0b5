// Broadcasts, reshapes, transposes and reversals.
#pragma once

#include "passes/rules.h"

// An array seen as a smaller one repeated: a broadcast, or an iota as that of a row of numbers.
typedef struct {
  pn_value *source; // NULL if the array is neither.
  pn_ints places;   // The array's dimension for each of the source's, which has the same size.
} pn_repetition;

pn_repetition pn_as_repetition(pn_builder *builder, pn_value *x);

// The array that `x` is a reshape of, if that only merges dimensions among `summed`. Then `*kept`
// has its dimensions for the others.
pn_value *pn_unmerged(pn_arena *arena, const pn_value *x, pn_ints summed, pn_ints *kept);
