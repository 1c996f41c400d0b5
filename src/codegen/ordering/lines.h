// What the kernels of scans, sorts and top-k share: the lines of their operands and results, and
// tables of records in the workspace or in shared memory.
#pragma once

#include "codegen/emitter.h"
#include "plan/ordering.h"

typedef struct {
  pn_codegen *codegen;
  pn_arena *arena;
  const pn_target *target;
  const pn_task *task;
  bool any_size;
  int64_t workspace_used;
  pn_dtype index_type; // Holds any position in the operands or the workspace.

  // The kernel being built.
  pn_emitter *emitter;
  pn_kernel_builder *k;
  int threads;
} pn_ordering;

void pn_begin_ordering_kernel(pn_ordering *ordering, int threads, bool writes_results);

// A number that follows from the sizes: a constant, or a parameter of a kernel for any size.
pn_reg pn_size(pn_ordering *ordering, int64_t value);

// A line's number and a position along it, both in range.
typedef struct {
  const pn_index *line, *along;
} pn_line_place;

pn_element pn_read_operand(pn_ordering *ordering, int operand, pn_line_place place);
bool pn_result_is_used(const pn_ordering *ordering, int result);
pn_address pn_result_address(pn_ordering *ordering, int result, pn_line_place place);

// A record has one element for each column.
typedef PN_LIST(pn_dtype) pn_columns;
typedef const pn_element *pn_record;

typedef struct {
  pn_columns columns;
  int64_t records, offset;
  bool shared;
  bool skewed;           // Padded, so that threads a power of two apart use different banks.
  pn_kernel_array array; // If shared.
} pn_table;

pn_table pn_workspace_table(pn_ordering *ordering, pn_columns columns, int64_t records);
pn_table pn_shared_table(pn_ordering *ordering, pn_columns columns, int64_t records, bool skewed);
pn_record pn_load_record(pn_ordering *ordering, const pn_table *table, pn_reg index);
void pn_store_record(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_record record,
                     pn_reg guard);

// Tables of one integer column.
pn_columns pn_one_column(pn_arena *arena, pn_dtype dtype);
pn_reg pn_load_count(pn_ordering *ordering, const pn_table *table, pn_reg index);
void pn_store_count(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_reg count,
                    pn_reg guard);
void pn_clear_counts(pn_ordering *ordering, const pn_table *table); // By the whole block.
void pn_tally(pn_ordering *ordering, const pn_table *table, pn_reg index, pn_reg guard);

typedef struct {
  pn_element_variable *at;
  int count;
} pn_record_variable;

pn_record_variable pn_declare_record(pn_ordering *ordering, int columns, pn_record initial);
pn_record pn_get_record(pn_ordering *ordering, pn_record_variable variable);
void pn_set_record(pn_ordering *ordering, pn_record_variable variable, pn_record record);

// Opens a loop in which the block's threads share out 0..count-1.
pn_reg pn_for_each_slot(pn_ordering *ordering, pn_reg count);

// The same, several slots a trip, so that a GPU waits once for all of their loads.
enum { PN_LOADS_TOGETHER = 4 };

typedef struct {
  int count;
  pn_reg at[PN_LOADS_TOGETHER];    // The last slot stands in for those past it,
  pn_reg valid[PN_LOADS_TOGETHER]; // where this does not hold. It may be none.
} pn_slots;

pn_slots pn_for_several_slots(pn_ordering *ordering, pn_reg count);
