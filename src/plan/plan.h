// The plan: every decision about a program, ready for code generation.
//
// A plan is a block of steps that run in order. A step is one kernel, call or transfer, or control
// flow with blocks of its own. A fused kernel has one or more parts: a fusion (fusion.h) of tasks
// (task.h), under a schedule (schedule.h).
#pragma once

#include "base/text.h"
#include "plan/schedule.h"

// A transpose, seen as a batch of matrices whose columns lie adjacent in its inputs.
typedef struct {
  int first_row, first_column; // The dimensions at which those begin.
  int64_t rows, columns;       // Of a tile.
} pn_tiles;

// A fusion with its schedule.
typedef struct pn_part {
  const pn_fusion *fusion;
  pn_schedule schedule;
  pn_kernel_work work;
  pn_estimate estimate;
  double price;     // The estimate, plus the compile time and the work that it leaves to others.
  double finishing; // The part of the price that finishes its partial results.
  pn_map partials;  // From the id of a reduction's output to the tensor of its partial results.
  pn_tiles tiles;   // Unless all 0, it runs in these instead of by its schedule.
} pn_part;

// Why a kernel was not merged with the earlier one that holds `other`.
typedef struct {
  const pn_task *other; // NULL if none was tried.
  enum { PN_TOO_LARGE, PN_STEP_BETWEEN, PN_NO_SLICING, PN_COSTS_MORE } reason;
  double together, apart; // The prices.
} pn_refusal;

// One kernel, whose independent parts run side by side, or one task that is a step of its own.
typedef struct {
  PN_LIST(pn_part *) parts;
  const pn_task *task;
  double seconds;
  pn_refusal refusal;
  int moment;          // When it starts, on the clock that measures lives.
  int open;            // Collectives among so many steps, back from this one, go on after it.
  pn_tensors streamed; // Roots that the cache should evict first.
} pn_step;

// A guarded while runs this many trips for each decision. Its kernels do nothing in a trip that the
// one before has ruled out.
enum { PN_GUARDED_TRIPS = 4 };

struct pn_block {
  PN_LIST(pn_step) steps;
  double seconds;
};

enum { PN_TENSOR_ALIGNMENT = 256 };

// The moments between which a temporary holds its memory.
typedef struct {
  pn_tensor *tensor;
  int first, last;
} pn_life;

typedef struct pn_plan {
  const pn_target *target;
  const pn_module *module;
  pn_block *main;
  int *donors; // For each result, the argument whose memory it takes, or -1.
  pn_tensors constants;
  PN_LIST(pn_life) lives;
  int64_t constant_bytes, scratch_bytes, offloaded_bytes;
  bool overlaps; // Collectives may have been moved.
} pn_plan;

// `graph` has been through the passes, and stands for `module->main`. A `schedule` above 0 makes
// the slowest fused kernel take that one of those that its search priced, to test the choice.
pn_plan *pn_plan_program(pn_arena *arena, const pn_target *target, const pn_module *module,
                         const pn_graph *graph, int schedule);

// plan.c

// The tensor in memory that takes what a part writes to `tensor`; NULL if it stays on the chip.
pn_tensor *pn_part_destination(const pn_target *target, const pn_part *part, pn_tensor *tensor);

// Whether the kernel stays right if it writes `output` over `input`.
bool pn_can_overwrite(const pn_part *part, const pn_tensor *input, const pn_tensor *output);

// Calls `visit` for each tensor in memory that a step touches itself, perhaps more than once.
typedef void (*pn_tensor_visitor)(void *context, pn_tensor *tensor, bool written);
void pn_visit_step(const pn_target *target, const pn_step *step, pn_tensor_visitor visit,
                   void *context);

// Whether the step after this one must not start early. The blocks of a kernel that starts beside
// another land unevenly, so some processors get twice their share.
bool pn_holds_chip(const pn_target *target, const pn_block *block, const pn_step *step);

// Roughly how many instructions one thread would take to run all of a block's kernels.
double pn_count_instructions(const pn_block *block);

// labels.c

// A list of ops, each kind once, that ends in "..." if it gets long. Initialise the text's arena.
typedef struct {
  pn_text text;
  bool named[PN_OP_COUNT];
  int count;
} pn_op_names;

bool pn_name_op(pn_op_names *names, const pn_node *node); // False if its kind was there already.

// What a step computes and where the user wrote it, such as "reduce, divide at model.py:12".
const char *pn_step_label(pn_arena *arena, const pn_step *step);
// The full name of the op at that place, such as "jit(f)/encoder/reduce_sum", or "".
const char *pn_step_scope(pn_arena *arena, const pn_step *step);

// print.c

void pn_print_plan(pn_text *text, const pn_plan *plan);
