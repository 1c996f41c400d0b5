// Actions: a program's commands, with the decision which of them replay as graphs.
//
// A graph bakes in addresses, so it holds only commands whose addresses are the same in every run:
// those of the scratch, the constants and the control block.
#pragma once

#include "base/hash.h"
#include "device/transport.h"

// What holds for an action or for a list of them.
typedef struct {
  bool recordable;
  bool waits;            // The host may have to wait for the device.
  bool exchanges;        // It has a collective, which a conditional node cannot hold.
  int conditional_depth; // Of the whiles and cases within.
  int64_t nodes;         // In a graph, with repeats unrolled.
  uint64_t trip_levels;  // The repeats whose trip number is read; see pn_trip_level_bit.
  double seconds;        // With one trip of each while. Infinite if there is a callback.
} pn_action_traits;

typedef struct pn_action pn_action;
struct pn_airway;

typedef struct {
  pn_action *at;
  int count;
  pn_action_traits traits;
} pn_actions;

struct pn_action {
  const pn_command *command;
  pn_prepared *routine;
  pn_actions *bodies;
  pn_action_traits traits;

  int span; // This action and the next span - 1 replay as graph number `graph`; or 0.
  // A repeat that replays this many trips at a time as `graph`, and the rest as `graph + 1`; or 0.
  int64_t unroll;
  int graph;
  bool counts_trips; // A graph within this repeat reads its trip base from the control block.

  // See overlap.h.
  struct pn_flight *flight; // Of a collective that later actions do not wait for.
  struct pn_flight *lands;  // Is awaited after this action, and with it all earlier ones.
  bool shadowed;            // Some collective is in flight as this starts.
};

static inline bool pn_is_port(pn_slot slot) {
  return slot.space == PN_IN_ARGUMENT || slot.space == PN_IN_RESULT;
}

static inline bool pn_names_slot(const pn_word *word) {
  return word->kind == PN_WORD_ADDRESS || word->kind == PN_WORD_TABLE_ENTRY;
}

// Deep levels share the last bit, which at worst costs a needless store.
static inline uint64_t pn_trip_level_bit(int64_t level) {
  return (uint64_t)1 << (level < 63 ? level : 63);
}

// `prepared` gives each command's routine by its bytes, and its FFI call site by its address.
// Records nothing without `graphs`, and overlaps nothing without `airway`.
pn_actions pn_plan_actions(pn_arena *arena, const pn_commands *commands, const pn_map *prepared,
                           const pn_clique *clique, struct pn_airway *airway,
                           const pn_graph_calls *graphs, int *graph_count);
