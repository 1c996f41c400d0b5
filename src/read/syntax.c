#include "read/syntax.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "ir/verify.h"

enum { MAX_TUPLE_LEAVES = 1 << 16 };

static const pn_syntax_type *new_type(pn_arena *arena, pn_syntax_type type) {
  return PN_COPY_ARRAY(arena, pn_syntax_type, &type, 1);
}

const pn_syntax_type *pn_other_type(pn_arena *arena, const char *description) {
  return new_type(arena, (pn_syntax_type){.leaf_count = 1, .description = description});
}

static const pn_syntax_type *element_type(pn_arena *arena, pn_dtype dtype) {
  return new_type(arena, (pn_syntax_type){dtype == PN_TOKEN ? PN_TYPE_ARRAY : PN_TYPE_ELEMENT,
                                          .array.dtype = dtype, .leaf_count = 1,
                                          .description = "a scalar outside a tensor"});
}

const pn_syntax_type *pn_named_type(pn_arena *arena, pn_bytes name) {
  for (int dtype = PN_TOKEN - 1; dtype >= 0; dtype--) {
    if (pn_spells(name, pn_dtypes[dtype].name)) return element_type(arena, dtype);
  }
  if (pn_spells(name, "!stablehlo.token")) return element_type(arena, PN_TOKEN);
  if (pn_spells(name, "index")) return element_type(arena, PN_S64);
  return pn_spells(name, "tf32") ? pn_other_type(arena, "type tf32") : NULL;
}

const pn_syntax_type *pn_complex_type(pn_arena *arena, const pn_syntax_type *part) {
  pn_dtype dtype = part->array.dtype;
  if (part->kind != PN_TYPE_ELEMENT || (dtype != PN_F32 && dtype != PN_F64)) {
    return pn_other_type(arena, "a complex type other than that of f32 or f64");
  }
  return element_type(arena, dtype == PN_F32 ? PN_C64 : PN_C128);
}

const pn_syntax_type *pn_tensor_type(pn_arena *arena, const pn_syntax_type *element, pn_ints dims) {
  if (element->kind == PN_TYPE_OTHER) return element;
  if (element->kind != PN_TYPE_ELEMENT) return pn_other_type(arena, "a tensor of non-numbers");
  if (dims.count > PN_MAX_INPUT_RANK) {
    return pn_other_type(arena, pn_format(arena, "a rank above %d", PN_MAX_INPUT_RANK));
  }
  PN_EACH (size, dims) {
    if (*size < 0) return pn_other_type(arena, "a dynamic shape");
  }
  pn_type array = {element->array.dtype, pn_ints_copy(arena, dims)};
  if (!pn_type_is_valid(array)) return pn_other_type(arena, "an array of more than 2^48 bytes");
  return new_type(arena, (pn_syntax_type){PN_TYPE_ARRAY, array, .leaf_count = 1});
}

const pn_syntax_type *pn_tuple_type(pn_arena *arena, pn_syntax_types members) {
  pn_syntax_type tuple = {PN_TYPE_TUPLE, .members = members};
  PN_EACH (member, members) {
    tuple.leaf_count += (*member)->leaf_count;
    tuple.depth = (int)pn_max(tuple.depth, (*member)->depth + 1);
    if (tuple.leaf_count > MAX_TUPLE_LEAVES || tuple.depth > PN_MAX_LITERAL_DEPTH) {
      return pn_other_type(arena, "a tuple this large");
    }
  }
  return new_type(arena, tuple);
}

const pn_literal *pn_new_literal(pn_arena *arena, pn_literal literal) {
  return PN_COPY_ARRAY(arena, pn_literal, &literal, 1);
}

const pn_literal *pn_other_literal(pn_arena *arena) { return PN_NEW(arena, pn_literal); }

const pn_literal *pn_number_literal(pn_arena *arena, pn_dtype dtype, uint64_t bits) {
  pn_literal number = {pn_is_float(dtype) ? PN_LITERAL_FLOAT : PN_LITERAL_INTEGER, .dtype = dtype};
  if (pn_is_float(dtype)) {
    number.real = pn_decode_float(dtype, bits);
  } else {
    number.integer = pn_decode_integer(dtype, bits);
  }
  return pn_new_literal(arena, number);
}

const pn_literal *pn_integer_literal(pn_arena *arena, int64_t value) {
  return pn_number_literal(arena, PN_S64, (uint64_t)value);
}

const pn_literal *pn_string_literal(pn_arena *arena, const char *string) {
  return pn_new_literal(arena,
                        (pn_literal){PN_LITERAL_STRING, .elements = pn_string_bytes(string)});
}

const pn_literal *pn_list_literal(pn_arena *arena, pn_entries items) {
  return pn_new_literal(arena, (pn_literal){PN_LITERAL_LIST, .entries = items});
}

const pn_literal *pn_dictionary_literal(pn_arena *arena, pn_entries entries) {
  return pn_new_literal(arena, (pn_literal){PN_LITERAL_DICTIONARY, .entries = entries});
}

// Booleans come as a bit each, as a byte each, or as one byte of all ones for "all true".
static pn_bytes unpack_booleans(pn_arena *arena, pn_bytes raw, size_t count) {
  const uint8_t *bytes = raw.data;
  bool all_true = raw.size == 1 && bytes[0] == UINT8_MAX;
  bool packed = !all_true && raw.size != count && raw.size == (count + 7) / 8;
  size_t size = packed ? count : raw.size;
  uint8_t *flags = PN_NEW_ARRAY(arena, uint8_t, size);
  for (size_t i = 0; i < size; i++) flags[i] = packed ? bytes[i / 8] >> i % 8 & 1 : bytes[i] != 0;
  return (pn_bytes){flags, size};
}

static pn_bytes clear_upper_bits(pn_arena *arena, pn_bytes raw, int bits) {
  uint8_t *bytes = PN_COPY_ARRAY(arena, uint8_t, raw.data, raw.size);
  for (size_t i = 0; i < raw.size; i++) bytes[i] &= pn_bit(bits) - 1;
  return (pn_bytes){bytes, raw.size};
}

const pn_literal *pn_dense_literal(pn_arena *arena, const pn_syntax_type *type, pn_bytes raw) {
  if (type->kind != PN_TYPE_ARRAY) return pn_other_literal(arena);
  pn_dtype dtype = type->array.dtype;
  if (dtype == PN_PRED) {
    raw = unpack_booleans(arena, raw, (size_t)pn_element_count(type->array));
  } else if (pn_dtypes[dtype].bits < 8) {
    raw = clear_upper_bits(arena, raw, pn_dtypes[dtype].bits);
  }
  int64_t size = (int64_t)raw.size;
  if (dtype == PN_TOKEN || (size != pn_dtype_bytes(dtype) && size != pn_byte_size(type->array))) {
    return NULL;
  }
  return pn_new_literal(arena, (pn_literal){PN_LITERAL_DENSE, type, .elements = raw});
}

const pn_literal *pn_find_entry(pn_entries entries, const char *name) {
  PN_EACH (entry, entries) {
    if (!entry->name || strcmp(entry->name, name) != 0) continue;
    return entry->value->kind == PN_LITERAL_ABSENT ? NULL : entry->value;
  }
  return NULL;
}

pn_entries pn_entries_of(const pn_literal *literal) {
  bool has_entries =
      literal && (literal->kind == PN_LITERAL_LIST || literal->kind == PN_LITERAL_DICTIONARY);
  return has_entries ? literal->entries : (pn_entries){0};
}

const pn_literal *pn_find_attribute(const pn_syntax_op *op, const char *name) {
  const pn_literal *value = pn_find_entry(op->attributes, name);
  return value ? value : pn_find_entry(pn_entries_of(op->extras), name);
}
