// A dependency graph that keeps its nodes in a valid order while they merge and gain edges.
#pragma once

#include "base/list.h"

typedef struct pn_order_node {
  int position, stamp;
  PN_LIST(struct pn_order_node *) successors;
  struct pn_order_node *merged_into;
} pn_order_node;

// Initialise with `{.arena = arena}`. Merging leaves NULLs among the nodes.
typedef struct {
  pn_arena *arena;
  PN_LIST(pn_order_node *) nodes, stack;
  int stamp;
} pn_order;

void pn_order_append(pn_order *order, pn_order_node *node);
pn_order_node *pn_order_find(pn_order_node *node); // What it has been merged into.

// Adds an edge, reordering if need be. False if that would make a cycle.
bool pn_order_require(pn_order *order, pn_order_node *before, pn_order_node *after);

typedef enum { PN_UNRELATED, PN_ADJACENT, PN_APART } pn_relation;

// Whether nothing, only a direct edge, or a longer path leads from one to the other. To keep
// planning linear, nodes very far from each other count as apart.
pn_relation pn_order_relate(pn_order *order, pn_order_node *earlier, pn_order_node *later);

// Merges `earlier` into `later`. They must not be apart.
void pn_order_merge(pn_order *order, pn_order_node *earlier, pn_order_node *later);

// The last position that a node could take, and moving it there.
int pn_order_latest(const pn_order *order, const pn_order_node *node);
void pn_order_postpone(pn_order *order, pn_order_node *node);
