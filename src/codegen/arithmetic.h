// Shorthand for the index arithmetic of kernels. Where S32 meets S64, the result is S64.
#pragma once

#include "kernel/kernel.h"

static inline pn_reg narrow(pn_kernel_builder *k, pn_reg x) { return pn_k_convert(k, x, PN_S32); }

static inline pn_reg number(pn_kernel_builder *k, int64_t value) {
  return pn_k_int(k, value == (int32_t)value ? PN_S32 : PN_S64, value);
}

static inline pn_reg apply(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, pn_reg b) {
  if (pn_k_type(k, a) == pn_k_type(k, b)) return pn_k_binary(k, op, a, b);
  return pn_k_binary(k, op, pn_k_convert(k, a, PN_S64), pn_k_convert(k, b, PN_S64));
}

#define PN_SHORTHAND(name, op)                                                 \
  static inline pn_reg name(pn_kernel_builder *k, pn_reg a, pn_reg b) {        \
    return apply(k, op, a, b);                                                 \
  }                                                                            \
  static inline pn_reg name##_int(pn_kernel_builder *k, pn_reg a, int64_t b) { \
    return pn_k_binary_int(k, op, a, b);                                       \
  }
PN_SHORTHAND(plus, PN_K_ADD)
PN_SHORTHAND(minus, PN_K_SUB)
PN_SHORTHAND(times, PN_K_MUL)
PN_SHORTHAND(least, PN_K_MIN)
PN_SHORTHAND(greatest, PN_K_MAX)
PN_SHORTHAND(below, PN_K_LT)
PN_SHORTHAND(reaches, PN_K_GE)
PN_SHORTHAND(equals, PN_K_EQ)
PN_SHORTHAND(both, PN_K_AND)
PN_SHORTHAND(either, PN_K_OR)
#undef PN_SHORTHAND

// Of a number that is not negative, by a positive constant.
static inline pn_reg quotient(pn_kernel_builder *k, pn_reg x, int64_t divisor) {
  if (divisor & (divisor - 1)) return pn_k_binary_int(k, PN_K_DIV, x, divisor);
  return pn_k_binary_int(k, PN_K_SHR, x, __builtin_ctzll((uint64_t)divisor));
}

static inline pn_reg modulo(pn_kernel_builder *k, pn_reg x, int64_t divisor) {
  if (divisor & (divisor - 1)) return pn_k_binary_int(k, PN_K_REM, x, divisor);
  return both_int(k, x, divisor - 1);
}
