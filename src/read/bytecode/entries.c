// The entries of bytecode's tables: types, attributes and locations, in the builtin and VHLO
// dialects. The numbers are the codes that those dialects give them.
#include <limits.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "read/bytecode/bytecode.h"

static const pn_syntax_type *take_type(pn_cursor *cursor) {
  return pn_type_at(cursor, pn_take_varint(cursor));
}

const pn_literal *pn_take_literal(pn_cursor *cursor) {
  return pn_literal_at(cursor, pn_take_varint(cursor));
}

static const char *take_string_literal(pn_cursor *cursor) {
  const pn_literal *literal = pn_take_literal(cursor);
  if (literal->kind != PN_LITERAL_STRING) pn_corrupt(cursor, "a name is not a string");
  return literal->string;
}

static const pn_syntax_type *take_tensor_type(pn_cursor *cursor) {
  pn_arena *arena = cursor->file->arena;
  int rank = pn_take_count(cursor);
  int64_t *dims = PN_NEW_ARRAY(arena, int64_t, rank);
  for (int d = 0; d < rank; d++) dims[d] = (int64_t)pn_take_zigzag(cursor);
  return pn_tensor_type(arena, take_type(cursor), (pn_ints){dims, rank});
}

static const pn_syntax_type *take_tuple_type(pn_cursor *cursor) {
  pn_syntax_types members = {0};
  for (int i = pn_take_count(cursor); i > 0; i--) {
    PN_PUSH(cursor->file->arena, &members, take_type(cursor));
  }
  return pn_tuple_type(cursor->file->arena, members);
}

static const pn_syntax_type *type_named(pn_arena *arena, const char *name) {
  const pn_syntax_type *type = pn_named_type(arena, pn_string_bytes(name));
  return type ? type : pn_other_type(arena, pn_format(arena, "type %s", name));
}

static const pn_syntax_type *decode_vhlo_type(pn_cursor *cursor) {
  enum { COMPLEX = 1, TENSOR = 20, BOUNDED = 21, TUPLE = 23, QUANTIZED = 24, UNRANKED = 25 };
  enum { QUANTIZED_PER_AXIS = 30 };
  // clang-format off
  static const char *const names[] = {
      [0] = "i1", [2] = "bf16", "f16", "f32", "f64", "f8E4M3FN", "f8E5M2", "function", "index",
      [10] = "i4", "i8", "i16", "i32", "i64", "ui4", "ui8", "ui16", "ui32", "ui64",
      [22] = "!stablehlo.token", [26] = "witness", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ",
      [31] = "i2", "ui2", "none", "tf32", "f8E4M3", "f8E3M4", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN",
      [40] = "f8E8M0FNU", "buffer", "future"};
  // clang-format on
  pn_arena *arena = cursor->file->arena;
  uint64_t code = pn_take_varint(cursor);
  switch (code) {
  case COMPLEX: return pn_complex_type(arena, take_type(cursor));
  case TENSOR: return take_tensor_type(cursor);
  case BOUNDED: pn_take_varint(cursor); return take_tensor_type(cursor);
  case TUPLE: return take_tuple_type(cursor);
  case QUANTIZED:
  case QUANTIZED_PER_AXIS: return pn_other_type(arena, "a quantized type");
  case UNRANKED: return pn_other_type(arena, "a dynamic shape");
  default: return type_named(arena, code < PN_COUNT_OF(names) ? names[code] : "of a later VHLO");
  }
}

static const pn_syntax_type *decode_builtin_type(pn_cursor *cursor) {
  enum { INTEGER = 0, COMPLEX = 9, TENSOR = 13, TUPLE = 15, UNSIGNED_FLAG = 2 };
  // clang-format off
  static const char *const names[] = {
      [1] = "index", "function", "bf16", "f16", "f32", "f64",
      [21] = "tf32", "f8E5M2", "f8E4M3", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ",
      [28] = "f8E3M4", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU"};
  // clang-format on
  pn_arena *arena = cursor->file->arena;
  uint64_t code = pn_take_varint(cursor);
  switch (code) {
  case INTEGER: {
    unsigned format = (unsigned)pn_take_varint(cursor);
    return type_named(arena,
                      pn_format(arena, format & UNSIGNED_FLAG ? "ui%u" : "i%u", format >> 2));
  }
  case COMPLEX: return pn_complex_type(arena, take_type(cursor));
  case TENSOR: return take_tensor_type(cursor);
  case TUPLE: return take_tuple_type(cursor);
  default:
    return type_named(arena,
                      code < PN_COUNT_OF(names) && names[code] ? names[code] : "of builtin MLIR");
  }
}

static const void *decode_type(pn_cursor *cursor, const pn_table_entry *entry) {
  pn_arena *arena = cursor->file->arena;
  if (entry->is_text) {
    int size = (int)pn_min((int64_t)entry->bytes.size, INT_MAX);
    return type_named(arena, pn_format(arena, "%.*s", size, (const char *)entry->bytes.data));
  }
  switch (entry->dialect) {
  case PN_DIALECT_VHLO: return decode_vhlo_type(cursor);
  case PN_DIALECT_BUILTIN: return decode_builtin_type(cursor);
  // Shardy's ops have StableHLO's own token type, whose code is 0.
  case PN_DIALECT_STABLEHLO:
    return type_named(arena, pn_take_varint(cursor) ? "of a later StableHLO" : "!stablehlo.token");
  default: return pn_other_type(arena, "a type of another dialect");
  }
}

// How an attribute is laid out after its code.
typedef enum {
  OTHER,
  LIST,
  DICTIONARY,
  STRING,
  SYMBOL,
  TYPE,
  UNIT,
  BOOLEAN,
  CHOICE,
  NUMBER,
  ALIAS,
  DENSE
} layout;

static layout layout_of(pn_dialect dialect, uint64_t code) {
  // clang-format off
  static const layout builtin[] = {
      LIST, DICTIONARY, STRING, STRING, SYMBOL, SYMBOL, TYPE, UNIT, NUMBER, NUMBER, [18] = DENSE};
  static const layout vhlo[] = {
      [1] = LIST, BOOLEAN, CHOICE, CHOICE, CHOICE, DICTIONARY, CHOICE, NUMBER, NUMBER, ALIAS,
      [11] = CHOICE, CHOICE, CHOICE, STRING, DENSE, CHOICE, TYPE};
  // clang-format on
  if (dialect == PN_DIALECT_BUILTIN && code < PN_COUNT_OF(builtin)) return builtin[code];
  return dialect == PN_DIALECT_VHLO && code < PN_COUNT_OF(vhlo) ? vhlo[code] : OTHER;
}

static pn_entries take_entries(pn_cursor *cursor, bool named) {
  pn_entries entries = {0};
  for (int i = pn_take_count(cursor); i > 0; i--) {
    const char *name = named ? take_string_literal(cursor) : NULL;
    PN_PUSH(cursor->file->arena, &entries, {name, pn_take_literal(cursor)});
  }
  return entries;
}

static const pn_literal *take_number(pn_cursor *cursor) {
  pn_arena *arena = cursor->file->arena;
  const pn_syntax_type *type = take_type(cursor);
  pn_dtype dtype = type->array.dtype;
  if (type->kind != PN_TYPE_ELEMENT || pn_is_complex(dtype)) return pn_other_literal(arena);
  uint64_t bits = pn_dtypes[dtype].bits <= 8 ? pn_take_byte(cursor) : pn_take_zigzag(cursor);
  return pn_number_literal(arena, dtype, bits);
}

static const pn_literal *take_dense(pn_cursor *cursor) {
  const pn_syntax_type *type = take_type(cursor);
  pn_bytes raw = pn_take_bytes(cursor, pn_take_varint(cursor));
  const pn_literal *dense = pn_dense_literal(cursor->file->arena, type, raw);
  if (!dense) pn_corrupt(cursor, "a constant's size does not match its type");
  return dense;
}

static const pn_literal *take_integer(pn_cursor *cursor) {
  return pn_integer_literal(cursor->file->arena, (int64_t)pn_take_zigzag(cursor));
}

// As in text, less the operand's tuple indices.
static const pn_literal *take_alias(pn_cursor *cursor) {
  pn_arena *arena = cursor->file->arena;
  pn_entries path = {0}, alias = {0};
  for (int i = pn_take_count(cursor); i > 0; i--)
    PN_PUSH(arena, &path, {NULL, take_integer(cursor)});
  PN_PUSH(arena, &alias, {"output_tuple_indices", pn_list_literal(arena, path)});
  PN_PUSH(arena, &alias, {"operand_index", take_integer(cursor)});
  return pn_dictionary_literal(arena, alias);
}

// VHLO writes the type "none" for an optional attribute that is not set.
static pn_literal take_type_literal(pn_cursor *cursor) {
  const pn_syntax_type *type = take_type(cursor);
  bool is_none = type->kind == PN_TYPE_OTHER && strcmp(type->description, "type none") == 0;
  return (pn_literal){.kind = is_none ? PN_LITERAL_ABSENT : PN_LITERAL_TYPE, .type = type};
}

static const void *decode_literal(pn_cursor *cursor, const pn_table_entry *entry) {
  pn_arena *arena = cursor->file->arena;
  bool is_known = !entry->is_text && entry->dialect != PN_DIALECT_OTHER;
  uint64_t code = is_known ? pn_take_varint(cursor) : UINT64_MAX;
  switch (layout_of(entry->dialect, code)) {
  case LIST: return pn_list_literal(arena, take_entries(cursor, false));
  case DICTIONARY: return pn_dictionary_literal(arena, take_entries(cursor, true));
  case STRING:
    return pn_new_literal(arena,
                          (pn_literal){PN_LITERAL_STRING, .elements = pn_take_string(cursor)});
  case SYMBOL: return pn_string_literal(arena, take_string_literal(cursor));
  case TYPE: return pn_new_literal(arena, take_type_literal(cursor));
  case UNIT: return pn_integer_literal(arena, 1);
  case BOOLEAN: return pn_number_literal(arena, PN_PRED, pn_take_varint(cursor));
  case CHOICE: return pn_integer_literal(arena, (int64_t)pn_take_varint(cursor));
  case NUMBER: return take_number(cursor);
  case ALIAS: return take_alias(cursor);
  case DENSE: return take_dense(cursor);
  case OTHER: break;
  }
  const pn_literal *sharding = pn_take_sharding_attribute(cursor, entry->dialect, code);
  return sharding ? sharding : pn_other_literal(arena);
}

// An entry that contains itself runs into the limit on depth.
static const void *decode(const pn_cursor *from, pn_table_entry *entry,
                          const void *(*decoder)(pn_cursor *, const pn_table_entry *)) {
  if (entry->decoded) return entry->decoded;
  if (++from->file->depth > PN_MAX_LITERAL_DEPTH) pn_corrupt(from, "attributes nest too deeply");
  pn_cursor cursor = pn_cursor_over(from->file, entry->bytes);
  entry->decoded = decoder(&cursor, entry);
  from->file->depth--;
  return entry->decoded;
}

const pn_syntax_type *pn_type_at(const pn_cursor *cursor, uint64_t index) {
  pn_bytecode *file = cursor->file;
  return decode(cursor, &file->types.at[pn_checked_index(cursor, index, file->types.count)],
                decode_type);
}

static pn_table_entry *attribute_at(const pn_cursor *cursor, uint64_t index) {
  pn_bytecode *file = cursor->file;
  return &file->attributes.at[pn_checked_index(cursor, index, file->attributes.count)];
}

const pn_literal *pn_literal_at(const pn_cursor *cursor, uint64_t index) {
  return decode(cursor, attribute_at(cursor, index), decode_literal);
}

static pn_source_location take_first_known(pn_cursor *cursor, int count) {
  pn_source_location location = {0};
  for (int i = 0; i < count && !location.file; i++) {
    location = pn_take_location(cursor);
  }
  return location;
}

static pn_source_location take_position(pn_cursor *cursor, bool is_range) {
  pn_source_location location = {.file = take_string_literal(cursor)};
  int numbers = is_range ? pn_take_count(cursor) : 2;
  if (numbers > 0) location.line = (int)(pn_take_varint(cursor) & INT_MAX);
  if (numbers > 1) location.column = (int)(pn_take_varint(cursor) & INT_MAX);
  return location;
}

// JAX puts the op's name outermost, or else its kind, which ends in a colon.
static pn_source_location take_named(pn_cursor *cursor) {
  const char *name = take_string_literal(cursor);
  pn_source_location location = take_first_known(cursor, 1);
  if (*name && name[strlen(name) - 1] != ':') location.name = name;
  return location;
}

// A call site lists the callee first, so the first position is the innermost frame's.
static pn_source_location decode_location(pn_cursor *cursor) {
  enum { CALL_SITE = 10, POSITION, FUSED, FUSED_WITH_METADATA, NAMED, RANGE = 22 };
  switch (pn_take_varint(cursor)) {
  case POSITION: return take_position(cursor, false);
  case RANGE: return take_position(cursor, true);
  case CALL_SITE: return take_first_known(cursor, 2);
  case FUSED:
  case FUSED_WITH_METADATA: return take_first_known(cursor, pn_take_count(cursor));
  case NAMED: return take_named(cursor);
  default: return (pn_source_location){0};
  }
}

pn_source_location pn_take_location(pn_cursor *cursor) {
  pn_bytecode *file = cursor->file;
  pn_table_entry *entry = attribute_at(cursor, pn_take_varint(cursor));
  if (entry->location) return *entry->location;
  pn_source_location *location = PN_NEW(file->arena, pn_source_location);
  entry->location = location;
  if (entry->dialect == PN_DIALECT_BUILTIN && !entry->is_text &&
      file->depth < PN_MAX_LITERAL_DEPTH - 1) {
    pn_cursor inside = pn_cursor_over(file, entry->bytes);
    file->depth++;
    *location = decode_location(&inside);
    file->depth--;
  }
  return *location;
}
