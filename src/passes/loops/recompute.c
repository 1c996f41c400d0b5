// Autodiff saves a stack for each factor of a scan's gradient, though many follow from the others
// in an op or two: s * (1 - s) from a sigmoid, for one. The loop that reads them does that instead.
#include "passes/loops/draft.h"
#include "passes/loops/loops.h"
#include "passes/loops/trips.h"

enum { MOST_RECOMPUTED_OPS = 8 };

// The repeat that wrote some of the reader's invariants.
typedef struct {
  const pn_node *node;
  const pn_trips *trips;
  int *operand_of; // By value of its body: one more than the reader's operand that stacks it.
} writer;

static writer study_writer(pn_builder *builder, const pn_node *node, const pn_node_spec *reader) {
  pn_node_spec spec = pn_spec_of(builder->arena, node, node->operands);
  writer w = {node, pn_study_trips(builder, PN_COPY_ARRAY(builder->arena, pn_node_spec, &spec, 1)),
              PN_NEW_ARRAY(builder->arena, int, node->regions.at[0]->value_count)};
  for (int i = reader->result_count; i < reader->operands.count; i++) {
    const pn_value *operand = reader->operands.at[i];
    const pn_value *value =
        operand->node == node ? w.trips->outputs[operand->position].stacked : NULL;
    if (value) w.operand_of[value->id] = i + 1;
  }
  return w;
}

static bool is_cheap(pn_op op) {
  return op == PN_OP_ADD || op == PN_OP_SUBTRACT || op == PN_OP_MULTIPLY || op == PN_OP_NEGATE ||
         op == PN_OP_CONVERT || op == PN_OP_COMPARE || op == PN_OP_SELECT;
}

static bool stacks_alike(const writer *w, const pn_value *a, const pn_value *b) {
  pn_track first = w->trips->outputs[a->position].track,
           second = w->trips->outputs[b->position].track;
  return pn_ints_equal(a->type.dims, b->type.dims) && first.dimension == second.dimension &&
         first.falling == second.falling;
}

// An attempt to compute one of the reader's stacks from its others.
typedef struct {
  const writer *writer;
  const pn_node_spec *reader;
  const pn_value *stack;
  int ops;
} derivation;

// Only ops with no other use move, so no value gets a second rounding.
static bool can_derive(derivation *d, const pn_value *value) {
  const writer *w = d->writer;
  if (!value->node || !is_cheap(value->node->op) || w->trips->uses[value->id] > 1 ||
      ++d->ops > MOST_RECOMPUTED_OPS) {
    return false;
  }
  PN_EACH (operand, value->node->operands) {
    int given = w->operand_of[(*operand)->id] - 1;
    bool known = given < 0 ? pn_fill_element(*operand) || can_derive(d, *operand)
                           : stacks_alike(w, d->stack, d->reader->operands.at[given]);
    if (!known) return false;
  }
  return true;
}

// The whole stack, of which the planner computes only the slices that are read.
static pn_value *derive(const derivation *d, const pn_draft_region *body, const pn_value *value) {
  pn_value *operands[3];
  const pn_node *node = value->node;
  for (int i = 0; i < node->operands.count; i++) {
    pn_value *operand = node->operands.at[i];
    int given = d->writer->operand_of[operand->id] - 1;
    operands[i] = given >= 0 ? body->arguments[given]
                  : pn_fill_element(operand)
                      ? pn_resplat(body->builder, operand, d->stack->type.dims)
                      : derive(d, body, operand);
  }
  body->builder->location = node->location;
  return pn_build_one(body->builder, node->op, (pn_values){operands, node->operands.count},
                      (pn_type){value->type.dtype, d->stack->type.dims}, node->attributes);
}

// By value of the body: how many of its uses are not as the source of a dynamic slice.
static const int *count_other_uses(pn_arena *arena, const pn_graph *body) {
  int *uses = pn_count_uses(arena, body);
  PN_EACH (node, body->nodes) {
    if ((*node)->op == PN_OP_DYNAMIC_SLICE) uses[(*node)->operands.at[0]->id]--;
  }
  return uses;
}

pn_values pn_recompute_residuals(const pn_sweep *sweep, const pn_node_spec *spec) {
  const pn_graph *body = spec->regions.at[0];
  const int *other_uses = count_other_uses(sweep->builder->arena, body);
  pn_draft *draft = NULL;
  writer w = {0};
  for (int i = spec->result_count; i < spec->operands.count; i++) {
    const pn_value *stack = spec->operands.at[i];
    if (!pn_defined_by(stack, PN_OP_REPEAT) || other_uses[body->parameters.at[i]->id] ||
        sweep->uses[sweep->node->operands.at[i]->id] > 1) {
      continue;
    }
    if (!w.node || w.node != stack->node) w = study_writer(sweep->builder, stack->node, spec);
    const pn_value *value = w.trips->outputs[stack->position].stacked;
    derivation d = {&w, spec, stack, 0};
    if (!value || !can_derive(&d, value)) continue;
    if (!draft) draft = pn_draft_begin(sweep->builder, spec, NULL);
    draft->body->arguments[i] = derive(&d, draft->body, value);
  }
  if (!draft) return PN_NO_MATCH;
  return (pn_values){pn_draft_finish_copy(draft), spec->result_count};
}
