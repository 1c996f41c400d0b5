// The target description of an AMD GPU: its limits from the runtime, and the rest from the profile
// of a chip of its family.
#include <stdio.h>
#include <string.h>

#include "device/hip/hip.h"
#include "device/rates.h"

typedef struct {
  const char *profile;
  int bus_bits;
} family;

static family family_of(const pn_hipDeviceProp_t *chip) {
  if (chip->warpSize == 32) return (family){"rx7900xtx", 384};
  return strncmp(chip->gcnArchName, "gfx90", 5) == 0 ? (family){"mi210", 4096}
                                                     : (family){"mi300x", 8192};
}

pn_status pn_hip_describe(int ordinal, pn_target *out) {
  pn_hipDeviceProp_t chip = {0};
  PN_TRY(pn_gpu_status(&pn_hip.shared, pn_hip.properties(&chip, ordinal), "finding the GPU"));
  family like = family_of(&chip);
  pn_target model;
  PN_TRY(pn_target_named(like.profile, &model));
  *out = model;
  snprintf(out->name, sizeof out->name, "%.63s", chip.name);
  // Code that names none of the features after the colon runs with any of them.
  chip.gcnArchName[strcspn(chip.gcnArchName, ":")] = '\0';
  snprintf(out->architecture, sizeof out->architecture, "%.15s", chip.gcnArchName);
  out->processors = chip.multiProcessorCount;
  out->block_shared_bytes = (int64_t)chip.sharedMemPerBlock;
  out->memory_bytes = (int64_t)chip.totalGlobalMem;
  if (out->processor_shared_bytes < out->block_shared_bytes)
    out->processor_shared_bytes = out->block_shared_bytes;
  // The runtime reports neither the cache beyond the second level nor the memory's data rate.
  if (strcmp(out->architecture, model.architecture) != 0 && chip.l2CacheSize > 0)
    out->cache_bytes = chip.l2CacheSize;
  if (chip.memoryBusWidth > 0) out->memory_bandwidth *= (double)chip.memoryBusWidth / like.bus_bits;
  if (chip.clockRate > 0) out->clock_hz = 1e3 * chip.clockRate;
  pn_gpu_scale_rates(&model, out);
  return pn_gpu_use_profile(out);
}
