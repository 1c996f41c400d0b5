// A convolution as a problem for cuDNN or MIOpen: forward, or the gradient that it came from.
#include "passes/linalg/convolution/convolution.h"

// Fewer multiplications than this are not worth a library call, or the time to load one.
static const double least_library_work = 1 << 18;

enum { LEAST_WORKSPACE = 16 << 20, MOST_WORKSPACE = 256 << 20 };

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

// cuDNN's engines tile the features. With one to a group on either side, or with few of F32 under a
// wide filter or in a filter's gradient, it takes longer than the windows do.
static bool is_too_thin(const convolution *c) {
  const int64_t few_features = 8, colours = 4, many_taps = 25;
  bool plain = c->output.dtype == PN_F32 && group_count(c) == 1;
  if (finds_filter(c)) return plain && pn_dim(c->input, 0) <= few_features;
  int64_t inputs = pn_last_dim(c->kernel, 1), outputs = pn_dim(c->kernel, 0) / group_count(c);
  bool fans =
      group_count(c) > 1 && pn_min(inputs, outputs) == 1 && pn_max(inputs, outputs) <= few_features;
  return is_depthwise(c) || fans ||
         (plain && !is_transposed(c) && inputs <= colours &&
          pn_ints_product(spatial_dims(c->kernel->type)) > many_taps);
}

bool pn_suits_convolution_library(const convolution *c) {
  const pn_window *window = &c->how->window;
  if (c->spatial < 1 || c->spatial > 3 || is_too_thin(c) || is_batch_of_filter_gradients(c))
    return false;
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

pn_value *pn_convolve_by_library(convolution c) {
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
