// The files that hold a GPU's code: ELF, and the vendors' containers of code for several chips.
#pragma once

#include "base/bytes.h"
#include "target/target.h"

typedef struct {
  pn_target target;
  pn_bytes code;
} pn_code_part;

bool pn_is_elf(pn_bytes code);

// Drivers take no size, so they would read past the end of a file that was cut short.
bool pn_is_whole_code(pn_bytes code);
