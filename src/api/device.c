// Platforms and devices, for the public API.
#include "api/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "target/profile.h"

static const char *const platform_names[] = {
    [PN_PLATFORM_DEFAULT] = "default", [PN_PLATFORM_HOST] = "host",
    [PN_PLATFORM_SIM] = "sim",         [PN_PLATFORM_CUDA] = "cuda",
    [PN_PLATFORM_HIP] = "hip",         [PN_PLATFORM_OPENCL] = "opencl"};

const char *pn_platform_name(pn_platform platform) {
  return (unsigned)platform < PN_COUNT_OF(platform_names) ? platform_names[platform] : NULL;
}

// The default for a name that is unknown.
static pn_platform find_platform(const char *name) {
  pn_platform platform = PN_COUNT_OF(platform_names) - 1;
  while (platform && strcasecmp(name, platform_names[platform]) != 0) platform--;
  return platform;
}

static pn_status backend_of(pn_platform platform, const pn_backend **out) {
  const char *name = pn_platform_name(platform);
  if (!name) return pn_fail(PN_INVALID_ARGUMENT, "no platform has the number %d", (int)platform);
  return pn_backend_named(platform ? name : getenv("PINION_BACKEND"), out);
}

pn_status pn_platform_named(const char *name, pn_platform *out) {
  const pn_backend *backend = NULL;
  if (!name || !*name) name = platform_names[PN_PLATFORM_DEFAULT];
  pn_platform platform = find_platform(name);
  bool known = strcasecmp(name, platform_names[platform]) == 0;
  PN_TRY(known ? backend_of(platform, &backend) : pn_backend_named(name, &backend)); // Lists them.
  *out = find_platform(backend->name);
  return NULL;
}

bool pn_platform_present(pn_platform platform) {
  const pn_backend *backend = NULL;
  pn_status_destroy(backend_of(platform, &backend));
  return backend && backend->present();
}

pn_status pn_platform_device_count(pn_platform platform, int *out) {
  const pn_backend *backend = NULL;
  *out = 0;
  PN_TRY(backend_of(platform, &backend));
  return backend->count(out);
}

pn_status pn_platform_driver(pn_platform platform, char *text, size_t capacity) {
  const pn_backend *backend = NULL;
  if (capacity) *text = 0;
  PN_TRY(backend_of(platform, &backend));
  return backend->name_driver ? backend->name_driver(text, capacity) : NULL;
}

pn_status pn_device_open(pn_platform platform, int ordinal, pn_device **out) {
  const pn_backend *backend = NULL;
  pn_runtime *runtime = NULL;
  *out = NULL;
  PN_TRY(backend_of(platform, &backend));
  PN_TRY(pn_runtime_create(
      &(pn_runtime_options){.backend = backend->name, .visible_devices = PN_INTS(ordinal)},
      &runtime));
  pn_device_state *state = pn_malloc(sizeof *state);
  if (!state) {
    pn_runtime_destroy(runtime);
    return pn_out_of_memory();
  }
  pn_executor *executor = pn_runtime_executor(runtime, 0);
  pn_device *device = *out = executor->device;
  *state = (pn_device_state){.runtime = runtime,
                             .executor = executor,
                             .streams_lock = PTHREAD_MUTEX_INITIALIZER,
                             .main = {.device = device, .native = device->stream},
                             .memory_lock = PTHREAD_MUTEX_INITIALIZER};
  device->owner = state;
  return NULL;
}

void pn_device_close(pn_device *device) {
  if (!device || pn_is_detached()) return;
  pn_device_state *state = pn_state_of(device);
  pn_status_destroy(pn_device_wait(device));
  while (state->main.next) pn_stream_destroy(state->main.next);
  pn_free_allocations(device);
  pn_runtime_destroy(state->runtime);
  pn_free(state);
}

pn_platform pn_device_platform(const pn_device *device) {
  return find_platform(device->backend->name);
}

int pn_device_ordinal(const pn_device *device) {
  return pn_executor_ordinal(pn_device_executor(device));
}

// Waits for every stream even after one has failed, since the caller may go on to free memory.
pn_status pn_device_wait(pn_device *device) {
  PN_TRY(pn_check_attached());
  pn_device_state *state = pn_state_of(device);
  pn_status first = pn_stream_wait(&state->main);
  pthread_mutex_lock(&state->streams_lock);
  for (pn_stream *stream = state->main.next; stream; stream = stream->next)
    first = pn_first_error(first, pn_stream_wait(stream));
  pthread_mutex_unlock(&state->streams_lock);
  return first;
}

static void describe(const pn_target *target, pn_description *out) {
  enum { FIRST_CLUSTER_CAPABILITY = 90, PORTABLE_CLUSTER_BLOCKS = 8 };
  bool clusters = target->compute_capability >= FIRST_CLUSTER_CAPABILITY;
  *out = (pn_description){.processors = target->processors,
                          .wave_size = target->wave_size,
                          .block_threads = target->block_threads,
                          .processor_threads = target->processor_threads,
                          .cluster_blocks = clusters ? PORTABLE_CLUSTER_BLOCKS : 0,
                          .block_shared_bytes = target->block_shared_bytes,
                          .cache_bytes = target->cache_bytes,
                          .memory_bytes = target->memory_bytes,
                          .clock_hz = target->clock_hz,
                          .memory_bandwidth = target->memory_bandwidth};
  snprintf(out->name, sizeof out->name, "%s", target->name);
  snprintf(out->architecture, sizeof out->architecture, "%s", target->architecture);
}

void pn_device_describe(const pn_device *device, pn_description *out) {
  describe(&device->target, out);
}

pn_status pn_profile_describe(const char *profile, pn_description *out) {
  pn_target target;
  PN_TRY(pn_target_named(profile, &target));
  describe(&target, out);
  return NULL;
}

typedef struct {
  const pn_target *target;
  char **out;
} printing;

static void print_profile(pn_arena *arena, void *context) {
  const printing *job = context;
  pn_text text = {.arena = arena};
  pn_print_profile(&text, job->target);
  *job->out = pn_text_export(&text);
}

pn_status pn_device_profile(const pn_device *device, char **out) {
  *out = NULL;
  if (!pn_is_gpu(&device->target))
    return pn_fail(PN_FAILED_PRECONDITION, "only a GPU has a profile; this device's is 'host'");
  return pn_in_new_arena(print_profile, &(printing){&device->target, out});
}
