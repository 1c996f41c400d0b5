// Sorts short lines on a CPU, one in each lane. A record's place is the number of those that go
// before it. That takes a comparison for every pair, but none of them waits or branches.
#include "codegen/arithmetic.h"
#include "codegen/ordering/sort.h"

static pn_reg key_at(pn_kernel_builder *k, pn_kernel_array keys, pn_dtype type, pn_reg position) {
  pn_reg key;
  pn_k_load(k, (pn_address){keys, position, pn_dtype_bytes(type), 0}, type, 1, &key);
  return key;
}

void pn_sort_by_counting(const pn_sort *sort, const pn_sort_plan *plan) {
  pn_ordering *ordering = sort->ordering;
  pn_begin_ordering_kernel(ordering, 1, true);
  pn_kernel_builder *k = ordering->k;
  pn_dtype type = sort->key.bits > 32 ? PN_S64 : PN_S32; // Vectors compare signed numbers faster.
  int bytes = pn_dtype_bytes(type);
  pn_kernel_array keys = pn_k_private(k, sort->lines.length * bytes);
  pn_reg one = pn_k_int(k, ordering->index_type, 1), length = times_int(k, one, sort->lines.length);
  pn_reg first =
      times_int(k, pn_k_convert(k, pn_k_block(k), ordering->index_type), plan->block_tiles);
  pn_reg end = least_int(k, plus_int(k, first, plan->block_tiles), sort->lines.count);
  pn_reg line = pn_k_for(k, first, end, one, PN_INDEPENDENT_TRIPS);

  pn_reg position = pn_k_count_to(k, length);
  pn_reg key = pn_k_convert(k, pn_record_key(sort, pn_source_record(sort, line, position)), type);
  key = pn_k_binary(k, PN_K_XOR, key, pn_k_bits(k, type, pn_bit(8 * bytes - 1)));
  pn_k_store(k, (pn_address){keys, position, bytes, 0}, type, 1, &key, 0);
  pn_k_end(k);

  position = pn_k_count_to(k, length);
  key = key_at(k, keys, type, position);
  pn_variable place = pn_k_variable_from(k, position);
  // It passes the earlier records that are greater, and is passed by the later ones that are less.
  pn_reg passes = below(k, key, key_at(k, keys, type, pn_k_count_to(k, position)));
  pn_k_set(k, place, minus(k, pn_k_get(k, place), pn_k_convert(k, passes, ordering->index_type)));
  pn_k_end(k);
  passes =
      below(k, key_at(k, keys, type, pn_k_for(k, plus(k, position, one), length, one, 0)), key);
  pn_k_set(k, place, plus(k, pn_k_get(k, place), pn_k_convert(k, passes, ordering->index_type)));
  pn_k_end(k);
  pn_deliver_record(sort, line, pn_k_get(k, place), pn_source_record(sort, line, position));
  pn_k_end(k);

  pn_k_end(k);
  pn_launch_kernel(ordering->emitter, pn_ceil_div(sort->lines.count, plan->block_tiles),
                   plan->cost.seconds);
}
