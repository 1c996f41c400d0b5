// Proves that placed tasks can run as one kernel, and finds out how each value moves inside it.
#include "base/numbers.h"
#include "plan/fusion/fuse.h"

// The most elements of a slice that every one of its threads may hold a copy of.
enum { MOST_HELD_ELEMENTS = 64 };

const pn_index *pn_local_index(pn_index_space *space, const pn_local *local, const pn_index *flat) {
  const pn_index *index = pn_index_constant(space, 0);
  int64_t scale = 1;
  PN_EACH (field, local->fields) {
    index = pn_index_scale_add(space, pn_index_digit(space, flat, field->stride, field->size),
                               scale, index);
    scale *= field->size;
  }
  return index;
}

static void add_local(pn_arena *arena, pn_fusion *fusion, const pn_placed_task *writer,
                      pn_tensor *tensor) {
  void **slot = pn_tensor_slot(arena, &fusion->local_of, tensor);
  pn_local *local = *slot;
  if (!local) {
    local = *slot = PN_NEW(arena, pn_local);
    *local = (pn_local){.tensor = tensor, .writer = writer, .one_sweep = true};
    PN_PUSH(arena, &fusion->locals, local);
  } else {
    local->rewritten |= !writer->task->disjoint;
  }
  local->rewritten |= writer->task->kind == PN_TASK_UPDATE;
}

static void find_locals(pn_arena *arena, pn_fusion *fusion) {
  PN_EACH (placed, fusion->tasks) {
    for (int i = 0; i < (*placed)->task->write_count; i++) {
      add_local(arena, fusion, *placed, pn_task_output((*placed)->task, i));
    }
  }
  PN_EACH (placed, fusion->tasks) {
    PN_EACH (access, (*placed)->accesses) {
      pn_local *local = pn_find_local(fusion, access->tensor);
      if (!local) continue;
      // What is read before the first write was there before the kernel.
      local->rewritten |= !access->written && !local->access_count;
      local->access_count++;
      local->read |= !access->written;
    }
  }
  PN_EACH (local, fusion->locals) {
    (*local)->exported = (*local)->access_count < (*local)->tensor->access_count;
  }
}

// Whether anything inside the kernel depends on which slice touches which element.
static bool needs_owner(const pn_fusion *fusion, const pn_local *local) {
  return local->read || (local->rewritten && (local->access_count > 1 || fusion->has_control_flow));
}

// Each element belongs to the slice that first writes it. False if that makes no regular pattern.
static bool assign_owners(pn_arena *arena, const pn_fusion *fusion, pn_local *local) {
  const pn_placed_access *write = local->writer->accesses.at;
  while (write->tensor != local->tensor) write++;
  local->strides = pn_factor_strides(arena, write->index, fusion->factors.count);
  if (!pn_remaining_digits(arena, local->tensor->count, fusion->factors, local->strides,
                           &local->fields)) {
    return false;
  }
  local->size = 1;
  PN_EACH (field, local->fields) local->size *= field->size;
  local->run =
      local->writer->inner == 1 || local->writer->folding ? local->size : local->writer->unrolled;
  local->aligned = local->run <= MOST_HELD_ELEMENTS;
  return local->writer->folding <= PN_FOLDS_WITHIN_SLICE;
}

static bool stays_in_slice(pn_index_space *space, const pn_placed_task *placed,
                           const pn_placed_access *access, const pn_local *local) {
  for (int f = 0; f < placed->factors.count; f++) {
    int64_t stride = local->strides.at[f], size = placed->factors.at[f];
    if (!stride) {
      if (access->written && placed->strides.at[f]) return false;
    } else if (pn_index_digit(space, access->index, stride, size) !=
               pn_index_variable(space, PN_FIRST_FACTOR + f, size)) {
      return false;
    }
  }
  return true;
}

static bool stays_in_thread(pn_index_space *space, const pn_placed_task *placed,
                            const pn_placed_access *access, const pn_local *local) {
  if (access->written && pn_scatter_of(placed->task)) return false;
  if (local->run == local->size) { // Every thread holds all of it, so every thread must write it.
    return !access->written || (placed->outer == 1 && (placed->inner == 1 || placed->folding));
  }
  if (placed->outer > 1 || placed->inner * local->run != local->size) return false;
  if (access->written && placed->folding) return false;
  return pn_index_div(space, pn_local_index(space, local, access->index), local->run) ==
         pn_index_variable(space, PN_INNER, placed->inner);
}

static bool check_ownership(pn_planner *planner, const pn_fusion *fusion) {
  PN_EACH (local, fusion->locals) {
    if (needs_owner(fusion, *local) && !assign_owners(planner->arena, fusion, *local)) return false;
  }
  PN_EACH (placed, fusion->tasks) {
    PN_EACH (access, (*placed)->accesses) {
      pn_local *local = pn_find_local(fusion, access->tensor);
      if (!local || !needs_owner(fusion, local)) continue;
      if (!stays_in_slice(&planner->space, *placed, access, local)) return false;
      // Other kernels write the remaining pieces, or what was there before an update.
      bool partial = access->written && (*placed)->task->disjoint && local->exported;
      local->rewritten |= partial;
      local->aligned = local->aligned && stays_in_thread(&planner->space, *placed, access, local);
    }
  }
  return true;
}

// False for a loop whose predicate differs within a slice.
static bool note_task(const pn_target *target, pn_fusion *fusion, const pn_placed_task *placed) {
  const pn_task *task = placed->task;
  fusion->has_control_flow |= !pn_task_fuses(task);
  fusion->folds_slices |= placed->folding > PN_FOLDS_WITHIN_SLICE;
  fusion->widest = pn_max(fusion->widest, placed->outer * placed->inner);
  PN_EACH (access, placed->accesses) {
    if (!access->flat) fusion->regular_slices = fusion->factors.at[fusion->factors.count - 1];
  }
  if (task->kind == PN_TASK_REDUCE) {
    for (int i = task->node->results.count; i < task->node->operands.count; i++) {
      fusion->has_fixed_inits &= pn_splat_element(task->node->operands.at[i]) != NULL;
    }
  }
  if (task->kind == PN_TASK_UPDATE) {
    fusion->serial |= pn_update_mode_of(task->node, target) == PN_UPDATE_IN_TURN;
  }
  if (task->kind != PN_TASK_LEAVE_UNLESS) return true;
  fusion->diverges |= !placed->uniform;
  return placed->inner * placed->unrolled == 1;
}

const pn_fusion *pn_fuse(pn_planner *planner, pn_tasks tasks, pn_anchor anchor) {
  pn_fusion *fusion = PN_NEW(planner->arena, pn_fusion);
  fusion->has_fixed_inits = true;
  if (!pn_place_tasks(planner, tasks, anchor, fusion)) return NULL;
  fusion->regular_slices = fusion->slices;
  PN_EACH (placed, fusion->tasks) {
    if (!note_task(planner->target, fusion, *placed)) return NULL;
  }
  if (fusion->folds_slices && fusion->has_control_flow) return NULL;
  // A wide task that every slice repeats could have more points than can be counted.
  if ((double)fusion->slices * (double)fusion->widest > PN_MOST_STEPS) return NULL;
  // A fold over slices begins before any task could compute its initial value.
  if (fusion->folds_slices && !fusion->has_fixed_inits && tasks.count > 1) return NULL;
  find_locals(planner->arena, fusion);
  if (!check_ownership(planner, fusion)) return NULL;
  pn_form_sweeps(planner, fusion);
  return fusion;
}
