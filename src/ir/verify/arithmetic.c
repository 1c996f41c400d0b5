// The constraints of ops that combine many elements: reductions, sorts, products and transforms.
#include "ir/verify/constraints.h"

static const pn_type predicate = {.dtype = PN_PRED};

// Checks all but the results' dimensions, and returns those of the inputs.
static pn_ints require_reduction(pn_check check) {
  const pn_node *node = check.node;
  int count = node->results.count;
  pn_require_count(check, "operands", node->operands.count, 2L * count);
  pn_ints dims = pn_operand_type(check, 0).dims;
  for (int i = 0; i < count; i++) {
    pn_dtype dtype = pn_result_type(check, i).dtype;
    pn_require_type(check, "an input", pn_operand_type(check, i), (pn_type){dtype, dims});
    pn_require_type(check, "an initial value", pn_operand_type(check, count + i),
                    (pn_type){.dtype = dtype});
  }
  pn_require_combiner(check, node->regions.at[0], node->results);
  return dims;
}

static void require_all_results(pn_check check, pn_ints dims) {
  PN_EACH (result, check.node->results) {
    pn_require_type(check, "a result", (*result)->type, (pn_type){(*result)->type.dtype, dims});
  }
}

static void check_reduce(pn_check check) {
  pn_ints dims = require_reduction(check), reduced = check.node->attributes.dimensions;
  pn_require_rising_dims(check, "reduced dimensions", reduced, dims.count);
  require_all_results(check, pn_ints_without(check.arena, dims, pn_ints_mask(reduced)));
}

static void check_scan(pn_check check) {
  pn_ints dims = require_reduction(check);
  pn_require_dims(check, "scanned dimensions", PN_INTS(check.node->attributes.scan.dimension),
                  dims.count);
  require_all_results(check, dims);
}

// Returns the number of places that the window has along each dimension.
static pn_ints require_window(pn_check check, const pn_window *window, pn_ints dims,
                              int64_t least_size) {
  pn_require_list(check, "window sizes", window->sizes, dims.count, least_size);
  pn_require_list(check, "strides", window->strides, dims.count, 1);
  pn_require_list(check, "low paddings", window->low, dims.count, -PN_MAX_SIZE);
  pn_require_list(check, "high paddings", window->high, dims.count, -PN_MAX_SIZE);
  pn_require_list(check, "base dilations", window->base_dilations, dims.count, 1);
  pn_require_list(check, "window dilations", window->dilations, dims.count, 1);
  pn_require_dilatable(check, dims, window->base_dilations, 0);
  pn_require_dilatable(check, window->sizes, window->dilations, 0);
  PN_REQUIRE(check, pn_type_is_valid((pn_type){PN_U8, window->sizes}), "the window is too large");
  return pn_window_counts(check.arena, dims, window);
}

static void check_reduce_window(pn_check check) {
  pn_ints dims = require_reduction(check);
  require_all_results(check, require_window(check, &check.node->attributes.window, dims, 1));
}

// The region takes two scalars of the first value's type, two of the next, and so on.
static void require_comparator(pn_check check, const pn_graph *region, pn_values values) {
  pn_require_count(check, "comparator's parameters", region->parameters.count, 2L * values.count);
  for (int i = 0; i < region->parameters.count; i++) {
    pn_require_type(check, "a parameter of the comparator", region->parameters.at[i]->type,
                    (pn_type){.dtype = values.at[i / 2]->type.dtype});
  }
  pn_require_count(check, "comparator's results", region->results.count, 1);
  pn_require_type(check, "the comparator's result", region->results.at[0]->type, predicate);
  PN_REQUIRE(check, !region->effectful, "the comparator must have no effects");
}

static void check_select_and_scatter(pn_check check) {
  const pn_node *node = check.node;
  pn_type x = pn_operand_type(check, 0);
  pn_ints counts = require_window(check, &node->attributes.window, x.dims, 1);
  pn_require_type(check, "the source", pn_operand_type(check, 1), (pn_type){x.dtype, counts});
  pn_require_type(check, "the initial value", pn_operand_type(check, 2),
                  (pn_type){.dtype = x.dtype});
  pn_require_result_dims(check, x.dims);
  require_comparator(check, node->regions.at[0], node->results);
  pn_require_combiner(check, node->regions.at[1], node->results);
}

static void check_sort(pn_check check) {
  const pn_node *node = check.node;
  pn_require_types(check, "results", node->results, node->operands);
  pn_ints dims = pn_operand_type(check, 0).dims;
  require_all_results(check, dims);
  pn_require_dims(check, "sorted dimensions", PN_INTS(node->attributes.sort.dimension), dims.count);
  require_comparator(check, node->regions.at[0], node->operands);
}

static void check_top_k(pn_check check) {
  pn_type x = pn_operand_type(check, 0), values = pn_result_type(check, 0);
  int last = x.dims.count - 1;
  pn_require_kind(check, x.dtype, PN_BOOLEANS | PN_INTEGERS | PN_FLOATS);
  PN_REQUIRE(check, last >= 0 && x.dims.at[last] <= INT32_MAX,
             "the operand needs a last dimension that 32 bits can index");
  pn_require_count(check, "result's dimensions", values.dims.count, x.dims.count);
  PN_REQUIRE(check, values.dims.at[last] <= x.dims.at[last], "k exceeds the last dimension");
  pn_require_result_dims(check, pn_ints_replaced(check.arena, x.dims, last, values.dims.at[last]));
  pn_require_type(check, "the positions", pn_result_type(check, 1), (pn_type){PN_S32, values.dims});
}

static void check_dot(pn_check check) {
  const pn_dot *dot = &check.node->attributes.dot;
  pn_arena *arena = check.arena;
  pn_ints lhs = pn_operand_type(check, 0).dims, rhs = pn_operand_type(check, 1).dims;
  pn_ints lhs_bound = pn_ints_joined(arena, dot->lhs_batch, dot->lhs_contracting);
  pn_ints rhs_bound = pn_ints_joined(arena, dot->rhs_batch, dot->rhs_contracting);
  pn_require_dims(check, "left batch and contracting dimensions", lhs_bound, lhs.count);
  pn_require_dims(check, "right batch and contracting dimensions", rhs_bound, rhs.count);
  pn_require_count(check, "right batch dimensions", dot->rhs_batch.count, dot->lhs_batch.count);
  PN_REQUIRE(
      check,
      pn_ints_equal(pn_ints_picked(arena, lhs, lhs_bound), pn_ints_picked(arena, rhs, rhs_bound)),
      "the operands differ in their batch or contracting dimensions");
  pn_require_choice(check, "precision", dot->precision, PN_PRECISION_HIGHEST);
  require_all_results(check, pn_dot_dims(arena, lhs, rhs, dot));
}

// Returns the sizes of the dimensions in the order of their roles.
static pn_ints require_roles(pn_check check, const char *what, pn_ints roles, pn_ints dims) {
  int rank = pn_operand_type(check, 0).dims.count;
  PN_REQUIRE(check, rank >= 2 && dims.count == rank, "the arrays need one rank, of at least 2");
  pn_require_count(check, what, roles.count, rank);
  pn_require_dims(check, what, roles, rank);
  return pn_ints_picked(check.arena, dims, roles);
}

static pn_ints spatial(pn_ints sizes) { return (pn_ints){sizes.at + 2, sizes.count - 2}; }

static void check_convolution(pn_check check) {
  const pn_convolution *how = check.node->attributes.convolution;
  pn_ints input =
      require_roles(check, "input dimensions", how->input_dims, pn_operand_type(check, 0).dims);
  pn_ints kernel =
      require_roles(check, "kernel dimensions", how->kernel_dims, pn_operand_type(check, 1).dims);
  pn_ints output =
      require_roles(check, "output dimensions", how->output_dims, pn_result_type(check, 0).dims);
  int64_t features = how->feature_groups, batches = how->batch_groups;
  pn_require_list(check, "group counts", PN_INTS(features, batches), 2, 1);
  PN_REQUIRE(check, features == 1 || batches == 1, "features and batches cannot both be grouped");
  PN_REQUIRE(
      check,
      !(input.at[0] % batches || input.at[1] % features || kernel.at[0] % (features * batches)),
      "the groups do not divide their dimensions");
  pn_require_count(check, "kernel's input features", kernel.at[1], input.at[1] / features);
  PN_REQUIRE(check, pn_ints_equal(how->window.sizes, spatial(kernel)),
             "the window must have the kernel's sizes");
  pn_require_list(check, "reversal flags", how->reversed, input.count - 2, 0);
  pn_require_choice(check, "precision", how->precision, PN_PRECISION_HIGHEST);
  pn_ints counts = require_window(check, &how->window, spatial(input), 0);
  pn_ints expected =
      pn_ints_joined(check.arena, PN_INTS(input.at[0] / batches, kernel.at[0]), counts);
  pn_dtype dtype = pn_result_type(check, 0).dtype;
  pn_require_type(check, "the result, as batch, feature and spatial sizes,",
                  (pn_type){dtype, output}, (pn_type){dtype, expected});
}

static void check_fft(pn_check check) {
  int64_t kind = check.node->attributes.fft.kind;
  pn_ints lengths = check.node->attributes.fft.lengths;
  pn_require_choice(check, "kind of transform", kind, PN_IRFFT);
  pn_type from = pn_operand_type(check, 0), to = pn_result_type(check, 0);
  pn_type signal = kind == PN_IRFFT ? to : from, spectrum = kind == PN_IRFFT ? from : to;
  int rank = signal.dims.count;
  PN_REQUIRE(check, lengths.count >= 1 && lengths.count <= pn_min(rank, 3),
             "a transform takes 1 to 3 of the operand's dimensions");
  PN_REQUIRE(check,
             pn_ints_equal(lengths, pn_ints_part(signal.dims, rank - lengths.count, lengths.count)),
             "the lengths differ from the last dimensions");
  pn_require_kind(check, spectrum.dtype, 1 << PN_COMPLEX);
  if (kind == PN_RFFT || kind == PN_IRFFT) {
    int64_t length = signal.dims.at[rank - 1];
    pn_require_type(check, "the signal", signal,
                    (pn_type){pn_real_dtype(spectrum.dtype), signal.dims});
    signal.dtype = spectrum.dtype;
    signal.dims = pn_ints_replaced(check.arena, signal.dims, rank - 1, length ? length / 2 + 1 : 0);
  }
  pn_require_type(check, "the spectrum", spectrum, signal);
}

static pn_type require_square(pn_check check) {
  pn_type a = pn_operand_type(check, 0);
  int rank = a.dims.count;
  pn_require_kind(check, a.dtype, PN_INEXACT);
  PN_REQUIRE(check, rank >= 2 && a.dims.at[rank - 1] == a.dims.at[rank - 2],
             "the first operand must hold square matrices");
  return a;
}

static void check_triangular_solve(pn_check check) {
  pn_type a = require_square(check), b = pn_operand_type(check, 1);
  pn_require_count(check, "second operand's dimensions", b.dims.count, a.dims.count);
  int other = a.dims.count - (check.node->attributes.triangular_solve.left_side ? 1 : 2);
  pn_type expected = {a.dtype, pn_ints_replaced(check.arena, a.dims, other, b.dims.at[other])};
  pn_require_type(check, "the second operand", b, expected);
  pn_require_result_dims(check, b.dims);
}

static void check_rng_bit_generator(pn_check check) {
  pn_type state = pn_operand_type(check, 0);
  int64_t algorithm = check.node->attributes.algorithm;
  pn_require_choice(check, "algorithm", algorithm, PN_RNG_PHILOX);
  bool has_third_word = algorithm != PN_RNG_THREE_FRY && pn_ints_equal(state.dims, PN_INTS(3));
  pn_require_type(check, "the state", state, (pn_type){PN_U64, PN_INTS(2 + has_third_word)});
  pn_require_result_dims(check, state.dims);
  pn_require_kind(check, pn_result_type(check, 1).dtype, PN_INTEGERS | PN_FLOATS);
}

void pn_check_arithmetic(pn_check check) {
  switch (check.node->op) {
  case PN_OP_REDUCE: check_reduce(check); break;
  case PN_OP_SCAN: check_scan(check); break;
  case PN_OP_REDUCE_WINDOW: check_reduce_window(check); break;
  case PN_OP_SELECT_AND_SCATTER: check_select_and_scatter(check); break;
  case PN_OP_SORT: check_sort(check); break;
  case PN_OP_TOP_K: check_top_k(check); break;
  case PN_OP_DOT: check_dot(check); break;
  case PN_OP_CONVOLUTION: check_convolution(check); break;
  case PN_OP_FFT: check_fft(check); break;
  case PN_OP_CHOLESKY: pn_require_result_dims(check, require_square(check).dims); break;
  case PN_OP_TRIANGULAR_SOLVE: check_triangular_solve(check); break;
  case PN_OP_RNG_BIT_GENERATOR: check_rng_bit_generator(check); break;
  default: break;
  }
}
