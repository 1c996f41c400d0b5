// The parts of the CUDA driver API that Pinion uses and HIP has no twin of.
// tests/test_driver_abi.py checks them against cuda.h.
#pragma once

#include "device/gpu/driver.h"

// Columns: the name in cuda.h, in two parts, and the value.
#define PN_CUDA_CONSTANTS(X)                                         \
  X(CUDA_, ERROR_STUB_LIBRARY, 34)                                   \
  X(CUDA_, ERROR_SYSTEM_DRIVER_MISMATCH, 803)                        \
  X(CUDA_, ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                \
  X(CUDA_, ERROR_GRAPH_EXEC_UPDATE_FAILURE, 910)                     \
  X(CU_, MEMORYTYPE_HOST, 1)                                         \
  X(CU_, POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                           \
  X(CU_, POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                        \
  X(CU_, JIT_ERROR_LOG_BUFFER, 5)                                    \
  X(CU_, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                         \
  X(CU_, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)            \
  X(CU_, LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                      \
  X(CU_, LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)      \
  X(CU_, GRAPH_NODE_TYPE_CONDITIONAL, 13)                            \
  X(CU_, GRAPH_COND_TYPE_WHILE, 1)                                   \
  X(CU_, GRAPH_COND_TYPE_SWITCH, 2)                                  \
  X(CU_, DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                  \
  X(CU_, DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                            \
  X(CU_, DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                  \
  X(CU_, DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                     \
  X(CU_, DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)               \
  X(CU_, DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                         \
  X(CU_, DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)        \
  X(CU_, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)              \
  X(CU_, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)              \
  X(CU_, DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)  \
  X(CU_, DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 82)      \
  X(CU_, DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87) \
  X(CU_, DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)     \
  X(CU_, DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 106)

#define X(prefix, name, value) PN_CU_##name = value,
enum { PN_CUDA_CONSTANTS(X) };
#undef X

typedef struct {
  int id;
  int padding;
  unsigned value[3];
  int unused[13];
} pn_cu_launch_attribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  pn_native_stream *stream;
  pn_cu_launch_attribute *attributes;
  unsigned attribute_count;
} pn_cu_launch_config;

// A CUgraphNodeParams for a conditional node.
typedef struct {
  int node_type;
  int reserved[3];
  uint64_t handle;
  int type;
  unsigned body_count;
  void **bodies;
  void *context;
  int64_t unused[26];
} pn_cu_conditional_node;

typedef struct {
  int result;
  void *node, *source_node;
} pn_cu_update_result;

// Exported names, with the version suffix where there is one. Handles are `void *`.
#define PN_CUDA_SYMBOLS(X)                                                                  \
  X(device_get, "cuDeviceGet", int, (int *device, int ordinal))                             \
  X(device_name, "cuDeviceGetName", int, (char *name, int capacity, int device))            \
  X(device_attribute, "cuDeviceGetAttribute", int, (int *value, int attribute, int device)) \
  X(device_memory, "cuDeviceTotalMem_v2", int, (size_t * bytes, int device))                \
  X(context_retain, "cuDevicePrimaryCtxRetain", int, (void **context, int device))          \
  X(context_release, "cuDevicePrimaryCtxRelease_v2", int, (int device))                     \
  X(context_set, "cuCtxSetCurrent", int, (void *context))                                   \
  X(context_record, "cuCtxRecordEvent", int, (void *context, pn_fence *))                   \
  X(pointer_attributes, "cuPointerGetAttributes", int,                                      \
    (unsigned count, int *attributes, void **values, pn_pointer address))                   \
  X(copy_async, "cuMemcpyAsync", int,                                                       \
    (pn_pointer to, pn_pointer from, size_t size, pn_native_stream *))                      \
  X(function_set, "cuFuncSetAttribute", int, (void *function, int attribute, int value))    \
  X(function_parameter, "cuFuncGetParamInfo", int,                                          \
    (void *function, size_t index, size_t *offset, size_t *size))                           \
  X(launch_with, "cuLaunchKernelEx", int,                                                   \
    (const pn_cu_launch_config *, void *function, void **parameters, void **extra))         \
  X(capture_into, "cuStreamBeginCaptureToGraph", int,                                       \
    (pn_native_stream *, void *graph, void *const *after, const void *edges, size_t count,  \
     int mode))                                                                             \
  X(capture_info, "cuStreamGetCaptureInfo_v3", int,                                         \
    (pn_native_stream *, int *state, uint64_t *id, void **graph, void *const **after,       \
     const void **edges, size_t *count))                                                    \
  X(capture_follow, "cuStreamUpdateCaptureDependencies_v2", int,                            \
    (pn_native_stream *, void **after, const void *edges, size_t count, unsigned flags))    \
  X(graph_add, "cuGraphAddNode_v2", int,                                                    \
    (void **node, void *graph, void *const *after, const void *edges, size_t count,         \
     pn_cu_conditional_node *))                                                             \
  X(graph_condition, "cuGraphConditionalHandleCreate", int,                                 \
    (uint64_t * handle, void *graph, void *context, unsigned initial, unsigned flags))      \
  X(graph_update, "cuGraphExecUpdate_v2", int,                                              \
    (pn_device_graph *, void *graph, pn_cu_update_result *))

typedef struct {
  PN_CUDA_SYMBOLS(PN_SYMBOL_FIELD)
  pn_gpu_driver shared;
} pn_cuda_driver;

extern pn_cuda_driver pn_cu; // Filled by pn_cuda_start_driver.

// Fails with the cause: no driver, one too old or at odds with the kernel's, or no visible device.
pn_status pn_cuda_start_driver(void);
pn_status pn_cuda_driver_version(int *version); // Such as 12080.
pn_status pn_cuda_name_driver(char *text, size_t capacity);

static inline pn_status pn_cu_status(int result, const char *doing) {
  return pn_gpu_status(&pn_cu.shared, result, doing);
}

#define PN_CU_TRY(call, doing) PN_TRY(pn_cu_status(pn_cu.call, doing))
