// Reading a module: parsing, importing, and what it says about its devices, parameters and results.
#include "read/read.h"

#include <string.h>

#include "base/numbers.h"
#include "ir/verify.h"
#include "read/import/sharding.h"

// An attribute of one parameter or result, if it is of this kind.
static const pn_literal *attribute_of(const pn_import *entry, const char *list_name, int position,
                                      const char *name, pn_literal_kind kind) {
  pn_entries list = pn_entries_of(pn_find_attribute(entry->op, list_name));
  if (position >= list.count) return NULL;
  const pn_literal *value = pn_find_entry(pn_entries_of(list.at[position].value), name);
  return value && value->kind == kind ? value : NULL;
}

static pn_memory_kind memory_of(const pn_import *entry, const char *list_name, int position) {
  static const char *const names[] = {"device", "pinned_host", "unpinned_host", NULL};
  return (pn_memory_kind)pn_choice_among(
      entry, attribute_of(entry, list_name, position, "mhlo.memory_kind", PN_LITERAL_STRING),
      names);
}

static const char *layout_of(const pn_import *entry, const char *list_name, int position) {
  const pn_literal *mode =
      attribute_of(entry, list_name, position, "mhlo.layout_mode", PN_LITERAL_STRING);
  return mode ? mode->string : NULL;
}

// An alias that cannot hold, for its size or because the result is taken, is only a donation.
static pn_parameter_info describe_parameter(const pn_import *entry, const pn_graph *graph,
                                            int position, bool *taken) {
  const pn_literal *alias =
      attribute_of(entry, "arg_attrs", position, "tf.aliasing_output", PN_LITERAL_INTEGER);
  const pn_literal *donor =
      attribute_of(entry, "arg_attrs", position, "jax.buffer_donor", PN_LITERAL_INTEGER);
  pn_parameter_info info = {alias || (donor && donor->integer), -1,
                            memory_of(entry, "arg_attrs", position),
                            layout_of(entry, "arg_attrs", position)};
  int64_t result = alias ? alias->integer : -1;
  if (result >= 0 && result < graph->results.count && !taken[result] &&
      pn_byte_size(graph->results.at[result]->type) ==
          pn_byte_size(graph->parameters.at[position]->type)) {
    taken[result] = true;
    info.aliased_result = (int)result;
  }
  return info;
}

static const pn_stated_sharding **shardings_of(const pn_import *entry, const char *list_name,
                                               pn_values values, bool is_flat) {
  const pn_stated_sharding **stated =
      PN_NEW_ARRAY(entry->arena, const pn_stated_sharding *, values.count);
  for (int i = 0; is_flat && i < values.count; i++) {
    const pn_literal *old = attribute_of(entry, list_name, i, "mhlo.sharding", PN_LITERAL_STRING);
    const pn_literal *own =
        attribute_of(entry, list_name, i, "sdy.sharding", PN_LITERAL_DICTIONARY);
    if (old && !own) pn_refuse_gspmd(entry);
    stated[i] = pn_read_sharding(entry, own, values.at[i]->type);
  }
  return stated;
}

// Attributes go by position, so they are ignored where flattening tuples has moved the positions.
static void describe_signature(const pn_import *entry, pn_module *module) {
  const pn_graph *graph = module->main;
  const pn_syntax_block *body = entry->op->regions.at;
  pn_parameter_info *parameters =
      PN_NEW_ARRAY(entry->arena, pn_parameter_info, graph->parameters.count);
  pn_memory_kind *memories = PN_NEW_ARRAY(entry->arena, pn_memory_kind, graph->results.count);
  const char **layouts = PN_NEW_ARRAY(entry->arena, const char *, graph->results.count);
  bool *taken = PN_NEW_ARRAY(entry->arena, bool, graph->results.count);
  bool is_flat = body->arguments.count == graph->parameters.count &&
                 body->ops.at[body->ops.count - 1]->operands.count == graph->results.count;
  for (int i = 0; i < graph->parameters.count; i++) {
    parameters[i] = is_flat ? describe_parameter(entry, graph, i, taken)
                            : (pn_parameter_info){.aliased_result = -1};
  }
  for (int i = 0; is_flat && i < graph->results.count; i++) {
    memories[i] = memory_of(entry, "res_attrs", i);
    layouts[i] = layout_of(entry, "res_attrs", i);
  }
  module->parameters = parameters;
  module->result_memories = memories;
  module->result_layouts = layouts;
  pn_annotations *annotations = entry->importer->annotations;
  if (!annotations) return;
  annotations->parameters = shardings_of(entry, "arg_attrs", graph->parameters, is_flat);
  annotations->results = shardings_of(entry, "res_attrs", graph->results, is_flat);
}

// Returns the block that holds the functions. Text may leave the module out.
static const pn_syntax_block *open_module(pn_importer *importer, pn_module *module) {
  const pn_syntax_block *top = &importer->syntax->top;
  *module = (pn_module){.name = "main", .partitions = 1, .replicas = 1};
  if (top->ops.count != 1 || strcmp(top->ops.at[0]->name, "module") != 0) return top;
  pn_import import = pn_import_of(importer, top->ops.at[0]);
  pn_expect(&import, import.op->regions.count == 1, "it needs one region");
  if (pn_find_attribute(import.op, "sym_name")) {
    module->name = pn_get(&import, "sym_name", PN_LITERAL_STRING)->string;
  }
  int64_t partitions = pn_get_int_or(&import, "mhlo.num_partitions", 1);
  int64_t replicas = pn_get_int_or(&import, "mhlo.num_replicas", 1);
  pn_expect(&import, pn_min(partitions, replicas) >= 1, "it has no devices");
  if (pn_min(partitions, replicas) > 1 || pn_max(partitions, replicas) > PN_MOST_DEVICES) {
    pn_reject(&import, PN_UNIMPLEMENTED,
              "it may have up to %d partitions or replicas, but not both", PN_MOST_DEVICES);
  }
  module->partitions = (int)partitions;
  module->replicas = (int)replicas;
  return import.op->regions.at;
}

pn_module *pn_read_module(pn_arena *arena, pn_bytes program, const char *name) {
  pn_syntax syntax = pn_is_bytecode(program) ? pn_parse_bytecode(arena, program)
                                             : pn_parse_text(arena, program, name);
  pn_importer importer = {.arena = arena,
                          .syntax = &syntax,
                          .bindings = PN_NEW_ARRAY(arena, pn_binding, syntax.types.count)};
  pn_module *module = PN_NEW(arena, pn_module);
  importer.body = open_module(&importer, module);
  importer.devices = (int64_t)module->partitions * module->replicas;
  if (module->partitions > 1) {
    module->annotations = importer.annotations = PN_NEW(arena, pn_annotations);
  }
  const pn_syntax_op *entry = pn_declare_symbols(&importer);
  pn_import import = pn_import_of(&importer, entry);
  for (int i = 0; i < entry->regions.at->arguments.count; i++) {
    importer.uses_host_memory |= memory_of(&import, "arg_attrs", i) != PN_IN_DEVICE;
  }
  pn_add_handlers(&importer);
  module->main = pn_import_regions(&import, entry->regions.at, 1, NULL).at[0];
  pn_verify(arena, module->main);
  describe_signature(&import, module);
  return module;
}
