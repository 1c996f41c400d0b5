// What elementwise ops compute, as kernel IR.
#pragma once

#include "ir/ir.h"
#include "kernel/element.h"

// The result, of type `dtype`, of a PN_ELEMENTWISE op. `attributes` may be NULL if it has none.
pn_element pn_emit_elementwise(pn_kernel_builder *k, pn_op op, const pn_attributes *attributes,
                               pn_dtype dtype, const pn_element *operands);

// Applies a region of elementwise ops on scalars, such as a combiner or a comparator.
void pn_emit_region(pn_kernel_builder *k, const pn_graph *region, const pn_element *arguments,
                    pn_element *results);

// A U32, or a U64 for an F64, whose order is the total order of a float. For a narrow float, the
// leading bits are enough: nine, and as many more as its mantissa has.
pn_reg pn_emit_order_key(pn_kernel_builder *k, pn_element x);
