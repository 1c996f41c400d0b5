// What an op does along each dimension. Propagation and partitioning both work from this alone.
//
// An op is a nest of loops, its *factors*, as in an einsum. Each dimension of each of its arrays
// (the operands, then the results) runs over one factor, over several as after a reshape, or over
// none, in which case the op needs it whole. Splitting a factor splits all the arrays that have it.
#pragma once

#include "partition/spread.h"

typedef enum {
  PN_PARALLEL, // Its parts are independent.
  PN_REDUCED,  // Each part gives a partial result.
  PN_INDEXED,  // Indices choose along it. Each part serves those that fall in it.
  PN_SHIFTED,  // A part of the result reads a span of the operand, which may reach a neighbour's.
  PN_WHOLE,    // The op cannot split it, but its arrays are best split alike.
} pn_factor_kind;

typedef struct {
  pn_factor_kind kind;
  int64_t size;
  bool exact; // Its parts must not be padded.
} pn_op_factor;

// A dimension runs over a factor. Those of one dimension are listed major first, and a later one
// can be split only when those before it are split into single elements.
typedef struct {
  int dimension, factor;
} pn_factor_term;

typedef PN_LIST(pn_factor_term) pn_factor_terms;

enum { PN_MOST_FACTORS = 4 * PN_MAX_RANK };

typedef struct {
  PN_LIST(pn_op_factor) factors;
  pn_factor_terms *terms; // For each array.
  int arrays;
  pn_op reduction; // Combines partial results; PN_OP_COUNT if only the op's region can.
  int initial;     // The operand that only one of the partial results may start from, or -1.
} pn_factoring;

// For any op but control flow and annotations. rules.c
const pn_factoring *pn_factor_op(pn_arena *arena, const pn_node *node);

// Between two arrays, where the first is `parts` of the second along each dimension.
const pn_factoring *pn_factor_tiling(pn_arena *arena, pn_ints parts, pn_ints dims);

// Sets the splits of an array's factors from its spread, and leaves the other factors'.
void pn_project(const pn_numbering *numbering, const pn_factoring *factoring, int array,
                pn_spread spread, pn_split *splits);

// The inverse. Returns a factor whose split could not be used, or -1.
int pn_compose(const pn_numbering *numbering, const pn_factoring *factoring, int array,
               const pn_split *splits, pn_spread spread);

static inline const pn_value *pn_node_array(const pn_node *node, int array) {
  int operands = node->operands.count;
  return array < operands ? node->operands.at[array] : node->results.at[array - operands];
}
