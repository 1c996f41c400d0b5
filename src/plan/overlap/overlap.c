// Runs the two stages, and works out what the collectives then still add to a block.
#include "plan/overlap/chores.h"

double pn_expose_seconds(pn_arena *arena, const pn_block *block, double *seconds) {
  double *ends = PN_NEW_ARRAY(arena, double, block->steps.count);
  double now = 0, links_free = 0;
  for (int s = 0, awaited = 0; s < block->steps.count; s++) {
    if (pn_is_collective(&block->steps.at[s])) {
      ends[s] = links_free = fmax(now, links_free) + seconds[s];
    } else {
      now += seconds[s];
    }
    for (; awaited <= s - block->steps.at[s].open; awaited++) {
      if (!pn_is_collective(&block->steps.at[awaited])) continue;
      seconds[awaited] = fmax(ends[awaited] - now, 0);
      now += seconds[awaited];
    }
  }
  return now;
}

void pn_overlap_collectives(pn_planner *planner, pn_block *block) {
  int collectives = 0;
  PN_EACH (step, block->steps) collectives += pn_can_overlap(step);
  // The hosts of a job may differ, and would then not move their collectives alike.
  bool planned_apart = planner->target->has_peers && !pn_is_gpu(planner->target);
  if (!collectives || !planner->overlap_bytes || planned_apart) return;
  planner->plan->overlaps = true;
  int64_t share = planner->overlap_bytes / 4;
  if (collectives > 1) pn_combine_collectives(planner, block, share);
  if (pn_is_gpu(planner->target)) pn_schedule_collectives(planner, block, 3 * share);
  double *seconds = PN_NEW_ARRAY(planner->arena, double, block->steps.count);
  for (int s = 0; s < block->steps.count; s++) seconds[s] = block->steps.at[s].seconds;
  block->seconds = pn_expose_seconds(planner->arena, block, seconds);
}
