// Users' CUDA C++ to a cubin, by NVRTC.
#include "base/numbers.h"
#include "toolchain/rtc.h"
#include "toolchain/toolchain.h"

static pn_rtc api;
static const char *const symbols[] = {PN_NVRTC_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib library = PN_DYLIB(
    "NVRTC", "install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, or load PTX instead",
    &api, symbols, "libnvrtc.so.13", "libnvrtc.so.12");

// As on every platform, the source says where a multiply-add is fused.
static const char no_contraction[] = "-fmad=false";

void pn_describe_nvrtc(pn_text *out) {
  pn_raise_if(out->arena, pn_dylib_open(&library));
  int major = 0, minor = 0;
  api.version(&major, &minor);
  pn_print(out, "%d.%d, %s", major, minor, pn_dylib_path(&library));
}

static void identify(pn_text *out, const pn_target *target) {
  pn_raise_if(out->arena, pn_dylib_open(&library));
  int major = 0, minor = 0;
  api.version(&major, &minor);
  pn_print(out, "NVRTC %d.%d %llx %s %s\n", major, minor, pn_dylib_stamp(&library),
           pn_arch_option(out->arena, target), no_contraction);
}

static pn_bytes compile(const pn_text *source, const pn_target *target) {
  const char *options[] = {pn_arch_option(source->arena, target), no_contraction};
  return pn_rtc_compile(&library, source, target, options, PN_COUNT_OF(options));
}

const pn_compiler pn_cuda_c_compiler = {.identify = identify, .compile = compile};
