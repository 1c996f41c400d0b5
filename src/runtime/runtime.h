// The runtime: a backend's devices, each with an executor that runs work on it.
//
// Everything in src/runtime may be called from any thread. Only pn_event_wait, pn_execute and
// pn_runtime_destroy ever wait for a host callback, so other calls are safe under a lock that
// callbacks need, such as Python's.
#pragma once

#include "cluster/job.h"
#include "device/memory/pool.h"
#include "device/transport.h"

typedef struct pn_runtime pn_runtime;
typedef struct pn_executor pn_executor;

// For each device. Zeroes give the defaults.
typedef struct {
  pn_allocator_kind allocator;
  double fraction; // Caps the pool at this share of the device's memory; above 1 only if unified.
  bool preallocate, unified;
  double preallocated_fraction; // By default `fraction` if there is one, else 0.75.
  int sharers; // Logical devices on the same GPU, which divide that. The runtime sets it.
  int64_t collective_bytes; // By default what `fraction` leaves, if it leaves anything.
  int64_t pinned_bytes;     // By default all of the host's memory.
} pn_memory_options;

// Zeroes give the defaults.
typedef struct {
  const char *backend; // NULL: $PINION_BACKEND, else the GPU if there is one, else the host.
  // Ordinals, of which one that repeats gives logical devices. None means $PINION_DEVICES logical
  // devices on the first, or without that setting, all.
  pn_ints visible_devices;
  pn_memory_options memory;
  pn_job_options job; // Without processes there is no job, and devices are linked only by copies.
} pn_runtime_options;

pn_status pn_runtime_create(const pn_runtime_options *options, pn_runtime **out);

// Waits for work in flight. Buffers, events and loaded programs may be released later, but not
// otherwise used.
void pn_runtime_destroy(pn_runtime *runtime);

// Follows each compile or load, even one that failed. Records every device's free memory.
void pn_runtime_note_load(pn_runtime *runtime);

pn_job *pn_runtime_job(const pn_runtime *runtime);
void pn_runtime_leave_job(pn_runtime *runtime); // Once the runs that are queued have ended.

const char *pn_runtime_backend(const pn_runtime *runtime); // Such as "cuda".
const pn_transport *pn_runtime_transport(const pn_runtime *runtime);
int pn_runtime_executor_count(const pn_runtime *runtime);
pn_executor *pn_runtime_executor(const pn_runtime *runtime, int index);

const pn_target *pn_executor_target(const pn_executor *executor); // What to compile for.
int pn_executor_ordinal(const pn_executor *executor);             // In its backend.

// A pointer that the runtime only keeps, for the layer above.
void pn_executor_set_owner(pn_executor *executor, void *owner);
void *pn_executor_owner(const pn_executor *executor);

pn_memory_stats pn_executor_memory_stats(pn_executor *executor, pn_memory memory);
void pn_executor_clear_memory_stats(pn_executor *executor); // Peaks start again from now.
