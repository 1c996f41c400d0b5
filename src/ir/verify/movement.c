// The constraints of ops that move elements: reindexing, padding, slicing, gather and scatter.
#include "ir/verify/constraints.h"

static void check_broadcast(pn_check check) {
  pn_ints from = pn_operand_type(check, 0).dims, to = pn_result_type(check, 0).dims;
  pn_ints dimensions = check.node->attributes.dimensions;
  pn_require_count(check, "broadcast dimensions", dimensions.count, from.count);
  pn_require_dims(check, "broadcast dimensions", dimensions, to.count);
  for (int d = 0; d < from.count; d++) {
    PN_REQUIRE(check, from.at[d] == 1 || from.at[d] == to.at[dimensions.at[d]],
               "dimension %d of the operand has neither size 1 nor the result's size", d);
  }
  pn_require_result_dims(check, to);
}

static void check_reshape(pn_check check) {
  pn_type result = pn_result_type(check, 0);
  pn_require_count(check, "result's elements", pn_element_count(result),
                   pn_element_count(pn_operand_type(check, 0)));
  pn_require_result_dims(check, result.dims);
}

static void check_transpose(pn_check check) {
  pn_ints dims = pn_operand_type(check, 0).dims, permutation = check.node->attributes.dimensions;
  pn_require_count(check, "permuted dimensions", permutation.count, dims.count);
  pn_require_dims(check, "permuted dimensions", permutation, dims.count);
  pn_require_result_dims(check, pn_ints_picked(check.arena, dims, permutation));
}

static void check_reverse(pn_check check) {
  pn_ints dims = pn_operand_type(check, 0).dims;
  pn_require_dims(check, "reversed dimensions", check.node->attributes.dimensions, dims.count);
  pn_require_result_dims(check, dims);
}

static void require_fit(pn_check check, const char *what, pn_ints part, pn_ints whole) {
  pn_require_list(check, what, part, whole.count, 0);
  for (int d = 0; d < whole.count; d++) {
    PN_REQUIRE(check, part.at[d] <= whole.at[d], "the %s exceed the operand in dimension %d", what,
               d);
  }
}

static void check_slice(pn_check check) {
  pn_ints dims = pn_operand_type(check, 0).dims, sizes = pn_result_type(check, 0).dims;
  pn_ints starts = check.node->attributes.slice.starts;
  pn_ints strides = check.node->attributes.slice.strides;
  require_fit(check, "slice sizes", sizes, dims);
  require_fit(check, "starts", starts, dims);
  pn_require_list(check, "strides", strides, dims.count, 1);
  pn_require_dilatable(check, sizes, strides, 0);
  for (int d = 0; d < dims.count; d++) {
    PN_REQUIRE(check, starts.at[d] + pn_dilated_size(sizes.at[d], strides.at[d]) <= dims.at[d],
               "the slice ends past dimension %d", d);
  }
  pn_require_result_dims(check, sizes);
}

static void check_windows(pn_check check) {
  pn_ints dims = pn_operand_type(check, 0).dims, result = pn_result_type(check, 0).dims;
  const pn_window *window = &check.node->attributes.window;
  pn_require_count(check, "result's dimensions", result.count, 2L * dims.count);
  pn_require_list(check, "strides", window->strides, dims.count, 1);
  pn_require_list(check, "dilations", window->dilations, dims.count, 1);
  pn_ints counts = {result.at, dims.count}, sizes = {result.at + dims.count, dims.count};
  pn_require_dilatable(check, counts, window->strides, 0);
  pn_require_dilatable(check, sizes, window->dilations, 0);
  for (int d = 0; d < dims.count && pn_ints_product(result); d++) {
    int64_t last =
        (counts.at[d] - 1) * window->strides.at[d] + (sizes.at[d] - 1) * window->dilations.at[d];
    PN_REQUIRE(check, last < dims.at[d], "a window ends past dimension %d", d);
  }
  pn_require_result_dims(check, result);
}

static void check_pad(pn_check check) {
  pn_type x = pn_operand_type(check, 0), result = pn_result_type(check, 0);
  pn_ints interior = check.node->attributes.pad.interior;
  pn_require_type(check, "the padding value", pn_operand_type(check, 1),
                  (pn_type){.dtype = x.dtype});
  pn_require_list(check, "low paddings", check.node->attributes.pad.low, x.dims.count,
                  -PN_MAX_SIZE);
  pn_require_list(check, "interior paddings", interior, x.dims.count, 0);
  pn_require_dilatable(check, x.dims, interior, 1);
  pn_require_count(check, "result's dimensions", result.dims.count, x.dims.count);
  pn_require_result_dims(check, result.dims);
}

static void check_concatenate(pn_check check) {
  PN_REQUIRE(check, check.node->operands.count, "there must be an operand");
  pn_type result = pn_result_type(check, 0);
  int64_t dimension = check.node->attributes.dimension, total = 0;
  pn_require_dims(check, "joined dimensions", PN_INTS(dimension), result.dims.count);
  PN_EACH (part, check.node->operands) {
    pn_require_count(check, "dimensions of an operand", pn_rank(*part), result.dims.count);
    int64_t size = pn_dim(*part, dimension);
    pn_type expected = {result.dtype, pn_ints_replaced(check.arena, result.dims, dimension, size)};
    pn_require_type(check, "an operand", (*part)->type, expected);
    total = pn_min(total + size, 2 * PN_MAX_SIZE);
  }
  pn_require_result_dims(check, pn_ints_replaced(check.arena, result.dims, dimension, total));
}

static void require_starts(pn_check check, int first) {
  pn_values operands = check.node->operands;
  PN_REQUIRE(check, operands.count >= first, "an operand is missing");
  pn_require_count(check, "start indices", operands.count - first, pn_rank(operands.at[0]));
  for (int i = first; i < operands.count; i++) {
    pn_require_kind(check, operands.at[i]->type.dtype, PN_INTEGERS);
    pn_require_count(check, "dimensions of a start index", pn_rank(operands.at[i]), 0);
  }
}

static void check_dynamic_slice(pn_check check) {
  require_starts(check, 1);
  pn_ints sizes = pn_result_type(check, 0).dims;
  require_fit(check, "slice sizes", sizes, pn_operand_type(check, 0).dims);
  pn_require_result_dims(check, sizes);
}

static void check_dynamic_update_slice(pn_check check) {
  require_starts(check, 2);
  pn_type x = pn_operand_type(check, 0), update = pn_operand_type(check, 1);
  pn_require_type(check, "the update", update, (pn_type){x.dtype, update.dims});
  require_fit(check, "update's sizes", update.dims, x.dims);
  pn_require_result_dims(check, x.dims);
}

static void require_index_vector(pn_check check, pn_ints dims, pn_type indices) {
  const pn_indexing *how = &check.node->attributes.indexing;
  int rank = indices.dims.count;
  int64_t vector = how->index_vector_dim;
  pn_require_kind(check, indices.dtype, PN_INTEGERS);
  PN_REQUIRE(check, vector >= 0 && vector <= rank, "the index vector's dimension is out of range");
  pn_require_count(check, "indexed dimensions", how->start_dims.count,
                   vector < rank ? indices.dims.at[vector] : 1);
  pn_require_dims(check, "indexed and batch dimensions",
                  pn_ints_joined(check.arena, how->start_dims, how->operand_batch_dims),
                  dims.count);
  pn_require_dims(check, "batch dimensions of the indices", how->indices_batch_dims, rank);
  PN_REQUIRE(check, pn_ints_find(how->indices_batch_dims, vector) < 0,
             "the index vector's dimension cannot be a batch dimension");
  PN_REQUIRE(check,
             pn_ints_equal(pn_ints_picked(check.arena, dims, how->operand_batch_dims),
                           pn_ints_picked(check.arena, indices.dims, how->indices_batch_dims)),
             "the batch dimensions of the operand and the indices differ");
}

// Returns the dimensions of the operand that a window lacks.
static pn_ints require_indexing(pn_check check, pn_ints dims, pn_type indices, int windowed_rank) {
  const pn_indexing *how = &check.node->attributes.indexing;
  pn_ints dropped = pn_ints_joined(check.arena, how->collapsed_dims, how->operand_batch_dims);
  pn_require_rising_dims(check, "window dimensions", how->window_dims, windowed_rank);
  pn_require_rising_dims(check, "collapsed dimensions", how->collapsed_dims, dims.count);
  pn_require_rising_dims(check, "batch dimensions", how->operand_batch_dims, dims.count);
  pn_require_dims(check, "collapsed and batch dimensions", dropped, dims.count);
  pn_require_count(check, "window dimensions", how->window_dims.count, dims.count - dropped.count);
  require_index_vector(check, dims, indices);
  pn_require_count(check, "dimensions outside the window", windowed_rank - how->window_dims.count,
                   indices.dims.count - (how->index_vector_dim < indices.dims.count));
  return dropped;
}

static void check_gather(pn_check check) {
  const pn_indexing *how = &check.node->attributes.indexing;
  pn_ints dims = pn_operand_type(check, 0).dims;
  pn_type indices = pn_operand_type(check, 1), result = pn_result_type(check, 0);
  pn_ints dropped = require_indexing(check, dims, indices, result.dims.count);
  require_fit(check, "slice sizes", how->slice_sizes, dims);
  PN_EACH (d, dropped) {
    int64_t size = how->slice_sizes.at[*d];
    PN_REQUIRE(check, size == 1 || (!size && !pn_element_count(result)),
               "the slice size of collapsed dimension %d must be 1", (int)*d);
  }
  pn_require_result_dims(check, pn_gather_dims(check.arena, indices.dims, how));
}

static void check_scatter(pn_check check) {
  const pn_node *node = check.node;
  int count = node->results.count;
  pn_require_count(check, "operands", node->operands.count, 2L * count + 1);
  pn_values inputs = {node->operands.at, count};
  pn_ints dims = inputs.at[0]->type.dims, updates = pn_operand_type(check, count + 1).dims;
  pn_type indices = pn_operand_type(check, count);
  uint64_t dropped = pn_ints_mask(require_indexing(check, dims, indices, updates.count));

  // The updates have the shape that gathering their windows would give.
  pn_indexing gather = node->attributes.indexing;
  int64_t *sizes = PN_NEW_ARRAY(check.arena, int64_t, dims.count);
  for (int d = 0, next = 0; d < dims.count; d++) {
    if (!pn_has_bit(dropped, d)) sizes[d] = updates.at[gather.window_dims.at[next++]];
  }
  gather.slice_sizes = (pn_ints){sizes, dims.count};
  require_fit(check, "update windows", gather.slice_sizes, dims);
  updates = pn_gather_dims(check.arena, indices.dims, &gather);
  for (int i = 0; i < count; i++) {
    pn_dtype dtype = inputs.at[i]->type.dtype;
    pn_require_type(check, "an input", inputs.at[i]->type, (pn_type){dtype, dims});
    pn_require_type(check, "an update", pn_operand_type(check, count + 1 + i),
                    (pn_type){dtype, updates});
  }
  pn_require_types(check, "results", node->results, inputs);
  pn_require_combiner(check, node->regions.at[0], inputs);
}

void pn_check_movement(pn_check check) {
  switch (check.node->op) {
  case PN_OP_BROADCAST: check_broadcast(check); break;
  case PN_OP_RESHAPE: check_reshape(check); break;
  case PN_OP_TRANSPOSE: check_transpose(check); break;
  case PN_OP_SLICE: check_slice(check); break;
  case PN_OP_REVERSE: check_reverse(check); break;
  case PN_OP_WINDOWS: check_windows(check); break;
  case PN_OP_PAD: check_pad(check); break;
  case PN_OP_CONCATENATE: check_concatenate(check); break;
  case PN_OP_DYNAMIC_SLICE: check_dynamic_slice(check); break;
  case PN_OP_DYNAMIC_UPDATE_SLICE: check_dynamic_update_slice(check); break;
  case PN_OP_GATHER: check_gather(check); break;
  case PN_OP_SCATTER: check_scatter(check); break;
  default: break;
  }
}
