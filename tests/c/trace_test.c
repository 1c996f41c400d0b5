// Tracing a GPU, with the queued backend and a tracer that reports each launch that it sees.
#include "runtime/trace.h"

#include "base/clock.h"
#include "base/memory.h"
#include "executables.h"
#include "pjrt/profiler/xspace.h"

static const pn_trace_sink *sink;
static pn_activity seen[64];
static int seen_count, open_ranges, ranges;
static bool refuses;

static pn_status start(const pn_trace_sink *to) {
  if (refuses) return pn_fail(PN_UNAVAILABLE, "another profiler is running");
  sink = to;
  seen_count = 0;
  return NULL;
}

static pn_status stop(void) {
  for (int i = 0; i < seen_count; i++) sink->report(&seen[i]);
  sink = NULL;
  return NULL;
}

static pn_status launch(pn_device *device, pn_native_stream *stream, const pn_launch *work) {
  int64_t now = pn_real_nanoseconds();
  pn_activity *activity = &seen[seen_count];
  *activity = (pn_activity){.start = now, .end = now + 100, .symbol = "mix"};
  if (sink && sink->current_tag()) {
    *(stream == device->stream ? &activity->launched : &activity->recorded) = sink->current_tag();
    seen_count++;
  }
  return queued_launch(device, stream, work);
}

static bool is_watched(void) { return true; }
static void push_range(const char *name) { open_ranges++, ranges += name != NULL; }
static void pop_range(void) { CHECK(open_ranges-- > 0); }

static pn_status run(pn_loaded *loaded, pn_buffer **arguments) {
  pn_buffer *results[PORTS];
  PN_TRY(execute(loaded, arguments, results));
  release_all(results);
  return NULL;
}

static void write_space(pn_arena *arena, void *context) {
  pn_bytes space = pn_xspace_of(arena, context);
  const char *wanted = ((pn_trace *)context)->problem ? "is incomplete: " : "second at model.py:2";
  CHECK(memmem(space.data, space.size, wanted, strlen(wanted)));
}

static pn_trace *trace_of(pn_loaded *loaded, pn_buffer **arguments) {
  CHECK_OK(pn_trace_start());
  CHECK_FAILS(pn_trace_start(), "already");
  CHECK_OK(run(loaded, arguments));
  pn_trace *trace = pn_trace_stop();
  CHECK_OK(pn_arena_try(&trace->arena, write_space, trace));
  return trace;
}

static void test_tracing(void) {
  static const char *const labels[] = {"first at /a/model.py:1", "second at /a/model.py:2",
                                       "third"};
  pn_executable *program = new_program();
  add_mix(&program->commands, (mix){argument(0), .out = scratch(0), .tabled = true});
  add_mix(&program->commands, (mix){scratch(0), .out = scratch(1)});
  add_mix(&program->commands, (mix){scratch(1), .out = result(0)});
  for (int i = 0; i < 3; i++) program->commands.at[i].label = labels[i];
  pn_loaded *loaded = load(program);
  pn_buffer *arguments[PORTS];
  for (int i = 0; i < PORTS; i++) arguments[i] = upload_cell((cell){0});

  CHECK_OK(run(loaded, arguments));
  CHECK(!pn_observers && !pn_trace_stop());

  static const pn_tracer tracer = {start, stop, is_watched, push_range, pop_range};
  queued_backend.tracer = &tracer;
  queued_backend.launch = launch;
  pn_trace_backend(&queued_backend);
  for (int round = 0; round < 2; round++) { // Each names the graph's nodes again.
    pn_trace *trace = trace_of(loaded, arguments);
    CHECK(trace->activities.count == 3 && !trace->problem);
    for (int i = 0; i < 3; i++) {
      const pn_activity *activity = &trace->activities.at[i];
      pn_trace_tag tag = i < 2 ? activity->recorded : activity->launched;
      CHECK(tag && !strcmp(trace->spans.at[tag - 1].label, labels[i]));
    }
    pn_trace_destroy(trace);
  }
  CHECK(ranges == 2 * 4 && !open_ranges);

  for (long nth = 1, unreached = 0; !unreached; nth++) {
    pn_fail_allocation(nth);
    pn_status status = pn_trace_start();
    if (!status) status = run(loaded, arguments);
    pn_trace_destroy(pn_trace_stop());
    unreached = pn_fail_allocation(0);
    CHECK(!open_ranges && (!status || pn_status_code(status) == PN_RESOURCE_EXHAUSTED));
    pn_status_destroy(status);
  }

  refuses = true;
  pn_trace *trace = trace_of(loaded, arguments);
  CHECK(trace->spans.count && strstr(trace->problem, "another profiler"));
  pn_trace_destroy(trace);
  release_all(arguments);
  pn_loaded_release(loaded);
}

static void test_kernels_in_bodies_go_by_their_symbols(pn_arena *arena) {
  static const char one[] = "one", two[] = "two", foreign[] = "foreign";
  pn_trace_span spans[] = {{.program = "run"},
                           {.label = "while", .outer = 1},
                           {.label = "a", .symbol = one, .outer = 2},
                           {.label = "b", .symbol = two, .outer = 2},
                           {.label = "c", .symbol = two, .outer = 2},
                           {.label = "case", .outer = 1},
                           {.label = "d", .symbol = one, .outer = 6}};
  pn_activity ran[] = {{.start = 6, .symbol = one},     {.start = 1, .recorded = 2, .launched = 1},
                       {.start = 2, .symbol = one},     {.start = 3, .symbol = two},
                       {.start = 4, .symbol = foreign}, {.start = 5, .recorded = 6}};
  const pn_trace_tag expected[] = {2, 3, 2, 0, 6, 7};
  pn_trace_tag_bodies(arena, &(pn_trace){.spans = {spans, 7, 7}, .activities = {ran, 6, 6}});
  for (int i = 0; i < 6; i++) CHECK(ran[i].recorded == expected[i]);
  CHECK(ran[1].launched == 1);
}

int main(void) {
  CHECK_OK(in_arena(test_kernels_in_bodies_go_by_their_symbols));
  for_each_backend("queued", test_tracing);
}
