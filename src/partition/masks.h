// Telling which elements of a device's part lie within the whole array. A `first` position is an
// integer scalar.
#pragma once

#include "ir/builder.h"

// An array of these dimensions that holds `first` plus each element's position along one.
pn_value *pn_count_from(pn_builder *builder, pn_value *first, pn_ints dims, int dimension);

// Where 0 <= positions < limit.
pn_value *pn_is_within(pn_builder *builder, pn_value *positions, int64_t limit);

// `x` where `first` plus the position along a dimension is within `limit`, and elsewhere `other`,
// which may be a scalar.
pn_value *pn_keep_within(pn_builder *builder, pn_value *x, int dimension, pn_value *first,
                         int64_t limit, pn_value *other);
