#include "read/text/keywords.h"

#include <string.h>

#include "read/text/literals.h"
#include "read/text/sharding.h"

// A row without an op applies to all others. One without a name is a structure, whose entries
// count as attributes of the op.
static const struct {
  const char *keyword, *op, *name;
} spellings[] = {
    {"dims", "broadcast_in_dim", "broadcast_dimensions"},
    {"dims", "transpose", "permutation"},
    {"dims", "reverse", "dimensions"},
    {"dim", "iota", "iota_dimension"},
    {"dim", NULL, "dimension"},
    {"sizes", "broadcast", "broadcast_sizes"},
    {"sizes", "dynamic_slice", "slice_sizes"},
    {"low", "pad", "edge_padding_low"},
    {"high", "pad", "edge_padding_high"},
    {"interior", "pad", "interior_padding"},
    {"type", "fft", "fft_type"},
    {"length", "fft", "fft_length"},
    {"precision", NULL, "precision_config"},
    {"stride", "convolution", "window_strides"},
    {"pad", "convolution", "padding"},
    {"lhs_dilate", "convolution", "lhs_dilation"},
    {"rhs_dilate", "convolution", "rhs_dilation"},
    {"reverse", "convolution", "window_reversal"},
    {"handle", NULL, "channel_id"},
    {"algorithm", "rng_bit_generator", "rng_algorithm"},
    {"distribution", "rng", "rng_distribution"},
    {"algorithm", "dot_general", NULL},
    {"window", "convolution", NULL},
    {"channel_handle", NULL, NULL},
    {"dimension_numbers", NULL, NULL},
    {"dot_dimension_numbers", NULL, NULL},
    {"scatter_dimension_numbers", NULL, NULL},
};

static bool is(const char *a, const char *b) { return *a == *b && strcmp(a, b) == 0; }

void pn_add_attribute(pn_arena *arena, pn_syntax_op *op, const char *name,
                      const pn_literal *value) {
  for (int i = 0; name && i < PN_COUNT_OF(spellings); i++) {
    if (!is(spellings[i].keyword, name) || (spellings[i].op && !is(spellings[i].op, op->name))) {
      continue;
    }
    name = spellings[i].name;
    pn_entries members = name ? (pn_entries){0} : pn_entries_of(value);
    PN_EACH (member, members) pn_add_attribute(arena, op, member->name, member->value);
    break;
  }
  if (name) PN_PUSH(arena, &op->attributes, {name, value});
}

void pn_parse_attributes(pn_scanner *s, pn_syntax_op *op) {
  pn_consume(s, "{");
  pn_entries entries = pn_parse_entries(s, "}");
  PN_EACH (entry, entries) pn_add_attribute(s->arena, op, entry->name, entry->value);
}

static void push_integer(pn_scanner *s, pn_entries *list, int64_t value) {
  PN_PUSH(s->arena, list, {NULL, pn_integer_literal(s->arena, value)});
}

// "[start:limit:stride, ...]"
static void parse_ranges(pn_scanner *s, pn_syntax_op *op) {
  pn_entries starts = {0}, limits = {0}, strides = {0};
  while (pn_next_item(s, "]", starts.count)) {
    push_integer(s, &starts, pn_scan_integer(s));
    pn_consume(s, ":");
    push_integer(s, &limits, pn_scan_integer(s));
    push_integer(s, &strides, pn_accept(s, ":") ? pn_scan_integer(s) : 1);
  }
  pn_add_attribute(s->arena, op, "start_indices", pn_list_literal(s->arena, starts));
  pn_add_attribute(s->arena, op, "limit_indices", pn_list_literal(s->arena, limits));
  pn_add_attribute(s->arena, op, "strides", pn_list_literal(s->arena, strides));
}

// "[0] x [1]"
static void parse_pair(pn_scanner *s, pn_syntax_op *op, const char *left, const char *right) {
  pn_add_attribute(s->arena, op, left, pn_parse_literal(s, false));
  pn_consume(s, "x");
  pn_add_attribute(s->arena, op, right, pn_parse_literal(s, false));
}

// "e5m10"
static void parse_float_format(pn_scanner *s, pn_syntax_op *op) {
  static const char *const names[] = {"exponent_bits", "mantissa_bits"};
  for (int i = 0; i < PN_COUNT_OF(names); i++) {
    if (*s->at != "em"[i]) pn_unexpected(s, "a format such as e5m10");
    s->at++;
    pn_add_attribute(s->arena, op, names[i], pn_integer_literal(s->arena, pn_scan_integer(s)));
  }
}

static void parse_keyword_value(pn_scanner *s, pn_syntax_op *op, const char *keyword) {
  if (is(keyword, "batching_dims")) {
    parse_pair(s, op, "lhs_batching_dimensions", "rhs_batching_dimensions");
  } else if (is(keyword, "contracting_dims")) {
    parse_pair(s, op, "lhs_contracting_dimensions", "rhs_contracting_dimensions");
  } else if (is(keyword, "dim_numbers")) {
    pn_parse_convolution_dims(s, &op->attributes);
  } else if (is(keyword, "format")) {
    parse_float_format(s, op);
  } else {
    pn_add_attribute(s->arena, op, keyword, pn_parse_literal(s, false));
  }
}

// What a name means when it stands alone.
static const char *role_of_name(const pn_syntax_op *op) {
  if (is(op->name, "compare")) return op->operands.count ? "compare_type" : "comparison_direction";
  if (is(op->name, "call")) return "callee";
  if (is(op->name, "custom_call")) return "call_target_name";
  return is(op->name, "composite") ? "name" : NULL;
}

void pn_parse_clause(pn_scanner *s, pn_syntax_op *op) {
  if (pn_starts_with(pn_string_bytes(op->name), "sdy.")) {
    pn_parse_sharding_clause(s, op);
  } else if (*s->at == '{') {
    pn_parse_attributes(s, op);
  } else if (is(op->name, "slice") && pn_accept(s, "[")) {
    parse_ranges(s, op);
  } else if (is(op->name, "get_tuple_element") && pn_accept(s, "[")) {
    pn_add_attribute(s->arena, op, "index", pn_integer_literal(s->arena, pn_scan_integer(s)));
    pn_consume(s, "]");
  } else {
    const char *start = s->at;
    bool is_name = pn_accept(s, "@") || *s->at == '"' || pn_is_letter(*s->at);
    const char *name = is_name ? pn_scan_name(s) : NULL, *role = role_of_name(op);
    if (name && pn_accept(s, "=")) {
      parse_keyword_value(s, op, name);
    } else if (name && role) {
      pn_add_attribute(s->arena, op, role, pn_string_literal(s->arena, name));
    } else {
      s->at = start;
      pn_unexpected(s, "':' and the op's types");
    }
  }
}
