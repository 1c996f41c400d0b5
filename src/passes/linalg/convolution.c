// Convolutions: cuDNN where it applies, and otherwise a product of the input's windows.
//
// Both work on arrays whose features come last: input[batch, spatial..., feature],
// kernel[output feature, spatial..., input feature] and output[batch, spatial..., feature].
#include "ir/shapes.h"
#include "passes/linalg/lowerings.h"

// Fewer multiplications than this are not worth a library call, or the time to load one.
static const double least_library_work = 1 << 18;

enum { MOST_OVERLAPS = 256 }; // Each is written out.

enum { LEAST_WORKSPACE = 16 << 20, MOST_WORKSPACE = 256 << 20 };

typedef struct {
  pn_builder *builder;
  const pn_convolution *how;
  int spatial;
  pn_value *input, *kernel;
  pn_type output;
} convolution;

// From a list of the two other dimensions and then the spatial ones, to our order.
static pn_ints features_last(pn_arena *arena, pn_ints dims) {
  return pn_ints_joined(arena, pn_ints_without(arena, dims, pn_bit(1)), PN_INTS(dims.at[1]));
}

static pn_ints spatial_dims(pn_type type) {
  return (pn_ints){type.dims.at + 1, type.dims.count - 2};
}

static pn_ints between(const convolution *c, pn_ints before, pn_ints middle, pn_ints after) {
  return pn_ints_joined(c->builder->arena, pn_ints_joined(c->builder->arena, before, middle),
                        after);
}

static int64_t group_count(const convolution *c) {
  return c->how->feature_groups * c->how->batch_groups;
}

static pn_ints range(const convolution *c, int start, int count) {
  return pn_ints_range(c->builder->arena, start, start + count);
}

// Each list is for the spatial dimensions.
static pn_value *pad_with_zeros(const convolution *c, pn_value *x, pn_ints low, pn_ints high,
                                pn_ints dilations) {
  int64_t *interior = PN_NEW_ARRAY(c->builder->arena, int64_t, c->spatial + 2);
  for (int d = 0; d < dilations.count; d++) interior[d + 1] = dilations.at[d] - 1;
  pn_ints zero = PN_INTS(0);
  return pn_pad(c->builder, x, pn_full(c->builder, (pn_type){.dtype = x->type.dtype}, 0),
                between(c, zero, low, zero), between(c, zero, high, zero),
                (pn_ints){interior, c->spatial + 2});
}

// Both kinds of group become batch dimensions of a product. `places` are between batch and feature.
static pn_value *grouped_input(const convolution *c, pn_value *x, pn_ints places) {
  return pn_reshape(c->builder, x,
                    between(c, PN_INTS(c->how->batch_groups, c->output.dims.at[0]), places,
                            PN_INTS(c->how->feature_groups, pn_last_dim(c->kernel, 1))));
}

static pn_value *grouped_kernel(const convolution *c, pn_value *kernel) {
  int64_t batch_groups = c->how->batch_groups, feature_groups = c->how->feature_groups;
  int64_t outputs = pn_dim(kernel, 0) / (batch_groups * feature_groups);
  return pn_reshape(c->builder, kernel,
                    between(c, PN_INTS(batch_groups, feature_groups, outputs),
                            spatial_dims(kernel->type), PN_INTS(pn_last_dim(kernel, 1))));
}

static pn_value *by_windows(const convolution *c) {
  pn_builder *builder = c->builder;
  const pn_window *window = &c->how->window;
  pn_ints taps = spatial_dims(c->kernel->type), one = PN_INTS(1);
  int s = c->spatial;
  pn_value *padded = pad_with_zeros(c, c->input, window->low, window->high, window->base_dilations);
  pn_value *windows =
      pn_windows(builder, padded, between(c, one, taps, PN_INTS(pn_last_dim(padded, 1))),
                 between(c, one, window->strides, one), between(c, one, window->dilations, one));
  windows =
      grouped_input(c, windows, pn_ints_joined(builder->arena, spatial_dims(c->output), taps));
  pn_value *kernel = grouped_kernel(c, c->kernel);
  pn_dot dot = {
      .lhs_batch = PN_INTS(0, 2 * s + 2),
      .rhs_batch = PN_INTS(0, 1),
      .lhs_contracting = pn_ints_joined(builder->arena, range(c, s + 2, s), PN_INTS(2 * s + 3)),
      .rhs_contracting = range(c, 3, s + 1),
      .precision = c->how->precision};
  pn_value *product = pn_dot_general(builder, windows, kernel, &dot, c->output.dtype);
  product =
      pn_transpose(builder, product, between(c, range(c, 2, s + 1), PN_INTS(0, 1), PN_INTS(s + 3)));
  return pn_reshape(builder, product, c->output.dims);
}

// How many steps of the dilated input one window spans along a spatial dimension.
static int64_t overlaps(const convolution *c, int d) {
  int64_t span = pn_dilated_size(pn_dim(c->kernel, d + 1), c->how->window.dilations.at[d]);
  return pn_ceil_div(span, c->how->window.base_dilations.at[d]);
}

// From products[..., pixel, ..., tap, ...] to sums[..., step, ..., position within the step, ...].
static pn_value *add_overlaps(const convolution *c, pn_value *products, int d, int pixel, int tap) {
  pn_builder *builder = c->builder;
  pn_arena *arena = builder->arena;
  int64_t step = c->how->window.base_dilations.at[d], count = overlaps(c, d);
  int64_t dilation = c->how->window.dilations.at[d];
  pn_ints none = pn_ints_filled(arena, pn_rank(products), 0);
  pn_value *zero = pn_full(builder, (pn_type){.dtype = products->type.dtype}, 0), *sum = NULL;
  int64_t missing = count * step - pn_dilated_size(pn_dim(products, tap), dilation);
  products = pn_pad(builder, products, zero, none, pn_ints_replaced(arena, none, tap, missing),
                    pn_ints_replaced(arena, none, tap, dilation - 1));
  for (int64_t i = 0; i < count; i++) {
    pn_value *part = pn_pad(builder, pn_slice_along(builder, products, tap, i * step, step), zero,
                            pn_ints_replaced(arena, none, pixel, i),
                            pn_ints_replaced(arena, none, pixel, count - 1 - i), none);
    sum = sum ? pn_binary(builder, PN_OP_ADD, sum, part) : part;
  }
  return sum;
}

// A dilated input is mostly zeros. This multiplies each real pixel by the whole kernel instead, and
// adds up the products that land on one output.
static pn_value *by_overlaps(const convolution *c) {
  pn_builder *builder = c->builder;
  const pn_window *window = &c->how->window;
  int s = c->spatial;
  pn_value *kernel = grouped_kernel(c, pn_reverse(builder, c->kernel, range(c, 1, s)));
  kernel =
      pn_transpose(builder, kernel, between(c, PN_INTS(0, 1), range(c, 3, s), PN_INTS(2, s + 3)));
  pn_dot dot = {PN_INTS(0, s + 2), PN_INTS(0, 1), PN_INTS(s + 3), PN_INTS(s + 3),
                c->how->precision};
  pn_dtype dtype = c->output.dtype;
  if (pn_is_narrow_float(dtype)) dtype = PN_F32;
  pn_value *sums = pn_dot_general(builder, grouped_input(c, c->input, spatial_dims(c->input->type)),
                                  kernel, &dot, dtype);

  int64_t order[PN_MAX_RANK], lengths[PN_MAX_RANK], low[PN_MAX_RANK], high[PN_MAX_RANK];
  for (int d = 0, next = 0; d < s; d++) {
    int pixel = 3 + d, tap = 3 + s + d;
    sums = add_overlaps(c, sums, d, pixel, tap);
    order[next++] = pixel;
    order[next++] = tap;
    lengths[d] = pn_dim(sums, pixel) * pn_dim(sums, tap);
    low[d] = window->low.at[d] - (pn_dim(c->kernel, d + 1) - 1) * window->dilations.at[d];
    high[d] = c->output.dims.at[d + 1] - lengths[d] - low[d];
  }
  sums = pn_transpose(builder, sums,
                      between(c, PN_INTS(2), (pn_ints){order, 2 * s}, PN_INTS(0, 1, 2 * s + 3)));
  sums = pn_reshape(builder, sums,
                    between(c, PN_INTS(c->output.dims.at[0]), (pn_ints){lengths, s},
                            PN_INTS(pn_dim(c->kernel, 0))));
  sums = pad_with_zeros(c, sums, (pn_ints){low, s}, (pn_ints){high, s}, (pn_ints){0});
  return pn_convert(builder, sums, c->output.dtype);
}

static pn_ints exchanging_batch_and_features(const convolution *c) {
  return between(c, PN_INTS(c->spatial + 1), range(c, 1, c->spatial), PN_INTS(0));
}

// A filter's gradient arrives with batch and features exchanged, the output's gradient as its
// kernel, and strides and dilations in each other's places. Taking the windows of the original
// convolution keeps the features adjacent in memory.
static pn_value *by_original_windows(const convolution *c) {
  pn_builder *builder = c->builder;
  const pn_window *window = &c->how->window;
  int s = c->spatial;
  pn_ints one = PN_INTS(1), exchange = exchanging_batch_and_features(c);
  pn_ints taps =
      pn_ints_joined(builder->arena, spatial_dims(c->output), PN_INTS(pn_dim(c->input, 0)));
  pn_value *gradient = pn_transpose(builder, c->kernel, exchange);
  pn_value *padded = pad_with_zeros(c, pn_transpose(builder, c->input, exchange), window->low,
                                    window->high, window->base_dilations);
  pn_value *windows =
      pn_windows(builder, padded, pn_ints_joined(builder->arena, one, taps),
                 between(c, one, window->dilations, one), between(c, one, window->strides, one));
  for (int d = 1; d <= s; d++)
    windows = pn_slice_along(builder, windows, d, 0, pn_dim(gradient, d));
  windows = pn_reshape(builder, windows,
                       pn_ints_joined(builder->arena, pn_batch_dims(gradient, 1), taps));
  pn_dot dot = {.lhs_contracting = range(c, 0, s + 1),
                .rhs_contracting = range(c, 0, s + 1),
                .precision = c->how->precision};
  pn_value *filter = pn_dot_general(builder, windows, gradient, &dot, c->output.dtype);
  return pn_transpose(builder, filter, between(c, PN_INTS(s), range(c, 0, s), PN_INTS(s + 1)));
}

// A filter's gradient has this shape.
static bool has_large_kernel(const convolution *c) {
  return pn_ints_product(spatial_dims(c->kernel->type)) > pn_ints_product(spatial_dims(c->output));
}

static bool is_transposed(const convolution *c) {
  return pn_ints_all(c->how->window.strides, 1) && !pn_ints_all(c->how->window.base_dilations, 1);
}

static pn_value *by_product(const convolution *c) {
  if (has_large_kernel(c)) return group_count(c) == 1 ? by_original_windows(c) : by_windows(c);
  if (!is_transposed(c)) return by_windows(c);
  double terms = 1;
  for (int d = 0; d < c->spatial; d++) terms *= (double)overlaps(c, d);
  return terms <= MOST_OVERLAPS ? by_overlaps(c) : by_windows(c);
}

static bool is_depthwise(const convolution *c) {
  return pn_last_dim(c->kernel, 1) == 1 && pn_dim(c->kernel, 0) == group_count(c);
}

// A smaller filter is unrolled as it is, and a larger one would make too much code.
static bool suits_runs(const convolution *c) {
  const pn_window *window = &c->how->window;
  return c->spatial == 2 && is_depthwise(c) && c->how->feature_groups >= 16 &&
         pn_is_float(c->output.dtype) && pn_dim(c->kernel, 1) * pn_dim(c->kernel, 2) > 16 &&
         pn_dim(c->kernel, 2) <= 9 && pn_ints_all(window->strides, 1) &&
         pn_ints_all(window->dilations, 1) && pn_ints_all(window->base_dilations, 1);
}

static pn_value *by_runs(const convolution *c) {
  const pn_window *window = &c->how->window;
  int64_t width = c->output.dims.at[2], extra = pn_round_up(width, PN_DEPTHWISE_RUN) - width;
  pn_value *padded =
      pad_with_zeros(c, c->input, window->low,
                     PN_INTS(window->high.at[0], window->high.at[1] + extra), (pn_ints){0});
  return pn_slice_along(c->builder,
                        pn_depthwise_in_runs(c->builder, padded, c->kernel, c->output.dtype), 2, 0,
                        width);
}

// A problem for the library, and the padding of its input that the library cannot do itself.
typedef struct {
  pn_routine *routine;
  int64_t low[3], high[3];
} library_call;

// `axis` has any padding at its start, and at its end whatever its sizes imply.
static void set_axis(library_call *call, int d, int spatial, pn_convolved_axis axis) {
  int64_t span = pn_dilated_size(axis.sizes[PN_CONVOLVED_FILTER], axis.dilation),
          low = axis.padding;
  int64_t reach = (axis.sizes[PN_CONVOLVED_OUTPUT] - 1) * axis.stride + span;
  int64_t high = reach - axis.sizes[PN_CONVOLVED_INPUT] - low;
  if (low > high && low < high + axis.stride) high = low; // No window reaches the difference.
  axis.padding = pn_clamp(pn_min(low, high), 0, span - 1);
  call->low[d] = low - axis.padding;
  call->high[d] = high - axis.padding;
  axis.sizes[PN_CONVOLVED_INPUT] += call->low[d] + call->high[d];
  call->routine->convolution.axes[3 - spatial + d] = axis;
}

// The three arrays are by pn_convolved_array, and `low`, `strides` and `dilations` by dimension.
static library_call describe(const convolution *c, pn_convolved_array unknown, const pn_type *types,
                             pn_ints low, pn_ints strides, pn_ints dilations) {
  library_call call = {.routine =
                           pn_new_routine(c->builder, PN_ROUTINE_CONVOLUTION, types[0].dtype)};
  pn_convolution_problem *problem = &call.routine->convolution;
  *problem = (pn_convolution_problem){.unknown = unknown,
                                      .batch = types[PN_CONVOLVED_INPUT].dims.at[0],
                                      .inputs = types[PN_CONVOLVED_INPUT].dims.at[c->spatial + 1],
                                      .outputs = types[PN_CONVOLVED_FILTER].dims.at[0],
                                      .groups = group_count(c),
                                      .rank = pn_max(c->spatial, 2),
                                      .precision = c->how->precision};
  for (int d = 0; d < 3; d++) problem->axes[d] = (pn_convolved_axis){{1, 1, 1}, 1, 1, 0};
  for (int d = 0; d < c->spatial; d++) {
    pn_convolved_axis axis = {{0}, strides.at[d], dilations.at[d], low.at[d]};
    for (int array = 0; array < 3; array++) axis.sizes[array] = types[array].dims.at[d + 1];
    set_axis(&call, d, c->spatial, axis);
  }
  int64_t bytes = pn_byte_size(types[0]) + pn_byte_size(types[1]) + pn_byte_size(types[2]);
  call.routine->workspace_bytes = pn_min(LEAST_WORKSPACE + pn_round_up(bytes, 256), MOST_WORKSPACE);
  return call;
}

static pn_value *call_with_input(const convolution *c, const library_call *call, pn_value *input,
                                 pn_value *other, pn_type result) {
  input = pad_with_zeros(c, input, (pn_ints){call->low, c->spatial},
                         (pn_ints){call->high, c->spatial}, (pn_ints){0});
  return pn_call_routine(c->builder, call->routine, PN_VALUES(input, other), &result, 1).at[0];
}

static pn_value *forward(const convolution *c) {
  const pn_window *window = &c->how->window;
  const pn_type types[] = {c->input->type, c->kernel->type, c->output};
  library_call call =
      describe(c, PN_CONVOLVED_OUTPUT, types, window->low, window->strides, window->dilations);
  return call_with_input(c, &call, c->input, c->kernel, c->output);
}

static pn_value *backward_filter(const convolution *c) {
  pn_builder *builder = c->builder;
  const pn_window *window = &c->how->window;
  pn_ints exchange = exchanging_batch_and_features(c);
  pn_value *input = pn_transpose(builder, c->input, exchange);
  pn_value *gradient = pn_transpose(builder, c->kernel, exchange);
  pn_type filter = {c->output.dtype, pn_ints_picked(builder->arena, c->output.dims, exchange)};
  const pn_type types[] = {input->type, filter, gradient->type};
  library_call call =
      describe(c, PN_CONVOLVED_FILTER, types, window->low, window->dilations, window->strides);
  return pn_transpose(builder, call_with_input(c, &call, input, gradient, filter), exchange);
}

// A strided input's gradient arrives with the stride as a base dilation, and the filter reversed
// and transposed within each group.
static pn_value *backward_data(const convolution *c) {
  pn_builder *builder = c->builder;
  const pn_window *window = &c->how->window;
  int s = c->spatial;
  int64_t groups = c->how->feature_groups, outputs = pn_dim(c->kernel, 0) / groups;
  int64_t features = pn_last_dim(c->kernel, 1), low[3] = {0};
  pn_ints taps = spatial_dims(c->kernel->type);
  pn_value *filter = pn_reshape(builder, pn_reverse(builder, c->kernel, range(c, 1, s)),
                                between(c, PN_INTS(groups, outputs), taps, PN_INTS(features)));
  filter = pn_transpose(builder, filter, between(c, PN_INTS(0, s + 2), range(c, 2, s), PN_INTS(1)));
  filter =
      pn_reshape(builder, filter, between(c, PN_INTS(groups * features), taps, PN_INTS(outputs)));
  for (int d = 0; d < s; d++)
    low[d] = (taps.at[d] - 1) * window->dilations.at[d] - window->low.at[d];

  const pn_type types[] = {c->output, filter->type, c->input->type};
  library_call call = describe(c, PN_CONVOLVED_INPUT, types, (pn_ints){low, s},
                               window->base_dilations, window->dilations);
  int64_t *dims = PN_COPY_ARRAY(builder->arena, int64_t, c->output.dims.at, s + 2);
  for (int d = 0; d < s; d++) {
    dims[d + 1] += call.low[d] + call.high[d];
    call.low[d] *= -1;
    call.high[d] *= -1;
  }
  pn_type padded = {c->output.dtype, {dims, s + 2}};
  pn_value *result =
      pn_call_routine(builder, call.routine, PN_VALUES(filter, c->input), &padded, 1).at[0];
  return pad_with_zeros(c, result, (pn_ints){call.low, s}, (pn_ints){call.high, s}, (pn_ints){0});
}

static bool is_library_type(pn_dtype dtype) {
  return dtype == PN_F16 || dtype == PN_BF16 || dtype == PN_F32;
}

// Any form is right. The one that a gradient came from has the small filter that cuDNN expects.
static bool finds_filter(const convolution *c) {
  return c->how->batch_groups > 1 || (c->how->feature_groups == 1 && has_large_kernel(c));
}

// cuDNN's engines tile the features. With one to a group, or with few of F32 under a wide filter or
// in a filter's gradient, it takes longer than the windows do.
static bool is_too_thin(const convolution *c) {
  const int64_t few_features = 8, colours = 4, many_taps = 25;
  bool plain = c->output.dtype == PN_F32 && group_count(c) == 1;
  if (finds_filter(c)) return plain && pn_dim(c->input, 0) <= few_features;
  return is_depthwise(c) || (plain && !is_transposed(c) && pn_last_dim(c->kernel, 1) <= colours &&
                             pn_ints_product(spatial_dims(c->kernel->type)) > many_taps);
}

static bool suits_cudnn(const convolution *c) {
  const pn_window *window = &c->how->window;
  if (c->spatial < 1 || c->spatial > 3 || is_too_thin(c)) return false;
  if (!is_library_type(c->input->type.dtype) || !is_library_type(c->kernel->type.dtype) ||
      !is_library_type(c->output.dtype)) {
    return false;
  }
  // cuDNN counts in 32 bits.
  double padded = (double)pn_dim(c->input, 0) * (double)pn_last_dim(c->input, 1);
  for (int d = 0; d < c->spatial; d++) {
    padded *= (double)(pn_dilated_size(pn_dim(c->input, d + 1), window->base_dilations.at[d]) +
                       pn_max(window->low.at[d], 0) + pn_max(window->high.at[d], 0));
    if (pn_max(window->strides.at[d], window->dilations.at[d]) > INT32_MAX) return false;
  }
  int64_t kernel_size = pn_element_count(c->kernel->type),
          output_size = pn_element_count(c->output);
  if (padded > INT32_MAX || pn_max(kernel_size, output_size) > INT32_MAX) return false;
  int64_t terms = kernel_size / pn_dim(c->kernel, 0);
  return (double)output_size * (double)terms >= least_library_work;
}

static pn_value *by_cudnn(convolution c) {
  pn_dtype result = c.output.dtype;
  if (c.input->type.dtype != result || c.kernel->type.dtype != result) c.output.dtype = PN_F32;
  c.input = pn_convert(c.builder, c.input, c.output.dtype);
  c.kernel = pn_convert(c.builder, c.kernel, c.output.dtype);
  const pn_window *window = &c.how->window;
  if (!finds_filter(&c) && is_transposed(&c)) {
    return pn_convert(c.builder, backward_data(&c), result);
  }
  pn_ints zeros = pn_ints_filled(c.builder->arena, c.spatial, 0);
  c.input = pad_with_zeros(&c, c.input, zeros, zeros, window->base_dilations);
  return pn_convert(c.builder, finds_filter(&c) ? backward_filter(&c) : forward(&c), result);
}

pn_value *pn_lower_convolution(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  const pn_target *target = pn_target_of(builder);
  const pn_convolution *how = spec->attributes.convolution;
  pn_ints output_order = features_last(arena, how->output_dims);
  convolution c = {
      .builder = builder,
      .how = how,
      .spatial = how->input_dims.count - 2,
      .input = pn_transpose(builder, spec->operands.at[0], features_last(arena, how->input_dims)),
      .kernel = pn_transpose(builder, spec->operands.at[1], features_last(arena, how->kernel_dims)),
      .output = {spec->types[0].dtype, pn_ints_picked(arena, spec->types[0].dims, output_order)}};
  for (int d = 0; d < c.spatial; d++) {
    if (how->reversed.at[d]) c.kernel = pn_reverse(builder, c.kernel, PN_INTS(d + 1));
  }
  bool library = pn_has_gpu_libraries(target) && suits_cudnn(&c);
  bool in_runs = pn_is_gpu(target) && suits_runs(&c);
  return pn_transpose(builder,
                      library   ? by_cudnn(c)
                      : in_runs ? by_runs(&c)
                                : by_product(&c),
                      pn_ints_found(arena, output_order, range(&c, 0, c.spatial + 2)));
}
