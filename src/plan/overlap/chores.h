// Chores: the steps of a block with their dependencies, in an order that keeps them.
#pragma once

#include "plan/overlap/overlap.h"

typedef struct pn_chore pn_chore;
typedef PN_LIST(pn_chore *) pn_chores;

// A root tensor.
typedef struct {
  int64_t bytes;          // 0 unless it is a temporary on the device.
  pn_chore *writer;       // The latest so far.
  pn_chores readers;      // Since then.
  pn_chore *first, *last; // To touch it.
  int users;              // That have yet to be scheduled, or to end.
  bool early;             // It has been written, although `first` is still to come.
} pn_held;

struct pn_chore {
  pn_step step;
  int position;
  pn_chores before, after; // Those that it depends on directly, and that depend on it.
  PN_LIST(pn_held *) tensors;
  int stamp; // Marks those that combine.c is about to move.
};

pn_chores pn_find_chores(pn_planner *planner, const pn_block *block);

// combine.c and schedule.c. Both rewrite the block's steps.
void pn_combine_collectives(pn_planner *planner, pn_block *block, int64_t spare_bytes);
void pn_schedule_collectives(pn_planner *planner, pn_block *block, int64_t spare_bytes);
