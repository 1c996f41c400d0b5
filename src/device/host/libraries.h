// The host's routines. Each is done when its call returns.
#pragma once

#include "device/bindings.h"

pn_status pn_host_gemm(const pn_routine *routine, const pn_routine_call *call);
pn_status pn_host_convolve(const pn_routine *routine, const pn_routine_call *call);
pn_status pn_host_solve(const pn_routine *routine, const pn_routine_call *call);
pn_status pn_host_prepare_fft(const pn_routine *routine, pn_prepared **out);

// Solves one problem, setting its `info`.
pn_status pn_host_solve_sparse(const pn_routine *routine, const pn_solver_arrays *arrays);

// Among how many threads to share `count` items that take about `cycles` in all.
int pn_host_job_count(double cycles, int64_t count);
