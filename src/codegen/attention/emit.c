// The kernel of an attention node. A block walks the tiles of columns that its rows need, fetching
// the next while it computes on one. No other block adds to its rows, so results repeat exactly.
//
// The pass that finds the maxima first assumes that every row has a score far above the masked
// ones. A block in which that turns out to be false walks all of its tiles again, as the program
// was written.
#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "codegen/attention/block.h"
#include "codegen/commands.h"

// The tiles to visit. An entry is twice a tile's number, plus one if the tile needs masking.
typedef struct {
  pn_kernel_array entries; // Followed by their count. None unless there is a mask.
  pn_reg first, count;
  pn_reg takes_all; // In order, whatever the entries say.
} itinerary;

static pn_reg integer(const pn_attention_block *block, int64_t value) {
  return pn_k_int(block->emitter->k, PN_S32, value);
}

static pn_address word_at(pn_kernel_array array, pn_reg index) {
  return (pn_address){array, index, 4, 0};
}

// How many batches share the cache at a time. Their longest rows under a causal mask go first.
static int64_t batches_together(const pn_attention_block *block, int64_t batches) {
  int64_t bytes = 1, together = 1;
  for (int i = 0; i < pn_matrix_count(block->how); i++) {
    const pn_attention_panel *panel = &block->panels[i];
    if (!panel->repeats) bytes += block->columns * panel->width * pn_dtype_bytes(panel->dtype);
  }
  int64_t most = block->how->mask < 0 ? 1 : block->emitter->target->cache_bytes / bytes;
  for (int64_t n = 2; n <= pn_min(most, batches); n++) {
    if (batches % n == 0) together = n;
  }
  return together;
}

// Returns the number of blocks.
static int64_t place_block(pn_attention_block *block) {
  pn_emitter *emitter = block->emitter;
  pn_index_space *space = emitter->space;
  const pn_attention_tiling *tiling = block->tiling;
  pn_ints batch_dims = {block->how->dims.at, block->batch_rank};
  int64_t batches = pn_ints_product(batch_dims), together = batches_together(block, batches);
  int64_t row_blocks = pn_ceil_div(block->rows, tiling->waves * tiling->wave_rows);
  int64_t blocks = batches * row_blocks * tiling->splits;
  const pn_index *number = pn_register_index(emitter, pn_k_block(emitter->k), blocks);
  block->split = pn_index_mod(space, number, tiling->splits);
  number = pn_index_div(space, number, tiling->splits);
  const pn_index *batch =
      pn_index_scale_add(space, pn_index_div(space, number, together * row_blocks), together,
                         pn_index_mod(space, number, together));
  const pn_index *row_block = pn_index_digit(space, number, together, row_blocks);
  if (!block->how->rows_are_keys) row_block = pn_index_affine(space, row_block, -1, row_blocks - 1);
  block->row_block = pn_register_index(emitter, pn_emit_index(emitter, row_block), row_blocks);
  block->batch = pn_delinearize(
      space, pn_register_index(emitter, pn_emit_index(emitter, batch), batches), batch_dims);
  block->thread = pn_register_index(emitter, pn_k_thread(emitter->k), block->threads);
  block->lane = pn_index_mod(space, block->thread, emitter->target->wave_size);
  block->wave_row = pn_index_affine(
      space, pn_index_div(space, block->thread, emitter->target->wave_size), tiling->wave_rows, 0);
  return blocks;
}

// The itinerary

static pn_reg has_bit(pn_kernel_builder *k, pn_reg bits, int bit) {
  return pn_k_binary_int(k, PN_K_NE, pn_k_binary_int(k, PN_K_AND, bits, bit), 0);
}

static pn_reg count_bits(pn_kernel_builder *k, pn_reg bits) {
  return pn_k_convert(k, pn_k_unary(k, PN_K_POPCNT, bits), PN_S32);
}

// A last tile that is not whole needs masking too.
static pn_reg entry_for(const pn_attention_block *block, pn_reg tile, pn_reg masked) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg ragged = pn_k_binary_int(k, PN_K_GE, tile, block->columns / block->tiling->tile);
  pn_reg flag =
      pn_k_select(k, pn_k_binary(k, PN_K_OR, masked, ragged), integer(block, 1), integer(block, 0));
  return pn_k_binary(k, PN_K_ADD, pn_k_binary(k, PN_K_ADD, tile, tile), flag);
}

static itinerary all_tiles(const pn_attention_block *block) {
  pn_emitter *emitter = block->emitter;
  int64_t each = pn_ceil_div(block->tiles, block->tiling->splits);
  const pn_index *left = pn_index_affine(emitter->space, block->split, -each, block->tiles);
  return (itinerary){
      .first = pn_emit_index(emitter, pn_index_affine(emitter->space, block->split, each, 0)),
      .count = pn_emit_index(emitter, pn_index_clamp(emitter->space, left, 0, each)),
      .takes_all = pn_k_int(emitter->k, PN_PRED, 1)};
}

// The first wave lists the needed tiles, as many at a time as it has lanes.
static itinerary list_tiles(const pn_attention_block *block) {
  pn_emitter *emitter = block->emitter;
  pn_kernel_builder *k = emitter->k;
  itinerary way = all_tiles(block);
  if (block->how->mask < 0) return way;
  pn_values operands = block->task->node->operands;
  int wave = emitter->target->wave_size;
  way.entries = pn_shared_array(emitter, 4 * (block->tiles + 1));
  pn_address total = word_at(way.entries, way.count);
  pn_variable listed = pn_k_variable(k, PN_S32);
  pn_reg lane = pn_k_thread(k), zero = integer(block, 0);
  pn_k_if(k, pn_k_binary_int(k, PN_K_LT, lane, wave));
  pn_k_set(k, listed, zero);
  pn_reg tile =
      pn_k_binary(k, PN_K_ADD, pn_k_for(k, zero, way.count, integer(block, wave), 0), lane);
  pn_reg state =
      pn_operand_element(block, operands.at[operands.count - 1], block->row_block,
                         pn_register_index(emitter, tile, pn_round_up(block->tiles, wave)))
          .re;
  pn_reg needed =
      pn_both(emitter, has_bit(k, state, PN_TILE_NEEDED), pn_k_binary(k, PN_K_LT, tile, way.count));
  pn_reg votes = pn_k_ballot(k, needed),
         entry = entry_for(block, tile, has_bit(k, state, PN_TILE_MASKED));
  pn_reg lower_lanes = pn_k_binary_int(
      k, PN_K_SUB, pn_k_binary(k, PN_K_SHL, pn_k_int(k, pn_k_type(k, votes), 1), lane), 1);
  pn_reg before = pn_k_get(k, listed);
  pn_reg place =
      pn_k_binary(k, PN_K_ADD, before, count_bits(k, pn_k_binary(k, PN_K_AND, votes, lower_lanes)));
  pn_k_store(k, word_at(way.entries, place), PN_S32, 1, &entry, needed);
  pn_k_set(k, listed, pn_k_binary(k, PN_K_ADD, before, count_bits(k, votes)));
  pn_k_end(k);
  pn_k_store(k, total, PN_S32, 1, (pn_reg[]){pn_k_get(k, listed)},
             pn_k_binary_int(k, PN_K_EQ, lane, 0));
  pn_k_end(k);
  pn_k_barrier(k);
  pn_k_load(k, total, PN_S32, 1, &way.count);
  way.takes_all = pn_k_int(k, PN_PRED, 0);
  return way;
}

// Past the end it gives some tile, so that loads for it stay in bounds.
static pn_reg entry_at(const pn_attention_block *block, const itinerary *way, pn_reg place) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg exists = pn_k_binary(k, PN_K_LT, place, way->count);
  pn_reg tile =
      pn_k_binary(k, PN_K_ADD, way->first, pn_k_select(k, exists, place, integer(block, 0)));
  pn_reg entry = entry_for(block, tile, pn_k_int(k, PN_PRED, block->how->mask >= 0));
  if (block->how->mask < 0) return entry;
  pn_reg listed;
  pn_k_load(k, word_at(way->entries, tile), PN_S32, 1, &listed);
  return pn_k_select(k, way->takes_all, entry, pn_k_select(k, exists, listed, entry));
}

static pn_column_tile tile_of(const pn_attention_block *block, pn_reg entry, pn_reg place) {
  pn_emitter *emitter = block->emitter;
  return (pn_column_tile){
      pn_register_index(emitter, pn_k_binary_int(emitter->k, PN_K_SHR, entry, 1), block->tiles),
      pn_register_index(emitter, pn_k_binary_int(emitter->k, PN_K_AND, place, 1), 2)};
}

// The walk

static void compute_entry(const pn_attention_block *block, pn_reg entry, pn_reg place,
                          pn_reg lowest_shift) {
  pn_kernel_builder *k = block->emitter->k;
  pn_column_tile tile = tile_of(block, entry, place);
  bool ragged = block->columns % block->tiling->tile, masks = ragged || block->how->mask >= 0;
  if (!masks || block->takes_one_tile) {
    pn_compute_tile(block, tile, masks, lowest_shift);
    return;
  }
  pn_k_if(k, has_bit(k, entry, 1));
  pn_compute_tile(block, tile, true, lowest_shift);
  pn_k_else(k);
  pn_compute_tile(block, tile, false, lowest_shift);
  pn_k_end(k);
}

// One barrier a tile says both that it has landed, and that the one before has been read.
static void walk(pn_attention_block *block, const itinerary *way, pn_reg lowest_shift) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg zero = integer(block, 0), first = entry_at(block, way, zero);
  pn_variable upcoming = pn_k_variable(k, PN_S32);
  pn_fetch_tile(block, tile_of(block, first, zero), pn_k_binary(k, PN_K_LT, zero, way->count));
  pn_clear_totals(block);
  pn_stage_sides(block, tile_of(block, first, zero));
  pn_k_set(k, upcoming, first);
  pn_k_wait_copies(k, 0);
  pn_k_barrier(k);
  if (block->tiling->keeps_rows) pn_keep_rows(block);
  if (block->takes_one_tile) {
    compute_entry(block, first, zero, lowest_shift);
    return;
  }
  pn_reg place = pn_k_count_to(k, way->count);
  pn_reg entry = pn_k_get(k, upcoming), next_place = pn_k_binary_int(k, PN_K_ADD, place, 1);
  pn_reg next = entry_at(block, way, next_place);
  pn_fetch_tile(block, tile_of(block, next, next_place),
                pn_k_binary(k, PN_K_LT, next_place, way->count));
  compute_entry(block, entry, place, lowest_shift);
  pn_stage_sides(block, tile_of(block, next, next_place));
  pn_k_set(k, upcoming, next);
  pn_k_wait_copies(k, 0);
  pn_k_barrier(k);
  pn_k_end(k);
}

static pn_reg any_in_block(const pn_attention_block *block, pn_reg condition) {
  pn_emitter *emitter = block->emitter;
  pn_kernel_builder *k = emitter->k;
  pn_kernel_array votes = pn_shared_array(emitter, 4 * block->tiling->waves);
  pn_reg own = pn_k_ballot(k, condition), all = pn_k_int(k, PN_U32, 0);
  if (pn_k_type(k, own) != PN_U32) own = pn_k_convert(k, count_bits(k, own), PN_U32);
  pn_reg wave = pn_emit_index(
      emitter, pn_index_div(emitter->space, block->thread, emitter->target->wave_size));
  pn_k_store(k, word_at(votes, wave), PN_U32, 1, &own, pn_is_first(emitter, block->lane));
  pn_k_barrier(k);
  for (int i = 0; i < block->tiling->waves; i++) {
    pn_k_load(k, word_at(votes, integer(block, i)), PN_U32, 1, &own);
    all = pn_k_binary(k, PN_K_OR, all, own);
  }
  return pn_k_binary_int(k, PN_K_NE, all, 0);
}

// Counts the skipped scores into the maxima. Returns whether they would have had any weight, or a
// row has no score above minus infinity.
static pn_reg assumption_fails(const pn_attention_block *block, const itinerary *way) {
  pn_emitter *emitter = block->emitter;
  pn_kernel_builder *k = emitter->k;
  pn_reg lowest = pn_k_float(k, PN_F32, -INFINITY), skipped = lowest,
         fails = pn_k_int(k, PN_PRED, 0);
  if (block->how->mask >= 0) {
    skipped = pn_k_select(k, pn_k_binary_int(k, PN_K_LT, way->count, block->tiles),
                          pn_constant_result(block, 0).re, lowest);
  }
  for (int row = 0; row < block->thread_rows; row++) {
    pn_reg max = pn_k_get(k, block->maxima[row]);
    pn_reg counts =
        pn_k_binary(k, PN_K_GE, pn_k_binary(k, PN_K_SUB, skipped, max),
                    pn_k_float(k, PN_F32, PN_VANISHING_EXPONENT / pn_exponent_scale(block->how)));
    counts = pn_k_binary(k, PN_K_OR, counts, pn_k_binary(k, PN_K_EQ, max, lowest));
    pn_reg inside = pn_emit_bound(emitter, (pn_bound){pn_thread_row(block, row), block->rows});
    fails = pn_k_binary(k, PN_K_OR, fails, pn_both(emitter, counts, inside));
    pn_k_set(k, block->maxima[row], pn_k_binary(k, PN_K_MAX, max, skipped));
  }
  return any_in_block(block, fails);
}

static void walk_for_maxima(pn_attention_block *block, const itinerary *listed) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg lowest = pn_k_float(k, PN_F32, -INFINITY);
  pn_variable repeating = pn_k_variable_from(k, pn_k_int(k, PN_PRED, 0));
  for (int row = 0; row < block->thread_rows; row++) pn_k_set(k, block->maxima[row], lowest);
  pn_reg finite = pn_k_float(k, PN_F32, -FLT_MAX);
  if (block->tiling->splits > 1) { // Joining the splits deals with such rows.
    walk(block, listed, finite);
    return;
  }
  pn_k_loop(k);
  pn_reg again = pn_k_get(k, repeating);
  itinerary way = {listed->entries, listed->first,
                   pn_k_select(k, again, integer(block, block->tiles), listed->count), again};
  walk(block, &way, pn_k_select(k, again, lowest, finite));
  pn_k_break_if(k, again);
  pn_k_break_if(k, pn_k_unary(k, PN_K_NOT, assumption_fails(block, &way)));
  pn_k_set(k, repeating, pn_k_int(k, PN_PRED, 1));
  pn_k_end(k);
}

void pn_emit_attention(pn_codegen *codegen, const pn_task *task) {
  const pn_attention *how = task->node->attributes.attention;
  const pn_attention_tiling *tiling = &how->tiling;
  int threads = (int)tiling->waves * codegen->target->wave_size, batch_rank = how->dims.count - 2;
  pn_emitter *emitter = pn_begin_kernel(codegen, threads);
  pn_k_resident_blocks(emitter->k, (int)tiling->resident_blocks);
  for (int i = 0; i < task->write_count; i++) pn_declare_written(emitter, pn_task_output(task, i));
  const pn_square_layout *layout = pn_square_layout_of(pn_matrix_units_of(codegen->target));
  pn_attention_block block = {emitter,
                              task,
                              how,
                              tiling,
                              layout,
                              threads,
                              (int)tiling->wave_rows / layout->row.size,
                              batch_rank,
                              how->dims.at[batch_rank],
                              .columns = how->dims.at[batch_rank + 1]};
  block.tiles = pn_ceil_div(block.columns, tiling->tile);
  block.takes_one_tile = tiling->splits == block.tiles && how->mask < 0;
  pn_lay_out_operands(&block);
  pn_declare_totals(&block);
  int64_t blocks = place_block(&block);
  pn_fetch_rows(&block);
  itinerary way = list_tiles(&block);
  if (how->finds_max) {
    walk_for_maxima(&block, &way);
  } else {
    walk(&block, &way, 0);
  }
  pn_store_totals(&block);
  pn_launch_kernel(emitter, blocks, task->seconds);
}
