// Lowers reduce_window and select_and_scatter to scans, and to reductions over views of windows.
#include "passes/lower/lower.h"

// A window that, along one dimension, reaches from each element to the start or to the end.
static pn_values window_to_scan(pn_builder *builder, const pn_node_spec *spec) {
  const pn_window *window = &spec->attributes.window;
  if (!pn_ints_all(window->strides, 1) || !pn_ints_all(window->dilations, 1) ||
      !pn_ints_all(window->base_dilations, 1)) {
    return PN_NO_MATCH;
  }
  int along = -1;
  for (int d = 0; d < window->sizes.count; d++) {
    int64_t reach = window->sizes.at[d] - 1, low = window->low.at[d], high = window->high.at[d];
    if (!reach && !low && !high) continue;
    bool whole = reach >= pn_dim(spec->operands.at[0], d) - 1;
    if (along >= 0 || !whole || low + high != reach || (low && high)) return PN_NO_MATCH;
    along = d;
  }
  if (along < 0) return PN_NO_MATCH;
  pn_node_spec scan = *spec;
  scan.op = PN_OP_SCAN;
  scan.attributes = (pn_attributes){.scan = {along, window->high.at[along] != 0}};
  return pn_build(builder, &scan);
}

static pn_value *view_windows(pn_builder *builder, pn_value *x, pn_value *fill,
                              const pn_window *window) {
  pn_int_list interior = {0};
  PN_EACH (dilation, window->base_dilations) PN_PUSH(builder->arena, &interior, *dilation - 1);
  x = pn_pad(builder, x, fill, window->low, window->high, PN_AS_INTS(interior));
  return pn_windows(builder, x, window->sizes, window->strides, window->dilations);
}

static pn_values window_to_reduce(pn_builder *builder, const pn_node_spec *spec) {
  pn_values inits = pn_values_after(spec->operands, spec->result_count);
  pn_value_list views = {0};
  for (int i = 0; i < inits.count; i++) {
    PN_PUSH(builder->arena, &views,
            view_windows(builder, spec->operands.at[i], inits.at[i], &spec->attributes.window));
  }
  int rank = spec->types[0].dims.count;
  return pn_reduce_in_order(builder, PN_AS_VALUES(views), inits,
                            pn_ints_range(builder->arena, rank, 2 * (int64_t)rank),
                            spec->regions.at[0]);
}

// Combines two (element, position) pairs, given in either order. Padding has position -1.
static const pn_graph *chooser(const pn_builder *outer, const pn_graph *prefers, pn_dtype index) {
  pn_builder *builder = pn_region_builder(outer);
  pn_type element = prefers->parameters.at[0]->type, position = {.dtype = index};
  pn_value *a = pn_add_parameter(builder, element), *a_at = pn_add_parameter(builder, position);
  pn_value *b = pn_add_parameter(builder, element), *b_at = pn_add_parameter(builder, position);
  pn_value *a_first = pn_compare(builder, PN_LT, a_at, b_at);
  pn_value *first = pn_select(builder, a_first, a, b), *second = pn_select(builder, a_first, b, a);
  pn_value *first_at = pn_binary(builder, PN_OP_MINIMUM, a_at, b_at);
  pn_value *second_at = pn_binary(builder, PN_OP_MAXIMUM, a_at, b_at);
  pn_value *real = pn_compare(builder, PN_GE, first_at, pn_integer(builder, position, 0));
  pn_value *preferred = pn_inline(builder, prefers, PN_VALUES(first, second)).at[0];
  pn_value *keep = pn_binary(builder, PN_OP_AND, real, preferred);
  pn_value *chosen = pn_select(builder, keep, first, second);
  return pn_builder_finish(builder,
                           PN_VALUES(chosen, pn_select(builder, keep, first_at, second_at)));
}

// From one element per window, a view that gives each of `dims` those of the windows that may
// cover it. Each element is repeated `stride` times, so that no place in the view is a hole.
static pn_value *view_covering(pn_builder *builder, pn_value *x, pn_value *fill,
                               const pn_window *window, pn_ints dims) {
  pn_arena *arena = builder->arena;
  pn_int_list split = {0}, places = {0}, repeated = {0}, counts = {0}, low = {0}, high = {0};
  for (int d = 0; d < dims.count; d++) {
    int64_t stride = window->strides.at[d], count = pn_ceil_div(window->sizes.at[d], stride);
    PN_PUSH(arena, &places, split.count);
    PN_PUSH(arena, &split, pn_dim(x, d));
    PN_PUSH(arena, &split, stride);
    PN_PUSH(arena, &repeated, pn_dim(x, d) * stride);
    PN_PUSH(arena, &counts, count);
    PN_PUSH(arena, &low, (count - 1) * stride - window->low.at[d]);
    PN_PUSH(arena, &high, dims.at[d] + window->low.at[d] - pn_dim(x, d) * stride);
  }
  x = pn_broadcast(builder, x, PN_AS_INTS(split), PN_AS_INTS(places));
  x = pn_reshape(builder, x, PN_AS_INTS(repeated));
  pn_ints ones = pn_ints_filled(arena, dims.count, 1);
  pn_window covering = {PN_AS_INTS(counts), ones, PN_AS_INTS(low),
                        PN_AS_INTS(high),   ones, window->strides};
  return view_windows(builder, x, fill, &covering);
}

// The gradient of an average pool spreads its input out with zeros, and sums windows over that. If
// a window spans whole strides, it can step over the zeros.
static pn_value *sum_without_holes(pn_builder *builder, const pn_node_spec *spec) {
  const pn_window *window = &spec->attributes.window;
  const pn_node *pad = pn_defined_by(spec->operands.at[0], PN_OP_PAD);
  pn_value *zero = spec->operands.at[spec->result_count];
  if (!pad || pn_region_op(spec->regions.at[0]) != PN_OP_ADD || pad->operands.at[1] != zero ||
      !pn_is_filled_with(zero, 0) || pn_ints_all(pad->attributes.pad.interior, 0) ||
      !pn_ints_all(window->strides, 1) || !pn_ints_all(window->dilations, 1) ||
      !pn_ints_all(window->base_dilations, 1) || !pn_ints_all(window->low, 0) ||
      !pn_ints_all(window->high, 0)) {
    return NULL;
  }
  pn_ints dims = spec->types[0].dims;
  int rank = dims.count;
  pn_int_list strides = {0}, low = {0};
  for (int d = 0; d < rank; d++) {
    PN_PUSH(builder->arena, &strides, pad->attributes.pad.interior.at[d] + 1);
    PN_PUSH(builder->arena, &low, window->sizes.at[d] - 1 - pad->attributes.pad.low.at[d]);
    if (window->sizes.at[d] % strides.at[d]) return NULL;
  }
  pn_window pooling = {window->sizes, PN_AS_INTS(strides), .low = PN_AS_INTS(low)};
  pn_value *covering = view_covering(builder, pad->operands.at[0], zero, &pooling, dims);
  return pn_reduce_with(builder, PN_OP_ADD, covering,
                        pn_ints_range(builder->arena, rank, 2 * (int64_t)rank));
}

// Numbers a window's taps in order. The digits run on to a whole number of strides, since an
// element is offered to the windows that would cover it if they were that long.
static int64_t tap_radix(const pn_window *window, int d) {
  return pn_round_up(window->sizes.at[d], window->strides.at[d]);
}

// The number of each tap in a view of windows.
static pn_value *number_taps(pn_builder *builder, const pn_window *window, pn_type view) {
  pn_value *number = pn_integer(builder, view, 0);
  for (int d = 0, rank = window->sizes.count; d < rank; d++) {
    if (tap_radix(window, d) == 1) continue;
    number = pn_with_integer(builder, PN_OP_MULTIPLY, number, tap_radix(window, d));
    number = pn_binary(builder, PN_OP_ADD, number, pn_iota(builder, view, rank + d));
  }
  return number;
}

// The number that each element has in the windows that view_covering gives it.
static pn_value *number_covered(pn_builder *builder, const pn_window *window, pn_type view) {
  pn_type wide = {view.dtype == PN_S64 ? PN_S64 : PN_S32, view.dims};
  pn_value *number = pn_integer(builder, wide, 0);
  for (int d = 0, rank = window->sizes.count; d < rank; d++) {
    int64_t stride = window->strides.at[d], radix = tap_radix(window, d);
    if (radix == 1) continue;
    pn_value *phase = pn_with_integer(builder, PN_OP_ADD, pn_iota(builder, wide, d),
                                      pn_floor_mod(window->low.at[d], stride));
    pn_value *tap =
        pn_with_integer(builder, PN_OP_MULTIPLY, pn_iota(builder, wide, rank + d), -stride);
    tap = pn_binary(builder, PN_OP_ADD, pn_with_integer(builder, PN_OP_REMAINDER, phase, stride),
                    pn_with_integer(builder, PN_OP_ADD, tap, radix - stride));
    number =
        pn_binary(builder, PN_OP_ADD, pn_with_integer(builder, PN_OP_MULTIPLY, number, radix), tap);
  }
  return pn_convert(builder, number, view.dtype);
}

static pn_value *one_tap(pn_builder *builder, pn_value *view, int64_t tap) {
  int rank = pn_rank(view) / 2;
  for (int d = 2 * rank - 1; d >= rank; d--) {
    int64_t size = pn_dim(view, d);
    view = pn_slice_along(builder, view, d, tap % size, 1);
    tap /= size;
  }
  return pn_reshape(builder, view, pn_ints_part(view->type.dims, 0, rank));
}

// Taken in order, a few candidates need far less than a combiner that accepts any order.
static pn_value *choose_in_turn(pn_builder *builder, const pn_graph *prefers, pn_value *candidates,
                                pn_value *numbers, int64_t taps) {
  pn_value *best = one_tap(builder, candidates, 0), *chosen = one_tap(builder, numbers, 0);
  pn_value *zero = pn_integer(builder, chosen->type, 0);
  for (int64_t tap = 1; tap < taps; tap++) {
    pn_value *x = one_tap(builder, candidates, tap), *number = one_tap(builder, numbers, tap);
    pn_value *keep = pn_binary(builder, PN_OP_AND, pn_compare(builder, PN_GE, chosen, zero),
                               pn_apply_region(builder, prefers, PN_VALUES(best, x)).at[0]);
    keep = pn_binary(builder, PN_OP_OR, keep, pn_compare(builder, PN_LT, number, zero));
    best = pn_select(builder, keep, best, x);
    chosen = pn_select(builder, keep, chosen, number);
  }
  return chosen;
}

// The number of the tap that each window chooses, in the narrowest type that holds it.
static pn_value *choose_taps(pn_builder *builder, const pn_node_spec *spec) {
  const int64_t few_taps = 16;
  pn_value *x = spec->operands.at[0], *init = spec->operands.at[2];
  const pn_window *window = &spec->attributes.window;
  int rank = pn_rank(x);
  double numbers = 1;
  for (int d = 0; d < rank; d++) numbers *= (double)tap_radix(window, d);
  if (numbers > (double)INT64_MAX / 2) pn_refuse(builder, spec->op, "the strides are too large");
  pn_dtype index = numbers <= INT8_MAX ? PN_S8 : numbers <= INT32_MAX ? PN_S32 : PN_S64;
  pn_value *nowhere = pn_integer(builder, (pn_type){.dtype = index}, -1);
  pn_value *candidates = view_windows(builder, x, init, window);
  // All ones in the padding.
  pn_value *taps = view_windows(builder, pn_integer(builder, (pn_type){index, x->type.dims}, 0),
                                nowhere, window);
  taps = pn_binary(builder, PN_OP_OR, taps, number_taps(builder, window, taps->type));
  int64_t count = pn_ints_product(window->sizes);
  if (count <= few_taps)
    return choose_in_turn(builder, spec->regions.at[0], candidates, taps, count);
  return pn_reduce(builder, PN_VALUES(candidates, taps), PN_VALUES(init, nowhere),
                   pn_ints_range(builder->arena, rank, 2 * (int64_t)rank),
                   chooser(builder, spec->regions.at[0], index))
      .at[1];
}

// Each window chooses a tap, then each element collects from the windows that chose it. No two
// threads write one element, so the result is the same on every run.
static pn_value *lower_select_and_scatter(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0], *source = spec->operands.at[1], *init = spec->operands.at[2];
  const pn_window *window = &spec->attributes.window;
  pn_ints within = pn_ints_range(builder->arena, pn_rank(x), 2 * (int64_t)pn_rank(x));
  pn_value *chosen = choose_taps(builder, spec);
  pn_value *nowhere = pn_integer(builder, (pn_type){.dtype = chosen->type.dtype}, -1);
  chosen = view_covering(builder, chosen, nowhere, window, x->type.dims);
  source = view_covering(builder, source, init, window, x->type.dims);
  pn_ints dims = chosen->type.dims;
  pn_value *mine =
      pn_compare(builder, PN_EQ, chosen, number_covered(builder, window, chosen->type));
  pn_value *shares = pn_select(builder, mine, source, pn_broadcast_scalar(builder, init, dims));
  shares = pn_convert(builder, shares, spec->types[0].dtype);
  init = pn_convert(builder, init, spec->types[0].dtype);
  return pn_reduce_in_order(builder, PN_VALUES(shares), PN_VALUES(init), within,
                            spec->regions.at[1])
      .at[0];
}

static const pn_rule rules[] = {
    {PN_OP_REDUCE_WINDOW, .values = window_to_scan},
    {PN_OP_REDUCE_WINDOW, .value = sum_without_holes},
    {PN_OP_REDUCE_WINDOW, .values = window_to_reduce},
    {PN_OP_SELECT_AND_SCATTER, .value = lower_select_and_scatter},
};
const pn_rules pn_window_rules = {rules, PN_COUNT_OF(rules)};
