// Prepares the host's routines.
#include "device/host/libraries.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/openblas.h"
#include "device/team.h"

typedef struct {
  pn_prepared base;
  pn_routine routine;
} prepared_routine;

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const pn_routine *routine = &((prepared_routine *)prepared)->routine;
  switch (routine->kind) {
  case PN_ROUTINE_GEMM: return pn_host_gemm(routine, call);
  case PN_ROUTINE_CONVOLUTION: return pn_host_convolve(routine, call);
  default: return pn_host_solve(routine, call);
  }
}

static void destroy(pn_prepared *prepared) { pn_free(prepared); }

static pn_status prepare(pn_device *device, const pn_routine *routine, pn_prepared **out) {
  (void)device;
  if (routine->kind == PN_ROUTINE_FFT) return pn_host_prepare_fft(routine, out);
  bool is_own = routine->kind == PN_ROUTINE_CONVOLUTION ||
                (routine->kind == PN_ROUTINE_GEMM && !pn_is_complex((pn_dtype)routine->dtype));
  if (!is_own) PN_TRY(pn_open_openblas());
  prepared_routine *prepared = pn_malloc(sizeof *prepared);
  if (!prepared) return pn_out_of_memory();
  *prepared = (prepared_routine){{run, destroy, false}, *routine};
  *out = &prepared->base;
  return NULL;
}

static void close_libraries(pn_device *device) { (void)device; }

const pn_library_bindings pn_host_libraries = {prepare, close_libraries};

int pn_host_job_count(double cycles, int64_t count) {
  const double least_job_cycles = 10e3;
  const int most_jobs = 32; // OpenBLAS has buffers for only so many callers at once.
  int64_t worthwhile = (int64_t)fmin(cycles / least_job_cycles, most_jobs);
  return worthwhile < 2 ? 1 : (int)pn_clamp(worthwhile, 1, pn_min(count, pn_team_size()));
}
