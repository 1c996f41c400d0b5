// Copies between a GPU and ordinary host memory.
//
// The bus is several times faster than one core's memcpy, and page faults in a fresh destination
// are slower still. So a large copy is cut into pieces that pass through pinned slots, on several
// lanes at once: while one lane's piece is on the bus, the others are copying theirs.
#include <string.h>

#include "base/numbers.h"
#include "base/pages.h"
#include "device/gpu/gpu.h"
#include "device/team.h"

#define UPLOADING "copying to the GPU"
#define DOWNLOADING "copying from the GPU"

// The driver sends an upload this small along with the commands, and never waits for the stream.
enum { DIRECT_BYTES = 64 << 10 };

enum { SMALLEST_PIECE = 256 << 10, SLOT_BYTES = 2 << 20 };

// With two slots each, upload lanes fill one while the other is on the bus.
enum { UPLOAD_LANES = PN_STAGING_SLOTS / 2, DOWNLOAD_LANES = PN_STAGING_SLOTS };

typedef struct pn_staging_slot staging_slot;
typedef struct transfer transfer;

// The lane count divides the slot count, so no two lanes share a slot.
struct transfer {
  pn_device *device;
  pn_staging *staging;
  pn_native_stream *stream;
  char *host;
  pn_pointer address;
  int64_t size, piece_bytes;
  int lanes;
  pn_status (*move)(const transfer *, const staging_slot *, int64_t start, size_t size);
};

static pn_status upload_piece(const transfer *job, const staging_slot *slot, int64_t start,
                              size_t size) {
  PN_TRY(PN_GPU_CALL(job->device, event_wait(slot->copied), UPLOADING));
  memcpy(slot->memory, job->host + start, size);
  PN_TRY(PN_GPU_CALL(job->device,
                     copy(job->address + start, (pn_pointer)slot->memory, size, job->stream),
                     UPLOADING));
  return PN_GPU_CALL(job->device, event_record(slot->copied, job->stream), UPLOADING);
}

static pn_status download_piece(const transfer *job, const staging_slot *slot, int64_t start,
                                size_t size) {
  PN_TRY(PN_GPU_CALL(job->device,
                     copy((pn_pointer)slot->memory, job->address + start, size, job->stream),
                     DOWNLOADING));
  PN_TRY(PN_GPU_CALL(job->device, event_record(slot->copied, job->stream), DOWNLOADING));
  pn_populate_pages(job->host + start, (int64_t)size);
  PN_TRY(PN_GPU_CALL(job->device, event_wait(slot->copied), DOWNLOADING));
  memcpy(job->host + start, slot->memory, size);
  return NULL;
}

static pn_status ready_slot(const transfer *job, staging_slot *slot) {
  if (!slot->copied)
    PN_TRY(
        PN_GPU_CALL(job->device, event_create(&slot->copied, PN_GPU_UNTIMED), "creating an event"));
  if (!slot->memory)
    PN_TRY(
        PN_GPU_CALL(job->device, host_alloc(&slot->memory, SLOT_BYTES, 0), "pinning host memory"));
  return NULL;
}

static pn_status run_lane(void *context, int lane) {
  const transfer *job = context;
  PN_TRY(pn_gpu_enter(job->device));
  for (int64_t piece = lane; piece * job->piece_bytes < job->size; piece += job->lanes) {
    staging_slot *slot = &job->staging->slots[(job->staging->next_slot + piece) % PN_STAGING_SLOTS];
    int64_t start = piece * job->piece_bytes;
    PN_TRY(ready_slot(job, slot));
    PN_TRY(job->move(job, slot, start, (size_t)pn_min(job->piece_bytes, job->size - start)));
  }
  return NULL;
}

static pn_status run_transfer(transfer job) {
  while (job.lanes > pn_team_size()) job.lanes /= 2;
  job.piece_bytes =
      pn_min(pn_round_up(pn_ceil_div(job.size, job.lanes), SMALLEST_PIECE), SLOT_BYTES);
  int64_t pieces = pn_ceil_div(job.size, job.piece_bytes);
  pthread_mutex_lock(&job.staging->lock);
  pn_status status = pn_team_run((int)pn_min(job.lanes, pieces), run_lane, &job);
  // Uploads take the slots in turn, so that several can wait behind a busy stream.
  if (job.move == upload_piece) job.staging->next_slot += pieces;
  pthread_mutex_unlock(&job.staging->lock);
  return status;
}

pn_status pn_gpu_upload(pn_device *device, pn_native_stream *stream, pn_pointer destination,
                        const void *source, int64_t size) {
  pn_gpu *gpu = (pn_gpu *)device;
  if (size > DIRECT_BYTES) {
    return run_transfer((transfer){device, &gpu->uploads, stream, (char *)source, destination, size,
                                   .lanes = UPLOAD_LANES, .move = upload_piece});
  }
  // The driver reads pageable memory before it returns, but the source might be pinned.
  char pageable[size + 1];
  memcpy(pageable, source, (size_t)size);
  return PN_GPU_CALL(device, copy(destination, (pn_pointer)pageable, (size_t)size, stream),
                     UPLOADING);
}

pn_status pn_gpu_download(pn_device *device, pn_native_stream *stream, void *destination,
                          pn_pointer source, int64_t size) {
  pn_gpu *gpu = (pn_gpu *)device;
  PN_TRY(pn_gpu_enter(device));
  if (!stream) stream = gpu->download_stream;
  if (size > SMALLEST_PIECE) {
    return run_transfer((transfer){device, &gpu->downloads, stream, destination, source, size,
                                   .lanes = DOWNLOAD_LANES, .move = download_piece});
  }
  PN_TRY(PN_GPU_CALL(device, copy((pn_pointer)destination, source, (size_t)size, stream),
                     DOWNLOADING));
  return PN_GPU_CALL(device, stream_wait(stream), DOWNLOADING);
}

void pn_staging_destroy(const pn_gpu_driver *driver, pn_staging *staging) {
  for (int i = 0; i < PN_STAGING_SLOTS; i++) {
    if (staging->slots[i].memory) driver->host_free(staging->slots[i].memory);
    if (staging->slots[i].copied) driver->event_destroy(staging->slots[i].copied);
  }
}
