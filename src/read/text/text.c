// StableHLO text: ops in their generic and short forms, and the names of their values.
#include <assert.h>
#include <string.h>

#include "ir/print.h"
#include "read/text/keywords.h"
#include "read/text/literals.h"
#include "read/text/locations.h"
#include "read/text/sharding.h"

// A name and the values that it stands for: one, or several as in "%0:2".
typedef struct {
  pn_bytes name;
  int count;
  const pn_syntax_type *type; // Of an argument.
} declaration;

typedef PN_LIST(declaration) declarations;

typedef struct {
  pn_scanner *scanner;
  pn_arena *arena;
  pn_syntax syntax;
  pn_locations locations;
  pn_map values;                     // From a name to its range, which is empty when out of scope.
  PN_LIST(pn_value_range *) visible; // In the order of definition.
  int depth;
} parser;

// An op whose results are not yet defined.
typedef struct {
  pn_syntax_op *op;
  int result_count;
  pn_syntax_types result_types;
} draft;

static pn_bytes scan_value_name(parser *p) {
  if (*p->scanner->at != '%') pn_unexpected(p->scanner, "a value");
  return pn_scan_word(p->scanner);
}

static void define(parser *p, pn_bytes name, pn_value_range values) {
  void **slot = pn_map_slot(p->arena, &p->values, name.data, name.size);
  if (!*slot) *slot = PN_NEW(p->arena, pn_value_range);
  pn_value_range *range = *slot;
  if (range->count) {
    p->scanner->at = name.data;
    pn_syntax_error(p->scanner, "%.*s is already defined", pn_shown_size(name),
                    (const char *)name.data);
  }
  *range = values;
  PN_PUSH(p->arena, &p->visible, range);
}

static int parse_use(parser *p) {
  pn_bytes name = scan_value_name(p);
  const pn_value_range *range = pn_map_get(&p->values, name.data, name.size);
  int64_t position = pn_accept(p->scanner, "#") ? pn_scan_integer(p->scanner) : 0;
  if (!range || position < 0 || position >= range->count) {
    p->scanner->at = name.data;
    pn_syntax_error(p->scanner, "%.*s is not defined, or has too few values", pn_shown_size(name),
                    (const char *)name.data);
  }
  return range->first + (int)position;
}

static void parse_operand(parser *p, pn_syntax_op *op) {
  PN_PUSH(p->arena, &op->operands, parse_use(p));
}

static const pn_syntax_type *type_of(const parser *p, int value) {
  assert(value >= 0 && value < p->syntax.types.count);
  return p->syntax.types.at[value];
}

static bool differ(const pn_syntax_type *a, const pn_syntax_type *b) {
  return a->kind == PN_TYPE_ARRAY && b->kind == PN_TYPE_ARRAY &&
         !pn_types_equal(a->array, b->array);
}

_Noreturn static void reject(parser *p, const pn_syntax_op *op, pn_status status) {
  pn_raise_status(p->arena, pn_status_at(status, op->location, op->name));
}

// Text repeats the types of operands.
static void check_operand_types(parser *p, const pn_syntax_op *op, pn_syntax_types types) {
  if (types.count != op->operands.count) {
    reject(p, op,
           pn_fail(PN_INVALID_ARGUMENT, "it has %d operands, but types for %d", op->operands.count,
                   types.count));
  }
  for (int i = 0; i < types.count; i++) {
    const pn_syntax_type *actual = type_of(p, op->operands.at[i]), *expected = types.at[i];
    if (!differ(actual, expected)) continue;
    reject(p, op,
           pn_fail(PN_INVALID_ARGUMENT, "operand %d is %s, but is declared as %s", i,
                   pn_type_name(p->arena, actual->array), pn_type_name(p->arena, expected->array)));
  }
}

static const pn_literal *parse_optional_dictionary(parser *p) {
  if (*p->scanner->at == '{') return pn_parse_literal(p->scanner, true);
  return pn_other_literal(p->arena);
}

// "(%name: type {attributes} loc(...), ...)". Only a function's arguments have attributes.
static void parse_arguments(parser *p, declarations *arguments, pn_entries *attributes) {
  pn_consume(p->scanner, "(");
  for (int i = 0; pn_next_item(p->scanner, ")", i); i++) {
    pn_bytes name = scan_value_name(p);
    pn_consume(p->scanner, ":");
    PN_PUSH(p->arena, arguments, {name, 1, pn_parse_type(p->scanner)});
    if (attributes) PN_PUSH(p->arena, attributes, {NULL, parse_optional_dictionary(p)});
    pn_parse_location(p->scanner, &p->locations, NULL);
  }
}

static pn_syntax_op *parse_op(parser *p);

// The arguments are given by the op, or else by a label.
static void parse_region(parser *p, pn_syntax_op *op, declarations arguments) {
  pn_scanner *s = p->scanner;
  if (++p->depth > PN_MAX_BLOCK_DEPTH) {
    pn_syntax_error(s, "regions nest more than %d deep", PN_MAX_NESTING);
  }
  pn_consume(s, "{");
  if (*s->at == '^' && !arguments.count) {
    pn_scan_word(s);
    if (*s->at == '(') parse_arguments(p, &arguments, NULL);
    pn_consume(s, ":");
  }
  int outer_visible = p->visible.count;
  pn_syntax_block block = {.arguments = {p->syntax.types.count, arguments.count}};
  PN_EACH (argument, arguments) {
    define(p, argument->name, (pn_value_range){p->syntax.types.count, 1});
    PN_PUSH(p->arena, &p->syntax.types, argument->type);
  }
  while (!pn_accept(s, "}")) PN_PUSH(p->arena, &block.ops, parse_op(p));
  while (p->visible.count > outer_visible) p->visible.at[--p->visible.count]->count = 0;
  PN_PUSH(p->arena, &op->regions, block);
  p->depth--;
}

static pn_syntax_types parse_bare_types(parser *p) {
  pn_syntax_types types = {0};
  do {
    PN_PUSH(p->arena, &types, pn_parse_type(p->scanner));
  } while (pn_accept(p->scanner, ","));
  return types;
}

// ": (operands) -> results", or a list of types whose last ones are the results'.
static void parse_signature(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  pn_syntax_types types = {0};
  pn_consume(s, ":");
  bool is_function = *s->at == '(';
  if (is_function) {
    pn_parse_types(s, &types);
  } else {
    types = parse_bare_types(p);
  }
  if (is_function || pn_next_is(s, "->")) {
    pn_consume(s, "->");
    check_operand_types(p, d->op, types);
    pn_parse_types(s, &d->result_types);
    return;
  }
  for (int i = (int)pn_max(types.count - d->result_count, 0); i < types.count; i++) {
    PN_PUSH(p->arena, &d->result_types, types.at[i]);
  }
}

static void parse_keyword_attributes(parser *p, pn_syntax_op *op) {
  if (pn_accept(p->scanner, "attributes")) pn_parse_attributes(p->scanner, op);
}

static void parse_optional_attributes(parser *p, pn_syntax_op *op) {
  if (*p->scanner->at == '{') pn_parse_attributes(p->scanner, op);
}

static void parse_regions(parser *p, pn_syntax_op *op) {
  while (pn_next_item(p->scanner, ")", op->regions.count)) parse_region(p, op, (declarations){0});
}

static void parse_generic(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  pn_consume(s, "(");
  while (pn_next_item(s, ")", d->op->operands.count)) parse_operand(p, d->op);
  if (pn_accept(s, "<")) {
    pn_parse_attributes(s, d->op);
    pn_consume(s, ">");
  }
  if (pn_accept(s, "(")) parse_regions(p, d->op);
  parse_optional_attributes(p, d->op);
  parse_signature(p, d);
}

// Most short forms are operands and clauses, in some order, and then the types.
static void parse_short(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  while (*s->at != ':') {
    if (*s->at == '%') {
      parse_operand(p, d->op);
    } else if (pn_accept(s, "(")) {
      if (*s->at == '{') parse_regions(p, d->op);
    } else if (!pn_accept(s, ",") && !pn_accept(s, ")")) {
      pn_parse_clause(s, d->op);
    }
  }
  parse_signature(p, d);
}

static void parse_symbol(parser *p, pn_syntax_op *op) {
  pn_consume(p->scanner, "@");
  pn_add_attribute(p->arena, op, "sym_name", pn_string_literal(p->arena, pn_scan_name(p->scanner)));
}

static void parse_module(parser *p, draft *d) {
  if (*p->scanner->at == '@') parse_symbol(p, d->op);
  parse_keyword_attributes(p, d->op);
  parse_region(p, d->op, (declarations){0});
}

static void parse_function(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  declarations arguments = {0};
  pn_syntax_types results = {0};
  pn_entries argument_attributes = {0}, result_attributes = {0};
  if (!pn_accept(s, "public")) pn_accept(s, "private");
  parse_symbol(p, d->op);
  parse_arguments(p, &arguments, &argument_attributes);
  if (pn_accept(s, "->") && !pn_next_is(s, "(")) pn_parse_types(s, &results);
  for (bool listed = pn_accept(s, "("); listed && pn_next_item(s, ")", results.count);) {
    PN_PUSH(p->arena, &results, pn_parse_type(s));
    PN_PUSH(p->arena, &result_attributes, {NULL, parse_optional_dictionary(p)});
  }
  pn_add_attribute(p->arena, d->op, "arg_attrs", pn_list_literal(p->arena, argument_attributes));
  pn_add_attribute(p->arena, d->op, "res_attrs", pn_list_literal(p->arena, result_attributes));
  parse_keyword_attributes(p, d->op);
  parse_region(p, d->op, arguments);
  const pn_syntax_block *body = d->op->regions.at;
  const pn_syntax_op *last = body->ops.count ? body->ops.at[body->ops.count - 1] : d->op;
  if (strcmp(last->name, "return") == 0) check_operand_types(p, last, results);
}

// A list of operands and their types, both perhaps empty.
static void parse_values_passed_on(parser *p, draft *d) {
  parse_optional_attributes(p, d->op);
  if (pn_accept(p->scanner, "(")) pn_consume(p->scanner, ")");
  // After a barrier without results, a value can only be the next op's result.
  if (*p->scanner->at != '%' || (!d->result_count && strstr(d->op->name, "barrier"))) return;
  do {
    parse_operand(p, d->op);
  } while (pn_accept(p->scanner, ","));
  parse_optional_attributes(p, d->op);
  pn_consume(p->scanner, ":");
  pn_syntax_types types = parse_bare_types(p);
  check_operand_types(p, d->op, types);
  if (d->result_count) d->result_types = types;
}

static void parse_constant(parser *p, draft *d) {
  parse_optional_attributes(p, d->op);
  if (!pn_next_is(p->scanner, "dense") && !pn_next_is(p->scanner, "dense_resource")) {
    pn_unexpected(p->scanner, "'dense'");
  }
  const pn_literal *value = pn_parse_literal(p->scanner, true);
  pn_add_attribute(p->arena, d->op, "value", value);
  PN_PUSH(p->arena, &d->result_types, value->type);
}

static void parse_while(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  declarations carries = {0};
  pn_consume(s, "(");
  while (pn_next_item(s, ")", carries.count)) {
    PN_PUSH(p->arena, &carries, {.name = scan_value_name(p), .count = 1});
    pn_consume(s, "=");
    parse_operand(p, d->op);
  }
  if (pn_accept(s, ":")) d->result_types = parse_bare_types(p);
  check_operand_types(p, d->op, d->result_types);
  for (int i = 0; i < carries.count; i++) {
    carries.at[i].type = type_of(p, d->op->operands.at[i]);
  }
  parse_keyword_attributes(p, d->op);
  pn_consume(s, "cond");
  parse_region(p, d->op, carries);
  pn_consume(s, "do");
  parse_region(p, d->op, carries);
}

static const char *plain_name(const char *name) {
  static const char *const dialects[] = {"stablehlo.", "func.", "builtin."};
  for (int i = 0; i < PN_COUNT_OF(dialects); i++) {
    if (pn_starts_with(pn_string_bytes(name), dialects[i])) return name + strlen(dialects[i]);
  }
  return name;
}

// The region that "applies <name>" stands for.
static void add_applying_region(parser *p, pn_syntax_op *op, const char *name, int init) {
  int left = p->syntax.types.count, right = left + 1, result = left + 2;
  for (int value = left; value <= result; value++) {
    PN_PUSH(p->arena, &p->syntax.types, type_of(p, init));
  }
  pn_syntax_op applying = {.name = name, .results = {result, 1}}, returning = {.name = "return"};
  PN_PUSH(p->arena, &applying.operands, left);
  PN_PUSH(p->arena, &applying.operands, right);
  PN_PUSH(p->arena, &returning.operands, result);
  pn_syntax_block block = {.arguments = {left, 2}};
  PN_PUSH(p->arena, &block.ops, PN_COPY_ARRAY(p->arena, pn_syntax_op, &applying, 1));
  PN_PUSH(p->arena, &block.ops, PN_COPY_ARRAY(p->arena, pn_syntax_op, &returning, 1));
  PN_PUSH(p->arena, &op->regions, block);
}

// The text pairs each input's two arguments; the region takes all the first ones first.
static void parse_reducer(parser *p, pn_syntax_op *op) {
  declarations pairs = {0}, arguments = {0};
  pn_consume(p->scanner, "reducer");
  while (*p->scanner->at == '(') parse_arguments(p, &pairs, NULL);
  for (int side = 0; side < 2; side++) {
    for (int i = side; i < pairs.count; i += 2) PN_PUSH(p->arena, &arguments, pairs.at[i]);
  }
  parse_region(p, op, arguments);
}

static void parse_reduce(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  PN_LIST(int) inits = {0};
  do {
    pn_consume(s, "(");
    parse_operand(p, d->op);
    pn_consume(s, "init");
    pn_consume(s, ":");
    PN_PUSH(p->arena, &inits, parse_use(p));
    pn_consume(s, ")");
  } while (pn_accept(s, ","));
  PN_EACH (init, inits) PN_PUSH(p->arena, &d->op->operands, *init);
  if (pn_accept(s, "applies")) {
    add_applying_region(p, d->op, plain_name(pn_scan_name(s)), inits.at[0]);
  }
  pn_consume(s, "across");
  parse_short(p, d);
  if (!d->op->regions.count) parse_reducer(p, d->op);
}

static void parse_mesh(parser *p, draft *d) {
  parse_symbol(p, d->op);
  pn_consume(p->scanner, "=");
  pn_add_attribute(p->arena, d->op, "mesh", pn_parse_mesh(p->scanner));
  parse_optional_attributes(p, d->op);
}

// Operands in parentheses, shardings, and a region that names its arguments in front.
static void parse_computation(parser *p, draft *d) {
  pn_scanner *s = p->scanner;
  declarations arguments = {0};
  if (*s->at == '<') pn_skip_brackets(s);
  pn_consume(s, "(");
  while (pn_next_item(s, ")", d->op->operands.count)) parse_operand(p, d->op);
  while (*s->at != '(') pn_parse_clause(s, d->op);
  parse_arguments(p, &arguments, NULL);
  parse_region(p, d->op, arguments);
  parse_short(p, d);
}

static void parse_custom(parser *p, draft *d) {
  static const struct {
    const char *name;
    void (*parse)(parser *, draft *);
  } forms[] = {
      {"constant", parse_constant},
      {"return", parse_values_passed_on},
      {"reduce", parse_reduce},
      {"while", parse_while},
      {"optimization_barrier", parse_values_passed_on},
      {"func", parse_function},
      {"module", parse_module},
      {"sdy.constant", parse_constant},
      {"sdy.return", parse_values_passed_on},
      {"sdy.mesh", parse_mesh},
      {"sdy.manual_computation", parse_computation},
      {"sdy.named_computation", parse_computation},
  };
  for (int i = 0; i < PN_COUNT_OF(forms); i++) {
    if (*d->op->name != *forms[i].name || strcmp(d->op->name, forms[i].name) != 0) continue;
    forms[i].parse(p, d);
    return;
  }
  parse_short(p, d);
}

// "%a, %b:2 =", if it is there.
static declarations parse_result_names(parser *p, draft *d) {
  declarations names = {0};
  if (*p->scanner->at != '%') return names;
  while (pn_next_item(p->scanner, "=", names.count)) {
    pn_bytes name = scan_value_name(p);
    int64_t count = pn_accept(p->scanner, ":") ? pn_scan_integer(p->scanner) : 1;
    if (count < 1 || count > INT32_MAX - d->result_count) {
      pn_syntax_error(p->scanner, "the number of results is out of range");
    }
    d->result_count += (int)count;
    PN_PUSH(p->arena, &names, {.name = name, .count = (int)count});
  }
  return names;
}

static pn_syntax_op *parse_op(parser *p) {
  pn_scanner *s = p->scanner;
  const char *start = s->at;
  draft d = {.op = PN_NEW(p->arena, pn_syntax_op)};
  d.op->location = pn_scanner_location(s);
  declarations names = parse_result_names(p, &d);
  bool is_generic = *s->at == '"';
  if (!is_generic && (*s->at < 'a' || *s->at > 'z')) pn_unexpected(s, "an op");
  d.op->name = plain_name(pn_scan_name(s));
  (is_generic ? parse_generic : parse_custom)(p, &d);
  pn_parse_location(s, &p->locations, &d.op->location);
  if (names.count && d.result_count != d.result_types.count) {
    s->at = start;
    pn_syntax_error(s, "%d results are named, but the op has %d", d.result_count,
                    d.result_types.count);
  }
  d.op->results = (pn_value_range){p->syntax.types.count, d.result_types.count};
  int next = d.op->results.first;
  PN_EACH (type, d.result_types) PN_PUSH(p->arena, &p->syntax.types, *type);
  PN_EACH (name, names) {
    define(p, name->name, (pn_value_range){next, name->count});
    next += name->count;
  }
  return d.op;
}

pn_syntax pn_parse_text(pn_arena *arena, pn_bytes program, const char *name) {
  pn_scanner scanner = pn_scanner_over(arena, program, name);
  parser p = {.scanner = &scanner, .arena = arena};
  while (scanner.at < scanner.end) {
    if (*scanner.at == '#') {
      pn_parse_alias(&scanner, &p.locations);
    } else {
      PN_PUSH(arena, &p.syntax.top.ops, parse_op(&p));
    }
  }
  pn_resolve_locations(&p.locations);
  return p.syntax;
}
