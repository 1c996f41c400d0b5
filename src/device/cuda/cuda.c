// The cuda backend: what it does not share with hip, through the driver API.
#include "device/cuda/cuda.h"

#include <string.h>
#include <unistd.h>

#include "device/cuda/versions.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, FIRST_CHAINING_CAPABILITY = 90 };

static const char timer_ptx[] =
    ".version 7.0\n"
    ".target sm_52\n"
    ".address_size 64\n"
    ".visible .entry hold(.param .u64 held) {\n"
    "  .reg .b64 %held, %deadline, %now;\n"
    "  .reg .b32 %flag;\n"
    "  .reg .pred %waits;\n"
    "  ld.param.u64 %held, [held];\n"
    "  mov.u64 %deadline, %clock64;\n"
    "  add.u64 %deadline, %deadline, 200000000;\n"
    "again:\n"
    "  ld.volatile.global.u32 %flag, [%held];\n"
    "  mov.u64 %now, %clock64;\n"
    "  setp.ne.u32 %waits, %flag, 0;\n"
    "  setp.lt.and.u64 %waits, %now, %deadline, %waits;\n"
    "  @%waits bra again;\n"
    "  ret;\n"
    "}\n"
    ".visible .entry nothing() { ret; }\n";

// The primary context is the one that other libraries in the process use too.
static pn_status attach(pn_gpu *gpu, int ordinal) {
  PN_CU_TRY(device_get(&gpu->handle, ordinal), "finding the GPU");
  PN_TRY(pn_cuda_describe(gpu->handle, &gpu->device.target));
  PN_CU_TRY(context_retain(&((pn_cuda_gpu *)gpu)->context, gpu->handle), "starting the GPU");
  return NULL;
}

static void detach(pn_gpu *gpu) {
  const pn_cuda_gpu *own = (pn_cuda_gpu *)gpu;
  if (own->conditions) pn_cu.shared.module_unload(own->conditions);
  if (own->context) pn_cu.context_release(gpu->handle);
}

static int select_gpu(const pn_gpu *gpu) {
  return pn_cu.context_set(((const pn_cuda_gpu *)gpu)->context);
}

static int copy(pn_pointer to, pn_pointer from, size_t size, pn_native_stream *stream) {
  return pn_cu.copy_async(to, from, size, stream);
}

static int frontier(pn_native_stream *stream, void *const **nodes, size_t *count) {
  const void *edges = NULL; // The driver refuses to leave out those that are not plain.
  return pn_cu.capture_info(stream, &(int){0}, NULL, NULL, nodes, &edges, count);
}

static int follow(pn_native_stream *stream, void **nodes, size_t count) {
  return pn_cu.capture_follow(stream, nodes, NULL, count, PN_GPU_SET_DEPENDENCIES);
}

pn_cuda_driver pn_cu = {.shared = {.name = "CUDA",
                                   .start = pn_cuda_start_driver,
                                   .attach = attach,
                                   .detach = detach,
                                   .select = select_gpu,
                                   .copy = copy,
                                   .frontier = frontier,
                                   .follow = follow,
                                   .timer_kernels = timer_ptx}};

// The second file is how Windows shows a GPU to Linux.
static bool present(void) {
  if (pn_gpus_are_hidden_by("CUDA_VISIBLE_DEVICES")) return false;
  return access("/dev/nvidiactl", F_OK) == 0 || access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0;
}

static pn_status count_devices(int *out) { return pn_gpu_count(&pn_cu.shared, out); }

static pn_status open_device(int ordinal, pn_device **out) {
  return pn_gpu_open(&pn_cuda_backend, &pn_cu.shared, sizeof(pn_cuda_gpu), ordinal, out);
}

static pn_status locate(pn_device *device, pn_pointer address, pn_memory *memory, int *ordinal) {
  PN_TRY(pn_gpu_enter(device));
  unsigned type = 0;
  int attributes[] = {PN_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, PN_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  PN_CU_TRY(pointer_attributes(2, attributes, (void *[]){&type, ordinal}, address),
            "looking up an address");
  *memory = type == PN_CU_MEMORYTYPE_HOST ? PN_MEMORY_PINNED_HOST
            : type                        ? PN_MEMORY_DEVICE
                                          : PN_MEMORY_COUNT;
  return NULL;
}

static pn_status load(pn_device *device, const pn_image *image, pn_device_module **out) {
  if (image->format != PN_CODE_CUBIN) {
    return pn_fail(PN_INVALID_ARGUMENT,
                   "the cuda backend cannot run code compiled for other hardware");
  }
  PN_TRY(pn_gpu_enter(device));
  char log[2048] = ""; // A user's image may be PTX.
  int options[] = {PN_CU_JIT_ERROR_LOG_BUFFER, PN_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log};
  int result = pn_cu.shared.module_load(out, image->code.data, 2, options, values);
  if (!result) return NULL;
  int version = 0;
  PN_TRY(pn_cuda_driver_version(&version));
  PN_TRY(pn_cuda_check_release(image->code, version));
  if (*log) return pn_fail(PN_INVALID_ARGUMENT, "cannot load kernels: %s", log);
  return pn_cu_status(result, "loading kernels");
}

static void unload(pn_device *device, pn_device_module *module) {
  pn_gpu_enter_quietly(device)->module_unload(module);
}

static pn_status find_kernel(pn_device *device, pn_device_module *module,
                             const pn_kernel_entry *entry, pn_device_kernel **out) {
  void *function = NULL;
  PN_TRY(pn_gpu_find_function(device, module, entry->symbol, &function));
  int most_shared = (int)entry->shared_bytes, fixed_shared = 0, count = -1;
  size_t sizes[PN_MOST_GPU_PARAMETERS], offset = 0;
  if (!entry->block_threads) {
    PN_CU_TRY(shared.function_get(&fixed_shared, PN_GPU_SHARED_BYTES, function),
              "inspecting a kernel");
    most_shared = (int)device->target.block_shared_bytes;
    for (count = 0; count < PN_MOST_GPU_PARAMETERS; count++) {
      if (pn_cu.function_parameter(function, (size_t)count, &offset, &sizes[count])) break;
    }
  }
  if (most_shared > DEFAULT_SHARED_BYTES) {
    PN_CU_TRY(function_set(function, PN_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           most_shared - fixed_shared),
              "reserving shared memory");
  }
  return pn_gpu_make_kernel(function, entry, sizes, count, out);
}

static pn_status launch_kernel(pn_device *device, pn_native_stream *stream,
                               const pn_launch *launch) {
  const pn_gpu_kernel *kernel = (pn_gpu_kernel *)launch->kernel;
  const pn_launch_shape *shape = launch->shape;
  void *parameters[launch->word_count + 1];
  PN_TRY(pn_gpu_prepare_launch(launch, parameters));
  // Every generated kernel waits for the one before it, before it touches what that may write.
  pn_cu_launch_attribute attribute = {
      .id = PN_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value = {1}};
  bool chained = launch->chained && device->target.compute_capability >= FIRST_CHAINING_CAPABILITY;
  pn_cu_launch_config config = {.grid = {(unsigned)launch->blocks, 1, 1},
                                .block = {kernel->block_threads, 1, 1},
                                .shared_bytes = kernel->shared_bytes,
                                .stream = stream,
                                .attributes = &attribute,
                                .attribute_count = chained};
  if (shape) {
    attribute.id = PN_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    config.attribute_count = shape->cluster[0] > 0;
    config.shared_bytes = shape->shared_bytes;
    memcpy(attribute.value, shape->cluster, sizeof attribute.value);
    memcpy(config.grid, shape->blocks, sizeof config.grid);
    memcpy(config.block, shape->threads, sizeof config.block);
  }
  return pn_cu_status(pn_cu.launch_with(&config, kernel->function, parameters, NULL),
                      "launching a kernel");
}

// Libraries share the primary context, so one event covers their streams, even destroyed ones.
static pn_status await_all(pn_device *device) {
  pn_fence *fence = NULL;
  PN_TRY(pn_gpu_create_fence(device, &fence));
  pn_status status = pn_cu_status(pn_cu.context_record(((pn_cuda_gpu *)device)->context, fence),
                                  "waiting for other streams");
  if (!status) status = pn_gpu_await(device, device->stream, fence);
  pn_gpu_destroy_fence(device, fence);
  return status;
}

const pn_backend pn_cuda_backend = {
    .name = "cuda",
    .libraries = &pn_cuda_libraries,
    .graphs = &pn_cuda_graphs,
    .tracer = &pn_cuda_tracer,
    .present = present,
    .count = count_devices,
    .name_driver = pn_cuda_name_driver,
    .open = open_device,
    .locate = locate,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch_kernel,
    .await_all = await_all,
    PN_GPU_BACKEND,
};
