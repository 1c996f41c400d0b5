#include "codegen/ordering/lines.h"

#include <assert.h>

#include "codegen/arithmetic.h"

enum { BANKS = 32 };

void pn_begin_ordering_kernel(pn_ordering *ordering, int threads, bool writes_results) {
  const pn_task *task = ordering->task;
  pn_emitter *emitter = pn_begin_kernel(ordering->codegen, threads);
  emitter->any_size = ordering->any_size;
  ordering->emitter = emitter;
  ordering->k = emitter->k;
  ordering->threads = threads;
  // Positions run past the end of a line by less than its length, or a few tiles.
  int64_t largest = 4 * pn_element_count(task->node->operands.at[0]->type) + (1 << 20);
  ordering->index_type = pn_index_type(largest);
  if (ordering->workspace_used) pn_declare_written(emitter, task->workspace);
  for (int i = 0; writes_results && i < task->node->results.count; i++) {
    if (pn_result_is_used(ordering, i)) pn_declare_written(emitter, pn_task_output(task, i));
  }
}

pn_reg pn_size(pn_ordering *ordering, int64_t value) {
  if (ordering->any_size) return pn_immediate(ordering->emitter, ordering->index_type, value);
  return pn_k_int(ordering->k, ordering->index_type, value);
}

static pn_position position_of(pn_ordering *ordering, pn_line_place place) {
  const pn_node *node = ordering->task->node;
  pn_ints dims = pn_ints_copy(ordering->arena, node->operands.at[0]->type.dims);
  int along = pn_ordered_dimension(node);
  ((int64_t *)dims.at)[along] = 1;
  pn_position across = pn_delinearize(ordering->emitter->space, place.line, dims);
  const pn_index **position = PN_COPY_ARRAY(ordering->arena, const pn_index *, across, dims.count);
  position[along] = place.along;
  return position;
}

pn_element pn_read_operand(pn_ordering *ordering, int operand, pn_line_place place) {
  const pn_task *task = ordering->task;
  return pn_emit_value(ordering->emitter, task->scope, task->node->operands.at[operand],
                       position_of(ordering, place));
}

bool pn_result_is_used(const pn_ordering *ordering, int result) {
  return ordering->task->scope->uses[ordering->task->node->results.at[result]->id] > 0;
}

pn_address pn_result_address(pn_ordering *ordering, int result, pn_line_place place) {
  pn_emitter *emitter = ordering->emitter;
  pn_type type = ordering->task->node->results.at[result]->type;
  pn_kernel_array array = pn_tensor_array(emitter, pn_task_output(ordering->task, result));
  return pn_element_address(emitter, array, type.dtype,
                            pn_linearize(emitter->space, position_of(ordering, place), type.dims));
}

static int64_t table_bytes(const pn_table *table, int columns) {
  int64_t record_bytes = 0;
  for (int i = 0; i < columns; i++) record_bytes += pn_dtype_bytes(table->columns.at[i]);
  return pn_table_bytes(table->records + (table->skewed ? table->records / BANKS : 0),
                        record_bytes);
}

pn_table pn_workspace_table(pn_ordering *ordering, pn_columns columns, int64_t records) {
  pn_table table = {columns, records, .offset = ordering->workspace_used};
  ordering->workspace_used += table_bytes(&table, columns.count);
  assert(ordering->workspace_used <= pn_tensor_bytes(ordering->task->workspace));
  return table;
}

pn_table pn_shared_table(pn_ordering *ordering, pn_columns columns, int64_t records, bool skewed) {
  pn_table table = {columns, records, .shared = true, .skewed = skewed && ordering->threads > 1};
  table.array = pn_k_shared(ordering->k, table_bytes(&table, columns.count));
  return table;
}

static pn_address address_in(pn_ordering *ordering, const pn_table *table, int column,
                             pn_reg index) {
  pn_kernel_builder *k = ordering->k;
  if (table->skewed) index = plus(k, index, quotient(k, index, BANKS));
  pn_kernel_array array =
      table->shared ? table->array : pn_tensor_array(ordering->emitter, ordering->task->workspace);
  return (pn_address){array, index, pn_dtype_bytes(table->columns.at[column]),
                      table->offset + table_bytes(table, column)};
}

pn_record pn_load_record(pn_ordering *ordering, const pn_table *table, pn_reg index) {
  pn_element *record = PN_NEW_ARRAY(ordering->arena, pn_element, table->columns.count);
  for (int i = 0; i < table->columns.count; i++) {
    pn_element_load(ordering->k, address_in(ordering, table, i, index), table->columns.at[i], 1,
                    &record[i]);
  }
  return record;
}

void pn_store_record(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_record record,
                     pn_reg guard) {
  for (int i = 0; i < table->columns.count; i++) {
    pn_element_store(ordering->k, address_in(ordering, table, i, index), 1, &record[i], guard);
  }
}

pn_columns pn_one_column(pn_arena *arena, pn_dtype dtype) {
  pn_columns columns = {0};
  PN_PUSH(arena, &columns, dtype);
  return columns;
}

pn_reg pn_load_count(pn_ordering *ordering, const pn_table *table, pn_reg index) {
  return pn_load_record(ordering, table, index)->re;
}

void pn_store_count(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_reg count,
                    pn_reg guard) {
  pn_dtype dtype = table->columns.at[0];
  pn_element element = {dtype, pn_k_convert(ordering->k, count, dtype), 0};
  pn_store_record(ordering, table, index, &element, guard);
}

void pn_clear_counts(pn_ordering *ordering, const pn_table *table) {
  pn_kernel_builder *k = ordering->k;
  pn_reg slot = pn_for_each_slot(ordering, number(k, table->records));
  pn_store_count(ordering, table, slot, number(k, 0), 0);
  pn_k_end(k);
  pn_k_barrier(k);
}

void pn_tally(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_reg guard) {
  pn_kernel_builder *k = ordering->k;
  if (guard) pn_k_if(k, guard);
  if (ordering->threads > 1) {
    pn_k_atomic(k, PN_ATOMIC_ADD, address_in(ordering, table, 0, index), number(k, 1));
  } else {
    pn_reg count = pn_load_count(ordering, table, index);
    pn_store_count(ordering, table, index, plus_int(k, count, 1), 0);
  }
  if (guard) pn_k_end(k);
}

pn_record_variable pn_declare_record(pn_ordering *ordering, int columns, pn_record initial) {
  pn_record_variable variable = {PN_NEW_ARRAY(ordering->arena, pn_element_variable, columns),
                                 columns};
  for (int i = 0; i < columns; i++) {
    variable.at[i] = pn_element_declare(ordering->k, initial[i].dtype);
  }
  pn_set_record(ordering, variable, initial);
  return variable;
}

pn_record pn_get_record(pn_ordering *ordering, pn_record_variable variable) {
  pn_element *record = PN_NEW_ARRAY(ordering->arena, pn_element, variable.count);
  for (int i = 0; i < variable.count; i++) record[i] = pn_element_get(ordering->k, variable.at[i]);
  return record;
}

void pn_set_record(pn_ordering *ordering, pn_record_variable variable, pn_record record) {
  for (int i = 0; i < variable.count; i++) pn_element_set(ordering->k, variable.at[i], record[i]);
}

pn_reg pn_for_each_slot(pn_ordering *ordering, pn_reg count) {
  pn_kernel_builder *k = ordering->k;
  return pn_k_for(k, pn_k_thread(k), count, number(k, ordering->threads), 0);
}

pn_slots pn_for_several_slots(pn_ordering *ordering, pn_reg count) {
  pn_kernel_builder *k = ordering->k;
  pn_slots slots = {.count = ordering->threads > 1 ? PN_LOADS_TOGETHER : 1};
  slots.at[0] = pn_k_for(k, pn_k_thread(k), count, number(k, slots.count * ordering->threads), 0);
  for (int i = 1; i < slots.count; i++) {
    pn_reg slot = plus_int(k, slots.at[0], i * ordering->threads);
    slots.at[i] = least(k, slot, minus_int(k, count, 1));
    slots.valid[i] = below(k, slot, count);
  }
  return slots;
}
