// Identities of elementwise ops. Each holds for every input, NaN and signed zeros included.
#include <math.h>

#include "passes/rules.h"

static pn_value *constant_to_the_right(pn_builder *builder, const pn_node_spec *spec) {
  static const pn_direction mirrored[] = {PN_EQ, PN_NE, PN_LE, PN_LT, PN_GE, PN_GT};
  pn_value *a = spec->operands.at[0], *b = spec->operands.at[1];
  if (!pn_fill_element(a) || pn_fill_element(b)) return NULL;
  pn_node_spec swapped = *spec;
  if (spec->op == PN_OP_COMPARE) {
    swapped.attributes.compare.direction = mirrored[spec->attributes.compare.direction];
  }
  return pn_reapply(builder, &swapped, PN_VALUES(b, a));
}

static bool is_all_ones(const pn_value *value) {
  pn_int128 number;
  return pn_splat_integer(value, &number) &&
         !(~number & (((pn_int128)1 << pn_dtypes[value->type.dtype].bits) - 1));
}

// Whether `x op value` is always x. A float's x + 0 is not, since it turns -0 into 0.
static bool is_neutral(pn_op op, const pn_value *value) {
  switch (op) {
  case PN_OP_ADD: return pn_is_filled_with(value, -0.0);
  case PN_OP_MULTIPLY:
  case PN_OP_DIVIDE:
  case PN_OP_POWER: return pn_is_filled_with(value, 1);
  case PN_OP_MAXIMUM: return pn_is_filled_with(value, -INFINITY);
  case PN_OP_MINIMUM: return pn_is_filled_with(value, INFINITY);
  case PN_OP_AND: return is_all_ones(value);
  case PN_OP_SUBTRACT:
  case PN_OP_OR:
  case PN_OP_XOR:
  case PN_OP_SHIFT_LEFT:
  case PN_OP_SHIFT_RIGHT_ARITHMETIC:
  case PN_OP_SHIFT_RIGHT_LOGICAL: return pn_is_filled_with(value, 0);
  default: return false;
  }
}

// Whether `x op value` is always `value`.
static bool is_absorbing(pn_op op, const pn_value *value) {
  if (op == PN_OP_OR) return is_all_ones(value);
  return (op == PN_OP_AND || op == PN_OP_MULTIPLY) && pn_is_exact(value->type.dtype) &&
         pn_is_filled_with(value, 0);
}

static pn_value *trivial_operand(pn_builder *builder, const pn_node_spec *spec) {
  if (spec->operands.count != 2) return NULL;
  pn_op op = spec->op;
  pn_value *a = spec->operands.at[0], *b = spec->operands.at[1];
  if (is_neutral(op, b)) return a;
  if (is_absorbing(op, b)) return b;
  if (a != b) return NULL;
  if (op == PN_OP_AND || op == PN_OP_OR || op == PN_OP_MAXIMUM || op == PN_OP_MINIMUM) return a;
  bool cancels = (op == PN_OP_XOR || op == PN_OP_SUBTRACT) && pn_is_exact(a->type.dtype);
  return cancels ? pn_integer(builder, a->type, 0) : NULL;
}

// (x + a) + b -> x + (a + b), and x - a -> x + -a, for integers: a counter's step is one constant.
static pn_value *gather_offsets(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_int128 outer, inner;
  if (!pn_is_integer(x->type.dtype) || !pn_splat_integer(spec->operands.at[1], &outer)) return NULL;
  if (spec->op == PN_OP_SUBTRACT) return pn_with_integer(builder, PN_OP_ADD, x, -outer);
  if (pn_defined_by(x, PN_OP_ADD) && pn_splat_integer(pn_operand(x, 1), &inner)) {
    return pn_with_integer(builder, PN_OP_ADD, pn_operand(x, 0), inner + outer);
  }
  if (!pn_defined_by(x, PN_OP_SUBTRACT) || !pn_splat_integer(pn_operand(x, 0), &inner)) return NULL;
  pn_value *total = pn_integer(builder, x->type, inner + outer);
  return pn_binary(builder, PN_OP_SUBTRACT, total, pn_operand(x, 1));
}

// 1 / value, if that is a constant power of two which its type holds; else NULL.
static pn_value *exact_reciprocal(pn_builder *builder, const pn_value *value) {
  pn_type type = value->type;
  double divisor;
  int exponent;
  if (!pn_splat_float(value, &divisor) || fabs(frexp(divisor, &exponent)) != 0.5) return NULL;
  uint64_t bits = pn_encode_float(type.dtype, 1 / divisor);
  return pn_decode_float(type.dtype, bits) * divisor == 1 ? pn_full_bits(builder, type, bits)
                                                          : NULL;
}

// x / 2^k -> x * 2^-k: both round the same real quotient. The gradient of a maximum or a minimum
// divides by a choice of 2 or 1.
static pn_value *divide_by_power_of_two(pn_builder *builder, const pn_node_spec *spec) {
  const pn_value *divisor = spec->operands.at[1];
  pn_value *factor = exact_reciprocal(builder, divisor);
  if (pn_defined_by(divisor, PN_OP_SELECT)) {
    pn_value *yes = exact_reciprocal(builder, pn_operand(divisor, 1));
    pn_value *no = exact_reciprocal(builder, pn_operand(divisor, 2));
    if (yes && no) factor = pn_select(builder, pn_operand(divisor, 0), yes, no);
  }
  return factor ? pn_binary(builder, PN_OP_MULTIPLY, spec->operands.at[0], factor) : NULL;
}

// x^2 -> x * x, which is the correctly rounded power.
static pn_value *square_by_multiplying(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  if (!pn_is_filled_with(spec->operands.at[1], 2)) return NULL;
  return pn_binary(builder, PN_OP_MULTIPLY, x, x);
}

// -(-x) -> x and not(not(x)) -> x. F8E8M0FNU has no sign to restore.
static pn_value *undo_itself(pn_builder *builder, const pn_node_spec *spec) {
  (void)builder;
  pn_value *x = spec->operands.at[0];
  return pn_defined_by(x, spec->op) && x->type.dtype != PN_F8E8M0FNU ? pn_operand(x, 0) : NULL;
}

static pn_value *part_of_complex(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  if (pn_defined_by(x, PN_OP_COMPLEX)) return pn_operand(x, spec->op == PN_OP_IMAG);
  if (pn_is_complex(x->type.dtype)) return NULL;
  return spec->op == PN_OP_REAL ? x : pn_full(builder, x->type, 0);
}

// A step through a type that holds every value changes nothing; a narrowing step rounds, and stays.
static pn_value *shorten_conversion(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  if (x->type.dtype == spec->types[0].dtype) return x;
  if (!pn_defined_by(x, spec->op)) return NULL;
  pn_value *source = pn_operand(x, 0);
  if (spec->op == PN_OP_CONVERT && !pn_dtype_holds(x->type.dtype, source->type.dtype)) return NULL;
  return pn_reapply(builder, spec, PN_VALUES(source));
}

// An arm that tests the condition again already knows the answer.
static pn_value *arm_of(pn_value *arm, const pn_value *condition, int position) {
  bool nested = pn_defined_by(arm, PN_OP_SELECT) && pn_operand(arm, 0) == condition;
  return nested ? pn_operand(arm, position) : arm;
}

static pn_value *simplify_select(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *condition = spec->operands.at[0];
  pn_value *yes = arm_of(spec->operands.at[1], condition, 1);
  pn_value *no = arm_of(spec->operands.at[2], condition, 2);
  pn_int128 known;
  if (pn_splat_integer(condition, &known)) return known ? yes : no;
  if (yes == no) return yes;
  bool changed = yes != spec->operands.at[1] || no != spec->operands.at[2];
  return changed ? pn_select(builder, condition, yes, no) : NULL;
}

static const pn_rule rules[] = {
    {PN_ANY_OP, PN_COMMUTES, .value = constant_to_the_right},
    {PN_OP_COMPARE, .value = constant_to_the_right},
    {PN_ANY_OP, PN_ELEMENTWISE, .value = trivial_operand},
    {PN_OP_ADD, .value = gather_offsets},
    {PN_OP_SUBTRACT, .value = gather_offsets},
    {PN_OP_DIVIDE, .value = divide_by_power_of_two},
    {PN_OP_POWER, .value = square_by_multiplying},
    {PN_OP_NEGATE, .value = undo_itself},
    {PN_OP_NOT, .value = undo_itself},
    {PN_OP_REAL, .value = part_of_complex},
    {PN_OP_IMAG, .value = part_of_complex},
    {PN_OP_CONVERT, .value = shorten_conversion},
    {PN_OP_BITCAST, .value = shorten_conversion},
    {PN_OP_SELECT, .value = simplify_select},
};
const pn_rules pn_algebra_rules = {rules, PN_COUNT_OF(rules)};
