// Choosing how some tasks run as one kernel: an anchor, which gives the fusion, and a schedule.
#pragma once

#include "plan/fusion/fuse.h"

// The flags of a search.
enum {
  PN_SEARCH_THOROUGH = 1 << 0,    // It goes on downhill from the natural schedules.
  PN_SEARCH_NO_PARTIALS = 1 << 1, // Every reduction must be finished within the kernel.
};

// The cheapest way found to run tasks as one kernel; `part` is NULL if there is none.
typedef struct {
  pn_part *part;
  pn_anchor anchor;
} pn_choice;

// The distinct ways that searches have priced.
typedef struct pn_priced {
  PN_LIST(pn_choice) choices;
  pn_map seen;
} pn_priced;

// search.c

// Replaces `best` if the anchor leads to something cheaper.
void pn_try_anchor(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, unsigned flags,
                   pn_choice *best);

// Gives the part blocks of `threads`, if that changes nothing else and costs little.
bool pn_resize_blocks(pn_planner *planner, pn_part *part, int threads);

// Gives a brief kernel a schedule that does not depend on its sizes, if that costs little.
void pn_serve_any_size(pn_planner *planner, pn_part *part);

// How many elements of the narrowest type that the fusion moves in bulk make one vector.
int pn_bulk_vector(const pn_target *target, const pn_fusion *fusion);

// anchors.c

pn_anchor pn_natural_anchor(pn_planner *planner, pn_task *task); // A slice for each result.

// Tries the ways of slicing that suit `task`.
void pn_try_task(pn_planner *planner, pn_tasks tasks, pn_task *task, unsigned flags,
                 pn_choice *best);

// Tries only those that keep the task's last dimension, or one batch of a scatter, within a slice.
void pn_try_rows(pn_planner *planner, pn_tasks tasks, pn_task *task, unsigned flags,
                 pn_choice *best);

// transposes.c

// A dimension before `minor` along which the task reads adjacent elements in bulk, or -1.
int pn_transposed_dimension(const pn_task *task, int minor);

// Runs a finished part through tiles in shared memory, if it is a transpose and that is faster.
void pn_try_tiles(pn_planner *planner, pn_part *part);

// partials.c

// Gives tensors to the part's partial results, and adds the tasks that finish them.
void pn_finish_partials(pn_planner *planner, pn_part *part, pn_tasks *tasks);
