#include "ir/print.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "ir/fields.h"

enum { LONGEST_PRINTED_CONSTANT = 16 };

static void print_list(pn_text *text, pn_ints ints) {
  pn_print(text, "[");
  pn_print_ints(text, ints);
  pn_print(text, "]");
}

static void print_type(pn_text *text, pn_type type) {
  if (type.dtype == PN_TOKEN) {
    pn_print(text, "token");
  } else {
    pn_print_array_type(text, type.dtype, type.dims);
  }
}

const char *pn_type_name(pn_arena *arena, pn_type type) {
  pn_text text = {.arena = arena};
  print_type(&text, type);
  return text.data;
}

static void print_element(pn_text *text, pn_dtype dtype, const char *element) {
  size_t width = (size_t)pn_dtype_bytes(dtype);
  if (pn_is_complex(dtype)) {
    for (size_t part = 0; part < 2; part++) {
      pn_print(text, part ? "," : "(");
      print_element(text, pn_real_dtype(dtype), element + part * width / 2);
    }
    pn_print(text, ")");
    return;
  }
  uint64_t bits = 0;
  memcpy(&bits, element, width);
  if (pn_is_float(dtype)) {
    pn_print(text, "%.*g", dtype == PN_F64 ? 17 : 9, pn_decode_float(dtype, bits));
  } else if (pn_is_signed(dtype)) {
    pn_print(text, "%" PRId64, pn_decode_integer(dtype, bits));
  } else {
    pn_print(text, "%" PRIu64, bits);
  }
}

static void print_elements(pn_text *text, pn_dtype dtype, pn_bytes elements) {
  size_t width = (size_t)pn_dtype_bytes(dtype), count = width ? elements.size / width : 0;
  if (count > LONGEST_PRINTED_CONSTANT) {
    pn_print(text, "<hash %016" PRIx64 ">", pn_hash_bytes(0, elements.data, elements.size));
    return;
  }
  if (count != 1) pn_print(text, "[");
  for (size_t i = 0; i < count; i++) {
    if (i) pn_print(text, ",");
    print_element(text, dtype, (const char *)elements.data + i * width);
  }
  if (count != 1) pn_print(text, "]");
}

static void print_custom_call(pn_text *text, const pn_custom_call *call) {
  pn_print(text, "%s", call->target);
  for (int i = 0; i < call->setting_count; i++) {
    pn_print(text, " %s=%.17g", call->settings[i].name, call->settings[i].value);
  }
}

// A routine is a row of integers: target/routine.h.
static void print_routine(pn_text *text, const int64_t *row) {
  int count = sizeof(pn_routine) / sizeof *row;
  while (count && !row[count - 1]) count--;
  print_list(text, (pn_ints){row, count});
}

static void print_field(pn_text *text, const pn_node *node, const pn_field *field) {
  static const char *const directions[] = {"eq", "ne", "ge", "gt", "le", "lt"};
  const void *value = pn_field_value(node->op, &node->attributes, field);
  if (value == &node->attributes.compare.direction && node->op == PN_OP_COMPARE) {
    pn_print(text, " %s", directions[node->attributes.compare.direction]);
    return;
  }
  if (value == &node->attributes.collective.kind && node->op == PN_OP_COLLECTIVE) {
    pn_print(text, " %s", pn_collective_name(&node->attributes.collective));
    return;
  }
  if (field->kind == PN_FIELD_INTS && !((const pn_ints *)value)->count) return;
  if (field->kind == PN_FIELD_FLAG && !*(const int64_t *)value) return;
  pn_print(text, " %s=", field->name);
  switch (field->kind) {
  case PN_FIELD_FLAG:
  case PN_FIELD_INT: pn_print(text, "%" PRId64, *(const int64_t *)value); break;
  case PN_FIELD_INTS: print_list(text, *(const pn_ints *)value); break;
  case PN_FIELD_ELEMENTS:
    print_elements(text, node->results.at[0]->type.dtype, *(const pn_bytes *)value);
    break;
  case PN_FIELD_BYTES: pn_print(text, "%zu bytes", ((const pn_bytes *)value)->size); break;
  case PN_FIELD_CUSTOM_CALL: print_custom_call(text, value); break;
  case PN_FIELD_ROUTINE: print_routine(text, value); break;
  }
}

static void print_values(pn_text *text, pn_values values, bool with_types) {
  for (int i = 0; i < values.count; i++) {
    pn_print(text, "%s%%%d%s", i ? ", " : "", values.at[i]->id, with_types ? ": " : "");
    if (with_types) print_type(text, values.at[i]->type);
  }
}

static void print_graph(pn_text *text, const pn_graph *graph, int indent);

static void print_node(pn_text *text, const pn_node *node, int indent) {
  pn_print(text, "%*s", indent, "");
  print_values(text, node->results, true);
  pn_print(text, "%s%s%s", node->results.count ? " = " : "", pn_ops[node->op].name,
           node->operands.count ? " " : "");
  print_values(text, node->operands, false);
  pn_fields fields = pn_fields_of(node->op);
  PN_EACH (field, fields) print_field(text, node, field);
  pn_print(text, "\n");
  PN_EACH (region, node->regions) print_graph(text, *region, indent + 2);
}

static void print_graph(pn_text *text, const pn_graph *graph, int indent) {
  pn_print(text, "%*s(", indent, "");
  print_values(text, graph->parameters, true);
  pn_print(text, ") {\n");
  PN_EACH (node, graph->nodes) print_node(text, *node, indent + 2);
  pn_print(text, "%*s  return%s", indent, "", graph->results.count ? " " : "");
  print_values(text, graph->results, false);
  pn_print(text, "\n%*s}\n", indent, "");
}

void pn_print_graph(pn_text *text, const pn_graph *graph) { print_graph(text, graph, 0); }
