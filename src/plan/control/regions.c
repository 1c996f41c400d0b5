// What both ways of running a loop or branch need in order to lower its regions.
#include "plan/control/control.h"

pn_lowering pn_redirect(const pn_lowering *lowering, pn_tasks *tasks) {
  pn_lowering redirected = *lowering;
  redirected.tasks = tasks;
  return redirected;
}

pn_tensor **pn_region_inputs(const pn_lowering *lowering, const pn_node *node) {
  int first = node->op == PN_OP_CASE;
  pn_tensor **inputs =
      PN_NEW_ARRAY(lowering->planner->arena, pn_tensor *, node->operands.count + 1);
  for (int i = first ? 1 : node->results.count; i < node->operands.count; i++) {
    inputs[i - first] = pn_stored_tensor(lowering, node->operands.at[i]);
  }
  return inputs;
}

pn_lowering *pn_enter_region(pn_planner *planner, const pn_graph *graph, pn_tensor *const *inputs,
                             int writable_count, bool in_kernel, pn_tasks *tasks) {
  pn_lowering *lowering = pn_begin_lowering(planner, graph, in_kernel, tasks);
  for (int i = 0; i < graph->parameters.count; i++) {
    pn_bind(lowering, graph->parameters.at[i], inputs[i], i < writable_count);
  }
  return lowering;
}

pn_tensor **pn_new_results(pn_planner *planner, const pn_node *node) {
  pn_tensor **results = PN_NEW_ARRAY(planner->arena, pn_tensor *, node->results.count + 1);
  for (int i = 0; i < node->results.count; i++) {
    results[i] = pn_new_tensor(planner, node->results.at[i]->type);
  }
  return results;
}
