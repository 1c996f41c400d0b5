// Radix sort of each line, least significant digit first.
//
// A pass counts each digit in each tile. Summed in the order digit, then tile, the counts say where
// in the line a tile's records with each digit belong. All passes run the same three kernels.
#include "codegen/arithmetic.h"
#include "codegen/ordering/scan.h"
#include "codegen/ordering/sort.h"

typedef struct {
  const pn_sort *sort;
  const pn_sort_plan *plan;
  pn_table buffers, counts, sums;
  pn_columns tallies; // The column of counts within one tile.

  // In the kernel being built.
  pn_sort_pass pass;
  pn_reg shift;
} radix_sort;

static void begin_kernel(radix_sort *radix, int pass, bool writes_results) {
  radix->pass = pn_begin_pass(radix->sort, radix->plan, &radix->buffers, pass, writes_results);
  radix->shift = pn_immediate(radix->sort->ordering->emitter, PN_S32, pass * PN_DIGIT_BITS);
}

static void launch_kernel(const radix_sort *radix, double share_of_pass) {
  const pn_sort_plan *plan = radix->plan;
  double seconds = plan->cost.seconds / plan->passes - plan->sums.cost.seconds;
  pn_launch_kernel(radix->sort->ordering->emitter, plan->lines.count * plan->tiles,
                   seconds * share_of_pass);
}

static pn_reg digit_of(const radix_sort *radix, pn_record record) {
  pn_kernel_builder *k = radix->sort->ordering->k;
  pn_reg key = pn_record_key(radix->sort, record);
  return narrow(k, modulo(k, pn_k_binary(k, PN_K_SHR, key, radix->shift), PN_DIGITS));
}

static pn_reg buffer_index(const radix_sort *radix, pn_reg slot) {
  pn_kernel_builder *k = radix->sort->ordering->k;
  return plus(k, plus(k, radix->pass.from, radix->pass.tile.begin), slot);
}

static pn_record load_slot(const radix_sort *radix, pn_reg slot) {
  return pn_load_record(radix->sort->ordering, &radix->buffers, buffer_index(radix, slot));
}

static pn_reg count_index(const radix_sort *radix, pn_reg digit) {
  pn_kernel_builder *k = radix->sort->ordering->k;
  pn_reg row = plus(k, times_int(k, radix->pass.tile.line, PN_DIGITS), digit);
  return plus(k, times_int(k, row, radix->plan->tiles), radix->pass.tile.number);
}

// Where in the line the tile's first record with this digit goes.
static pn_reg digit_start(const radix_sort *radix, pn_reg digit) {
  pn_ordering *ordering = radix->sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_reg index = count_index(radix, digit);
  return minus(k, pn_load_count(ordering, &radix->sums, index),
               pn_load_count(ordering, &radix->counts, index));
}

// The first pass also brings the records into the workspace.
static void count_digits(radix_sort *radix, int pass) {
  pn_ordering *ordering = radix->sort->ordering;
  begin_kernel(radix, pass, false);
  pn_kernel_builder *k = ordering->k;
  pn_sort_tile tile = radix->pass.tile;
  pn_table tallies = pn_shared_table(ordering, radix->tallies, PN_DIGITS, false);
  pn_clear_counts(ordering, &tallies);

  pn_k_if(k, equals_int(k, radix->shift, 0));
  pn_reg slot = pn_for_each_slot(ordering, tile.size);
  pn_record record = pn_source_record(radix->sort, tile.line, plus(k, tile.begin, slot));
  pn_store_record(ordering, &radix->buffers, buffer_index(radix, slot), record, 0);
  pn_tally(ordering, &tallies, digit_of(radix, record), 0);
  pn_k_end(k);
  pn_k_else(k);
  pn_slots slots = pn_for_several_slots(ordering, tile.size);
  pn_reg digits[PN_LOADS_TOGETHER];
  for (int i = 0; i < slots.count; i++) digits[i] = digit_of(radix, load_slot(radix, slots.at[i]));
  for (int i = 0; i < slots.count; i++) pn_tally(ordering, &tallies, digits[i], slots.valid[i]);
  pn_k_end(k);
  pn_k_end(k);
  pn_k_barrier(k);

  pn_reg digit = pn_for_each_slot(ordering, number(k, PN_DIGITS));
  pn_store_count(ordering, &radix->counts, count_index(radix, digit),
                 pn_load_count(ordering, &tallies, digit), 0);
  pn_k_end(k);
  launch_kernel(radix, 0.25);
}

static void scatter_in_turn(const radix_sort *radix) {
  pn_ordering *ordering = radix->sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_table next = pn_shared_table(ordering, radix->sums.columns, PN_DIGITS, false);
  pn_reg digit = pn_k_count_to(k, number(k, PN_DIGITS));
  pn_store_count(ordering, &next, digit, digit_start(radix, digit), 0);
  pn_k_end(k);

  pn_record record = load_slot(radix, pn_k_count_to(k, radix->pass.tile.size));
  digit = digit_of(radix, record);
  pn_reg position = pn_load_count(ordering, &next, digit);
  pn_store_count(ordering, &next, digit, plus_int(k, position, 1), 0);
  pn_pass_on(radix->sort, &radix->pass, position, record);
  pn_k_end(k);
}

typedef struct {
  pn_record records[PN_LOADS_TOGETHER];
  pn_reg digits[PN_LOADS_TOGETHER];
  pn_reg counters[PN_LOADS_TOGETHER]; // In a table with a row of digits for each wave.
} batch;

// Opens a loop in which each wave goes in order through its own stretch of the tile. Slots past the
// end of the line take the last digit, so they stay behind all others.
static batch for_each_batch(const radix_sort *radix) {
  pn_kernel_builder *k = radix->sort->ordering->k;
  int wave_size = radix->sort->ordering->target->wave_size,
      stretch = wave_size * radix->plan->items;
  pn_reg wave = quotient(k, pn_k_thread(k), wave_size), size = radix->pass.tile.size;
  pn_reg first = plus(k, times_int(k, wave, stretch), modulo(k, pn_k_thread(k), wave_size));
  pn_reg done =
      pn_k_for(k, number(k, 0), number(k, stretch), number(k, PN_LOADS_TOGETHER * wave_size), 0);
  batch loaded;
  for (int i = 0; i < PN_LOADS_TOGETHER; i++) {
    pn_reg slot = plus_int(k, plus(k, first, done), i * wave_size);
    loaded.records[i] = load_slot(radix, least(k, slot, minus_int(k, size, 1)));
    loaded.digits[i] = pn_k_select(k, below(k, slot, size), digit_of(radix, loaded.records[i]),
                                   number(k, PN_DIGITS - 1));
    loaded.counters[i] = plus(k, times_int(k, wave, PN_DIGITS), loaded.digits[i]);
  }
  return loaded;
}

// Turns each wave's counts into the slots where its records start once the tile is sorted, and
// notes how far each digit's slots are from their place in the line. A thread takes one digit.
static void place_digits(const radix_sort *radix, const pn_table *next, const pn_table *moves) {
  pn_ordering *ordering = radix->sort->ordering;
  pn_kernel_builder *k = ordering->k;
  int waves = (int)(next->records / PN_DIGITS);
  pn_reg digit = pn_k_thread(k), in_line = digit_start(radix, digit), total = number(k, 0);
  pn_reg *earlier = PN_NEW_ARRAY(ordering->arena, pn_reg, waves);
  for (int wave = 0; wave < waves; wave++) {
    earlier[wave] = total;
    total = plus(k, total, pn_load_count(ordering, next, plus_int(k, digit, wave * PN_DIGITS)));
  }
  pn_reg start = pn_sum_before(ordering, total);
  for (int wave = 0; wave < waves; wave++) {
    pn_store_count(ordering, next, plus_int(k, digit, wave * PN_DIGITS),
                   plus(k, start, earlier[wave]), 0);
  }
  pn_store_count(ordering, moves, digit, minus(k, in_line, start), 0);
  pn_k_barrier(k);
}

// Takes the next slots of a counter for the lanes that share a digit, in the order of the lanes.
static pn_reg claim_slot(pn_ordering *ordering, const pn_table *next, pn_reg counter,
                         pn_reg digit) {
  pn_kernel_builder *k = ordering->k;
  pn_reg peers = 0;
  for (int bit = 0; bit < PN_DIGIT_BITS; bit++) {
    pn_reg clear = equals_int(k, both_int(k, digit, 1 << bit), 0), votes = pn_k_ballot(k, clear);
    pn_reg alike = pn_k_select(k, clear, votes, pn_k_unary(k, PN_K_NOT, votes));
    peers = peers ? both(k, peers, alike) : alike;
  }
  pn_reg lane = modulo(k, pn_k_thread(k), ordering->target->wave_size);
  pn_reg own = pn_k_binary(k, PN_K_SHL, pn_k_int(k, pn_k_type(k, peers), 1), lane);
  pn_reg rank = narrow(k, pn_k_unary(k, PN_K_POPCNT, both(k, peers, minus_int(k, own, 1))));
  pn_reg slot = plus(k, pn_load_count(ordering, next, counter), rank);
  pn_k_wave_barrier(k);
  pn_reg is_last = below(k, pn_k_binary(k, PN_K_XOR, peers, own), own);
  pn_store_count(ordering, next, counter, plus_int(k, slot, 1), is_last);
  pn_k_wave_barrier(k);
  return slot;
}

// Sorting the tile in shared memory first makes adjacent threads write adjacent records.
static void scatter_together(const radix_sort *radix) {
  const pn_sort *sort = radix->sort;
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  int waves = ordering->threads / ordering->target->wave_size;
  pn_table next = pn_shared_table(ordering, radix->tallies, waves * PN_DIGITS, false);
  pn_table moves = pn_shared_table(ordering, radix->sums.columns, PN_DIGITS, false);
  pn_table sorted = pn_shared_table(ordering, sort->columns, radix->plan->tile, false);
  pn_clear_counts(ordering, &next);

  batch counted = for_each_batch(radix);
  for (int i = 0; i < PN_LOADS_TOGETHER; i++) pn_tally(ordering, &next, counted.counters[i], 0);
  pn_k_end(k);
  pn_k_barrier(k);
  place_digits(radix, &next, &moves);

  batch ranked = for_each_batch(radix);
  for (int i = 0; i < PN_LOADS_TOGETHER; i++) {
    pn_reg slot = claim_slot(ordering, &next, ranked.counters[i], ranked.digits[i]);
    pn_store_record(ordering, &sorted, slot, ranked.records[i], 0);
  }
  pn_k_end(k);
  pn_k_barrier(k);

  pn_reg slot = pn_for_each_slot(ordering, radix->pass.tile.size);
  pn_record record = pn_load_record(ordering, &sorted, slot);
  pn_reg move = pn_load_count(ordering, &moves, digit_of(radix, record));
  pn_pass_on(sort, &radix->pass, plus(k, slot, move), record);
  pn_k_end(k);
}

void pn_sort_by_digits(const pn_sort *sort, const pn_sort_plan *plan) {
  pn_ordering *ordering = sort->ordering;
  pn_columns positions = pn_one_column(ordering->arena, pn_position_type(sort->lines.length));
  int64_t counts = plan->sums.lines.count * plan->sums.lines.length;
  radix_sort radix = {sort, plan, .tallies = pn_one_column(ordering->arena, PN_S32)};
  radix.buffers = pn_sort_buffers(sort);
  radix.counts = pn_workspace_table(ordering, positions, counts);
  radix.sums = pn_workspace_table(ordering, positions, counts);
  pn_table totals = pn_chunk_totals(ordering, &plan->sums, positions);
  for (int pass = 0; pass < plan->passes; pass++) {
    count_digits(&radix, pass);
    pn_sum_counts(ordering, &plan->sums, &radix.counts, &totals, &radix.sums);
    begin_kernel(&radix, pass, true);
    (plan->threads > 1 ? scatter_together : scatter_in_turn)(&radix);
    launch_kernel(&radix, 0.75);
  }
}
