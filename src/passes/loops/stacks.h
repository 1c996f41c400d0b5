// Computes values of the body of a repeat outside it, for all trips at once.
#pragma once

#include "passes/loops/trips.h"

typedef struct {
  const pn_trips *trips;
  pn_sweep invariants; // Its builder is the one outside.
  pn_value **stacks;   // By value.
} pn_stacker;

// Builds the invariants, and the stacks of all values that depend on the trip at most as `limit`.
pn_stacker pn_stack_up_to(pn_builder *outer, const pn_trips *trips, pn_dependence limit);

// Of a value that is invariant, or whose stack has been built.
pn_value *pn_stack_of(const pn_stacker *stacker, const pn_value *value);
pn_factor pn_stacked_factor(const pn_stacker *stacker, pn_factor factor);

// Builds the stack of a node's result from those of its operands.
void pn_stack_node(const pn_stacker *stacker, const pn_node *node);

// Between an output's final value and the stack of its slice.
pn_value *pn_stack_to_output(const pn_stacker *stacker, pn_value *stack, int carry);
pn_value *pn_output_to_stack(const pn_stacker *stacker, pn_value *output, int carry, pn_ints dims);

// Which layer of a stack is this trip's, in the body of a draft.
pn_value *pn_place_in_stack(const pn_trips *trips, const pn_draft *draft);
pn_ints pn_stacked_dims(pn_arena *arena, int64_t count, const pn_value *value);
