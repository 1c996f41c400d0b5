// Moves products from a repeat to after it, where each becomes one large product of stacks: those
// that only lead to outputs, and those that are only summed over the trips, as a scan's weight
// gradients are. The loop records the operands instead.
#include "passes/loops/loops.h"
#include "passes/loops/stacks.h"

// A sum of products or of elements that each trip adds to a carry.
typedef struct {
  int carry;
  const pn_value *addend; // What is added: the sum, after reshapes, transposes and conversions.
  const pn_value *sum;
  pn_factor factors[2]; // A sum of elements has only the first.
  int64_t precision;
} term;

typedef struct {
  pn_trips *trips;
  bool *deferred; // By node.
  bool *omitted;  // By value: the addends that the loop no longer adds.
  bool *recorded; // By value: those that the loop must stack.
  int *output_of; // By value: 1 + a carry that stacks it already, or 0.
  PN_LIST(term) terms;
} deferral;

enum { LONGEST_WRAPPING = 8 };

static bool is_stacked(const deferral *self, const pn_value *value) {
  return self->recorded[value->id] || self->output_of[value->id];
}

// Sets aside memory for the stacks of all the values, or of none.
static bool reserve_all(const deferral *self, pn_values values) {
  int64_t spare_bytes = self->trips->spare_bytes;
  PN_EACH (value, values) {
    if (is_stacked(self, *value) || pn_reserve_stack(self->trips, *value)) continue;
    self->trips->spare_bytes = spare_bytes;
    return false;
  }
  return true;
}

static bool is_deferred(const deferral *self, const pn_value *value) {
  return value->node && self->deferred[value->node->id];
}

static void require_stack(const deferral *self, const pn_value *value) {
  if (is_deferred(self, value) || is_stacked(self, value)) return;
  self->recorded[value->id] = pn_dependence_of(self->trips, value) > PN_COPIED;
}

// Defers each trailing dot with all that follows it, if there is memory for their stacks.
static void choose_output_products(deferral *self) {
  const pn_trips *trips = self->trips;
  const bool *trailing = pn_trailing_nodes(trips);
  pn_value_list stored = {0};
  PN_EACH (each, trips->body->nodes) {
    const pn_node *node = *each;
    bool follows = node->op == PN_OP_DOT;
    PN_EACH (operand, node->operands) follows |= is_deferred(self, *operand);
    if (!follows || !trailing[node->id]) continue;
    self->deferred[node->id] = true;
    if (node->op == PN_OP_DOT) PN_PUSH(trips->arena, &stored, node->results.at[0]);
    PN_EACH (operand, node->operands) {
      bool varies = pn_dependence_of(trips, *operand) != PN_INVARIANT;
      if (varies && (node->op == PN_OP_DOT || !is_deferred(self, *operand))) {
        PN_PUSH(trips->arena, &stored, *operand);
      }
    }
  }
  if (reserve_all(self, PN_AS_VALUES(stored))) {
    PN_EACH (value, stored) require_stack(self, *value);
  } else {
    self->deferred = PN_NEW_ARRAY(trips->arena, bool, trips->body->nodes.count);
  }
}

// Rounding to under 16 bits is a quantisation, which the program means.
static bool may_widen(const pn_value *value) {
  return pn_is_float(value->type.dtype) && pn_dtypes[value->type.dtype].bits >= 16;
}

// A conversion is dropped, as if the sum were made in a wider type.
static bool wraps_a_sum(const pn_value *value) {
  if (pn_defined_by(value, PN_OP_CONVERT)) return may_widen(pn_operand(value, 0));
  return pn_defined_by(value, PN_OP_RESHAPE) || pn_defined_by(value, PN_OP_TRANSPOSE);
}

// Simplification made an outer product into a multiplication of two broadcasts.
static bool find_outer_product(pn_arena *arena, term *found) {
  const pn_value *product = found->sum;
  if (!pn_defined_by(product, PN_OP_MULTIPLY)) return false;
  PN_EACH (operand, product->node->operands) {
    if (!pn_defined_by(*operand, PN_OP_BROADCAST) || !pn_rank(pn_operand(*operand, 0)))
      return false;
  }
  int first = pn_operand(product, 1)->node->attributes.dimensions.at[0] == 0;
  pn_ints places = {0};
  for (int side = 0; side < 2; side++) {
    const pn_node *broadcast = pn_operand(product, side ^ first)->node;
    pn_value *x = broadcast->operands.at[0];
    found->factors[side] = (pn_factor){x, .free = pn_ints_range(arena, 0, pn_rank(x))};
    places = pn_ints_joined(arena, places, broadcast->attributes.dimensions);
  }
  found->precision = PN_PRECISION_HIGHEST;
  return pn_ints_equal(places, pn_ints_range(arena, 0, pn_rank(product)));
}

static bool choose_product(deferral *self, term *found) {
  pn_arena *arena = self->trips->arena;
  const pn_node *dot = pn_defined_by(found->sum, PN_OP_DOT);
  if (!dot && !find_outer_product(arena, found)) return false;
  for (int side = 0; dot && side < 2; side++) {
    found->factors[side] = pn_factor_of(arena, dot->operands, &dot->attributes.dot, side);
    found->precision = dot->attributes.dot.precision;
  }
  pn_factor lhs = found->factors[0];
  int64_t matrix = pn_element_count(found->sum->type) / pn_size_along(lhs.value, lhs.batch);
  pn_values factors = PN_VALUES(lhs.value, found->factors[1].value);
  if (!pn_is_worth_batching(self->trips, pn_size_along(lhs.value, lhs.contracting), matrix) ||
      !reserve_all(self, factors)) {
    return false;
  }
  PN_EACH (factor, factors) require_stack(self, *factor);
  return true;
}

// A bias gradient sums what the weight gradient has had recorded.
static bool choose_reduction(deferral *self, term *found) {
  const pn_node *reduce = pn_defined_by(found->sum, PN_OP_REDUCE);
  if (!pn_reduces_with(reduce, PN_OP_ADD, 0)) return false;
  pn_value *x = reduce->operands.at[0];
  if (pn_defined_by(x, PN_OP_CONVERT) &&
      pn_dtype_holds(x->type.dtype, pn_operand(x, 0)->type.dtype)) {
    x = pn_operand(x, 0);
  }
  found->factors[0] = (pn_factor){x, .contracting = reduce->attributes.dimensions};
  return is_stacked(self, x);
}

static void choose_term(deferral *self, int carry, const pn_value *addend,
                        bool (*choose)(deferral *, term *)) {
  const pn_value *sum = addend;
  for (int i = 0; i < LONGEST_WRAPPING && self->trips->uses[sum->id] == 1 && wraps_a_sum(sum);
       i++) {
    sum = pn_operand(sum, 0);
  }
  term found = {carry, addend, .sum = sum};
  if (self->trips->uses[sum->id] != 1 || !choose(self, &found)) return;
  self->omitted[addend->id] = true;
  PN_PUSH(self->trips->arena, &self->terms, found);
}

// The other addends, if a carry's only use is to be added to them for its next value.
static pn_values addends_of(const pn_trips *trips, int position) {
  const pn_value *carry = trips->body->parameters.at[position];
  pn_value_list pending = {0}, addends = {0};
  PN_PUSH(trips->arena, &pending, trips->body->results.at[position]);
  bool accumulates = false;
  while (pending.count) {
    pn_value *value = pending.at[--pending.count];
    if (trips->uses[value->id] != 1) continue;
    if (pn_defined_by(value, PN_OP_ADD)) {
      PN_EACH (operand, value->node->operands) PN_PUSH(trips->arena, &pending, *operand);
    } else if (value == carry) {
      accumulates = true;
    } else {
      PN_PUSH(trips->arena, &addends, value);
    }
  }
  return accumulates && may_widen(carry) ? PN_AS_VALUES(addends) : (pn_values){0};
}

static void choose_terms(deferral *self, bool (*choose)(deferral *, term *)) {
  for (int i = 0; i < self->trips->loop->result_count; i++) {
    pn_values addends = addends_of(self->trips, i);
    PN_EACH (addend, addends) choose_term(self, i, *addend, choose);
  }
}

static pn_value *rewrap(pn_builder *builder, const pn_value *old, const term *found,
                        pn_value *sum) {
  if (old == found->sum) return sum;
  sum = rewrap(builder, pn_operand(old, 0), found, sum);
  if (old->node->op == PN_OP_CONVERT) return sum;
  return pn_build_one(builder, old->node->op, PN_VALUES(sum),
                      (pn_type){sum->type.dtype, old->type.dims}, old->node->attributes);
}

static pn_factor contracted_over_trips(const pn_stacker *stacker, pn_factor factor) {
  factor = pn_stacked_factor(stacker, factor);
  factor.contracting = pn_ints_joined(stacker->trips->arena, PN_INTS(0), factor.contracting);
  return factor;
}

static pn_value *sum_over_trips(const pn_stacker *stacker, const term *found, pn_dtype dtype) {
  pn_builder *builder = stacker->invariants.builder;
  pn_factor first = contracted_over_trips(stacker, found->factors[0]);
  if (!found->factors[1].value) {
    return pn_reduce_with(builder, PN_OP_ADD, pn_convert(builder, first.value, dtype),
                          first.contracting);
  }
  pn_factor factors[] = {first, contracted_over_trips(stacker, found->factors[1])};
  return pn_multiply_factors(builder, factors, found->precision, dtype);
}

// `total` plus the term's sum over all trips, rounded once.
static pn_value *add_term(const pn_stacker *stacker, pn_value *total, const term *found) {
  pn_builder *builder = stacker->invariants.builder;
  pn_dtype dtype = total->type.dtype;
  pn_dtype wide = dtype == PN_F64 || found->sum->type.dtype == PN_F64 ? PN_F64 : PN_F32;
  builder->location = found->sum->node->location;
  pn_value *sum = rewrap(builder, found->addend, found, sum_over_trips(stacker, found, wide));
  return pn_convert(builder, pn_binary(builder, PN_OP_ADD, pn_convert(builder, total, wide), sum),
                    dtype);
}

static void record(const deferral *self, pn_draft *draft, pn_value *value) {
  pn_arena *arena = self->trips->arena;
  pn_builder *builder = draft->body->builder;
  pn_type type = {value->type.dtype, pn_stacked_dims(arena, self->trips->trips, value)};
  pn_value *stack = pn_draft_add_carry(draft, pn_undefined(draft->outer, type));
  pn_value *place = pn_place_in_stack(self->trips, draft);
  value = pn_reshape(builder, value, pn_stacked_dims(arena, 1, value));
  PN_PUSH(arena, &draft->added_results, pn_paste_at(builder, stack, value, 0, place));
}

// Builds the loop without the deferred work, and gives the stacker what it records.
static pn_value **build_loop(const deferral *self, const pn_stacker *stacker, const bool *dropped) {
  const pn_trips *trips = self->trips;
  pn_draft *draft = pn_draft_begin(stacker->invariants.builder, trips->loop, dropped);
  pn_sweep body = pn_draft_sweep(draft, 0);
  PN_EACH (node, trips->body->nodes) {
    pn_sweep_copy(&body, *node);
    PN_EACH (result, (*node)->results) {
      // Adding -0 changes nothing, and folds away.
      if (self->omitted[(*result)->id])
        body.now[(*result)->id] = pn_full(body.builder, (*result)->type, -0.0);
    }
  }
  draft->body->results = pn_sweep_values(&body, trips->body->results);
  for (int id = 0; id < trips->body->value_count; id++) {
    if (self->recorded[id]) record(self, draft, body.now[id]);
  }
  pn_value **results = pn_draft_finish(draft);
  for (int id = 0, added = trips->loop->result_count; id < trips->body->value_count; id++) {
    int output = self->output_of[id] - 1;
    if (self->recorded[id]) stacker->stacks[id] = results[added++];
    if (output < 0 || dropped[output]) continue;
    stacker->stacks[id] =
        pn_output_to_stack(stacker, results[output], output, body.now[id]->type.dims);
  }
  return results;
}

static deferral choose_deferred(pn_trips *trips) {
  pn_arena *arena = trips->arena;
  int values = trips->body->value_count;
  deferral self = {trips, PN_NEW_ARRAY(arena, bool, trips->body->nodes.count),
                   PN_NEW_ARRAY(arena, bool, values), PN_NEW_ARRAY(arena, bool, values),
                   .output_of = PN_NEW_ARRAY(arena, int, values)};
  for (int i = 0; i < trips->loop->result_count; i++) {
    if (trips->outputs[i].stacked) self.output_of[trips->outputs[i].stacked->id] = i + 1;
  }
  choose_output_products(&self);
  choose_terms(&self, choose_product);
  choose_terms(&self, choose_reduction);
  return self;
}

pn_values pn_defer_products(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_trips *trips = pn_study_trips(sweep->builder, spec);
  deferral self = choose_deferred(trips);
  bool *dropped = PN_NEW_ARRAY(trips->arena, bool, spec->result_count), any = self.terms.count;
  for (int i = 0; i < spec->result_count; i++) {
    any |= dropped[i] = trips->outputs[i].slice && is_deferred(&self, trips->outputs[i].slice);
  }
  if (!any) return PN_NO_MATCH;

  pn_stacker stacker = pn_stack_up_to(sweep->builder, trips, PN_COPIED);
  pn_value **results = build_loop(&self, &stacker, dropped);
  PN_EACH (node, trips->body->nodes) {
    if (self.deferred[(*node)->id]) pn_stack_node(&stacker, *node);
  }
  for (int i = 0; i < spec->result_count; i++) {
    if (!dropped[i]) continue;
    results[i] = pn_stack_to_output(&stacker, pn_stack_of(&stacker, trips->outputs[i].slice), i);
  }
  PN_EACH (found, self.terms)
    results[found->carry] = add_term(&stacker, results[found->carry], found);
  return (pn_values){results, spec->result_count};
}
