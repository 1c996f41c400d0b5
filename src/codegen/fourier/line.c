// Stockham's algorithm: passes of small transforms in registers, between which the threads trade
// points through shared memory.
#include "codegen/fourier/line.h"

#include <math.h>

#include "base/numbers.h"
#include "kernel/math/formula.h"

enum { BANK_BYTES = 128, MOST_DOUBLE_BUFFERED_BYTES = 64 };

static int line_threads(const pn_line *line) { return line->chain->length / line->chain->points; }
static int64_t bank_points(const pn_chain *chain) {
  return BANK_BYTES / pn_dtype_bytes(chain->dtype);
}

pn_line pn_begin_lines(pn_emitter *emitter, const pn_chain *chain) {
  pn_line line = {emitter, .chain = chain};
  int64_t minor = chain->interleaved ? chain->block_lines : line_threads(&line);
  const pn_index *thread = pn_register_index(emitter, pn_k_thread(emitter->k),
                                             (int64_t)chain->block_lines * line_threads(&line));
  *(chain->interleaved ? &line.line : &line.thread) = pn_index_mod(emitter->space, thread, minor);
  *(chain->interleaved ? &line.thread : &line.line) = pn_index_div(emitter->space, thread, minor);
  // A second buffer saves a barrier in each exchange, but must not keep other blocks out.
  line.buffer_count =
      chain->points * pn_dtype_bytes(chain->dtype) <= MOST_DOUBLE_BUFFERED_BYTES ? 2 : 1;
  int64_t points = (int64_t)chain->block_lines * chain->length;
  for (int i = 0; i < line.buffer_count; i++) {
    line.buffers[i] =
        pn_shared_array(emitter, (points + points / 4) * pn_dtype_bytes(chain->dtype));
  }
  return line;
}

const pn_index *pn_line_point(const pn_line *line, int nth) {
  return pn_index_affine(line->emitter->space, line->thread, 1, (int64_t)nth * line_threads(line));
}

// Arithmetic

typedef struct {
  double re, im;
} root;

// exp(-2 pi i turns / whole), exact on the axes.
static root root_of_unity(int64_t turns, int64_t whole) {
  int64_t quarters = 4 * (turns % whole);
  int64_t within = quarters % whole, nearest = pn_min(within, whole - within);
  double angle = acos(0) * (double)nearest / (double)whole; // At most an eighth of a turn.
  root w = within == nearest ? (root){cos(angle), -sin(angle)} : (root){sin(angle), -cos(angle)};
  for (int64_t i = 0; i < quarters / whole; i++) w = (root){w.im, -w.re};
  return w;
}

static pn_complex times(pn_kernel_builder *k, pn_complex z, pn_complex w) {
  return (pn_complex){FMA(z.re, w.re, NEG(MUL(z.im, w.im))), FMA(z.re, w.im, MUL(z.im, w.re))};
}

static pn_complex times_root(pn_kernel_builder *k, pn_complex z, root w) {
  if (w.im == 0) return w.re > 0 ? z : pn_complex_negate(k, z);
  if (w.re == 0) return w.im > 0 ? (pn_complex){NEG(z.im), z.re} : (pn_complex){z.im, NEG(z.re)};
  return times(k, z, (pn_complex){LIKE(z.re, w.re), LIKE(z.re, w.im)});
}

static pn_complex plus_scaled(pn_kernel_builder *k, pn_complex sum, pn_complex z, double factor) {
  if (!sum.re) return (pn_complex){MUL(z.re, factor), MUL(z.im, factor)};
  return (pn_complex){FMA(z.re, factor, sum.re), FMA(z.im, factor, sum.im)};
}

// Opposite outputs share their terms, as do opposite inputs.
static void transform_prime(pn_kernel_builder *k, pn_complex *x, int count) {
  pn_complex y[PN_MOST_LINE_POINTS] = {x[0]};
  if (count == 2) {
    y[0] = pn_complex_add(k, x[0], x[1]);
    y[1] = pn_complex_subtract(k, x[0], x[1]);
  }
  for (int i = 1; 2 * i < count; i++) {
    pn_complex even = x[0], odd = {0};
    for (int j = 1; 2 * j < count; j++) {
      root w = root_of_unity((int64_t)i * j, count);
      even = plus_scaled(k, even, pn_complex_add(k, x[j], x[count - j]), w.re);
      odd = plus_scaled(k, odd, pn_complex_subtract(k, x[j], x[count - j]), w.im);
    }
    odd = times_root(k, odd, (root){0, 1});
    y[0] = pn_complex_add(k, y[0], pn_complex_add(k, x[i], x[count - i]));
    y[i] = pn_complex_add(k, even, odd);
    y[count - i] = pn_complex_subtract(k, even, odd);
  }
  for (int i = 0; i < count; i++) x[i] = y[i];
}

// Cooley and Tukey's recursion, within one thread.
static void transform_registers(pn_kernel_builder *k, pn_complex *x, int count) {
  int radix = count > 4 && count % 4 == 0 ? 4 : 2;
  while (count % radix) radix++;
  if (radix == count) {
    transform_prime(k, x, count);
    return;
  }
  int rest = count / radix;
  pn_complex parts[PN_MOST_LINE_POINTS], column[PN_MOST_LINE_POINTS];
  for (int i = 0; i < count; i++) parts[i % radix * rest + i / radix] = x[i];
  for (int first = 0; first < count; first += rest) transform_registers(k, &parts[first], rest);
  for (int j = 0; j < rest; j++) {
    for (int i = 0; i < radix; i++)
      column[i] = times_root(k, parts[i * rest + j], root_of_unity((int64_t)i * j, count));
    transform_registers(k, column, radix);
    for (int i = 0; i < radix; i++) x[i * rest + j] = column[i];
  }
}

// Memory

// A table whose entry n is the root of n * turns / whole.
static pn_kernel_array table_of_roots(const pn_line *line, int count, int turns, int whole) {
  pn_emitter *emitter = line->emitter;
  bool wide = line->chain->dtype == PN_C128;
  root *doubles = PN_NEW_ARRAY(emitter->arena, root, count);
  float *floats = PN_NEW_ARRAY(emitter->arena, float, 2 * (size_t)count), *next = floats;
  for (int n = 0; n < count; n++) {
    doubles[n] = root_of_unity((int64_t)n * turns, whole);
    *next++ = (float)doubles[n].re;
    *next++ = (float)doubles[n].im;
  }
  size_t bytes = (size_t)count * pn_dtype_bytes(line->chain->dtype);
  return pn_k_table(emitter->k, (pn_bytes){wide ? (void *)doubles : floats, bytes});
}

static pn_complex load(const pn_line *line, pn_kernel_array array, const pn_index *index) {
  pn_dtype dtype = line->chain->dtype;
  pn_element x;
  pn_element_load(line->emitter->k, pn_element_address(line->emitter, array, dtype, index), dtype,
                  1, &x);
  return (pn_complex){x.re, x.im};
}

// Threads write runs of `run` points, `period` apart. A gap after each period spreads short runs
// over the banks.
typedef struct {
  int64_t run, period;
} layout;

static const pn_index *shared_index(const pn_line *line, layout how, const pn_index *point) {
  const pn_chain *chain = line->chain;
  pn_index_space *space = line->emitter->space;
  int64_t width = chain->interleaved ? chain->block_lines : 1, run = how.run * width;
  const pn_index *flat = chain->interleaved
                             ? pn_index_scale_add(space, point, width, line->line)
                             : pn_index_scale_add(space, line->line, chain->length, point);
  int64_t period = pn_max(how.period * width, bank_points(chain));
  if (run >= bank_points(chain) || period < 4 * run || period % 2) return flat;
  return pn_index_scale_add(space, pn_index_div(space, flat, period), run, flat);
}

// Puts each of the thread's points at its place in the line, and returns where they are.
static pn_kernel_array publish(pn_line *line, layout how, const pn_complex *points,
                               const pn_index *const *places) {
  pn_emitter *emitter = line->emitter;
  pn_dtype dtype = line->chain->dtype;
  if (line->buffer_count == 1 && line->exchanges) pn_k_barrier(emitter->k);
  pn_kernel_array buffer = line->buffers[line->exchanges++ % line->buffer_count];
  for (int i = 0; i < line->chain->points; i++) {
    pn_element point = {dtype, points[i].re, points[i].im};
    pn_store_array(emitter, buffer, shared_index(line, how, places[i]), 1, &point, 0);
  }
  pn_k_barrier(emitter->k);
  return buffer;
}

// Transforms

// Each pass joins `radix` transforms of length `done`. Its twiddle factors are loaded before the
// exchange that precedes it, which hides the wait for them.
static void transform_complex(pn_line *line, pn_complex *x) {
  pn_kernel_builder *k = line->emitter->k;
  pn_index_space *space = line->emitter->space;
  int count = line->chain->points, length = line->chain->length;
  const pn_index *places[PN_MOST_LINE_POINTS] = {0};
  layout how = {0};
  for (int done = 1, radix; done < length; done *= radix) {
    radix = (int)pn_gcd(count, length / done);
    int groups = count / radix;
    pn_complex twiddles[PN_MOST_LINE_POINTS], group[PN_MOST_LINE_POINTS];
    if (done > 1) {
      for (int i = groups; i < count; i++) {
        twiddles[i] = load(line, table_of_roots(line, done, i / groups, done * radix),
                           pn_index_mod(space, pn_line_point(line, i % groups), done));
      }
      pn_kernel_array buffer = publish(line, how, x, places);
      for (int i = 0; i < count; i++) {
        x[i] = load(line, buffer, shared_index(line, how, pn_line_point(line, i)));
        if (i >= groups) x[i] = times(k, x[i], twiddles[i]);
      }
    }
    how = (layout){done, (int64_t)done * radix};
    for (int g = 0; g < groups; g++) {
      const pn_index *number = pn_line_point(line, g);
      const pn_index *first = pn_index_scale_add(space, pn_index_div(space, number, done),
                                                 how.period, pn_index_mod(space, number, done));
      for (int i = 0; i < radix; i++) group[i] = x[g + i * groups];
      transform_registers(k, group, radix);
      for (int i = 0; i < radix; i++) {
        x[g + i * groups] = group[i];
        places[g + i * groups] = pn_index_affine(space, first, 1, (int64_t)i * done);
      }
    }
  }
}

// Between the spectrum of a real signal and that of its samples taken in pairs. Each point is made
// from itself and its mirror image, which for point 0 is `last`. The result is doubled.
static void untangle(pn_line *line, pn_complex *x, pn_complex last, bool inverse) {
  pn_kernel_builder *k = line->emitter->k;
  pn_index_space *space = line->emitter->space;
  int count = line->chain->points, length = line->chain->length;
  pn_kernel_array roots = table_of_roots(line, length, 1, 2 * length);
  const pn_index *places[PN_MOST_LINE_POINTS];
  pn_complex twiddles[PN_MOST_LINE_POINTS];
  for (int i = 0; i < count; i++) {
    places[i] = pn_line_point(line, i);
    twiddles[i] = load(line, roots, places[i]);
  }
  pn_reg leads = pn_is_first(line->emitter, line->thread);
  pn_complex sent[PN_MOST_LINE_POINTS] = {
      {SELECT(leads, last.re, x[0].re), SELECT(leads, last.im, x[0].im)}};
  for (int i = 1; i < count; i++) sent[i] = x[i];
  layout dense = {length, length};
  pn_kernel_array buffer = publish(line, dense, sent, places);
  for (int i = 0; i < count; i++) {
    const pn_index *opposite =
        pn_index_mod(space, pn_index_affine(space, places[i], -1, length), length);
    pn_complex mirror = load(line, buffer, shared_index(line, dense, opposite)), w = twiddles[i];
    pn_complex even = {ADD(x[i].re, mirror.re), SUB(x[i].im, mirror.im)};
    pn_complex odd = {SUB(x[i].re, mirror.re), ADD(x[i].im, mirror.im)};
    w = (pn_complex){w.im, inverse ? w.re : NEG(w.re)};
    x[i] = (pn_complex){FMA(odd.re, w.re, FMA(NEG(odd.im), w.im, even.re)),
                        FMA(odd.re, w.im, FMA(odd.im, w.re, even.im))};
  }
}

static void scale(const pn_line *line, pn_complex *x, double factor) {
  for (int i = 0; i < line->chain->points; i++)
    x[i] = plus_scaled(line->emitter->k, (pn_complex){0}, x[i], factor);
}

// Exchanging the two parts on both sides turns a transform into its inverse.
static void exchange_parts(const pn_line *line, pn_complex *x) {
  for (int i = 0; i < line->chain->points; i++) x[i] = (pn_complex){x[i].im, x[i].re};
}

void pn_transform_line(pn_line *line, pn_fft_kind kind, pn_complex *points) {
  pn_kernel_builder *k = line->emitter->k;
  pn_complex *last = &points[line->chain->points];
  pn_reg zero = LIKE(points[0].re, 0);
  bool inverse = kind == PN_IFFT || kind == PN_IRFFT;
  if (kind == PN_IRFFT) { // The imaginary parts at the two ends add nothing to a real signal.
    pn_reg leads = pn_is_first(line->emitter, line->thread);
    points[0].im = SELECT(leads, zero, points[0].im);
    untangle(line, points, (pn_complex){last->re, zero}, true);
  }
  if (inverse) exchange_parts(line, points);
  transform_complex(line, points);
  if (inverse) {
    exchange_parts(line, points);
    scale(line, points, (kind == PN_IRFFT ? 0.5 : 1) / line->chain->length);
  }
  if (kind == PN_RFFT) {
    *last = (pn_complex){SUB(points[0].re, points[0].im), zero};
    untangle(line, points, points[0], false);
    scale(line, points, 0.5);
  }
}
