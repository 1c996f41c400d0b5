// Computes one element of a value by pulling the elements that it needs through indexing maps.
// Each value is emitted once for each position, however many tasks and paths ask for it.
#include "base/numbers.h"
#include "codegen/elementwise.h"
#include "codegen/fused/state.h"

typedef struct {
  pn_emitter *emitter;
  const pn_scope *scope;
} source;

static pn_element operand_at(source s, const pn_node *node, int operand, pn_position position) {
  return pn_emit_value(s.emitter, s.scope, node->operands.at[operand], position);
}

// A product that nothing else sees can go unrounded into a sum.
static const pn_node *fusable_product(source s, const pn_value *value) {
  bool wide = value->type.dtype == PN_F32 || value->type.dtype == PN_F64;
  if (!wide || s.scope->uses[value->id] != 1 || s.scope->tensors[value->id]) return NULL;
  const pn_node *product = pn_defined_by(value, PN_OP_MULTIPLY);
  return product && !product->attributes.shared ? product : NULL;
}

static pn_element emit_multiply_add(source s, const pn_node *product, pn_position position,
                                    pn_element addend, bool negate_product, bool negate_addend) {
  pn_element a = operand_at(s, product, 0, position), b = operand_at(s, product, 1, position);
  pn_kernel_builder *k = s.emitter->k;
  if (negate_addend) addend.re = pn_k_unary(k, PN_K_NEG, addend.re);
  if (negate_product) a.re = pn_k_unary(k, PN_K_NEG, a.re);
  return (pn_element){a.dtype, pn_k_fma(k, a.re, b.re, addend.re), 0};
}

static pn_element emit_elementwise(source s, const pn_node *node, pn_position position) {
  bool subtracts = node->op == PN_OP_SUBTRACT;
  for (int side = 1; side >= 0 && (subtracts || node->op == PN_OP_ADD); side--) {
    const pn_node *product = fusable_product(s, node->operands.at[side]);
    if (!product) continue;
    return emit_multiply_add(s, product, position, operand_at(s, node, !side, position),
                             subtracts && side, subtracts && !side);
  }
  pn_element operands[3] = {0};
  for (int i = 0; i < node->operands.count; i++) operands[i] = operand_at(s, node, i, position);
  if (node->op == PN_OP_SELECT)
    return pn_element_select_exactly(s.emitter->k, operands[0].re, operands[1], operands[2]);
  return pn_emit_elementwise(s.emitter->k, node->op, &node->attributes,
                             node->results.at[0]->type.dtype, operands);
}

void pn_emit_fold(pn_emitter *emitter, const pn_scope *scope, const pn_node *reduce,
                  pn_position position, pn_element *accumulators) {
  source s = {emitter, scope};
  int width = reduce->results.count;
  const pn_node *product = fusable_product(s, reduce->operands.at[0]);
  if (product && width == 1 && pn_region_op(reduce->regions.at[0]) == PN_OP_ADD) {
    *accumulators = emit_multiply_add(s, product, position, *accumulators, false, false);
    return;
  }
  pn_element *arguments = PN_NEW_ARRAY(emitter->arena, pn_element, 2 * (size_t)width);
  for (int i = 0; i < width; i++) {
    arguments[i] = accumulators[i];
    arguments[width + i] = operand_at(s, reduce, i, position);
  }
  pn_emit_region(emitter->k, reduce->regions.at[0], arguments, accumulators);
}

static pn_element emit_small_reduce(source s, const pn_node *node, pn_position position) {
  pn_index_space *space = s.emitter->space;
  pn_ints dims = pn_reduced_dims(space->arena, node);
  pn_element total = operand_at(s, node, 1, position);
  for (int64_t i = 0; i < pn_ints_product(dims); i++) {
    pn_position folded = pn_delinearize(space, pn_index_constant(space, i), dims);
    pn_emit_fold(s.emitter, s.scope, node, pn_map_reduced(space, node, position, folded), &total);
  }
  return total;
}

// An operand of a pad or concatenate where it applies, and `otherwise` elsewhere.
static pn_element overlay(source s, const pn_node *node, int operand, pn_position position,
                          pn_element otherwise) {
  pn_operand_use use = pn_map_operand(s.emitter->space, node, operand, position);
  if (use.never) return otherwise;
  pn_element x = operand_at(s, node, operand, use.position);
  if (!otherwise.re || !use.bounds.count) return x;
  pn_reg applies = 0;
  PN_EACH (bound, use.bounds)
    applies = pn_both(s.emitter, applies, pn_emit_bound(s.emitter, *bound));
  return applies ? pn_element_select_exactly(s.emitter->k, applies, x, otherwise) : x;
}

static const pn_index *emit_start(source s, const pn_start *start, pn_reg *inside) {
  pn_kernel_builder *k = s.emitter->k;
  if (start->choices == 1 && !inside) return pn_index_constant(s.emitter->space, 0);
  pn_element given = pn_emit_value(s.emitter, s.scope, start->source, start->position);
  pn_reg x = given.re;
  if (start->choices > INT32_MAX)
    x = pn_k_convert(k, x, pn_is_signed(given.dtype) ? PN_S64 : PN_U64);
  pn_reg kept = pn_is_signed(given.dtype) ? pn_k_binary_int(k, PN_K_MAX, x, 0) : x;
  kept = pn_k_binary_int(k, PN_K_MIN, kept, start->choices - 1);
  if (inside) *inside = pn_both(s.emitter, *inside, pn_k_binary(k, PN_K_EQ, kept, x));
  return pn_register_index(s.emitter, kept, start->choices);
}

pn_position pn_emit_window(pn_emitter *emitter, const pn_scope *scope, const pn_node *node,
                           pn_position windowed, pn_reg *inside) {
  pn_starts starts = pn_map_starts(emitter->space, node, windowed);
  const pn_index **values = PN_NEW_ARRAY(emitter->arena, const pn_index *, starts.count);
  for (int i = 0; i < starts.count; i++) {
    values[i] = emit_start((source){emitter, scope}, &starts.at[i], inside);
  }
  return pn_map_window(emitter->space, node, windowed, starts, values);
}

static pn_element emit_iota(pn_emitter *emitter, const pn_index *index, pn_dtype dtype) {
  pn_reg x = pn_emit_index(emitter, index);
  if (index->max <= INT32_MAX) x = pn_k_convert(emitter->k, x, PN_S32);
  return pn_element_convert(emitter->k, (pn_element){pn_k_type(emitter->k, x), x, 0}, dtype);
}

pn_element pn_emit_definition(pn_emitter *emitter, const pn_scope *scope, const pn_value *value,
                              pn_position position) {
  source s = {emitter, scope};
  const pn_node *node = value->node;
  pn_dtype dtype = value->type.dtype;
  if (pn_has_trait(node->op, PN_ELEMENTWISE)) return emit_elementwise(s, node, position);
  switch (node->op) {
  case PN_OP_CONSTANT:
    return pn_element_constant(emitter->k, dtype, node->attributes.constant.data);
  case PN_OP_UNDEFINED: return pn_element_zero(emitter->k, dtype);
  case PN_OP_IOTA: return emit_iota(emitter, position[node->attributes.dimension], dtype);
  case PN_OP_BARRIER: return operand_at(s, node, value->position, position);
  case PN_OP_REDUCE: return emit_small_reduce(s, node, position);
  case PN_OP_GATHER:
  case PN_OP_DYNAMIC_SLICE:
    return operand_at(s, node, 0, pn_emit_window(emitter, scope, node, position, NULL));
  case PN_OP_PAD: return overlay(s, node, 0, position, operand_at(s, node, 1, position));
  default: break;
  }
  // The rest only move elements, from whichever operand has this one.
  pn_element x = {0};
  for (int i = node->operands.count - 1; i >= 0; i--) x = overlay(s, node, i, position, x);
  return x;
}

pn_element pn_emit_value(pn_emitter *emitter, const pn_scope *scope, const pn_value *value,
                         pn_position position) {
  int key[3 + PN_MAX_RANK] = {(int)(intptr_t)scope, (int)((intptr_t)scope >> 32), value->id};
  for (int d = 0; d < pn_rank(value); d++) key[3 + d] = position[d]->id;
  void **slot =
      pn_map_slot(emitter->arena, &emitter->values, key, (3 + pn_rank(value)) * sizeof *key);
  if (!*slot) *slot = PN_NEW(emitter->arena, pn_element);
  pn_element *x = *slot;
  if (pn_element_in_scope(emitter, *x)) return *x;
  pn_tensor *tensor = scope->tensors[value->id];
  if (!tensor) return *x = pn_emit_definition(emitter, scope, value, position);
  return *x = pn_read_tensor(emitter, tensor,
                             pn_linearize(emitter->space, position, value->type.dims));
}

pn_element pn_emit_mapped(pn_emitter *emitter, const pn_task *task, pn_position position) {
  return (task->defines_value ? pn_emit_definition : pn_emit_value)(emitter, task->scope,
                                                                    task->value, position);
}
