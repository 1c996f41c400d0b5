// Converting the 16-bit floats, which the host's routines compute in F32.
#pragma once

#include "base/dtype.h"

// Copy `count` adjacent elements between `dtype`, which is F16, BF16 or F32, and F32.
void pn_widen(float *to, const void *from, pn_dtype dtype, int64_t count);
void pn_narrow(void *to, const float *from, pn_dtype dtype, int64_t count);
