// FFTs by cuFFT or hipFFT.
#include "base/memory.h"
#include "device/gpu/libraries.h"

typedef struct {
  pn_prepared base;
  pn_library_handles *handles;
  const pn_fft_table *calls;
  bool has_plan;
  intptr_t plan;
  int direction;
  size_t workspace_bytes;
} prepared_fft;

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_fft *p = (prepared_fft *)prepared;
  void *workspace = (void *)call->workspace;
  if (!prepared->recordable) {
    PN_TRY(pn_spare_workspace(p->handles, (int64_t)p->workspace_bytes, &workspace));
  }
  int code = p->calls->set_stream(p->plan, call->stream);
  if (!code) code = p->calls->set_work_area(p->plan, workspace);
  if (!code) {
    code = p->calls->execute(p->plan, (void *)call->operands[0],
                             (void *)call->results[call->result_count - 1], p->direction);
  }
  return pn_library_status(p->handles, PN_FFT_LIBRARY, code, "transforming");
}

static void destroy(pn_prepared *prepared) {
  prepared_fft *p = (prepared_fft *)prepared;
  if (p->has_plan) p->calls->destroy_plan(p->plan);
  pn_free(p);
}

static int transform_type(const pn_routine *routine) {
  bool is_double = pn_real_dtype((pn_dtype)routine->dtype) == PN_F64;
  if (!routine->fft.real) return is_double ? PN_FFT_Z2Z : PN_FFT_C2C;
  if (routine->fft.inverse) return is_double ? PN_FFT_Z2D : PN_FFT_C2R;
  return is_double ? PN_FFT_D2Z : PN_FFT_R2C;
}

pn_status pn_prepare_gpu_fft(pn_library_handles *handles, const pn_routine *routine,
                             pn_prepared **out) {
  PN_TRY(pn_open_library(handles, PN_FFT_LIBRARY));
  const pn_fft_problem *fft = &routine->fft;
  prepared_fft *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_fft){{run, destroy, false},
                      handles,
                      handles->suite->fft,
                      .direction = fft->inverse ? -PN_FFT_FORWARD : PN_FFT_FORWARD};
  *out = &p->base;
  long long lengths[] = {fft->lengths[0], fft->lengths[1], fft->lengths[2]};
  int code = p->calls->create_plan(&p->plan);
  p->has_plan = !code;
  if (!code) code = p->calls->set_auto_allocation(p->plan, false);
  if (!code) {
    code = p->calls->make_plan(p->plan, (int)fft->rank, lengths, NULL, 1, 0, NULL, 1, 0,
                               transform_type(routine), fft->batch, &p->workspace_bytes);
  }
  p->base.recordable = (int64_t)p->workspace_bytes <= routine->workspace_bytes;
  return pn_library_status(p->handles, PN_FFT_LIBRARY, code, "planning");
}
