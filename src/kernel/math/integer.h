// Integer operations, defined for every operand as XLA defines them.
//
// `bits` is the width of the element type, whose values are extended to fill the register. Results
// may need pn_wrap.
#pragma once

#include "kernel/kernel.h"

pn_reg pn_zero_extend(pn_kernel_builder *k, pn_reg x, int bits); // Unsigned.

// The low bits of any integer register, as an element of the integer type `dtype`.
pn_reg pn_wrap(pn_kernel_builder *k, pn_reg x, pn_dtype dtype);

// x / 0 is all ones and x % 0 is x. The least integer over -1 is itself, with nothing left.
pn_reg pn_integer_divide(pn_kernel_builder *k, pn_reg x, pn_reg y);
pn_reg pn_integer_remainder(pn_kernel_builder *k, pn_reg x, pn_reg y);

// A negative power is 0 unless x is 1 or -1.
pn_reg pn_integer_power(pn_kernel_builder *k, pn_reg x, pn_reg y);

// A count that is negative or at least `bits` shifts everything out.
pn_reg pn_shift_left(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits);
pn_reg pn_shift_right_logical(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits);
pn_reg pn_shift_right_arithmetic(pn_kernel_builder *k, pn_reg x, pn_reg count, int bits);
