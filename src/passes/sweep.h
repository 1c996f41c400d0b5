// A sweep copies a graph, node by node, into a builder. Unlike a fold, a rule that runs during one
// sees the old graph whole, and so how each value is used.
#pragma once

#include "passes/rules.h"

// A graph on its way into a builder.
typedef struct {
  pn_builder *builder;
  const pn_graph *graph;
  pn_value **now;            // What each old value has become, by id.
  const int *uses;           // Of each old value, by id.
  const pn_node **last_user; // Of each old value, by id. NULL if no node uses it.
  const pn_node *node;       // The old node that a sweep rule is asked about.
} pn_sweep;

// Starts a copy of `graph`, with `arguments` for its parameters.
pn_sweep pn_sweep_begin(pn_builder *builder, const pn_graph *graph, pn_values arguments);
pn_values pn_sweep_values(const pn_sweep *sweep, pn_values old);
pn_node_spec pn_sweep_spec(const pn_sweep *sweep, const pn_node *old); // Also sets the location.
void pn_sweep_bind(const pn_sweep *sweep, const pn_node *old, pn_values results);
void pn_sweep_copy(const pn_sweep *sweep, const pn_node *old);

// A rule that sees the old graph too. `spec` is the old node with its new operands and regions.
typedef struct {
  pn_op op;
  pn_values (*apply)(const pn_sweep *sweep, const pn_node_spec *spec);
} pn_sweep_rule;

// Rebuilds a graph, inner loops and branches first, through the folds and `rules`, which end with a
// NULL function. Unless `always` is set, it returns the graph itself if no rule matches.
const pn_graph *pn_sweep_graph(pn_arena *arena, const pn_target *target, const pn_graph *graph,
                               const pn_sweep_rule *rules, bool always);
