// Handlers for calls, control flow, tuples and effects.
#include <string.h>

#include "read/import/sharding.h"

static pn_values call(const pn_import *import, const char *attribute) {
  const pn_syntax_op *callee =
      pn_find_function(import, pn_get(import, attribute, PN_LITERAL_STRING));
  pn_values arguments =
      pn_constrain(import, import->operands, pn_find_attribute(callee, "arg_attrs"));
  pn_import inside = *import;
  inside.location.name = NULL;
  inside.location.call = PN_COPY_ARRAY(import->arena, pn_source_location, &import->location, 1);
  return pn_constrain(import, pn_import_block(&inside, callee->regions.at, arguments),
                      pn_find_attribute(callee, "res_attrs"));
}

static pn_values import_call(pn_import *import) { return call(import, "callee"); }

static pn_values import_composite(pn_import *import) {
  const char *name = pn_get(import, "name", PN_LITERAL_STRING)->string;
  if (strcmp(name, "chlo.top_k") == 0) return pn_import_as(import, PN_OP_TOP_K);
  if (strcmp(name, "chlo.erf") == 0) return pn_import_as(import, PN_OP_ERF);
  return call(import, "decomposition");
}

// What the regions capture follows the op's own operands.
static pn_values import_control_flow(pn_import *import) {
  pn_values captured;
  pn_regions regions =
      pn_import_regions(import, import->op->regions.at, import->op->regions.count, &captured);
  import->operands = pn_values_joined(import->arena, import->operands, captured);
  return pn_import_node(import, (pn_attributes){0}, regions);
}

static pn_values import_if(pn_import *import) {
  pn_value *condition = pn_get_operand(import, 0);
  pn_expect(import, condition->type.dtype == PN_PRED && import->op->regions.count == 2,
            "it needs a boolean condition and two branches");
  pn_value *index =
      pn_convert(import->builder, pn_unary(import->builder, PN_OP_NOT, condition), PN_S32);
  import->operands = pn_only_result(import, index);
  return import_control_flow(import);
}

static pn_values import_get_tuple_element(pn_import *import) {
  pn_expect(import, import->op->operands.count == 1, "it needs one operand");
  pn_syntax_types members = import->importer->syntax->types.at[import->op->operands.at[0]]->members;
  int64_t index = pn_get_int(import, "index");
  pn_expect(import, index >= 0 && index < members.count, "the operand has no such element");
  int first = 0;
  for (int i = 0; i < index; i++) first += members.at[i]->leaf_count;
  return pn_values_part(import->operands, first, members.at[index]->leaf_count);
}

static pn_values import_transfer(pn_import *import) {
  if (!pn_get_int_or(import, "is_host_transfer", 0)) {
    pn_reject(import, PN_UNIMPLEMENTED, "only transfers to and from the host are supported");
  }
  int64_t channel = pn_get_int(import, "channel_id");
  pn_expect(import, channel >= 0, "its channel is negative");
  return pn_import_node(import, (pn_attributes){.channel = channel}, (pn_regions){0});
}

const pn_handler pn_control_handlers[] = {
    PN_HANDLER("call", import_call, PN_VARIADIC, COUNT),
    PN_HANDLER("composite", import_composite, PN_VARIADIC, COUNT),
    PN_HANDLER("custom_call", pn_import_custom_call, PN_VARIADIC, CUSTOM_CALL),
    PN_HANDLER("while", import_control_flow, PN_VARIADIC, WHILE),
    PN_HANDLER("case", import_control_flow, 1, CASE),
    PN_HANDLER("if", import_if, 1, CASE),
    PN_HANDLER("optimization_barrier", pn_import_plain, PN_VARIADIC, BARRIER),
    PN_HANDLER("tuple", pn_forward_operands, PN_VARIADIC, COUNT),
    PN_HANDLER("get_tuple_element", import_get_tuple_element, PN_VARIADIC, COUNT),
    PN_HANDLER("create_token", pn_import_plain, 0, AFTER_ALL),
    PN_HANDLER("after_all", pn_import_plain, PN_VARIADIC, AFTER_ALL),
    PN_HANDLER("send", import_transfer, 2, SEND),
    PN_HANDLER("recv", import_transfer, 1, RECV),
    {"unrealized_conversion_cast", pn_forward_operands, PN_VARIADIC, PN_OP_COUNT, true},
    {0},
};
