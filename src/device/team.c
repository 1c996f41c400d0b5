#include "device/team.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "base/threads.h"

enum { MOST_MEMBERS = 64, CACHE_LINE_BYTES = 128 };

// Members stay awake through a long serial kernel, and from one call of a program to the next.
// After the first few microseconds they give way to any other thread that wants the core.
static const double ALERT_SECONDS = 1e-3;
enum { MEMBER_SPINS = 100, CALLER_SPINS = 2000 };

// Each member has a range of the indices, and so tends to find its data in its own cache. It then
// helps its next few neighbours, and the caller helps all.
enum { HELPED_MEMBERS = 3 };

typedef struct {
  _Alignas(CACHE_LINE_BYTES) atomic_int unclaimed;
  int end;
} share;

// A member reads the job only after claiming an index, and the job lasts until that one finishes.
static struct {
  pthread_once_t started;
  pthread_mutex_t busy, bed;
  pthread_cond_t alarm;
  int size;
  pn_status (*job)(void *, int);
  void *context;
  atomic_int sleepers;
  _Atomic(pn_status) failure;
  _Alignas(CACHE_LINE_BYTES) atomic_int unfinished;
  share shares[MOST_MEMBERS];
} team = {.started = PTHREAD_ONCE_INIT,
          .busy = PTHREAD_MUTEX_INITIALIZER,
          .bed = PTHREAD_MUTEX_INITIALIZER,
          .alarm = PTHREAD_COND_INITIALIZER};

static void bide(bool is_eager) {
  if (is_eager) {
    pn_spin_briefly();
  } else {
    sched_yield();
  }
}

static void take_share(share *range) {
  for (int left = range->unclaimed; left > 0;) {
    if (!atomic_compare_exchange_weak(&range->unclaimed, &left, left - 1)) continue;
    pn_status status = team.failure ? NULL : team.job(team.context, range->end - left), none = NULL;
    if (status && !atomic_compare_exchange_strong(&team.failure, &none, status)) {
      pn_status_destroy(status);
    }
    team.unfinished--;
    left = range->unclaimed;
  }
}

static void take_shares(const share *own, int others) {
  for (int i = 0; i <= others; i++) take_share(&team.shares[(own - team.shares + i) % team.size]);
}

static void await_work(const share *own) {
  double bedtime = pn_monotonic_seconds() + ALERT_SECONDS;
  for (int64_t spins = 0; !own->unclaimed && pn_monotonic_seconds() < bedtime; spins++)
    bide(spins < MEMBER_SPINS);
  if (own->unclaimed) return;
  pthread_mutex_lock(&team.bed);
  team.sleepers++;
  if (!own->unclaimed) pthread_cond_wait(&team.alarm, &team.bed);
  team.sleepers--;
  pthread_mutex_unlock(&team.bed);
}

static void *serve(void *own) {
  for (;;) {
    await_work(own);
    take_shares(own, HELPED_MEMBERS);
  }
  return NULL;
}

// A member that cannot start leaves its share to the others.
static void start_team(void) {
  team.size = (int)pn_min(pn_core_count(), MOST_MEMBERS);
  for (int i = 1; i < team.size; i++) {
    pthread_t thread;
    pn_status status = pn_thread_start(&thread, serve, &team.shares[i]);
    if (!status) pthread_detach(thread);
    pn_status_destroy(status);
  }
}

int pn_team_size(void) {
  pthread_once(&team.started, start_team);
  return team.size;
}

pn_status pn_team_run(int count, pn_status (*job)(void *, int), void *context) {
  if (count < 2 || pn_team_size() < 2 || pthread_mutex_trylock(&team.busy) != 0) {
    for (int i = 0; i < count; i++) PN_TRY(job(context, i));
    return NULL;
  }
  team.job = job;
  team.context = context;
  team.unfinished = count;
  for (int i = 0, start = 0; i < team.size; start = team.shares[i++].end) {
    team.shares[i].end = (int)pn_ceil_div((int64_t)count * (i + 1), team.size);
    atomic_store_explicit(&team.shares[i].unclaimed, team.shares[i].end - start,
                          memory_order_release);
  }
  // Either a member sees its share, or it is seen asleep.
  atomic_thread_fence(memory_order_seq_cst);
  if (team.sleepers) {
    pthread_mutex_lock(&team.bed);
    pthread_cond_broadcast(&team.alarm);
    pthread_mutex_unlock(&team.bed);
  }
  take_shares(team.shares, team.size - 1);
  for (int64_t spins = 0; team.unfinished; spins++) bide(spins < CALLER_SPINS);
  pn_status status = atomic_exchange(&team.failure, NULL);
  pthread_mutex_unlock(&team.busy);
  return status;
}
