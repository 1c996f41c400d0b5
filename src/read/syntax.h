// The syntax tree: what both parsers produce and the importer consumes.
//
// Ops and attributes go by their VHLO names, without dialect or version; ops of other dialects keep
// their prefix. Values are numbered across the whole program, and each is defined before its uses,
// in an enclosing block. Nothing else about a tree is checked yet.
//
// Both parsers give Shardy's attributes as these dictionaries:
//   mesh      {axes: [{name, size}], device_ids}
//   axis      {name, part: {pre_size, size}}
//   sharding  {mesh, dims: [{axes, closed, priority}], replicated, unreduced, reduction}
//   groups    {mesh, axes}
// Where one has a mesh, that may be the name of one instead.
#pragma once

#include "ir/ir.h"

enum {
  PN_MAX_INPUT_RANK = PN_MAX_RANK / 2,
  PN_MAX_BLOCK_DEPTH = PN_MAX_NESTING + 2, // With the module and the function.
  PN_MAX_LITERAL_DEPTH = 64,               // Also that of types.
};

typedef enum {
  PN_TYPE_OTHER,
  PN_TYPE_ELEMENT,
  PN_TYPE_ARRAY, // Or a token.
  PN_TYPE_TUPLE,
} pn_syntax_type_kind;

typedef struct pn_syntax_type pn_syntax_type;
typedef PN_LIST(const pn_syntax_type *) pn_syntax_types;

struct pn_syntax_type {
  pn_syntax_type_kind kind;
  pn_type array;           // An element type has only the dtype.
  pn_syntax_types members; // Of a tuple.
  int leaf_count;          // The number of arrays that it flattens to.
  int depth;               // Of the tuples within it.
  const char *description; // Of another type, such as "a dynamic shape".
};

const pn_syntax_type *pn_other_type(pn_arena *arena, const char *description);
const pn_syntax_type *pn_named_type(pn_arena *arena, pn_bytes name); // NULL if it is unknown.
const pn_syntax_type *pn_complex_type(pn_arena *arena, const pn_syntax_type *part);
const pn_syntax_type *pn_tensor_type(pn_arena *arena, const pn_syntax_type *element, pn_ints dims);
const pn_syntax_type *pn_tuple_type(pn_arena *arena, pn_syntax_types members);

typedef enum {
  PN_LITERAL_OTHER,
  PN_LITERAL_ABSENT,
  PN_LITERAL_INTEGER, // Also booleans, and enumerations in bytecode.
  PN_LITERAL_FLOAT,
  PN_LITERAL_STRING, // Also symbols, and enumerations in text.
  PN_LITERAL_TYPE,
  PN_LITERAL_DENSE,
  PN_LITERAL_LIST,
  PN_LITERAL_DICTIONARY,
} pn_literal_kind;

typedef struct pn_literal pn_literal;

typedef struct {
  const char *name; // NULL in a list.
  const pn_literal *value;
} pn_entry;

typedef PN_LIST(pn_entry) pn_entries;

// The value of an attribute.
struct pn_literal {
  pn_literal_kind kind;
  const pn_syntax_type *type; // Of a dense array or a typed list, or the type that it names.
  union {
    int64_t integer;
    double real;
    const char *string;
    pn_bytes elements; // As in a constant. Also all of `string`, which may hold NULs.
    pn_entries entries;
  };
  pn_dtype dtype; // Of a number.
};

const pn_literal *pn_new_literal(pn_arena *arena, pn_literal literal);
const pn_literal *pn_other_literal(pn_arena *arena); // For what the importer never looks at.
const pn_literal *pn_number_literal(pn_arena *arena, pn_dtype dtype, uint64_t bits);
const pn_literal *pn_integer_literal(pn_arena *arena, int64_t value);
const pn_literal *pn_string_literal(pn_arena *arena, const char *string);
const pn_literal *pn_list_literal(pn_arena *arena, pn_entries items);
const pn_literal *pn_dictionary_literal(pn_arena *arena, pn_entries entries);

// A dense array from MLIR's raw form, or NULL if the size is wrong.
const pn_literal *pn_dense_literal(pn_arena *arena, const pn_syntax_type *type, pn_bytes raw);

// The entry's value, or NULL if it is absent.
const pn_literal *pn_find_entry(pn_entries entries, const char *name);

// The entries of a list or a dictionary; none for anything else, NULL included.
pn_entries pn_entries_of(const pn_literal *literal);

// Consecutively numbered values.
typedef struct {
  int first, count;
} pn_value_range;

typedef struct pn_syntax_op pn_syntax_op;

typedef struct {
  pn_value_range arguments;
  PN_LIST(pn_syntax_op *) ops;
} pn_syntax_block;

struct pn_syntax_op {
  const char *name;
  pn_source_location location;
  PN_LIST(int) operands;
  pn_value_range results;
  pn_entries attributes;
  const pn_literal *extras; // A dictionary of further attributes that ops may share, or NULL.
  PN_LIST(pn_syntax_block) regions;
};

typedef struct {
  pn_syntax_block top;
  pn_syntax_types types; // Of each value.
} pn_syntax;

const pn_literal *pn_find_attribute(const pn_syntax_op *op, const char *name); // Or NULL.

bool pn_is_bytecode(pn_bytes program);
pn_syntax pn_parse_bytecode(pn_arena *arena, pn_bytes program);
pn_syntax pn_parse_text(pn_arena *arena, pn_bytes program, const char *name);
