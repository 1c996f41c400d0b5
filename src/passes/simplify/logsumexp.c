// The maximum of a row and the sum of its shifted exponentials, in one pass: the sum is kept
// relative to the largest element so far, and is rescaled when a larger one arrives.
#include <math.h>

#include "passes/simplify/simplify.h"

// A shorter row stays in registers between the two reductions, which then cost less than one.
enum { SHORTEST_ONE_PASS_ROW = 64 };

// A log-softmax reads its row again afterwards, so one pass saves only where registers cannot hold
// it.
enum { LONGEST_HELD_ROW = 1 << 14 };

typedef struct {
  const pn_node *max, *sum;
  bool guarded; // A maximum that is not finite is replaced by 0 before it is subtracted.
} logsumexp;

static int uses_of(const pn_sweep *sweep, const pn_node *node) {
  return sweep->uses[node->results.at[0]->id];
}

// The first `op` that takes the only result of `node` as its first operand, or NULL.
static const pn_node *first_user(const pn_sweep *sweep, const pn_node *node, pn_op op) {
  if (!node || node->results.count != 1) return NULL;
  const pn_value *value = node->results.at[0];
  const pn_node *last = sweep->last_user[value->id];
  for (int n = node->id + 1; last && n <= last->id; n++) {
    const pn_node *user = sweep->graph->nodes.at[n];
    if (user->op == op && user->operands.at[0] == value) return user;
  }
  return NULL;
}

// x, if `shift` is select(is_finite(x), x, 0); else NULL.
static const pn_value *guarded_value(const pn_value *shift) {
  if (!pn_defined_by(shift, PN_OP_SELECT)) return NULL;
  const pn_value *test = pn_operand(shift, 0), *x = pn_operand(shift, 1);
  bool guards = pn_defined_by(test, PN_OP_IS_FINITE) && pn_operand(test, 0) == x &&
                pn_is_filled_with(pn_operand(shift, 2), 0);
  return guards ? x : NULL;
}

static bool find_logsumexp(const pn_sweep *sweep, const pn_value *x, logsumexp *found) {
  const pn_node *subtract = sweep->last_user[x->id];
  if (x->type.dtype != PN_F32 && x->type.dtype != PN_F64) return false;
  if (sweep->uses[x->id] != 2 || subtract->op != PN_OP_SUBTRACT) return false;
  const pn_node *exp = first_user(sweep, subtract, PN_OP_EXP);
  found->sum = first_user(sweep, exp, PN_OP_REDUCE);
  if (!pn_reduces_with(found->sum, PN_OP_ADD, 0)) return false;
  bool is_log_softmax = uses_of(sweep, subtract) > 1;
  if (!is_log_softmax && uses_of(sweep, exp) > 1) return false;
  const pn_node *broadcast = pn_defined_by(subtract->operands.at[1], PN_OP_BROADCAST);
  if (!broadcast) return false;
  const pn_value *shift = broadcast->operands.at[0], *guarded = guarded_value(shift);
  found->guarded = guarded;
  found->max = (guarded ? guarded : shift)->node;
  if (!pn_reduces_with(found->max, PN_OP_MAXIMUM, -INFINITY)) return false;
  pn_ints reduced = found->max->attributes.dimensions;
  pn_ints kept = pn_other_dims(sweep->builder->arena, reduced, pn_rank(x));
  return found->max->operands.at[0] == x && pn_ints_equal(broadcast->attributes.dimensions, kept) &&
         pn_ints_equal(found->sum->attributes.dimensions, reduced) &&
         pn_size_along(x, reduced) >=
             (is_log_softmax ? LONGEST_HELD_ROW + 1 : SHORTEST_ONE_PASS_ROW);
}

// Combines pairs (m, s) that stand for s * exp(m), rescaling a sum whose maximum is the smaller.
// Equal infinities have no difference, and rescale neither.
static const pn_graph *rescaling_sum(const pn_builder *outer, pn_type scalar) {
  pn_builder *builder = pn_region_builder(outer);
  pn_value *maxima[2], *sums[2];
  for (int side = 0; side < 2; side++) {
    maxima[side] = pn_add_parameter(builder, scalar);
    sums[side] = pn_add_parameter(builder, scalar);
  }
  pn_value *max = pn_binary(builder, PN_OP_MAXIMUM, maxima[0], maxima[1]);
  pn_value *min = pn_binary(builder, PN_OP_MINIMUM, maxima[0], maxima[1]);
  pn_value *gap = pn_binary(builder, PN_OP_SUBTRACT, min, max);
  // A CPU is slow with subnormals, and so small a scale is lost beside a sum of at least 1 anyway.
  if (!pn_is_gpu(pn_target_of(outer))) {
    double least = scalar.dtype == PN_F64 ? -700 : -80;
    gap = pn_binary(builder, PN_OP_MAXIMUM, gap, pn_full(builder, scalar, least));
  }
  pn_value *scale = pn_unary(builder, PN_OP_EXP, gap);
  for (int side = 0; side < 2; side++) {
    pn_value *leads = pn_compare(builder, PN_EQ, maxima[side], max);
    pn_value *rescaled = pn_binary(builder, PN_OP_MULTIPLY, sums[side], scale);
    sums[side] = pn_select(builder, leads, sums[side], rescaled);
  }
  return pn_builder_finish(builder,
                           PN_VALUES(max, pn_binary(builder, PN_OP_ADD, sums[0], sums[1])));
}

// The array that a reduction is the maximum or the sum of exponentials of, if it is either.
static const pn_value *reduced_array(const pn_node *reduce) {
  const pn_value *x = reduce->operands.at[0];
  if (pn_reduces_with(reduce, PN_OP_MAXIMUM, -INFINITY) || !pn_defined_by(x, PN_OP_EXP)) return x;
  x = pn_operand(x, 0);
  return pn_defined_by(x, PN_OP_SUBTRACT) ? pn_operand(x, 0) : x;
}

// Each of the two reductions builds the joint one, and the builder merges them.
pn_values pn_fuse_logsumexp(const pn_sweep *sweep, const pn_node_spec *spec) {
  const pn_node *old = sweep->node;
  const pn_value *array = reduced_array(old);
  logsumexp found;
  if (!find_logsumexp(sweep, array, &found) || (old != found.max && old != found.sum)) {
    return PN_NO_MATCH;
  }
  pn_builder *builder = sweep->builder;
  pn_value *x = sweep->now[array->id], *ones = pn_full(builder, x->type, 1);
  pn_type scalar = {.dtype = x->type.dtype};
  pn_value *lowest = pn_full(builder, scalar, -INFINITY), *zero = pn_full(builder, scalar, 0);
  pn_values joint = pn_reduce(builder, PN_VALUES(x, ones), PN_VALUES(lowest, zero),
                              spec->attributes.dimensions, rescaling_sum(builder, scalar));
  if (old == found.max) return pn_values_part(joint, 0, 1);
  // Unshifted, the terms sum to 0, infinity or NaN, as exp(max) is. Shifted, one of them is NaN.
  pn_value *max = joint.at[0], *finite = pn_unary(builder, PN_OP_IS_FINITE, max);
  pn_value *otherwise =
      found.guarded ? pn_unary(builder, PN_OP_EXP, max) : pn_full(builder, max->type, NAN);
  return pn_match(builder, pn_select(builder, finite, joint.at[1], otherwise));
}
