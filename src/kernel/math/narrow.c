#include "kernel/math/narrow.h"

#include "base/numbers.h"
#include "kernel/builder/builder.h"
#include "kernel/math/formula.h"

enum { MANTISSA_BITS = 23, BIAS = 127, EXPONENT_MASK = 0x7f800000 }; // Of F32.

static uint64_t sign_bit(const pn_dtype_info *format) { return pn_bit(format->bits - 1); }

static uint64_t largest_code(const pn_dtype_info *format) {
  uint64_t reserved =
      format->specials == PN_IEEE ? pn_bit(format->mantissa_bits) : format->specials == PN_NAN_ONLY;
  return sign_bit(format) - 1 - reserved;
}

// Turns a result rounded to nearest into one rounded towards zero, with its last bit set if that
// lost anything. Rounding this to fewer bits gives what rounding the exact result would.
static pn_reg make_odd(pn_kernel_builder *k, pn_reg nearest, pn_reg inexact, pn_reg went_outward) {
  pn_reg bits = pn_as_unsigned(k, nearest);
  pn_reg odd = OR(SELECT(went_outward, SUB(bits, 1), bits), 1);
  return pn_as_float(k, SELECT(inexact, odd, bits));
}

static pn_reg round_to_odd(pn_kernel_builder *k, pn_reg x) {
  pn_reg nearest = pn_k_convert(k, x, PN_F32);
  pn_reg back = pn_k_convert(k, nearest, pn_k_type(k, x));
  return make_odd(k, nearest, NE(back, x), XOR(GT(back, x), LT(x, 0)));
}

// F8E8M0FNU is an F32's exponent field alone, but for its least value, which is subnormal there.
static pn_reg decode_power_of_two(pn_kernel_builder *k, pn_reg code) {
  pn_reg power = pn_as_float(k, SHL(code, MANTISSA_BITS));
  return SELECT(EQ(code, 255), NAN, SELECT(EQ(code, 0), 0x1p-127, power));
}

static pn_reg round_to_power_of_two(pn_kernel_builder *k, pn_reg x) {
  pn_reg code = SHR(ADD(pn_as_unsigned(k, x), pn_bit(MANTISSA_BITS - 1)), MANTISSA_BITS);
  code = SELECT(LT(x, 0x1.8p-127), 0, code);
  return decode_power_of_two(k, SELECT(AND(GT(x, 0), LT(x, INFINITY)), code, 255));
}

// Adding a number whose last place is the format's, at this magnitude, does the rounding.
static pn_reg round_to_small_format(pn_kernel_builder *k, pn_reg x, pn_dtype dtype) {
  const pn_dtype_info *format = &pn_dtypes[dtype];
  double largest = pn_decode_float(dtype, largest_code(format));
  pn_reg size = pn_at_most(k, ABS(x), format->specials == PN_FINITE ? largest : 2 * largest);
  pn_reg normal = pn_as_unsigned(k, pn_at_least(k, size, pn_smallest_normal(format)));
  pn_reg binade = pn_as_float(k, AND(normal, EXPONENT_MASK));
  pn_reg shifter = MUL(binade, ldexp(1, MANTISSA_BITS - format->mantissa_bits));
  size = SUB(ADD(size, shifter), shifter);
  switch (format->specials) {
  case PN_IEEE:
    size = SELECT(LE(size, largest), size, SELECT(pn_is_nan(k, x), NAN, LIKE(x, INFINITY)));
    return pn_copy_sign(k, size, x);
  case PN_NAN_ONLY: return pn_copy_sign(k, SELECT(LE(size, largest), size, NAN), x);
  case PN_NAN_FOR_SIGNED_ZERO:
    return SELECT(LE(size, largest), SELECT(LT(x, 0), SUB(0, size), size), NAN);
  default: return SELECT(pn_is_nan(k, x), -0.0, pn_copy_sign(k, size, x));
  }
}

static bool is_known_bf16(const pn_kernel_builder *k, pn_reg x) {
  pn_instruction cast = pn_k_definition(k, x), bits = pn_k_definition(k, cast.in[0]);
  uint64_t operand;
  if (pn_k_is_constant(k, x, &operand)) return !(operand & 0xffff);
  if (cast.op != PN_I_BITCAST || !pn_k_is_constant(k, bits.in[1], &operand)) return false;
  return bits.op == PN_K_SHL ? operand >= 16 : bits.op == PN_K_AND && !(operand & 0xffff);
}

// A NaN that a CPU makes of two BF16s has nothing in its lower half, so rounding leaves it alone.
static pn_reg round_to_bf16_on_cpu(pn_kernel_builder *k, pn_reg x) {
  pn_instruction made = pn_k_definition(k, x);
  bool is_basic =
      made.op == PN_K_ADD || made.op == PN_K_SUB || made.op == PN_K_MUL || made.op == PN_K_DIV;
  pn_reg bits = pn_as_unsigned(k, x), rounded = ADD(ADD(bits, 0x7fff), AND(SHR(bits, 16), 1));
  if (!is_basic || !is_known_bf16(k, made.in[0]) || !is_known_bf16(k, made.in[1]))
    rounded = SELECT(pn_is_nan(k, x), INT32_MAX, rounded);
  return pn_as_float(k, AND(rounded, -0x10000));
}

pn_reg pn_narrow_round(pn_kernel_builder *k, pn_reg x, pn_dtype dtype) {
  // Integers that an F32 cannot hold overflow every format of a smaller range anyway.
  bool rounds_twice =
      pn_is_integer(pn_k_type(k, x)) ? pn_dtypes[dtype].exponent_bits == 8 : pn_is_f64(k, x);
  x = rounds_twice ? round_to_odd(k, x) : pn_k_convert(k, x, PN_F32);
  if (dtype == PN_BF16 && !pn_is_gpu(pn_k_target(k))) return round_to_bf16_on_cpu(k, x);
  if (dtype == PN_BF16) return pn_as_float(k, pn_k_pack_halves(k, dtype, LIKE(x, 0), x));
  if (pn_is_native_f16(k, dtype))
    return pn_k_unpack_f16(k, pn_k_pack_halves(k, dtype, x, LIKE(x, 0)));
  return dtype == PN_F8E8M0FNU ? round_to_power_of_two(k, x) : round_to_small_format(k, x, dtype);
}

// Scaled by the difference of the biases, a value has its own format's fields in an F32's, even
// when it is subnormal.
static pn_reg encode_small_format(pn_kernel_builder *k, pn_reg x, const pn_dtype_info *format) {
  int dropped = MANTISSA_BITS - format->mantissa_bits;
  pn_reg bits = pn_as_unsigned(k, x);
  pn_reg aligned = pn_as_unsigned(k, MUL(ABS(x), ldexp(1, format->bias - BIAS)));
  if (format->specials == PN_IEEE) aligned = SELECT(pn_is_finite(k, x), aligned, bits);
  pn_reg code = AND(SHR(aligned, dropped), sign_bit(format) - 1);
  if (format->specials == PN_NAN_ONLY) code = SELECT(pn_is_nan(k, x), sign_bit(format) - 1, code);
  code = OR(code, AND(SHR(bits, 32 - format->bits), sign_bit(format)));
  if (format->specials != PN_NAN_FOR_SIGNED_ZERO) return code;
  return SELECT(pn_is_nan(k, x), sign_bit(format), code);
}

static pn_reg decode_small_format(pn_kernel_builder *k, pn_reg code, const pn_dtype_info *format) {
  pn_reg magnitude = AND(code, sign_bit(format) - 1);
  pn_reg aligned = SHL(magnitude, MANTISSA_BITS - format->mantissa_bits);
  pn_reg bits = pn_as_unsigned(k, MUL(pn_as_float(k, aligned), ldexp(1, BIAS - format->bias)));
  if (format->specials == PN_IEEE || format->specials == PN_NAN_ONLY) {
    bits = SELECT(GT(magnitude, largest_code(format)), OR(aligned, EXPONENT_MASK), bits);
  }
  pn_reg x = pn_as_float(k, OR(bits, SHL(AND(code, sign_bit(format)), 32 - format->bits)));
  if (format->specials != PN_NAN_FOR_SIGNED_ZERO) return x;
  return SELECT(EQ(AND(code, pn_bit(format->bits) - 1), sign_bit(format)), NAN, x);
}

static bool is_unpacked(const pn_kernel_builder *k, pn_reg x) {
  return pn_k_definition(k, x).op == PN_I_UNPACK_F16;
}

pn_reg pn_f16_word(pn_kernel_builder *k, pn_reg x) {
  return is_unpacked(k, x) ? pn_k_definition(k, x).in[0]
                           : pn_k_pack_halves(k, PN_F16, x, LIKE(x, 0));
}

// Packing it again might not restore its bits.
static bool is_moved(const pn_kernel_builder *k, pn_reg x) {
  return is_unpacked(k, x) &&
         pn_k_definition(k, pn_k_definition(k, x).in[0]).op != PN_I_PACK_HALVES;
}

static bool rules_out_nan(const pn_kernel_builder *k, pn_reg condition, pn_reg x) {
  pn_instruction test = pn_k_definition(k, condition);
  return (test.op == PN_K_LT || test.op == PN_K_LE) && (test.in[0] == x || test.in[1] == x);
}

// Choosing between floats is cheaper where they are also compared, as in a rectifier.
pn_reg pn_select_f16(pn_kernel_builder *k, pn_reg condition, pn_reg yes, pn_reg no) {
  if (!is_moved(k, no) && (!is_moved(k, yes) || rules_out_nan(k, condition, yes)))
    return SELECT(condition, yes, no);
  pn_reg yes_word = pn_f16_word(k, yes), no_word = pn_f16_word(k, no);
  return pn_k_unpack_f16(k, SELECT(condition, yes_word, no_word));
}

// The F32 that was rounded to give `x`, or none.
static pn_reg rounded_from(const pn_kernel_builder *k, pn_reg x, pn_dtype half) {
  pn_instruction outer = pn_k_definition(k, x), inner = pn_k_definition(k, outer.in[0]);
  if (inner.op != PN_I_PACK_HALVES || inner.variant != half) return 0;
  if (half == PN_F16) return outer.op == PN_I_UNPACK_F16 ? inner.in[0] : 0;
  uint64_t low = 0;
  bool alone = pn_k_is_constant(k, inner.in[0], &low) && !low;
  return outer.op == PN_I_BITCAST && alone ? inner.in[1] : 0;
}

pn_reg pn_narrow_encode(pn_kernel_builder *k, pn_reg x, pn_dtype dtype) {
  if (dtype == PN_BF16) return SHR(pn_as_unsigned(k, x), 16);
  if (pn_is_native_f16(k, dtype)) {
    pn_reg word = pn_f16_word(k, x);
    return is_unpacked(k, x) ? AND(word, 0xffff) : word;
  }
  if (dtype == PN_F8E8M0FNU) return AND(SHR(pn_as_unsigned(k, x), MANTISSA_BITS), 255);
  return encode_small_format(k, x, &pn_dtypes[dtype]);
}

pn_reg pn_narrow_decode(pn_kernel_builder *k, pn_reg bits, pn_dtype dtype) {
  if (dtype == PN_BF16) return pn_as_float(k, SHL(bits, 16));
  if (pn_is_native_f16(k, dtype)) return pn_k_unpack_f16(k, bits);
  if (dtype == PN_F8E8M0FNU) return decode_power_of_two(k, AND(bits, 255));
  return decode_small_format(k, bits, &pn_dtypes[dtype]);
}

// Two results round and pack in one instruction. Values that were only moved keep their bits.
pn_reg pn_narrow_encode_pair(pn_kernel_builder *k, pn_reg low, pn_reg high, pn_dtype half) {
  pn_reg unrounded_low = rounded_from(k, low, half), unrounded_high = rounded_from(k, high, half);
  if (unrounded_low && unrounded_high) {
    return pn_k_pack_halves(k, half, unrounded_low, unrounded_high);
  }
  if (pn_is_native_f16(k, half) && !is_unpacked(k, low) && !is_unpacked(k, high)) {
    return pn_k_pack_halves(k, half, low, high);
  }
  pn_reg upper = half == PN_BF16 ? AND(pn_as_unsigned(k, high), -0x10000)
                                 : SHL(pn_narrow_encode(k, high, half), 16);
  return OR(pn_narrow_encode(k, low, half), upper);
}

// The product is exact in a type with twice the range, and the sum is rounded to odd.
pn_reg pn_narrow_fma(pn_kernel_builder *k, pn_reg a, pn_reg b, pn_reg c, pn_dtype dtype) {
  pn_dtype wide = pn_dtypes[dtype].exponent_bits == 8 ? PN_F64 : PN_F32;
  pn_reg product = MUL(pn_k_convert(k, a, wide), pn_k_convert(k, b, wide));
  pn_wide sum = pn_exact_sum(k, product, pn_k_convert(k, c, wide));
  pn_reg went_outward = XOR(LT(sum.low, 0), LT(sum.high, 0));
  return make_odd(k, sum.high, GT(ABS(sum.low), 0), went_outward);
}

// Rounds to nearest even at a fixed place in the format's mantissa field, subnormal or not.
static pn_reg shorten_mantissa(pn_kernel_builder *k, pn_reg x, const pn_dtype_info *format,
                               int64_t mantissa_bits) {
  const pn_dtype_info *held = pn_format_of(k, x);
  int64_t dropped = held->mantissa_bits - mantissa_bits;
  int rebias = held->bias - format->bias;
  pn_reg bits = pn_as_unsigned(k, rebias ? MUL(x, ldexp(1, -rebias)) : x);
  pn_reg increment = ADD(AND(SHR(bits, dropped), 1), pn_bit(dropped - 1) - 1);
  pn_reg rounded = pn_as_float(k, AND(ADD(bits, increment), ~(pn_bit(dropped) - 1)));
  return rebias ? MUL(rounded, ldexp(1, rebias)) : rounded;
}

pn_reg pn_reduce_precision(pn_kernel_builder *k, pn_reg x, pn_dtype dtype, int64_t exponent_bits,
                           int64_t mantissa_bits) {
  const pn_dtype_info *format = &pn_dtypes[dtype];
  pn_reg result = x;
  if (mantissa_bits < format->mantissa_bits) result = shorten_mantissa(k, x, format, mantissa_bits);
  if (exponent_bits < format->exponent_bits) {
    int bias = (int)pn_bit(exponent_bits - 1) - 1;
    pn_reg size = ABS(result);
    size = SELECT(LT(size, ldexp(1, 1 - bias)), 0, size);
    result = pn_copy_sign(k, SELECT(GE(size, ldexp(1, bias + 1)), INFINITY, size), x);
  }
  return SELECT(pn_is_nan(k, x), x, result);
}
