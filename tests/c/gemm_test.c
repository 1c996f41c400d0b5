// GEMM routines against sums in double precision, on the GPU if there is one.
#include <complex.h>
#include <math.h>

#include "base/numbers.h"
#include "device/device.h"
#include "fixtures.h"

typedef struct {
  pn_dtype dtype;
  pn_matrix_strides strides;
  int64_t bytes;
  char *data;
  pn_pointer on_device;
} matrix;

static pn_device *device;

// Small multiples of a quarter, whose sums of products are exact in f32 and in TF32 products.
static double next_number(void) {
  static uint64_t state;
  return (double)random_in(&state, -16, 15) / 4;
}

static double complex element(const matrix *x, int64_t batch, int64_t row, int64_t column) {
  int64_t at = batch * x->strides.batch + row * x->strides.row + column * x->strides.column;
  pn_dtype real = pn_real_dtype(x->dtype);
  uint64_t parts[2] = {0, 0};
  for (int i = 0; i <= pn_is_complex(x->dtype); i++) {
    memcpy(&parts[i], x->data + at * pn_dtype_bytes(x->dtype) + (int64_t)i * pn_dtype_bytes(real),
           (size_t)pn_dtype_bytes(real));
  }
  return pn_decode_float(real, parts[0]) + I * pn_decode_float(real, parts[1]);
}

// Lines are padded, and a `shared` matrix serves the whole batch.
static matrix make_matrix(pn_dtype dtype, int64_t batch, int64_t rows, int64_t columns,
                          bool transposed, bool shared) {
  int64_t line = (transposed ? rows : columns) + 3, size = line * (transposed ? columns : rows);
  matrix x = {dtype,
              {shared ? 0 : size, transposed ? 1 : line, transposed ? line : 1},
              .bytes = batch * size * pn_dtype_bytes(dtype)};
  x.data = malloc((size_t)x.bytes);
  int width = pn_dtype_bytes(pn_real_dtype(dtype));
  for (int64_t at = 0; at < x.bytes; at += width) {
    memcpy(x.data + at, &(uint64_t){pn_encode_float(pn_real_dtype(dtype), next_number())},
           (size_t)width);
  }
  CHECK_OK(device->backend->allocate(device, PN_MEMORY_DEVICE, x.bytes, &x.on_device));
  CHECK_OK(device->backend->upload(device, device->stream, x.on_device, x.data, x.bytes));
  return x;
}

static void check_product(const pn_gemm *gemm, const matrix *a, const matrix *b,
                          const matrix *addend, const matrix *c) {
  double tolerance =
      pn_dtype_bytes(c->dtype) == 2 ? ldexp(1, -pn_dtypes[c->dtype].mantissa_bits) : 0;
  for (int64_t at = 0; at < gemm->batch * gemm->m * gemm->n; at++) {
    int64_t batch = at / (gemm->m * gemm->n), i = at / gemm->n % gemm->m, j = at % gemm->n;
    double complex sum = gemm->has_addend ? element(addend, batch, i, j) : 0;
    for (int64_t k = 0; k < gemm->k; k++) sum += element(a, batch, i, k) * element(b, batch, k, j);
    CHECK(cabs(element(c, batch, i, j) - sum) <= tolerance * cabs(sum));
  }
}

enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, ADDEND = 4, IN_PLACE = 8, SHARE_B = 16 };

static void test_gemm(pn_dtype dtype, pn_dtype result, pn_gemm gemm, int options) {
  matrix a = make_matrix(dtype, gemm.batch, gemm.m, gemm.k, options & TRANSPOSE_A, false);
  matrix b =
      make_matrix(dtype, gemm.batch, gemm.k, gemm.n, options & TRANSPOSE_B, options & SHARE_B);
  matrix addend = make_matrix(result, gemm.batch, gemm.m, gemm.n, false, false);
  matrix c = make_matrix(result, gemm.batch, gemm.m, gemm.n, false, false);
  matrix workspace = make_matrix(PN_F64, 1, 64, 64, false, false);
  gemm.a = a.strides;
  gemm.b = b.strides;
  gemm.c = c.strides;
  gemm.result_dtype = result;
  gemm.has_addend = (options & ADDEND) != 0;
  gemm.alignment = PN_BUFFER_ALIGNMENT;
  pn_routine routine = {PN_ROUTINE_GEMM, dtype, workspace.bytes, .gemm = gemm};
  pn_pointer operands[] = {a.on_device, b.on_device, addend.on_device};
  pn_pointer target = options & IN_PLACE ? addend.on_device : c.on_device;
  pn_routine_call call = {device->stream,     operands, &target, (int)(2 + gemm.has_addend), 1,
                          workspace.on_device};

  pn_prepared *prepared;
  CHECK_OK(device->backend->libraries->prepare(device, &routine, &prepared));
  CHECK_OK(prepared->run(prepared, &call));
  CHECK_OK(device->backend->download(device, device->stream, c.data, target, c.bytes));
  prepared->destroy(prepared);
  check_product(&gemm, &a, &b, &addend, &c);
  const matrix all[] = {a, b, addend, c, workspace};
  for (int i = 0; i < PN_COUNT_OF(all); i++) {
    device->backend->free(device, PN_MEMORY_DEVICE, all[i].on_device, all[i].bytes);
    free(all[i].data);
  }
}

int main(int argc, char **argv) {
  const pn_backend *backend;
  CHECK_OK(pn_backend_named(argc > 1 ? argv[1] : NULL, &backend));
  int count;
  CHECK_OK(backend->count(&count));
  CHECK_OK(backend->open(0, &device));
  if (backend->enter) CHECK_OK(backend->enter(device));
  const pn_dtype types[][2] = {{PN_F32, PN_F32},   {PN_F64, PN_F64},   {PN_C64, PN_C64},
                               {PN_C128, PN_C128}, {PN_BF16, PN_BF16}, {PN_F16, PN_F16},
                               {PN_BF16, PN_F32},  {PN_F16, PN_F32}};
  const pn_gemm shapes[] = {{1, 13, 21, .k = 29},
                            {3, 5, 7, .k = 2, .precision = PN_PRECISION_HIGHEST},
                            {1, 1, 9, .k = 6},
                            {2, 6, 1, .k = 1}};
  const int options[] = {0, TRANSPOSE_A, TRANSPOSE_B | ADDEND | SHARE_B,
                         TRANSPOSE_A | TRANSPOSE_B | ADDEND | IN_PLACE};
  for (int t = 0; t < PN_COUNT_OF(types); t++) {
    for (int s = 0; s < PN_COUNT_OF(shapes); s++) {
      for (int o = 0; o < PN_COUNT_OF(options); o++)
        test_gemm(types[t][0], types[t][1], shapes[s], options[o]);
    }
  }
  test_gemm(PN_F32, PN_F32, (pn_gemm){70000, 2, 2, .k = 2}, ADDEND);
  for (int o = 1; o < PN_COUNT_OF(options); o++) { // Large enough to be shared among threads.
    test_gemm(PN_F32, PN_F32, (pn_gemm){1, 150, 100, .k = 130}, options[o]);
    test_gemm(PN_BF16, PN_F32, (pn_gemm){1, 100, 150, .k = 130}, options[o]);
  }
  // Several blocks each way, several stretches of the depth, and a band that has to be gathered.
  test_gemm(PN_F32, PN_F32, (pn_gemm){1, 590, 3, .k = 260}, TRANSPOSE_A | ADDEND);
  test_gemm(PN_F64, PN_F64, (pn_gemm){2, 8, 270, .k = 258}, TRANSPOSE_B);
  test_gemm(PN_F16, PN_F16, (pn_gemm){1, 3, 530, .k = 301}, ADDEND);
  backend->libraries->close(device);
  backend->close(device);
  return 0;
}
