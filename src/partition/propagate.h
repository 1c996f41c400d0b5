// Propagation: spreading the stated shardings to every array, forwards and backwards.
#pragma once

#include "partition/factors.h"

// Where an array should lie. Arrays that must lie alike, such as a loop's carries, share one.
typedef struct {
  pn_type type;
  pn_spread spread;
  const pn_stated_sharding *stated; // Or NULL.
  pn_digit_set barred;              // Propagation must not add these.
  bool is_port;                     // It is a parameter or a result of the program.
  PN_LIST(struct pn_link *) links;
} pn_home;

typedef struct pn_sharded_graph pn_sharded_graph;

// An operand or result of a manual node: its place outside, and how the region's part is cut out.
typedef struct {
  pn_home *home;
  const pn_factoring *tiling;
} pn_border;

// What propagation has found of one node.
typedef struct {
  const pn_factoring *factoring; // NULL for control flow and annotations.
  pn_sharded_graph *regions;     // Of control flow and manual nodes.
  pn_border *borders;
  // A node that is cheap to repeat is *lazy*: it is built where it is used, in the spread that is
  // wanted there. This counts the lazy nodes in the longest chain that it ends.
  int laziness;
} pn_site;

// One use of a graph, with the homes of its arrays.
struct pn_sharded_graph {
  const pn_graph *graph;
  pn_digit_set manual; // Of the manual regions around it.
  pn_site *sites;      // By node id.
  // By value id. A lazy value made of constants and scalars alone has none: it is equally at hand
  // in any spread, and must not tie together the unrelated arrays that use it.
  pn_home **homes;
};

typedef struct {
  pn_sharded_graph main;
  pn_spread *results;
} pn_propagation;

pn_propagation pn_propagate(const pn_numbering *numbering, const pn_module *module);
