// Scanning StableHLO text into words, strings and numbers.
//
// The scanner always rests on the start of a token: whatever takes one also skips the space and
// comments after it.
#pragma once

#include "base/numbers.h"
#include "base/text.h"
#include "read/syntax.h"

typedef struct {
  pn_arena *arena;
  const char *start, *at; // The text ends in a NUL.
  const char *end;
  const char *name;
  const char *counted, *line_start; // Lines have been counted up to `counted`.
  int line;
  int depth;      // Of the types and attributes being parsed.
  pn_text number; // The last decimal, with a NUL after it.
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
static inline bool pn_is_letter(char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; }

// How much of a word a message shows, for "%.*s".
static inline int pn_shown_size(pn_bytes word) { return (int)pn_min((int64_t)word.size, 80); }
