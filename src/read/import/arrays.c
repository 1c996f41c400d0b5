// Handlers for the array ops that the IR has too.
#include "base/numbers.h"
#include "ir/verify.h"
#include "read/import/import.h"

static pn_values emit(const pn_import *import, pn_attributes attributes) {
  return pn_import_node(import, attributes, (pn_regions){0});
}

static int64_t get_choice(const pn_import *import, const char *name, const char *const *choices) {
  const pn_literal *literal = pn_find_attribute(import->op, name);
  if (!literal) pn_reject(import, PN_INVALID_ARGUMENT, "the attribute %s is missing", name);
  return pn_choice_among(import, literal, choices);
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static pn_values import_constant(pn_import *import) {
  const pn_literal *value = pn_get(import, "value", PN_LITERAL_DENSE);
  return pn_only_result(import, pn_constant(import->builder, value->type->array, value->elements));
}

static pn_values import_iota(pn_import *import) {
  return emit(import, (pn_attributes){.dimension = pn_get_int(import, "iota_dimension")});
}

static pn_values import_convert(pn_import *import) {
  pn_dtype dtype = pn_declared_type(import).dtype;
  return pn_only_result(import, pn_convert(import->builder, pn_get_operand(import, 0), dtype));
}

static pn_values import_bitcast(pn_import *import) {
  pn_dtype from = pn_get_operand(import, 0)->type.dtype, to = pn_declared_type(import).dtype;
  if (from == to) return import->operands;
  return pn_import_as(import,
                      pn_dtypes[from].bits == pn_dtypes[to].bits ? PN_OP_BITCAST : PN_OP_REPACK);
}

static pn_values import_reduce_precision(pn_import *import) {
  return emit(import, (pn_attributes){.reduce_precision = {pn_get_int(import, "exponent_bits"),
                                                           pn_get_int(import, "mantissa_bits")}});
}

static pn_values import_compare(pn_import *import) {
  enum { TOTAL_ORDER = 2 };
  int64_t direction =
      get_choice(import, "comparison_direction", NAMES("EQ", "NE", "GE", "GT", "LE", "LT"));
  int64_t order = pn_choice_among(import, pn_find_attribute(import->op, "compare_type"),
                                  NAMES("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"));
  bool total = order == TOTAL_ORDER && pn_is_float(pn_get_operand(import, 0)->type.dtype);
  return emit(import, (pn_attributes){.compare = {direction, total}});
}

static pn_values import_broadcast_in_dim(pn_import *import) {
  return emit(import, (pn_attributes){.dimensions = pn_get_ints(import, "broadcast_dimensions")});
}

static pn_values import_broadcast(pn_import *import) {
  pn_value *x = pn_get_operand(import, 0);
  pn_ints added = pn_get_ints(import, "broadcast_sizes");
  pn_ints dims = pn_ints_joined(import->arena, added, x->type.dims);
  pn_ints dimensions = pn_ints_range(import->arena, added.count, dims.count);
  return pn_only_result(import, pn_broadcast(import->builder, x, dims, dimensions));
}

static pn_values import_transpose(pn_import *import) {
  return emit(import, (pn_attributes){.dimensions = pn_get_ints(import, "permutation")});
}

static pn_ints sorted_dimensions(const pn_import *import) {
  return pn_ints_sorted(import->arena, pn_get_ints(import, "dimensions"));
}

static pn_values import_reverse(pn_import *import) {
  return emit(import, (pn_attributes){.dimensions = sorted_dimensions(import)});
}

// The IR leaves to the result's type what these attributes say again.
static void expect_result_dims(const pn_import *import, pn_ints dims) {
  pn_expect(import, pn_ints_equal(dims, pn_declared_type(import).dims),
            "the result's shape does not follow from the attributes");
}

static pn_values import_slice(pn_import *import) {
  pn_ints dims = pn_get_operand(import, 0)->type.dims, strides = pn_get_ints(import, "strides");
  pn_ints starts = pn_get_ints(import, "start_indices");
  pn_ints limits = pn_get_ints(import, "limit_indices");
  int rank = dims.count;
  pn_expect(import, starts.count == rank && limits.count == rank && strides.count == rank,
            "it needs one range for each dimension");
  int64_t sizes[PN_MAX_RANK], steps[PN_MAX_RANK];
  for (int d = 0; d < rank; d++) {
    pn_expect(import,
              starts.at[d] <= limits.at[d] && limits.at[d] <= dims.at[d] && strides.at[d] > 0,
              "a range runs backwards or ends past its dimension");
    sizes[d] = pn_ceil_div(limits.at[d] - starts.at[d], strides.at[d]);
    steps[d] = sizes[d] > 1 ? strides.at[d] : 1;
  }
  expect_result_dims(import, (pn_ints){sizes, rank});
  return emit(import, (pn_attributes){.slice = {starts, {steps, rank}}});
}

static pn_values import_pad(pn_import *import) {
  pn_ints low = pn_get_ints(import, "edge_padding_low");
  pn_ints high = pn_get_ints(import, "edge_padding_high");
  pn_ints interior = pn_get_ints(import, "interior_padding");
  pn_ints dims = pn_get_operand(import, 0)->type.dims;
  pn_expect(import, import->result_count == 1 && high.count == dims.count,
            "it needs one result, and one padding for each dimension");
  pn_values results = emit(import, (pn_attributes){.pad = {low, interior}});
  pn_verify_node(import->arena, results.at[0]->node);
  expect_result_dims(import, pn_padded_dims(import->arena, dims, low, high, interior));
  return results;
}

static pn_values import_concatenate(pn_import *import) {
  return emit(import, (pn_attributes){.dimension = pn_get_int(import, "dimension")});
}

static pn_values import_dynamic_slice(pn_import *import) {
  expect_result_dims(import, pn_get_ints(import, "slice_sizes"));
  return pn_import_plain(import);
}

// The names of pn_indexing's first five lists, which differ between gather and scatter.
static pn_indexing get_indexing(const pn_import *import, const char *const names[5]) {
  return (pn_indexing){pn_get_ints(import, names[0]),
                       pn_get_ints(import, names[1]),
                       pn_get_ints(import, names[2]),
                       pn_get_ints(import, names[3]),
                       pn_get_ints(import, names[4]),
                       pn_get_ints(import, "slice_sizes"),
                       pn_get_int_or(import, "index_vector_dim", 0),
                       pn_get_int_or(import, "indices_are_sorted", 0) != 0,
                       pn_get_int_or(import, "unique_indices", 0) != 0};
}

static pn_values import_gather(pn_import *import) {
  pn_indexing how =
      get_indexing(import, NAMES("offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                 "start_indices_batching_dims", "start_index_map"));
  pn_type type = pn_declared_type(import);
  // Empty slices have nothing to read, even where collapsing them leaves the result with elements.
  if (pn_ints_find(how.slice_sizes, 0) >= 0 &&
      type.dtype == pn_get_operand(import, 0)->type.dtype) {
    return pn_only_result(import, pn_full_bits(import->builder, type, 0));
  }
  return emit(import, (pn_attributes){.indexing = how});
}

// A combining region may be wider than the operands, which are then converted to it. They come in
// groups of one per result, and `gap` other operands follow the first group.
static pn_values emit_combining(pn_import *import, pn_attributes attributes, int gap) {
  pn_regions regions =
      pn_import_regions(import, import->op->regions.at, import->op->regions.count, NULL);
  pn_values combined = regions.count ? regions.at[regions.count - 1]->results : (pn_values){0};
  pn_values operands = import->operands;
  pn_value **widened = PN_COPY_ARRAY(import->arena, pn_value *, operands.at, operands.count);
  for (int i = 0; i < operands.count && operands.count == 2 * combined.count + gap; i++) {
    if (i >= combined.count && i < combined.count + gap) continue;
    pn_dtype from = widened[i]->type.dtype;
    pn_dtype to = combined.at[i < combined.count ? i : i - combined.count - gap]->type.dtype;
    bool same_kind =
        pn_dtypes[from].kind == pn_dtypes[to].kind || (pn_is_integer(from) && pn_is_integer(to));
    if (same_kind && pn_dtypes[from].bits <= pn_dtypes[to].bits) {
      widened[i] = pn_convert(import->builder, widened[i], to);
    }
  }
  import->operands.at = widened;
  return pn_import_node(import, attributes, regions);
}

static pn_values import_scatter(pn_import *import) {
  pn_indexing how = get_indexing(
      import, NAMES("update_window_dims", "inserted_window_dims", "input_batching_dims",
                    "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"));
  how.slice_sizes = (pn_ints){0};
  // No update can land in an empty array.
  if (!pn_element_count(pn_get_operand(import, 0)->type)) {
    return (pn_values){import->operands.at, import->operands.count / 2};
  }
  return emit_combining(import, (pn_attributes){.indexing = how}, 1);
}

static pn_values import_reduce(pn_import *import) {
  return emit_combining(import, (pn_attributes){.dimensions = sorted_dimensions(import)}, 0);
}

static pn_ints get_ints_or(const pn_import *import, const char *name, int count, int64_t value) {
  pn_ints ints = pn_get_ints(import, name);
  return ints.count ? ints : pn_ints_filled(import->arena, count, value);
}

static pn_window get_window(const pn_import *import, pn_ints sizes, const char *base_dilations,
                            const char *dilations) {
  int rank = sizes.count;
  pn_ints padding = get_ints_or(import, "padding", 2 * rank, 0);
  pn_expect(import, padding.count == 2 * rank, "it needs a pair of paddings for each dimension");
  int64_t *edges = PN_NEW_ARRAY(import->arena, int64_t, padding.count);
  for (int i = 0; i < padding.count; i++) edges[i % 2 * rank + i / 2] = padding.at[i];
  return (pn_window){sizes,
                     get_ints_or(import, "window_strides", rank, 1),
                     {edges, rank},
                     {edges + rank, rank},
                     get_ints_or(import, base_dilations, rank, 1),
                     get_ints_or(import, dilations, rank, 1)};
}

static pn_attributes get_sliding_window(const pn_import *import) {
  pn_ints sizes = get_ints_or(import, "window_dimensions", pn_rank(pn_get_operand(import, 0)), 1);
  return (pn_attributes){.window = get_window(import, sizes, "base_dilations", "window_dilations")};
}

static pn_values import_reduce_window(pn_import *import) {
  return emit_combining(import, get_sliding_window(import), 0);
}

static pn_values emit_with_regions(const pn_import *import, pn_attributes attributes) {
  const pn_syntax_op *op = import->op;
  return pn_import_node(import, attributes,
                        pn_import_regions(import, op->regions.at, op->regions.count, NULL));
}

static pn_values import_select_and_scatter(pn_import *import) {
  return emit_with_regions(import, get_sliding_window(import));
}

static pn_values import_sort(pn_import *import) {
  int64_t dimension = pn_get_int_or(import, "dimension", -1);
  if (dimension < 0) dimension += pn_rank(pn_get_operand(import, 0));
  return emit_with_regions(
      import, (pn_attributes){.sort = {dimension, pn_get_int_or(import, "is_stable", 0) != 0}});
}

// An algorithm that makes one product of inputs narrower than f32 is met by the default precision.
static int64_t get_precision(const pn_import *import) {
  if (pn_find_attribute(import->op, "lhs_precision_type")) {
    const pn_syntax_type *type = pn_get(import, "lhs_precision_type", PN_LITERAL_TYPE)->type;
    bool is_narrow = type->kind != PN_TYPE_ELEMENT || pn_dtypes[type->array.dtype].bits < 32;
    bool is_single = pn_get_int(import, "num_primitive_operations") == 1;
    return is_narrow && is_single ? PN_PRECISION_DEFAULT : PN_PRECISION_HIGHEST;
  }
  int64_t precision = PN_PRECISION_DEFAULT;
  pn_entries entries = pn_entries_of(pn_find_attribute(import->op, "precision_config"));
  PN_EACH (entry, entries) {
    precision = pn_max(precision,
                       pn_choice_among(import, entry->value, NAMES("DEFAULT", "HIGH", "HIGHEST")));
  }
  return precision;
}

// A type that holds the values of two different ones, as far as the result can tell.
static pn_dtype common_dtype(pn_dtype a, pn_dtype b, pn_dtype result) {
  if (!pn_is_float(a) || !pn_is_float(b)) return result;
  int bits = (int)pn_max(pn_dtypes[a].bits, pn_dtypes[b].bits);
  if (bits <= 8 || (bits == 16 && a != PN_F16 && b != PN_F16)) return PN_BF16;
  return bits == 64 ? PN_F64 : PN_F32;
}

static pn_values emit_product(pn_import *import, pn_attributes attributes) {
  pn_value *lhs = pn_get_operand(import, 0), *rhs = pn_get_operand(import, 1);
  if (lhs->type.dtype != rhs->type.dtype) {
    pn_dtype dtype = common_dtype(lhs->type.dtype, rhs->type.dtype, pn_declared_type(import).dtype);
    lhs = pn_convert(import->builder, lhs, dtype);
    rhs = pn_convert(import->builder, rhs, dtype);
  }
  pn_import product = *import;
  product.operands = PN_VALUES(lhs, rhs);
  return emit(&product, attributes);
}

static pn_values import_dot_general(pn_import *import) {
  if (import->operands.count > 2 || pn_find_attribute(import->op, "block_scaling_config") ||
      pn_find_attribute(import->op, "sparsity_config")) {
    pn_reject(import, PN_UNIMPLEMENTED, "block-scaled and sparse operands are not supported");
  }
  pn_dot dot = {pn_get_ints(import, "lhs_batching_dimensions"),
                pn_get_ints(import, "rhs_batching_dimensions"),
                pn_get_ints(import, "lhs_contracting_dimensions"),
                pn_get_ints(import, "rhs_contracting_dimensions"), get_precision(import)};
  return emit_product(import, (pn_attributes){.dot = dot});
}

static pn_values import_dot(pn_import *import) {
  pn_dot dot = {.lhs_contracting = PN_INTS(pn_rank(pn_get_operand(import, 0)) - 1),
                .rhs_contracting = PN_INTS(0),
                .precision = get_precision(import)};
  return emit_product(import, (pn_attributes){.dot = dot});
}

static pn_ints get_roles(const pn_import *import, const char *first, const char *second,
                         const char *spatial) {
  return pn_ints_joined(import->arena,
                        PN_INTS(pn_get_int(import, first), pn_get_int(import, second)),
                        pn_get_ints(import, spatial));
}

static pn_values import_convolution(pn_import *import) {
  pn_ints kernel = pn_get_operand(import, 1)->type.dims;
  pn_ints spatial = pn_get_ints(import, "kernel_spatial_dimensions");
  PN_EACH (d, spatial) {
    pn_expect(import, *d >= 0 && *d < kernel.count, "a dimension of the kernel is out of range");
  }
  pn_convolution convolution = {
      get_window(import, pn_ints_picked(import->arena, kernel, spatial), "lhs_dilation",
                 "rhs_dilation"),
      get_ints_or(import, "window_reversal", spatial.count, 0),
      get_roles(import, "input_batch_dimension", "input_feature_dimension",
                "input_spatial_dimensions"),
      get_roles(import, "output_batch_dimension", "output_feature_dimension",
                "output_spatial_dimensions"),
      get_roles(import, "kernel_output_feature_dimension", "kernel_input_feature_dimension",
                "kernel_spatial_dimensions"),
      pn_get_int(import, "feature_group_count"),
      pn_get_int(import, "batch_group_count"),
      get_precision(import)};
  return emit_product(import, (pn_attributes){.convolution = &convolution});
}

static pn_values import_fft(pn_import *import) {
  int64_t kind = get_choice(import, "fft_type", NAMES("FFT", "IFFT", "RFFT", "IRFFT"));
  return emit(import, (pn_attributes){.fft = {kind, pn_get_ints(import, "fft_length")}});
}

static pn_values import_cholesky(pn_import *import) {
  return emit(import, (pn_attributes){.lower = pn_get_int_or(import, "lower", 0) != 0});
}

static pn_values import_triangular_solve(pn_import *import) {
  enum { INVALID, PLAIN, TRANSPOSE, ADJOINT };
  int64_t form = get_choice(import, "transpose_a",
                            NAMES("TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"));
  pn_expect(import, form != INVALID, "transpose_a is invalid");
  bool conjugate = form == ADJOINT && pn_is_complex(pn_get_operand(import, 0)->type.dtype);
  return emit(import, (pn_attributes){.triangular_solve = {pn_get_int(import, "left_side") != 0,
                                                           pn_get_int(import, "lower") != 0,
                                                           pn_get_int(import, "unit_diagonal") != 0,
                                                           form != PLAIN, conjugate}});
}

static pn_values import_rng_bit_generator(pn_import *import) {
  int64_t algorithm = get_choice(import, "rng_algorithm", NAMES("DEFAULT", "THREE_FRY", "PHILOX"));
  return emit(import, (pn_attributes){.algorithm = algorithm});
}

// Plain elementwise ops need no row: they are found by their names in the IR.
const pn_handler pn_array_handlers[] = {
    PN_HANDLER("constant", import_constant, 0, CONSTANT),
    PN_HANDLER("sdy.constant", import_constant, 0, CONSTANT),
    PN_HANDLER("iota", import_iota, 0, IOTA),
    PN_HANDLER("convert", import_convert, 1, CONVERT),
    PN_HANDLER("bitcast_convert", import_bitcast, 1, BITCAST),
    PN_HANDLER("reduce_precision", import_reduce_precision, 1, REDUCE_PRECISION),
    PN_HANDLER("compare", import_compare, 2, COMPARE),
    PN_HANDLER("chlo.erf", pn_import_plain, 1, ERF),
    PN_HANDLER("chlo.tan", pn_import_plain, 1, TAN),
    PN_HANDLER("chlo.top_k", pn_import_plain, 1, TOP_K),
    PN_HANDLER("broadcast_in_dim", import_broadcast_in_dim, 1, BROADCAST),
    PN_HANDLER("broadcast", import_broadcast, 1, BROADCAST),
    PN_HANDLER("reshape", pn_import_plain, 1, RESHAPE),
    PN_HANDLER("transpose", import_transpose, 1, TRANSPOSE),
    PN_HANDLER("reverse", import_reverse, 1, REVERSE),
    PN_HANDLER("slice", import_slice, 1, SLICE),
    PN_HANDLER("pad", import_pad, 2, PAD),
    PN_HANDLER("concatenate", import_concatenate, PN_VARIADIC, CONCATENATE),
    PN_HANDLER("dynamic_slice", import_dynamic_slice, PN_VARIADIC, DYNAMIC_SLICE),
    PN_HANDLER("dynamic_update_slice", pn_import_plain, PN_VARIADIC, DYNAMIC_UPDATE_SLICE),
    PN_HANDLER("gather", import_gather, 2, GATHER),
    PN_HANDLER("scatter", import_scatter, PN_VARIADIC, SCATTER),
    PN_HANDLER("reduce", import_reduce, PN_VARIADIC, REDUCE),
    PN_HANDLER("reduce_window", import_reduce_window, PN_VARIADIC, REDUCE_WINDOW),
    PN_HANDLER("select_and_scatter", import_select_and_scatter, 3, SELECT_AND_SCATTER),
    PN_HANDLER("sort", import_sort, PN_VARIADIC, SORT),
    PN_HANDLER("dot_general", import_dot_general, PN_VARIADIC, DOT),
    PN_HANDLER("dot", import_dot, 2, DOT),
    PN_HANDLER("convolution", import_convolution, 2, CONVOLUTION),
    PN_HANDLER("fft", import_fft, 1, FFT),
    PN_HANDLER("cholesky", import_cholesky, 1, CHOLESKY),
    PN_HANDLER("triangular_solve", import_triangular_solve, 2, TRIANGULAR_SOLVE),
    PN_HANDLER("rng_bit_generator", import_rng_bit_generator, 1, RNG_BIT_GENERATOR),
    {0},
};
