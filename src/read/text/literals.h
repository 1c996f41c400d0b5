// Types and attributes in StableHLO text.
#pragma once

#include "read/text/scanner.h"

const pn_syntax_type *pn_parse_type(pn_scanner *scanner);
void pn_parse_types(pn_scanner *scanner, pn_syntax_types *types); // Parenthesised, or just one.

// After a keyword of an op, a colon belongs to the op and not to the value.
const pn_literal *pn_parse_literal(pn_scanner *scanner, bool may_have_type);

// Parses "name = value, ..." and `closer`.
pn_entries pn_parse_entries(pn_scanner *scanner, const char *closer);

// Parses such as "[b, 0, f]x[0, i, o]->[b, 0, f]".
void pn_parse_convolution_dims(pn_scanner *scanner, pn_entries *entries);
