// What the files that emit a fusion share: emit.c walks its sweeps, locals.c moves values between
// tasks, and folds.c and updates.c emit those two kinds of task.
#pragma once

#include "codegen/emitter.h"

// One point of a sweep, as one thread sees it. A thread past the end of an axis repeats the last
// point there and is not valid, so that only its effects need guards.
typedef struct {
  const pn_index **variables; // The fusion's.
  pn_reg valid, slice_valid;
  int copy, outer, inner, unrolled; // Which of the thread's slices and points this is.
} pn_point;

typedef PN_LIST(pn_point) pn_points;

// A fusion, while its part of a kernel is being built.
struct pn_fusion_state {
  const pn_part *part;
  const pn_fusion *fusion;
  const pn_index *thread, *group, *slice_block, *split;

  const pn_kernel_sweep *sweep;
  pn_sweep_axes axes;
  pn_reg leader; // Among the threads that all compute the same points, the one that acts.
  const pn_point *point;

  pn_map locals, held;                     // By tensor; by tensor and place.
  PN_LIST(struct pn_pending_store) stores; // Until the next pn_flush_writes.
  int barriers;                            // Emitted so far.
  bool unordered;                          // Shared memory has been touched since the last.
};

// Puts the current point's values for the fusion's variables.
const pn_index *pn_at_point(pn_emitter *emitter, const pn_index *index);
pn_position pn_domain_position(pn_emitter *emitter, const pn_placed_task *placed);

// locals.c

// These act at the current point. Writes to memory wait for pn_flush_writes.
pn_element pn_read_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index);
void pn_write_tensor(pn_emitter *emitter, const pn_placed_task *placed, pn_tensor *tensor,
                     const pn_index *index, pn_element x, pn_reg guard);
void pn_flush_writes(pn_emitter *emitter);

// Where a task that updates a tensor in memory finds an element, and whether this thread should.
typedef struct {
  pn_kernel_array array;
  const pn_index *index;
  pn_reg guard;
} pn_place;

pn_place pn_place_in_memory(pn_emitter *emitter, const pn_placed_task *placed, pn_tensor *tensor,
                            const pn_index *index);

void pn_add_atomically(pn_emitter *emitter, pn_place place, pn_element x); // Waits like a write.

// pn_vector_width on a CPU, whose lanes can trade 16 bytes each by a transpose.
int pn_cpu_vector_width(const pn_emitter *emitter, pn_dtype dtype, const pn_index *index);

// Barriers: before and after a sweep where its accesses need them, or wherever any could.
void pn_order_before_sweep(pn_emitter *emitter);
void pn_order_after_sweep(pn_emitter *emitter);
void pn_order_everything(pn_emitter *emitter);

// folds.c

typedef struct pn_fold pn_fold;

pn_fold *pn_begin_fold(pn_emitter *emitter, const pn_placed_task *placed);
void pn_accumulate(pn_emitter *emitter, pn_fold *fold, pn_points points);

// Combines the threads' accumulators, and writes the result for each of `points`.
void pn_finish_fold(pn_emitter *emitter, pn_fold *fold, pn_points points);

// updates.c

void pn_emit_update(pn_emitter *emitter, const pn_placed_task *placed);

// transposes.c

void pn_emit_transpose(pn_emitter *emitter, const pn_part *part, pn_reg block_number);
