// Brings loops and branches into normal form: a loop carries only what changes, a counted loop is
// a repeat whose counters derive from its trip number, and a settled choice is no choice.
#include "passes/loops/draft.h"
#include "passes/ranges.h"

static pn_values finish_copy(pn_draft *draft) {
  return (pn_values){pn_draft_finish_copy(draft), draft->old->result_count};
}

static pn_values inline_region(pn_builder *builder, const pn_graph *region, pn_values arguments) {
  pn_fold_context *folding = pn_folding_of(builder);
  int depth = folding->depth;
  folding->depth = 0; // Regions nest only so deep, and theirs are not the calling rule's nodes.
  pn_values results = pn_values_kept(builder->arena, pn_inline(builder, region, arguments));
  folding->depth = depth;
  return results;
}

static pn_values take_known_branch(pn_builder *builder, const pn_node_spec *spec) {
  pn_int128 index, last = spec->regions.count - 1;
  if (!pn_splat_integer(spec->operands.at[0], &index) && last) return PN_NO_MATCH;
  const pn_graph *branch = spec->regions.at[index < 0 || index > last ? last : index];
  return inline_region(builder, branch, pn_region_operands(spec));
}

// The operand that every branch returns as result `i`, or NULL.
static pn_value *passed_through(const pn_node_spec *spec, int i) {
  int position = spec->regions.at[0]->results.at[i]->position;
  PN_EACH (branch, spec->regions) {
    const pn_value *result = (*branch)->results.at[i];
    if (result->node || result->position != position) return NULL;
  }
  return pn_region_operands(spec).at[position];
}

static pn_values bypass_branches(pn_builder *builder, const pn_node_spec *spec) {
  bool *dropped = PN_NEW_ARRAY(builder->arena, bool, spec->result_count), any = false;
  for (int i = 0; i < spec->result_count; i++) any |= dropped[i] = passed_through(spec, i);
  if (!any) return PN_NO_MATCH;
  pn_draft *draft = pn_draft_begin(builder, spec, dropped);
  pn_value **results = pn_draft_finish_copy(draft);
  for (int i = 0; i < spec->result_count; i++) {
    if (dropped[i]) results[i] = passed_through(spec, i);
  }
  return (pn_values){results, spec->result_count};
}

static bool never_changes(pn_builder *builder, const pn_node_spec *spec, int i) {
  pn_value *initial = spec->operands.at[i];
  const pn_value *next = spec->regions.at[spec->regions.count - 1]->results.at[i];
  if (pn_is_empty(initial)) return true;
  if (pn_fill_element(next)) return initial == pn_resplat(builder, next, next->type.dims);
  if (next->node || next->position == spec->operands.count) return false;
  bool fixed = next->position == i || next->position >= spec->result_count;
  return fixed && spec->operands.at[next->position] == initial;
}

static bool has_needless_invariant(pn_builder *builder, const pn_node_spec *spec) {
  pn_map seen = {0};
  pn_values invariants = pn_values_after(pn_region_operands(spec), pn_carry_count(spec));
  PN_EACH (invariant, invariants) {
    void **slot = pn_map_slot(builder->arena, &seen, invariant, sizeof(void *));
    if (*slot || pn_is_sunk(*invariant)) return true;
    *slot = *invariant;
  }
  return false;
}

// Carries that never change become invariants, equal invariants one, and constants move inside.
static pn_values settle_operands(pn_builder *builder, const pn_node_spec *spec) {
  bool *dropped = PN_NEW_ARRAY(builder->arena, bool, spec->result_count), any = false;
  for (int i = 0; i < pn_carry_count(spec); i++)
    any |= dropped[i] = never_changes(builder, spec, i);
  if (!any && !has_needless_invariant(builder, spec)) return PN_NO_MATCH;
  return finish_copy(pn_draft_begin(builder, spec, dropped));
}

// The constant that each trip adds to an integer carry; 0 if it does anything else.
static pn_int128 step_of(const pn_graph *body, int i) {
  const pn_value *carry = body->parameters.at[i];
  const pn_value *added = pn_other_operand(body->results.at[i], PN_OP_ADD, carry);
  pn_int128 step;
  if (!added || !pn_is_integer(carry->type.dtype) || !pn_splat_integer(added, &step)) return 0;
  pn_int128 count = (pn_int128)1 << pn_dtypes[carry->type.dtype].bits;
  return step >= count / 2 ? step - count : step;
}

// How many steps it takes for `counter direction limit` to fail, `distance` being limit - counter;
// -1 if that takes wrapping around.
static pn_int128 steps_until_false(int64_t direction, pn_int128 distance, pn_int128 step) {
  if (direction == PN_EQ) return !distance;
  if (direction == PN_NE) return distance % step ? -1 : distance / step;
  if (direction == PN_GT || direction == PN_GE) {
    distance = -distance;
    step = -step;
  }
  distance += direction == PN_LE || direction == PN_GE;
  if (distance <= 0) return 0;
  return step > 0 ? (distance + step - 1) / step : -1;
}

static int64_t count_trips(const pn_node_spec *spec) {
  const pn_value *goes_on = spec->regions.at[0]->results.at[0];
  if (spec->regions.at[0]->effectful) return -1;
  if (pn_is_filled_with(goes_on, 0)) return 0;
  if (!pn_defined_by(goes_on, PN_OP_COMPARE)) return -1;
  const pn_value *counter = pn_operand(goes_on, 0);
  if (counter->node || counter->position >= spec->result_count) return -1;
  pn_int128 first, limit, step = step_of(spec->regions.at[1], counter->position);
  if (!step || !pn_splat_integer(spec->operands.at[counter->position], &first) ||
      !pn_splat_integer(pn_operand(goes_on, 1), &limit)) {
    return -1;
  }
  pn_int128 trips =
      steps_until_false(goes_on->node->attributes.compare.direction, limit - first, step);
  if (trips < 0 || trips > INT32_MAX) return -1;
  pn_range last = {first + trips * step, first + trips * step};
  return pn_range_within(last, pn_dtype_range(counter->type.dtype)) ? (int64_t)trips : -1;
}

static pn_values count_while(pn_builder *builder, const pn_node_spec *spec) {
  int64_t trips = count_trips(spec);
  return trips < 0 ? PN_NO_MATCH : finish_copy(pn_draft_counted(builder, spec, trips));
}

static pn_values repeat_at_most_once(pn_builder *builder, const pn_node_spec *spec) {
  int64_t trips = spec->attributes.repeat.trips;
  if (trips > 1) return PN_NO_MATCH;
  pn_values initial = pn_values_part(spec->operands, 0, spec->result_count);
  if (!trips) return pn_values_kept(builder->arena, initial);
  pn_value *trip = pn_integer(builder, (pn_type){.dtype = PN_S32}, 0);
  return inline_region(builder, spec->regions.at[0],
                       pn_values_joined(builder->arena, spec->operands, PN_VALUES(trip)));
}

static pn_value *after_steps(pn_builder *builder, pn_value *initial, pn_value *trips,
                             pn_int128 step) {
  pn_value *steps = pn_convert(builder, trips, initial->type.dtype);
  pn_value *distance = pn_with_integer(builder, PN_OP_MULTIPLY, steps, step < 0 ? -step : step);
  return pn_binary(builder, step < 0 ? PN_OP_SUBTRACT : PN_OP_ADD, initial,
                   pn_broadcast_scalar(builder, distance, initial->type.dims));
}

static pn_values derive_counters(pn_builder *builder, const pn_node_spec *spec) {
  const pn_graph *body = spec->regions.at[0];
  bool *counts = PN_NEW_ARRAY(builder->arena, bool, spec->result_count), any = false;
  for (int i = 0; i < spec->result_count; i++) any |= counts[i] = step_of(body, i) != 0;
  if (!any) return PN_NO_MATCH;
  pn_draft *draft = pn_draft_begin(builder, spec, counts);
  pn_value **inside = draft->body->arguments;
  for (int i = 0; i < spec->result_count; i++) {
    if (!counts[i]) continue;
    inside[i] = after_steps(draft->body->builder, inside[i], draft->trip, step_of(body, i));
  }
  pn_value **results = pn_draft_finish_copy(draft);
  pn_value *trips = pn_integer(builder, draft->trip->type, spec->attributes.repeat.trips);
  for (int i = 0; i < spec->result_count; i++) {
    if (counts[i]) results[i] = after_steps(builder, results[i], trips, step_of(body, i));
  }
  return (pn_values){results, spec->result_count};
}

static const pn_rule rules[] = {
    {PN_OP_CASE, .values = take_known_branch}, {PN_OP_CASE, .values = settle_operands},
    {PN_OP_CASE, .values = bypass_branches},   {PN_OP_WHILE, .values = settle_operands},
    {PN_OP_WHILE, .values = count_while},      {PN_OP_REPEAT, .values = repeat_at_most_once},
    {PN_OP_REPEAT, .values = derive_counters}, {PN_OP_REPEAT, .values = settle_operands},
};
const pn_rules pn_control_rules = {rules, PN_COUNT_OF(rules)};
