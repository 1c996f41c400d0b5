// Constant folding and identities. Each rule keeps every bit of a result, but for a NaN's payload.
//
// A rule returns the register to use, or none if it does not apply.
#include <math.h>

#include "base/numbers.h"
#include "kernel/builder/builder.h"
#include "kernel/evaluate.h"

static pn_reg fold(pn_kernel_builder *k, const pn_instruction *instruction) {
  // Only the chip knows its approximations, and a value must be the same wherever it is computed.
  if (instruction->op >= PN_K_FAST_EXP2 && instruction->op <= PN_K_FAST_RSQRT) return 0;
  uint64_t in[3] = {0}, result = 0;
  for (int i = 0; i < PN_COUNT_OF(in) && instruction->in[i]; i++) {
    if (!pn_k_is_constant(k, instruction->in[i], &in[i])) return 0;
  }
  // An F16 NaN keeps its bits only as the operand, where moves look for them (math/narrow.h).
  if (instruction->op == PN_I_UNPACK_F16 && isnan(pn_decode_float(PN_F16, in[0]))) return 0;
  pn_evaluate(instruction, pn_k_type(k, instruction->in[0]), 1, &result, &in[0], &in[1], &in[2]);
  return pn_k_bits(k, instruction->type, result);
}

static pn_reg integer_with_itself(pn_kernel_builder *k, const pn_instruction *instruction) {
  switch (instruction->op) {
  case PN_K_AND:
  case PN_K_OR:
  case PN_K_MIN:
  case PN_K_MAX: return instruction->in[0];
  case PN_K_SUB:
  case PN_K_XOR:
  case PN_K_NE:
  case PN_K_LT: return pn_k_int(k, instruction->type, 0);
  case PN_K_EQ:
  case PN_K_LE: return pn_k_int(k, PN_PRED, 1);
  default: return 0;
  }
}

static pn_reg integer_with_constant(pn_kernel_builder *k, const pn_instruction *instruction,
                                    uint64_t bits) {
  pn_dtype type = instruction->type;
  pn_reg x = instruction->in[0], constant = instruction->in[1];
  bool all_ones = bits == UINT64_MAX >> (64 - pn_dtypes[type].bits);
  bool one_bit = bits && !(bits & (bits - 1));
  switch (instruction->op) {
  case PN_K_ADD:
  case PN_K_XOR:
  case PN_K_SHL:
  case PN_K_SHR: return bits ? 0 : x;
  case PN_K_SUB: return pn_k_binary_int(k, PN_K_ADD, x, (int64_t)(0 - bits));
  case PN_K_AND: return !bits ? constant : all_ones ? x : 0;
  case PN_K_OR: return !bits ? x : all_ones ? constant : 0;
  case PN_K_MUL:
    return !bits ? constant : one_bit ? pn_k_binary_int(k, PN_K_SHL, x, __builtin_ctzll(bits)) : 0;
  case PN_K_DIV:
  case PN_K_REM: return pn_k_divide_by_constant(k, instruction->op, x, bits);
  default: return 0;
  }
}

// (x op a) op b -> x op (a op b), for constants a and b.
static pn_reg join_constants(pn_kernel_builder *k, const pn_instruction *instruction) {
  pn_instruction inner = pn_k_definition(k, instruction->in[0]);
  if (!pn_instruction_has(instruction, PN_I_ASSOCIATES) || inner.op != instruction->op) return 0;
  if (!pn_k_is_constant(k, inner.in[1], NULL)) return 0;
  return pn_k_binary(k, inner.op, inner.in[0],
                     pn_k_binary(k, inner.op, inner.in[1], instruction->in[1]));
}

// Against a known number, one comparison settles NaN and the sign of zero too. That is cheaper on
// chips that have no instruction for the whole rule.
static pn_reg extremum_by_select(pn_kernel_builder *k, const pn_instruction *instruction,
                                 double y) {
  if (isnan(y) || (instruction->type == PN_F32 && pn_k_has_ampere(k))) return 0;
  pn_reg x = instruction->in[0], bound = instruction->in[1];
  pn_kernel_op beyond = instruction->op == PN_K_MIN ? (signbit(y) ? PN_K_GE : PN_K_GT)
                                                    : (signbit(y) ? PN_K_LT : PN_K_LE);
  return pn_k_select(k, pn_k_binary(k, beyond, x, bound), bound, x);
}

static pn_reg float_with_constant(pn_kernel_builder *k, const pn_instruction *instruction,
                                  double y) {
  pn_reg x = instruction->in[0];
  int exponent;
  switch (instruction->op) {
  case PN_K_ADD: return y == 0 && signbit(y) ? x : 0; // Adding +0 would change -0.
  case PN_K_SUB: return y == 0 && !signbit(y) ? x : 0;
  case PN_K_MUL: return y == 1 ? x : 0;
  case PN_K_MIN:
  case PN_K_MAX: return extremum_by_select(k, instruction, y);
  case PN_K_DIV: // The reciprocal of a moderate power of two is exact.
    if (fabs(frexp(y, &exponent)) != 0.5 || exponent < -120 || exponent > 120) return 0;
    return pn_k_binary(k, PN_K_MUL, x, pn_k_float(k, instruction->type, 1 / y));
  default: return 0;
  }
}

static pn_reg simplify_binary(pn_kernel_builder *k, const pn_instruction *instruction) {
  pn_dtype type = pn_k_type(k, instruction->in[0]);
  uint64_t bits;
  if (!pn_k_is_constant(k, instruction->in[1], &bits)) {
    bool same = instruction->in[0] == instruction->in[1] && !pn_is_float(type);
    return same ? integer_with_itself(k, instruction) : 0;
  }
  if (pn_is_float(type)) return float_with_constant(k, instruction, pn_decode_float(type, bits));
  pn_reg simpler = integer_with_constant(k, instruction, bits);
  return simpler ? simpler : join_constants(k, instruction);
}

static pn_reg simplify_select(pn_kernel_builder *k, pn_reg condition, pn_reg yes, pn_reg no) {
  uint64_t holds;
  if (yes == no) return yes;
  if (pn_k_is_constant(k, condition, &holds)) return holds ? yes : no;
  pn_instruction test = pn_k_definition(k, condition);
  bool negated = test.op == PN_K_XOR && pn_k_is_constant(k, test.in[1], NULL);
  return negated ? pn_k_select(k, test.in[0], no, yes) : 0;
}

// Widening loses nothing, so narrowing again restores the value.
static pn_reg undo_widening(pn_kernel_builder *k, pn_dtype type, const pn_instruction *inner) {
  if (inner->op != PN_I_CONVERT || !pn_is_wide(inner->type)) return 0;
  bool restores = pn_k_type(k, inner->in[0]) == type && !pn_is_wide(type) &&
                  pn_is_float(type) == pn_is_float(inner->type);
  return restores ? inner->in[0] : 0;
}

static pn_reg simplify(pn_kernel_builder *k, const pn_instruction *instruction) {
  const pn_reg *in = instruction->in;
  pn_instruction inner = pn_k_definition(k, in[0]);
  switch (instruction->op) {
  case PN_K_NEG: return inner.op == PN_K_NEG ? inner.in[0] : 0;
  case PN_K_ABS: return inner.op == PN_K_ABS ? in[0] : 0;
  case PN_I_SELECT: return simplify_select(k, in[0], in[1], in[2]);
  case PN_I_CONVERT: return undo_widening(k, instruction->type, &inner);
  case PN_I_BITCAST:
    return inner.op == PN_I_BITCAST ? pn_k_bitcast(k, inner.in[0], instruction->type) : 0;
  default: return in[1] ? simplify_binary(k, instruction) : 0;
  }
}

// A constant goes second, and otherwise the later register does.
static void order_operands(const pn_kernel_builder *k, pn_reg in[2]) {
  pn_reg a = in[0], b = in[1];
  if (pn_k_is_constant(k, b, NULL) || (a < b && !pn_k_is_constant(k, a, NULL))) return;
  in[0] = b;
  in[1] = a;
}

pn_reg pn_k_compute(pn_kernel_builder *k, pn_instruction instruction) {
  pn_listing_check(&k->listing, &instruction);
  if (pn_instruction_has(&instruction, PN_I_COMMUTES)) order_operands(k, instruction.in);
  pn_reg result = fold(k, &instruction);
  if (!result) result = simplify(k, &instruction);
  return result ? result : pn_k_emit(k, instruction);
}
