// Transposes through a tile in shared memory. Threads compute it going down its columns, which are
// adjacent in the inputs, and store it going along its rows.
#include "base/numbers.h"
#include "codegen/fused/state.h"

typedef struct {
  pn_emitter *emitter;
  pn_tiles tiles;
  int64_t rows, columns; // Of each matrix.
  const pn_index *matrix, *top, *left;
} tile;

// Past an edge, a thread repeats the last element there, which needs no guard.
static const pn_index *place_in_output(const tile *t, const pn_index *row, const pn_index *column) {
  pn_index_space *space = t->emitter->space;
  row =
      pn_index_clamp(space, pn_index_scale_add(space, t->top, t->tiles.rows, row), 0, t->rows - 1);
  column = pn_index_clamp(space, pn_index_scale_add(space, t->left, t->tiles.columns, column), 0,
                          t->columns - 1);
  return pn_index_scale_add(space, pn_index_scale_add(space, t->matrix, t->rows, row), t->columns,
                            column);
}

// An odd number of words, so that a column crosses all the banks.
static int64_t pitch_of(int64_t columns, int bytes) {
  int64_t per_word = pn_max(1, 4 / bytes);
  return (pn_ceil_div(columns, per_word) | 1) * per_word;
}

void pn_emit_transpose(pn_emitter *emitter, const pn_part *part, pn_reg block_number) {
  pn_kernel_builder *k = emitter->k;
  pn_index_space *space = emitter->space;
  const pn_task *task = part->fusion->tasks.at[0]->task;
  pn_tiles tiles = part->tiles;
  pn_ints dims = task->dims;
  tile t = {
      emitter, tiles,
      pn_ints_product((pn_ints){dims.at + tiles.first_row, tiles.first_column - tiles.first_row}),
      .columns = pn_ints_product(
          (pn_ints){dims.at + tiles.first_column, dims.count - tiles.first_column})};
  int64_t across = pn_ceil_div(t.columns, tiles.columns), down = pn_ceil_div(t.rows, tiles.rows);
  const pn_index *block = pn_register_index(emitter, block_number, part->work.blocks);
  t.matrix = pn_index_div(space, block, down * across);
  t.top = pn_index_digit(space, block, across, down);
  t.left = pn_index_mod(space, block, across);

  pn_tensor *output = pn_task_output(task, 0);
  pn_dtype dtype = output->dtype;
  int64_t pitch = pitch_of(tiles.columns, pn_dtype_bytes(dtype)),
          points = tiles.rows * tiles.columns;
  pn_kernel_array shared = pn_shared_array(emitter, tiles.rows * pitch * pn_dtype_bytes(dtype));
  const pn_index *thread = pn_register_index(emitter, pn_k_thread(k), part->work.threads);
  for (int storing = 0; storing < 2; storing++) {
    for (int64_t done = 0; done < points; done += part->work.threads) {
      const pn_index *point =
          pn_index_clamp(space, pn_index_affine(space, thread, 1, done), 0, points - 1);
      const pn_index *row = pn_index_digit(space, point, storing ? tiles.columns : 1, tiles.rows);
      const pn_index *column =
          pn_index_digit(space, point, storing ? 1 : tiles.rows, tiles.columns);
      const pn_index *place = place_in_output(&t, row, column);
      pn_address slot =
          pn_element_address(emitter, shared, dtype, pn_index_scale_add(space, row, pitch, column));
      pn_element x;
      if (storing) {
        pn_element_load(k, slot, dtype, 1, &x);
        pn_store_tensor(emitter, output, place, 1, &x, 0);
      } else {
        x = pn_emit_mapped(emitter, task, pn_delinearize(space, place, dims));
        pn_element_store(k, slot, 1, &x, 0);
      }
    }
    if (!storing) pn_k_barrier(k);
  }
}
