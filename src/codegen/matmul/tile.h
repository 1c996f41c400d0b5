// One block's part of a tiled product: what fetching, multiplying and storing share.
#pragma once

#include "codegen/emitter.h"
#include "plan/matmul.h"

enum { PN_MOST_SUMS = 128 };

// One step of one side in shared memory. It lies the way it does in the operand, in lines of
// `length` elements, with `padding` more after every `group` lines to spread it over the banks.
typedef struct {
  pn_kernel_array array;
  int length, group, padding;
  int64_t elements; // Of one buffer.
} pn_panel;

typedef struct {
  pn_emitter *emitter;
  const pn_task *task;
  const pn_matmul_problem *problem;
  const pn_tiling *tiling;
  int threads;
  const pn_index *thread, *lane;
  const pn_index *batch, *first_row[2]; // Of the block, in the result.
  const pn_index *wave_row[2];          // Within the block.
  pn_panel panels[2];
} pn_tile;

// A way for a wave to multiply. Each thread holds an equal share of the wave's sums.
typedef struct {
  void (*pad)(const pn_tile *tile, int side, pn_panel *panel);
  int (*depth)(const pn_tile *tile); // What one call of `multiply` covers.
  void (*multiply)(const pn_tile *tile, const pn_index *buffer, const pn_index *depth,
                   pn_reg *sums);
  const pn_index *(*row_of_sum)(const pn_tile *tile, int side, int sum); // Within the wave.
  int (*adjacent_sums)(const pn_tile *tile);
} pn_multiplier;

extern const pn_multiplier pn_fma_multiplier, pn_mma_multiplier;

void pn_lay_out_panel(pn_tile *tile, int side, const pn_multiplier *multiplier, int buffers);
const pn_index *pn_panel_index(const pn_tile *tile, int side, const pn_index *buffer,
                               const pn_index *row, const pn_index *depth);

// The first starts a step's loads. The second computes its elements and puts them in a buffer.
void pn_fetch_step(const pn_tile *tile, int side, const pn_index *step);
void pn_stage_step(const pn_tile *tile, int side, const pn_index *step, const pn_index *buffer);

// One element of a side as its panel holds it. `row` is kept inside; past the depth it is zero.
pn_element pn_panel_element(const pn_tile *tile, int side, const pn_index *row,
                            const pn_index *depth);

static inline const pn_index *pn_tile_sum(const pn_tile *tile, const pn_index *a, const pn_index *b,
                                          int64_t offset) {
  pn_index_space *space = tile->emitter->space;
  return pn_index_affine(space, pn_index_scale_add(space, a, 1, b), 1, offset);
}

// The lane's digit lane / stride % size, times `scale`.
static inline const pn_index *pn_lane_digit(const pn_tile *tile, int stride, int size, int scale) {
  pn_index_space *space = tile->emitter->space;
  return pn_index_affine(space, pn_index_digit(space, tile->lane, stride, size), scale, 0);
}
