#include "base/dylib.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"

typedef struct search_folder {
  struct search_folder *next;
  char path[];
} search_folder;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static search_folder *folders;

pn_status pn_dylib_add_folder(const char *folder) {
  size_t size = strlen(folder) + 1;
  search_folder *added = pn_calloc(1, sizeof *added + size);
  if (!added) return pn_out_of_memory();
  memcpy(added->path, folder, size);
  pthread_mutex_lock(&lock);
  search_folder **end = &folders;
  while (*end) end = &(*end)->next;
  *end = added;
  pthread_mutex_unlock(&lock);
  return NULL;
}

static bool find_in(const char *folder, const char *within, const char *const *files, char *path) {
  for (; *files; files++) {
    snprintf(path, PATH_MAX, "%s/%s%s", folder, within, *files);
    if (access(path, F_OK) == 0) return true;
  }
  return false;
}

static void *open_first(const pn_dylib *library) {
  const char *const *files = library->files, *rocm = getenv("ROCM_PATH");
  char path[PATH_MAX];
  bool found = false;
  for (const search_folder *folder = folders; folder && !found; folder = folder->next)
    found = find_in(folder->path, "", files, path);
  if (library->in_rocm && !found)
    found = find_in(rocm && *rocm ? rocm : "/opt/rocm", "lib/", files, path);
  if (found) return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  void *handle = NULL;
  for (; *files && !handle; files++) handle = dlopen(*files, RTLD_LAZY | RTLD_LOCAL);
  return handle;
}

static pn_status fill_table(pn_dylib *library) {
  void *handle = open_first(library);
  if (!handle) {
    return pn_fail(PN_NOT_FOUND, "cannot load %s (%s); %s", library->title, dlerror(),
                   library->remedy);
  }
  for (int i = 0; i < library->symbol_count; i++) {
    void *address = dlsym(handle, library->symbols[i]);
    if (!address) {
      return pn_fail(PN_FAILED_PRECONDITION, "%s is too old: it lacks %s; %s", library->title,
                     library->symbols[i], library->remedy);
    }
    memcpy((void **)library->table + i, &address, sizeof address);
  }
  library->handle = handle;
  return NULL;
}

pn_status pn_dylib_open(pn_dylib *library) {
  if (library->handle) return NULL;
  pthread_mutex_lock(&lock);
  pn_status status = library->handle ? NULL : fill_table(library);
  pthread_mutex_unlock(&lock);
  return status;
}

bool pn_dylib_opens(pn_dylib *library) {
  pn_status_destroy(pn_dylib_open(library));
  return library->handle;
}

void pn_dylib_describe(pn_text *out, pn_dylib *library) {
  pn_raise_if(out->arena, pn_dylib_open(library));
  pn_print(out, "%s", pn_dylib_path(library));
}

const char *pn_dylib_path(const pn_dylib *library) {
  Dl_info info;
  void *function = dlsym(library->handle, library->symbols[0]);
  return dladdr(function, &info) ? info.dli_fname : "an unknown file";
}

unsigned long long pn_dylib_stamp(const pn_dylib *library) {
  struct stat file = {0};
  stat(pn_dylib_path(library), &file);
  return pn_hash_mix((uint64_t)file.st_size, (uint64_t)file.st_mtime);
}
