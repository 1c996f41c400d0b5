// What the files of the CPU's C printer share: printer.c prints scalars, steps.c the loops in
// lanes, vectors.c their arithmetic and accesses.c their loads and stores.
//
// Register N is rN as a scalar, which is its first lane if it is linear. As a vector it is vN if it
// is uniform, and otherwise vN_0, vN_1 and so on, one for each copy in a step.
#pragma once

#include "kernel/print/cpu/lanes.h"
#include "kernel/print/printer.h"

typedef struct {
  pn_printer base; // First, so that its callbacks can find the rest.
  pn_lane_analysis lanes;
  enum { PN_AS_SCALARS, PN_AS_VECTORS, PN_AS_ONE_LANE } form;
  int copies, copy;
  bool masked;         // The step may have fewer trips than lanes.
  const char *partner; // In a merge: the pattern for a variable as the other lane has it.
} pn_cpu_printer;

static inline const pn_lane_facts *pn_facts_of(const pn_cpu_printer *p, pn_reg x) {
  return &p->lanes.facts[x];
}

// printer.c

void pn_print_cpu_instruction(pn_cpu_printer *p); // In whichever form it needs.
const char *pn_scalar_statement(const pn_printer *printer);
const char *pn_cpu_operand(const pn_cpu_printer *p, pn_reg x); // In the printer's present form.

// steps.c

void pn_print_lanes_loop(pn_cpu_printer *p);    // Leaves the printer at the loop's end.
bool pn_print_lanes_control(pn_cpu_printer *p); // False if all lanes go the same way.

// The mask of the lanes that run the present instruction, or NULL if all do. With `only_divergence`
// lanes past the end of a run count as running.
const char *pn_lanes_mask(const pn_cpu_printer *p, bool only_divergence);

// vectors.c

void pn_print_vector_statement(pn_cpu_printer *p);
void pn_print_widened(pn_cpu_printer *p);
const char *pn_stride_of(const pn_cpu_printer *p, pn_reg linear);

// accesses.c

void pn_print_vector_access(pn_cpu_printer *p);
