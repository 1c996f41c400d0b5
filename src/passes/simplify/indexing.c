#include "passes/simplify/indexing.h"

#include "passes/lower/lower.h"
#include "passes/ranges.h"
#include "passes/simplify/shapes.h"
#include "passes/simplify/simplify.h"

enum { LONGEST_SCATTER_CHAIN = 64 };

pn_indexing pn_row_indexing(pn_arena *arena, int index_rank) {
  pn_ints first = pn_ints_copy(arena, PN_INTS(0));
  return (pn_indexing){.window_dims = pn_ints_copy(arena, PN_INTS(index_rank)),
                       .collapsed_dims = first,
                       .start_dims = first,
                       .index_vector_dim = index_rank};
}

pn_value *pn_gather_rows(pn_builder *builder, pn_value *matrix, pn_value *numbers) {
  pn_indexing how = pn_row_indexing(builder->arena, pn_rank(numbers));
  how.slice_sizes = PN_INTS(1, pn_dim(matrix, 1));
  return pn_gather(builder, matrix, numbers, &how);
}

bool pn_constant_starts(pn_arena *arena, const pn_value *x, pn_ints sizes, pn_values starts,
                        pn_ints *out) {
  pn_int_list clamped = {0};
  for (int d = 0; d < sizes.count; d++) {
    pn_int128 start, last = pn_dim(x, d) - sizes.at[d];
    if (!pn_splat_integer(starts.at[d], &start) && last) return false;
    PN_PUSH(arena, &clamped, (int64_t)(start < 0 ? 0 : start > last ? last : start));
  }
  *out = PN_AS_INTS(clamped);
  return true;
}

static pn_value *slice_at_constant(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_ints sizes = spec->types[0].dims, starts;
  if (!pn_constant_starts(builder->arena, x, sizes, pn_values_after(spec->operands, 1), &starts)) {
    return NULL;
  }
  return pn_slice(builder, x, starts, sizes, (pn_ints){0});
}

static pn_value *dynamic_slice_of_repetition(pn_builder *builder, const pn_node_spec *spec) {
  pn_repetition repeated = pn_as_repetition(builder, spec->operands.at[0]);
  pn_ints dims = spec->types[0].dims;
  if (!repeated.source || repeated.places.count == dims.count) return NULL;
  pn_value_list starts = {0};
  PN_EACH (place, repeated.places) PN_PUSH(builder->arena, &starts, spec->operands.at[1 + *place]);
  pn_ints sizes = pn_ints_picked(builder->arena, dims, repeated.places);
  pn_value *part = pn_dynamic_slice(builder, repeated.source, PN_AS_VALUES(starts), sizes);
  return pn_broadcast(builder, part, dims, repeated.places);
}

// iota[i] -> i, as in a scan over `arange`.
static pn_value *element_of_iota(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_type type = spec->types[0];
  if (!pn_defined_by(x, PN_OP_IOTA) || pn_rank(x) != 1 || pn_element_count(type) != 1) return NULL;
  pn_value *start = spec->operands.at[1];
  if (!pn_range_within(pn_range_of(builder, start), (pn_range){0, pn_dim(x, 0) - 1})) return NULL;
  return pn_reshape(builder, pn_convert(builder, start, type.dtype), type.dims);
}

static pn_value *read_after_write(pn_builder *builder, const pn_node_spec *spec) {
  (void)builder;
  const pn_node *write = pn_defined_by(spec->operands.at[0], PN_OP_DYNAMIC_UPDATE_SLICE);
  if (!write || !pn_types_equal(write->operands.at[1]->type, spec->types[0])) return NULL;
  bool same =
      pn_same_values(pn_values_after(write->operands, 2), pn_values_after(spec->operands, 1));
  return same ? write->operands.at[1] : NULL;
}

static pn_value *trivial_update(pn_builder *builder, const pn_node_spec *spec) {
  (void)builder;
  pn_value *x = spec->operands.at[0], *update = spec->operands.at[1];
  if (pn_types_equal(x->type, update->type)) return update;
  const pn_node *read = pn_defined_by(update, PN_OP_DYNAMIC_SLICE);
  if (!read || read->operands.at[0] != x) return NULL;
  bool same =
      pn_same_values(pn_values_after(read->operands, 1), pn_values_after(spec->operands, 2));
  return same ? x : NULL;
}

// The start along each dimension of the operand, if `indices` holds a single index.
static pn_values single_index(pn_builder *builder, pn_value *indices, const pn_indexing *how,
                              int rank) {
  if (pn_element_count(indices->type) != how->start_dims.count) return PN_NO_MATCH;
  pn_value **starts = PN_NEW_ARRAY(builder->arena, pn_value *, rank);
  for (int d = 0; d < rank; d++) {
    int component = pn_ints_find(how->start_dims, d);
    starts[d] = component < 0 ? pn_integer(builder, (pn_type){.dtype = indices->type.dtype}, 0)
                              : pn_scalar_at(builder, indices, component);
  }
  return (pn_values){starts, rank};
}

static pn_value *gather_one(pn_builder *builder, const pn_node_spec *spec) {
  const pn_indexing *how = &spec->attributes.indexing;
  pn_value *x = spec->operands.at[0];
  pn_values starts = single_index(builder, spec->operands.at[1], how, pn_rank(x));
  if (!starts.at) return NULL;
  pn_value *window = pn_dynamic_slice(builder, x, starts, how->slice_sizes);
  return pn_reshape(builder, window, spec->types[0].dims);
}

pn_ints pn_scattered_sizes(pn_arena *arena, const pn_indexing *how, const pn_value *updates,
                           int rank) {
  uint64_t inserted = pn_ints_mask(how->collapsed_dims) | pn_ints_mask(how->operand_batch_dims);
  pn_int_list sizes = {0};
  for (int d = 0, next = 0; d < rank; d++) {
    PN_PUSH(arena, &sizes,
            pn_has_bit(inserted, d) ? 1 : pn_dim(updates, how->window_dims.at[next++]));
  }
  return PN_AS_INTS(sizes);
}

// Whether a window lies inside `x`, as a scalar. NULL if it might lie partly inside.
static pn_value *window_fits(pn_builder *builder, const pn_value *x, pn_values starts,
                             pn_ints sizes) {
  pn_value *fits = pn_integer(builder, (pn_type){.dtype = PN_PRED}, 1);
  for (int d = 0; d < sizes.count; d++) {
    pn_value *start = starts.at[d];
    pn_range known = pn_range_of(builder, start), allowed = {0, pn_dim(x, d) - sizes.at[d]};
    if (pn_range_within(known, allowed)) continue;
    if (sizes.at[d] > 1) return NULL;
    pn_int128 last = known.high < allowed.high ? known.high : allowed.high;
    pn_value *above = pn_compare(builder, PN_GE, start, pn_integer(builder, start->type, 0));
    pn_value *below = pn_compare(builder, PN_LE, start, pn_integer(builder, start->type, last));
    fits = pn_binary(builder, PN_OP_AND, fits, pn_binary(builder, PN_OP_AND, above, below));
  }
  return fits;
}

// A scatter drops an update out of bounds, where a dynamic update moves it in; so that case writes
// back what it read.
static pn_value *scatter_one(pn_builder *builder, const pn_node_spec *spec) {
  if (spec->result_count != 1) return NULL;
  const pn_indexing *how = &spec->attributes.indexing;
  pn_value *x = spec->operands.at[0], *update = spec->operands.at[2];
  pn_values starts = single_index(builder, spec->operands.at[1], how, pn_rank(x));
  if (!starts.at) return NULL;
  pn_ints sizes = pn_scattered_sizes(builder->arena, how, update, pn_rank(x));
  pn_value *fits = window_fits(builder, x, starts, sizes);
  if (!fits) return NULL;
  pn_value *before = pn_dynamic_slice(builder, x, starts, sizes);
  update = pn_reshape(builder, update, sizes);
  update = pn_apply_region(builder, spec->regions.at[0], PN_VALUES(before, update)).at[0];
  update = pn_select(builder, pn_broadcast_scalar(builder, fits, sizes), update, before);
  return pn_dynamic_update_slice(builder, x, update, starts);
}

pn_value *pn_index_component(pn_builder *builder, pn_value *indices, const pn_indexing *how,
                             int i) {
  if (how->index_vector_dim == pn_rank(indices)) return indices;
  return pn_slice_along(builder, indices, how->index_vector_dim, i, 1);
}

static pn_ints inserted(pn_arena *arena, pn_ints ints, int position, int64_t value) {
  pn_ints head = pn_ints_joined(arena, pn_ints_part(ints, 0, position), PN_INTS(value));
  return pn_ints_joined(arena, head, pn_ints_part(ints, position, ints.count - position));
}

// Makes component `i` of the indices, which counts along their dimension `along`, a batch.
static pn_values batch_component(pn_builder *builder, const pn_node_spec *spec, int i,
                                 int64_t along) {
  pn_arena *arena = builder->arena;
  pn_node_spec batched = *spec;
  pn_indexing *how = &batched.attributes.indexing;
  pn_value **operands = PN_COPY_ARRAY(arena, pn_value *, spec->operands.at, spec->operands.count);
  pn_value **indices = &operands[spec->result_count];
  pn_value_list others = {0};
  for (int j = 0; j < how->start_dims.count; j++) {
    if (j != i) PN_PUSH(arena, &others, pn_index_component(builder, *indices, how, j));
  }
  *indices = pn_concatenate(builder, PN_AS_VALUES(others), how->index_vector_dim);
  batched.operands.at = operands;
  int64_t dimension = how->start_dims.at[i];
  int position =
      __builtin_popcountll(pn_ints_mask(how->operand_batch_dims) & (pn_bit(dimension) - 1));
  how->operand_batch_dims = inserted(arena, how->operand_batch_dims, position, dimension);
  how->indices_batch_dims = inserted(arena, how->indices_batch_dims, position, along);
  how->start_dims = pn_ints_without(arena, how->start_dims, pn_bit(i));
  how->collapsed_dims = pn_ints_without(arena, how->collapsed_dims,
                                        pn_bit(pn_ints_find(how->collapsed_dims, dimension)));
  how->sorted = false;
  return pn_build(builder, &batched);
}

// In x[arange(n), labels] each row is indexed on its own, which the planner can then see.
static pn_values batch_counting_index(pn_builder *builder, const pn_node_spec *spec) {
  const pn_indexing *how = &spec->attributes.indexing;
  pn_value *x = spec->operands.at[0], *indices = spec->operands.at[spec->result_count];
  if (how->start_dims.count < 2) return PN_NO_MATCH;
  for (int i = 0; i < how->start_dims.count; i++) {
    pn_value *component = pn_index_component(builder, indices, how, i);
    if (!pn_defined_by(component, PN_OP_IOTA)) continue;
    int64_t along = component->node->attributes.dimension, dimension = how->start_dims.at[i];
    int64_t size = pn_dim(x, dimension);
    if (pn_dim(indices, along) == size && size - 1 <= pn_dtype_range(indices->type.dtype).high &&
        pn_ints_find(how->collapsed_dims, dimension) >= 0 &&
        pn_ints_find(how->indices_batch_dims, along) < 0) {
      return batch_component(builder, spec, i, along);
    }
  }
  return PN_NO_MATCH;
}

static bool scatters_sum(const pn_value *value) {
  return pn_defined_by(value, PN_OP_SCATTER) &&
         pn_region_op(value->node->regions.at[0]) == PN_OP_ADD;
}

// A sum that starts from 0 is never -0, so the 0 that the other one would add changes nothing.
static bool sums_from_zero(const pn_value *value) {
  for (int chain = 0; chain < LONGEST_SCATTER_CHAIN && scatters_sum(value); chain++) {
    value = pn_operand(value, 0);
    if (pn_is_filled_with(value, 0)) return true;
  }
  return false;
}

// The gradient of several gathers from one array then fills one array, not one each. Narrow floats
// would lose more by summing longer.
pn_values pn_chain_scatters(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_arena *arena = sweep->builder->arena;
  if (pn_is_narrow_float(spec->types[0].dtype)) return PN_NO_MATCH;
  PN_EACH (operand, sweep->node->operands) {
    if (sweep->uses[(*operand)->id] != 1) return PN_NO_MATCH;
  }
  for (int i = 0; i < 2; i++) {
    pn_value *first = spec->operands.at[i], *second = spec->operands.at[1 - i];
    if (!sums_from_zero(first) || !scatters_sum(second)) return PN_NO_MATCH;
    if (!pn_is_filled_with(pn_operand(second, 0), 0)) continue;
    pn_values operands =
        pn_values_joined(arena, PN_VALUES(first), pn_values_after(second->node->operands, 1));
    pn_node_spec chained = pn_spec_of(arena, second->node, operands);
    return pn_build(sweep->builder, &chained);
  }
  return PN_NO_MATCH;
}

static const pn_rule rules[] = {
    {PN_OP_DYNAMIC_SLICE, .value = read_after_write},
    {PN_OP_DYNAMIC_SLICE, .value = slice_at_constant},
    {PN_OP_DYNAMIC_SLICE, .value = dynamic_slice_of_repetition},
    {PN_OP_DYNAMIC_SLICE, .value = element_of_iota},
    {PN_OP_DYNAMIC_UPDATE_SLICE, .value = trivial_update},
    {PN_OP_GATHER, .value = gather_one},
    {PN_OP_SCATTER, .value = scatter_one},
    {PN_OP_GATHER, .values = batch_counting_index},
    {PN_OP_SCATTER, .values = batch_counting_index},
};
const pn_rules pn_indexing_rules = {rules, PN_COUNT_OF(rules)};
