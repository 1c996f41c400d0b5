#include "runtime/dma.h"

#include "base/memory.h"
#include "runtime/executor.h"

typedef struct mapping {
  const pn_executor *executor;
  uintptr_t start, end;
  struct mapping *next;
} mapping;

// The process has one address space, so it has one list.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;

// The link to the first mapping that overlaps the range, or the list's last link.
static mapping **find(const void *start, int64_t size) {
  uintptr_t first = (uintptr_t)start, end = first + (uintptr_t)size;
  mapping **link = &mappings;
  while (*link && ((*link)->end <= first || (*link)->start >= end)) link = &(*link)->next;
  return link;
}

static pn_status add(pn_executor *executor, void *start, int64_t size) {
  mapping **link = find(start, size);
  if (*link) return pn_fail(PN_INVALID_ARGUMENT, "the memory at %p is mapped already", start);
  mapping *added = pn_malloc(sizeof *added);
  if (!added) return pn_out_of_memory();
  *added = (mapping){executor, (uintptr_t)start, (uintptr_t)start + (uintptr_t)size, NULL};
  const pn_memory_calls *calls = pn_memory_calls_of(executor->device);
  pn_status status = calls->pin ? calls->pin(executor->device, start, size) : NULL;
  if (status) pn_free(added);
  *link = status ? NULL : added;
  return status;
}

static void drop(mapping **link) {
  mapping *dropped = *link;
  pn_device *device = dropped->executor->device;
  const pn_memory_calls *calls = pn_memory_calls_of(device);
  if (calls->unpin) calls->unpin(device, (void *)dropped->start);
  *link = dropped->next;
  pn_free(dropped);
}

pn_status pn_dma_map(pn_executor *executor, void *start, int64_t size) {
  if (!start || size <= 0) return pn_fail(PN_INVALID_ARGUMENT, "there is no memory to map");
  pthread_mutex_lock(&lock);
  pn_status status = add(executor, start, size);
  pthread_mutex_unlock(&lock);
  return status;
}

pn_status pn_dma_unmap(void *start) {
  pthread_mutex_lock(&lock);
  mapping **link = find(start, 1);
  bool found = *link && (*link)->start == (uintptr_t)start;
  if (found) drop(link);
  pthread_mutex_unlock(&lock);
  return found ? NULL : pn_fail(PN_INVALID_ARGUMENT, "no mapping starts at %p", start);
}

void pn_dma_unmap_all(const pn_executor *executor) {
  pthread_mutex_lock(&lock);
  for (mapping **link = &mappings; *link;) {
    if ((*link)->executor == executor) {
      drop(link);
    } else {
      link = &(*link)->next;
    }
  }
  pthread_mutex_unlock(&lock);
}

bool pn_dma_reaches(const pn_executor *executor, const void *start, int64_t size) {
  pthread_mutex_lock(&lock);
  const mapping *found = *find(start, size);
  bool reaches = found && found->executor->device->backend == executor->device->backend &&
                 found->start <= (uintptr_t)start && (uintptr_t)start + size <= found->end;
  pthread_mutex_unlock(&lock);
  return reaches;
}
