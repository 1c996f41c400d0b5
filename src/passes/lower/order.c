// Kernels combine a reduction's elements in any order, but a program's combiner need only be
// associative. Reductions whose order matters are rewritten so that it does not.
#include "passes/lower/lower.h"
#include "passes/ranges.h"

enum { LONGEST_UNROLLED = 16 };

// A combiner in the making, or on trial: equal computations in it are one value.
typedef struct {
  pn_builder *builder;
  pn_values left, right;
} pairing;

static pairing pair_up(const pn_builder *outer, pn_values scalars) {
  pn_builder *builder = pn_region_builder(outer);
  for (int side = 0; side < 2; side++) {
    PN_EACH (scalar, scalars) pn_add_parameter(builder, (*scalar)->type);
  }
  pn_values parameters = PN_AS_VALUES(builder->parameters);
  return (pairing){builder, pn_values_part(parameters, 0, scalars.count),
                   pn_values_after(parameters, scalars.count)};
}

static pn_values combine(pn_builder *builder, const pn_graph *combiner, pn_values left,
                         pn_values right) {
  return pn_apply_region(builder, combiner, pn_values_joined(builder->arena, left, right));
}

static bool commutes(const pn_builder *outer, const pn_graph *combiner) {
  pairing trial = pair_up(outer, combiner->results);
  pn_values forward = combine(trial.builder, combiner, trial.left, trial.right);
  return pn_same_values(forward, combine(trial.builder, combiner, trial.right, trial.left));
}

static pn_values select_all(pn_builder *builder, pn_value *condition, pn_values yes, pn_values no) {
  pn_value **selected = PN_NEW_ARRAY(builder->arena, pn_value *, yes.count);
  for (int i = 0; i < yes.count; i++) {
    selected[i] = pn_select(builder, condition, yes.at[i], no.at[i]);
  }
  return (pn_values){selected, yes.count};
}

// Whether the left (value, position) pair wins in JAX's argmax or argmin. There a NaN on the left
// always does, unless `any_order` makes the earlier of two NaNs win.
static pn_value *left_is_extreme(pairing pair, pn_direction direction, bool any_order) {
  pn_builder *builder = pair.builder;
  pn_value *a = pair.left.at[0], *b = pair.right.at[0];
  pn_value *earlier = pn_compare(builder, PN_LT, pair.left.at[1], pair.right.at[1]);
  pn_value *nan_wins = pn_compare(builder, PN_NE, a, a);
  if (any_order) {
    pn_value *unrivalled = pn_binary(builder, PN_OP_OR, earlier, pn_compare(builder, PN_EQ, b, b));
    nan_wins = pn_binary(builder, PN_OP_AND, nan_wins, unrivalled);
  }
  pn_value *wins = pn_binary(builder, PN_OP_OR, pn_compare(builder, direction, a, b), nan_wins);
  pn_value *tie = pn_binary(builder, PN_OP_AND, pn_compare(builder, PN_EQ, a, b), earlier);
  return pn_binary(builder, PN_OP_OR, wins, tie);
}

static bool finds_extreme(const pn_builder *outer, const pn_graph *combiner,
                          pn_direction direction) {
  pairing trial = pair_up(outer, combiner->results);
  pn_builder *builder = trial.builder;
  pn_value *a = trial.left.at[0], *b = trial.right.at[0], *nan = pn_compare(builder, PN_NE, a, a);
  pn_value *keeps = pn_binary(builder, PN_OP_OR, pn_compare(builder, direction, a, b), nan);
  pn_value *wins = left_is_extreme(trial, direction, false);
  pn_value *value = pn_select(builder, keeps, a, b);
  pn_value *position = pn_select(builder, wins, trial.left.at[1], trial.right.at[1]);
  return pn_same_values(PN_VALUES(value, position),
                        combine(builder, combiner, trial.left, trial.right));
}

// The commutative form of an argmax or argmin, or NULL. Of equal zeros it may keep the other.
static const pn_graph *extreme_finder(pn_builder *builder, const pn_node_spec *spec) {
  pn_ints reduced = spec->attributes.dimensions;
  if (spec->result_count != 2 || reduced.count != 1) return NULL;
  const pn_value *positions = spec->operands.at[1];
  pn_dtype dtype = positions->type.dtype;
  if (!pn_defined_by(positions, PN_OP_IOTA) ||
      positions->node->attributes.dimension != reduced.at[0] || !pn_is_integer(dtype) ||
      pn_dim(positions, reduced.at[0]) - 1 > pn_dtype_range(dtype).high) {
    return NULL;
  }
  const pn_graph *combiner = pn_flat_region(builder, spec->regions.at[0]);
  pn_direction direction = finds_extreme(builder, combiner, PN_GT) ? PN_GT : PN_LT;
  if (!finds_extreme(builder, combiner, direction)) return NULL;
  pairing pair = pair_up(builder, combiner->results);
  pn_value *wins = left_is_extreme(pair, direction, true);
  return pn_builder_finish(pair.builder, select_all(pair.builder, wins, pair.left, pair.right));
}

// A combiner that returns one of its two arguments whole can carry its position along, and put the
// arguments in order first. NULL for any other. `scalars` has its types, then the position's.
static const pn_graph *chooser_by_position(const pn_builder *outer, const pn_graph *combiner,
                                           pn_values scalars) {
  int count = combiner->results.count;
  pairing pair = pair_up(outer, scalars);
  pn_builder *builder = pair.builder;
  pn_value *ordered = pn_compare(builder, PN_LT, pair.left.at[count], pair.right.at[count]);
  pn_values first = select_all(builder, ordered, pair.left, pair.right);
  pn_values second = select_all(builder, ordered, pair.right, pair.left);
  pn_values chosen =
      combine(builder, combiner, pn_values_part(first, 0, count), pn_values_part(second, 0, count));
  if (!pn_defined_by(chosen.at[0], PN_OP_SELECT)) return NULL;
  bool flipped = pn_operand(chosen.at[0], 1) != first.at[0];
  pn_values results = select_all(builder, pn_operand(chosen.at[0], 0), flipped ? second : first,
                                 flipped ? first : second);
  return pn_same_values(chosen, pn_values_part(results, 0, count))
             ? pn_builder_finish(builder, results)
             : NULL;
}

// These reduce along the last dimension.
static pn_values reduce_by_position(pn_builder *builder, pn_values rows, pn_values inits,
                                    const pn_graph *combiner) {
  int last = pn_rank(rows.at[0]) - 1;
  pn_dtype dtype = pn_dim(rows.at[0], last) <= INT32_MAX ? PN_S32 : PN_S64;
  pn_value *before_all = pn_integer(builder, (pn_type){.dtype = dtype}, -1);
  inits = pn_values_joined(builder->arena, inits, PN_VALUES(before_all));
  const pn_graph *chooser = chooser_by_position(builder, combiner, inits);
  if (!chooser) return PN_NO_MATCH;
  pn_value *positions = pn_iota(builder, (pn_type){dtype, rows.at[0]->type.dims}, last);
  pn_values inputs = pn_values_joined(builder->arena, rows, PN_VALUES(positions));
  return pn_values_part(pn_reduce(builder, inputs, inits, PN_INTS(last), chooser), 0, rows.count);
}

static pn_values column(pn_builder *builder, pn_values rows, int64_t position) {
  int last = pn_rank(rows.at[0]) - 1;
  pn_value **elements = PN_NEW_ARRAY(builder->arena, pn_value *, rows.count);
  for (int i = 0; i < rows.count; i++) {
    pn_value *element = pn_slice_along(builder, rows.at[i], last, position, 1);
    elements[i] = pn_reshape(builder, element, pn_ints_part(element->type.dims, 0, last));
  }
  return (pn_values){elements, rows.count};
}

static pn_values spread(pn_builder *builder, pn_values scalars, pn_ints dims) {
  pn_value_list arrays = {0};
  PN_EACH (scalar, scalars) {
    PN_PUSH(builder->arena, &arrays, pn_broadcast_scalar(builder, *scalar, dims));
  }
  return PN_AS_VALUES(arrays);
}

static pn_values reduce_unrolled(pn_builder *builder, pn_values rows, pn_values inits,
                                 const pn_graph *combiner) {
  int last = pn_rank(rows.at[0]) - 1;
  pn_ints dims = rows.at[0]->type.dims;
  pn_values totals = spread(builder, inits, pn_ints_part(dims, 0, last));
  for (int64_t i = 0; i < dims.at[last]; i++) {
    totals = combine(builder, combiner, totals, column(builder, rows, i));
  }
  return totals;
}

static pn_values reduce_by_scan(pn_builder *builder, pn_values rows, pn_values inits,
                                const pn_graph *combiner) {
  pn_ints dims = rows.at[0]->type.dims;
  pn_node_spec scan = {PN_OP_SCAN, pn_values_joined(builder->arena, rows, inits),
                       pn_types_sized(builder->arena, rows, dims), rows.count,
                       .attributes.scan.dimension = dims.count - 1};
  return column(builder, pn_build_with_region(builder, scan, combiner),
                dims.at[dims.count - 1] - 1);
}

// Gives any combiner an identity: each side gains a flag, and counts only if that is set.
static const pn_graph *flagged(const pn_builder *outer, const pn_graph *combiner,
                               pn_values scalars) {
  int count = combiner->results.count;
  pairing pair = pair_up(outer, scalars);
  pn_builder *builder = pair.builder;
  pn_values left = pn_values_part(pair.left, 0, count),
            right = pn_values_part(pair.right, 0, count);
  pn_value *has_left = pair.left.at[count], *has_right = pair.right.at[count];
  pn_values totals = select_all(builder, has_right, combine(builder, combiner, left, right), left);
  totals = select_all(builder, has_left, totals, right);
  pn_value *has_any = pn_binary(builder, PN_OP_OR, has_left, has_right);
  return pn_builder_finish(builder, pn_values_joined(builder->arena, totals, PN_VALUES(has_any)));
}

static pn_values reduce_without_inits(pn_builder *builder, pn_values inputs, pn_ints dimensions,
                                      const pn_graph *combiner) {
  pn_arena *arena = builder->arena;
  pn_op op = pn_region_op(combiner);
  if (op == PN_OP_ADD || op == PN_OP_MULTIPLY || op == PN_OP_XOR) {
    return pn_values_kept(arena, PN_VALUES(pn_reduce_with(builder, op, inputs.at[0], dimensions)));
  }
  pn_value *present = pn_integer(builder, (pn_type){PN_PRED, inputs.at[0]->type.dims}, 1);
  pn_values all = pn_values_joined(arena, inputs, PN_VALUES(present));
  pn_value_list absent = {0};
  PN_EACH (input, all) {
    PN_PUSH(arena, &absent, pn_full_bits(builder, (pn_type){.dtype = (*input)->type.dtype}, 0));
  }
  pn_values totals = pn_reduce(builder, all, PN_AS_VALUES(absent), dimensions,
                               flagged(builder, combiner, PN_AS_VALUES(absent)));
  return pn_values_part(totals, 0, inputs.count);
}

// A kernel starts each of its threads from the initial values. Where that could show, they are
// combined in afterwards, so that the result does not depend on the schedule.
static pn_values reduce_in_any_order(pn_builder *builder, pn_values inputs, pn_values inits,
                                     pn_ints dimensions, const pn_graph *combiner) {
  if (pn_same_values(inits, combine(builder, combiner, inits, inits))) {
    return pn_reduce(builder, inputs, inits, dimensions, combiner);
  }
  pn_values totals = reduce_without_inits(builder, inputs, dimensions, combiner);
  return combine(builder, combiner, spread(builder, inits, totals.at[0]->type.dims), totals);
}

pn_values pn_reduce_in_order(pn_builder *builder, pn_values inputs, pn_values inits,
                             pn_ints dimensions, const pn_graph *combiner) {
  pn_arena *arena = builder->arena;
  const pn_value *first = inputs.at[0];
  combiner = pn_flat_region(builder, combiner);
  if (pn_is_empty(first)) return pn_reduce(builder, inputs, inits, dimensions, combiner);
  if (commutes(builder, combiner)) {
    return reduce_in_any_order(builder, inputs, inits, dimensions, combiner);
  }
  int64_t length = pn_size_along(first, dimensions);
  pn_ints kept = pn_other_dims(arena, dimensions, pn_rank(first));
  pn_ints dims =
      pn_ints_joined(arena, pn_ints_picked(arena, first->type.dims, kept), PN_INTS(length));
  pn_value **flattened = PN_NEW_ARRAY(builder->arena, pn_value *, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    pn_value *x = pn_transpose(builder, inputs.at[i], pn_ints_joined(arena, kept, dimensions));
    flattened[i] = pn_reshape(builder, x, dims);
  }
  pn_values rows = {flattened, inputs.count};
  if (length <= LONGEST_UNROLLED) return reduce_unrolled(builder, rows, inits, combiner);
  pn_values chosen = reduce_by_position(builder, rows, inits, combiner);
  return chosen.at ? chosen : reduce_by_scan(builder, rows, inits, combiner);
}

pn_values pn_keep_reduction_order(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_value *first = sweep->node->results.at[0];
  bool zeros_alike = pn_is_exact(first->type.dtype) || !sweep->uses[first->id];
  const pn_graph *finder = zeros_alike ? extreme_finder(builder, spec) : NULL;
  if (finder) return pn_build_with_region(builder, *spec, finder);
  return pn_reduce_in_order(builder, pn_values_part(spec->operands, 0, spec->result_count),
                            pn_values_after(spec->operands, spec->result_count),
                            spec->attributes.dimensions, spec->regions.at[0]);
}
