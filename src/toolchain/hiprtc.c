// HIP C++ to a code object for an AMD GPU, by hiprtc. It needs no driver.
#include "toolchain/hiprtc.h"

#include <stdlib.h>
#include <string.h>

#include "base/dylib.h"
#include "base/numbers.h"
#include "kernel/print.h"
#include "toolchain/rtc.h"
#include "toolchain/toolchain.h"

static pn_rtc hiprtc;
static const char *const hiprtc_symbols[] = {PN_HIPRTC_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib hiprtc_library =
    PN_ROCM_DYLIB("hiprtc", &hiprtc, hiprtc_symbols, "libhiprtc.so.7", "libhiprtc.so.6");

static struct { PN_COMGR_SYMBOLS(PN_SYMBOL_FIELD) } comgr;
static const char *const comgr_symbols[] = {PN_COMGR_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib comgr_library = PN_ROCM_DYLIB("ROCm's compiler", &comgr, comgr_symbols,
                                              "libamd_comgr.so.3", "libamd_comgr.so.2");

// Unrolling loops is the emitters' decision.
static const char *const options[] = {"-O3",
                                      "-ffp-contract=off",
                                      "--hiprtc-no-builtin-header",
                                      "-fwrapv",
                                      "-fno-strict-aliasing",
                                      "-fno-strict-float-cast-overflow",
                                      "-fno-unroll-loops",
                                      "-w"};

static void open_libraries(pn_arena *arena) {
  pn_raise_if(arena, pn_dylib_open(&hiprtc_library));
  pn_raise_if(arena, pn_dylib_open(&comgr_library));
}

void pn_describe_hiprtc(pn_text *out) {
  open_libraries(out->arena);
  pn_print(out, "with %s", pn_dylib_path(&comgr_library));
}

// hiprtc crashes on a chip that its compiler does not know.
static bool is_known(const char *architecture) {
  size_t count = 0;
  comgr.isa_count(&count);
  for (size_t i = 0; i < count; i++) {
    const char *name = NULL, *dash = comgr.isa_name(i, &name) ? NULL : strstr(name, "--");
    if (dash && strcmp(dash + 2, architecture) == 0) return true;
  }
  return false;
}

// hiprtc reports the same version in every release, so the compiler's file stands for that.
static void identify(pn_text *out, const pn_target *target) {
  open_libraries(out->arena);
  if (!is_known(target->architecture)) {
    pn_raise(out->arena, PN_FAILED_PRECONDITION,
             "this release of ROCm cannot compile for %s; install a later one",
             target->architecture);
  }
  pn_print(out, "hiprtc %llx %s wave %d", pn_dylib_stamp(&comgr_library), target->architecture,
           target->wave_size);
  static const char *const variables[] = {"HIPRTC_COMPILE_OPTIONS_APPEND",
                                          "AMD_COMGR_DRIVER_OPTIONS_APPEND"};
  for (int i = 0; i < PN_COUNT_OF(variables); i++) {
    const char *more = getenv(variables[i]);
    if (more) pn_print(out, " %s=%s", variables[i], more);
  }
  for (int i = 0; i < PN_COUNT_OF(options); i++) pn_print(out, " %s", options[i]);
  pn_print(out, "\n");
}

// Users' source has HIP's header, and no more of the options than the first two.
static pn_bytes compile_with(const pn_text *source, const pn_target *target, int option_count) {
  const char *all[2 + PN_COUNT_OF(options)] = {
      pn_format(source->arena, "--offload-arch=%s", target->architecture),
      target->wave_size == 64 ? "-mwavefrontsize64" : "-mno-wavefrontsize64"};
  memcpy(&all[2], options, sizeof options);
  return pn_rtc_compile(&hiprtc_library, source, target, all, 2 + option_count);
}

static pn_bytes compile(const pn_text *source, const pn_target *target) {
  return compile_with(source, target, PN_COUNT_OF(options));
}

static pn_bytes compile_users_source(const pn_text *source, const pn_target *target) {
  return compile_with(source, target, 2);
}

const pn_compiler pn_hip_c_compiler = {.identify = identify, .compile = compile_users_source};

const pn_compiler pn_hip_compiler = {
    .extension = "hip",
    .most_kernels = 16,
    .print_prelude = pn_print_hip_prelude,
    .print_kernel = pn_print_hip,
    .identify = identify,
    .compile = compile,
};
