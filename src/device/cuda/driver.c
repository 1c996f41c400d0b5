#include "device/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_VERSION = 12080 }; // The first with switch nodes in graphs.

#define REMEDY "install an NVIDIA driver of release 570 or later, or set PINION_BACKEND=host"
#define DRIVER(table, symbols) PN_DYLIB("the NVIDIA driver", REMEDY, table, symbols, "libcuda.so.1")

static const char *const symbols[] = {PN_CUDA_SYMBOLS(PN_SYMBOL_NAME)
                                          PN_GPU_SYMBOLS(PN_SYMBOL_NAME, PN_CUDA_NAME)};
static pn_dylib library = DRIVER(&pn_cu, symbols);

// The version is read apart from the rest, since an old driver lacks some of those functions.
static int (*driver_version)(int *);
static const char *const version_symbol[] = {"cuDriverGetVersion"};
static pn_dylib any_release = DRIVER(&driver_version, version_symbol);

pn_status pn_cuda_driver_version(int *version) {
  PN_TRY(pn_dylib_open(&any_release));
  if (driver_version(version) != PN_CU_ERROR_STUB_LIBRARY) return NULL;
  return pn_fail(PN_FAILED_PRECONDITION,
                 "libcuda.so.1 is the CUDA toolkit's stub, and not the NVIDIA driver; take the "
                 "stubs folder out of LD_LIBRARY_PATH");
}

pn_status pn_cuda_name_driver(char *text, size_t capacity) {
  int version = 0;
  PN_TRY(pn_cuda_driver_version(&version));
  snprintf(text, capacity, "CUDA %d.%d", version / 1000, version % 1000 / 10);
  return NULL;
}

static pn_status no_device(void) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible) {
    return pn_fail(PN_UNAVAILABLE,
                   "the NVIDIA driver finds no GPU, and CUDA_VISIBLE_DEVICES='%s' may be hiding "
                   "them all; unset it, or set PINION_BACKEND=host",
                   visible);
  }
  return pn_fail(PN_UNAVAILABLE,
                 "the NVIDIA driver finds no GPU; check nvidia-smi, start a container with its "
                 "GPUs passed through, or set PINION_BACKEND=host");
}

static pn_status mismatch(int version) {
  char module[32] = "unknown";
  FILE *file = fopen("/sys/module/nvidia/version", "re");
  if (file) {
    if (fscanf(file, "%31s", module) != 1) snprintf(module, sizeof module, "unknown");
    fclose(file);
  }
  return pn_fail(PN_FAILED_PRECONDITION,
                 "the NVIDIA driver's library (for CUDA %d.%d) does not match its kernel module "
                 "(release %s); reboot if the driver was upgraded, or take the other libcuda.so.1 "
                 "out of LD_LIBRARY_PATH",
                 version / 1000, version % 1000 / 10, module);
}

pn_status pn_cuda_start_driver(void) {
  int version = 0;
  PN_TRY(pn_cuda_driver_version(&version));
  if (version < OLDEST_VERSION) {
    return pn_fail(
        PN_FAILED_PRECONDITION,
        "the NVIDIA driver is too old: it supports CUDA %d.%d, and Pinion needs 12.8; %s",
        version / 1000, version % 1000 / 10, REMEDY);
  }
  PN_TRY(pn_dylib_open(&library));
  int result = pn_cu.shared.init(0);
  switch (result) {
  case PN_GPU_NO_DEVICE: return no_device();
  case PN_CU_ERROR_SYSTEM_DRIVER_MISMATCH:
  case PN_CU_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: return mismatch(version);
  default: return pn_cu_status(result, "starting the driver");
  }
}
