// A kernel may start while those before it are still running. It must then wait for them before it
// touches what they write, but it can load settled buffers, such as weights, in the meantime.
#pragma once

#include "kernel/listing.h"

enum { PN_WAIT_HERE = 0 };

typedef PN_LIST(pn_reg) pn_instruction_order;

// The kernel's instructions, reordered for that, with PN_WAIT_HERE among them. Every thread passes
// a wait, so that when this kernel has finished, so have all before it.
pn_instruction_order pn_order_for_head_start(pn_arena *arena, const pn_kernel *kernel);
