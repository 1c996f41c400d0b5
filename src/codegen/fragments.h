// Operands for the matrix units, from shared memory. target/units.h says how a wave holds them.
#pragma once

#include "codegen/emitter.h"

// 16 rows by 32 bytes of depth, out of a matrix that lies in lines.
typedef struct {
  pn_kernel_array array;
  pn_dtype dtype;
  const pn_index *corner; // Of its first item.
  int64_t pitch;          // Items from one line to the next.
  bool depth_minor;       // The lines are its rows.
} pn_fragment;

// A thread's part of a fragment for side 0 or 1 of pn_k_multiply_fragments.
void pn_load_fragment(pn_emitter *emitter, const pn_index *lane, int side, pn_fragment fragment,
                      pn_reg *out);

// The same, from the address of each of the thread's items.
void pn_gather_fragment(pn_kernel_builder *k, pn_dtype dtype, const pn_address *items, pn_reg *out);

// What matrix units will read as the TF32 nearest to x, or x itself for those that read all of it.
pn_reg pn_round_to_tf32(pn_kernel_builder *k, pn_reg x);
