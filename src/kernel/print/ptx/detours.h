// Spellings that keep NVIDIA's assembler from integer instructions that it gets wrong.
#pragma once

#include "kernel/instruction.h"

// The pattern to print in place of the usual one, or NULL.
const char *pn_ptx_detour(const pn_instruction *code, const pn_instruction *instruction,
                          int capability);
