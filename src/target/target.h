// What a chip is, as plain data. The compiler sees this and never a live device.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/status.h"
#include "target/cluster.h"

// The form in which a target runs kernels.
typedef enum {
  PN_CODE_CUBIN,     // PTX, assembled for an NVIDIA GPU.
  PN_CODE_HSACO,     // HIP C++, compiled into a code object for an AMD GPU.
  PN_CODE_OPENCL,    // OpenCL C, which the device's driver compiles.
  PN_CODE_NATIVE,    // C, compiled into a shared object for this CPU.
  PN_CODE_KERNEL_IR, // The kernel IR itself, for the interpreter.
} pn_code_format;

// The vendor libraries behind a target's routines.
typedef enum {
  PN_LIBRARIES_CUDA,
  PN_LIBRARIES_ROCM,
  PN_LIBRARIES_HOST,
  PN_LIBRARIES_NONE
} pn_libraries;

typedef struct pn_target {
  char name[64];         // "h100", "host", or what the driver calls the card.
  char architecture[16]; // "sm_90", "gfx942", or the CPU's machine name and feature hash.
  pn_code_format code;
  pn_libraries libraries;
  bool measured;          // Its rates are those of the card, and not estimates.
  bool deterministic;     // Results must repeat bit for bit, even where a scatter collides.
  bool only_copies;       // Its transport moves arrays between devices, but cannot combine them.
  bool has_peers;         // Other processes plan the same programs. On GPUs, for this very target.
  int compute_capability; // 90 for sm_90; 0 unless NVIDIA's.

  // A CPU has one thread in a block and in a wave, and its cores are its processors.
  int processors;
  int wave_size;
  int block_threads;     // The most in one block.
  int processor_threads; // The most resident at once.
  int processor_blocks;
  int processor_registers; // Of 32 bits.
  int vector_bytes;        // The widest load of one thread.
  int sector_bytes;        // The least that memory moves.
  int64_t block_shared_bytes, processor_shared_bytes;
  int64_t cache_bytes; // Last level.
  int64_t memory_bytes;

  double clock_hz;
  double f32_lanes, f64_lanes;              // Operations per clock on one processor.
  double matrix_flops;                      // Per second, with 16-bit inputs; 0 without such units.
  double memory_bandwidth, cache_bandwidth; // Bytes per second, as achieved.
  double memory_latency, cache_latency;     // Seconds.
  double launch_seconds;                    // What one more kernel adds to a run.
  double compile_seconds;                   // For one instruction of a kernel.

  pn_cluster cluster;
} pn_target;

static inline bool pn_is_gpu(const pn_target *target) { return target->wave_size > 1; }

static inline bool pn_has_gpu_libraries(const pn_target *target) {
  return target->libraries == PN_LIBRARIES_CUDA || target->libraries == PN_LIBRARIES_ROCM;
}

// Such a target has no libraries, and no graphs.
static inline bool pn_is_opencl(const pn_target *target) {
  return target->libraries == PN_LIBRARIES_NONE;
}

// The architecture of an OpenCL device that promises nothing beyond the standard.
#define PN_PLAIN_OPENCL "opencl"

// Without waves of its own, a target imitates them with shared memory and the block's barriers.
static inline bool pn_has_waves(const pn_target *target) {
  return !pn_is_opencl(target) || strcmp(target->architecture, PN_PLAIN_OPENCL) != 0;
}

// The form of a GPU's own machine code, even where `code` is that of a simulator.
static inline pn_code_format pn_gpu_code(const pn_target *target) {
  if (pn_is_opencl(target)) return PN_CODE_OPENCL;
  return target->libraries == PN_LIBRARIES_ROCM ? PN_CODE_HSACO : PN_CODE_CUBIN;
}

// Whether four waves can multiply as a team (wgmma). Only Hopper can; later chips cannot.
static inline bool pn_has_teams(const pn_target *target) {
  return target->compute_capability == 90;
}

pn_target pn_host_target(void);

// A built-in profile such as "h100", the path of one, or "host" for this machine's CPU.
pn_status pn_target_named(const char *name, pn_target *out);
