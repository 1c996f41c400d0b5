// Moving buffers' contents: from the host, to the host, and between memories and devices.
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/pages.h"
#include "runtime/buffers/arrange.h"
#include "runtime/buffers/raw.h"
#include "runtime/dma.h"
#include "runtime/trace.h"

// A smaller download takes less time than handing it to another thread.
enum { INLINE_DOWNLOAD_BYTES = 1 << 20 };

static pn_status check_range(int64_t stored, int64_t offset, int64_t size) {
  if (offset >= 0 && size >= 0 && size <= stored - offset) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT,
                 "%" PRId64 " bytes at offset %" PRId64 " lie outside a buffer of %" PRId64, size,
                 offset, stored);
}

static pn_pointer address_in(const pn_storage *storage, int64_t offset) {
  return storage->block->address + (uint64_t)offset;
}

// Puts a copy between addresses that the device can reach on its stream.
static pn_status copy_on_stream(pn_executor *executor, pn_pointer to, pn_pointer from, int64_t size,
                                pn_ticket *ticket) {
  pn_device *device = executor->device;
  PN_SPAN(span, executor, .label = "MemcpyD2D", .bytes = size);
  pn_status status = pn_executor_begin_copy(executor);
  if (!status && size) status = device->backend->copy(device, device->stream, to, from, size);
  *ticket = pn_executor_end_copy(executor);
  return status;
}

// New buffers.

static void release_filling(pn_filling *filling) {
  pn_storage_release(filling->storage);
  pn_event_release(filling->definition);
  *filling = (pn_filling){0};
}

static pn_status create_unfilled(const pn_buffer_info *info, int64_t size, pn_filling *filling,
                                 pn_buffer **out) {
  *filling = (pn_filling){.definition = pn_event_create(info->executor)};
  pn_status status = filling->definition
                         ? pn_storage_create(info, size, "an array", &filling->storage)
                         : pn_out_of_memory();
  if (!status) status = pn_buffer_create(info, filling->storage, filling->definition, out);
  if (status) release_filling(filling);
  return status;
}

static void settle_filling(pn_filling *filling, pn_ticket ticket, pn_status error) {
  pn_event *definition = pn_event_retain(filling->definition);
  release_filling(filling);
  pn_event_settle(definition, ticket, error);
  pn_event_release(definition);
}

pn_status pn_filling_begin(pn_buffer_info info, pn_filling *filling, pn_buffer **out) {
  PN_TRY(pn_buffer_measure(&info));
  PN_TRY(create_unfilled(&info, pn_stored_bytes(info.dtype, info.dims), filling, out));
  pn_event_make_indefinite(filling->definition);
  return NULL;
}

void pn_filling_end(pn_filling *filling, pn_status error) {
  if (filling->storage) {
    settle_filling(filling, filling->storage->executor->timeline.issued, error);
  } else {
    pn_status_destroy(error);
  }
}

pn_status pn_buffer_create_failed(pn_buffer_info info, pn_status error, pn_buffer **out) {
  pn_filling filling = {0};
  pn_status status = pn_buffer_measure(&info);
  if (!status) status = create_unfilled(&info, 0, &filling, out);
  pn_filling_end(&filling, error);
  return status;
}

// From the host.

// `host` has been read when this returns.
static pn_status upload(const pn_storage *storage, int64_t offset, int64_t size, const void *host,
                        pn_ticket *ticket) {
  pn_device *device = storage->executor->device;
  PN_SPAN(span, storage->executor, .label = "MemcpyH2D", .bytes = size);
  pn_status status = pn_executor_begin_copy(storage->executor);
  if (!status && size) {
    status =
        device->backend->upload(device, device->stream, address_in(storage, offset), host, size);
  }
  *ticket = pn_executor_end_copy(storage->executor);
  return status;
}

pn_status pn_buffer_upload(pn_buffer_info info, const void *data, const int64_t *byte_strides,
                           pn_buffer **out) {
  PN_TRY(pn_buffer_measure(&info));
  int64_t size = pn_stored_bytes(info.dtype, info.dims);
  void *arranged = NULL;
  pn_filling filling = {0};
  pn_status status = pn_arrange_for_device(&info, data, byte_strides, &arranged);
  if (!status) status = create_unfilled(&info, size, &filling, out);
  if (filling.storage) {
    pn_ticket ticket = 0;
    pn_status failure = upload(filling.storage, 0, size, arranged ? arranged : data, &ticket);
    settle_filling(&filling, ticket, failure);
  }
  pn_free(arranged);
  return status;
}

pn_status pn_storage_write(pn_storage *storage, int64_t offset, int64_t size, const void *host,
                           pn_event **done) {
  PN_TRY(check_range(storage->size, offset, size));
  pn_executor *executor = storage->executor;
  *done = pn_event_create(executor);
  if (!*done) return pn_out_of_memory();
  pn_ticket ticket = 0;
  pn_status failure =
      pn_dma_reaches(executor, host, size)
          ? copy_on_stream(executor, address_in(storage, offset), (pn_pointer)host, size, &ticket)
          : upload(storage, offset, size, host, &ticket);
  pn_event_settle(*done, ticket, failure);
  return NULL;
}

// To the host.

struct pn_download {
  pn_worker_task task;
  pn_reading source;
  int64_t offset, size;
  void *destination;
  pn_event *done;
  pn_buffer *rearranged; // The buffer, unless its bytes go to the destination as they are.
  pn_ints order;
  int64_t order_room[];
};

static void end_download(pn_download *download, pn_ticket ticket, pn_status status) {
  pn_reading_end(&download->source);
  pn_buffer_release(download->rearranged);
  pn_event_settle(download->done, ticket, status);
  pn_event_release(download->done);
  pn_free(download);
}

static pn_status fetch(const pn_download *download, void *host) {
  const pn_storage *source = download->source.storage;
  pn_device *device = source->executor->device;
  PN_SPAN(span, source->executor, .label = "MemcpyD2H", .bytes = download->size);
  pn_prefer_huge_pages(host, download->size);
  return device->backend->download(device, NULL, host, address_in(source, download->offset),
                                   download->size);
}

static pn_status fetch_and_arrange(const pn_download *download) {
  const pn_buffer_info *info = pn_buffer_describe(download->rearranged);
  void *stored = pn_malloc((size_t)info->size);
  if (!stored) return pn_out_of_memory();
  pn_status status = fetch(download, stored);
  if (!status) pn_arrange_for_host(info, stored, download->order, download->destination);
  pn_free(stored);
  return status;
}

static void run_download(pn_worker_task *task) {
  pn_download *download = (pn_download *)task;
  const pn_storage *source = download->source.storage;
  pn_ticket ticket = 0;
  pn_status status = NULL;
  if (download->rearranged) {
    status = fetch_and_arrange(download);
  } else if (download->size > INLINE_DOWNLOAD_BYTES &&
             pn_dma_reaches(source->executor, download->destination, download->size)) {
    status = copy_on_stream(source->executor, (pn_pointer)download->destination,
                            address_in(source, download->offset), download->size, &ticket);
    pn_timeline_wait(&source->executor->timeline, ticket); // The watcher may have stopped by now.
  } else {
    status = fetch(download, download->destination);
  }
  end_download(download, ticket, status);
}

static void on_source_ready(void *context, pn_status outcome) {
  pn_download *download = context;
  if (outcome || !download->size) {
    end_download(download, 0, outcome);
  } else if (download->size <= INLINE_DOWNLOAD_BYTES) {
    run_download(&download->task);
  } else {
    pn_worker_post(&download->source.storage->executor->downloads, &download->task);
  }
}

void pn_download_start(pn_download *download, void *host, pn_status error) {
  download->destination = host;
  if (error) {
    end_download(download, 0, error);
  } else {
    pn_event_on_ready(download->source.definition, PN_PROMPTLY, on_source_ready, download);
  }
}

// Takes over the reading and the buffer in `wanted`. Gives NULL when memory runs out.
static pn_download *create_download(pn_download *wanted, pn_event **done) {
  size_t order_bytes = (size_t)wanted->order.count * sizeof(int64_t);
  wanted->task.run = run_download;
  wanted->done = pn_event_create(wanted->source.storage->executor);
  pn_download *download = wanted->done ? pn_malloc(sizeof *download + order_bytes) : NULL;
  if (!download) {
    pn_reading_end(&wanted->source);
    pn_buffer_release(wanted->rearranged);
    pn_event_release(wanted->done);
    return NULL;
  }
  *download = *wanted;
  if (order_bytes) download->order.at = memcpy(download->order_room, wanted->order.at, order_bytes);
  *done = pn_event_retain(download->done);
  return download;
}

static pn_status start_download(pn_download *wanted, void *host, pn_event **done) {
  pn_download *download = create_download(wanted, done);
  if (!download) return pn_out_of_memory();
  pn_download_start(download, host, NULL);
  return NULL;
}

pn_status pn_buffer_download_as(pn_buffer *buffer, pn_ints order, void *host, pn_event **done) {
  const pn_buffer_info *info = pn_buffer_describe(buffer);
  pn_download wanted = {.size = pn_stored_bytes(info->dtype, info->dims)};
  PN_TRY(pn_check_order(info->dims.count, &order));
  PN_TRY(pn_reading_begin(buffer, &wanted.source));
  if (!pn_is_stored_as(info, order)) {
    wanted.rearranged = pn_buffer_retain(buffer);
    wanted.order = order;
  }
  return start_download(&wanted, host, done);
}

pn_status pn_buffer_download(pn_buffer *buffer, void *host, pn_event **done) {
  return pn_buffer_download_as(buffer, (pn_ints){0}, host, done);
}

pn_status pn_buffer_read_later(pn_buffer *buffer, int64_t offset, int64_t size, pn_download **out,
                               pn_event **done) {
  const pn_buffer_info *info = pn_buffer_describe(buffer);
  pn_download wanted = {.offset = offset, .size = size};
  PN_TRY(check_range(pn_stored_bytes(info->dtype, info->dims), offset, size));
  PN_TRY(pn_reading_begin(buffer, &wanted.source));
  *out = create_download(&wanted, done);
  return *out ? NULL : pn_out_of_memory();
}

pn_status pn_buffer_read(pn_buffer *buffer, int64_t offset, int64_t size, void *host,
                         pn_event **done) {
  pn_download *download = NULL;
  pn_status status = pn_buffer_read_later(buffer, offset, size, &download, done);
  if (download) pn_download_start(download, host, NULL);
  return status;
}

pn_status pn_storage_read(pn_storage *storage, int64_t offset, int64_t size, void *host,
                          pn_event **done) {
  PN_TRY(check_range(storage->size, offset, size));
  pn_event *now = pn_event_create(storage->executor);
  if (!now) return pn_out_of_memory();
  pn_event_settle(now, storage->executor->timeline.issued, NULL);
  pn_storage_retain(storage)->readers++;
  pn_download wanted = {.source = {storage, now, false}, .offset = offset, .size = size};
  return start_download(&wanted, host, done);
}

// Between memories.

typedef struct {
  pn_worker_task task;
  pn_reading source;
  pn_filling to;
} copy_task;

// The copy goes on the destination's stream. Another device's stream knows nothing of that one, so
// there the source must be complete before, and kept until after.
static void run_copy(pn_worker_task *task) {
  copy_task *copy = (copy_task *)task;
  const pn_storage *from = copy->source.storage, *to = copy->to.storage;
  pn_executor *executor = to->executor;
  bool crosses = from->executor != executor;
  pn_ticket ticket = 0;
  pn_status status = (crosses ? pn_event_wait : pn_event_follow)(copy->source.definition);
  if (!status) {
    status = copy_on_stream(executor, address_in(to, 0), address_in(from, 0), to->size, &ticket);
  }
  if (crosses) pn_timeline_wait(&executor->timeline, ticket);
  pn_reading_end(&copy->source);
  settle_filling(&copy->to, ticket, status);
  pn_free(copy);
}

static void queue_copy(void *context, pn_status outcome) {
  copy_task *copy = context;
  pn_status_destroy(outcome);
  pn_worker_queue(&copy->to.storage->executor->runs, &copy->task);
}

pn_status pn_buffer_copy(pn_buffer *buffer, pn_executor *executor, pn_memory memory,
                         pn_buffer **out) {
  pn_buffer_info info = *pn_buffer_describe(buffer);
  bool crosses = info.executor != executor;
  info.executor = executor;
  info.memory = memory;
  copy_task *copy = pn_malloc(sizeof *copy);
  if (!copy) return pn_out_of_memory();
  *copy = (copy_task){.task.run = run_copy};
  pn_status status = pn_reading_begin(buffer, &copy->source);
  if (!status) status = create_unfilled(&info, copy->source.storage->size, &copy->to, out);
  if (status) {
    pn_reading_end(&copy->source);
    pn_free(copy);
  } else if (pn_event_is_indefinite(copy->source.definition)) {
    pn_event_make_indefinite(copy->to.definition);
    pn_event_on_ready(copy->source.definition, PN_PROMPTLY, queue_copy, copy);
  } else if (!crosses && pn_event_is_settled(copy->source.definition)) {
    run_copy(&copy->task);
  } else {
    pn_worker_post(&executor->runs, &copy->task);
  }
  return status;
}
