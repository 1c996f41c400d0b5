// MPI as an engine, for devices whose memory is the host's. A process is a rank, and a tag names
// the two devices.
//
// No call blocks, so a wait can end when the job fails. Its requests then still name memory that
// is about to be reused; but MPI moves bytes only within calls, and none is made again.
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cluster/engine.h"
#include "cluster/launcher.h"
#include "cluster/mpi_abi.h"

enum { LONGEST_PIECE = 1 << 30 }; // Counts are ints.

static pn_mpi_table mpi;
static const char *const symbols[] = {PN_MPI_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib library =
    PN_DYLIB("MPI", "install MPICH 5 or later, as `pip install 'jax-pinion[mpi]'` does", &mpi,
             symbols, "libmpi.so.12", "libmpich.so.12");

// A process can start MPI only once, so its jobs take turns with one communicator.
static struct {
  pthread_mutex_t lock; // Held in every call.
  enum { UNSTARTED, SOUND, BROKEN } state;
  int communicator, size;
} world = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
  pn_engine base;
  pn_job *job;
  int devices;
} mpi_engine;

static pn_status status_of(int code, const char *doing) {
  if (!code) return NULL;
  char text[PN_MPI_MAX_ERROR_STRING + 1] = "";
  mpi.error_string(code, text, &(int){0});
  return pn_fail(PN_UNAVAILABLE, "MPI failed while %s: %s", doing, text);
}

static pn_status refuse_reuse(void) {
  return pn_fail(PN_FAILED_PRECONDITION, "MPI has failed in this process, and cannot start again");
}

// Takes the lock, unless this fails.
static pn_status take(const mpi_engine *engine) {
  pthread_mutex_lock(&world.lock);
  pn_status status = pn_job_failure(engine->job);
  if (!status && world.state != SOUND) status = refuse_reuse();
  if (status) pthread_mutex_unlock(&world.lock);
  return status;
}

static void break_off(void *unused) {
  (void)unused;
  pthread_mutex_lock(&world.lock);
  world.state = BROKEN;
  pthread_mutex_unlock(&world.lock);
}

typedef struct {
  pn_message message;
  int request;
} piece;

// A send is refused for as long as its connection is not ready.
static pn_status try_to_post(const mpi_engine *engine, const pn_channel *channel, piece *p,
                             bool *done) {
  const pn_message *m = &p->message;
  int own = (int)channel->ids.at[channel->rank], other = (int)channel->ids.at[m->rank];
  int n = engine->devices, tag = (m->sends ? own : other) % n * n + (m->sends ? other : own) % n;
  int code = (m->sends ? mpi.send : mpi.receive)((void *)m->address, (int)m->size, PN_MPI_BYTE,
                                                 other / n, tag, world.communicator, &p->request);
  int class = 0;
  if (code) mpi.error_class(code, &class);
  *done = !code;
  return class == PN_MPIX_ERR_EAGAIN ? NULL : status_of(code, "starting a transfer");
}

static pn_status try_to_end(const mpi_engine *engine, const pn_channel *channel, piece *p,
                            bool *done) {
  (void)engine;
  pn_MPI_Status outcome;
  int ended = 0, size = (int)p->message.size, other = (int)channel->ids.at[p->message.rank];
  int code = mpi.test(&p->request, &ended, &outcome);
  if (!code && ended && !p->message.sends) code = mpi.count(&outcome, PN_MPI_BYTE, &size);
  *done = ended;
  PN_TRY(pn_status_in(status_of(code, "transferring"), "with device %d", other));
  if (size == p->message.size) return NULL;
  return pn_fail(PN_FAILED_PRECONDITION,
                 "device %d sent %d bytes in place of %d, so it runs another program", other, size,
                 (int)p->message.size);
}

typedef pn_status attempt(const mpi_engine *, const pn_channel *, piece *, bool *done);

static pn_status for_each_piece(const mpi_engine *engine, const pn_channel *channel, piece *pieces,
                                int64_t count, attempt *step) {
  double progress_time = pn_monotonic_seconds();
  for (piece *p = pieces; p < pieces + count;) {
    bool done = false;
    PN_TRY(take(engine));
    pn_status status = step(engine, channel, p, &done);
    pthread_mutex_unlock(&world.lock);
    PN_TRY(status);
    if (done) {
      p++;
      progress_time = pn_monotonic_seconds();
    } else {
      pn_back_off(progress_time);
    }
  }
  return NULL;
}

static pn_status exchange(pn_engine *base, const pn_channel *channel,
                          const pn_collective_call *call, const pn_message *messages, int count) {
  const mpi_engine *engine = (mpi_engine *)base;
  int64_t total = 0;
  for (int i = 0; i < count; i++) total += pn_ceil_div(messages[i].size, LONGEST_PIECE);
  piece *pieces = pn_calloc((size_t)total, sizeof *pieces), *next = pieces;
  if (!pieces) return pn_out_of_memory();
  for (const pn_message *m = messages; m < messages + count; m++) {
    for (int64_t at = 0; at < m->size; at += LONGEST_PIECE) {
      next++->message = (pn_message){m->sends, m->rank, m->address + (uint64_t)at,
                                     pn_min(m->size - at, LONGEST_PIECE)};
    }
  }
  call->pause(call->context);
  pn_status status = for_each_piece(engine, channel, pieces, total, try_to_post);
  if (!status) status = for_each_piece(engine, channel, pieces, total, try_to_end);
  if (status) {
    pn_job_fail(engine->job, pn_status_copy(status));
    break_off(NULL);
  }
  pn_free(pieces);
  return pn_first_error(status, call->resume(call->context));
}

// Sends that MPI has only buffered go on while the process does something else.
static pn_status make_progress(void *unused) {
  (void)unused;
  if (pthread_mutex_trylock(&world.lock) != 0) return NULL;
  if (world.state == SOUND) {
    mpi.probe(PN_MPI_ANY_SOURCE, PN_MPI_ANY_TAG, world.communicator, &(int){0},
              &(pn_MPI_Status){0});
  }
  pthread_mutex_unlock(&world.lock);
  return NULL;
}

// Unlike MPI_Init, a session returns its errors. If the process has started MPI already, the ranks
// may be in another order.
static pn_status start(pn_job *job) {
  int session = 0, group = 0, all = 0;
  PN_TRY(pn_dylib_open(&library));
  PN_TRY(pn_job_barrier(job));
  world.state = BROKEN;
  int code = mpi.start(PN_MPI_INFO_NULL, PN_MPI_ERRORS_RETURN, &session);
  if (!code) code = mpi.find_group(session, "mpi://WORLD", &group);
  if (!code) code = mpi.connect(group, "pinion", PN_MPI_INFO_NULL, PN_MPI_ERRORS_RETURN, &all);
  if (!code) code = mpi.split(all, 0, pn_job_describe(job)->process, &world.communicator);
  if (!code) code = mpi.size(world.communicator, &world.size);
  if (!code) world.state = SOUND;
  return status_of(code, "starting");
}

static pn_status join(pn_job *job) {
  int processes = pn_job_describe(job)->processes;
  if (world.state == UNSTARTED) PN_TRY(pn_as_if_launched(job, start));
  if (world.state == BROKEN) return refuse_reuse();
  if (world.size == processes) return NULL;
  return pn_fail(PN_FAILED_PRECONDITION, "MPI was started for %d processes, but the job has %d",
                 world.size, processes);
}

static void destroy(pn_engine *engine) { pn_free(engine); }

pn_status pn_mpi_create(pn_job *job, int devices, pn_engine **out) {
  pthread_mutex_lock(&world.lock);
  pn_status status = join(job);
  pthread_mutex_unlock(&world.lock);
  PN_TRY(status);
  mpi_engine *engine = pn_malloc(sizeof *engine);
  if (!engine) return pn_out_of_memory();
  *engine = (mpi_engine){
      {.exchange = exchange, .destroy = destroy, .ward = {make_progress, break_off, NULL}},
      job,
      devices};
  *out = &engine->base;
  return NULL;
}

void pn_describe_mpi(pn_text *found) {
  pn_raise_if(found->arena, pn_dylib_open(&library));
  char text[PN_MPI_MAX_LIBRARY_VERSION_STRING + 1] = "";
  mpi.version(text, &(int){0});
  const char *version = text + strcspn(text, "0123456789");
  pn_print(found, "%.*s, %s", (int)strspn(version, "0123456789."), version,
           pn_dylib_path(&library));
}
