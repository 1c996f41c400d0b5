// Searches for the cheapest schedule of a fusion: a few natural ones first, then, if asked to be
// thorough, downhill from each by doubling and halving.
#include "plan/schedule/search.h"

#include <math.h>

#include "base/numbers.h"
#include "plan/cpu/cpu.h"

enum {
  USUAL_THREADS = 256,
  POINTS_PER_THREAD = 16,
  MOST_UNROLL = 64,
  MOST_CLIMBS = 12,
  LONG_ROW = 8192,
};

// A change must gain this much to be taken, so that similar kernels end up alike.
static const double least_gain = 0.98;

typedef struct {
  pn_planner *planner;
  const pn_target *target;
  pn_anchor anchor;
  const pn_fusion *fusion; // NULL if the anchor gives none.
  unsigned flags;
  pn_part best; // Without a fusion, only the price to beat.
} search;

static search begin_search(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, unsigned flags) {
  return (search){planner, planner->target, anchor, pn_fuse(planner, tasks, anchor),
                  .flags = flags};
}

static double price_of(const pn_choice *choice) {
  return choice->part ? choice->part->price : INFINITY;
}

static pn_choice choice_of(pn_planner *planner, const pn_part *part, pn_anchor anchor) {
  return (pn_choice){PN_COPY_ARRAY(planner->arena, pn_part, part, 1), anchor};
}

// What it takes to finish the reductions that a schedule leaves partial.
static double finishing_seconds(const search *s, const pn_schedule *schedule) {
  double bytes = 0;
  PN_EACH (placed, s->fusion->tasks) {
    int64_t count = pn_partial_count(s->fusion, *placed, schedule);
    for (int i = 0; count > 1 && i < (*placed)->task->write_count; i++) {
      bytes += (double)count * (double)pn_tensor_bytes(pn_task_output((*placed)->task, i));
    }
  }
  if (!bytes) return 0;
  if (s->flags & PN_SEARCH_NO_PARTIALS || !s->fusion->has_fixed_inits) return INFINITY;
  // With few enough of them, one block can finish them and go on to what follows.
  double in_one_block = bytes * s->target->processors / (8 * s->target->cache_bandwidth);
  return 1.25 * s->target->launch_seconds + fmin(in_one_block, s->target->launch_seconds) +
         pn_streaming_time(s->target, 2 * bytes, 0);
}

// Schedules that do the same work differ only in a bound that nothing reaches.
static void note_priced(const search *s, const pn_part *part) {
  pn_arena *arena = s->planner->arena;
  pn_priced *priced = s->planner->priced;
  const pn_kernel_work *work = &part->work;
  const double key[] = {(double)work->blocks, work->threads, work->instructions, part->price};
  void **seen = pn_map_slot(arena, &priced->seen, key, sizeof key);
  if (*seen || isinf(part->price)) return;
  *seen = priced;
  PN_PUSH(arena, &priced->choices, choice_of(s->planner, part, s->anchor));
}

static pn_part price(const search *s, pn_schedule schedule) {
  pn_part part = {s->fusion, schedule, .price = INFINITY};
  if (!pn_describe_work(s->target, s->fusion, &schedule, &part.work)) return part;
  part.estimate = pn_kernel_time(s->target, &part.work);
  part.finishing = finishing_seconds(s, &schedule);
  part.price =
      pn_price_with_compile(s->target, part.estimate.seconds, part.work.code_instructions) +
      part.finishing;
  if (s->planner->priced) note_priced(s, &part);
  return part;
}

// The schedule's neighbour number `move`; false when there are no more.
static bool neighbour(pn_schedule *schedule, int move) {
  int grow = move % 2;
  int *sizes[] = {&schedule->lanes, &schedule->threads, &schedule->slice_vector, &schedule->vector,
                  &schedule->unroll};
  int64_t *counts[] = {&schedule->batches, &schedule->splits};
  int which = move / 2, count = which - PN_COUNT_OF(sizes);
  if (which < PN_COUNT_OF(sizes)) {
    *sizes[which] = grow ? *sizes[which] * 2 : *sizes[which] / 2;
  } else if (count < PN_COUNT_OF(counts)) {
    *counts[count] = grow ? *counts[count] * 2 : (*counts[count] + 1) / 2;
  } else if (count == PN_COUNT_OF(counts)) {
    schedule->lanes = grow ? schedule->lanes * 2 : schedule->lanes / 2;
    schedule->threads = grow ? schedule->threads * 2 : schedule->threads / 2;
  } else {
    return false;
  }
  schedule->unroll = (int)pn_min(schedule->unroll, MOST_UNROLL);
  schedule->vector = (int)pn_min(schedule->vector, POINTS_PER_THREAD);
  schedule->slice_vector = (int)pn_min(schedule->slice_vector, POINTS_PER_THREAD);
  return true;
}

static void start_from(search *s, pn_schedule seed) {
  pn_part here = price(s, seed);
  for (int climb = 0; s->flags & PN_SEARCH_THOROUGH && climb < MOST_CLIMBS; climb++) {
    if (here.price > 4 * s->best.price) break;
    pn_part best = here;
    pn_schedule next = here.schedule;
    for (int move = 0; neighbour(&next, move); move++, next = here.schedule) {
      pn_part there = price(s, next);
      if (there.price < best.price) best = there;
    }
    if (!(best.price < least_gain * here.price)) break;
    here = best;
  }
  if (here.price < least_gain * s->best.price) s->best = here;
}

// Adds blocks along the inner points, or takes them away along the slices, to fill the chip once.
static void start_balanced(search *s, pn_schedule seed) {
  const pn_fusion *fusion = s->fusion;
  int64_t wanted = (int64_t)s->target->processors * 4;
  int64_t blocks = pn_block_count(fusion, &seed);
  if (fusion->folds_slices) seed.batches = pn_ceil_div(blocks, wanted);
  start_from(s, seed);
  int64_t steps = fusion->widest / ((int64_t)seed.lanes * seed.unroll);
  if (fusion->splittable && blocks < wanted && steps > 1 && seed.splits == 1) {
    seed.splits = pn_min(steps, wanted / blocks);
    start_from(s, seed);
  }
}

// Threads that give every processor one block.
static int64_t chip_threads(const search *s) {
  return (int64_t)s->target->processors * USUAL_THREADS;
}

// Adjacent threads share a slice.
static void seed_rows(search *s, int vector) {
  const pn_fusion *fusion = s->fusion;
  const pn_target *target = s->target;
  int64_t widest = fusion->widest;
  int64_t wanted = pn_max(pn_ceil_div(widest, POINTS_PER_THREAD),
                          pn_min(widest, chip_threads(s) / fusion->slices));
  int64_t most =
      pn_min(widest > LONG_ROW ? 2 * USUAL_THREADS : USUAL_THREADS, target->block_threads);
  int lanes = (int)pn_min(pn_ceil_power_of_two(wanted), most);
  int unroll =
      widest <= (int64_t)lanes * 2 * POINTS_PER_THREAD ? 2 * POINTS_PER_THREAD : POINTS_PER_THREAD;
  pn_schedule rows = pn_plain_schedule((int)pn_max(lanes, USUAL_THREADS), lanes, unroll);
  rows.vector = vector;
  if (fusion->diverges && (lanes != target->wave_size || !pn_has_waves(target)))
    rows.threads = rows.lanes = (int)pn_max(lanes, target->wave_size);
  if (fusion->has_control_flow && fusion->slices == 1)
    rows.threads = (int)pn_max(rows.lanes, target->wave_size);
  start_balanced(s, rows);
  if (fusion->folds_slices && fusion->splittable && widest > (int64_t)rows.lanes * vector) {
    // Tiles: with a part of each row, a thread has few sums over the rows to keep.
    rows.splits = pn_ceil_div(widest, (int64_t)rows.lanes * vector);
    start_balanced(s, rows);
  }
}

// Adjacent threads take adjacent slices: as many in a block as still leaves a block for every
// processor.
static void seed_columns(search *s, int slice_vector) {
  const pn_fusion *fusion = s->fusion;
  int64_t widest = fusion->widest, vectors = fusion->slices / slice_vector;
  int64_t groups = pn_clamp(vectors / s->target->processors, 2, s->target->wave_size);
  if (widest * fusion->slices > 64 * chip_threads(s))
    groups = pn_min(vectors, s->target->wave_size);
  int lanes =
      (int)pn_min(USUAL_THREADS / pn_ceil_power_of_two(groups), pn_ceil_power_of_two(widest));
  if (vectors > 2 * chip_threads(s)) lanes = 1;
  pn_schedule columns = pn_plain_schedule(USUAL_THREADS, lanes, POINTS_PER_THREAD / 2);
  columns.slices_minor = true;
  columns.slice_vector = slice_vector;
  start_balanced(s, columns);
  // And with just one cache line of them, leaving it to splits to make enough blocks.
  const int line_vectors = 8;
  if (!fusion->splittable || groups == line_vectors || widest < USUAL_THREADS) return;
  columns.lanes = USUAL_THREADS / line_vectors;
  start_balanced(s, columns);
}

static void seed_gpu(search *s) {
  const pn_fusion *fusion = s->fusion;
  int vector = pn_bulk_vector(s->target, fusion);
  int slice_vector = fusion->diverges ? 1 : (int)pn_gcd(vector, fusion->regular_slices);
  if (fusion->widest <= PN_THREAD_POINTS) {
    pn_schedule each_thread = pn_plain_schedule(USUAL_THREADS, 1, PN_THREAD_POINTS);
    each_thread.vector = vector;
    if (fusion->widest == 1 && fusion->slices > 2 * chip_threads(s))
      each_thread.slice_vector = slice_vector;
    start_balanced(s, each_thread);
  }
  if (fusion->widest == 1) return;
  seed_rows(s, vector);
  if (fusion->slices > 1 && !fusion->diverges) seed_columns(s, slice_vector);
}

static void seed_one_thread(search *s) {
  pn_schedule serial = pn_plain_schedule(1, 1, PN_FEW_POINTS);
  serial.batches = s->fusion->slices;
  start_from(s, serial);
}

// A CPU has few enough schedules to price them all.
static void search_cpu(search *s) {
  pn_schedules all = pn_cpu_schedules(s->planner->arena, s->target, s->fusion);
  PN_EACH (schedule, all) {
    pn_part part = price(s, *schedule);
    if (part.price < least_gain * s->best.price) s->best = part;
  }
}

int pn_bulk_vector(const pn_target *target, const pn_fusion *fusion) {
  int64_t most = 0, bytes = target->vector_bytes;
  PN_EACH (sweep, fusion->sweeps) {
    PN_EACH (use, sweep->accesses) {
      const pn_tensor *tensor = use->access->tensor;
      if (use->local && !use->local->exported) continue;
      if (tensor->count > 2 * most) bytes = target->vector_bytes;
      most = pn_max(most, tensor->count);
      if (2 * tensor->count >= most) bytes = pn_min(bytes, pn_dtype_bytes(tensor->dtype));
    }
  }
  return (int)pn_clamp(target->vector_bytes / (most ? bytes : 4), 1, 8);
}

static const pn_fusion *try_limit(pn_planner *planner, pn_tasks tasks, pn_anchor anchor,
                                  unsigned flags, pn_choice *best) {
  search s = begin_search(planner, tasks, anchor, flags);
  if (!s.fusion) return NULL;
  s.best.price = price_of(best);
  (!pn_is_gpu(s.target) ? search_cpu : s.fusion->serial ? seed_one_thread : seed_gpu)(&s);
  if (s.best.fusion) *best = choice_of(planner, &s.best, anchor);
  return s.fusion;
}

// Where slices are small, a thread may also take all of one together.
static void try_limits(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, unsigned flags,
                       pn_choice *best) {
  anchor.unroll_limit = PN_FEW_POINTS;
  const pn_fusion *fusion = try_limit(planner, tasks, anchor, flags, best);
  if (fusion && fusion->widest > 1 && fusion->widest <= PN_THREAD_POINTS && tasks.count > 1) {
    anchor.unroll_limit = PN_THREAD_POINTS;
    try_limit(planner, tasks, anchor, flags, best);
  }
}

// Equal for searches that will end alike, such as those of a model's layers.
static uint64_t signature_of(pn_planner *planner, pn_tasks tasks, pn_anchor anchor) {
  uint64_t hash = 0;
  PN_EACH (d, anchor.dimensions) hash = pn_hash_mix(hash, (uint64_t)*d);
  int64_t first_number = planner->next_number;
  PN_EACH (entry, tasks) {
    const pn_task *task = *entry;
    int64_t traits[] = {task->kind,
                        task == anchor.task,
                        task->folded,
                        task->disjoint,
                        task->node ? task->node->op : PN_OP_COUNT,
                        (int64_t)task->instructions};
    hash = pn_hash_bytes(hash, traits, sizeof traits);
    PN_EACH (size, task->dims) hash = pn_hash_mix(hash, (uint64_t)*size);
    PN_EACH (access, task->accesses) {
      pn_tensor *tensor = access->tensor;
      if (tensor->number <= first_number) tensor->number = ++planner->next_number;
      int64_t use[] = {tensor->number - first_number,
                       tensor->count,
                       tensor->dtype,
                       tensor->cold,
                       access->index->id,
                       access->written ? tensor->access_count : -1};
      hash = pn_hash_bytes(hash, use, sizeof use);
    }
  }
  return hash;
}

// A remembered choice is proved and priced again, so a false match can only cost speed.
static bool choose_again(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, unsigned flags,
                         const pn_choice *known, pn_choice *best) {
  if (!known->part) return best->part || tasks.count > 1;
  anchor.unroll_limit = known->anchor.unroll_limit;
  search s = begin_search(planner, tasks, anchor, flags);
  if (!s.fusion) return false;
  pn_part part = price(&s, known->part->schedule);
  if (!(part.price < price_of(best))) return false;
  *best = choice_of(planner, &part, anchor);
  return true;
}

void pn_try_anchor(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, unsigned flags,
                   pn_choice *best) {
  const pn_part *before = best->part;
  uint64_t key[] = {signature_of(planner, tasks, anchor), flags,
                    before ? (uint64_t)(fmin(before->price, 1e6) * 1e12) : 0};
  const pn_choice *known = planner->priced ? NULL : pn_map_get(&planner->searches, key, sizeof key);
  if (known && choose_again(planner, tasks, anchor, flags, known, best)) return;
  try_limits(planner, tasks, anchor, flags, best);
  pn_choice *found = PN_NEW(planner->arena, pn_choice);
  if (best->part != before) *found = choice_of(planner, best->part, best->anchor);
  *pn_map_slot(planner->arena, &planner->searches, key, sizeof key) = found;
}

bool pn_resize_blocks(pn_planner *planner, pn_part *part, int threads) {
  if (part->schedule.threads == threads) return true;
  if (part->fusion->folds_slices) return false; // Each block leaves a partial result.
  pn_schedule schedule = part->schedule;
  schedule.threads = threads;
  pn_part resized = price(&(search){planner, planner->target, .fusion = part->fusion}, schedule);
  if (!(resized.price < part->price + planner->target->launch_seconds / 2)) return false;
  resized.partials = part->partials;
  *part = resized;
  return true;
}

static bool depends_on_sizes(const pn_fusion *fusion) {
  PN_EACH (local, fusion->locals) {
    if ((*local)->size > 1) return true;
  }
  PN_EACH (sweep, fusion->sweeps) {
    if (sweep->outer > 1) return true;
  }
  return fusion->serial || fusion->folds_slices;
}

void pn_serve_any_size(pn_planner *planner, pn_part *part) {
  const pn_target *target = planner->target;
  const double tolerated_seconds = 8 * target->launch_seconds; // Hidden behind the dispatch.
  if (!pn_is_gpu(target) || part->estimate.seconds > tolerated_seconds) return;
  pn_tasks tasks = {0};
  PN_EACH (placed, part->fusion->tasks) PN_PUSH(planner->arena, &tasks, (pn_task *)(*placed)->task);
  if (!tasks.count) return;
  pn_anchor anchor = pn_natural_anchor(planner, tasks.at[0]);
  anchor.unroll_limit = 1;
  search s = begin_search(planner, tasks, anchor, PN_SEARCH_NO_PARTIALS);
  if (!s.fusion || depends_on_sizes(s.fusion)) return;
  bool long_rows = s.fusion->slices == 1 || s.fusion->widest > target->block_threads;
  int lanes = s.fusion->widest == 1 ? 1 : long_rows ? target->block_threads : target->wave_size;
  pn_schedule schedule = pn_plain_schedule((int)pn_max(lanes, USUAL_THREADS), lanes, PN_FEW_POINTS);
  schedule.any_size = true;
  pn_part general = price(&s, schedule);
  if (general.price < part->price + tolerated_seconds) *part = general;
}
