// A handler's checked view of the op that it imports.
#include <string.h>

#include "base/numbers.h"
#include "ir/verify.h"
#include "read/import/import.h"

enum { LONGEST_LIST = 2 * PN_MAX_RANK };

void pn_reject(const pn_import *import, pn_code code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(code, format, values);
  va_end(values);
  pn_raise_status(import->arena, pn_status_at(status, import->location, import->op->name));
}

pn_value *pn_get_operand(const pn_import *import, int position) {
  pn_expect(import, position < import->operands.count, "an operand is missing");
  return import->operands.at[position];
}

pn_type pn_declared_type(const pn_import *import) {
  pn_expect(import, import->result_count, "it has no result");
  return import->types[0];
}

pn_values pn_only_result(const pn_import *import, pn_value *value) {
  return pn_values_kept(import->arena, PN_VALUES(value));
}

pn_values pn_import_node(const pn_import *import, pn_attributes attributes, pn_regions regions) {
  return pn_build(import->builder, &(pn_node_spec){import->ir_op, import->operands, import->types,
                                                   import->result_count, regions, attributes});
}

pn_values pn_import_plain(pn_import *import) {
  return pn_import_node(import, (pn_attributes){0}, (pn_regions){0});
}

pn_values pn_import_as(pn_import *import, pn_op op) {
  import->ir_op = op;
  return pn_import_plain(import);
}

pn_values pn_forward_operands(pn_import *import) { return import->operands; }

_Noreturn static void reject_attribute(const pn_import *import, const char *name) {
  pn_reject(import, PN_INVALID_ARGUMENT, "the attribute %s is missing or malformed", name);
}

const pn_literal *pn_get(const pn_import *import, const char *name, pn_literal_kind kind) {
  const pn_literal *literal = pn_find_attribute(import->op, name);
  if (!literal || literal->kind != kind) reject_attribute(import, name);
  return literal;
}

int64_t pn_get_int(const pn_import *import, const char *name) {
  return pn_get(import, name, PN_LITERAL_INTEGER)->integer;
}

int64_t pn_get_int_or(const pn_import *import, const char *name, int64_t otherwise) {
  return pn_find_attribute(import->op, name) ? pn_get_int(import, name) : otherwise;
}

typedef struct {
  int64_t *at;
  int count, capacity;
} int_buffer;

// Numbers past the limit on sizes stay past it, but too small to overflow a sum.
static bool append_int(int_buffer *buffer, int64_t value) {
  if (buffer->count == buffer->capacity) return false;
  buffer->at[buffer->count++] = pn_clamp(value, -PN_MAX_SIZE - 1, PN_MAX_SIZE + 1);
  return true;
}

static bool append_dense(int_buffer *buffer, const pn_literal *dense) {
  pn_type type = dense->type->array;
  size_t width = (size_t)pn_dtype_bytes(type.dtype);
  size_t step = dense->elements.size > width ? width : 0;
  if (type.dtype != PN_PRED && !pn_is_integer(type.dtype)) return false;
  for (int64_t i = 0; i < pn_element_count(type); i++) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)dense->elements.data + i * step, width);
    if (!append_int(buffer, pn_decode_integer(type.dtype, bits))) return false;
  }
  return true;
}

static bool append_ints(int_buffer *buffer, const pn_literal *literal, int levels) {
  if (literal->kind == PN_LITERAL_INTEGER) return append_int(buffer, literal->integer);
  if (literal->kind == PN_LITERAL_DENSE) return append_dense(buffer, literal);
  if (literal->kind != PN_LITERAL_LIST || !levels || literal->entries.count > buffer->capacity) {
    return false;
  }
  PN_EACH (entry, literal->entries) {
    if (!append_ints(buffer, entry->value, levels - 1)) return false;
  }
  return true;
}

pn_ints pn_get_ints(const pn_import *import, const char *name) {
  const pn_literal *literal = pn_find_attribute(import->op, name);
  int64_t numbers[LONGEST_LIST];
  int_buffer buffer = {numbers, .capacity = LONGEST_LIST};
  if (literal && !append_ints(&buffer, literal, 2)) reject_attribute(import, name);
  return pn_ints_copy(import->arena, (pn_ints){buffer.at, buffer.count});
}

pn_ints pn_device_list(const pn_import *import, const pn_literal *literal) {
  if (!literal) return (pn_ints){0};
  int64_t count = literal->kind == PN_LITERAL_DENSE ? pn_element_count(literal->type->array)
                                                    : pn_entries_of(literal).count;
  int_buffer buffer = {.capacity = (int)pn_min(count, 4L * PN_MOST_DEVICES)};
  buffer.at = PN_NEW_ARRAY(import->arena, int64_t, buffer.capacity);
  pn_expect(import, append_ints(&buffer, literal, 1), "a list of devices is malformed");
  return (pn_ints){buffer.at, buffer.count};
}

int64_t pn_choice_among(const pn_import *import, const pn_literal *literal,
                        const char *const *choices) {
  if (!literal) return 0;
  for (int i = 0; choices[i]; i++) {
    if (literal->kind == PN_LITERAL_INTEGER && literal->integer == i) return i;
    if (literal->kind == PN_LITERAL_STRING && strcmp(literal->string, choices[i]) == 0) return i;
  }
  pn_reject(import, PN_INVALID_ARGUMENT, "an attribute is none of %s, %s and the like", choices[0],
            choices[1]);
}
