// Products that a generated kernel computes in tiles.
//
// Such a product is a dot of two arrays [splits, batch, rows, depth], either of which may have its
// last two dimensions swapped. A block takes one tile of the result, and walks the depth in steps.
// Side 0 gives the result's rows and side 1 its columns; both are called rows of their side.
#pragma once

#include "plan/task.h"
#include "target/units.h"

enum { PN_TILED_RANK = 4 };

typedef struct {
  pn_dtype dtype; // Of the operands.
  bool on_matrix_units;
  int64_t batch, rows[2], depth;
  bool depth_minor[2]; // Whether neighbours in memory lie along the depth.
} pn_matmul_problem;

typedef struct {
  int block_rows[2], wave_rows[2], step; // Powers of two.
  int64_t splits, split_depth;           // Each split leaves a partial result.
  double seconds;                        // With their sum. Infinite if no tiling will do.
} pn_tiling;

// A product that the blocks of another compute for themselves, a step of the outer depth at a time.
typedef struct {
  const pn_task *inner;
  int side;  // Of the outer product, which reads it.
  int fixed; // Its own side whose rows are those of `side`. The other runs along the outer depth.
  pn_tiling tiling;
} pn_nest;

typedef struct pn_matmul {
  pn_matmul_problem problem;
  pn_tiling tiling;
  const pn_task *reads[2]; // What each side reads, by position in its operand.
  const pn_nest *nest;
} pn_matmul;

// products/tiling.c

bool pn_uses_matrix_units(const pn_target *target, pn_dtype dtype, pn_precision precision);
pn_tiling pn_choose_tiling(const pn_target *target, const pn_matmul_problem *problem,
                           bool may_split);

// What a nested product adds to the time of the outer one.
double pn_nested_time(const pn_target *target, const pn_matmul *outer, const pn_nest *nest);

static inline int pn_tiling_waves(const pn_tiling *tiling, int side) {
  return tiling->block_rows[side] / tiling->wave_rows[side];
}

// Without matrix units, a wave's lanes form a grid with so many along a side.
static inline int pn_fma_lanes(const pn_target *target, int side) {
  return side ? 8 : target->wave_size / 8;
}

// How many adjacent elements of a side a thread fetches at once.
int pn_fetch_width(const pn_matmul_problem *problem, int side);

static inline bool pn_is_tiled_product(const pn_node *node) {
  return node->op == PN_OP_DOT && pn_rank(node->results.at[0]) == PN_TILED_RANK;
}

// Which of an operand's dimensions is the depth.
static inline int64_t pn_depth_dimension(const pn_node *dot, int side) {
  return (side ? dot->attributes.dot.rhs_contracting : dot->attributes.dot.lhs_contracting).at[0];
}
