// The fields of each op's attributes, described once for copying, comparing and printing.
//
// The builder merges nodes whose listed fields are equal, so every field that can change a result
// must be in the table of fields.c.
#pragma once

#include "ir/ir.h"

typedef enum {
  PN_FIELD_INT,
  PN_FIELD_FLAG, // An int that is seldom set.
  PN_FIELD_INTS,
  PN_FIELD_ELEMENTS,    // pn_bytes
  PN_FIELD_BYTES,       // pn_bytes that only the runtime reads
  PN_FIELD_CUSTOM_CALL, // pn_custom_call
  PN_FIELD_ROUTINE,     // pn_routine
} pn_field_kind;

typedef struct {
  const char *name;
  pn_field_kind kind;
  size_t offset;
} pn_field;

typedef struct {
  const pn_field *at;
  int count;
  size_t boxed_size; // If not 0, the attributes point to a struct this large that has the fields.
} pn_fields;

pn_fields pn_fields_of(pn_op op);
const void *pn_field_value(pn_op op, const pn_attributes *attributes, const pn_field *field);

pn_attributes pn_attributes_copy(pn_arena *arena, pn_op op, const pn_attributes *attributes);
uint64_t pn_attributes_hash(uint64_t hash, pn_op op, const pn_attributes *attributes);
bool pn_attributes_equal(pn_op op, const pn_attributes *a, const pn_attributes *b);
