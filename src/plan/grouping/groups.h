// Groups: tasks on their way to becoming steps, in an order that keeps their dependencies.
#pragma once

#include "plan/grouping/order.h"
#include "plan/schedule/search.h"

// Of a kernel. Each may be a parameter, and OpenCL promises only 128 of those.
static inline int pn_most_accesses(const pn_target *target) {
  return pn_is_opencl(target) ? 120 : 400;
}

typedef struct pn_group {
  pn_order_node node; // First, so that the two convert.
  pn_tasks tasks;     // Empty unless it may still merge.
  pn_anchor anchor;
  pn_step step;
  int version;  // Changes with its tasks.
  int accesses; // Of all its tasks.
  bool settled; // Its schedule has had a thorough search.
} pn_group;

typedef PN_LIST(pn_group *) pn_groups;

typedef struct {
  pn_tensor *tensor;
  pn_groups readers, writers; // In order. A group that does both is among the writers.
  int readers_seen;           // By the last writer.
} pn_tensor_users;

typedef struct {
  pn_planner *planner;
  pn_order order;
  pn_map users; // By root tensor.
  PN_LIST(pn_tensor_users *) tensors;
  pn_map refused;    // Pairs of versions.
  pn_group *current; // The one whose dependencies are being found.
  int versions;      // Given out so far.
  unsigned flags;    // For every search.
} pn_grouper;

static inline pn_group *pn_find_group(pn_group *g) { return (pn_group *)pn_order_find(&g->node); }
static inline pn_part *pn_part_of(const pn_group *g) { return g->step.parts.at[0]; }

// groups.c

void pn_set_choice(pn_grouper *gr, pn_group *g, pn_choice choice);
pn_group *pn_group_for(pn_grouper *gr, pn_task *task); // A new one, with its schedule.
pn_tensor_users *pn_users_of(pn_grouper *gr, pn_tensor *tensor);

// Derives the dependencies afresh from what each step, in this order, reads and writes.
void pn_set_order(pn_grouper *gr, pn_groups in_order);
pn_groups pn_current_order(const pn_grouper *gr);

// merge.c

// Gives `forced_schedule` to the slowest kernel, if its search prices so many.
void pn_force_schedule(pn_grouper *gr);

// With `newer_than`, one of each pair must be younger than that version.
void pn_merge_groups(pn_grouper *gr, int newer_than);

// launches.c

bool pn_can_share_launch(const pn_target *target, const pn_group *g);
void pn_share_launches(pn_grouper *gr);
