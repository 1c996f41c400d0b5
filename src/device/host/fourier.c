// Lengths with small factors go by Stockham's self-sorting passes, one for each factor. Others go
// by Bluestein's identity jk = (j^2 + k^2 - (k - j)^2) / 2, which makes the transform a
// convolution with a chirp, done by transforms of a power of two.
#include "device/host/fourier.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/shuffle.h"

enum { LARGEST_RADIX = 31 };

typedef struct {
  int lanes;
  void (*transform)(const pn_fourier *, pn_fourier_form, const void *, const pn_fourier_lines *,
                    const pn_fourier_lines *, void *);
} transformer;

struct pn_fourier {
  const transformer *transformer;
  int64_t length;
  int64_t size; // Of the Stockham transform: the length, or that of the convolution.
  char *roots;
  char *chirp, *chirp_spectrum; // Only for a convolution.
  double memory[];
};

// The factor of n to take next, or 0 if it has no small one.
static int next_radix(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= LARGEST_RADIX; radix++) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

#define TEMPLATE "device/host/fourier_template.h"
#include "device/host/variants.h"

static int64_t complex_bytes(bool is_double) { return is_double ? 16 : 8; }

// Exact at the quarter turns.
static void put_root(void *roots, bool is_double, int64_t at, int64_t k, int64_t n, double scale) {
  double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
  double turns[] = {cos(angle), -sin(angle), -cos(angle), sin(angle)};
  for (int part = 0; part < 2; part++) {
    double x = scale * turns[(4 * k / n + part) % 4];
    if (is_double) {
      ((double *)roots)[2 * at + part] = x;
    } else {
      ((float *)roots)[2 * at + part] = (float)x;
    }
  }
}

void pn_fill_roots(void *roots, bool is_double, int64_t step, int64_t count, int64_t n) {
  for (int64_t k = 0; k < count; k++) put_root(roots, is_double, k, k * step % n, n, 1);
}

static pn_status prepare_chirp(pn_fourier *f, bool is_double) {
  char *room = pn_malloc((size_t)pn_fourier_room_bytes(f));
  if (!room) return pn_out_of_memory();
  char *spectrum = f->roots + f->size * complex_bytes(is_double),
       *chirp = spectrum + f->size * complex_bytes(is_double);
  for (int64_t k = 0, square = 0; k < f->length; k++) {
    put_root(chirp, is_double, k, square, 2 * f->length, 1);
    put_root(spectrum, is_double, k, square, 2 * f->length, 1 / (double)f->size);
    put_root(spectrum, is_double, (f->size - k) % f->size, square, 2 * f->length,
             1 / (double)f->size);
    square = (square + 2 * k + 1) % (2 * f->length);
  }
  pn_fourier plain = {f->transformer, f->size, f->size, .roots = f->roots};
  pn_fourier_lines to = {.step = 1, .stride = 1, .length = f->size, .period = f->size};
  for (int lane = 0; lane < PN_MOST_FOURIER_LANES; lane++) to.lines[lane] = spectrum;
  pn_fourier_lines from = to;
  from.conjugates = true;
  pn_fourier_transform(&plain, PN_FOURIER_PLAIN, NULL, &from, &to, room);
  f->chirp = chirp;
  f->chirp_spectrum = spectrum;
  pn_free(room);
  return NULL;
}

pn_status pn_fourier_create(int64_t length, bool is_double, pn_fourier **out) {
  int64_t rest = length;
  for (int radix; (radix = next_radix(rest));) rest /= radix;
  bool convolves = rest > 1;
  int64_t size = convolves ? pn_ceil_power_of_two(2 * length - 1) : length;
  int64_t count = size + (convolves ? size + length : 0);
  pn_fourier *f = pn_calloc(1, sizeof *f + (size_t)(count * complex_bytes(is_double)));
  if (!f) return pn_out_of_memory();
  *f = (pn_fourier){PN_VARIANT(transformer, is_double), length, size, .roots = (char *)f->memory};
  pn_fill_roots(f->roots, is_double, 1, size, size);
  *out = f;
  return convolves ? prepare_chirp(f, is_double) : NULL;
}

void pn_fourier_destroy(pn_fourier *fourier) { pn_free(fourier); }

int pn_fourier_lanes(bool is_double) { return PN_VARIANT(transformer, is_double)->lanes; }

// Two lines of vectors, each with one more for a spectrum from pairs, and room to align them.
int64_t pn_fourier_room_bytes(const pn_fourier *fourier) {
  return (2 * (fourier->size + 1) + 1) * PN_FOURIER_ALIGNMENT;
}

void pn_fourier_transform(const pn_fourier *fourier, pn_fourier_form form, const void *roots,
                          const pn_fourier_lines *from, const pn_fourier_lines *to, void *room) {
  char *aligned = (char *)room + -(uintptr_t)room % PN_FOURIER_ALIGNMENT;
  fourier->transformer->transform(fourier, form, roots, from, to, aligned);
}
