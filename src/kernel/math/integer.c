#include "kernel/math/integer.h"

#include "base/numbers.h"
#include "kernel/math/formula.h"

static pn_reg sign_extend(pn_kernel_builder *k, pn_reg x, int bits) {
  int unused = pn_format_of(k, x)->bits - bits;
  x = pn_as_signed(k, x);
  return unused ? SHR(SHL(x, unused), unused) : x;
}

pn_reg pn_zero_extend(pn_kernel_builder *k, pn_reg x, int bits) {
  return AND(pn_as_unsigned(k, x), UINT64_MAX >> (64 - bits));
}

pn_reg pn_wrap(pn_kernel_builder *k, pn_reg x, pn_dtype dtype) {
  int bits = pn_dtypes[dtype].bits;
  if (pn_format_of(k, x)->bits != pn_max(bits, 32)) {
    x = pn_k_convert(k, x, bits == 64 ? PN_S64 : PN_S32);
  }
  return pn_is_signed(dtype) ? sign_extend(k, x, bits) : pn_zero_extend(k, x, bits);
}

// Dividing by 1 instead gives the right answer when the quotient overflows.
static pn_reg safe_divisor(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  pn_reg unsafe = EQ(y, 0);
  if (pn_is_signed(pn_k_type(k, x))) {
    unsafe = OR(unsafe, AND(EQ(y, -1), EQ(x, pn_bit(pn_format_of(k, x)->bits - 1))));
  }
  return SELECT(unsafe, 1, y);
}

pn_reg pn_integer_divide(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  return SELECT(EQ(y, 0), -1, DIV(x, safe_divisor(k, x, y)));
}

pn_reg pn_integer_remainder(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  return SELECT(EQ(y, 0), x, BINARY(PN_K_REM, x, safe_divisor(k, x, y)));
}

static pn_reg power_by_squaring(pn_kernel_builder *k, pn_reg x, pn_reg exponent) {
  pn_variable product = pn_k_variable_from(k, LIKE(x, 1));
  pn_variable square = pn_k_variable_from(k, x);
  pn_variable digits = pn_k_variable_from(k, exponent);
  pn_k_loop(k);
  pn_reg left = pn_k_get(k, digits), factor = pn_k_get(k, square);
  pn_k_break_if(k, EQ(left, 0));
  pn_k_set(k, product, MUL(pn_k_get(k, product), SELECT(NE(AND(left, 1), 0), factor, 1)));
  pn_k_set(k, square, MUL(factor, factor));
  pn_k_set(k, digits, SHR(left, 1));
  pn_k_end(k);
  return pn_k_get(k, product);
}

pn_reg pn_integer_power(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  if (!pn_is_signed(pn_k_type(k, x))) return power_by_squaring(k, x, y);
  pn_reg power = power_by_squaring(k, x, pn_as_unsigned(k, ABS(y)));
  return SELECT(AND(LT(y, 0), NE(ABS(x), 1)), 0, power);
}

static pn_reg limited_count(pn_kernel_builder *k, pn_reg count, int bits) {
  return BINARY(PN_K_MIN, pn_as_unsigned(k, count), bits - 1);
}

static pn_reg shift_in_zeros(pn_kernel_builder *k, pn_kernel_op op, pn_reg x, pn_reg count,
                             int bits) {
  return SELECT(LT(pn_as_unsigned(k, count), bits), BINARY(op, x, AND(count, bits - 1)), 0);
}

pn_reg pn_shift_left(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits) {
  return shift_in_zeros(k, PN_K_SHL, x, count, bits);
}

pn_reg pn_shift_right_logical(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits) {
  return shift_in_zeros(k, PN_K_SHR, pn_zero_extend(k, x, bits), count, bits);
}

pn_reg pn_shift_right_arithmetic(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits) {
  return SHR(sign_extend(k, x, bits), limited_count(k, count, bits));
}
