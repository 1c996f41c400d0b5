// OpenCL's loader, and the choice among the devices of the drivers that it finds.
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "device/opencl/opencl.h"

enum { MOST_PLATFORMS = 16, MOST_CARDS = 64, NAME_BYTES = 256 };

#define INSTALL_A_DRIVER \
  "install your GPU's OpenCL driver (Intel's is intel-opencl-icd), or pocl-opencl-icd for the CPU"

pn_cl_api pn_cl;
static const char *const symbols[] = {PN_CL_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib loader =
    PN_DYLIB("OpenCL's loader", "install ocl-icd-libopencl1", &pn_cl, symbols, "libOpenCL.so.1");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pn_cl_card cards[MOST_CARDS];
static int card_count; // Never changes once it is set.

pn_status pn_cl_status(int result, const char *doing) {
  if (!result) return NULL;
  const char *name = "an error";
#define X(error, value) name = result == (value) ? "CL_" #error : name;
  PN_CL_ERRORS(X)
#undef X
  bool exhausted =
      result == PN_CL_MEM_OBJECT_ALLOCATION_FAILURE || result == PN_CL_OUT_OF_HOST_MEMORY;
  return pn_fail(exhausted ? PN_RESOURCE_EXHAUSTED : PN_INTERNAL, "OpenCL gave %s (%d) while %s",
                 name, result, doing);
}

// Numbers of any width will do, since the machine is little-endian.
uint64_t pn_cl_number(void *id, unsigned what) {
  uint64_t number = 0;
  return pn_cl.device_info(id, what, sizeof number, &number, NULL) ? 0 : number;
}

bool pn_cl_has_extension(void *id, const char *name) {
  char all[16 << 10] = "";
  pn_cl.device_info(id, PN_CL_DEVICE_EXTENSIONS, sizeof all - 1, all, NULL);
  for (const char *found = all; (found = strstr(found, name)); found++) {
    if (strchr(" ", found[strlen(name)])) return true;
  }
  return false;
}

void pn_cl_name_device(void *id, char *text, size_t capacity) {
  char name[NAME_BYTES] = "";
  pn_cl.device_info(id, PN_CL_DEVICE_NAME, sizeof name - 1, name, NULL);
  snprintf(text, capacity, "%s", *name ? name : "an OpenCL device");
}

// The loader starts no driver before its first call. These are the places where it looks for them.
bool pn_cl_present(void) {
  glob_t found = {0};
  bool listed = getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES") ||
                glob("/etc/OpenCL/vendors/*.icd", GLOB_NOSORT, NULL, &found) == 0;
  globfree(&found);
  return listed && pn_dylib_opens(&loader);
}

typedef struct {
  void *platform, *id;
  char title[2 * NAME_BYTES + 4]; // Its name and its platform's.
  uint64_t merit;
} candidate;

// Any GPU comes before any other device, and then the larger before the smaller.
static candidate candidate_of(void *platform, void *id) {
  bool is_gpu = pn_cl_number(id, PN_CL_DEVICE_TYPE) & PN_CL_DEVICE_TYPE_GPU;
  candidate it = {
      platform, id,
      .merit = (uint64_t)is_gpu << 32 | pn_cl_number(id, PN_CL_DEVICE_MAX_COMPUTE_UNITS)};
  char name[NAME_BYTES], maker[NAME_BYTES] = "";
  pn_cl_name_device(id, name, sizeof name);
  pn_cl.platform_info(platform, PN_CL_PLATFORM_NAME, sizeof maker - 1, maker, NULL);
  snprintf(it.title, sizeof it.title, "%s (%s)", name, maker);
  return it;
}

// Takes the best device and those just like it, since one program is compiled for them all.
static pn_status find_cards(void) {
  enum { TYPES = PN_CL_DEVICE_TYPE_CPU | PN_CL_DEVICE_TYPE_GPU | PN_CL_DEVICE_TYPE_ACCELERATOR };
  PN_TRY(pn_dylib_open(&loader));
  void *platforms[MOST_PLATFORMS], *ids[MOST_CARDS];
  unsigned platform_count = 0;
  if (pn_cl.platforms(MOST_PLATFORMS, platforms, &platform_count) || !platform_count)
    return pn_fail(PN_NOT_FOUND, "no OpenCL driver is installed; " INSTALL_A_DRIVER);
  const char *wanted = getenv("PINION_OPENCL_DEVICE");
  char passed_over[1024] = "";
  candidate best = {0};
  for (int p = 0; p < pn_min(platform_count, MOST_PLATFORMS); p++) {
    unsigned count = 0;
    if (pn_cl.devices(platforms[p], TYPES, MOST_CARDS, ids, &count)) continue;
    for (int d = 0; d < pn_min(count, MOST_CARDS); d++) {
      candidate it = candidate_of(platforms[p], ids[d]);
      if (wanted && !strcasestr(it.title, wanted)) {
        size_t used = strlen(passed_over);
        snprintf(passed_over + used, sizeof passed_over - used, "%s%s", used ? ", " : "", it.title);
        continue;
      }
      if (!card_count || it.merit > best.merit) {
        best = it;
        card_count = 0;
      }
      if (it.platform == best.platform && strcmp(it.title, best.title) == 0)
        cards[card_count++] = (pn_cl_card){.platform = it.platform, .id = it.id};
    }
  }
  if (card_count) return NULL;
  if (*passed_over) {
    return pn_fail(PN_NOT_FOUND, "PINION_OPENCL_DEVICE is '%s', which is no part of these: %s",
                   wanted, passed_over);
  }
  return pn_fail(PN_NOT_FOUND,
                 "no OpenCL driver finds a device; check that you may open /dev/dri/renderD*, "
                 "or " INSTALL_A_DRIVER);
}

pn_status pn_cl_count(int *out) {
  pthread_mutex_lock(&lock);
  pn_status status = card_count ? NULL : find_cards();
  *out = card_count;
  pthread_mutex_unlock(&lock);
  return status;
}

pn_status pn_cl_name_driver(char *text, size_t capacity) {
  int count = 0;
  char version[NAME_BYTES] = "";
  PN_TRY(pn_cl_count(&count));
  pn_cl.platform_info(cards->platform, PN_CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
  char *details = strstr(version, "  "); // PoCL goes on with how it was built.
  if (details) *details = '\0';
  snprintf(text, capacity, "%s", version);
  return NULL;
}

static pn_cl_intel_api bind_intel(const pn_cl_card *card) {
  pn_cl_intel_api api = {0};
  if (!pn_cl_has_extension(card->id, "cl_intel_unified_shared_memory")) return api;
  bool whole = true;
#define X(field, symbol, result, parameters) \
  whole &= (api.field = pn_cl.extension(card->platform, symbol)) != NULL;
  PN_CL_INTEL_SYMBOLS(X)
#undef X
  return whole ? api : (pn_cl_intel_api){0};
}

pn_status pn_cl_acquire_card(int ordinal, pn_cl_card **out) {
  int count = 0, result = 0;
  PN_TRY(pn_cl_count(&count));
  if (ordinal < 0 || ordinal >= count)
    return pn_fail(PN_INVALID_ARGUMENT, "there is no OpenCL device %d", ordinal);
  pn_cl_card *card = &cards[ordinal];
  pthread_mutex_lock(&lock);
  if (!card->users) {
    const intptr_t properties[] = {PN_CL_CONTEXT_PLATFORM, (intptr_t)card->platform, 0};
    card->context = pn_cl.context_create(properties, 1, &card->id, NULL, NULL, &result);
    card->intel = bind_intel(card);
  }
  card->users += !result;
  pthread_mutex_unlock(&lock);
  *out = result ? NULL : card;
  return pn_cl_status(result, "creating a context");
}

void pn_cl_release_card(pn_cl_card *card) {
  pthread_mutex_lock(&lock);
  if (card && !--card->users) pn_cl.context_release(card->context);
  pthread_mutex_unlock(&lock);
}
