// Products. Each dot is computed as a plain reduction, which fuses with anything; in tiles by a
// generated kernel, which fuses with its operands; or by the library. The model picks the fastest,
// and the dot is rewritten so that its rank tells which: 4 for tiles, and 3 for the library.
#pragma once

#include "plan/matmul.h"
#include "plan/planner.h"

enum { PN_BATCH_DIM, PN_ROW_DIM, PN_COLUMN_DIM }; // The dimensions of a batch of matrices.

// choose.c

// The first rewrites each dot outside the graph's regions in the way chosen for it. The second
// makes a reduction of every dot, at any depth.
const pn_graph *pn_prepare_products(pn_planner *planner, const pn_graph *graph);
const pn_graph *pn_expand_products(pn_planner *planner, const pn_graph *graph);

// The time of the fastest of the three ways.
double pn_product_seconds(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm);

// library.c

enum { PN_GEMM_ALIGNMENT = 16 }; // In bytes.

// The stored value that the library reads, through strides, in the place of an operand.
const pn_value *pn_matrix_source(pn_planner *planner, const pn_node *dot, int operand);

// About how many tiles a GPU's library makes of a result, and the most parts into which it pays to
// cut their depth.
int64_t pn_library_tiles(const pn_gemm *gemm);
int64_t pn_most_library_splits(const pn_target *target, const pn_gemm *gemm);

// tiled.c

// How often a tiled product evaluates each element of an operand, and in how many copies of code.
typedef struct {
  double times, copies;
} pn_refetch;

pn_refetch pn_tiled_refetch(const pn_target *target, const pn_node *dot, int side);

// nesting.c

// Drops each tiled product that the one which reads it can compute for itself.
pn_tasks pn_nest_products(pn_planner *planner, pn_tasks tasks);
