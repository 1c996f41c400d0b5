// The sweep rules of this folder. Its folds are in the tables that rules.h lists.
#pragma once

#include "passes/sweep.h"

// max(x) and sum(exp(x - max(x))) become one reduction, where they are all that x is used for.
pn_values pn_fuse_logsumexp(const pn_sweep *sweep, const pn_node_spec *spec);

// A reduction across a few stacked arrays becomes elementwise.
pn_values pn_reduce_layers(const pn_sweep *sweep, const pn_node_spec *spec);

// For sums of x - mean(x), or of its square, that are too long to stay in registers.
pn_values pn_sum_by_moments(const pn_sweep *sweep, const pn_node_spec *spec);

// Reduces the rows first where a reduction of whole matrices, such as the trace of a product, reads
// one of them transposed. Threads can then take tiles.
pn_values pn_reduce_rows_first(const pn_sweep *sweep, const pn_node_spec *spec);

// A sort drops the arrays that nothing uses and that its comparator does not read.
pn_values pn_trim_sort(const pn_sweep *sweep, const pn_node_spec *spec);

// transpose(dot(a, b)) -> dot(b, a), where nothing else uses the product.
pn_values pn_transpose_product(const pn_sweep *sweep, const pn_node_spec *spec);

// Each moves a product from the looked-up rows of a table to the table's own.
pn_values pn_multiply_table(const pn_sweep *sweep, const pn_node_spec *dot);
pn_values pn_sum_before_multiplying(const pn_sweep *sweep, const pn_node_spec *scatter);

// y + scatter_add(0, ...) -> scatter_add(y, ...), where y is such a sum too.
pn_values pn_chain_scatters(const pn_sweep *sweep, const pn_node_spec *spec);

// Gives each block its own copy of a scatter's array, and reduces the copies.
pn_values pn_privatise_scatter(const pn_sweep *sweep, const pn_node_spec *spec);
