// A variance and its gradient without a second pass over the array.
//
// Sums of deviations from the mean follow from sums of deviations from any one element, which need
// not wait for the mean. That element is within the variance's own reach of the mean, so a sum of n
// terms loses at most log2(n) bits when it is moved there, and F64 has those to spare.
#include <math.h>

#include "passes/simplify/simplify.h"

enum { LEAST_ELEMENTS = 1 << 18, MOST_TERMS = 1 << 27, MOST_FACTORS = 4 };

// Up to these lengths, the terms stay in registers between two passes.
enum { LONGEST_TWO_PASS_ROW = 1 << 15, LONGEST_TWO_PASS_COLUMN = 1024 };

// The value for each sum that x repeats for all of its terms, or NULL.
static pn_value *common_value(pn_builder *builder, pn_value *x, pn_ints kept) {
  pn_ints dims = pn_ints_picked(builder->arena, x->type.dims, kept);
  if (pn_fill_element(x)) return pn_resplat(builder, x, dims);
  bool repeats = pn_defined_by(x, PN_OP_BROADCAST) &&
                 pn_ints_equal(x->node->attributes.dimensions, kept) &&
                 pn_ints_equal(pn_operand(x, 0)->type.dims, dims);
  return repeats ? pn_operand(x, 0) : NULL;
}

// The mean, if `deviation` is an array less its mean over `summed`; else NULL.
static pn_value *mean_in(pn_builder *builder, const pn_value *deviation, pn_ints summed,
                         pn_ints kept) {
  if (!pn_defined_by(deviation, PN_OP_SUBTRACT)) return NULL;
  pn_value *mean = common_value(builder, pn_operand(deviation, 1), kept);
  if (!mean || !(pn_defined_by(mean, PN_OP_DIVIDE) || pn_defined_by(mean, PN_OP_MULTIPLY)))
    return NULL;
  const pn_node *sum = pn_operand(mean, 0)->node;
  double count = (double)pn_size_along(deviation, summed);
  float scale = (float)(mean->node->op == PN_OP_DIVIDE ? count : 1 / count);
  bool matches = pn_is_filled_with(pn_operand(mean, 1), scale) &&
                 pn_reduces_with(sum, PN_OP_ADD, 0) &&
                 sum->operands.at[0] == pn_operand(deviation, 0) &&
                 pn_ints_equal(sum->attributes.dimensions, summed);
  return matches ? mean : NULL;
}

static pn_value *sum_deviations(pn_builder *builder, pn_value *x, pn_value *mean, pn_ints summed,
                                pn_ints kept, bool squared) {
  pn_value *first = x;
  PN_EACH (d, summed) first = pn_slice_along(builder, first, *d, 0, 1);
  first = pn_reshape(builder, first, mean->type.dims);
  pn_value *terms =
      pn_binary(builder, PN_OP_SUBTRACT, x, pn_broadcast(builder, first, x->type.dims, kept));
  terms = pn_convert(builder, terms, PN_F64);
  first = pn_convert(builder, first, PN_F64);
  pn_value *linear = pn_reduce_with(builder, PN_OP_ADD, terms, summed);
  pn_value *wide_mean = pn_convert(builder, mean, PN_F64);
  pn_value *shift = pn_binary(builder, PN_OP_SUBTRACT, wide_mean, first);
  pn_value *count = pn_full(builder, shift->type, (double)pn_size_along(x, summed));
  pn_value *sum =
      pn_binary(builder, PN_OP_SUBTRACT, linear, pn_binary(builder, PN_OP_MULTIPLY, count, shift));
  if (squared) {
    pn_value *squares = pn_reduce_with(builder, PN_OP_ADD,
                                       pn_binary(builder, PN_OP_MULTIPLY, terms, terms), summed);
    pn_value *excess =
        pn_binary(builder, PN_OP_MULTIPLY, shift, pn_binary(builder, PN_OP_ADD, linear, sum));
    sum = pn_binary(builder, PN_OP_SUBTRACT, squares, excess);
  } else {
    // The sum is only the mean's rounding error. Differences from an outlier round by more, so
    // there 0 is nearer.
    pn_value *is_outlier = pn_compare(builder, PN_GT, pn_unary(builder, PN_OP_ABS, shift),
                                      pn_unary(builder, PN_OP_ABS, wide_mean));
    sum = pn_select(builder, is_outlier, pn_full(builder, sum->type, 0), sum);
  }
  // Finite elements whose difference overflows have an infinite variance, and deviations that
  // cancel.
  pn_value *overflowed = pn_compare(builder, PN_GT, pn_unary(builder, PN_OP_IS_FINITE, mean),
                                    pn_unary(builder, PN_OP_IS_FINITE, linear));
  return pn_select(builder, overflowed, pn_full(builder, mean->type, squared ? INFINITY : 0),
                   pn_convert(builder, sum, PN_F32));
}

// The sum of `terms`, if they are deviations or their squares, times a few common factors.
static pn_value *sum_of(pn_builder *builder, pn_value *terms, pn_ints summed, pn_ints kept,
                        int factors) {
  bool is_product = pn_defined_by(terms, PN_OP_MULTIPLY);
  bool squared = is_product && pn_operand(terms, 0) == pn_operand(terms, 1);
  pn_value *deviation = squared ? pn_operand(terms, 0) : terms;
  pn_value *mean = mean_in(builder, deviation, summed, kept);
  if (squared && factors < MOST_FACTORS) return NULL; // A factor may be what keeps the sum finite.
  if (mean) return sum_deviations(builder, pn_operand(deviation, 0), mean, summed, kept, squared);
  if (!factors) return NULL;
  if (pn_defined_by(terms, PN_OP_NEGATE)) {
    pn_value *sum = sum_of(builder, pn_operand(terms, 0), summed, kept, factors - 1);
    return sum ? pn_unary(builder, PN_OP_NEGATE, sum) : NULL;
  }
  for (int side = 0; is_product && side < 2; side++) {
    pn_value *factor = common_value(builder, pn_operand(terms, side), kept);
    pn_value *sum =
        factor ? sum_of(builder, pn_operand(terms, !side), summed, kept, factors - 1) : NULL;
    if (sum) return pn_binary(builder, PN_OP_MULTIPLY, factor, sum);
  }
  return NULL;
}

pn_values pn_sum_by_moments(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_target *target = pn_target_of(builder);
  pn_value *terms = spec->operands.at[0];
  pn_ints summed = spec->attributes.dimensions;
  if (!pn_reduces_with(sweep->node, PN_OP_ADD, 0) || terms->type.dtype != PN_F32 ||
      !pn_is_gpu(target) || 2 * target->f64_lanes < target->f32_lanes ||
      pn_element_count(terms->type) < LEAST_ELEMENTS) {
    return PN_NO_MATCH;
  }
  int64_t count = pn_size_along(terms, summed);
  bool along_rows = pn_ints_find(summed, 0) < 0 && pn_ints_find(summed, pn_rank(terms) - 1) >= 0;
  if (count > MOST_TERMS || count <= (along_rows ? LONGEST_TWO_PASS_ROW : LONGEST_TWO_PASS_COLUMN))
    return PN_NO_MATCH;
  pn_ints kept = pn_other_dims(builder->arena, summed, pn_rank(terms));
  return pn_match(builder, sum_of(builder, terms, summed, kept, MOST_FACTORS));
}
