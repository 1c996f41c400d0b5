// Stable merge sort. Whoever is to produce a stretch of a merge finds, by binary search, how much
// of each run precedes it (the merge path), and merges from there. That serves a thread within a
// tile and a block within a line alike.
//
// Every index is bounded by the runs alone, so a comparator that is no order cannot lead astray.
#include "codegen/arithmetic.h"
#include "codegen/ordering/sort.h"

// Two adjacent sorted runs of a table.
typedef struct {
  const pn_table *table;
  pn_reg begin, middle, end;
} runs;

// The pair of runs, each of `width`, around `position` in the `length` records from `start`.
static runs runs_around(pn_kernel_builder *k, const pn_table *table, pn_reg start, pn_reg length,
                        pn_reg width, pn_reg position) {
  pn_reg begin = both(k, position, times_int(k, width, -2));
  pn_reg middle = least(k, plus(k, begin, width), length);
  pn_reg end = least(k, plus(k, middle, width), length);
  return (runs){table, plus(k, start, begin), plus(k, start, middle), plus(k, start, end)};
}

// How many of the first `count` merged records come from the first run.
static pn_reg merge_path(const pn_sort *sort, runs pair, pn_reg count) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_reg beyond_second = minus(k, count, minus(k, pair.end, pair.middle));
  pn_variable low = pn_k_variable_from(k, greatest_int(k, beyond_second, 0));
  pn_variable high = pn_k_variable_from(k, least(k, count, minus(k, pair.middle, pair.begin)));
  pn_reg last = plus(k, pair.middle, minus_int(k, count, 1));
  pn_k_loop(k);
  pn_reg from = pn_k_get(k, low), to = pn_k_get(k, high);
  pn_k_break_if(k, reaches(k, from, to));
  pn_reg guess = quotient(k, plus(k, from, to), 2);
  pn_record first = pn_load_record(ordering, pair.table, plus(k, pair.begin, guess));
  pn_record second = pn_load_record(ordering, pair.table, minus(k, last, guess));
  pn_reg too_many = pn_goes_before(sort, second, first);
  pn_k_set(k, low, pn_k_select(k, too_many, from, plus_int(k, guess, 1)));
  pn_k_set(k, high, pn_k_select(k, too_many, guess, to));
  pn_k_end(k);
  return pn_k_get(k, low);
}

// Writes `count` merged records, those after the first `skipped`, to the same table from `to` on.
static void merge(const pn_sort *sort, runs pair, pn_reg skipped, pn_reg count, pn_reg to) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_reg taken = merge_path(sort, pair, skipped), last = minus_int(k, pair.end, 1);
  pn_variable first = pn_k_variable_from(k, plus(k, pair.begin, taken));
  pn_variable second = pn_k_variable_from(k, plus(k, pair.middle, minus(k, skipped, taken)));
  pn_reg slot = pn_k_for(k, to, plus(k, to, count), number(k, 1), 0);
  pn_reg i = pn_k_get(k, first), j = pn_k_get(k, second);
  pn_record a = pn_load_record(ordering, pair.table, least(k, i, last));
  pn_record b = pn_load_record(ordering, pair.table, least(k, j, last));
  pn_reg from_second = both(k, below(k, j, pair.end),
                            either(k, reaches(k, i, pair.middle), pn_goes_before(sort, b, a)));
  // A C compiler would turn selects into branches, which no CPU can predict here.
  pn_reg step = narrow(k, from_second), chosen = plus(k, i, times(k, minus(k, j, i), step));
  pn_store_record(ordering, pair.table, slot, pn_load_record(ordering, pair.table, chosen), 0);
  pn_k_set(k, first, minus(k, plus_int(k, i, 1), step));
  pn_k_set(k, second, plus(k, j, step));
  pn_k_end(k);
}

// A block's tiles in shared memory, `span` apart. Levels of merging go to and fro between two
// copies, `half` apart.
typedef struct {
  const pn_sort *sort;
  const pn_sort_plan *plan;
  int64_t span, half;
  pn_table table;
} block_sort;

// The block's nth tile, which is empty if the lines have run out.
static pn_sort_tile tile_of_block(const block_sort *block, pn_reg nth) {
  pn_ordering *ordering = block->sort->ordering;
  pn_kernel_builder *k = ordering->k;
  const pn_sort_plan *plan = block->plan;
  if (plan->block_tiles == 1) return pn_nth_tile(block->sort, plan->tile, pn_k_block(k));
  pn_reg first =
      times_int(k, pn_k_convert(k, pn_k_block(k), ordering->index_type), plan->block_tiles);
  pn_sort_tile tile = pn_nth_tile(block->sort, plan->tile, plus(k, first, nth));
  tile.size = pn_k_select(k, below_int(k, tile.line, plan->lines.count), tile.size, number(k, 0));
  return tile;
}

typedef struct {
  pn_reg line, position, slot;
} visit;

// Opens a loop and a branch that visit the block's records, in the order of the operands' memory.
static visit visit_records(const block_sort *block) {
  pn_kernel_builder *k = block->sort->ordering->k;
  int64_t tiles = block->plan->block_tiles, size = block->plan->tile;
  bool across = block->plan->lines.stride > 1;
  pn_reg turn = pn_for_each_slot(block->sort->ordering, number(k, tiles * size));
  pn_reg nth = number(k, 0), within = turn;
  if (tiles > 1) {
    nth = across ? modulo(k, turn, tiles) : quotient(k, turn, size);
    within = across ? quotient(k, turn, tiles) : modulo(k, turn, size);
  }
  pn_sort_tile tile = tile_of_block(block, nth);
  pn_k_if(k, below(k, within, tile.size));
  return (visit){tile.line, plus(k, tile.begin, within),
                 plus(k, times_int(k, nth, block->span), within)};
}

static void merge_level(const block_sort *block, pn_reg level) {
  pn_kernel_builder *k = block->sort->ordering->k;
  int items = block->plan->items;
  pn_reg width = pn_k_binary(k, PN_K_SHL, number(k, 1), level);
  pn_reg from = times_int(k, modulo(k, level, 2), block->half);
  pn_reg to = minus(k, number(k, block->half), from);
  pn_reg step = least_int(k, times_int(k, width, 2), items);

  pn_reg worker = pn_for_each_slot(block->sort->ordering, number(k, block->half / items));
  pn_reg nth = quotient(k, worker, block->span / items), start = times_int(k, nth, block->span);
  pn_reg size = tile_of_block(block, nth).size,
         first = minus(k, times_int(k, worker, items), start);
  pn_reg position = pn_k_for(k, first, least(k, plus_int(k, first, items), size), step, 0);
  runs pair = runs_around(k, &block->table, plus(k, from, start), size, width, position);
  pn_reg slot = plus(k, start, position);
  merge(block->sort, pair, minus(k, plus(k, from, slot), pair.begin),
        least(k, step, minus(k, size, position)), plus(k, to, slot));
  pn_k_end(k);
  pn_k_end(k);
  pn_k_barrier(k);
}

// Leaves sorted tiles in the first half of `buffers`, or in the results if there are no passes.
static void sort_tiles(const pn_sort *sort, const pn_sort_plan *plan, const pn_table *buffers,
                       double seconds) {
  pn_ordering *ordering = sort->ordering;
  pn_begin_ordering_kernel(ordering, plan->threads, !plan->passes);
  pn_kernel_builder *k = ordering->k;
  block_sort block = {sort, plan, .span = pn_round_up(plan->tile, plan->items)};
  block.half = block.span * plan->block_tiles;
  block.table = pn_shared_table(ordering, sort->columns, 2 * block.half, plan->items > 1);

  visit in = visit_records(&block);
  pn_store_record(ordering, &block.table, in.slot, pn_source_record(sort, in.line, in.position), 0);
  pn_k_end(k);
  pn_k_end(k);
  pn_k_barrier(k);

  int levels = pn_ceil_log2(plan->tile);
  merge_level(&block, pn_k_count_to(k, number(k, levels)));
  pn_k_end(k);

  visit out = visit_records(&block);
  pn_record record =
      pn_load_record(ordering, &block.table, plus_int(k, out.slot, levels % 2 * block.half));
  if (plan->passes) {
    pn_reg index = plus(k, times_int(k, out.line, sort->lines.length), out.position);
    pn_store_record(ordering, buffers, index, record, 0);
  } else {
    pn_deliver_record(sort, out.line, out.position, record);
  }
  pn_k_end(k);
  pn_k_end(k);
  pn_launch_kernel(ordering->emitter,
                   pn_ceil_div(sort->lines.count * plan->tiles, plan->block_tiles), seconds);
}

// Copies the parts of two runs that merge into the block's tile, and returns them as runs.
static runs stage_runs(const pn_sort *sort, const pn_sort_pass *pass, pn_reg width,
                       const pn_table *staged) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_sort_tile tile = pass->tile;
  runs pair =
      runs_around(k, pass->buffers, pass->from, number(k, sort->lines.length), width, tile.begin);
  pn_reg skipped = minus(k, plus(k, pass->from, tile.begin), pair.begin);
  pn_table paths =
      pn_shared_table(ordering, pn_one_column(ordering->arena, ordering->index_type), 2, false);
  pn_reg edge = pn_for_each_slot(ordering, number(k, 2));
  pn_store_count(ordering, &paths, edge,
                 merge_path(sort, pair, plus(k, skipped, times(k, edge, tile.size))), 0);
  pn_k_end(k);
  pn_k_barrier(k);

  pn_reg taken = pn_load_count(ordering, &paths, number(k, 0));
  pn_reg middle = minus(k, pn_load_count(ordering, &paths, number(k, 1)), taken);
  middle = narrow(k, least(k, greatest_int(k, middle, 0), tile.size));
  pn_reg first = plus(k, pair.begin, taken);
  pn_reg second = minus(k, plus(k, pair.middle, minus(k, skipped, taken)), middle);
  pn_slots slots = pn_for_several_slots(ordering, tile.size);
  pn_record records[PN_LOADS_TOGETHER];
  for (int i = 0; i < slots.count; i++) {
    pn_reg run = pn_k_select(k, below(k, slots.at[i], middle), first, second);
    records[i] = pn_load_record(ordering, pass->buffers, plus(k, run, slots.at[i]));
  }
  for (int i = 0; i < slots.count; i++) {
    pn_store_record(ordering, staged, slots.at[i], records[i], slots.valid[i]);
  }
  pn_k_end(k);
  pn_k_barrier(k);
  return (runs){staged, number(k, 0), middle, tile.size};
}

static void merge_pass(const pn_sort *sort, const pn_sort_plan *plan, const pn_table *buffers,
                       int nth, double seconds) {
  pn_ordering *ordering = sort->ordering;
  pn_sort_pass pass = pn_begin_pass(sort, plan, buffers, nth, true);
  pn_kernel_builder *k = ordering->k;
  pn_reg width = pn_immediate(ordering->emitter, ordering->index_type, plan->tile << nth);
  pn_table staged = pn_shared_table(ordering, sort->columns, 2 * plan->tile, true);
  runs pair = stage_runs(sort, &pass, width, &staged);

  pn_reg first = times_int(k, pn_k_thread(k), plan->items), size = pass.tile.size;
  pn_k_if(k, below(k, first, size));
  merge(sort, pair, first, least_int(k, minus(k, size, first), plan->items),
        plus_int(k, first, plan->tile));
  pn_k_end(k);
  pn_k_barrier(k);

  pn_reg slot = pn_for_each_slot(ordering, size);
  pn_pass_on(sort, &pass, plus(k, pass.tile.begin, slot),
             pn_load_record(ordering, &staged, plus_int(k, slot, plan->tile)));
  pn_k_end(k);
  pn_launch_kernel(ordering->emitter, sort->lines.count * plan->tiles, seconds);
}

void pn_sort_by_merging(const pn_sort *sort, const pn_sort_plan *plan) {
  pn_table buffers = plan->passes ? pn_sort_buffers(sort) : (pn_table){0};
  double seconds = plan->cost.seconds / (plan->passes + 1);
  sort_tiles(sort, plan, &buffers, seconds);
  for (int pass = 0; pass < plan->passes; pass++) merge_pass(sort, plan, &buffers, pass, seconds);
}
