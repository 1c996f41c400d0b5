// Lowers rng_bit_generator to integer arithmetic that gives the same bits as XLA.
//
// Threefry-2x32-20 and Philox-4x32-10 are from Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3". The state is a key and a counter; each count yields one block of words.
#include "passes/rules.h"

typedef struct {
  pn_value *low, *high;
} halves;

static halves split_word(pn_builder *builder, pn_value *word) {
  pn_value *low = pn_convert(builder, word, PN_U32);
  word = pn_with_integer(builder, PN_OP_SHIFT_RIGHT_LOGICAL, word, 32);
  return (halves){low, pn_convert(builder, word, PN_U32)};
}

static pn_value *join_word(pn_builder *builder, halves word) {
  pn_values wide = pn_convert_all(builder, PN_VALUES(word.low, word.high), PN_U64);
  pn_value *high = pn_with_integer(builder, PN_OP_SHIFT_LEFT, wide.at[1], 32);
  return pn_binary(builder, PN_OP_OR, wide.at[0], high);
}

static pn_value *add(pn_builder *builder, pn_value *a, pn_value *b) {
  return pn_binary(builder, PN_OP_ADD, a, b);
}

static pn_value *mix(pn_builder *builder, pn_value *a, pn_value *b) {
  return pn_binary(builder, PN_OP_XOR, a, b);
}

static pn_value *rotate(pn_builder *builder, pn_value *x, int distance) {
  pn_value *left = pn_with_integer(builder, PN_OP_SHIFT_LEFT, x, distance);
  pn_value *right = pn_with_integer(builder, PN_OP_SHIFT_RIGHT_LOGICAL, x, 32 - distance);
  return pn_binary(builder, PN_OP_OR, left, right);
}

static halves threefry(pn_builder *builder, halves key, halves x) {
  static const int distances[] = {13, 15, 26, 6, 17, 29, 16, 24};
  pn_value *both = mix(builder, key.low, key.high);
  pn_value *schedule[] = {key.low, key.high, pn_with_integer(builder, PN_OP_XOR, both, 0x1BD11BDA)};
  for (int round = 0;; round++) {
    if (round % 4 == 0) {
      int step = round / 4;
      pn_value *tweaked = pn_with_integer(builder, PN_OP_ADD, schedule[(step + 1) % 3], step);
      x.low = add(builder, x.low, schedule[step % 3]);
      x.high = add(builder, x.high, tweaked);
    }
    if (round == 20) return x;
    x.low = add(builder, x.low, x.high);
    x.high = mix(builder, x.low, rotate(builder, x.high, distances[round % 8]));
  }
}

static halves multiply_wide(pn_builder *builder, pn_value *x, uint32_t factor) {
  x = pn_convert(builder, x, PN_U64);
  return split_word(builder, pn_with_integer(builder, PN_OP_MULTIPLY, x, factor));
}

static void philox(pn_builder *builder, halves key, halves x[2]) {
  for (int round = 0; round < 10; round++) {
    halves first = multiply_wide(builder, x[0].low, 0xD2511F53);
    halves second = multiply_wide(builder, x[1].low, 0xCD9E8D57);
    x[0] = (halves){mix(builder, mix(builder, second.high, x[0].high), key.low), second.low};
    x[1] = (halves){mix(builder, mix(builder, first.high, x[1].high), key.high), first.low};
    key.low = pn_with_integer(builder, PN_OP_ADD, key.low, 0x9E3779B9);
    key.high = pn_with_integer(builder, PN_OP_ADD, key.high, 0xBB67AE85);
  }
}

// Deals out the words of blocks shaped [outer, count, 1, inner] along the second dimension, and
// keeps the first `length`.
static pn_value *interleave(pn_builder *builder, pn_values words, int64_t length) {
  const int64_t *dims = words.at[0]->type.dims.at;
  pn_value *all = pn_concatenate(builder, words, 2);
  all = pn_reshape(builder, all, PN_INTS(dims[0], dims[1] * words.count, dims[3]));
  return pn_slice_along(builder, all, 1, 0, length);
}

static pn_value *counts_from(pn_builder *builder, pn_value *counter, pn_ints dims) {
  pn_value *offsets = pn_flat_iota(builder, (pn_type){PN_U64, dims});
  return add(builder, pn_broadcast_scalar(builder, counter, dims), offsets);
}

// The two words of a block are neighbours along the first even dimension, or else the longest.
static int paired_dimension(pn_ints dims) {
  int longest = 0;
  for (int d = 0; d < dims.count; d++) {
    if (dims.at[d] % 2 == 0) return d;
    if (dims.at[d] > dims.at[longest]) longest = d;
  }
  return longest;
}

// These return 32- or 64-bit words in row-major order, and advance `state`.
static pn_value *threefry_words(pn_builder *builder, pn_value **state, pn_ints dims, bool wide) {
  if (wide || !dims.count) dims = pn_ints_filled(builder->arena, 1, pn_ints_product(dims));
  int paired = paired_dimension(dims);
  int64_t length = dims.at[paired], count = wide ? length : pn_ceil_div(length, 2);
  int64_t outer = pn_ints_product(pn_ints_part(dims, 0, paired));
  int64_t inner = pn_ints_product(pn_ints_part(dims, paired + 1, dims.count - paired - 1));
  pn_ints blocks = PN_INTS(outer, count, 1, inner);
  halves key = split_word(builder, pn_broadcast_scalar(builder, state[0], blocks));
  halves x = threefry(builder, key, split_word(builder, counts_from(builder, state[1], blocks)));
  state[1] = pn_with_integer(builder, PN_OP_ADD, state[1], pn_ints_product(blocks));
  return wide ? join_word(builder, x) : interleave(builder, PN_VALUES(x.low, x.high), length);
}

// The upper word of a 128-bit counter whose lower word went from `before` to `after`.
static pn_value *carry_into(pn_builder *builder, pn_value *upper, pn_value *before,
                            pn_value *after) {
  pn_value *wrapped =
      pn_compare(builder, PN_LT, after, pn_broadcast_scalar(builder, before, after->type.dims));
  pn_value *carry = pn_convert(builder, wrapped, PN_U64);
  return add(builder, pn_broadcast_scalar(builder, upper, after->type.dims), carry);
}

static pn_value *philox_words(pn_builder *builder, pn_value **state, pn_ints dims, bool wide) {
  int64_t length = pn_ints_product(dims), count = pn_ceil_div(length, wide ? 2 : 4);
  pn_ints blocks = PN_INTS(1, count, 1, 1);
  pn_value *lower = counts_from(builder, state[1], blocks), *before = state[1];
  halves x[2] = {split_word(builder, lower)};
  x[1] = split_word(builder, carry_into(builder, state[2], before, lower));
  philox(builder, split_word(builder, pn_broadcast_scalar(builder, state[0], blocks)), x);
  state[1] = pn_with_integer(builder, PN_OP_ADD, before, count);
  state[2] = carry_into(builder, state[2], before, state[1]);
  if (!wide)
    return interleave(builder, PN_VALUES(x[0].low, x[0].high, x[1].low, x[1].high), length);
  pn_value *first = join_word(builder, x[0]);
  return interleave(builder, PN_VALUES(first, join_word(builder, x[1])), length);
}

static pn_values lower_rng_bit_generator(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *given = spec->operands.at[0];
  pn_type type = spec->types[1];
  int64_t size = pn_element_count(given->type);
  pn_dtype bits = pn_unsigned_of_width(pn_dtypes[type.dtype].bits);
  if (bits == PN_DTYPE_COUNT)
    pn_refuse(builder, spec->op, "the result's width must be a power of two");
  pn_value *state[3]; // In a state of two words, the key is also the counter's upper word.
  for (int i = 0; i < 3; i++) state[i] = pn_scalar_at(builder, given, i % size);
  pn_value *words = spec->attributes.algorithm == PN_RNG_THREE_FRY
                        ? threefry_words(builder, state, type.dims, bits == PN_U64)
                        : philox_words(builder, state, type.dims, bits == PN_U64);
  words = pn_convert(builder, pn_reshape(builder, words, type.dims), bits);
  words = pn_bitcast(builder, words, type.dtype);
  for (int i = 0; i < 3; i++) state[i] = pn_reshape(builder, state[i], PN_INTS(1));
  pn_value *next = pn_concatenate(builder, (pn_values){state, (int)size}, 0);
  return pn_values_kept(builder->arena, PN_VALUES(next, words));
}

static const pn_rule rules[] = {{PN_OP_RNG_BIT_GENERATOR, .values = lower_rng_bit_generator}};
const pn_rules pn_random_rules = {rules, PN_COUNT_OF(rules)};
