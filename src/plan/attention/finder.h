// One attempt to grow a group from a seed: what find.c, scalars.c and sinks.c share.
#pragma once

#include "plan/attention/group.h"

// What is known about a value of the graph.
typedef struct {
  int uses;
  const pn_node *last_user;        // NULL for a result of the graph.
  bool from_product;               // It is a dot, or computed from one point by point.
  bool feeds_max;                  // Likewise, a maximum is computed from it.
  bool claimed;                    // A sink of an earlier group gives it.
  const pn_attention_group *group; // The last one whose seed it is computed from,
  const pn_index *flat;            // and its place there.
  uint64_t after;                  // The sinks of the current group that it depends on.
} pn_finding;

typedef struct {
  const pn_graph *graph;
  pn_index_space *space;
  pn_finding *facts; // By value id.
  pn_attention_group *group;
  const pn_node *seed;
  pn_builder *scalars;
  const pn_value *score; // As the program has it.
  pn_map terms;          // From a value and its flat index to its scalar.
  int term_count, last_use;
} pn_finder;

// Whether a value is computed from the seed, point by point.
static inline bool pn_is_live(const pn_finder *f, const pn_value *value) {
  return f->facts[value->id].group == f->group;
}

static inline uint64_t pn_sinks_before(const pn_finder *f, const pn_value *value) {
  return value && value->node && value->node->id > f->seed->id ? f->facts[value->id].after : 0;
}

// scalars.c

static inline pn_factor pn_side_of_dot(pn_arena *arena, const pn_node *dot, int side) {
  return pn_factor_of(arena, dot->operands, &dot->attributes.dot, side);
}

// Where the side's free dimensions start in the result.
static inline int pn_first_free(const pn_node *dot, int side) {
  const pn_dot *how = &dot->attributes.dot;
  return side ? pn_rank(dot->operands.at[0]) - how->lhs_contracting.count : how->lhs_batch.count;
}

// Whether the matrix units can take the dot with operands of `dtype`.
bool pn_may_multiply(const pn_finder *f, const pn_node *dot, pn_dtype dtype);

// The position of the width axis among some dimensions of a value; NULL if they are too wide.
pn_position pn_width_position(pn_finder *f, const pn_value *value, pn_ints dimensions);
pn_on_axes pn_matrix_at(pn_finder *f, const pn_value *value, pn_position position);

// What an array holds at one point of the domain; NULL if the scalar graph cannot say.
pn_value *pn_scalar_of(pn_finder *f, pn_on_axes array);
pn_value *pn_side_scalar(pn_finder *f, pn_on_axes side, bool reciprocal);

// sinks.c

bool pn_folds_floats_with(const pn_node *node, pn_op op, double init);

// Adds the sinks of a node that takes the live array `weights`; false if it is no such node.
bool pn_add_sinks(pn_finder *f, const pn_node *node, pn_on_axes weights, uint64_t after);
