#include "read/text/locations.h"

// A position, or an alias of one, or neither.
struct pn_location_text {
  pn_source_location position;
  pn_bytes alias;
  pn_source_location *target;
};

static int scan_coordinate(pn_scanner *s) { return (int)(pn_scan_integer(s) & INT32_MAX); }

// A call site lists the callee first, so the first position is the innermost frame's.
static pn_location_text *parse_first_position(pn_scanner *s) {
  pn_location_text *text = PN_NEW(s->arena, pn_location_text);
  const char *start = s->at;
  if (*start != '(') pn_unexpected(s, "'('");
  pn_skip_brackets(s);
  const char *end = s->at;
  for (s->at = start; s->at < end && !text->position.file && !text->alias.size;) {
    if (*s->at == '#') {
      text->alias = pn_scan_word(s);
    } else if (*s->at == '<') {
      pn_skip_brackets(s);
    } else if (*s->at != '"') {
      pn_scanner_move(s, s->at + 1);
    } else {
      const char *name = pn_scan_name(s);
      if (!pn_accept(s, ":")) continue;
      text->position = (pn_source_location){.file = name, .line = scan_coordinate(s)};
      if (pn_accept(s, ":")) text->position.column = scan_coordinate(s);
    }
  }
  s->at = end;
  return text;
}

void pn_parse_location(pn_scanner *s, pn_locations *locations, pn_source_location *target) {
  if (!pn_accept(s, "loc")) return;
  pn_location_text *text = parse_first_position(s);
  text->target = target;
  if (target) PN_PUSH(s->arena, &locations->uses, text);
}

void pn_parse_alias(pn_scanner *s, pn_locations *locations) {
  pn_bytes name = pn_scan_word(s);
  pn_consume(s, "=");
  if (!pn_accept(s, "loc")) pn_syntax_error(s, "only aliases of locations are supported");
  pn_location_text *text = parse_first_position(s);
  *pn_map_slot(s->arena, &locations->aliases, name.data, name.size) = text;
}

void pn_resolve_locations(const pn_locations *locations) {
  PN_EACH (use, locations->uses) {
    const pn_location_text *text = *use;
    for (int i = 0; text && text->alias.size && i < PN_MAX_LITERAL_DEPTH; i++) {
      text = pn_map_get(&locations->aliases, text->alias.data, text->alias.size);
    }
    if (text && text->position.file) *(*use)->target = text->position;
  }
}
