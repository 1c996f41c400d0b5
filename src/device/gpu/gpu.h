// The part of the cuda and hip backends that is the same for both.
#pragma once

#include <pthread.h>

#include "device/gpu/driver.h"

enum { PN_STAGING_SLOTS = 16 };

// Pinned memory that large copies pass through, allocated as it is first used.
typedef struct {
  pthread_mutex_t lock;
  struct pn_staging_slot {
    void *memory;
    pn_fence *copied;
  } slots[PN_STAGING_SLOTS];
  int64_t next_slot;
} pn_staging;

void pn_staging_destroy(const pn_gpu_driver *driver, pn_staging *staging);

struct pn_gpu {
  pn_device device;
  const pn_gpu_driver *driver;
  int handle; // The driver's number for it.
  pn_native_stream *download_stream;
  pn_staging uploads, downloads;

  // A graph is captured on a stream of its own, and each nested body on the next.
  pn_native_stream *capture_streams[1 + PN_MOST_CONDITIONAL_DEPTH];
  int open_captures;
};

static inline const pn_gpu_driver *pn_driver_of(const pn_device *device) {
  return ((const pn_gpu *)device)->driver;
}

// The status of a call to the device's driver.
#define PN_GPU_CALL(device, call, doing) \
  pn_gpu_status(pn_driver_of(device), pn_driver_of(device)->call, doing)

// device.c

// Whether a variable such as CUDA_VISIBLE_DEVICES is set to a list with no GPU in it.
bool pn_gpus_are_hidden_by(const char *variable);

pn_status pn_gpu_count(const pn_gpu_driver *driver, int *out);

// The backend's own state has `size` bytes, and starts with a pn_gpu.
pn_status pn_gpu_open(const pn_backend *backend, const pn_gpu_driver *driver, size_t size,
                      int ordinal, pn_device **out);

// For calls that free something, whose failure nobody could act on.
const pn_gpu_driver *pn_gpu_enter_quietly(pn_device *device);

// The calls of a pn_backend. They are in device.c, memory.c, transfer.c and kernels.c.

void pn_gpu_close(pn_device *);
pn_status pn_gpu_enter(pn_device *);
pn_status pn_gpu_allocate(pn_device *, pn_memory, int64_t size, pn_pointer *out);
void pn_gpu_free(pn_device *, pn_memory, pn_pointer, int64_t size);
pn_status pn_gpu_upload(pn_device *, pn_native_stream *, pn_pointer, const void *, int64_t size);
pn_status pn_gpu_download(pn_device *, pn_native_stream *, void *, pn_pointer, int64_t size);
pn_status pn_gpu_copy(pn_device *, pn_native_stream *, pn_pointer, pn_pointer, int64_t size);
pn_status pn_gpu_fill(pn_device *, pn_native_stream *, pn_pointer, uint32_t, int, int64_t count);
void pn_gpu_drop_kernel(pn_device *, pn_device_kernel *);
pn_status pn_gpu_inspect_kernel(pn_device *, pn_device_kernel *, pn_kernel_facts *out);
pn_status pn_gpu_occupancy(pn_device *, pn_device_kernel *, int, int, int *out);
pn_status pn_gpu_create_stream(pn_device *, bool urgent, pn_native_stream **out);
void pn_gpu_destroy_stream(pn_device *, pn_native_stream *);
pn_status pn_gpu_finish(pn_device *, pn_native_stream *);
pn_status pn_gpu_call_host(pn_device *, pn_native_stream *, pn_gpu_host_function, void *context);
pn_status pn_gpu_create_fence(pn_device *, pn_fence **out);
void pn_gpu_destroy_fence(pn_device *, pn_fence *);
pn_status pn_gpu_signal(pn_device *, pn_native_stream *, pn_fence *);
pn_status pn_gpu_poll(pn_device *, pn_fence *, bool *reached);
pn_status pn_gpu_wait(pn_device *, pn_fence *);
pn_status pn_gpu_await(pn_device *, pn_native_stream *, pn_fence *);

extern const struct pn_memory_calls pn_gpu_memory;

// The members of a pn_backend that both have.
#define PN_GPU_BACKEND                                                                             \
  .timer = &pn_gpu_timer, .memory = &pn_gpu_memory, .close = pn_gpu_close, .enter = pn_gpu_enter,  \
  .allocate = pn_gpu_allocate, .free = pn_gpu_free, .upload = pn_gpu_upload,                       \
  .download = pn_gpu_download, .copy = pn_gpu_copy, .fill = pn_gpu_fill,                           \
  .drop_kernel = pn_gpu_drop_kernel, .inspect_kernel = pn_gpu_inspect_kernel,                      \
  .occupancy = pn_gpu_occupancy, .create_stream = pn_gpu_create_stream,                            \
  .destroy_stream = pn_gpu_destroy_stream, .finish = pn_gpu_finish, .call_host = pn_gpu_call_host, \
  .create_fence = pn_gpu_create_fence, .destroy_fence = pn_gpu_destroy_fence,                      \
  .signal = pn_gpu_signal, .poll = pn_gpu_poll, .wait = pn_gpu_wait, .await = pn_gpu_await

// kernels.c

typedef struct {
  void *function;
  unsigned block_threads, shared_bytes;
  // Both are -1 for a generated kernel, which has a parameter for each word, or if not known.
  int parameter_count, word_count;
  int first_words[]; // Of each parameter.
} pn_gpu_kernel;

pn_status pn_gpu_find_function(pn_device *device, pn_device_module *module, const char *symbol,
                               void **out);

// `sizes` are those of a user's kernel's parameters, of which there are `count`, or -1.
pn_status pn_gpu_make_kernel(void *function, const pn_kernel_entry *entry, const size_t *sizes,
                             int count, pn_device_kernel **out);

enum { PN_MOST_GPU_PARAMETERS = 1024 }; // Of a user's kernel.

// Points at each parameter, for which `out` has as much room as the launch has words. Fails if the
// launch has more blocks than a grid can.
pn_status pn_gpu_prepare_launch(const pn_launch *launch, void **out);

// graph.c

#define PN_RECORDING "recording a graph"

// Captures a body into a new graph, which is left in `graph` even if this fails.
pn_status pn_gpu_capture(pn_device *device, pn_record_body body, void *context, void **graph);

// The stream for one more level of capture.
pn_status pn_gpu_next_capture_stream(pn_gpu *gpu, pn_native_stream **out);

// Runs a body on that stream, whose capture has begun, and ends the capture.
pn_status pn_gpu_finish_capture(pn_gpu *gpu, pn_record_body body, void *context, int index,
                                void **graph);

pn_status pn_gpu_record(pn_device *, pn_record_body body, void *context, pn_device_graph **out);
pn_status pn_gpu_replay(pn_device *, pn_native_stream *, pn_device_graph *);
void pn_gpu_destroy_graph(pn_device *, pn_device_graph *);
pn_status pn_gpu_current_branch(pn_device *, pn_native_stream *, pn_branch *out);
pn_status pn_gpu_follow(pn_device *, pn_native_stream *, const pn_branch *branches, int count);

// The members of a pn_graph_calls that both have.
#define PN_GPU_GRAPHS                                                                \
  .record = pn_gpu_record, .replay = pn_gpu_replay, .destroy = pn_gpu_destroy_graph, \
  .current_branch = pn_gpu_current_branch, .follow = pn_gpu_follow
