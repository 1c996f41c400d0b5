// A convolution as a product of its input's windows with its kernel.
#include "passes/linalg/convolution/convolution.h"

enum { MOST_OVERLAPS = 256 }; // Each is written out.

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

// A filter's gradient arrives with batch and features exchanged, the output's gradient as its
// kernel, and strides and dilations in each other's places. Taking the windows of the original
// convolution keeps the features adjacent in memory. Under `vmap`, each member of the batch is a
// group of features.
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
  int64_t groups = c->how->feature_groups;
  pn_ints places = pn_batch_dims(gradient, 1);
  windows = pn_reshape(builder, windows, between(c, PN_INTS(groups), places, taps));
  gradient = pn_reshape(
      builder, gradient,
      pn_ints_joined(builder->arena, places, PN_INTS(groups, pn_last_dim(gradient, 1) / groups)));
  pn_dot dot = {PN_INTS(0), PN_INTS(s + 1), range(c, 1, s + 1), range(c, 0, s + 1),
                c->how->precision};
  pn_value *filter = pn_dot_general(builder, windows, gradient, &dot, c->output.dtype);
  filter =
      pn_transpose(builder, filter, between(c, PN_INTS(s + 1), range(c, 1, s), PN_INTS(0, s + 2)));
  return pn_reshape(builder, filter, c->output.dims);
}

pn_value *pn_convolve_by_product(const convolution *c) {
  if (has_large_kernel(c))
    return group_count(c) == 1 || is_batch_of_filter_gradients(c) ? by_original_windows(c)
                                                                  : by_windows(c);
  if (!is_transposed(c)) return by_windows(c);
  double terms = 1;
  for (int d = 0; d < c->spatial; d++) terms *= (double)overlaps(c, d);
  return terms <= MOST_OVERLAPS ? by_overlaps(c) : by_windows(c);
}
