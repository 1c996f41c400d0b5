// The libraries and tools that Pinion opens when a program first needs them.
#include <string.h>

#include "base/numbers.h"
#include "cluster/engine.h"
#include "device/cuda/libraries.h"
#include "device/hip/libraries.h"
#include "device/host/openblas.h"
#include "pinion/device.h"
#include "pinion/pinion.h"
#include "toolchain/toolchain.h"

typedef struct {
  const char *name, *purpose;
  pn_platform platform; // The only one that uses it. The default for what any machine may use.
  void (*describe)(pn_text *found); // Raises if it is missing. NULL for a library with a role.
  pn_library_role role;
} dependency;

// Its identity starts with its command.
static void describe_c_compiler(pn_text *found) {
  pn_target host;
  pn_raise_if(found->arena, pn_target_named("host", &host));
  pn_identify_toolchain(found, &host);
  found->data[strcspn(found->data, " ")] = '\0';
}

static const dependency dependencies[] = {
    {"nvJitLink", "compiling for NVIDIA GPUs", .describe = pn_describe_nvjitlink},
    {"cuBLASLt", "large products on NVIDIA GPUs", PN_PLATFORM_CUDA, .role = PN_PRODUCT_LIBRARY},
    {"cuBLAS", "large solves on NVIDIA GPUs", PN_PLATFORM_CUDA, .role = PN_BLAS_LIBRARY},
    {"cuSOLVER", "large factorisations on NVIDIA GPUs", PN_PLATFORM_CUDA,
     .role = PN_SOLVER_LIBRARY},
    {"cuSPARSE", "tridiagonal systems on NVIDIA GPUs", PN_PLATFORM_CUDA, .role = PN_SPARSE_LIBRARY},
    {"cuFFT", "large FFTs on NVIDIA GPUs", PN_PLATFORM_CUDA, .role = PN_FFT_LIBRARY},
    {"cuDNN", "convolutions on NVIDIA GPUs", PN_PLATFORM_CUDA, .role = PN_CONVOLUTION_LIBRARY},
    {"NCCL", "collectives between NVIDIA GPUs", PN_PLATFORM_CUDA, .describe = pn_describe_nccl},
    {"NVRTC", "your own C kernels on NVIDIA GPUs", PN_PLATFORM_CUDA, .describe = pn_describe_nvrtc},
    {"nvFatbin", "packing your own code for several NVIDIA GPUs", PN_PLATFORM_CUDA,
     .describe = pn_describe_nvfatbin},
    {"CUPTI", "profiles of NVIDIA GPUs", PN_PLATFORM_CUDA, .describe = pn_describe_cupti},
    {"NVTX", "naming kernels in Nsight", PN_PLATFORM_CUDA, .describe = pn_describe_nvtx},
    {"hiprtc", "compiling for AMD GPUs", .describe = pn_describe_hiprtc},
    {"rocBLAS", "large products on AMD GPUs", PN_PLATFORM_HIP, .role = PN_PRODUCT_LIBRARY},
    {"hipBLAS", "large solves on AMD GPUs", PN_PLATFORM_HIP, .role = PN_BLAS_LIBRARY},
    {"hipSOLVER", "large factorisations on AMD GPUs", PN_PLATFORM_HIP, .role = PN_SOLVER_LIBRARY},
    {"hipSPARSE", "tridiagonal systems on AMD GPUs", PN_PLATFORM_HIP, .role = PN_SPARSE_LIBRARY},
    {"hipFFT", "large FFTs on AMD GPUs", PN_PLATFORM_HIP, .role = PN_FFT_LIBRARY},
    {"MIOpen", "convolutions on AMD GPUs", PN_PLATFORM_HIP, .role = PN_CONVOLUTION_LIBRARY},
    {"RCCL", "collectives between AMD GPUs", PN_PLATFORM_HIP, .describe = pn_describe_rccl},
    {"cc", "compiling for the host", .describe = describe_c_compiler},
    {"OpenBLAS", "factorisations and complex products on the host",
     .describe = pn_describe_openblas},
    {"MPI", "collectives between host processes", .describe = pn_describe_mpi},
};

typedef struct {
  const dependency *wanted;
  pn_text found;
} search;

static void look_for(pn_arena *arena, void *context) {
  search *job = context;
  job->found.arena = arena;
  const dependency *wanted = job->wanted;
  if (wanted->describe) {
    wanted->describe(&job->found);
  } else if (wanted->platform == PN_PLATFORM_CUDA) {
    pn_cuda_describe_library(&job->found, wanted->role);
  } else {
    pn_hip_describe_library(&job->found, wanted->role);
  }
}

void pn_check_dependencies(void (*report)(void *context, const pn_dependency *), void *context) {
  for (int i = 0; i < PN_COUNT_OF(dependencies); i++) {
    pn_arena arena = {0};
    search job = {.wanted = &dependencies[i]};
    pn_status status = pn_arena_try(&arena, look_for, &job);
    pn_platform platform = job.wanted->platform;
    if (pn_status_code(status) != PN_NOT_FOUND || !platform || pn_platform_present(platform))
      report(context, &(pn_dependency){job.wanted->name, job.wanted->purpose, !status,
                                       status ? pn_status_message(status) : job.found.data});
    pn_status_destroy(status);
    pn_arena_release(&arena);
  }
}
