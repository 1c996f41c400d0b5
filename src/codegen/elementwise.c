#include "codegen/elementwise.h"

#include "base/numbers.h"
#include "kernel/math/complex.h"
#include "kernel/math/formula.h"
#include "kernel/math/integer.h"
#include "kernel/math/narrow.h"
#include "kernel/math/real.h"

enum { MOST_OPERANDS = 3 };

// The ops that are one instruction on every real type they take.
static const struct {
  bool exists;
  pn_kernel_op op;
} instructions[PN_OP_COUNT] = {
    [PN_OP_ABS] = {true, PN_K_ABS},         [PN_OP_NEGATE] = {true, PN_K_NEG},
    [PN_OP_NOT] = {true, PN_K_NOT},         [PN_OP_SQRT] = {true, PN_K_SQRT},
    [PN_OP_FLOOR] = {true, PN_K_FLOOR},     [PN_OP_CEIL] = {true, PN_K_CEIL},
    [PN_OP_ROUND_EVEN] = {true, PN_K_RINT}, [PN_OP_ADD] = {true, PN_K_ADD},
    [PN_OP_SUBTRACT] = {true, PN_K_SUB},    [PN_OP_MULTIPLY] = {true, PN_K_MUL},
    [PN_OP_MAXIMUM] = {true, PN_K_MAX},     [PN_OP_MINIMUM] = {true, PN_K_MIN},
    [PN_OP_AND] = {true, PN_K_AND},         [PN_OP_OR] = {true, PN_K_OR},
    [PN_OP_XOR] = {true, PN_K_XOR},
};

static const struct {
  pn_complex_function *of_complex;
  pn_real_function *of_real, *coarse;
} functions[PN_OP_COUNT] = {
    [PN_OP_NEGATE] = {pn_complex_negate, NULL, NULL},
    [PN_OP_SIGN] = {pn_complex_sign, NULL, NULL},
    [PN_OP_ROUND_AFZ] = {NULL, pn_round, NULL},
    [PN_OP_SQRT] = {pn_complex_sqrt, NULL, NULL},
    [PN_OP_RSQRT] = {pn_complex_rsqrt, pn_rsqrt, NULL},
    [PN_OP_CBRT] = {pn_complex_cbrt, pn_cbrt, NULL},
    [PN_OP_EXP] = {pn_complex_exp, pn_exp, pn_coarse_exp},
    [PN_OP_EXP2] = {pn_complex_exp2, pn_exp2, NULL},
    [PN_OP_EXPM1] = {pn_complex_expm1, pn_expm1, NULL},
    [PN_OP_LOG] = {pn_complex_log, pn_log, pn_coarse_log},
    [PN_OP_LOG2] = {pn_complex_log2, pn_log2, NULL},
    [PN_OP_LOG1P] = {pn_complex_log1p, pn_log1p, NULL},
    [PN_OP_LOGISTIC] = {pn_complex_logistic, pn_logistic, pn_coarse_logistic},
    [PN_OP_TANH] = {pn_complex_tanh, pn_tanh, pn_coarse_tanh},
    [PN_OP_SIN] = {pn_complex_sin, pn_sin, NULL},
    [PN_OP_COS] = {pn_complex_cos, pn_cos, NULL},
    [PN_OP_TAN] = {pn_complex_tan, pn_tan, NULL},
    [PN_OP_ERF] = {NULL, pn_erf, pn_coarse_erf},
};

static pn_complex_operator *const complex_operators[PN_OP_COUNT] = {
    [PN_OP_ADD] = pn_complex_add,           [PN_OP_SUBTRACT] = pn_complex_subtract,
    [PN_OP_MULTIPLY] = pn_complex_multiply, [PN_OP_DIVIDE] = pn_complex_divide,
    [PN_OP_POWER] = pn_complex_pow,         [PN_OP_ATAN2] = pn_complex_atan2,
};

static _Noreturn void reject(pn_kernel_builder *k, pn_op op, pn_dtype dtype) {
  pn_raise(pn_k_arena(k), PN_UNIMPLEMENTED, "%s is not defined for elements of type %s",
           pn_ops[op].name, pn_dtypes[dtype].name);
}

// `b` is none for an op of one operand.
static pn_reg emit_instruction(pn_kernel_builder *k, pn_op op, pn_dtype dtype, pn_reg a, pn_reg b) {
  if (!instructions[op].exists) reject(k, op, dtype);
  return b ? pn_k_binary(k, instructions[op].op, a, b) : pn_k_unary(k, instructions[op].op, a);
}

// Integers

// The result still needs wrapping to the type.
static pn_reg integer_operation(pn_kernel_builder *k, pn_op op, pn_dtype dtype, pn_reg a,
                                pn_reg b) {
  int bits = pn_dtypes[dtype].bits;
  switch (op) {
  case PN_OP_SIGN: return BINARY(PN_K_MIN, pn_is_signed(dtype) ? BINARY(PN_K_MAX, a, -1) : a, 1);
  case PN_OP_POPCNT: return pn_k_unary(k, PN_K_POPCNT, pn_zero_extend(k, a, bits));
  case PN_OP_CLZ:
    return SUB(pn_k_unary(k, PN_K_CLZ, pn_zero_extend(k, a, bits)), pn_max(32 - bits, 0));
  case PN_OP_DIVIDE: return pn_integer_divide(k, a, b);
  case PN_OP_REMAINDER: return pn_integer_remainder(k, a, b);
  case PN_OP_POWER: return pn_integer_power(k, a, b);
  case PN_OP_SHIFT_LEFT: return pn_shift_left(k, a, b, bits);
  case PN_OP_SHIFT_RIGHT_LOGICAL: return pn_shift_right_logical(k, a, b, bits);
  case PN_OP_SHIFT_RIGHT_ARITHMETIC: return pn_shift_right_arithmetic(k, a, b, bits);
  default: return emit_instruction(k, op, dtype, a, b);
  }
}

static pn_reg emit_integer(pn_kernel_builder *k, pn_op op, pn_dtype dtype, pn_reg a, pn_reg b) {
  pn_reg result = integer_operation(k, op, dtype, a, b);
  bool stays_in_range = op == PN_OP_AND || op == PN_OP_OR || op == PN_OP_XOR ||
                        op == PN_OP_MAXIMUM || op == PN_OP_MINIMUM;
  return stays_in_range ? result : pn_wrap(k, result, dtype);
}

// Addition saturates. The other arithmetic is that of a one-bit unsigned integer.
static pn_reg emit_boolean(pn_kernel_builder *k, pn_op op, pn_reg a, pn_reg b) {
  if (op == PN_OP_NOT) return NOT(a);
  if (op == PN_OP_XOR) return XOR(a, b);
  if (op == PN_OP_OR || op == PN_OP_ADD || op == PN_OP_MAXIMUM) return OR(a, b);
  if (op == PN_OP_AND || op == PN_OP_MULTIPLY || op == PN_OP_MINIMUM) return AND(a, b);
  pn_reg one = pn_k_int(k, PN_U32, 1);
  pn_reg bit = integer_operation(k, op, PN_PRED, SELECT(a, one, 0), b ? SELECT(b, one, 0) : 0);
  return NE(AND(bit, 1), 0);
}

// Floats

// The result still needs rounding to the type.
static pn_reg float_operation(pn_kernel_builder *k, pn_op op, pn_dtype dtype, pn_reg a, pn_reg b) {
  if (functions[op].coarse && pn_is_narrow_float(dtype) && pn_has_fast_math(k, a)) {
    return functions[op].coarse(k, a);
  }
  if (functions[op].of_real) return functions[op].of_real(k, a);
  switch (op) {
  case PN_OP_SIGN: return SELECT(GT(ABS(a), 0), pn_copy_sign(k, LIKE(a, 1), a), a);
  case PN_OP_DIVIDE: return pn_divide(k, a, b, dtype);
  case PN_OP_REMAINDER: return pn_fmod(k, a, b);
  case PN_OP_POWER: return pn_pow(k, a, b);
  case PN_OP_ATAN2: return pn_atan2(k, a, b);
  default: return emit_instruction(k, op, dtype, a, b);
  }
}

// Whether the op's result is already a value of its narrow type. The 8-bit formats may lack a zero,
// a negative zero, or the integer above their largest value.
static bool is_exact(pn_op op, pn_dtype dtype) {
  switch (op) {
  case PN_OP_ABS:
  case PN_OP_NEGATE:
  case PN_OP_SIGN:
  case PN_OP_FLOOR:
  case PN_OP_CEIL:
  case PN_OP_ROUND_AFZ:
  case PN_OP_ROUND_EVEN:
  case PN_OP_REMAINDER:
  case PN_OP_MAXIMUM:
  case PN_OP_MINIMUM: return pn_is_half(dtype);
  default: return false;
  }
}

static pn_reg emit_float(pn_kernel_builder *k, pn_op op, const pn_attributes *attributes,
                         pn_dtype dtype, pn_reg a, pn_reg b) {
  pn_reg result = op == PN_OP_REDUCE_PRECISION
                      ? pn_reduce_precision(k, a, dtype, attributes->reduce_precision.exponent_bits,
                                            attributes->reduce_precision.mantissa_bits)
                      : float_operation(k, op, dtype, a, b);
  bool rounds = pn_is_narrow_float(dtype) && !is_exact(op, dtype);
  return rounds ? pn_narrow_round(k, result, dtype) : result;
}

static pn_reg emit_fma(pn_kernel_builder *k, pn_dtype dtype, pn_reg a, pn_reg b, pn_reg c) {
  if (!pn_is_float(dtype)) reject(k, PN_OP_FMA, dtype);
  if (!pn_is_narrow_float(dtype)) return FMA(a, b, c);
  return pn_narrow_round(k, pn_narrow_fma(k, a, b, c, dtype), dtype);
}

// Comparisons

// Sign and magnitude become one rising number: negative values are inverted, others gain the sign.
// A narrow float's register is in the same order as it, unless unpacking has reset a NaN.
pn_reg pn_emit_order_key(pn_kernel_builder *k, pn_element x) {
  pn_reg bits =
      pn_as_signed(k, pn_is_native_f16(k, x.dtype) ? SHL(pn_f16_word(k, x.re), 16) : x.re);
  int top = pn_format_of(k, bits)->bits - 1;
  return pn_as_unsigned(k, XOR(bits, OR(SHR(bits, top), pn_bit(top))));
}

// Complex numbers compare by their real parts, then by their imaginary parts.
static pn_reg compare(pn_kernel_builder *k, pn_direction direction, pn_element a, pn_element b) {
  static const pn_kernel_op tests[] = {[PN_EQ] = PN_K_EQ, [PN_NE] = PN_K_NE, [PN_GE] = PN_K_GE,
                                       [PN_GT] = PN_K_GT, [PN_LE] = PN_K_LE, [PN_LT] = PN_K_LT};
  pn_reg by_real_part = BINARY(tests[direction], a.re, b.re);
  if (!a.im) return by_real_part;
  return SELECT(EQ(a.re, b.re), BINARY(tests[direction], a.im, b.im), by_real_part);
}

static pn_reg emit_compare(pn_kernel_builder *k, const pn_attributes *attributes, pn_element a,
                           pn_element b) {
  if (a.dtype == PN_PRED) {
    a.re = pn_element_to_bits(k, a);
    b.re = pn_element_to_bits(k, b);
  } else if (attributes->compare.total_order && pn_is_float(a.dtype)) {
    a.re = pn_emit_order_key(k, a);
    b.re = pn_emit_order_key(k, b);
  }
  return compare(k, (pn_direction)attributes->compare.direction, a, b);
}

// Complex numbers

static pn_element emit_complex(pn_kernel_builder *k, pn_op op, pn_dtype dtype, pn_element a,
                               pn_element b) {
  if (op == PN_OP_MAXIMUM || op == PN_OP_MINIMUM) {
    pn_reg first = compare(k, op == PN_OP_MAXIMUM ? PN_GE : PN_LE, a, b);
    return pn_element_select(k, OR(first, pn_is_nan(k, a.re)), a, b);
  }
  pn_complex z = {a.re, a.im};
  if (op == PN_OP_ABS) return (pn_element){.dtype = dtype, .re = pn_complex_abs(k, z)};
  if (complex_operators[op]) {
    z = complex_operators[op](k, z, (pn_complex){b.re, b.im});
  } else {
    if (!functions[op].of_complex) reject(k, op, dtype);
    z = functions[op].of_complex(k, z);
  }
  return (pn_element){dtype, z.re, z.im};
}

static pn_element emit_arithmetic(pn_kernel_builder *k, pn_op op, const pn_attributes *attributes,
                                  pn_dtype dtype, pn_element a, pn_element b) {
  switch (pn_dtypes[a.dtype].kind) {
  case PN_BOOLEAN: return (pn_element){dtype, emit_boolean(k, op, a.re, b.re), 0};
  case PN_SIGNED:
  case PN_UNSIGNED: return (pn_element){dtype, emit_integer(k, op, dtype, a.re, b.re), 0};
  case PN_FLOAT: return (pn_element){dtype, emit_float(k, op, attributes, dtype, a.re, b.re), 0};
  case PN_COMPLEX: return emit_complex(k, op, dtype, a, b);
  default: reject(k, op, a.dtype);
  }
}

pn_element pn_emit_elementwise(pn_kernel_builder *k, pn_op op, const pn_attributes *attributes,
                               pn_dtype dtype, const pn_element *operands) {
  pn_element a = operands[0], b = pn_ops[op].operand_count > 1 ? operands[1] : (pn_element){0};
  switch (op) {
  case PN_OP_CONVERT: return pn_element_convert(k, a, dtype);
  case PN_OP_BITCAST:
    return dtype == a.dtype ? a : pn_element_from_bits(k, dtype, pn_element_to_bits(k, a));
  case PN_OP_SELECT: return pn_element_select(k, a.re, b, operands[2]);
  case PN_OP_FMA: return (pn_element){dtype, emit_fma(k, dtype, a.re, b.re, operands[2].re), 0};
  case PN_OP_COMPARE: return (pn_element){dtype, emit_compare(k, attributes, a, b), 0};
  case PN_OP_IS_FINITE: return (pn_element){dtype, pn_is_finite(k, a.re), 0};
  case PN_OP_COMPLEX: return (pn_element){dtype, a.re, b.re};
  case PN_OP_REAL: return (pn_element){dtype, a.re, 0};
  case PN_OP_IMAG: return (pn_element){dtype, a.im ? a.im : LIKE(a.re, 0), 0};
  default: return emit_arithmetic(k, op, attributes, dtype, a, b);
  }
}

static pn_element emit_scalar_node(pn_kernel_builder *k, const pn_node *node,
                                   const pn_element *values) {
  pn_dtype dtype = node->results.at[0]->type.dtype;
  if (node->op == PN_OP_CONSTANT) {
    return pn_element_constant(k, dtype, node->attributes.constant.data);
  }
  if (pn_has_trait(node->op, PN_REINDEXES)) return values[node->operands.at[0]->id];
  pn_element operands[MOST_OPERANDS] = {0};
  for (int i = 0; i < node->operands.count; i++) operands[i] = values[node->operands.at[i]->id];
  return pn_emit_elementwise(k, node->op, &node->attributes, dtype, operands);
}

static bool is_scalar_node(const pn_node *node) {
  bool simple = node->op == PN_OP_CONSTANT || pn_has_trait(node->op, PN_ELEMENTWISE | PN_REINDEXES);
  return simple && pn_element_count(node->results.at[0]->type) == 1;
}

void pn_emit_region(pn_kernel_builder *k, const pn_graph *region, const pn_element *arguments,
                    pn_element *results) {
  pn_element *values = PN_NEW_ARRAY(pn_k_arena(k), pn_element, region->value_count);
  for (int i = 0; i < region->parameters.count; i++) {
    values[region->parameters.at[i]->id] = arguments[i];
  }
  PN_EACH (node, region->nodes) {
    if (!is_scalar_node(*node)) {
      pn_raise_at(pn_k_arena(k), *node, PN_UNIMPLEMENTED,
                  "a combiner or comparator may only hold elementwise ops on scalars");
    }
    values[(*node)->results.at[0]->id] = emit_scalar_node(k, *node, values);
  }
  for (int i = 0; i < region->results.count; i++) results[i] = values[region->results.at[i]->id];
}
