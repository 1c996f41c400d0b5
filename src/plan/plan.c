// Questions about the parts and steps of a plan.
#include "plan/plan.h"

#include <math.h>

pn_tensor *pn_part_destination(const pn_target *target, const pn_part *part, pn_tensor *tensor) {
  pn_tensor *partials = pn_tensor_entry(&part->partials, tensor);
  if (partials) return partials;
  const pn_local *local = pn_find_local(part->fusion, tensor);
  bool in_memory =
      local->exported || pn_home_of(target, part->fusion, local, &part->schedule) == PN_HOME_GLOBAL;
  return in_memory ? tensor : NULL;
}

bool pn_can_overwrite(const pn_part *part, const pn_tensor *input, const pn_tensor *output) {
  const pn_fusion *fusion = part->fusion;
  const pn_local *local = pn_find_local(fusion, output);
  if (!local || pn_find_local(fusion, input) || fusion->has_control_flow) return false;
  const pn_placed_task *writer = local->writer;
  if (local->rewritten || writer->task->kind != PN_TASK_MAP || writer->task->disjoint) return false;
  if (pn_ints_find(writer->strides, 0) >= 0) return false;
  // No second thread may need an element after the thread that owns it has overwritten it.
  const pn_kernel_sweep *writing = &fusion->sweeps.at[local->sweep];
  if (writing->whole && part->schedule.splits > 1) return false;
  if (writer->inner < part->schedule.lanes) return false;
  PN_EACH (sweep, fusion->sweeps) {
    PN_EACH (read, sweep->accesses) {
      if (read->access->tensor != input) continue;
      if (sweep > writing || sweep->outer > 1 || sweep->inner != writer->inner ||
          sweep->whole != writing->whole || read->access->index != writer->accesses.at[0].index) {
        return false;
      }
    }
  }
  return true;
}

void pn_visit_step(const pn_target *target, const pn_step *step, pn_tensor_visitor visit,
                   void *context) {
  if (step->task) {
    PN_EACH (access, step->task->accesses) visit(context, access->tensor, access->written);
    return;
  }
  PN_EACH (part, step->parts) {
    const pn_fusion *fusion = (*part)->fusion;
    PN_EACH (local, fusion->locals) {
      pn_tensor *destination = pn_part_destination(target, *part, (*local)->tensor);
      if (destination) visit(context, destination, true);
    }
    PN_EACH (sweep, fusion->sweeps) {
      PN_EACH (use, sweep->accesses) {
        if (!use->local) visit(context, use->access->tensor, false);
      }
    }
  }
}

bool pn_holds_chip(const pn_target *target, const pn_block *block, const pn_step *step) {
  const double brief_seconds = 4 * target->launch_seconds;
  const pn_step *next = &block->steps.at[(step - block->steps.at + 1) % block->steps.count];
  bool computes = !next->parts.count || next->parts.at[0]->estimate.limit == PN_BOUND_BY_COMPUTE;
  // Letting the next kernel in doubles the time that it takes to start a block.
  int64_t blocks = 0;
  PN_EACH (part, step->parts) blocks += (*part)->work.blocks;
  if (blocks > 8 * (int64_t)target->processors) return true;
  return step->seconds > brief_seconds || (next->seconds > brief_seconds && computes);
}

static double part_instructions(const pn_part *part) {
  double count = 0;
  PN_EACH (sweep, part->fusion->sweeps) {
    PN_EACH (placed, sweep->tasks) {
      const pn_task *task = (*placed)->task;
      double each = task->instructions + 3 * task->accesses.count;
      count += sweep->trips * (double)pn_ints_product(task->dims) * each;
      if (task->kind == PN_TASK_BEGIN_LOOP) return INFINITY;
    }
  }
  return count;
}

double pn_count_instructions(const pn_block *block) {
  const double instructions_to_order_one = 50;
  double count = 0;
  PN_EACH (step, block->steps) {
    const pn_task *task = step->task;
    PN_EACH (part, step->parts) count += part_instructions(*part);
    if (!task) continue;
    if (task->kind == PN_TASK_OWN_EMITTER) {
      count +=
          instructions_to_order_one * (double)pn_element_count(task->node->operands.at[0]->type);
    }
    if (task->node->op == PN_OP_WHILE) return INFINITY;
    double trips = task->node->op == PN_OP_REPEAT ? pn_expected_trips(task->node) : 1;
    PN_EACH (body, task->bodies) count += trips * pn_count_instructions(*body);
  }
  return count;
}
