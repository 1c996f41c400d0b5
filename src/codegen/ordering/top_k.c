// Top-k by selection.
//
// In a round, each block keeps the best k records of its tile. It finds the key of the last one to
// be kept a digit at a time, from the top, and then copies the survivors out in their order, so
// that ties still go to the lower position. For a small k, a CPU does better with a sorted list of
// the best so far, which most records miss after one comparison.
#include "codegen/arithmetic.h"
#include "codegen/ordering/scan.h"
#include "codegen/ordering/sort.h"

// One S32 holds two counts within a tile: of better records in these units, and of ties below.
enum { BETTER = 1 << 16 };

// Records survive if their key is below `key`, and so do the first `ties` with that very key.
typedef struct {
  pn_reg key, ties;
} threshold;

static pn_dtype key_type(const pn_sort *sort) { return sort->key.bits > 32 ? PN_U64 : PN_U32; }

// Leaves in `choice` the digit in which the `wanted`th record falls, and its rank there.
static void choose_digit(pn_ordering *ordering, const pn_table *tallies, pn_reg wanted,
                         const pn_table *choice) {
  pn_kernel_builder *k = ordering->k;
  // A block has one thread for each digit, or one for all.
  pn_reg first_count = pn_load_count(ordering, tallies, pn_k_thread(k));
  pn_variable left = pn_k_variable_from(k, minus(k, wanted, pn_sum_before(ordering, first_count)));
  pn_reg digit = pn_for_each_slot(ordering, number(k, PN_DIGITS));
  pn_reg rank = pn_k_get(k, left), count = pn_load_count(ordering, tallies, digit);
  pn_reg here = both(k, reaches_int(k, rank, 1), reaches(k, count, rank));
  pn_store_count(ordering, choice, number(k, 0), digit, here);
  pn_store_count(ordering, choice, number(k, 1), rank, here);
  pn_k_set(k, left, minus(k, rank, count));
  pn_k_end(k);
  pn_k_barrier(k);
}

static threshold find_threshold(const pn_sort *sort, const pn_table *records, pn_reg size,
                                pn_reg wanted) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  int64_t digits = pn_ceil_div(sort->key.bits, PN_DIGIT_BITS);
  pn_columns counts = pn_one_column(ordering->arena, PN_S32);
  pn_table tallies = pn_shared_table(ordering, counts, PN_DIGITS, false);
  pn_table choice = pn_shared_table(ordering, counts, 2, false);
  pn_variable known = pn_k_variable_from(k, pn_k_int(k, key_type(sort), 0)),
              ties = pn_k_variable_from(k, wanted);

  pn_reg place = minus(k, number(k, digits - 1), pn_k_count_to(k, number(k, digits)));
  pn_reg shift = times_int(k, place, PN_DIGIT_BITS);
  pn_reg lowest = times_int(k, pn_k_get(k, known), PN_DIGITS);
  pn_clear_counts(ordering, &tallies);
  pn_reg slot = pn_for_each_slot(ordering, size);
  pn_reg key = pn_record_key(sort, pn_load_record(ordering, records, slot));
  pn_reg digit = minus(k, pn_k_binary(k, PN_K_SHR, key, shift), lowest);
  pn_tally(ordering, &tallies, narrow(k, digit), below_int(k, digit, PN_DIGITS));
  pn_k_end(k);
  pn_k_barrier(k);
  choose_digit(ordering, &tallies, pn_k_get(k, ties), &choice);
  pn_reg chosen = pn_load_count(ordering, &choice, number(k, 0));
  pn_k_set(k, known, plus(k, lowest, pn_k_convert(k, chosen, key_type(sort))));
  pn_k_set(k, ties, pn_load_count(ordering, &choice, number(k, 1)));
  pn_k_end(k);
  return (threshold){pn_k_get(k, known), pn_k_get(k, ties)};
}

// Goes through slots `first` to `end`, adding to the two counts in `seen`, which it returns. With a
// table of `survivors` it writes them too, counting from `start`.
static pn_reg sift(const pn_sort *sort, const pn_table *records, pn_reg first, pn_reg end,
                   threshold limit, pn_reg seen, const pn_table *survivors, pn_reg start) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_variable counts = pn_k_variable_from(k, seen);
  pn_record record = pn_load_record(ordering, records, pn_k_for(k, first, end, number(k, 1), 0));
  pn_reg key = pn_record_key(sort, record);
  pn_k_if(k, reaches(k, limit.key, key));
  pn_reg better = below(k, key, limit.key), before = pn_k_get(k, counts);
  pn_k_set(k, counts, plus(k, before, pn_k_select(k, better, number(k, BETTER), number(k, 1))));
  if (survivors) {
    pn_reg ties = modulo(k, before, BETTER);
    pn_reg rank = plus(k, quotient(k, before, BETTER), least(k, ties, limit.ties));
    pn_store_record(ordering, survivors, plus(k, start, rank), record,
                    either(k, better, below(k, ties, limit.ties)));
  }
  pn_k_end(k);
  pn_k_end(k);
  return pn_k_get(k, counts);
}

void pn_thin_out(pn_sort *sort, const pn_top_k_plan *plan) {
  pn_ordering *ordering = sort->ordering;
  pn_lines lines = sort->lines;
  int64_t length = pn_survivors(plan, lines.length), capacity = pn_min(plan->tile, lines.length);
  pn_table *survivors = PN_NEW(ordering->arena, pn_table);
  *survivors = pn_workspace_table(ordering, sort->columns, lines.count * length);
  pn_begin_ordering_kernel(ordering, plan->threads, false);
  pn_kernel_builder *k = ordering->k;

  pn_sort_tile tile = pn_nth_tile(sort, plan->tile, pn_k_block(k));
  pn_table records = pn_shared_table(ordering, sort->columns, capacity, true);
  pn_reg slot = pn_for_each_slot(ordering, tile.size);
  pn_store_record(ordering, &records, slot,
                  pn_source_record(sort, tile.line, plus(k, tile.begin, slot)), 0);
  pn_k_end(k);
  threshold limit = find_threshold(sort, &records, tile.size, least_int(k, tile.size, plan->k));

  int64_t items = pn_ceil_div(capacity, plan->threads);
  pn_reg first = times_int(k, pn_k_thread(k), items), seen = number(k, 0);
  pn_reg end = least(k, plus_int(k, first, items), tile.size);
  if (plan->threads > 1) {
    seen = pn_sum_before(ordering, sift(sort, &records, first, end, limit, seen, NULL, 0));
  }
  pn_reg start = plus(k, times_int(k, tile.line, length), times_int(k, tile.number, plan->k));
  sift(sort, &records, first, end, limit, seen, survivors, start);
  pn_launch_kernel(ordering->emitter, lines.count * pn_ceil_div(lines.length, plan->tile),
                   (plan->cost.seconds - plan->sort.cost.seconds) / plan->rounds);
  sort->lines.length = length;
  sort->source = survivors;
}

// Puts `record` at `slot` or before, moving up those that it goes before.
static void insert(const pn_sort *sort, const pn_table *best, pn_reg slot, pn_record record) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  pn_variable gap = pn_k_variable_from(k, slot);
  pn_k_loop(k);
  slot = pn_k_get(k, gap);
  pn_k_break_if(k, equals_int(k, slot, 0));
  pn_record earlier = pn_load_record(ordering, best, minus_int(k, slot, 1));
  pn_k_break_if(k, pn_k_unary(k, PN_K_NOT, pn_goes_before(sort, record, earlier)));
  pn_store_record(ordering, best, slot, earlier, 0);
  pn_k_set(k, gap, minus_int(k, slot, 1));
  pn_k_end(k);
  pn_store_record(ordering, best, pn_k_get(k, gap), record, 0);
}

void pn_top_k_by_insertion(const pn_sort *sort, const pn_top_k_plan *plan) {
  pn_ordering *ordering = sort->ordering;
  pn_begin_ordering_kernel(ordering, 1, true);
  pn_kernel_builder *k = ordering->k;
  pn_dtype type = ordering->index_type;
  pn_table best = pn_shared_table(ordering, sort->columns, plan->k, false);
  pn_reg first = times_int(k, pn_k_convert(k, pn_k_block(k), type), plan->inserting_lines);
  pn_reg end = least_int(k, plus_int(k, first, plan->inserting_lines), sort->lines.count);
  pn_reg line = pn_k_for(k, first, end, pn_k_int(k, type, 1), 0);
  pn_variable worst = pn_k_variable_from(k, pn_k_int(k, key_type(sort), 0));

  pn_reg position = pn_k_count_to(k, pn_k_int(k, type, sort->lines.length));
  pn_record record = pn_source_record(sort, line, position);
  pn_k_if(k, either(k, below_int(k, position, plan->k),
                    below(k, pn_record_key(sort, record), pn_k_get(k, worst))));
  pn_reg last = least_int(k, position, plan->k - 1);
  insert(sort, &best, last, record);
  pn_k_set(k, worst, pn_record_key(sort, pn_load_record(ordering, &best, last)));
  pn_k_end(k);
  pn_k_end(k);

  pn_reg rank = pn_k_count_to(k, number(k, plan->k));
  pn_deliver_record(sort, line, rank, pn_load_record(ordering, &best, rank));
  pn_k_end(k);
  pn_k_end(k);
  pn_launch_kernel(ordering->emitter, pn_ceil_div(sort->lines.count, plan->inserting_lines),
                   plan->cost.seconds);
}
