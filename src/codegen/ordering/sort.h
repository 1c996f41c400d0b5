// Sorting lines of records. A record holds the operands that are compared and, if there are others,
// its first position, from which those are fetched when it reaches its place in the results.
#pragma once

#include "codegen/ordering/lines.h"

typedef struct {
  pn_ordering *ordering;
  pn_columns columns;
  const int *column_of; // By operand; -1 if it is not compared.
  pn_sort_key key;
  pn_lines lines;
  const pn_table *source; // Where the records start, line after line; NULL for the operands.
} pn_sort;

void pn_sort_by_merging(const pn_sort *sort, const pn_sort_plan *plan);
void pn_sort_by_counting(const pn_sort *sort, const pn_sort_plan *plan);
void pn_sort_by_digits(const pn_sort *sort, const pn_sort_plan *plan);

// Launches a round of top-k, after which the sort's lines and source are the survivors.
void pn_thin_out(pn_sort *sort, const pn_top_k_plan *plan);
void pn_top_k_by_insertion(const pn_sort *sort, const pn_top_k_plan *plan);

pn_record pn_source_record(const pn_sort *sort, pn_reg line, pn_reg position);
void pn_deliver_record(const pn_sort *sort, pn_reg line, pn_reg position, pn_record record);

// Its key as a U32 or U64 of `key.bits` bits, which rises along the sorted line.
pn_reg pn_record_key(const pn_sort *sort, pn_record record);
pn_reg pn_goes_before(const pn_sort *sort, pn_record a, pn_record b);

// Part of a line.
typedef struct {
  pn_reg line, number, begin;
  pn_reg size; // S32
} pn_sort_tile;

// Tiles of `size` records are numbered line after line.
pn_sort_tile pn_nth_tile(const pn_sort *sort, int64_t size, pn_reg nth);

// One of several launches of a kernel that moves all records between the halves of a table.
typedef struct {
  const pn_table *buffers;
  pn_reg from, to; // Where the block's line starts.
  pn_reg is_last;  // The records go to the results instead.
  pn_sort_tile tile;
} pn_sort_pass;

pn_table pn_sort_buffers(const pn_sort *sort);
pn_sort_pass pn_begin_pass(const pn_sort *sort, const pn_sort_plan *plan, const pn_table *buffers,
                           int pass, bool writes_results);
void pn_pass_on(const pn_sort *sort, const pn_sort_pass *pass, pn_reg position, pn_record record);
