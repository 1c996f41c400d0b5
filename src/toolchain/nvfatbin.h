// nvFatbin, which writes NVIDIA's fatbins, and the part of its ABI that Pinion uses.
#pragma once

#include "toolchain/containers.h"

// Each part is a cubin or PTX. Raises its errors; the result belongs to `arena`.
pn_bytes pn_write_fatbin(pn_arena *arena, const pn_code_part *parts, int count);

typedef struct nvFatbin *pn_fatbin;

// Those that return a number give zero for success.
#define PN_FATBIN_SYMBOLS(X)                                                                  \
  X(create, "nvFatbinCreate", unsigned, (pn_fatbin *, const char **options, size_t))          \
  X(destroy, "nvFatbinDestroy", unsigned, (pn_fatbin *))                                      \
  X(add_cubin, "nvFatbinAddCubin", unsigned,                                                  \
    (pn_fatbin, const void *, size_t, const char *arch, const char *name))                    \
  X(add_ptx, "nvFatbinAddPTX", unsigned,                                                      \
    (pn_fatbin, const char *, size_t, const char *arch, const char *name, const char *flags)) \
  X(size, "nvFatbinSize", unsigned, (pn_fatbin, size_t *))                                    \
  X(get, "nvFatbinGet", unsigned, (pn_fatbin, void *))                                        \
  X(describe, "nvFatbinGetErrorString", const char *, (unsigned))
