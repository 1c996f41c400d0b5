// The inside of a loaded program, and putting one run of it on the stream.
//
// The control block is the device memory through which recorded kernels learn what changes from
// run to run. Its 64-bit words are a zero, a trip base for each level of repeats, and then the
// table: the address of each port. Ports are numbered arguments first, then results.
#pragma once

#include "runtime/executor.h"
#include "runtime/ffi/sites.h"
#include "runtime/programs/actions.h"
#include "runtime/programs/loaded.h"
#include "runtime/programs/overlap.h"
#include "runtime/programs/stopwatch.h"

struct pn_loaded {
  pn_worker_task unloading;
  atomic_int references;
  pn_executor *executor;
  const pn_executable *executable;
  void (*release)(void *owner);
  void *owner;
  int index;         // Of its device, among the program's.
  pn_clique *clique; // NULL unless it has collectives.
  pn_airway airway;
  pn_arena arena;

  pn_shared_module **modules; // For each image.
  pn_device_kernel **kernels;
  PN_LIST(const pn_routine *) routines; // The distinct ones.
  pn_prepared **prepared;               // For each of those.
  pn_ffi_site *foreign_calls;
  pn_pool_block *constants;
  pn_actions actions;
  int64_t *port_bytes;

  // Other runs go on during its callbacks, so each run has its own scratch and control block.
  bool calls_host;

  int trip_levels;
  PN_LIST(int) tabled_ports; // Those that kernels reach through the table.
  int64_t control_bytes;     // 0 if no kernel needs the block.
  pn_pool_block *control;

  // Guarded by the stream lock.
  uint64_t *control_copy; // What was last uploaded.
  bool control_is_current;
  pn_device_graph **graphs; // Recorded when first needed.
  int graph_count;
  bool lost_graphs; // Since the last run, which the other devices must hear of.
  pn_pointer recorded_scratch, recorded_offloaded;
  uint32_t recorded_trace;
  pn_timeline_user runs;
};

static inline int pn_port_number(const pn_executable *executable, pn_slot slot) {
  return slot.index + (slot.space == PN_IN_RESULT ? executable->arguments.count : 0);
}

enum { PN_ZERO_WORD, PN_FIRST_TRIP_WORD }; // Of the control block.

static inline int pn_table_index(const pn_loaded *loaded, int port) {
  return PN_FIRST_TRIP_WORD + loaded->trip_levels + port;
}

// As pn_load, for one of the program's devices. The clique lives until `release` is called.
pn_status pn_load_member(pn_executor *executor, const pn_executable *executable, int index,
                         pn_clique *clique, void (*release)(void *owner), void *owner,
                         pn_loaded **out);

// The stream is locked, except during callbacks and waits for other devices. `own_memory` is for a
// program that calls the host, and has room for its control block and then its scratch.
pn_status pn_replay(pn_loaded *loaded, const pn_pointer *ports, const pn_host_callbacks *callbacks,
                    const pn_stopwatch *stopwatch, pn_pointer own_memory);

// In exchange.c. A run joins once it is settled which of its graphs are still good.
pn_status pn_join_clique(pn_loaded *loaded);
pn_status pn_exchange_arrays(const pn_loaded *loaded, const pn_command *command,
                             const pn_routine_call *arrays);

void pn_forget_graphs(pn_loaded *loaded); // The stream is locked.
