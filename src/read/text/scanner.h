// Scanning StableHLO text, and parsing the types and attributes in it.
//
// The scanner always rests on the start of a token: whatever takes one also skips the space and
// comments after it.
#pragma once

#include "read/syntax.h"

typedef struct {
  pn_arena *arena;
  const char *start, *at; // The text ends in a NUL.
  const char *end;
  const char *name;
  const char *counted, *line_start; // Lines have been counted up to `counted`.
  int line;
  int depth; // Of the types and attributes being parsed.
} pn_scanner;

pn_scanner pn_scanner_over(pn_arena *arena, pn_bytes text, const char *name);
pn_source_location pn_scanner_location(pn_scanner *scanner);
void pn_scanner_move(pn_scanner *scanner, const char *to);

// Messages begin with "name:line:column".
_Noreturn void pn_syntax_error(pn_scanner *scanner, const char *format, ...) PN_PRINTF(2, 3);
_Noreturn void pn_unexpected(pn_scanner *scanner, const char *expected);

// A token that ends in a letter matches only a whole word.
bool pn_next_is(const pn_scanner *scanner, const char *token);
bool pn_accept(pn_scanner *scanner, const char *token);
void pn_consume(pn_scanner *scanner, const char *token);

// For loops over lists: takes `closer` and returns false, or the comma before any later item.
bool pn_next_item(pn_scanner *scanner, const char *closer, int items_so_far);

// Letters, digits and "_.$", after an optional sigil such as '%'. Empty if there are none.
pn_bytes pn_scan_word(pn_scanner *scanner);
const char *pn_scan_name(pn_scanner *scanner); // A word or a quoted string.
int64_t pn_scan_integer(pn_scanner *scanner);
uint64_t pn_scan_element(pn_scanner *scanner, pn_dtype dtype); // Its bits. Not for complex types.
pn_bytes pn_scan_string(pn_scanner *scanner); // At its quote. A NUL follows the result.
pn_bytes pn_scan_hex_string(pn_scanner *scanner);
void pn_skip_brackets(pn_scanner *scanner); // From an opening bracket to its match.

static inline bool pn_is_digit(char c) { return c >= '0' && c <= '9'; }

const pn_syntax_type *pn_parse_type(pn_scanner *scanner);
void pn_parse_types(pn_scanner *scanner, pn_syntax_types *types); // Parenthesised, or just one.

// After a keyword of an op, a colon belongs to the op and not to the value.
const pn_literal *pn_parse_literal(pn_scanner *scanner, bool may_have_type);

// Parses "name = value, ..." and `closer`.
void pn_parse_entries(pn_scanner *scanner, const char *closer, pn_entries *entries);

// Parses such as "[b, 0, f]x[0, i, o]->[b, 0, f]".
void pn_parse_convolution_dims(pn_scanner *scanner, pn_entries *entries);
