// NCCL or RCCL as an engine. Each device has a communicator for each group that it has been in.
//
// NCCL may be aborted only if its communicators never block, and only while no thread is calling
// it. So a call holds its communicator's lock, and polls until it is done or the job fails.
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "cluster/engine.h"
#include "cluster/nccl_abi.h"

static const double FLUSH_SECONDS = 2;

static pn_nccl_table nccl_table, rccl_table;
static const char *const symbols[] = {PN_NCCL_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib rccl_library = PN_ROCM_DYLIB("RCCL", &rccl_table, symbols, "librccl.so.1");
pn_dylib pn_nccl_library =
    PN_DYLIB("NCCL", PN_CUDA_REMEDY("2.27"), &nccl_table, symbols, "libnccl.so.2");

typedef struct communicator {
  struct communicator *next;
  const pn_nccl_table *calls;
  pthread_mutex_t lock;
  void *handle; // NULL before it is opened, and once it is aborted.
  pthread_t aborter;
  bool has_aborter;
  pn_ncclUniqueId id;
  _Atomic bool has_id;
  int64_t rank;
  int count;
  int64_t ids[];
} communicator;

typedef struct {
  pn_engine base;
  pn_job *job;
  int devices;
  pn_dylib *library;
  const pn_nccl_table *calls;
  _Atomic(communicator *) communicators; // Only ever added to, at the front.
} nccl;

static bool went_wrong(int code) { return code != PN_ncclSuccess && code != PN_ncclInProgress; }

static pn_status status_of(const nccl *n, int code, const char *doing) {
  if (!went_wrong(code)) return NULL;
  return pn_fail(PN_INTERNAL, "%s failed while %s: %s: %s", n->library->title, doing,
                 n->calls->error_string(code), n->calls->last_error(NULL));
}

static int state_of(const communicator *c) {
  int state = PN_ncclSuccess, code = c->calls->state(c->handle, &state);
  return code ? code : state;
}

// Waits for the call that returned `code`, and gives the lock back.
static pn_status settle(const nccl *n, communicator *c, int code, const char *doing) {
  pn_status status = status_of(n, code, doing);
  for (double start = pn_monotonic_seconds(); !status; pn_back_off(start)) {
    code = state_of(c);
    status = code == PN_ncclInProgress ? pn_job_failure(n->job) : status_of(n, code, doing);
    if (code != PN_ncclInProgress) break;
  }
  pthread_mutex_unlock(&c->lock);
  return status;
}

// An abort follows a failure, so whoever has the lock of a sound job has the handle too.
static pn_status take(const nccl *n, communicator *c) {
  pthread_mutex_lock(&c->lock);
  pn_status status = pn_job_failure(n->job);
  if (status) pthread_mutex_unlock(&c->lock);
  return status;
}

// Opening.

static communicator *find(const nccl *n, pn_ints ids, int64_t rank) {
  communicator *c = n->communicators;
  while (c && !(c->rank == rank && pn_ints_equal((pn_ints){c->ids, c->count}, ids))) c = c->next;
  return c;
}

// Member 0 makes the id. Its own process finds it in the list, and the others in the store.
static pn_status share_id(const nccl *n, communicator *c) {
  const pn_job_options *job = pn_job_describe(n->job);
  char key[PN_LONGEST_KEY];
  snprintf(key, sizeof key, "nccl/%016" PRIx64,
           pn_hash_bytes(0, c->ids, (size_t)c->count * sizeof *c->ids));
  if (!c->rank) {
    PN_TRY(status_of(n, n->calls->unique_id(&c->id), "naming a communicator"));
    c->has_id = true;
    return pn_has_peers(job) ? pn_job_put(n->job, key, (pn_bytes){&c->id, sizeof c->id}) : NULL;
  }
  if (c->ids[0] / n->devices != job->process)
    return pn_job_await(n->job, key, true, &c->id, &(size_t){sizeof c->id});
  for (double start = pn_monotonic_seconds();; pn_back_off(start)) {
    PN_TRY(pn_job_failure(n->job));
    const communicator *first = find(n, (pn_ints){c->ids, c->count}, 0);
    if (!first || !first->has_id) continue;
    c->id = first->id;
    return NULL;
  }
}

static pn_status open_channel(pn_engine *engine, pn_channel *channel) {
  nccl *n = (nccl *)engine;
  channel->link = find(n, channel->ids, channel->rank);
  if (channel->link) return NULL;
  PN_TRY(pn_dylib_open(n->library));
  size_t size = (size_t)channel->ids.count * sizeof(int64_t);
  communicator *c = pn_malloc(sizeof *c + size);
  if (!c) return pn_out_of_memory();
  *c = (communicator){n->communicators, n->calls, PTHREAD_MUTEX_INITIALIZER, .rank = channel->rank,
                      .count = channel->ids.count};
  memcpy(c->ids, channel->ids.at, size);
  while (!atomic_compare_exchange_weak(&n->communicators, &c->next, c)) continue;
  channel->link = c;
  PN_TRY(share_id(n, c));
  PN_TRY(take(n, c));
  pn_ncclConfig_t config = PN_NCCL_NONBLOCKING;
  int code = n->calls->open(&c->handle, c->count, c->id, (int)c->rank, &config);
  return settle(n, c, code, "connecting devices");
}

// Collectives. All the calls for one command form a group, and so one kernel.

static pn_status end_group(const nccl *n, communicator *c, int code) {
  int ending = n->calls->group_end();
  return settle(n, c, went_wrong(code) ? code : ending, "starting a collective");
}

static pn_status exchange(pn_engine *engine, const pn_channel *channel,
                          const pn_collective_call *call, const pn_message *messages, int count) {
  const nccl *n = (nccl *)engine;
  communicator *c = channel->link;
  PN_TRY(take(n, c));
  int code = n->calls->group_start();
  for (const pn_message *m = messages; m < messages + count && !went_wrong(code); m++) {
    code = (m->sends ? n->calls->send : n->calls->receive)(
        (void *)m->address, (size_t)m->size, PN_ncclUint8, (int)m->rank, c->handle, call->stream);
  }
  return end_group(n, c, code);
}

// These two give -1, which NCCL refuses, for what the compiler does not leave to it.

static int type_of(pn_dtype dtype) {
  switch (dtype) {
  case PN_S8: return PN_ncclInt8;
  case PN_U8: return PN_ncclUint8;
  case PN_S32: return PN_ncclInt32;
  case PN_U32: return PN_ncclUint32;
  case PN_S64: return PN_ncclInt64;
  case PN_U64: return PN_ncclUint64;
  case PN_F16: return PN_ncclFloat16;
  case PN_BF16: return PN_ncclBfloat16;
  case PN_F32: return PN_ncclFloat32;
  case PN_F64: return PN_ncclFloat64;
  default: return -1;
  }
}

static int operation_of(pn_reduction reduction) {
  switch (reduction) {
  case PN_REDUCE_SUM: return PN_ncclSum;
  case PN_REDUCE_PRODUCT: return PN_ncclProd;
  case PN_REDUCE_MINIMUM: return PN_ncclMin;
  case PN_REDUCE_MAXIMUM: return PN_ncclMax;
  default: return -1;
  }
}

static int move_array(const communicator *c, const pn_collective_call *call, int array) {
  const pn_exchange *what = call->command->exchange;
  void *from = (void *)call->operands[array], *to = (void *)call->results[array];
  size_t size = (size_t)call->command->call.results.at[array].size;
  if (what->how.kind == PN_BROADCAST)
    return c->calls->broadcast(from, to, size, PN_ncclUint8, 0, c->handle, call->stream);
  if (what->how.kind == PN_ALL_GATHER)
    return c->calls->all_gather(from, to, size / c->count, PN_ncclUint8, c->handle, call->stream);
  pn_dtype dtype = what->dtypes.at[array];
  return (what->how.kind == PN_ALL_REDUCE ? c->calls->all_reduce : c->calls->reduce_scatter)(
      from, to, size / pn_dtype_bytes(dtype), type_of(dtype), operation_of(what->how.reduction),
      c->handle, call->stream);
}

static pn_status collective(pn_engine *engine, const pn_channel *channel,
                            const pn_collective_call *call) {
  const nccl *n = (nccl *)engine;
  communicator *c = channel->link;
  PN_TRY(take(n, c));
  int code = n->calls->group_start();
  for (int i = 0; i < call->command->call.results.count && !went_wrong(code); i++)
    code = move_array(c, call, i);
  return end_group(n, c, code);
}

// Failing and ending.

static pn_status check(void *context) {
  const nccl *n = context;
  for (communicator *c = n->communicators; c; c = c->next) {
    if (pthread_mutex_trylock(&c->lock) != 0) continue;
    int state = c->handle ? state_of(c) : PN_ncclSuccess;
    pthread_mutex_unlock(&c->lock);
    PN_TRY(status_of(n, state, "carrying out a collective"));
  }
  return NULL;
}

static void *abort_one(void *context) {
  communicator *c = context;
  pthread_mutex_lock(&c->lock);
  void *handle = c->handle;
  c->handle = NULL;
  pthread_mutex_unlock(&c->lock);
  if (handle) c->calls->abort(handle);
  return NULL;
}

// An abort ends the communicator's kernels at once. It then waits for the other kernels on the
// GPU, and until no graph refers to the communicator, so each has a thread of its own.
static void abort_all(void *context) {
  const nccl *n = context;
  for (communicator *c = n->communicators; c; c = c->next) {
    if (c->has_aborter) continue;
    pn_status status = pn_thread_start(&c->aborter, abort_one, c);
    c->has_aborter = !status;
    pn_status_destroy(status);
  }
}

// The last bytes that a finished kernel sent may still be on their way out.
static void flush(const nccl *n) {
  n->calls->group_start();
  for (communicator *c = n->communicators; c; c = c->next) {
    if (!c->has_aborter && c->handle) n->calls->finalize(c->handle);
  }
  n->calls->group_end();
  double start = pn_monotonic_seconds();
  for (communicator *c = n->communicators; c; c = c->next) {
    while (!c->has_aborter && c->handle && state_of(c) == PN_ncclInProgress &&
           pn_monotonic_seconds() < start + FLUSH_SECONDS)
      pn_back_off(start);
  }
}

// Aborting frees all that ncclCommDestroy would, and does not wait for other processes.
static void destroy(pn_engine *engine) {
  nccl *n = (nccl *)engine;
  if (n->communicators) flush(n);
  abort_all(n);
  for (communicator *c = n->communicators, *next; c; c = next) {
    next = c->next;
    if (c->has_aborter) {
      pthread_join(c->aborter, NULL);
    } else {
      abort_one(c);
    }
    pn_free(c);
  }
  pn_free(n);
}

pn_status pn_nccl_create(pn_job *job, int devices, pn_libraries vendor, pn_engine **out) {
  nccl *n = pn_malloc(sizeof *n);
  if (!n) return pn_out_of_memory();
  pn_dylib *library = vendor == PN_LIBRARIES_ROCM ? &rccl_library : &pn_nccl_library;
  *n = (nccl){{open_channel, exchange, collective, destroy, {check, abort_all, n}, true},
              job,
              devices,
              library,
              library->table,
              NULL};
  *out = &n->base;
  return NULL;
}

static void describe(pn_text *found, pn_dylib *library) {
  pn_raise_if(found->arena, pn_dylib_open(library));
  const pn_nccl_table *calls = library->table;
  int version = 0;
  calls->version(&version);
  pn_print(found, "%d.%d.%d, %s", version / 10000, version / 100 % 100, version % 100,
           pn_dylib_path(library));
}

void pn_describe_nccl(pn_text *found) { describe(found, &pn_nccl_library); }
void pn_describe_rccl(pn_text *found) { describe(found, &rccl_library); }
