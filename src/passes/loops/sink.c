// Hands a loop the vectors that a large invariant is made of, such as the axes of a grid or a mask,
// where a few instructions then save reading it on every trip.
#include "passes/loops/draft.h"
#include "passes/loops/loops.h"

enum { LEAST_ELEMENTS = 1 << 16, SMALLER_BY = 16, MOST_NODES = 10 };

static bool is_trivial(pn_op op) {
  switch (op) {
  case PN_OP_ADD:
  case PN_OP_SUBTRACT:
  case PN_OP_MULTIPLY:
  case PN_OP_COMPARE:
  case PN_OP_SELECT:
  case PN_OP_AND:
  case PN_OP_OR:
  case PN_OP_CONVERT:
  case PN_OP_BROADCAST:
  case PN_OP_PAD: return true;
  default: return false;
  }
}

static bool is_ingredient(const pn_value *x, const pn_value *whole) {
  return pn_is_sunk(x) || SMALLER_BY * pn_element_count(x->type) <= pn_element_count(whole->type);
}

static bool is_quick_to_make(const pn_value *x, const pn_value *whole, int *budget) {
  if (is_ingredient(x, whole)) return true;
  if (!x->node || !is_trivial(x->node->op) || --*budget < 0) return false;
  PN_EACH (operand, x->node->operands) {
    if (!is_quick_to_make(*operand, whole, budget)) return false;
  }
  return true;
}

static pn_value *make_inside(pn_draft *draft, pn_value *x, const pn_value *whole) {
  if (is_ingredient(x, whole)) return pn_draft_import(draft, draft->body, x);
  pn_value_list operands = {0};
  PN_EACH (operand, x->node->operands)
    PN_PUSH(draft->outer->arena, &operands, make_inside(draft, *operand, whole));
  pn_node_spec spec = pn_spec_of(draft->outer->arena, x->node, PN_AS_VALUES(operands));
  draft->body->builder->location = x->node->location;
  return pn_build(draft->body->builder, &spec).at[0];
}

// By id: whether a value is read by anything but an elementwise op, and so may have to be stored.
static const bool *find_bulk_reads(pn_arena *arena, const pn_graph *body) {
  bool *in_bulk = PN_NEW_ARRAY(arena, bool, body->value_count);
  PN_EACH (node, body->nodes) {
    PN_EACH (operand, (*node)->operands)
      in_bulk[(*operand)->id] |= !pn_has_trait((*node)->op, PN_ELEMENTWISE);
  }
  return in_bulk;
}

pn_values pn_sink_invariants(const pn_sweep *sweep, const pn_node_spec *spec) {
  const pn_graph *body = spec->regions.at[spec->regions.count - 1];
  const bool *in_bulk = find_bulk_reads(sweep->builder->arena, body);
  pn_draft *draft = NULL;
  for (int i = spec->result_count; i < spec->operands.count; i++) {
    pn_value *x = spec->operands.at[i];
    int budget = MOST_NODES;
    if (pn_element_count(x->type) < LEAST_ELEMENTS || in_bulk[body->parameters.at[i]->id] ||
        !is_quick_to_make(x, x, &budget)) {
      continue;
    }
    if (!draft) draft = pn_draft_begin(sweep->builder, spec, NULL);
    draft->body->arguments[i] = make_inside(draft, x, x);
  }
  if (!draft) return PN_NO_MATCH;
  return (pn_values){pn_draft_finish_copy(draft), spec->result_count};
}
