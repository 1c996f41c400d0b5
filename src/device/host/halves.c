// Nothing here has a branch, so that the loops are vectorised.
#include "device/host/halves.h"

#include <math.h>
#include <string.h>

enum { F16_SIGN = 0x8000, F16_INFINITY = 0x7c00 };
enum { EXTRA_BITS = 13 }; // In the mantissa of F32, over that of F16.

typedef union {
  float real;
  uint32_t bits;
} word;

static uint32_t bits_of(float x) { return (word){.real = x}.bits; }
static float real_of(uint32_t x) { return (word){.bits = x}.real; }

// The product moves the exponent to the bias of F32, and makes a subnormal normal.
static float from_f16(uint32_t half) {
  uint32_t size = (half & ~F16_SIGN) << EXTRA_BITS;
  uint32_t special = size >= F16_INFINITY << EXTRA_BITS ? bits_of(INFINITY) : 0;
  return real_of(bits_of(real_of(size) * 0x1p112f) | special | (half & F16_SIGN) << 16);
}

// bits >> count, to nearest, ties to even.
static uint32_t shift_rounding(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// The last place of one half is the smallest subnormal, so for those a sum does the rounding.
static uint32_t to_f16(float x) {
  uint32_t normal = shift_rounding(bits_of(fabsf(x)) - ((127 - 15) << 23), EXTRA_BITS);
  uint32_t subnormal = bits_of(fabsf(x) + 0.5f) - bits_of(0.5f);
  uint32_t size = fabsf(x) < 0x1p-14f ? subnormal : normal < F16_INFINITY ? normal : F16_INFINITY;
  return size | (bits_of(x) >> 16 & F16_SIGN);
}

void pn_widen(float *restrict to, const void *from, pn_dtype dtype, int64_t count) {
  const uint16_t *halves = from;
  if (dtype == PN_F32) {
    memcpy(to, from, (size_t)count * sizeof *to);
  } else if (dtype == PN_BF16) {
    for (int64_t i = 0; i < count; i++) to[i] = real_of((uint32_t)halves[i] << 16);
  } else {
    for (int64_t i = 0; i < count; i++) to[i] = from_f16(halves[i]);
  }
}

void pn_narrow(void *to, const float *restrict from, pn_dtype dtype, int64_t count) {
  const uint32_t nan = 0x7fff;
  int16_t *halves = to;
  if (dtype == PN_F32) {
    memcpy(to, from, (size_t)count * sizeof *from);
  } else if (dtype == PN_BF16) {
    for (int64_t i = 0; i < count; i++)
      halves[i] = (int16_t)shift_rounding(isnan(from[i]) ? nan << 16 : bits_of(from[i]), 16);
  } else {
    for (int64_t i = 0; i < count; i++)
      halves[i] = (int16_t)(to_f16(from[i]) | (isnan(from[i]) ? nan : 0));
  }
}
