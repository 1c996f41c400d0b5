// What a block keeps for each of its rows while it walks the columns, and how that is stored.
#include <math.h>

#include "codegen/attention/block.h"
#include "codegen/elementwise.h"

static int first_fold(const pn_attention_block *block) {
  return block->how->scalings.count + (int)block->how->sums;
}

pn_element pn_fold_init(const pn_attention_block *block, int fold) {
  return pn_constant_result(block, 1 + first_fold(block) + block->fold_count + fold);
}

void pn_declare_totals(pn_attention_block *block) {
  pn_kernel_builder *k = block->emitter->k;
  for (int mix = 0; mix < block->how->scalings.count; mix++) {
    int points = pn_point_count(block, pn_mix_panel(block, mix)->width);
    block->mixes[mix] = PN_NEW_ARRAY(block->emitter->arena, pn_variable, points);
    for (int i = 0; i < points; i++) block->mixes[mix][i] = pn_k_variable(k, PN_F32);
  }
  block->fold_count = block->task->write_count - first_fold(block) - (int)block->how->finds_max;
  for (int row = 0; row < block->thread_rows; row++) {
    for (int i = 0; i < block->fold_count; i++) {
      block->folds[row][i] =
          pn_element_declare(k, pn_task_output(block->task, first_fold(block) + i)->dtype);
    }
    block->maxima[row] = pn_k_variable(k, PN_F32);
    for (int sum = 0; sum < block->how->sums; sum++)
      block->sums[sum][row] = pn_k_variable(k, PN_F32);
  }
}

void pn_clear_totals(const pn_attention_block *block) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg zero = pn_k_float(k, PN_F32, 0);
  for (int mix = 0; mix < block->how->scalings.count; mix++) {
    int points = pn_point_count(block, pn_mix_panel(block, mix)->width);
    for (int i = 0; i < points; i++) pn_k_set(k, block->mixes[mix][i], zero);
  }
  for (int row = 0; row < block->thread_rows; row++) {
    for (int sum = 0; sum < block->how->sums; sum++) pn_k_set(k, block->sums[sum][row], zero);
    for (int i = 0; i < block->fold_count; i++)
      pn_element_set(k, block->folds[row][i], pn_fold_init(block, i));
  }
}

pn_reg pn_fold_row(const pn_attention_block *block, pn_kernel_op op, pn_reg x) {
  pn_kernel_builder *k = block->emitter->k;
  pn_lane_field lanes = block->layout->column;
  for (int distance = lanes.stride; distance < lanes.stride * lanes.size; distance *= 2) {
    x = pn_k_binary(k, op, x, pn_k_shuffle(k, PN_SHUFFLE_XOR, x, pn_k_int(k, PN_S32, distance)));
  }
  return x;
}

void pn_fold_into(const pn_attention_block *block, int row, const pn_element *values) {
  pn_kernel_builder *k = block->emitter->k;
  pn_regions regions = block->task->node->regions;
  const pn_element_variable *totals = block->folds[row];
  for (int r = 1; r < regions.count; r++) {
    int count = regions.at[r]->results.count;
    pn_element arguments[2 * PN_MOST_ROW_SUMS], results[PN_MOST_ROW_SUMS];
    for (int i = 0; i < count; i++) {
      arguments[i] = pn_element_get(k, totals[i]);
      arguments[count + i] = *values++;
    }
    pn_emit_region(k, regions.at[r], arguments, results);
    for (int i = 0; i < count; i++) pn_element_set(k, *totals++, results[i]);
  }
}

static void finish_folds(const pn_attention_block *block, int row) {
  pn_kernel_builder *k = block->emitter->k;
  pn_lane_field lanes = block->layout->column;
  for (int distance = lanes.stride; distance < lanes.stride * lanes.size; distance *= 2) {
    pn_element others[PN_MOST_ROW_SUMS] = {0};
    for (int i = 0; i < block->fold_count; i++) {
      others[i] = pn_element_shuffle(k, PN_SHUFFLE_XOR, pn_element_get(k, block->folds[row][i]),
                                     pn_k_int(k, PN_S32, distance));
    }
    pn_fold_into(block, row, others);
  }
}

// Stores neighbours along a result's width.
static void store_result(const pn_attention_block *block, int result, int row,
                         const pn_index *along, const pn_reg *values, int count, pn_reg guard) {
  pn_emitter *emitter = block->emitter;
  pn_index_space *space = emitter->space;
  const int64_t *strides = &block->how->strides.at[(int64_t)result * block->how->dims.count];
  pn_tensor *tensor = pn_task_output(block->task, result);
  const pn_index *flat = pn_index_affine(space, along, strides[block->batch_rank + 1], 0);
  flat = pn_index_scale_add(space, block->split, tensor->count / block->tiling->splits, flat);
  for (int d = 0; d <= block->batch_rank; d++) {
    flat = pn_index_scale_add(space,
                              d < block->batch_rank ? block->batch[d] : pn_thread_row(block, row),
                              strides[d], flat);
  }
  pn_element elements[4];
  for (int i = 0; i < count; i++) {
    elements[i] = pn_element_convert(
        emitter->k, (pn_element){pn_k_type(emitter->k, values[i]), values[i], 0}, tensor->dtype);
  }
  guard = pn_both(emitter, guard,
                  pn_emit_bound(emitter, (pn_bound){pn_thread_row(block, row), block->rows}));
  pn_store_tensor(emitter, tensor, flat, count, elements, guard);
}

static pn_reg row_sum(const pn_attention_block *block, int sum, int row) {
  return pn_fold_row(block, PN_K_ADD, pn_k_get(block->emitter->k, block->sums[sum][row]));
}

// Below an infinite maximum the weights that were kept are zero too, until they are divided by NaN.
static pn_reg was_cleared(const pn_attention_block *block, pn_reg mixed, int row) {
  pn_kernel_builder *k = block->emitter->k;
  pn_reg max = pn_k_get(k, block->maxima[row]);
  return pn_k_binary(k, PN_K_AND, pn_k_binary(k, PN_K_EQ, mixed, pn_k_float(k, PN_F32, 0)),
                     pn_k_binary(k, PN_K_LT, max, pn_k_float(k, PN_F32, INFINITY)));
}

static void store_mix(const pn_attention_block *block, int mix) {
  pn_emitter *emitter = block->emitter;
  pn_kernel_builder *k = emitter->k;
  const pn_attention *how = block->how;
  int64_t scaling = how->scalings.at[mix];
  int64_t width = pn_task_output(block->task, mix)->count / block->tiling->splits /
                  pn_ints_product((pn_ints){how->dims.at, block->batch_rank + 1});
  bool adjacent = how->strides.at[(mix + 1) * how->dims.count - 1] == 1;
  pn_reg scales[PN_MOST_THREAD_ROWS] = {0}, one = pn_k_float(k, PN_F32, 1);
  for (int row = 0; row < block->thread_rows; row++) {
    scales[row] = scaling ? pn_k_binary(k, PN_K_DIV, one, row_sum(block, 0, row)) : one;
  }
  int padded = pn_mix_panel(block, mix)->width,
      count = adjacent ? (int)pn_gcd(block->layout->run, width) : 1;
  for (int first = 0; first < pn_point_count(block, padded); first += count) {
    int row = pn_point_row(block, first, padded);
    pn_reg values[4];
    for (int i = 0; i < count; i++) {
      pn_reg x = pn_k_get(k, block->mixes[mix][first + i]);
      values[i] = pn_k_binary(k, PN_K_MUL, x, scales[row]);
      if (scaling == PN_NONZERO_OVER_FIRST_SUM)
        values[i] = pn_k_select(k, was_cleared(block, x, row), x, values[i]);
    }
    const pn_index *along = pn_plus_own_column(
        block, pn_index_constant(emitter->space, pn_point_column(block, first, padded)));
    store_result(block, mix, row, along, values, count,
                 pn_emit_bound(emitter, (pn_bound){along, width}));
  }
}

static pn_reg row_total(const pn_attention_block *block, int result, int row) {
  int fold = result - first_fold(block);
  if (fold < 0) return row_sum(block, result - block->how->scalings.count, row);
  return pn_k_get(block->emitter->k,
                  fold < block->fold_count ? block->folds[row][fold].re : block->maxima[row]);
}

void pn_store_totals(const pn_attention_block *block) {
  pn_emitter *emitter = block->emitter;
  int mixes = block->how->scalings.count;
  for (int mix = 0; mix < mixes; mix++) store_mix(block, mix);
  const pn_index *zero = pn_index_constant(emitter->space, 0);
  pn_lane_field lanes = block->layout->column;
  const pn_index *in_row = pn_plus_lane_digit(block, lanes.stride, lanes.size, 1, zero);
  pn_reg leads = pn_is_first(emitter, in_row);
  for (int row = 0; row < block->thread_rows; row++) {
    finish_folds(block, row);
    for (int result = mixes; result < block->task->write_count; result++) {
      store_result(block, result, row, zero, (pn_reg[]){row_total(block, result, row)}, 1, leads);
    }
  }
}
