// PTX to machine code, by nvJitLink. It needs no driver, and unlike the driver it scales on
// threads.
#include "toolchain/nvjitlink.h"

#include <string.h>

#include "base/dylib.h"
#include "base/numbers.h"
#include "kernel/print.h"
#include "toolchain/compiler.h"
#include "toolchain/toolchain.h"

static struct { PN_JIT_LINK_SYMBOLS(PN_SYMBOL_FIELD) } api;
static const char *const symbols[] = {PN_JIT_LINK_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib library = PN_DYLIB("nvJitLink", PN_CUDA_REMEDY("12.8"), &api, symbols,
                                   "libnvJitLink.so.13", "libnvJitLink.so.12");

// Its own cache would start the driver, and only repeats Pinion's.
static const char no_cache[] = "-no-cache";

// As in 1208 for 12.8. Opens the library.
static unsigned release(pn_arena *arena) {
  pn_raise_if(arena, pn_dylib_open(&library));
  unsigned major = 0, minor = 0;
  api.version(&major, &minor);
  return 100 * major + minor;
}

// The first release that knows a chip, if it came after 12.0.
static unsigned release_for(int capability) {
  if (capability == 88 || capability == 110) return 1300;
  if (capability == 103 || capability == 121) return 1209;
  return capability >= 100 ? 1208 : 0;
}

void pn_describe_nvjitlink(pn_text *out) {
  unsigned present = release(out->arena);
  pn_print(out, "%u.%u, %s", present / 100, present % 100, pn_dylib_path(&library));
}

static void identify(pn_text *out, const pn_target *target) {
  unsigned present = release(out->arena), needed = release_for(target->compute_capability);
  if (present < needed) {
    pn_raise(out->arena, PN_UNIMPLEMENTED,
             "nvJitLink %u.%u is too old for sm_%d; install version %u.%u or later", present / 100,
             present % 100, target->compute_capability, needed / 100, needed % 100);
  }
  pn_print(out, "nvJitLink %u.%u %llx %s %s\n", present / 100, present % 100,
           pn_dylib_stamp(&library), pn_arch_option(out->arena, target), no_cache);
}

typedef struct {
  pn_link_job *job;
  pn_jit_link handle;
} linker;

static const char *read_log(pn_arena *arena, pn_jit_link handle,
                            unsigned (*measure)(pn_jit_link, size_t *),
                            unsigned (*read)(pn_jit_link, char *)) {
  size_t size = 0;
  if (handle) measure(handle, &size);
  char *log = PN_NEW_ARRAY(arena, char, size + 1);
  if (size) read(handle, log);
  return log;
}

static void check(pn_arena *arena, const linker *self, unsigned result) {
  if (!result) return;
  int capability = self->job->target->compute_capability;
  bool unknown = result == PN_JIT_LINK_ERROR_UNRECOGNIZED_ARCH;
  if (unknown || result == PN_JIT_LINK_ERROR_UNSUPPORTED_ARCH) {
    unsigned present = release(arena);
    pn_raise(arena, PN_UNIMPLEMENTED, "nvJitLink %u.%u %s sm_%d; install %s version", present / 100,
             present % 100, unknown ? "does not know" : "no longer supports", capability,
             unknown ? "a later" : "an earlier");
  }
  pn_raise(arena, self->job->blame,
           "nvJitLink cannot assemble a kernel for sm_%d (error %u): %.2000s", capability, result,
           read_log(arena, self->handle, api.log_size, api.log));
}

static void run_linker(pn_arena *arena, void *context) {
  linker *self = context;
  pn_link_job *job = self->job;
  PN_LIST(const char *) options = {0};
  PN_PUSH(arena, &options, pn_arch_option(arena, job->target));
  PN_PUSH(arena, &options, no_cache);
  PN_EACH (flag, job->flags) PN_PUSH(arena, &options, *flag);
  check(arena, self, api.create(&self->handle, (uint32_t)options.count, options.at));
  for (int i = 0; i < job->sources.count; i++) {
    const char *source = job->sources.at[i];
    check(arena, self,
          api.add(self->handle, PN_JIT_LINK_INPUT_PTX, source, strlen(source) + 1,
                  pn_format(arena, "source %d", i)));
  }
  check(arena, self, api.complete(self->handle));
  check(arena, self, api.cubin_size(self->handle, &job->cubin.size));
  void *cubin = pn_arena_alloc(arena, job->cubin.size, 1);
  check(arena, self, api.cubin(self->handle, cubin));
  job->cubin.data = cubin;
  job->log = read_log(arena, self->handle, api.info_size, api.info);
}

void pn_link_ptx(pn_arena *arena, pn_link_job *job) {
  pn_raise_if(arena, pn_dylib_open(&library));
  linker self = {.job = job};
  pn_status status = pn_arena_try(arena, run_linker, &self);
  if (self.handle) api.destroy(&self.handle);
  pn_raise_if(arena, status);
}

static pn_bytes compile(const pn_text *source, const pn_target *target) {
  pn_link_job job = {.target = target, .blame = PN_INTERNAL};
  PN_PUSH(source->arena, &job.sources, source->data);
  pn_link_ptx(source->arena, &job);
  return job.cubin;
}

const pn_compiler pn_ptx_compiler = {
    .extension = "ptx",
    .most_kernels = 8,
    .print_prelude = pn_print_ptx_prelude,
    .print_kernel = pn_print_ptx,
    .identify = identify,
    .compile = compile,
};
