// What the parts of the kernel builder share.
#pragma once

#include "base/hash.h"
#include "kernel/listing.h"

struct pn_kernel_builder {
  pn_listing listing;
  const pn_target *target;
  int block_threads, resident_blocks, parameter_count;
  bool fills_chip;

  pn_map numbered; // From a pure instruction to the latest register that holds it.
  pn_map tables;   // From contents to their table.
  // Until the kernel is finished, the `place` of a table is its index here, and that of a variable
  // is its latest get or set.
  PN_LIST(const void *) table_contents;
  pn_reg straight_since; // The latest instruction at which control splits or joins.

  // Where waves are imitated.
  pn_kernel_array exchanges[2];
  int exchange_count;
  pn_reg exchanged_at;
};

// A copy, since emitting moves the instructions. An unknown register reads as none.
static inline pn_instruction pn_k_definition(const pn_kernel_builder *k, pn_reg x) {
  return k->listing.code.at[x < (pn_reg)k->listing.code.count ? x : 0];
}

// Checks the instruction and adds it, or finds an equal one. Its further results follow it.
pn_reg pn_k_emit(pn_kernel_builder *k, pn_instruction instruction);

// The same for arithmetic, which is simplified first.
pn_reg pn_k_compute(pn_kernel_builder *k, pn_instruction instruction);

// PN_K_DIV or PN_K_REM of integers, or none where a division is best left as it is.
pn_reg pn_k_divide_by_constant(pn_kernel_builder *k, pn_kernel_op op, pn_reg x, uint64_t bits);

pn_reg pn_k_group(pn_kernel_builder *k, const pn_reg *items, int count);

// Compute capability 80 brought asynchronous copies and BF16.
static inline bool pn_k_has_ampere(const pn_kernel_builder *k) {
  return k->target->compute_capability >= 80;
}

// And 90 brought atomic sums of vectors.
static inline bool pn_k_has_hopper(const pn_kernel_builder *k) {
  return k->target->compute_capability >= 90;
}
