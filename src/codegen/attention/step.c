// One step of columns, in registers: products, scores, weights, and their sums.
#include <math.h>

#include "codegen/attention/block.h"
#include "codegen/elementwise.h"

enum { MOST_RESULTS = 1 + PN_MOST_MIXES + 2 * PN_MOST_ROW_SUMS }; // Of the region.

typedef struct {
  const pn_attention_block *block;
  pn_kernel_builder *k;
  const pn_graph *region;
  const pn_index *line, *column; // The step's first, in the panels and in the domain.
  bool masks;
  int points;
  pn_element *arguments; // Of the region, for each point in turn.
} step;

static pn_element real(pn_reg x) { return (pn_element){PN_F32, x, 0}; }

static pn_element *arguments_of(const step *s, int point) {
  return &s->arguments[(int64_t)point * s->region->parameters.count];
}

static const pn_index *column_of(const step *s, const pn_index *first, int point) {
  int offset = pn_point_column(s->block, point, s->block->tiling->step);
  return pn_plus_own_column(s->block, pn_index_affine(s->block->emitter->space, first, 1, offset));
}

static pn_element side_at(const step *s, int number, int point) {
  const pn_attention_block *block = s->block;
  const pn_side *side = &block->sides.at[number];
  if (number == block->how->mask && !s->masks)
    return (pn_element){PN_PRED, pn_k_int(s->k, PN_PRED, 1), 0};
  if (side->kind == PN_SIDE_OF_COLUMNS) {
    return pn_load_array(block->emitter, side->array, side->value->type.dtype,
                         column_of(s, s->line, point), true);
  }
  return pn_operand_element(
      block, side->value, pn_thread_row(block, pn_point_row(s->block, point, block->tiling->step)),
      column_of(s, s->column, point));
}

static void gather_arguments(step *s) {
  const pn_attention_block *block = s->block;
  int products = (int)block->how->products;
  s->arguments = PN_NEW_ARRAY(block->emitter->arena, pn_element,
                              (size_t)s->points * s->region->parameters.count);
  block->emitter->vector = block->layout->run;
  block->emitter->epoch++;
  for (int product = 0; product < products; product++) {
    const pn_reg *sums = pn_multiply_factors_at(block, product, s->line);
    for (int i = 0; i < s->points; i++) arguments_of(s, i)[product] = real(sums[i]);
  }
  for (int i = 0; i < s->points; i++) {
    pn_element *rest = arguments_of(s, i) + products;
    rest[0] = real(pn_k_float(s->k, PN_F32, 0));
    for (int side = 0; side < block->sides.count; side++) rest[1 + side] = side_at(s, side, i);
  }
}

static bool has_row(const pn_attention_block *block, int row) {
  return pn_thread_row(block, row)->min < block->rows;
}

// A result of the region, or `outside` past the domain's edge. The builder shares what one
// evaluation has in common with the next, and drops what neither needs.
static pn_element evaluate(const step *s, int point, int result, pn_element outside) {
  if (!has_row(s->block, pn_point_row(s->block, point, s->block->tiling->step))) return outside;
  pn_element results[MOST_RESULTS];
  pn_emit_region(s->k, s->region, arguments_of(s, point), results);
  if (!s->masks) return results[result];
  pn_bound inside = {column_of(s, s->column, point), s->block->columns};
  return pn_element_select(s->k, pn_emit_bound(s->block->emitter, inside), results[result],
                           outside);
}

static const pn_reg *evaluate_all(const step *s, int result, double outside) {
  pn_reg *values = PN_NEW_ARRAY(s->block->emitter->arena, pn_reg, s->points);
  pn_element number = real(pn_k_float(s->k, PN_F32, outside));
  for (int i = 0; i < s->points; i++) values[i] = evaluate(s, i, result, number).re;
  return values;
}

static void fold_weights(const step *s, int first_result) {
  const pn_attention_block *block = s->block;
  pn_element inits[PN_MOST_ROW_SUMS] = {0}, values[PN_MOST_ROW_SUMS] = {0};
  for (int i = 0; i < block->fold_count; i++) inits[i] = pn_fold_init(block, i);
  for (int point = 0; point < s->points; point++) {
    for (int i = 0; i < block->fold_count; i++)
      values[i] = evaluate(s, point, first_result + i, inits[i]);
    pn_fold_into(block, pn_point_row(s->block, point, block->tiling->step), values);
  }
}

// Subtracting first keeps the exponent of the greatest score zero, however large that is.
static pn_reg exp_of_difference(const step *s, pn_reg x, pn_reg shift) {
  pn_kernel_builder *k = s->k;
  pn_reg exponent = pn_k_binary(k, PN_K_MUL, pn_k_binary(k, PN_K_SUB, x, shift),
                                pn_k_float(k, PN_F32, M_LOG2E * pn_exponent_scale(s->block->how)));
  return pn_k_unary(k, PN_K_FAST_EXP2, exponent);
}

static void update(pn_kernel_builder *k, pn_variable variable, pn_kernel_op op, pn_reg x) {
  pn_k_set(k, variable, pn_k_binary(k, op, pn_k_get(k, variable), x));
}

// Folds a row's points, a power of two of them, as a tree. That keeps dependent chains short.
static pn_reg fold_points(const step *s, pn_kernel_op op, const pn_reg *points, int row) {
  pn_reg *own = PN_NEW_ARRAY(s->block->emitter->arena, pn_reg, s->points);
  int count = 0;
  for (int i = 0; i < s->points; i++) {
    if (pn_point_row(s->block, i, s->block->tiling->step) == row) own[count++] = points[i];
  }
  for (; count > 1; count /= 2) {
    for (int64_t i = 0; i < count / 2; i++)
      own[i] = pn_k_binary(s->k, op, own[2 * i], own[2 * i + 1]);
  }
  return own[0];
}

// Raises the maxima, and scales what has been summed so far down to match.
static void follow_maxima(const step *s, const pn_reg *scores, pn_reg lowest_shift,
                          pn_reg *shifts) {
  const pn_attention_block *block = s->block;
  pn_kernel_builder *k = s->k;
  bool is_only_step = block->takes_one_tile && block->tiling->step == block->tiling->tile;
  pn_reg scales[PN_MOST_THREAD_ROWS] = {0};
  for (int row = 0; row < block->thread_rows; row++) {
    pn_reg old = pn_k_get(k, block->maxima[row]);
    pn_reg max = pn_k_binary(k, PN_K_MAX, old,
                             pn_fold_row(block, PN_K_MAX, fold_points(s, PN_K_MAX, scores, row)));
    pn_k_set(k, block->maxima[row], max);
    scales[row] = pn_k_select(k, pn_k_binary(k, PN_K_EQ, old, max), pn_k_float(k, PN_F32, 1),
                              exp_of_difference(s, old, max));
    shifts[row] = pn_k_binary(k, PN_K_MAX, max, lowest_shift);
    if (is_only_step || !has_row(block, row)) scales[row] = pn_k_float(k, PN_F32, 1);
    for (int sum = 0; sum < block->how->sums; sum++)
      update(k, block->sums[sum][row], PN_K_MUL, scales[row]);
  }
  for (int mix = 0; mix < block->how->scalings.count; mix++) {
    int width = pn_mix_panel(block, mix)->width;
    for (int i = 0; i < pn_point_count(block, width); i++) {
      update(k, block->mixes[mix][i], PN_K_MUL, scales[pn_point_row(s->block, i, width)]);
    }
  }
}

static void find_exponentials(const step *s, pn_reg lowest_shift) {
  const pn_attention *how = s->block->how;
  const pn_reg *scores = evaluate_all(s, 0, -INFINITY);
  pn_reg shifts[PN_MOST_THREAD_ROWS] = {0};
  if (how->finds_max) follow_maxima(s, scores, lowest_shift, shifts);
  for (int i = 0; i < s->points; i++) {
    pn_element *exponential = arguments_of(s, i) + how->products;
    pn_reg shift = how->finds_max ? shifts[pn_point_row(s->block, i, s->block->tiling->step)]
                                  : exponential[1 + how->shift].re;
    *exponential = real(exp_of_difference(s, scores[i], shift));
  }
}

static void compute_step(step *s, pn_reg lowest_shift) {
  const pn_attention_block *block = s->block;
  const pn_attention *how = block->how;
  gather_arguments(s);
  if (how->finds_max || how->shift >= 0) find_exponentials(s, lowest_shift);
  // Teams mix in the background, until their sums are first used.
  int mixes = how->scalings.count;
  const pn_reg *mixed[PN_MOST_MIXES] = {0};
  for (int mix = 0; mix < mixes; mix++) {
    mixed[mix] = pn_mix_weights(block, mix, s->line, evaluate_all(s, 1 + mix, 0));
  }
  fold_weights(s, 1 + mixes + (int)how->sums);
  for (int sum = 0; sum < how->sums; sum++) {
    const pn_reg *weights = evaluate_all(s, 1 + mixes + sum, 0);
    for (int row = 0; row < block->thread_rows; row++) {
      update(s->k, block->sums[sum][row], PN_K_ADD, fold_points(s, PN_K_ADD, weights, row));
    }
  }
  for (int mix = 0; mix < mixes; mix++) {
    for (int i = 0; i < pn_point_count(block, pn_mix_panel(block, mix)->width); i++) {
      pn_k_set(s->k, block->mixes[mix][i], mixed[mix][i]);
    }
  }
}

void pn_compute_tile(const pn_attention_block *block, pn_column_tile tile, bool masks,
                     pn_reg lowest_shift) {
  pn_emitter *emitter = block->emitter;
  pn_kernel_builder *k = emitter->k;
  pn_index_space *space = emitter->space;
  int64_t length = block->tiling->tile, steps = length / block->tiling->step;
  pn_reg number = steps > 1 ? pn_k_count_to(k, pn_k_int(k, PN_S32, steps)) : pn_k_int(k, PN_S32, 0);
  const pn_index *first =
      pn_index_affine(space, pn_register_index(emitter, number, steps), block->tiling->step, 0);
  step s = {block,
            k,
            block->task->node->regions.at[0],
            pn_index_scale_add(space, tile.buffer, length, first),
            pn_index_scale_add(space, tile.number, length, first),
            masks,
            .points = pn_point_count(block, block->tiling->step)};
  compute_step(&s, lowest_shift);
  if (steps > 1) pn_k_end(k);
}

pn_element pn_constant_result(const pn_attention_block *block, int result) {
  const pn_graph *region = block->task->node->regions.at[0];
  pn_element *arguments = PN_NEW_ARRAY(block->emitter->arena, pn_element, region->parameters.count);
  pn_element results[MOST_RESULTS];
  for (int i = 0; i < region->parameters.count; i++) {
    arguments[i] = pn_element_zero(block->emitter->k, region->parameters.at[i]->type.dtype);
  }
  pn_emit_region(block->emitter->k, region, arguments, results);
  return results[result];
}
