// The device interface: all that a backend provides, and nothing that two backends would share.
//
// Pooling, ordering, and what to record as a graph are decided above this, in src/runtime.
// A stream runs work in order. Calls marked "Stream" add to one or to a recording, and come from
// one thread at a time for each stream; all others may come from any thread at any time.
#pragma once

#include "executable/executable.h"

typedef uint64_t pn_pointer; // An address in a device's memory.

// Kernels reach both kinds by the same addresses.
typedef enum { PN_MEMORY_DEVICE, PN_MEMORY_PINNED_HOST, PN_MEMORY_COUNT } pn_memory;

typedef struct pn_backend pn_backend;

// Each backend gives these its own meaning. A CUDA stream is a CUstream.
typedef struct pn_native_stream pn_native_stream;
typedef struct pn_fence pn_fence;
typedef struct pn_device_module pn_device_module;
typedef struct pn_device_kernel pn_device_kernel;
typedef struct pn_device_graph pn_device_graph;
typedef struct pn_native_timer pn_native_timer;

// The first member of a backend's own state.
typedef struct pn_device {
  const pn_backend *backend;
  pn_target target;
  pn_native_stream *stream; // The main one, on which programs run.
  void *libraries;          // Belongs to the backend's library bindings; NULL at first.
  void *owner;              // Belongs to the public API; NULL at first.
} pn_device;

// The shape of a launch of a user's kernel. Generated kernels have theirs in their entry.
typedef struct {
  unsigned blocks[3], threads[3];
  unsigned cluster[3]; // In blocks; zeroes for none.
  unsigned shared_bytes;
} pn_launch_shape;

// What a compiler made of a user's kernel.
typedef struct {
  int word_count; // Each parameter starts a word. -1 if not known.
  int block_threads, registers;
  int static_shared_bytes, local_bytes;
} pn_kernel_facts;

typedef struct {
  pn_device_kernel *kernel;
  int64_t blocks;
  const uint64_t *words;
  const int64_t *extents; // How many bytes each word that is an address may reach, else 0.
  int word_count;
  double seconds; // Predicted.
  bool chained;   // It directly follows another launch, so it may start up while that one ends.
  const pn_launch_shape *shape; // In place of `blocks`, for a user's kernel on a GPU.
} pn_launch;

// The addresses for one run of a routine, in the order that target/routine.h gives.
typedef struct {
  pn_native_stream *stream; // May differ from run to run, and may be recording.
  const pn_pointer *operands, *results;
  int operand_count, result_count;
  pn_pointer workspace;
} pn_routine_call;

// A routine with its algorithm chosen: the first member of a binding's own state. Equal routines
// of one program share it. A device runs one routine at a time, but may prepare others meanwhile.
typedef struct pn_prepared pn_prepared;
struct pn_prepared {
  pn_status (*run)(pn_prepared *prepared, const pn_routine_call *call);
  void (*destroy)(pn_prepared *prepared);
  // `run` only adds kernels, and copies or fills of device memory, to the stream: it never waits,
  // allocates, or uses host memory or events. So it can be recorded, even in a loop's body.
  bool recordable;
};

// A backend's vendor libraries. A GPU's context is current during every call, `run` included.
typedef struct {
  // Opens the library if need be. One thread at a time for each device. Copies what it keeps.
  pn_status (*prepare)(pn_device *device, const pn_routine *routine, pn_prepared **out);
  void (*close)(pn_device *device); // Frees `device->libraries`, which may still be NULL.
} pn_library_bindings;

extern const pn_library_bindings pn_cuda_libraries, pn_hip_libraries, pn_host_libraries;

enum { PN_MOST_CONDITIONAL_DEPTH = 8 }; // Of whiles and cases within one graph.

// Records body number `index` into `stream`.
typedef pn_status (*pn_record_body)(void *context, pn_native_stream *stream, int index);

// Control flow that the value at `address` steers.
typedef struct {
  enum {
    PN_CONTROL_WHILE, // While the PRED is true, runs body 0, which updates it.
    PN_CONTROL_CASE,  // Runs the body that the S32 names, or the last of `count` if it names none.
    PN_CONTROL_IF,    // Runs body 1 if the PRED is true, else body 0.
    PN_CONTROL_FOR,   // Runs body 0 `count` times, with the S32 counting up from 0 to `count`.
  } kind;
  pn_pointer address;
  int count;
} pn_control;

static inline bool pn_control_loops(pn_control control) {
  return control.kind == PN_CONTROL_WHILE || control.kind == PN_CONTROL_FOR;
}

static inline int pn_control_bodies(pn_control control) {
  return pn_control_loops(control) ? 1 : control.kind == PN_CONTROL_IF ? 2 : control.count;
}

// The work that ends a branch of a recording.
typedef struct {
  void *nodes[16];
  int count;
} pn_branch;

// Recording work once to replay it many times. `replay` is a stream call. A device makes one
// recording at a time, as if that were a call on its main stream.
typedef struct {
  pn_status (*record)(pn_device *, pn_record_body body, void *context, pn_device_graph **out);
  // Records again, for later replays of `graph`. That works if only addresses, values and sizes
  // differ; otherwise `graph` is fit only to be destroyed. May be NULL.
  pn_status (*update)(pn_device *, pn_record_body body, void *context, pn_device_graph *graph,
                      bool *worked);
  pn_status (*replay)(pn_device *, pn_native_stream *, pn_device_graph *graph);
  void (*destroy)(pn_device *, pn_device_graph *graph); // Replays in flight go on.

  // Inside a recording. NULL where graphs have no conditional nodes.
  pn_status (*record_control)(pn_device *, pn_native_stream *, pn_control control,
                              pn_record_body body, void *context);

  // Recorded work follows the work before it, unless `follow` names other branches to wait for.
  pn_status (*current_branch)(pn_device *, pn_native_stream *, pn_branch *out);
  pn_status (*follow)(pn_device *, pn_native_stream *, const pn_branch *branches, int count);
} pn_graph_calls;

// Timing work on a stream. All are stream calls.
typedef struct {
  // Destroy `*out` even if this fails.
  pn_status (*create)(pn_device *, pn_native_stream *, pn_native_timer **out);
  void (*destroy)(pn_native_timer *);
  // With `hold`, the work starts only at `stop`, so the time to submit it does not count.
  pn_status (*start)(pn_native_timer *, bool hold);
  // Waits for the work, and gives how much longer it took than an empty kernel would.
  pn_status (*stop)(pn_native_timer *, double *seconds);
} pn_timer_calls;

extern const pn_timer_calls pn_gpu_timer, pn_host_timer;

struct pn_backend {
  const char *name;
  const pn_library_bindings *libraries;
  const pn_graph_calls *graphs; // NULL where there are none.
  const pn_timer_calls *timer;
  const struct pn_memory_calls *memory; // See memory/calls.h. May be NULL.
  const struct pn_tracer *tracer;       // See tracer.h. May be NULL.
  // Work is done when its call returns, so streams are NULL, and copies are no stream calls. Such a
  // backend has none of the calls from `create_stream` on.
  bool synchronous;

  bool (*present)(void);        // The machine has such hardware, working or not.
  pn_status (*count)(int *out); // At least 1, or an error with the cause.
  // Such as "CUDA 13.0". Needs no device. NULL without a driver.
  pn_status (*name_driver)(char *text, size_t capacity);
  pn_status (*open)(int ordinal, pn_device **out);
  void (*close)(pn_device *);
  // A thread calls this before stream calls and library bindings. Cheap. May be NULL.
  pn_status (*enter)(pn_device *);

  // Large blocks, aligned to PN_BUFFER_ALIGNMENT. Gives 0 when memory runs out.
  pn_status (*allocate)(pn_device *, pn_memory, int64_t size, pn_pointer *out);
  void (*free)(pn_device *, pn_memory, pn_pointer, int64_t size); // No work still uses it.
  void (*poison)(pn_device *, pn_pointer, int64_t size);          // For fresh memory. May be NULL.
  // What the driver knows of any address, whoever allocated it: the device that it is on, and
  // PN_MEMORY_COUNT for ordinary host memory. May be NULL.
  pn_status (*locate)(pn_device *, pn_pointer, pn_memory *memory, int *ordinal);

  // Stream. `source` has been read when this returns.
  pn_status (*upload)(pn_device *, pn_native_stream *, pn_pointer destination, const void *source,
                      int64_t size);
  // Returns when the copy is done. With a stream it is a stream call. With NULL it overtakes every
  // stream, so the work that writes `source` must be done.
  pn_status (*download)(pn_device *, pn_native_stream *, void *destination, pn_pointer source,
                        int64_t size);
  // Stream. `source` may be on another device of this backend.
  pn_status (*copy)(pn_device *, pn_native_stream *, pn_pointer destination, pn_pointer source,
                    int64_t size);
  // Stream. Writes `count` copies of the low `width` bytes: 1, 2 or 4, which divides the address.
  pn_status (*fill)(pn_device *, pn_native_stream *, pn_pointer, uint32_t pattern, int width,
                    int64_t count);

  // The image is aligned to 16 bytes and followed by a NUL. It outlives the module, and the module
  // its kernels. Work that uses either must be done before they go.
  pn_status (*load)(pn_device *, const pn_image *image, pn_device_module **out);
  void (*unload)(pn_device *, pn_device_module *);
  // The entry of a user's kernel has no `block_threads`.
  pn_status (*find_kernel)(pn_device *, pn_device_module *, const pn_kernel_entry *entry,
                           pn_device_kernel **out);
  void (*drop_kernel)(pn_device *, pn_device_kernel *);
  pn_status (*launch)(pn_device *, pn_native_stream *, const pn_launch *); // Stream.

  // About a user's kernel. `occupancy` gives how many blocks one processor holds at once.
  // Both are NULL where launches have no shape.
  pn_status (*inspect_kernel)(pn_device *, pn_device_kernel *, pn_kernel_facts *out);
  pn_status (*occupancy)(pn_device *, pn_device_kernel *, int threads, int shared_bytes, int *out);

  // The work of an urgent stream goes first where two compete. Work outlives its stream.
  pn_status (*create_stream)(pn_device *, bool urgent, pn_native_stream **out);
  void (*destroy_stream)(pn_device *, pn_native_stream *);
  pn_status (*finish)(pn_device *, pn_native_stream *); // Returns when its work is done.
  // Stream, and not while recording. `function` must not call the backend.
  pn_status (*call_host)(pn_device *, pn_native_stream *, void (*function)(void *), void *context);

  // A fence is reached once the work that came before its latest `signal` is done. After a fault
  // on the device, polling fails.
  pn_status (*create_fence)(pn_device *, pn_fence **out);
  void (*destroy_fence)(pn_device *, pn_fence *);
  // Not a stream call, though it goes there.
  pn_status (*signal)(pn_device *, pn_native_stream *, pn_fence *);
  pn_status (*poll)(pn_device *, pn_fence *, bool *reached);
  pn_status (*wait)(pn_device *, pn_fence *); // Returns when it is reached.
  // Stream. Later work waits for the latest `signal` so far, which may be another device's.
  pn_status (*await)(pn_device *, pn_native_stream *, pn_fence *);
  // Stream. Later work on the main stream waits for the work so far on every stream of the device,
  // whichever library made it. NULL where other libraries cannot share the backend's streams.
  pn_status (*await_all)(pn_device *);
};

extern const pn_backend pn_cuda_backend, pn_hip_backend, pn_opencl_backend, pn_host_backend,
    pn_sim_backend;

// With NULL or "", the first GPU backend whose hardware is present, else the host.
pn_status pn_backend_named(const char *name, const pn_backend **out);
