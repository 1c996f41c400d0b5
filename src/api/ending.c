// What Python needs to end a process that has work in flight: to wait for it in a way of its own,
// which heeds Ctrl-C. Only one thread calls these.
#include "base/process.h"
#include "pinion/python.h"
#include "runtime/executor.h"
#include "runtime/roster.h"

bool pn_python_mark_work(void) {
  if (pn_is_detached()) return false;
  for (pn_executor *executor = pn_roster_lock(); executor; executor = executor->next_on_roster) {
    long queued = executor->runs.backlog;
    executor->mark.task = executor->runs.finished + queued;
    executor->mark.ticket = PN_BEING_ISSUED;
  }
  pn_roster_unlock();
  return true;
}

// The ticket is known only once the worker has put the marked tasks on the stream.
static bool is_past_mark(pn_executor *executor) {
  if (executor->runs.backlog && executor->runs.finished < executor->mark.task) return false;
  if (executor->mark.ticket == PN_BEING_ISSUED) executor->mark.ticket = executor->timeline.issued;
  return pn_timeline_poll(&executor->timeline, executor->mark.ticket);
}

bool pn_python_is_work_done(void) {
  pn_executor *executor = pn_roster_lock();
  while (executor && is_past_mark(executor)) executor = executor->next_on_roster;
  pn_roster_unlock();
  return !executor;
}

void pn_python_abandon_work(void) { pn_detach_after_interrupt(); }
