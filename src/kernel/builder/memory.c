// Instructions that touch memory.
#include "kernel/builder/builder.h"

// Moves the index's constant part to the offset, so that neighbouring accesses share an address.
// Taking a positive constant out of an S32 cannot make the rest overflow, unless the index is far
// below zero.
static pn_address split_constant(const pn_kernel_builder *k, pn_address at) {
  pn_instruction index = pn_k_definition(k, at.index);
  bool is_sum = index.op == PN_K_ADD;
  uint64_t bits;
  if (!pn_is_integer(index.type) || !pn_k_is_constant(k, is_sum ? index.in[1] : at.index, &bits))
    return at;
  if (is_sum && !pn_is_wide(index.type) && (index.type == PN_U32 || bits >= 1 << 30)) return at;
  uint64_t step = (uint64_t)pn_decode_integer(index.type, bits) * (uint64_t)at.scale;
  at.offset = (int64_t)((uint64_t)at.offset + step);
  at.index = is_sum ? index.in[0] : 0;
  return at;
}

// An instruction whose first operand and `value` are the address.
static pn_instruction access_at(pn_kernel_builder *k, uint8_t op, pn_dtype type, pn_address at) {
  at = split_constant(k, at);
  pn_reg address = pn_k_emit(k, (pn_instruction){.op = PN_I_ADDRESS,
                                                 .type = PN_S64,
                                                 .in = {at.array.id, at.index},
                                                 .value = at.index ? at.scale : 0});
  return (pn_instruction){.op = op, .type = type, .in = {address}, .value = at.offset};
}

static void emit_load(pn_kernel_builder *k, pn_instruction load, int variant, int count,
                      pn_reg *out) {
  load.variant = (uint8_t)variant;
  load.count = (uint8_t)count;
  pn_reg first = pn_k_emit(k, load);
  for (int i = 0; i < count; i++) out[i] = first + (pn_reg)i;
}

void pn_k_load(pn_kernel_builder *k, pn_address from, pn_dtype type, int count, pn_reg *out) {
  emit_load(k, access_at(k, PN_I_LOAD, pn_item_register(type), from), type, count, out);
}

void pn_k_load_matrices(pn_kernel_builder *k, pn_address row, bool transposed, pn_reg out[4]) {
  emit_load(k, access_at(k, PN_I_LOAD_MATRICES, PN_U32, row), transposed, 4, out);
}

static void emit_store(pn_kernel_builder *k, uint8_t op, pn_address to, pn_dtype type, int count,
                       const pn_reg *items, pn_reg guard) {
  uint64_t holds = 0;
  if (pn_k_is_constant(k, guard, &holds) && !holds) return;
  pn_instruction store = access_at(k, op, pn_item_register(type), to);
  store.variant = type;
  store.count = (uint8_t)count;
  store.in[1] = pn_k_group(k, items, count);
  store.in[2] = holds ? 0 : guard;
  pn_k_emit(k, store);
}

void pn_k_store(pn_kernel_builder *k, pn_address to, pn_dtype type, int count, const pn_reg *items,
                pn_reg guard) {
  // Truncating is the same for either sign, so a narrow item takes either register type.
  bool is_narrow = pn_dtype_bytes(type) < 4 && count == 1;
  pn_reg narrow = is_narrow ? pn_k_bitcast(k, items[0], pn_item_register(type)) : 0;
  emit_store(k, PN_I_STORE, to, type, count, is_narrow ? &narrow : items, guard);
}

bool pn_k_accumulates_halves(const pn_kernel_builder *k) { return pn_k_has_hopper(k); }

void pn_k_accumulate(pn_kernel_builder *k, pn_address to, pn_dtype type, int count,
                     const pn_reg *items, pn_reg guard) {
  bool halves = pn_dtypes[type].bits == 16;
  bool in_vectors = pn_k_has_hopper(k) && pn_k_definition(k, to.array.id).op == PN_I_BUFFER;
  if (in_vectors && (halves || (type == PN_F32 && count > 1))) {
    emit_store(k, PN_I_ACCUMULATE, to, type, count, items, guard);
    return;
  }
  if (halves) {
    for (int i = 0; i < count; i++, to.offset += pn_dtype_bytes(PN_U32))
      emit_store(k, PN_I_ACCUMULATE, to, type, 1, &items[i], guard);
    return;
  }
  if (guard) pn_k_if(k, guard);
  for (int i = 0; i < count; i++, to.offset += pn_dtype_bytes(type))
    pn_k_atomic(k, PN_ATOMIC_ADD, to, items[i]);
  if (guard) pn_k_end(k);
}

pn_reg pn_k_atomic(pn_kernel_builder *k, pn_atomic_op op, pn_address at, pn_reg x) {
  pn_instruction atomic = access_at(k, PN_I_ATOMIC, pn_k_type(k, x), at);
  atomic.variant = op;
  atomic.in[1] = x;
  return pn_k_emit(k, atomic);
}

pn_reg pn_k_compare_and_swap(pn_kernel_builder *k, pn_address at, pn_reg expected, pn_reg x) {
  pn_instruction swap = access_at(k, PN_I_COMPARE_AND_SWAP, pn_k_type(k, x), at);
  swap.in[1] = expected;
  swap.in[2] = x;
  return pn_k_emit(k, swap);
}

static void copy_now(pn_kernel_builder *k, pn_address to, pn_address from, pn_reg guard) {
  pn_reg zero = pn_k_int(k, PN_U32, 0), items[4];
  if (guard) pn_k_if(k, guard);
  pn_k_load(k, from, PN_U32, 4, items);
  pn_k_store(k, to, PN_U32, 4, items, 0);
  if (!guard) return;
  pn_k_else(k);
  pn_k_store(k, to, PN_U32, 4, (pn_reg[]){zero, zero, zero, zero}, 0);
  pn_k_end(k);
}

void pn_k_copy_async(pn_kernel_builder *k, pn_address to, pn_address from, pn_reg guard) {
  if (!pn_k_has_ampere(k)) {
    copy_now(k, to, from, guard);
    return;
  }
  uint64_t holds = 0;
  pn_instruction copy = access_at(k, PN_I_COPY_ASYNC, PN_PRED, from);
  pn_instruction destination = access_at(k, PN_I_COPY_ASYNC, PN_PRED, to);
  copy.in[1] = destination.in[0];
  copy.place = (int32_t)destination.value;
  copy.in[2] = pn_k_is_constant(k, guard, &holds) && holds ? 0 : guard;
  pn_k_emit(k, copy);
}

void pn_k_commit_copies(pn_kernel_builder *k) {
  if (pn_k_has_ampere(k)) pn_k_emit(k, (pn_instruction){.op = PN_I_COMMIT_COPIES});
}

void pn_k_wait_copies(pn_kernel_builder *k, int pending) {
  if (pn_k_has_ampere(k)) pn_k_emit(k, (pn_instruction){.op = PN_I_WAIT_COPIES, .value = pending});
}
