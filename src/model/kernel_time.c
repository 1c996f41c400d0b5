// The time of kernels.
//
// A kernel moves data, computes, and has its blocks handed out, all at once. Each of those has a
// limit on its throughput, and the first two also a chain of waits along every thread, which more
// resident blocks hide. docs/model.md says how the constants are fitted.
#include <math.h>

#include "base/numbers.h"
#include "model/model.h"

// Against the rates of a copy, which the target gives.
static const double memory_rate = 1.12, cache_read_rate = 1.83, cache_write_rate = 0.93;

// In cycles of one processor.
static const double cycles_between_issues = 3.42; // For one wave alone, with its dependencies.
static const double barrier_cycles = 9.3;
static const double line_cycles = 0.94; // Through the first-level cache.
static const double write_request_cycles = 2.71;
static const double atomic_sector_cycles = 2.29;
static const double contended_cycles = 13.1; // Between atomics on one line.
static const double block_cycles = 136;      // Between the starts of two blocks.
static const double fetch_cycles = 1.14;     // For each instruction, the first time that it runs.

// Of a round of blocks, lost as the chip fills and drains.
static const double ragged_share = 0.106;
static const double most_registers = 255;

const char *pn_limit_name(pn_limit limit) {
  static const char *const names[] = {"memory", "cache", "compute", "latency"};
  return names[limit];
}

double pn_decision_time(const pn_target *target) { return pn_is_gpu(target) ? 4.5e-6 : 0; }

// It fetches its code and parameters, and waits for its last store.
double pn_empty_kernel_time(const pn_target *target) {
  return target->launch_seconds + (pn_is_gpu(target) ? 3 * target->cache_latency : 0);
}

double pn_head_start_time(const pn_target *target) {
  return target->compute_capability >= 90 ? 2 * target->cache_latency : 0;
}

static double cube(double x) { return x * x * x; }

static double resident_blocks(const pn_target *target, const pn_kernel_work *work,
                              double registers) {
  double blocks =
      (double)pn_min(target->processor_blocks, target->processor_threads / work->threads);
  blocks = fmin(blocks, floor(target->processor_registers / (registers * work->threads)));
  if (work->shared_bytes) {
    blocks =
        fmin(blocks, floor((double)target->processor_shared_bytes / (double)work->shared_bytes));
  }
  return fmax(blocks, 1);
}

pn_limit pn_largest_limit(double memory, double cache, double compute, double latency) {
  const double seconds[] = {memory, cache, compute, latency};
  int largest = 0;
  for (int limit = 1; limit < PN_COUNT_OF(seconds); limit++) {
    if (seconds[limit] > seconds[largest]) largest = limit;
  }
  return (pn_limit)largest;
}

static pn_estimate cpu_time(const pn_target *target, const pn_kernel_work *work, double traffic) {
  double blocks = (double)work->blocks;
  // Each core that helps has to be told, and has to fetch what the others wrote.
  double wake_seconds = 2.2e-6 + 0.4e-6 * fmin(blocks, target->processors);
  double busiest = ceil(blocks / target->processors) / target->clock_hz;
  // It takes this many cores to use all of the memory's bandwidth.
  double needed = fmin(target->processors, 8);
  double memory =
      (traffic + work->remissed_bytes) / target->memory_bandwidth * fmax(needed / blocks, 1);
  double cache =
      fmax((work->read_bytes + work->written_bytes) / target->cache_bandwidth,
           (work->read_requests + work->write_requests) / blocks * busiest * PN_CPU_REQUEST_CYCLES);
  double compute = busiest * work->instructions / PN_CPU_ISSUE_WIDTH;
  return (pn_estimate){target->launch_seconds + (blocks > 1 ? wake_seconds : 0) +
                           pn_blend(memory, pn_blend(cache, compute)),
                       pn_largest_limit(memory, cache, compute, 0)};
}

pn_estimate pn_kernel_time_given(const pn_target *target, const pn_kernel_work *work,
                                 pn_traffic traffic) {
  if (work->shared_bytes > target->block_shared_bytes) return (pn_estimate){.seconds = INFINITY};
  double moved = traffic.read + traffic.written;
  if (!pn_is_gpu(target)) return cpu_time(target, work, moved);
  double blocks = (double)work->blocks, cycle = 1 / target->clock_hz;
  double on_busiest = ceil(blocks / target->processors);
  double registers = fmin(
      work->registers, fmin(most_registers, (double)target->processor_registers / work->threads));
  double spilling = work->registers / registers;
  double instructions = work->instructions * spilling * spilling;
  double rounds = fmax(on_busiest / resident_blocks(target, work, registers), 1);

  double stray = work->stray_bytes * fmin(moved / fmax(work->memory_bytes, 1), 1);
  double memory = (moved + stray + work->remissed_bytes) / (memory_rate * target->memory_bandwidth);
  double cache =
      fmax((work->read_bytes / cache_read_rate + work->written_bytes / cache_write_rate) /
               target->cache_bandwidth,
           work->write_requests / blocks * on_busiest * write_request_cycles * cycle) +
      work->atomic_sectors / target->processors * atomic_sector_cycles * cycle;
  double contending = work->contention * contended_cycles * cycle;
  double missing = fmin((traffic.read + work->remissed_bytes) / fmax(work->read_bytes, 1), 1);
  double loading = rounds * work->load_rounds *
                   (missing * target->memory_latency + (1 - missing) * target->cache_latency);

  double waves = on_busiest * (double)pn_ceil_div(work->threads, target->wave_size);
  double issuing =
      waves * cycle *
      pn_blend(instructions * target->wave_size / target->f32_lanes, work->lines * line_cycles);
  double stalling =
      rounds * (instructions * cycles_between_issues + work->barriers * barrier_cycles) * cycle;
  double starting = blocks / target->processors * (1 + work->admits_next) * block_cycles * cycle;

  // Limits add as cubes, so the largest dominates. Waits for loads add more nearly in full.
  double moving = sqrt(cube(memory) + cube(cache) + cube(contending)) + sqrt(cube(loading));
  double busy = cbrt(moving * moving + cube(fmax(issuing, stalling)) + cube(starting));
  busy += ragged_share * busy / rounds;
  double fixed = pn_empty_kernel_time(target) + work->code_instructions * fetch_cycles * cycle;
  return (pn_estimate){fixed + busy,
                       pn_largest_limit(memory, fmax(cache, contending), issuing,
                                        fmax(fmax(fmax(loading, stalling), starting), fixed / 4))};
}

pn_estimate pn_kernel_time(const pn_target *target, const pn_kernel_work *work) {
  double moved = fmax(work->cold_bytes, work->memory_bytes - (double)target->cache_bytes / 2);
  double written =
      fmin(moved - work->cold_bytes,
           moved * work->written_bytes / fmax(work->read_bytes + work->written_bytes, 1));
  return pn_kernel_time_given(target, work, (pn_traffic){moved - written, written});
}

// A brief kernel is charged its compile time spread over so many runs, and a long one over so many
// seconds of running.
double pn_price_with_compile(const pn_target *target, double seconds, double instructions) {
  const double runs = pn_is_gpu(target) ? 200e3 : 20e3,
               running_seconds = pn_is_gpu(target) ? 2 : 0.6;
  return seconds + instructions * target->compile_seconds * (1 / runs + seconds / running_seconds);
}

double pn_streaming_time(const pn_target *target, double bytes, double instructions) {
  return bytes / target->memory_bandwidth +
         instructions / (target->processors * target->f32_lanes * target->clock_hz);
}
