// Making fusions: placement.c guesses how to slice each task, prove.c checks that no slice needs
// another, and sweeps.c sorts the tasks into loops.
#pragma once

#include "plan/planner.h"

// One task's slices, from which those of the tasks around it follow.
typedef struct {
  pn_task *task;
  pn_ints dimensions;   // Of its domain.
  int64_t unroll_limit; // The most results in a slice that a thread takes together.
} pn_anchor;

const pn_fusion *pn_fuse(pn_planner *planner, pn_tasks tasks, pn_anchor anchor); // NULL if illegal.

// placement.c

// Adds the placed tasks and the factors to `fusion`. False if the anchor does not fit them.
bool pn_place_tasks(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, pn_fusion *fusion);

// The digits that remain of 0..count-1 when each factor takes one at its stride; false if those
// overlap or do not divide it.
bool pn_remaining_digits(pn_arena *arena, int64_t count, pn_ints factors, pn_ints strides,
                         pn_digits *out);

// How far an index in the fusion's variables moves with each factor.
pn_ints pn_factor_strides(pn_arena *arena, const pn_index *index, int factor_count);

// sweeps.c

void pn_form_sweeps(pn_planner *planner, pn_fusion *fusion);
