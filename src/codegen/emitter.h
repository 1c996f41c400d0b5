// What every emitter uses to build one kernel: indices, tensors in memory and inlined values.
#pragma once

#include "executable/executable.h"
#include "kernel/element.h"
#include "plan/plan.h"

typedef struct pn_codegen pn_codegen;
typedef struct pn_fusion_state pn_fusion_state;

typedef struct {
  pn_codegen *codegen;
  pn_arena *arena;
  const pn_target *target;
  pn_kernel_builder *k;
  pn_index_space *space;
  int vector; // The most elements worth loading at once, where their index is aligned. 1 at first.

  bool any_size; // The numbers in index arithmetic become parameters.

  pn_tensors streamed; // Roots that the cache should evict first.

  PN_LIST(pn_word) words;
  pn_map buffers;          // By root tensor.
  pn_map written;          // Root tensors.
  PN_LIST(pn_reg) indices; // By id: what has been emitted already,
  pn_map loads, values;    // and likewise.
  pn_map held;             // By tensor.
  int epoch;               // Rises whenever memory that this kernel writes may have changed.
  pn_fusion_state *fusion; // NULL outside one.
} pn_emitter;

// A kernel is begun, told every tensor that it writes, built through `k`, and launched.
pn_emitter *pn_begin_kernel(pn_codegen *codegen, int block_threads);
void pn_declare_written(pn_emitter *emitter, pn_tensor *tensor);
void pn_launch_kernel(pn_emitter *emitter, int64_t blocks, double seconds);

// A parameter whose value is not part of the kernel's code, so that launches can share the code.
pn_reg pn_immediate(pn_emitter *emitter, pn_dtype type, int64_t value);

// Between indices and registers. The register must hold a value in 0..size-1 wherever it is used.
const pn_index *pn_register_index(pn_emitter *emitter, pn_reg x, int64_t size);
pn_reg pn_emit_index(pn_emitter *emitter, const pn_index *index); // S32 or S64.
pn_reg pn_emit_bound(pn_emitter *emitter, pn_bound bound);
pn_reg pn_is_first(pn_emitter *emitter, const pn_index *index); // Whether it is 0.
pn_dtype pn_index_type(int64_t largest);

// The conjunction of two guards. Each, and the result, may be none for one that always holds.
pn_reg pn_both(pn_emitter *emitter, pn_reg a, pn_reg b);

// Clamps x to 0..size-1 by whole runs, so that neighbours stay neighbours. `run` divides the size.
const pn_index *pn_keep_inside(pn_index_space *space, const pn_index *x, int64_t run, int64_t size);

pn_kernel_array pn_shared_array(pn_emitter *emitter, int64_t bytes);
pn_kernel_array pn_tensor_array(pn_emitter *emitter, pn_tensor *tensor);
pn_address pn_element_address(pn_emitter *emitter, pn_kernel_array array, pn_dtype dtype,
                              const pn_index *index);

// How many adjacent elements around `index` one instruction can move.
int pn_vector_width(const pn_emitter *emitter, pn_dtype dtype, const pn_index *index);

// These load a whole vector where they can, and remember it for the elements next to this one.
pn_element pn_load_array(pn_emitter *emitter, pn_kernel_array array, pn_dtype dtype,
                         const pn_index *index, bool may_change);
pn_element pn_load_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index);

// Makes every load of the tensor, wherever in it, give `x`.
void pn_hold_element(pn_emitter *emitter, const pn_tensor *tensor, pn_element x);

// These write `count` adjacent elements, as pn_element_store does.
void pn_store_array(pn_emitter *emitter, pn_kernel_array array, const pn_index *index, int count,
                    const pn_element *elements, pn_reg guard);
void pn_store_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index, int count,
                     const pn_element *elements, pn_reg guard);

bool pn_element_in_scope(const pn_emitter *emitter, pn_element x);

// values.c

// One element of any value, stored or inlined. The position must be inside it.
pn_element pn_emit_value(pn_emitter *emitter, const pn_scope *scope, const pn_value *value,
                         pn_position position);

// The same, computed from its operands even if it is stored: for the task that stores it.
pn_element pn_emit_definition(pn_emitter *emitter, const pn_scope *scope, const pn_value *value,
                              pn_position position);

// What a PN_TASK_MAP writes at a position.
pn_element pn_emit_mapped(pn_emitter *emitter, const pn_task *task, pn_position position);

// Folds the reduction's inputs at one position into `accumulators`.
void pn_emit_fold(pn_emitter *emitter, const pn_scope *scope, const pn_node *reduce,
                  pn_position position, pn_element *accumulators);

// The position in operand 0 of a windowed op. With `inside`, also whether no start had to be moved.
pn_position pn_emit_window(pn_emitter *emitter, const pn_scope *scope, const pn_node *node,
                           pn_position windowed, pn_reg *inside);
