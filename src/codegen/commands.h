// What the emitters share with the code that writes commands.
#pragma once

#include "codegen/codegen.h"
#include "codegen/emitter.h"

struct pn_codegen {
  pn_arena *arena, *scratch; // The second lasts for one step.
  const pn_target *target;
  pn_executable *executable;
  pn_commands *commands;     // Where the next one goes.
  int step;                  // The current step's number in its block.
  const char *label, *scope; // Of the current step.
  bool recorded;         // Launches will be replayed, so they must not name arguments and results.
  bool holds_chip;       // The current step's kernels do not let the next start early.
  pn_tensor *guard;      // Kernels do nothing unless it holds.
  pn_tensor *unless_run; // The next kernel clears it if it does nothing.
  pn_kernels kernels;
  pn_map kernel_numbers; // By encoding.
};

pn_slot pn_slot_of(pn_tensor *tensor);
pn_slot pn_slot_of_view(pn_view view);
pn_command *pn_add_command(pn_codegen *codegen, pn_command_kind kind, double seconds);

// A library call, still without its operands and results.
pn_command *pn_add_call(pn_codegen *codegen, const pn_routine *routine, pn_tensor *workspace,
                        double seconds);

// The emitters. Each adds the commands of one step.

void pn_emit_fused_step(pn_codegen *codegen, const pn_step *step); // Its parts run side by side.
void pn_emit_matmul(pn_codegen *codegen, const pn_task *task);
void pn_emit_attention(pn_codegen *codegen, const pn_task *task);
void pn_emit_chain(pn_codegen *codegen, const pn_task *task);        // Of Fourier transforms.
void pn_emit_substitution(pn_codegen *codegen, const pn_task *task); // A triangular solve.
void pn_emit_wave_solver(pn_codegen *codegen, const pn_task *task);

// A scan, sort or top-k. One that is the whole program is probably an eager op, so if it is small
// it gets a kernel that serves other sizes too.
void pn_emit_ordering(pn_codegen *codegen, const pn_task *task, bool whole_program);
