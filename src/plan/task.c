// Making tensors and tasks, and what follows from one alone.
#include "plan/planner.h"

pn_tensor *pn_new_tensor(pn_planner *planner, pn_type type) {
  pn_tensor *tensor = PN_NEW(planner->arena, pn_tensor);
  tensor->id = planner->tensor_count++;
  tensor->dtype = type.dtype;
  tensor->count = pn_element_count(type);
  return tensor;
}

void pn_add_access(pn_planner *planner, pn_task *task, pn_tensor *tensor, const pn_index *index,
                   bool written) {
  PN_PUSH(planner->arena, &task->accesses, (pn_access){tensor, index, written});
  task->write_count += written;
}

void pn_add_task(pn_planner *planner, pn_tasks *tasks, pn_task *task) {
  PN_EACH (access, task->accesses) access->tensor->access_count++;
  PN_PUSH(planner->arena, tasks, task);
}

void pn_add_move(pn_planner *planner, pn_tasks *tasks, pn_tensor *from, pn_tensor *to,
                 pn_ints dims) {
  if (from == to || !pn_tensor_bytes(to)) return;
  pn_task *task = PN_NEW(planner->arena, pn_task);
  *task = (pn_task){.kind = PN_TASK_MAP, .source = from, .dims = dims, .folded = 1};
  const pn_index *index = pn_own_index(planner, dims);
  pn_add_access(planner, task, to, index, true);
  pn_add_access(planner, task, from, index, false);
  pn_add_task(planner, tasks, task);
}

pn_tasks pn_without_gaps(pn_planner *planner, pn_tasks tasks) {
  pn_tasks left = {0};
  PN_EACH (task, tasks) {
    if (*task) PN_PUSH(planner->arena, &left, *task);
  }
  return left;
}

const pn_index *pn_own_index(pn_planner *planner, pn_ints dims) {
  return pn_linearize(&planner->space, pn_any_position(&planner->space, dims, 0), dims);
}

int64_t pn_step_along(const pn_access *access, int dimension) {
  int64_t unit[PN_MAX_RANK] = {0};
  unit[dimension] = 1;
  return pn_index_distance(access->index, unit, dimension + 1);
}

pn_update_mode pn_update_mode_of(const pn_node *node, const pn_target *target) {
  if (node->op != PN_OP_SCATTER) return PN_UPDATE_OVERWRITES;
  const pn_graph *combiner = node->regions.at[0];
  pn_dtype dtype = node->results.at[0]->type.dtype;
  bool single = node->results.count == 1;
  bool unique = node->attributes.indexing.unique;
  bool may_race = pn_is_gpu(target) && (!target->deterministic || pn_ignores_order(node));
  // Colliding stores may land in any order, but each must land whole.
  if (pn_overwrites(node) && (unique || may_race)) return PN_UPDATE_OVERWRITES;
  if (unique) return PN_UPDATE_NEVER_COLLIDES;
  bool fits_a_word = pn_dtype_bytes(dtype) <= 8 || pn_region_op(combiner) == PN_OP_ADD;
  return may_race && single && fits_a_word ? PN_UPDATE_ATOMICALLY : PN_UPDATE_IN_TURN;
}
