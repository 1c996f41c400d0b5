// Rules that fold a node as it is built, and sweeps that rebuild a graph through them.
//
// A rule sees a node whose operands are already folded, and what it builds is folded in turn, so
// one sweep does the work of many rounds. Rules may therefore not depend on a value's other uses.
#pragma once

#include "passes/idioms.h"
#include "target/target.h"

// A rule has one of the two functions. NULL, or `.at == NULL`, means no match.
typedef struct {
  pn_op op;        // The op that it applies to, or PN_ANY_OP.
  unsigned traits; // With PN_ANY_OP: the op must have these.
  pn_value *(*value)(pn_builder *builder, const pn_node_spec *spec);
  pn_values (*values)(pn_builder *builder, const pn_node_spec *spec);
} pn_rule;

#define PN_ANY_OP PN_OP_COUNT
#define PN_NO_MATCH ((pn_values){0})

typedef struct {
  const pn_rule *at;
  int count;
} pn_rules;

// Lowering establishes what passes.h promises, so it always applies.
extern const pn_rules pn_empty_rules, pn_lowering_rules, pn_window_rules, pn_random_rules,
    pn_combiner_rules, pn_collective_rules;

// Simplification is optional, and stops where rules have set each other off too deeply.
extern const pn_rules pn_constant_rules, pn_algebra_rules, pn_shape_rules, pn_slice_rules,
    pn_indexing_rules, pn_update_rules, pn_product_rules, pn_reduction_rules, pn_control_rules;

// What a folding builder keeps in its `fold_context`.
typedef struct {
  const pn_target *target;
  int depth;     // Of rules within rules.
  pn_map ranges; // Of integer values, by address.
} pn_fold_context;

static inline pn_fold_context *pn_folding_of(const pn_builder *builder) {
  return builder->fold_context;
}

pn_builder *pn_region_builder(const pn_builder *outer); // Folds if `outer` does.

// A graph on its way into a builder.
typedef struct {
  pn_builder *builder;
  const pn_graph *graph;
  pn_value **now;  // What each old value has become, by id.
  const int *uses; // Of each old value, by id.
  const pn_node **last_user;
  const pn_node *node; // The old node that a sweep rule is asked about.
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
