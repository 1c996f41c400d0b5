// Lowering: a graph becomes a list of tasks. First each value is either given a tensor or left to
// be inlined. Then each stored value gets the tasks that fill it, in the order of the nodes.
#pragma once

#include "plan/planner.h"

// A scope on its way to becoming tasks.
typedef struct {
  pn_planner *planner;
  pn_scope *scope;
  pn_tasks *tasks;
  bool in_kernel;   // The tasks go between the brackets of control flow.
  int first_tensor; // Those with lower ids belong to enclosing scopes.
  struct pn_value_facts {
    bool needed;
    bool writable;              // Its tensor may be overwritten after its last read.
    bool in_pieces;             // A concatenate whose operands are each written by a task.
    int last_read, second_read; // The nodes whose tasks read it last, over all its uses.
    struct pn_visit *visits;    // The positions at which `visitor` has needed it.
    const pn_task *visitor;     // The task last described that needs it.
  } * facts;                    // By value id.
} pn_lowering;

// nodes.c

pn_lowering *pn_begin_lowering(pn_planner *planner, const pn_graph *graph, bool in_kernel,
                               pn_tasks *tasks);
void pn_bind(pn_lowering *lowering, const pn_value *value, pn_tensor *tensor, bool writable);

// Adds the tasks that compute `results`, and returns a tensor for each. That is the result's entry
// in `destinations` (which may be NULL) if it was updated in place, and otherwise one that this
// scope made and that holds no other result.
pn_tensor **pn_lower(pn_lowering *lowering, pn_values results, pn_tensor *const *destinations);

pn_task *pn_new_task(pn_lowering *lowering, pn_task_kind kind, const pn_node *node);
void pn_add_copy(pn_lowering *lowering, const pn_value *value, pn_tensor *to);

// The tensor of a value that was made to be stored, perhaps under another shape.
pn_tensor *pn_stored_tensor(const pn_lowering *lowering, const pn_value *value);
pn_tensor *pn_tensor_in_memory(pn_lowering *lowering, const pn_value *value); // Even a trip number.

// A tensor holding `value` that `node` may overwrite: the value's own, or else a copy.
pn_tensor *pn_take_tensor(pn_lowering *lowering, const pn_value *value, const pn_node *node);
bool pn_can_take(const pn_lowering *lowering, const pn_value *value,
                 const pn_node *node); // Without a copy.

// inlining.c

// Gives a tensor to each value that is to be stored, and fills in the facts.
void pn_choose_stored_values(pn_lowering *lowering, pn_values results);
bool pn_is_needed(const pn_lowering *lowering, const pn_node *node);
bool pn_is_small_reduce(const pn_node *node); // One that may be inlined.

// How many leading operands the node overwrites, or copies and then overwrites, to make its
// results.
int pn_taken_operands(const pn_node *node);

static inline bool pn_is_update(const pn_node *node) {
  return node && (node->op == PN_OP_DYNAMIC_UPDATE_SLICE || node->op == PN_OP_SCATTER);
}

// The operand whose elements `value` has in the same order, or NULL.
const pn_value *pn_same_elements(const pn_value *value);

// accesses.c

// These complete a task that has its kind and its node or value: its domain, accesses and cost.
void pn_describe_map(pn_lowering *lowering, pn_task *task, pn_tensor *output);
void pn_describe_piece(pn_lowering *lowering, pn_task *task, int operand, int64_t offset);
void pn_describe_reduce(pn_lowering *lowering, pn_task *task);
void pn_describe_update(pn_lowering *lowering, pn_task *task);
void pn_describe_reads(pn_lowering *lowering, pn_task *task, pn_values values);

// These complete a task that is a step of its own, and has its writes. They are in products/ and
// attention/.
void pn_describe_library_product(pn_lowering *lowering, pn_task *task);
void pn_describe_tiled_product(pn_lowering *lowering, pn_task *task);
void pn_describe_attention(pn_lowering *lowering, pn_task *task);

// control/

void pn_lower_control_flow(pn_lowering *lowering, const pn_node *node);
