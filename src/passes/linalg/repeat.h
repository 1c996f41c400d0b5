// Building a repeat from nothing.
#pragma once

#include "passes/rules.h"

typedef struct {
  pn_builder *outer, *body;
  pn_values operands; // The carries, then the invariants.
  pn_value **state;   // Those as the body sees them. Replace each carry by its next value.
  pn_value *trip;
} pn_open_repeat;

pn_open_repeat pn_begin_repeat(pn_builder *outer, pn_values operands);

// Returns the final values of the first `carries` operands.
pn_values pn_end_repeat(const pn_open_repeat *loop, int64_t trips, int carries);
