// Shorthand for writing formulas in kernel IR.
//
// The macros use the builder `k` that is in scope. An operand is a pn_reg, or a number of any other
// C type, which becomes a constant of the type of the registers beside it.
#pragma once

#include <math.h>

#include "kernel/kernel.h"
#include "kernel/math/coefficients.h"

typedef struct {
  pn_reg reg; // None for a number.
  double real;
  int64_t integer;
} pn_formula_term;

static inline pn_formula_term pn_register_term(pn_reg reg) { return (pn_formula_term){.reg = reg}; }
static inline pn_formula_term pn_real_term(double real) { return (pn_formula_term){.real = real}; }

static inline pn_formula_term pn_integer_term(int64_t integer) {
  return (pn_formula_term){.real = (double)integer, .integer = integer};
}

#define TERM(x)                      \
  _Generic((x), pn_reg               \
           : pn_register_term, float \
           : pn_real_term, double    \
           : pn_real_term, default   \
           : pn_integer_term)(x)

pn_reg pn_term_like(pn_kernel_builder *k, pn_reg like, pn_formula_term term);
pn_reg pn_term_binary(pn_kernel_builder *k, pn_kernel_op op, pn_formula_term a, pn_formula_term b);
pn_reg pn_term_fma(pn_kernel_builder *k, pn_reg a, pn_formula_term b, pn_formula_term c);
pn_reg pn_term_select(pn_kernel_builder *k, pn_reg condition, pn_formula_term yes,
                      pn_formula_term no);

#define LIKE(like, number) pn_term_like(k, like, TERM(number))
#define BINARY(op, a, b) pn_term_binary(k, op, TERM(a), TERM(b))
#define FMA(a, b, c) pn_term_fma(k, a, TERM(b), TERM(c))
#define SELECT(condition, yes, no) pn_term_select(k, condition, TERM(yes), TERM(no))
#define NEG(x) pn_k_unary(k, PN_K_NEG, x)
#define ABS(x) pn_k_unary(k, PN_K_ABS, x)
#define NOT(x) pn_k_unary(k, PN_K_NOT, x)
#define SQRT(x) pn_k_unary(k, PN_K_SQRT, x)
#define TRUNC(x) pn_k_unary(k, PN_K_TRUNC, x)
#define FAST_EXP2(x) pn_k_unary(k, PN_K_FAST_EXP2, x)
#define FAST_LOG2(x) pn_k_unary(k, PN_K_FAST_LOG2, x)
#define FAST_RCP(x) pn_k_unary(k, PN_K_FAST_RCP, x)
#define ADD(a, b) BINARY(PN_K_ADD, a, b)
#define SUB(a, b) BINARY(PN_K_SUB, a, b)
#define MUL(a, b) BINARY(PN_K_MUL, a, b)
#define DIV(a, b) BINARY(PN_K_DIV, a, b)
#define AND(a, b) BINARY(PN_K_AND, a, b)
#define OR(a, b) BINARY(PN_K_OR, a, b)
#define XOR(a, b) BINARY(PN_K_XOR, a, b)
#define SHL(a, b) BINARY(PN_K_SHL, a, b)
#define SHR(a, b) BINARY(PN_K_SHR, a, b)
#define EQ(a, b) BINARY(PN_K_EQ, a, b)
#define NE(a, b) BINARY(PN_K_NE, a, b)
#define LT(a, b) BINARY(PN_K_LT, a, b)
#define LE(a, b) BINARY(PN_K_LE, a, b)
#define GT(a, b) BINARY(PN_K_GT, a, b)
#define GE(a, b) BINARY(PN_K_GE, a, b)

static inline const pn_dtype_info *pn_format_of(const pn_kernel_builder *k, pn_reg x) {
  return &pn_dtypes[pn_k_type(k, x)];
}

static inline bool pn_is_f64(const pn_kernel_builder *k, pn_reg x) {
  return pn_k_type(k, x) == PN_F64;
}

// Whether the PN_K_FAST_* primitives apply to `x`.
static inline bool pn_has_fast_math(const pn_kernel_builder *k, pn_reg x) {
  return pn_k_type(k, x) == PN_F32 && pn_is_gpu(pn_k_target(k));
}

static inline double pn_smallest_normal(const pn_dtype_info *format) {
  return ldexp(1, 1 - format->bias);
}

// The same bits as another kind of register.
pn_reg pn_as_signed(pn_kernel_builder *k, pn_reg x);
pn_reg pn_as_unsigned(pn_kernel_builder *k, pn_reg x);
pn_reg pn_as_float(pn_kernel_builder *k, pn_reg x);

bool pn_is_float_constant(const pn_kernel_builder *k, pn_reg x, double *value);

pn_reg pn_is_nan(pn_kernel_builder *k, pn_reg x);
pn_reg pn_is_infinite(pn_kernel_builder *k, pn_reg x);
pn_reg pn_is_finite(pn_kernel_builder *k, pn_reg x);
pn_reg pn_has_sign_bit(pn_kernel_builder *k, pn_reg x);
pn_reg pn_copy_sign(pn_kernel_builder *k, pn_reg magnitude, pn_reg sign);

// NaN passes through both.
pn_reg pn_at_most(pn_kernel_builder *k, pn_reg x, double limit);
pn_reg pn_at_least(pn_kernel_builder *k, pn_reg x, double limit);

// 1 / x to within an ULP or two, unless either is subnormal.
pn_reg pn_quick_reciprocal(pn_kernel_builder *k, pn_reg x);

pn_reg pn_polynomial_at(pn_kernel_builder *k, const pn_polynomial *polynomial, pn_reg x);
// x + x^3 P(x^2)
pn_reg pn_odd_series_at(pn_kernel_builder *k, const pn_polynomial *polynomial, pn_reg x);

// An integer in two forms, neither of which needs a conversion instruction.
typedef struct {
  pn_reg value; // A float.
  pn_reg bits;  // Signed. Its lower half is that of the integer.
} pn_whole;

// The integer nearest to x * factor, which must be below 2^22 in magnitude, or 2^51 for an F64.
pn_whole pn_nearest_whole(pn_kernel_builder *k, pn_reg x, double factor);

// A number of twice the precision, as the unevaluated sum of two floats.
typedef struct {
  pn_reg high, low;
} pn_wide;

pn_wide pn_wide_constant(pn_kernel_builder *k, pn_reg like, double high, double low);
pn_wide pn_wide_ln2(pn_kernel_builder *k, pn_reg like);
pn_wide pn_wide_log2e(pn_kernel_builder *k, pn_reg like);
pn_wide pn_exact_product(pn_kernel_builder *k, pn_reg a, pn_reg b);
pn_wide pn_exact_sum(pn_kernel_builder *k, pn_reg a, pn_reg b);
pn_wide pn_exact_ordered_sum(pn_kernel_builder *k, pn_reg larger, pn_reg smaller); // Or 0 and any.
