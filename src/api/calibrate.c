// Calibration: microbenchmarks, written as StableHLO, that measure the rates of a profile.
//
// Each rate comes from the difference between two sizes of a program, so fixed costs cancel.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "explain/report.h"
#include "runtime/programs/measure.h"
#include "target/profile.h"

typedef struct {
  pn_explain_options options;
  pn_progress progress;
  void *context;
  char **out;
  pn_arena *arena;
  pn_target target;
} calibration;

typedef struct {
  double seconds, launches;
} timing;

// `body` computes %y from %x, and has `$` for the type of both.
static timing run(const calibration *c, const char *type, const char *body) {
  pn_text text = {.arena = c->arena};
  const char *program =
      pn_format(c->arena, "func.func @main(%%x: $) -> $ {\n%s\nreturn %%y : $\n}", body);
  for (const char *at = program; *at; at++) {
    if (*at == '$') {
      pn_print(&text, "tensor<%s>", type);
    } else {
      pn_append(&text, at, 1);
    }
  }
  pn_report *report = NULL;
  pn_raise_if(c->arena, pn_explain(text.data, text.size, "microbenchmark", &c->options, &report));
  timing result = {report->measured_seconds, 0};
  PN_EACH (step, report->steps) result.launches += pn_has_bodies(step) ? 0 : step->runs;
  pn_report_destroy(report);
  return result;
}

// A loop of `trips` trips, in which `step` computes %next from %state.
static const char *loop(const calibration *c, int trips, const char *first, const char *type,
                        const char *step) {
  return pn_format(c->arena,
                   "%%0 = stablehlo.constant dense<0> : tensor<i32>\n"
                   "%%1 = stablehlo.constant dense<1> : tensor<i32>\n"
                   "%%trips = stablehlo.constant dense<%d> : tensor<i32>\n"
                   "%%last:2 = stablehlo.while(%%i = %%0, %%state = %s) : tensor<i32>, %s\n"
                   "cond {\n"
                   "  %%more = stablehlo.compare LT, %%i, %%trips"
                   " : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
                   "  stablehlo.return %%more : tensor<i1>\n"
                   "} do {\n%s\n"
                   "  %%j = stablehlo.add %%i, %%1 : tensor<i32>\n"
                   "  stablehlo.return %%j, %%next : tensor<i32>, %s\n"
                   "}\n",
                   trips, first, type, step, type);
}

// Noise must not make a rate infinite or negative.
static double excess(double more, double less) { return fmax(more - less, more / 8); }

static const char *floats(const calibration *c, int64_t bytes) {
  return pn_format(c->arena, "%" PRId64 "xf32", pn_round_up(bytes / 4, 1024));
}

static double memory_bandwidth(const calibration *c) {
  const char *copy = "%y = stablehlo.negate %x : $";
  int64_t bytes = pn_min(12 * c->target.cache_bytes, c->target.memory_bytes / 8);
  double more = run(c, floats(c, bytes), copy).seconds;
  double less = run(c, floats(c, bytes / 3), copy).seconds;
  return 2 * (double)bytes * 2 / 3 / excess(more, less);
}

// The time of one kernel in a chain of copies. Each trip of the loop needs all that the last one
// wrote, so it cannot stay on the chip.
static double chained_copy(const calibration *c, int64_t bytes) {
  const char *step =
      "%mirror = stablehlo.reverse %state, dims = [0] : $\n"
      "%next = stablehlo.negate %mirror : $";
  const int trips[] = {20, 100};
  timing runs[2];
  for (int i = 0; i < 2; i++) {
    runs[i] = run(c, floats(c, bytes),
                  pn_format(c->arena, "%s%%y = stablehlo.sine %%last#1 : $",
                            loop(c, trips[i], "%x", "$", step)));
  }
  return excess(runs[1].seconds, runs[0].seconds) / fmax(runs[1].launches - runs[0].launches, 1);
}

static double cache_bandwidth(const calibration *c) {
  int64_t bytes = c->target.cache_bytes / 6;
  return 2 * (double)bytes * 2 / 3 / excess(chained_copy(c, bytes), chained_copy(c, bytes / 3));
}

// One thread follows a chain of loads through a table of zeros, a new line each time. Filling the
// result afterwards pushes a table that is larger than the cache out of it.
static double latency(const calibration *c, int64_t table_bytes) {
  int64_t count = table_bytes / 4, hops = pn_min(count / 64, 8192);
  const char *step = pn_format(c->arena,
                               "%%at = stablehlo.dynamic_slice %%x, %%state, sizes = [1] : ($, "
                               "tensor<i32>) -> tensor<1xi32>\n"
                               "%%zero = stablehlo.reshape %%at : (tensor<1xi32>) -> tensor<i32>\n"
                               "%%hop = stablehlo.constant dense<%" PRId64
                               "> : tensor<i32>\n"
                               "%%here = stablehlo.add %%state, %%zero : tensor<i32>\n"
                               "%%next = stablehlo.add %%here, %%hop : tensor<i32>",
                               count / hops);
  const char *fill =
      "%all = stablehlo.broadcast_in_dim %last#1, dims = [] : (tensor<i32>) -> $\n"
      "%y = stablehlo.add %x, %all : $";
  double seconds[2];
  for (int i = 0; i < 2; i++) {
    const char *chase = loop(c, (int)(hops / (i ? 1 : 4)), "%0", "tensor<i32>", step);
    seconds[i] = run(c, pn_format(c->arena, "%" PRId64 "xi32", count),
                     pn_format(c->arena, "%s%s", chase, fill))
                     .seconds;
  }
  return excess(seconds[1], seconds[0]) / ((double)hops * 3 / 4);
}

static double memory_latency(const calibration *c) { return latency(c, 4 * c->target.cache_bytes); }
static double cache_latency(const calibration *c) { return latency(c, c->target.cache_bytes / 8); }

static double launch_seconds(const calibration *c) {
  return chained_copy(c, c->target.cache_bytes / 256);
}

// A square product that takes about a millisecond.
static double matrix_flops(const calibration *c) {
  int64_t side = pn_ceil_power_of_two((int64_t)cbrt(c->target.matrix_flops * 0.5e-3));
  double seconds = run(c, pn_format(c->arena, "%" PRId64 "x%" PRId64 "xbf16", side, side),
                       "%y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1]"
                       " : ($, $) -> $")
                       .seconds;
  return 2 * pow((double)side, 3) / seconds;
}

static void calibrate(pn_arena *arena, void *context) {
  enum { TRIALS = 3 };
  calibration *c = context;
  c->arena = arena;
#define PROBE(rate) \
  { #rate, rate, &c->target.rate }
  const struct {
    const char *name;
    double (*measure)(const calibration *);
    double *rate;
  } probes[] = {PROBE(memory_bandwidth), PROBE(cache_bandwidth), PROBE(memory_latency),
                PROBE(cache_latency),    PROBE(launch_seconds),  PROBE(matrix_flops)};
  for (int p = 0; p < PN_COUNT_OF(probes); p++) {
    if (c->progress) c->progress(c->context, probes[p].name, p, PN_COUNT_OF(probes));
    if (*probes[p].rate == 0) continue; // The chip has no such units.
    double trials[TRIALS];
    for (int t = 0; t < TRIALS; t++) trials[t] = probes[p].measure(c);
    *probes[p].rate = pn_median(trials, TRIALS);
  }
  c->target.measured = true;
  pn_text text = {.arena = arena};
  pn_print_profile(&text, &c->target);
  *c->out = pn_text_export(&text);
}

pn_status pn_calibrate(pn_meter *meter, const char *device, pn_progress progress, void *context,
                       char **out) {
  calibration c = {{.device = device, .meter = meter},
                   progress,
                   context,
                   out,
                   .target = *pn_meter_target(meter)};
  if (!pn_is_gpu(&c.target))
    return pn_fail(PN_FAILED_PRECONDITION, "calibration needs a GPU, and this is the host backend");
  if (device) PN_TRY(pn_target_named(device, &c.target));
  return pn_in_new_arena(calibrate, &c);
}
