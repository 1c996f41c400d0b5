// The passes over loops and branches.
#pragma once

#include "passes/sweep.h"

// Drops the carries, invariants and results of control flow that nothing needs, at any depth.
const pn_graph *pn_prune(pn_arena *arena, const pn_graph *graph);

// The sweep rule for a multiply, which must run before those below.
pn_values pn_mark_shared_product(const pn_sweep *sweep, const pn_node_spec *spec);

// Sweep rules for either kind of loop.
pn_values pn_hoist_invariants(const pn_sweep *sweep, const pn_node_spec *spec);
pn_values pn_sink_invariants(const pn_sweep *sweep, const pn_node_spec *spec);

// For a repeat, in the order in which they run.
pn_values pn_split_products(const pn_sweep *sweep, const pn_node_spec *spec);
pn_values pn_lift_inputs(const pn_sweep *sweep, const pn_node_spec *spec);
pn_values pn_defer_products(const pn_sweep *sweep, const pn_node_spec *spec);
pn_values pn_recompute_residuals(const pn_sweep *sweep, const pn_node_spec *spec);
pn_values pn_skip_output_fills(const pn_sweep *sweep, const pn_node_spec *spec);

// For a while.
pn_values pn_mark_lanes(const pn_sweep *sweep, const pn_node_spec *spec);
