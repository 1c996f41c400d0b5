// Floats narrower than F32, held in F32 registers. Each follows its row of the dtype table.
#pragma once

#include "kernel/kernel.h"

// A GPU has instructions that convert F16. On a CPU it is one more small format.
static inline bool pn_is_native_f16(const pn_kernel_builder *k, pn_dtype dtype) {
  return dtype == PN_F16 && pn_is_gpu(pn_k_target(k));
}

// Those instructions reset a NaN. So the true bits of such an F16 are in the low half of the word
// that it was unpacked from, and only a computed one is packed to get that word.
pn_reg pn_f16_word(pn_kernel_builder *k, pn_reg x);
pn_reg pn_select_f16(pn_kernel_builder *k, pn_reg condition, pn_reg yes, pn_reg no); // Keeps them.

// The value of `dtype` nearest to a register of any numeric type, as pn_encode_float picks it.
pn_reg pn_narrow_round(pn_kernel_builder *k, pn_reg x, pn_dtype dtype);

// Between one of the type's values and its bits in a U32. Higher bits are zero, or ignored.
pn_reg pn_narrow_encode(pn_kernel_builder *k, pn_reg x, pn_dtype dtype);
pn_reg pn_narrow_decode(pn_kernel_builder *k, pn_reg bits, pn_dtype dtype);

// The bits of two F16 or BF16 values in one U32.
pn_reg pn_narrow_encode_pair(pn_kernel_builder *k, pn_reg low, pn_reg high, pn_dtype half);

// a * b + c, as a float that pn_narrow_round takes to the same value as it would the exact result.
pn_reg pn_narrow_fma(pn_kernel_builder *k, pn_reg a, pn_reg b, pn_reg c, pn_dtype dtype);

// StableHLO's reduce_precision of a value of any float type `dtype`. The result may overflow it.
pn_reg pn_reduce_precision(pn_kernel_builder *k, pn_reg x, pn_dtype dtype, int64_t exponent_bits,
                           int64_t mantissa_bits);
