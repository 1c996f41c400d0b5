// How the values in the body of a repeat depend on the trip. A value's stack holds it for every
// trip, along a new first dimension.
#pragma once

#include "passes/loops/draft.h"
#include "passes/simplify/products.h"

// Consecutive positions along one dimension of an array, one for each trip.
typedef struct {
  int64_t dimension, lowest;
  bool falling;
} pn_track;

// A carry that each trip overwrites one slice of and never reads, until all of it is new.
typedef struct {
  const pn_value *slice;   // NULL if the carry is not one.
  const pn_value *stacked; // What the slice is a reshape of, or NULL.
  pn_track track;
} pn_output;

// Each includes the ones before it.
typedef enum {
  PN_INVARIANT,
  PN_COPIED,  // Rearranged from invariants, and from their slices along a track.
  PN_MAPPED,  // Computed from those and the trip number, by elementwise ops.
  PN_LIFTED,  // And by products that are worth doing at once.
  PN_CARRIED, // Anything.
} pn_dependence;

typedef struct {
  pn_arena *arena;
  const pn_node_spec *loop;
  const pn_graph *body;
  int64_t trips;
  bool falling; // Stacks hold the last trip first, as the arrays that a backward pass walks do.
  const int *uses;
  pn_dependence *dependence; // By value.
  pn_output *outputs;        // By carry.
  int64_t spare_bytes;       // For stacks that the program did not ask for.
} pn_trips;

pn_trips *pn_study_trips(pn_builder *outer, const pn_node_spec *repeat);

static inline pn_dependence pn_dependence_of(const pn_trips *trips, const pn_value *value) {
  return trips->dependence[value->id];
}

// Whether a node is a dynamic slice that walks through an invariant, and along which track.
bool pn_reads_track(const pn_trips *trips, const pn_node *node, pn_track *track);

// Sets aside memory for a value's stack, unless that is a view of an invariant. False if too little
// is left.
bool pn_reserve_stack(pn_trips *trips, const pn_value *value);

// Whether a product of [rows, depth] and [depth, columns] on each trip is too flat to fill the
// machine, yet large enough over all trips for a library call.
bool pn_is_worth_batching(const pn_trips *trips, int64_t rows, int64_t depth_by_columns);

// The operand of a dot that varies, if the other is invariant and batching pays; else -1.
int pn_batched_side(const pn_trips *trips, const pn_node *dot);

// By node: whether it is stackable, and leads only to outputs through other such nodes.
const bool *pn_trailing_nodes(const pn_trips *trips);
