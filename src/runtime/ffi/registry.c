#include "runtime/ffi/registry.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/memory.h"

// Handlers and types share one list, which only grows. A type has no platform.
typedef struct entry {
  const struct entry *next;
  const char *platform;
  pn_ffi_handler handler;
  int64_t type_id;
  pn_ffi_deleter *deleter;
  char name[];
} entry;

static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const entry *) entries;

static const char ANY_PLATFORM[] = "pinion";

// The name that XLA has for a platform, given that, JAX's or a backend's. Each is one pointer.
static const char *platform_named(pn_bytes name) {
  static const char *const names[][3] = {
      {"cpu", "host", "sim"}, {"CUDA", "gpu"}, {"ROCM", "hip"}, {ANY_PLATFORM}};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    for (int j = 0; j < 3 && names[i][j]; j++) {
      if (name.size == strlen(names[i][j]) && strncasecmp(name.data, names[i][j], name.size) == 0)
        return names[i][0];
    }
  }
  return NULL;
}

static const entry *find(pn_bytes name, const char *platform) {
  const entry *at = entries;
  while (at && (at->platform != platform || !pn_spells(name, at->name))) at = at->next;
  return at;
}

static const entry *find_type(int64_t id) {
  const entry *at = entries;
  while (at && (at->platform || at->type_id != id)) at = at->next;
  return at;
}

static pn_status add(pn_bytes name, entry contents) {
  entry *added = pn_malloc(sizeof *added + name.size + 1);
  if (!added) return pn_out_of_memory();
  *added = contents;
  if (name.size) memcpy(added->name, name.data, name.size);
  added->name[name.size] = '\0';
  added->next = entries;
  entries = added;
  return NULL;
}

pn_status pn_ffi_add_handler(pn_bytes name, pn_bytes platform, const pn_ffi_handler *handler) {
  if (!name.data || !platform.data || !handler || !handler->execute) {
    return pn_fail(PN_INVALID_ARGUMENT, "an FFI handler needs a name, a platform and `execute`");
  }
  const char *known = platform_named(platform);
  if (!known) {
    return pn_fail(PN_NOT_FOUND, "Pinion has no backend for the platform %.*s", (int)platform.size,
                   (const char *)platform.data);
  }
  pthread_mutex_lock(&adding);
  const entry *old = find(name, known);
  pn_status status = NULL;
  if (!old) {
    status = add(name, (entry){.platform = known, .handler = *handler});
  } else if (memcmp(&old->handler, handler, offsetof(pn_ffi_handler, recordable)) != 0) {
    status = pn_fail(PN_INVALID_ARGUMENT, "the FFI target \"%s\" already has another handler on %s",
                     old->name, known);
  }
  pthread_mutex_unlock(&adding);
  return status;
}

pn_status pn_ffi_register_handler(const char *name, const char *platform,
                                  const pn_ffi_handler *handler) {
  return pn_ffi_add_handler(pn_string_bytes(name), pn_string_bytes(platform), handler);
}

// XLA may register the same variable next, so the id keeps clear of the small ones that it assigns.
static int64_t id_for(pn_bytes name) {
  return (int64_t)(pn_hash_bytes(0, name.data, name.size) >> 2 | UINT64_C(1) << 61);
}

pn_status pn_ffi_add_type(pn_bytes name, int64_t *id, pn_ffi_deleter *deleter) {
  if (!name.data || !id) return pn_fail(PN_INVALID_ARGUMENT, "an FFI type needs a name and an id");
  int64_t wanted = *id ? *id : id_for(name);
  pthread_mutex_lock(&adding);
  const entry *old = find_type(wanted);
  pn_status status = NULL;
  if (!old) {
    status = add(name, (entry){.type_id = wanted, .deleter = deleter});
  } else if (!pn_spells(name, old->name) && old->deleter != deleter) {
    status = pn_fail(PN_INVALID_ARGUMENT, "the FFI types \"%.*s\" and \"%s\" have the same id",
                     (int)name.size, (const char *)name.data, old->name);
  }
  pthread_mutex_unlock(&adding);
  if (!status) *id = wanted;
  return status;
}

pn_status pn_ffi_register_type(const char *name, int64_t *id, void (*deleter)(void *)) {
  return pn_ffi_add_type(pn_string_bytes(name), id, deleter);
}

pn_status pn_ffi_find_handler(const char *name, const pn_backend *backend, pn_ffi_handler *out) {
  const char *platform = platform_named(pn_string_bytes(backend->name));
  const entry *found = platform ? find(pn_string_bytes(name), platform) : NULL;
  if (!found) found = find(pn_string_bytes(name), ANY_PLATFORM);
  if (!found) {
    return pn_fail(PN_NOT_FOUND,
                   "the FFI target \"%s\" has no handler; the %s backend needs one that is "
                   "registered for the platform \"%s\"",
                   name, backend->name, platform ? platform : ANY_PLATFORM);
  }
  *out = found->handler;
  return NULL;
}

pn_status pn_ffi_find_type(int64_t id, pn_ffi_deleter **out) {
  const entry *found = find_type(id);
  if (!found) return pn_fail(PN_NOT_FOUND, "no FFI type is registered with the id %" PRId64, id);
  *out = found->deleter;
  return NULL;
}
