// The solvers that a GPU's libraries lack. Their arrays visit the host, where LAPACK runs.
#include "base/memory.h"
#include "device/gpu/libraries.h"

typedef struct {
  pn_prepared base;
  pn_device *device;
  pn_routine routine;
  pn_prepared *on_host;
} prepared_staged;

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_staged *p = (prepared_staged *)prepared;
  pn_device *device = p->device;
  pn_signature signature = pn_solver_signature(&p->routine);
  void *copies[PN_MOST_SOLVER_ARRAYS] = {0};
  pn_pointer operands[PN_MOST_SOLVER_ARRAYS], results[PN_MOST_SOLVER_ARRAYS];
  int64_t result_bytes[PN_MOST_SOLVER_ARRAYS];
  int result_count = 0;
  pn_status status = NULL;
  for (int i = 0; !status && i < signature.count; i++) {
    int64_t bytes = p->routine.solver.batch * pn_solver_array_bytes(signature.arrays[i]);
    copies[i] = pn_calloc((size_t)bytes, 1);
    operands[i] = (uintptr_t)copies[i];
    if (pn_is_solver_result(&signature, i)) {
      results[result_count] = operands[i];
      result_bytes[result_count++] = bytes;
    }
    if (!copies[i]) {
      status = pn_out_of_memory();
    } else if (i < signature.operand_count) {
      status =
          device->backend->download(device, device->stream, copies[i], call->operands[i], bytes);
    }
  }
  pn_routine_call on_host = {NULL, operands, results, signature.operand_count, result_count, 0};
  if (!status) status = p->on_host->run(p->on_host, &on_host);
  for (int i = 0; !status && i < result_count; i++) {
    status = device->backend->upload(device, device->stream, call->results[i], (void *)results[i],
                                     result_bytes[i]);
  }
  for (int i = 0; i < signature.count; i++) pn_free(copies[i]);
  return status;
}

static void destroy(pn_prepared *prepared) {
  prepared_staged *p = (prepared_staged *)prepared;
  if (p->on_host) p->on_host->destroy(p->on_host);
  pn_free(p);
}

pn_status pn_prepare_staged_solver(pn_library_handles *handles, const pn_routine *routine,
                                   pn_prepared **out) {
  prepared_staged *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_staged){{run, destroy, false}, handles->device, *routine, NULL};
  *out = &p->base;
  return pn_host_libraries.prepare(NULL, routine, &p->on_host);
}
