// Times the host's matrix products beside OpenBLAS's sgemm, for which 16-bit floats are widened
// before and narrowed after. The argument is OpenBLAS's folder. Times are the process's CPU time,
// so run it on one core.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/dylib.h"
#include "device/host/halves.h"
#include "device/host/libraries.h"
#include "device/host/openblas.h"

enum { SAMPLES = 9 };
static const double FLOPS_PER_SAMPLE = 5e8;

typedef struct {
  int batch, m, k, n;
} shape;

static const shape shapes[] = {{1, 32, 32, 32},     {1, 256, 256, 256},  {1, 1024, 1024, 1024},
                               {1, 16, 1024, 1024}, {1, 16, 4096, 4096}, {1, 64, 16384, 64},
                               {1024, 16, 16, 16},  {64, 128, 64, 128}};

enum { A, B, C, MATRICES };

typedef struct {
  shape size;
  pn_dtype dtype;
  int64_t counts[MATRICES]; // Of one problem of the batch.
  void *arrays[MATRICES];
  float *wide[MATRICES]; // Room for one problem.
} product;

static void check(pn_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", pn_status_message(status));
  exit(1);
}

static void by_pinion(const product *p) {
  shape s = p->size;
  pn_routine routine = {
      .kind = PN_ROUTINE_GEMM,
      .dtype = p->dtype,
      .gemm = {s.batch, s.m, s.n, s.k, .a = {p->counts[A], s.k, 1}, .b = {p->counts[B], s.n, 1},
               .c = {p->counts[C], s.n, 1}, .result_dtype = p->dtype}};
  pn_pointer at[] = {(pn_pointer)p->arrays[A], (pn_pointer)p->arrays[B], (pn_pointer)p->arrays[C]};
  check(pn_host_gemm(&routine, &(pn_routine_call){NULL, &at[A], &at[C], 2, 1, 0}));
}

static void by_openblas(const product *p) {
  shape s = p->size;
  bool halves = pn_is_half(p->dtype);
  for (int problem = 0; problem < s.batch; problem++) {
    void *given[MATRICES], *x[MATRICES];
    for (int i = 0; i < MATRICES; i++) {
      given[i] = (char *)p->arrays[i] + problem * p->counts[i] * pn_dtype_bytes(p->dtype);
      x[i] = halves ? p->wide[i] : given[i];
      if (halves && i != C) pn_widen(x[i], given[i], p->dtype, p->counts[i]);
    }
    pn_lapack.gemm[0]("N", "N", &s.n, &s.m, &s.k, &(float){1}, x[B], &s.n, x[A], &s.k, &(float){0},
                      x[C], &s.n, 1, 1);
    if (halves) pn_narrow(given[C], x[C], p->dtype, p->counts[C]);
  }
}

static double gigaflops(const product *p, void (*multiply)(const product *)) {
  double flops = 2.0 * p->size.batch * p->size.m * p->size.k * p->size.n;
  int calls = (int)ceil(FLOPS_PER_SAMPLE / flops);
  clock_t start = clock();
  for (int i = 0; i < calls; i++) multiply(p);
  return 1e-9 * calls * flops * CLOCKS_PER_SEC / (double)(clock() - start);
}

static void compare(pn_arena *arena, void *context) {
  product *p = context;
  for (int i = 0; i < MATRICES; i++) {
    int64_t count = p->size.batch * p->counts[i];
    p->arrays[i] = pn_arena_alloc(arena, count, pn_dtype_bytes(p->dtype));
    p->wide[i] = PN_NEW_ARRAY(arena, float, count);
    for (int64_t j = 0; j < count; j++) p->wide[i][j] = (float)(j % 7 - 3) / 4;
    pn_narrow(p->arrays[i], p->wide[i], p->dtype, count);
  }
  double ours = 0, theirs = 0;
  for (int i = 0; i < SAMPLES; i++) {
    ours = fmax(ours, gigaflops(p, by_pinion));
    theirs = fmax(theirs, gigaflops(p, by_openblas));
  }
  printf(" %.0f, %.2fx |", ours, ours / theirs);
}

int main(int argc, char **argv) {
  static const pn_dtype dtypes[] = {PN_F32, PN_BF16, PN_F16};
  if (argc > 1) check(pn_dylib_add_folder(argv[1]));
  check(pn_open_openblas());
  printf("| Product | f32 | bf16 | f16 |\n|---|---|---|---|\n");
  for (const shape *s = shapes; s < shapes + PN_COUNT_OF(shapes); s++) {
    printf("| %d of %dx%d by %dx%d |", s->batch, s->m, s->k, s->k, s->n);
    for (int i = 0; i < PN_COUNT_OF(dtypes); i++) {
      product p = {*s, dtypes[i], .counts = {s->m * s->k, s->k * s->n, s->m * s->n}};
      check(pn_in_new_arena(compare, &p));
    }
    printf("\n");
  }
}
