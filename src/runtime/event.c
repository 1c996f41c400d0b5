// Events, and the watcher that tells their waiters. watcher.h says what states an event is in.
#include <semaphore.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/threads.h"
#include "runtime/executor.h"

#define UNSETTLED UINT64_MAX

// How long a prompt waiter spins: for the device, and for a worker that may need its core.
static const double DEVICE_SPIN_SECONDS = 2e-3, WORKER_SPIN_SECONDS = 100e-6;

// The watcher spins this long for an urgent ticket. After that a nap is lost in the noise.
static const double WATCHER_SPIN_SECONDS = 0.25;

// It also naps a while before it sleeps, so that a stream of calls never has to wake it.
static const double NAP_SECONDS = 1e-3;
enum { NAPS_BEFORE_SLEEP = 50 };

typedef struct waiter {
  pn_event_callback callback;
  void *context;
  bool on_heap;
  struct waiter *next;
} waiter;

struct pn_event {
  atomic_int references;
  atomic_bool spun; // Someone has spun for it, which is worth doing only once.
  atomic_bool indefinite;
  pn_executor *executor;
  pn_status error; // Set before the ticket.
  _Atomic pn_ticket ticket;
  waiter *waiters; // The watcher's lock guards this and the rest.
  bool urgent;
  pn_event *next_watched;
};

pn_event *pn_event_create(pn_executor *executor) {
  pn_event *event = pn_malloc(sizeof *event);
  if (!event) return NULL;
  *event =
      (pn_event){.references = 1, .executor = pn_executor_retain(executor), .ticket = UNSETTLED};
  return event;
}

pn_event *pn_event_retain(pn_event *event) {
  event->references++;
  return event;
}

void pn_event_release(pn_event *event) {
  if (!event || --event->references) return;
  pn_status_destroy(event->error);
  pn_executor_release(event->executor);
  pn_free(event);
}

bool pn_event_is_settled(const pn_event *event) { return event->ticket != UNSETTLED; }

void pn_event_make_indefinite(pn_event *event) { event->indefinite = true; }

bool pn_event_is_indefinite(const pn_event *event) {
  return event->indefinite && !pn_event_is_settled(event);
}

bool pn_event_is_ready(pn_event *event) {
  if (pn_is_detached()) return true;
  return pn_event_is_settled(event) && pn_timeline_poll(&event->executor->timeline, event->ticket);
}

static bool has_passed(const pn_event *event) {
  return pn_event_is_settled(event) &&
         pn_timeline_passed(&event->executor->timeline, event->ticket);
}

static pn_status outcome(const pn_event *event) {
  if (event->error) return pn_status_copy(event->error);
  return pn_status_copy(pn_timeline_outcome(&event->executor->timeline, event->ticket));
}

static void tell(waiter *waiting, pn_status status) {
  waiter told = *waiting;
  if (told.on_heap) pn_free(waiting);
  told.callback(told.context, status);
}

// Waiters hold one reference among them. None is added once the event has passed.
static void tell_waiters(pn_event *event) {
  for (waiter *waiting = event->waiters, *next; waiting; waiting = next) {
    next = waiting->next;
    tell(waiting, outcome(event));
  }
  pn_event_release(event);
}

static void nap(pn_watcher *watcher) {
  struct timespec until = pn_deadline_in(NAP_SECONDS);
  pthread_cond_timedwait(&watcher->alarm, &watcher->lock, &until);
}

// Returns the events that have passed, oldest first.
static pn_event *take_passed(pn_watcher *watcher) {
  pn_event *passed = NULL;
  for (pn_event **link = &watcher->watched; *link;) {
    pn_event *event = *link;
    if (has_passed(event)) {
      *link = event->next_watched;
      event->next_watched = passed;
      passed = event;
    } else {
      link = &event->next_watched;
    }
  }
  return passed;
}

// Polls until `ticket` passes, an earlier one does, or `deadline` comes. The lock is not held.
static void poll_until(pn_timeline *timeline, pn_ticket seen, pn_ticket ticket, double deadline) {
  while (!pn_timeline_poll(timeline, ticket) && timeline->done == seen &&
         pn_monotonic_seconds() < deadline) {
    for (int i = 0; i < 4; i++) pn_spin_briefly();
  }
}

static void *watch(void *context) {
  pn_watcher *watcher = context;
  pn_timeline *timeline = watcher->timeline;
  pn_ticket seen = 0;
  double progress_time = 0;
  pthread_mutex_lock(&watcher->lock);
  for (int idle_naps = 0; watcher->watched || !watcher->stopping;) {
    bool urgent = watcher->watched && watcher->urgent > seen;
    if (!urgent) progress_time = 0;
    if (urgent && progress_time == 0) progress_time = pn_monotonic_seconds();
    idle_naps = watcher->watched ? 0 : idle_naps + 1;
    if (idle_naps > NAPS_BEFORE_SLEEP) {
      watcher->asleep = true;
      pthread_cond_wait(&watcher->alarm, &watcher->lock);
      watcher->asleep = false;
      continue;
    }
    if (!urgent || pn_monotonic_seconds() > progress_time + WATCHER_SPIN_SECONDS) nap(watcher);
    if (!watcher->watched) continue;

    pn_ticket ticket = watcher->latest;
    pthread_mutex_unlock(&watcher->lock);
    poll_until(timeline, seen, ticket, urgent ? progress_time + WATCHER_SPIN_SECONDS : 0);
    pthread_mutex_lock(&watcher->lock);
    if (timeline->done != seen) progress_time = 0;
    seen = timeline->done;
    pn_event *passed = take_passed(watcher);
    pthread_mutex_unlock(&watcher->lock);
    for (pn_event *next; passed; passed = next) {
      next = passed->next_watched;
      tell_waiters(passed);
    }
    pthread_mutex_lock(&watcher->lock);
  }
  pthread_mutex_unlock(&watcher->lock);
  return NULL;
}

pn_status pn_watcher_start(pn_watcher *watcher, pn_timeline *timeline) {
  *watcher = (pn_watcher){
      .lock = PTHREAD_MUTEX_INITIALIZER, .alarm = PTHREAD_COND_INITIALIZER, .timeline = timeline};
  if (timeline->device->backend->synchronous) return NULL;
  PN_TRY(pn_thread_start(&watcher->thread, watch, watcher));
  watcher->started = true;
  return NULL;
}

void pn_watcher_stop(pn_watcher *watcher) {
  if (!watcher->started) return;
  pthread_mutex_lock(&watcher->lock);
  watcher->stopping = true;
  pthread_mutex_unlock(&watcher->lock);
  pthread_cond_signal(&watcher->alarm);
  pthread_join(watcher->thread, NULL);
  watcher->started = false;
}

// Tells the watcher about a settled event's waiters. The lock is held.
static void hand_over(pn_watcher *watcher, pn_event *event, bool first_time) {
  if (first_time) {
    event->next_watched = watcher->watched;
    watcher->watched = event;
  }
  if (event->ticket > watcher->latest) watcher->latest = event->ticket;
  if (event->urgent && event->ticket > watcher->urgent) watcher->urgent = event->ticket;
  if (event->urgent || watcher->asleep) pthread_cond_signal(&watcher->alarm);
}

void pn_event_settle(pn_event *event, pn_ticket ticket, pn_status error) {
  pn_watcher *watcher = &event->executor->watcher;
  event->error = error ? pn_executor_explain(event->executor, error) : NULL;
  pthread_mutex_lock(&watcher->lock);
  event->ticket = error ? 0 : ticket;
  bool awaited = event->waiters, passed = has_passed(event);
  if (awaited && !passed) hand_over(watcher, event, true);
  pthread_mutex_unlock(&watcher->lock);
  if (awaited && passed) tell_waiters(event);
}

static void spin_once(pn_event *event) {
  if (pn_event_is_ready(event) || atomic_exchange(&event->spun, true)) return;
  if (!pn_event_is_settled(event) && pn_worker_shares_core(&event->executor->runs)) return;
  double start = pn_monotonic_seconds();
  while (!pn_event_is_ready(event)) {
    double patience = pn_event_is_settled(event) ? DEVICE_SPIN_SECONDS : WORKER_SPIN_SECONDS;
    if (pn_monotonic_seconds() > start + patience) return;
    pn_spin_briefly();
  }
}

static void add_waiter(pn_event *event, pn_urgency urgency, waiter *waiting) {
  pn_watcher *watcher = &event->executor->watcher;
  pthread_mutex_lock(&watcher->lock);
  bool passed = has_passed(event);
  if (!passed) {
    bool first = !event->waiters;
    if (first) pn_event_retain(event);
    waiting->next = event->waiters;
    event->waiters = waiting;
    event->urgent |= urgency == PN_PROMPTLY;
    if (pn_event_is_settled(event)) hand_over(watcher, event, first);
  }
  pthread_mutex_unlock(&watcher->lock);
  if (passed) tell(waiting, outcome(event));
}

void pn_event_on_ready(pn_event *event, pn_urgency urgency, pn_event_callback callback,
                       void *context) {
  if (urgency == PN_PROMPTLY) spin_once(event);
  if (has_passed(event) || pn_is_detached()) {
    callback(context, pn_is_detached() ? pn_check_attached() : outcome(event));
    return;
  }
  waiter *waiting = pn_malloc(sizeof *waiting);
  if (!waiting) {
    callback(context, pn_out_of_memory());
    return;
  }
  *waiting = (waiter){.callback = callback, .context = context, .on_heap = true};
  add_waiter(event, urgency, waiting);
}

static void wake(void *semaphore, pn_status status) {
  pn_status_destroy(status);
  sem_post(semaphore);
}

pn_status pn_event_wait(pn_event *event) {
  PN_TRY(pn_check_attached());
  spin_once(event);
  if (!has_passed(event)) {
    sem_t woken;
    sem_init(&woken, 0, 0);
    add_waiter(event, PN_PROMPTLY, &(waiter){.callback = wake, .context = &woken});
    while (sem_wait(&woken) != 0) continue; // A signal interrupted it.
    sem_destroy(&woken);
  }
  return outcome(event);
}

pn_status pn_event_follow(pn_event *event) {
  return pn_event_is_settled(event) ? pn_status_copy(event->error) : pn_event_wait(event);
}
