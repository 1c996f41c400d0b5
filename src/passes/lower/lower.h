// What this folder offers besides its folds, which are in the tables that rules.h lists.
#pragma once

#include "passes/sweep.h"

// Applies a region on scalars to each element of `arguments`, which have one shape, with
// elementwise ops alone.
pn_values pn_apply_region(pn_builder *builder, const pn_graph *region, pn_values arguments);

// A combiner or comparator as a straight line of elementwise ops and constants, all on scalars.
const pn_graph *pn_flat_region(const pn_builder *outer, const pn_graph *region);

// As pn_reduce, with the result of combining the elements in row-major order.
pn_values pn_reduce_in_order(pn_builder *builder, pn_values inputs, pn_values inits,
                             pn_ints dimensions, const pn_graph *combiner);

// A sweep rule for the program's own reductions. Those that passes build are commutative.
pn_values pn_keep_reduction_order(const pn_sweep *sweep, const pn_node_spec *spec);

// A sweep rule: replaces a scatter by a sort, scans and scatters that never collide, if its
// combiner allows.
pn_values pn_sort_collisions(const pn_sweep *sweep, const pn_node_spec *spec);
