#include "device/rates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "target/profile.h"

static const double LEAST_CACHE_SPEEDUP = 1.3; // Over the memory's bandwidth.

void pn_gpu_scale_rates(const pn_target *model, pn_target *target) {
  double scale = target->processors * target->clock_hz / (model->processors * model->clock_hz);
  target->cache_bandwidth =
      fmax(scale * target->cache_bandwidth, LEAST_CACHE_SPEEDUP * target->memory_bandwidth);
  target->matrix_flops *= scale;
  target->measured = false;
}

static void take_rates(const pn_target *profile, pn_target *target) {
  target->measured = profile->measured;
  target->matrix_flops = profile->matrix_flops;
  target->memory_bandwidth = profile->memory_bandwidth;
  target->cache_bandwidth = profile->cache_bandwidth;
  target->memory_latency = profile->memory_latency;
  target->cache_latency = profile->cache_latency;
  target->launch_seconds = profile->launch_seconds;
  target->cluster = profile->cluster;
}

pn_status pn_gpu_use_profile(pn_target *target) {
  const char *named = getenv("PINION_PROFILE");
  pn_target profile;
  if (named && *named) {
    PN_TRY(pn_status_in(pn_target_named(named, &profile), "PINION_PROFILE"));
    take_rates(&profile, target);
    return NULL;
  }
  for (const pn_built_in_profile *entry = pn_built_in_profiles; entry->name; entry++) {
    if (!strcasestr(target->name, entry->name)) continue;
    PN_TRY(pn_target_named(entry->name, &profile));
    // Cards of one name come with different memories, and may be partitioned.
    double ratio = profile.memory_bandwidth / target->memory_bandwidth;
    if (profile.measured && profile.processors == target->processors && fabs(ratio - 1) < 0.1)
      take_rates(&profile, target);
  }
  return NULL;
}
