// The ways to lower a convolution. All work on arrays whose features come last:
// input[batch, spatial..., feature], kernel[output feature, spatial..., input feature] and
// output[batch, spatial..., feature].
#pragma once

#include "ir/shapes.h"
#include "passes/linalg/lowerings.h"

typedef struct {
  pn_builder *builder;
  const pn_convolution *how;
  int spatial;
  pn_value *input, *kernel;
  pn_type output;
} convolution;

bool pn_suits_convolution_library(const convolution *c);
pn_value *pn_convolve_by_library(convolution c);

bool pn_suits_depthwise_runs(const convolution *c);
pn_value *pn_convolve_in_runs(const convolution *c);

pn_value *pn_convolve_by_product(const convolution *c); // Takes any.

static inline pn_ints spatial_dims(pn_type type) {
  return (pn_ints){type.dims.at + 1, type.dims.count - 2};
}

static inline pn_ints between(const convolution *c, pn_ints before, pn_ints middle, pn_ints after) {
  return pn_ints_joined(c->builder->arena, pn_ints_joined(c->builder->arena, before, middle),
                        after);
}

static inline int64_t group_count(const convolution *c) {
  return c->how->feature_groups * c->how->batch_groups;
}

static inline pn_ints range(const convolution *c, int start, int count) {
  return pn_ints_range(c->builder->arena, start, start + count);
}

// Each list is for the spatial dimensions.
static inline pn_value *pad_with_zeros(const convolution *c, pn_value *x, pn_ints low, pn_ints high,
                                       pn_ints dilations) {
  int64_t *interior = PN_NEW_ARRAY(c->builder->arena, int64_t, c->spatial + 2);
  for (int d = 0; d < dilations.count; d++) interior[d + 1] = dilations.at[d] - 1;
  pn_ints zero = PN_INTS(0);
  return pn_pad(c->builder, x, pn_full(c->builder, (pn_type){.dtype = x->type.dtype}, 0),
                between(c, zero, low, zero), between(c, zero, high, zero),
                (pn_ints){interior, c->spatial + 2});
}

static inline pn_ints exchanging_batch_and_features(const convolution *c) {
  return between(c, PN_INTS(c->spatial + 1), range(c, 1, c->spatial), PN_INTS(0));
}

// A filter's gradient has this shape.
static inline bool has_large_kernel(const convolution *c) {
  return pn_ints_product(spatial_dims(c->kernel->type)) > pn_ints_product(spatial_dims(c->output));
}

static inline bool is_transposed(const convolution *c) {
  return pn_ints_all(c->how->window.strides, 1) && !pn_ints_all(c->how->window.base_dilations, 1);
}

static inline bool is_depthwise(const convolution *c) {
  return pn_last_dim(c->kernel, 1) == 1 && pn_dim(c->kernel, 0) == group_count(c);
}

// cuDNN would take it for a convolution with a huge filter, for which it has no fast engine.
static inline bool is_batch_of_filter_gradients(const convolution *c) {
  return c->how->feature_groups > 1 && has_large_kernel(c) && !is_depthwise(c);
}
