// The inside of an executor: a device with its stream, memory and threads.
//
// Work goes on the stream from the caller's thread when its inputs are settled and it needs no
// host callback. Otherwise it waits its turn on the `runs` worker. Whatever is on the stream is
// ordered, so a block may be freed as soon as the last work that uses it is there.
#pragma once

#include "runtime/modules.h"
#include "runtime/timing.h"
#include "runtime/watcher.h"
#include "runtime/worker.h"

struct pn_executor {
  atomic_int references; // The runtime's, and one for each event, storage and loaded program.
  pn_device *device;
  int index, ordinal;
  void *owner;
  pthread_mutex_t stream_lock;  // Guards stream calls and the scratch. Never held in a callback.
  pthread_mutex_t library_lock; // Guards preparing and destroying routines.
  pn_pool pools[PN_MEMORY_COUNT];
  pn_pool collective;     // Device memory set aside for collectives. No transport needs it yet.
  pn_pool_block *scratch; // Shared by programs. It moves only to grow, or when memory runs out.
  _Atomic int64_t scratch_bytes;
  int64_t redzone_bytes;              // 0 unless in the debug mode of redzones.h.
  _Atomic int64_t free_bytes_at_load; // -1 until pn_runtime_note_load.
  _Atomic int64_t last_load;          // Its number among those of the process, from 1.
  pn_timing timing;
  pn_timeline timeline;
  pn_watcher watcher;
  pn_worker runs, downloads;
  pn_module_cache modules;
  pn_executor *next_on_roster;
  struct {
    long task;
    pn_ticket ticket;
  } mark; // The work that a process waits for when it ends.
};

// `memory` may be NULL.
pn_status pn_executor_create(const pn_backend *backend, int ordinal,
                             const pn_memory_options *memory, pn_executor **out);
void pn_executor_stop(pn_executor *executor); // Finishes its work and ends its threads.
pn_executor *pn_executor_retain(pn_executor *executor);
void pn_executor_release(pn_executor *executor);

pn_status pn_executor_enter(pn_executor *executor);

// These bracket stream calls. The lock is held even if the first fails.
pn_status pn_executor_lock(pn_executor *executor);
pn_ticket pn_executor_unlock(pn_executor *executor);

// The same around copies, which on a synchronous device need not wait for a run to end.
pn_status pn_executor_begin_copy(pn_executor *executor);
pn_ticket pn_executor_end_copy(pn_executor *executor);

// Once a GPU has faulted, every call on it fails. Gives the fault in place of such an error.
pn_status pn_executor_explain(pn_executor *executor, pn_status status);

void pn_executor_drain(pn_executor *executor); // Waits for the work that is on the stream.

// Makes later work on `later` wait for the work so far on `earlier`.
pn_status pn_executor_order_streams(pn_executor *executor, pn_native_stream *earlier,
                                    pn_native_stream *later);

// Memory, in memory.c.

pn_status pn_executor_open_pools(pn_executor *executor, const pn_memory_options *options);
void pn_executor_close_pools(pn_executor *executor); // Even if opening failed.
void pn_executor_trim(pn_executor *executor); // Gives back cached memory. The stream is locked.

// These trim and retry before they fail. The stream is not locked. The second is for
// the memory of a program itself.
pn_status pn_executor_allocate_for(pn_executor *executor, pn_pool *pool, int64_t size,
                                   const pn_purpose *purpose, pn_pool_block **out);
pn_status pn_executor_allocate(pn_executor *executor, pn_memory memory, int64_t size,
                               pn_pool_block **out);

// As the first of those, but the stream is locked, and the scratch may go.
pn_status pn_executor_allocate_locked(pn_executor *executor, pn_pool *pool, int64_t size,
                                      const pn_purpose *purpose, pn_pool_block **out);

// These make the scratch at least this large, and give it back. The stream is locked, or unused.
pn_status pn_executor_grow_scratch(pn_executor *executor, int64_t size);
void pn_executor_free_scratch(pn_executor *executor);

// On a device that checks for it, marks memory as never written.
void pn_executor_poison(pn_executor *executor, pn_pointer address, int64_t size);
