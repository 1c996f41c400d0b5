// Ops whose positions are data become the simplest op that their indices allow.
#pragma once

#include "passes/rules.h"

// Where a window of `sizes` lies in `x` after clamping, if that is known.
bool pn_constant_starts(pn_arena *arena, const pn_value *x, pn_ints sizes, pn_values starts,
                        pn_ints *out);

// One component of every index, with the rank of `indices`.
pn_value *pn_index_component(pn_builder *builder, pn_value *indices, const pn_indexing *how, int i);

// The size of a scatter's window along each dimension of its operand.
pn_ints pn_scattered_sizes(pn_arena *arena, const pn_indexing *how, const pn_value *updates,
                           int rank);

// Whole rows of a matrix, named by an array of row numbers.
pn_indexing pn_row_indexing(pn_arena *arena, int index_rank);
pn_value *pn_gather_rows(pn_builder *builder, pn_value *matrix, pn_value *numbers);
