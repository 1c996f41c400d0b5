// Counts what a fusion does on a CPU: the cycles that a core spends on instructions, and those that
// it spends moving cache lines. The figures are those of an ordinary core with three vector units.
#include <math.h>

#include "base/numbers.h"
#include "plan/cpu/cpu.h"

enum {
  LINE_BYTES = 64,
  FIRST_LEVEL_BYTES = 32 << 10,
  SECOND_LEVEL_BYTES = 512 << 10,
  WAYS = 8,
  STREAM_BYTES = 512, // The prefetcher follows pieces that are this long,
  MOST_STREAMS = 16,  // or this few.
  MOST_CODE = 20000,
  FUNCTION_CODE = 60, // An empty kernel takes as long to compile as so many instructions.
};

// In cycles.
static const double dependency = 3.5, loop_trip = 1, loop_start = 3;
static const double run_start = 10, masked_step = 6;

enum { SLICES, OUTER, INNER, LOOPS }; // Outermost first.

typedef struct {
  const pn_target *target;
  const pn_fusion *fusion;
  const pn_schedule *schedule;
  pn_kernel_work *work;
  int width;     // Of a vector, in lanes.
  double cycles; // Of one block.
  // Of the current sweep.
  const pn_kernel_sweep *sweep;
  pn_axis axes[LOOPS];
  int lanes_loop;      // LOOPS if there is none.
  double steps[LOOPS]; // How often a block runs each loop's body.
  double runs;
  int abreast, printings; // Vectors in a step, and copies of the code.
} tally;

static const int variables[LOOPS] = {PN_FIRST_FACTOR, PN_OUTER, PN_INNER};

// After how many points along a variable the index first jumps.
static int64_t run_along(const pn_index *index, int variable) {
  int64_t run = INT64_MAX;
  if (!pn_has_bit(index->variables, variable)) return run;
  if (index->operand) run = run_along(index->operand, variable);
  if (index->kind == PN_INDEX_DIV || index->kind == PN_INDEX_MOD)
    run = pn_min(run, index->constant);
  PN_EACH (term, index->terms) run = pn_min(run, run_along(term->atom, variable));
  return run;
}

static int64_t run_of(const tally *t, const pn_placed_access *access, int loop) {
  if (loop != SLICES) return run_along(access->index, variables[loop]);
  int64_t run = run_along(access->index, PN_FIRST_FACTOR + t->fusion->factors.count - 1);
  return access->flat ? run : pn_min(run, t->fusion->regular_slices);
}

static void count_steps(tally *t) {
  double steps = t->sweep->trips;
  t->lanes_loop = LOOPS;
  t->abreast = t->printings = 1;
  for (int loop = 0; loop < LOOPS; loop++) {
    int64_t trips = t->axes[loop].batches, run = trips;
    if (t->axes[loop].abreast) {
      t->lanes_loop = loop;
      PN_EACH (use, t->sweep->accesses) {
        int64_t own = run_of(t, use->access, loop);
        if (own >= t->width) run = pn_min(run, own);
      }
      t->abreast = t->axes[loop].abreast;
      t->printings = t->abreast + (run < trips || run % ((int64_t)t->abreast * t->width));
      if (run < (int64_t)t->abreast * t->width) t->abreast = 1;
      t->runs = steps * (double)trips / (double)run;
      t->cycles += t->runs * ((run < trips ? run_start : 0) + (run % t->width ? masked_step : 0));
      trips = pn_ceil_div(trips, run) * pn_ceil_div(run, t->width);
    }
    if (t->axes[loop].batches > 1) t->cycles += steps * (loop_start + (double)trips * loop_trip);
    t->steps[loop] = steps *= (double)trips;
  }
}

// `varies` has a bit for each loop. The C compiler lifts code out of those that it does not need.
static void count_code(tally *t, unsigned varies, double cycles, double instructions) {
  double copies = 1;
  for (int loop = 0; loop < LOOPS; loop++)
    copies *= pn_has_bit(varies, loop) ? t->axes[loop].depth * t->axes[loop].vector : 1;
  double steps = varies ? t->steps[pn_floor_log2(varies)]
                        : t->sweep->trips * ceil((double)t->axes[SLICES].batches /
                                                 (double)t->fusion->regular_slices);
  t->cycles += steps * copies * cycles;
  t->work->code_instructions += copies * instructions * t->printings;
}

// Whether each lane takes whole aligned pieces of 16 bytes.
static bool moves_in_quads(const tally *t, const pn_sweep_access *use) {
  const pn_placed_access *access = use->access;
  int64_t width = 16 / pn_dtype_bytes(access->tensor->dtype), together = 1;
  const pn_extent sides[] = {{access->fold_count, access->fold_stride},
                             {use->task->unrolled, access->strides[PN_UNROLLED]},
                             {t->axes[INNER].depth, access->strides[PN_INNER]},
                             {t->axes[SLICES].vector, access->strides[PN_FIRST_FACTOR]}};
  for (int i = 0; i < PN_COUNT_OF(sides); i++)
    together *= sides[i].stride == together ? sides[i].count : 1;
  return (width == 4 || width == 8) && together % width == 0 && access->alignment % width == 0 &&
         !(t->lanes_loop == SLICES && t->work->shared_bytes);
}

static double access_cycles(const tally *t, const pn_sweep_access *use, bool on_stack) {
  const pn_placed_access *access = use->access;
  double plain = access->written ? 1 : 0.5, apart = t->width * (access->written ? 1 : 0.7);
  if (t->lanes_loop == LOOPS) return plain + access->digits;
  if (on_stack && t->lanes_loop == SLICES) return access->looks_up ? apart : plain;
  if (access->strides[variables[t->lanes_loop]] > 1 && moves_in_quads(t, use)) apart = 2;
  if (run_of(t, access, t->lanes_loop) < t->width) return 1.5 * apart + 2 * access->digits;
  int64_t stride = access->strides[variables[t->lanes_loop]];
  if (pn_is_complex(access->tensor->dtype)) return stride > 1 ? 2 * apart : 4 * plain;
  if (stride <= 1) return plain + (t->lanes_loop == INNER ? 0 : 0.5 * access->digits);
  return stride == 2 && !access->written ? 2 : apart * (access->looks_up ? 1.5 : 1);
}

// The lines that an access has touched, as loops are added from the inside out.
typedef struct {
  double pieces, piece_bytes;
  double misses[2];  // In the first and second levels.
  int64_t spacing;   // Between pieces. A large power of two leaves most sets of a cache unused.
  bool is_scattered; // Prefetching fails.
} footprint;

static double lines_of(const footprint *r) { return r->pieces * ceil(r->piece_bytes / LINE_BYTES); }

static void extend(footprint *r, int64_t count, int64_t stride_bytes) {
  static const int64_t capacities[] = {FIRST_LEVEL_BYTES, SECOND_LEVEL_BYTES};
  if (count == 1) return;
  footprint before = *r;
  if ((double)stride_bytes <= fmax(r->piece_bytes, LINE_BYTES)) {
    r->piece_bytes += (double)stride_bytes * (double)(count - 1);
  } else {
    r->pieces *= (double)count;
    r->spacing = pn_gcd(r->spacing, (stride_bytes + LINE_BYTES / 2) / LINE_BYTES * LINE_BYTES);
    r->is_scattered |= r->pieces > MOST_STREAMS && r->piece_bytes < STREAM_BYTES;
  }
  for (int level = 0; level < 2; level++) {
    double apart = before.spacing ? (double)pn_gcd(before.spacing, capacities[level] / WAYS) : 0;
    double taken = fmax(lines_of(&before) * LINE_BYTES * 2, before.pieces * apart);
    r->misses[level] *=
        taken <= (double)capacities[level] ? lines_of(r) / lines_of(&before) : (double)count;
  }
}

static void count_lines(tally *t, const pn_sweep_access *use) {
  const double second_level_cycles = 2, streamed_cycles = 3, scattered_cycles = 12, far_cycles = 30;
  const pn_placed_access *access = use->access;
  int64_t bytes = pn_dtype_bytes(access->tensor->dtype),
          tensor_bytes = pn_tensor_bytes(access->tensor);
  *(access->written ? &t->work->written_bytes : &t->work->read_bytes) +=
      use->again ? 0 : use->bytes;
  if (use->nearby || tensor_bytes <= FIRST_LEVEL_BYTES / 2) return;
  footprint r = {1, (double)bytes, {1, 1}, 0, false};
  extend(&r, access->fold_count, access->fold_stride * bytes);
  extend(&r, use->task->unrolled, access->strides[PN_UNROLLED] * bytes);
  int64_t abreast[LOOPS] = {t->schedule->slice_vector, 1, 1};
  if (t->lanes_loop < LOOPS)
    abreast[t->lanes_loop] = pn_min(t->axes[t->lanes_loop].batches, (int64_t)t->abreast * t->width);
  for (int loop = INNER; loop >= 0; loop--)
    extend(&r, abreast[loop], access->strides[variables[loop]] * bytes);
  for (int loop = INNER; loop >= 0; loop--) {
    const pn_axis *axis = &t->axes[loop];
    int64_t points = axis->batches * axis->depth * axis->vector,
            stride = access->strides[variables[loop]] * bytes;
    int64_t run = pn_max(pn_min(points, run_of(t, access, loop)), abreast[loop]);
    extend(&r, pn_ceil_div(run, abreast[loop]), stride * abreast[loop]);
    int64_t jump = loop == SLICES  ? access->row_stride
                   : loop == INNER ? access->run_stride
                                   : run * access->strides[PN_OUTER];
    extend(&r, pn_ceil_div(points, run), jump * bytes);
  }
  double slice_bytes =
      t->fusion->memory_bytes / (double)t->fusion->slices * (double)abreast[SLICES];
  bool fresh = use->again || (use->local && !access->written),
       near = tensor_bytes <= SECOND_LEVEL_BYTES / 2;
  if (fresh && slice_bytes <= FIRST_LEVEL_BYTES) return;
  near |= fresh && slice_bytes <= SECOND_LEVEL_BYTES;
  double beyond = !r.is_scattered                             ? streamed_cycles
                  : tensor_bytes < t->target->cache_bytes / 2 ? scattered_cycles
                                                              : far_cycles;
  double cycles = (r.misses[0] * second_level_cycles + (near ? 0 : r.misses[1] * beyond)) *
                  (access->written ? 1.5 : 1);
  t->work->read_requests +=
      t->sweep->trips * cycles * (double)t->work->blocks / PN_CPU_REQUEST_CYCLES;
  if (fresh && slice_bytes > (double)t->target->cache_bytes / 2)
    t->work->remissed_bytes += use->bytes;
}

static void count_access(tally *t, const pn_sweep_access *use) {
  const pn_placed_access *access = use->access;
  pn_local_home home = pn_reach_of(t->target, t->fusion, use, t->schedule);
  if (home == PN_HOME_REGISTERS) return;
  bool global = home == PN_HOME_GLOBAL;
  unsigned varies = access->index->variables >> PN_FIRST_FACTOR ? 1 << SLICES : 0;
  for (int loop = OUTER; loop < LOOPS; loop++)
    varies |= (unsigned)pn_has_bit(access->index->variables, variables[loop]) << loop;
  double count =
      (double)access->fold_count *
      (pn_has_bit(access->index->variables, PN_UNROLLED) ? (double)use->task->unrolled : 1);
  if (access->written && use->task->folding > PN_FOLDS_WITHIN_SLICE)
    count /= (double)t->axes[SLICES].batches * t->schedule->slice_vector;
  double cycles = access_cycles(t, use, !global);
  count_code(t, varies, count * cycles, count * (2 + access->digits + (cycles > 2 ? t->width : 0)));
  if (global) count_lines(t, use);
}

// An accumulator waits for itself, and has to be merged if its terms come in lanes.
static bool count_fold(tally *t, const pn_placed_task *placed, double *waiting) {
  const pn_task *task = placed->task;
  double combiner = fmax(pn_region_instructions(t->target, task->node->regions.at[0]), 1);
  double values = (double)placed->unrolled * t->schedule->slice_vector;
  if (placed->folding == PN_FOLDS_SLICES) {
    if (t->axes[INNER].batches == 1) return true;
    for (int i = 0; i < task->write_count; i++)
      t->work->shared_bytes += t->axes[INNER].batches * placed->unrolled *
                               pn_dtype_bytes(pn_task_output(task, i)->dtype);
    count_code(t, 1 << INNER,
               1.5 * task->write_count * (double)placed->unrolled *
                   (t->work->shared_bytes > FIRST_LEVEL_BYTES / 2 ? 2 : 1),
               8);
    return t->lanes_loop != SLICES;
  }
  double copies = t->abreast;
  if (t->axes[INNER].batches > 1 || placed->folding == PN_FOLDS_EVERYTHING)
    *waiting = fmax(*waiting, t->steps[INNER] * dependency * sqrt(combiner) / copies);
  if (t->lanes_loop == INNER && placed->folding == PN_FOLDS_WITHIN_SLICE) {
    t->cycles += t->steps[OUTER] * values * (2 + copies) * (2 + combiner);
    t->work->code_instructions += values * (2 + copies) * (1 + combiner);
  }
  return true;
}

// The cycles of each of so many instructions. Most of them wait for the one before, and the core
// looks only so far ahead for others to run meanwhile.
static double arithmetic(const tally *t, double instructions) {
  const double least = 0.35, alone = 1.6, window = 60;
  return pn_blend(least, alone / t->abreast / (1 + window / fmax(instructions * t->abreast, 1)));
}

static bool count_sweep(tally *t, const pn_kernel_sweep *sweep) {
  pn_sweep_axes axes = pn_cpu_axes_of(sweep, t->schedule);
  double before = t->cycles, waiting = 0;
  t->sweep = sweep;
  t->axes[OUTER] = axes.outer;
  t->axes[INNER] = axes.inner;
  count_steps(t);
  for (int along = 0; along < PN_ALONG_SETS; along++) {
    unsigned varies = (along & PN_ALONG_SLICES ? 1U << SLICES : 0) |
                      (along & PN_ALONG_OUTER ? 1U << OUTER : 0) |
                      (along & PN_ALONG_INNER ? 1U << INNER : 0);
    count_code(t, varies, sweep->instructions[along] * arithmetic(t, sweep->instructions[along]),
               sweep->instructions[along]);
  }
  PN_EACH (use, sweep->accesses) count_access(t, use);
  PN_EACH (placed, sweep->tasks) {
    if ((*placed)->folding && !count_fold(t, *placed, &waiting)) return false;
  }
  t->cycles = fmax(t->cycles, before + waiting);
  return true;
}

bool pn_describe_cpu_work(const pn_target *target, const pn_fusion *fusion,
                          const pn_schedule *schedule, pn_kernel_work *work) {
  tally t = {target,
             fusion,
             schedule,
             work,
             target->vector_bytes / 4,
             .axes = {pn_slice_axis(fusion, schedule)}};
  work->code_instructions = FUNCTION_CODE;
  if (t.axes[SLICES].abreast) work->shared_bytes *= t.width * t.axes[SLICES].abreast;
  PN_EACH (sweep, fusion->sweeps) {
    if (!count_sweep(&t, sweep)) return false;
  }
  // Lanes that leave a loop early wait for the last.
  if (fusion->diverges && t.axes[SLICES].abreast) t.cycles *= 1.5;
  if (fusion->has_control_flow) t.cycles *= 1.15; // The C compiler does worse in a deep nest.
  work->instructions += t.cycles * PN_CPU_ISSUE_WIDTH;
  return work->code_instructions <= MOST_CODE || fusion->tasks.count == 1;
}
