// Engines: the libraries that move bytes between a job's devices.
//
// Device ids count through the processes, each of which has as many devices as the others.
#pragma once

#include "base/text.h"
#include "cluster/job.h"
#include "device/transport.h"

// One device's place in one group.
typedef struct {
  pn_device *device;
  pn_ints ids; // By rank.
  int64_t rank;
  void *link; // The engine's.
} pn_channel;

// Those between two devices pair up in order. None is empty, or for the device itself.
typedef struct {
  bool sends;
  int64_t rank;
  pn_pointer address;
  int64_t size;
} pn_message;

// The first member of an engine's own state. Every wait in it ends when the job fails.
typedef struct pn_engine pn_engine;
struct pn_engine {
  // All members open their groups in the same order. Not a stream call. May be NULL.
  pn_status (*open)(pn_engine *, pn_channel *);
  // Stream. Moves all of the messages at once.
  pn_status (*exchange)(pn_engine *, const pn_channel *, const pn_collective_call *,
                        const pn_message *messages, int count);
  // Stream. An all-reduce, reduce-scatter, all-gather or broadcast. If this is NULL, the first two
  // never come, and the others come as messages.
  pn_status (*collective)(pn_engine *, const pn_channel *, const pn_collective_call *);
  void (*destroy)(pn_engine *); // No graph still holds its work, and the job may be gone.
  pn_ward ward;
  bool recordable;
};

// Every process of the job calls these together. `devices` is how many each has.
pn_status pn_mpi_create(pn_job *job, int devices, pn_engine **out);
pn_status pn_nccl_create(pn_job *job, int devices, pn_libraries vendor, pn_engine **out);

// Each prints a library's version and file, or raises.
void pn_describe_nccl(pn_text *found);
void pn_describe_rccl(pn_text *found);
void pn_describe_mpi(pn_text *found);
