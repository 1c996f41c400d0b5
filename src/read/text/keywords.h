// The attributes of ops in StableHLO text, under the names that VHLO gives them.
#pragma once

#include "read/text/scanner.h"

// Parses one part of an op's short form that is not an operand, such as "dims = [0]" or "[1:3]".
void pn_parse_clause(pn_scanner *scanner, pn_syntax_op *op);

// Parses "{name = value, ...}".
void pn_parse_attributes(pn_scanner *scanner, pn_syntax_op *op);

void pn_add_attribute(pn_arena *arena, pn_syntax_op *op, const char *name, const pn_literal *value);
