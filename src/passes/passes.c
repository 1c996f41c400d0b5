#include "passes/passes.h"

#include "passes/linalg/linalg.h"
#include "passes/loops/loops.h"
#include "passes/lower/lower.h"
#include "passes/simplify/simplify.h"

enum { MOST_RULES = 6 };

static bool must_order_threads(const pn_graph *graph, const pn_target *target) {
  (void)graph;
  return target->deterministic && pn_is_gpu(target);
}

static bool may_copy_products(const pn_graph *graph, const pn_target *target) {
  (void)target;
  return pn_has_control_flow(graph);
}

// Every sweep also folds, so the first lowers and simplifies. A program skips the later ones unless
// it has their ops.
static const struct {
  pn_sweep_rule rules[MOST_RULES + 1];
  bool (*is_needed)(const pn_graph *graph, const pn_target *target); // A further condition, if any.
} sweeps[] = {
    {.rules = {{PN_OP_REDUCE, pn_keep_reduction_order}}},
    {.rules = {{PN_OP_SORT, pn_trim_sort},
               {PN_OP_REDUCE, pn_reduce_layers},
               {PN_OP_REDUCE, pn_fuse_logsumexp},
               {PN_OP_ROUTINE, pn_join_solves},
               {PN_OP_ADD, pn_chain_scatters},
               {PN_OP_TRANSPOSE, pn_transpose_product}}},
    {.rules = {{PN_OP_DOT, pn_multiply_table}, {PN_OP_SCATTER, pn_sum_before_multiplying}}},
    {.rules = {{PN_OP_SCATTER, pn_sort_collisions}}, .is_needed = must_order_threads},
    {.rules = {{PN_OP_DOT, pn_trim_product},
               {PN_OP_ROUTINE, pn_trim_solve},
               {PN_OP_REDUCE, pn_reduce_rows_first},
               {PN_OP_SCATTER, pn_privatise_scatter}}},
    {.rules = {{PN_OP_REDUCE, pn_sum_by_moments}}},
    {.rules = {{PN_OP_MULTIPLY, pn_mark_shared_product}}, .is_needed = may_copy_products},
    {.rules = {{PN_OP_WHILE, pn_hoist_invariants}, {PN_OP_REPEAT, pn_hoist_invariants}}},
    {.rules = {{PN_OP_WHILE, pn_sink_invariants}, {PN_OP_REPEAT, pn_sink_invariants}}},
    {.rules = {{PN_OP_REPEAT, pn_split_products}}},
    {.rules = {{PN_OP_REPEAT, pn_lift_inputs}}},
    {.rules = {{PN_OP_REPEAT, pn_defer_products}}},
    {.rules = {{PN_OP_REPEAT, pn_recompute_residuals}}},
    {.rules = {{PN_OP_REPEAT, pn_skip_output_fills}, {PN_OP_WHILE, pn_mark_lanes}}},
};

const pn_graph *pn_run_passes(pn_arena *arena, const pn_graph *graph, const pn_target *target) {
  for (int i = 0; i < PN_COUNT_OF(sweeps); i++) {
    if (sweeps[i].is_needed && !sweeps[i].is_needed(graph, target)) continue;
    const pn_graph *swept = pn_sweep_graph(arena, target, graph, sweeps[i].rules, i == 0);
    if (swept != graph) graph = pn_prune(arena, swept);
  }
  return graph;
}
