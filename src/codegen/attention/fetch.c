// Brings operands to a block: matrices by asynchronous copies, with zeros past their edges, and
// sides element by element.
#include "base/numbers.h"
#include "codegen/attention/block.h"

static int chunk_length(pn_dtype dtype) { return PN_CHUNK_BYTES / pn_dtype_bytes(dtype); }
static int block_rows(const pn_attention_block *block) {
  return (int)(block->tiling->waves * block->tiling->wave_rows);
}
static bool is_row_factor(const pn_attention_block *block, int operand) {
  return operand < 2 * block->how->products && operand % 2 == 0;
}

const pn_index *pn_thread_row(const pn_attention_block *block, int row) {
  pn_index_space *space = block->emitter->space;
  const pn_index *first =
      pn_index_scale_add(space, block->row_block, block_rows(block), block->wave_row);
  return pn_plus_own_row(block,
                         pn_index_affine(space, first, 1, (int64_t)row * block->layout->row.size));
}

static const pn_index **position_in(const pn_attention_block *block, const pn_value *operand) {
  pn_index_space *space = block->emitter->space;
  const pn_index **position = PN_NEW_ARRAY(space->arena, const pn_index *, pn_rank(operand));
  for (int d = 0; d < block->batch_rank; d++) {
    position[d] = pn_dim(operand, d) > 1 ? block->batch[d] : pn_index_constant(space, 0);
  }
  return position;
}

pn_element pn_operand_element(const pn_attention_block *block, const pn_value *operand,
                              const pn_index *row, const pn_index *column) {
  pn_index_space *space = block->emitter->space;
  const pn_index **position = position_in(block, operand);
  for (int d = block->batch_rank; d < pn_rank(operand); d++) {
    int64_t size = pn_dim(operand, d);
    const pn_index *x = d == block->batch_rank ? row : column;
    int64_t run = pn_gcd(pn_gcd(2, size), pn_index_step(x)); // Pairs can be loaded together.
    position[d] = size > 1 ? pn_keep_inside(space, x, run, size) : pn_index_constant(space, 0);
  }
  return pn_emit_value(block->emitter, block->task->scope, operand, position);
}

static void lay_out_panel(pn_attention_block *block, int operand) {
  const pn_value *matrix = block->task->node->operands.at[operand];
  pn_attention_panel *panel = &block->panels[operand];
  bool of_rows = is_row_factor(block, operand);
  for (int i = 0; i < operand && !of_rows; i++) {
    if (block->panels[i].matrix != matrix || is_row_factor(block, i)) continue;
    *panel = block->panels[i];
    panel->repeats = true;
    return;
  }
  *panel = (pn_attention_panel){matrix, .dtype = matrix->type.dtype};
  panel->width = (int)pn_panel_width(block->tiling, pn_dim(matrix, pn_rank(matrix) - 1),
                                     pn_dtype_bytes(panel->dtype));
  panel->pitch = panel->width + (block->tiling->in_teams ? 0 : chunk_length(panel->dtype));
  panel->lines = of_rows ? block_rows(block) : (int)block->tiling->tile;
  int64_t lines = (of_rows || block->takes_one_tile ? 1 : 2) * (int64_t)panel->lines;
  panel->array =
      pn_shared_array(block->emitter, lines * panel->pitch * pn_dtype_bytes(panel->dtype));
}

void pn_lay_out_operands(pn_attention_block *block) {
  for (int i = 0; i < pn_matrix_count(block->how); i++) lay_out_panel(block, i);
  pn_values sides = pn_attention_sides(block->task->node);
  for (int i = 0; i < sides.count; i++) {
    pn_side side = {sides.at[i], .kind = PN_SIDE_OF_POINTS};
    if (pn_dim(side.value, block->batch_rank + 1) == 1) {
      side.kind = PN_SIDE_OF_ROWS;
    } else if (pn_dim(side.value, block->batch_rank) == 1 && i != block->how->mask) {
      side.kind = PN_SIDE_OF_COLUMNS;
      side.array = pn_shared_array(
          block->emitter, 2 * block->tiling->tile * pn_dtype_bytes(side.value->type.dtype));
    }
    PN_PUSH(block->emitter->arena, &block->sides, side);
  }
}

pn_address pn_line_address(const pn_attention_block *block, const pn_attention_panel *panel,
                           const pn_index *line, const pn_index *along) {
  return pn_element_address(block->emitter, panel->array, panel->dtype,
                            pn_index_scale_add(block->emitter->space, line, panel->pitch, along));
}

// A thread's lines and chunks are multiples of 8 apart, so it has the same place in every square.
static pn_address square_address(const pn_attention_block *block, const pn_attention_panel *panel,
                                 const pn_index *line, const pn_index *chunk) {
  pn_emitter *emitter = block->emitter;
  pn_index_space *space = emitter->space;
  const int side = PN_SQUARE_LINES;
  const pn_index *own_line = pn_index_mod(space, line, side);
  pn_reg swizzled = pn_k_binary(emitter->k, PN_K_XOR, pn_emit_index(emitter, own_line),
                                pn_emit_index(emitter, pn_index_mod(space, chunk, side)));
  const pn_index *at = pn_index_scale_add(space, pn_index_div(space, line, side),
                                          panel->width / chunk_length(panel->dtype) / side,
                                          pn_index_div(space, chunk, side));
  at = pn_index_scale_add(space, at, side, own_line);
  at = pn_index_scale_add(space, at, side, pn_register_index(emitter, swizzled, side));
  return pn_element_address(emitter, panel->array, panel->dtype,
                            pn_index_affine(space, at, chunk_length(panel->dtype), 0));
}

// A power of two of threads share each line, so that a thread's chunks are constants apart.
static void fetch_panel(const pn_attention_block *block, const pn_attention_panel *panel,
                        pn_column_tile tile) {
  pn_emitter *emitter = block->emitter;
  pn_index_space *space = emitter->space;
  const pn_value *matrix = panel->matrix;
  int length = chunk_length(panel->dtype), chunks = panel->width / length, rank = pn_rank(matrix);
  int sharers = (int)pn_gcd(chunks, 8), lines_at_once = block->threads / sharers;
  pn_chunk_source source = pn_find_chunk_source(&(pn_index_space){.arena = space->arena}, matrix);
  pn_kernel_array from = pn_tensor_array(emitter, block->task->scope->tensors[source.value->id]);
  const pn_index **position = position_in(block, matrix);
  const pn_index *own_line = pn_index_div(space, block->thread, sharers);
  const pn_index *own_chunk = pn_index_mod(space, block->thread, sharers);
  bool some_idle = lines_at_once > panel->lines;
  if (some_idle) pn_k_if(emitter->k, pn_emit_bound(emitter, (pn_bound){own_line, panel->lines}));
  for (int first_line = 0; first_line < panel->lines; first_line += lines_at_once) {
    const pn_index *line = pn_index_affine(space, own_line, 1, first_line);
    position[rank - 2] = pn_index_scale_add(space, tile.number, panel->lines, line);
    pn_reg inside =
        pn_emit_bound(emitter, (pn_bound){position[rank - 2], pn_dim(matrix, rank - 2)});
    line = pn_index_scale_add(space, tile.buffer, panel->lines, line);
    for (int first_chunk = 0; first_chunk < chunks; first_chunk += sharers) {
      const pn_index *chunk = position[rank - 1] =
          pn_index_affine(space, own_chunk, 1, first_chunk);
      pn_reg filled = pn_emit_bound(emitter, (pn_bound){chunk, pn_dim(matrix, rank - 1) / length});
      const pn_index *flat = pn_index_substitute(space, source.index, position, rank);
      pn_address to =
          block->tiling->in_teams
              ? square_address(block, panel, line, chunk)
              : pn_line_address(block, panel, line, pn_index_affine(space, chunk, length, 0));
      pn_k_copy_async(emitter->k, to, pn_element_address(emitter, from, panel->dtype, flat),
                      pn_both(emitter, inside, filled));
    }
  }
  if (some_idle) pn_k_end(emitter->k);
}

void pn_fetch_rows(const pn_attention_block *block) {
  const pn_index *zero = pn_index_constant(block->emitter->space, 0);
  pn_column_tile rows = {block->row_block, zero};
  for (int i = 0; i < 2 * block->how->products; i += 2) fetch_panel(block, &block->panels[i], rows);
  PN_EACH (side, block->sides) {
    for (int row = 0; row < block->thread_rows && side->kind == PN_SIDE_OF_ROWS; row++) {
      pn_operand_element(block, side->value, pn_thread_row(block, row), zero);
    }
  }
}

// The emitter remembers values, so the second visit finds what the first has loaded.
static void visit_column_sides(const pn_attention_block *block, pn_column_tile tile, bool stores) {
  pn_emitter *emitter = block->emitter;
  pn_index_space *space = emitter->space;
  int64_t length = block->tiling->tile;
  emitter->vector = 1;
  PN_EACH (side, block->sides) {
    for (int first = 0; first < length && side->kind == PN_SIDE_OF_COLUMNS;
         first += block->threads) {
      const pn_index *taken = pn_index_affine(space, block->thread, 1, first);
      const pn_index *column = pn_index_mod(space, taken, length);
      pn_element x = pn_operand_element(block, side->value, block->wave_row,
                                        pn_index_scale_add(space, tile.number, length, column));
      if (!stores) continue;
      pn_address to = pn_element_address(emitter, side->array, x.dtype,
                                         pn_index_scale_add(space, tile.buffer, length, column));
      pn_element_store(emitter->k, to, 1, &x, pn_emit_bound(emitter, (pn_bound){taken, length}));
    }
  }
}

void pn_fetch_tile(const pn_attention_block *block, pn_column_tile tile, pn_reg wanted) {
  pn_kernel_builder *k = block->emitter->k;
  pn_k_if(k, wanted);
  for (int i = 0; i < pn_matrix_count(block->how); i++) {
    if (!is_row_factor(block, i) && !block->panels[i].repeats)
      fetch_panel(block, &block->panels[i], tile);
  }
  pn_k_end(k);
  pn_k_commit_copies(k);
  visit_column_sides(block, tile, false);
}

void pn_stage_sides(const pn_attention_block *block, pn_column_tile tile) {
  visit_column_sides(block, tile, true);
}
