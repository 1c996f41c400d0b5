// PN_I_TEAM_MMA in PTX. The chip runs it in the background, so its wait is printed as late as
// possible: before the first use of a result, or before any effect or control flow.
#pragma once

#include "kernel/print/printer.h"

typedef struct {
  PN_LIST(pn_reg) running; // Oldest first.
  pn_reg *variables;       // By result: the one that holds it, if any. NULL without products.
} pn_team_products;

pn_team_products pn_begin_team_products(pn_arena *arena, const pn_kernel *kernel);

// Prints what must come before the current instruction. Returns true if it has printed that too.
bool pn_print_team_products(const pn_printer *printer, pn_team_products *products);
