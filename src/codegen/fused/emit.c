// Emits fusions: the loop over a block's slices and, inside it, each sweep's loops in turn.
#include <assert.h>
#include <math.h>

#include "base/numbers.h"
#include "codegen/commands.h"
#include "codegen/fused/state.h"

// One of a thread's places along an axis.
typedef struct {
  const pn_index *index;
  pn_reg valid;
} stop;

// The thread's places in one trip of an axis's loop.
typedef struct {
  PN_LIST(stop) stops;
  bool looping;
} batch;

typedef struct {
  pn_emitter *emitter;
  pn_fusion_state *state;
  batch slices, outer, inner;
  pn_position *digits; // Of each of the thread's slices.
  pn_map folds;        // By placed task.
} walker;

const pn_index *pn_at_point(pn_emitter *emitter, const pn_index *index) {
  const pn_fusion_state *state = emitter->fusion;
  return pn_index_substitute(emitter->space, index, state->point->variables,
                             PN_FIRST_FACTOR + state->fusion->factors.count);
}

pn_position pn_domain_position(pn_emitter *emitter, const pn_placed_task *placed) {
  int rank = placed->task->dims.count;
  const pn_index **position = PN_NEW_ARRAY(emitter->arena, const pn_index *, rank);
  for (int d = 0; d < rank; d++) position[d] = pn_at_point(emitter, placed->position[d]);
  return position;
}

// A kernel for any size takes each count to be one too many, so that no guard is proved away.
static const pn_index *counter(pn_emitter *emitter, pn_reg x, int64_t count) {
  return pn_register_index(emitter, x, count + emitter->any_size);
}

static bool loops(const pn_emitter *emitter, const pn_axis *axis) {
  return axis->batches > 1 || (emitter->any_size && axis->depth > 1);
}

// A CPU core works through one stretch. With one vector a trip it can stop exactly at the end.
static const pn_index *open_stretch(pn_emitter *emitter, const pn_axis *axis,
                                    const pn_index *part) {
  pn_kernel_builder *k = emitter->k;
  unsigned flags = (axis->abreast ? PN_INDEPENDENT_TRIPS : 0) |
                   (axis->abreast == 2 ? PN_TWO_VECTORS : 0) |
                   (axis->abreast == 4 ? PN_FOUR_VECTORS : 0);
  int64_t count = pn_ceil_div(axis->extent / axis->vector, axis->depth);
  pn_reg start = pn_emit_index(emitter, pn_index_affine(emitter->space, part, axis->batches, 0));
  pn_reg end =
      pn_k_binary_int(k, PN_K_MIN, pn_k_binary_int(k, PN_K_ADD, start, axis->batches), count);
  return pn_register_index(
      emitter, pn_k_for(k, start, end, pn_k_int(k, pn_k_type(k, start), 1), flags), count);
}

// Opens the loop over a part's batches, if there are several, and returns the batch's number. A
// GPU's blocks take turns, so that together they move through memory in one direction.
static const pn_index *open_loop(pn_emitter *emitter, const pn_axis *axis, const pn_index *part) {
  pn_kernel_builder *k = emitter->k;
  const pn_index *number = part;
  if (loops(emitter, axis)) {
    emitter->epoch++;
    if (!pn_is_gpu(emitter->target)) return open_stretch(emitter, axis, part);
    pn_dtype type = pn_index_type(axis->batches);
    pn_reg end = emitter->any_size ? pn_immediate(emitter, type, axis->batches)
                                   : pn_k_int(k, type, axis->batches);
    const pn_index *trip = counter(emitter, pn_k_count_to(k, end), axis->batches);
    number = pn_index_scale_add(emitter->space, trip, axis->parts, part);
  }
  if (!emitter->fusion->part->schedule.backwards || axis->parts == 1) return number;
  return pn_index_affine(emitter->space, number, -1, axis->parts * axis->batches - 1);
}

static batch open_axis(pn_emitter *emitter, const pn_axis *axis, const pn_index *part,
                       int64_t offset) {
  pn_index_space *space = emitter->space;
  if (!part) part = pn_index_constant(space, 0);
  const pn_index *lane = pn_index_digit(space, emitter->fusion->thread, axis->spacing, axis->lanes);
  const pn_index *first = pn_index_scale_add(space, open_loop(emitter, axis, part),
                                             (int64_t)axis->depth * axis->lanes, lane);
  batch opened = {.looping = loops(emitter, axis)};
  int64_t vectors = axis->extent / axis->vector;
  for (int step = 0; step < axis->depth; step++) {
    const pn_index *number = pn_index_affine(space, first, 1, (int64_t)step * axis->lanes);
    if (emitter->any_size && vectors > 1)
      number = counter(emitter, pn_emit_index(emitter, number), pn_max(number->max, vectors));
    pn_reg valid = pn_both(emitter, 0, pn_emit_bound(emitter, (pn_bound){number, vectors}));
    number = pn_index_clamp(space, number, 0, vectors - 1);
    for (int v = 0; v < axis->vector; v++) {
      PN_PUSH(emitter->arena, &opened.stops,
              (stop){pn_index_affine(space, number, axis->vector, offset + v), valid});
    }
  }
  assert(opened.stops.at);
  return opened;
}

static void close_axis(pn_emitter *emitter, const batch *opened) {
  if (opened->looping) pn_k_end(emitter->k);
  emitter->epoch++;
}

// Stands for an axis that the points at hand do not depend on.
static batch no_axis(pn_emitter *emitter) {
  batch none = {0};
  PN_PUSH(emitter->arena, &none.stops, (stop){pn_index_constant(emitter->space, 0), 0});
  return none;
}

static void set_slices(walker *w, batch slices) {
  w->slices = slices;
  w->digits = PN_NEW_ARRAY(w->emitter->arena, pn_position, slices.stops.count);
  for (int i = 0; i < slices.stops.count; i++) {
    w->digits[i] =
        pn_delinearize(w->emitter->space, slices.stops.at[i].index, w->state->fusion->factors);
  }
}

static pn_point point_at(const walker *w, int copy, int outer, int inner, int unrolled) {
  pn_emitter *emitter = w->emitter;
  int factors = w->state->fusion->factors.count;
  const stop *o = &w->outer.stops.at[outer], *i = &w->inner.stops.at[inner];
  pn_point point = {PN_NEW_ARRAY(emitter->arena, const pn_index *, PN_FIRST_FACTOR + factors),
                    pn_both(emitter, o->valid, i->valid),
                    w->slices.stops.at[copy].valid,
                    copy,
                    outer,
                    inner,
                    unrolled};
  point.variables[PN_OUTER] = o->index;
  point.variables[PN_INNER] = i->index;
  point.variables[PN_UNROLLED] = pn_index_constant(emitter->space, unrolled);
  for (int f = 0; f < factors; f++) point.variables[PN_FIRST_FACTOR + f] = w->digits[copy][f];
  return point;
}

static void stand_at_first_point(walker *w) {
  pn_point first = point_at(w, 0, 0, 0, 0);
  w->state->point = PN_COPY_ARRAY(w->emitter->arena, pn_point, &first, 1);
}

static pn_points points_of(const walker *w, const pn_placed_task *placed) {
  pn_points points = {0};
  for (int inner = 0; inner < w->inner.stops.count; inner++) {
    for (int copy = 0; copy < (placed->uniform ? 1 : w->slices.stops.count); copy++) {
      for (int outer = 0; outer < w->outer.stops.count; outer++) {
        for (int unrolled = 0; unrolled < placed->unrolled; unrolled++) {
          PN_PUSH(w->emitter->arena, &points, point_at(w, copy, outer, inner, unrolled));
        }
      }
    }
  }
  w->emitter->vector = points.count;
  return points;
}

static pn_fold **fold_of(walker *w, const pn_placed_task *placed) {
  return (pn_fold **)pn_map_slot(w->emitter->arena, &w->folds, &placed, sizeof(pn_placed_task *));
}

static pn_element read_access(pn_emitter *emitter, const pn_placed_access *access) {
  return pn_read_tensor(emitter, access->tensor, pn_at_point(emitter, access->index));
}

static void write_output(pn_emitter *emitter, const pn_placed_task *placed, pn_element x) {
  const pn_placed_access *output = &placed->accesses.at[0];
  pn_write_tensor(emitter, placed, output->tensor, pn_at_point(emitter, output->index), x, 0);
}

static void emit_map(pn_emitter *emitter, const pn_placed_task *placed) {
  const pn_task *task = placed->task;
  write_output(emitter, placed,
               task->source ? read_access(emitter, &placed->accesses.at[1])
                            : pn_emit_mapped(emitter, task, pn_domain_position(emitter, placed)));
}

// Asks for a batch's inputs before any is used, since the assembler moves no load past a branch.
static void load_ahead(walker *w) {
  PN_EACH (use, w->state->sweep->accesses) {
    const pn_placed_access *access = use->access;
    if (use->local || access->has_lookup || access->fold_count > 1 || !access->strides[PN_INNER])
      continue;
    pn_points points = points_of(w, use->task);
    PN_EACH (point, points) {
      w->state->point = point;
      if (point->inner % w->state->axes.inner.vector == 0) read_access(w->emitter, access);
    }
  }
}

static void emit_batch(walker *w, const pn_axis *axis, int64_t offset) {
  pn_emitter *emitter = w->emitter;
  const pn_kernel_sweep *sweep = w->state->sweep;
  w->inner = open_axis(emitter, axis, sweep->whole ? NULL : w->state->split, offset);
  if (axis->depth > 1 && pn_is_gpu(emitter->target)) load_ahead(w);
  PN_EACH (placed, sweep->tasks) {
    pn_points points = points_of(w, *placed);
    if ((*placed)->folding) {
      pn_accumulate(emitter, *fold_of(w, *placed), points);
      continue;
    }
    PN_EACH (point, points) {
      w->state->point = point;
      ((*placed)->task->kind == PN_TASK_MAP ? emit_map : pn_emit_update)(emitter, *placed);
    }
  }
  emitter->vector = emitter->target->vector_bytes;
  pn_flush_writes(emitter);
  close_axis(emitter, &w->inner);
}

static void enter_sweep(walker *w, const pn_kernel_sweep *sweep) {
  pn_fusion_state *state = w->state;
  const pn_schedule *schedule = &state->part->schedule;
  state->sweep = sweep;
  state->axes = pn_axes_of(w->emitter->target, sweep, schedule);
  int busy = state->axes.outer.lanes * state->axes.inner.lanes;
  int64_t spacing = pn_min(state->axes.outer.spacing, state->axes.inner.spacing);
  state->leader = pn_is_first(w->emitter, pn_index_digit(w->emitter->space, state->thread,
                                                         spacing * busy, schedule->lanes / busy));
  w->outer = w->inner = no_axis(w->emitter);
}

static void begin_folds(walker *w, bool within_slice) {
  PN_EACH (placed, w->state->sweep->tasks) {
    if (!(*placed)->folding || ((*placed)->folding == PN_FOLDS_WITHIN_SLICE) != within_slice)
      continue;
    stand_at_first_point(w);
    pn_fold *fold = pn_begin_fold(w->emitter, *placed);
    *fold_of(w, *placed) = fold;
  }
}

static void finish_folds(walker *w, bool within_slice) {
  pn_fusion_state *state = w->state;
  PN_EACH (placed, state->sweep->tasks) {
    if (!(*placed)->folding || ((*placed)->folding == PN_FOLDS_WITHIN_SLICE) != within_slice)
      continue;
    w->inner = (*placed)->folding == PN_FOLDS_SLICES
                   ? open_axis(w->emitter, &state->axes.inner,
                               state->sweep->whole ? NULL : state->split, 0)
                   : no_axis(w->emitter);
    pn_finish_fold(w->emitter, *fold_of(w, *placed), points_of(w, *placed));
    pn_flush_writes(w->emitter);
    close_axis(w->emitter, &w->inner);
  }
}

static void emit_sweep(walker *w) {
  pn_emitter *emitter = w->emitter;
  const pn_sweep_axes *axes = &w->state->axes;
  w->outer = open_axis(emitter, &axes->outer, NULL, 0);
  begin_folds(w, true);
  emit_batch(w, &axes->inner, 0);
  int64_t left_over = axes->inner.extent % axes->inner.vector;
  if (left_over) {
    pn_axis tail = axes->inner;
    tail.extent = left_over;
    tail.vector = tail.depth = 1;
    tail.batches = pn_ceil_div(left_over, tail.lanes * tail.parts);
    emit_batch(w, &tail, axes->inner.extent - left_over);
  }
  finish_folds(w, true);
  if (w->outer.looping) pn_order_everything(emitter);
  close_axis(emitter, &w->outer);
}

// Opens or closes a loop or branch of the program.
static void emit_bracket(walker *w, const pn_placed_task *placed) {
  pn_emitter *emitter = w->emitter;
  pn_kernel_builder *k = emitter->k;
  const pn_task *task = placed->task;
  stand_at_first_point(w);
  bool tests = task->kind == PN_TASK_LEAVE_UNLESS || task->kind == PN_TASK_BEGIN_BRANCH;
  pn_reg selector = tests ? read_access(emitter, &placed->accesses.at[0]).re : 0;
  pn_order_after_sweep(emitter);
  pn_order_everything(emitter);
  switch (task->kind) {
  case PN_TASK_BEGIN_REPEAT: {
    pn_reg trip = pn_k_count_to(k, pn_k_int(k, PN_S32, task->node->attributes.repeat.trips));
    write_output(emitter, placed, (pn_element){PN_S32, trip, 0});
    break;
  }
  case PN_TASK_BEGIN_LOOP:
    emitter->codegen->executable->has_while = true;
    pn_k_loop(k);
    break;
  case PN_TASK_LEAVE_UNLESS: pn_k_break_if(k, pn_k_unary(k, PN_K_NOT, selector)); break;
  case PN_TASK_BEGIN_BRANCH: {
    bool last = task->branch == task->node->regions.count - 1;
    pn_k_if(k, pn_k_binary_int(k, last ? PN_K_GE : PN_K_EQ, pn_k_bitcast(k, selector, PN_U32),
                               task->branch));
    break;
  }
  default: pn_k_end(k);
  }
}

static void emit_slices(walker *w) {
  pn_emitter *emitter = w->emitter;
  const pn_part *part = w->state->part;
  pn_axis axis = pn_slice_axis(part->fusion, &part->schedule);
  set_slices(w, open_axis(emitter, &axis, w->state->slice_block, 0));
  // A thread past the last slice must not follow a loop that it cannot keep track of.
  pn_reg needed = part->fusion->diverges ? w->slices.stops.at[0].valid : 0;
  if (needed) pn_k_if(emitter->k, needed);
  PN_EACH (sweep, part->fusion->sweeps) {
    enter_sweep(w, sweep);
    pn_order_before_sweep(emitter);
    if (pn_task_fuses(sweep->tasks.at[0]->task)) {
      emit_sweep(w);
      pn_order_after_sweep(emitter);
    } else {
      emit_bracket(w, sweep->tasks.at[0]);
    }
  }
  if (w->slices.looping) pn_order_everything(emitter);
  if (needed) pn_k_end(emitter->k);
  close_axis(emitter, &w->slices);
}

// Such folds begin before the first slice, and finish after the last.
static void visit_folds_over_slices(walker *w, void (*visit)(walker *w, bool within_slice)) {
  const pn_fusion *fusion = w->state->fusion;
  if (!fusion->folds_slices) return;
  set_slices(w, no_axis(w->emitter));
  PN_EACH (sweep, fusion->sweeps) {
    enter_sweep(w, sweep);
    visit(w, false);
  }
}

static void emit_part(pn_emitter *emitter, const pn_part *part, pn_reg block_number) {
  pn_index_space *space = emitter->space;
  const pn_schedule *schedule = &part->schedule;
  emitter->any_size = schedule->any_size;
  const pn_index *block = counter(emitter, block_number, part->work.blocks);
  pn_axis slices = pn_slice_axis(part->fusion, schedule);
  pn_fusion_state state = {part, part->fusion,
                           pn_register_index(emitter, pn_k_thread(emitter->k), schedule->threads),
                           .slice_block = pn_index_div(space, block, schedule->splits),
                           .split = pn_index_mod(space, block, schedule->splits)};
  state.group = pn_index_digit(space, state.thread, slices.spacing, slices.lanes);
  emitter->fusion = &state;
  walker w = {.emitter = emitter, .state = &state};

  visit_folds_over_slices(&w, begin_folds);
  emit_slices(&w);
  visit_folds_over_slices(&w, finish_folds);
  emitter->fusion = NULL;
}

static void declare(void *emitter, pn_tensor *tensor, bool written) {
  if (written) pn_declare_written(emitter, tensor);
}

// The assembler takes all the registers that it may, which would cost the occupancy that the model
// has counted on.
static void limit_registers(pn_emitter *emitter, const pn_step *step, int64_t blocks) {
  enum { FEWEST = 64, FEWEST_WITH_CONTROL_FLOW = 128 };
  const double headroom = 1.25; // Over the model's estimate.
  const pn_target *target = emitter->target;
  double registers = FEWEST;
  PN_EACH (part, step->parts) {
    registers = fmax(registers, (*part)->fusion->has_control_flow ? FEWEST_WITH_CONTROL_FLOW : 0);
    registers = fmax(registers, headroom * (*part)->work.registers);
  }
  int64_t fitting =
      (int64_t)(target->processor_registers / (registers * step->parts.at[0]->schedule.threads));
  int64_t resident =
      pn_min(pn_min(fitting, target->processor_blocks), pn_ceil_div(blocks, target->processors));
  if (resident > 1 && !step->parts.at[0]->schedule.any_size)
    pn_k_resident_blocks(emitter->k, (int)resident);
}

void pn_emit_fused_step(pn_codegen *codegen, const pn_step *step) {
  pn_emitter *emitter = pn_begin_kernel(codegen, step->parts.at[0]->schedule.threads);
  pn_kernel_builder *k = emitter->k;
  pn_visit_step(codegen->target, step, declare, emitter);
  int64_t total_blocks = 0, blocks = 0;
  PN_EACH (part, step->parts) total_blocks += (*part)->work.blocks;
  limit_registers(emitter, step, total_blocks);
  emitter->streamed = step->streamed;
  PN_EACH (part, step->parts) {
    const pn_kernel_work *work = &(*part)->work;
    pn_reg own = pn_k_binary_int(k, PN_K_SUB, pn_k_block(k), blocks);
    if (step->parts.count > 1) {
      pn_k_if(k, pn_k_binary_int(k, PN_K_LT, pn_k_bitcast(k, own, PN_U32), work->blocks));
    }
    ((*part)->tiles.rows ? pn_emit_transpose : emit_part)(emitter, *part, own);
    if (step->parts.count > 1) pn_k_end(k);
    blocks += work->blocks;
  }
  pn_launch_kernel(emitter, blocks, step->seconds);
}
