// Nested products. Where an operand of a tiled product is an elementwise function of a shallow
// product, as in the gradient of a linear model, each block computes the tiles of that product that
// it needs, and they never reach memory.
#include "base/numbers.h"
#include "plan/products/products.h"

enum { REACH = 32, MOST_INNER_DEPTH = 128, LEAST_WAVE_ROWS = 16, MOST_SUMS = 32 };

// The flat index, in a product's result, of an operand's element whose row is on its `fixed` side.
static const pn_index *index_in_product(pn_index_space *space, const pn_node *dot, int side,
                                        int fixed) {
  pn_ints dims = dot->operands.at[side]->type.dims;
  pn_position at = pn_any_position(space, dims, 0);
  int64_t d = pn_depth_dimension(dot, side), row = d == 2 ? 3 : 2, sizes[3] = {dims.at[1]};
  const pn_index *position[3] = {at[1]};
  position[1 + fixed] = at[row];
  sizes[1 + fixed] = dims.at[row];
  position[2 - fixed] = pn_index_scale_add(space, at[0], dims.at[d], at[d]);
  sizes[2 - fixed] = dims.at[0] * dims.at[d];
  return pn_linearize(space, position, (pn_ints){sizes, 3});
}

// Whether only one side reads the inner product, and that at its own place.
static bool feeds(pn_index_space *space, const pn_task *outer, const pn_nest *nest) {
  const pn_matmul_problem *problem = &outer->matmul->problem,
                          *inner = &nest->inner->matmul->problem;
  const pn_value *result = outer->node->results.at[0];
  if (inner->batch != pn_dim(result, 1) || inner->rows[nest->fixed] != problem->rows[nest->side] ||
      inner->rows[!nest->fixed] != pn_dim(result, 0) * problem->depth ||
      pn_dim(nest->inner->node->results.at[0], 0) > 1) {
    return false;
  }
  // Each split starts on a whole fetch.
  if (!inner->depth_minor[!nest->fixed] && problem->depth % pn_fetch_width(inner, !nest->fixed))
    return false;
  const pn_tensor *tensor = pn_task_output(nest->inner, 0);
  const pn_index *own = index_in_product(space, outer->node, nest->side, nest->fixed);
  int reads = 0;
  PN_EACH (read, outer->matmul->reads[nest->side]->accesses) {
    if (read->tensor == tensor && read->index != own) return false;
    reads += read->tensor == tensor;
  }
  return tensor->access_count == 1 + reads;
}

// The outer product's waves share out a tile of its rows by one step of its depth.
static bool choose_tiles(const pn_target *target, const pn_matmul *outer, pn_nest *nest) {
  const pn_tiling *around = &outer->tiling;
  const pn_matmul_problem *inner = &nest->inner->matmul->problem;
  if (inner->depth > MOST_INNER_DEPTH ||
      around->block_rows[!nest->side] < outer->problem.rows[!nest->side]) {
    return false;
  }
  pn_tiling *tiling = &nest->tiling;
  tiling->block_rows[nest->fixed] = tiling->wave_rows[nest->fixed] = around->block_rows[nest->side];
  tiling->block_rows[!nest->fixed] = tiling->wave_rows[!nest->fixed] = around->step;
  tiling->step = (int)pn_max(pn_ceil_power_of_two(inner->depth), LEAST_WAVE_ROWS);
  for (int waves = pn_tiling_waves(around, 0) * pn_tiling_waves(around, 1); waves > 1; waves /= 2) {
    tiling->wave_rows[tiling->wave_rows[1] > tiling->wave_rows[0]] /= 2;
  }
  int64_t elements = (int64_t)(tiling->block_rows[0] + tiling->block_rows[1]) * tiling->step +
                     (int64_t)(around->block_rows[0] + around->block_rows[1]) * around->step;
  int bytes = (int)pn_max(pn_dtype_bytes(inner->dtype), pn_dtype_bytes(outer->problem.dtype));
  return pn_min(tiling->wave_rows[0], tiling->wave_rows[1]) >= LEAST_WAVE_ROWS &&
         tiling->wave_rows[0] <= 2 * LEAST_WAVE_ROWS &&
         tiling->wave_rows[0] * tiling->wave_rows[1] <= MOST_SUMS * target->wave_size &&
         3 * elements * bytes <= target->block_shared_bytes;
}

static void try_nest(pn_planner *planner, pn_task **inner, pn_task **outer, int side, int fixed) {
  pn_task *task = *outer;
  pn_nest nest = {*inner, side, fixed, .tiling.splits = 1};
  if (!feeds(&planner->space, task, &nest) || !choose_tiles(planner->target, task->matmul, &nest))
    return;
  for (pn_task **between = inner + 1; between < outer; between++) {
    if (*between && pn_task_disturbs(*between, *inner)) return;
  }
  double seconds = task->seconds + pn_nested_time(planner->target, task->matmul, &nest);
  if (seconds >= task->seconds + (*inner)->seconds) return;

  task->seconds = seconds;
  task->matmul->nest = PN_COPY_ARRAY(planner->arena, pn_nest, &nest, 1);
  int kept = 0;
  PN_EACH (access, task->accesses) {
    if (access->tensor != pn_task_output(*inner, 0)) task->accesses.at[kept++] = *access;
  }
  task->accesses.count = kept;
  PN_EACH (read, (*inner)->accesses) {
    if (!read->written) pn_add_access(planner, task, read->tensor, NULL, false);
  }
  *inner = NULL;
}

static bool is_plain_product(const pn_task *task) {
  return task && task->matmul && !task->matmul->nest;
}

pn_tasks pn_nest_products(pn_planner *planner, pn_tasks tasks) {
  for (int t = 0; t < tasks.count; t++) {
    for (int earlier = t - 1; earlier >= 0 && earlier >= t - REACH && is_plain_product(tasks.at[t]);
         earlier--) {
      for (int way = 0; way < 4 && is_plain_product(tasks.at[earlier]); way++) {
        try_nest(planner, &tasks.at[earlier], &tasks.at[t], way / 2, way % 2);
      }
    }
  }
  return pn_without_gaps(planner, tasks);
}
