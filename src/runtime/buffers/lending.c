#include "runtime/buffers/lending.h"

#include "runtime/buffers/foreign.h"
#include "runtime/executor.h"

pn_status pn_executor_stream(pn_executor *executor, void **out) {
  const pn_device *device = executor->device;
  if (!device->backend->await_all)
    return pn_fail(PN_UNIMPLEMENTED, "the %s backend shares no streams", device->backend->name);
  *out = device->stream;
  return NULL;
}

pn_status pn_buffer_order_before(pn_buffer *buffer, void *stream) {
  pn_executor *executor = pn_buffer_describe(buffer)->executor;
  pn_device *device = executor->device;
  pn_event *definition = pn_buffer_definition(buffer);
  if (!device->backend->await_all || pn_event_is_ready(definition))
    return pn_event_wait(definition);
  PN_TRY(pn_event_follow(definition));
  return pn_executor_order_streams(executor, device->stream, stream);
}

// The pool hands a block out again at once, which is safe only behind the work that reads it. If
// the stream cannot be made to wait for that, the memory stays lent.
void pn_buffer_end_loan(pn_buffer *buffer) {
  pn_executor *executor = pn_buffer_describe(buffer)->executor;
  pn_device *device = executor->device;
  pn_status status = NULL;
  if (device->backend->await_all) {
    status = pn_executor_lock(executor);
    if (!status) status = device->backend->await_all(device);
    pn_executor_unlock(executor);
  }
  if (!status) status = pn_buffer_take_back(buffer);
  pn_status_destroy(status);
}
