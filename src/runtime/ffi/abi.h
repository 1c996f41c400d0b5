// The C ABI of XLA's FFI. Fields keep their upstream names, and tests/test_interop_abi.py checks
// each against the header that jaxlib ships.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum { FFI_API_MAJOR = 0, FFI_API_MINOR = 6 };
enum { FFI_EXTENSION_METADATA = 1, FFI_BUFFER = 1, FFI_COMMAND_BUFFER_COMPATIBLE = 1 };
typedef enum { FFI_INSTANTIATE, FFI_PREPARE, FFI_INITIALIZE, FFI_EXECUTE, FFI_STAGES } ffi_stage;

// clang-format off
#define FFI_DATA_TYPES(X)                                                                        \
  X(PRED, 1) X(S8, 2) X(S16, 3) X(S32, 4) X(S64, 5) X(U8, 6) X(U16, 7) X(U32, 8) X(U64, 9)       \
  X(F16, 10) X(F32, 11) X(F64, 12) X(C64, 15) X(BF16, 16) X(TOKEN, 17) X(C128, 18) X(F8E5M2, 19) \
  X(F8E4M3FN, 20) X(F8E4M3B11FNUZ, 23) X(F8E5M2FNUZ, 24) X(F8E4M3FNUZ, 25) X(F8E4M3, 28)         \
  X(F8E3M4, 29) X(F8E8M0FNU, 33)

// Handles. An error is a pn_status.
typedef struct ffi_api ffi_api;
typedef struct ffi_context ffi_context;
typedef struct ffi_future ffi_future;

// XLA_FFI_<upstream> is a struct that starts with these fields.
#define FFI_PLAIN(name, upstream, ...) typedef struct { __VA_ARGS__ } ffi_##name;
#define FFI_SIZED(name, upstream, ...) \
  FFI_PLAIN(name, upstream, size_t struct_size; void *extension_start; __VA_ARGS__)
#define FFI_ARGS(call, ...) FFI_SIZED(call, call##_Args, __VA_ARGS__)

// What a handler is given.

FFI_PLAIN(span, ByteSpan, const char *ptr; size_t len;)
FFI_PLAIN(scalar, Scalar, int dtype; void *value;)
FFI_PLAIN(array, Array, int dtype; size_t size; void *data;)
FFI_SIZED(buffer, Buffer, int dtype; void *data; int64_t rank; const int64_t *dims;)
FFI_SIZED(args, Args, int64_t size; int *types; void **args;)
FFI_SIZED(rets, Rets, int64_t size; int *types; void **rets;)
FFI_SIZED(attrs, Attrs, int64_t size; int *types; ffi_span **names; void **attrs;)
FFI_SIZED(call_frame, CallFrame, const ffi_api *api; ffi_context *ctx; ffi_stage stage;
          ffi_args args; ffi_rets rets; ffi_attrs attrs; ffi_future *future;)
typedef pn_status ffi_handler(ffi_call_frame *frame);

// What it says about itself.

FFI_SIZED(version, Api_Version, int major_version, minor_version;)
FFI_PLAIN(metadata, Metadata, size_t struct_size; ffi_version api_version; uint32_t traits;
          int64_t state_type_id;)
FFI_PLAIN(extension, InternalExtension, size_t struct_size; int type; void *next;)
FFI_PLAIN(metadata_extension, Metadata_Extension, ffi_extension extension_base;
          ffi_metadata *metadata;)

// What it may ask for.

FFI_SIZED(type_info, TypeInfo, void (*deleter)(void *);)
FFI_ARGS(Error_Create, const char *message; int errc;)
FFI_ARGS(Error_GetDetails, pn_status error; const char *message; int errc;)
FFI_ARGS(Error_Destroy, pn_status error;)
FFI_ARGS(Stream_Get, ffi_context *ctx; void *stream;)
FFI_ARGS(Type_Register, ffi_span name; int64_t *type_id; const ffi_type_info *type_info;)
FFI_ARGS(InvokeContext_Get, ffi_context *ctx; int64_t *type_id; void *data;)
FFI_ARGS(State_Set, ffi_context *ctx; ffi_stage stage; int64_t *type_id; void *state;)
FFI_ARGS(State_Get, ffi_context *ctx; ffi_stage stage; int64_t *type_id; void *state;)
FFI_ARGS(DeviceMemory_Allocate, ffi_context *ctx; size_t size, alignment; void *data;)
FFI_ARGS(DeviceMemory_Free, ffi_context *ctx;)
FFI_ARGS(ThreadPool_Schedule, ffi_context *ctx; void (*task)(void *); void *data;)
FFI_ARGS(ThreadPool_NumThreads, ffi_context *ctx; int64_t *num_threads;)
FFI_ARGS(Future_Create, ffi_future *future;)
FFI_ARGS(Future_SetAvailable, ffi_future *future;)
FFI_ARGS(Future_SetError, ffi_future *future; pn_status error;)
FFI_ARGS(RunId_Get, ffi_context *ctx; int64_t run_id;)
FFI_ARGS(DeviceOrdinal_Get, ffi_context *ctx; int32_t device_ordinal;)
FFI_ARGS(InvokeContext_FindExtension, ffi_context *ctx; int64_t extension_type;
         const void *extension;)
FFI_ARGS(CustomOptions_Get, ffi_context *ctx; const ffi_attrs *attrs;)
FFI_ARGS(LogicalDeviceInfo_Get, ffi_context *ctx;
         int32_t replica_id, partition_id, replica_count, partition_count;)

// In the table's order. A call marked VOID returns nothing, and one marked MISSING fails.
#define FFI_CALLS(X, VOID, MISSING)                                                               \
  X(Error_Create) VOID(Error_GetDetails) VOID(Error_Destroy) MISSING(Handler_Register)            \
  X(Stream_Get) X(Type_Register) X(InvokeContext_Get) X(State_Set) X(State_Get)                   \
  X(DeviceMemory_Allocate) X(DeviceMemory_Free) X(ThreadPool_Schedule) X(ThreadPool_NumThreads)   \
  X(Future_Create) X(Future_SetAvailable) X(Future_SetError) X(RunId_Get) X(DeviceOrdinal_Get)    \
  X(InvokeContext_FindExtension) X(CustomOptions_Get) X(LogicalDeviceInfo_Get)

#define FFI_SLOT(name) pn_status (*name)(ffi_##name *);
#define FFI_VOID_SLOT(name) void (*name)(ffi_##name *);
#define FFI_MISSING_SLOT(name) pn_status (*name)(void *);

struct ffi_api {
  size_t struct_size;
  void *extension_start;
  ffi_version api_version;
  const void *internal_api;
  FFI_CALLS(FFI_SLOT, FFI_VOID_SLOT, FFI_MISSING_SLOT)
};
// clang-format on
