#include "passes/simplify/reductions.h"

#include <math.h>

#include "passes/lower/elements.h"

enum { TALLEST_STACK = 64, MOST_OPS_ON_STACK = 32, SMALLEST_LAYER = 1 << 15 };
enum { FEWEST_COLUMNS = 3, MOST_COLUMNS = 7, SHORTEST_COLUMN = 1 << 18 };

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
  pn_ints kept = pn_ints_of_mask(sweep->builder->arena, ~pn_ints_mask(reduced), pn_rank(x));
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
  if (!pn_is_gpu(pn_folding_of(outer)->target)) {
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
  return pn_values_kept(builder->arena,
                        PN_VALUES(pn_select(builder, finite, joint.at[1], otherwise)));
}

// Stacks. `budget` bounds the ops that are looked at, and so those that are built for each layer.

static bool is_made_of_stack(const pn_value *value, int64_t along, int *budget) {
  const pn_node *node = value->node;
  if (!node || --*budget < 0) return false;
  if (node->op == PN_OP_CONCATENATE)
    return node->attributes.dimension == along && node->operands.count == pn_dim(value, along);
  if (!pn_has_trait(node->op, PN_ELEMENTWISE)) return false;
  bool found = false;
  PN_EACH (operand, node->operands) found |= is_made_of_stack(*operand, along, budget);
  return found && *budget >= 0;
}

static pn_value *layer_of(pn_builder *builder, pn_value *value, int64_t along, int64_t layer) {
  const pn_node *node = value->node;
  if (!node || !pn_has_trait(node->op, PN_ELEMENTWISE))
    return pn_slice_along(builder, value, along, layer, 1);
  pn_value_list layers = {0};
  PN_EACH (operand, node->operands)
    PN_PUSH(builder->arena, &layers, layer_of(builder, *operand, along, layer));
  pn_node_spec spec = pn_spec_of(builder->arena, node, node->operands);
  return pn_reapply(builder, &spec, PN_AS_VALUES(layers));
}

// reduce(f(stack(a, b, ...))) -> combine(f(a), f(b), ...), which never stores the stack.
static pn_values reduce_stack(pn_builder *builder, const pn_node_spec *spec) {
  pn_ints reduced = spec->attributes.dimensions;
  pn_value *x = spec->operands.at[0];
  int budget = MOST_OPS_ON_STACK;
  if (spec->result_count != 1 || reduced.count != 1 || pn_dim(x, reduced.at[0]) > TALLEST_STACK ||
      pn_element_count(spec->types[0]) < SMALLEST_LAYER ||
      !is_made_of_stack(x, reduced.at[0], &budget)) {
    return PN_NO_MATCH;
  }
  pn_ints dims = layer_of(builder, x, reduced.at[0], 0)->type.dims;
  pn_value *total = pn_broadcast_scalar(builder, spec->operands.at[1], dims);
  for (int64_t layer = 0; layer < pn_dim(x, reduced.at[0]); layer++) {
    pn_values pair = PN_VALUES(total, layer_of(builder, x, reduced.at[0], layer));
    total = pn_apply_region(builder, spec->regions.at[0], pair).at[0];
  }
  return pn_values_kept(builder->arena, PN_VALUES(pn_reshape(builder, total, spec->types[0].dims)));
}

// Each of a few long columns would be read and written in scraps of sectors. Two transposes cost
// less.
static pn_values scan_rows_instead(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0];
  int along = (int)spec->attributes.scan.dimension, last = pn_rank(x) - 1;
  int64_t columns = pn_size_along(x, pn_ints_range(arena, along + 1, last + 1));
  if (!pn_is_gpu(pn_folding_of(builder)->target) || spec->result_count > 1 ||
      columns < FEWEST_COLUMNS || columns > MOST_COLUMNS || pn_dim(x, along) < SHORTEST_COLUMN) {
    return PN_NO_MATCH;
  }
  pn_ints all = pn_ints_range(arena, 0, last + 1);
  pn_ints order = pn_ints_joined(arena, pn_ints_without(arena, all, pn_bit(along)), PN_INTS(along));
  pn_node_spec rows = *spec;
  rows.operands = PN_VALUES(pn_transpose(builder, x, order), spec->operands.at[1]);
  rows.types = &(pn_type){spec->types[0].dtype, rows.operands.at[0]->type.dims};
  rows.attributes.scan.dimension = last;
  pn_value *scanned = pn_build(builder, &rows).at[0];
  return pn_values_kept(
      arena, PN_VALUES(pn_transpose(builder, scanned, pn_ints_found(arena, order, all))));
}

static const pn_rule rules[] = {{PN_OP_REDUCE, .values = reduce_stack},
                                {PN_OP_SCAN, .values = scan_rows_instead}};
const pn_rules pn_reduction_rules = {rules, PN_COUNT_OF(rules)};

pn_values pn_trim_sort(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_arena *arena = sweep->builder->arena;
  const pn_graph *comparator = spec->regions.at[0];
  const int *reads = pn_count_uses(arena, comparator);
  pn_builder *builder = pn_region_builder(sweep->builder);
  pn_value_list arrays = {0}, arguments = {0};
  pn_int_list positions = {0};
  for (int i = 0; i < spec->result_count; i++) {
    pn_values pair = pn_values_part(comparator->parameters, 2 * i, 2);
    bool needed = sweep->uses[sweep->node->results.at[i]->id] || reads[pair.at[0]->id] ||
                  reads[pair.at[1]->id];
    PN_EACH (side, pair)
      PN_PUSH(arena, &arguments, needed ? pn_add_parameter(builder, (*side)->type) : NULL);
    if (!needed) continue;
    PN_PUSH(arena, &arrays, spec->operands.at[i]);
    PN_PUSH(arena, &positions, i);
  }
  if (arrays.count == spec->result_count) return PN_NO_MATCH;
  pn_node_spec trimmed = *spec;
  trimmed.operands = PN_AS_VALUES(arrays);
  trimmed.types = pn_types_sized(arena, trimmed.operands, spec->types[0].dims);
  trimmed.result_count = arrays.count;
  comparator = pn_builder_finish(builder, pn_inline(builder, comparator, PN_AS_VALUES(arguments)));
  pn_values sorted = pn_build_with_region(sweep->builder, trimmed, comparator);
  pn_value **results = PN_NEW_ARRAY(arena, pn_value *, spec->result_count);
  for (int i = 0; i < arrays.count; i++) results[positions.at[i]] = sorted.at[i];
  return (pn_values){results, spec->result_count};
}

// Whether elementwise ops make x from a transpose that moves the last dimension. It gives up after
// looking at `*budget` values.
static bool reads_across(const pn_value *x, int *budget) {
  if (!x->node || --*budget < 0) return false;
  if (x->node->op == PN_OP_TRANSPOSE)
    return x->node->attributes.dimensions.at[pn_rank(x) - 1] != pn_rank(x) - 1;
  if (!pn_has_trait(x->node->op, PN_ELEMENTWISE)) return false;
  PN_EACH (operand, x->node->operands) {
    if (reads_across(*operand, budget)) return true;
  }
  return false;
}

pn_values pn_reduce_rows_first(const pn_sweep *sweep, const pn_node_spec *spec) {
  const int64_t shortest_side = 512;
  pn_builder *builder = sweep->builder;
  pn_value *x = spec->operands.at[0];
  pn_ints reduced = spec->attributes.dimensions;
  int last = pn_rank(x) - 1, budget = 32;
  pn_op op = spec->result_count == 1 ? pn_region_op(spec->regions.at[0]) : PN_OP_COUNT;
  if ((op != PN_OP_ADD && op != PN_OP_MAXIMUM && op != PN_OP_MINIMUM) || reduced.count < 2 ||
      reduced.at[reduced.count - 2] != last - 1 ||
      pn_min(pn_dim(x, last - 1), pn_dim(x, last)) < shortest_side ||
      pn_is_narrow_float(x->type.dtype) || !reads_across(x, &budget)) {
    return PN_NO_MATCH;
  }
  return pn_reduce(builder, PN_VALUES(pn_reduce_with(builder, op, x, PN_INTS(last))),
                   pn_values_after(spec->operands, 1), pn_ints_part(reduced, 0, reduced.count - 1),
                   spec->regions.at[0]);
}
