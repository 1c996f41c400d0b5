// MLIR bytecode: its sections, and the ops in them.
#include "read/bytecode/bytecode.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

static const char magic[] = {'M', 'L', (char)0xEF, 'R'};

enum { VERSION = 6 };
enum { STRINGS, DIALECTS, ENTRIES, ENTRY_SIZES, OPS, PROPERTIES = 8, SECTION_COUNT };

// Which parts an op has.
enum {
  HAS_ATTRIBUTES = 1 << 0,
  HAS_RESULTS = 1 << 1,
  HAS_OPERANDS = 1 << 2,
  HAS_SUCCESSORS = 1 << 3,
  HAS_REGIONS = 1 << 4,
  HAS_USE_ORDERS = 1 << 5,
  HAS_PROPERTIES = 1 << 6,
};

typedef struct {
  const char *name;
  bool optional; // Its index has a flag that says whether it is set.
} property;

typedef struct {
  const char *name;
  PN_LIST(property) properties;
} op_kind;

typedef struct {
  pn_bytecode file;
  PN_LIST(const char *) dialects;
  PN_LIST(op_kind) kinds;
  PN_LIST(pn_bytes) properties;
  pn_syntax syntax;
  // Operands index `slots`, counting from `base`, where the innermost isolated region begins. A
  // region takes the slots for all its values at once. They hold -1 until the value is defined.
  PN_LIST(int) slots;
  int base, next_slot, depth;
  int64_t unclaimed_bytes; // Each value needs one, which bounds the work of making slots.
} parser;

bool pn_is_bytecode(pn_bytes program) {
  return program.size >= sizeof magic && memcmp(program.data, magic, sizeof magic) == 0;
}

static pn_cursor take_section(pn_cursor *cursor, int *id) {
  enum { ALIGNED = 0x80 };
  uint8_t header = pn_take_byte(cursor);
  uint64_t size = pn_take_varint(cursor);
  if (header & ALIGNED) {
    uint64_t alignment = pn_take_varint(cursor);
    if (!pn_is_power_of_two((int64_t)alignment)) pn_corrupt(cursor, "an alignment is invalid");
    pn_take_bytes(cursor, -(uint64_t)(cursor->at - cursor->file->start) & (alignment - 1));
  }
  *id = header & ~ALIGNED;
  return pn_cursor_over(cursor->file, pn_take_bytes(cursor, size));
}

// The sizes come last string first, and count a closing NUL.
static void read_strings(pn_bytecode *file, pn_cursor cursor) {
  file->strings.count = pn_take_count(&cursor);
  file->strings.at = PN_NEW_ARRAY(file->arena, const char *, file->strings.count + 1);
  file->strings.at[file->strings.count] = (const char *)cursor.end;
  for (int i = file->strings.count - 1; i >= 0; i--) {
    int size = pn_take_count(&cursor);
    if (!size || cursor.end[-1]) pn_corrupt(&cursor, "a string has no end");
    cursor.end -= size;
    file->strings.at[i] = (const char *)cursor.end;
  }
}

static const char *take_flagged_string(pn_cursor *cursor, bool *flag) {
  uint64_t index = pn_take_flagged(cursor, flag);
  return cursor->file->strings.at[pn_checked_index(cursor, index, cursor->file->strings.count)];
}

static const char *take_dialect(parser *p, pn_cursor *cursor) {
  return p->dialects.at[pn_take_index(cursor, p->dialects.count)];
}

// A later version of an op with properties keeps its full name, so that it is refused, not misread.
static const char *plain_name(pn_arena *arena, const char *full_name) {
  const char *name = strchr(full_name, '.') + 1, *version = strrchr(name, '_');
  if (pn_starts_with(pn_string_bytes(full_name), "builtin.")) return name;
  if (!pn_starts_with(pn_string_bytes(full_name), "vhlo.") || !version) return full_name;
  const char *plain = pn_format(arena, "%.*s", (int)(version - name), name);
  bool had_properties = pn_property_names(pn_format(arena, "vhlo.%s_v1", plain));
  return had_properties && !pn_property_names(full_name) ? full_name : plain;
}

static op_kind describe_op(pn_arena *arena, const char *dialect, const char *name) {
  if (strcmp(dialect, "func") == 0) {
    pn_raise(arena, PN_UNIMPLEMENTED,
             "this bytecode is not a portable artifact; serialize it as VHLO, or pass it as text");
  }
  const char *full_name = pn_format(arena, "%.32s.%.200s", dialect, name);
  op_kind kind = {.name = plain_name(arena, full_name)};
  for (const char *names = pn_property_names(full_name); names && *names;) {
    int size = (int)strcspn(names, " ");
    bool optional = names[size - 1] == '?';
    PN_PUSH(arena, &kind.properties, {pn_format(arena, "%.*s", size - optional, names), optional});
    names += size + (names[size] == ' ');
  }
  return kind;
}

static void read_dialects(parser *p, pn_cursor cursor) {
  pn_arena *arena = p->file.arena;
  bool flag;
  for (int i = pn_take_count(&cursor), id; i > 0; i--) {
    PN_PUSH(arena, &p->dialects, take_flagged_string(&cursor, &flag));
    if (flag) take_section(&cursor, &id); // The dialect's version.
  }
  pn_take_varint(&cursor); // The number of op names.
  while (cursor.at < cursor.end) {
    const char *dialect = take_dialect(p, &cursor);
    for (int i = pn_take_count(&cursor); i > 0; i--) {
      PN_PUSH(arena, &p->kinds, describe_op(arena, dialect, take_flagged_string(&cursor, &flag)));
    }
  }
}

static pn_dialect dialect_named(const char *name) {
  static const char *const names[] = {[PN_DIALECT_BUILTIN] = "builtin", "vhlo", "stablehlo", "sdy"};
  pn_dialect dialect = PN_DIALECT_SDY;
  while (dialect != PN_DIALECT_OTHER && strcmp(name, names[dialect]) != 0) dialect--;
  return dialect;
}

static void read_entries(parser *p, pn_cursor sizes, pn_cursor data) {
  pn_bytecode *file = &p->file;
  int attribute_count = pn_take_count(&sizes);
  pn_take_count(&sizes); // The number of types.
  while (sizes.at < sizes.end) {
    pn_dialect dialect = dialect_named(take_dialect(p, &sizes));
    for (int i = pn_take_count(&sizes); i > 0; i--) {
      bool is_binary;
      pn_bytes bytes = pn_take_bytes(&data, pn_take_flagged(&sizes, &is_binary));
      __auto_type table =
          file->attributes.count < attribute_count ? &file->attributes : &file->types;
      PN_PUSH(file->arena, table, {.bytes = bytes, .dialect = dialect, .is_text = !is_binary});
    }
  }
}

static void read_properties(parser *p, pn_cursor cursor) {
  for (int i = cursor.at < cursor.end ? pn_take_count(&cursor) : 0; i > 0; i--) {
    PN_PUSH(p->file.arena, &p->properties, pn_take_bytes(&cursor, pn_take_varint(&cursor)));
  }
}

static void take_properties(parser *p, pn_cursor *cursor, const op_kind *kind, pn_syntax_op *op) {
  int index = pn_take_index(cursor, p->properties.count);
  pn_cursor values = pn_cursor_over(&p->file, p->properties.at[index]);
  PN_EACH (each, kind->properties) {
    bool is_set = true;
    uint64_t value = each->optional ? pn_take_flagged(&values, &is_set) : pn_take_varint(&values);
    if (!is_set) continue;
    PN_PUSH(p->file.arena, &op->attributes, {each->name, pn_literal_at(&values, value)});
  }
}

static void skip_use_orders(pn_cursor *cursor, int value_count) {
  for (int i = value_count > 1 ? pn_take_count(cursor) : 1; i > 0; i--) {
    if (value_count > 1) pn_take_varint(cursor);
    for (uint64_t uses = pn_take_varint(cursor) >> 1; uses > 0; uses--) pn_take_varint(cursor);
  }
}

static pn_value_range take_value_types(parser *p, pn_cursor *cursor, bool are_arguments) {
  pn_value_range values = {p->syntax.types.count, pn_take_count(cursor)};
  for (int i = 0; i < values.count; i++) {
    bool has_location = false;
    uint64_t type = are_arguments ? pn_take_flagged(cursor, &has_location) : pn_take_varint(cursor);
    PN_PUSH(p->file.arena, &p->syntax.types, pn_type_at(cursor, type));
    if (has_location) pn_take_varint(cursor);
  }
  return values;
}

static void define_values(parser *p, const pn_cursor *cursor, pn_value_range values) {
  for (int i = 0; i < values.count; i++) {
    p->slots.at[pn_checked_index(cursor, p->next_slot++, p->slots.count)] = values.first + i;
  }
}

static void take_operands(parser *p, pn_cursor *cursor, pn_syntax_op *op) {
  for (int i = pn_take_count(cursor); i > 0; i--) {
    int slot = p->base + pn_take_index(cursor, p->slots.count - p->base);
    if (p->slots.at[slot] < 0) pn_corrupt(cursor, "a value is used before it is defined");
    PN_PUSH(p->file.arena, &op->operands, p->slots.at[slot]);
  }
}

static pn_syntax_block take_block(parser *p, pn_cursor *cursor);

static pn_syntax_block take_region(parser *p, pn_cursor *cursor) {
  uint64_t block_count = pn_take_varint(cursor);
  if (!block_count) return (pn_syntax_block){0};
  if (block_count > 1) pn_corrupt(cursor, "a region has several blocks");
  int first_slot = p->slots.count, outer_next_slot = p->next_slot;
  int value_count = pn_take_count(cursor);
  p->unclaimed_bytes -= value_count;
  if (p->unclaimed_bytes < 0) pn_corrupt(cursor, "there are more values than bytes");
  for (int i = 0; i < value_count; i++) PN_PUSH(p->file.arena, &p->slots, -1);
  p->next_slot = first_slot;
  pn_syntax_block block = take_block(p, cursor);
  p->slots.count = first_slot;
  p->next_slot = outer_next_slot;
  return block;
}

static void take_regions(parser *p, pn_cursor *cursor, pn_syntax_op *op) {
  if (++p->depth > PN_MAX_BLOCK_DEPTH) {
    pn_raise(p->file.arena, PN_UNIMPLEMENTED, "regions nest more than %d deep", PN_MAX_NESTING);
  }
  bool isolated;
  int count = pn_checked_count(cursor, pn_take_flagged(cursor, &isolated)), outer_base = p->base,
      id;
  pn_cursor section;
  if (isolated) {
    section = take_section(cursor, &id);
    cursor = &section;
    p->base = p->slots.count;
  }
  for (int i = 0; i < count; i++) PN_PUSH(p->file.arena, &op->regions, take_region(p, cursor));
  p->base = outer_base;
  p->depth--;
}

static pn_syntax_op *take_op(parser *p, pn_cursor *cursor) {
  pn_syntax_op *op = PN_NEW(p->file.arena, pn_syntax_op);
  const op_kind *kind = &p->kinds.at[pn_take_index(cursor, p->kinds.count)];
  uint8_t parts = pn_take_byte(cursor);
  op->name = kind->name;
  op->location = pn_take_location(cursor);
  if (parts & HAS_ATTRIBUTES) op->extras = pn_take_literal(cursor);
  if (parts & HAS_PROPERTIES) take_properties(p, cursor, kind, op);
  if (parts & HAS_RESULTS) op->results = take_value_types(p, cursor, false);
  if (parts & HAS_OPERANDS) take_operands(p, cursor, op);
  if (parts & HAS_SUCCESSORS) pn_corrupt(cursor, "an op branches to another block");
  if (parts & HAS_USE_ORDERS) skip_use_orders(cursor, op->results.count);
  if (parts & HAS_REGIONS) take_regions(p, cursor, op);
  define_values(p, cursor, op->results);
  return op;
}

static pn_syntax_block take_block(parser *p, pn_cursor *cursor) {
  pn_syntax_block block = {0};
  bool has_arguments;
  int op_count = pn_checked_count(cursor, pn_take_flagged(cursor, &has_arguments));
  if (has_arguments) {
    block.arguments = take_value_types(p, cursor, true);
    define_values(p, cursor, block.arguments);
    if (pn_take_byte(cursor)) skip_use_orders(cursor, block.arguments.count);
  }
  for (int i = 0; i < op_count; i++) PN_PUSH(p->file.arena, &block.ops, take_op(p, cursor));
  return block;
}

static void find_sections(pn_cursor cursor, pn_cursor sections[SECTION_COUNT]) {
  pn_take_bytes(&cursor, sizeof magic);
  uint64_t version = pn_take_varint(&cursor);
  if (version != VERSION) {
    pn_raise(cursor.file->arena, PN_UNIMPLEMENTED,
             "MLIR bytecode of version %" PRIu64 " is not supported, only of version %d", version,
             VERSION);
  }
  while (pn_take_byte(&cursor)) continue; // The producer's name.
  while (cursor.at < cursor.end) {
    int id;
    pn_cursor section = take_section(&cursor, &id);
    if (id >= SECTION_COUNT || sections[id].at) pn_corrupt(&section, "a section is out of place");
    sections[id] = section;
  }
  for (int id = STRINGS; id <= OPS; id++) {
    if (!sections[id].at) pn_corrupt(&cursor, "a section is missing");
  }
}

pn_syntax pn_parse_bytecode(pn_arena *arena, pn_bytes program) {
  parser p = {.file = {.arena = arena, .start = program.data},
              .unclaimed_bytes = (int64_t)program.size};
  pn_cursor sections[SECTION_COUNT] = {0};
  find_sections(pn_cursor_over(&p.file, program), sections);
  read_strings(&p.file, sections[STRINGS]);
  read_dialects(&p, sections[DIALECTS]);
  read_entries(&p, sections[ENTRY_SIZES], sections[ENTRIES]);
  if (sections[PROPERTIES].at) read_properties(&p, sections[PROPERTIES]);
  p.syntax.top = take_block(&p, &sections[OPS]);
  return p.syntax;
}
