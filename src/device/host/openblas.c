#include "device/host/openblas.h"

#include <pthread.h>

#include "base/dylib.h"
#include "base/numbers.h"

pn_lapack_table pn_lapack;

#define NAME(letter, name) PREFIX letter #name "_",
#define REAL(name, parameters) NAME("s", name) NAME("d", name)
#define COMPLEX(name, parameters) NAME("c", name) NAME("z", name)
#define ALL(name, complex_name, parameters) REAL(name, ) COMPLEX(complex_name, )
#define ROUTINES \
  PN_LAPACK_FOR_ALL_TYPES(ALL) PN_LAPACK_FOR_REAL_TYPES(REAL) PN_LAPACK_FOR_COMPLEX_TYPES(COMPLEX)
#define THREADS PREFIX "openblas_get_num_threads", PREFIX "openblas_set_num_threads"

#define PREFIX "scipy_"
static const char *const wheel_symbols[] = {ROUTINES THREADS};
#undef PREFIX
#define PREFIX ""
static const char *const system_symbols[] = {ROUTINES THREADS};
static const char *const standard_symbols[] = {ROUTINES};

#define OPENBLAS(symbols, file) \
  PN_DYLIB("OpenBLAS", "install it with `pip install scipy-openblas32`", &pn_lapack, symbols, file)

// In order of preference. All fill the same table, so only one is ever open.
static pn_dylib choices[] = {
    OPENBLAS(wheel_symbols, "libscipy_openblas.so"),
    OPENBLAS(system_symbols, "libopenblas.so.0"),
    OPENBLAS(standard_symbols, "liblapack.so.3"),
};

// The one that opens, or else the last.
static pn_dylib *choose(void) {
  for (int i = 0; i < PN_COUNT_OF(choices); i++) {
    if (choices[i].handle) return &choices[i];
  }
  int i = 0;
  while (i < PN_COUNT_OF(choices) - 1 && !pn_dylib_opens(&choices[i])) i++;
  return &choices[i];
}

pn_status pn_open_openblas(void) { return pn_dylib_open(choose()); }
void pn_describe_openblas(pn_text *out) { pn_dylib_describe(out, choose()); }

static pthread_mutex_t serial_lock = PTHREAD_MUTEX_INITIALIZER;
static int serial_callers, usual_threads;

static void count_serial_callers(int change) {
  if (!pn_lapack.set_thread_count) return;
  pthread_mutex_lock(&serial_lock);
  if (!serial_callers) usual_threads = pn_lapack.thread_count();
  serial_callers += change;
  pn_lapack.set_thread_count(serial_callers ? 1 : usual_threads);
  pthread_mutex_unlock(&serial_lock);
}

void pn_begin_serial_blas(void) { count_serial_callers(1); }
void pn_end_serial_blas(void) { count_serial_callers(-1); }
