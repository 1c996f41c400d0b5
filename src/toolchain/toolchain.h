// Turns kernels into code for a target, on all cores and through the kernel cache.
#pragma once

#include "base/text.h"
#include "executable/executable.h"
#include "kernel/kernel.h"

// Prints all about the target's compiler that affects its code. Raises if there is none.
void pn_identify_toolchain(pn_text *out, const pn_target *target);

// Each prints that compiler's version or file, or raises if it is missing.
void pn_describe_nvjitlink(pn_text *out);
void pn_describe_nvrtc(pn_text *out);
void pn_describe_nvfatbin(pn_text *out);
void pn_describe_hiprtc(pn_text *out);

// Adds an entry to `executable->kernels` for each of the distinct `kernels`, in order, and their
// images in `format` to `executable->images`. With a `dump_folder`, writes each one's text there.
pn_status pn_build_kernels(pn_executable *executable, const pn_kernel *const *kernels, int count,
                           pn_code_format format, const char *dump_folder);
