// What a task reads, writes and computes, found by following indexing maps through inlined values.
#include <string.h>

#include "base/numbers.h"
#include "plan/lowering/lowering.h"

// In a set of variables, the bit that stands for all those of inlined reductions.
enum { FOLD_BIT = 63 };

// A position at which the current task has already needed a value.
struct pn_visit {
  pn_position position;
  struct pn_visit *next;
  int number;
};

typedef struct {
  pn_lowering *lowering;
  pn_index_space *space;
  pn_task *task;
  double copies; // Of the code being walked, from the inlined reductions around it.
  int64_t next_fold_variable;
} walk;

static void read_value(walk *w, const pn_value *value, pn_position position);

static walk begin_walk(pn_lowering *lowering, pn_task *task) {
  return (walk){lowering, &lowering->planner->space, task, 1, PN_FOLD_VARIABLE};
}

static void touch(walk *w, pn_tensor *tensor, pn_position position, pn_ints dims, bool written) {
  const pn_index *index = pn_linearize(w->space, position, dims);
  pn_add_access(w->lowering->planner, w->task, tensor, index, written);
}

static bool first_visit(walk *w, const pn_value *value, pn_position position) {
  struct pn_value_facts *facts = &w->lowering->facts[value->id];
  if (facts->visitor != w->task) facts->visits = NULL;
  facts->visitor = w->task;
  size_t size = pn_rank(value) * sizeof(const pn_index *);
  for (const struct pn_visit *visit = facts->visits; visit; visit = visit->next) {
    if (!position || !size || memcmp(visit->position, position, size) == 0) return false;
  }
  struct pn_visit visit = {position, facts->visits, facts->visits ? facts->visits->number + 1 : 0};
  facts->visits = PN_COPY_ARRAY(w->space->arena, struct pn_visit, &visit, 1);
  return true;
}

// Each element of an elementwise op or a reduction is one flop, or two if it is an FMA.
static double count_flops(const walk *w, const pn_value *value, uint64_t dimensions) {
  pn_op op = value->node->op;
  if (op != PN_OP_REDUCE && !pn_has_trait(op, PN_ELEMENTWISE)) return 0;
  if (!w->task->dims.count && dimensions) return (double)pn_element_count(value->type);
  double flops = (op == PN_OP_FMA ? 2 : 1) * (pn_has_bit(dimensions, FOLD_BIT) ? w->copies : 1);
  for (int d = 0; d < w->task->dims.count; d++)
    flops *= pn_has_bit(dimensions, d) ? (double)w->task->dims.at[d] : 1;
  return flops;
}

static void charge(walk *w, const pn_value *value, pn_position position, int rank,
                   double instructions) {
  const struct pn_value_facts *facts = &w->lowering->facts[value->id];
  pn_operation operation = {value->id, facts->visitor == w->task ? facts->visits->number : 0, 0,
                            instructions, 0};
  for (int d = 0; d < rank; d++) operation.dimensions |= position[d]->variables;
  if (pn_has_bit(operation.dimensions, FOLD_BIT)) operation.instructions *= w->copies;
  operation.flops = count_flops(w, value, operation.dimensions);
  if (instructions) PN_PUSH(w->space->arena, &w->task->operations, operation);
  w->task->instructions += operation.instructions;
}

static pn_position read_starts(walk *w, const pn_node *node, pn_position windowed) {
  pn_starts starts = pn_map_starts(w->space, node, windowed);
  const pn_index *values[PN_MAX_RANK];
  for (int i = 0; i < starts.count; i++) {
    const pn_start *start = &starts.at[i];
    read_value(w, start->source, start->position);
    const pn_index *at = pn_linearize(w->space, start->position, start->source->type.dims);
    values[i] = pn_index_lookup(w->space, start->source->id, at, start->choices);
    if (start->choices > 1) charge(w, node->results.at[0], &at, 1, 2);
  }
  return pn_map_window(w->space, node, windowed, starts, values);
}

static void read_folded(walk *w, const pn_node *node, pn_position result, pn_position folded) {
  pn_position position = pn_map_reduced(w->space, node, result, folded);
  for (int i = 0; i < node->results.count; i++) {
    read_value(w, node->operands.at[i], position);
    read_value(w, node->operands.at[node->results.count + i], NULL);
  }
  charge(w, node->results.at[0], position, pn_rank(node->operands.at[0]),
         pn_region_instructions(w->lowering->planner->target, node->regions.at[0]));
}

static void read_small_reduce(walk *w, const pn_node *node, pn_position position) {
  pn_ints dims = pn_reduced_dims(w->space->arena, node);
  pn_position folded = pn_any_position(w->space, dims, w->next_fold_variable);
  w->next_fold_variable += dims.count;
  double copies = w->copies;
  w->copies *= (double)pn_ints_product(dims);
  read_folded(w, node, position, folded);
  w->copies = copies;
}

static void read_mapped(walk *w, const pn_node *node, int operand, pn_position position) {
  pn_operand_use use = pn_map_operand(w->space, node, operand, position);
  if (!use.never) read_value(w, node->operands.at[operand], use.position);
  PN_EACH (bound, use.bounds) charge(w, node->results.at[0], &bound->index, 1, 2);
}

static void read_definition(walk *w, const pn_value *value, pn_position position) {
  const pn_node *node = value->node;
  if (pn_has_trait(node->op, PN_ELEMENTWISE)) {
    PN_EACH (operand, node->operands) read_value(w, *operand, position);
    charge(w, value, position, pn_rank(value),
           pn_op_instructions(w->lowering->planner->target, node));
    return;
  }
  switch (node->op) {
  case PN_OP_BARRIER: read_value(w, node->operands.at[value->position], position); break;
  case PN_OP_REDUCE: read_small_reduce(w, node, position); break;
  case PN_OP_GATHER:
  case PN_OP_DYNAMIC_SLICE:
    read_value(w, node->operands.at[0], read_starts(w, node, position));
    break;
  case PN_OP_PAD:
    read_mapped(w, node, 0, position);
    read_value(w, node->operands.at[1], NULL);
    break;
  default:
    for (int i = 0; i < node->operands.count; i++) read_mapped(w, node, i, position);
  }
}

static void read_value(walk *w, const pn_value *value, pn_position position) {
  if (!first_visit(w, value, position)) return;
  pn_tensor *tensor = w->lowering->scope->tensors[value->id];
  if (tensor) {
    touch(w, tensor, position, value->type.dims, false);
  } else {
    read_definition(w, value, position);
  }
}

static pn_position set_domain(walk *w, pn_ints dims) {
  w->task->dims = dims;
  return pn_any_position(w->space, dims, 0);
}

void pn_describe_map(pn_lowering *lowering, pn_task *task, pn_tensor *output) {
  walk w = begin_walk(lowering, task);
  pn_position position = set_domain(&w, task->value->type.dims);
  touch(&w, output, position, task->dims, true);
  if (task->defines_value) {
    read_definition(&w, task->value, position);
  } else {
    read_value(&w, task->value, position);
  }
}

void pn_describe_piece(pn_lowering *lowering, pn_task *task, int operand, int64_t offset) {
  walk w = begin_walk(lowering, task);
  const pn_value *whole = task->node->results.at[0];
  task->value = task->node->operands.at[operand];
  task->disjoint = true;
  pn_position position = set_domain(&w, task->value->type.dims);
  const pn_index **shifted =
      PN_COPY_ARRAY(w.space->arena, const pn_index *, position, pn_rank(whole));
  int64_t along = task->node->attributes.dimension;
  shifted[along] = pn_index_affine(w.space, position[along], 1, offset);
  touch(&w, lowering->scope->tensors[whole->id], shifted, whole->type.dims, true);
  read_value(&w, task->value, position);
}

void pn_describe_reduce(pn_lowering *lowering, pn_task *task) {
  walk w = begin_walk(lowering, task);
  const pn_node *node = task->node;
  pn_ints kept = node->results.at[0]->type.dims, folded = pn_reduced_dims(w.space->arena, node);
  pn_position position = set_domain(&w, pn_ints_joined(w.space->arena, kept, folded));
  task->folded = pn_ints_product(folded);
  PN_EACH (result, node->results) {
    touch(&w, lowering->scope->tensors[(*result)->id], position, kept, true);
  }
  read_folded(&w, node, position, position + kept.count);
}

void pn_describe_update(pn_lowering *lowering, pn_task *task) {
  walk w = begin_walk(lowering, task);
  const pn_node *node = task->node;
  int count = node->results.count;
  pn_position position = set_domain(&w, pn_windowed_array(node)->type.dims);
  for (int i = 0; i < count; i++) {
    pn_add_access(lowering->planner, task, lowering->scope->tensors[node->results.at[i]->id], NULL,
                  true);
  }
  pn_position updated = read_starts(&w, node, position);
  const pn_index *index = pn_linearize(w.space, updated, node->results.at[0]->type.dims);
  for (int i = 0; i < count; i++) {
    task->accesses.at[i].index = index;
    read_value(&w, node->operands.at[node->op == PN_OP_SCATTER ? count + 1 + i : 1], position);
  }
}

void pn_describe_reads(pn_lowering *lowering, pn_task *task, pn_values values) {
  walk w = begin_walk(lowering, task);
  PN_EACH (value, values) read_value(&w, *value, pn_any_position(w.space, (*value)->type.dims, 0));
}
