// Convolutions by cuDNN: a graph of one operation, run by the first engine on the heuristic's list
// that is repeatable, precise enough, already compiled, and fits the workspace.
#include "base/memory.h"
#include "base/numbers.h"
#include "device/cuda/cudnn.h"
#include "device/cuda/libraries.h"

// The three tensors come first, by pn_convolved_array.
enum { WINDOW = 3, OPERATION, GRAPH, HEURISTIC, CONFIGURATION, PLAN, DESCRIPTORS };

enum { MOST_CANDIDATES = 128, MOST_NOTES = 32 };

typedef struct {
  pn_prepared base;
  pn_library_handles *handles;
  pn_routine routine;
  void *descriptors[DESCRIPTORS];
  int64_t workspace_bytes;
} prepared_convolution;

typedef struct {
  int name, type;
  int64_t count;
  const void *values;
} attribute;

// Makes and finalises a descriptor. It is left in `out` even if that fails.
static int describe(void **out, int kind, const attribute *attributes, int count) {
  int code = pn_cudnn.create_descriptor(kind, out);
  for (const attribute *a = attributes; !code && a < attributes + count; a++) {
    code = pn_cudnn.set(*out, a->name, a->type, a->count, a->values);
  }
  return code ? code : pn_cudnn.finalize(*out);
}

static void discard(void **descriptor) {
  if (*descriptor) pn_cudnn.destroy_descriptor(*descriptor);
  *descriptor = NULL;
}

// cuDNN lists features before the spatial dimensions, though here they vary fastest.
static int describe_tensor(prepared_convolution *p, int64_t array) {
  const pn_convolution_problem *problem = &p->routine.convolution;
  int64_t rank = problem->rank + 2, sizes[5], strides[5] = {0, 1};
  pn_convolved_sizes(problem, (pn_convolved_array)array, sizes);
  for (int64_t d = 2; d < rank; d++) sizes[d] = sizes[d + 5 - rank];
  strides[0] = sizes[1];
  for (int64_t d = rank - 1; d >= 2; d--) {
    strides[d] = strides[0];
    strides[0] *= sizes[d];
  }
  int64_t id = pn_convolved_position(problem, array) + 1; // As `run` numbers them.
  int type = p->routine.dtype == PN_F16 ? PN_CUDNN_DATA_HALF : PN_CUDNN_DATA_FLOAT;
  if (p->routine.dtype == PN_BF16) type = PN_CUDNN_DATA_BFLOAT16;
  const attribute attributes[] = {
      {PN_CUDNN_ATTR_TENSOR_DATA_TYPE, PN_CUDNN_TYPE_DATA_TYPE, 1, &type},
      {PN_CUDNN_ATTR_TENSOR_DIMENSIONS, PN_CUDNN_TYPE_INT64, rank, sizes},
      {PN_CUDNN_ATTR_TENSOR_STRIDES, PN_CUDNN_TYPE_INT64, rank, strides},
      {PN_CUDNN_ATTR_TENSOR_UNIQUE_ID, PN_CUDNN_TYPE_INT64, 1, &id},
      {PN_CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, PN_CUDNN_TYPE_INT64, 1, &(int64_t){16}},
  };
  return describe(&p->descriptors[array], PN_CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes,
                  PN_COUNT_OF(attributes));
}

static int describe_window(prepared_convolution *p) {
  int64_t rank = p->routine.convolution.rank, strides[3], dilations[3], paddings[3];
  for (int64_t d = 0; d < rank; d++) {
    const pn_convolved_axis *axis = &p->routine.convolution.axes[d + 3 - rank];
    strides[d] = axis->stride;
    dilations[d] = axis->dilation;
    paddings[d] = axis->padding;
  }
  const attribute attributes[] = {
      {PN_CUDNN_ATTR_CONVOLUTION_COMP_TYPE, PN_CUDNN_TYPE_DATA_TYPE, 1,
       &(int){PN_CUDNN_DATA_FLOAT}},
      {PN_CUDNN_ATTR_CONVOLUTION_CONV_MODE, PN_CUDNN_TYPE_CONVOLUTION_MODE, 1,
       &(int){PN_CUDNN_CROSS_CORRELATION}},
      {PN_CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, PN_CUDNN_TYPE_INT64, 1, &rank},
      {PN_CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, PN_CUDNN_TYPE_INT64, rank, paddings},
      {PN_CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, PN_CUDNN_TYPE_INT64, rank, paddings},
      {PN_CUDNN_ATTR_CONVOLUTION_DILATIONS, PN_CUDNN_TYPE_INT64, rank, dilations},
      {PN_CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, PN_CUDNN_TYPE_INT64, rank, strides},
  };
  return describe(&p->descriptors[WINDOW], PN_CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes,
                  PN_COUNT_OF(attributes));
}

#define FORM(operation, name, input, filter, output)                 \
  {                                                                  \
    PN_CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##input,        \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##filter,       \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_##output,       \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_CONV_DESC,      \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_ALPHA,          \
        PN_CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_BETA            \
  }

// The operation that finds each unknown, and the names of its attributes.
static const struct form {
  int kind, input, filter, output, window, alpha, beta;
} forms[] = {
    [PN_CONVOLVED_INPUT] = FORM(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [PN_CONVOLVED_FILTER] = FORM(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    [PN_CONVOLVED_OUTPUT] = FORM(FORWARD, FORWARD, X, W, Y),
};

static int describe_graph(prepared_convolution *p) {
  const struct form *form = &forms[p->routine.convolution.unknown];
  void **d = p->descriptors;
  const attribute operation[] = {
      {form->input, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d[PN_CONVOLVED_INPUT]},
      {form->filter, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d[PN_CONVOLVED_FILTER]},
      {form->output, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d[PN_CONVOLVED_OUTPUT]},
      {form->window, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d[WINDOW]},
      {form->alpha, PN_CUDNN_TYPE_FLOAT, 1, &(float){1}},
      {form->beta, PN_CUDNN_TYPE_FLOAT, 1, &(float){0}},
  };
  const attribute graph[] = {
      {PN_CUDNN_ATTR_OPERATIONGRAPH_OPS, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d[OPERATION]},
      {PN_CUDNN_ATTR_OPERATIONGRAPH_HANDLE, PN_CUDNN_TYPE_HANDLE, 1,
       &p->handles->handles[PN_CONVOLUTION_LIBRARY]},
  };
  int code = describe_window(p);
  for (int array = 0; !code && array < 3; array++) code = describe_tensor(p, array);
  if (!code) code = describe(&d[OPERATION], form->kind, operation, PN_COUNT_OF(operation));
  if (code) return code;
  return describe(&d[GRAPH], PN_CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, graph, PN_COUNT_OF(graph));
}

// An engine's notes of one kind, as a mask. All are set if they cannot be read.
static uint64_t notes_of(void *engine, int name, int type) {
  int notes[MOST_NOTES];
  int64_t count = 0;
  if (pn_cudnn.get(engine, name, type, MOST_NOTES, &count, notes)) return UINT64_MAX;
  uint64_t mask = 0;
  for (int64_t i = 0; i < pn_min(count, MOST_NOTES); i++) mask |= pn_bit(notes[i]);
  return mask;
}

static bool is_acceptable(const pn_routine *routine, void *configuration) {
  uint64_t refused = pn_bit(PN_CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) |
                     pn_bit(PN_CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) |
                     pn_bit(PN_CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  if (routine->dtype == PN_F32 && routine->convolution.precision == PN_PRECISION_HIGHEST) {
    refused |= pn_bit(PN_CUDNN_NUMERICAL_NOTE_TENSOR_CORE) | pn_bit(PN_CUDNN_NUMERICAL_NOTE_FFT) |
               pn_bit(PN_CUDNN_NUMERICAL_NOTE_WINOGRAD);
  }
  void *engine = NULL;
  int64_t count;
  bool acceptable =
      !pn_cudnn.create_descriptor(PN_CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) &&
      !pn_cudnn.get(configuration, PN_CUDNN_ATTR_ENGINECFG_ENGINE, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR,
                    1, &count, &engine) &&
      !(notes_of(engine, PN_CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, PN_CUDNN_TYPE_NUMERICAL_NOTE) &
        refused) &&
      !pn_has_bit(notes_of(engine, PN_CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, PN_CUDNN_TYPE_BEHAVIOR_NOTE),
                  PN_CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  discard(&engine);
  return acceptable;
}

// Takes over the configuration if it gives a plan. The heuristic lists some that do not.
static void try_configuration(prepared_convolution *p, void **configuration, int64_t most_bytes) {
  if (!is_acceptable(&p->routine, *configuration)) return;
  void **plan = &p->descriptors[PLAN];
  const attribute attributes[] = {
      {PN_CUDNN_ATTR_EXECUTION_PLAN_HANDLE, PN_CUDNN_TYPE_HANDLE, 1,
       &p->handles->handles[PN_CONVOLUTION_LIBRARY]},
      {PN_CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
       configuration},
  };
  int64_t count;
  if (describe(plan, PN_CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes,
               PN_COUNT_OF(attributes)) ||
      pn_cudnn.get(*plan, PN_CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, PN_CUDNN_TYPE_INT64, 1,
                   &count, &p->workspace_bytes) ||
      p->workspace_bytes > most_bytes) {
    discard(plan);
    return;
  }
  p->descriptors[CONFIGURATION] = *configuration;
  *configuration = NULL;
}

static int try_heuristic(prepared_convolution *p, int mode, int64_t most_bytes) {
  void **heuristic = &p->descriptors[HEURISTIC], *candidates[MOST_CANDIDATES] = {0};
  const attribute attributes[] = {
      {PN_CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
       &p->descriptors[GRAPH]},
      {PN_CUDNN_ATTR_ENGINEHEUR_MODE, PN_CUDNN_TYPE_HEUR_MODE, 1, &mode},
  };
  discard(heuristic);
  int code = describe(heuristic, PN_CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes,
                      PN_COUNT_OF(attributes));
  for (int i = 0; !code && i < MOST_CANDIDATES; i++) {
    code = pn_cudnn.create_descriptor(PN_CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &candidates[i]);
  }
  int64_t count = 0;
  if (!code) {
    code = pn_cudnn.get(*heuristic, PN_CUDNN_ATTR_ENGINEHEUR_RESULTS,
                        PN_CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_CANDIDATES, &count, candidates);
  }
  for (int i = 0; i < MOST_CANDIDATES; i++) {
    if (!code && i < count && !p->descriptors[PLAN])
      try_configuration(p, &candidates[i], most_bytes);
    discard(&candidates[i]);
  }
  return code;
}

static pn_status plan(prepared_convolution *p) {
  PN_TRY(pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, describe_graph(p),
                           "describing a convolution"));
  // An engine that needs more than the planned workspace cannot be recorded, so it comes last.
  const struct {
    int mode;
    int64_t most_bytes;
  } attempts[] = {{PN_CUDNN_HEUR_MODE_A, p->routine.workspace_bytes},
                  {PN_CUDNN_HEUR_MODE_FALLBACK, p->routine.workspace_bytes},
                  {PN_CUDNN_HEUR_MODE_A, INT64_MAX},
                  {PN_CUDNN_HEUR_MODE_FALLBACK, INT64_MAX}};
  int code = 0;
  for (int i = 0; i < PN_COUNT_OF(attempts) && !p->descriptors[PLAN]; i++)
    code = try_heuristic(p, attempts[i].mode, attempts[i].most_bytes);
  PN_TRY(pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "choosing an engine"));
  if (!p->descriptors[PLAN]) return pn_fail(PN_UNIMPLEMENTED, "cuDNN has no engine for this shape");
  p->base.recordable = p->workspace_bytes <= p->routine.workspace_bytes;
  return NULL;
}

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_convolution *p = (prepared_convolution *)prepared;
  void *workspace = (void *)call->workspace, *pack = NULL;
  if (!prepared->recordable) {
    PN_TRY(pn_spare_workspace(p->handles, p->workspace_bytes, &workspace));
  }
  const pn_pointer pointers[] = {call->operands[0], call->operands[1], call->results[0]};
  const attribute attributes[] = {
      {PN_CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, PN_CUDNN_TYPE_INT64, 3, (int64_t[]){1, 2, 3}},
      {PN_CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, PN_CUDNN_TYPE_VOID_PTR, 3, pointers},
      {PN_CUDNN_ATTR_VARIANT_PACK_WORKSPACE, PN_CUDNN_TYPE_VOID_PTR, 1, &workspace},
  };
  void *handle = p->handles->handles[PN_CONVOLUTION_LIBRARY];
  int code = describe(&pack, PN_CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes,
                      PN_COUNT_OF(attributes));
  pthread_mutex_lock(&p->handles->convolution_lock);
  if (!code) code = pn_cudnn.set_stream(handle, call->stream);
  if (!code) code = pn_cudnn.execute(handle, p->descriptors[PLAN], pack);
  pthread_mutex_unlock(&p->handles->convolution_lock);
  discard(&pack);
  return pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "convolving");
}

static void destroy(pn_prepared *prepared) {
  prepared_convolution *p = (prepared_convolution *)prepared;
  for (int i = DESCRIPTORS - 1; i >= 0; i--) discard(&p->descriptors[i]);
  pn_free(p);
}

pn_status pn_cuda_prepare_convolution(pn_library_handles *handles, const pn_routine *routine,
                                      pn_prepared **out) {
  PN_TRY(pn_open_library(handles, PN_CONVOLUTION_LIBRARY));
  prepared_convolution *p = pn_malloc(sizeof *p);
  if (!p) return pn_out_of_memory();
  *p = (prepared_convolution){{run, destroy, false}, handles, .routine = *routine};
  *out = &p->base;
  pthread_mutex_lock(&handles->convolution_lock);
  // The stream of the last run may have been a recording's, and be gone.
  int code = pn_cudnn.set_stream(handles->handles[PN_CONVOLUTION_LIBRARY], handles->device->stream);
  pn_status status =
      code ? pn_library_status(p->handles, PN_CONVOLUTION_LIBRARY, code, "taking a stream")
           : plan(p);
  pthread_mutex_unlock(&handles->convolution_lock);
  return status;
}
