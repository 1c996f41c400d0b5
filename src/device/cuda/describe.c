// The target description of a GPU: its limits from the driver, and its rates from a measured
// profile or else scaled from an H100's.
#include <stdio.h>

#include "base/numbers.h"
#include "device/cuda/cuda.h"
#include "device/rates.h"

// The share of the memory bus's peak that a copy reaches on the H100 and the H200.
static const double BUS_EFFICIENCY = 0.895;

// Per processor and clock, from the compute capability on.
typedef struct {
  int capability;
  double f32_lanes;
  double matrix_rate; // Relative to an H100.
} generation;

static const generation generations[] = {
    {0, 64, 0},   {70, 64, 0.25}, {80, 64, 0.5},    {86, 128, 0.25},
    {90, 128, 1}, {100, 128, 2},  {120, 128, 0.25},
};

typedef struct {
  int handle, result;
} attribute_reader;

static int read_attribute(attribute_reader *reader, int attribute) {
  int value = 0;
  if (!reader->result) reader->result = pn_cu.device_attribute(&value, attribute, reader->handle);
  return value;
}

#define ATTRIBUTE(name) read_attribute(reader, PN_CU_DEVICE_ATTRIBUTE_##name)

static void read_limits(attribute_reader *reader, pn_target *target) {
  target->compute_capability = 10 * ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR);
  target->compute_capability += ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
  snprintf(target->architecture, sizeof target->architecture, "sm_%d", target->compute_capability);
  target->processors = ATTRIBUTE(MULTIPROCESSOR_COUNT);
  target->block_threads = ATTRIBUTE(MAX_THREADS_PER_BLOCK);
  target->processor_threads = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR);
  target->processor_blocks = ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR);
  target->processor_registers = ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR);
  target->block_shared_bytes = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target->processor_shared_bytes = ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  target->cache_bytes = ATTRIBUTE(L2_CACHE_SIZE);
}

// A rate that the driver reports as 0 stays that of the H100.
static void scale_rates(attribute_reader *reader, const pn_target *h100, pn_target *target) {
  const generation *family = &generations[PN_COUNT_OF(generations) - 1];
  while (family->capability > target->compute_capability) family--;
  double clock_hz = 1e3 * ATTRIBUTE(CLOCK_RATE), transfers = 2e3 * ATTRIBUTE(MEMORY_CLOCK_RATE);
  double peak_bandwidth = transfers * ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH) / 8;
  if (clock_hz > 0) target->clock_hz = clock_hz;
  if (peak_bandwidth > 0) target->memory_bandwidth = BUS_EFFICIENCY * peak_bandwidth;
  pn_gpu_scale_rates(h100, target);
  target->matrix_flops *= family->matrix_rate;
  target->f32_lanes = family->f32_lanes;
  target->f64_lanes =
      family->f32_lanes / (double)pn_max(ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 1);
}

pn_status pn_cuda_describe(int handle, pn_target *out) {
  pn_target h100;
  PN_TRY(pn_target_named("h100", &h100));
  *out = h100;
  size_t memory_bytes = 0;
  PN_CU_TRY(device_name(out->name, sizeof out->name, handle), "reading the GPU's name");
  PN_CU_TRY(device_memory(&memory_bytes, handle), "reading the GPU's memory size");
  out->memory_bytes = (int64_t)memory_bytes;
  attribute_reader reader = {.handle = handle};
  read_limits(&reader, out);
  scale_rates(&reader, &h100, out);
  PN_TRY(pn_cu_status(reader.result, "reading the GPU's attributes"));
  return pn_gpu_use_profile(out);
}
