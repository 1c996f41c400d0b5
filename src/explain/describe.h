// The parts of pn_fill_report.
#pragma once

#include "explain/report.h"
#include "plan/plan.h"

// From the address of each part, and of each task that has none, to its pn_traffic.
pn_map pn_find_traffic(pn_arena *arena, const pn_plan *plan);

// Fills in all that is the step's own. `kernel` is the one generated for it, if there is just one.
void pn_describe_step(pn_arena *arena, const pn_target *target, const pn_step *step,
                      const pn_map *traffic, const struct pn_kernel *kernel, pn_report_step *out);

// `steps` are the plan's, in the report's order.
void pn_describe_memory(pn_report *report, const pn_plan *plan, const pn_step *const *steps);

void pn_describe_collective(pn_arena *arena, const pn_target *target, const pn_node *node,
                            pn_report_step *out);

// `numbers` are those of the block's steps, which are otherwise complete. Returns the block's time.
double pn_hide_collectives(pn_report *report, const pn_block *block, const int *numbers);
