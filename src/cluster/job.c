// The processes share a log in the store, which each one's watchdog reads at every tick.
//
// A process whose work has waited for a quarter of the timeout calls the roll there. Watchdogs
// answer whatever their processes are doing, so a slow one is waited for, and one that is silent
// for half of the timeout is dead. Time counts in ticks, so pausing a whole job harms nobody.
#include "cluster/job.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/threads.h"

enum { FEWEST_TICKS = 20, START_SECONDS = 300, STAYS = -1 };
static const double LONGEST_TICK_SECONDS = 1;

typedef struct {
  enum { ROLL_CALL, LEAVING, FAILURE } kind;
  int process;
  pn_code code;
  char message[1024];
} entry;

struct pn_job {
  pn_job_options options;
  int number; // A process may be in one job after another, and all count them alike.
  int barriers;
  _Atomic(pn_status) failure;
  _Atomic(const pn_ward *) ward;
  double tick_seconds;
  int64_t timeout_ticks;

  pthread_mutex_t lock;
  pthread_cond_t alarm;
  pthread_t thread;
  bool started, stopping;
  int64_t tick;
  pn_watched_work *work;
  int64_t *runs; // For each process, how many this one has begun with it.

  // The watchdog's own.
  int64_t *final_runs; // For each process, how many it had begun with this one when it left.
  int64_t *their_runs; // Room for another's `runs`.
  int64_t next_entry, last_call_tick, last_contact_tick;
  bool failure_is_logged;
  struct {
    int64_t entry, tick;
    int awaited; // The first process that has not answered.
  } roll;
  int64_t counts[]; // Holds the three arrays above.
};

const pn_job_options *pn_job_describe(const pn_job *job) { return &job->options; }

pn_status pn_job_failure(const pn_job *job) { return pn_status_copy(job->failure); }

void pn_job_fail(pn_job *job, pn_status status) {
  if (!status) return;
  pthread_mutex_lock(&job->lock);
  job->failure = pn_first_error(job->failure, status);
  pthread_mutex_unlock(&job->lock);
  pthread_cond_signal(&job->alarm);
}

// The store.

typedef struct {
  char text[PN_LONGEST_KEY + 32];
} key_name;

static key_name full_key(const pn_job *job, const char *key) {
  key_name name;
  snprintf(name.text, sizeof name.text, "pinion/%d/%.*s", job->number, PN_LONGEST_KEY, key);
  return name;
}

static key_name key_of(const char *topic, int64_t number, int process) {
  key_name name;
  snprintf(name.text, sizeof name.text, "%s/%" PRId64 "/%d", topic, number, process);
  return name;
}

pn_status pn_job_put(pn_job *job, const char *key, pn_bytes value) {
  const pn_store *store = &job->options.store;
  return store->put(store->context, full_key(job, key).text, value);
}

pn_status pn_job_get(pn_job *job, const char *key, void *value, size_t *size) {
  const pn_store *store = &job->options.store;
  return store->get(store->context, full_key(job, key).text, value, size);
}

static pn_status put_mark(pn_job *job, key_name key) {
  return pn_job_put(job, key.text, (pn_bytes){"+", 1});
}

// Clears `*status` if it has this code.
static bool take_code(pn_status *status, pn_code code) {
  if (!*status || pn_status_code(*status) != code) return false;
  pn_status_destroy(*status);
  *status = NULL;
  return true;
}

// Pauses for a sixteenth of the time waited so far, which bounds the share by which it is late.
static void back_off(double since, double longest) {
  const double shortest_sleep = 20e-6;
  double pause = fmin((pn_monotonic_seconds() - since) / 16, longest);
  if (pause < shortest_sleep) {
    sched_yield();
  } else {
    usleep((useconds_t)(pause * 1e6));
  }
}

void pn_back_off(double since) { back_off(since, 1e-3); }

pn_status pn_job_await(pn_job *job, const char *key, bool watched, void *value, size_t *size) {
  const double head_start = 0.05, longest_pause = 0.5; // Each try is a request to the coordinator.
  for (double start = pn_monotonic_seconds();; back_off(start - head_start, longest_pause)) {
    PN_TRY(pn_job_failure(job));
    pn_status status = pn_job_get(job, key, value, size);
    if (!take_code(&status, PN_NOT_FOUND)) return status;
    if (!watched && pn_monotonic_seconds() > start + START_SECONDS) {
      return pn_fail(PN_DEADLINE_EXCEEDED, "it has not started Pinion in %d seconds",
                     START_SECONDS);
    }
  }
}

static pn_status await_at_barrier(pn_job *job, int number, int other) {
  pn_status status =
      pn_job_await(job, key_of("barrier", number, other).text, false, NULL, &(size_t){0});
  return job->failure ? status : pn_status_in(status, "process %d", other);
}

// Process 0 hears from all and then tells all, so the store's load is linear.
pn_status pn_job_barrier(pn_job *job) {
  int number = job->barriers++, self = job->options.process;
  if (self) {
    PN_TRY(put_mark(job, key_of("barrier", number, self)));
    return await_at_barrier(job, number, 0);
  }
  for (int other = 1; other < job->options.processes; other++)
    PN_TRY(await_at_barrier(job, number, other));
  return put_mark(job, key_of("barrier", number, 0));
}

// The log.

static size_t runs_bytes(const pn_job *job) {
  return (size_t)job->options.processes * sizeof(int64_t);
}

static pn_status take_entry(pn_job *job, const entry *news) {
  if (news->kind == ROLL_CALL) {
    job->last_call_tick = job->tick;
    pn_status status = put_mark(job, key_of("answer", job->next_entry, job->options.process));
    take_code(&status, PN_ALREADY_EXISTS); // An earlier try got through after all.
    return status;
  }
  if (news->kind == LEAVING && news->process >= 0 && news->process < job->options.processes) {
    size_t size = runs_bytes(job);
    PN_TRY(pn_job_get(job, key_of("runs", 0, news->process).text, job->their_runs, &size));
    job->final_runs[news->process] = job->their_runs[job->options.process];
    return NULL;
  }
  job->failure_is_logged = true;
  pn_job_fail(job, pn_fail(news->code, "process %d reports: %s", news->process, news->message));
  return NULL;
}

static pn_status read_log(pn_job *job) {
  for (;; job->next_entry++) {
    entry news = {0};
    size_t size = sizeof news - 1;
    pn_status status = pn_job_get(job, key_of("log", job->next_entry, 0).text, &news, &size);
    if (take_code(&status, PN_NOT_FOUND) || status) return status;
    PN_TRY(take_entry(job, &news));
  }
}

// The entry is left unread. If another process's gets there first, `*added` is false.
static pn_status offer(pn_job *job, entry news, bool *added) {
  news.process = job->options.process;
  size_t size = offsetof(entry, message) + strlen(news.message);
  pn_status status =
      pn_job_put(job, key_of("log", job->next_entry, 0).text, (pn_bytes){&news, size});
  *added = !status;
  take_code(&status, PN_ALREADY_EXISTS);
  return status;
}

// Nothing matters after a failure, so the log needs only one.
static pn_status announce(pn_job *job, entry news) {
  for (bool added = false; !added;) {
    PN_TRY(read_log(job));
    if (job->failure_is_logged) return NULL;
    PN_TRY(offer(job, news, &added));
  }
  return NULL;
}

// The watchdog.

static bool has_waited_long(pn_job *job) {
  pthread_mutex_lock(&job->lock);
  const pn_watched_work *work = job->work;
  while (work && job->tick - work->first_tick < job->timeout_ticks / 4) work = work->next;
  pthread_mutex_unlock(&job->lock);
  return work;
}

static pn_status call_roll(pn_job *job) {
  if (job->tick - job->last_call_tick < job->timeout_ticks / 4 || !has_waited_long(job))
    return NULL;
  bool added = false;
  PN_TRY(offer(job, (entry){.kind = ROLL_CALL}, &added));
  if (!added) return NULL;
  job->roll.entry = job->next_entry;
  job->roll.tick = job->tick;
  job->roll.awaited = 0;
  return NULL;
}

static pn_status collect_answers(pn_job *job) {
  for (int *other = &job->roll.awaited; *other < job->options.processes; ++*other) {
    if (job->final_runs[*other] != STAYS) continue;
    pn_status status =
        pn_job_get(job, key_of("answer", job->roll.entry, *other).text, NULL, &(size_t){0});
    if (!take_code(&status, PN_NOT_FOUND)) {
      PN_TRY(status);
      continue;
    }
    if (job->tick - job->roll.tick >= job->timeout_ticks / 2) {
      pn_job_fail(job, pn_fail(PN_UNAVAILABLE, "process %d is dead: it has not answered for %g s",
                               *other, job->options.timeout / 2));
    }
    break;
  }
  return NULL;
}

static pn_status check_leavers(pn_job *job) {
  int other = 0, count = job->options.processes;
  pthread_mutex_lock(&job->lock);
  while (other < count &&
         (job->final_runs[other] == STAYS || job->runs[other] <= job->final_runs[other]))
    other++;
  pthread_mutex_unlock(&job->lock);
  if (other == count) return NULL;
  return pn_fail(PN_UNAVAILABLE, "process %d has ended without running this program", other);
}

static void look_at_peers(pn_job *job) {
  pn_status status = read_log(job);
  pn_job_fail(job, check_leavers(job));
  if (!status && job->timeout_ticks) {
    status = job->roll.awaited < job->options.processes ? collect_answers(job) : call_roll(job);
  }
  if (!status) job->last_contact_tick = job->tick;
  if (job->timeout_ticks && job->tick - job->last_contact_tick > job->timeout_ticks / 2) {
    pn_job_fail(job, pn_status_in(status, "the coordinator is out of reach"));
  } else {
    pn_status_destroy(status);
  }
}

// Returns whether the whole tick went by.
static bool rest(pn_job *job, bool until_failure) {
  struct timespec until = pn_deadline_in(job->tick_seconds);
  bool passed = false;
  pthread_mutex_lock(&job->lock);
  while (!passed && !job->stopping && !(until_failure && job->failure))
    passed = pthread_cond_timedwait(&job->alarm, &job->lock, &until);
  job->tick++;
  pthread_mutex_unlock(&job->lock);
  return passed;
}

// An aborted collective may hand its peers garbage, so they get time to learn of the failure first.
static void warn_peers(pn_job *job) {
  entry news = {.kind = FAILURE, .code = pn_status_code(job->failure)};
  snprintf(news.message, sizeof news.message, "%s", pn_status_message(job->failure));
  pn_status_destroy(announce(job, news));
  if (rest(job, false)) rest(job, false);
}

static void *watch(void *context) {
  pn_job *job = context;
  while (rest(job, true)) {
    const pn_ward *ward = job->ward;
    if (pn_has_peers(&job->options)) look_at_peers(job);
    if (ward) pn_job_fail(job, ward->check(ward->context));
  }
  if (!job->failure) return NULL;
  if (pn_has_peers(&job->options)) warn_peers(job);
  const pn_ward *ward = job->ward;
  if (ward) ward->abort(ward->context);
  return NULL;
}

static pn_status start_watchdog(pn_job *job) {
  if (!job->started) PN_TRY(pn_thread_start(&job->thread, watch, job));
  job->started = true;
  return NULL;
}

pn_status pn_job_watch(pn_job *job, const pn_ward *ward) {
  job->ward = ward;
  return start_watchdog(job);
}

void pn_job_begin_work(pn_job *job, pn_watched_work *work, pn_ints peers) {
  pthread_mutex_lock(&job->lock);
  *work = (pn_watched_work){job->tick, job->work};
  job->work = work;
  PN_EACH (peer, peers) job->runs[*peer]++;
  pthread_mutex_unlock(&job->lock);
}

void pn_job_end_work(pn_job *job, pn_watched_work *work) {
  pthread_mutex_lock(&job->lock);
  pn_watched_work **link = &job->work;
  while (*link && *link != work) link = &(*link)->next;
  if (*link) *link = work->next;
  pthread_mutex_unlock(&job->lock);
}

// Beginning and ending.

pn_status pn_job_create(const pn_job_options *options, pn_job **out) {
  static atomic_int jobs;
  int64_t count = options->processes;
  pn_job *job = pn_calloc(1, sizeof *job + 3 * (size_t)count * sizeof(int64_t));
  if (!job) return pn_out_of_memory();
  double ticks = fmax(ceil(options->timeout / LONGEST_TICK_SECONDS), FEWEST_TICKS);
  bool on = options->timeout > 0;
  *job = (pn_job){.options = *options,
                  .number = pn_has_peers(options) ? jobs++ : 0,
                  .tick_seconds = on ? options->timeout / ticks : LONGEST_TICK_SECONDS,
                  .timeout_ticks = on ? (int64_t)ticks : 0,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .alarm = PTHREAD_COND_INITIALIZER,
                  .runs = job->counts,
                  .final_runs = job->counts + count,
                  .their_runs = job->counts + 2 * count,
                  .roll.awaited = options->processes};
  for (int i = 0; i < count; i++) job->final_runs[i] = STAYS;
  pn_status status = pn_has_peers(options) ? start_watchdog(job) : NULL;
  if (status) pn_free(job);
  if (!status) *out = job;
  return status;
}

static bool stop_watchdog(pn_job *job) {
  pthread_mutex_lock(&job->lock);
  bool running = job->started && !job->stopping;
  job->stopping = true;
  pthread_mutex_unlock(&job->lock);
  pthread_cond_signal(&job->alarm);
  if (running) pthread_join(job->thread, NULL);
  return running;
}

void pn_job_stop(pn_job *job) { stop_watchdog(job); }

void pn_job_leave(pn_job *job) {
  if (!pn_has_peers(&job->options) || !stop_watchdog(job) || job->failure) return;
  pn_job_fail(job, pn_fail(PN_FAILED_PRECONDITION, "this process has left its job"));
  pn_status status = pn_job_put(job, key_of("runs", 0, job->options.process).text,
                                (pn_bytes){job->runs, runs_bytes(job)});
  pn_status_destroy(status ? status : announce(job, (entry){.kind = LEAVING}));
}

void pn_job_destroy(pn_job *job) {
  if (!job) return;
  stop_watchdog(job);
  pn_status_destroy(job->failure);
  pn_free(job);
}
