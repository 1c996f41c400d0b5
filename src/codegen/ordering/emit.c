// The way in for sorts, top-k and scans, which takes each to the method that its plan names.
#include "codegen/commands.h"
#include "codegen/ordering/scan.h"
#include "codegen/ordering/sort.h"

static pn_sort describe_records(pn_ordering *ordering) {
  const pn_node *node = ordering->task->node;
  int *column_of = PN_NEW_ARRAY(ordering->arena, int, node->operands.count);
  pn_sort sort = {ordering, .column_of = column_of, .key = pn_sort_key_of(node),
                  .lines = pn_lines_of(node)};
  for (int i = 0; i < node->operands.count; i++) {
    column_of[i] = pn_is_compared(node, i) ? sort.columns.count : -1;
    if (column_of[i] >= 0)
      PN_PUSH(ordering->arena, &sort.columns, node->operands.at[i]->type.dtype);
  }
  if (pn_carries_position(node)) {
    PN_PUSH(ordering->arena, &sort.columns, pn_position_type(sort.lines.length));
  }
  return sort;
}

// Or top-k.
static void emit_sort(pn_ordering *ordering) {
  const pn_node *node = ordering->task->node;
  pn_sort sort = describe_records(ordering);
  pn_sort_plan plan;
  if (node->op == PN_OP_TOP_K && !sort.key.bits) {
    pn_raise_at(ordering->arena, node, PN_INVALID_ARGUMENT, "complex numbers have no order");
  }
  if (ordering->any_size) {
    plan = pn_plan_general_sort(ordering->target, node);
  } else if (node->op == PN_OP_TOP_K) {
    pn_top_k_plan top_k = pn_plan_top_k(ordering->target, node);
    if (top_k.inserting_lines) {
      pn_top_k_by_insertion(&sort, &top_k);
      return;
    }
    for (int round = 0; round < top_k.rounds; round++) pn_thin_out(&sort, &top_k);
    plan = top_k.sort;
  } else {
    plan = pn_plan_sort(ordering->target, node);
  }
  switch (plan.method) {
  case PN_SORT_BY_MERGING: pn_sort_by_merging(&sort, &plan); break;
  case PN_SORT_BY_DIGITS: pn_sort_by_digits(&sort, &plan); break;
  case PN_SORT_BY_COUNTING: pn_sort_by_counting(&sort, &plan); break;
  }
}

void pn_emit_ordering(pn_codegen *codegen, const pn_task *task, bool whole_program) {
  if (!pn_element_count(task->node->results.at[0]->type)) return;
  pn_ordering ordering = {
      codegen, codegen->scratch, codegen->target, task,
      .any_size = whole_program && pn_suits_any_size(codegen->target, task->node)};
  (task->node->op == PN_OP_SCAN ? pn_emit_scan : emit_sort)(&ordering);
}
