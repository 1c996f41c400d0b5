// A GPU's streams, copies and fences.
#include <stdlib.h>

#include "base/memory.h"
#include "device/gpu/gpu.h"

#define RUNNING "running on the GPU"

pn_status pn_gpu_status(const pn_gpu_driver *driver, int result, const char *doing) {
  if (!result) return NULL;
  const char *name = NULL, *text = NULL;
  driver->error_name(result, &name);
  driver->error_string(result, &text);
  return pn_fail(result == PN_GPU_OUT_OF_MEMORY ? PN_RESOURCE_EXHAUSTED : PN_INTERNAL,
                 "%s failed while %s: %s (%s, %d)", driver->name, doing,
                 text ? text : "unknown error", name ? name : "no name", result);
}

bool pn_gpus_are_hidden_by(const char *variable) {
  const char *visible = getenv(variable);
  return visible && (!*visible || *visible == '-');
}

pn_status pn_gpu_count(const pn_gpu_driver *driver, int *out) {
  PN_TRY(driver->start());
  PN_TRY(pn_gpu_status(driver, driver->device_count(out), "counting GPUs"));
  return *out ? NULL : pn_fail(PN_UNAVAILABLE, "%s finds no GPU", driver->name);
}

pn_status pn_gpu_enter(pn_device *device) {
  return PN_GPU_CALL(device, select((pn_gpu *)device), "selecting the GPU");
}

const pn_gpu_driver *pn_gpu_enter_quietly(pn_device *device) {
  pn_driver_of(device)->select((pn_gpu *)device);
  return pn_driver_of(device);
}

void pn_gpu_close(pn_device *device) {
  pn_gpu *gpu = (pn_gpu *)device;
  const pn_gpu_driver *driver = gpu->driver;
  if (device->stream) {
    pn_gpu_enter_quietly(device);
    pn_staging_destroy(driver, &gpu->uploads);
    pn_staging_destroy(driver, &gpu->downloads);
    for (int i = 0; i <= PN_MOST_CONDITIONAL_DEPTH; i++) {
      if (gpu->capture_streams[i]) driver->stream_destroy(gpu->capture_streams[i]);
    }
    if (gpu->download_stream) driver->stream_destroy(gpu->download_stream);
    driver->stream_destroy(device->stream);
  }
  if (driver->detach) driver->detach(gpu);
  pn_free(gpu);
}

pn_status pn_gpu_open(const pn_backend *backend, const pn_gpu_driver *driver, size_t size,
                      int ordinal, pn_device **out) {
  pn_gpu *gpu = pn_calloc(1, size);
  if (!gpu) return pn_out_of_memory();
  *gpu = (pn_gpu){.device.backend = backend,
                  .driver = driver,
                  .uploads.lock = PTHREAD_MUTEX_INITIALIZER,
                  .downloads.lock = PTHREAD_MUTEX_INITIALIZER};
  pn_status status = driver->start();
  if (!status) status = driver->attach(gpu, ordinal);
  if (!status) status = pn_gpu_create_stream(&gpu->device, false, &gpu->device.stream);
  if (!status) status = pn_gpu_create_stream(&gpu->device, false, &gpu->download_stream);
  if (status) {
    pn_gpu_close(&gpu->device);
    return pn_status_in(status, "GPU %d", ordinal);
  }
  *out = &gpu->device;
  return NULL;
}

pn_status pn_gpu_create_stream(pn_device *device, bool urgent, pn_native_stream **out) {
  PN_TRY(pn_gpu_enter(device));
  int priority = urgent ? INT8_MIN : 0; // The driver clamps it.
  return PN_GPU_CALL(device, stream_create(out, PN_GPU_NON_BLOCKING, priority),
                     "creating a stream");
}

void pn_gpu_destroy_stream(pn_device *device, pn_native_stream *stream) {
  pn_gpu_enter_quietly(device)->stream_destroy(stream);
}

pn_status pn_gpu_finish(pn_device *device, pn_native_stream *stream) {
  PN_TRY(pn_gpu_enter(device));
  return PN_GPU_CALL(device, stream_wait(stream), RUNNING);
}

pn_status pn_gpu_call_host(pn_device *device, pn_native_stream *stream,
                           pn_gpu_host_function function, void *context) {
  return PN_GPU_CALL(device, call_host(stream, function, context), "queueing a host function");
}

pn_status pn_gpu_copy(pn_device *device, pn_native_stream *stream, pn_pointer destination,
                      pn_pointer source, int64_t size) {
  return PN_GPU_CALL(device, copy(destination, source, (size_t)size, stream), "copying");
}

pn_status pn_gpu_fill(pn_device *device, pn_native_stream *stream, pn_pointer address,
                      uint32_t pattern, int width, int64_t count) {
  const pn_gpu_driver *driver = pn_driver_of(device);
  int result = width == 1   ? driver->fill8(address, (uint8_t)pattern, (size_t)count, stream)
               : width == 2 ? driver->fill16(address, (uint16_t)pattern, (size_t)count, stream)
                            : driver->fill32(address, pattern, (size_t)count, stream);
  return pn_gpu_status(driver, result, "filling memory");
}

pn_status pn_gpu_create_fence(pn_device *device, pn_fence **out) {
  PN_TRY(pn_gpu_enter(device));
  return PN_GPU_CALL(device, event_create(out, PN_GPU_UNTIMED), "creating an event");
}

void pn_gpu_destroy_fence(pn_device *device, pn_fence *fence) {
  pn_gpu_enter_quietly(device)->event_destroy(fence);
}

pn_status pn_gpu_signal(pn_device *device, pn_native_stream *stream, pn_fence *fence) {
  PN_TRY(pn_gpu_enter(device));
  return PN_GPU_CALL(device, event_record(fence, stream), RUNNING);
}

pn_status pn_gpu_poll(pn_device *device, pn_fence *fence, bool *reached) {
  PN_TRY(pn_gpu_enter(device));
  int result = pn_driver_of(device)->event_query(fence);
  *reached = result == 0;
  return result == PN_GPU_NOT_READY ? NULL : pn_gpu_status(pn_driver_of(device), result, RUNNING);
}

pn_status pn_gpu_wait(pn_device *device, pn_fence *fence) {
  PN_TRY(pn_gpu_enter(device));
  return PN_GPU_CALL(device, event_wait(fence), RUNNING);
}

pn_status pn_gpu_await(pn_device *device, pn_native_stream *stream, pn_fence *fence) {
  return PN_GPU_CALL(device, stream_await(stream, fence, 0), "ordering two streams");
}
