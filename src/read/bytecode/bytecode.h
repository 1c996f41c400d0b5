// What the parts of the bytecode parser share: the file's tables and checked reads.
#pragma once

#include "read/syntax.h"

typedef enum {
  PN_DIALECT_OTHER,
  PN_DIALECT_BUILTIN,
  PN_DIALECT_VHLO,
  PN_DIALECT_STABLEHLO,
  PN_DIALECT_SDY
} pn_dialect;

// An attribute or a type, decoded on first use.
typedef struct {
  pn_bytes bytes;
  pn_dialect dialect;
  bool is_text;
  const void *decoded;
  const pn_source_location *location; // Decoded as a location.
} pn_table_entry;

typedef struct {
  pn_arena *arena;
  const uint8_t *start;
  PN_LIST(const char *) strings; // Each ends where the next starts, the last one too.
  PN_LIST(pn_table_entry) attributes, types;
  int depth; // Of the entries being decoded.
} pn_bytecode;

typedef struct {
  pn_bytecode *file;
  const uint8_t *at, *end;
} pn_cursor;

static inline pn_cursor pn_cursor_over(pn_bytecode *file, pn_bytes bytes) {
  return (pn_cursor){file, bytes.data, (const uint8_t *)bytes.data + bytes.size};
}

_Noreturn void pn_corrupt(const pn_cursor *cursor, const char *problem);

pn_bytes pn_take_bytes(pn_cursor *cursor, uint64_t size);
uint8_t pn_take_byte(pn_cursor *cursor);
uint64_t pn_take_varint(pn_cursor *cursor);
uint64_t pn_take_flagged(pn_cursor *cursor, bool *flag); // A varint whose lowest bit is a flag.
uint64_t pn_take_zigzag(pn_cursor *cursor);
pn_bytes pn_take_string(pn_cursor *cursor); // A NUL follows it.

// `index`, if it is below `count`.
int pn_checked_index(const pn_cursor *cursor, uint64_t index, int count);
int pn_take_index(pn_cursor *cursor, int count);

// `count`, if that many items of at least a byte each can follow.
int pn_checked_count(const pn_cursor *cursor, uint64_t count);
int pn_take_count(pn_cursor *cursor);

// The table entry with a number: one that is given, or the next that the cursor reads.
const pn_syntax_type *pn_type_at(const pn_cursor *cursor, uint64_t index);
const pn_literal *pn_literal_at(const pn_cursor *cursor, uint64_t index);
const pn_literal *pn_take_literal(pn_cursor *cursor);
pn_source_location pn_take_location(pn_cursor *cursor);

// The names of the attributes that an op stores as properties, with spaces between; NULL for an op
// that has none that matter. `op` includes the dialect and version. A name that ends in '?' is
// optional.
const char *pn_property_names(const char *op);

// Decodes an attribute about meshes or shardings, after its code, into the form that
// read/syntax.h describes. Returns NULL, having taken nothing, for any other code.
const pn_literal *pn_take_sharding_attribute(pn_cursor *cursor, pn_dialect dialect, uint64_t code);
