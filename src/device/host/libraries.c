// Prepares the host's routines, and converts the 16-bit floats that its libraries lack.
#include "device/host/libraries.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/openblas.h"
#include "device/team.h"

typedef struct {
  pn_prepared base;
  pn_routine routine;
} prepared_routine;

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const pn_routine *routine = &((prepared_routine *)prepared)->routine;
  switch (routine->kind) {
  case PN_ROUTINE_GEMM: return pn_host_gemm(routine, call);
  case PN_ROUTINE_CONVOLUTION: return pn_host_convolve(routine, call);
  default: return pn_host_solve(routine, call);
  }
}

static void destroy(pn_prepared *prepared) { pn_free(prepared); }

static pn_status prepare(pn_device *device, const pn_routine *routine, pn_prepared **out) {
  (void)device;
  if (routine->kind == PN_ROUTINE_FFT) return pn_host_prepare_fft(routine, out);
  bool is_own = routine->kind == PN_ROUTINE_CONVOLUTION ||
                (routine->kind == PN_ROUTINE_GEMM && !pn_is_complex((pn_dtype)routine->dtype));
  if (!is_own) PN_TRY(pn_open_openblas());
  prepared_routine *prepared = pn_malloc(sizeof *prepared);
  if (!prepared) return pn_out_of_memory();
  *prepared = (prepared_routine){{run, destroy, false}, *routine};
  *out = &prepared->base;
  return NULL;
}

static void close_libraries(pn_device *device) { (void)device; }

const pn_library_bindings pn_host_libraries = {prepare, close_libraries};

int pn_host_job_count(double cycles, int64_t count) {
  const double least_job_cycles = 10e3;
  const int most_jobs = 32; // OpenBLAS has buffers for only so many callers at once.
  int64_t worthwhile = (int64_t)fmin(cycles / least_job_cycles, most_jobs);
  return worthwhile < 2 ? 1 : (int)pn_clamp(worthwhile, 1, pn_min(count, pn_team_size()));
}

// These have no branches, so that loops over them are vectorised.

static uint32_t bits_of(float x) {
  return (union {
           float real;
           uint32_t bits;
         }){.real = x}
      .bits;
}
static float real_of(uint32_t x) {
  return (union {
           float real;
           uint32_t bits;
         }){.bits = x}
      .real;
}

static float from_f16(uint32_t half) {
  uint32_t size = (half & 0x7fff) << 13, special = size >= 0x7c00 << 13 ? 0x7f800000 : 0;
  return real_of(bits_of(real_of(size) * 0x1p112f) | special | (half & 0x8000) << 16);
}

// bits >> count, to nearest, ties to even.
static uint32_t shift_rounding(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// The last place of one half is the smallest subnormal, so for those a sum does the rounding.
static uint32_t to_f16(float x) {
  uint32_t normal = shift_rounding(bits_of(fabsf(x)) - ((127 - 15) << 23), 13);
  uint32_t subnormal = bits_of(fabsf(x) + 0.5f) - bits_of(0.5f);
  return (fabsf(x) < 0x1p-14f ? subnormal
          : normal < 0x7c00   ? normal
                              : 0x7c00) |
         (bits_of(x) >> 16 & 0x8000);
}

void pn_widen(float *restrict to, const void *from, pn_dtype dtype, int64_t count) {
  const uint16_t *halves = from;
  if (dtype == PN_F32) {
    memcpy(to, from, (size_t)count * sizeof *to);
  } else if (dtype == PN_BF16) {
    for (int64_t i = 0; i < count; i++) to[i] = real_of((uint32_t)halves[i] << 16);
  } else {
    for (int64_t i = 0; i < count; i++) to[i] = from_f16(halves[i]);
  }
}

void pn_narrow(void *to, const float *restrict from, pn_dtype dtype, int64_t count) {
  const uint32_t nan = 0x7fff;
  int16_t *halves = to;
  if (dtype == PN_F32) {
    memcpy(to, from, (size_t)count * sizeof *from);
  } else if (dtype == PN_BF16) {
    for (int64_t i = 0; i < count; i++)
      halves[i] = (int16_t)shift_rounding(isnan(from[i]) ? nan << 16 : bits_of(from[i]), 16);
  } else {
    for (int64_t i = 0; i < count; i++)
      halves[i] = (int16_t)(to_f16(from[i]) | (isnan(from[i]) ? nan : 0));
  }
}
