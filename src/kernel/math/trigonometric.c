// Trigonometric functions. An angle is first reduced to q pi/2 + r, with |r| at most about pi/4.
#include "base/numbers.h"
#include "kernel/math/formula.h"
#include "kernel/math/real.h"

typedef struct {
  pn_reg quadrant; // Signed. Its two lowest bits are those of q.
  pn_reg rest;
} reduced_angle;

// pi/2 in three pieces, for F32 and F64. All are positive, so subtracting none of them keeps -0.
static const double half_pi[2][3] = {
    {0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48},
    {0x1.921fb54442d18p0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107},
};

static pn_wide wide_half_pi(pn_kernel_builder *k, pn_reg like, double scale) {
  return pn_wide_constant(k, like, scale * half_pi[1][0], scale * half_pi[1][1]);
}

// Three words of 2/pi from bit `position` of its table on. Words are as wide as `position`.
static void load_digits(pn_kernel_builder *k, pn_reg position, pn_reg digits[3]) {
  int width = pn_format_of(k, position)->bits;
  uint32_t halves[12]; // As far as an F32's exponent reaches.
  for (int i = 0; i < PN_COUNT_OF(halves); i++) {
    halves[i] = (uint32_t)(pn_two_over_pi[i / 2] >> (i % 2 ? 0 : 32));
  }
  pn_bytes table = width == 64 ? (pn_bytes){pn_two_over_pi, sizeof pn_two_over_pi}
                               : (pn_bytes){halves, sizeof halves};
  pn_address at = {pn_k_table(k, table), SHR(position, pn_floor_log2(width)), width / 8, 0};
  pn_reg words[4];
  for (int i = 0; i < 4; i++, at.offset += at.scale) {
    pn_k_load(k, at, pn_k_type(k, position), 1, &words[i]);
  }
  pn_reg shift = AND(position, width - 1);
  pn_reg other_shift = XOR(shift, width - 1);
  for (int i = 0; i < 3; i++) {
    digits[i] = OR(SHL(words[i], shift), SHR(SHR(words[i + 1], 1), other_shift));
  }
}

// The angle in a signed fixed-point number of quarter turns, whose two words are all fraction.
static pn_reg to_radians(pn_kernel_builder *k, pn_dtype type, pn_reg upper, pn_reg lower) {
  double unit = ldexp(1, -pn_dtypes[type].bits);
  pn_reg high = pn_k_convert(k, upper, type);
  pn_reg lost = pn_k_convert(k, SUB(upper, pn_k_convert(k, high, pn_k_type(k, upper))), type);
  pn_reg low = FMA(pn_k_convert(k, lower, type), unit, lost);
  pn_wide turn = wide_half_pi(k, high, unit);
  return FMA(high, turn.high, FMA(low, turn.high, MUL(high, turn.low)));
}

// Payne and Hanek's method: multiplies the significand by just those digits of 2/pi that matter.
// Earlier ones give whole turns, and later ones are below the result's precision.
static reduced_angle reduce_huge(pn_kernel_builder *k, pn_reg x) {
  const pn_dtype_info *format = pn_format_of(k, x);
  uint64_t one = pn_bit(format->mantissa_bits);
  pn_reg bits = pn_as_unsigned(k, ABS(x));
  pn_reg significand = OR(AND(bits, one - 1), one);
  pn_reg exponent = SHR(bits, format->mantissa_bits), digits[3];
  load_digits(k, ADD(exponent, 62 - format->bias - format->mantissa_bits), digits);

  pn_reg carried = BINARY(PN_K_MULHI, significand, digits[2]);
  pn_reg lower = ADD(MUL(significand, digits[1]), carried);
  pn_reg upper = ADD(MUL(significand, digits[0]), BINARY(PN_K_MULHI, significand, digits[1]));
  upper = SELECT(LT(lower, carried), ADD(upper, 1), upper);

  // The top two bits count quarter turns. Reading the fraction as signed rounds to the nearest.
  pn_reg quadrant = pn_as_signed(k, SHR(ADD(upper, pn_bit(format->bits - 3)), format->bits - 2));
  pn_reg fraction = pn_as_signed(k, OR(SHL(upper, 2), SHR(lower, format->bits - 2)));
  pn_reg rest = to_radians(k, pn_k_type(k, x), fraction, SHL(lower, 2));
  rest = FMA(x, 0, rest); // NaN for an infinite angle.
  pn_reg negative = LT(x, 0);
  return (reduced_angle){SELECT(negative, NEG(quadrant), quadrant),
                         SELECT(negative, NEG(rest), rest)};
}

static reduced_angle reduce(pn_kernel_builder *k, pn_reg x) {
  pn_whole turns = pn_nearest_whole(k, x, M_2_PI);
  pn_reg near = x;
  for (int i = 0; i < 3; i++) near = FMA(turns.value, -half_pi[pn_is_f64(k, x)][i], near);

  pn_variable quadrant = pn_k_variable_from(k, turns.bits);
  pn_variable rest = pn_k_variable_from(k, near);
  pn_k_if(k, GT(ABS(x), pn_is_f64(k, x) ? 0x1p30 : 0x1p16));
  reduced_angle far = reduce_huge(k, x);
  pn_k_set(k, quadrant, far.quadrant);
  pn_k_set(k, rest, far.rest);
  pn_k_end(k);
  return (reduced_angle){pn_k_get(k, quadrant), pn_k_get(k, rest)};
}

static pn_reg is_odd(pn_kernel_builder *k, pn_reg quadrant) { return NE(AND(quadrant, 1), 0); }

static pn_reg sine_in_quadrant(pn_kernel_builder *k, pn_reg quadrant, pn_reg rest) {
  pn_reg square = MUL(rest, rest);
  pn_reg sine = pn_odd_series_at(k, &pn_sin_polynomial, rest);
  pn_reg cosine = FMA(square, pn_polynomial_at(k, &pn_cos_polynomial, square), 1);
  pn_reg value = pn_as_signed(k, SELECT(is_odd(k, quadrant), cosine, sine));
  return pn_as_float(k, XOR(value, SHL(AND(quadrant, 2), pn_format_of(k, rest)->bits - 2)));
}

pn_sin_cos pn_sincos(pn_kernel_builder *k, pn_reg x) {
  reduced_angle angle = reduce(k, x);
  pn_reg sine = sine_in_quadrant(k, angle.quadrant, angle.rest);
  return (pn_sin_cos){sine, sine_in_quadrant(k, ADD(angle.quadrant, 1), angle.rest)};
}

pn_reg pn_sin(pn_kernel_builder *k, pn_reg x) { return pn_sincos(k, x).sin; }
pn_reg pn_cos(pn_kernel_builder *k, pn_reg x) { return pn_sincos(k, x).cos; }

pn_reg pn_tan(pn_kernel_builder *k, pn_reg x) {
  reduced_angle angle = reduce(k, x);
  pn_reg tangent = pn_odd_series_at(k, &pn_tan_polynomial, angle.rest);
  return SELECT(is_odd(k, angle.quadrant), pn_quick_reciprocal(k, NEG(tangent)), tangent);
}

pn_reg pn_atan2(pn_kernel_builder *k, pn_reg y, pn_reg x) {
  pn_reg rise = ABS(y), run = ABS(x), steep = GT(rise, run);
  pn_reg ratio = DIV(SELECT(steep, run, rise), SELECT(steep, rise, run));
  ratio = SELECT(EQ(rise, run), SELECT(EQ(run, 0), run, 1), ratio); // Not 0 / 0 or inf / inf.
  pn_reg angle = pn_odd_series_at(k, &pn_atan_polynomial, ratio);

  // The angle counts from the nearest axis, which is 0, 1 or 2 quarter turns round.
  pn_reg behind = pn_has_sign_bit(k, x);
  pn_reg axis = SELECT(steep, 1, SELECT(behind, 2, LIKE(x, 0)));
  pn_wide turn = wide_half_pi(k, x, 1);
  angle = FMA(axis, turn.low, SELECT(XOR(steep, behind), NEG(angle), angle));
  return pn_copy_sign(k, FMA(axis, turn.high, angle), y);
}
