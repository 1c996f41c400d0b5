// What the drivers of NVIDIA and AMD have in common: functions and constants that differ only in
// their names. Tests check them against the headers of both.
#pragma once

#include "base/dylib.h"
#include "device/device.h"

// Columns: our name, CUDA's, HIP's, and the value.
#define PN_GPU_CONSTANTS(X)                                                                     \
  X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory, 2)                            \
  X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, hipErrorNoDevice, 100)                                     \
  X(NOT_FOUND, CUDA_ERROR_NOT_FOUND, hipErrorNotFound, 500)                                     \
  X(NOT_READY, CUDA_ERROR_NOT_READY, hipErrorNotReady, 600)                                     \
  X(NON_BLOCKING, CU_STREAM_NON_BLOCKING, hipStreamNonBlocking, 1)                              \
  X(UNTIMED, CU_EVENT_DISABLE_TIMING, hipEventDisableTiming, 2)                                 \
  X(PORTABLE, CU_MEMHOSTALLOC_PORTABLE, hipHostMallocPortable, 1)                               \
  X(MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, hipHostMallocMapped, 2)                                  \
  X(RELAXED_CAPTURE, CU_STREAM_CAPTURE_MODE_RELAXED, hipStreamCaptureModeRelaxed, 2)            \
  X(SET_DEPENDENCIES, CU_STREAM_SET_CAPTURE_DEPENDENCIES, hipStreamSetCaptureDependencies, 1)   \
  X(MOST_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,                                      \
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                                \
  X(SHARED_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
  X(LOCAL_BYTES, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)    \
  X(REGISTERS, CU_FUNC_ATTRIBUTE_NUM_REGS, HIP_FUNC_ATTRIBUTE_NUM_REGS, 4)                      \
  X(ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL, hipMemAttachGlobal, 1)                                 \
  X(PIN_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, hipHostRegisterPortable, 1)                      \
  X(RESIDENT, CU_MEM_ALLOCATION_TYPE_PINNED, hipMemAllocationTypePinned, 1)                     \
  X(ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, hipMemLocationTypeDevice, 1)                        \
  X(READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, hipMemAccessFlagsProtReadWrite, 3)          \
  X(RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, hipMemPoolAttrReleaseThreshold, 4)

#define X(name, cuda, hip, value) PN_GPU_##name = value,
enum { PN_GPU_CONSTANTS(X) };
#undef X

typedef void (*pn_gpu_host_function)(void *context);

typedef struct {
  int type, id;
} pn_gpu_location;

typedef struct {
  int type, handle_types;
  pn_gpu_location location;
  int64_t unused[9];
} pn_gpu_pool_properties;

typedef struct {
  int type, handle_types;
  pn_gpu_location location;
  int64_t unused[2];
} pn_gpu_page_properties;

typedef struct {
  pn_gpu_location location;
  int flags;
} pn_gpu_access;

#define PN_CUDA_NAME(cuda, hip) cuda
#define PN_HIP_NAME(cuda, hip) hip

// `NAME` is one of those two. Handles are `void *`.
#define PN_GPU_SYMBOLS(X, NAME)                                                                    \
  X(init, NAME("cuInit", "hipInit"), int, (unsigned flags))                                        \
  X(error_name, NAME("cuGetErrorName", "hipDrvGetErrorName"), int, (int error, const char **name)) \
  X(error_string, NAME("cuGetErrorString", "hipDrvGetErrorString"), int,                           \
    (int error, const char **text))                                                                \
  X(device_count, NAME("cuDeviceGetCount", "hipGetDeviceCount"), int, (int *count))                \
  X(mem_alloc, NAME("cuMemAlloc_v2", "hipMalloc"), int, (pn_pointer * address, size_t size))       \
  X(mem_free, NAME("cuMemFree_v2", "hipFree"), int, (pn_pointer address))                          \
  X(host_alloc, NAME("cuMemHostAlloc", "hipHostMalloc"), int,                                      \
    (void **block, size_t size, unsigned flags))                                                   \
  X(host_free, NAME("cuMemFreeHost", "hipHostFree"), int, (void *block))                           \
  X(mem_info, NAME("cuMemGetInfo_v2", "hipMemGetInfo"), int, (size_t * free, size_t * total))      \
  X(alloc_managed, NAME("cuMemAllocManaged", "hipMallocManaged"), int,                             \
    (pn_pointer *, size_t size, unsigned flags))                                                   \
  X(pin, NAME("cuMemHostRegister_v2", "hipHostRegister"), int,                                     \
    (void *start, size_t size, unsigned flags))                                                    \
  X(unpin, NAME("cuMemHostUnregister", "hipHostUnregister"), int, (void *start))                   \
  X(pool_create, NAME("cuMemPoolCreate", "hipMemPoolCreate"), int,                                 \
    (void **pool, const pn_gpu_pool_properties *))                                                 \
  X(pool_destroy, NAME("cuMemPoolDestroy", "hipMemPoolDestroy"), int, (void *pool))                \
  X(pool_set, NAME("cuMemPoolSetAttribute", "hipMemPoolSetAttribute"), int,                        \
    (void *pool, int attribute, void *value))                                                      \
  X(pool_trim, NAME("cuMemPoolTrimTo", "hipMemPoolTrimTo"), int, (void *pool, size_t kept))        \
  X(pool_alloc, NAME("cuMemAllocFromPoolAsync", "hipMallocFromPoolAsync"), int,                    \
    (pn_pointer *, size_t size, void *pool, pn_native_stream *))                                   \
  X(pool_free, NAME("cuMemFreeAsync", "hipFreeAsync"), int, (pn_pointer, pn_native_stream *))      \
  X(range_reserve, NAME("cuMemAddressReserve", "hipMemAddressReserve"), int,                       \
    (pn_pointer *, size_t size, size_t alignment, pn_pointer hint, uint64_t flags))                \
  X(range_free, NAME("cuMemAddressFree", "hipMemAddressFree"), int, (pn_pointer, size_t size))     \
  X(page_create, NAME("cuMemCreate", "hipMemCreate"), int,                                         \
    (uint64_t * page, size_t size, const pn_gpu_page_properties *, uint64_t flags))                \
  X(page_release, NAME("cuMemRelease", "hipMemRelease"), int, (uint64_t page))                     \
  X(map, NAME("cuMemMap", "hipMemMap"), int,                                                       \
    (pn_pointer, size_t size, size_t offset, uint64_t page, uint64_t flags))                       \
  X(unmap, NAME("cuMemUnmap", "hipMemUnmap"), int, (pn_pointer, size_t size))                      \
  X(set_access, NAME("cuMemSetAccess", "hipMemSetAccess"), int,                                    \
    (pn_pointer, size_t size, const pn_gpu_access *, size_t count))                                \
  X(fill8, NAME("cuMemsetD8Async", "hipMemsetD8Async"), int,                                       \
    (pn_pointer to, unsigned char value, size_t count, pn_native_stream *))                        \
  X(fill16, NAME("cuMemsetD16Async", "hipMemsetD16Async"), int,                                    \
    (pn_pointer to, uint16_t value, size_t count, pn_native_stream *))                             \
  X(fill32, NAME("cuMemsetD32Async", "hipMemsetD32Async"), int,                                    \
    (pn_pointer to, unsigned value, size_t count, pn_native_stream *))                             \
  X(stream_create, NAME("cuStreamCreateWithPriority", "hipStreamCreateWithPriority"), int,         \
    (pn_native_stream **, unsigned flags, int priority))                                           \
  X(stream_destroy, NAME("cuStreamDestroy_v2", "hipStreamDestroy"), int, (pn_native_stream *))     \
  X(stream_wait, NAME("cuStreamSynchronize", "hipStreamSynchronize"), int, (pn_native_stream *))   \
  X(stream_await, NAME("cuStreamWaitEvent", "hipStreamWaitEvent"), int,                            \
    (pn_native_stream *, pn_fence *, unsigned flags))                                              \
  X(call_host, NAME("cuLaunchHostFunc", "hipLaunchHostFunc"), int,                                 \
    (pn_native_stream *, pn_gpu_host_function function, void *context))                            \
  X(event_create, NAME("cuEventCreate", "hipEventCreateWithFlags"), int,                           \
    (pn_fence **, unsigned flags))                                                                 \
  X(event_destroy, NAME("cuEventDestroy_v2", "hipEventDestroy"), int, (pn_fence *))                \
  X(event_record, NAME("cuEventRecord", "hipEventRecord"), int, (pn_fence *, pn_native_stream *))  \
  X(event_query, NAME("cuEventQuery", "hipEventQuery"), int, (pn_fence *))                         \
  X(event_wait, NAME("cuEventSynchronize", "hipEventSynchronize"), int, (pn_fence *))              \
  X(event_elapsed, NAME("cuEventElapsedTime_v2", "hipEventElapsedTime"), int,                      \
    (float *milliseconds, pn_fence *, pn_fence *))                                                 \
  X(module_load, NAME("cuModuleLoadDataEx", "hipModuleLoadDataEx"), int,                           \
    (pn_device_module **, const void *image, unsigned count, int *options, void **values))         \
  X(module_unload, NAME("cuModuleUnload", "hipModuleUnload"), int, (pn_device_module *))           \
  X(module_function, NAME("cuModuleGetFunction", "hipModuleGetFunction"), int,                     \
    (void **, pn_device_module *, const char *name))                                               \
  X(function_get, NAME("cuFuncGetAttribute", "hipFuncGetAttribute"), int,                          \
    (int *value, int attribute, void *function))                                                   \
  X(occupancy,                                                                                     \
    NAME("cuOccupancyMaxActiveBlocksPerMultiprocessor",                                            \
         "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"),                                    \
    int, (int *blocks, void *function, int threads, size_t shared_bytes))                          \
  X(launch, NAME("cuLaunchKernel", "hipModuleLaunchKernel"), int,                                  \
    (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,  \
     unsigned threads_y, unsigned threads_z, unsigned shared_bytes, pn_native_stream *,            \
     void **parameters, void **extra))                                                             \
  X(capture_begin, NAME("cuStreamBeginCapture_v2", "hipStreamBeginCapture"), int,                  \
    (pn_native_stream *, int mode))                                                                \
  X(capture_end, NAME("cuStreamEndCapture", "hipStreamEndCapture"), int,                           \
    (pn_native_stream *, void **graph))                                                            \
  X(graph_destroy, NAME("cuGraphDestroy", "hipGraphDestroy"), int, (void *graph))                  \
  X(graph_instantiate, NAME("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"), int,   \
    (pn_device_graph **, void *graph, unsigned long long flags))                                   \
  X(graph_launch, NAME("cuGraphLaunch", "hipGraphLaunch"), int,                                    \
    (pn_device_graph *, pn_native_stream *))                                                       \
  X(graph_release, NAME("cuGraphExecDestroy", "hipGraphExecDestroy"), int, (pn_device_graph *))

typedef struct pn_gpu pn_gpu;

// The last member of a vendor's own table, so that all of their functions are adjacent.
typedef struct {
  PN_GPU_SYMBOLS(PN_SYMBOL_FIELD, PN_CUDA_NAME)

  // The rest is what each vendor does in its own way. An int is the driver's result.
  const char *name;         // For messages.
  pn_status (*start)(void); // Fills the table, and fails with the cause unless there is a GPU.
  pn_status (*attach)(pn_gpu *, int ordinal); // Describes the device.
  void (*detach)(pn_gpu *);                   // Even if `attach` failed. May be NULL.
  int (*select)(const pn_gpu *);              // For the calling thread.
  int (*copy)(pn_pointer to, pn_pointer from, size_t size, pn_native_stream *);
  // The nodes that the next one of a recording will follow.
  int (*frontier)(pn_native_stream *, void *const **nodes, size_t *count);
  int (*follow)(pn_native_stream *, void **nodes, size_t count);
  const char *timer_kernels; // See timer.c. May be NULL.
} pn_gpu_driver;

// The status for a driver's result. `doing` completes "CUDA failed while ...".
pn_status pn_gpu_status(const pn_gpu_driver *driver, int result, const char *doing);
