// Scans. A thread folds a few adjacent elements, its group combines those folds by shuffles, and a
// running total carries over to the group's next step. The order of combining is fixed by the plan,
// and earlier elements always stay on the left, so a combiner need only be associative.
#include "codegen/ordering/scan.h"

#include <string.h>

#include "codegen/arithmetic.h"
#include "codegen/elementwise.h"
#include "ir/builder.h"

enum { TOTALS_TOGETHER = 16 }; // For a thread that folds them alone, and waits for each load.

typedef struct {
  pn_ordering *ordering;
  pn_columns columns;
  const pn_graph *combiner;
  bool reverse;
  const pn_scan_plan *plan;
  const pn_table *from, *to; // NULL for the node's operands and results.
  const pn_table *totals;
} scan;

// `earlier` and `later` are in the order of the walk.
static pn_record combine(const scan *s, pn_record earlier, pn_record later) {
  int count = s->columns.count;
  pn_element *elements = PN_NEW_ARRAY(s->ordering->arena, pn_element, 3 * count);
  memcpy(elements + count, s->reverse ? later : earlier, count * sizeof *elements);
  memcpy(elements + 2 * count, s->reverse ? earlier : later, count * sizeof *elements);
  pn_emit_region(s->ordering->k, s->combiner, elements + count, elements);
  return elements;
}

static pn_record choose(const scan *s, pn_reg condition, pn_record yes, pn_record no) {
  pn_element *chosen = PN_NEW_ARRAY(s->ordering->arena, pn_element, s->columns.count);
  for (int i = 0; i < s->columns.count; i++) {
    chosen[i] = pn_element_select(s->ordering->k, condition, yes[i], no[i]);
  }
  return chosen;
}

static pn_record shuffle(const scan *s, pn_shuffle_kind kind, pn_record record, pn_reg lane) {
  pn_element *moved = PN_NEW_ARRAY(s->ordering->arena, pn_element, s->columns.count);
  for (int i = 0; i < s->columns.count; i++) {
    moved[i] = pn_element_shuffle(s->ordering->k, kind, record[i], lane);
  }
  return moved;
}

// The inclusive scan of each `width` adjacent lanes.
static pn_record scan_wave(const scan *s, pn_record own, int width) {
  pn_kernel_builder *k = s->ordering->k;
  pn_reg lane = modulo(k, pn_k_thread(k), width);
  for (int distance = 1; distance < width; distance *= 2) {
    pn_record earlier = shuffle(s, PN_SHUFFLE_UP, own, number(k, distance));
    own = choose(s, reaches_int(k, lane, distance), combine(s, earlier, own), own);
  }
  return own;
}

// What the lanes of a group before this one add to `start`, and what all of them do.
typedef struct {
  pn_record before, total;
} prefix;

static prefix scan_waves(const scan *s, int waves, pn_record start, pn_record inclusive) {
  pn_ordering *ordering = s->ordering;
  pn_kernel_builder *k = ordering->k;
  int wave_size = ordering->target->wave_size;
  pn_reg thread = pn_k_thread(k), wave = quotient(k, thread, wave_size);
  pn_table ends = pn_shared_table(ordering, s->columns, waves, false);
  pn_store_record(ordering, &ends, wave, inclusive,
                  equals_int(k, modulo(k, thread, wave_size), wave_size - 1));
  pn_k_barrier(k);
  pn_record own = pn_load_record(ordering, &ends, modulo(k, thread, waves));
  pn_k_barrier(k);
  pn_record sums = scan_wave(s, own, waves);
  pn_record earlier = shuffle(s, PN_SHUFFLE_FROM, sums, greatest_int(k, minus_int(k, wave, 1), 0));
  return (prefix){choose(s, equals_int(k, wave, 0), start, combine(s, start, earlier)),
                  combine(s, start, shuffle(s, PN_SHUFFLE_FROM, sums, number(k, waves - 1)))};
}

// A group of more than a wave is the whole block.
static prefix scan_group(const scan *s, int lanes, pn_record start, pn_record own) {
  if (lanes == 1) return (prefix){start, combine(s, start, own)};
  pn_kernel_builder *k = s->ordering->k;
  int wave_size = s->ordering->target->wave_size, width = (int)pn_min(lanes, wave_size);
  pn_record inclusive = scan_wave(s, own, width);
  prefix wave = {start, NULL};
  if (lanes > width) {
    wave = scan_waves(s, lanes / width, start, inclusive);
  } else {
    pn_reg last = either_int(k, modulo(k, pn_k_thread(k), wave_size), width - 1);
    wave.total = combine(s, start, shuffle(s, PN_SHUFFLE_FROM, inclusive, last));
  }
  pn_record earlier = combine(s, wave.before, shuffle(s, PN_SHUFFLE_UP, inclusive, number(k, 1)));
  pn_reg first = equals_int(k, modulo(k, pn_k_thread(k), width), 0);
  return (prefix){choose(s, first, wave.before, earlier), wave.total};
}

static scan summing(pn_ordering *ordering, pn_dtype dtype) {
  return (scan){ordering, pn_one_column(ordering->arena, dtype),
                .combiner = pn_op_region(ordering->arena, PN_OP_ADD, dtype)};
}

static pn_record count_record(pn_ordering *ordering, pn_reg count) {
  pn_element *record = PN_NEW(ordering->arena, pn_element);
  *record = (pn_element){PN_S32, count, 0};
  return record;
}

pn_reg pn_sum_before(pn_ordering *ordering, pn_reg count) {
  scan sum = summing(ordering, PN_S32);
  pn_record zero = count_record(ordering, number(ordering->k, 0));
  return scan_group(&sum, ordering->threads, zero, count_record(ordering, count)).before->re;
}

static pn_record identity(const scan *s) {
  pn_ordering *ordering = s->ordering;
  const pn_task *task = ordering->task;
  pn_element *record = PN_NEW_ARRAY(ordering->arena, pn_element, s->columns.count);
  for (int i = 0; i < s->columns.count; i++) {
    pn_element init = {PN_S32, number(ordering->k, 0), 0};
    if (!s->from) {
      const pn_value *value = task->node->operands.at[s->columns.count + i];
      init = pn_emit_value(ordering->emitter, task->scope, value, NULL);
    }
    record[i] = pn_element_convert(ordering->k, init, s->columns.at[i]);
  }
  return record;
}

// Where the walk along a line is after `steps` elements.
static pn_line_place place_after(const scan *s, const pn_index *line, const pn_index *steps) {
  pn_index_space *space = s->ordering->emitter->space;
  int64_t last = s->plan->lines.length - 1;
  return (pn_line_place){line, s->reverse ? pn_index_affine(space, steps, -1, last) : steps};
}

static pn_reg table_index(const scan *s, pn_line_place place) {
  pn_emitter *emitter = s->ordering->emitter;
  return pn_emit_index(
      emitter, pn_index_scale_add(emitter->space, place.line, s->plan->lines.length, place.along));
}

static pn_record fetch(const scan *s, pn_line_place place) {
  pn_ordering *ordering = s->ordering;
  if (s->from) return pn_load_record(ordering, s->from, table_index(s, place));
  pn_element *record = PN_NEW_ARRAY(ordering->arena, pn_element, s->columns.count);
  for (int i = 0; i < s->columns.count; i++) {
    record[i] =
        pn_element_convert(ordering->k, pn_read_operand(ordering, i, place), s->columns.at[i]);
  }
  return record;
}

// Writes `count` records, adjacent in memory. They and their places are in the order of the walk.
static void deliver(const scan *s, const pn_line_place *places, const pn_record *records, int count,
                    pn_reg guard) {
  pn_ordering *ordering = s->ordering;
  if (s->to) {
    pn_store_record(ordering, s->to, table_index(s, *places), *records, guard);
    return;
  }
  pn_element *run = PN_NEW_ARRAY(ordering->arena, pn_element, count);
  for (int i = 0; i < s->columns.count; i++) {
    if (!pn_result_is_used(ordering, i)) continue;
    pn_dtype dtype = ordering->task->node->results.at[i]->type.dtype;
    for (int j = 0; j < count; j++) {
      run[s->reverse ? count - 1 - j : j] = pn_element_convert(ordering->k, records[j][i], dtype);
    }
    pn_address to = pn_result_address(ordering, i, places[s->reverse ? count - 1 : 0]);
    pn_element_store(ordering->k, to, count, run, guard);
  }
}

// A thread's elements in one step of its group.
typedef struct {
  pn_reg first;
  int vector;
  pn_line_place *places;
  pn_record *records;
} step;

// Past the end of the line it reads the last ones again, which only reach totals that nothing uses.
static step read_step(const scan *s, const pn_index *line, pn_reg first) {
  pn_emitter *emitter = s->ordering->emitter;
  pn_kernel_builder *k = emitter->k;
  int items = s->plan->items;
  pn_lines lines = s->plan->lines;
  bool adjacent = lines.stride == 1 && !s->from && !emitter->any_size && pn_is_power_of_two(items);
  int vector = adjacent ? (int)pn_gcd(items, lines.length) : 1;
  int64_t vectors = lines.length / vector;
  pn_reg last = pn_size(s->ordering, vectors - 1);
  step read = {first, vector, PN_NEW_ARRAY(emitter->arena, pn_line_place, items),
               PN_NEW_ARRAY(emitter->arena, pn_record, items)};
  emitter->vector = vector;
  for (int j = 0; j < items; j++) {
    pn_reg at = plus_int(k, quotient(k, first, vector), j / vector);
    if (items * s->plan->lanes * s->plan->steps > 1) at = least(k, at, last);
    const pn_index *start = pn_register_index(emitter, at, vectors);
    read.places[j] =
        place_after(s, line, pn_index_affine(emitter->space, start, vector, j % vector));
    read.records[j] = fetch(s, read.places[j]);
  }
  emitter->vector = 1;
  return read;
}

static pn_record scan_step(const scan *s, step read, pn_record carry, pn_reg writes) {
  pn_emitter *emitter = s->ordering->emitter;
  pn_kernel_builder *k = emitter->k;
  int items = s->plan->items, vector = read.vector;
  pn_record *folds = read.records;
  pn_reg last = pn_size(s->ordering, s->plan->lines.length / vector - 1);
  for (int j = 1; j < items; j++) folds[j] = combine(s, folds[j - 1], folds[j]);
  prefix group = scan_group(s, s->plan->lanes, carry, folds[items - 1]);
  for (int j = 0; j < items; j++) folds[j] = combine(s, group.before, folds[j]);
  for (int j = 0; j < items; j += vector) {
    pn_reg inside = reaches(k, minus_int(k, last, j / vector), quotient(k, read.first, vector));
    deliver(s, &read.places[j], &folds[j], vector, pn_both(emitter, writes, inside));
  }
  return group.total;
}

// Folds the totals of a line's first `chunks` chunks into `carry`.
static void fold_totals(const scan *s, pn_reg line, pn_reg lane, pn_reg chunks,
                        pn_record_variable carry) {
  pn_ordering *ordering = s->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_dtype type = ordering->index_type;
  pn_record nothing = pn_get_record(ordering, carry);
  int lanes = s->plan->lanes, together = lanes == 1 ? TOTALS_TOGETHER : 1;
  pn_reg start =
      pn_k_for(k, pn_k_int(k, type, 0), chunks, pn_k_int(k, type, (int64_t)lanes * together), 0);
  pn_record sum = pn_get_record(ordering, carry);
  for (int i = 0; i < together; i++) {
    pn_reg chunk = plus_int(k, plus(k, start, lane), i);
    pn_reg row = times_int(k, least(k, chunk, minus_int(k, chunks, 1)), s->plan->lines.count);
    pn_record total = pn_load_record(ordering, s->totals, plus(k, row, line));
    pn_reg exists = below(k, chunk, chunks);
    sum = lanes == 1 ? choose(s, exists, combine(s, sum, total), sum)
                     : scan_group(s, lanes, sum, choose(s, exists, total, nothing)).total;
  }
  pn_set_record(ordering, carry, sum);
  pn_k_end(k);
}

// `is_final` is none if lines have one chunk.
static void walk_chunk(const scan *s, pn_reg group, pn_reg is_final) {
  pn_ordering *ordering = s->ordering;
  pn_emitter *emitter = ordering->emitter;
  pn_kernel_builder *k = ordering->k;
  const pn_scan_plan *plan = s->plan;
  pn_reg zero = pn_k_int(k, ordering->index_type, 0), lane = modulo(k, pn_k_thread(k), plan->lanes);
  // Threads to spare repeat the last group, so as to take part in its wave's shuffles.
  pn_reg last = pn_size(ordering, plan->groups - 1), active = reaches(k, last, group);
  group = least(k, group, last);
  pn_reg line = is_final ? modulo(k, group, plan->lines.count) : group;
  pn_reg chunk = is_final ? quotient(k, group, plan->lines.count) : zero;
  pn_record_variable carry = pn_declare_record(ordering, s->columns.count, identity(s));
  if (is_final) fold_totals(s, line, lane, pn_k_select(k, is_final, chunk, zero), carry);

  const pn_index *line_index = pn_register_index(emitter, line, plan->lines.count);
  pn_reg begin = times_int(k, chunk, plan->chunk_length);
  pn_reg end = pn_size(ordering, plan->lines.length);
  if (is_final) end = least(k, end, plus_int(k, begin, plan->chunk_length));
  int64_t span = (int64_t)plan->lanes * plan->items;
  pn_reg start = pn_k_for(k, begin, end, plus_int(k, zero, span * plan->steps), 0);
  start = plus(k, start, times_int(k, lane, plan->items));
  step *steps = PN_NEW_ARRAY(ordering->arena, step, plan->steps);
  for (int i = 0; i < plan->steps; i++)
    steps[i] = read_step(s, line_index, plus_int(k, start, i * span));
  pn_record total = pn_get_record(ordering, carry);
  for (int i = 0; i < plan->steps; i++)
    total = scan_step(s, steps[i], total, pn_both(emitter, active, is_final));
  pn_set_record(ordering, carry, total);
  pn_k_end(k);
  if (!is_final) return;
  pn_reg reports =
      both(k, both(k, active, equals_int(k, lane, 0)), pn_k_unary(k, PN_K_NOT, is_final));
  pn_store_record(ordering, s->totals, group, pn_get_record(ordering, carry), reports);
}

// Adjacent lines advance together, so that a CPU reads memory in order and in vectors.
static void walk_abreast(const scan *s, pn_reg group) {
  pn_ordering *ordering = s->ordering;
  pn_emitter *emitter = ordering->emitter;
  pn_kernel_builder *k = ordering->k;
  pn_lines lines = s->plan->lines;
  int64_t abreast = s->plan->abreast, bands = pn_ceil_div(lines.stride, abreast);
  const pn_index *slab =
      pn_register_index(emitter, quotient(k, group, bands), lines.count / lines.stride);
  pn_reg first = times_int(k, modulo(k, group, bands), abreast);
  pn_reg end = least_int(k, plus_int(k, first, abreast), lines.stride);
  pn_reg one = pn_k_int(k, ordering->index_type, 1);
  pn_table carries = pn_shared_table(ordering, s->columns, abreast, false);
  pn_record start = identity(s);
  pn_store_record(ordering, &carries, pn_k_count_to(k, minus(k, end, first)), start, 0);
  pn_k_end(k);

  pn_reg steps = pn_k_count_to(k, pn_k_int(k, ordering->index_type, lines.length));
  pn_reg column = pn_k_for(k, first, end, one, PN_INDEPENDENT_TRIPS);
  const pn_index *line = pn_index_scale_add(emitter->space, slab, lines.stride,
                                            pn_register_index(emitter, column, lines.stride));
  pn_line_place place = place_after(s, line, pn_register_index(emitter, steps, lines.length));
  pn_reg slot = minus(k, column, first);
  pn_record sum = combine(s, pn_load_record(ordering, &carries, slot), fetch(s, place));
  pn_store_record(ordering, &carries, slot, sum, 0);
  deliver(s, &place, &sum, 1, 0);
  pn_k_end(k);
  pn_k_end(k);
}

// Both walks of a line in chunks run one kernel.
static void launch_walk(const scan *s, bool is_final) {
  pn_ordering *ordering = s->ordering;
  const pn_scan_plan *plan = s->plan;
  pn_begin_ordering_kernel(ordering, plan->threads, !s->to);
  pn_kernel_builder *k = ordering->k;
  pn_dtype type = ordering->index_type;
  pn_reg group =
      times_int(k, pn_k_convert(k, pn_k_block(k), type), plan->threads / plan->lanes * plan->batch);
  if (plan->threads > plan->lanes) group = plus(k, group, quotient(k, pn_k_thread(k), plan->lanes));
  if (plan->batch > 1) {
    pn_reg end = least_int(k, plus_int(k, group, plan->batch), plan->groups);
    group = pn_k_for(k, group, end, pn_k_int(k, type, 1), 0);
  }
  if (plan->abreast > 1) {
    walk_abreast(s, group);
  } else if (plan->chunks > 1) {
    walk_chunk(s, group, equals_int(k, pn_immediate(ordering->emitter, PN_S32, is_final), 1));
  } else {
    walk_chunk(s, group, 0);
  }
  if (plan->batch > 1) pn_k_end(k);
  pn_launch_kernel(ordering->emitter, plan->blocks,
                   plan->cost.seconds / (plan->chunks > 1 ? 2 : 1));
}

static void launch_scan(const scan *s) {
  if (s->plan->chunks > 1) launch_walk(s, false);
  launch_walk(s, true);
}

pn_table pn_chunk_totals(pn_ordering *ordering, const pn_scan_plan *plan, pn_columns columns) {
  return plan->chunks > 1 ? pn_workspace_table(ordering, columns, plan->groups) : (pn_table){0};
}

void pn_sum_counts(pn_ordering *ordering, const pn_scan_plan *plan, const pn_table *counts,
                   const pn_table *totals, const pn_table *sums) {
  scan sum = summing(ordering, counts->columns.at[0]);
  sum.plan = plan;
  sum.from = counts;
  sum.to = sums;
  sum.totals = totals;
  launch_scan(&sum);
}

void pn_emit_scan(pn_ordering *ordering) {
  const pn_node *node = ordering->task->node;
  pn_scan_plan plan =
      (ordering->any_size ? pn_plan_general_scan : pn_plan_scan)(ordering->target, node);
  scan s = {ordering, .combiner = node->regions.at[0], .reverse = node->attributes.scan.reverse,
            .plan = &plan};
  for (int i = 0; i < node->results.count; i++) {
    PN_PUSH(ordering->arena, &s.columns, pn_scan_accumulator(ordering->target, node, i));
  }
  pn_dtype accumulator = pn_scan_accumulator(ordering->target, node, 0);
  if (accumulator != node->results.at[0]->type.dtype) {
    s.combiner = pn_op_region(ordering->arena, pn_region_op(s.combiner), accumulator);
  }
  pn_table totals = pn_chunk_totals(ordering, &plan, s.columns);
  s.totals = &totals;
  launch_scan(&s);
}
