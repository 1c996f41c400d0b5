// Walking the program: control flow, manual regions, and the parameters and results.
#include "partition/partition.h"

#include "ir/collectives.h"
#include "ir/verify.h"
#include "partition/frame.h"

static pn_spread home_spread(const pn_sharded_graph *scope, const pn_value *value) {
  return scope->homes[value->id]->spread;
}

// A value with one use goes straight from how it was made to how it is wanted. Any other goes home
// first, so that its users share the cost.
static void define(pn_frame *frame, const pn_value *value, pn_spread spread, pn_value *part) {
  PN_PUSH(frame->arena, &frame->versions[value->id], {spread, part});
  if (frame->uses[value->id] > 1) pn_fetch(frame, value, home_spread(frame->scope, value));
}

static pn_frame enter(const pn_frame *outer, const pn_sharded_graph *scope, pn_builder *builder) {
  pn_frame frame = *outer;
  frame.scope = scope;
  frame.builder = builder;
  frame.versions = PN_NEW_ARRAY(frame.arena, pn_versions, scope->graph->value_count);
  frame.totals = NULL;
  frame.uses = pn_count_uses(frame.arena, scope->graph);
  return frame;
}

static void divide_nodes(pn_frame *frame);

// The parameters are at home.
static const pn_graph *divide_graph(const pn_frame *outer, const pn_sharded_graph *scope,
                                    pn_spread *results, const bool *totals) {
  pn_frame frame = enter(outer, scope, pn_builder_create(outer->arena));
  const pn_graph *graph = scope->graph;
  frame.results = results;
  frame.totals = totals;
  PN_EACH (each, graph->parameters) {
    pn_spread spread = home_spread(scope, *each);
    define(&frame, *each, spread,
           pn_add_parameter(frame.builder, pn_local_type(frame.numbering, (*each)->type, spread)));
  }
  divide_nodes(&frame);
  pn_value **parts = PN_NEW_ARRAY(frame.arena, pn_value *, graph->results.count);
  for (int i = 0; i < graph->results.count; i++) {
    const pn_value *result = graph->results.at[i];
    if (result->node) frame.builder->location = result->node->location;
    parts[i] = pn_fetch(&frame, result, results[i]);
  }
  return pn_builder_finish(frame.builder, (pn_values){parts, graph->results.count});
}

// The carries that nothing in the loop reads, except to add to them.
static const bool *find_totals(pn_arena *arena, const pn_node *loop) {
  const pn_graph *condition = loop->regions.at[0], *body = loop->regions.at[1];
  const int *tests = pn_count_uses(arena, condition), *uses = pn_count_uses(arena, body);
  bool *totals = PN_NEW_ARRAY(arena, bool, body->parameters.count);
  for (int i = 0; i < body->results.count; i++) {
    const pn_value *carry = body->parameters.at[i], *next = body->results.at[i];
    const pn_node *add = pn_defined_by(next, PN_OP_ADD);
    totals[i] = add && (add->operands.at[0] == carry || add->operands.at[1] == carry) &&
                uses[carry->id] == 1 && uses[next->id] == 1 &&
                !tests[condition->parameters.at[i]->id];
  }
  return totals;
}

// A total of partial sums, such as a gradient over microbatches or time steps, is carried as a
// partial sum itself. It is then reduced once, after the loop.
static void leave_total_partial(pn_frame *frame, const pn_node *add) {
  for (int side = 0; side < 2; side++) {
    const pn_value *total = add->operands.at[side];
    if (total->node || !frame->totals[total->position]) continue;
    pn_spread *carried = &frame->results[total->position];
    if (carried->partial) return;
    carried->partial = pn_pending_sum(frame, add->operands.at[!side]) &
                       ~pn_clashing(frame->numbering, pn_splitting_digits(*carried));
    carried->reduction = PN_OP_ADD;
    frame->versions[total->id].at[0].spread = *carried;
  }
}

// While, case and barrier. What decides between branches is replicated, so all devices agree.
static void divide_carrier(pn_frame *frame, const pn_node *node) {
  pn_arena *arena = frame->arena;
  const pn_sharded_graph *regions = frame->scope->sites[node->id].regions;
  int is_case = node->op == PN_OP_CASE, count = node->results.count;
  pn_spread *spreads = PN_NEW_ARRAY(arena, pn_spread, count), decision = pn_replicated(arena, 0);
  pn_type *types = PN_NEW_ARRAY(arena, pn_type, count);
  for (int i = 0; i < count; i++) {
    spreads[i] = home_spread(frame->scope, node->results.at[i]);
    types[i] = pn_local_type(frame->numbering, node->results.at[i]->type, spreads[i]);
  }
  const pn_graph **graphs = PN_NEW_ARRAY(arena, const pn_graph *, node->regions.count);
  for (int r = 0; r < node->regions.count; r++) {
    bool is_condition = !is_case && r == 0, is_body = !is_case && r == 1;
    graphs[r] = divide_graph(frame, &regions[r], is_condition ? &decision : spreads,
                             is_body ? find_totals(arena, node) : NULL);
  }
  // The operands come last, since dividing a body may leave its carries partial.
  pn_value **operands = PN_NEW_ARRAY(arena, pn_value *, node->operands.count);
  if (is_case) operands[0] = pn_fetch(frame, node->operands.at[0], decision);
  for (int i = is_case; i < node->operands.count; i++) {
    bool is_carry = !is_case && i < count;
    pn_spread spread =
        is_carry ? spreads[i] : home_spread(regions, regions->graph->parameters.at[i - is_case]);
    operands[i] = pn_fetch(frame, node->operands.at[i], spread);
  }
  pn_node_spec spec = pn_spec_of(arena, node, (pn_values){operands, node->operands.count});
  spec.types = types;
  spec.regions.at = graphs;
  pn_values parts = pn_build(frame->builder, &spec);
  for (int i = 0; i < count; i++) define(frame, node->results.at[i], spreads[i], parts.at[i]);
}

static void divide_constraint(pn_frame *frame, const pn_node *node) {
  const pn_value *result = node->results.at[0];
  if (!frame->uses[result->id]) return;
  pn_spread spread = home_spread(frame->scope, result);
  define(frame, result, spread, pn_fetch(frame, node->operands.at[0], spread));
}

// The two spreads, outside and inside a manual region, under which a device has the same part.
static void cross(const pn_frame *inner, pn_border border, pn_spread sides[2]) {
  pn_split splits[PN_MOST_FACTORS];
  pn_project(inner->numbering, border.tiling, 0, border.home->spread, splits);
  for (int side = 0; side < 2; side++) {
    sides[side] = border.home->spread;
    sides[side].dims = PN_NEW_ARRAY(inner->arena, pn_split, sides[side].rank);
    pn_compose(inner->numbering, border.tiling, side, splits, sides[side]);
  }
  sides[1].partial &= ~inner->scope->manual;
}

static void divide_manual(pn_frame *frame, const pn_node *node) {
  const pn_site *site = &frame->scope->sites[node->id];
  const pn_graph *body = site->regions->graph;
  pn_frame inner = enter(frame, site->regions, frame->builder);
  inner.numbering = pn_numbering_without(frame->numbering, site->regions->manual);
  pn_spread sides[2];
  for (int i = 0; i < node->operands.count; i++) {
    cross(&inner, site->borders[i], sides);
    define(&inner, body->parameters.at[i], sides[1],
           pn_fetch(frame, node->operands.at[i], sides[0]));
  }
  divide_nodes(&inner);
  frame->builder->location = node->location;
  for (int i = 0; i < node->results.count; i++) {
    cross(&inner, site->borders[node->operands.count + i], sides);
    define(frame, node->results.at[i], sides[0], pn_fetch(&inner, body->results.at[i], sides[1]));
  }
}

static bool can_split(const pn_division *division, int operand, int d) {
  PN_EACH (term, division->factoring->terms[operand]) {
    if (term->dimension != d) continue;
    pn_factor_kind kind = division->factoring->factors.at[term->factor].kind;
    return kind != PN_WHOLE && kind != PN_SHIFTED;
  }
  return false;
}

// Tells the user of an operand that is gathered only because the op cannot work on its parts.
static void note_gathering(pn_frame *frame, const pn_division *division, int operand) {
  const pn_node *node = division->node;
  const pn_home *home = frame->scope->homes[node->operands.at[operand]->id];
  for (int d = 0; home && d < home->spread.rank; d++) {
    pn_digit_set digits = pn_digits_in(home->spread.dims[d]);
    if (!digits || can_split(division, operand, d)) continue;
    if (digits & pn_splitting_digits(pn_spread_under(frame, division, operand))) continue;
    pn_gathering found = {
        node->location,
        node->op == PN_OP_CUSTOM_CALL ? node->attributes.custom_call.target : pn_ops[node->op].name,
        home->type, d};
    PN_PUSH(frame->arena, &frame->module->gatherings, found);
    return;
  }
}

static void divide_op(pn_frame *frame, const pn_node *node) {
  if (node->results.count == 1 && pn_is_lazy(frame, node->results.at[0])) return;
  if (frame->totals && node->op == PN_OP_ADD) leave_total_partial(frame, node);
  pn_division division = pn_choose_division(frame, node);
  pn_digit_set copies = pn_grid_of(frame->numbering, frame->scope->manual);
  bool is_shared_call = copies && (node->op == PN_OP_SEND || node->op == PN_OP_RECV);
  for (int i = 0; i < node->operands.count; i++) note_gathering(frame, &division, i);
  pn_values parts =
      is_shared_call ? pn_transfer_once(frame, node, copies) : pn_build_divided(frame, &division);
  for (int i = 0; i < parts.count; i++) {
    define(frame, node->results.at[i], pn_spread_under(frame, &division, node->operands.count + i),
           parts.at[i]);
  }
}

static void divide_nodes(pn_frame *frame) {
  PN_EACH (each, frame->scope->graph->nodes) {
    const pn_node *node = *each;
    frame->builder->location = node->location;
    switch (node->op) {
    case PN_OP_WHILE:
    case PN_OP_CASE:
    case PN_OP_BARRIER: divide_carrier(frame, node); break;
    case PN_OP_MANUAL: divide_manual(frame, node); break;
    case PN_OP_SHARDING: divide_constraint(frame, node); break;
    default: divide_op(frame, node);
    }
  }
}

static pn_sharding sharding_of(const pn_numbering *numbering, pn_spread spread) {
  if (!pn_splitting_digits(spread) && !spread.partial) return (pn_sharding){0};
  int64_t *tiles = PN_NEW_ARRAY(numbering->arena, int64_t, spread.rank);
  pn_split all = {0}, partial = pn_split_of_set(spread.partial);
  for (int d = 0; d < spread.rank; d++) {
    tiles[d] = pn_part_count(numbering, spread.dims[d]);
    all = pn_splits_joined(all, spread.dims[d]);
  }
  return (pn_sharding){{tiles, spread.rank},
                       pn_part_count(numbering, partial),
                       pn_groups_of(numbering, pn_splits_joined(all, partial)),
                       pn_reduction_of(spread.partial ? spread.reduction : PN_OP_ADD)};
}

// A result can take a donated parameter's memory only if their parts still have one size.
static void describe_ports(const pn_numbering *numbering, const pn_propagation *found,
                           pn_module *module) {
  pn_arena *arena = numbering->arena;
  const pn_graph *main = module->main;
  int count = main->parameters.count;
  pn_sharding *shardings = PN_NEW_ARRAY(arena, pn_sharding, count + main->results.count);
  pn_parameter_info *infos = PN_COPY_ARRAY(arena, pn_parameter_info, module->parameters, count);
  for (int i = 0; i < count; i++) {
    shardings[i] =
        sharding_of(numbering, home_spread(&found->main, found->main.graph->parameters.at[i]));
    int *alias = &infos[i].aliased_result;
    if (*alias >= 0 && pn_byte_size(main->results.at[*alias]->type) !=
                           pn_byte_size(main->parameters.at[i]->type)) {
      *alias = -1;
    }
  }
  for (int i = 0; i < main->results.count; i++) {
    shardings[count + i] = sharding_of(numbering, found->results[i]);
  }
  module->parameters = infos;
  module->parameter_shardings = shardings;
  module->result_shardings = shardings + count;
}

const pn_module *pn_partition(pn_arena *arena, const pn_module *module) {
  const pn_numbering *numbering = pn_number_devices(arena, module);
  pn_propagation found = pn_propagate(numbering, module);
  pn_module *local = PN_COPY_ARRAY(arena, pn_module, module, 1);
  pn_frame outside = {arena, numbering, module->annotations, .module = local};
  local->annotations = NULL;
  local->main = divide_graph(&outside, &found.main, found.results, NULL);
  pn_verify(arena, local->main);
  describe_ports(numbering, &found, local);
  return local;
}
