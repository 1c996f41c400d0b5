// Handlers for calls, control flow, tuples and effects.
#include <string.h>

#include "base/numbers.h"
#include "ir/shapes.h"
#include "read/import/ffi.h"
#include "read/sharding.h"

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

static pn_values emit_as(pn_import *import, pn_op op) {
  import->ir_op = op;
  return pn_import_plain(import);
}

static pn_values import_composite(pn_import *import) {
  const char *name = pn_get(import, "name", PN_LITERAL_STRING)->string;
  if (strcmp(name, "chlo.top_k") == 0) return emit_as(import, PN_OP_TOP_K);
  if (strcmp(name, "chlo.erf") == 0) return emit_as(import, PN_OP_ERF);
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
  int first = 0, count = members.at[index]->leaf_count;
  for (int i = 0; i < index; i++) first += members.at[i]->leaf_count;
  return (pn_values){count ? import->operands.at + first : NULL, count};
}

static pn_values import_transfer(pn_import *import) {
  if (!pn_get_int_or(import, "is_host_transfer", 0)) {
    pn_reject(import, PN_UNIMPLEMENTED, "only transfers to and from the host are supported");
  }
  int64_t channel = pn_get_int(import, "channel_id");
  pn_expect(import, channel >= 0, "its channel is negative");
  return pn_import_node(import, (pn_attributes){.channel = channel}, (pn_regions){0});
}

static pn_values import_zeros(pn_import *import) {
  return pn_only_result(import, pn_full_bits(import->builder, pn_declared_type(import), 0));
}

static bool is_one_of(const char *target, const char *const *names) {
  while (*names && strcmp(target, *names) != 0) names++;
  return *names;
}

// They say where or how an array is kept, and return it.
static bool is_annotation(const pn_import *import, const char *target) {
  static const char *const of_memory[] = {"MoveToHost", "MoveToDevice", "LayoutConstraint", NULL};
  static const char *const of_gspmd[] = {"Sharding",
                                         "SPMDFullToShardShape",
                                         "SPMDShardToFullShape",
                                         "xla.sdy.GlobalToLocalShape",
                                         "xla.sdy.LocalToGlobalShape",
                                         "xla.sdy.FuncResultSharding",
                                         NULL};
  if (!is_one_of(target, of_gspmd)) return is_one_of(target, of_memory);
  pn_refuse_gspmd(import);
  return true;
}

static pn_entries config_of(const pn_import *import) {
  const pn_literal *config = pn_find_attribute(import->op, "mhlo.backend_config");
  return pn_entries_of(config ? config : pn_find_attribute(import->op, "backend_config"));
}

static pn_custom_call describe_custom_call(const pn_import *import, const char *target) {
  pn_entries entries = config_of(import);
  PN_LIST(pn_setting) settings = {0};
  PN_EACH (entry, entries) {
    const pn_literal *value = entry->value;
    bool is_integer = value->kind == PN_LITERAL_INTEGER;
    if (!entry->name || (!is_integer && value->kind != PN_LITERAL_FLOAT)) continue;
    PN_PUSH(import->arena, &settings,
            {entry->name, is_integer ? (double)value->integer : value->real});
  }
  return (pn_custom_call){target, settings.at, settings.count};
}

// Until something is on the host, a move onto the device moves nothing.
static pn_values import_placement(pn_import *import) {
  pn_entries attributes = pn_entries_of(pn_find_attribute(import->op, "mhlo.frontend_attributes"));
  const pn_literal *memory = pn_find_entry(attributes, "_xla_buffer_placement");
  bool onto_host = memory && memory->kind == PN_LITERAL_STRING && strstr(memory->string, "host");
  import->importer->uses_host_memory |= onto_host;
  if (!import->importer->uses_host_memory || import->operands.count != 1) return import->operands;
  pn_value *placed = import->operands.at[0];
  pn_attributes where = {.placement = onto_host ? PN_ONTO_HOST : PN_ONTO_DEVICE};
  if (pn_placement_of(placed) == where.placement) return import->operands;
  placed = pn_build_one(import->builder, PN_OP_BARRIER, import->operands, placed->type, where);
  return (pn_values){PN_COPY_ARRAY(import->arena, pn_value *, &placed, 1), 1};
}

static pn_values import_custom_call(pn_import *import) {
  const char *target = pn_get(import, "call_target_name", PN_LITERAL_STRING)->string;
  if (is_annotation(import, target)) return import->operands;
  if (strcmp(target, "annotate_device_placement") == 0) return import_placement(import);
  if (strcmp(target, "ragged_all_to_all") == 0) {
    return pn_import_ragged_all_to_all(import, config_of(import));
  }
  if (strcmp(target, "shape_assertion") == 0 || strcmp(target, "dce_sink") == 0)
    return (pn_values){0};
  if (strcmp(target, "AllocateBuffer") == 0) return import_zeros(import);
  if (strcmp(target, "TopK") == 0) return emit_as(import, PN_OP_TOP_K);
  if (pn_is_foreign_call(import, target)) return pn_import_foreign_call(import, target);
  if (strcmp(target, "InspectSharding") == 0) {
    pn_reject(import, PN_UNIMPLEMENTED,
              "inspect_array_sharding is not supported under jit; return the array and look at "
              "its sharding");
  }
  // Later stages would drop such a call if its results were unused.
  if (pn_get_int_or(import, "has_side_effect", 0)) {
    pn_reject(import, PN_UNIMPLEMENTED, "the target %s is not supported", target);
  }
  pn_entries called = pn_entries_of(pn_find_attribute(import->op, "called_computations"));
  pn_syntax_block *bodies = PN_NEW_ARRAY(import->arena, pn_syntax_block, called.count);
  for (int i = 0; i < called.count; i++)
    bodies[i] = *pn_find_function(import, called.at[i].value)->regions.at;
  return pn_import_node(import,
                        (pn_attributes){.custom_call = describe_custom_call(import, target)},
                        pn_import_regions(import, bodies, called.count, NULL));
}

const pn_handler pn_control_handlers[] = {
    PN_HANDLER("call", import_call, PN_VARIADIC, COUNT),
    PN_HANDLER("composite", import_composite, PN_VARIADIC, COUNT),
    PN_HANDLER("custom_call", import_custom_call, PN_VARIADIC, CUSTOM_CALL),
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
