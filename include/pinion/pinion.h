// Pinion's public C API. The library also exports GetPjrtApi, for PJRT clients.
#pragma once

#include <stdbool.h>

#include "pinion/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// The release and a digest of the sources, such as "0.2.1+3f2a9c1e07b4d856".
PN_API const char *pn_version(void);

// Whether this process can see a GPU that Pinion has a backend for.
PN_API bool pn_has_gpu(void);

// Adds a folder in which to look for vendor libraries before the system's folders.
PN_API pn_status pn_add_library_folder(const char *folder);

// A library or tool that Pinion opens when a program first needs it.
typedef struct {
  const char *name, *purpose;
  bool found;
  const char *detail; // Its version and file, or why it is unusable and what to do about that.
} pn_dependency;

// Opens each one, and calls `report` with strings that last as long as that call. Leaves out those
// that are absent and would only serve a kind of GPU that this machine lacks.
PN_API void pn_check_dependencies(void (*report)(void *context, const pn_dependency *),
                                  void *context);

#ifdef __cplusplus
}
#endif
