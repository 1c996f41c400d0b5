// Scatters whose result would depend on the order in which a GPU's threads arrive.
//
// The operand is seen as a matrix whose rows are each updated whole. A stable sort by row makes
// runs of the updates that collide, and a scan adds up each run.
//
// Scans stay within short chunks, so that no run is too long for one thread. A run that ends inside
// a chunk is committed. The last of each chunk may go on, so those make a shorter list to repeat
// on.
#include "passes/lower/lower.h"
#include "passes/simplify/indexing.h"

enum { CHUNK = 32, LONGEST_LAST_CHUNK = 128 };

typedef struct {
  pn_builder *builder;
  const pn_indexing *how;
  pn_value *x, *indices, *updates;
  pn_ints sizes; // Of the window, in the operand.
  // The dimensions that make up a row: the operand's, and the updates'.
  uint64_t across, updates_across;
  int64_t window_dims[PN_MAX_RANK]; // For each of the operand's, that of the updates or -1.
} scatter;

// Row numbers, past the last for updates that are dropped, and a row of values for each.
typedef struct {
  pn_value *keys, *values;
} list;

static void find_rows(scatter *s) {
  const pn_indexing *how = s->how;
  uint64_t absent = pn_ints_mask(how->collapsed_dims) | pn_ints_mask(how->operand_batch_dims);
  for (int d = 0, next = 0; d < pn_rank(s->x); d++) {
    int64_t along = pn_has_bit(absent, d) ? -1 : how->window_dims.at[next++];
    s->window_dims[d] = along;
    if (along < 0 || pn_ints_find(how->start_dims, d) >= 0 || s->sizes.at[d] < pn_dim(s->x, d))
      continue;
    s->across |= pn_bit(d);
    s->updates_across |= pn_bit(along);
  }
}

static pn_ints dims_in(const scatter *s, uint64_t mask, const pn_value *value) {
  return pn_ints_of_mask(s->builder->arena, mask, pn_rank(value));
}

static pn_ints rows_first(const scatter *s, const pn_value *value, uint64_t across) {
  return pn_ints_joined(s->builder->arena, dims_in(s, ~across, value), dims_in(s, across, value));
}

static pn_value *as_matrix(const scatter *s, pn_value *value, uint64_t across) {
  int64_t width = pn_size_along(value, dims_in(s, across, value));
  return pn_reshape(s->builder, pn_transpose(s->builder, value, rows_first(s, value, across)),
                    PN_INTS(pn_element_count(value->type) / width, width));
}

static pn_value *is_below(pn_builder *builder, pn_value *x, int64_t limit) {
  return pn_compare(builder, PN_LT, x, pn_integer(builder, x->type, limit));
}

// The row that each row of the updates goes to.
static pn_value *row_numbers(const scatter *s, int64_t rows) {
  pn_builder *builder = s->builder;
  const pn_indexing *how = s->how;
  pn_ints scattered = dims_in(s, ~pn_ints_mask(how->window_dims), s->updates);
  pn_ints index_dims = pn_ints_picked(builder->arena, s->updates->type.dims, scattered);
  pn_type type = {PN_U64, s->updates->type.dims};
  pn_ints across = dims_in(s, s->updates_across, s->updates);
  PN_EACH (d, across) type.dims = pn_ints_replaced(builder->arena, type.dims, *d, 1);

  pn_value *number = pn_integer(builder, type, 0);
  pn_value *inside = pn_integer(builder, (pn_type){PN_PRED, type.dims}, 1);
  for (int d = 0; d < pn_rank(s->x); d++) {
    if (pn_has_bit(s->across, d)) continue;
    int batch = pn_ints_find(how->operand_batch_dims, d), start = pn_ints_find(how->start_dims, d);
    int64_t along = s->window_dims[d];
    if (batch >= 0) {
      int64_t in_indices = how->indices_batch_dims.at[batch];
      along = scattered.at[in_indices - (in_indices > how->index_vector_dim)];
    }
    number = pn_with_integer(builder, PN_OP_MULTIPLY, number, pn_dim(s->x, d));
    if (along >= 0) number = pn_binary(builder, PN_OP_ADD, number, pn_iota(builder, type, along));
    if (start < 0) continue;
    pn_value *at = pn_index_component(builder, s->indices, how, start);
    at = pn_convert(builder, pn_reshape(builder, at, index_dims), PN_U64);
    at = pn_broadcast(builder, at, type.dims, scattered);
    pn_value *fits = is_below(builder, at, pn_dim(s->x, d) - s->sizes.at[d] + 1);
    inside = pn_binary(builder, PN_OP_AND, inside, fits);
    number = pn_binary(builder, PN_OP_ADD, number, at);
  }
  number = pn_select(builder, inside, number, pn_integer(builder, type, rows));
  // The sort makes a pass for each byte.
  int bits = (int)pn_max(8, pn_ceil_power_of_two(pn_ceil_log2(rows + 1)));
  number = pn_convert(builder, number, pn_unsigned_of_width(bits));
  return pn_reshape(builder, number, PN_INTS(pn_ints_product(type.dims)));
}

static list sorted(pn_builder *builder, list updates) {
  pn_arena *arena = builder->arena;
  pn_ints dims = updates.keys->type.dims;
  pn_type positions = {dims.at[0] <= INT32_MAX ? PN_S32 : PN_S64, dims};
  pn_values arrays = PN_VALUES(updates.keys, pn_iota(builder, positions, 0));
  pn_builder *order = pn_region_builder(builder);
  for (int i = 0; i < 4; i++)
    pn_add_parameter(order, (pn_type){.dtype = arrays.at[i / 2]->type.dtype});
  pn_value *before = pn_compare(order, PN_LT, order->parameters.at[0], order->parameters.at[1]);
  pn_node_spec sort = {PN_OP_SORT, arrays, pn_types_sized(arena, arrays, dims), 2,
                       .attributes.sort.stable = true};
  arrays = pn_build_with_region(builder, sort, pn_builder_finish(order, PN_VALUES(before)));
  return (list){arrays.at[0], pn_gather_rows(builder, updates.values, arrays.at[1])};
}

// On pairs of whether a run begins within a stretch, and the total of the stretch's last run.
static const pn_graph *restarting(const pn_builder *outer, pn_op op, pn_dtype dtype) {
  pn_builder *builder = pn_region_builder(outer);
  pn_value *begins[2], *totals[2];
  for (int side = 0; side < 2; side++) {
    begins[side] = pn_add_parameter(builder, (pn_type){.dtype = PN_PRED});
    totals[side] = pn_add_parameter(builder, (pn_type){.dtype = dtype});
  }
  pn_value *joined = pn_binary(builder, op, totals[0], totals[1]);
  return pn_builder_finish(builder, PN_VALUES(pn_binary(builder, PN_OP_OR, begins[0], begins[1]),
                                              pn_select(builder, begins[1], totals[1], joined)));
}

// Whether each key differs from the one `step` further along its chunk, or from `beyond`.
static pn_value *differs(pn_builder *builder, pn_value *keys, int64_t step, pn_value *beyond) {
  return pn_compare(builder, PN_NE, keys, pn_pad_along(builder, keys, 1, -step, step, beyond));
}

static list in_chunks(pn_builder *builder, list updates, pn_value *nowhere, int64_t length) {
  int64_t count = pn_dim(updates.values, 0), width = pn_dim(updates.values, 1);
  int64_t chunks = pn_ceil_div(count, length), spare = chunks * length - count;
  pn_value *keys = pn_pad_along(builder, updates.keys, 0, 0, spare, nowhere);
  pn_value *values = pn_pad_along(builder, updates.values, 0, 0, spare, NULL);
  return (list){pn_reshape(builder, keys, PN_INTS(chunks, length)),
                pn_reshape(builder, values, PN_INTS(chunks, length, width))};
}

static pn_value *running_totals(pn_builder *builder, list chunks, pn_value *nowhere, pn_op op) {
  pn_type type = chunks.values->type;
  pn_value *begins = differs(builder, chunks.keys, -1, nowhere);
  pn_value *never = pn_integer(builder, (pn_type){.dtype = PN_PRED}, 0);
  pn_value *nothing = pn_scalar(builder, type.dtype, op == PN_OP_ADD ? -0.0 : 1);
  pn_values operands = PN_VALUES(pn_broadcast(builder, begins, type.dims, PN_INTS(0, 1)),
                                 chunks.values, never, nothing);
  pn_node_spec scan = {PN_OP_SCAN, operands, pn_types_sized(builder->arena, operands, type.dims), 2,
                       .attributes.scan.dimension = 1};
  return pn_build_with_region(builder, scan, restarting(builder, op, type.dtype)).at[1];
}

// `op` joins two updates. If it is PN_OP_COUNT, the last of each run stands for it.
static pn_value *commit(pn_builder *builder, pn_value *matrix, list updates, pn_op op,
                        const pn_graph *combiner) {
  int64_t count = pn_dim(updates.keys, 0), width = pn_dim(matrix, 1);
  int64_t length = count <= LONGEST_LAST_CHUNK || op == PN_OP_COUNT ? count : CHUNK;
  pn_type key = {.dtype = updates.keys->type.dtype};
  pn_value *nowhere = pn_integer(builder, key, pn_dim(matrix, 0));
  list chunks = in_chunks(builder, updates, nowhere, length);
  pn_value *totals =
      op == PN_OP_COUNT ? chunks.values : running_totals(builder, chunks, nowhere, op);

  pn_value *ends = differs(builder, chunks.keys, 1, nowhere);
  if (length < count) {
    pn_value *place = pn_iota(builder, (pn_type){PN_S32, ends->type.dims}, 1);
    ends = pn_binary(builder, PN_OP_AND, ends, is_below(builder, place, length - 1));
  }
  pn_value *rows =
      pn_select(builder, ends, chunks.keys, pn_broadcast_scalar(builder, nowhere, ends->type.dims));
  pn_node_spec apart = {
      PN_OP_SCATTER, PN_VALUES(matrix, rows, pn_convert(builder, totals, matrix->type.dtype)),
      &matrix->type, 1, .attributes.indexing = pn_row_indexing(builder->arena, 2)};
  apart.attributes.indexing.unique = true;
  matrix = pn_build_with_region(builder, apart, combiner).at[0];
  if (length == count) return matrix;

  count = pn_dim(totals, 0);
  list lasts = {
      pn_reshape(builder, pn_slice_along(builder, chunks.keys, 1, length - 1, 1), PN_INTS(count)),
      pn_reshape(builder, pn_slice_along(builder, totals, 1, length - 1, 1),
                 PN_INTS(count, width))};
  return commit(builder, matrix, lasts, op, combiner);
}

pn_values pn_sort_collisions(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_graph *combiner = spec->regions.at[0];
  pn_op op = pn_region_op(combiner);
  if (op == PN_OP_SUBTRACT) op = PN_OP_ADD;
  if (spec->result_count > 1 || pn_ignores_order(sweep->node) ||
      !(pn_overwrites(sweep->node) || op == PN_OP_ADD || op == PN_OP_MULTIPLY)) {
    return PN_NO_MATCH;
  }
  scatter s = {builder, &spec->attributes.indexing, spec->operands.at[0], spec->operands.at[1],
               .updates = spec->operands.at[2]};
  s.sizes = pn_scattered_sizes(builder->arena, s.how, s.updates, pn_rank(s.x));
  find_rows(&s);
  pn_value *matrix = as_matrix(&s, s.x, s.across);
  list updates = {row_numbers(&s, pn_dim(matrix, 0)), as_matrix(&s, s.updates, s.updates_across)};
  updates = sorted(builder, updates);
  if (op != PN_OP_COUNT && pn_is_narrow_float(matrix->type.dtype))
    updates.values = pn_convert(builder, updates.values, PN_F32);
  matrix = commit(builder, matrix, updates, op, combiner);

  pn_ints order = rows_first(&s, s.x, s.across);
  matrix = pn_reshape(builder, matrix, pn_ints_picked(builder->arena, s.x->type.dims, order));
  return pn_match(builder, pn_transpose(builder, matrix, pn_ints_inverse(builder->arena, order)));
}
