// Splitting the array that indices read or write, such as an embedding table or a cache.
//
// Each device serves the indices that fall in its own part. What it reads for any other is a
// negative zero, so the sum over the devices is exactly the element.
#include "ir/collectives.h"
#include "partition/frame.h"
#include "partition/masks.h"

static pn_split indexed_split(const pn_local_op *op, int d) {
  return pn_split_at(op->division, 0, d, PN_INDEXED);
}

static int64_t whole_size(const pn_local_op *op, int d) {
  return pn_dim(op->node->operands.at[0], d);
}

// In a signed type that holds any position in the operand. An index that is too large stays so.
static pn_value *signed_index(const pn_local_op *op, pn_value *index) {
  pn_dtype dtype = index->type.dtype;
  if (dtype == PN_U64) index = pn_with_number(op->builder, PN_OP_MINIMUM, index, 0x1p62);
  bool is_narrow = dtype == PN_S32 || pn_dtypes[dtype].bits < 32;
  PN_EACH (size, op->node->operands.at[0]->type.dims) is_narrow &= *size <= INT32_MAX / 4;
  return pn_convert(op->builder, index, is_narrow ? PN_S32 : PN_S64);
}

static pn_value *clamped(pn_builder *builder, pn_value *index, int64_t last) {
  index = pn_with_number(builder, PN_OP_MAXIMUM, index, 0);
  return pn_with_number(builder, PN_OP_MINIMUM, index, (double)last);
}

// From the start of the device's part.
static pn_value *relative(const pn_local_op *op, pn_value *index, int d) {
  pn_builder *builder = op->builder;
  pn_value *start = pn_part_start(builder, op->frame->numbering, indexed_split(op, d),
                                  pn_dim(op->operands[0], d), 0);
  start =
      pn_broadcast_scalar(builder, pn_convert(builder, start, index->type.dtype), index->type.dims);
  return pn_binary(builder, PN_OP_SUBTRACT, index, start);
}

static pn_value *nothing(const pn_local_op *op) {
  return pn_neutral(op->builder, PN_OP_ADD, op->operands[0]->type.dtype);
}

// Where a window of `size` elements starts along a dimension, from the start of the device's part.
static pn_value *window_start(const pn_local_op *op, int d, int64_t size) {
  const pn_node *node = op->node;
  pn_value *start =
      node->op == PN_OP_SLICE
          ? pn_scalar(op->builder, PN_S64, (double)node->attributes.slice.starts.at[d])
          : op->operands[node->operands.count - pn_rank(op->operands[0]) + d];
  return relative(op, clamped(op->builder, signed_index(op, start), whole_size(op, d) - size), d);
}

// The `size` elements from `start` on, with anything for those that `x` lacks.
static pn_value *overlap(pn_builder *builder, pn_value *x, int d, pn_value *start, int64_t size) {
  x = pn_pad_along(builder, x, d, size - 1, size - 1, NULL);
  return pn_cut_at(builder, x, d, pn_with_number(builder, PN_OP_ADD, start, (double)(size - 1)),
                   size);
}

// Cuts along the indexed dimensions, which leaves the op nothing to do along them.
static pn_values build_slice(pn_local_op *op) {
  pn_builder *builder = op->builder;
  pn_value *x = op->operands[0];
  pn_ints *starts = &op->spec.attributes.slice.starts;
  for (int d = 0; d < pn_rank(x); d++) {
    if (!indexed_split(op, d).count) continue;
    int64_t size = op->spec.types[0].dims.at[d], own = pn_dim(x, d);
    pn_value *start = window_start(op, d, size);
    x = overlap(builder, x, d, start, size);
    x = pn_keep_within(builder, x, d, start, own, nothing(op));
    if (op->node->op == PN_OP_SLICE) *starts = pn_ints_replaced(builder->arena, *starts, d, 0);
  }
  op->operands[0] = x;
  return pn_build(builder, &op->spec);
}

// Rewrites the window of the device's part that is nearest to the update.
static pn_values build_update(pn_local_op *op) {
  pn_builder *builder = op->builder;
  pn_value *x = op->operands[0], *update = op->operands[1], **starts = op->operands + 2;
  pn_value *offsets[PN_MAX_RANK] = {0};
  int rank = pn_rank(x);
  for (int d = 0; d < rank; d++) {
    if (!indexed_split(op, d).count) continue;
    int64_t size = pn_min(pn_dim(update, d), pn_dim(x, d));
    pn_value *start = window_start(op, d, pn_dim(update, d));
    starts[d] = clamped(builder, start, pn_dim(x, d) - size);
    offsets[d] = pn_binary(builder, PN_OP_SUBTRACT, starts[d], start);
    update = overlap(builder, update, d, offsets[d], size);
  }
  pn_value *old = pn_dynamic_slice(builder, x, (pn_values){starts, rank}, update->type.dims);
  for (int d = 0; d < rank; d++) {
    if (!offsets[d]) continue;
    update = pn_keep_within(builder, update, d, offsets[d], pn_dim(op->operands[1], d), old);
  }
  op->operands[1] = update;
  return pn_build(builder, &op->spec);
}

static pn_values build_gather_or_scatter(pn_local_op *op) {
  pn_builder *builder = op->builder;
  pn_arena *arena = builder->arena;
  pn_indexing *how = &op->spec.attributes.indexing;
  bool gathers = op->node->op == PN_OP_GATHER;
  pn_value **indices = &op->operands[op->node->results.count], *is_own = NULL;
  pn_value *given = signed_index(op, *indices), *components[PN_MAX_RANK];
  int64_t vector = how->index_vector_dim;
  for (int c = 0; c < how->start_dims.count; c++) {
    int d = (int)how->start_dims.at[c];
    components[c] = vector < pn_rank(given) ? pn_slice_along(builder, given, vector, c, 1) : given;
    if (!indexed_split(op, d).count) continue;
    if (gathers) components[c] = clamped(builder, components[c], whole_size(op, d) - 1);
    components[c] = relative(op, components[c], d);
    pn_value *is_inside = pn_is_within(builder, components[c], pn_dim(op->operands[0], d));
    is_own = is_own ? pn_binary(builder, PN_OP_AND, is_own, is_inside) : is_inside;
  }
  *indices = pn_concatenate(builder, (pn_values){components, how->start_dims.count}, vector);
  how->sorted = 0;
  pn_values results = pn_build(builder, &op->spec);
  if (!gathers || !is_own) return results; // A scatter drops what falls outside by itself.
  pn_ints dims = op->spec.types[0].dims;
  pn_ints places = pn_ints_of_mask(arena, ~pn_ints_mask(how->window_dims), dims.count);
  is_own = pn_reshape(builder, is_own, pn_ints_picked(arena, dims, places));
  is_own = pn_broadcast(builder, is_own, dims, places);
  pn_value *found =
      pn_select(builder, is_own, results.at[0], pn_broadcast_scalar(builder, nothing(op), dims));
  return pn_values_kept(arena, PN_VALUES(found));
}

pn_values pn_build_lookup(pn_local_op *op) {
  switch (op->node->op) {
  case PN_OP_SLICE:
  case PN_OP_DYNAMIC_SLICE: return build_slice(op);
  case PN_OP_DYNAMIC_UPDATE_SLICE: return build_update(op);
  default: return build_gather_or_scatter(op);
  }
}
