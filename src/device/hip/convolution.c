// Convolutions by MIOpen's immediate mode: the first solution on its list that is repeatable and
// precise enough, with no trials. It may allocate as it runs, so it is never recorded.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/hip/libraries.h"
#include "device/hip/rocm.h"

enum { MOST_SOLUTIONS = 32 };

// The functions that find one array, and the two others in the order in which they take them.
typedef struct {
  __typeof__(pn_miopen.list_input) list;
  __typeof__(pn_miopen.compile_input) compile;
  __typeof__(pn_miopen.find_input) find;
  pn_convolved_array first, second;
} direction;

typedef struct {
  pn_prepared base;
  pn_library_handles *handles;
  pn_routine routine;
  direction way;
  void *tensors[3], *window; // By pn_convolved_array.
  pn_miopenConvSolution_t solution;
} prepared_convolution;

static direction direction_of(int64_t unknown) {
#define DIRECTION(name, first, second)                                                            \
  (direction) {                                                                                   \
    pn_miopen.list_##name, pn_miopen.compile_##name, pn_miopen.find_##name, PN_CONVOLVED_##first, \
        PN_CONVOLVED_##second                                                                     \
  }
  switch (unknown) {
  case PN_CONVOLVED_INPUT: return DIRECTION(input, OUTPUT, FILTER);
  case PN_CONVOLVED_FILTER: return DIRECTION(filter, OUTPUT, INPUT);
  default: return DIRECTION(output, FILTER, INPUT);
  }
#undef DIRECTION
}

// Sizes are listed with the features before the spatial dimensions, whatever the layout.
static int describe_tensor(prepared_convolution *p, pn_convolved_array array) {
  const pn_convolution_problem *problem = &p->routine.convolution;
  int64_t all[5];
  int rank = (int)problem->rank + 2, sizes[5];
  pn_convolved_sizes(problem, array, all);
  for (int d = 0; d < rank; d++) sizes[d] = (int)all[d < 2 ? d : d + 5 - rank];
  int type = p->routine.dtype == PN_F16 ? PN_miopenHalf : PN_miopenFloat;
  if (p->routine.dtype == PN_BF16) type = PN_miopenBFloat16;
  int code = pn_miopen.create_tensor(&p->tensors[array]);
  if (code) return code;
  return pn_miopen.set_tensor(p->tensors[array], type,
                              rank == 4 ? PN_miopenTensorNHWC : PN_miopenTensorNDHWC, sizes, rank);
}

static int describe_window(prepared_convolution *p) {
  const pn_convolution_problem *problem = &p->routine.convolution;
  int rank = (int)problem->rank, paddings[3], strides[3], dilations[3];
  for (int d = 0; d < rank; d++) {
    const pn_convolved_axis *axis = &problem->axes[d + 3 - rank];
    paddings[d] = (int)axis->padding;
    strides[d] = (int)axis->stride;
    dilations[d] = (int)axis->dilation;
  }
  int code = pn_miopen.create_window(&p->window);
  if (!code)
    code =
        pn_miopen.set_window(p->window, rank, paddings, strides, dilations, PN_miopenConvolution);
  if (!code) code = pn_miopen.set_groups(p->window, (int)problem->groups);
  if (!code) // The alternative form of F16 gives up three bits of every operand.
    code = pn_miopen.set_attribute(p->window, PN_MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL, false);
  if (code) return code;
  return pn_miopen.set_attribute(p->window, PN_MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC, true);
}

static bool is_precise_enough(const pn_routine *routine, const pn_miopenConvSolution_t *solution) {
  return routine->dtype != PN_F32 || routine->convolution.precision != PN_PRECISION_HIGHEST ||
         (solution->algorithm != PN_miopenConvolutionAlgoFFT &&
          solution->algorithm != PN_miopenConvolutionAlgoWinograd);
}

static pn_status plan(prepared_convolution *p) {
  int code = describe_window(p);
  for (int array = 0; !code && array < 3; array++) code = describe_tensor(p, array);
  PN_TRY(pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "describing a convolution"));
  void *handle = p->handles->handles[PN_CONVOLUTION_LIBRARY], *first = p->tensors[p->way.first];
  void *second = p->tensors[p->way.second], *unknown = p->tensors[p->routine.convolution.unknown];
  pn_miopenConvSolution_t solutions[MOST_SOLUTIONS];
  size_t count = 0;
  code = p->way.list(handle, first, second, p->window, unknown, MOST_SOLUTIONS, &count, solutions);
  PN_TRY(pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "choosing a solution"));
  for (size_t i = 0; i < count; i++) {
    p->solution = solutions[i];
    if (is_precise_enough(&p->routine, &p->solution) &&
        !p->way.compile(handle, first, second, p->window, unknown, p->solution.solution_id))
      return NULL;
  }
  return pn_fail(PN_UNIMPLEMENTED, "MIOpen has no solution for this shape");
}

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_convolution *p = (prepared_convolution *)prepared;
  const pn_convolution_problem *problem = &p->routine.convolution;
  void *handle = p->handles->handles[PN_CONVOLUTION_LIBRARY], *workspace = (void *)call->workspace;
  int64_t needed = (int64_t)p->solution.workspace_size;
  if (needed > p->routine.workspace_bytes)
    PN_TRY(pn_spare_workspace(p->handles, needed, &workspace));
  const void *first = (void *)call->operands[pn_convolved_position(problem, p->way.first)];
  const void *second = (void *)call->operands[pn_convolved_position(problem, p->way.second)];
  pthread_mutex_lock(&p->handles->convolution_lock);
  int code = pn_miopen.set_stream(handle, call->stream);
  if (!code) {
    code = p->way.find(handle, p->tensors[p->way.first], first, p->tensors[p->way.second], second,
                       p->window, p->tensors[problem->unknown], (void *)call->results[0], workspace,
                       p->solution.workspace_size, p->solution.solution_id);
  }
  pthread_mutex_unlock(&p->handles->convolution_lock);
  return pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "convolving");
}

static void destroy(pn_prepared *prepared) {
  prepared_convolution *p = (prepared_convolution *)prepared;
  for (int i = 0; i < PN_COUNT_OF(p->tensors); i++) {
    if (p->tensors[i]) pn_miopen.destroy_tensor(p->tensors[i]);
  }
  if (p->window) pn_miopen.destroy_window(p->window);
  pn_free(p);
}

pn_status pn_hip_prepare_convolution(pn_library_handles *handles, const pn_routine *routine,
                                     pn_prepared **out) {
  PN_TRY(pn_open_library(handles, PN_CONVOLUTION_LIBRARY));
  prepared_convolution *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_convolution){
      {run, destroy, false}, handles, *routine, .way = direction_of(routine->convolution.unknown)};
  *out = &p->base;
  pthread_mutex_lock(&handles->convolution_lock);
  pn_status status = plan(p);
  pthread_mutex_unlock(&handles->convolution_lock);
  return status;
}
