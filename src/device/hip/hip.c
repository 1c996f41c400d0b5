// The hip backend: what it does not share with cuda, through the HIP runtime.
#include "device/hip/hip.h"

#include "base/memory.h"
#include "base/numbers.h"

typedef struct {
  pn_device_module *loaded;
  pn_bytes code;
} hip_module;

_Thread_local int pn_hip_entered;

static pn_status attach(pn_gpu *gpu, int ordinal) {
  gpu->handle = ordinal;
  return pn_hip_describe(ordinal, &gpu->device.target);
}

static int select_gpu(const pn_gpu *gpu) {
  pn_hip_entered = gpu->handle;
  return pn_hip.set_device(gpu->handle);
}

static int copy(pn_pointer to, pn_pointer from, size_t size, pn_native_stream *stream) {
  return pn_hip.copy_async(to, from, size, PN_HIP_ANY_DIRECTION, stream);
}

static int frontier(pn_native_stream *stream, void *const **nodes, size_t *count) {
  return pn_hip.capture_info(stream, &(int){0}, NULL, NULL, nodes, count);
}

static int follow(pn_native_stream *stream, void **nodes, size_t count) {
  return pn_hip.capture_follow(stream, nodes, count, PN_GPU_SET_DEPENDENCIES);
}

pn_hip_runtime pn_hip = {.shared = {.name = "HIP",
                                    .start = pn_hip_start_runtime,
                                    .attach = attach,
                                    .select = select_gpu,
                                    .copy = copy,
                                    .frontier = frontier,
                                    .follow = follow}};

static pn_status count_devices(int *out) { return pn_gpu_count(&pn_hip.shared, out); }

static pn_status open_device(int ordinal, pn_device **out) {
  return pn_gpu_open(&pn_hip_backend, &pn_hip.shared, sizeof(pn_gpu), ordinal, out);
}

static pn_status locate(pn_device *device, pn_pointer address, pn_memory *memory, int *ordinal) {
  PN_TRY(pn_gpu_enter(device));
  pn_hipPointerAttribute_t found = {0};
  PN_TRY(pn_gpu_status(&pn_hip.shared, pn_hip.pointer_attributes(&found, address),
                       "looking up an address"));
  *ordinal = found.device;
  *memory = found.type == PN_HIP_UNREGISTERED ? PN_MEMORY_COUNT
            : found.type == PN_HIP_ON_HOST    ? PN_MEMORY_PINNED_HOST
                                              : PN_MEMORY_DEVICE;
  return NULL;
}

static pn_status load(pn_device *device, const pn_image *image, pn_device_module **out) {
  if (image->format != PN_CODE_HSACO)
    return pn_fail(PN_INVALID_ARGUMENT,
                   "the hip backend cannot run code compiled for other hardware");
  PN_TRY(pn_gpu_enter(device));
  hip_module *module = pn_malloc(sizeof *module);
  if (!module) return pn_out_of_memory();
  module->code = image->code;
  pn_status status = PN_GPU_CALL(
      device, module_load(&module->loaded, image->code.data, 0, NULL, NULL), "loading kernels");
  if (status) pn_free(module);
  if (!status) *out = (pn_device_module *)module;
  return status;
}

static void unload(pn_device *device, pn_device_module *module) {
  pn_gpu_enter_quietly(device)->module_unload(((hip_module *)module)->loaded);
  pn_free(module);
}

static pn_status find_kernel(pn_device *device, pn_device_module *handle,
                             const pn_kernel_entry *entry, pn_device_kernel **out) {
  const hip_module *module = (hip_module *)handle;
  void *function = NULL;
  PN_TRY(pn_gpu_find_function(device, module->loaded, entry->symbol, &function));
  size_t sizes[PN_MOST_GPU_PARAMETERS];
  int count = entry->block_threads
                  ? -1
                  : pn_hip_parameter_sizes(module->code, entry->symbol, sizes, PN_COUNT_OF(sizes));
  return pn_gpu_make_kernel(function, entry, sizes, count, out);
}

static pn_status launch_as(pn_native_stream *stream, const pn_gpu_kernel *kernel,
                           const pn_launch_shape *shape, void **parameters) {
  if (shape->cluster[0]) return pn_fail(PN_UNIMPLEMENTED, "AMD's GPUs have no clusters of blocks");
  const unsigned *blocks = shape->blocks, *threads = shape->threads;
  int result =
      pn_hip.shared.launch(kernel->function, blocks[0], blocks[1], blocks[2], threads[0],
                           threads[1], threads[2], shape->shared_bytes, stream, parameters, NULL);
  return pn_gpu_status(&pn_hip.shared, result, "launching a kernel");
}

// A launch counts its threads in 32 bits, so a generated kernel with more takes several.
static pn_status launch_kernel(pn_device *device, pn_native_stream *stream,
                               const pn_launch *launch) {
  (void)device;
  const pn_gpu_kernel *kernel = (pn_gpu_kernel *)launch->kernel;
  void *parameters[launch->word_count + 1];
  PN_TRY(pn_gpu_prepare_launch(launch, parameters));
  if (launch->shape) return launch_as(stream, kernel, launch->shape, parameters);
  int32_t first_block = 0;
  parameters[launch->word_count] = &first_block;
  while (first_block < launch->blocks) {
    unsigned blocks =
        (unsigned)pn_min(launch->blocks - first_block, UINT32_MAX / kernel->block_threads);
    PN_TRY(launch_as(
        stream, kernel,
        &(pn_launch_shape){.blocks = {blocks, 1, 1}, .threads = {kernel->block_threads, 1, 1}},
        parameters));
    first_block += (int32_t)blocks;
  }
  return NULL;
}

// No event covers every stream, so the host waits.
static pn_status await_all(pn_device *device) {
  PN_TRY(pn_gpu_enter(device));
  return pn_gpu_status(&pn_hip.shared, pn_hip.finish_device(), "waiting for other streams");
}

const pn_backend pn_hip_backend = {
    .name = "hip",
    .libraries = &pn_hip_libraries,
    .graphs = &(const pn_graph_calls){PN_GPU_GRAPHS},
    .tracer = &pn_hip_tracer,
    .present = pn_hip_is_present,
    .count = count_devices,
    .name_driver = pn_hip_name_runtime,
    .open = open_device,
    .locate = locate,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch_kernel,
    .await_all = await_all,
    PN_GPU_BACKEND,
};
