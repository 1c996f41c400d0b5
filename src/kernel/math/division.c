// Correctly rounded division, by cheaper means where they give the same result.
//
// A quotient of floats with p significant bits is either a tie, which only happens among the
// subnormals, or a relative 2^-(2p + 1) away from every tie. Any error below that does no harm.
#include <float.h>

#include "base/numbers.h"
#include "kernel/math/formula.h"
#include "kernel/math/narrow.h"
#include "kernel/math/real.h"

// Whether x * (1 / divisor), once rounded to `dtype`, is always x / divisor rounded. The product
// must land on a tie exactly. It does if the reciprocal is within 2^-25, or if the tie is among the
// subnormals of F32, as BF16's are.
static bool divides_by_multiplying(pn_dtype dtype, double divisor) {
  const pn_dtype_info *held = &pn_dtypes[dtype == PN_F64 ? PN_F64 : PN_F32];
  double smallest = pn_smallest_normal(held);
  if (!(fabs(divisor) >= smallest && fabs(divisor) <= 1 / smallest)) return false;
  if (fabs(divisor) == ldexp(1, ilogb(divisor))) return true;
  if (!pn_is_narrow_float(dtype)) return false;
  return dtype == PN_BF16 || fabs((float)(1 / divisor) * divisor - 1) <= 0x1p-25;
}

// The scaling keeps the reciprocal and its argument normal. The quotient is first found at an
// eighth of its size, where the spacing of F32's subnormals is wide enough to put a tie back in its
// place.
static pn_reg divide_bf16(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  pn_reg tiny = LT(ABS(y), 0x1p-64);
  pn_reg reciprocal = FAST_RCP(MUL(y, SELECT(tiny, 0x1p10, LIKE(y, 0x1p-3))));
  return MUL(MUL(MUL(x, SELECT(tiny, 0x1p7, LIKE(y, 0x1p-6))), reciprocal), 8);
}

// Whether x * high + x * low, with the second product rounded first, is x / divisor rounded for
// every x that is clear of underflow. It is off by under 2^-45, so only a quotient that close to a
// tie can go wrong: one where x * 2^s = tie * divisor + miss, in whole numbers, for a small miss.
static bool divides_in_two_parts(float divisor, float high, float low) {
  enum { MOST_MISS = 16, SAFE_BITS = 20 };
  uint32_t whole = (uint32_t)scalbnf(fabsf(divisor), FLT_MANT_DIG - 1 - ilogbf(divisor));
  whole >>= __builtin_ctz(whole);
  int bits = pn_floor_log2(whole) + 1;
  uint32_t inverse = whole; // Modulo 2^32, by Newton's iteration.
  for (int i = 0; i < 4; i++) inverse *= 2 - whole * inverse;
  for (int miss = -MOST_MISS; miss <= MOST_MISS && bits > SAFE_BITS; miss++) {
    uint32_t period = 1U << (bits - 1), first = (uint32_t)-miss * inverse % period;
    for (int64_t tie = (1 << FLT_MANT_DIG) + first; tie < 2 << FLT_MANT_DIG; tie += period) {
      float x = (float)(tie * whole + miss);
      if (fmaf(x, high, x * low) != x / divisor) return false;
    }
  }
  return true;
}

// For tiny dividends. One correction puts a tie among the subnormals exactly in its place.
static pn_reg divide_in_f64(pn_kernel_builder *k, pn_reg x, double divisor) {
  pn_reg wide = pn_k_convert(k, x, PN_F64), quotient = MUL(wide, 1 / divisor);
  if (fabs(fma(1 / divisor, divisor, -1)) > 0x1p-54) {
    quotient = FMA(FMA(quotient, -divisor, wide), 1 / divisor, quotient);
  }
  return pn_k_convert(k, quotient, PN_F32);
}

// A GPU's own division branches, and takes a slow path even for zero. Returns none if this cannot
// stand in for it. Both parts of the reciprocal have one sign, so zeros and infinities come out
// right.
static pn_reg divide_by_constant(pn_kernel_builder *k, pn_reg x, float divisor) {
  if (!(fabsf(divisor) > 0x1p-40 && fabsf(divisor) < 0x1p40)) return 0;
  double reciprocal = 1.0 / divisor;
  float high = (float)reciprocal;
  if (fabsf(high) > fabs(reciprocal)) high = nextafterf(high, 0);
  float low = (float)(reciprocal - high);
  if (!divides_in_two_parts(divisor, high, low)) return 0;
  pn_variable quotient = pn_k_variable_from(k, FMA(x, high, MUL(x, low)));
  // Twice the bits, less one, leaves out the sign and puts zero last.
  uint32_t tiny = (uint32_t)pn_max(1, 2 - ilogbf(low)) << FLT_MANT_DIG;
  pn_k_if(k, LT(ADD(MUL(pn_as_unsigned(k, x), 2), -1), (int64_t)tiny));
  pn_k_set(k, quotient, divide_in_f64(k, x, divisor));
  pn_k_end(k);
  return pn_k_get(k, quotient);
}

// Masked and rectified arrays are full of zeros, and one sends its whole wave down the slow path.
// For a divisor that is not tiny, 0 / y is 0 * (1 / y).
static pn_reg divide_past_zeros(pn_kernel_builder *k, pn_reg x, pn_reg y) {
  pn_reg vanishes = AND(EQ(x, 0), GT(ABS(y), 0x1p-100));
  pn_reg quotient = DIV(SELECT(vanishes, 1, x), y);
  return SELECT(vanishes, MUL(x, quotient), quotient);
}

pn_reg pn_divide(pn_kernel_builder *k, pn_reg x, pn_reg y, pn_dtype dtype) {
  double divisor = 0;
  bool constant = pn_is_float_constant(k, y, &divisor);
  if (constant && divides_by_multiplying(dtype, divisor)) return MUL(x, 1 / divisor);
  if (!pn_has_fast_math(k, x)) return DIV(x, y);
  if (dtype == PN_BF16) return divide_bf16(k, x, y);
  double dividend = 0;
  if (pn_is_float_constant(k, x, &dividend)) return DIV(x, y);
  constant &= !pn_is_opencl(pn_k_target(k)); // It may have no F64.
  pn_reg quotient = constant ? divide_by_constant(k, x, (float)divisor) : 0;
  return quotient ? quotient : divide_past_zeros(k, x, y);
}
