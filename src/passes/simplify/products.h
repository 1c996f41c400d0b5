// Dots, seen as two factors.
#pragma once

#include "ir/shapes.h"
#include "passes/rules.h"

pn_value *pn_multiply_factors(pn_builder *builder, const pn_factor factors[2], int64_t precision,
                              pn_dtype dtype);
