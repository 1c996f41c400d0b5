// Depthwise convolutions with wide filters, arranged so that a thread uses each load several times.
//
// One reduction over the filter's rows makes a few neighbouring outputs at once. The taps along a
// row are written out, so neighbours read the same values, and the emitter loads those once.
#include "passes/linalg/lowerings.h"
#include "passes/rules.h"

static const pn_graph *several_sums(const pn_builder *outer, pn_type scalar) {
  pn_builder *builder = pn_region_builder(outer);
  pn_value *sums[PN_DEPTHWISE_RUN];
  for (int i = 0; i < PN_DEPTHWISE_RUN; i++) sums[i] = pn_add_parameter(builder, scalar);
  for (int i = 0; i < PN_DEPTHWISE_RUN; i++)
    sums[i] = pn_binary(builder, PN_OP_ADD, sums[i], pn_add_parameter(builder, scalar));
  return pn_builder_finish(builder, (pn_values){sums, PN_DEPTHWISE_RUN});
}

pn_value *pn_depthwise_in_runs(pn_builder *builder, pn_value *padded, pn_value *kernel,
                               pn_dtype result) {
  pn_type scalar = {.dtype = pn_is_narrow_float(result) ? PN_F32 : result};
  int64_t features = pn_dim(kernel, 0), height = pn_dim(kernel, 1), width = pn_dim(kernel, 2);
  int64_t batch = pn_dim(padded, 0), rows = pn_dim(padded, 1) - height + 1;
  int64_t runs = (pn_dim(padded, 2) - width + 1) / PN_DEPTHWISE_RUN;
  pn_value *x = pn_windows(builder, padded, PN_INTS(1, height, 1, 1), (pn_ints){0}, (pn_ints){0});
  x = pn_reshape(builder, x, PN_INTS(batch, rows, pn_dim(padded, 2), features, height));
  kernel = pn_convert(builder, pn_transpose(builder, kernel, PN_INTS(1, 2, 3, 0)), scalar.dtype);
  pn_ints dims = PN_INTS(batch, rows, runs, features, height);
  pn_value *terms[PN_DEPTHWISE_RUN] = {0}, *zeros[PN_DEPTHWISE_RUN] = {0};
  for (int64_t tap = 0; tap < width; tap++) {
    pn_value *weights =
        pn_reshape(builder, pn_slice_along(builder, kernel, 1, tap, 1), PN_INTS(height, features));
    weights = pn_broadcast(builder, weights, dims, PN_INTS(4, 3));
    for (int i = 0; i < PN_DEPTHWISE_RUN; i++) {
      pn_value *column = pn_slice(builder, x, PN_INTS(0, 0, tap + i, 0, 0), dims,
                                  PN_INTS(1, 1, PN_DEPTHWISE_RUN, 1, 1));
      column =
          pn_binary(builder, PN_OP_MULTIPLY, pn_convert(builder, column, scalar.dtype), weights);
      terms[i] = tap ? pn_binary(builder, PN_OP_ADD, terms[i], column) : column;
      zeros[i] = pn_full(builder, scalar, 0);
    }
  }
  pn_values sums =
      pn_reduce(builder, (pn_values){terms, PN_DEPTHWISE_RUN}, (pn_values){zeros, PN_DEPTHWISE_RUN},
                PN_INTS(4), several_sums(builder, scalar));
  return pn_reshape(builder, pn_concatenate(builder, pn_convert_all(builder, sums, result), 3),
                    PN_INTS(batch, rows, runs * PN_DEPTHWISE_RUN, features));
}
