// The two kinds of product, on the matrix units. A fragment spans 16 lines of a panel and two
// chunks, and has room for four registers.
#include "codegen/attention/block.h"
#include "codegen/fragments.h"

static int fragment_depth(pn_dtype dtype) { return PN_FRAGMENT_BYTES / pn_dtype_bytes(dtype); }
static int row_fragments(const pn_attention_block *block) {
  return (int)block->tiling->wave_rows / PN_FRAGMENT_SIZE;
}

// A thread's share of so many columns of 16 rows.
static int64_t points_before(const pn_attention_block *block, int64_t column) {
  return column * pn_square_sums(block->layout) / PN_FRAGMENT_SIZE;
}

typedef enum { ROW_FACTOR, COLUMN_FACTOR, MIXED } operand_role;

static void load_fragment(const pn_attention_block *block, const pn_attention_panel *panel,
                          const pn_index *line, int along, operand_role role, pn_reg out[4]) {
  pn_fragment fragment = {panel->array, panel->dtype,
                          pn_index_affine(block->emitter->space, line, panel->pitch, along),
                          panel->pitch, .depth_minor = role != MIXED};
  pn_load_fragment(block->emitter, block->lane, role != ROW_FACTOR, fragment, out);
}

// The wave's rows at one depth.
static void load_rows(const pn_attention_block *block, const pn_attention_panel *panel, int depth,
                      pn_reg *out) {
  for (int64_t i = 0; i < row_fragments(block); i++) {
    const pn_index *line =
        pn_index_affine(block->emitter->space, block->wave_row, 1, i * PN_FRAGMENT_SIZE);
    load_fragment(block, panel, line, depth, ROW_FACTOR, &out[4 * i]);
  }
}

void pn_keep_rows(pn_attention_block *block) {
  for (int64_t product = 0; product < block->how->products; product++) {
    const pn_attention_panel *panel = &block->panels[2 * product];
    int each = 4 * row_fragments(block), step = fragment_depth(panel->dtype);
    pn_reg *kept = PN_NEW_ARRAY(block->emitter->arena, pn_reg, (size_t)each * panel->width / step);
    block->kept_rows[product] = kept;
    for (int depth = 0; depth < panel->width; depth += step, kept += each)
      load_rows(block, panel, depth, kept);
  }
}

// Adds rows times a fragment to the square at `column`, in each band of 16 rows.
static void multiply(const pn_attention_block *block, pn_dtype dtype, const pn_reg *rows,
                     const pn_reg fragment[4], pn_reg *sums, int64_t column, int64_t columns) {
  for (int64_t band = 0; band < row_fragments(block); band++) {
    pn_k_multiply_fragments(block->emitter->k, dtype, &rows[4 * band], fragment,
                            &sums[points_before(block, band * columns + column)]);
  }
}

static pn_address start_of(const pn_attention_block *block, const pn_attention_panel *panel,
                           const pn_index *line) {
  return pn_line_address(block, panel, line, pn_index_constant(block->emitter->space, 0));
}

pn_reg *pn_multiply_factors_at(const pn_attention_block *block, int product, const pn_index *line) {
  pn_emitter *emitter = block->emitter;
  const pn_attention_panel *panels = &block->panels[2 * (int64_t)product];
  int64_t step = block->tiling->step;
  int points = pn_point_count(block, step);
  pn_reg *sums = PN_NEW_ARRAY(emitter->arena, pn_reg, points);
  if (block->tiling->in_teams) {
    const pn_index *team = pn_index_div(emitter->space, block->wave_row, PN_TEAM_ROWS);
    pn_k_team_multiply(
        emitter->k, panels->dtype, panels->width,
        start_of(block, &panels[0], pn_index_affine(emitter->space, team, PN_TEAM_ROWS, 0)),
        start_of(block, &panels[1], line), (int)step, sums);
    return sums;
  }
  for (int i = 0; i < points; i++) sums[i] = pn_k_float(emitter->k, PN_F32, 0);
  const pn_reg *kept = block->kept_rows[product];
  for (int depth = 0; depth < panels->width; depth += fragment_depth(panels->dtype)) {
    pn_reg loaded[2 * PN_MOST_THREAD_ROWS], fragment[4];
    if (!kept) load_rows(block, &panels[0], depth, loaded);
    for (int column = 0; column < step; column += PN_FRAGMENT_SIZE) {
      load_fragment(block, &panels[1], pn_index_affine(emitter->space, line, 1, column), depth,
                    COLUMN_FACTOR, fragment);
      multiply(block, panels->dtype, kept ? kept : loaded, fragment, sums, column, step);
    }
    if (kept) kept += 4 * (int64_t)row_fragments(block);
  }
  return sums;
}

// The weights from one column on, as the rows of a product. In NVIDIA's TF32 a thread's two
// adjacent columns take the places of two that are 4 apart, and load_mixed swaps the lines to
// match.
static void weights_as_rows(const pn_attention_block *block, pn_dtype dtype, const pn_reg *weights,
                            int64_t column, pn_reg *out) {
  pn_kernel_builder *k = block->emitter->k;
  for (int64_t band = 0; band < row_fragments(block); band++, out += 4) {
    const pn_reg *own = &weights[points_before(block, band * block->tiling->step + column)];
    for (int64_t i = 0; i < pn_fragment_words(block->layout); i++) {
      int64_t single = block->layout->loads_matrices ? i % 2 * 2 + i / 2 : i;
      out[i] = dtype == PN_F32 ? pn_round_to_tf32(k, own[single])
                               : pn_k_pack_halves(k, dtype, own[2 * i], own[2 * i + 1]);
    }
  }
}

// Only 16-bit items can be transposed as they are loaded.
static void load_mixed(const pn_attention_block *block, const pn_attention_panel *panel,
                       const pn_index *line, int along, pn_reg out[4]) {
  pn_index_space *space = block->emitter->space;
  if (panel->dtype != PN_F32) {
    load_fragment(block, panel, line, along, MIXED, out);
    return;
  }
  for (int i = 0; i < 4; i++) {
    pn_address from = pn_line_address(
        block, panel, pn_plus_lane_digit(block, 1, 4, 2, pn_index_affine(space, line, 1, i % 2)),
        pn_plus_lane_digit(block, 4, 8, 1, pn_index_constant(space, along + i / 2 * 8)));
    pn_k_load(block->emitter->k, from, PN_F32, 1, &out[i]);
  }
}

// AMD's chips transpose nothing, so a thread takes the lines of its own points one by one.
static void gather_mixed(const pn_attention_block *block, const pn_attention_panel *panel,
                         const pn_index *first_line, int column, int along, pn_reg *out) {
  pn_index_space *space = block->emitter->space;
  const pn_index *across = pn_plus_own_row(block, pn_index_constant(space, along));
  pn_address from[2 * PN_MOST_FRAGMENT_WORDS];
  for (int i = 0; i < points_before(block, fragment_depth(panel->dtype)); i++) {
    int offset = pn_sum_column(block->layout, (int)points_before(block, column) + i);
    const pn_index *line = pn_plus_own_column(block, pn_index_affine(space, first_line, 1, offset));
    from[i] = pn_line_address(block, panel, line, across);
  }
  pn_gather_fragment(block->emitter->k, panel->dtype, from, out);
}

pn_reg *pn_mix_weights(const pn_attention_block *block, int mix, const pn_index *line,
                       const pn_reg *weights) {
  pn_emitter *emitter = block->emitter;
  const pn_attention_panel *panel = pn_mix_panel(block, mix);
  int points = pn_point_count(block, panel->width);
  pn_reg *sums = PN_NEW_ARRAY(emitter->arena, pn_reg, points);
  for (int i = 0; i < points; i++) sums[i] = pn_k_get(emitter->k, block->mixes[mix][i]);
  if (block->tiling->in_teams) {
    pn_reg *rows = PN_NEW_ARRAY(emitter->arena, pn_reg, block->tiling->step / 4);
    for (int column = 0; column < block->tiling->step; column += PN_FRAGMENT_SIZE) {
      weights_as_rows(block, panel->dtype, weights, column, &rows[column / 4]);
    }
    pn_k_team_mix(emitter->k, panel->dtype, panel->width, rows, start_of(block, panel, line),
                  (int)block->tiling->step, sums);
    return sums;
  }
  for (int column = 0; column < block->tiling->step; column += fragment_depth(panel->dtype)) {
    pn_reg rows[2 * PN_MOST_THREAD_ROWS], fragment[4];
    weights_as_rows(block, panel->dtype, weights, column, rows);
    for (int along = 0; along < panel->width; along += PN_FRAGMENT_SIZE) {
      if (block->layout->loads_matrices) {
        load_mixed(block, panel, pn_index_affine(emitter->space, line, 1, column), along, fragment);
      } else {
        gather_mixed(block, panel, line, column, along, fragment);
      }
      multiply(block, panel->dtype, rows, fragment, sums, along, panel->width);
    }
  }
  return sums;
}
