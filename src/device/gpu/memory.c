// A GPU's plain, unified, stream-ordered and virtual memory, and pinning the host's.
#include "device/gpu/gpu.h"
#include "device/memory/calls.h"

static pn_gpu_location location_of(const pn_device *device) {
  return (pn_gpu_location){PN_GPU_ON_DEVICE, ((const pn_gpu *)device)->handle};
}

// A lack of memory is no error, but an address of 0.
static pn_status allocated(const pn_device *device, int result, pn_pointer *address) {
  if (result) *address = 0;
  if (result == PN_GPU_OUT_OF_MEMORY) return NULL;
  return pn_gpu_status(pn_driver_of(device), result, "allocating memory");
}

pn_status pn_gpu_allocate(pn_device *device, pn_memory memory, int64_t size, pn_pointer *out) {
  const pn_gpu_driver *driver = pn_driver_of(device);
  PN_TRY(pn_gpu_enter(device));
  if (memory == PN_MEMORY_DEVICE)
    return allocated(device, driver->mem_alloc(out, (size_t)size), out);
  void *block = NULL;
  int result = driver->host_alloc(&block, (size_t)size, PN_GPU_PORTABLE | PN_GPU_MAPPED);
  *out = (pn_pointer)block;
  return allocated(device, result, out);
}

void pn_gpu_free(pn_device *device, pn_memory memory, pn_pointer address, int64_t size) {
  (void)size;
  const pn_gpu_driver *driver = pn_gpu_enter_quietly(device);
  if (memory == PN_MEMORY_DEVICE) {
    driver->mem_free(address);
  } else {
    driver->host_free((void *)address);
  }
}

static pn_status free_bytes(pn_device *device, int64_t *out) {
  size_t available = 0, total = 0;
  PN_TRY(pn_gpu_enter(device));
  PN_TRY(PN_GPU_CALL(device, mem_info(&available, &total), "asking for the free memory"));
  *out = (int64_t)available;
  return NULL;
}

static pn_status allocate_unified(pn_device *device, int64_t size, pn_pointer *out) {
  PN_TRY(pn_gpu_enter(device));
  int result = pn_driver_of(device)->alloc_managed(out, (size_t)size, PN_GPU_ATTACH_GLOBAL);
  return allocated(device, result, out);
}

static pn_status pin(pn_device *device, void *start, int64_t size) {
  PN_TRY(pn_gpu_enter(device));
  return PN_GPU_CALL(device, pin(start, (size_t)size, PN_GPU_PIN_PORTABLE), "pinning host memory");
}

static void unpin(pn_device *device, void *start) { pn_gpu_enter_quietly(device)->unpin(start); }

// The device's default cache is other libraries' too, so this is another. It keeps what is freed.
static pn_status open_cache(pn_device *device, void **cache) {
  const char *doing = "creating a memory pool";
  pn_gpu_pool_properties properties = {PN_GPU_RESIDENT, .location = location_of(device)};
  uint64_t kept = UINT64_MAX;
  PN_TRY(pn_gpu_enter(device));
  PN_TRY(PN_GPU_CALL(device, pool_create(cache, &properties), doing));
  return PN_GPU_CALL(device, pool_set(*cache, PN_GPU_RELEASE_THRESHOLD, &kept), doing);
}

static void close_cache(pn_device *device, void *cache) {
  pn_gpu_enter_quietly(device)->pool_destroy(cache);
}

static pn_status allocate_in_order(pn_device *device, void *cache, int64_t size, pn_pointer *out) {
  PN_TRY(pn_gpu_enter(device));
  int result = pn_driver_of(device)->pool_alloc(out, (size_t)size, cache, device->stream);
  return allocated(device, result, out);
}

static void free_in_order(pn_device *device, pn_pointer address) {
  pn_gpu_enter_quietly(device)->pool_free(address, device->stream);
}

// The driver releases only what it has seen the host wait for.
static void trim_cache(pn_device *device, void *cache, int64_t kept_bytes) {
  pn_status_destroy(pn_gpu_finish(device, device->stream));
  pn_driver_of(device)->pool_trim(cache, (size_t)kept_bytes);
}

static pn_status reserve(pn_device *device, int64_t size, pn_pointer *out) {
  PN_TRY(pn_gpu_enter(device));
  return allocated(device, pn_driver_of(device)->range_reserve(out, (size_t)size, 0, 0, 0), out);
}

static void release(pn_device *device, pn_pointer range, int64_t size) {
  pn_gpu_enter_quietly(device)->range_free(range, (size_t)size);
}

static pn_status map(pn_device *device, pn_pointer address, bool *mapped) {
  const pn_gpu_driver *driver = pn_driver_of(device);
  pn_gpu_page_properties properties = {PN_GPU_RESIDENT, .location = location_of(device)};
  pn_gpu_access access = {location_of(device), PN_GPU_READ_WRITE};
  uint64_t page = 0;
  PN_TRY(pn_gpu_enter(device));
  int result = driver->page_create(&page, PN_PAGE_BYTES, &properties, 0);
  if (!result) {
    result = driver->map(address, PN_PAGE_BYTES, 0, page, 0);
    driver->page_release(page); // The mapping keeps it.
  }
  if (!result) {
    result = driver->set_access(address, PN_PAGE_BYTES, &access, 1);
    if (result) driver->unmap(address, PN_PAGE_BYTES);
  }
  *mapped = !result;
  return allocated(device, result, &address);
}

static void unmap(pn_device *device, pn_pointer address) {
  pn_gpu_enter_quietly(device)->unmap(address, PN_PAGE_BYTES);
}

const pn_memory_calls pn_gpu_memory = {
    .free_bytes = free_bytes,
    .allocate_unified = allocate_unified,
    .pin = pin,
    .unpin = unpin,
    .ordered = &(const pn_ordered_calls){open_cache, close_cache, allocate_in_order, free_in_order,
                                         trim_cache},
    .virtual_memory = &(const pn_virtual_calls){reserve, release, map, unmap},
};
