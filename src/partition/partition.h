// Turning a program on whole arrays into the one program that each device runs on its parts.
//
// 1. The meshes' axes are cut into digits, in which a spread says how an array lies: spread.h.
// 2. Each op is described by its factors, as an einsum is by its letters: factors.h.
// 3. Propagation gives each array a home, the spread that it should have: propagate.h.
// 4. Each op is divided: its factors take splits, and it is built on its operands' parts: frame.h.
// 5. A part that is wanted in another spread is moved by collectives: reshard.h.
#pragma once

#include "ir/ir.h"

// `module` has annotations. The one returned has none, and no sharding or manual node. Its
// parameters and results are a device's parts, which its shardings describe.
const pn_module *pn_partition(pn_arena *arena, const pn_module *module);
