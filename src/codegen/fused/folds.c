// Reductions: each thread folds its own points, then the threads combine by shuffles within a wave
// and through shared memory between waves. The order is fixed, so results repeat exactly.
#include "base/numbers.h"
#include "codegen/elementwise.h"
#include "codegen/fused/state.h"

struct pn_fold {
  const pn_placed_task *placed;
  int width;                      // Results of the reduction.
  int slots;                      // Elements of each that a thread is working on.
  pn_element_variable *variables; // By slot and result.
  pn_kernel_array
      *rows; // Or by result: the sums over slices, where they are too many for registers.
};

static int slot_of(const pn_fusion_state *state, const pn_fold *fold, const pn_point *point) {
  int row = fold->placed->folding == PN_FOLDS_WITHIN_SLICE
                ? point->copy * state->axes.outer.vector + point->outer
            : fold->placed->folding == PN_FOLDS_SLICES ? point->inner
                                                       : 0;
  return row * (int)fold->placed->unrolled + point->unrolled;
}

// A fold over slices begins before any task has run, so it cannot read back a stored constant.
static pn_element initial_value(pn_emitter *emitter, const pn_task *task, int result) {
  const pn_value *init = task->node->operands.at[task->write_count + result];
  const void *fixed = pn_splat_element(init);
  return fixed ? pn_element_constant(emitter->k, init->type.dtype, fixed)
               : pn_emit_value(emitter, task->scope, init, NULL);
}

static void begin_rows(pn_emitter *emitter, pn_fold *fold) {
  pn_kernel_builder *k = emitter->k;
  int64_t length = emitter->fusion->axes.inner.batches * fold->slots;
  fold->rows = PN_NEW_ARRAY(emitter->arena, pn_kernel_array, fold->width);
  pn_reg at = pn_k_for(k, pn_k_int(k, PN_S32, 0), pn_k_int(k, PN_S32, length),
                       pn_k_int(k, PN_S32, 1), PN_INDEPENDENT_TRIPS);
  for (int i = 0; i < fold->width; i++) {
    pn_element x = initial_value(emitter, fold->placed->task, i);
    fold->rows[i] = pn_shared_array(emitter, length * pn_dtype_bytes(x.dtype));
    pn_element_store(k, (pn_address){fold->rows[i], at, pn_dtype_bytes(x.dtype), 0}, 1, &x, 0);
  }
  pn_k_end(k);
}

pn_fold *pn_begin_fold(pn_emitter *emitter, const pn_placed_task *placed) {
  const pn_fusion_state *state = emitter->fusion;
  const pn_task *task = placed->task;
  const pn_axis *inner = &state->axes.inner;
  pn_fold *fold = PN_NEW(emitter->arena, pn_fold);
  *fold = (pn_fold){placed, task->write_count, .slots = 0};
  pn_point last = {.copy = placed->uniform ? 0 : state->part->schedule.slice_vector - 1,
                   .outer = state->axes.outer.vector - 1,
                   .inner = inner->depth * inner->vector - 1,
                   .unrolled = (int)placed->unrolled - 1};
  fold->slots = slot_of(state, fold, &last) + 1;
  if (placed->folding == PN_FOLDS_SLICES && inner->batches > 1) {
    begin_rows(emitter, fold);
    return fold;
  }
  int count = fold->slots * fold->width;
  fold->variables = PN_NEW_ARRAY(emitter->arena, pn_element_variable, count);
  for (int i = 0; i < count; i++) {
    fold->variables[i] = pn_element_declare(
        emitter->k, task->node->operands.at[fold->width + i % fold->width]->type.dtype);
    pn_element_set(emitter->k, fold->variables[i], initial_value(emitter, task, i % fold->width));
  }
  return fold;
}

// Of accumulator `i` at the current inner point.
static pn_address place_in_row(pn_emitter *emitter, const pn_fold *fold, int i, pn_dtype dtype) {
  const pn_fusion_state *state = emitter->fusion;
  int64_t length = state->axes.inner.batches;
  const pn_index *along = pn_index_mod(emitter->space, state->point->variables[PN_INNER], length);
  return pn_element_address(emitter, fold->rows[i % fold->width], dtype,
                            pn_index_affine(emitter->space, along, 1, i / fold->width * length));
}

static pn_element *get_all(pn_emitter *emitter, const pn_fold *fold) {
  int count = fold->slots * fold->width;
  pn_element *values = PN_NEW_ARRAY(emitter->arena, pn_element, count);
  for (int i = 0; i < count; i++) {
    pn_dtype dtype = fold->placed->task->node->results.at[i % fold->width]->type.dtype;
    if (fold->rows) {
      pn_element_load(emitter->k, place_in_row(emitter, fold, i, dtype), dtype, 1, &values[i]);
    } else {
      values[i] = pn_element_get(emitter->k, fold->variables[i]);
    }
  }
  return values;
}

static void set_all(pn_emitter *emitter, const pn_fold *fold, const pn_element *values) {
  for (int i = 0; i < fold->slots * fold->width; i++) {
    if (fold->rows) {
      pn_element_store(emitter->k, place_in_row(emitter, fold, i, values[i].dtype), 1, &values[i],
                       0);
    } else {
      pn_element_set(emitter->k, fold->variables[i], values[i]);
    }
  }
}

void pn_accumulate(pn_emitter *emitter, pn_fold *fold, pn_points points) {
  pn_fusion_state *state = emitter->fusion;
  const pn_task *task = fold->placed->task;
  state->point = points.at;
  pn_element *values = get_all(emitter, fold);
  int rank = pn_rank(task->node->results.at[0]);
  PN_EACH (point, points) {
    state->point = point;
    pn_element *totals = &values[(size_t)slot_of(state, fold, point) * fold->width];
    pn_element *next = PN_COPY_ARRAY(emitter->arena, pn_element, totals, fold->width);
    pn_position domain = pn_domain_position(emitter, fold->placed);
    pn_emit_fold(emitter, task->scope, task->node,
                 pn_map_reduced(emitter->space, task->node, domain, domain + rank), next);
    pn_reg counts = fold->placed->folding == PN_FOLDS_SLICES ? 0 : point->valid;
    if (fold->placed->folding != PN_FOLDS_WITHIN_SLICE)
      counts = pn_both(emitter, counts, point->slice_valid);
    for (int i = 0; i < fold->width; i++) {
      totals[i] = counts ? pn_element_select(emitter->k, counts, next[i], totals[i]) : next[i];
    }
  }
  set_all(emitter, fold, values);
}

// totals = combiner(totals, others), or the other way round where `swapped` holds.
static void combine(pn_emitter *emitter, const pn_fold *fold, pn_element *totals,
                    const pn_element *others, pn_reg swapped) {
  pn_element *arguments = PN_NEW_ARRAY(emitter->arena, pn_element, 2 * (size_t)fold->width);
  for (int i = 0; i < fold->width; i++) {
    arguments[i] =
        swapped ? pn_element_select(emitter->k, swapped, others[i], totals[i]) : totals[i];
    arguments[fold->width + i] =
        swapped ? pn_element_select(emitter->k, swapped, totals[i], others[i]) : others[i];
  }
  pn_emit_region(emitter->k, fold->placed->task->node->regions.at[0], arguments, totals);
}

// Leaves the same total in all of `lanes` threads of a wave, `spacing` apart.
static void combine_in_wave(pn_emitter *emitter, const pn_fold *fold, pn_element *totals,
                            int spacing, int lanes) {
  pn_kernel_builder *k = emitter->k;
  pn_op op = pn_region_op(fold->placed->task->node->regions.at[0]);
  bool commutes = op != PN_OP_COUNT && pn_has_trait(op, PN_COMMUTES);
  pn_element *others = PN_NEW_ARRAY(emitter->arena, pn_element, fold->width);
  for (int bit = spacing; bit < spacing * lanes; bit *= 2) {
    pn_reg upper =
        pn_k_binary_int(k, PN_K_NE, pn_k_binary_int(k, PN_K_AND, pn_k_thread(k), bit), 0);
    for (int at = 0; at < fold->slots * fold->width; at += fold->width) {
      for (int i = 0; i < fold->width; i++) {
        others[i] = pn_element_shuffle(k, PN_SHUFFLE_XOR, totals[at + i], pn_k_int(k, PN_S32, bit));
      }
      combine(emitter, fold, &totals[at], others, commutes ? 0 : upper);
    }
  }
}

// Each wave posts its totals, and every thread then folds all the posts for its own results,
// sharing that work with the lanes next to it when there are many.
static void combine_waves(pn_emitter *emitter, const pn_fold *fold, pn_element *totals,
                          const pn_axis *axis, int in_wave) {
  pn_index_space *space = emitter->space;
  pn_fusion_state *state = emitter->fusion;
  int waves = axis->lanes / in_wave, posts = state->part->schedule.threads / in_wave;
  int helpers = waves > 4 ? (int)pn_min(in_wave, waves) : 1;
  const pn_index *low = pn_index_mod(space, state->thread, axis->spacing);
  const pn_index *lane = pn_index_digit(space, state->thread, axis->spacing, in_wave);
  const pn_index *own = pn_index_scale_add(
      space, pn_index_div(space, state->thread, (int64_t)axis->spacing * in_wave), axis->spacing,
      low);
  const pn_index *first = pn_index_scale_add(
      space, pn_index_div(space, state->thread, (int64_t)axis->spacing * axis->lanes),
      (int64_t)waves * axis->spacing,
      pn_index_scale_add(space, pn_index_mod(space, lane, helpers), axis->spacing, low));

  pn_kernel_array *boards = PN_NEW_ARRAY(emitter->arena, pn_kernel_array, fold->width);
  pn_reg posting = pn_is_first(emitter, lane);
  for (int i = 0; i < fold->width; i++) {
    pn_dtype dtype = totals[i].dtype;
    boards[i] = pn_shared_array(emitter, (int64_t)fold->slots * posts * pn_dtype_bytes(dtype));
    for (int slot = 0; slot < fold->slots; slot++) {
      const pn_index *at = pn_index_affine(space, own, 1, (int64_t)slot * posts);
      pn_store_array(emitter, boards[i], at, 1, &totals[slot * fold->width + i], posting);
    }
  }
  pn_k_barrier(emitter->k);
  state->barriers++;
  state->unordered = true;
  emitter->epoch++;

  pn_element *others = PN_NEW_ARRAY(emitter->arena, pn_element, fold->width);
  for (int slot = 0; slot < fold->slots; slot++) {
    pn_element *total = &totals[(size_t)slot * fold->width];
    for (int wave = 0; wave < waves; wave += helpers) {
      const pn_index *at =
          pn_index_affine(space, first, 1, (int64_t)slot * posts + (int64_t)wave * axis->spacing);
      for (int i = 0; i < fold->width; i++) {
        (wave ? others : total)[i] = pn_load_array(emitter, boards[i], total[i].dtype, at, true);
      }
      if (wave) combine(emitter, fold, total, others, 0);
    }
  }
  combine_in_wave(emitter, fold, totals, axis->spacing, helpers);
}

static void combine_along(pn_emitter *emitter, const pn_fold *fold, pn_element *totals,
                          const pn_axis *axis) {
  int in_wave = (int)pn_clamp(emitter->target->wave_size / axis->spacing, 1, axis->lanes);
  combine_in_wave(emitter, fold, totals, axis->spacing, in_wave);
  if (in_wave < axis->lanes) combine_waves(emitter, fold, totals, axis, in_wave);
}

// The lanes of a CPU's vectors have each folded some of the points.
static void merge_lanes(pn_emitter *emitter, const pn_fold *fold) {
  pn_kernel_builder *k = emitter->k;
  pn_k_merge_lanes(k);
  pn_element *totals = get_all(emitter, fold), *others = get_all(emitter, fold);
  for (int i = 0; i < fold->slots * fold->width; i++) {
    others[i].re = pn_k_get_other(k, fold->variables[i].re);
    if (others[i].im) others[i].im = pn_k_get_other(k, fold->variables[i].im);
  }
  for (int at = 0; at < fold->slots * fold->width; at += fold->width)
    combine(emitter, fold, &totals[at], &others[at], 0);
  set_all(emitter, fold, totals);
  pn_k_end(k);
}

static pn_reg leads_axis(pn_emitter *emitter, const pn_axis *axis) {
  return pn_is_first(
      emitter, pn_index_digit(emitter->space, emitter->fusion->thread, axis->spacing, axis->lanes));
}

void pn_finish_fold(pn_emitter *emitter, pn_fold *fold, pn_points points) {
  pn_fusion_state *state = emitter->fusion;
  const pn_placed_task *placed = fold->placed;
  pn_axis slices = pn_slice_axis(state->fusion, &state->part->schedule);
  if ((state->axes.inner.abreast && placed->folding != PN_FOLDS_SLICES) ||
      (slices.abreast && placed->folding != PN_FOLDS_WITHIN_SLICE)) {
    merge_lanes(emitter, fold);
  }
  state->point = points.at;
  pn_element *totals = get_all(emitter, fold);
  pn_reg writes = 0;
  if (placed->folding != PN_FOLDS_SLICES) {
    combine_along(emitter, fold, totals, &state->axes.inner);
    writes = leads_axis(emitter, &state->axes.inner);
  }
  if (placed->folding != PN_FOLDS_WITHIN_SLICE) {
    combine_along(emitter, fold, totals, &slices);
    writes = pn_both(emitter, writes, leads_axis(emitter, &slices));
  }
  PN_EACH (point, points) {
    state->point = point;
    for (int i = 0; i < fold->width; i++) {
      const pn_placed_access *output = &placed->accesses.at[i];
      pn_write_tensor(emitter, placed, output->tensor, pn_at_point(emitter, output->index),
                      totals[slot_of(state, fold, point) * fold->width + i], writes);
    }
  }
}
