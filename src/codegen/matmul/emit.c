// The kernel of a tiled product. While one step is multiplied out of shared memory, the loads of
// the next are in flight.
#include "base/numbers.h"
#include "codegen/commands.h"
#include "codegen/matmul/tile.h"

typedef struct {
  pn_tile tile;
  const pn_multiplier *multiplier;
  pn_variable sums[PN_MOST_SUMS];
  int sum_count;
} product;

static product begin_product(pn_emitter *emitter, const pn_task *task, const pn_tiling *tiling,
                             int buffers) {
  const pn_matmul_problem *problem = &task->matmul->problem;
  pn_index_space *space = emitter->space;
  int wave = emitter->target->wave_size, stride = wave;
  product p = {{emitter, task, problem, tiling,
                .threads = wave * pn_tiling_waves(tiling, 0) * pn_tiling_waves(tiling, 1)},
               problem->on_matrix_units ? &pn_mma_multiplier : &pn_fma_multiplier,
               .sum_count = tiling->wave_rows[0] * tiling->wave_rows[1] / wave};
  p.tile.thread = pn_register_index(emitter, pn_k_thread(emitter->k), p.tile.threads);
  p.tile.lane = pn_index_mod(space, p.tile.thread, wave);
  for (int side = 1; side >= 0; stride *= pn_tiling_waves(tiling, side--)) {
    const pn_index *number =
        pn_index_digit(space, p.tile.thread, stride, pn_tiling_waves(tiling, side));
    p.tile.wave_row[side] = pn_index_affine(space, number, tiling->wave_rows[side], 0);
    pn_lay_out_panel(&p.tile, side, p.multiplier, buffers);
  }
  for (int i = 0; i < p.sum_count; i++)
    p.sums[i] = pn_k_variable(emitter->k, pn_register_type(problem->dtype));
  return p;
}

static void clear_sums(const product *p) {
  pn_kernel_builder *k = p->tile.emitter->k;
  pn_reg zero = pn_k_float(k, pn_register_type(p->tile.problem->dtype), 0);
  for (int i = 0; i < p->sum_count; i++) pn_k_set(k, p->sums[i], zero);
}

static pn_element rounded_sum(const product *p, int i) {
  pn_kernel_builder *k = p->tile.emitter->k;
  pn_reg sum = pn_k_get(k, p->sums[i]);
  return pn_element_convert(k, (pn_element){pn_k_type(k, sum), sum, 0},
                            pn_task_output(p->tile.task, 0)->dtype);
}

// Within the block.
static const pn_index *row_of_sum(const product *p, int side, int i) {
  return pn_tile_sum(&p->tile, p->tile.wave_row[side], p->multiplier->row_of_sum(&p->tile, side, i),
                     0);
}

// Returns the number of blocks.
static int64_t place_tile(pn_tile *tile) {
  pn_emitter *emitter = tile->emitter;
  pn_index_space *space = emitter->space;
  const int *rows = tile->tiling->block_rows;
  int64_t tiles[2], stride = 1;
  for (int side = 0; side < 2; side++)
    tiles[side] = pn_ceil_div(tile->problem->rows[side], rows[side]);
  int64_t blocks = tile->problem->batch * tiles[0] * tiles[1];
  const pn_index *block = pn_register_index(emitter, pn_k_block(emitter->k), blocks);
  // The side with fewer tiles varies first, so that the larger one passes through the cache once.
  for (int i = 0, side = tiles[1] <= tiles[0]; i < 2; i++, side = !side) {
    tile->first_row[side] =
        pn_index_affine(space, pn_index_digit(space, block, stride, tiles[side]), rows[side], 0);
    stride *= tiles[side];
  }
  tile->batch = pn_index_div(space, block, stride);
  return blocks;
}

// Adds the terms of a buffer's first `depth` depths, rounded up to whole trips.
static void multiply_buffer(product *p, const pn_index *buffer, pn_reg depth) {
  pn_emitter *emitter = p->tile.emitter;
  pn_kernel_builder *k = emitter->k;
  int each = p->multiplier->depth(&p->tile);
  pn_reg trips = pn_k_binary_int(k, PN_K_SHR, pn_k_binary_int(k, PN_K_ADD, depth, each - 1),
                                 pn_floor_log2(each));
  const pn_index *first =
      pn_register_index(emitter, pn_k_count_to(k, trips), p->tile.tiling->step / each);
  pn_reg sums[PN_MOST_SUMS];
  for (int i = 0; i < p->sum_count; i++) sums[i] = pn_k_get(k, p->sums[i]);
  p->multiplier->multiply(&p->tile, buffer, pn_index_affine(emitter->space, first, each, 0), sums);
  for (int i = 0; i < p->sum_count; i++) pn_k_set(k, p->sums[i], sums[i]);
  pn_k_end(k);
}

static void multiply_in_one_step(product *p) {
  pn_emitter *emitter = p->tile.emitter;
  const pn_index *zero = pn_index_constant(emitter->space, 0);
  for (int side = 0; side < 2; side++) pn_fetch_step(&p->tile, side, zero);
  for (int side = 0; side < 2; side++) pn_stage_step(&p->tile, side, zero, zero);
  pn_k_barrier(emitter->k);
  multiply_buffer(p, zero, pn_k_int(emitter->k, PN_S32, p->tile.problem->depth));
}

// Round n fetches step n and multiplies step n - 1, so each is in the code once. The last round
// fetches the last step again, and does not wait for it.
static void multiply_in_steps(product *p, int64_t steps) {
  pn_emitter *emitter = p->tile.emitter;
  pn_kernel_builder *k = emitter->k;
  pn_index_space *space = emitter->space;
  int64_t whole = p->tile.tiling->step, last = p->tile.problem->depth - (steps - 1) * whole;
  pn_reg round = pn_k_count_to(k, pn_k_int(k, pn_index_type(steps), steps + 1));
  pn_reg more = pn_k_binary_int(k, PN_K_LT, round, steps);
  const pn_index *step =
      pn_register_index(emitter, pn_k_binary_int(k, PN_K_MIN, round, steps - 1), steps);
  const pn_index *buffer = pn_register_index(emitter, pn_k_binary_int(k, PN_K_AND, round, 1), 2);
  for (int side = 0; side < 2; side++) pn_fetch_step(&p->tile, side, step);
  pn_reg depth = pn_k_select(k, more, pn_k_int(k, PN_S32, whole), pn_k_int(k, PN_S32, last));
  depth = pn_k_select(k, pn_k_binary_int(k, PN_K_GT, round, 0), depth, pn_k_int(k, PN_S32, 0));
  multiply_buffer(p, pn_index_affine(space, buffer, -1, 1), depth);
  pn_k_if(k, more);
  for (int side = 0; side < 2; side++) pn_stage_step(&p->tile, side, step, buffer);
  pn_k_barrier(k);
  pn_k_end(k);
  pn_k_end(k);
}

// Fills the outer product's panel from the inner one's sums.
static void forward_sums(const product *inner, const product *outer, const pn_index *first_depth) {
  const pn_tile *tile = &outer->tile;
  const pn_nest *nest = tile->task->matmul->nest;
  pn_emitter *emitter = tile->emitter;
  bool adjacent = tile->problem->depth_minor[nest->side] != nest->fixed;
  int width = adjacent ? inner->multiplier->adjacent_sums(&inner->tile) : 1;
  width = (int)pn_min(width, emitter->target->vector_bytes / pn_dtype_bytes(tile->problem->dtype));
  emitter->vector = width;
  for (int first = 0; first < inner->sum_count; first += width) {
    pn_element elements[4];
    for (int i = 0; i < width; i++) {
      pn_hold_element(emitter, pn_task_output(nest->inner, 0), rounded_sum(inner, first + i));
      elements[i] = pn_panel_element(
          tile, nest->side,
          pn_tile_sum(tile, tile->first_row[nest->side], row_of_sum(inner, nest->fixed, first + i),
                      0),
          pn_tile_sum(tile, first_depth, row_of_sum(inner, !nest->fixed, first + i), 0));
    }
    const pn_index *place = pn_panel_index(tile, nest->side, pn_index_constant(emitter->space, 0),
                                           row_of_sum(inner, nest->fixed, first),
                                           row_of_sum(inner, !nest->fixed, first));
    pn_store_array(emitter, tile->panels[nest->side].array, place, width, elements, 0);
  }
}

// One side is itself a product, which is computed a step at a time and never leaves the block.
static void multiply_nested(product *p, int64_t steps) {
  pn_tile *tile = &p->tile;
  const pn_nest *nest = tile->task->matmul->nest;
  pn_emitter *emitter = tile->emitter;
  pn_kernel_builder *k = emitter->k;
  pn_index_space *space = emitter->space;
  const pn_index *zero = pn_index_constant(space, 0);
  product inner = begin_product(emitter, nest->inner, &nest->tiling, 1);
  inner.tile.batch = pn_index_mod(space, tile->batch, inner.tile.problem->batch);
  inner.tile.first_row[nest->fixed] = tile->first_row[nest->side];
  pn_fetch_step(&inner.tile, nest->fixed, zero);
  pn_stage_step(&inner.tile, nest->fixed, zero, zero);

  pn_reg trip = pn_k_count_to(k, pn_k_int(k, pn_index_type(steps), steps));
  const pn_index *step = pn_register_index(emitter, trip, steps);
  const pn_index *first_depth = pn_index_affine(space, step, tile->tiling->step, 0);
  inner.tile.first_row[!nest->fixed] =
      pn_index_scale_add(space, pn_index_div(space, tile->batch, inner.tile.problem->batch),
                         tile->problem->depth, first_depth);
  pn_fetch_step(&inner.tile, !nest->fixed, zero);
  pn_fetch_step(tile, !nest->side, step);
  pn_stage_step(&inner.tile, !nest->fixed, zero, zero);
  pn_k_barrier(k); // Every thread has also finished the last step.
  pn_stage_step(tile, !nest->side, step, zero);
  clear_sums(&inner);
  multiply_buffer(&inner, zero, pn_k_int(k, PN_S32, inner.tile.problem->depth));
  forward_sums(&inner, p, first_depth);
  pn_k_barrier(k);
  multiply_buffer(p, zero, pn_k_int(k, PN_S32, tile->tiling->step));
  pn_k_end(k);
}

static void store_sums(const product *p) {
  const pn_tile *tile = &p->tile;
  pn_emitter *emitter = tile->emitter;
  const int64_t *rows = tile->problem->rows;
  pn_tensor *result = pn_task_output(tile->task, 0);
  int width = (int)pn_gcd(p->multiplier->adjacent_sums(tile), rows[1]);
  for (int first = 0; first < p->sum_count; first += width) {
    const pn_index *flat = tile->batch;
    pn_reg inside = 0;
    for (int side = 0; side < 2; side++) {
      const pn_index *row = pn_tile_sum(tile, tile->first_row[side], row_of_sum(p, side, first), 0);
      inside = pn_both(emitter, inside, pn_emit_bound(emitter, (pn_bound){row, rows[side]}));
      flat = pn_index_scale_add(emitter->space, flat, rows[side], row);
    }
    pn_element elements[4];
    for (int i = 0; i < width; i++) elements[i] = rounded_sum(p, first + i);
    pn_store_tensor(emitter, result, flat, width, elements, inside);
  }
}

void pn_emit_matmul(pn_codegen *codegen, const pn_task *task) {
  const pn_matmul_problem *problem = &task->matmul->problem;
  const pn_tiling *tiling = &task->matmul->tiling;
  int waves = pn_tiling_waves(tiling, 0) * pn_tiling_waves(tiling, 1);
  pn_emitter *emitter = pn_begin_kernel(codegen, codegen->target->wave_size * waves);
  pn_declare_written(emitter, pn_task_output(task, 0));
  int64_t steps = pn_ceil_div(problem->depth, tiling->step);
  product p = begin_product(emitter, task, tiling, steps > 1 && !task->matmul->nest ? 2 : 1);
  int64_t blocks = place_tile(&p.tile);
  clear_sums(&p);
  if (task->matmul->nest) {
    multiply_nested(&p, steps);
  } else if (steps == 1) {
    multiply_in_one_step(&p);
  } else {
    multiply_in_steps(&p, steps);
  }
  store_sums(&p);
  pn_launch_kernel(emitter, blocks, task->seconds);
}
