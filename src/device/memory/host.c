// The host's memory, as that of a device.
#include <sys/mman.h>
#include <unistd.h>

#include "base/pages.h"
#include "device/memory/calls.h"

enum { UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static pn_status free_bytes(pn_device *device, int64_t *out) {
  (void)device;
  *out = (int64_t)sysconf(_SC_AVPHYS_PAGES) * getpagesize();
  return NULL;
}

static pn_status reserve(pn_device *device, int64_t size, pn_pointer *out) {
  (void)device;
  void *range = mmap(NULL, (size_t)size, PROT_NONE, UNBACKED, -1, 0);
  *out = range == MAP_FAILED ? 0 : (pn_pointer)range;
  if (*out) pn_prefer_huge_pages(range, size);
  return NULL;
}

static void release(pn_device *device, pn_pointer range, int64_t size) {
  (void)device;
  munmap((void *)range, (size_t)size);
}

static pn_status map(pn_device *device, pn_pointer page, bool *mapped) {
  (void)device;
  *mapped = mprotect((void *)page, PN_PAGE_BYTES, PROT_READ | PROT_WRITE) == 0;
  return NULL;
}

static void unmap(pn_device *device, pn_pointer page) {
  (void)device;
  madvise((void *)page, PN_PAGE_BYTES, MADV_DONTNEED);
  mprotect((void *)page, PN_PAGE_BYTES, PROT_NONE);
}

const pn_memory_calls pn_host_memory = {
    .free_bytes = free_bytes,
    .virtual_memory = &(const pn_virtual_calls){reserve, release, map, unmap},
};
