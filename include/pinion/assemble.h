// Preparing your own code for GPUs, without having one: assembling and linking PTX, and packing the
// code for several chips into one file.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pinion/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const char *chip;           // A built-in profile such as "h100", or the path of one.
  const char *const *sources; // Texts, ending with NULL. One may call another's functions.
  const char *const *flags;   // For nvJitLink, such as "-maxrregcount=64", ending with NULL.
  bool refuse_spills;         // Fails with PN_CANCELLED if registers spill to memory.
} pn_assembly_request;

typedef struct {
  void *cubin; // The caller frees it with `free`.
  size_t size;
  int64_t spill_store_bytes, spill_load_bytes; // For one thread, summed over all functions.
  bool cached;                                 // It came from the kernel cache.
} pn_assembly;

// Thread-safe. A chip that the installed nvJitLink lacks is PN_UNIMPLEMENTED, and a bad flag or
// source is PN_INVALID_ARGUMENT with the tool's own message. `flags` may be NULL.
PN_API pn_status pn_assemble(const pn_assembly_request *request, pn_assembly *out);

typedef struct {
  const char *chip; // As for pn_assemble.
  const void *code; // A cubin or PTX for an NVIDIA chip, or a code object for an AMD one.
  size_t size;
} pn_chip_code;

typedef struct {
  void *code; // The caller frees it with `free`.
  size_t size;
} pn_packed_code;

// Makes a fatbin of parts for NVIDIA's chips, or an offload bundle of parts for AMD's. Given that,
// pn_kernel_library_load picks the part for its device. A fatbin's PTX also serves later chips.
PN_API pn_status pn_pack_code(const pn_chip_code *parts, int count, pn_packed_code *out);

#ifdef __cplusplus
}
#endif
