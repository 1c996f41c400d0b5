// Arithmetic, rewritten into the few forms that the printers and the interpreter know.
#include "kernel/builder/builder.h"

static pn_reg compute(pn_kernel_builder *k, int op, pn_dtype type, pn_reg a, pn_reg b) {
  return pn_k_compute(k, (pn_instruction){.op = (uint8_t)op, .type = type, .in = {a, b}});
}

pn_reg pn_k_unary(pn_kernel_builder *k, pn_kernel_op op, pn_reg x) {
  pn_dtype type = pn_k_type(k, x);
  if (op == PN_K_NOT) return compute(k, PN_K_XOR, type, x, pn_k_int(k, type, -1));
  if (pn_is_integer(type) && (op == PN_K_NEG || op == PN_K_ABS)) {
    if (op == PN_K_ABS && pn_is_unsigned(type)) return x;
    pn_reg negated = compute(k, PN_K_SUB, type, pn_k_int(k, type, 0), x);
    return op == PN_K_NEG ? negated : compute(k, PN_K_MAX, type, x, negated);
  }
  return compute(k, op, type, x, 0);
}

static pn_reg compare_booleans(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, pn_reg b) {
  if (op == PN_K_NE) return compute(k, PN_K_XOR, PN_PRED, a, b);
  int joiner = op == PN_K_EQ ? PN_K_XOR : op == PN_K_LT ? PN_K_AND : PN_K_OR;
  return compute(k, joiner, PN_PRED, pn_k_unary(k, PN_K_NOT, a), b);
}

pn_reg pn_k_binary(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, pn_reg b) {
  pn_dtype type = pn_k_type(k, a);
  switch (op) {
  case PN_K_GT: return pn_k_binary(k, PN_K_LT, b, a);
  case PN_K_GE: return pn_k_binary(k, PN_K_LE, b, a);
  case PN_K_EQ:
  case PN_K_NE:
  case PN_K_LT:
  case PN_K_LE:
    return type == PN_PRED ? compare_booleans(k, op, a, b) : compute(k, op, PN_PRED, a, b);
  case PN_K_MIN: return compute(k, type == PN_PRED ? PN_K_AND : op, type, a, b);
  case PN_K_MAX: return compute(k, type == PN_PRED ? PN_K_OR : op, type, a, b);
  case PN_K_SHL:
  case PN_K_SHR: return compute(k, op, type, a, pn_k_convert(k, b, type));
  default: return compute(k, op, type, a, b);
  }
}

pn_reg pn_k_binary_int(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, int64_t b) {
  return pn_k_binary(k, op, a, pn_k_int(k, pn_k_type(k, a), b));
}

pn_reg pn_k_fma(pn_kernel_builder *k, pn_reg a, pn_reg b, pn_reg c) {
  return pn_k_compute(k,
                      (pn_instruction){.op = PN_I_FMA, .type = pn_k_type(k, a), .in = {a, b, c}});
}

pn_reg pn_k_select(pn_kernel_builder *k, pn_reg condition, pn_reg yes, pn_reg no) {
  pn_dtype type = pn_k_type(k, yes);
  if (type != PN_PRED) {
    return pn_k_compute(
        k, (pn_instruction){.op = PN_I_SELECT, .type = type, .in = {condition, yes, no}});
  }
  pn_reg taken = compute(k, PN_K_AND, type, condition, yes);
  pn_reg otherwise = compute(k, PN_K_AND, type, pn_k_unary(k, PN_K_NOT, condition), no);
  return compute(k, PN_K_OR, type, taken, otherwise);
}

pn_reg pn_k_convert(pn_kernel_builder *k, pn_reg x, pn_dtype type) {
  pn_dtype from = pn_k_type(k, x);
  if (from == type) return x;
  if (type == PN_PRED) return pn_k_binary_int(k, PN_K_NE, x, 0);
  if (from == PN_PRED) {
    pn_reg one = pn_k_int(k, type, 1);
    return pn_k_select(k, x, one, pn_k_int(k, type, 0));
  }
  bool same_bits =
      pn_is_integer(from) && pn_is_integer(type) && pn_is_wide(from) == pn_is_wide(type);
  return compute(k, same_bits ? PN_I_BITCAST : PN_I_CONVERT, type, x, 0);
}

pn_reg pn_k_bitcast(pn_kernel_builder *k, pn_reg x, pn_dtype type) {
  return pn_k_type(k, x) == type ? x : compute(k, PN_I_BITCAST, type, x, 0);
}

// For targets without the instruction. It has no branches, and rounds to nearest, ties to even.
static pn_reg round_to_bf16(pn_kernel_builder *k, pn_reg x) {
  pn_reg bits = pn_k_bitcast(k, x, PN_U32);
  pn_reg odd = pn_k_binary_int(k, PN_K_AND, pn_k_binary_int(k, PN_K_SHR, bits, 16), 1);
  pn_reg nudged = pn_k_binary(k, PN_K_ADD, pn_k_binary_int(k, PN_K_ADD, bits, 0x7fff), odd);
  pn_reg rounded = pn_k_binary_int(k, PN_K_SHR, nudged, 16);
  pn_reg is_nan = pn_k_binary(k, PN_K_NE, x, x);
  return pn_k_select(k, is_nan, pn_k_int(k, PN_U32, PN_HALF_NAN), rounded);
}

pn_reg pn_k_pack_halves(pn_kernel_builder *k, pn_dtype half, pn_reg low, pn_reg high) {
  pn_instruction pack = {
      .op = PN_I_PACK_HALVES, .type = PN_U32, .variant = half, .in = {low, high}};
  if (half == PN_F16 || pn_k_has_ampere(k)) return pn_k_compute(k, pack);
  pn_listing_check(&k->listing, &pack);
  pn_reg upper = pn_k_binary_int(k, PN_K_SHL, round_to_bf16(k, high), 16);
  return pn_k_binary(k, PN_K_OR, round_to_bf16(k, low), upper);
}

pn_reg pn_k_unpack_f16(pn_kernel_builder *k, pn_reg bits) {
  return compute(k, PN_I_UNPACK_F16, PN_F32, bits, 0);
}
