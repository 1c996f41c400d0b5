#include "read/text/literals.h"

#include <string.h>

#include "read/text/sharding.h"

static void descend(pn_scanner *s) {
  if (++s->depth > PN_MAX_LITERAL_DEPTH) pn_syntax_error(s, "brackets nest too deeply");
}

// One size and the 'x' after it; -1 for a size that is not known. A huge one saturates.
static int64_t parse_size(pn_scanner *s) {
  const char *at = s->at;
  int64_t size = pn_is_digit(*at) ? 0 : -1;
  for (; pn_is_digit(*at); at++) size = pn_min(10 * size + (*at - '0'), INT64_MAX / 16);
  pn_scanner_move(s, at + (size < 0));
  if (*s->at != 'x') pn_unexpected(s, "'x'");
  pn_scanner_move(s, s->at + 1);
  return size;
}

static const pn_syntax_type *parse_tensor_type(pn_scanner *s) {
  int64_t dims[PN_MAX_INPUT_RANK + 1];
  int rank = 0;
  pn_consume(s, "<");
  while (pn_is_digit(*s->at) || *s->at == '?' || *s->at == '*') {
    rank = (int)pn_min(rank + 1, PN_COUNT_OF(dims));
    dims[rank - 1] = parse_size(s);
  }
  const pn_syntax_type *element = pn_parse_type(s);
  if (pn_accept(s, ",")) pn_parse_literal(s, true);
  pn_consume(s, ">");
  return pn_tensor_type(s->arena, element, (pn_ints){dims, rank});
}

static void parse_type_list(pn_scanner *s, const char *closer, pn_syntax_types *types) {
  for (int i = 0; pn_next_item(s, closer, i); i++) PN_PUSH(s->arena, types, pn_parse_type(s));
}

void pn_parse_types(pn_scanner *s, pn_syntax_types *types) {
  if (pn_accept(s, "(")) {
    parse_type_list(s, ")", types);
  } else {
    PN_PUSH(s->arena, types, pn_parse_type(s));
  }
}

static const pn_syntax_type *parse_named_type(pn_scanner *s) {
  const char *start = s->at;
  pn_bytes name = pn_scan_word(s);
  const pn_syntax_type *type = pn_named_type(s->arena, name);
  if (type) return type;
  if (!name.size || (*start != '!' && *s->at != '<')) {
    s->at = start;
    pn_unexpected(s, "a type");
  }
  if (*s->at == '<') pn_skip_brackets(s);
  if (pn_starts_with(name, "!quant.")) {
    return pn_other_type(s->arena, "a quantized type");
  }
  return pn_other_type(s->arena, pn_format(s->arena, "type %.*s", pn_shown_size(name), start));
}

static const pn_syntax_type *parse_any_type(pn_scanner *s) {
  pn_syntax_types members = {0};
  if (pn_accept(s, "tensor")) return parse_tensor_type(s);
  if (pn_accept(s, "tuple")) {
    pn_consume(s, "<");
    parse_type_list(s, ">", &members);
    return pn_tuple_type(s->arena, members);
  }
  if (pn_accept(s, "complex")) {
    pn_consume(s, "<");
    const pn_syntax_type *part = pn_parse_type(s);
    pn_consume(s, ">");
    return pn_complex_type(s->arena, part);
  }
  if (*s->at != '(') return parse_named_type(s);
  pn_parse_types(s, &members);
  pn_consume(s, "->");
  pn_parse_types(s, &members);
  return pn_other_type(s->arena, "type function");
}

const pn_syntax_type *pn_parse_type(pn_scanner *s) {
  descend(s);
  const pn_syntax_type *type = parse_any_type(s);
  s->depth--;
  return type;
}

static void append_real(pn_scanner *s, pn_dtype dtype, pn_text *bytes) {
  uint64_t bits = pn_scan_element(s, dtype);
  pn_append(bytes, &bits, (size_t)pn_dtype_bytes(dtype));
}

static void append_element(pn_scanner *s, pn_dtype dtype, pn_text *bytes) {
  bool is_pair = pn_is_complex(dtype);
  if (is_pair) pn_consume(s, "(");
  append_real(s, pn_real_dtype(dtype), bytes);
  if (!is_pair) return;
  pn_consume(s, ",");
  append_real(s, pn_real_dtype(dtype), bytes);
  pn_consume(s, ")");
}

static void append_rows(pn_scanner *s, pn_type type, pn_text *bytes) {
  if (!type.dims.count) {
    append_element(s, type.dtype, bytes);
    return;
  }
  const char *start = s->at;
  pn_type row = {type.dtype, {type.dims.at + 1, type.dims.count - 1}};
  int64_t count = 0;
  pn_consume(s, "[");
  for (; pn_next_item(s, "]", count > 0); count++) append_rows(s, row, bytes);
  if (count == type.dims.at[0]) return;
  s->at = start;
  pn_syntax_error(s, "this list's length differs from its type's");
}

static const pn_literal *parse_dense_contents(pn_scanner *s, const pn_syntax_type *type) {
  pn_text bytes = {.arena = s->arena};
  pn_type array = type->array;
  pn_consume(s, "<");
  if (*s->at == '"') return pn_dense_literal(s->arena, type, pn_scan_hex_string(s));
  if (*s->at == '[') {
    append_rows(s, array, &bytes);
  } else if (*s->at != '>') {
    append_element(s, array.dtype, &bytes);
  }
  if (*s->at != '>') pn_unexpected(s, "'>'");
  if (!bytes.size) return pn_dense_literal(s->arena, type, (pn_bytes){0});
  return pn_new_literal(s->arena,
                        (pn_literal){PN_LITERAL_DENSE, type, .elements = {bytes.data, bytes.size}});
}

// The type comes after the elements, which cannot be read without it.
static const pn_literal *parse_dense(pn_scanner *s) {
  const char *contents = s->at;
  if (*contents != '<') pn_unexpected(s, "'<'");
  pn_skip_brackets(s);
  pn_consume(s, ":");
  const pn_syntax_type *type = pn_parse_type(s);
  if (type->kind != PN_TYPE_ARRAY || type->array.dtype == PN_TOKEN) {
    return pn_new_literal(s->arena, (pn_literal){.type = type});
  }
  const char *end = s->at;
  s->at = contents;
  const pn_literal *dense = parse_dense_contents(s, type);
  s->at = dense ? end : contents;
  if (!dense) pn_syntax_error(s, "this constant's size does not match its type");
  return dense;
}

static const pn_literal *parse_number(pn_scanner *s, bool may_have_type) {
  const char *start = s->at;
  size_t digits = strspn(start, "-0123456789");
  pn_dtype dtype = start[digits] == '.' ? PN_F64 : PN_S64;
  uint64_t bits = pn_scan_element(s, dtype);
  if (may_have_type && pn_accept(s, ":")) {
    const pn_syntax_type *type = pn_parse_type(s);
    const char *end = s->at;
    if (type->kind != PN_TYPE_ELEMENT || pn_is_complex(type->array.dtype)) {
      pn_syntax_error(s, "a number needs an integer or float type");
    }
    s->at = start;
    dtype = type->array.dtype;
    bits = pn_scan_element(s, dtype);
    s->at = end;
  }
  return pn_number_literal(s->arena, dtype, bits);
}

static const pn_literal *parse_list(pn_scanner *s, const char *closer) {
  pn_entries items = {0};
  while (pn_next_item(s, closer, items.count)) {
    PN_PUSH(s->arena, &items, {NULL, pn_parse_literal(s, true)});
  }
  return pn_list_literal(s->arena, items);
}

// A name without a value is a flag that is set.
pn_entries pn_parse_entries(pn_scanner *s, const char *closer) {
  pn_entries entries = {0};
  while (pn_next_item(s, closer, entries.count)) {
    const char *name = pn_scan_name(s);
    const pn_literal *value =
        pn_accept(s, "=") ? pn_parse_literal(s, true) : pn_integer_literal(s->arena, 1);
    PN_PUSH(s->arena, &entries, {name, value});
  }
  return entries;
}

static const pn_literal *parse_dictionary(pn_scanner *s, const char *closer) {
  return pn_dictionary_literal(s->arena, pn_parse_entries(s, closer));
}

// `names` are those of the two lettered dimensions, then that of the spatial ones.
static void parse_roles(pn_scanner *s, const char *first, const char *second,
                        const char *const names[3], pn_entries *entries) {
  pn_entry spatial[PN_MAX_INPUT_RANK] = {0};
  int spatial_count = 0;
  pn_consume(s, "[");
  for (int d = 0; pn_next_item(s, "]", d); d++) {
    const pn_literal *position = pn_integer_literal(s->arena, d);
    const char *name = pn_accept(s, first) ? names[0] : pn_accept(s, second) ? names[1] : NULL;
    if (name) {
      PN_PUSH(s->arena, entries, {name, position});
      continue;
    }
    uint64_t number = (uint64_t)pn_scan_integer(s);
    if (number >= PN_MAX_INPUT_RANK || spatial[number].value) {
      pn_syntax_error(s, "a spatial dimension is misnumbered");
    }
    spatial[number].value = position;
    spatial_count++;
  }
  pn_entries list = {0};
  for (int i = 0; i < spatial_count; i++) {
    if (!spatial[i].value) pn_syntax_error(s, "spatial dimension %d is missing", i);
    PN_PUSH(s->arena, &list, spatial[i]);
  }
  PN_PUSH(s->arena, entries, {names[2], pn_list_literal(s->arena, list)});
}

void pn_parse_convolution_dims(pn_scanner *s, pn_entries *entries) {
  static const char *const names[][3] = {
      {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
      {"kernel_input_feature_dimension", "kernel_output_feature_dimension",
       "kernel_spatial_dimensions"},
      {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};
  parse_roles(s, "b", "f", names[0], entries);
  pn_consume(s, "x");
  parse_roles(s, "i", "o", names[1], entries);
  pn_consume(s, "->");
  parse_roles(s, "b", "f", names[2], entries);
}

static const pn_literal *parse_convolution_attribute(pn_scanner *s) {
  if (pn_accept(s, "raw")) return parse_dictionary(s, ">");
  pn_entries roles = {0};
  pn_parse_convolution_dims(s, &roles);
  pn_consume(s, ">");
  return pn_dictionary_literal(s->arena, roles);
}

// StableHLO's structures become dictionaries, and its enumerations strings. Others are skipped.
static const pn_literal *parse_dialect_attribute(pn_scanner *s) {
  static const char *const structures[] = {"#stablehlo.gather<",
                                           "#stablehlo.scatter<",
                                           "#stablehlo.dot<",
                                           "#stablehlo.dot_algorithm<",
                                           "#stablehlo.channel_handle<",
                                           "#stablehlo.output_operand_alias<",
                                           "#stablehlo.replica_group_mesh_axes<",
                                           "#stablehlo.mesh<",
                                           "#stablehlo.mesh_axis<"};
  for (int i = 0; i < PN_COUNT_OF(structures); i++) {
    if (pn_accept(s, structures[i])) return parse_dictionary(s, ">");
  }
  const pn_literal *sharding = pn_parse_sharding_attribute(s);
  if (sharding) return sharding;
  if (pn_accept(s, "#stablehlo.conv<")) return parse_convolution_attribute(s);
  if (pn_accept(s, "#stablehlo<")) {
    pn_scan_word(s);
    const char *choice = pn_scan_name(s);
    pn_consume(s, ">");
    return pn_string_literal(s->arena, choice);
  }
  pn_scan_word(s);
  if (*s->at == '<') pn_skip_brackets(s);
  return pn_other_literal(s->arena);
}

static const pn_literal *parse_array(pn_scanner *s) {
  pn_consume(s, "<");
  const pn_syntax_type *element = pn_parse_type(s);
  pn_accept(s, ":");
  return pn_new_literal(
      s->arena, (pn_literal){PN_LITERAL_LIST, element, .entries = parse_list(s, ">")->entries});
}

// Enumerations are in capitals, and types are not.
static const pn_literal *parse_word(pn_scanner *s) {
  if (pn_accept(s, "dense")) return parse_dense(s);
  if (pn_accept(s, "array")) return parse_array(s);
  if (pn_accept(s, "true") || pn_accept(s, "unit")) return pn_number_literal(s->arena, PN_PRED, 1);
  if (pn_accept(s, "false")) return pn_number_literal(s->arena, PN_PRED, 0);
  if (pn_next_is(s, "dense_resource")) {
    pn_syntax_error(s, "the text lacks this constant's elements");
  }
  if (*s->at >= 'A' && *s->at <= 'Z') return pn_string_literal(s->arena, pn_scan_name(s));
  return pn_new_literal(s->arena, (pn_literal){.kind = PN_LITERAL_TYPE, .type = pn_parse_type(s)});
}

static const pn_literal *parse_any_literal(pn_scanner *s, bool may_have_type) {
  if (pn_accept(s, "[")) return parse_list(s, "]");
  if (pn_accept(s, "{")) return parse_dictionary(s, "}");
  if (pn_accept(s, "<")) return parse_dictionary(s, ">");
  if (*s->at == '"') {
    return pn_new_literal(s->arena, (pn_literal){PN_LITERAL_STRING, .elements = pn_scan_string(s)});
  }
  if (pn_accept(s, "@")) return pn_string_literal(s->arena, pn_scan_name(s));
  if (*s->at == '#') return parse_dialect_attribute(s);
  return *s->at == '-' || pn_is_digit(*s->at) ? parse_number(s, may_have_type) : parse_word(s);
}

const pn_literal *pn_parse_literal(pn_scanner *s, bool may_have_type) {
  descend(s);
  const pn_literal *literal = parse_any_literal(s, may_have_type);
  s->depth--;
  return literal;
}
