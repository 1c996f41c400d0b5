// Chains: Fourier transforms along one dimension, and the elementwise tasks between them, that run
// as one kernel.
//
// A thread keeps the same few points of one line through every stage. So a stage may read what an
// earlier one wrote, but only at its own position, and finds that in a register.
#pragma once

#include "plan/task.h"

// What only chains touch is stored in row-major square tiles of its last two dimensions, so that
// a few rows and a few columns alike fill whole cache lines.
enum { PN_CHAIN_TILE = 4 };

typedef struct pn_chain {
  pn_tasks stages;     // Each writes one tensor.
  pn_tensors exported; // Those that something outside the chain needs.
  pn_tensors tiled;    // Those that it touches in memory, and that are laid out in tiles.
  pn_ints across;      // The stages' dimensions, with 1 along the lines.
  pn_dtype dtype;      // C64 or C128.
  int along;
  int length; // Of the complex transforms. A real signal is twice as long, and its spectrum 1 more.
  int points; // Of those, in each thread.
  int block_lines;
  bool interleaved; // Neighbouring threads belong to different lines.
} pn_chain;

// The value whose elements a stage evaluates: a transform's operand, or a map's result.
static inline const pn_value *pn_stage_input(const pn_task *stage) {
  return stage->value ? stage->value : stage->node->operands.at[0];
}

static inline int pn_transform_count(const pn_chain *chain) {
  int count = 0;
  PN_EACH (stage, chain->stages) count += !(*stage)->value;
  return count;
}
