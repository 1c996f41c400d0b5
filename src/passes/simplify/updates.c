// An update that gives each element at most one new value, from a place known without searching,
// is also a select. That fuses with its neighbours, where an update in place needs a kernel of its
// own and its array in memory.
#include "passes/lower/lower.h"
#include "passes/simplify/indexing.h"

enum {
  SMALL_ARRAY = 256, // Elements.
  LEAST_SHARE = 8,   // An update of one part in this many is not much cheaper in place.
  LONGEST_CHAIN = 8, // Of selects over one array; each costs every element a test.
};

// Whether every element of `x` has yet to be written, so that visiting them all costs nothing more.
static bool is_unwritten(const pn_value *x) {
  const pn_value *base = x;
  for (int chain = 0; pn_defined_by(base, PN_OP_SELECT); base = pn_operand(base, 2)) {
    if (++chain == LONGEST_CHAIN) return false;
  }
  return pn_fill_element(x) || pn_defined_by(x, PN_OP_BROADCAST) || pn_defined_by(x, PN_OP_IOTA) ||
         (x->node && pn_has_trait(x->node->op, PN_ELEMENTWISE));
}

static bool is_worth_selecting(const pn_value *x, const pn_value *update) {
  int64_t count = pn_element_count(x->type);
  return count <= SMALL_ARRAY || count / LEAST_SHARE <= pn_element_count(update->type) ||
         is_unwritten(x);
}

// `hit`, and whether each element's position along a dimension is the one that is wanted there.
static pn_value *and_is_at(pn_builder *builder, pn_value *hit, int64_t dimension,
                           pn_value *wanted) {
  pn_value *here = pn_iota(builder, wanted->type, dimension);
  return pn_binary(builder, PN_OP_AND, hit, pn_compare(builder, PN_EQ, here, wanted));
}

static pn_value *widened(pn_builder *builder, pn_value *index) {
  return pn_dtypes[index->type.dtype].bits < 32 ? pn_convert(builder, index, PN_S32) : index;
}

// An update that is a point along some dimensions and whole along the others.
static pn_value *update_one_hot(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0], *update = spec->operands.at[1];
  pn_ints dims = x->type.dims;
  if (!is_unwritten(x)) return NULL;
  pn_value *hit = pn_full(builder, (pn_type){PN_PRED, dims}, 1);
  for (int d = 0; d < dims.count; d++) {
    if (pn_dim(update, d) == dims.at[d]) continue;
    if (pn_dim(update, d) != 1 || dims.at[d] > INT32_MAX) return NULL;
    pn_value *start = widened(builder, spec->operands.at[2 + d]);
    start = pn_with_integer(builder, PN_OP_MAXIMUM, start, 0);
    start = pn_with_integer(builder, PN_OP_MINIMUM, start, dims.at[d] - 1);
    hit = and_is_at(builder, hit, d, pn_broadcast_scalar(builder, start, dims));
  }
  update = pn_broadcast(builder, update, dims, pn_ints_range(builder->arena, 0, dims.count));
  return pn_select(builder, hit, update, x);
}

static pn_value *update_at_constant(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_value *x = spec->operands.at[0], *update = spec->operands.at[1];
  pn_ints low;
  if (!pn_constant_starts(arena, x, update->type.dims, pn_values_after(spec->operands, 2), &low) ||
      !is_worth_selecting(x, update)) {
    return NULL;
  }
  pn_int_list high = {0};
  for (int d = 0; d < low.count; d++) {
    PN_PUSH(arena, &high, pn_dim(x, d) - pn_dim(update, d) - low.at[d]);
  }
  pn_value *inside = pn_full(builder, (pn_type){PN_PRED, update->type.dims}, 1);
  pn_value *outside = pn_scalar(builder, PN_PRED, 0);
  pn_value *mask = pn_pad(builder, inside, outside, low, PN_AS_INTS(high), (pn_ints){0});
  pn_value *unused = pn_scalar(builder, x->type.dtype, 0);
  update = pn_pad(builder, update, unused, low, PN_AS_INTS(high), (pn_ints){0});
  return pn_select(builder, mask, update, x);
}

// `places` has the dimension of `dims` for each of x's. Those of size 1 may have none.
static pn_value *spread(pn_builder *builder, pn_value *x, pn_ints places, pn_ints dims) {
  uint64_t units = pn_unit_dims(x->type.dims);
  x = pn_reshape(builder, x, pn_ints_without(builder->arena, x->type.dims, units));
  return pn_broadcast(builder, x, dims, pn_ints_without(builder->arena, places, units));
}

// The operand's dimension for each dimension of the indices, or -1.
static pn_ints index_places(pn_arena *arena, const pn_indexing *how, int rank) {
  pn_int_list places = {0};
  for (int d = 0; d < rank; d++) {
    int batch = pn_ints_find(how->indices_batch_dims, d);
    PN_PUSH(arena, &places, batch < 0 ? -1 : how->operand_batch_dims.at[batch]);
  }
  return PN_AS_INTS(places);
}

static pn_ints update_places(pn_arena *arena, const pn_indexing *how, pn_ints of_indices,
                             const pn_value *x, const pn_value *updates) {
  uint64_t inserted = pn_ints_mask(how->collapsed_dims) | pn_ints_mask(how->operand_batch_dims);
  const int64_t *window = pn_ints_of_mask(arena, ~inserted, pn_rank(x)).at;
  const int64_t *batch = pn_ints_without(arena, of_indices, pn_bit(how->index_vector_dim)).at;
  pn_int_list places = {0};
  for (int d = 0; d < pn_rank(updates); d++) {
    PN_PUSH(arena, &places, pn_ints_find(how->window_dims, d) >= 0 ? *window++ : *batch++);
  }
  return PN_AS_INTS(places);
}

// Whether each batch has one index, and its window is a point along the indexed dimensions and
// whole along the others.
static bool is_one_hot(pn_arena *arena, const pn_node_spec *spec) {
  const pn_indexing *how = &spec->attributes.indexing;
  const pn_value *x = spec->operands.at[0], *indices = spec->operands.at[1];
  int64_t batches = pn_size_along(indices, how->indices_batch_dims);
  if (pn_element_count(indices->type) != batches * how->start_dims.count) return false;
  pn_ints sizes = pn_scattered_sizes(arena, how, spec->operands.at[2], pn_rank(x));
  for (int d = 0; d < sizes.count; d++) {
    if (pn_ints_find(how->operand_batch_dims, d) >= 0) continue;
    bool indexed = pn_ints_find(how->start_dims, d) >= 0;
    if (sizes.at[d] != (indexed ? 1 : pn_dim(x, d)) || pn_dim(x, d) > INT32_MAX) return false;
  }
  return true;
}

// The gradient of picking each row's label scatters into zeros as large as the logits.
static pn_value *scatter_one_hot(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  if (spec->result_count != 1 || !is_one_hot(arena, spec)) return NULL;
  const pn_indexing *how = &spec->attributes.indexing;
  pn_value *x = spec->operands.at[0], *indices = spec->operands.at[1];
  pn_value *updates = spec->operands.at[2];
  if (!is_worth_selecting(x, updates)) return NULL;
  indices = widened(builder, indices);
  pn_ints dims = x->type.dims, places = index_places(arena, how, pn_rank(indices));
  pn_value *hit = pn_full(builder, (pn_type){PN_PRED, dims}, 1);
  for (int i = 0; i < how->start_dims.count; i++) {
    pn_value *wanted = spread(builder, pn_index_component(builder, indices, how, i), places, dims);
    hit = and_is_at(builder, hit, how->start_dims.at[i], wanted);
  }
  updates = spread(builder, updates, update_places(arena, how, places, x, updates), dims);
  updates = pn_apply_region(builder, spec->regions.at[0], PN_VALUES(x, updates)).at[0];
  return pn_select(builder, hit, updates, x);
}

static const pn_rule rules[] = {
    {PN_OP_DYNAMIC_UPDATE_SLICE, .value = update_at_constant},
    {PN_OP_DYNAMIC_UPDATE_SLICE, .value = update_one_hot},
    {PN_OP_SCATTER, .value = scatter_one_hot},
};
const pn_rules pn_update_rules = {rules, PN_COUNT_OF(rules)};
