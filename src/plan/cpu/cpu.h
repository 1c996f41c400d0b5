// Fusions on a CPU. A block is one thread, and one of its loops runs in the lanes of vectors: the
// loop over its slices if the schedule has `slices_minor`, and otherwise one loop of each sweep.
#pragma once

#include "plan/schedule.h"

typedef PN_LIST(pn_schedule) pn_schedules;

// All that are worth pricing.
pn_schedules pn_cpu_schedules(pn_arena *arena, const pn_target *target, const pn_fusion *fusion);

// For a loop in lanes: the schedule's `vector`, unless the loop is short or its body is light.
// A trip `waits` if it needs the one before, or has a loop of its own.
int pn_vectors_abreast(const pn_schedule *schedule, int64_t trips, double instructions, bool waits);

pn_sweep_axes pn_cpu_axes_of(const pn_kernel_sweep *sweep, const pn_schedule *schedule);

// Completes pn_describe_work.
bool pn_describe_cpu_work(const pn_target *target, const pn_fusion *fusion,
                          const pn_schedule *schedule, pn_kernel_work *work);
