// Multiplies panels by fused multiply-adds. A wave's lanes form a grid, and each holds the
// sums of a few runs of adjacent rows with a few runs of adjacent columns.
#include "base/numbers.h"
#include "codegen/matmul/tile.h"

enum { MOST_ROWS = 8, MOST_DEPTH = 8, TERMS_PER_TRIP = 256 };

static int lanes(const pn_tile *tile, int side) {
  return pn_fma_lanes(tile->emitter->target, side);
}

static int vector_elements(const pn_tile *tile) {
  return tile->emitter->target->vector_bytes / pn_dtype_bytes(tile->problem->dtype);
}

static int thread_rows(const pn_tile *tile, int side) {
  return tile->tiling->wave_rows[side] / lanes(tile, side);
}

static int run_length(const pn_tile *tile, int side) {
  return (int)pn_min(thread_rows(tile, side), vector_elements(tile));
}

// Within every four lanes, pairs share their rows and pairs their columns, which halves the passes
// that a vector takes through shared memory.
static const pn_index *thread_row(const pn_tile *tile, int side, int i) {
  int run = run_length(tile, side);
  return pn_tile_sum(tile, pn_lane_digit(tile, side ? 1 : 2, 2, run),
                     pn_lane_digit(tile, side ? 4 : 16, lanes(tile, side) / 2, 2 * run),
                     i / run * run * lanes(tile, side) + i % run);
}

static void pad(const pn_tile *tile, int side, pn_panel *panel) {
  panel->group = run_length(tile, side);
  panel->padding = tile->problem->depth_minor[side] ? vector_elements(tile) : 0;
}

static int trip_depth(const pn_tile *tile) {
  int sums = thread_rows(tile, 0) * thread_rows(tile, 1);
  return (int)pn_clamp(TERMS_PER_TRIP / sums, vector_elements(tile), MOST_DEPTH);
}

static void load_side(const pn_tile *tile, int side, const pn_index *buffer, const pn_index *depth,
                      pn_reg out[MOST_DEPTH][MOST_ROWS]) {
  bool depth_minor = tile->problem->depth_minor[side];
  int width = depth_minor ? vector_elements(tile) : run_length(tile, side);
  for (int d = 0; d < trip_depth(tile); d += depth_minor ? width : 1) {
    for (int i = 0; i < thread_rows(tile, side); i += depth_minor ? 1 : width) {
      const pn_index *row = pn_tile_sum(tile, tile->wave_row[side], thread_row(tile, side, i), 0);
      const pn_index *first = pn_panel_index(tile, side, buffer, row,
                                             pn_index_affine(tile->emitter->space, depth, 1, d));
      pn_address from =
          pn_element_address(tile->emitter, tile->panels[side].array, tile->problem->dtype, first);
      pn_reg items[4];
      pn_k_load(tile->emitter->k, from, tile->problem->dtype, width, items);
      for (int j = 0; j < width; j++) *(depth_minor ? &out[d + j][i] : &out[d][i + j]) = items[j];
    }
  }
}

static void multiply(const pn_tile *tile, const pn_index *buffer, const pn_index *depth,
                     pn_reg *sums) {
  pn_reg sides[2][MOST_DEPTH][MOST_ROWS];
  for (int side = 0; side < 2; side++) load_side(tile, side, buffer, depth, sides[side]);
  int columns = thread_rows(tile, 1);
  for (int d = 0; d < trip_depth(tile); d++) {
    for (int i = 0; i < thread_rows(tile, 0) * columns; i++) {
      sums[i] =
          pn_k_fma(tile->emitter->k, sides[0][d][i / columns], sides[1][d][i % columns], sums[i]);
    }
  }
}

static const pn_index *row_of_sum(const pn_tile *tile, int side, int sum) {
  int columns = thread_rows(tile, 1);
  return thread_row(tile, side, side ? sum % columns : sum / columns);
}

static int adjacent_sums(const pn_tile *tile) { return run_length(tile, 1); }

const pn_multiplier pn_fma_multiplier = {pad, trip_depth, multiply, row_of_sum, adjacent_sums};
