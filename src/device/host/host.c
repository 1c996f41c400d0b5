// The host and sim backends: kernels on this machine's cores, as native code or interpreted.
//
// Both are synchronous; the runtime's worker thread is what makes a run asynchronous. Sim differs
// only in describing itself as an H100 and in poisoning fresh memory.
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/pages.h"
#include "device/device.h"
#include "device/memory/calls.h"
#include "device/team.h"
#include "kernel/interpret.h"

// All ones is a NaN in the common float types, and an index that is out of range.
enum { POISON = 0xff };

enum { PIECES_PER_THREAD = 4, COPY_PIECE_BYTES = 1 << 20, PARALLEL_INTERPRETED_THREADS = 2048 };

// A shorter kernel ends before other cores can help.
static const double PARALLEL_SECONDS = 4e-6;

typedef void (*native_kernel)(const uint64_t *words, int64_t first_block, int64_t end_block);

typedef struct {
  void *library;
  pn_interpreter *interpreter;
} host_module;

typedef struct {
  native_kernel native;
  const pn_interpreter *interpreter;
  int block_threads;
} host_kernel;

static bool always_present(void) { return true; }

static pn_status count_one(int *out) {
  *out = 1;
  return NULL;
}

static pn_status open_as(const pn_backend *backend, pn_target target, pn_device **out) {
  *out = pn_malloc(sizeof **out);
  if (!*out) return pn_out_of_memory();
  **out = (pn_device){.backend = backend, .target = target};
  return NULL;
}

static pn_status open_host(int ordinal, pn_device **out) {
  (void)ordinal;
  pn_target target;
  PN_TRY(pn_target_named("host", &target));
  return open_as(&pn_host_backend, target, out);
}

static pn_status open_sim(int ordinal, pn_device **out) {
  (void)ordinal;
  pn_target chip;
  const char *profile = getenv("PINION_PROFILE");
  pn_status status = pn_target_named(profile && *profile ? profile : "h100", &chip);
  PN_TRY(pn_status_in(status, "PINION_PROFILE"));
  pn_target target = chip;
  target.code = PN_CODE_KERNEL_IR;
  snprintf(target.name, sizeof target.name, "simulated %.50s", chip.name);
  return open_as(&pn_sim_backend, target, out);
}

static void close_device(pn_device *device) { pn_free(device); }

static pn_status map_memory(pn_device *device, pn_memory memory, int64_t size, pn_pointer *out) {
  (void)device, (void)memory;
  void *block =
      mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *out = block == MAP_FAILED ? 0 : (pn_pointer)block;
  if (*out) pn_prefer_huge_pages(block, size);
  return NULL;
}

static void unmap_memory(pn_device *device, pn_memory memory, pn_pointer address, int64_t size) {
  (void)device, (void)memory;
  munmap((void *)address, (size_t)size);
}

static void poison(pn_device *device, pn_pointer address, int64_t size) {
  (void)device;
  memset((void *)address, POISON, (size_t)size);
}

typedef struct {
  char *destination;
  const char *source;
  int64_t size;
} copy_job;

static pn_status copy_piece(void *context, int index) {
  const copy_job *job = context;
  int64_t start = (int64_t)index * COPY_PIECE_BYTES;
  memcpy(job->destination + start, job->source + start,
         (size_t)pn_min(COPY_PIECE_BYTES, job->size - start));
  return NULL;
}

static pn_status copy(pn_device *device, pn_native_stream *stream, pn_pointer destination,
                      pn_pointer source, int64_t size) {
  (void)device, (void)stream;
  copy_job job = {(char *)destination, (const char *)source, size};
  return pn_team_run((int)pn_ceil_div(size, COPY_PIECE_BYTES), copy_piece, &job);
}

static pn_status upload(pn_device *device, pn_native_stream *stream, pn_pointer destination,
                        const void *source, int64_t size) {
  return copy(device, stream, destination, (pn_pointer)source, size);
}

static pn_status download(pn_device *device, pn_native_stream *stream, void *destination,
                          pn_pointer source, int64_t size) {
  return copy(device, stream, (pn_pointer)destination, source, size);
}

static pn_status fill(pn_device *device, pn_native_stream *stream, pn_pointer address,
                      uint32_t pattern, int width, int64_t count) {
  (void)device, (void)stream;
  if (width == 1) memset((void *)address, (uint8_t)pattern, (size_t)count);
  for (int64_t i = 0; width == 2 && i < count; i++) ((uint16_t *)address)[i] = (uint16_t)pattern;
  for (int64_t i = 0; width == 4 && i < count; i++) ((uint32_t *)address)[i] = pattern;
  return NULL;
}

// The loader takes an equal path for the same library, and descriptors are reused. So each path
// spells a serial number in separators that change nothing.
static void unique_path(int descriptor, char *path, size_t capacity) {
  static atomic_uint next_serial;
  size_t length = (size_t)snprintf(path, capacity, "/proc/self/fd/");
  for (unsigned serial = next_serial++; serial; serial /= 2) {
    length += (size_t)snprintf(path + length, capacity - length, serial % 2 ? "./" : "/");
  }
  snprintf(path + length, capacity - length, "%d", descriptor);
}

static pn_status open_library(pn_bytes code, void **out) {
  int descriptor = memfd_create("pinion-kernels", MFD_CLOEXEC);
  pn_status status = NULL;
  if (descriptor < 0 || write(descriptor, code.data, code.size) != (ssize_t)code.size) {
    status = pn_fail(PN_RESOURCE_EXHAUSTED, "cannot hold kernels in memory: %s", strerror(errno));
  } else {
    char path[128];
    unique_path(descriptor, path, sizeof path);
    *out = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!*out) status = pn_fail(PN_INTERNAL, "cannot load compiled kernels: %s", dlerror());
  }
  if (descriptor >= 0) close(descriptor);
  return status;
}

static void unload(pn_device *device, pn_device_module *handle) {
  (void)device;
  host_module *module = (host_module *)handle;
  if (module->library) dlclose(module->library);
  pn_interpreter_destroy(module->interpreter);
  pn_free(module);
}

static pn_status load(pn_device *device, const pn_image *image, pn_device_module **out) {
  if (image->format != PN_CODE_NATIVE && image->format != PN_CODE_KERNEL_IR) {
    return pn_fail(PN_INVALID_ARGUMENT, "the %s backend cannot run GPU code",
                   device->backend->name);
  }
  host_module *module = pn_calloc(1, sizeof *module);
  if (!module) return pn_out_of_memory();
  pn_status status = image->format == PN_CODE_NATIVE
                         ? open_library(image->code, &module->library)
                         : pn_interpreter_create(image->code, &module->interpreter);
  if (status) {
    pn_free(module);
    return status;
  }
  *out = (pn_device_module *)module;
  return NULL;
}

static pn_status find_kernel(pn_device *device, pn_device_module *handle,
                             const pn_kernel_entry *entry, pn_device_kernel **out) {
  (void)device;
  const host_module *module = (host_module *)handle;
  void *symbol = module->library ? dlsym(module->library, entry->symbol) : NULL;
  if (module->library && !symbol) return pn_fail(PN_NOT_FOUND, "no kernel '%s'", entry->symbol);
  host_kernel *kernel = pn_malloc(sizeof *kernel);
  if (!kernel) return pn_out_of_memory();
  *kernel = (host_kernel){(native_kernel)symbol, module->interpreter, entry->block_threads};
  *out = (pn_device_kernel *)kernel;
  return NULL;
}

static void drop_kernel(pn_device *device, pn_device_kernel *kernel) {
  (void)device;
  pn_free(kernel);
}

typedef struct {
  const pn_launch *launch;
  int64_t piece_blocks;
} launch_job;

static pn_status run_piece(void *context, int index) {
  const launch_job *job = context;
  const pn_launch *launch = job->launch;
  const host_kernel *kernel = (host_kernel *)launch->kernel;
  int64_t first = index * job->piece_blocks;
  int64_t count = pn_min(job->piece_blocks, launch->blocks - first);
  if (kernel->interpreter) {
    return pn_interpreter_run(kernel->interpreter, launch->words, launch->extents, first, count);
  }
  kernel->native(launch->words, first, first + count);
  return NULL;
}

static pn_status launch_kernel(pn_device *device, pn_native_stream *stream,
                               const pn_launch *launch) {
  (void)device, (void)stream;
  const host_kernel *kernel = (host_kernel *)launch->kernel;
  bool parallel = launch->seconds >= PARALLEL_SECONDS;
  if (kernel->interpreter) {
    int expected = pn_interpreter_parameter_count(kernel->interpreter);
    if (launch->word_count != expected) {
      return pn_fail(PN_INVALID_ARGUMENT, "the kernel takes %d words, not %d", expected,
                     launch->word_count);
    }
    parallel |= launch->blocks * kernel->block_threads >= PARALLEL_INTERPRETED_THREADS;
  }
  launch_job job = {launch, launch->blocks};
  if (parallel) job.piece_blocks = pn_ceil_div(launch->blocks, pn_team_size() * PIECES_PER_THREAD);
  return pn_team_run((int)pn_ceil_div(launch->blocks, job.piece_blocks), run_piece, &job);
}

#define SHARED_MEMBERS                                                                     \
  .libraries = &pn_host_libraries, .synchronous = true, .present = always_present,         \
  .count = count_one, .close = close_device, .allocate = map_memory, .free = unmap_memory, \
  .upload = upload, .download = download, .copy = copy, .fill = fill, .load = load,        \
  .unload = unload, .find_kernel = find_kernel, .drop_kernel = drop_kernel,                \
  .launch = launch_kernel, .timer = &pn_host_timer, .memory = &pn_host_memory

const pn_backend pn_host_backend = {.name = "host", .open = open_host, SHARED_MEMBERS};
const pn_backend pn_sim_backend = {
    .name = "sim", .open = open_sim, .poison = poison, SHARED_MEMBERS};
