// Depthwise convolutions with wide filters, arranged so that a thread uses each load several times.
//
// One reduction over the filter's rows makes a few neighbouring outputs at once. The taps along a
// row are written out, so neighbours read the same values, and the emitter loads those once.
#include "passes/linalg/convolution/convolution.h"

enum { RUN = 4 };

static const pn_graph *several_sums(const pn_builder *outer, pn_type scalar) {
  pn_builder *builder = pn_region_builder(outer);
  pn_value *sums[RUN];
  for (int i = 0; i < RUN; i++) sums[i] = pn_add_parameter(builder, scalar);
  for (int i = 0; i < RUN; i++)
    sums[i] = pn_binary(builder, PN_OP_ADD, sums[i], pn_add_parameter(builder, scalar));
  return pn_builder_finish(builder, (pn_values){sums, RUN});
}

// Of padded[batch, y, x, feature] and kernel[feature, y, x, 1], for whole runs of outputs along x.
static pn_value *sum_runs(pn_builder *builder, pn_value *padded, pn_value *kernel, pn_ints strides,
                          pn_dtype result) {
  pn_type scalar = {.dtype = pn_is_narrow_float(result) ? PN_F32 : result};
  int64_t features = pn_dim(kernel, 0), height = pn_dim(kernel, 1), width = pn_dim(kernel, 2);
  int64_t batch = pn_dim(padded, 0), rows = (pn_dim(padded, 1) - height) / strides.at[0] + 1;
  int64_t runs = ((pn_dim(padded, 2) - width) / strides.at[1] + 1) / RUN;
  pn_value *x = pn_windows(builder, padded, PN_INTS(1, height, 1, 1),
                           PN_INTS(1, strides.at[0], 1, 1), (pn_ints){0});
  x = pn_reshape(builder, x, PN_INTS(batch, rows, pn_dim(padded, 2), features, height));
  kernel = pn_convert(builder, pn_transpose(builder, kernel, PN_INTS(1, 2, 3, 0)), scalar.dtype);
  pn_ints dims = PN_INTS(batch, rows, runs, features, height);
  pn_value *terms[RUN] = {0}, *zeros[RUN] = {0};
  for (int64_t tap = 0; tap < width; tap++) {
    pn_value *weights =
        pn_reshape(builder, pn_slice_along(builder, kernel, 1, tap, 1), PN_INTS(height, features));
    weights = pn_broadcast(builder, weights, dims, PN_INTS(4, 3));
    for (int i = 0; i < RUN; i++) {
      pn_value *column = pn_slice(builder, x, PN_INTS(0, 0, tap + i * strides.at[1], 0, 0), dims,
                                  PN_INTS(1, 1, RUN * strides.at[1], 1, 1));
      column =
          pn_binary(builder, PN_OP_MULTIPLY, pn_convert(builder, column, scalar.dtype), weights);
      terms[i] = tap ? pn_binary(builder, PN_OP_ADD, terms[i], column) : column;
    }
  }
  for (int i = 0; i < RUN; i++) zeros[i] = pn_full(builder, scalar, 0);

  pn_values sums = pn_reduce(builder, (pn_values){terms, RUN}, (pn_values){zeros, RUN}, PN_INTS(4),
                             several_sums(builder, scalar));
  return pn_reshape(builder, pn_concatenate(builder, pn_convert_all(builder, sums, result), 3),
                    PN_INTS(batch, rows, runs * RUN, features));
}

// A smaller filter is unrolled as it is, and a larger one would make too much code.
bool pn_suits_depthwise_runs(const convolution *c) {
  enum { LEAST_FEATURES = 16, MOST_UNROLLED_TAPS = 16, WIDEST = 9 };
  const pn_window *window = &c->how->window;
  return c->spatial == 2 && is_depthwise(c) && c->how->feature_groups >= LEAST_FEATURES &&
         pn_is_float(c->output.dtype) &&
         pn_dim(c->kernel, 1) * pn_dim(c->kernel, 2) > MOST_UNROLLED_TAPS &&
         pn_dim(c->kernel, 2) <= WIDEST && window->strides.at[1] <= pn_dim(c->kernel, 2) &&
         pn_ints_all(window->dilations, 1) && pn_ints_all(window->base_dilations, 1);
}

pn_value *pn_convolve_in_runs(const convolution *c) {
  const pn_window *window = &c->how->window;
  int64_t width = c->output.dims.at[2], extra = pn_round_up(width, RUN) - width;
  pn_value *padded = pad_with_zeros(
      c, c->input, window->low,
      PN_INTS(window->high.at[0], window->high.at[1] + extra * window->strides.at[1]),
      (pn_ints){0});
  return pn_slice_along(c->builder,
                        sum_runs(c->builder, padded, c->kernel, window->strides, c->output.dtype),
                        2, 0, width);
}
