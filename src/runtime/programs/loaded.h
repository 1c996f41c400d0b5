// Loaded programs: an executable made ready for one device, and running it.
#pragma once

#include "runtime/buffers/buffer.h"

typedef struct pn_loaded pn_loaded;

// Borrows `executable` until it calls `release(owner)`: exactly once, on any thread, after the last
// run has ended or when loading fails. `release` may be NULL.
pn_status pn_load(pn_executor *executor, const pn_executable *executable,
                  void (*release)(void *owner), void *owner, pn_loaded **out);

void pn_loaded_release(pn_loaded *loaded); // Accepts NULL. Runs in flight go on.

// Of either kind of the host's memory, a device has only the pinned.
static inline pn_memory pn_port_memory(const pn_port *port) {
  return port->memory ? PN_MEMORY_PINNED_HOST : PN_MEMORY_DEVICE;
}

// The host's end of send and recv commands. They are called in the program's order on a worker
// thread, may block, and may use the runtime. An error ends the run and becomes its outcome.
typedef struct {
  pn_status (*send)(void *context, int64_t channel, const void *data, int64_t size);
  pn_status (*recv)(void *context, int64_t channel, void *data, int64_t size); // Fills `data`.
  void *context;                      // Must live until the run is done.
  struct pn_ffi_user_data *user_data; // For FFI handlers. The run holds it.
  int64_t run_id;                     // For them too, if several devices share it; else 0.
} pn_host_callbacks;

typedef struct {
  pn_buffer *const *arguments; // A token may be any buffer of no bytes.
  int argument_count;
  pn_ints kept; // Arguments that the program would take over but the caller keeps.
  pn_host_callbacks callbacks;
  const struct pn_stopwatch *stopwatch; // May be NULL. Must live until the run is done.
} pn_run_inputs;

// Starts a run, fills `results` with a new buffer for each result of the executable, and deletes
// the donated arguments. `done` may be NULL. Wrong arguments and a lack of memory are returned,
// with nothing changed; later failures become the outcome of `*done` and of every result.
pn_status pn_execute(pn_loaded *loaded, const pn_run_inputs *inputs, pn_buffer **results,
                     pn_event **done);
