// The task of a tiled product.
#include <stdlib.h>

#include "base/numbers.h"
#include "plan/lowering/lowering.h"
#include "plan/products/products.h"

static pn_matmul plan_matmul(const pn_target *target, const pn_node *dot) {
  const pn_value *result = dot->results.at[0], *lhs = dot->operands.at[0];
  pn_matmul_problem problem = {
      lhs->type.dtype,
      pn_uses_matrix_units(target, lhs->type.dtype, dot->attributes.dot.precision),
      pn_dim(result, 0) * pn_dim(result, 1),
      {pn_dim(result, 2), pn_dim(result, 3)},
      pn_dim(lhs, pn_depth_dimension(dot, 0)),
      {pn_depth_dimension(dot, 0) == 3, pn_depth_dimension(dot, 1) == 3}};
  return (pn_matmul){.problem = problem, .tiling = pn_choose_tiling(target, &problem, false)};
}

pn_refetch pn_tiled_refetch(const pn_target *target, const pn_node *dot, int side) {
  pn_matmul matmul = plan_matmul(target, dot);
  const pn_tiling *tiling = &matmul.tiling;
  double threads = target->wave_size * pn_tiling_waves(tiling, 0) * pn_tiling_waves(tiling, 1);
  return (pn_refetch){(double)pn_ceil_div(matmul.problem.rows[!side], tiling->block_rows[!side]),
                      tiling->block_rows[side] * tiling->step / threads};
}

// Each tensor that an operand reads votes, by its size, for the dimension along which its elements
// are adjacent.
static bool is_depth_minor(const pn_task *task, int64_t depth_dimension) {
  int64_t votes = 0;
  PN_EACH (access, task->accesses) {
    for (int d = 2; d < PN_TILED_RANK; d++) {
      if (llabs(pn_step_along(access, d)) != 1) continue;
      votes += d == depth_dimension ? access->tensor->count : -access->tensor->count;
    }
  }
  return votes ? votes > 0 : depth_dimension == PN_TILED_RANK - 1;
}

void pn_describe_tiled_product(pn_lowering *lowering, pn_task *task) {
  pn_planner *planner = lowering->planner;
  const pn_node *dot = task->node;
  pn_matmul *matmul = PN_NEW(planner->arena, pn_matmul);
  *matmul = plan_matmul(planner->target, dot);
  for (int side = 0; side < 2; side++) {
    // A task of its own sees every read of this side, even one that the other side shares.
    pn_task *reads = pn_new_task(lowering, task->kind, dot);
    pn_describe_reads(lowering, reads, PN_VALUES(dot->operands.at[side]));
    matmul->reads[side] = reads;
    matmul->problem.depth_minor[side] = is_depth_minor(reads, pn_depth_dimension(dot, side));
    PN_EACH (read, reads->accesses) pn_add_access(planner, task, read->tensor, NULL, false);
  }
  task->matmul = matmul;
  task->seconds = matmul->tiling.seconds;
}
