// The text of Shardy's attributes and ops, and of groups that are given as a mesh's axes.
#pragma once

#include "read/text/scanner.h"

// Parses such an attribute, from its '#' on, into the form that read/syntax.h describes. Returns
// NULL, having taken nothing, at any other.
const pn_literal *pn_parse_sharding_attribute(pn_scanner *scanner);

const pn_literal *pn_parse_mesh(pn_scanner *scanner); // <["x"=2, "y"=4], device_ids=[...]>

// Parses one of the clauses between the operands of an sdy op and its types.
void pn_parse_sharding_clause(pn_scanner *scanner, pn_syntax_op *op);
