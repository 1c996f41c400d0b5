// Calling the solvers of target/routine.h, for StableHLO's two ops and for the custom calls.
//
// Routines are column-major, so matrices are transposed on the way in and out, except where that
// only changes the problem.
#pragma once

#include "passes/linalg/lowerings.h"

// Returns a solver's results, with `info` last. `problem` gets its batch and sizes from the first
// operand. Matrices are transposed both ways, unless the caller has made them `column_major`.
pn_values pn_solve(pn_builder *builder, pn_routine_kind kind, pn_solver_problem problem,
                   pn_values given, bool column_major);

// Drops `info`, and makes NaN the results of problems that failed, or that were not `valid` if that
// is given.
pn_values pn_nan_where_failed(pn_builder *builder, pn_values results, pn_value *valid);

// Raises unless `condition` holds. The verifier does not know the types of a custom call.
void pn_require_suitable(pn_builder *builder, bool condition);
