// The transport interface: how the devices that run one program carry out its collectives.
//
// Each device runs on a thread of its own, and all meet their collectives in the same order.
#pragma once

#include "device/device.h"

// One device's part in one collective. All are stream calls, and a GPU's context is current.
typedef struct {
  int index; // The device's, in the program.
  const pn_command *command;
  const pn_pointer *operands, *results; // The addresses of the command's slots.
  pn_native_stream *stream;             // Is recording only if the clique is `recordable`.
  // These must bracket any wait of the thread for other devices, since those may be in host
  // callbacks that use this one. No stream calls are allowed in between.
  void (*pause)(void *context);
  pn_status (*resume)(void *context);
  void *context;
} pn_collective_call;

// The devices of one program, connected: the first member of a transport's own state.
typedef struct pn_clique pn_clique;
struct pn_clique {
  // Starts a device's run, and may wait for the others. No stream call. May be NULL. If it is
  // `recordable`, devices record together: `*afresh` becomes true on all if it is on any.
  pn_status (*begin)(pn_clique *clique, int index, bool *afresh);
  // Later work on the call's stream sees the results, and may overwrite the operands.
  pn_status (*run)(pn_clique *clique, const pn_collective_call *call);
  // Fails once the run has. A graph's collectives then yield garbage without a word. May be NULL.
  pn_status (*check)(const pn_clique *clique);
  // Each device ends each run with this, even one that never began. It consumes the device's own
  // outcome and returns that of all. A failure must also end the others' waits. No stream call.
  pn_status (*finish)(pn_clique *clique, int index, pn_status outcome);
  void (*destroy)(pn_clique *clique);
  bool recordable; // `run` never waits, and a graph can hold its work outside conditional nodes.
};

typedef struct {
  pn_device *device; // NULL if another process has it.
  int64_t id;        // The same in every process.
} pn_member;

typedef struct pn_transport pn_transport;
struct pn_transport {
  bool only_copies; // As in pn_target: programs for it have no collectives that combine.
  // There is a member for each of the executable's devices. Both outlive the clique.
  pn_status (*connect)(const pn_transport *transport, const pn_executable *executable,
                       const pn_member *members, pn_clique **out);
};

// The rank whose arrays a permute or a broadcast gives to `rank`, or -1.
static inline int64_t pn_source_rank(const pn_collective *how, int64_t rank) {
  return how->kind == PN_PERMUTE ? how->sources.at[rank] : 0;
}

// The size of a ragged all-to-all's table, and 0 for other collectives.
static inline int64_t pn_ragged_table_bytes(const pn_command *command) {
  return command->exchange->how.kind == PN_RAGGED_ALL_TO_ALL ? command->call.operands.at[2].size
                                                             : 0;
}

static inline int64_t pn_ragged_columns(const pn_command *command) {
  return pn_ragged_table_bytes(command) / (PN_RAGGED_ROW_COUNT * (int64_t)sizeof(int64_t));
}

// A table comes from the user's program, so it may hold any numbers.
static inline bool pn_ragged_rows_fit(int64_t first, int64_t count, int64_t rows) {
  return first >= 0 && count >= 0 && count <= rows && first <= rows - count;
}

// Copies between the devices of one process.
extern const pn_transport pn_local_transport;
