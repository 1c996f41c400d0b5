// What the files that divide ops share: a graph being rewritten, and how one of its ops is split.
#pragma once

#include "partition/propagate.h"

// A device's part of an array under one spread.
typedef struct {
  pn_spread spread;
  pn_value *part;
} pn_version;

typedef PN_LIST(pn_version) pn_versions;

// A graph on its way into the program of one device.
typedef struct {
  pn_arena *arena;
  const pn_numbering *numbering;
  const pn_annotations *annotations;
  pn_module *module; // The new one.
  const pn_sharded_graph *scope;
  pn_builder *builder;
  pn_versions *versions; // By value id: those built so far.
  const int *uses;       // By value id.
  pn_spread *results;    // Those that the graph's results must have.
  const bool *totals;    // In a loop's body, the carries that it only adds to; else NULL.
} pn_frame;

// versions.c
bool pn_is_lazy(const pn_frame *frame, const pn_value *value);

// The digits along which a value has yet to be summed.
pn_digit_set pn_pending_sum(const pn_frame *frame, const pn_value *value);

// Builds the part of a value under a spread, from the version that makes this cheapest.
pn_value *pn_fetch(pn_frame *frame, const pn_value *value, pn_spread spread);
double pn_fetch_price(const pn_frame *frame, const pn_value *value, pn_spread spread);

// How an op is split.
typedef struct {
  const pn_node *node;
  const pn_factoring *factoring;
  pn_split *splits; // For each factor.
  // The op is linear in some operands, which may then stay partial sums along these digits.
  pn_digit_set deferred;
  int deferring; // Which operand, or -1 for all in which it is linear.
} pn_division;

// choose.c
pn_division pn_choose_division(const pn_frame *frame, const pn_node *node);
pn_division pn_division_giving(const pn_frame *frame, const pn_node *node, pn_spread result);
pn_spread pn_spread_under(const pn_frame *frame, const pn_division *division, int array);

// The digits that split the factors of one kind.
pn_split pn_split_of_kind(const pn_division *division, pn_factor_kind kind);

// local.c: builds the op on the operands' parts, and returns the results'.
pn_values pn_build_divided(pn_frame *frame, const pn_division *division);

// An op's local form while it is built.
typedef struct {
  pn_frame *frame;
  pn_builder *builder;
  const pn_division *division;
  const pn_node *node;
  const pn_spread *spreads; // Of each array.
  pn_value **operands;
  pn_node_spec spec;
} pn_local_op;

// The split of the factor of this kind along a dimension of an array; empty if there is none.
pn_split pn_split_at(const pn_division *division, int array, int dimension, pn_factor_kind kind);

// spans.c: shifted factors. The price of a span is what a device receives for it, as a multiple of
// its own part; infinite if the operand is better gathered.
double pn_span_price(const pn_frame *frame, const pn_node *node, int operand, int dimension,
                     pn_split split);

// Puts each operand's span in its place, and adjusts the op to suit.
void pn_take_spans(pn_local_op *op);
pn_value *pn_join_spans(pn_local_op *op); // Stands for a concatenate along a split dimension.

// lookups.c: indexed factors.
pn_values pn_build_lookup(pn_local_op *op);

// transfers.c: a send or a receive, for all the devices along `copies`.
pn_values pn_transfer_once(pn_frame *frame, const pn_node *node, pn_digit_set copies);
