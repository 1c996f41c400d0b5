// Custom calls that go to a handler written against XLA's FFI.
//
// Every array in the IR is row-major, so another layout becomes a transpose on each side of the
// call. Aliased operands and results move to the front, where the planner looks for them.
#include <stdlib.h>
#include <string.h>

#include "base/foreign_call.h"
#include "base/numbers.h"
#include "base/protobuf.h"
#include "read/import/import.h"

// Bytecode shares dictionaries, so nested ones can multiply.
enum { MOST_ATTRIBUTES = 1 << 16 };

static void put_dtype(const pn_import *import, pn_text *message, pn_dtype dtype) {
  if (dtype != PN_PRED && pn_dtypes[dtype].bits % 8) {
    pn_reject(import, PN_UNIMPLEMENTED,
              "an FFI handler expects %s packed, which Pinion does not do; bitcast it to ui8",
              pn_dtypes[dtype].name);
  }
  pn_proto_put_int(message, PN_FOREIGN_DTYPE, dtype);
}

static bool is_number(const pn_literal *value) {
  return value->kind == PN_LITERAL_INTEGER || value->kind == PN_LITERAL_FLOAT;
}

static void append_number(pn_text *bytes, pn_dtype dtype, const pn_literal *number) {
  uint64_t bits = (uint64_t)number->integer;
  if (pn_is_float(dtype)) {
    bool is_real = number->kind == PN_LITERAL_FLOAT;
    bits = pn_encode_float(dtype, is_real ? number->real : (double)number->integer);
  }
  pn_append(bytes, &bits, (size_t)pn_min(pn_dtype_bytes(dtype), sizeof bits));
}

// A dense literal may hold one element that stands for all.
static pn_bytes all_elements(pn_arena *arena, const pn_literal *dense) {
  size_t size = (size_t)pn_byte_size(dense->type->array), step = dense->elements.size;
  char *elements = PN_NEW_ARRAY(arena, char, size);
  for (size_t at = 0; at < size; at += step) memcpy(elements + at, dense->elements.data, step);
  return (pn_bytes){elements, size};
}

static pn_foreign_form put_numbers(const pn_import *import, pn_text *message, pn_entry entry) {
  const pn_literal *value = entry.value;
  if (value->kind == PN_LITERAL_DENSE) {
    put_dtype(import, message, value->type->array.dtype);
    pn_proto_put_bytes(message, PN_FOREIGN_BYTES, all_elements(import->arena, value));
    return PN_FOREIGN_ARRAY;
  }
  bool is_list = value->kind == PN_LITERAL_LIST;
  pn_entries numbers = is_list ? value->entries : (pn_entries){&entry, 1, 1};
  bool valid = !is_list || value->type; // Only `array<i32: ...>` gives its elements one type.
  pn_dtype dtype = is_list && valid ? value->type->array.dtype : value->dtype;
  pn_text bytes = {.arena = import->arena};
  PN_EACH (number, numbers) {
    valid &= is_number(number->value);
    if (valid) append_number(&bytes, dtype, number->value);
  }
  if (!valid) {
    pn_reject(import, PN_INVALID_ARGUMENT,
              "the attribute \"%s\" is no number, array, string or dictionary; from JAX, pass a "
              "sequence as a NumPy array",
              entry.name);
  }
  put_dtype(import, message, dtype);
  pn_proto_put_message(message, PN_FOREIGN_BYTES, &bytes);
  return is_list ? PN_FOREIGN_ARRAY : PN_FOREIGN_SCALAR;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const pn_entry *)a)->name, ((const pn_entry *)b)->name);
}

static void put_attributes(const pn_import *import, pn_text *parent, pn_entries entries,
                           int *total) {
  *total += entries.count;
  pn_expect(import, *total <= MOST_ATTRIBUTES, "it has too many attributes");
  entries.at = PN_COPY_ARRAY(import->arena, pn_entry, entries.at, entries.count);
  qsort(entries.at, (size_t)entries.count, sizeof *entries.at, by_name);
  PN_EACH (entry, entries) {
    const pn_literal *value = entry->value;
    pn_text message = {.arena = import->arena};
    pn_foreign_form form = PN_FOREIGN_STRING;
    if (value->kind == PN_LITERAL_STRING) {
      pn_proto_put_bytes(&message, PN_FOREIGN_BYTES, value->elements);
    } else if (value->kind == PN_LITERAL_DICTIONARY) {
      form = PN_FOREIGN_DICTIONARY;
      put_attributes(import, &message, value->entries, total);
    } else {
      form = put_numbers(import, &message, *entry);
    }
    pn_proto_put_int(&message, PN_FOREIGN_FORM, form);
    pn_proto_put_string(&message, PN_FOREIGN_NAME, entry->name);
    pn_proto_put_message(parent, PN_FOREIGN_ATTRIBUTE, &message);
  }
}

// An operand or a result.
typedef struct {
  pn_type type;
  pn_ints order; // Its dimensions from major to minor.
  int position;  // In the node, or -1 while it has none.
} buffer;

typedef PN_LIST(buffer) buffers;

static pn_ints major_to_minor(const pn_import *import, const pn_literal *layout, int rank) {
  bool valid = layout->kind == PN_LITERAL_DENSE && layout->type->array.dtype == PN_S64 &&
               pn_element_count(layout->type->array) == rank;
  const int64_t *minor_first = valid ? all_elements(import->arena, layout).data : NULL;
  int64_t *order = PN_NEW_ARRAY(import->arena, int64_t, rank);
  for (int d = 0; valid && d < rank; d++) order[d] = minor_first[rank - 1 - d];
  for (int d = 0; d < rank; d++) valid &= pn_ints_find((pn_ints){order, rank}, d) >= 0;
  pn_expect(import, valid, "a layout is not an order of its array's dimensions");
  return (pn_ints){order, rank};
}

static buffers list_buffers(const pn_import *import, bool of_results) {
  pn_entries layouts = pn_entries_of(
      pn_find_attribute(import->op, of_results ? "result_layouts" : "operand_layouts"));
  int count = of_results ? import->result_count : import->operands.count;
  pn_expect(import, !layouts.count || layouts.count == count, "it needs a layout for each array");
  buffers list = {0};
  for (int i = 0; i < count; i++) {
    pn_type type = of_results ? import->types[i] : import->operands.at[i]->type;
    pn_ints order = layouts.count ? major_to_minor(import, layouts.at[i].value, type.dims.count)
                                  : pn_ints_range(import->arena, 0, type.dims.count);
    PN_PUSH(import->arena, &list, {type, order, -1});
  }
  return list;
}

static pn_type stored_type(pn_arena *arena, const buffer *array) {
  return (pn_type){array->type.dtype, pn_ints_picked(arena, array->type.dims, array->order)};
}

static buffer *aliased(const pn_import *import, buffers list, const pn_literal *index) {
  bool valid = !index || index->kind == PN_LITERAL_INTEGER;
  int64_t at = index ? index->integer : 0;
  pn_expect(import, valid && at >= 0 && at < list.count && list.at[at].position < 0,
            "an alias names an array that is missing or has another alias");
  return &list.at[at];
}

// Returns how many there are.
static int place_aliases(const pn_import *import, buffers operands, buffers results) {
  pn_entries aliases = pn_entries_of(pn_find_attribute(import->op, "output_operand_aliases"));
  for (int i = 0; i < aliases.count; i++) {
    pn_entries alias = pn_entries_of(aliases.at[i].value);
    pn_entries path = pn_entries_of(pn_find_entry(alias, "output_tuple_indices"));
    if (path.count > 1 || operands.count != import->op->operands.count) {
      pn_reject(import, PN_UNIMPLEMENTED, "aliases within tuples are not supported");
    }
    buffer *operand = aliased(import, operands, pn_find_entry(alias, "operand_index"));
    buffer *result = aliased(import, results, path.count ? path.at[0].value : NULL);
    pn_expect(
        import,
        pn_types_equal(stored_type(import->arena, operand), stored_type(import->arena, result)),
        "a result differs in type or layout from the operand that it aliases");
    operand->position = result->position = i;
  }
  return aliases.count;
}

// Those without a position follow the aliased ones.
static void put_buffers(const pn_import *import, pn_text *call, int field, buffers list, int next) {
  PN_EACH (array, list) {
    if (array->position < 0) array->position = next++;
    pn_text message = {.arena = import->arena};
    pn_proto_put_int(&message, PN_FOREIGN_POSITION, array->position);
    put_dtype(import, &message, array->type.dtype);
    pn_proto_put_ints(&message, PN_FOREIGN_DIMS, array->type.dims);
    pn_proto_put_message(call, field, &message);
  }
}

pn_values pn_import_foreign_call(pn_import *import, const char *target, pn_entries config) {
  pn_arena *arena = import->arena;
  buffers operands = list_buffers(import, false), results = list_buffers(import, true);
  int in_place = place_aliases(import, operands, results), attribute_count = 0;
  pn_text call = {.arena = arena};
  pn_proto_put_string(&call, PN_FOREIGN_TARGET, target);
  put_buffers(import, &call, PN_FOREIGN_OPERAND, operands, in_place);
  put_buffers(import, &call, PN_FOREIGN_RESULT, results, in_place);
  put_attributes(import, &call, config, &attribute_count);

  pn_value **inputs = PN_NEW_ARRAY(arena, pn_value *, operands.count);
  for (int i = 0; i < operands.count; i++) {
    inputs[operands.at[i].position] =
        pn_transpose(import->builder, import->operands.at[i], operands.at[i].order);
  }
  pn_type *types = PN_NEW_ARRAY(arena, pn_type, results.count);
  PN_EACH (result, results) types[result->position] = stored_type(arena, result);
  pn_node_spec spec = {
      PN_OP_FOREIGN_CALL,
      {inputs, operands.count},
      types,
      results.count,
      .attributes.foreign = {{.target = target}, {call.data, call.size}, .in_place = in_place}};
  pn_values stored = pn_build(import->builder, &spec);

  pn_value **outputs = PN_NEW_ARRAY(arena, pn_value *, results.count);
  for (int i = 0; i < results.count; i++) {
    outputs[i] = pn_transpose(import->builder, stored.at[results.at[i].position],
                              pn_ints_inverse(arena, results.at[i].order));
  }
  return (pn_values){outputs, results.count};
}
