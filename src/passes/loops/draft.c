#include "passes/loops/draft.h"

#include "passes/ranges.h"

bool pn_is_sunk(const pn_value *value) {
  return pn_is_empty(value) || pn_fill_element(value) || pn_defined_by(value, PN_OP_IOTA) ||
         pn_defined_by(value, PN_OP_BROADCAST);
}

static pn_value *import_parameter(pn_draft *draft, pn_draft_region *region, pn_value *outside) {
  pn_arena *arena = draft->outer->arena;
  const int *position = pn_map_get(&draft->imported, &outside, sizeof(void *));
  if (position) return region->invariants.at[*position];
  int *next = PN_COPY_ARRAY(arena, int, &draft->invariants.count, 1);
  *pn_map_slot(arena, &draft->imported, &outside, sizeof(void *)) = next;
  PN_PUSH(arena, &draft->invariants, outside);
  for (pn_draft_region *each = draft->regions; each <= draft->body; each++) {
    PN_PUSH(arena, &each->invariants, pn_add_parameter(each->builder, outside->type));
  }
  return region->invariants.at[*next];
}

pn_value *pn_draft_import(pn_draft *draft, pn_draft_region *region, pn_value *outside) {
  if (!pn_is_sunk(outside)) return import_parameter(draft, region, outside);
  pn_type type = outside->type;
  if (pn_is_empty(outside)) return pn_full(region->builder, type, 0);
  if (pn_fill_element(outside)) return pn_resplat(region->builder, outside, type.dims);
  const pn_node *node = outside->node;
  if (node->op == PN_OP_IOTA) return pn_iota(region->builder, type, node->attributes.dimension);
  pn_value *source = import_parameter(draft, region, node->operands.at[0]);
  return pn_broadcast(region->builder, source, type.dims, node->attributes.dimensions);
}

pn_value *pn_draft_add_carry(pn_draft *draft, pn_value *initial) {
  pn_value *carry = NULL;
  PN_PUSH(draft->outer->arena, &draft->initial, initial);
  for (pn_draft_region *each = draft->regions; each <= draft->body; each++) {
    carry = pn_add_parameter(each->builder, initial->type);
    PN_PUSH(draft->outer->arena, &each->carries, carry);
  }
  return carry;
}

static void bind_operand(pn_draft *draft, int position, pn_value *operand) {
  bool carried = position < pn_carry_count(draft->old) && !draft->dropped[position];
  if (carried) pn_draft_add_carry(draft, operand);
  for (pn_draft_region *each = draft->regions; each <= draft->body; each++) {
    each->arguments[position] =
        carried ? each->carries.at[each->carries.count - 1] : pn_draft_import(draft, each, operand);
  }
}

static pn_draft *start(pn_draft plan) {
  pn_arena *arena = plan.outer->arena;
  pn_draft *draft = PN_COPY_ARRAY(arena, pn_draft, &plan, 1);
  pn_values operands = pn_region_operands(draft->old);
  if (!draft->dropped) draft->dropped = PN_NEW_ARRAY(arena, bool, draft->old->result_count);
  draft->regions = PN_NEW_ARRAY(arena, pn_draft_region, draft->old_regions.count);
  draft->body = draft->regions + draft->old_regions.count - 1;
  for (pn_draft_region *each = draft->regions; each <= draft->body; each++) {
    each->builder = pn_region_builder(draft->outer);
    each->arguments = PN_NEW_ARRAY(arena, pn_value *, operands.count + 1);
  }
  for (int i = 0; i < operands.count; i++) {
    if (operands.at[i]) bind_operand(draft, i, operands.at[i]);
  }
  if (draft->op != PN_OP_REPEAT) return draft;
  pn_builder *body = draft->body->builder;
  draft->trip = pn_add_parameter(body, (pn_type){.dtype = PN_S32});
  draft->body->arguments[operands.count] = draft->trip;
  pn_range trips = {0, pn_max(draft->attributes.repeat.trips - 1, 0)};
  if (body->fold) pn_assume_range(body, draft->trip, trips);
  return draft;
}

pn_draft *pn_draft_begin(pn_builder *outer, const pn_node_spec *old, const bool *dropped) {
  return start(
      (pn_draft){outer, old, old->op, old->attributes, dropped, .old_regions = old->regions});
}

pn_draft *pn_draft_counted(pn_builder *outer, const pn_node_spec *old_while, int64_t trips) {
  return start((pn_draft){outer, old_while, PN_OP_REPEAT, .attributes.repeat.trips = trips,
                          .old_regions = {old_while->regions.at + 1, 1}});
}

pn_sweep pn_draft_sweep(const pn_draft *draft, int region) {
  const pn_graph *old = draft->old_regions.at[region];
  pn_values arguments = {draft->regions[region].arguments, old->parameters.count};
  return pn_sweep_begin(draft->regions[region].builder, old, arguments);
}

// Parameters were added as they were needed. This puts them in the order of the operands.
static void order_parameters(const pn_draft *draft, const pn_draft_region *region) {
  pn_values ordered = pn_values_joined(draft->outer->arena, PN_AS_VALUES(region->carries),
                                       PN_AS_VALUES(region->invariants));
  for (int i = 0; i < region->builder->parameters.count; i++) {
    pn_value *parameter = i < ordered.count ? ordered.at[i] : draft->trip;
    parameter->position = i;
    region->builder->parameters.at[i] = parameter;
  }
}

static const pn_graph *finish_region(const pn_draft *draft, const pn_draft_region *region) {
  pn_arena *arena = draft->outer->arena;
  order_parameters(draft, region);
  bool is_condition = draft->op == PN_OP_WHILE && region != draft->body;
  pn_value_list results = {0};
  for (int i = 0; i < region->results.count; i++) {
    if (is_condition || !draft->dropped[i]) PN_PUSH(arena, &results, region->results.at[i]);
  }
  PN_EACH (added, draft->added_results) PN_PUSH(arena, &results, *added);
  return pn_builder_finish(region->builder, PN_AS_VALUES(results));
}

pn_value **pn_draft_finish(pn_draft *draft) {
  pn_arena *arena = draft->outer->arena;
  const pn_node_spec *old = draft->old;
  PN_LIST(const pn_graph *) regions = {0};
  pn_values produced = {0};
  for (pn_draft_region *each = draft->regions; each <= draft->body; each++) {
    PN_PUSH(arena, &regions, finish_region(draft, each));
    produced = regions.at[regions.count - 1]->results;
  }
  PN_LIST(pn_type) types = {0};
  PN_EACH (result, produced) PN_PUSH(arena, &types, (*result)->type);
  pn_values leading =
      draft->op == PN_OP_CASE ? pn_values_part(old->operands, 0, 1) : PN_AS_VALUES(draft->initial);
  pn_values operands = pn_values_joined(arena, leading, PN_AS_VALUES(draft->invariants));
  pn_node_spec spec = {
      draft->op, operands, types.at, types.count, {regions.at, regions.count}, draft->attributes};
  pn_value *const *built = pn_build(draft->outer, &spec).at;

  int count = old->result_count + draft->added_results.count;
  pn_value **results = PN_NEW_ARRAY(arena, pn_value *, count);
  for (int i = 0; i < count; i++) {
    if (i >= old->result_count || !draft->dropped[i]) {
      results[i] = *built++;
    } else if (draft->op != PN_OP_CASE) {
      results[i] = old->operands.at[i];
    }
  }
  return results;
}

pn_value **pn_draft_finish_copy(pn_draft *draft) {
  for (int i = 0; i < draft->old_regions.count; i++) {
    pn_sweep sweep = pn_draft_sweep(draft, i);
    PN_EACH (node, sweep.graph->nodes) pn_sweep_copy(&sweep, *node);
    draft->regions[i].results = pn_sweep_values(&sweep, sweep.graph->results);
  }
  return pn_draft_finish(draft);
}
