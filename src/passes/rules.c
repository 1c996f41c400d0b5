#include "passes/rules.h"

enum { DEEPEST_SIMPLIFICATION = 24 };

static const pn_rules *const lowerings[] = {
    &pn_empty_rules,    &pn_linalg_rules,     &pn_custom_call_rules, &pn_type_rules,
    &pn_combiner_rules, &pn_collective_rules, &pn_window_rules,      &pn_random_rules,
};

static const pn_rules *const simplifications[] = {
    &pn_constant_rules, &pn_algebra_rules,   &pn_shape_rules,
    &pn_slice_rules,    &pn_indexing_rules,  &pn_update_rules,
    &pn_product_rules,  &pn_reduction_rules, &pn_control_rules,
};

static pn_values apply_rule(pn_builder *builder, const pn_rule *rule, const pn_node_spec *spec) {
  return rule->values ? rule->values(builder, spec) : pn_match(builder, rule->value(builder, spec));
}

static pn_values apply_first(pn_builder *builder, const pn_rules *const *tables, int table_count,
                             const pn_node_spec *spec) {
  unsigned lacking = ~pn_ops[spec->op].traits;
  for (int i = 0; i < table_count; i++) {
    PN_EACH (rule, *tables[i]) {
      if (rule->op == PN_ANY_OP ? rule->traits & lacking : rule->op != spec->op) continue;
      pn_values results = apply_rule(builder, rule, spec);
      if (results.at) return results;
    }
  }
  return PN_NO_MATCH;
}

static pn_values fold(pn_builder *builder, const pn_node_spec *spec) {
  pn_fold_context *folding = pn_folding_of(builder);
  folding->depth++;
  pn_values results = apply_first(builder, lowerings, PN_COUNT_OF(lowerings), spec);
  if (!results.at && folding->depth < DEEPEST_SIMPLIFICATION) {
    results = apply_first(builder, simplifications, PN_COUNT_OF(simplifications), spec);
  }
  folding->depth--;
  return results;
}

pn_builder *pn_folding_builder(pn_arena *arena, const pn_target *target) {
  pn_builder *builder = pn_builder_create(arena);
  builder->fold = fold;
  builder->fold_context = PN_NEW(arena, pn_fold_context);
  pn_folding_of(builder)->target = target;
  return builder;
}

pn_builder *pn_region_builder(const pn_builder *outer) {
  pn_builder *builder = outer->fold ? pn_folding_builder(outer->arena, pn_target_of(outer))
                                    : pn_builder_create(outer->arena);
  builder->location = outer->location;
  return builder;
}
