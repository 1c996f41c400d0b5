// A walk over a loaded program's actions, which puts one run of it on a stream.
//
// Launching and recording are the same walk, into different streams. walk.c follows the control
// flow, graphs and branches, and issue.c does the commands that they lead to.
#pragma once

#include "runtime/programs/redzones.h"
#include "runtime/programs/replay.h"

// An enclosing repeat. Its trip number is the S32 at `base` plus `offset`.
typedef struct pn_trip {
  const struct pn_trip *outer;
  int level;
  pn_pointer base;
  int64_t offset;
} pn_trip;

typedef struct {
  pn_loaded *loaded;
  pn_device *device;
  const pn_host_callbacks *callbacks;
  const pn_stopwatch *stopwatch;
  const pn_pointer *ports;
  int64_t run_id;
  pn_pointer scratch, offloaded, control;
  const pn_redzones *redzones; // Where the current command's buffers are, if they have moved.
  const pn_trip *trip;
  pn_native_stream *stream;
  bool recording;
  bool chained; // The last thing on the stream is a launch of this run.
} pn_walk;

static inline pn_pointer pn_control_word(const pn_walk *walk, int index) {
  return walk->control + (uint64_t)index * sizeof(uint64_t);
}

static inline bool pn_times_commands(const pn_walk *walk) {
  return walk->stopwatch && walk->stopwatch->commands;
}

// NULL unless the command is a launch.
static inline const char *pn_symbol_of(const pn_walk *walk, const pn_command *command) {
  const pn_kernel_entry *kernels = walk->loaded->executable->kernels.at;
  return command->kind == PN_COMMAND_LAUNCH ? kernels[command->launch.kernel].symbol : NULL;
}

pn_status pn_walk_actions(pn_walk *walk, const pn_action *actions, int count);

pn_status pn_issue(pn_walk *walk, const pn_action *action); // One that has no bodies.
pn_pointer pn_walk_address(const pn_walk *walk, pn_slot slot);
pn_status pn_read_slot(pn_walk *walk, pn_slot slot, void *host, int64_t size); // Waits for it.
