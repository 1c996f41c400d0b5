// Your own kernels: compiling, loading and launching them.
#pragma once

#include "pinion/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pn_kernel_library pn_kernel_library;

// Compiles C source for the device, through the kernel cache. One source serves every platform:
//
//   PN_KERNEL(scale, (PN_GLOBAL float *, x), (float, factor), (int, n)) {
//     if (pn_index(0) < n) x[pn_index(0)] *= factor;
//   }
//
//   PN_KERNEL(name, (type, parameter), ...)  A kernel with 1 to 12 parameters.
//   PN_FUNCTION, PN_GLOBAL                   Start a helper function, and a pointer's type.
//   pn_thread(axis), pn_threads(axis)        The thread in its block, and how many there are.
//   pn_block(axis), pn_blocks(axis)          The block in the grid, and how many there are.
//   pn_index(axis)                           The thread in the whole grid, as 64 bits.
//   PN_SHARED(type, name), pn_barrier()      The launch's shared memory as an array, and a block's
//                                            barrier. Only GPUs define these; test with #ifdef.
//
// The functions of math.h need no header, and only `fma` fuses a multiply with an add. Whatever
// else the platform's compiler takes, such as CUDA C++ with `extern "C"` kernels, works there.
PN_API pn_status pn_kernel_library_compile(pn_device *device, const char *source,
                                           pn_kernel_library **out);

// Loads a GPU's own code, which it copies: PTX, a cubin or a fatbin for CUDA; a code object or an
// offload bundle for HIP.
PN_API pn_status pn_kernel_library_load(pn_device *device, const void *code, size_t size,
                                        pn_kernel_library **out);

// Waits for the device. Command buffers that launch its kernels must not be submitted again.
PN_API void pn_kernel_library_destroy(pn_kernel_library *library);

typedef struct pn_function pn_function; // A kernel. It lives as long as its library.

PN_API pn_status pn_function_find(pn_kernel_library *library, const char *name,
                                  const pn_function **out);

// All but the first two are 0 on a CPU.
typedef struct {
  int arguments;              // How many a launch takes; -1 where the driver cannot tell.
  int block_threads;          // The most in one block.
  int shared_bytes;           // The most that a launch may ask for.
  int static_shared_bytes;    // What the kernel itself declares.
  int registers, local_bytes; // Of one thread.
} pn_function_description;

PN_API void pn_function_describe(const pn_function *function, pn_function_description *out);

// How many such blocks one processor holds at once.
PN_API pn_status pn_function_occupancy(const pn_function *function, int block_threads,
                                       int shared_bytes, int *out);

// The shape of a launch. A zero on the second or third axis counts as 1, so
// `{.blocks = {n}, .threads = {256}}` is complete. With no blocks, nothing runs.
typedef struct {
  unsigned blocks[3], threads[3];
  unsigned cluster[3]; // Blocks that are scheduled together, dividing `blocks`. Zeroes for none.
  unsigned shared_bytes;
} pn_grid;

// A parameter's value. A struct that is larger than this takes as many as its bytes fill.
typedef union {
  const void *pointer;
  int32_t i32;
  uint32_t u32;
  int64_t i64;
  uint64_t u64;
  float f32;
  double f64;
} pn_argument;

// The arguments have been read when this returns.
PN_API pn_status pn_stream_launch(pn_stream *stream, const pn_function *function,
                                  const pn_grid *grid, const pn_argument *arguments, int count);

#ifdef __cplusplus
}
#endif
