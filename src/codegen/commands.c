// Walks a plan's blocks and writes each step's commands. The emitters make those with kernels.
#include "codegen/commands.h"

#include <string.h>

#include "base/numbers.h"

pn_slot pn_slot_of(pn_tensor *tensor) {
  static const pn_space spaces[] = {
      [PN_TENSOR_TEMPORARY] = PN_IN_SCRATCH,
      [PN_TENSOR_ARGUMENT] = PN_IN_ARGUMENT,
      [PN_TENSOR_RESULT] = PN_IN_RESULT,
      [PN_TENSOR_CONSTANT] = PN_IN_CONSTANTS,
  };
  const pn_tensor *root = pn_tensor_root(tensor);
  bool on_host = root->kind == PN_TENSOR_TEMPORARY && root->offloaded;
  return (pn_slot){on_host ? PN_IN_OFFLOADED : spaces[root->kind], root->index, root->offset,
                   pn_tensor_bytes(root)};
}

pn_command *pn_add_command(pn_codegen *codegen, pn_command_kind kind, double seconds) {
  pn_commands *commands = codegen->commands;
  PN_PUSH(&codegen->executable->arena, commands,
          (pn_command){.kind = kind,
                       .label = codegen->label,
                       .scope = codegen->scope,
                       .step = codegen->step,
                       .seconds = seconds});
  return &commands->at[commands->count - 1];
}

pn_slot pn_slot_of_view(pn_view view) {
  pn_slot slot = pn_slot_of(view.tensor);
  int64_t skipped = view.offset * pn_dtype_bytes(view.tensor->dtype);
  slot.offset += skipped;
  slot.size -= skipped;
  return slot;
}

pn_command *pn_add_call(pn_codegen *codegen, const pn_routine *routine, pn_tensor *workspace,
                        double seconds) {
  pn_command *command = pn_add_command(codegen, PN_COMMAND_ROUTINE, seconds);
  command->call.routine = PN_COPY_ARRAY(&codegen->executable->arena, pn_routine, routine, 1);
  command->call.workspace = pn_slot_of(workspace);
  return command;
}

static void add_arrays(pn_codegen *codegen, const pn_task *task, pn_command *command) {
  pn_arena *kept = &codegen->executable->arena;
  PN_EACH (view, task->operands) PN_PUSH(kept, &command->call.operands, pn_slot_of_view(*view));
  for (int i = 0; i < task->node->results.count; i++) {
    PN_PUSH(kept, &command->call.results, pn_slot_of(pn_task_output(task, i)));
  }
}

static void emit_routine(pn_codegen *codegen, const pn_task *task) {
  const pn_routine *routine = task->routine;
  if (pn_is_wave_solver(routine)) {
    pn_emit_wave_solver(codegen, task);
  } else if (pn_is_generated_solver(routine)) {
    pn_emit_substitution(codegen, task);
  } else {
    add_arrays(codegen, task, pn_add_call(codegen, routine, task->workspace, task->seconds));
  }
}

static void emit_foreign_call(pn_codegen *codegen, const pn_task *task) {
  pn_command *command = pn_add_command(codegen, PN_COMMAND_FOREIGN_CALL, task->seconds);
  command->call.foreign =
      pn_bytes_copy(&codegen->executable->arena, task->node->attributes.foreign.description);
  add_arrays(codegen, task, command);
}

static void emit_block(pn_codegen *codegen, const pn_block *block, pn_commands *commands);

static pn_slot swap_slots(pn_slot slot, pn_slot a, pn_slot b) {
  if (slot.space != PN_IN_SCRATCH || !slot.size) return slot;
  return slot.offset == a.offset ? b : slot.offset == b.offset ? a : slot;
}

// Each trip is guarded by the predicate that the last one wrote, so two places take turns.
static void emit_guarded_trips(pn_codegen *codegen, const pn_task *task, pn_commands *body) {
  pn_arena *kept = &codegen->executable->arena;
  pn_commands trip = {0};
  codegen->guard = task->guard;
  codegen->unless_run = task->selector;
  emit_block(codegen, task->bodies.at[0], &trip);
  codegen->guard = NULL;
  for (int t = 0; t < PN_GUARDED_TRIPS; t++) {
    PN_EACH (launch, trip) {
      launch->launch.words.at =
          PN_COPY_ARRAY(kept, pn_word, launch->launch.words.at, launch->launch.words.count);
      PN_EACH (word, launch->launch.words) {
        word->slot = swap_slots(word->slot, pn_slot_of(task->guard), pn_slot_of(task->selector));
      }
      PN_PUSH(kept, body, *launch);
      launch->step = -1;
    }
  }
}

static void emit_control(pn_codegen *codegen, const pn_task *task) {
  pn_op op = task->node->op;
  pn_command_kind kind = op == PN_OP_REPEAT  ? PN_COMMAND_REPEAT
                         : op == PN_OP_WHILE ? PN_COMMAND_WHILE
                                             : PN_COMMAND_CASE;
  pn_command *command = pn_add_command(codegen, kind, task->seconds);
  codegen->executable->has_while |= op == PN_OP_WHILE;
  if (op == PN_OP_REPEAT) {
    command->trips = task->node->attributes.repeat.trips;
  } else {
    command->slot = pn_slot_of(task->selector);
  }
  PN_EACH (block, task->bodies) {
    pn_commands body = {0};
    if (task->guard) {
      emit_guarded_trips(codegen, task, &body);
    } else {
      emit_block(codegen, *block, &body);
    }
    PN_PUSH(&codegen->executable->arena, &command->bodies, body);
  }
}

static void emit_transfer(pn_codegen *codegen, const pn_task *task) {
  bool sends = task->node->op == PN_OP_SEND;
  pn_command *command = pn_add_command(codegen, sends ? PN_COMMAND_SEND : PN_COMMAND_RECV, 0);
  command->slot = pn_slot_of(task->selector);
  command->channel = task->node->attributes.channel;
}

// A tensor may lie in a larger one.
static pn_slot exact_slot(pn_tensor *tensor) {
  pn_slot slot = pn_slot_of(tensor);
  slot.size = pn_tensor_bytes(tensor);
  return slot;
}

static void emit_collective(pn_codegen *codegen, const pn_task *task) {
  pn_arena *kept = &codegen->executable->arena;
  const pn_node *node = task->node;
  const pn_collective *how = &node->attributes.collective;
  pn_command *command = pn_add_command(codegen, PN_COMMAND_COLLECTIVE, task->seconds);
  pn_exchange *exchange = PN_NEW(kept, pn_exchange);
  command->exchange = exchange;
  exchange->how = (pn_collective){how->kind, how->reduction, pn_groups_copy(kept, &how->groups),
                                  pn_ints_copy(kept, how->sources)};
  PN_EACH (view, task->operands) PN_PUSH(kept, &command->call.operands, exact_slot(view->tensor));
  for (int i = 0; i < node->results.count; i++) {
    PN_PUSH(kept, &command->call.results, exact_slot(pn_task_output(task, i)));
    PN_PUSH(kept, &exchange->dtypes, node->results.at[i]->type.dtype);
  }
  if (how->kind == PN_RAGGED_ALL_TO_ALL) {
    exchange->row_bytes = command->call.results.at[0].size / pn_dim(node->results.at[0], 0);
  }
}

static void emit_task(pn_codegen *codegen, const pn_task *task, bool whole_program) {
  if (task->matmul) {
    pn_emit_matmul(codegen, task);
  } else if (task->chain) {
    pn_emit_chain(codegen, task);
  } else if (task->node->op == PN_OP_ATTENTION) {
    pn_emit_attention(codegen, task);
  } else if (task->kind == PN_TASK_OWN_EMITTER) {
    pn_emit_ordering(codegen, task, whole_program);
  } else if (task->kind == PN_TASK_ROUTINE) {
    emit_routine(codegen, task);
  } else if (task->kind == PN_TASK_FOREIGN_CALL) {
    emit_foreign_call(codegen, task);
  } else if (task->kind == PN_TASK_COLLECTIVE) {
    emit_collective(codegen, task);
  } else if (task->kind == PN_TASK_CONTROL) {
    emit_control(codegen, task);
  } else {
    emit_transfer(codegen, task);
  }
}

static void emit_block(pn_codegen *codegen, const pn_block *block, pn_commands *commands) {
  PN_EACH (step, block->steps) {
    codegen->commands = commands;
    codegen->scratch = pn_arena_scratch(codegen->arena);
    codegen->holds_chip = pn_holds_chip(codegen->target, block, step);
    codegen->step = (int)(step - block->steps.at);
    codegen->label = pn_step_label(&codegen->executable->arena, step);
    codegen->scope =
        pn_format(&codegen->executable->arena, "%s", pn_step_scope(codegen->scratch, step));
    if (step->parts.count) {
      pn_emit_fused_step(codegen, step);
    } else {
      emit_task(codegen, step->task,
                block->steps.count == 1 && commands == &codegen->executable->commands);
    }
  }
}

// A single kernel is launched as it is.
static bool will_be_recorded(const pn_plan *plan) {
  const pn_block *main = plan->main;
  return pn_is_gpu(plan->target) && !pn_is_opencl(plan->target) &&
         (main->steps.count != 1 || !main->steps.at[0].parts.count);
}

pn_kernels pn_generate(pn_arena *arena, const pn_plan *plan, pn_executable *executable) {
  pn_codegen codegen = {.arena = arena,
                        .target = plan->target,
                        .executable = executable,
                        .recorded = will_be_recorded(plan)};
  emit_block(&codegen, plan->main, &executable->commands);
  char *constants = PN_NEW_ARRAY(&executable->arena, char, plan->constant_bytes);
  PN_EACH (tensor, plan->constants) {
    pn_bytes elements = (*tensor)->elements;
    if (elements.size) {
      memcpy(constants + (*tensor)->offset, elements.data, elements.size);
    } else {
      executable->device_index = pn_slot_of(*tensor);
    }
  }
  executable->constants = (pn_bytes){constants, (size_t)plan->constant_bytes};
  executable->scratch_bytes = plan->scratch_bytes;
  executable->offloaded_bytes = plan->offloaded_bytes;
  return codegen.kernels;
}
