#include "runtime/roster.h"

#include "runtime/executor.h"

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static pn_executor *first;

void pn_roster_add(pn_executor *executor) {
  pthread_rwlock_wrlock(&lock);
  executor->next_on_roster = first;
  first = executor;
  pthread_rwlock_unlock(&lock);
}

void pn_roster_remove(pn_executor *executor) {
  pthread_rwlock_wrlock(&lock);
  pn_executor **link = &first;
  while (*link && *link != executor) link = &(*link)->next_on_roster;
  if (*link) *link = executor->next_on_roster;
  pthread_rwlock_unlock(&lock);
}

pn_executor *pn_roster_lock(void) {
  pthread_rwlock_rdlock(&lock);
  return first;
}

void pn_roster_unlock(void) { pthread_rwlock_unlock(&lock); }
