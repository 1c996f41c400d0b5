// Instructions that the threads of a wave or block take together. On a CPU they come to nothing.
#include "base/numbers.h"
#include "kernel/builder/builder.h"

static pn_reg own_lane(pn_kernel_builder *k) {
  return pn_k_binary_int(k, PN_K_AND, pn_k_thread(k), k->target->wave_size - 1);
}

// Imitates a wave: every thread of the block leaves a word, and reads `count` of those that its
// wave left, from lane `first` on. Exchanges in a row take turns at two arrays, so that the barrier
// of one also ends the reads of the one before.
static void exchange(pn_kernel_builder *k, pn_reg word, pn_reg first, int count, pn_reg *out) {
  enum { WORD_BYTES = 4, VECTOR_WORDS = 4 };
  int wave_size = k->target->wave_size, step = (int)pn_min(count, VECTOR_WORDS);
  pn_kernel_array *array = &k->exchanges[k->exchange_count++ % 2];
  if (!array->id) *array = pn_k_shared(k, WORD_BYTES * pn_round_up(k->block_threads, wave_size));
  if (k->exchanged_at < k->straight_since) pn_k_barrier(k);
  pn_dtype type = pn_k_type(k, word);
  pn_reg wave = pn_k_binary_int(k, PN_K_AND, pn_k_thread(k), -wave_size);
  pn_address from = {*array, pn_k_binary(k, PN_K_OR, wave, first), WORD_BYTES, 0};
  pn_k_store(k, (pn_address){*array, pn_k_thread(k), WORD_BYTES, 0}, type, 1, &word, 0);
  pn_k_barrier(k);
  for (int i = 0; i < count; i += step, from.offset += (int64_t)step * WORD_BYTES)
    pn_k_load(k, from, type, step, &out[i]);
  k->exchanged_at = out[0];
}

static pn_reg source_lane(pn_kernel_builder *k, pn_shuffle_kind kind, pn_reg amount) {
  int wave_size = k->target->wave_size;
  amount = pn_k_binary_int(k, PN_K_AND, pn_k_convert(k, amount, PN_S32), wave_size - 1);
  if (kind == PN_SHUFFLE_FROM) return amount;
  if (kind == PN_SHUFFLE_XOR) return pn_k_binary(k, PN_K_XOR, own_lane(k), amount);
  pn_reg other = pn_k_binary(k, kind == PN_SHUFFLE_UP ? PN_K_SUB : PN_K_ADD, own_lane(k), amount);
  pn_reg exists = pn_k_binary_int(k, PN_K_LT, pn_k_bitcast(k, other, PN_U32), wave_size);
  return pn_k_select(k, exists, other, own_lane(k));
}

static pn_reg imitate_ballot(pn_kernel_builder *k, pn_reg condition) {
  pn_reg votes[32], all = pn_k_int(k, PN_U32, 0);
  int voters = (int)pn_min(k->block_threads, PN_COUNT_OF(votes));
  pn_reg own = pn_k_binary(k, PN_K_SHL, pn_k_convert(k, condition, PN_U32), own_lane(k));
  exchange(k, own, pn_k_int(k, PN_S32, 0), PN_COUNT_OF(votes), votes);
  for (int i = 0; i < voters; i++) all = pn_k_binary(k, PN_K_OR, all, votes[i]);
  return all;
}

static pn_reg shuffle_halves(pn_kernel_builder *k, pn_shuffle_kind kind, pn_reg x, pn_reg lane) {
  pn_reg bits = pn_k_bitcast(k, x, PN_U64), result = pn_k_int(k, PN_U64, 0);
  for (int shift = 0; shift < 64; shift += 32) {
    pn_reg half = pn_k_convert(k, pn_k_binary_int(k, PN_K_SHR, bits, shift), PN_U32);
    pn_reg moved = pn_k_convert(k, pn_k_shuffle(k, kind, half, lane), PN_U64);
    result = pn_k_binary(k, PN_K_OR, result, pn_k_binary_int(k, PN_K_SHL, moved, shift));
  }
  return pn_k_bitcast(k, result, pn_k_type(k, x));
}

pn_reg pn_k_shuffle(pn_kernel_builder *k, pn_shuffle_kind kind, pn_reg x, pn_reg lane) {
  pn_dtype type = pn_k_type(k, x);
  if (!pn_is_gpu(k->target) || pn_k_is_constant(k, x, NULL)) return x;
  if (pn_is_wide(type)) return shuffle_halves(k, kind, x, lane);
  if (type == PN_PRED)
    return pn_k_convert(k, pn_k_shuffle(k, kind, pn_k_convert(k, x, PN_U32), lane), PN_PRED);
  if (pn_is_opencl(k->target)) {
    lane = source_lane(k, kind, lane);
    kind = PN_SHUFFLE_FROM;
  }
  if (!pn_has_waves(k->target)) {
    exchange(k, x, lane, 1, &x);
    return x;
  }
  return pn_k_emit(k, (pn_instruction){.op = PN_I_SHUFFLE,
                                       .type = type,
                                       .variant = kind,
                                       .in = {x, pn_k_convert(k, lane, PN_U32)}});
}

pn_reg pn_k_ballot(pn_kernel_builder *k, pn_reg condition) {
  if (!pn_is_gpu(k->target)) return pn_k_convert(k, condition, PN_U32);
  if (!pn_has_waves(k->target)) return imitate_ballot(k, condition);
  pn_dtype type = k->target->wave_size > 32 ? PN_U64 : PN_U32;
  return pn_k_emit(k, (pn_instruction){.op = PN_I_BALLOT, .type = type, .in = {condition}});
}

void pn_k_wave_barrier(pn_kernel_builder *k) {
  if (!pn_has_waves(k->target)) {
    pn_k_barrier(k);
  } else if (pn_is_gpu(k->target)) {
    pn_k_emit(k, (pn_instruction){.op = PN_I_WAVE_BARRIER});
  }
}

void pn_k_barrier(pn_kernel_builder *k) {
  if (k->block_threads > 1) pn_k_emit(k, (pn_instruction){.op = PN_I_BARRIER});
}

static pn_reg fragment(pn_kernel_builder *k, const pn_reg *items, int count) {
  pn_reg words[PN_MOST_OPERANDS] = {0};
  for (int i = 0; i < count; i++) words[i] = pn_k_bitcast(k, items[i], PN_U32);
  return pn_k_group(k, words, count);
}

static void require_units(pn_kernel_builder *k, pn_dtype input, bool nvidias) {
  if (pn_units_take(k->target, input, false) && nvidias == (k->target->compute_capability > 0))
    return;
  pn_raise(pn_k_arena(k), PN_INTERNAL, "invalid kernel: %s has no mma of %s",
           k->target->architecture, pn_dtypes[input].name);
}

void pn_k_mma(pn_kernel_builder *k, pn_dtype input, const pn_reg a[4], const pn_reg b[2],
              const pn_reg c[4], pn_reg out[4]) {
  require_units(k, input, true);
  pn_instruction mma = {.op = PN_I_MMA, .type = PN_F32, .variant = input, .count = 4};
  mma.in[0] = fragment(k, a, 4);
  mma.in[1] = fragment(k, b, 2);
  mma.in[2] = pn_k_group(k, c, 4);
  pn_reg first = pn_k_emit(k, mma);
  for (pn_reg i = 0; i < 4; i++) out[i] = first + i;
}

void pn_k_multiply_fragments(pn_kernel_builder *k, pn_dtype input, const pn_reg *a, const pn_reg *b,
                             pn_reg *sums) {
  pn_matrix_units units = pn_matrix_units_of(k->target);
  const pn_square_layout *layout = pn_square_layout_of(units);
  if (layout->loads_matrices) {
    pn_k_mma(k, input, a, b, sums, sums);
    pn_k_mma(k, input, a, b + 2, sums + 4, sums + 4);
    return;
  }
  require_units(k, input, false);
  pn_instruction mma = {PN_I_SQUARE_MMA, PN_F32, input, (uint8_t)pn_square_sums(layout),
                        .value = units};
  mma.in[0] = fragment(k, a, pn_fragment_words(layout));
  mma.in[1] = fragment(k, b, pn_fragment_words(layout));
  mma.in[2] = pn_k_group(k, sums, 4);
  if (mma.count > 4) mma.in[3] = pn_k_group(k, sums + 4, 4);
  pn_reg first = pn_k_emit(k, mma);
  for (pn_reg i = 0; i < mma.count; i++) sums[i] = first + i;
}

static pn_reg list_of(pn_kernel_builder *k, const pn_reg *items, int count) {
  pn_reg list = 0;
  for (int i = 0; i < count; i += 4) {
    pn_reg group = pn_k_group(k, items + i, 4);
    list = pn_k_emit(k, (pn_instruction){PN_I_LIST, pn_k_type(k, group),
                                         .count = (uint8_t)(i / 4 + 1), .in = {group, list}});
  }
  return list;
}

static pn_reg whole_address(pn_kernel_builder *k, pn_address at) {
  pn_reg bytes =
      at.index ? pn_k_binary_int(k, PN_K_MUL, at.index, at.scale) : pn_k_int(k, PN_S32, 0);
  bytes = pn_k_binary_int(k, PN_K_ADD, bytes, at.offset);
  return pn_k_emit(k,
                   (pn_instruction){PN_I_ADDRESS, PN_S64, .in = {at.array.id, bytes}, .value = 1});
}

static void emit_team_mma(pn_kernel_builder *k, pn_instruction mma, pn_dtype input, int columns,
                          pn_reg *out) {
  if (!pn_has_teams(k->target)) {
    pn_raise(pn_k_arena(k), PN_INTERNAL, "invalid kernel: %s has no teams",
             k->target->architecture);
  }
  mma.op = PN_I_TEAM_MMA;
  mma.type = PN_F32;
  mma.variant = input;
  mma.count = (uint8_t)(columns / 2);
  pn_reg first = pn_k_emit(k, mma);
  for (pn_reg i = 0; i < mma.count; i++) out[i] = first + i;
}

void pn_k_team_multiply(pn_kernel_builder *k, pn_dtype input, int width, pn_address a, pn_address b,
                        int columns, pn_reg *out) {
  pn_instruction mma = {.value = width};
  mma.in[0] = whole_address(k, b);
  mma.in[1] = whole_address(k, a);
  emit_team_mma(k, mma, input, columns, out);
}

void pn_k_team_mix(pn_kernel_builder *k, pn_dtype input, int width, const pn_reg *a, pn_address b,
                   int depth, pn_reg *sums) {
  pn_instruction mma = {.value = width};
  mma.in[0] = whole_address(k, b);
  mma.in[2] = list_of(k, a, depth / 4);
  mma.in[3] = list_of(k, sums, width / 2);
  emit_team_mma(k, mma, input, width, sums);
}
