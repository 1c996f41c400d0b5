#include "runtime/runtime.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "base/process.h"
#include "base/settings.h"
#include "cluster/network.h"
#include "runtime/executor.h"
#include "runtime/trace.h"

struct pn_runtime {
  const pn_backend *backend;
  pn_job *job;
  pn_network *network;
  int count;
  pn_executor **executors;
};

typedef struct {
  pn_runtime *runtime;
  const pn_runtime_options *options;
  bool logical; // All are on the first device.
} opening;

static int ordinal_of(const opening *all, int index) {
  pn_ints visible = all->options->visible_devices;
  return visible.count ? (int)visible.at[index] : all->logical ? 0 : index;
}

static pn_status open_executor(void *context, int index) {
  const opening *all = context;
  pn_executor **executor = &all->runtime->executors[index];
  int ordinal = ordinal_of(all, index);
  pn_memory_options memory = all->options->memory;
  for (int i = 0; i < all->runtime->count; i++) memory.sharers += ordinal_of(all, i) == ordinal;
  PN_TRY(pn_executor_create(all->runtime->backend, ordinal, &memory, executor));
  (*executor)->index = index;
  return NULL;
}

static pn_status check_ordinals(pn_ints ordinals, const char *backend, int count) {
  PN_EACH (ordinal, ordinals) {
    if (*ordinal < 0 || *ordinal >= count) {
      return pn_fail(PN_INVALID_ARGUMENT, "there is no device %" PRId64 "; the %s backend has %d",
                     *ordinal, backend, count);
    }
  }
  return NULL;
}

static pn_status open_devices(pn_runtime *runtime, const pn_runtime_options *options) {
  const pn_backend *backend = NULL;
  int count = 0;
  int64_t logical; // Few, since each has threads of its own.
  PN_TRY(pn_whole_setting("PINION_DEVICES", 1, 1024, "from 1 to 1024", &logical));
  PN_TRY(
      pn_backend_named(options->backend ? options->backend : getenv("PINION_BACKEND"), &backend));
  PN_TRY(backend->count(&count));
  PN_TRY(check_ordinals(options->visible_devices, backend->name, count));
  pn_trace_backend(backend);
  if (logical) count = (int)logical;
  if (options->visible_devices.count) count = options->visible_devices.count;
  runtime->executors = pn_calloc((size_t)count, sizeof(pn_executor *));
  if (!runtime->executors) return pn_out_of_memory();
  runtime->backend = backend;
  runtime->count = count;
  return pn_parallel_for(count, open_executor, &(opening){runtime, options, logical});
}

static pn_status connect_devices(pn_runtime *runtime) {
  pn_device *devices[runtime->count];
  bool distinct = true;
  for (int i = 0; i < runtime->count; i++) {
    devices[i] = runtime->executors[i]->device;
    for (int j = 0; j < i; j++)
      distinct &= runtime->executors[i]->ordinal != runtime->executors[j]->ordinal;
  }
  if (runtime->job)
    PN_TRY(pn_network_create(runtime->job, devices, runtime->count, distinct, &runtime->network));
  for (int i = 0; i < runtime->count; i++)
    devices[i]->target.only_copies = pn_runtime_transport(runtime)->only_copies;
  return NULL;
}

pn_status pn_runtime_create(const pn_runtime_options *options, pn_runtime **out) {
  PN_TRY(pn_check_attached());
  pn_runtime *runtime = pn_calloc(1, sizeof *runtime);
  if (!runtime) return pn_out_of_memory();
  pn_status status = options->job.processes ? pn_job_create(&options->job, &runtime->job) : NULL;
  if (!status) status = open_devices(runtime, options);
  if (!status) status = connect_devices(runtime);
  if (status) {
    if (runtime->job) pn_job_fail(runtime->job, pn_status_copy(status));
    pn_runtime_destroy(runtime);
    return status;
  }
  *out = runtime;
  return NULL;
}

// Logical devices share a GPU, whose driver is asked only once. Asking makes a GPU the thread's
// current one, which other libraries heed, so the first comes last.
void pn_runtime_note_load(pn_runtime *runtime) {
  static _Atomic int64_t loads;
  if (pn_is_detached()) return;
  int64_t number = ++loads, free_bytes = -1;
  for (int i = runtime->count - 1, asked = -1; i >= 0; i--) {
    pn_executor *executor = runtime->executors[i];
    if (executor->ordinal != asked) free_bytes = pn_device_free_bytes(executor->device);
    asked = executor->ordinal;
    executor->free_bytes_at_load = free_bytes;
    executor->last_load = number;
  }
}

// A run on one device may still hand work to another.
static void finish_queued_runs(pn_runtime *runtime) {
  for (int i = 0; i < runtime->count; i++) {
    if (runtime->executors[i]) pn_worker_throttle(&runtime->executors[i]->runs, 0);
  }
}

void pn_runtime_leave_job(pn_runtime *runtime) {
  finish_queued_runs(runtime);
  pn_job_leave(runtime->job);
}

void pn_runtime_destroy(pn_runtime *runtime) {
  if (!runtime || pn_is_detached()) return;
  finish_queued_runs(runtime);
  if (runtime->job) pn_job_stop(runtime->job);
  pn_network_release(runtime->network);
  for (int i = 0; i < runtime->count; i++) {
    if (!runtime->executors[i]) continue;
    pn_executor_stop(runtime->executors[i]);
    pn_executor_release(runtime->executors[i]);
  }
  pn_job_destroy(runtime->job);
  pn_free(runtime->executors);
  pn_free(runtime);
}

const char *pn_runtime_backend(const pn_runtime *runtime) { return runtime->backend->name; }
pn_job *pn_runtime_job(const pn_runtime *runtime) { return runtime->job; }
int pn_runtime_executor_count(const pn_runtime *runtime) { return runtime->count; }

const pn_transport *pn_runtime_transport(const pn_runtime *runtime) {
  return pn_network_transport(runtime->network);
}

pn_executor *pn_runtime_executor(const pn_runtime *runtime, int index) {
  return runtime->executors[index];
}
