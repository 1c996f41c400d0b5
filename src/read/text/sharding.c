#include "read/text/sharding.h"

typedef const pn_literal *(*item_parser)(pn_scanner *);

static void put(pn_scanner *s, pn_entries *entries, const char *name, const pn_literal *value) {
  PN_PUSH(s->arena, entries, {name, value});
}

static const pn_literal *parse_name(pn_scanner *s) {
  return pn_string_literal(s->arena, pn_scan_name(s));
}

static const pn_literal *parse_integer(pn_scanner *s) {
  return pn_integer_literal(s->arena, pn_scan_integer(s));
}

static const pn_literal *parse_items(pn_scanner *s, const char *opener, item_parser parse,
                                     const char *closer) {
  pn_entries items = {0};
  pn_consume(s, opener);
  while (pn_next_item(s, closer, items.count)) put(s, &items, NULL, parse(s));
  return pn_list_literal(s->arena, items);
}

static bool accept_key(pn_scanner *s, const char *key) {
  if (!pn_accept(s, key)) return false;
  pn_consume(s, "=");
  return true;
}

// "x"=2
static const pn_literal *parse_mesh_axis(pn_scanner *s) {
  pn_entries axis = {0};
  put(s, &axis, "name", parse_name(s));
  pn_consume(s, "=");
  put(s, &axis, "size", parse_integer(s));
  return pn_dictionary_literal(s->arena, axis);
}

const pn_literal *pn_parse_mesh(pn_scanner *s) {
  pn_entries mesh = {0};
  pn_consume(s, "<");
  put(s, &mesh, "axes", parse_items(s, "[", parse_mesh_axis, "]"));
  if (pn_accept(s, ",") && accept_key(s, "device_ids")) {
    put(s, &mesh, "device_ids", parse_items(s, "[", parse_integer, "]"));
  }
  pn_consume(s, ">");
  return pn_dictionary_literal(s->arena, mesh);
}

// (2)4
static const pn_literal *parse_part(pn_scanner *s) {
  pn_entries part = {0};
  pn_consume(s, "(");
  put(s, &part, "pre_size", parse_integer(s));
  pn_consume(s, ")");
  put(s, &part, "size", parse_integer(s));
  return pn_dictionary_literal(s->arena, part);
}

// "x" or "x":(2)4
static const pn_literal *parse_axis(pn_scanner *s) {
  pn_entries axis = {0};
  put(s, &axis, "name", parse_name(s));
  if (pn_accept(s, ":")) put(s, &axis, "part", parse_part(s));
  return pn_dictionary_literal(s->arena, axis);
}

// {"x", "y", ?}p1
static const pn_literal *parse_dimension(pn_scanner *s) {
  pn_entries dimension = {0}, axes = {0};
  bool open = false;
  pn_consume(s, "{");
  while (pn_next_item(s, "}", axes.count + open)) {
    open = pn_accept(s, "?");
    if (!open) put(s, &axes, NULL, parse_axis(s));
  }
  put(s, &dimension, "axes", pn_list_literal(s->arena, axes));
  put(s, &dimension, "closed", pn_integer_literal(s->arena, !open));
  if (*s->at == 'p') {
    s->at++;
    put(s, &dimension, "priority", parse_integer(s));
  }
  return pn_dictionary_literal(s->arena, dimension);
}

// <@mesh, [{"x"}, {}], replicated={"y"}, unreduced=max{"z"}>
static const pn_literal *parse_sharding(pn_scanner *s) {
  pn_entries sharding = {0};
  pn_consume(s, "<");
  bool is_inline = pn_accept(s, "mesh");
  if (!is_inline) pn_consume(s, "@");
  put(s, &sharding, "mesh", is_inline ? pn_parse_mesh(s) : parse_name(s));
  pn_consume(s, ",");
  put(s, &sharding, "dims", parse_items(s, "[", parse_dimension, "]"));
  while (pn_next_item(s, ">", 1)) {
    const char *key = pn_scan_name(s);
    pn_consume(s, "=");
    if (*s->at != '{') put(s, &sharding, "reduction", parse_name(s));
    put(s, &sharding, key, parse_items(s, "{", parse_axis, "}"));
  }
  return pn_dictionary_literal(s->arena, sharding);
}

static const pn_literal *parse_shardings(pn_scanner *s) {
  return parse_items(s, "[", parse_sharding, "]");
}

static const pn_literal *parse_names(pn_scanner *s) { return parse_items(s, "{", parse_name, "}"); }

// #stablehlo.axis_ref<name = "x", sub_axis_info = (2)4>
static const pn_literal *parse_group_axis(pn_scanner *s) {
  pn_entries axis = {0};
  pn_consume(s, "<");
  if (accept_key(s, "name")) put(s, &axis, "name", parse_name(s));
  if (pn_accept(s, ",") && accept_key(s, "sub_axis_info")) put(s, &axis, "part", parse_part(s));
  pn_consume(s, ">");
  return pn_dictionary_literal(s->arena, axis);
}

const pn_literal *pn_parse_sharding_attribute(pn_scanner *s) {
  static const struct {
    const char *opener;
    item_parser parse;
    const char *closer;
  } forms[] = {
      {"#sdy.sharding", parse_sharding, NULL},
      {"#sdy.sharding_per_value<", parse_shardings, ">"},
      {"#sdy.mesh", pn_parse_mesh, NULL},
      {"#sdy<manual_axes", parse_names, ">"},
      {"#stablehlo.axis_ref", parse_group_axis, NULL},
  };
  for (int i = 0; i < PN_COUNT_OF(forms); i++) {
    if (!pn_accept(s, forms[i].opener)) continue;
    const pn_literal *value = forms[i].parse(s);
    if (forms[i].closer) pn_consume(s, forms[i].closer);
    return value;
  }
  return NULL;
}

void pn_parse_sharding_clause(pn_scanner *s, pn_syntax_op *op) {
  static const struct {
    const char *key;
    item_parser parse;
  } clauses[] = {
      {"in_shardings", parse_shardings}, {"out_shardings", parse_shardings},
      {"out_sharding", parse_sharding},  {"sharding", parse_sharding},
      {"manual_axes", parse_names},      {"allowed_direction", parse_name},
      {"group_id", parse_integer},
  };
  for (int i = 0; i < PN_COUNT_OF(clauses); i++) {
    if (!accept_key(s, clauses[i].key)) continue;
    put(s, &op->attributes, clauses[i].key, clauses[i].parse(s));
    return;
  }
  // The axes that a collective lists follow from its shardings.
  if (*s->at == '<') {
    put(s, &op->attributes, "sharding", parse_sharding(s));
  } else if (*s->at == '[' || *s->at == '{') {
    pn_skip_brackets(s);
  } else {
    pn_scan_name(s);
  }
}
