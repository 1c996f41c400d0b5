// Splits a product in a repeat where only a part of it is needed for the next trip, so that the
// other part can leave the loop. A recurrent cell multiplies [input, state] by one matrix, and its
// gradient is one product sliced into the input's and the state's.
#include "passes/loops/loops.h"
#include "passes/loops/trips.h"

// The product of one part of a concatenated factor with the matching rows of the other factor.
static pn_value *partial_product(const pn_sweep *body, const pn_node *dot, int side, int64_t along,
                                 pn_value *part, int64_t start) {
  pn_builder *builder = body->builder;
  pn_values operands = pn_sweep_values(body, dot->operands);
  pn_factor factors[] = {pn_factor_of(builder->arena, operands, &dot->attributes.dot, 0),
                         pn_factor_of(builder->arena, operands, &dot->attributes.dot, 1)};
  pn_factor *other = &factors[1 - side];
  int64_t rows = other->contracting.at[pn_ints_find(factors[side].contracting, along)];
  factors[side].value = part;
  other->value = pn_slice_along(builder, other->value, rows, start, pn_dim(part, along));
  pn_dtype dtype = dot->results.at[0]->type.dtype;
  return pn_multiply_factors(builder, factors, dot->attributes.dot.precision,
                             pn_f32_if_narrow(dtype));
}

// How many parts at the start of a concatenation are all known before the loop, or all not.
static int leading_run(const pn_trips *trips, pn_values parts) {
  bool carried = pn_dependence_of(trips, parts.at[0]) == PN_CARRIED;
  int run = 1;
  while (run < parts.count && (pn_dependence_of(trips, parts.at[run]) == PN_CARRIED) == carried)
    run++;
  return run;
}

// The number of parts before the cut, if a dot contracts a concatenation of inputs and state whose
// inputs' share is worth lifting; else 0.
static int choose_cut(pn_trips *trips, const pn_node *dot) {
  int side = pn_batched_side(trips, dot);
  const pn_node *whole = side < 0 ? NULL : pn_defined_by(dot->operands.at[side], PN_OP_CONCATENATE);
  if (!whole) return 0;
  int64_t along = whole->attributes.dimension, known = 0;
  pn_factor factor = pn_factor_of(trips->arena, dot->operands, &dot->attributes.dot, side);
  if (pn_ints_find(factor.contracting, along) < 0) return 0;
  int cut = leading_run(trips, whole->operands);
  if (cut == whole->operands.count) return 0;
  if (cut + leading_run(trips, pn_values_after(whole->operands, cut)) < whole->operands.count)
    return 0;
  PN_EACH (part, whole->operands) {
    if (pn_dependence_of(trips, *part) != PN_CARRIED) known += pn_dim(*part, along);
  }
  int64_t matrix =
      pn_element_count(dot->operands.at[1 - side]->type) / pn_dim(factor.value, along) * known;
  bool pays = pn_is_worth_batching(trips, pn_size_along(factor.value, factor.free),
                                   matrix / pn_size_along(factor.value, factor.batch));
  return pays && pn_reserve_stack(trips, dot->results.at[0]) ? cut : 0;
}

static pn_value *split_sum(const pn_sweep *body, const pn_node *dot, int side, int cut) {
  pn_builder *builder = body->builder;
  const pn_node *whole = dot->operands.at[side]->node;
  int64_t along = whole->attributes.dimension;
  pn_values parts = pn_sweep_values(body, whole->operands);
  pn_value *head = pn_concatenate(builder, pn_values_part(parts, 0, cut), along);
  pn_value *tail = pn_concatenate(builder, pn_values_after(parts, cut), along);
  pn_value *first = partial_product(body, dot, side, along, head, 0);
  pn_value *second = partial_product(body, dot, side, along, tail, pn_dim(head, along));
  pn_value *sum = pn_binary(builder, PN_OP_ADD, first, second);
  return pn_convert(builder, sum, dot->results.at[0]->type.dtype);
}

// The result's dimensions that come from a dot's invariant factor.
static pn_ints column_dims(const pn_trips *trips, const pn_node *dot, int side) {
  const pn_dot *how = &dot->attributes.dot;
  int count = pn_factor_of(trips->arena, dot->operands, how, 1 - side).free.count;
  int first = side ? how->lhs_batch.count : pn_rank(dot->results.at[0]) - count;
  return pn_ints_range(trips->arena, first, first + count);
}

// The dot of which `slice` takes some columns, or NULL.
static const pn_node *sliced_product(const pn_trips *trips, const pn_node *slice) {
  const pn_node *dot = slice->op == PN_OP_SLICE ? slice->operands.at[0]->node : NULL;
  int side = dot ? pn_batched_side(trips, dot) : -1;
  if (side < 0) return NULL;
  uint64_t columns = pn_ints_mask(column_dims(trips, dot, side));
  pn_ints all = pn_ints_without(trips->arena, dot->results.at[0]->type.dims, columns);
  pn_ints taken = pn_ints_without(trips->arena, slice->results.at[0]->type.dims, columns);
  return pn_ints_equal(all, taken) && pn_ints_all(slice->attributes.slice.strides, 1) ? dot : NULL;
}

static pn_value *split_columns(const pn_trips *trips, const pn_sweep *body, const pn_node *slice) {
  const pn_node *dot = slice->operands.at[0]->node;
  const pn_value *result = slice->results.at[0];
  int side = pn_batched_side(trips, dot);
  pn_values operands = pn_sweep_values(body, dot->operands);
  pn_factor fixed = pn_factor_of(trips->arena, operands, &dot->attributes.dot, 1 - side);
  pn_ints columns = column_dims(trips, dot, side);
  for (int i = 0; i < columns.count; i++) {
    fixed.value = pn_slice_along(body->builder, fixed.value, fixed.free.at[i],
                                 slice->attributes.slice.starts.at[columns.at[i]],
                                 pn_dim(result, columns.at[i]));
  }
  return pn_dot_general(body->builder, side ? fixed.value : operands.at[0],
                        side ? operands.at[1] : fixed.value, &dot->attributes.dot,
                        result->type.dtype);
}

// By node: the dots that are used only through slices of their columns, which together are no
// larger, and of which all but one trail the loop.
static const bool *choose_sliced(const pn_trips *trips) {
  const pn_graph *body = trips->body;
  const bool *trailing = pn_trailing_nodes(trips);
  struct {
    int trailing, needed;
    int64_t elements;
  } *slices = pn_arena_alloc(trips->arena, body->nodes.count, sizeof *slices);
  bool *chosen = PN_NEW_ARRAY(trips->arena, bool, body->nodes.count);
  PN_EACH (node, body->nodes) {
    const pn_node *dot = sliced_product(trips, *node);
    if (!dot) continue;
    const pn_value *product = dot->results.at[0];
    slices[dot->id].trailing += trailing[(*node)->id];
    slices[dot->id].needed += !trailing[(*node)->id];
    slices[dot->id].elements += pn_element_count((*node)->results.at[0]->type);
    chosen[dot->id] = slices[dot->id].needed == 1 && slices[dot->id].trailing &&
                      slices[dot->id].trailing + 1 == trips->uses[product->id] &&
                      slices[dot->id].elements <= pn_element_count(product->type);
  }
  return chosen;
}

pn_values pn_split_products(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_trips *trips = pn_study_trips(sweep->builder, spec);
  const bool *sliced = choose_sliced(trips);
  int *cuts = PN_NEW_ARRAY(trips->arena, int, trips->body->nodes.count);
  bool any = false;
  PN_EACH (node, trips->body->nodes) {
    int id = (*node)->id;
    any |= sliced[id] || (cuts[id] = choose_cut(trips, *node));
  }
  if (!any) return PN_NO_MATCH;

  pn_draft *draft = pn_draft_begin(sweep->builder, spec, NULL);
  pn_sweep body = pn_draft_sweep(draft, 0);
  PN_EACH (each, trips->body->nodes) {
    const pn_node *node = *each, *dot = sliced_product(trips, node);
    pn_sweep_copy(&body, node);
    if (cuts[node->id]) {
      body.now[node->results.at[0]->id] =
          split_sum(&body, node, pn_batched_side(trips, node), cuts[node->id]);
    } else if (dot && sliced[dot->id]) {
      body.now[node->results.at[0]->id] = split_columns(trips, &body, node);
    }
  }
  draft->body->results = pn_sweep_values(&body, trips->body->results);
  return (pn_values){pn_draft_finish(draft), spec->result_count};
}
