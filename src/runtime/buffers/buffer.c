// Who holds a buffer's storage: the buffer itself, work that reads it, and other libraries.
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "runtime/buffers/foreign.h"
#include "runtime/buffers/storage.h"

struct pn_buffer {
  atomic_int references;
  pn_buffer_info info;
  pn_event *definition;
  pthread_mutex_t lock;
  _Atomic(pn_storage *) storage; // NULL once deleted. Changed or retained only under the lock.
  pn_storage *lent;              // Counts as one reader while there are loans. Guarded by the lock.
  int loans;
  int64_t dims[]; // And then the order.
};

pn_status pn_storage_create(const pn_buffer_info *info, int64_t size, const char *role,
                            pn_storage **out) {
  PN_TRY(pn_check_attached());
  pn_storage *storage = pn_malloc(sizeof *storage);
  if (!storage) return pn_out_of_memory();
  pn_executor *executor = pn_executor_retain(info->executor);
  *storage =
      (pn_storage){.references = 1, .executor = executor, .memory = info->memory, .size = size};
  pn_purpose purpose = {role, true, info->dtype, .rank = info->dims.count};
  for (int i = 0; i < pn_min(purpose.rank, PN_COUNT_OF(purpose.dims)); i++) {
    purpose.dims[i] = info->dims.at[i];
  }
  pn_status status = pn_executor_allocate_for(executor, &executor->pools[info->memory], size,
                                              &purpose, &storage->block);
  if (status) {
    pn_storage_release(storage);
    return status;
  }
  *out = storage;
  return NULL;
}

pn_storage *pn_storage_retain(pn_storage *storage) {
  storage->references++;
  return storage;
}

void pn_storage_release(pn_storage *storage) {
  if (!storage || pn_is_detached() || --storage->references) return;
  if (storage->give_back) {
    storage->give_back(storage);
    return;
  }
  pn_pool_free(&storage->executor->pools[storage->memory], storage->block);
  pn_executor_release(storage->executor);
  pn_free(storage);
}

pn_status pn_buffer_measure(pn_buffer_info *info) {
  PN_TRY(pn_check_order(info->dims.count, &info->order));
  info->size = pn_array_bytes(info->dtype, info->dims);
  if (info->size >= 0) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "an array has a negative size, or is too large to address");
}

static pn_ints keep_ints(int64_t *room, pn_ints ints) {
  if (ints.count) memcpy(room, ints.at, (size_t)ints.count * sizeof *room);
  return (pn_ints){room, ints.count};
}

pn_status pn_buffer_create(const pn_buffer_info *info, pn_storage *storage, pn_event *definition,
                           pn_buffer **out) {
  size_t words = (size_t)info->dims.count + (size_t)info->order.count;
  pn_buffer *buffer = pn_malloc(sizeof *buffer + words * sizeof(int64_t));
  if (!buffer) return pn_out_of_memory();
  *buffer = (pn_buffer){.references = 1,
                        .info = *info,
                        .definition = pn_event_retain(definition),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .storage = pn_storage_retain(storage)};
  buffer->info.dims = keep_ints(buffer->dims, info->dims);
  buffer->info.order = keep_ints(buffer->dims + info->dims.count, info->order);
  *out = buffer;
  return NULL;
}

pn_buffer *pn_buffer_retain(pn_buffer *buffer) {
  buffer->references++;
  return buffer;
}

static void end_loans(pn_storage *lent) {
  if (lent) lent->readers--;
  pn_storage_release(lent);
}

void pn_buffer_release(pn_buffer *buffer) {
  if (!buffer || --buffer->references) return;
  end_loans(buffer->lent);
  pn_storage_release(buffer->storage);
  pn_event_release(buffer->definition);
  pn_free(buffer);
}

void pn_buffer_delete(pn_buffer *buffer) {
  if (pn_is_detached()) return;
  pthread_mutex_lock(&buffer->lock);
  pn_storage *storage = atomic_exchange(&buffer->storage, NULL);
  pthread_mutex_unlock(&buffer->lock);
  pn_storage_release(storage);
}

bool pn_buffer_is_deleted(pn_buffer *buffer) { return !buffer->storage; }
const pn_buffer_info *pn_buffer_describe(const pn_buffer *buffer) { return &buffer->info; }
pn_event *pn_buffer_definition(const pn_buffer *buffer) { return buffer->definition; }

static pn_status deleted(void) {
  return pn_fail(PN_INVALID_ARGUMENT, "the buffer has been deleted or donated");
}

pn_status pn_buffer_address(pn_buffer *buffer, pn_pointer *out) {
  PN_TRY(pn_check_attached());
  pthread_mutex_lock(&buffer->lock);
  const pn_storage *storage = buffer->lent ? buffer->lent : buffer->storage;
  *out = storage ? storage->block->address : 0;
  bool failed = storage && storage->size < pn_stored_bytes(buffer->info.dtype, buffer->info.dims);
  pthread_mutex_unlock(&buffer->lock);
  if (failed) return pn_fail(PN_FAILED_PRECONDITION, "the buffer holds an error, and no memory");
  return storage ? NULL : deleted();
}

pn_status pn_buffer_lend(pn_buffer *buffer) {
  PN_TRY(pn_check_attached());
  pthread_mutex_lock(&buffer->lock);
  pn_storage *storage = buffer->storage;
  if (storage && !buffer->loans++) {
    buffer->lent = pn_storage_retain(storage);
    storage->readers++;
  }
  pthread_mutex_unlock(&buffer->lock);
  return storage ? NULL : deleted();
}

pn_status pn_buffer_take_back(pn_buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  pn_storage *lent = buffer->lent;
  bool last = lent && !--buffer->loans;
  if (last) buffer->lent = NULL;
  pthread_mutex_unlock(&buffer->lock);
  if (last) end_loans(lent);
  return lent ? NULL : pn_fail(PN_INVALID_ARGUMENT, "the buffer has no external reference");
}

pn_status pn_reading_begin(pn_buffer *buffer, pn_reading *out) {
  PN_TRY(pn_check_attached());
  pthread_mutex_lock(&buffer->lock);
  pn_storage *storage = buffer->storage;
  if (storage) pn_storage_retain(storage)->readers++;
  pthread_mutex_unlock(&buffer->lock);
  if (!storage) return deleted();
  *out = (pn_reading){.storage = storage, .definition = pn_event_retain(buffer->definition)};
  return NULL;
}

void pn_reading_end(pn_reading *reading) {
  if (!reading->storage) return;
  if (!reading->exclusive) reading->storage->readers--;
  pn_storage_release(reading->storage);
  pn_event_release(reading->definition);
  *reading = (pn_reading){0};
}

// An exclusive reading is no longer counted: whoever uses the storage next waits for its results.
void pn_reading_claim(pn_reading *reading, pn_buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  if (buffer->storage && reading->storage->readers == 1 && !reading->storage->give_back) {
    buffer->storage = NULL;
    reading->storage->references--;
    reading->storage->readers--;
    reading->exclusive = true;
  }
  pthread_mutex_unlock(&buffer->lock);
}

void pn_reading_unclaim(pn_reading *reading, pn_buffer *buffer) {
  if (!reading->exclusive) return;
  pthread_mutex_lock(&buffer->lock);
  reading->storage->readers++;
  reading->exclusive = false;
  buffer->storage = pn_storage_retain(reading->storage);
  pthread_mutex_unlock(&buffer->lock);
}
