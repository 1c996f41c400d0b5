// Products next to many lookups in a small table, as on the edges of a graph or after an embedding.
//
// A lookup of rows is a product with a matrix L of zeros and ones, and a scatter of sums one with
// its transpose. So these rules only regroup a chain of products:
//
//   (L T) W = L (T W)        (L T)' Y = T' (L' Y)        L' (Y W) = (L' Y) W
//
// Rows that no index names are masked, so that a NaN or infinity among them still reaches nothing.
#include "ir/shapes.h"
#include "passes/simplify/indexing.h"
#include "passes/simplify/simplify.h"

// Sums of rows are atomic, which in a smaller array would collide too often.
enum { LEAST_LOOKUPS_PER_ROW = 4, LEAST_LOOKUPS = 1024, LEAST_SUMMED_ELEMENTS = 1 << 20 };

// Whether a gather or scatter moves whole rows of a matrix, several times each.
static bool moves_rows(const pn_indexing *how, const pn_value *table, const pn_value *indices,
                       const pn_value *rows) {
  int last = pn_rank(rows) - 1;
  int64_t lookups = pn_element_count(indices->type);
  return pn_rank(table) == 2 && indices->type.dtype == PN_S32 && pn_dim(table, 0) < INT32_MAX - 2 &&
         pn_ints_equal(how->window_dims, PN_INTS(last)) &&
         pn_ints_equal(how->collapsed_dims, PN_INTS(0)) &&
         pn_ints_equal(how->start_dims, PN_INTS(0)) && pn_dim(rows, last) == pn_dim(table, 1) &&
         lookups >= LEAST_LOOKUPS && lookups >= LEAST_LOOKUPS_PER_ROW * pn_dim(table, 0);
}

// The lookups that lie side by side in `x`; none if it holds anything else.
static pn_values lookups_in(pn_arena *arena, pn_value *x) {
  const pn_node *joined = pn_defined_by(x, PN_OP_CONCATENATE);
  bool side_by_side = joined && joined->attributes.dimension == pn_rank(x) - 1;
  pn_values parts = side_by_side ? joined->operands : pn_values_kept(arena, PN_VALUES(x));
  PN_EACH (part, parts) {
    const pn_node *gather = pn_defined_by(*part, PN_OP_GATHER);
    if (!gather || !moves_rows(&gather->attributes.indexing, gather->operands.at[0],
                               gather->operands.at[1], *part))
      return PN_NO_MATCH;
  }
  return parts;
}

static pn_value *row_numbers(pn_builder *builder, pn_value *indices, const pn_value *rows) {
  return pn_reshape(builder, indices, pn_ints_part(rows->type.dims, 0, pn_rank(rows) - 1));
}

// With a further row at each end for the indices that lie outside, which a gather clamps and a
// scatter drops. The two rules for a gradient then share one scatter.
static pn_value *sum_rows(pn_builder *builder, pn_value *indices, pn_value *rows, int64_t count) {
  pn_arena *arena = builder->arena;
  pn_value *numbers =
      pn_with_integer(builder, PN_OP_MAXIMUM, row_numbers(builder, indices, rows), -1);
  numbers = pn_with_integer(builder, PN_OP_ADD,
                            pn_with_integer(builder, PN_OP_MINIMUM, numbers, count), 1);
  pn_type type = {rows->type.dtype, PN_INTS(count + 2, pn_dim(rows, pn_rank(numbers)))};
  pn_node_spec spec = {PN_OP_SCATTER, PN_VALUES(pn_full(builder, type, 0), numbers, rows), &type, 1,
                       .attributes.indexing = pn_row_indexing(arena, pn_rank(numbers))};
  return pn_build_with_region(builder, spec, pn_op_region(arena, PN_OP_ADD, type.dtype)).at[0];
}

// Which rows of such sums an index names, as a matrix of `width` columns.
static pn_value *named_rows(pn_builder *builder, pn_value *indices, int64_t count, int64_t width) {
  pn_type ones = {PN_F32, PN_INTS(pn_element_count(indices->type), 1)};
  pn_value *tally = pn_reshape(
      builder, sum_rows(builder, indices, pn_full(builder, ones, 1), count), PN_INTS(count + 2));
  pn_value *named = pn_compare(builder, PN_GT, tally, pn_full(builder, tally->type, 0));
  return pn_broadcast(builder, named, PN_INTS(count + 2, width), PN_INTS(0));
}

static pn_value *multiply(pn_builder *builder, const pn_node_spec *dot, pn_value *a,
                          int64_t a_depth, pn_value *b, int64_t b_depth) {
  pn_dot how = {.lhs_contracting = PN_INTS(a_depth),
                .rhs_contracting = PN_INTS(b_depth),
                .precision = dot->attributes.dot.precision};
  return pn_dot_general(builder, a, b, &how, dot->types[0].dtype);
}

static bool is_wide_float(const pn_value *value, pn_dtype result) {
  return value->type.dtype == result && (result == PN_F32 || result == PN_F64);
}

// (L T) W
static pn_value *look_up_products(pn_builder *builder, const pn_node_spec *dot, pn_values parts,
                                  pn_factor weights) {
  if (parts.count > 1 && !is_wide_float(weights.value, dot->types[0].dtype)) return NULL;
  pn_value *total = NULL;
  int64_t first = 0, depth = weights.contracting.at[0];
  PN_EACH (part, parts) {
    pn_value *table = pn_operand(*part, 0);
    pn_value *own = pn_slice_along(builder, weights.value, depth, first, pn_dim(table, 1));
    pn_value *term = pn_gather_rows(builder, multiply(builder, dot, table, 1, own, depth),
                                    row_numbers(builder, pn_operand(*part, 1), *part));
    total = total ? pn_binary(builder, PN_OP_ADD, total, term) : term;
    first += pn_dim(table, 1);
  }
  return total;
}

// (L T)' Y
static pn_value *multiply_sums(pn_builder *builder, const pn_node_spec *dot, pn_values parts,
                               pn_value *y) {
  if (!is_wide_float(y, dot->types[0].dtype)) return NULL;
  PN_EACH (part, parts) {
    if (pn_dim(pn_operand(*part, 0), 0) * pn_dim(y, pn_rank(y) - 1) < LEAST_SUMMED_ELEMENTS)
      return NULL;
  }
  pn_value_list products = {0};
  PN_EACH (part, parts) {
    pn_value *table = pn_operand(*part, 0), *indices = pn_operand(*part, 1);
    int64_t count = pn_dim(table, 0);
    pn_value *numbers = pn_iota(builder, (pn_type){PN_S32, PN_INTS(count + 2)}, 0);
    table = pn_gather_rows(builder, table, pn_with_integer(builder, PN_OP_SUBTRACT, numbers, 1));
    table = pn_select(builder, named_rows(builder, indices, count, pn_dim(table, 1)), table,
                      pn_full(builder, table->type, 0));
    PN_PUSH(builder->arena, &products,
            multiply(builder, dot, table, 0, sum_rows(builder, indices, y, count), 0));
  }
  return pn_concatenate(builder, PN_AS_VALUES(products), 0);
}

pn_values pn_multiply_table(const pn_sweep *sweep, const pn_node_spec *dot) {
  pn_builder *builder = sweep->builder;
  pn_arena *arena = builder->arena;
  for (int side = 0; side < 2 && !dot->attributes.dot.lhs_batch.count; side++) {
    pn_factor rows = pn_factor_of(arena, dot->operands, &dot->attributes.dot, side);
    pn_factor other = pn_factor_of(arena, dot->operands, &dot->attributes.dot, !side);
    pn_values parts = lookups_in(arena, rows.value);
    if (!parts.count || other.free.count != 1) continue;
    int last = pn_rank(rows.value) - 1;
    pn_ints lookups = pn_ints_range(arena, 0, last);
    pn_value *result = NULL;
    if (!side && pn_ints_equal(rows.contracting, PN_INTS(last))) {
      result = look_up_products(builder, dot, parts, other);
    } else if (pn_ints_equal(rows.contracting, lookups) &&
               pn_ints_equal(other.contracting, lookups)) {
      result = multiply_sums(builder, dot, parts, other.value);
      if (result && side) result = pn_transpose(builder, result, PN_INTS(1, 0));
    }
    if (result) return pn_match(builder, result);
  }
  return PN_NO_MATCH;
}

// L' (Y W), where the scatter may take only some of the product's columns.
pn_values pn_sum_before_multiplying(const pn_sweep *sweep, const pn_node_spec *scatter) {
  pn_builder *builder = sweep->builder;
  if (scatter->result_count != 1 || pn_region_op(scatter->regions.at[0]) != PN_OP_ADD)
    return PN_NO_MATCH;
  pn_value *x = scatter->operands.at[0], *indices = scatter->operands.at[1],
           *updates = scatter->operands.at[2];
  const pn_node *slice = pn_defined_by(updates, PN_OP_SLICE);
  const pn_node *dot = pn_defined_by(slice ? slice->operands.at[0] : updates, PN_OP_DOT);
  if (!dot || sweep->uses[sweep->node->operands.at[2]->id] > 1 ||
      !moves_rows(&scatter->attributes.indexing, x, indices, updates))
    return PN_NO_MATCH;
  const pn_dot *how = &dot->attributes.dot;
  pn_value *y = dot->operands.at[0], *weights = dot->operands.at[1];
  int last = pn_rank(updates) - 1;
  int64_t count = pn_dim(x, 0), width = pn_dim(x, 1);
  if (how->lhs_batch.count || !pn_ints_equal(how->lhs_contracting, PN_INTS(last)) ||
      pn_rank(y) != last + 1 || pn_rank(weights) != 2 ||
      !pn_ints_equal(pn_ints_part(y->type.dims, 0, last),
                     pn_ints_part(updates->type.dims, 0, last)) ||
      (slice && !pn_ints_all(slice->attributes.slice.strides, 1)) ||
      !is_wide_float(y, x->type.dtype) || count * pn_dim(y, last) < LEAST_SUMMED_ELEMENTS ||
      pn_dim(y, last) > 2 * width) {
    return PN_NO_MATCH;
  }
  int64_t depth = how->rhs_contracting.at[0];
  if (slice)
    weights =
        pn_slice_along(builder, weights, 1 - depth, slice->attributes.slice.starts.at[last], width);
  pn_node_spec product = pn_spec_of(builder->arena, dot, dot->operands);
  pn_value *sums = pn_slice_along(builder, sum_rows(builder, indices, y, count), 0, 1, count);
  pn_value *named =
      pn_slice_along(builder, named_rows(builder, indices, count, width), 0, 1, count);
  pn_value *total =
      pn_binary(builder, PN_OP_ADD, x, multiply(builder, &product, sums, 1, weights, depth));
  return pn_match(builder, pn_select(builder, named, total, x));
}
