#include "passes/linalg/lowerings.h"

static const pn_rule rules[] = {
    {PN_OP_CONVOLUTION, .value = pn_lower_convolution},
    {PN_OP_FFT, .value = pn_lower_fft},
    {PN_OP_CHOLESKY, .value = pn_lower_cholesky},
    {PN_OP_TRIANGULAR_SOLVE, .value = pn_lower_triangular_solve},
    {PN_OP_CUSTOM_CALL, .values = pn_lower_solver_call},
};
const pn_rules pn_linalg_rules = {rules, PN_COUNT_OF(rules)};
