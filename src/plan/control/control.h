// Loops and branches. Each is planned both as commands around its body's steps and, where that is
// possible, inside a single kernel; the model picks the faster.
#pragma once

#include "plan/lowering/lowering.h"
#include "plan/products/products.h"

// One way of running the node: its tasks, and the tensors that then hold its results.
typedef struct {
  pn_tasks tasks;
  pn_tensor **results;
  double seconds;
} pn_alternative;

// regions.c

// The same scope, adding its tasks somewhere else.
pn_lowering pn_redirect(const pn_lowering *lowering, pn_tasks *tasks);

// The tensors of the operands that the regions take, with room for a trip number or predicate after
// them. The carries are left for the caller.
pn_tensor **pn_region_inputs(const pn_lowering *lowering, const pn_node *node);

// Begins to lower a region, which may overwrite its first `writable_count` inputs.
pn_lowering *pn_enter_region(pn_planner *planner, const pn_graph *graph, pn_tensor *const *inputs,
                             int writable_count, bool in_kernel, pn_tasks *tasks);
pn_tensor **pn_new_results(pn_planner *planner, const pn_node *node); // With room for one more.

// commands.c

pn_alternative pn_as_commands(const pn_lowering *outer, const pn_node *node);

// kernel.c

// Adds the node's tasks, and returns its results. Tasks of `before` prepare the carries that stay
// in memory.
pn_tensor **pn_inline_control_flow(pn_lowering *lowering, pn_lowering *before, const pn_node *node);

// The seconds are infinite if no slicing fits.
pn_alternative pn_as_kernel(const pn_lowering *outer, const pn_node *node, bool lanes_apart);
