// Loading the HIP runtime, and saying why it has no GPU.
#include "device/hip/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "device/gpu/gpu.h"

// From 6.2 a graph outlives its handle while it runs.
enum { MAJOR = 10000000, MINOR = 100000, OLDEST_VERSION = 6 * MAJOR + 2 * MINOR };

#define NO_GPU "the HIP runtime finds no AMD GPU"
#define OR_HOST ", or set PINION_BACKEND=host"

static const char *const symbols[] = {PN_HIP_SYMBOLS(PN_SYMBOL_NAME)
                                          PN_GPU_SYMBOLS(PN_SYMBOL_NAME, PN_HIP_NAME)};
static pn_dylib library =
    PN_ROCM_DYLIB("the HIP runtime", &pn_hip, symbols, "libamdhip64.so.7", "libamdhip64.so.6");

static const char kernel_driver[] = "/dev/kfd";
static const char *const masks[] = {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                    "CUDA_VISIBLE_DEVICES"};

// Every machine with AMD graphics has the kernel driver, so ROCm must be there too.
bool pn_hip_is_present(void) {
  for (int i = 0; i < PN_COUNT_OF(masks); i++) {
    if (pn_gpus_are_hidden_by(masks[i])) return false;
  }
  return access(kernel_driver, F_OK) == 0 && pn_dylib_opens(&library);
}

static pn_status read_version(int *version) {
  PN_TRY(pn_dylib_open(&library));
  return pn_gpu_status(&pn_hip.shared, pn_hip.version(version), "reading the runtime's version");
}

pn_status pn_hip_name_runtime(char *text, size_t capacity) {
  int version = 0;
  PN_TRY(read_version(&version));
  snprintf(text, capacity, "HIP %d.%d", version / MAJOR, version % MAJOR / MINOR);
  return NULL;
}

static pn_status no_device(void) {
  if (access(kernel_driver, R_OK | W_OK) != 0) {
    return errno == EACCES
               ? pn_fail(PN_UNAVAILABLE,
                         NO_GPU
                         ": this user may not open %s; join the groups render and video" OR_HOST,
                         kernel_driver)
               : pn_fail(PN_UNAVAILABLE,
                         NO_GPU
                         ": there is no %s; load the amdgpu driver, start a container with that "
                         "and /dev/dri passed through" OR_HOST,
                         kernel_driver);
  }
  for (int i = 0; i < PN_COUNT_OF(masks); i++) {
    const char *visible = getenv(masks[i]);
    if (visible)
      return pn_fail(PN_UNAVAILABLE,
                     NO_GPU ", and %s='%s' may be hiding them all; unset it" OR_HOST, masks[i],
                     visible);
  }
  return pn_fail(PN_UNAVAILABLE, NO_GPU "; check that rocminfo lists one" OR_HOST);
}

pn_status pn_hip_start_runtime(void) {
  int version = 0;
  PN_TRY(read_version(&version));
  if (version < OLDEST_VERSION) {
    return pn_fail(PN_FAILED_PRECONDITION, "the HIP runtime is too old: it is %d.%d; %s",
                   version / MAJOR, version % MAJOR / MINOR, library.remedy);
  }
  int result = pn_hip.shared.init(0);
  if (result == PN_GPU_NO_DEVICE || result == PN_HIP_INVALID_DEVICE) return no_device();
  return pn_gpu_status(&pn_hip.shared, result, "starting the runtime");
}
