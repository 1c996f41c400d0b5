// Computes before a loop what is the same on every trip.
//
// What moves out is stored, and read back on each trip. So an array stays inside if a kernel can
// cheaply compute it on the way from less data than it holds.
#include "passes/loops/draft.h"
#include "passes/loops/loops.h"

// The length of a chain of cheap ops from which a read of memory is faster.
enum { LONG_CHAIN = 24 };

// Where a value of a loop's region is computed.
typedef struct {
  bool invariant, hoisted;
  int chain;      // Cheap ops since the nearest stored array.
  int64_t source; // Bytes of the stored arrays that it is computed from.
} placement;

static bool is_cheap(pn_op op) {
  return pn_has_trait(op, PN_ELEMENTWISE | PN_REINDEXES) || op == PN_OP_PAD ||
         op == PN_OP_CONCATENATE || op == PN_OP_DYNAMIC_SLICE || op == PN_OP_GATHER;
}

// An inner loop might never end, which matters if the outer one would never have run it.
static bool may_move(const pn_node *node, pn_op loop) {
  if (pn_is_effectful(node) || node->op == PN_OP_BARRIER || node->op == PN_OP_UNDEFINED)
    return false;
  return loop == PN_OP_REPEAT || !pn_is_control(node->op);
}

static placement place_cheap(const placement *places, const pn_node *node) {
  placement made = {.invariant = true};
  for (int i = 0; i < node->operands.count; i++) {
    const placement *operand = &places[node->operands.at[i]->id];
    made.chain = (int)pn_max(made.chain, operand->chain);
    bool repeated = i && node->operands.at[i] == node->operands.at[i - 1];
    if (!repeated) made.source = pn_min(made.source + operand->source, INT64_MAX / 2);
  }
  int64_t bytes = pn_byte_size(node->results.at[0]->type);
  if (pn_has_trait(node->op, PN_REINDEXES)) {
    made.source = pn_min(made.source, bytes);
    return made;
  }
  bool scalar = pn_element_count(node->results.at[0]->type) == 1;
  made.hoisted = ++made.chain >= LONG_CHAIN || bytes <= made.source || scalar;
  return made.hoisted ? (placement){true, true, 0, bytes} : made;
}

static placement place(const placement *places, const pn_value *value, pn_op loop) {
  const pn_node *node = value->node;
  int64_t bytes = pn_byte_size(value->type);
  if (!may_move(node, loop)) return (placement){0};
  PN_EACH (operand, node->operands) {
    if (!places[(*operand)->id].invariant) return (placement){0};
  }
  if (!node->operands.count) return (placement){true, .source = pn_is_sunk(value) ? 0 : bytes};
  return is_cheap(node->op) ? place_cheap(places, node) : (placement){true, true, 0, bytes};
}

// NULL if nothing in the region is worth moving.
static const placement *place_region(pn_arena *arena, const pn_node_spec *loop,
                                     const pn_graph *region) {
  placement *places = PN_NEW_ARRAY(arena, placement, region->value_count);
  for (int i = loop->result_count; i < loop->operands.count; i++) {
    const pn_value *invariant = region->parameters.at[i];
    places[invariant->id] = (placement){true, .source = pn_byte_size(invariant->type)};
  }
  bool any = false;
  PN_EACH (node, region->nodes) {
    PN_EACH (result, (*node)->results) {
      places[(*result)->id] = place(places, *result, loop->op);
      any |= places[(*result)->id].hoisted;
    }
  }
  return any ? places : NULL;
}

// Every invariant node is built outside too; the copies that go unused are dropped later.
static void split_region(pn_draft *draft, int number, const placement *places) {
  pn_draft_region *region = &draft->regions[number];
  pn_sweep inside = pn_draft_sweep(draft, number);
  pn_sweep outside = pn_sweep_begin(draft->outer, inside.graph, draft->old->operands);
  PN_EACH (node, inside.graph->nodes) {
    pn_values results = (*node)->results;
    placement where = places && results.count ? places[results.at[0]->id] : (placement){0};
    if (where.invariant) pn_sweep_copy(&outside, *node);
    if (!where.hoisted) {
      pn_sweep_copy(&inside, *node);
      continue;
    }
    PN_EACH (result, results) {
      inside.now[(*result)->id] = pn_draft_import(draft, region, outside.now[(*result)->id]);
    }
  }
  region->results = pn_sweep_values(&inside, inside.graph->results);
}

pn_values pn_hoist_invariants(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const placement *places[2] = {0};
  for (int i = 0; i < spec->regions.count; i++) {
    places[i] = place_region(builder->arena, spec, spec->regions.at[i]);
  }
  if (!places[0] && !places[1]) return PN_NO_MATCH;
  pn_draft *draft = pn_draft_begin(builder, spec, NULL);
  for (int i = 0; i < spec->regions.count; i++) split_region(draft, i, places[i]);
  builder->location = sweep->node->location;
  return (pn_values){pn_draft_finish(draft), spec->result_count};
}
