// The sweep rules for matrices. This folder's lowerings are pn_linalg_rules.
#pragma once

#include "passes/sweep.h"

// Joins to a solve the later ones whose right-hand sides can be had already.
pn_values pn_join_solves(const pn_sweep *sweep, const pn_node_spec *spec);

// Cuts a product into panels if a factor is triangular, or if only a triangle of it is used.
pn_values pn_trim_product(const pn_sweep *sweep, const pn_node_spec *spec);

// Tells a triangular solve that its solution is triangular too. Of two solves from opposite sides,
// one that keeps the zeros goes first.
pn_values pn_trim_solve(const pn_sweep *sweep, const pn_node_spec *spec);
