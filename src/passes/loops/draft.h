// A while, repeat or case that is being built again, with other carries and invariants.
//
// Begin a draft, fill each region's builder and `results`, then finish it. Results keep their old
// numbers throughout, whichever are dropped.
#pragma once

#include "passes/sweep.h"

typedef struct {
  pn_builder *builder;
  pn_value **arguments; // What the old region's parameters are here. Users may change them.
  pn_values results;    // What its old results are here. Only those that are kept are read.
  pn_value_list carries, invariants;
} pn_draft_region;

typedef struct {
  pn_builder *outer;
  const pn_node_spec *old;
  pn_op op; // A while that is given trips becomes a repeat, and loses its condition.
  pn_attributes attributes;
  const bool *dropped; // By old result.
  pn_regions old_regions;
  pn_draft_region *regions, *body;   // The body is the last.
  pn_value *trip;                    // Of a repeat.
  pn_value_list initial, invariants; // The new operands, as values outside.
  pn_value_list added_results;       // The next values of added carries.
  pn_map imported;                   // From a value outside to its position among the invariants.
} pn_draft;

static inline int pn_carry_count(const pn_node_spec *spec) {
  return spec->op == PN_OP_CASE ? 0 : spec->result_count;
}

// The operands that a node's regions take as parameters.
static inline pn_values pn_region_operands(const pn_node_spec *spec) {
  return pn_values_after(spec->operands, spec->op == PN_OP_CASE);
}

// Whether each region is better off building `value` itself than being handed it.
bool pn_is_sunk(const pn_value *value);

// A dropped carry stands for its initial value, inside and after. NULL drops none. An operand that
// no longer matters may be NULL.
pn_draft *pn_draft_begin(pn_builder *outer, const pn_node_spec *old, const bool *dropped);
pn_draft *pn_draft_counted(pn_builder *outer, const pn_node_spec *old_while, int64_t trips);

// A value from outside, as a region sees it.
pn_value *pn_draft_import(pn_draft *draft, pn_draft_region *region, pn_value *outside);

// Adds a carry to a repeat, and returns it as the body sees it. Push its next value to
// `added_results`. Its final value follows the old results.
pn_value *pn_draft_add_carry(pn_draft *draft, pn_value *initial);

pn_sweep pn_draft_sweep(const pn_draft *draft, int region); // Starts a copy of an old region.

// Builds the node, and returns what the old results have become, then the added ones.
pn_value **pn_draft_finish(pn_draft *draft);
pn_value **pn_draft_finish_copy(pn_draft *draft); // Fills the regions from the old ones first.
