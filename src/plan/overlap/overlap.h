// Collectives in a finished block: small ones are combined, and all are moved to where other steps
// hide them. They run one at a time, in the order of the steps, beside those steps.
#pragma once

#include "model/collective_time.h"
#include "plan/planner.h"

static inline bool pn_is_collective(const pn_step *step) {
  return step->task && step->task->kind == PN_TASK_COLLECTIVE;
}

// The host reads the offsets of a ragged one, so nothing runs beside that.
static inline bool pn_can_overlap(const pn_step *step) {
  return pn_is_collective(step) &&
         step->task->node->attributes.collective.kind != PN_RAGGED_ALL_TO_ALL;
}

// Spends about `planner->overlap_bytes` at most, beyond what the steps hold in their present order.
void pn_overlap_collectives(pn_planner *planner, pn_block *block);

// Replaces the seconds of each step by those that it adds to the block, and returns their total.
double pn_expose_seconds(pn_arena *arena, const pn_block *block, double *seconds);
