#include "index/maps.h"

#include "base/numbers.h"
#include "ir/shapes.h"

static const pn_index **new_position(pn_index_space *space, int rank) {
  return PN_NEW_ARRAY(space->arena, const pn_index *, rank);
}

const pn_index *pn_linearize(pn_index_space *space, pn_position position, pn_ints dims) {
  if (!dims.count) return pn_index_constant(space, 0);
  const pn_index *flat = position[0];
  for (int d = 1; d < dims.count; d++) {
    if (dims.at[d] > 1) flat = pn_index_scale_add(space, flat, dims.at[d], position[d]);
  }
  return flat;
}

pn_position pn_delinearize(pn_index_space *space, const pn_index *flat, pn_ints dims) {
  const pn_index **position = new_position(space, dims.count);
  for (int d = dims.count - 1; d >= 0; d--) {
    position[d] = pn_index_mod(space, flat, dims.at[d]);
    if (d) flat = pn_index_div(space, flat, dims.at[d]);
  }
  return position;
}

pn_position pn_any_position(pn_index_space *space, pn_ints dims, int64_t first_name) {
  const pn_index **position = new_position(space, dims.count);
  for (int d = 0; d < dims.count; d++) {
    position[d] = pn_index_variable(space, first_name + d, dims.at[d]);
  }
  return position;
}

// Notes that the operand is used only where x is in 0..size-1, and keeps x there.
static const pn_index *require_within(pn_index_space *space, pn_operand_use *use, const pn_index *x,
                                      int64_t size) {
  pn_bound bound;
  const pn_index *confined = pn_index_confine(space, x, size, &bound.index, &bound.size);
  if (bound.index->max < 0 || bound.index->min >= bound.size) use->never = true;
  if (bound.index->min < 0 || bound.index->max >= bound.size) {
    PN_PUSH(space->arena, &use->bounds, bound);
  }
  return confined;
}

static const pn_index *unpad(pn_index_space *space, pn_operand_use *use, const pn_node *node, int d,
                             const pn_index *x) {
  int64_t spacing = node->attributes.pad.interior.at[d] + 1;
  x = pn_index_affine(space, x, 1, -node->attributes.pad.low.at[d]);
  if (spacing > 1) require_within(space, use, pn_index_mod(space, x, spacing), 1);
  return require_within(space, use, pn_index_div(space, x, spacing),
                        pn_dim(node->operands.at[0], d));
}

static const pn_index *unjoin(pn_index_space *space, pn_operand_use *use, const pn_node *node,
                              int operand, int d, const pn_index *x) {
  if (d != node->attributes.dimension) return x;
  int64_t offset = 0;
  for (int i = 0; i < operand; i++) offset += pn_dim(node->operands.at[i], d);
  return require_within(space, use, pn_index_affine(space, x, 1, -offset),
                        pn_dim(node->operands.at[operand], d));
}

static const pn_index *map_dimension(pn_index_space *space, pn_operand_use *use,
                                     const pn_node *node, int operand, int d, pn_position result) {
  const pn_attributes *attributes = &node->attributes;
  const pn_value *source = node->operands.at[operand];
  switch (node->op) {
  case PN_OP_BROADCAST:
    if (pn_dim(source, d) == 1) return pn_index_constant(space, 0);
    return result[attributes->dimensions.at[d]];
  case PN_OP_TRANSPOSE: return result[pn_ints_find(attributes->dimensions, d)];
  case PN_OP_SLICE:
    return pn_index_affine(space, result[d], attributes->slice.strides.at[d],
                           attributes->slice.starts.at[d]);
  case PN_OP_REVERSE:
    if (pn_ints_find(attributes->dimensions, d) < 0) return result[d];
    return pn_index_affine(space, result[d], -1, pn_dim(source, d) - 1);
  case PN_OP_WINDOWS:
    return pn_index_scale_add(
        space, result[d], attributes->window.strides.at[d],
        pn_index_affine(space, result[pn_rank(source) + d], attributes->window.dilations.at[d], 0));
  case PN_OP_PAD: return unpad(space, use, node, d, result[d]);
  default: return unjoin(space, use, node, operand, d, result[d]);
  }
}

pn_operand_use pn_map_operand(pn_index_space *space, const pn_node *node, int operand,
                              pn_position result) {
  pn_ints dims = node->operands.at[operand]->type.dims;
  pn_operand_use use = {0};
  if (node->op == PN_OP_RESHAPE) {
    const pn_index *flat = pn_linearize(space, result, node->results.at[0]->type.dims);
    use.position = pn_delinearize(space, flat, dims);
    return use;
  }
  const pn_index **position = new_position(space, dims.count);
  for (int d = 0; d < dims.count; d++) {
    position[d] = map_dimension(space, &use, node, operand, d, result);
  }
  use.position = position;
  return use;
}

pn_ints pn_reduced_dims(pn_arena *arena, const pn_node *node) {
  return pn_ints_picked(arena, node->operands.at[0]->type.dims, node->attributes.dimensions);
}

pn_position pn_map_reduced(pn_index_space *space, const pn_node *node, pn_position result,
                           pn_position reduced) {
  int rank = pn_rank(node->operands.at[0]);
  uint64_t folded = pn_ints_mask(node->attributes.dimensions);
  const pn_index **position = new_position(space, rank);
  for (int d = 0; d < rank; d++) position[d] = pn_has_bit(folded, d) ? *reduced++ : *result++;
  return position;
}

const pn_value *pn_windowed_array(const pn_node *node) {
  if (node->op == PN_OP_SCATTER) return node->operands.at[node->results.count + 1];
  return node->op == PN_OP_DYNAMIC_UPDATE_SLICE ? node->operands.at[1] : node->results.at[0];
}

static bool is_indexed(const pn_node *node) {
  return node->op == PN_OP_GATHER || node->op == PN_OP_SCATTER;
}

// The windowed array's dimension that runs along operand dimension d, or -1.
static int64_t window_dimension(const pn_node *node, int64_t d) {
  if (!is_indexed(node)) return d;
  const pn_indexing *how = &node->attributes.indexing;
  uint64_t absent = pn_ints_mask(how->collapsed_dims) | pn_ints_mask(how->operand_batch_dims);
  if (pn_has_bit(absent, d)) return -1;
  return how->window_dims.at[__builtin_popcountll(~absent & (pn_bit(d) - 1))];
}

// Where in the indices the window at `windowed` finds one component of its start.
static pn_position indices_position(pn_index_space *space, const pn_node *node,
                                    pn_position windowed, int component) {
  const pn_indexing *how = &node->attributes.indexing;
  int rank = pn_rank(node->operands.at[node->results.count]);
  uint64_t in_window = pn_ints_mask(how->window_dims);
  const pn_index **position = new_position(space, rank);
  for (int d = 0, next = 0; d < rank; d++) {
    if (d == how->index_vector_dim) {
      position[d] = pn_index_constant(space, component);
      continue;
    }
    while (pn_has_bit(in_window, next)) next++;
    position[d] = windowed[next++];
  }
  return position;
}

pn_starts pn_map_starts(pn_index_space *space, const pn_node *node, pn_position windowed) {
  const pn_value *operand = node->operands.at[0];
  int count = is_indexed(node) ? node->attributes.indexing.start_dims.count : pn_rank(operand);
  pn_starts starts = {0};
  for (int i = 0; i < count; i++) {
    pn_start start = {.dimension = i};
    if (is_indexed(node)) {
      start.source = node->operands.at[node->results.count];
      start.position = indices_position(space, node, windowed, i);
      start.dimension = node->attributes.indexing.start_dims.at[i];
    } else {
      start.source = node->operands.at[node->operands.count - count + i];
    }
    int64_t along = window_dimension(node, start.dimension);
    int64_t width = along < 0 ? 1 : pn_dim(pn_windowed_array(node), along);
    start.choices = pn_dim(operand, start.dimension) - width + 1;
    PN_PUSH(space->arena, &starts, start);
  }
  return starts;
}

pn_position pn_map_window(pn_index_space *space, const pn_node *node, pn_position windowed,
                          pn_starts starts, const pn_index *const *values) {
  int rank = pn_rank(node->operands.at[0]);
  const pn_index **position = new_position(space, rank);
  for (int d = 0; d < rank; d++) {
    int64_t along = window_dimension(node, d);
    position[d] = along < 0 ? pn_index_constant(space, 0) : windowed[along];
  }
  const pn_indexing *how = &node->attributes.indexing;
  if (is_indexed(node) && how->operand_batch_dims.count) {
    pn_position batch = indices_position(space, node, windowed, 0);
    for (int i = 0; i < how->operand_batch_dims.count; i++) {
      position[how->operand_batch_dims.at[i]] = batch[how->indices_batch_dims.at[i]];
    }
  }
  for (int i = 0; i < starts.count; i++) {
    int64_t d = starts.at[i].dimension;
    position[d] = pn_index_scale_add(space, values[i], 1, position[d]);
  }
  return position;
}
