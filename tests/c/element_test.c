// Conversions, moves and orders of every narrow type, against base/dtype.c.
#include <math.h>

#include "elementwise_kernel.h"

enum { CODES = 1 << 16, MOST = 3 * CODES };

static _Alignas(16) char inputs[MOST * 8], results[MOST * 8];

static const char *target = "h100";

static int code_count(pn_dtype dtype) { return (int)pn_bit(pn_dtypes[dtype].bits); }

static elementwise_run describe(pn_op op, pn_dtype from, pn_dtype to, int count) {
  return (elementwise_run){.target = target,
                           .op = op,
                           .from = from,
                           .to = to,
                           .operands = {inputs},
                           .count = (int)pn_round_up(count, 512),
                           .results = results};
}

static elementwise_run on_every_code(pn_op op, pn_dtype from, pn_dtype to) {
  elementwise_run run = describe(op, from, to, code_count(from));
  for (int i = 0; i < run.count; i++) set_bits(inputs, from, i, i % code_count(from));
  return run;
}

static void expect_float(const elementwise_run *run, int i, double want) {
  uint64_t got = get_bits(results, run->to, i), code = pn_encode_float(run->to, want);
  if (got == code) return;
  if (isnan(pn_decode_float(run->to, got)) && isnan(pn_decode_float(run->to, code))) return;
  fprintf(stderr, "%s of %s %#llx to %s: got %#llx, not %#llx\n", pn_ops[run->op].name,
          pn_dtypes[run->from].name, (unsigned long long)get_bits(inputs, run->from, i),
          pn_dtypes[run->to].name, (unsigned long long)got, (unsigned long long)code);
  exit(1);
}

static void test_every_code_converts(pn_dtype from, pn_dtype to) {
  elementwise_run run = on_every_code(PN_OP_CONVERT, from, to);
  run.vector = 4;
  run_elementwise(&run);
  for (int i = 0; i < run.count; i++) {
    uint64_t bits = get_bits(inputs, from, i);
    double x =
        pn_is_float(from) ? pn_decode_float(from, bits) : (double)pn_decode_integer(from, bits);
    if (pn_is_float(to)) {
      if (!isnan(x) || pn_dtypes[to].specials != PN_FINITE) expect_float(&run, i, x);
      continue;
    }
    double limit = ldexp(1, pn_dtypes[to].bits - pn_is_signed(to));
    double saturated = isnan(x) ? 0 : fmax(pn_is_signed(to) ? -limit : 0, fmin(x, limit - 1));
    int64_t want = to == PN_PRED ? x != 0 : (int64_t)(pn_is_float(from) ? saturated : x);
    CHECK(get_bits(results, to, i) == ((uint64_t)want & (pn_bit(pn_dtypes[to].bits) - 1)));
  }
}

// The tie above each value, and the wide type's numbers on either side of it.
static void test_ties_round_once(pn_dtype from, pn_dtype to) {
  elementwise_run run = describe(PN_OP_CONVERT, from, to, 3 * code_count(to));
  for (int i = 0; i < run.count; i++) {
    uint64_t code = i / 3 % code_count(to);
    double x = pn_decode_float(to, code), next = pn_decode_float(to, code + 1);
    double tie = isfinite(next) ? (x + next) / 2 : x + (x - pn_decode_float(to, code - 1)) / 2;
    set_bits(inputs, from, i, pn_encode_float(from, tie) + i % 3 - 1);
  }
  run_elementwise(&run);
  for (int i = 0; i < run.count; i++) {
    if (!isnan(get_float(inputs, from, i))) expect_float(&run, i, get_float(inputs, from, i));
  }
}

// 257 * 2^n is a BF16 tie, which an F32 cannot tell from the integers beside it.
static void test_wide_integers_round_once(pn_dtype from) {
  int shifts = pn_dtypes[from].bits - 10;
  elementwise_run run = describe(PN_OP_CONVERT, from, PN_BF16, 1);
  double wanted[512];
  for (int i = 0; i < PN_COUNT_OF(wanted); i++) {
    int shift = 1 + i / 6 % shifts, step = i % 3 - 1,
        sign = pn_is_signed(from) && i % 6 > 2 ? -1 : 1;
    set_bits(inputs, from, i, (uint64_t)(sign * (((int64_t)257 << shift) + step)));
    wanted[i] = sign * ldexp(step > 0 ? 258 : 256, shift);
  }
  run_elementwise(&run);
  for (int i = 0; i < PN_COUNT_OF(wanted); i++) expect_float(&run, i, wanted[i]);
}

static void test_moves_keep_every_bit(pn_dtype dtype) {
  size_t size = (size_t)pn_dtype_bytes(dtype);
  bool narrow = pn_dtypes[dtype].bits <= 16;
  elementwise_run run = narrow ? on_every_code(PN_OP_BITCAST, dtype, dtype)
                               : describe(PN_OP_BITCAST, dtype, dtype, 1);
  for (int i = 0; !narrow && i < 2 * run.count; i++) set_bits(inputs, PN_U64, i, random_bits());
  for (run.vector = 1; run.vector <= 16; run.vector *= 2) {
    memset(results, 0xaa, run.count * size);
    run_elementwise(&run);
    CHECK(!memcmp(inputs, results, run.count * size));
  }
}

static void test_any_nonzero_byte_is_true(void) {
  elementwise_run run = on_every_code(PN_OP_CONVERT, PN_U8, PN_U8);
  run.from = PN_PRED;
  for (run.vector = 1; run.vector <= 8; run.vector *= 2) {
    run_elementwise(&run);
    for (int i = 0; i < run.count; i++) CHECK(results[i] == (inputs[i] != 0));
  }
}

// In the total order, the codes with the sign bit come first, and backwards.
static void test_keys_are_in_total_order(pn_dtype dtype) {
  elementwise_run run = on_every_code(PN_OP_COMPARE, dtype, PN_U32);
  run.order_key = true;
  run_elementwise(&run);
  int count = code_count(dtype), negatives = dtype == PN_F8E8M0FNU ? 0 : count / 2;
  bool nan_is_last = pn_dtypes[dtype].specials == PN_NAN_FOR_SIGNED_ZERO;
  int64_t previous = -1;
  for (int rank = 0; rank < count; rank++) {
    int code = rank < negatives ? count - 1 - rank : rank - negatives;
    if (nan_is_last && code == negatives) continue;
    int64_t key = (int64_t)get_bits(results, PN_U32, code);
    CHECK(key > previous);
    previous = key;
  }
  CHECK(!nan_is_last || (int64_t)get_bits(results, PN_U32, negatives) > previous);
}

static void test_widening_resets_an_f16_nan(void) {
  elementwise_run run = on_every_code(PN_OP_CONVERT, PN_F16, PN_F32);
  run_elementwise(&run);
  CHECK(get_bits(results, PN_U32, 0xfe01) == INT32_MAX);
}

static void test_division_by_constants_is_correctly_rounded(pn_dtype dtype) {
  const double divisors[] = {3, -6, 10, 768, M_SQRT2, 0.125, 0x1p-130, 0, INFINITY, 0x1.8p126};
  elementwise_run run = on_every_code(PN_OP_DIVIDE, dtype, dtype);
  for (int d = 0; d < PN_COUNT_OF(divisors); d++) {
    uint64_t divisor = pn_encode_float(dtype, divisors[d]);
    run.constant = &divisor;
    run_elementwise(&run);
    for (int i = 0; i < run.count; i++) {
      float want = (float)get_float(inputs, dtype, i) / (float)pn_decode_float(dtype, divisor);
      if (!isnan(want) || pn_dtypes[dtype].specials != PN_FINITE) expect_float(&run, i, want);
    }
  }
}

// Every dividend, over every mantissa at exponents that cover both ends of the range.
static void test_bf16_division_is_correctly_rounded(void) {
  static _Alignas(16) uint16_t divisors[CODES];
  const int exponents[] = {0, 1, 62, 63, 126, 127, 128, 131, 135, 253, 254, 255};
  elementwise_run run = on_every_code(PN_OP_DIVIDE, PN_BF16, PN_BF16);
  run.operands[1] = divisors;
  for (int round = 0; round < 128; round++) {
    for (int i = 0; i < CODES; i++) {
      int exponent = exponents[random_bits() % PN_COUNT_OF(exponents)];
      divisors[i] = (uint16_t)((random_bits() & 0x8000) | exponent << 7 | round);
    }
    run_elementwise(&run);
    for (int i = 0; i < CODES; i++) {
      expect_float(&run, i, get_float(inputs, PN_BF16, i) / get_float(divisors, PN_BF16, i));
    }
  }
}

static void test_narrow_type(pn_dtype dtype) {
  for (pn_dtype to = 0; to <= PN_F64; to++) {
    if (pn_is_float(to) || pn_dtypes[to].bits < 64) test_every_code_converts(dtype, to);
  }
  if (!pn_is_float(dtype)) return;
  test_keys_are_in_total_order(dtype);
  test_ties_round_once(PN_F32, dtype);
  test_ties_round_once(PN_F64, dtype);
  test_division_by_constants_is_correctly_rounded(dtype);
}

int main(void) {
  for (pn_dtype dtype = 0; dtype < PN_TOKEN; dtype++) {
    test_moves_keep_every_bit(dtype);
    if (pn_dtypes[dtype].bits <= 16) {
      test_narrow_type(dtype);
    } else if (pn_is_integer(dtype)) {
      test_wide_integers_round_once(dtype);
    }
  }
  test_any_nonzero_byte_is_true();
  test_widening_resets_an_f16_nan();
  test_bf16_division_is_correctly_rounded();

  target = "host"; // It has no instructions for the 16-bit floats.
  for (pn_dtype dtype = PN_F16; dtype <= PN_BF16; dtype++) {
    test_moves_keep_every_bit(dtype);
    test_every_code_converts(dtype, PN_F32);
    test_ties_round_once(PN_F32, dtype);
    test_ties_round_once(PN_F64, dtype);
  }
  return 0;
}
