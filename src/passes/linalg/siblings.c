// Solves with one matrix and few right-hand sides take as long together as each does alone.
#include <string.h>

#include "passes/linalg/linalg.h"
#include "passes/linalg/matrix.h"

enum { MOST_SYSTEMS = 64, MOST_EARLY_NODES = 16 };
enum { REACH = 256 }; // How many nodes ahead a sibling may be.

static int64_t *systems_of(pn_routine *routine) {
  return routine->solver.left_side ? &routine->solver.n : &routine->solver.m;
}

// The number of right-hand sides if `other` is a solve that differs only in those, or else 0.
static int64_t sibling_systems(const pn_node *solve, const pn_node *other) {
  if (other->op != PN_OP_ROUTINE) return 0;
  pn_routine first = *solve->attributes.routine, second = *other->attributes.routine;
  int64_t systems = *systems_of(&second);
  *systems_of(&second) = *systems_of(&first);
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): routines are rows of numbers.
  bool alike = memcmp(&first, &second, sizeof first) == 0;
  return alike && other->operands.at[1] == solve->operands.at[1] ? systems : 0;
}

// Builds an old value ahead of its turn, if a few simple ops make it from what is built.
static pn_value *built_early(const pn_sweep *sweep, const pn_value *x, int *budget) {
  if (sweep->now[x->id]) return sweep->now[x->id];
  const pn_node *node = x->node;
  bool simple = node->op == PN_OP_CONSTANT || node->op == PN_OP_IOTA ||
                pn_has_trait(node->op, PN_ELEMENTWISE | PN_REINDEXES);
  if (!simple || --*budget < 0) return NULL;
  PN_EACH (operand, node->operands) {
    if (!built_early(sweep, *operand, budget)) return NULL;
  }
  pn_sweep_copy(sweep, node);
  return sweep->now[x->id];
}

pn_values pn_join_solves(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_node *first = sweep->node;
  pn_routine routine = *spec->attributes.routine;
  if (routine.kind != PN_ROUTINE_TRIANGULAR_SOLVE || !routine.solver.block) return PN_NO_MATCH;
  if (sweep->now[first->results.at[0]->id]) return pn_sweep_values(sweep, first->results);
  PN_LIST(const pn_node *) joined = {0};
  pn_value_list sides = {0};
  int64_t total = 0;
  for (int id = first->id; id < pn_min(first->id + REACH, sweep->graph->nodes.count); id++) {
    const pn_node *node = sweep->graph->nodes.at[id];
    int64_t systems = sibling_systems(first, node);
    int budget = MOST_EARLY_NODES;
    bool fits = systems && total + systems <= MOST_SYSTEMS && !sweep->now[node->results.at[0]->id];
    pn_value *b = fits ? built_early(sweep, node->operands.at[0], &budget) : NULL;
    if (!b && node == first) break;
    if (!b) continue;
    PN_PUSH(builder->arena, &joined, node);
    PN_PUSH(builder->arena, &sides, b);
    total += systems;
  }
  builder->location = first->location;
  if (joined.count < 2) return PN_NO_MATCH;
  int across = pn_rank(spec->operands.at[0]) - (routine.solver.left_side ? 2 : 1);
  *systems_of(&routine) = total;
  pn_value *b = pn_concatenate(builder, PN_AS_VALUES(sides), across);
  const pn_type types[] = {b->type, spec->types[1]};
  pn_values all = pn_call_routine(builder, PN_COPY_ARRAY(builder->arena, pn_routine, &routine, 1),
                                  PN_VALUES(b, spec->operands.at[1]), types, 2);
  int64_t start = 0;
  PN_EACH (node, joined) {
    int64_t count = pn_dim((*node)->results.at[0], across);
    pn_sweep_bind(sweep, *node,
                  PN_VALUES(pn_slice_along(builder, all.at[0], across, start, count), all.at[1]));
    start += count;
  }
  return pn_sweep_values(sweep, first->results);
}
