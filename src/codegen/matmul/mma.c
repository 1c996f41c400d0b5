// Multiplies panels on the matrix units, a fragment of each side at a time.
#include "base/numbers.h"
#include "codegen/fragments.h"
#include "codegen/matmul/tile.h"

enum { MOST_FRAGMENTS = 4, PRODUCTS_PER_TRIP = 32 };

static const pn_square_layout *layout_of(const pn_tile *tile) {
  return pn_square_layout_of(pn_matrix_units_of(tile->emitter->target));
}

static const pn_index *lane_field(const pn_tile *tile, pn_lane_field field, int scale) {
  return pn_lane_digit(tile, field.stride, field.size, scale);
}

static int fragment_depth(const pn_tile *tile) {
  return PN_FRAGMENT_BYTES / pn_dtype_bytes(tile->problem->dtype);
}

static int fragments(const pn_tile *tile, int side) {
  return tile->tiling->wave_rows[side] / PN_FRAGMENT_SIZE;
}

static void pad(const pn_tile *tile, int side, pn_panel *panel) {
  panel->group = 1;
  panel->padding =
      tile->problem->depth_minor[side] ? fragment_depth(tile) / 2 : PN_FRAGMENT_SIZE / 2;
}

static int trip_depth(const pn_tile *tile) {
  int64_t slices =
      pn_clamp(PRODUCTS_PER_TRIP / (2 * fragments(tile, 0) * fragments(tile, 1)), 1, 4);
  return (int)pn_min(tile->tiling->step, slices * fragment_depth(tile));
}

static void load_side(const pn_tile *tile, int side, const pn_index *buffer, const pn_index *depth,
                      pn_reg out[MOST_FRAGMENTS][PN_MOST_FRAGMENT_WORDS]) {
  const pn_panel *panel = &tile->panels[side];
  for (int64_t i = 0; i < fragments(tile, side); i++) {
    const pn_index *row =
        pn_index_affine(tile->emitter->space, tile->wave_row[side], 1, i * PN_FRAGMENT_SIZE);
    pn_fragment fragment = {panel->array, tile->problem->dtype,
                            pn_panel_index(tile, side, buffer, row, depth),
                            panel->length + panel->padding, tile->problem->depth_minor[side]};
    pn_load_fragment(tile->emitter, tile->lane, side, fragment, out[i]);
  }
}

static void multiply(const pn_tile *tile, const pn_index *buffer, const pn_index *depth,
                     pn_reg *sums) {
  pn_index_space *space = tile->emitter->space;
  const pn_square_layout *layout = layout_of(tile);
  for (int d = 0; d < trip_depth(tile); d += fragment_depth(tile)) {
    pn_reg sides[2][MOST_FRAGMENTS][PN_MOST_FRAGMENT_WORDS];
    for (int side = 0; side < 2; side++)
      load_side(tile, side, buffer, pn_index_affine(space, depth, 1, d), sides[side]);
    int64_t across = fragments(tile, 1);
    for (int64_t i = 0; i < fragments(tile, 0) * across; i++) {
      pn_k_multiply_fragments(tile->emitter->k, tile->problem->dtype, sides[0][i / across],
                              sides[1][i % across], &sums[pn_square_sums(layout) * i]);
    }
  }
}

static const pn_index *row_of_sum(const pn_tile *tile, int side, int sum) {
  const pn_square_layout *layout = layout_of(tile);
  int in_band = fragments(tile, 1) * pn_square_sums(layout);
  const pn_index *own =
      side ? lane_field(tile, layout->column, layout->run) : lane_field(tile, layout->row, 1);
  int offset = side ? pn_sum_column(layout, sum % in_band)
                    : sum / in_band * PN_FRAGMENT_SIZE + pn_sum_row(layout, sum) * layout->row.size;
  return pn_index_affine(tile->emitter->space, own, 1, offset);
}

static int adjacent_sums(const pn_tile *tile) { return layout_of(tile)->run; }

const pn_multiplier pn_mma_multiplier = {pad, trip_depth, multiply, row_of_sum, adjacent_sums};
