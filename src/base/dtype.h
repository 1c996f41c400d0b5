// What each element type is made of.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pinion/dtype.h"

typedef enum { PN_BOOLEAN, PN_SIGNED, PN_UNSIGNED, PN_FLOAT, PN_COMPLEX, PN_OPAQUE } pn_kind;

// What a float format does with its largest exponent and with negative zero.
typedef enum {
  PN_IEEE,                // Infinities and NaNs.
  PN_NAN_ONLY,            // No infinity; all ones is NaN.
  PN_NAN_FOR_SIGNED_ZERO, // No infinity; the bits of negative zero are NaN.
  PN_FINITE,              // Neither.
} pn_specials;

typedef struct {
  const char *name;
  pn_kind kind;
  int bits, exponent_bits, mantissa_bits, bias;
  pn_specials specials;
} pn_dtype_info;

extern const pn_dtype_info pn_dtypes[PN_DTYPE_COUNT];

static inline int pn_dtype_bytes(pn_dtype dtype) { return (pn_dtypes[dtype].bits + 7) / 8; }
static inline bool pn_is_signed(pn_dtype dtype) { return pn_dtypes[dtype].kind == PN_SIGNED; }
static inline bool pn_is_unsigned(pn_dtype dtype) { return pn_dtypes[dtype].kind == PN_UNSIGNED; }
static inline bool pn_is_integer(pn_dtype dtype) {
  return pn_is_signed(dtype) || pn_is_unsigned(dtype);
}
static inline bool pn_is_float(pn_dtype dtype) { return pn_dtypes[dtype].kind == PN_FLOAT; }
static inline bool pn_is_complex(pn_dtype dtype) { return pn_dtypes[dtype].kind == PN_COMPLEX; }
static inline bool pn_is_narrow_float(pn_dtype dtype) {
  return pn_is_float(dtype) && pn_dtypes[dtype].bits < 32;
}
static inline bool pn_is_half(pn_dtype dtype) { return dtype == PN_F16 || dtype == PN_BF16; }
static inline bool pn_fits_f32(pn_dtype dtype) { return pn_is_half(dtype) || dtype == PN_F32; }

// The type of a complex number's parts; any other type is its own.
static inline pn_dtype pn_real_dtype(pn_dtype dtype) {
  return dtype == PN_C64 ? PN_F32 : dtype == PN_C128 ? PN_F64 : dtype;
}

// Between a float type's bits and their value. Encoding rounds to nearest, ties to even.
double pn_decode_float(pn_dtype dtype, uint64_t bits);
uint64_t pn_encode_float(pn_dtype dtype, double value);
double pn_float_at(pn_dtype dtype, const void *element); // It may be unaligned.

// The low bits of `bits` as a boolean or integer type, sign- or zero-extended.
int64_t pn_decode_integer(pn_dtype dtype, uint64_t bits);
