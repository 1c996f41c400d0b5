// Builds the nodes that stand for a group's sinks.
#include <math.h>

#include "base/numbers.h"
#include "plan/attention/group.h"

typedef struct {
  pn_builder *builder;
  const pn_rebuilding *to;
  const pn_attention_group *group;
  int along;
  pn_ints axes; // Of the node's domain.
} building;

static pn_ints batch_axes_then(const building *b, int first, int second) {
  pn_arena *arena = b->builder->arena;
  return pn_ints_joined(arena, pn_ints_range(arena, PN_FIRST_BATCH_AXIS, b->group->axis_count),
                        PN_INTS(first, second));
}

// Operands

static pn_value *side_source(const pn_rebuilding *to, const pn_input *input) {
  return input->statistic ? input->statistic->unrounded : to->now[input->side.value->id];
}

pn_value *pn_side_value(const pn_rebuilding *to, const pn_input *input) {
  pn_value *x = side_source(to, input);
  if (!input->reciprocal) return x;
  x = pn_convert(to->builder, x, PN_F32);
  return pn_binary(to->builder, PN_OP_DIVIDE, pn_full(to->builder, x->type, 1), x);
}

static pn_value *side_operand(const building *b, const pn_input *input) {
  pn_value *x = pn_side_value(b->to, input);
  if (input == b->group->mask && !b->group->mask_keeps) x = pn_unary(b->builder, PN_OP_NOT, x);
  return pn_spread_to_axes(b->builder, x, input->side.flat, b->axes,
                           pn_axis_sizes(b->builder->arena, input->side.flat, b->axes));
}

// Pads the end of each dimension to a multiple of its unit.
static pn_value *pad_to_units(pn_builder *builder, pn_value *x, pn_ints units) {
  int64_t high[PN_MOST_AXES];
  pn_ints padding = {high, units.count};
  for (int d = 0; d < units.count; d++) high[d] = pn_floor_mod(-pn_dim(x, d), units.at[d]);
  if (pn_ints_all(padding, 0)) return x;
  pn_value *zero = pn_full(builder, (pn_type){.dtype = x->type.dtype}, 0);
  return pn_pad(builder, x, zero, (pn_ints){0}, padding, (pn_ints){0});
}

static pn_value *matrix_operand(const building *b, pn_on_axes matrix, int axis, int64_t width,
                                pn_dtype dtype) {
  pn_builder *builder = b->builder;
  pn_arena *arena = builder->arena;
  pn_value *x = b->to->now[matrix.value->id];
  // Matrix units would cut an f32's last bits off, and not round them.
  if (x->type.dtype == PN_F32 && !pn_units_take(b->group->planner->target, PN_F32, true)) {
    x = pn_build_one(builder, PN_OP_REDUCE_PRECISION, PN_VALUES(x), x->type,
                     (pn_attributes){.reduce_precision = {8, 10}});
  }
  pn_ints axes = batch_axes_then(b, axis, PN_WIDTH_AXIS);
  int last = axes.count - 1;
  pn_ints dims = pn_axis_sizes(arena, matrix.flat, (pn_ints){axes.at, last - 1});
  dims = pn_ints_joined(arena, dims, PN_INTS(b->group->sizes[axis], width));
  x = pn_spread_to_axes(builder, pn_convert(builder, x, dtype), matrix.flat, axes, dims);
  pn_ints units = pn_ints_filled(arena, axes.count, 1);
  return pad_to_units(builder, x,
                      pn_ints_replaced(arena, units, last, PN_CHUNK_BYTES / pn_dtype_bytes(dtype)));
}

// The union over each tile of `yes` where a condition holds and `no` elsewhere.
static pn_value *tile_bits(const building *b, const pn_attention_tiling *tiling,
                           pn_value *condition, int yes, int no) {
  pn_builder *builder = b->builder;
  pn_arena *arena = builder->arena;
  pn_type type = {PN_S32, condition->type.dims};
  int batch = type.dims.count - 2;
  int64_t rows = pn_min(pn_dim(condition, batch), tiling->waves * tiling->wave_rows);
  int64_t columns = pn_min(pn_dim(condition, batch + 1), tiling->tile);
  pn_value *x =
      pn_select(builder, condition, pn_full(builder, type, yes), pn_full(builder, type, no));
  x = pad_to_units(builder, x,
                   pn_ints_joined(arena, pn_ints_filled(arena, batch, 1), PN_INTS(rows, columns)));
  pn_ints tiled = PN_INTS(pn_dim(x, batch) / rows, rows, pn_dim(x, batch + 1) / columns, columns);
  x = pn_reshape(builder, x, pn_ints_joined(arena, (pn_ints){type.dims.at, batch}, tiled));
  return pn_reduce_with(builder, PN_OP_OR, x, PN_INTS(batch + 1, batch + 3));
}

static pn_value *either(pn_builder *builder, pn_value *a, pn_value *b) {
  int64_t sizes[PN_MOST_AXES];
  for (int d = 0; d < pn_rank(a); d++) sizes[d] = pn_max(pn_dim(a, d), pn_dim(b, d));
  pn_ints dims = {sizes, pn_rank(a)}, same = pn_ints_range(builder->arena, 0, dims.count);
  return pn_binary(builder, PN_OP_OR, pn_broadcast(builder, a, dims, same),
                   pn_broadcast(builder, b, dims, same));
}

// A masked score still counts in a row whose maximum is not far above it. The forward pass finds
// those rows itself.
static pn_value *tile_states(const building *b, const pn_pass *pass) {
  pn_builder *builder = b->builder;
  const pn_attention_group *group = b->group;
  pn_masked_weight weights = pn_weights_where_masked(group, pass);
  int masked = PN_TILE_MASKED | (weights == PN_IS_ANYTHING ? PN_TILE_NEEDED : 0);
  pn_value *states =
      tile_bits(b, &pass->tiling, side_operand(b, group->mask), PN_TILE_NEEDED, masked);
  if (pass->finds_max || weights != PN_IS_ZERO_IF_EXPONENTIAL_IS) return states;
  pn_value *max = side_operand(b, group->shift);
  pn_value *exponent =
      pn_binary(builder, PN_OP_SUBTRACT, pn_full(builder, max->type, group->masked_score), max);
  pn_value *vanishes = pn_compare(
      builder, PN_LT, exponent, pn_full(builder, max->type, PN_VANISHING_EXPONENT / group->scale));
  return either(builder, states, tile_bits(b, &pass->tiling, vanishes, 0, PN_TILE_NEEDED));
}

// No split can tell whether a whole row is minus infinity, so it sums for that case too.
static bool needs_if_empty(const pn_sink *sink) {
  return sink->drops_nan && sink->pass->finds_max && sink->pass->tiling.splits > 1;
}

// The part of the scalar graph that computes the score, the weights of `sinks` and those of their
// `if_empty`. An input that the pass lacks is unused, or else the normaliser, which the kernel
// applies to the results.
static const pn_graph *build_region(const building *b, const pn_pass *pass, pn_sink *const *sinks,
                                    int count) {
  const pn_attention_group *group = b->group;
  pn_builder *region = pn_builder_create(b->builder->arena);
  pn_value *arguments[PN_MOST_INPUTS], *results[1 + 2 * PN_MOST_SINKS];
  for (int i = 0; i < group->input_count; i++) {
    bool is_product = group->inputs[i].width && pn_has_bit(pass->inputs, i);
    pn_type type = group->inputs[i].parameter->type;
    arguments[i] = is_product ? pn_add_parameter(region, type) : pn_full(region, type, 1);
  }
  for (int i = 0; i < group->input_count; i++) {
    const pn_input *input = &group->inputs[i];
    if (i && (input->width || !pn_has_bit(pass->inputs, i))) continue;
    arguments[i] = pn_add_parameter(region, input->parameter->type);
    if (input == group->mask && !group->mask_keeps)
      arguments[i] = pn_unary(region, PN_OP_NOT, arguments[i]);
  }
  pn_values weights = pn_inline(region, group->scalars, (pn_values){arguments, group->input_count});
  results[0] = weights.at[0];
  int total = 1 + count;
  for (int i = 0; i < count; i++) {
    results[1 + i] = weights.at[1 + (sinks[i] - group->sinks)];
    if (sinks[i]->init) results[total++] = pn_init_of(region, sinks[i]);
  }
  for (int i = 0; i < count; i++) {
    if (!needs_if_empty(sinks[i])) continue;
    arguments[0] = pn_full(region, arguments[0]->type, NAN);
    weights = pn_inline(region, group->scalars, (pn_values){arguments, group->input_count});
    results[total++] = weights.at[1 + (sinks[i] - group->sinks)];
  }
  return pn_builder_finish(region, (pn_values){results, total});
}

// Passes

// A kernel leaves apart the terms of splits and of further axes, which come first in its result.
static pn_type describe_result(const building *b, const pn_sink *sink, pn_int_list *strides) {
  pn_arena *arena = b->builder->arena;
  pn_type type = sink->result.value->type;
  int64_t count = pn_element_count(type), parts = 1;
  pn_ints axes = batch_axes_then(b, !b->along, PN_WIDTH_AXIS);
  PN_EACH (axis, axes) {
    bool apart = pn_has_bit(sink->also_along, *axis);
    PN_PUSH(arena, strides, apart ? parts * count : pn_axis_stride(sink->result.flat, *axis));
    if (apart) parts *= b->group->sizes[*axis];
  }
  parts *= sink->pass->tiling.splits;
  bool is_final = sink->kind == PN_SINK_FOLD || (sink->kind == PN_SINK_MIX && parts == 1);
  return (pn_type){is_final ? type.dtype : PN_F32,
                   parts > 1 ? pn_ints_joined(arena, PN_INTS(parts), type.dims) : type.dims};
}

static bool is_built(const building *b, const pn_input *input) {
  if (input->side.value) return side_source(b->to, input);
  return !input->width ||
         (b->to->now[input->factors[0].value->id] && b->to->now[input->factors[1].value->id]);
}

static bool can_build_pass(const building *b, const pn_pass *pass) {
  for (int i = 0; i < b->group->input_count; i++) {
    if (pn_has_bit(pass->inputs, i) && !is_built(b, &b->group->inputs[i])) return false;
  }
  for (int i = 0; i < pass->count; i++) {
    const pn_value *matrix = pass->sinks[i]->matrix.value;
    if (matrix && !b->to->now[matrix->id]) return false;
  }
  return true;
}

static void add_factors(const building *b, const pn_pass *pass, pn_attention *how,
                        pn_value_list *operands) {
  for (int i = 0; i < b->group->input_count; i++) {
    const pn_input *input = &b->group->inputs[i];
    if (!input->width || !pn_has_bit(pass->inputs, i)) continue;
    how->products++;
    for (int side = 0, axis = !b->along; side < 2; side++, axis = !axis) {
      PN_PUSH(b->builder->arena, operands,
              matrix_operand(b, input->factors[axis], axis, input->width, input->dtype));
    }
  }
}

static void add_sides(const building *b, const pn_pass *pass, pn_attention *how,
                      pn_value_list *operands) {
  for (int i = 0, side = 0; i < b->group->input_count; i++) {
    const pn_input *input = &b->group->inputs[i];
    if (!input->side.value || !pn_has_bit(pass->inputs, i)) continue;
    if (input == b->group->shift) how->shift = side;
    // A pass that is split does not skip tiles, since no block sees a whole row.
    if (input == b->group->mask && pass->tiling.splits == 1) how->mask = side;
    PN_PUSH(b->builder->arena, operands, side_operand(b, input));
    side++;
  }
  if (how->mask >= 0) PN_PUSH(b->builder->arena, operands, tile_states(b, pass));
}

// Gives the sinks their `if_empty` from a node's results, and returns the others.
static pn_values take_if_empty(pn_arena *arena, pn_sink *const *sinks, int count,
                               pn_values results) {
  for (int i = 0, next = count - 1; i < count; i++) {
    if (needs_if_empty(sinks[i])) sinks[i]->if_empty = results.at[next++];
  }
  return pn_values_joined(arena, pn_values_part(results, 0, count - 1),
                          pn_values_after(results, results.count - 1));
}

static void build_pass(const building *b, const pn_pass *pass) {
  pn_arena *arena = b->builder->arena;
  const pn_attention_group *group = b->group;
  pn_attention how = {pn_ints_picked(arena, (pn_ints){group->sizes, PN_MOST_AXES}, b->axes),
                      .shift = -1,
                      .mask = -1,
                      .finds_max = pass->finds_max,
                      .rows_are_keys = b->along != group->keys,
                      .exponent_scale = (int64_t)pn_encode_float(PN_F32, group->scale),
                      .tiling = pass->tiling};
  pn_value_list operands = {0};
  pn_int_list strides = {0}, scalings = {0};
  pn_sink *sinks[PN_MOST_SINKS] = {0};
  pn_type types[PN_MOST_SINKS + PN_MOST_ROW_SUMS];
  add_factors(b, pass, &how, &operands);
  const pn_graph *regions[1 + PN_MOST_SINKS];
  int count = 0, region_count = 1;
  for (int kind = PN_SINK_MIX; kind >= PN_SINK_MAX; kind--) {
    for (int i = 0; i < pass->count; i++) {
      pn_sink *sink = pass->sinks[i];
      if ((int)sink->kind != kind) continue;
      types[count] = describe_result(b, sink, &strides);
      sinks[count++] = sink;
      how.sums += kind == PN_SINK_SUM;
      if (kind == PN_SINK_FOLD && !sink->result.value->position)
        regions[region_count++] = sink->node->regions.at[0];
      if (kind != PN_SINK_MIX) continue;
      PN_PUSH(arena, &scalings, pass->tiling.splits > 1 ? PN_UNSCALED : sink->scaling);
      PN_PUSH(arena, &operands,
              matrix_operand(b, sink->matrix, b->along,
                             pn_axis_size(sink->result.flat, PN_WIDTH_AXIS), sink->dtype));
    }
  }
  // Each `if_empty` is a further sum. Those come just before the maximum, and are laid out like it.
  int result_count = count;
  for (int i = 0; i < count; i++) {
    if (!needs_if_empty(sinks[i])) continue;
    types[result_count++] = describe_result(b, group->sinks, &strides);
    how.sums++;
  }
  add_sides(b, pass, &how, &operands);
  how.strides = PN_AS_INTS(strides);
  how.scalings = PN_AS_INTS(scalings);
  regions[0] = build_region(b, pass, sinks, count - pass->finds_max);
  pn_node_spec spec = {PN_OP_ATTENTION, PN_AS_VALUES(operands),  types,
                       result_count,    {regions, region_count}, {.attention = &how}};
  pn_bind_results(b->to, group, sinks,
                  take_if_empty(arena, sinks, count, pn_build(b->builder, &spec)));
}

static bool can_build_shortcut(const building *b, const pn_shortcut *shortcut) {
  PN_EACH (input, shortcut->row_factors) {
    if (!is_built(b, *input)) return false;
  }
  return shortcut->mix->unrounded && b->to->now[shortcut->factor.value->id];
}

bool pn_build_sink(pn_rebuilding *to, const pn_attention_group *group, pn_sink *sink) {
  building b = {to->builder, to, group, .along = sink->along};
  b.axes = batch_axes_then(&b, !sink->along, sink->along);
  if (sink->unrounded) return true;
  if (sink->shortcut) {
    if (!can_build_shortcut(&b, sink->shortcut)) return false;
    pn_build_shortcut(to, group, sink);
  } else {
    if (!can_build_pass(&b, sink->pass)) return false;
    build_pass(&b, sink->pass);
  }
  return true;
}
