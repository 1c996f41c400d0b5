#include "ir/ir.h"

#include <string.h>

#define X(id, ...) {__VA_ARGS__},
const pn_op_info pn_ops[PN_OP_COUNT] = {PN_OPS(X)};
#undef X

bool pn_is_effectful(const pn_node *node) {
  PN_EACH (region, node->regions) {
    if ((*region)->effectful) return true;
  }
  return pn_has_trait(node->op, PN_EFFECTFUL);
}

const void *pn_splat_element(const pn_value *value) {
  while (value->node && pn_has_trait(value->node->op, PN_REINDEXES)) {
    value = value->node->operands.at[0];
  }
  const pn_node *node = pn_defined_by(value, PN_OP_CONSTANT);
  if (!node) return NULL;
  pn_bytes elements = node->attributes.constant;
  return elements.size == (size_t)pn_dtype_bytes(value->type.dtype) ? elements.data : NULL;
}

pn_op pn_region_op(const pn_graph *region) {
  if (region->parameters.count != 2 || region->nodes.count != 1 || region->results.count != 1) {
    return PN_OP_COUNT;
  }
  const pn_node *node = region->nodes.at[0];
  if (region->results.at[0]->node != node || node->operands.count != 2 ||
      !pn_has_trait(node->op, PN_ELEMENTWISE)) {
    return PN_OP_COUNT;
  }
  int left = node->operands.at[0]->position, right = node->operands.at[1]->position;
  bool applies = left < right || (left > right && pn_has_trait(node->op, PN_COMMUTES));
  return applies ? node->op : PN_OP_COUNT;
}

bool pn_overwrites(const pn_node *scatter) {
  const pn_graph *combiner = scatter->regions.at[0];
  return scatter->results.count == 1 && combiner->results.at[0] == combiner->parameters.at[1];
}

bool pn_ignores_order(const pn_node *scatter) {
  if (scatter->attributes.indexing.unique) return true;
  pn_op op = pn_region_op(scatter->regions.at[0]);
  pn_dtype dtype = scatter->results.at[0]->type.dtype;
  if (op == PN_OP_COUNT) return false;
  bool rounds = pn_is_float(pn_real_dtype(dtype)) && op != PN_OP_MINIMUM && op != PN_OP_MAXIMUM;
  return !rounds && (op == PN_OP_SUBTRACT || pn_has_trait(op, PN_COMMUTES));
}

double pn_setting_of(const pn_custom_call *call, const char *name, double otherwise) {
  for (int64_t i = 0; i < call->setting_count; i++) {
    if (strcmp(call->settings[i].name, name) == 0) return call->settings[i].value;
  }
  return otherwise;
}

int *pn_count_uses(pn_arena *arena, const pn_graph *graph) {
  int *uses = PN_NEW_ARRAY(arena, int, graph->value_count);
  PN_EACH (node, graph->nodes) {
    PN_EACH (operand, (*node)->operands) uses[(*operand)->id]++;
  }
  PN_EACH (result, graph->results) uses[(*result)->id]++;
  return uses;
}

pn_status pn_status_at(pn_status status, pn_source_location location, const char *op) {
  if (!location.file) return pn_status_in(status, "%s", op);
  return pn_status_in(status, "%s:%d:%d: %s", location.file, location.line, location.column, op);
}

void pn_raise_at(pn_arena *arena, const pn_node *node, pn_code code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(code, format, values);
  va_end(values);
  pn_raise_status(arena, pn_status_at(status, node->location, pn_ops[node->op].name));
}
