// Array elements of any type in a kernel's registers.
//
// Narrow integers are extended to S32 or U32. Narrow floats are F32s that hold one of their type's
// values. A complex number is two registers.
#pragma once

#include "kernel/kernel.h"

typedef struct {
  pn_dtype dtype;
  pn_reg re, im; // `im` is none unless the type is complex.
} pn_element;

pn_dtype pn_register_type(pn_dtype dtype); // Of each part.

pn_element pn_element_constant(pn_kernel_builder *k, pn_dtype dtype, const void *bytes);
pn_element pn_element_zero(pn_kernel_builder *k, pn_dtype dtype); // All of its bits are clear.
pn_element pn_element_convert(pn_kernel_builder *k, pn_element x, pn_dtype dtype);
pn_element pn_element_select(pn_kernel_builder *k, pn_reg condition, pn_element yes, pn_element no);
pn_element pn_element_shuffle(pn_kernel_builder *k, pn_shuffle_kind kind, pn_element x,
                              pn_reg lane);

// Between an element of at most 64 bits and its bits in memory, as a U32 or, if wider, a U64.
// Bits above the type's width are zero in the one direction and ignored in the other.
pn_reg pn_element_to_bits(pn_kernel_builder *k, pn_element x);
pn_element pn_element_from_bits(pn_kernel_builder *k, pn_dtype dtype, pn_reg bits);

// Moves `count` adjacent elements in as few instructions as possible. `count` is a power of two,
// and the address is aligned to the lesser of their total size and 16 bytes.
void pn_element_load(pn_kernel_builder *k, pn_address from, pn_dtype dtype, int count,
                     pn_element *out);
void pn_element_store(pn_kernel_builder *k, pn_address to, int count, const pn_element *elements,
                      pn_reg guard);

typedef struct {
  pn_dtype dtype;
  pn_variable re, im;
  bool holds_bits;
} pn_element_variable;

pn_element_variable pn_element_declare(pn_kernel_builder *k, pn_dtype dtype);
pn_element pn_element_get(pn_kernel_builder *k, pn_element_variable variable);
void pn_element_set(pn_kernel_builder *k, pn_element_variable variable, pn_element x);

// For elements that are moved rather than combined. Unlike pn_element_select and
// pn_element_declare, these keep the sign and payload of an F16 NaN on a GPU.
pn_element pn_element_select_exactly(pn_kernel_builder *k, pn_reg condition, pn_element yes,
                                     pn_element no);
pn_element_variable pn_element_declare_exactly(pn_kernel_builder *k, pn_dtype dtype);
