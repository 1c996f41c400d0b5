#include "codegen/ordering/sort.h"

#include "codegen/arithmetic.h"
#include "codegen/elementwise.h"

pn_record pn_source_record(const pn_sort *sort, pn_reg line, pn_reg position) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  if (sort->source) {
    return pn_load_record(ordering, sort->source,
                          plus(k, times_int(k, line, sort->lines.length), position));
  }
  pn_line_place place = {pn_register_index(ordering->emitter, line, sort->lines.count),
                         pn_register_index(ordering->emitter, position, sort->lines.length)};
  const pn_node *node = ordering->task->node;
  pn_element *record = PN_NEW_ARRAY(ordering->arena, pn_element, sort->columns.count);
  for (int i = 0; i < node->operands.count; i++) {
    if (sort->column_of[i] >= 0) record[sort->column_of[i]] = pn_read_operand(ordering, i, place);
  }
  if (pn_carries_position(node)) {
    pn_dtype type = sort->columns.at[sort->columns.count - 1];
    record[sort->columns.count - 1] = (pn_element){type, pn_k_convert(k, position, type), 0};
  }
  return record;
}

static pn_element result_element(const pn_sort *sort, int result, const pn_index *line,
                                 pn_record record) {
  pn_ordering *ordering = sort->ordering;
  const pn_node *node = ordering->task->node;
  pn_element origin = record[sort->columns.count - 1];
  if (result == node->operands.count) { // Top-k's positions.
    return pn_element_convert(ordering->k, origin, node->results.at[result]->type.dtype);
  }
  if (sort->column_of[result] >= 0) return record[sort->column_of[result]];
  const pn_index *along = pn_register_index(ordering->emitter, origin.re, sort->lines.length);
  return pn_read_operand(ordering, result, (pn_line_place){line, along});
}

void pn_deliver_record(const pn_sort *sort, pn_reg line, pn_reg position, pn_record record) {
  pn_ordering *ordering = sort->ordering;
  pn_kernel_builder *k = ordering->k;
  const pn_node *node = ordering->task->node;
  int64_t kept = pn_dim(node->results.at[0], pn_ordered_dimension(node));
  if (kept < sort->lines.length) pn_k_if(k, below(k, position, pn_size(ordering, kept)));
  pn_line_place place = {pn_register_index(ordering->emitter, line, sort->lines.count),
                         pn_register_index(ordering->emitter, position, kept)};
  for (int i = 0; i < node->results.count; i++) {
    if (!pn_result_is_used(ordering, i)) continue;
    pn_element element = result_element(sort, i, place.line, record);
    pn_element_store(k, pn_result_address(ordering, i, place), 1, &element, 0);
  }
  if (kept < sort->lines.length) pn_k_end(k);
}

// What `value`, in the comparator, is for these two records.
static pn_element evaluate(const pn_sort *sort, pn_value *value, pn_record a, pn_record b) {
  const pn_node *node = sort->ordering->task->node;
  pn_element *arguments = PN_NEW_ARRAY(sort->ordering->arena, pn_element, 2 * node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    if (sort->column_of[i] < 0) continue;
    arguments[2 * i] = a[sort->column_of[i]];
    arguments[2 * i + 1] = b[sort->column_of[i]];
  }
  pn_graph part = *node->regions.at[0];
  part.results = (pn_values){&value, 1};
  pn_element result;
  pn_emit_region(sort->ordering->k, &part, arguments, &result);
  return result;
}

static pn_reg float_key(pn_kernel_builder *k, pn_element x, pn_sort_key key) {
  if (!key.total_order) {
    pn_element zero = {x.dtype, pn_k_float(k, pn_k_type(k, x.re), 0), 0};
    x = pn_element_select_exactly(k, equals(k, x.re, zero.re), zero, x);
  }
  pn_reg bits = pn_emit_order_key(k, x);
  return pn_k_binary_int(k, PN_K_SHR, bits, pn_dtypes[pn_k_type(k, bits)].bits - key.bits);
}

pn_reg pn_record_key(const pn_sort *sort, pn_record record) {
  pn_kernel_builder *k = sort->ordering->k;
  pn_sort_key key = sort->key;
  pn_element x = key.value ? evaluate(sort, key.value, record, record) : record[0];
  pn_reg bits = pn_is_float(x.dtype) ? float_key(k, x, key) : pn_element_to_bits(k, x);
  uint64_t flips = key.descending ? UINT64_MAX >> (64 - key.bits) : 0;
  if (pn_is_signed(x.dtype)) flips ^= pn_bit(key.bits - 1);
  return pn_k_binary(k, PN_K_XOR, bits, pn_k_bits(k, pn_k_type(k, bits), flips));
}

// Keys give NaNs a place even where the comparator does not, so that no record is lost.
pn_reg pn_goes_before(const pn_sort *sort, pn_record a, pn_record b) {
  pn_kernel_builder *k = sort->ordering->k;
  const pn_node *node = sort->ordering->task->node;
  if (sort->key.bits) return below(k, pn_record_key(sort, a), pn_record_key(sort, b));
  return evaluate(sort, node->regions.at[0]->results.at[0], a, b).re;
}

pn_sort_tile pn_nth_tile(const pn_sort *sort, int64_t size, pn_reg nth) {
  pn_kernel_builder *k = sort->ordering->k;
  int64_t length = sort->lines.length, tiles = pn_ceil_div(length, size);
  nth = pn_k_convert(k, nth, sort->ordering->index_type);
  pn_reg which = modulo(k, nth, tiles), begin = times_int(k, which, size);
  pn_reg left = minus(k, pn_size(sort->ordering, length), begin);
  return (pn_sort_tile){quotient(k, nth, tiles), which, begin, narrow(k, least_int(k, left, size))};
}

pn_table pn_sort_buffers(const pn_sort *sort) {
  return pn_workspace_table(sort->ordering, sort->columns,
                            2 * sort->lines.count * sort->lines.length);
}

pn_sort_pass pn_begin_pass(const pn_sort *sort, const pn_sort_plan *plan, const pn_table *buffers,
                           int pass, bool writes_results) {
  pn_ordering *ordering = sort->ordering;
  pn_begin_ordering_kernel(ordering, plan->threads, writes_results);
  pn_emitter *emitter = ordering->emitter;
  pn_kernel_builder *k = ordering->k;
  int64_t half = buffers->records / 2;
  pn_sort_tile tile = pn_nth_tile(sort, plan->tile, pn_k_block(k));
  pn_reg line = times_int(k, tile.line, sort->lines.length);
  pn_reg from = pn_immediate(emitter, ordering->index_type, pass % 2 * half);
  pn_reg to = minus(k, number(k, half), from);
  pn_reg passes_left = pn_immediate(emitter, PN_S32, plan->passes - pass);
  return (pn_sort_pass){buffers, plus(k, from, line), plus(k, to, line),
                        equals_int(k, passes_left, 1), tile};
}

void pn_pass_on(const pn_sort *sort, const pn_sort_pass *pass, pn_reg position, pn_record record) {
  pn_kernel_builder *k = sort->ordering->k;
  pn_k_if(k, pass->is_last);
  pn_deliver_record(sort, pass->tile.line, position, record);
  pn_k_else(k);
  pn_store_record(sort->ordering, pass->buffers, plus(k, pass->to, position), record, 0);
  pn_k_end(k);
}
