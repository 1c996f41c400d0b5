// Rules that fold a node as it is built.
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

// The results of a rule that replaces one value. NULL is no match.
static inline pn_values pn_match(pn_builder *builder, pn_value *value) {
  return value ? pn_values_kept(builder->arena, PN_VALUES(value)) : PN_NO_MATCH;
}

typedef struct {
  const pn_rule *at;
  int count;
} pn_rules;

// Lowering establishes what passes.h promises, so it always applies.
extern const pn_rules pn_empty_rules, pn_linalg_rules, pn_custom_call_rules, pn_type_rules,
    pn_window_rules, pn_random_rules, pn_combiner_rules, pn_collective_rules;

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

static inline const pn_target *pn_target_of(const pn_builder *builder) {
  return pn_folding_of(builder)->target;
}

pn_builder *pn_folding_builder(pn_arena *arena, const pn_target *target);
pn_builder *pn_region_builder(const pn_builder *outer); // Folds if `outer` does.
