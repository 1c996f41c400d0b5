// Rounding to an integer and the remainder, both exact.
#include "base/numbers.h"
#include "kernel/math/formula.h"
#include "kernel/math/real.h"

pn_reg pn_round(pn_kernel_builder *k, pn_reg x) {
  // Adding a whole half would carry the float just below it up to one.
  double under_half = 0.5 - ldexp(1, -2 - pn_format_of(k, x)->mantissa_bits);
  return TRUNC(ADD(x, pn_copy_sign(k, LIKE(x, under_half), x)));
}

// For positive x and y whose quotient fits the mantissa, so that rounding adds at most one to it.
static pn_reg short_remainder(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  pn_reg rest = FMA(NEG(TRUNC(DIV(x, y))), y, x);
  return SELECT(LT(rest, 0), ADD(rest, y), rest);
}

// Long division: takes multiples of y from x, a mantissa's worth of quotient at a time, until what
// is left suits short_remainder.
static pn_reg shorten(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  const pn_dtype_info *format = pn_format_of(k, x);
  pn_reg limit = MUL(y, ldexp(1, format->mantissa_bits));
  uint64_t mantissa_mask = pn_bit(format->mantissa_bits) - 1;
  pn_variable left = pn_k_variable_from(k, x);
  pn_k_loop(k);
  pn_reg rest = pn_k_get(k, left);
  pn_k_break_if(k, NOT(AND(GE(rest, limit), AND(LT(rest, INFINITY), GT(y, 0)))));
  // `limit` has the digits of y, and is normal even if y is not.
  pn_reg digits = AND(pn_as_unsigned(k, limit), mantissa_mask);
  pn_reg aligned = pn_as_float(k, OR(AND(pn_as_unsigned(k, rest), ~mantissa_mask), digits));
  pn_k_set(k, left, short_remainder(k, rest, MUL(aligned, ldexp(1, 1 - format->mantissa_bits))));
  pn_k_end(k);
  return pn_k_get(k, left);
}

pn_reg pn_fmod(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  pn_reg divisor = ABS(y);
  pn_reg rest = shorten(k, ABS(x), divisor);
  return pn_copy_sign(k, SELECT(LT(rest, divisor), rest, short_remainder(k, rest, divisor)), x);
}
