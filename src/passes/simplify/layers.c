// reduce(f(stack(a, b, ...))) -> combine(f(a), f(b), ...), which never stores the stack.
//
// The elementwise ops of f are copied for each layer. Those that have other uses also stay as they
// are, and must agree with their copies to the bit. So a product that a sum might take in, and
// such a sum, is copied only if it does not stay.
#include "passes/lower/lower.h"
#include "passes/simplify/simplify.h"

enum { TALLEST_STACK = 64, SMALLEST_LAYER = 1 << 15, MOST_OPS_ON_STACK = 32 };

static bool is_fusable_product(const pn_value *x) {
  return pn_defined_by(x, PN_OP_MULTIPLY) && (x->type.dtype == PN_F32 || x->type.dtype == PN_F64);
}

// A reduction may fuse a product too, but the order of its sum is not fixed anyway.
static bool may_take_in_product(pn_op op) {
  if (op == PN_OP_ADD || op == PN_OP_SUBTRACT || op == PN_OP_NEGATE) return true;
  return op != PN_OP_REDUCE && !pn_has_trait(op, PN_ELEMENTWISE);
}

static bool may_be_fused(const pn_sweep *sweep, const pn_value *product) {
  int unseen = sweep->uses[product->id];
  const pn_node *last = sweep->last_user[product->id];
  for (int id = product->node->id + 1; last && id <= last->id; id++) {
    const pn_node *user = sweep->graph->nodes.at[id];
    PN_EACH (operand, user->operands) {
      if (*operand != product) continue;
      if (may_take_in_product(user->op)) return true;
      unseen--;
    }
  }
  return unseen;
}

static bool may_copy(const pn_sweep *sweep, const pn_value *x, bool stays) {
  if (!x->node || !pn_has_trait(x->node->op, PN_ELEMENTWISE)) return false;
  if (!stays) return true;
  if (is_fusable_product(x)) return !may_be_fused(sweep, x);
  if (x->node->op != PN_OP_ADD && x->node->op != PN_OP_SUBTRACT) return true;
  return !is_fusable_product(pn_operand(x, 0)) && !is_fusable_product(pn_operand(x, 1));
}

// These two walk the old graph. `stays` is whether the user that they came from does. `budget`
// bounds the ops that are looked at, and so those that are built for each layer.
static bool is_made_of_stack(const pn_sweep *sweep, const pn_value *x, bool stays, int64_t along,
                             int *budget) {
  const pn_node *node = x->node;
  if (!node || --*budget < 0) return false;
  if (node->op == PN_OP_CONCATENATE)
    return node->attributes.dimension == along && node->operands.count == pn_dim(x, along);
  stays |= sweep->uses[x->id] > 1;
  if (!may_copy(sweep, x, stays)) return false;
  bool found = false;
  PN_EACH (operand, node->operands)
    found |= is_made_of_stack(sweep, *operand, stays, along, budget);
  return found && *budget >= 0;
}

static pn_value *layer_of(const pn_sweep *sweep, const pn_value *x, bool stays, int64_t along,
                          int64_t layer) {
  pn_builder *builder = sweep->builder;
  stays |= sweep->uses[x->id] > 1;
  if (!may_copy(sweep, x, stays))
    return pn_slice_along(builder, sweep->now[x->id], along, layer, 1);
  pn_value_list layers = {0};
  PN_EACH (operand, x->node->operands)
    PN_PUSH(builder->arena, &layers, layer_of(sweep, *operand, stays, along, layer));
  pn_node_spec spec = pn_spec_of(builder->arena, x->node, PN_AS_VALUES(layers));
  return pn_reapply(builder, &spec, spec.operands);
}

pn_values pn_reduce_layers(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  const pn_value *x = sweep->node->operands.at[0];
  if (spec->result_count != 1 || spec->attributes.dimensions.count != 1) return PN_NO_MATCH;
  int64_t along = spec->attributes.dimensions.at[0];
  int budget = MOST_OPS_ON_STACK;
  if (pn_dim(x, along) > TALLEST_STACK || pn_element_count(spec->types[0]) < SMALLEST_LAYER ||
      !is_made_of_stack(sweep, x, false, along, &budget)) {
    return PN_NO_MATCH;
  }
  pn_ints dims = pn_ints_replaced(builder->arena, x->type.dims, along, 1);
  pn_value *total = pn_broadcast_scalar(builder, spec->operands.at[1], dims);
  for (int64_t layer = 0; layer < pn_dim(x, along); layer++) {
    pn_values pair = PN_VALUES(total, layer_of(sweep, x, false, along, layer));
    total = pn_apply_region(builder, spec->regions.at[0], pair).at[0];
  }
  return pn_match(builder, pn_reshape(builder, total, spec->types[0].dims));
}
