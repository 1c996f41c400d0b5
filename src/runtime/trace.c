#include "runtime/trace.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "runtime/executor.h"

enum { TRACE = 1, RANGES = 2 };  // The bits of pn_observers.
enum { MOST_ENTRIES = 1 << 20 }; // Of each list. Viewers show no more.

typedef struct {
  pn_trace trace;
  uint32_t number;
  const pn_tracer *tracer; // NULL unless it has started.
  pn_map strings;
  PN_LIST(pn_executor *) executors;
  pn_status problem;
} session;

atomic_uint pn_observers;
static _Atomic(const pn_tracer *) tracer;

// The first is held while a trace starts or stops, and the second while it is written.
static pthread_mutex_t switching = PTHREAD_MUTEX_INITIALIZER, writing = PTHREAD_MUTEX_INITIALIZER;
static session *current;
static _Atomic uint32_t sessions;

static _Thread_local struct {
  uint32_t trace;
  pn_trace_tag tag;
} innermost;

static const char *intern(pn_arena *arena, const char *string) {
  if (!string) return NULL;
  size_t size = strlen(string) + 1;
  void **kept = pn_map_slot(arena, &current->strings, string, size);
  if (!*kept) *kept = pn_arena_copy(arena, string, size, 1);
  return *kept;
}

static void note_problem(session *to, pn_status problem) {
  to->problem = pn_first_error(to->problem, problem);
}

static void write_entry(void (*add)(pn_arena *, void *), void *entry) {
  pthread_mutex_lock(&writing);
  if (current) note_problem(current, pn_arena_try(&current->trace.arena, add, entry));
  pthread_mutex_unlock(&writing);
}

static bool has_room(int entries) {
  if (entries < MOST_ENTRIES) return true;
  if (!current->problem)
    current->problem = pn_fail(PN_RESOURCE_EXHAUSTED, "it ends after %d events", MOST_ENTRIES);
  return false;
}

static void add_activity(pn_arena *arena, void *context) {
  pn_activity activity = *(const pn_activity *)context;
  if (!has_room(current->trace.activities.count)) return;
  activity.symbol = intern(arena, activity.symbol);
  PN_PUSH(arena, &current->trace.activities, activity);
}

static void report(const pn_activity *activity) { write_entry(add_activity, (void *)activity); }
static pn_trace_tag current_tag(void) { return innermost.trace == sessions ? innermost.tag : 0; }

typedef struct {
  pn_executor *executor;
  pn_trace_span entry;
  pn_span *span;
} opening;

static void watch_executor(pn_arena *arena, pn_executor *executor) {
  PN_EACH (known, current->executors) {
    if (*known == executor) return;
  }
  PN_PUSH(arena, &current->executors, executor);
  pn_executor_retain(executor);
}

static void add_span(pn_arena *arena, void *context) {
  const opening *open = context;
  if (!(pn_observers & TRACE) || !has_room(current->trace.spans.count)) return;
  pn_trace_span entry = open->entry;
  entry.program = intern(arena, entry.program);
  entry.label = intern(arena, entry.label);
  entry.scope = intern(arena, entry.scope);
  entry.symbol = intern(arena, entry.symbol);
  entry.outer = open->span->outer = current_tag();
  watch_executor(arena, open->executor);
  entry.start = pn_real_nanoseconds();
  PN_PUSH(arena, &current->trace.spans, entry);
  open->span->trace = current->number;
  open->span->tag = (pn_trace_tag)current->trace.spans.count;
}

pn_span pn_span_open(pn_executor *executor, pn_trace_span entry) {
  static _Thread_local int64_t thread;
  if (!thread) thread = gettid();
  const pn_backend *backend = executor->device->backend;
  pn_span span = {.is_range = pn_observers & RANGES && backend->tracer == tracer};
  if (span.is_range) backend->tracer->push_range(entry.label ? entry.label : entry.program);
  entry.device = executor->index;
  entry.is_work = backend->synchronous;
  entry.thread = thread;
  if (pn_observers & TRACE) write_entry(add_span, &(opening){executor, entry, &span});
  if (span.trace) innermost.trace = span.trace, innermost.tag = span.tag;
  return span;
}

void pn_span_close(const pn_span *span) {
  if (span->trace) {
    int64_t end = pn_real_nanoseconds();
    if (innermost.trace == span->trace) innermost.tag = span->outer;
    pthread_mutex_lock(&writing);
    if (current && current->number == span->trace) current->trace.spans.at[span->tag - 1].end = end;
    pthread_mutex_unlock(&writing);
  }
  if (span->is_range) tracer->pop_range();
}

void pn_trace_backend(const pn_backend *backend) {
  if (!backend->tracer) return;
  tracer = backend->tracer;
  if (backend->tracer->is_watched && backend->tracer->is_watched()) pn_observers |= RANGES;
}

static session *replace_current(session *next) {
  pthread_mutex_lock(&writing);
  session *last = current;
  current = next;
  pthread_mutex_unlock(&writing);
  return last;
}

// Without its tracer, a trace still has the spans.
static pn_status begin_session(void) {
  static const pn_trace_sink sink = {current_tag, report};
  if (current) return pn_fail(PN_FAILED_PRECONDITION, "a trace is being taken already");
  session *begun = pn_malloc(sizeof *begun);
  if (!begun) return pn_out_of_memory();
  *begun = (session){.trace.start = pn_real_nanoseconds(), .number = ++sessions, .tracer = tracer};
  if (begun->tracer) begun->problem = begun->tracer->start(&sink);
  if (begun->problem) begun->tracer = NULL;
  replace_current(begun);
  pn_observers |= TRACE;
  return NULL;
}

pn_status pn_trace_start(void) {
  pthread_mutex_lock(&switching);
  pn_status status = begin_session();
  pthread_mutex_unlock(&switching);
  return status;
}

static void tag_bodies(pn_arena *arena, void *trace) { pn_trace_tag_bodies(arena, trace); }

static pn_trace *end_session(void) {
  pthread_mutex_lock(&writing);
  pn_observers &= ~(unsigned)TRACE;
  pthread_mutex_unlock(&writing);
  PN_EACH (executor, current->executors) {
    pn_timeline *timeline = &(*executor)->timeline;
    pn_timeline_wait(timeline, timeline->issued);
    pn_executor_release(*executor);
  }
  pn_status stopping = current->tracer ? current->tracer->stop() : NULL;
  session *ended = replace_current(NULL);
  note_problem(ended, stopping);
  pn_trace *trace = &ended->trace;
  trace->end = pn_real_nanoseconds();
  note_problem(ended, pn_arena_try(&trace->arena, tag_bodies, trace));
  trace->problem = ended->problem ? pn_status_message(ended->problem) : NULL;
  PN_EACH (span, trace->spans) {
    if (!span->end) span->end = trace->end;
  }
  return trace;
}

pn_trace *pn_trace_stop(void) {
  pthread_mutex_lock(&switching);
  pn_trace *trace = current ? end_session() : NULL;
  pthread_mutex_unlock(&switching);
  return trace;
}

void pn_trace_destroy(pn_trace *trace) {
  if (!trace) return;
  pn_status_destroy(((session *)trace)->problem);
  pn_arena_release(&trace->arena);
  pn_free(trace);
}
