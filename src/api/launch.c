// Users' kernels, for the public API.
#include "pinion/launch.h"

#include <string.h>

#include "api/device.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "toolchain/containers.h"
#include "toolchain/source.h"

enum { MOST_ARGUMENTS = 4096, CPU_BLOCK_THREADS = 1024 };

// A guess, which only decides whether a launch is worth more than one core.
static const double CPU_THREAD_SECONDS = 1e-9;

struct pn_function {
  pn_device *device;
  pn_device_kernel *kernel;
  pn_function_description description;
  pn_function *next;
  char symbol[]; // Its name, behind PN_USER_KERNEL_PREFIX.
};

struct pn_kernel_library {
  pn_device *device;
  pn_shared_module *code;
  pthread_mutex_t lock;
  pn_function *functions;
};

static bool on_cpu(const pn_device *device) { return !device->backend->inspect_kernel; }

static const char *name_of(const pn_function *function) {
  return function->symbol + strlen(PN_USER_KERNEL_PREFIX);
}

static pn_status create_library(pn_device *device, const pn_image *image, pn_kernel_library **out) {
  pn_kernel_library *library = pn_malloc(sizeof *library);
  if (!library) return pn_out_of_memory();
  *library = (pn_kernel_library){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
  pn_status status = pn_module_acquire(&pn_device_executor(device)->modules, image, &library->code);
  if (status) pn_free(library);
  *out = status ? NULL : library;
  return status;
}

pn_status pn_kernel_library_compile(pn_device *device, const char *source,
                                    pn_kernel_library **out) {
  *out = NULL;
  PN_TRY(pn_check_attached());
  if (!source) return pn_fail(PN_INVALID_ARGUMENT, "the kernels' source is NULL");
  pn_target target = device->target;
  if (on_cpu(device)) PN_TRY(pn_target_named("host", &target));
  pn_arena arena = {0};
  pn_image image;
  pn_status status = pn_compile_source(&arena, &target, source, &image);
  if (!status) status = create_library(device, &image, out);
  pn_arena_release(&arena);
  return status;
}

pn_status pn_kernel_library_load(pn_device *device, const void *code, size_t size,
                                 pn_kernel_library **out) {
  *out = NULL;
  PN_TRY(pn_check_attached());
  if (!code || !size) return pn_fail(PN_INVALID_ARGUMENT, "the kernels' code is empty");
  if (!pn_is_whole_code((pn_bytes){code, size}))
    return pn_fail(PN_INVALID_ARGUMENT, "the kernels' code is cut short at %zu bytes", size);
  if (on_cpu(device)) {
    return pn_fail(PN_INVALID_ARGUMENT,
                   "the %s platform cannot load GPU code; give C to pn_kernel_library_compile",
                   device->backend->name);
  }
  return create_library(
      device, &(pn_image){device->target.code, pn_without_byte_order_mark((pn_bytes){code, size})},
      out);
}

static void destroy_function(pn_function *function) {
  if (function->kernel) function->device->backend->drop_kernel(function->device, function->kernel);
  pn_free(function);
}

void pn_kernel_library_destroy(pn_kernel_library *library) {
  if (!library || pn_is_detached()) return;
  pn_status_destroy(pn_device_wait(library->device));
  for (pn_function *function = library->functions, *next; function; function = next) {
    next = function->next;
    destroy_function(function);
  }
  pn_module_release(&pn_device_executor(library->device)->modules, library->code);
  pn_free(library);
}

static pn_status prepare_for_cpu(pn_function *function, pn_device_module *module) {
  pn_device *device = function->device;
  pn_status status = device->backend->find_kernel(
      device, module, &(pn_kernel_entry){.symbol = function->symbol}, &function->kernel);
  if (pn_status_code(status) == PN_NOT_FOUND) {
    pn_status_destroy(status);
    return pn_fail(PN_NOT_FOUND, "no kernel '%s'", name_of(function));
  }
  PN_TRY(status);
  function->description.block_threads = CPU_BLOCK_THREADS;
  uint64_t question[] = {0, (pn_pointer)&function->description.arguments};
  return device->backend->launch(
      device, NULL,
      &(pn_launch){.kernel = function->kernel, .blocks = 1, .words = question, .word_count = 2});
}

static pn_status prepare_for_gpu(pn_function *function, pn_device_module *module) {
  pn_device *device = function->device;
  pn_kernel_facts facts = {0};
  PN_TRY(device->backend->find_kernel(
      device, module, &(pn_kernel_entry){.symbol = name_of(function)}, &function->kernel));
  PN_TRY(device->backend->inspect_kernel(device, function->kernel, &facts));
  function->description = (pn_function_description){
      .arguments = facts.word_count,
      .block_threads = facts.block_threads,
      .shared_bytes = (int)device->target.block_shared_bytes - facts.static_shared_bytes,
      .static_shared_bytes = facts.static_shared_bytes,
      .registers = facts.registers,
      .local_bytes = facts.local_bytes};
  return NULL;
}

static pn_status find_locked(pn_kernel_library *library, const char *name,
                             const pn_function **out) {
  for (*out = library->functions; *out; *out = (*out)->next) {
    if (strcmp(name_of(*out), name) == 0) return NULL;
  }
  pn_function *function =
      pn_calloc(1, sizeof *function + sizeof PN_USER_KERNEL_PREFIX + strlen(name));
  if (!function) return pn_out_of_memory();
  function->device = library->device;
  memcpy(stpcpy(function->symbol, PN_USER_KERNEL_PREFIX), name, strlen(name) + 1);
  pn_status status = (on_cpu(library->device) ? prepare_for_cpu : prepare_for_gpu)(
      function, library->code->module);
  if (status) {
    destroy_function(function);
    return status;
  }
  function->next = library->functions;
  *out = library->functions = function;
  return NULL;
}

pn_status pn_function_find(pn_kernel_library *library, const char *name, const pn_function **out) {
  pthread_mutex_lock(&library->lock);
  pn_status status = find_locked(library, name ? name : "", out);
  pthread_mutex_unlock(&library->lock);
  return status;
}

void pn_function_describe(const pn_function *function, pn_function_description *out) {
  *out = function->description;
}

static pn_status check_block(const pn_function *function, double threads, int64_t shared_bytes) {
  const pn_function_description *most = &function->description;
  if (threads < 1 || threads > most->block_threads) {
    return pn_fail(PN_INVALID_ARGUMENT, "a block of '%s' has 1 to %d threads, not %.0f",
                   name_of(function), most->block_threads, threads);
  }
  if (shared_bytes < 0 || shared_bytes > most->shared_bytes) {
    return pn_fail(PN_INVALID_ARGUMENT,
                   "a block of '%s' may ask for up to %d bytes of shared memory, not %lld",
                   name_of(function), most->shared_bytes, (long long)shared_bytes);
  }
  return NULL;
}

pn_status pn_function_occupancy(const pn_function *function, int block_threads, int shared_bytes,
                                int *out) {
  pn_device *device = function->device;
  PN_TRY(check_block(function, block_threads, shared_bytes));
  *out = 1;
  return on_cpu(device) ? NULL
                        : device->backend->occupancy(device, function->kernel, block_threads,
                                                     shared_bytes, out);
}

// As a double, which three factors of 32 bits cannot overflow.
static double volume(const unsigned sizes[3]) { return (double)sizes[0] * sizes[1] * sizes[2]; }

// The limits are CUDA's on every platform, so that a launch that works on one works on all.
static pn_status shape_of(const pn_function *function, const pn_grid *grid, pn_launch_shape *out) {
  static const unsigned most_blocks[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
  bool clustered = grid->cluster[0] || grid->cluster[1] || grid->cluster[2];
  *out = (pn_launch_shape){.shared_bytes = grid->shared_bytes};
  for (int axis = 0; axis < 3; axis++) {
    out->blocks[axis] = (unsigned)pn_max(grid->blocks[axis], axis > 0);
    out->threads[axis] = (unsigned)pn_max(grid->threads[axis], axis > 0);
    out->cluster[axis] = (unsigned)pn_max(grid->cluster[axis], clustered);
    if (out->blocks[axis] > most_blocks[axis]) {
      return pn_fail(PN_INVALID_ARGUMENT, "a grid has up to %u blocks on axis %d, not %u",
                     most_blocks[axis], axis, out->blocks[axis]);
    }
    if (clustered && out->blocks[axis] % out->cluster[axis]) {
      return pn_fail(PN_INVALID_ARGUMENT, "clusters of %u do not divide the %u blocks on axis %d",
                     out->cluster[axis], out->blocks[axis], axis);
    }
  }
  if (clustered) {
    pn_description device = {0};
    if (!on_cpu(function->device)) pn_device_describe(function->device, &device);
    if (volume(out->cluster) > device.cluster_blocks) {
      return pn_fail(PN_INVALID_ARGUMENT, "this device's clusters have up to %d blocks, not %.0f",
                     device.cluster_blocks, volume(out->cluster));
    }
  }
  return check_block(function, volume(out->threads), out->shared_bytes);
}

pn_status pn_stream_launch(pn_stream *stream, const pn_function *function, const pn_grid *grid,
                           const pn_argument *arguments, int count) {
  if (!function || function->device != stream->device)
    return pn_fail(PN_INVALID_ARGUMENT, "the kernel is not one of this stream's device");
  int expected = function->description.arguments;
  if (expected < 0) expected = (int)pn_clamp(count, 0, MOST_ARGUMENTS);
  if (count != expected || (count && !arguments)) {
    return pn_fail(PN_INVALID_ARGUMENT, "'%s' takes %d arguments, not %d", name_of(function),
                   expected, arguments ? count : 0);
  }
  pn_launch_shape shape;
  PN_TRY(shape_of(function, grid, &shape));
  if (!shape.blocks[0]) return NULL;

  uint64_t words[PN_CPU_SHAPE_WORDS + count];
  if (count) memcpy(words + PN_CPU_SHAPE_WORDS, arguments, (size_t)count * sizeof *words);
  pn_launch launch = {.kernel = function->kernel,
                      .words = words + PN_CPU_SHAPE_WORDS,
                      .word_count = count,
                      .shape = &shape};
  if (on_cpu(function->device)) {
    for (int axis = 0; axis < 3; axis++) {
      words[axis] = shape.blocks[axis];
      words[3 + axis] = shape.threads[axis];
    }
    launch =
        (pn_launch){.kernel = function->kernel,
                    .blocks = (int64_t)(words[0] * words[1] * words[2]),
                    .words = words,
                    .word_count = PN_CPU_SHAPE_WORDS + count,
                    .seconds = volume(shape.blocks) * volume(shape.threads) * CPU_THREAD_SECONDS};
  }
  return pn_stream_take(stream, (pn_item){.kind = PN_ITEM_LAUNCH, .launch = launch});
}
