// Dynamic updates and scatters, in place.
#include "base/numbers.h"
#include "codegen/elementwise.h"
#include "codegen/fused/state.h"

// The atomic that does all that a combiner does, if there is one.
static bool find_atomic(const pn_kernel_builder *k, pn_op op, pn_dtype dtype,
                        pn_atomic_op *atomic) {
  bool adds_halves = op == PN_OP_ADD && pn_is_half(dtype) && pn_k_accumulates_halves(k);
  if (pn_dtypes[pn_real_dtype(dtype)].bits < 32 && !adds_halves) return false;
  switch (op) {
  case PN_OP_ADD: *atomic = PN_ATOMIC_ADD; return true;
  case PN_OP_MINIMUM: *atomic = PN_ATOMIC_MIN; break;
  case PN_OP_MAXIMUM: *atomic = PN_ATOMIC_MAX; break;
  case PN_OP_AND: *atomic = PN_ATOMIC_AND; break;
  case PN_OP_OR: *atomic = PN_ATOMIC_OR; break;
  case PN_OP_XOR: *atomic = PN_ATOMIC_XOR; break;
  default: return false;
  }
  return pn_is_integer(dtype);
}

// Retries on the word that holds the element until no other thread has changed that word. It
// compares bits, so a NaN cannot keep it going.
static void swap_until_done(pn_emitter *emitter, const pn_graph *combiner, pn_place place,
                            pn_element update) {
  pn_kernel_builder *k = emitter->k;
  int bytes = pn_dtype_bytes(update.dtype), per_word = (int)pn_max(1, 4 / bytes);
  pn_dtype type = bytes == 8 ? PN_U64 : PN_U32;
  pn_address word = pn_element_address(emitter, place.array, type,
                                       pn_index_div(emitter->space, place.index, per_word));
  const pn_index *lane = pn_index_mod(emitter->space, place.index, per_word);
  pn_reg shift =
      pn_emit_index(emitter, pn_index_affine(emitter->space, lane, 8 * (int64_t)bytes, 0));
  pn_reg mask = pn_k_binary(k, PN_K_SHL, pn_k_bits(k, type, UINT64_MAX >> (64 - 8 * bytes)), shift);

  pn_reg expected;
  pn_k_load(k, word, type, 1, &expected);
  pn_variable seen = pn_k_variable_from(k, expected);
  pn_k_loop(k);
  expected = pn_k_get(k, seen);
  pn_reg old_bits = pn_k_binary(k, PN_K_SHR, pn_k_binary(k, PN_K_AND, expected, mask), shift);
  pn_element arguments[] = {pn_element_from_bits(k, update.dtype, old_bits), update}, combined;
  pn_emit_region(k, combiner, arguments, &combined);
  pn_reg others = pn_k_binary(k, PN_K_AND, expected, pn_k_unary(k, PN_K_NOT, mask));
  pn_reg new_bits = pn_k_binary(k, PN_K_SHL, pn_element_to_bits(k, combined), shift);
  pn_reg wanted = pn_k_binary(k, PN_K_OR, others, new_bits);
  pn_k_break_if(k, pn_k_binary(k, PN_K_EQ, wanted, expected)); // As most updates of a maximum do.
  pn_reg found = pn_k_compare_and_swap(k, word, expected, wanted);
  pn_k_set(k, seen, found);
  pn_k_break_if(k, pn_k_binary(k, PN_K_EQ, found, expected));
  pn_k_end(k);
}

static void update_atomically(pn_emitter *emitter, const pn_graph *combiner, pn_place place,
                              pn_element update) {
  pn_kernel_builder *k = emitter->k;
  pn_atomic_op atomic;
  bool native = find_atomic(k, pn_region_op(combiner), update.dtype, &atomic);
  if (native && atomic == PN_ATOMIC_ADD && !update.im) {
    pn_add_atomically(emitter, place, update);
    return;
  }
  if (place.guard) pn_k_if(k, place.guard);
  if (native) {
    pn_address at = pn_element_address(emitter, place.array, update.dtype, place.index);
    pn_k_atomic(k, atomic, at, update.re);
    at.offset += pn_dtype_bytes(update.dtype) / 2;
    if (update.im) pn_k_atomic(k, atomic, at, update.im);
  } else {
    swap_until_done(emitter, combiner, place, update);
  }
  if (place.guard) pn_k_end(k);
}

void pn_emit_update(pn_emitter *emitter, const pn_placed_task *placed) {
  const pn_task *task = placed->task;
  const pn_node *node = task->node;
  int count = node->results.count;
  bool scatters = node->op == PN_OP_SCATTER;
  pn_position windowed = pn_domain_position(emitter, placed);
  pn_reg inside = 0;
  pn_position position =
      pn_emit_window(emitter, task->scope, node, windowed, scatters ? &inside : NULL);
  const pn_index *index = pn_linearize(emitter->space, position, node->results.at[0]->type.dims);

  pn_element *arguments = PN_NEW_ARRAY(emitter->arena, pn_element, 2 * (size_t)count);
  pn_element *updates = arguments + count;
  for (int i = 0; i < count; i++) {
    updates[i] = pn_emit_value(emitter, task->scope,
                               node->operands.at[scatters ? count + 1 + i : 1], windowed);
  }
  pn_update_mode mode = pn_update_mode_of(node, emitter->target);
  if (mode == PN_UPDATE_ATOMICALLY) {
    pn_place place = pn_place_in_memory(emitter, placed, pn_task_output(task, 0), index);
    place.guard = pn_both(emitter, place.guard, inside);
    update_atomically(emitter, node->regions.at[0], place, updates[0]);
    return;
  }
  if (mode != PN_UPDATE_OVERWRITES) {
    for (int i = 0; i < count; i++)
      arguments[i] = pn_read_tensor(emitter, pn_task_output(task, i), index);
    updates = PN_NEW_ARRAY(emitter->arena, pn_element, count);
    pn_emit_region(emitter->k, node->regions.at[0], arguments, updates);
  }
  for (int i = 0; i < count; i++)
    pn_write_tensor(emitter, placed, pn_task_output(task, i), index, updates[i], inside);
  if (mode == PN_UPDATE_IN_TURN) pn_flush_writes(emitter);
}
