// Computes, while compiling, ops on arrays that hold one number or whose range settles them.
//
// Floats fold only where IEEE 754 defines the result to the bit, so a kernel would get the same.
#include <math.h>

#include "passes/ranges.h"
#include "passes/rules.h"

static bool holds(int64_t direction, bool less, bool equal) {
  switch (direction) {
  case PN_EQ: return equal;
  case PN_NE: return !equal;
  case PN_GE: return !less;
  case PN_GT: return !less && !equal;
  case PN_LE: return less || equal;
  default: return less;
  }
}

static bool shift_integer(pn_op op, pn_int128 a, pn_int128 distance, int bits, pn_int128 *out) {
  if (distance < 0 || distance >= bits) return false;
  int unused = 64 - bits;
  uint64_t top = (uint64_t)a << unused;
  if (op == PN_OP_SHIFT_LEFT) *out = (uint64_t)a << distance;
  if (op == PN_OP_SHIFT_RIGHT_LOGICAL) *out = top >> unused >> distance;
  if (op == PN_OP_SHIFT_RIGHT_ARITHMETIC) *out = (int64_t)top >> unused >> distance;
  return true;
}

static bool compute_integer(pn_op op, pn_dtype dtype, pn_int128 a, pn_int128 b, pn_int128 *out) {
  switch (op) {
  case PN_OP_NOT: *out = ~a; return true;
  case PN_OP_NEGATE: *out = -a; return true;
  case PN_OP_ABS: *out = a < 0 ? -a : a; return true;
  case PN_OP_SIGN: *out = (a > 0) - (a < 0); return true;
  case PN_OP_ADD: *out = dtype == PN_PRED ? a | b : a + b; return true;
  case PN_OP_SUBTRACT: *out = a - b; return true;
  case PN_OP_MULTIPLY: *out = (pn_int128)(uint64_t)a * (int64_t)b; return true;
  case PN_OP_DIVIDE: *out = b > 0 ? a / b : 0; return b > 0;
  case PN_OP_REMAINDER: *out = b > 0 ? a % b : 0; return b > 0;
  case PN_OP_MAXIMUM: *out = a > b ? a : b; return true;
  case PN_OP_MINIMUM: *out = a < b ? a : b; return true;
  case PN_OP_AND: *out = a & b; return true;
  case PN_OP_OR: *out = a | b; return true;
  case PN_OP_XOR: *out = a ^ b; return true;
  case PN_OP_SHIFT_LEFT:
  case PN_OP_SHIFT_RIGHT_LOGICAL:
  case PN_OP_SHIFT_RIGHT_ARITHMETIC: return shift_integer(op, a, b, pn_dtypes[dtype].bits, out);
  default: return false;
  }
}

static pn_value *last_operand(const pn_node_spec *spec) {
  return spec->operands.at[spec->operands.count - 1];
}

static pn_value *fold_integers(pn_builder *builder, const pn_node_spec *spec) {
  pn_int128 a, b, result = 0;
  if (!pn_splat_integer(spec->operands.at[0], &a) || !pn_splat_integer(last_operand(spec), &b) ||
      !compute_integer(spec->op, spec->types[0].dtype, a, b, &result)) {
    return NULL;
  }
  return pn_integer(builder, spec->types[0], result);
}

// NaN if the op is not one to fold. A double has more than twice the digits of any narrower type,
// so rounding its result again gives what rounding once would.
static double compute_float(const pn_node_spec *spec, double a, double b) {
  switch (spec->op) {
  case PN_OP_NEGATE: return -a;
  case PN_OP_ABS: return fabs(a);
  case PN_OP_FLOOR: return floor(a);
  case PN_OP_CEIL: return ceil(a);
  case PN_OP_SQRT: return sqrt(a);
  case PN_OP_ADD: return a + b;
  case PN_OP_SUBTRACT: return a - b;
  case PN_OP_MULTIPLY: return a * b;
  case PN_OP_DIVIDE: return a / b;
  case PN_OP_MAXIMUM: return a == b ? NAN : fmax(a, b); // C leaves open which zero wins.
  case PN_OP_MINIMUM: return a == b ? NAN : fmin(a, b);
  case PN_OP_IS_FINITE: return isfinite(a) != 0;
  case PN_OP_CONVERT: return a;
  case PN_OP_COMPARE:
    if (spec->attributes.compare.total_order) return NAN;
    return holds(spec->attributes.compare.direction, a < b, a == b);
  default: return NAN;
  }
}

// `number` converted to a type, or NULL where formats disagree on how.
static pn_value *converted(pn_builder *builder, pn_type type, double number) {
  if (isnan(number)) return NULL;
  if (type.dtype == PN_PRED) return pn_integer(builder, type, number != 0);
  if (pn_is_integer(type.dtype)) {
    if (fabs(number) > 0x1p53) return NULL;
    pn_range value = {(pn_int128)number, (pn_int128)number};
    if (!pn_range_within(value, pn_dtype_range(type.dtype))) return NULL;
    return pn_integer(builder, type, value.low);
  }
  if (!pn_is_float(type.dtype)) return NULL;
  uint64_t bits = pn_encode_float(type.dtype, number);
  if (pn_dtypes[type.dtype].bits < 16 && pn_decode_float(type.dtype, bits) != number) return NULL;
  return pn_full_bits(builder, type, bits);
}

static pn_value *fold_floats(pn_builder *builder, const pn_node_spec *spec) {
  double a, b;
  if (!pn_splat_float(spec->operands.at[0], &a) || !pn_splat_float(last_operand(spec), &b)) {
    return NULL;
  }
  return isnan(a) || isnan(b) ? NULL
                              : converted(builder, spec->types[0], compute_float(spec, a, b));
}

static pn_value *convert_integer(pn_builder *builder, const pn_node_spec *spec) {
  pn_int128 number;
  if (!pn_splat_integer(spec->operands.at[0], &number)) return NULL;
  if (pn_is_integer(spec->types[0].dtype)) return pn_integer(builder, spec->types[0], number);
  bool fits_double = (pn_int128)(double)number == number;
  return fits_double ? converted(builder, spec->types[0], (double)number) : NULL;
}

// Reindexing or reinterpreting an array of one element keeps its bytes.
static pn_value *retype_splat(pn_builder *builder, const pn_node_spec *spec) {
  const void *element = pn_fill_element(spec->operands.at[0]);
  pn_type type = spec->types[0];
  if (!element) return NULL;
  return pn_constant(builder, type, (pn_bytes){element, pn_dtype_bytes(type.dtype)});
}

static pn_value *element_of_constant(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  if (!pn_defined_by(x, PN_OP_CONSTANT) || pn_element_count(spec->types[0]) != 1) return NULL;
  int64_t offset = 0, width = pn_dtype_bytes(x->type.dtype);
  for (int d = 0; d < pn_rank(x); d++) {
    offset = offset * pn_dim(x, d) + spec->attributes.slice.starts.at[d];
  }
  const char *elements = x->node->attributes.constant.data;
  return pn_constant(builder, spec->types[0], (pn_bytes){elements + offset * width, width});
}

// This removes JAX's wrap-around of negative indices, and its masks for indices out of bounds.
static pn_value *compare_ranges(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *left = spec->operands.at[0], *right = spec->operands.at[1];
  if (!pn_is_exact(left->type.dtype)) return NULL;
  int64_t direction = spec->attributes.compare.direction;
  if (left == right) return pn_integer(builder, spec->types[0], holds(direction, false, true));
  pn_range a = pn_range_of(builder, left), b = pn_range_of(builder, right);
  bool possible[2] = {false, false};
  possible[holds(direction, true, false)] |= a.low < b.high;
  possible[holds(direction, false, true)] |= a.low <= b.high && b.low <= a.high;
  possible[holds(direction, false, false)] |= a.high > b.low;
  return possible[0] && possible[1] ? NULL : pn_integer(builder, spec->types[0], possible[1]);
}

// A clamp that never binds.
static pn_value *extreme_of_ranges(pn_builder *builder, const pn_node_spec *spec) {
  if (!pn_is_exact(spec->types[0].dtype)) return NULL;
  for (int i = 0; i < 2; i++) {
    pn_value *lower = spec->operands.at[i], *upper = spec->operands.at[1 - i];
    if (pn_range_of(builder, lower).high > pn_range_of(builder, upper).low) continue;
    return spec->op == PN_OP_MINIMUM ? lower : upper;
  }
  return NULL;
}

static const pn_rule rules[] = {
    {PN_ANY_OP, PN_ELEMENTWISE, .value = fold_integers},
    {PN_ANY_OP, PN_ELEMENTWISE, .value = fold_floats},
    {PN_OP_CONVERT, .value = convert_integer},
    {PN_ANY_OP, PN_REINDEXES, .value = retype_splat},
    {PN_OP_BITCAST, .value = retype_splat},
    {PN_OP_DYNAMIC_SLICE, .value = retype_splat},
    {PN_OP_GATHER, .value = retype_splat},
    {PN_OP_SLICE, .value = element_of_constant},
    {PN_OP_COMPARE, .value = compare_ranges},
    {PN_OP_MINIMUM, .value = extreme_of_ranges},
    {PN_OP_MAXIMUM, .value = extreme_of_ranges},
};
const pn_rules pn_constant_rules = {rules, PN_COUNT_OF(rules)};
