#include "passes/loops/trips.h"

enum {
  ROWS_THAT_FILL_A_MACHINE = 2048,
  LEAST_MATRIX = 1 << 12,  // Elements. A smaller one is multiplied inside a kernel.
  LEAST_PRODUCT = 1 << 20, // Multiplications over all trips.
  MOST_STACKED_ELEMENTS = 1 << 30,
  SPARE_SHARE_OF_MEMORY = 64,
  LONGEST_INDEX = 4, // Ops between the trip number and a position.
};

// Finds `index` as `offset + sign * trip`. Its sums may wrap around, since it has 32 bits or more.
static bool follows_trip(const pn_trips *trips, const pn_value *index, int *sign,
                         pn_int128 *offset) {
  const pn_value *trip = trips->body->parameters.at[trips->loop->operands.count];
  *sign = 1;
  *offset = 0;
  if (pn_dtypes[index->type.dtype].bits < 32) return false;
  for (int step = 0; step < LONGEST_INDEX && index->node; step++) {
    if (pn_defined_by(index, PN_OP_CONVERT)) return pn_operand(index, 0) == trip;
    bool subtracts = pn_defined_by(index, PN_OP_SUBTRACT);
    pn_int128 constant;
    if (!subtracts && !pn_defined_by(index, PN_OP_ADD)) return false;
    if (!pn_splat_integer(pn_operand(index, !subtracts), &constant)) return false;
    *offset += *sign * constant;
    *sign = subtracts ? -*sign : *sign;
    index = pn_operand(index, subtracts);
  }
  return index == trip;
}

// Whether `part`, at `starts`, is one layer of `whole`, and the next one on the next trip.
static bool find_track(const pn_trips *trips, const pn_value *whole, const pn_value *part,
                       pn_values starts, pn_track *track) {
  int along = -1;
  for (int d = 0; d < starts.count; d++) {
    if (pn_dim(part, d) == pn_dim(whole, d)) continue;
    if (along >= 0 || pn_dim(part, d) != 1) return false;
    along = d;
  }
  int sign;
  pn_int128 first;
  if (along < 0 || !follows_trip(trips, starts.at[along], &sign, &first)) return false;
  pn_int128 lowest = sign > 0 ? first : first - (trips->trips - 1);
  *track = (pn_track){along, (int64_t)lowest, sign < 0};
  return lowest >= 0 && lowest + trips->trips <= pn_min(pn_dim(whole, along), INT32_MAX);
}

bool pn_reads_track(const pn_trips *trips, const pn_node *node, pn_track *track) {
  return node->op == PN_OP_DYNAMIC_SLICE &&
         pn_dependence_of(trips, node->operands.at[0]) == PN_INVARIANT &&
         find_track(trips, node->operands.at[0], node->results.at[0],
                    pn_values_after(node->operands, 1), track);
}

static pn_output find_output(const pn_trips *trips, int position) {
  const pn_value *carry = trips->body->parameters.at[position];
  const pn_value *next = trips->body->results.at[position];
  if (!pn_defined_by(next, PN_OP_DYNAMIC_UPDATE_SLICE) || pn_operand(next, 0) != carry ||
      trips->uses[carry->id] != 1 || trips->uses[next->id] != 1) {
    return (pn_output){0};
  }
  pn_output output = {.slice = pn_operand(next, 1)};
  if (pn_defined_by(output.slice, PN_OP_RESHAPE)) output.stacked = pn_operand(output.slice, 0);
  pn_values starts = pn_values_after(next->node->operands, 2);
  bool covers = find_track(trips, carry, output.slice, starts, &output.track) &&
                pn_dim(carry, output.track.dimension) == trips->trips;
  return covers ? output : (pn_output){0};
}

static bool fits_a_stack(const pn_value *value) {
  return pn_rank(value) < PN_MAX_RANK / 2 && pn_element_count(value->type) <= MOST_STACKED_ELEMENTS;
}

bool pn_reserve_stack(pn_trips *trips, const pn_value *value) {
  const pn_value *source = pn_defined_by(value, PN_OP_RESHAPE) ? pn_operand(value, 0) : value;
  if (pn_dependence_of(trips, value) == PN_COPIED && pn_defined_by(source, PN_OP_DYNAMIC_SLICE)) {
    return true;
  }
  if (!fits_a_stack(value) || pn_byte_size(value->type) > trips->spare_bytes / trips->trips) {
    return false;
  }
  trips->spare_bytes -= pn_byte_size(value->type) * trips->trips;
  return true;
}

bool pn_is_worth_batching(const pn_trips *trips, int64_t rows, int64_t depth_by_columns) {
  return rows < ROWS_THAT_FILL_A_MACHINE && depth_by_columns >= LEAST_MATRIX &&
         depth_by_columns >= LEAST_PRODUCT / (rows * trips->trips);
}

int pn_batched_side(const pn_trips *trips, const pn_node *dot) {
  if (dot->op != PN_OP_DOT) return -1;
  int side = pn_dependence_of(trips, dot->operands.at[0]) == PN_INVARIANT;
  const pn_value *varying = dot->operands.at[side], *fixed = dot->operands.at[1 - side];
  if (pn_dependence_of(trips, varying) == PN_INVARIANT) return -1;
  if (pn_dependence_of(trips, fixed) != PN_INVARIANT) return -1;
  pn_factor factor = pn_factor_of(trips->arena, dot->operands, &dot->attributes.dot, side);
  int64_t matrix = pn_element_count(fixed->type) / pn_size_along(varying, factor.batch);
  return pn_is_worth_batching(trips, pn_size_along(varying, factor.free), matrix) ? side : -1;
}

static bool rearranges(pn_op op) {
  return op == PN_OP_BROADCAST || op == PN_OP_RESHAPE || op == PN_OP_TRANSPOSE ||
         op == PN_OP_SLICE || op == PN_OP_CONCATENATE;
}

// Whether the stack of a node's result follows from those of its operands.
static bool is_stackable(const pn_trips *trips, const pn_node *node) {
  if (!rearranges(node->op) && !pn_has_trait(node->op, PN_ELEMENTWISE) &&
      pn_batched_side(trips, node) < 0) {
    return false;
  }
  PN_EACH (operand, node->operands) {
    if (!fits_a_stack(*operand)) return false;
  }
  return fits_a_stack(node->results.at[0]);
}

const bool *pn_trailing_nodes(const pn_trips *trips) {
  const pn_graph *body = trips->body;
  bool *trailing = PN_NEW_ARRAY(trips->arena, bool, body->nodes.count);
  int *trailing_uses = PN_NEW_ARRAY(trips->arena, int, body->value_count);
  for (int i = 0; i < trips->loop->result_count; i++) {
    if (trips->outputs[i].slice) trailing_uses[trips->outputs[i].slice->id]++;
  }
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    const pn_node *node = body->nodes.at[i];
    if (!is_stackable(trips, node)) continue;
    trailing[i] = trailing_uses[node->results.at[0]->id] == trips->uses[node->results.at[0]->id];
    PN_EACH (operand, node->operands) trailing_uses[(*operand)->id] += trailing[i];
  }
  return trailing;
}

static pn_dependence classify(pn_trips *trips, const pn_node *node) {
  pn_dependence widest = PN_INVARIANT;
  PN_EACH (operand, node->operands) {
    widest = (pn_dependence)pn_max(widest, pn_dependence_of(trips, *operand));
  }
  // Other invariant ops were hoisted, or must stay.
  bool plain = pn_has_trait(node->op, PN_ELEMENTWISE | PN_REINDEXES) || rearranges(node->op) ||
               node->op == PN_OP_CONSTANT || node->op == PN_OP_IOTA;
  if (widest == PN_INVARIANT) return plain ? PN_INVARIANT : PN_CARRIED;
  if (pn_reads_track(trips, node, &(pn_track){0})) {
    return fits_a_stack(node->results.at[0]) ? PN_COPIED : PN_CARRIED;
  }
  if (widest == PN_CARRIED || !is_stackable(trips, node)) return PN_CARRIED;
  if (rearranges(node->op)) return widest;
  if (node->op != PN_OP_DOT) return (pn_dependence)pn_max(widest, PN_MAPPED);
  const pn_value *factor = node->operands.at[pn_batched_side(trips, node)];
  bool affordable = pn_reserve_stack(trips, factor) && pn_reserve_stack(trips, node->results.at[0]);
  return affordable ? PN_LIFTED : PN_CARRIED;
}

pn_trips *pn_study_trips(pn_builder *outer, const pn_node_spec *repeat) {
  pn_arena *arena = outer->arena;
  const pn_graph *body = repeat->regions.at[0];
  pn_trips *trips = PN_NEW(arena, pn_trips);
  *trips = (pn_trips){arena,
                      repeat,
                      body,
                      repeat->attributes.repeat.trips,
                      .uses = pn_count_uses(arena, body),
                      .dependence = PN_NEW_ARRAY(arena, pn_dependence, body->value_count),
                      .outputs = PN_NEW_ARRAY(arena, pn_output, repeat->result_count),
                      .spare_bytes = pn_target_of(outer)->memory_bytes / SPARE_SHARE_OF_MEMORY};
  for (int i = 0; i < repeat->result_count; i++) {
    trips->dependence[body->parameters.at[i]->id] = PN_CARRIED;
    trips->outputs[i] = find_output(trips, i);
  }
  trips->dependence[body->parameters.at[repeat->operands.count]->id] = PN_MAPPED;
  PN_EACH (node, body->nodes) {
    pn_dependence dependence = classify(trips, *node);
    PN_EACH (result, (*node)->results) trips->dependence[(*result)->id] = dependence;
    pn_track track;
    if (pn_reads_track(trips, *node, &track)) trips->falling = track.falling;
  }
  return trips;
}
