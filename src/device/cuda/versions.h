// Telling a driver that is too old for some machine code from other reasons for refusing it.
#pragma once

#include "base/bytes.h"

// Fails if a later major release of CUDA assembled `cubin` than the driver supports.
// `driver_version` is as the driver gives it, such as 12080.
pn_status pn_cuda_check_release(pn_bytes cubin, int driver_version);
