#include "kernel/evaluate.h"

#include <float.h>
#include <math.h>
#include <string.h>

// All of this is inlined into one copy for each instruction set, and vectorised there.
#define INLINE static inline __attribute__((always_inline))

typedef int32_t s32 __attribute__((may_alias));
typedef int64_t s64 __attribute__((may_alias));
typedef pn_lane32 u32;
typedef pn_lane64 u64;
typedef float f32 __attribute__((may_alias));
typedef double f64 __attribute__((may_alias));

typedef struct {
  int lanes;
  void *out;
  const void *a, *b, *c;
} operands;

// Sets each lane to an expression of its operands x, y and z, and returns.
#define LANES(Out, In, ...)                                                                      \
  do {                                                                                           \
    for (int lane = 0; lane < with.lanes; lane++) {                                              \
      __attribute__((unused)) In x = ((const In *)with.a)[lane], y = ((const In *)with.b)[lane], \
                                 z = ((const In *)with.c)[lane];                                 \
      ((Out *)with.out)[lane] = (Out)(__VA_ARGS__);                                              \
    }                                                                                            \
    return;                                                                                      \
  } while (0)

#define AS(To, From, x) \
  ((union {             \
     From from;         \
     To to;             \
   }){x}                \
       .to)

#define COMPARISONS(T)                 \
  case PN_K_EQ: LANES(u32, T, x == y); \
  case PN_K_NE: LANES(u32, T, x != y); \
  case PN_K_LT: LANES(u32, T, x < y);  \
  case PN_K_LE:                        \
    LANES(u32, T, x <= y)

#define INTEGER_OPS(T, Bits, Twice, width)                                                   \
  INLINE void compute_##T(int op, operands with) {                                           \
    const bool is_signed = (T)-1 < 1;                                                        \
    switch (op) {                                                                            \
    case PN_K_POPCNT: LANES(Bits, Bits, __builtin_popcountll(x));                            \
    case PN_K_CLZ: LANES(Bits, Bits, x ? __builtin_clzll(x) - (64 - (width)) : (width));     \
    case PN_K_ADD: LANES(Bits, Bits, x + y);                                                 \
    case PN_K_SUB: LANES(Bits, Bits, x - y);                                                 \
    case PN_K_MUL: LANES(Bits, Bits, (x * y));                                               \
    case PN_K_MULHI: LANES(T, T, ((Twice)x * y) >> (width));                                 \
    case PN_K_DIV: LANES(T, T, !y ? 0 : is_signed && y == (T)-1 ? (T)(0 - (Bits)x) : x / y); \
    case PN_K_REM: LANES(T, T, !y || (is_signed && y == (T)-1) ? 0 : x % y);                 \
    case PN_K_MIN: LANES(T, T, x < y ? x : y);                                               \
    case PN_K_MAX: LANES(T, T, x > y ? x : y);                                               \
    case PN_K_AND: LANES(Bits, Bits, (x & y));                                               \
    case PN_K_OR: LANES(Bits, Bits, x | y);                                                  \
    case PN_K_XOR: LANES(Bits, Bits, x ^ y);                                                 \
    case PN_K_SHL: LANES(Bits, Bits, x << y % (width));                                      \
    case PN_K_SHR: LANES(T, T, x >> (Bits)y % (width)); COMPARISONS(T);                      \
    default: return;                                                                         \
    }                                                                                        \
  }

INTEGER_OPS(s32, u32, int64_t, 32)
INTEGER_OPS(u32, u32, uint64_t, 32)
INTEGER_OPS(s64, u64, __int128, 64)
INTEGER_OPS(u64, u64, unsigned __int128, 64)

// Choosing both ways round differs only for zeros and NaNs, where merging the bits is right.
#define FLOAT_OPS(T, Bits, suffix)                                    \
  INLINE Bits least_##T(T x, T y) {                                   \
    return AS(Bits, T, x < y ? x : y) | AS(Bits, T, y < x ? y : x);   \
  }                                                                   \
  INLINE void compute_##T(int op, operands with) {                    \
    switch (op) {                                                     \
    case PN_K_NEG: LANES(T, T, -x);                                   \
    case PN_K_ABS: LANES(T, T, fabs##suffix(x));                      \
    case PN_K_SQRT: LANES(T, T, sqrt##suffix(x));                     \
    case PN_K_FLOOR: LANES(T, T, floor##suffix(x));                   \
    case PN_K_CEIL: LANES(T, T, ceil##suffix(x));                     \
    case PN_K_TRUNC: LANES(T, T, trunc##suffix(x));                   \
    case PN_K_RINT: LANES(T, T, rint##suffix(x));                     \
    case PN_K_ADD: LANES(T, T, x + y);                                \
    case PN_K_SUB: LANES(T, T, x - y);                                \
    case PN_K_MUL: LANES(T, T, (x * y));                              \
    case PN_K_DIV: LANES(T, T, x / y);                                \
    case PN_K_MIN: LANES(Bits, T, least_##T(x, y));                   \
    case PN_K_MAX: LANES(T, T, -AS(T, Bits, least_##T(-x, -y)));      \
    case PN_I_FMA: LANES(T, T, fma##suffix(x, y, z)); COMPARISONS(T); \
    default: return;                                                  \
    }                                                                 \
  }

FLOAT_OPS(f32, u32, f)
FLOAT_OPS(f64, u64, )

#define WRAPPED(To, low, high) x
#define SATURATED(To, low, high) \
  x != x ? 0 : x <= (double)(low) ? (low) : x >= (double)(high) ? (high) : (To)x

#define CONVERSIONS(T, LIMITED)                                     \
  INLINE void convert_##T(pn_dtype to, operands with) {             \
    switch (to) {                                                   \
    case PN_S32: LANES(s32, T, LIMITED(s32, INT32_MIN, INT32_MAX)); \
    case PN_U32: LANES(u32, T, LIMITED(u32, 0, UINT32_MAX));        \
    case PN_S64: LANES(s64, T, LIMITED(s64, INT64_MIN, INT64_MAX)); \
    case PN_U64: LANES(u64, T, LIMITED(u64, 0, UINT64_MAX));        \
    case PN_F32: LANES(f32, T, x);                                  \
    default: LANES(f64, T, x);                                      \
    }                                                               \
  }

CONVERSIONS(s32, WRAPPED)
CONVERSIONS(u32, WRAPPED)
CONVERSIONS(s64, WRAPPED)
CONVERSIONS(u64, WRAPPED)
CONVERSIONS(f32, SATURATED)
CONVERSIONS(f64, SATURATED)

INLINE uint32_t to_bf16(float x) {
  uint32_t bits = AS(u32, f32, x);
  return x != x ? PN_HALF_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE uint32_t to_f16(float x) {
  return x != x ? PN_HALF_NAN : (uint32_t)pn_encode_float(PN_F16, x);
}

INLINE uint32_t from_f16(uint32_t bits) {
  float x = (float)pn_decode_float(PN_F16, bits);
  return x != x ? INT32_MAX : AS(u32, f32, x);
}

INLINE float flushed(float x) { return fabsf(x) < FLT_MIN ? copysignf(0, x) : x; }

#define SELECT(T)                                                      \
  for (int lane = 0; lane < with.lanes; lane++) {                      \
    T yes = ((const T *)with.b)[lane], no = ((const T *)with.c)[lane]; \
    ((T *)with.out)[lane] = ((const u32 *)with.a)[lane] ? yes : no;    \
  }

INLINE void choose(pn_dtype type, operands with) {
  if (pn_is_wide(type)) {
    SELECT(u64)
  } else {
    SELECT(u32)
  }
}

#define BY_TYPE(type, function, argument)             \
  switch (type) {                                     \
  case PN_S32: function##_s32(argument, with); break; \
  case PN_S64: function##_s64(argument, with); break; \
  case PN_U64: function##_u64(argument, with); break; \
  case PN_F32: function##_f32(argument, with); break; \
  case PN_F64: function##_f64(argument, with); break; \
  default: function##_u32(argument, with);            \
  }

INLINE void evaluate(const pn_instruction *instruction, pn_dtype from, operands with) {
  switch (instruction->op) {
  case PN_K_FAST_EXP2: LANES(f32, f32, flushed((float)exp2((double)x)));
  case PN_K_FAST_LOG2: LANES(f32, f32, log2((double)flushed(x)));
  case PN_K_FAST_RCP: LANES(f32, f32, flushed(1 / flushed(x)));
  case PN_K_FAST_RSQRT: LANES(f32, f32, 1 / sqrtf(flushed(x)));
  case PN_I_SELECT: choose(instruction->type, with); return;
  case PN_I_CONVERT: BY_TYPE(from, convert, instruction->type) return;
  case PN_I_BITCAST: memcpy(with.out, with.a, (size_t)with.lanes * pn_dtype_bytes(from)); return;
  case PN_I_PACK_HALVES:
    if (instruction->variant == PN_BF16) LANES(u32, f32, to_bf16(x) | to_bf16(y) << 16);
    LANES(u32, f32, to_f16(x) | to_f16(y) << 16);
  case PN_I_UNPACK_F16: LANES(u32, u32, from_f16(x));
  default: BY_TYPE(from, compute, instruction->op)
  }
}

#ifdef __x86_64__
// Without these extensions, each fused multiply-add and each rounding is a library call.
__attribute__((target("avx2,fma"))) static void evaluate_with_avx2(
    const pn_instruction *instruction, pn_dtype from, int lanes, void *restrict out, const void *a,
    const void *b, const void *c) {
  evaluate(instruction, from, (operands){lanes, out, a, b, c});
}
#endif

void pn_evaluate(const pn_instruction *instruction, pn_dtype first_operand_type, int lanes,
                 void *restrict out, const void *a, const void *b, const void *c) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    evaluate_with_avx2(instruction, first_operand_type, lanes, out, a, b, c);
    return;
  }
#endif
  evaluate(instruction, first_operand_type, (operands){lanes, out, a, b, c});
}
