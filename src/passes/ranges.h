// Bounds on the elements of integer and boolean arrays in a folding builder.
#pragma once

#include "passes/idioms.h"

typedef struct {
  pn_int128 low, high; // Both inclusive.
} pn_range;

static inline bool pn_range_within(pn_range inner, pn_range outer) {
  return inner.low >= outer.low && inner.high <= outer.high;
}

pn_range pn_dtype_range(pn_dtype dtype);
pn_range pn_range_of(pn_builder *builder, const pn_value *value);
void pn_assume_range(pn_builder *builder, const pn_value *value, pn_range range);
