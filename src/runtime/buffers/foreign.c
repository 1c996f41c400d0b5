// Views of memory that other libraries own.
#include "runtime/buffers/foreign.h"

#include <inttypes.h>

#include "base/memory.h"
#include "runtime/buffers/storage.h"

typedef struct {
  pn_storage storage;
  pn_pool_block block; // In no pool.
  pn_foreign_memory memory;
  pn_event *unused; // Made in advance, since giving back cannot fail.
  pn_ticket last_use;
} view;

static void destroy_view(void *context, pn_status outcome) {
  view *self = context;
  pn_executor *executor = self->storage.executor;
  pn_status_destroy(outcome);
  pn_timeline_wait(&executor->timeline, self->last_use); // Waits only if the watcher could not.
  if (self->memory.release) self->memory.release((void *)self->memory.address, self->memory.owner);
  pn_event_release(self->unused);
  pn_executor_release(executor);
  pn_free(self);
}

// The owner may reuse the memory on any stream, so ours must be past all work that reads it.
static void give_back(pn_storage *storage) {
  view *self = (view *)storage;
  pn_timeline *timeline = &storage->executor->timeline;
  self->last_use = timeline->issued;
  if (pn_timeline_poll(timeline, self->last_use) || !storage->executor->watcher.started) {
    destroy_view(self, NULL);
    return;
  }
  pn_event_settle(self->unused, self->last_use, NULL);
  pn_event_on_ready(self->unused, PN_EVENTUALLY, destroy_view, self);
}

static pn_status follow_stream(pn_executor *executor, pn_native_stream *stream, pn_ticket *out) {
  pn_device *device = executor->device;
  if (!stream || device->backend->synchronous) {
    *out = pn_timeline_issue(&executor->timeline); // The owner may have made our stream wait.
    return NULL;
  }
  pn_status status = pn_executor_lock(executor);
  if (!status) status = pn_executor_order_streams(executor, stream, device->stream);
  *out = pn_executor_unlock(executor);
  return status;
}

// Kernels use vector loads, and a GPU's libraries choose their algorithms for the pool's alignment.
static pn_status check_address(const pn_buffer_info *info, pn_pointer address) {
  int alignment =
      info->executor->device->backend->synchronous ? PN_ACCESS_GRAIN : PN_BUFFER_ALIGNMENT;
  if (!address && info->size) return pn_fail(PN_INVALID_ARGUMENT, "cannot view a null pointer");
  if (address % alignment == 0) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "cannot view 0x%" PRIx64 ", which is not aligned to %d bytes",
                 address, alignment);
}

pn_status pn_buffer_view(pn_buffer_info info, const pn_foreign_memory *memory, pn_buffer **out) {
  pn_ticket filled = 0;
  PN_TRY(pn_buffer_measure(&info));
  PN_TRY(check_address(&info, memory->address));
  PN_TRY(follow_stream(info.executor, memory->stream, &filled));
  view *self = pn_malloc(sizeof *self);
  if (!self) return pn_out_of_memory();
  *self = (view){.storage = {.executor = pn_executor_retain(info.executor),
                             .memory = info.memory,
                             .size = pn_stored_bytes(info.dtype, info.dims),
                             .block = &self->block,
                             .give_back = give_back},
                 .block = {.address = memory->address},
                 .unused = pn_event_create(info.executor)};
  pn_event *definition = self->unused ? pn_event_create(info.executor) : NULL;
  if (definition) pn_event_settle(definition, filled, NULL);
  pn_status status =
      definition ? pn_buffer_create(&info, &self->storage, definition, out) : pn_out_of_memory();
  pn_event_release(definition);
  if (status) {
    destroy_view(self, NULL);
  } else {
    self->memory = *memory;
  }
  return status;
}
