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

// A U32, or a U64 for wider types, whose order is the total order of a real element. It has no more
// bits than the element's type.
pn_reg pn_emit_order_key(pn_kernel_builder *k, pn_element x);

// A float's register, made fit for the total order: a NaN is on the side of its sign.
pn_reg pn_emit_ordered_float(pn_kernel_builder *k, pn_element x);
