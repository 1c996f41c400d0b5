// The bytecode of Shardy's attributes, and of VHLO's groups that are given as a mesh's axes.
#include "base/numbers.h"
#include "read/bytecode/bytecode.h"

typedef enum {
  END,
  NUMBER,
  NUMBERS,
  FLAGGED_NUMBER, // Its lowest bit says whether it is set.
  BYTE,
  STRING,
  ATTRIBUTE,
  ATTRIBUTES,
  FLAGGED_ATTRIBUTE,
  ATTRIBUTE_IF, // It follows a number that is not zero.
} encoding;

// An attribute whose only field has no name stands for that field.
typedef struct {
  encoding encoding;
  const char *name;
} field;

enum { MOST_FIELDS = 5 };

#define SHARDING \
  {ATTRIBUTE, "mesh"}, {ATTRIBUTES, "dims"}, { ATTRIBUTES, "replicated" }

static const struct {
  pn_dialect dialect;
  unsigned code;
  field fields[MOST_FIELDS + 1];
} records[] = {
    {PN_DIALECT_SDY, 0, {{ATTRIBUTES, NULL}}},
    {PN_DIALECT_SDY, 1, {{STRING, "name"}, {NUMBER, "size"}}},
    {PN_DIALECT_SDY, 2, {{ATTRIBUTES, "axes"}, {NUMBERS, "device_ids"}}},
    {PN_DIALECT_SDY, 3, {{NUMBER, "pre_size"}, {NUMBER, "size"}}},
    {PN_DIALECT_SDY, 4, {{STRING, "name"}, {FLAGGED_ATTRIBUTE, "part"}}},
    {PN_DIALECT_SDY, 5, {{ATTRIBUTES, "axes"}, {BYTE, "closed"}, {FLAGGED_NUMBER, "priority"}}},
    {PN_DIALECT_SDY, 6, {SHARDING}},
    {PN_DIALECT_SDY, 7, {{ATTRIBUTES, NULL}}},
    {PN_DIALECT_SDY, 15, {SHARDING, {ATTRIBUTES, "unreduced"}}},
    {PN_DIALECT_SDY, 16, {{ATTRIBUTES, NULL}}},
    {PN_DIALECT_SDY, 17, {SHARDING, {ATTRIBUTES, "unreduced"}, {NUMBER, "reduction"}}},
    {PN_DIALECT_VHLO, 21, {{NUMBER, "pre_size"}, {NUMBER, "size"}}},
    {PN_DIALECT_VHLO, 22, {{ATTRIBUTE, "name"}, {ATTRIBUTE_IF, "part"}}},
    {PN_DIALECT_VHLO, 23, {{ATTRIBUTE, "mesh"}, {ATTRIBUTE, "axes"}}},
    {PN_DIALECT_VHLO, 24, {{ATTRIBUTE, "name"}, {NUMBER, "size"}}},
    {PN_DIALECT_VHLO, 25, {{ATTRIBUTE, "axes"}, {FLAGGED_ATTRIBUTE, "device_ids"}}},
};

// NULL if it is not set.
static const pn_literal *take_field(pn_cursor *cursor, encoding how) {
  pn_arena *arena = cursor->file->arena;
  switch (how) {
  case NUMBER: return pn_integer_literal(arena, (int64_t)pn_take_zigzag(cursor));
  case BYTE: return pn_integer_literal(arena, pn_take_byte(cursor));
  case STRING: return pn_string_literal(arena, pn_take_string(cursor).data);
  case ATTRIBUTE: return pn_take_literal(cursor);
  case ATTRIBUTE_IF: return pn_take_varint(cursor) ? pn_take_literal(cursor) : NULL;
  case FLAGGED_NUMBER:
  case FLAGGED_ATTRIBUTE: {
    bool is_set;
    uint64_t value = pn_take_flagged(cursor, &is_set);
    if (!is_set) return NULL;
    return how == FLAGGED_NUMBER ? pn_integer_literal(arena, (int64_t)value)
                                 : pn_literal_at(cursor, value);
  }
  default: {
    pn_entries items = {0};
    for (int i = pn_take_count(cursor); i > 0; i--) {
      PN_PUSH(arena, &items, {NULL, take_field(cursor, how == NUMBERS ? NUMBER : ATTRIBUTE)});
    }
    return pn_list_literal(arena, items);
  }
  }
}

const pn_literal *pn_take_sharding_attribute(pn_cursor *cursor, pn_dialect dialect, uint64_t code) {
  for (int i = 0; i < PN_COUNT_OF(records); i++) {
    if (records[i].dialect != dialect || records[i].code != code) continue;
    pn_entries entries = {0};
    for (const field *each = records[i].fields; each->encoding; each++) {
      const pn_literal *value = take_field(cursor, each->encoding);
      if (!each->name) return value;
      if (value) PN_PUSH(cursor->file->arena, &entries, {each->name, value});
    }
    return pn_dictionary_literal(cursor->file->arena, entries);
  }
  return NULL;
}
