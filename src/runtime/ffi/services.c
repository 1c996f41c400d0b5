#include "runtime/ffi/services.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"

enum { LAST_ERROR_CODE = 16, MOST_THREADS = 64 };

static pn_status Error_Create(ffi_Error_Create *args) {
  bool known = args->errc > PN_OK && args->errc <= LAST_ERROR_CODE;
  return pn_fail(known ? (pn_code)args->errc : PN_INTERNAL, "%s",
                 args->message ? args->message : "");
}

static void Error_GetDetails(ffi_Error_GetDetails *args) {
  args->message = pn_status_message(args->error);
  if (args->struct_size > offsetof(ffi_Error_GetDetails, errc))
    args->errc = (int)pn_status_code(args->error);
}

static void Error_Destroy(ffi_Error_Destroy *args) { pn_status_destroy(args->error); }

static pn_status Handler_Register(void *args) {
  (void)args;
  return pn_fail(PN_UNIMPLEMENTED, "a handler cannot register another");
}

static pn_status Type_Register(ffi_Type_Register *args) {
  return pn_ffi_add_type((pn_bytes){args->name.ptr, args->name.len}, args->type_id,
                         args->type_info ? args->type_info->deleter : NULL);
}

// The run.

static pn_status require_run(const ffi_context *context) {
  if (context && context->run) return NULL;
  return pn_fail(PN_FAILED_PRECONDITION, "this is not there until the program runs");
}

static pn_status Stream_Get(ffi_Stream_Get *args) {
  PN_TRY(require_run(args->ctx));
  const pn_backend *backend = args->ctx->executor->device->backend;
  if (backend->synchronous)
    return pn_fail(PN_FAILED_PRECONDITION, "the %s backend has no stream", backend->name);
  args->stream = args->ctx->stream;
  return NULL;
}

static pn_status InvokeContext_Get(ffi_InvokeContext_Get *args) {
  PN_TRY(require_run(args->ctx));
  return pn_ffi_user_data_find(args->ctx->run->user_data, *args->type_id, &args->data);
}

static pn_status RunId_Get(ffi_RunId_Get *args) {
  PN_TRY(require_run(args->ctx));
  args->run_id = args->ctx->run->id;
  return NULL;
}

static pn_status DeviceOrdinal_Get(ffi_DeviceOrdinal_Get *args) {
  args->device_ordinal = args->ctx->executor->ordinal;
  return NULL;
}

static pn_status LogicalDeviceInfo_Get(ffi_LogicalDeviceInfo_Get *args) {
  PN_TRY(require_run(args->ctx));
  const pn_ffi_run *run = args->ctx->run;
  args->replica_count = (int32_t)pn_max(run->replicas, 1);
  args->partition_count = (int32_t)pn_max(run->partitions, 1);
  args->replica_id = run->device / args->partition_count;
  args->partition_id = run->device % args->partition_count;
  return NULL;
}

static pn_status InvokeContext_FindExtension(ffi_InvokeContext_FindExtension *args) {
  args->extension = NULL;
  return NULL;
}

static pn_status CustomOptions_Get(ffi_CustomOptions_Get *args) {
  static const ffi_attrs none = {.struct_size = sizeof none};
  args->attrs = &none;
  return NULL;
}

// State.

static pn_status State_Set(ffi_State_Set *args) {
  if ((unsigned)args->stage >= FFI_EXECUTE || args->ctx->states[args->stage].type_id) {
    return pn_fail(PN_FAILED_PRECONDITION, "each stage before `execute` may set one state");
  }
  pn_ffi_state state = {*args->type_id, args->state, NULL};
  PN_TRY(pn_ffi_find_type(state.type_id, &state.deleter));
  args->ctx->states[args->stage] = state;
  return NULL;
}

static pn_status State_Get(ffi_State_Get *args) {
  const pn_ffi_state *state =
      (unsigned)args->stage < FFI_EXECUTE ? &args->ctx->states[args->stage] : NULL;
  if (!state || !state->type_id || state->type_id != *args->type_id)
    return pn_fail(PN_NOT_FOUND, "that stage has set no state of this type");
  args->state = state->object;
  return NULL;
}

void pn_ffi_clear_state(pn_ffi_state *state) {
  if (state->deleter) state->deleter(state->object);
  *state = (pn_ffi_state){0};
}

// Scratch memory.

static pn_status add_scratch(pn_executor *executor, int64_t size, pn_ffi_scratch **out) {
  pn_ffi_scratch *scratch = pn_calloc(1, sizeof *scratch);
  if (!scratch) return pn_out_of_memory();
  pn_status status = pn_pool_allocate(&executor->pools[PN_MEMORY_DEVICE], size, &scratch->block);
  if (scratch->block) {
    *out = scratch;
    return NULL;
  }
  pn_free(scratch);
  return status ? status : pn_fail(PN_RESOURCE_EXHAUSTED, "no room for %" PRId64 " bytes", size);
}

static pn_status DeviceMemory_Allocate(ffi_DeviceMemory_Allocate *args) {
  ffi_context *context = args->ctx;
  PN_TRY(require_run(context));
  if (args->size > INT64_MAX / 4 || args->alignment > INT32_MAX)
    return pn_fail(PN_RESOURCE_EXHAUSTED, "no room for %zu bytes", args->size);
  int64_t alignment = pn_max((int64_t)args->alignment, 1);
  int64_t size = (int64_t)args->size + (PN_BUFFER_ALIGNMENT % alignment ? alignment : 0);
  pn_ffi_scratch **at = context->scratch;
  while (*at && (*at)->block->size < size) at = &(*at)->next;
  if (!*at) PN_TRY(add_scratch(context->executor, size, at));
  args->data = (void *)pn_round_up((int64_t)(*at)->block->address, alignment);
  context->scratch = &(*at)->next;
  return NULL;
}

// It all goes back when the call ends.
static pn_status DeviceMemory_Free(ffi_DeviceMemory_Free *args) {
  (void)args;
  return NULL;
}

void pn_ffi_free_scratch(pn_executor *executor, pn_ffi_scratch *scratch) {
  while (scratch) {
    pn_ffi_scratch *next = scratch->next;
    pn_pool_free(&executor->pools[PN_MEMORY_DEVICE], scratch->block);
    pn_free(scratch);
    scratch = next;
  }
}

// Threads. They start as handlers need them, and last as long as the process.

static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static pn_worker threads[MOST_THREADS];

typedef struct {
  pn_worker_task task;
  void (*function)(void *);
  void *data;
} handler_task;

static void run_task(pn_worker_task *task) {
  handler_task work = *(handler_task *)task;
  pn_free(task);
  work.function(work.data);
}

static int thread_count(void) { return (int)pn_min(pn_core_count(), MOST_THREADS); }

static pn_status ThreadPool_NumThreads(ffi_ThreadPool_NumThreads *args) {
  *args->num_threads = thread_count();
  return NULL;
}

static pn_status ThreadPool_Schedule(ffi_ThreadPool_Schedule *args) {
  pn_worker *idlest = threads, *end = threads + thread_count();
  pthread_mutex_lock(&threads_lock);
  for (pn_worker *thread = threads; thread < end; thread++) {
    if (thread->backlog < idlest->backlog) idlest = thread;
  }
  pn_status status = idlest->started ? NULL : pn_worker_start(idlest);
  pthread_mutex_unlock(&threads_lock);
  if (status) return status;
  handler_task *work = pn_malloc(sizeof *work);
  if (!work) return pn_out_of_memory();
  *work = (handler_task){{.run = run_task}, args->task, args->data};
  pn_worker_post(idlest, &work->task);
  return NULL;
}

// Futures.

struct ffi_future {
  bool settled;
  pn_status outcome;
};

static pthread_mutex_t futures_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t future_settled = PTHREAD_COND_INITIALIZER;

// A handler makes its future just before it returns, on the thread that then waits for it. It
// would abort the process if this failed.
static pn_status Future_Create(ffi_Future_Create *args) {
  static _Thread_local ffi_future own;
  own = (ffi_future){0};
  args->future = &own;
  return NULL;
}

static pn_status settle(ffi_future *future, pn_status outcome) {
  pthread_mutex_lock(&futures_lock);
  *future = (ffi_future){true, outcome};
  pthread_cond_broadcast(&future_settled);
  pthread_mutex_unlock(&futures_lock);
  return NULL;
}

static pn_status Future_SetAvailable(ffi_Future_SetAvailable *args) {
  return settle(args->future, NULL);
}

static pn_status Future_SetError(ffi_Future_SetError *args) {
  return settle(args->future, args->error);
}

pn_status pn_ffi_await(ffi_future *future) {
  pthread_mutex_lock(&futures_lock);
  while (!future->settled) pthread_cond_wait(&future_settled, &futures_lock);
  pthread_mutex_unlock(&futures_lock);
  return future->outcome;
}

#define SLOT(name) .name = name,

const ffi_api pn_ffi_api = {
    .struct_size = sizeof pn_ffi_api,
    .api_version = {sizeof(ffi_version), NULL, FFI_API_MAJOR, FFI_API_MINOR},
    FFI_CALLS(SLOT, SLOT, SLOT)};
