#include "runtime/worker.h"

#include <sched.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/threads.h"

static _Thread_local const pn_worker *current;

// The next call tends to come at once, and waking for it would take as long as a small program.
static void linger(pn_worker *worker) {
  const double seconds = 50e-6;
  pthread_mutex_unlock(&worker->lock);
  double end = pn_monotonic_seconds() + seconds;
  while (!worker->backlog && pn_monotonic_seconds() < end) pn_spin_briefly();
  pthread_mutex_lock(&worker->lock);
}

static void *serve(void *context) {
  pn_worker *worker = context;
  current = worker;
  pthread_mutex_lock(&worker->lock);
  while (worker->first || !worker->stopping) {
    pn_worker_task *task = worker->first;
    if (!task) {
      pthread_cond_wait(&worker->posted, &worker->lock);
      continue;
    }
    worker->first = task->next;
    pthread_mutex_unlock(&worker->lock);
    task->run(task);
    pthread_mutex_lock(&worker->lock);
    worker->finished++;
    worker->backlog--;
    for (; worker->throttled; worker->throttled--) sem_post(&worker->shrunk);
    worker->core = sched_getcpu();
    if (!worker->first && worker->core != worker->poster_core) linger(worker);
  }
  pthread_mutex_unlock(&worker->lock);
  return NULL;
}

pn_status pn_worker_start(pn_worker *worker) {
  *worker = (pn_worker){.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER};
  sem_init(&worker->shrunk, 0, 0);
  PN_TRY(pn_thread_start(&worker->thread, serve, worker));
  worker->started = true;
  return NULL;
}

void pn_worker_stop(pn_worker *worker) {
  if (!worker->started) return;
  pthread_mutex_lock(&worker->lock);
  worker->stopping = true;
  pthread_mutex_unlock(&worker->lock);
  pthread_cond_signal(&worker->posted);
  pthread_join(worker->thread, NULL);
  worker->started = false;
}

void pn_worker_post(pn_worker *worker, pn_worker_task *task) {
  current == worker ? task->run(task) : pn_worker_queue(worker, task);
}

void pn_worker_queue(pn_worker *worker, pn_worker_task *task) {
  task->next = NULL;
  pthread_mutex_lock(&worker->lock);
  *(worker->first ? &worker->last->next : &worker->first) = task;
  worker->last = task;
  worker->poster_core = sched_getcpu();
  worker->backlog++;
  pthread_mutex_unlock(&worker->lock);
  pthread_cond_signal(&worker->posted);
}

bool pn_worker_shares_core(const pn_worker *worker) { return worker->core == sched_getcpu(); }

bool pn_is_on_worker(void) { return current; }

bool pn_worker_pace(pn_worker *worker, int most) {
  while (!current && worker->backlog > most && !pn_is_detached()) {
    pthread_mutex_lock(&worker->lock);
    bool waits = worker->backlog > most;
    worker->throttled += waits;
    pthread_mutex_unlock(&worker->lock);
    if (waits && sem_wait(&worker->shrunk) != 0) return false;
  }
  return true;
}

void pn_worker_throttle(pn_worker *worker, int most) {
  while (!pn_worker_pace(worker, most)) continue;
}
