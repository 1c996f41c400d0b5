// The ordinary ops that turn what a kernel leaves into the values of sinks.
#include <math.h>

#include "plan/attention/group.h"

// `yes` where x equals a number, and `no` elsewhere.
static pn_value *where_equal(pn_builder *builder, pn_value *x, double number, pn_value *yes,
                             pn_value *no) {
  pn_value *equal = pn_compare(builder, PN_EQ, x, pn_full(builder, x->type, number));
  return pn_select(builder, equal, yes, no);
}

// The program's greatest score, from that of the scalar graph.
static pn_value *rescale(pn_builder *builder, const pn_attention_group *group, pn_value *max) {
  pn_value *scaled = pn_with_number(builder, PN_OP_MULTIPLY, max, group->scale);
  if (isnan(group->fill)) return scaled;
  return where_equal(builder, max, group->unscaled_fill, pn_full(builder, max->type, group->fill),
                     scaled);
}

static void bind(const pn_rebuilding *to, const pn_attention_group *group, pn_sink *sink,
                 pn_value *x) {
  pn_builder *builder = to->builder;
  pn_type type = sink->result.value->type;
  x = sink->unrounded = pn_reshape(builder, x, type.dims);
  if (sink->kind == PN_SINK_MAX) x = rescale(builder, group, x);
  x = to->now[sink->result.value->id] = pn_convert(builder, x, type.dtype);
  if (sink->product.value == sink->result.value) return;
  // Another group may have looked through the transposes.
  type = sink->product.value->type;
  x = pn_spread_over(builder, x, sink->result.flat, sink->product.flat, type.dtype);
  to->now[sink->product.value->id] = pn_reshape(builder, x, type.dims);
}

// Splits of a softmax

enum { MOST_JOINED = 4 }; // The maximum, a sink, the denominator and the sink's `if_empty`.

static const pn_index *with_splits(const pn_attention_group *group, const pn_sink *sink) {
  pn_index_space *space = &group->planner->space;
  return pn_index_scale_add(space,
                            pn_index_variable(space, PN_SPLIT_AXIS, sink->pass->tiling.splits),
                            pn_element_count(sink->result.value->type), sink->result.flat);
}

// Joins two of (maximum, sums...), scaling down the sums of the lesser maximum.
static const pn_graph *rescaling_sums(pn_arena *arena, int count, double scale) {
  pn_builder *builder = pn_builder_create(arena);
  pn_type f32 = {.dtype = PN_F32};
  pn_value *sides[2][MOST_JOINED] = {0}, *results[MOST_JOINED];
  for (int i = 0; i < 2 * count; i++) sides[i / count][i % count] = pn_add_parameter(builder, f32);
  pn_value *a = sides[0][0], *b = sides[1][0], *leads = pn_compare(builder, PN_GE, a, b);
  pn_value *gap = pn_unary(builder, PN_OP_ABS, pn_binary(builder, PN_OP_SUBTRACT, a, b));
  pn_value *factor =
      pn_unary(builder, PN_OP_EXP, pn_with_number(builder, PN_OP_MULTIPLY, gap, -scale));
  factor = pn_select(builder, pn_compare(builder, PN_EQ, a, b), pn_full(builder, f32, 1), factor);
  results[0] = pn_binary(builder, PN_OP_MAXIMUM, a, b);
  for (int i = 1; i < count; i++) {
    pn_value *greater = pn_select(builder, leads, sides[0][i], sides[1][i]);
    pn_value *lesser = pn_select(builder, leads, sides[1][i], sides[0][i]);
    results[i] = pn_build_one(builder, PN_OP_FMA, PN_VALUES(lesser, factor, greater), f32,
                              (pn_attributes){0});
  }
  return pn_builder_finish(builder, (pn_values){results, count});
}

// Each element joins its row's statistics for itself, so that one reduction does it all. A row of
// minus infinities becomes NaN, unless the program sets all of its weights to zero.
static pn_value *join_splits(pn_builder *builder, const pn_attention_group *group,
                             const pn_sink *sink, pn_value *const *parts_of) {
  const pn_sink *joined[] = {group->sinks, sink, group->denominator};
  int count = sink->kind == PN_SINK_MAX ? 1 : sink->scaling ? 3 : 2;
  pn_value *parts[MOST_JOINED], *inits[MOST_JOINED];
  for (int i = 0; i < count; i++) {
    parts[i] = pn_spread_over(builder, parts_of[joined[i] - group->sinks],
                              with_splits(group, joined[i]), with_splits(group, sink), PN_F32);
  }
  if (sink->if_empty) {
    parts[count++] = pn_spread_over(builder, sink->if_empty, with_splits(group, group->sinks),
                                    with_splits(group, sink), PN_F32);
  }
  for (int i = 0; i < count; i++)
    inits[i] = pn_full(builder, (pn_type){.dtype = PN_F32}, i ? 0 : -INFINITY);
  pn_values totals = pn_reduce(builder, (pn_values){parts, count}, (pn_values){inits, count},
                               PN_INTS(0), rescaling_sums(builder->arena, count, group->scale));
  if (count == 1) return totals.at[0];
  pn_value *max = totals.at[0], *sum = totals.at[1];
  pn_value *total = sink->scaling ? pn_binary(builder, PN_OP_DIVIDE, sum, totals.at[2]) : sum;
  pn_value *last = totals.at[count - 1];
  if (sink->scaling == PN_NONZERO_OVER_FIRST_SUM)
    total = where_equal(builder, sink->if_empty ? last : sum, 0, sum, total);
  pn_value *if_empty =
      sink->if_empty ? pn_binary(builder, PN_OP_ADD, last, sum) : pn_full(builder, sum->type, NAN);
  return where_equal(builder, max, -INFINITY, if_empty, total);
}

// The partial results of a node's reduction, folded along their first dimension.
static pn_values finish_fold(pn_builder *builder, pn_sink *const *sinks, pn_value *const *parts) {
  const pn_node *node = sinks[0]->node;
  pn_value *inits[PN_MOST_ROW_SUMS];
  for (int i = 0; i < node->results.count; i++) inits[i] = pn_init_of(builder, sinks[i]);
  return pn_reduce(builder, (pn_values){parts, node->results.count},
                   (pn_values){inits, node->results.count}, PN_INTS(0), node->regions.at[0]);
}

void pn_bind_results(const pn_rebuilding *to, const pn_attention_group *group,
                     pn_sink *const *sinks, pn_values results) {
  const pn_pass *pass = sinks[0]->pass;
  pn_value *parts_of[PN_MOST_SINKS] = {0};
  for (int i = 0; i < results.count; i++) parts_of[sinks[i] - group->sinks] = results.at[i];
  for (int i = 0; i < results.count; i++) {
    pn_value *x = results.at[i];
    bool is_partial = pn_rank(x) > pn_rank(sinks[i]->result.value);
    int position = sinks[i]->result.value->position;
    if (pass->finds_max && pass->tiling.splits > 1) {
      x = join_splits(to->builder, group, sinks[i], parts_of);
    } else if (is_partial && sinks[i]->kind == PN_SINK_FOLD) {
      x = finish_fold(to->builder, &sinks[i - position], &results.at[i - position]).at[position];
    } else if (is_partial) {
      x = pn_reduce_with(to->builder, PN_OP_ADD, x, PN_INTS(0));
    }
    bind(to, group, sinks[i], x);
  }
}

// Shortcuts

static pn_value *times(pn_builder *builder, pn_value *x, const pn_index *flat, pn_value *factor,
                       const pn_index *its_flat) {
  return pn_binary(builder, PN_OP_MULTIPLY, x,
                   pn_spread_over(builder, factor, its_flat, flat, PN_F32));
}

void pn_build_shortcut(const pn_rebuilding *to, const pn_attention_group *group, pn_sink *sink) {
  pn_builder *builder = to->builder;
  const pn_shortcut *shortcut = sink->shortcut;
  const pn_index *mixed = shortcut->mix->result.flat, *rows = sink->result.flat;
  pn_value *x = pn_spread_over(builder, shortcut->mix->unrounded, mixed, mixed, PN_F32);
  x = times(builder, x, mixed, to->now[shortcut->factor.value->id], shortcut->factor.flat);
  pn_ints axes = pn_axes_in(builder->arena, mixed), wanted = pn_axes_in(builder->arena, rows);
  int width = pn_ints_find(axes, PN_WIDTH_AXIS);
  x = pn_reduce_with(builder, PN_OP_ADD, x, PN_INTS(width));
  axes = pn_ints_without(builder->arena, axes, pn_bit(width));
  x = pn_transpose(builder, x, pn_ints_found(builder->arena, axes, wanted));
  x = pn_with_number(builder, PN_OP_MULTIPLY, x, shortcut->coefficient);
  if (shortcut->undoes_scaling) {
    x = times(builder, x, rows, group->denominator->unrounded, group->denominator->result.flat);
  }
  PN_EACH (input, shortcut->row_factors)
    x = times(builder, x, rows, pn_side_value(to, *input), (*input)->side.flat);
  bind(to, group, sink, x);
}
