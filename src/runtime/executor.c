#include "runtime/executor.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/settings.h"
#include "runtime/dma.h"
#include "runtime/roster.h"

static pn_status choose_redzones(int64_t *bytes) {
  enum { DEFAULT_BYTES = 64 << 10 };
  PN_TRY(pn_whole_setting("PINION_REDZONES", 0, 1 << 30, "0, 1 or a size in bytes up to 1 GiB",
                          bytes));
  *bytes = *bytes == 1 ? DEFAULT_BYTES : pn_round_up(*bytes, PN_BUFFER_ALIGNMENT);
  return NULL;
}

pn_status pn_executor_create(const pn_backend *backend, int ordinal,
                             const pn_memory_options *memory, pn_executor **out) {
  pn_detach_forked_children();
  pn_executor *executor = pn_malloc(sizeof *executor);
  if (!executor) return pn_out_of_memory();
  pn_device *device = NULL;
  pn_status status = backend->open(ordinal, &device);
  if (status) {
    pn_free(executor);
    return status;
  }
  *executor = (pn_executor){.references = 1,
                            .device = device,
                            .ordinal = ordinal,
                            .stream_lock = PTHREAD_MUTEX_INITIALIZER,
                            .library_lock = PTHREAD_MUTEX_INITIALIZER,
                            .free_bytes_at_load = -1,
                            .modules = {.device = device, .lock = PTHREAD_MUTEX_INITIALIZER}};
  pn_timeline_init(&executor->timeline, device);
  status = choose_redzones(&executor->redzone_bytes);
  if (!status) status = pn_executor_open_pools(executor, memory ? memory : &(pn_memory_options){0});
  if (!status) status = pn_watcher_start(&executor->watcher, &executor->timeline);
  if (!status) status = pn_worker_start(&executor->runs);
  if (!status) status = pn_worker_start(&executor->downloads);
  if (status) {
    pn_executor_stop(executor);
    pn_executor_release(executor);
    return status;
  }
  pn_roster_add(executor);
  *out = executor;
  return NULL;
}

void pn_executor_drain(pn_executor *executor) {
  pn_timeline_wait(&executor->timeline, pn_timeline_issue(&executor->timeline));
}

pn_status pn_executor_order_streams(pn_executor *executor, pn_native_stream *earlier,
                                    pn_native_stream *later) {
  pn_device *device = executor->device;
  pn_fence *fence = NULL;
  PN_TRY(device->backend->create_fence(device, &fence));
  pn_status status = device->backend->signal(device, earlier, fence);
  if (!status) status = device->backend->await(device, later, fence);
  device->backend->destroy_fence(device, fence);
  return status;
}

pn_status pn_executor_explain(pn_executor *executor, pn_status status) {
  pn_timeline *timeline = &executor->timeline;
  if (pn_status_code(status) != PN_INTERNAL || pn_is_detached()) return status;
  pn_ticket now = pn_timeline_issue(timeline);
  pn_timeline_poll(timeline, now);
  if (!timeline->fault) return status;
  pn_status_destroy(status);
  return pn_status_copy(timeline->fault);
}

// Each of these may hand work to the next.
void pn_executor_stop(pn_executor *executor) {
  pn_worker_stop(&executor->runs);
  pn_executor_drain(executor);
  pn_watcher_stop(&executor->watcher);
  pn_worker_stop(&executor->downloads);
  pn_dma_unmap_all(executor);
  pn_roster_remove(executor);
}

pn_executor *pn_executor_retain(pn_executor *executor) {
  executor->references++;
  return executor;
}

void pn_executor_release(pn_executor *executor) {
  if (pn_is_detached()) return;
  if (--executor->references) return;
  pn_device *device = executor->device;
  pn_status_destroy(pn_executor_enter(executor));
  pn_timing_destroy_timer(&executor->timing, device);
  device->backend->libraries->close(device);
  pn_executor_close_pools(executor);
  pn_timeline_destroy(&executor->timeline);
  device->backend->close(device);
  pn_free(executor);
}

pn_status pn_executor_enter(pn_executor *executor) {
  PN_TRY(pn_check_attached());
  pn_device *device = executor->device;
  return device->backend->enter ? device->backend->enter(device) : NULL;
}

pn_status pn_executor_lock(pn_executor *executor) {
  PN_TRY(pn_check_attached());
  pthread_mutex_lock(&executor->stream_lock);
  if (executor->timeline.fault) return pn_status_copy(executor->timeline.fault);
  return pn_executor_enter(executor);
}

pn_ticket pn_executor_unlock(pn_executor *executor) {
  if (pn_is_detached()) return 0;
  pn_ticket ticket = pn_timeline_issue(&executor->timeline);
  pthread_mutex_unlock(&executor->stream_lock);
  return ticket;
}

pn_status pn_executor_begin_copy(pn_executor *executor) {
  PN_TRY(pn_check_attached());
  return executor->device->backend->synchronous ? NULL : pn_executor_lock(executor);
}

pn_ticket pn_executor_end_copy(pn_executor *executor) {
  return executor->device->backend->synchronous ? 0 : pn_executor_unlock(executor);
}

const pn_target *pn_executor_target(const pn_executor *executor) {
  return &executor->device->target;
}
int pn_executor_ordinal(const pn_executor *executor) { return executor->ordinal; }
void pn_executor_set_owner(pn_executor *executor, void *owner) { executor->owner = owner; }
void *pn_executor_owner(const pn_executor *executor) { return executor->owner; }
