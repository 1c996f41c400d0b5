// Turns a graph into tasks, in the order of its nodes.
#include "model/collective_time.h"
#include "plan/lowering/lowering.h"
#include "plan/matmul.h"
#include "plan/ordering.h"

// Past this, a small reduction is cheaper to compile as a loop than unrolled.
enum { MOST_UNROLLED_INSTRUCTIONS = 600 };

pn_lowering *pn_begin_lowering(pn_planner *planner, const pn_graph *graph, bool in_kernel,
                               pn_tasks *tasks) {
  pn_arena *arena = planner->arena;
  pn_scope *scope = PN_NEW(arena, pn_scope);
  *scope = (pn_scope){graph, PN_NEW_ARRAY(arena, pn_tensor *, graph->value_count),
                      pn_count_uses(arena, graph)};
  pn_lowering *lowering = PN_NEW(arena, pn_lowering);
  *lowering = (pn_lowering){planner, scope, tasks, .in_kernel = in_kernel};
  lowering->facts = PN_NEW_ARRAY(arena, struct pn_value_facts, graph->value_count);
  for (int id = 0; id < graph->value_count; id++) {
    lowering->facts[id].last_read = lowering->facts[id].second_read = -1;
  }
  return lowering;
}

void pn_bind(pn_lowering *lowering, const pn_value *value, pn_tensor *tensor, bool writable) {
  lowering->scope->tensors[value->id] = tensor;
  lowering->facts[value->id].writable = writable;
}

pn_task *pn_new_task(pn_lowering *lowering, pn_task_kind kind, const pn_node *node) {
  pn_task *task = PN_NEW(lowering->planner->arena, pn_task);
  *task = (pn_task){.kind = kind, .scope = lowering->scope, .node = node, .folded = 1};
  return task;
}

void pn_add_copy(pn_lowering *lowering, const pn_value *value, pn_tensor *to) {
  if (!pn_byte_size(value->type)) return;
  pn_task *task = pn_new_task(lowering, PN_TASK_MAP, value->node);
  task->value = value;
  pn_describe_map(lowering, task, to);
  pn_add_task(lowering->planner, lowering->tasks, task);
}

pn_tensor *pn_stored_tensor(const pn_lowering *lowering, const pn_value *value) {
  while (!lowering->scope->tensors[value->id]) value = pn_same_elements(value);
  return lowering->scope->tensors[value->id];
}

pn_tensor *pn_tensor_in_memory(pn_lowering *lowering, const pn_value *value) {
  pn_tensor *tensor = pn_stored_tensor(lowering, value);
  if (tensor->kind != PN_TENSOR_TRIP) return tensor;
  tensor = pn_new_tensor(lowering->planner, value->type);
  pn_add_copy(lowering, value, tensor);
  return tensor;
}

bool pn_can_take(const pn_lowering *lowering, const pn_value *value, const pn_node *node) {
  for (const pn_value *v = value; v && lowering->facts[v->id].second_read < node->id;
       v = pn_same_elements(v)) {
    const struct pn_value_facts *facts = &lowering->facts[v->id];
    if (facts->last_read != node->id) break;
    if (lowering->scope->tensors[v->id]) return facts->writable;
  }
  return false;
}

pn_tensor *pn_take_tensor(pn_lowering *lowering, const pn_value *value, const pn_node *node) {
  if (pn_can_take(lowering, value, node)) return pn_stored_tensor(lowering, value);
  pn_tensor *copy = pn_new_tensor(lowering->planner, value->type);
  if (!pn_defined_by(value, PN_OP_UNDEFINED)) pn_add_copy(lowering, value, copy);
  return copy;
}

static void add(pn_lowering *lowering, pn_task *task) {
  pn_add_task(lowering->planner, lowering->tasks, task);
}

static void take_operands(pn_lowering *lowering, const pn_node *node) {
  for (int i = 0; i < pn_taken_operands(node); i++) {
    pn_tensor *tensor = pn_take_tensor(lowering, node->operands.at[i], node);
    pn_bind(lowering, node->results.at[i], tensor, true);
  }
}

// A CPU has only the one memory.
static bool is_offloaded(const pn_lowering *lowering, const pn_value *value) {
  return pn_placement_of(value) == PN_ONTO_HOST && pn_is_gpu(lowering->planner->target);
}

// A loop that stacks offloaded values has the whole stack on the host, and writes straight to it.
static void offload_stack(const pn_lowering *lowering, const pn_node *update) {
  const pn_value *piece = update->operands.at[1];
  while (piece->node && pn_has_trait(piece->node->op, PN_REINDEXES))
    piece = piece->node->operands.at[0];
  if (!is_offloaded(lowering, piece)) return;
  pn_stored_tensor(lowering, piece)->offloaded = false;
  pn_stored_tensor(lowering, update->results.at[0])->offloaded = true;
}

static void lower_update(pn_lowering *lowering, const pn_node *node) {
  take_operands(lowering, node);
  if (node->op == PN_OP_DYNAMIC_UPDATE_SLICE) offload_stack(lowering, node);
  pn_task *task = pn_new_task(lowering, PN_TASK_UPDATE, node);
  pn_describe_update(lowering, task);
  add(lowering, task);
}

static void lower_reduce(pn_lowering *lowering, const pn_node *node) {
  pn_task *task = pn_new_task(lowering, PN_TASK_REDUCE, node);
  pn_describe_reduce(lowering, task);
  add(lowering, task);
}

static void lower_pieces(pn_lowering *lowering, const pn_node *node) {
  int64_t offset = 0;
  for (int i = 0; i < node->operands.count; i++) {
    pn_task *task = pn_new_task(lowering, PN_TASK_MAP, node);
    pn_describe_piece(lowering, task, i, offset);
    add(lowering, task);
    offset += pn_dim(node->operands.at[i], node->attributes.dimension);
  }
}

static void lower_value(pn_lowering *lowering, const pn_value *value) {
  pn_tensor *tensor = lowering->scope->tensors[value->id];
  if (!tensor || tensor->kind == PN_TENSOR_CONSTANT || !pn_tensor_bytes(tensor)) return;
  tensor->offloaded = is_offloaded(lowering, value);
  if (lowering->facts[value->id].in_pieces) {
    lower_pieces(lowering, value->node);
    return;
  }
  pn_task *task = pn_new_task(lowering, PN_TASK_MAP, value->node);
  task->value = value;
  task->defines_value = true;
  pn_describe_map(lowering, task, tensor);
  if (value->node->op == PN_OP_REDUCE && task->instructions > MOST_UNROLLED_INSTRUCTIONS) {
    lower_reduce(lowering, value->node);
  } else {
    add(lowering, task);
  }
}

// A task that is a step of its own, with its writes.
static pn_task *begin_step(pn_lowering *lowering, pn_task_kind kind, const pn_node *node) {
  pn_planner *planner = lowering->planner;
  take_operands(lowering, node);
  pn_task *task = pn_new_task(lowering, kind, node);
  PN_EACH (result, node->results) {
    pn_add_access(planner, task, lowering->scope->tensors[(*result)->id], NULL, true);
  }
  if (pn_has_trait(node->op, PN_EFFECTFUL))
    pn_add_access(planner, task, planner->effects, NULL, true);
  return task;
}

static void add_workspace(pn_planner *planner, pn_task *task, int64_t bytes) {
  task->workspace = pn_new_tensor(planner, (pn_type){PN_U8, PN_INTS(bytes)});
  pn_add_access(planner, task, task->workspace, NULL, true);
}

static void describe_ordering(pn_lowering *lowering, pn_task *task) {
  pn_ordering_cost cost = pn_cost_ordering(lowering->planner->target, task->node);
  add_workspace(lowering->planner, task, cost.workspace_bytes);
  task->seconds = cost.seconds;
  pn_describe_reads(lowering, task, task->node->operands);
}

// It gets its time once it is part of a chain.
static void describe_transform(pn_lowering *lowering, pn_task *task) {
  pn_describe_reads(lowering, task, task->node->operands);
}

static void lower_for_emitter(pn_lowering *lowering, const pn_node *node,
                              void (*describe)(pn_lowering *, pn_task *)) {
  pn_task *task = begin_step(lowering, PN_TASK_OWN_EMITTER, node);
  describe(lowering, task);
  add(lowering, task);
}

static void view_operands(pn_lowering *lowering, pn_task *task) {
  const pn_node *node = task->node;
  for (int i = 0; i < node->operands.count; i++) {
    pn_tensor *tensor = i < pn_taken_operands(node)
                            ? pn_stored_tensor(lowering, node->results.at[i])
                            : pn_tensor_in_memory(lowering, node->operands.at[i]);
    PN_PUSH(lowering->planner->arena, &task->operands, (pn_view){tensor, 0});
  }
}

// Ends a task that has its operands and its time.
static void add_call(pn_lowering *lowering, pn_task *task) {
  // A shorter call is done before the host could launch the next, so it has to be in a recording.
  const double brief_seconds = 30e-6;
  pn_planner *planner = lowering->planner;
  PN_EACH (operand, task->operands) pn_add_access(planner, task, operand->tensor, NULL, false);
  bool recordable = task->kind != PN_TASK_COLLECTIVE && pn_is_gpu(planner->target);
  if (recordable && planner->loop_depth && task->seconds < brief_seconds) {
    PN_EACH (access, task->accesses) access->tensor->stays_in_scratch = true;
  }
  add(lowering, task);
}

static void lower_routine(pn_lowering *lowering, const pn_node *node) {
  pn_task *task = begin_step(lowering, PN_TASK_ROUTINE, node);
  if (node->op == PN_OP_DOT) {
    pn_describe_library_product(lowering, task);
  } else {
    task->routine = node->attributes.routine;
    view_operands(lowering, task);
  }
  task->seconds = pn_routine_time(lowering->planner->target, task->routine);
  add_workspace(lowering->planner, task, task->routine->workspace_bytes);
  add_call(lowering, task);
}

// The handler is taken to be one kernel that streams its arrays.
static void lower_foreign_call(pn_lowering *lowering, const pn_node *node) {
  const pn_target *target = lowering->planner->target;
  pn_task *task = begin_step(lowering, PN_TASK_FOREIGN_CALL, node);
  view_operands(lowering, task);
  double bytes = 0;
  PN_EACH (operand, node->operands) bytes += (double)pn_byte_size((*operand)->type);
  PN_EACH (result, node->results) bytes += (double)pn_byte_size((*result)->type);
  task->seconds = target->launch_seconds + pn_streaming_time(target, bytes, 0);
  add_call(lowering, task);
}

// Collectives keep their order, in which other devices expect them, until overlap/ changes it.
static void lower_collective(pn_lowering *lowering, const pn_node *node) {
  pn_task *task = begin_step(lowering, PN_TASK_COLLECTIVE, node);
  view_operands(lowering, task);
  task->seconds = pn_estimate_collective(lowering->planner->target, node).seconds;
  add_call(lowering, task);
}

static void lower_transfer(pn_lowering *lowering, const pn_node *node) {
  pn_task *task = begin_step(lowering, PN_TASK_TRANSFER, node);
  if (node->op == PN_OP_SEND) {
    task->selector = pn_tensor_in_memory(lowering, node->operands.at[0]);
    pn_add_access(lowering->planner, task, task->selector, NULL, false);
  } else {
    task->selector = pn_stored_tensor(lowering, node->results.at[0]);
  }
  add(lowering, task);
}

static void lower_node(pn_lowering *lowering, const pn_node *node) {
  switch (node->op) {
  case PN_OP_DYNAMIC_UPDATE_SLICE:
  case PN_OP_SCATTER: lower_update(lowering, node); break;
  case PN_OP_SCAN:
  case PN_OP_SORT:
  case PN_OP_TOP_K: lower_for_emitter(lowering, node, describe_ordering); break;
  case PN_OP_ATTENTION: lower_for_emitter(lowering, node, pn_describe_attention); break;
  case PN_OP_DFT: lower_for_emitter(lowering, node, describe_transform); break;
  case PN_OP_DOT:
    if (pn_is_tiled_product(node)) {
      lower_for_emitter(lowering, node, pn_describe_tiled_product);
    } else {
      lower_routine(lowering, node);
    }
    break;
  case PN_OP_ROUTINE: lower_routine(lowering, node); break;
  case PN_OP_FOREIGN_CALL: lower_foreign_call(lowering, node); break;
  case PN_OP_COLLECTIVE: lower_collective(lowering, node); break;
  case PN_OP_WHILE:
  case PN_OP_REPEAT:
  case PN_OP_CASE: pn_lower_control_flow(lowering, node); break;
  case PN_OP_SEND:
  case PN_OP_RECV: lower_transfer(lowering, node); break;
  default:
    if (node->op == PN_OP_REDUCE && !pn_is_small_reduce(node)) {
      lower_reduce(lowering, node);
    } else {
      PN_EACH (result, node->results) lower_value(lowering, *result);
    }
  }
}

pn_tensor **pn_lower(pn_lowering *lowering, pn_values results, pn_tensor *const *destinations) {
  pn_planner *planner = lowering->planner;
  lowering->first_tensor = planner->tensor_count;
  pn_choose_stored_values(lowering, results);
  PN_EACH (node, lowering->scope->graph->nodes) {
    if (pn_is_needed(lowering, *node)) lower_node(lowering, *node);
  }
  pn_tensor **tensors = PN_NEW_ARRAY(planner->arena, pn_tensor *, results.count);
  pn_map claimed = {0};
  for (int i = 0; i < results.count; i++) {
    pn_tensor *tensor = tensors[i] = pn_stored_tensor(lowering, results.at[i]);
    if (destinations && tensor == destinations[i]) continue;
    void **claim = pn_tensor_slot(planner->arena, &claimed, tensor);
    if (*claim || tensor->id < lowering->first_tensor || tensor->kind != PN_TENSOR_TEMPORARY) {
      tensors[i] = pn_new_tensor(planner, results.at[i]->type);
      pn_add_copy(lowering, results.at[i], tensors[i]);
    }
    *claim = tensor;
  }
  return tensors;
}
