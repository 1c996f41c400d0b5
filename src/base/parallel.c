#include "base/parallel.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/numbers.h"
#include "base/threads.h"

enum { MOST_THREADS = 64 };

typedef struct {
  pn_status (*job)(void *, int);
  void *context;
  int count;
  atomic_int next;
  _Atomic(pn_status) failure;
} job_queue;

int pn_core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void *drain(void *context) {
  job_queue *queue = context;
  for (int index; !queue->failure && (index = queue->next++) < queue->count;) {
    pn_status status = queue->job(queue->context, index), none = NULL;
    if (status && !atomic_compare_exchange_strong(&queue->failure, &none, status)) {
      pn_status_destroy(status);
    }
  }
  return NULL;
}

pn_status pn_parallel_for(int count, pn_status (*job)(void *, int), void *context) {
  job_queue queue = {.job = job, .context = context, .count = count};
  pthread_t threads[MOST_THREADS];
  int wanted = (int)pn_min(pn_min(count, pn_core_count()), MOST_THREADS) - 1, started = 0;
  for (int i = 0; i < wanted; i++) { // A thread that cannot start leaves its share to the others.
    pn_status status = pn_thread_start(&threads[started], drain, &queue);
    started += !status;
    pn_status_destroy(status);
  }
  drain(&queue);
  while (started) pthread_join(threads[--started], NULL);
  return queue.failure;
}
