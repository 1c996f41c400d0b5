// FFTs. On a GPU, lines that fit in a block are transformed a dimension at a time by generated
// kernels. Others are a routine, with the scaling and the symmetry that libraries leave to callers,
// or where there is no library are put together from shorter ones.
#include <math.h>

#include "passes/linalg/lowerings.h"

static pn_value *scaled(pn_builder *builder, pn_value *x, double factor) {
  pn_type type = {pn_real_dtype(x->type.dtype), x->type.dims};
  return pn_with_real(builder, PN_OP_MULTIPLY, x, pn_full(builder, type, factor));
}

// Moves each frequency along `dimension` to its negative.
static pn_value *mirrored(pn_builder *builder, pn_value *x, int dimension) {
  int64_t size = pn_dim(x, dimension);
  if (size == 1) return x;
  pn_value *zero = pn_slice_along(builder, x, dimension, 0, 1);
  pn_value *others = pn_slice_along(builder, x, dimension, 1, size - 1);
  return pn_concatenate(builder, PN_VALUES(zero, pn_reverse(builder, others, PN_INTS(dimension))),
                        dimension);
}

// Replaces the entries whose last frequency is its own negative by their Hermitian part. The rest
// of them adds nothing to a real signal, but cuFFT's result is undefined unless it is zero.
static pn_value *made_hermitian(pn_builder *builder, pn_value *x, int rank, int64_t frequency) {
  int last = pn_rank(x) - 1;
  pn_value *half = scaled(builder, pn_slice_along(builder, x, last, frequency, 1), 0.5);
  pn_value *mirror = pn_conjugate(builder, half);
  for (int d = last - rank + 1; d < last; d++) mirror = mirrored(builder, mirror, d);
  pn_value *positions = pn_positions(builder, x, 1);
  pn_value *replaced =
      pn_compare(builder, PN_EQ, positions, pn_full_like(builder, positions, (double)frequency));
  return pn_select(builder, replaced,
                   pn_spread_like(builder, pn_binary(builder, PN_OP_ADD, half, mirror), x), x);
}

// What cuFFT needs in all but rare cases, for which its binding finds more.
static int64_t cufft_workspace(pn_ints lengths, int64_t spectrum_bytes) {
  bool smooth = true;
  PN_EACH (length, lengths) {
    int64_t rest = *length;
    for (int factor = 2; factor <= 7; factor++) {
      while (rest % factor == 0) rest /= factor;
    }
    smooth &= rest == 1;
  }
  return (smooth ? 2 : 16) * spectrum_bytes + (64 << 10);
}

static pn_value *by_library(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_ints lengths = spec->attributes.fft.lengths;
  int64_t kind = spec->attributes.fft.kind, last_length = lengths.at[lengths.count - 1];
  pn_routine *routine = pn_new_routine(builder, PN_ROUTINE_FFT, x->type.dtype);
  pn_fft_problem *fft = &routine->fft;
  fft->batch = pn_ints_product(pn_batch_dims(x, lengths.count));
  fft->inverse = kind == PN_IFFT || kind == PN_IRFFT;
  fft->real = kind == PN_RFFT || kind == PN_IRFFT;
  PN_EACH (length, lengths) fft->lengths[fft->rank++] = *length;
  double scale = 1 / (double)pn_ints_product(lengths);
  bool on_gpu = pn_has_gpu_libraries(pn_target_of(builder));
  if (on_gpu) {
    routine->workspace_bytes =
        cufft_workspace(lengths, pn_byte_size(fft->inverse ? x->type : spec->types[0]));
  }
  if (kind != PN_IRFFT) {
    pn_value *y = pn_call_routine(builder, routine, PN_VALUES(x), spec->types, 1).at[0];
    return fft->inverse ? scaled(builder, y, scale) : y;
  }
  if (on_gpu) x = made_hermitian(builder, x, lengths.count, 0);
  if (on_gpu && last_length % 2 == 0)
    x = made_hermitian(builder, x, lengths.count, last_length / 2);
  routine->in_place = 1;
  const pn_type types[] = {x->type, spec->types[0]};
  return pn_call_routine(builder, routine, PN_VALUES(scaled(builder, x, scale)), types, 2).at[1];
}

enum { MOST_THREADS = 512, BEST_ROW_THREADS = 256 };

// How many points of a line each thread should hold, or 0 if the line does not suit a block.
static int64_t points_per_thread(const pn_target *target, int64_t length, bool strided,
                                 pn_dtype dtype, int64_t most_threads) {
  const int64_t most_bytes = 160;
  int64_t element_bytes = pn_dtype_bytes(pn_complex_dtype(dtype));
  int64_t sector_points = pn_max(target->sector_bytes / element_bytes, 1);
  if (target->block_threads < MOST_THREADS) return 0;
  for (int64_t points = 8; points <= length && points * element_bytes <= most_bytes; points++) {
    int64_t rest = length, threads = length / points, lines = strided ? sector_points : 1;
    while (pn_gcd(rest, points) > 1) rest /= pn_gcd(rest, points);
    if (length % points || rest > 1 || threads * lines > most_threads) continue;
    // Neighbouring threads must fill a sector between them.
    bool fits = 3 * lines * length * element_bytes <= target->block_shared_bytes;
    return fits && (strided || threads >= sector_points) ? points : 0;
  }
  return 0;
}

// The real dimension is the last, which comes first going forwards and last going back.
static pn_value *by_lines(pn_builder *builder, const pn_node_spec *spec) {
  const pn_target *target = pn_target_of(builder);
  pn_value *x = spec->operands.at[0];
  pn_ints lengths = spec->attributes.fft.lengths;
  int64_t kind = spec->attributes.fft.kind;
  bool inverse = kind == PN_IFFT || kind == PN_IRFFT;
  int64_t complex_kind = inverse ? PN_IFFT : PN_FFT;
  for (int i = 0; i < lengths.count; i++) {
    int back = inverse ? lengths.count - i : i + 1;
    bool real = back == 1 && (kind == PN_RFFT || kind == PN_IRFFT);
    int64_t samples = lengths.at[lengths.count - back], length = real ? samples / 2 : samples;
    // A row is quicker with fewer threads, where they can hold it.
    int64_t points =
        back == 1 ? points_per_thread(target, length, false, x->type.dtype, BEST_ROW_THREADS) : 0;
    if (!points) points = points_per_thread(target, length, back > 1, x->type.dtype, MOST_THREADS);
    if (!points || (real && samples % 2)) return NULL;
    pn_attributes how = {.dft = {real ? kind : complex_kind, pn_rank(x) - back, length, points}};
    x = pn_build_one(builder, PN_OP_DFT, PN_VALUES(x), real ? spec->types[0] : x->type, how);
  }
  return x;
}

// exp(-2 pi i a b / period), for the positions a and b along two dimensions of an array of `type`.
static pn_value *roots(pn_builder *builder, pn_type type, int first, int second, int64_t period) {
  pn_type whole = {period < 1 << 15 ? PN_S32 : PN_S64, type.dims};
  pn_value *turns = pn_binary(builder, PN_OP_MULTIPLY, pn_iota(builder, whole, first),
                              pn_iota(builder, whole, second));
  // The angle is the most exact if it is at most half a turn either way.
  turns = pn_with_integer(builder, PN_OP_ADD, turns, period / 2);
  turns = pn_with_integer(builder, PN_OP_REMAINDER, turns, period);
  turns = pn_with_integer(builder, PN_OP_SUBTRACT, turns, period / 2);
  pn_value *angle = scaled(builder, pn_convert(builder, turns, pn_real_dtype(type.dtype)),
                           -2 * M_PI / (double)period);
  return pn_binary(builder, PN_OP_COMPLEX, pn_unary(builder, PN_OP_COS, angle),
                   pn_unary(builder, PN_OP_SIN, angle));
}

static pn_value *times(pn_builder *builder, pn_value *x, pn_value *factors, pn_ints dimensions) {
  return pn_binary(builder, PN_OP_MULTIPLY, x,
                   pn_broadcast(builder, factors, x->type.dims, dimensions));
}

static pn_value *forward(pn_builder *builder, pn_value *x, int dimension);

static pn_value *backward(pn_builder *builder, pn_value *x, int dimension) {
  pn_value *y = forward(builder, pn_conjugate(builder, x), dimension);
  return scaled(builder, pn_conjugate(builder, y), 1 / (double)pn_dim(x, dimension));
}

// The three that follow transform x[before, line, after]. This is the definition.
static pn_value *by_matrix(pn_builder *builder, pn_value *x) {
  int64_t n = pn_dim(x, 1);
  pn_value *matrix = roots(builder, (pn_type){x->type.dtype, PN_INTS(n, n)}, 0, 1, n);
  pn_dot how = {.lhs_contracting = PN_INTS(1),
                .rhs_contracting = PN_INTS(0),
                .precision = PN_PRECISION_HIGHEST};
  return pn_transpose_matrices(builder, pn_dot_general(builder, x, matrix, &how, x->type.dtype));
}

// Cooley and Tukey's: a line is a matrix, whose columns are transformed and then its rows.
static pn_value *by_factors(pn_builder *builder, pn_value *x, int64_t rows) {
  int64_t n = pn_dim(x, 1);
  pn_value *y = pn_reshape(builder, x, PN_INTS(pn_dim(x, 0), rows, n / rows, pn_dim(x, 2)));
  pn_value *twiddles = roots(builder, (pn_type){x->type.dtype, PN_INTS(rows, n / rows)}, 0, 1, n);
  y = times(builder, forward(builder, y, 1), twiddles, PN_INTS(1, 2));
  return pn_transpose(builder, forward(builder, y, 2), PN_INTS(0, 2, 1, 3));
}

// Bluestein's: a transform is a convolution with a chirp, which may be padded to any length.
static pn_value *by_chirp(pn_builder *builder, pn_value *x) {
  int64_t n = pn_dim(x, 1), padded = pn_ceil_power_of_two(2 * n - 1);
  pn_value *chirp = roots(builder, (pn_type){x->type.dtype, PN_INTS(n)}, 0, 0, 2 * n);
  pn_value *ahead = pn_conjugate(builder, chirp);
  pn_value *behind = pn_reverse(builder, pn_slice_along(builder, ahead, 0, 1, n - 1), PN_INTS(0));
  pn_value *gap = pn_full(builder, (pn_type){x->type.dtype, PN_INTS(padded - 2 * n + 1)}, 0);
  pn_value *filter = pn_concatenate(builder, PN_VALUES(ahead, gap, behind), 0);
  x = pn_pad_along(builder, times(builder, x, chirp, PN_INTS(1)), 1, 0, padded - n, NULL);
  x = times(builder, forward(builder, x, 1), forward(builder, filter, 0), PN_INTS(1));
  x = pn_slice_along(builder, backward(builder, x, 1), 1, 0, n);
  return times(builder, x, chirp, PN_INTS(1));
}

static pn_value *forward(pn_builder *builder, pn_value *x, int dimension) {
  enum { LONGEST_BY_MATRIX = 32, LONGEST_PRIME_BY_MATRIX = 256 };
  pn_ints dims = x->type.dims;
  int64_t n = dims.at[dimension], before = pn_ints_product(pn_ints_part(dims, 0, dimension));
  int64_t after = pn_element_count(x->type) / n / before, factor = (int64_t)sqrt((double)n);
  if (n == 1) return x;
  while (n % factor) factor--;
  x = pn_reshape(builder, x, PN_INTS(before, n, after));
  int64_t points =
      points_per_thread(pn_target_of(builder), n, after > 1, x->type.dtype, MOST_THREADS);
  if (points) {
    x = pn_build_one(builder, PN_OP_DFT, PN_VALUES(x), x->type,
                     (pn_attributes){.dft = {PN_FFT, 1, n, points}});
  } else if (n <= (factor > 1 ? LONGEST_BY_MATRIX : LONGEST_PRIME_BY_MATRIX)) {
    x = by_matrix(builder, x);
  } else {
    x = factor > 1 ? by_factors(builder, x, factor) : by_chirp(builder, x);
  }
  return pn_reshape(builder, x, dims);
}

// A real signal's whole spectrum along the last dimension, from its first half.
static pn_value *with_negative_frequencies(pn_builder *builder, pn_value *x, int64_t length) {
  int last = pn_rank(x) - 1;
  if (length <= 2) return x;
  pn_value *mirror = pn_slice_along(builder, x, last, 1, length - pn_dim(x, last));
  mirror = pn_conjugate(builder, pn_reverse(builder, mirror, PN_INTS(last)));
  return pn_concatenate(builder, PN_VALUES(x, mirror), last);
}

static pn_value *by_parts(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_type result = spec->types[0];
  int64_t kind = spec->attributes.fft.kind;
  int last = pn_rank(x) - 1, first = last + 1 - spec->attributes.fft.lengths.count;
  if (kind == PN_FFT || kind == PN_RFFT) {
    x = forward(builder, pn_convert(builder, x, result.dtype), last);
    x = pn_slice_along(builder, x, last, 0, result.dims.at[last]);
    for (int d = first; d < last; d++) x = forward(builder, x, d);
    return x;
  }
  for (int d = first; d < last; d++) x = backward(builder, x, d);
  if (kind == PN_IFFT) return backward(builder, x, last);
  x = with_negative_frequencies(builder, x, result.dims.at[last]);
  return pn_unary(builder, PN_OP_REAL, backward(builder, x, last));
}

pn_value *pn_lower_fft(pn_builder *builder, const pn_node_spec *spec) {
  const pn_target *target = pn_target_of(builder);
  pn_value *generated = pn_is_gpu(target) ? by_lines(builder, spec) : NULL;
  return generated ? generated : (pn_is_opencl(target) ? by_parts : by_library)(builder, spec);
}
