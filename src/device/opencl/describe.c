// The target description of an OpenCL device. The driver gives limits but no rates, so those are
// scaled from an Intel GPU's, unless PINION_PROFILE names others.
#include <stdio.h>

#include "base/numbers.h"
#include "device/opencl/opencl.h"
#include "device/rates.h"

enum {
  LEAST_BLOCK_THREADS = 256,
  LEAST_SHARED_BYTES = 32 << 10,
  MOST_SHARED_BYTES = 128 << 10, // A CPU's driver offers more than its caches make fast.
};

// Intel's driver for CPUs has sub-groups too, but gets shuffles wrong where few threads go on to
// store the result.
static bool has_waves(void *id, int wave_size) {
  if (!(pn_cl_number(id, PN_CL_DEVICE_TYPE) & PN_CL_DEVICE_TYPE_GPU)) return false;
  size_t sizes[16] = {0};
  bool found = false;
  pn_cl.device_info(id, PN_CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL);
  for (int i = 0; i < PN_COUNT_OF(sizes); i++) found |= sizes[i] == (size_t)wave_size;
  return found && pn_cl_has_extension(id, "cl_intel_subgroups");
}

static pn_status check(const pn_cl_card *card, const pn_target *target) {
  uint64_t sharing = pn_cl_number(card->id, PN_CL_DEVICE_SVM_CAPABILITIES);
  const char *lack = NULL;
  if (target->block_threads < LEAST_BLOCK_THREADS) lack = "work-groups of 256 items";
  if (pn_cl_number(card->id, PN_CL_DEVICE_LOCAL_MEM_SIZE) < LEAST_SHARED_BYTES)
    lack = "32 KiB of local memory";
  if (pn_cl_number(card->id, PN_CL_DEVICE_ADDRESS_BITS) != 64) lack = "64-bit addresses";
  if (!card->intel.free && !(sharing & PN_CL_DEVICE_SVM_COARSE_GRAIN_BUFFER))
    lack = "shared virtual memory";
  if (!lack) return NULL;
  return pn_fail(PN_FAILED_PRECONDITION,
                 "%s lacks %s; update its OpenCL driver, or choose another device with "
                 "PINION_OPENCL_DEVICE",
                 target->name, lack);
}

static void read_limits(void *id, pn_target *target) {
#define NUMBER(name) (int64_t) pn_cl_number(id, PN_CL_DEVICE_##name)
  pn_cl_name_device(id, target->name, sizeof target->name);
  if (!has_waves(id, target->wave_size))
    snprintf(target->architecture, sizeof target->architecture, PN_PLAIN_OPENCL);
  // Intel counts vector engines, several of which share a block.
  int64_t engines = pn_max(NUMBER(NUM_EUS_PER_SUB_SLICE_INTEL), 1);
  target->processors = (int)pn_max(NUMBER(MAX_COMPUTE_UNITS) / engines, 1);
  target->block_threads =
      1 << pn_floor_log2(pn_min(NUMBER(MAX_WORK_GROUP_SIZE), target->block_threads));
  target->processor_shared_bytes = pn_min(NUMBER(LOCAL_MEM_SIZE), MOST_SHARED_BYTES);
  // A driver keeps some for itself, and so may the builder of kernels, to imitate waves.
  target->block_shared_bytes = target->processor_shared_bytes - (1 << 10) -
                               (pn_has_waves(target) ? 0 : 8 * target->block_threads);
  target->cache_bytes = pn_max(NUMBER(GLOBAL_MEM_CACHE_SIZE), 1 << 20);
  target->memory_bytes = NUMBER(GLOBAL_MEM_SIZE);
  if (NUMBER(MAX_CLOCK_FREQUENCY)) target->clock_hz = 1e6 * (double)NUMBER(MAX_CLOCK_FREQUENCY);
#undef NUMBER
}

pn_status pn_cl_describe(const pn_cl_card *card, pn_target *out) {
  pn_target like;
  PN_TRY(pn_target_named("max1100", &like));
  *out = like;
  read_limits(card->id, out);
  double scale = out->processors * out->clock_hz / (like.processors * like.clock_hz);
  out->memory_bandwidth *= scale;
  pn_gpu_scale_rates(&like, out);
  out->f64_lanes = out->f32_lanes / 16; // Most have few or none, so no pass may count on them.
  PN_TRY(check(card, out));
  return pn_gpu_use_profile(out);
}
