#include "toolchain/nvfatbin.h"

#include "base/dylib.h"
#include "toolchain/toolchain.h"

static struct { PN_FATBIN_SYMBOLS(PN_SYMBOL_FIELD) } api;
static const char *const symbols[] = {PN_FATBIN_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib library =
    PN_DYLIB("nvFatbin", "install the CUDA toolkit or `pip install nvidia-nvfatbin`", &api, symbols,
             "libnvfatbin.so.13", "libnvfatbin.so.12");

void pn_describe_nvfatbin(pn_text *out) { pn_dylib_describe(out, &library); }

typedef struct {
  const pn_code_part *parts;
  int count;
  pn_fatbin handle;
  pn_bytes file;
} writer;

static void check(pn_arena *arena, unsigned result) {
  if (result) pn_raise(arena, PN_INTERNAL, "nvFatbin failed: %s", api.describe(result));
}

static void add(pn_arena *arena, pn_fatbin handle, const pn_code_part *part) {
  const char *chip = pn_format(arena, "%d", part->target.compute_capability);
  const char *name = part->target.architecture;
  unsigned result = pn_is_elf(part->code)
                        ? api.add_cubin(handle, part->code.data, part->code.size, chip, name)
                        : api.add_ptx(handle, part->code.data, part->code.size, chip, name, "");
  if (result)
    pn_raise(arena, PN_INVALID_ARGUMENT, "nvFatbin refuses the code for %s: %s", name,
             api.describe(result));
}

static void write_all(pn_arena *arena, void *context) {
  writer *job = context;
  check(arena, api.create(&job->handle, NULL, 0));
  for (int i = 0; i < job->count; i++) add(arena, job->handle, &job->parts[i]);
  check(arena, api.size(job->handle, &job->file.size));
  void *file = pn_arena_alloc(arena, job->file.size, 1);
  check(arena, api.get(job->handle, file));
  job->file.data = file;
}

pn_bytes pn_write_fatbin(pn_arena *arena, const pn_code_part *parts, int count) {
  pn_raise_if(arena, pn_dylib_open(&library));
  writer job = {.parts = parts, .count = count};
  pn_status status = pn_arena_try(arena, write_all, &job);
  if (job.handle) api.destroy(&job.handle);
  pn_raise_if(arena, status);
  return job.file;
}
