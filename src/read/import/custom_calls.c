// The handler for `custom_call`. By its target, a call is an annotation, an op that the IR has, a
// call of an FFI handler, or a node for the passes to lower.
#include <string.h>

#include "read/import/sharding.h"

enum { FFI_API_VERSION = 4 };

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

// The call's own attributes, or NULL. JAX keeps them beside the op's field for that.
static const pn_literal *config_of(const pn_import *import) {
  const pn_literal *config = pn_find_attribute(import->op, "mhlo.backend_config");
  if (!config) config = pn_find_attribute(import->op, "backend_config");
  return config && config->kind == PN_LITERAL_DICTIONARY ? config : NULL;
}

static pn_entries called_by(const pn_import *import) {
  return pn_entries_of(pn_find_attribute(import->op, "called_computations"));
}

// Whether the call is in the FFI's form, and to a target that the passes do not lower.
static bool is_foreign(const pn_import *import, const char *target) {
  if (pn_starts_with(pn_string_bytes(target), "pinion.") || called_by(import).count) return false;
  const pn_literal *version = pn_find_attribute(import->op, "api_version");
  return config_of(import) ||
         (version && version->kind == PN_LITERAL_INTEGER && version->integer == FFI_API_VERSION);
}

static pn_custom_call with_settings(pn_arena *arena, const char *target, pn_entries config) {
  PN_LIST(pn_setting) settings = {0};
  PN_EACH (entry, config) {
    const pn_literal *value = entry->value;
    bool is_integer = value->kind == PN_LITERAL_INTEGER;
    if (!is_integer && value->kind != PN_LITERAL_FLOAT) continue;
    PN_PUSH(arena, &settings, {entry->name, is_integer ? (double)value->integer : value->real});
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
  return pn_only_result(import, placed);
}

static pn_values import_for_passes(pn_import *import, const char *target, pn_entries config) {
  // Later stages would drop such a call if its results were unused.
  if (pn_get_int_or(import, "has_side_effect", 0)) {
    pn_reject(import, PN_UNIMPLEMENTED, "the target %s is not supported", target);
  }
  pn_entries called = called_by(import);
  pn_syntax_block *bodies = PN_NEW_ARRAY(import->arena, pn_syntax_block, called.count);
  for (int i = 0; i < called.count; i++) {
    bodies[i] = *pn_find_function(import, called.at[i].value)->regions.at;
  }
  pn_attributes attributes = {.custom_call = with_settings(import->arena, target, config)};
  return pn_import_node(import, attributes, pn_import_regions(import, bodies, called.count, NULL));
}

pn_values pn_import_custom_call(pn_import *import) {
  static const char *const ignored[] = {"shape_assertion", "dce_sink", NULL};
  const char *target = pn_get(import, "call_target_name", PN_LITERAL_STRING)->string;
  pn_entries config = pn_entries_of(config_of(import));
  if (is_annotation(import, target)) return import->operands;
  if (is_one_of(target, ignored)) return (pn_values){0};
  if (strcmp(target, "annotate_device_placement") == 0) return import_placement(import);
  if (strcmp(target, "ragged_all_to_all") == 0) return pn_import_ragged_all_to_all(import, config);
  if (strcmp(target, "TopK") == 0) return pn_import_as(import, PN_OP_TOP_K);
  if (strcmp(target, "AllocateBuffer") == 0) {
    return pn_only_result(import, pn_full_bits(import->builder, pn_declared_type(import), 0));
  }
  if (is_foreign(import, target)) return pn_import_foreign_call(import, target, config);
  if (strcmp(target, "InspectSharding") == 0) {
    pn_reject(import, PN_UNIMPLEMENTED,
              "inspect_array_sharding is not supported under jit; return the array and look at "
              "its sharding");
  }
  return import_for_passes(import, target, config);
}
