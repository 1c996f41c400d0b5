// This machine's CPU as a target.
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/hash.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "target/target.h"

// What the host's kernels are compiled for. Asking is slow in a virtual machine, so it is done
// once.
static unsigned cpu_features[6][4];

static void read_cpu_features(void) {
  cpu_features[0][0] = (unsigned)getauxval(AT_HWCAP);
  cpu_features[0][1] = (unsigned)getauxval(AT_HWCAP2);
  cpu_features[0][2] = (unsigned)((uint64_t)getauxval(AT_HWCAP2) >> 32);
#ifdef __x86_64__
  static const unsigned leaves[][2] = {{1, 0}, {7, 0}, {7, 1}, {13, 1}, {0x80000001, 0}};
  for (int i = 0; i < PN_COUNT_OF(leaves); i++) {
    unsigned *row = cpu_features[i + 1];
    __get_cpuid_count(leaves[i][0], leaves[i][1], &row[0], &row[1], &row[2], &row[3]);
    if (leaves[i][0] != 7) row[1] = 0; // It holds no features, and varies from core to core.
  }
#endif
}

static int vector_bytes(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

// Rates are those of an ordinary server core; only their ratios steer decisions.
pn_target pn_host_target(void) {
  int cores = pn_core_count();
  pn_target target = {
      .name = "host",
      .code = PN_CODE_NATIVE,
      .libraries = PN_LIBRARIES_HOST,
      .processors = cores,
      .wave_size = 1,
      .block_threads = 1,
      .processor_threads = 1,
      .processor_blocks = 1,
      .processor_registers = 256,
      .vector_bytes = vector_bytes(),
      .sector_bytes = 64,
      .block_shared_bytes = 256 << 10,
      .processor_shared_bytes = 256 << 10,
      .cache_bytes = 16 << 20,
      .memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
      .clock_hz = 3e9,
      .f32_lanes = 8,
      .f64_lanes = 4,
      .memory_bandwidth = 12e9 * (double)pn_min(cores, 8),
      .cache_bandwidth = 40e9 * cores,
      .memory_latency = 90e-9,
      .cache_latency = 15e-9,
      .launch_seconds = 0.1e-6,
      .compile_seconds = 150e-6,
  };
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_cpu_features);
  struct utsname system = {0};
  uname(&system);
  snprintf(target.architecture, sizeof target.architecture, "%.7s-%07x", system.machine,
           (unsigned)(pn_hash_bytes(0, cpu_features, sizeof cpu_features) >> 36));
  return target;
}
