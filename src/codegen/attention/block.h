// One block's rows of an attention node: what fetching, computing and storing share.
//
// A wave holds a matrix as the matrix units leave it: in squares, which run along the columns
// first. A thread's points are its sums of each square in turn.
#pragma once

#include "codegen/emitter.h"
#include "plan/attention.h"

enum { PN_MOST_THREAD_ROWS = 4 };

// Lines of a matrix in shared memory. They spread over the banks by lying a chunk further apart
// than they are long, or for teams, in squares. One for the columns holds two tiles.
typedef struct {
  const pn_value *matrix;
  pn_kernel_array array;
  pn_dtype dtype;
  int width, pitch, lines;
  bool repeats; // An earlier panel is the same one.
} pn_attention_panel;

typedef enum {
  PN_SIDE_OF_ROWS,    // Computed once.
  PN_SIDE_OF_COLUMNS, // Comes through shared memory with each tile.
  PN_SIDE_OF_POINTS,  // Computed where it is used.
} pn_side_kind;

typedef struct {
  const pn_value *value;
  pn_side_kind kind;
  pn_kernel_array array;
} pn_side;

typedef struct {
  pn_emitter *emitter;
  const pn_task *task;
  const pn_attention *how;
  const pn_attention_tiling *tiling;
  const pn_square_layout *layout;
  int threads, thread_rows, batch_rank;
  int64_t rows, columns, tiles;
  bool takes_one_tile;
  const pn_index *thread, *lane, *row_block, *split;
  const pn_index *wave_row; // Within the block.
  pn_position batch;

  pn_attention_panel panels[2 * PN_MOST_PRODUCTS + PN_MOST_MIXES]; // By operand.
  PN_LIST(pn_side) sides;
  pn_reg *kept_rows[PN_MOST_PRODUCTS]; // Fragments of the row factors, if the tiling keeps them.

  pn_variable *mixes[PN_MOST_MIXES];
  pn_variable sums[PN_MOST_ROW_SUMS][PN_MOST_THREAD_ROWS];          // Of the thread's own columns.
  pn_element_variable folds[PN_MOST_THREAD_ROWS][PN_MOST_ROW_SUMS]; // Likewise.
  int fold_count;
  pn_variable maxima[PN_MOST_THREAD_ROWS];
} pn_attention_block;

// A tile of columns, and the half of the panels that it is in.
typedef struct {
  const pn_index *number, *buffer;
} pn_column_tile;

static inline const pn_attention_panel *pn_mix_panel(const pn_attention_block *block, int mix) {
  return &block->panels[2 * block->how->products + mix];
}

// How many points a thread has in a matrix of so many columns, and where each one lies.
static inline int pn_point_count(const pn_attention_block *block, int64_t columns) {
  return block->thread_rows * (int)columns / block->layout->column.size;
}
static inline int pn_band_points(const pn_attention_block *block, int64_t columns) { // In 16 rows.
  return (int)columns / PN_FRAGMENT_SIZE * pn_square_sums(block->layout);
}
static inline int pn_point_row(const pn_attention_block *block, int point, int64_t columns) {
  return point / pn_band_points(block, columns) * pn_square_rows(block->layout) +
         pn_sum_row(block->layout, point);
}
// From the thread's first.
static inline int pn_point_column(const pn_attention_block *block, int point, int64_t columns) {
  return pn_sum_column(block->layout, point % pn_band_points(block, columns));
}

// digit * scale + rest, for the lane's digit lane / stride % size.
static inline const pn_index *pn_plus_lane_digit(const pn_attention_block *block, int stride,
                                                 int size, int scale, const pn_index *rest) {
  pn_index_space *space = block->emitter->space;
  return pn_index_scale_add(space, pn_index_digit(space, block->lane, stride, size), scale, rest);
}

// The thread's first row or first column in a square, plus `rest`.
static inline const pn_index *pn_plus_own_row(const pn_attention_block *block,
                                              const pn_index *rest) {
  return pn_plus_lane_digit(block, block->layout->row.stride, block->layout->row.size, 1, rest);
}
static inline const pn_index *pn_plus_own_column(const pn_attention_block *block,
                                                 const pn_index *rest) {
  pn_lane_field column = block->layout->column;
  return pn_plus_lane_digit(block, column.stride, column.size, block->layout->run, rest);
}

// fetch.c

const pn_index *pn_thread_row(const pn_attention_block *block, int row); // Perhaps past the end.

// An operand's element in this block's batch. It takes the last for one that is past the end.
pn_element pn_operand_element(const pn_attention_block *block, const pn_value *operand,
                              const pn_index *row, const pn_index *column);

void pn_lay_out_operands(pn_attention_block *block);
pn_address pn_line_address(const pn_attention_block *block, const pn_attention_panel *panel,
                           const pn_index *line, const pn_index *along);
void pn_fetch_rows(const pn_attention_block *block);

// The first starts a tile's copies, where `wanted` holds, and the loads of its sides. The second
// puts those in shared memory.
void pn_fetch_tile(const pn_attention_block *block, pn_column_tile tile, pn_reg wanted);
void pn_stage_sides(const pn_attention_block *block, pn_column_tile tile);

// products.c

void pn_keep_rows(pn_attention_block *block);

// Both take one step of columns, from a line of the panels. The second returns the mix's new sums.
pn_reg *pn_multiply_factors_at(const pn_attention_block *block, int product, const pn_index *line);
pn_reg *pn_mix_weights(const pn_attention_block *block, int mix, const pn_index *line,
                       const pn_reg *weights);

// step.c

// `masks` is false for a tile that is whole and that the mask keeps. `lowest_shift` stands in for a
// maximum of minus infinity.
void pn_compute_tile(const pn_attention_block *block, pn_column_tile tile, bool masks,
                     pn_reg lowest_shift);

// A result of the region that depends on no argument, once the mask is false.
pn_element pn_constant_result(const pn_attention_block *block, int result);

// totals.c

void pn_declare_totals(pn_attention_block *block);
void pn_clear_totals(const pn_attention_block *block); // All but the maxima.
pn_reg pn_fold_row(const pn_attention_block *block, pn_kernel_op op, pn_reg x); // Over its lanes.
pn_element pn_fold_init(const pn_attention_block *block, int fold);
void pn_fold_into(const pn_attention_block *block, int row, const pn_element *values);
void pn_store_totals(const pn_attention_block *block);
