// Puts a convolution's features last, and takes the first way that suits it.
#include "passes/linalg/convolution/convolution.h"

// From a list of the two other dimensions and then the spatial ones, to our order.
static pn_ints features_last(pn_arena *arena, pn_ints dims) {
  return pn_ints_joined(arena, pn_ints_without(arena, dims, pn_bit(1)), PN_INTS(dims.at[1]));
}

static pn_value *convolve(const convolution *c) {
  const pn_target *target = pn_target_of(c->builder);
  if (pn_has_gpu_libraries(target) && pn_suits_convolution_library(c))
    return pn_convolve_by_library(*c);
  if (pn_is_gpu(target) && pn_suits_depthwise_runs(c)) return pn_convolve_in_runs(c);
  return pn_convolve_by_product(c);
}

pn_value *pn_lower_convolution(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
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
  return pn_transpose(builder, convolve(&c), pn_ints_inverse(arena, output_order));
}
