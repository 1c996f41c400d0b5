// The parts of the HIP runtime that Pinion uses and CUDA has no twin of. tests/test_rocm_abi.py
// checks them against its headers.
#pragma once

#include "device/gpu/driver.h"

// Columns: our name, HIP's, and the value.
#define PN_HIP_CONSTANTS(X)                     \
  X(ANY_DIRECTION, hipMemcpyDefault, 4)         \
  X(UNREGISTERED, hipMemoryTypeUnregistered, 0) \
  X(ON_HOST, hipMemoryTypeHost, 1)              \
  X(INVALID_DEVICE, hipErrorInvalidDevice, 101)

#define X(name, hip, value) PN_HIP_##name = value,
enum { PN_HIP_CONSTANTS(X) };
#undef X

// Members keep HIP's names. The unnamed ones are those that Pinion does not read.
typedef struct {
  char name[256];
  char unused0[32];
  size_t totalGlobalMem, sharedMemPerBlock;
  int unused1, warpSize;
  char unused2[36];
  int clockRate; // In kHz.
  char unused3[36];
  int multiProcessorCount;
  char unused4[220];
  int memoryBusWidth, l2CacheSize;
  char unused5[540];
  char gcnArchName[256];
  char unused6[56];
} pn_hipDeviceProp_t;

typedef struct {
  int type, device;
  void *unused[3];
} pn_hipPointerAttribute_t;

#define PN_HIP_SYMBOLS(X)                                                               \
  X(version, "hipRuntimeGetVersion", int, (int *version))                               \
  X(properties, "hipGetDevicePropertiesR0600", int, (pn_hipDeviceProp_t *, int device)) \
  X(set_device, "hipSetDevice", int, (int device))                                      \
  X(finish_device, "hipDeviceSynchronize", int, (void))                                 \
  X(pointer_attributes, "hipPointerGetAttributes", int,                                 \
    (pn_hipPointerAttribute_t *, pn_pointer address))                                   \
  X(copy_async, "hipMemcpyAsync", int,                                                  \
    (pn_pointer to, pn_pointer from, size_t size, int direction, pn_native_stream *))   \
  X(capture_info, "hipStreamGetCaptureInfo_v2", int,                                    \
    (pn_native_stream *, int *state, uint64_t *id, void **graph, void *const **after,   \
     size_t *count))                                                                    \
  X(capture_follow, "hipStreamUpdateCaptureDependencies", int,                          \
    (pn_native_stream *, void **after, size_t count, unsigned flags))

typedef struct {
  PN_HIP_SYMBOLS(PN_SYMBOL_FIELD)
  pn_gpu_driver shared;
} pn_hip_runtime;

extern pn_hip_runtime pn_hip; // Filled by pn_hip_start_runtime.

// Whether the machine has an AMD GPU that is not hidden, and the runtime for it.
bool pn_hip_is_present(void);

// Fails with the cause: no runtime, one too old, no kernel driver, no permission, or no visible
// GPU.
pn_status pn_hip_start_runtime(void);
pn_status pn_hip_name_runtime(char *text, size_t capacity);
