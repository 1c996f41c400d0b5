// Opens a vendor's libraries as routines need them, and hands each routine to its binding.
#include "device/gpu/libraries.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { SPARE_GRAIN = 2 << 20 };

pn_status pn_library_status(const pn_library_handles *handles, pn_library_role role, int code,
                            const char *doing) {
  if (!code) return NULL;
  const pn_gpu_library *library = &handles->suite->libraries[role];
  const char *title = library->dylib.title;
  if (!library->status_string)
    return pn_fail(PN_INTERNAL, "%s failed while %s, with status %d", title, doing, code);
  return pn_fail(PN_INTERNAL, "%s failed while %s: %s", title, doing,
                 (*library->status_string)(code));
}

pn_status pn_open_library(pn_library_handles *handles, pn_library_role role) {
  pn_gpu_library *library = &handles->suite->libraries[role];
  PN_TRY(pn_dylib_open(&library->dylib));
  if (handles->handles[role] || !library->create) return NULL;
  void *handle;
  PN_TRY(pn_library_status(handles, role, (*library->create)(&handle), "starting"));
  int code = library->set_stream ? (*library->set_stream)(handle, handles->device->stream) : 0;
  if (code) (*library->destroy)(handle); // It would run on the default stream, out of order.
  if (!code) handles->handles[role] = handle;
  return pn_library_status(handles, role, code, "starting");
}

static void free_spare(pn_library_handles *handles) {
  pn_device *device = handles->device;
  if (handles->spare) {
    device->backend->free(device, PN_MEMORY_DEVICE, handles->spare, handles->spare_bytes);
  }
  handles->spare = 0;
  handles->spare_bytes = 0;
}

// One block serves every such routine, since they all run in order on the device's stream.
pn_status pn_spare_workspace(pn_library_handles *handles, int64_t bytes, void **out) {
  pn_device *device = handles->device;
  if (!handles->spare || bytes > handles->spare_bytes) {
    PN_TRY(device->backend->finish(device, device->stream));
    free_spare(handles);
    bytes = pn_round_up(bytes + 1, SPARE_GRAIN);
    PN_TRY(device->backend->allocate(device, PN_MEMORY_DEVICE, bytes, &handles->spare));
    if (!handles->spare) {
      return pn_fail(PN_RESOURCE_EXHAUSTED,
                     "out of device memory for a library's workspace of %" PRId64 " bytes", bytes);
    }
    handles->spare_bytes = bytes;
  }
  *out = (void *)handles->spare;
  return NULL;
}

static pn_preparer *preparer_of(const pn_library_suite *suite, const pn_routine *routine) {
  switch (routine->kind) {
  case PN_ROUTINE_GEMM: return suite->prepare_gemm;
  case PN_ROUTINE_CONVOLUTION: return suite->prepare_convolution;
  case PN_ROUTINE_FFT: return pn_prepare_gpu_fft;
  default: return pn_prepare_gpu_solver;
  }
}

pn_status pn_prepare_gpu_routine(const pn_library_suite *suite, pn_device *device,
                                 const pn_routine *routine, pn_prepared **out) {
  if (!device->libraries) {
    pn_library_handles *handles = pn_malloc(sizeof *handles);
    if (!handles) return pn_out_of_memory();
    *handles = (pn_library_handles){device, suite, .convolution_lock = PTHREAD_MUTEX_INITIALIZER};
    device->libraries = handles;
  }
  pn_prepared *prepared = NULL;
  pn_status status = preparer_of(suite, routine)(device->libraries, routine, &prepared);
  if (!status) *out = prepared;
  if (status && prepared) prepared->destroy(prepared);
  return status;
}

void pn_close_gpu_libraries(pn_device *device) {
  pn_library_handles *handles = device->libraries;
  if (!handles) return;
  for (int i = 0; i < PN_LIBRARY_ROLES; i++) {
    if (handles->handles[i]) (*handles->suite->libraries[i].destroy)(handles->handles[i]);
  }
  free_spare(handles);
  pn_free(handles);
  device->libraries = NULL;
}
