// Instructions that move values between the lanes of a wave.
#include <string.h>

#include "kernel/interpreter/machine.h"

static int source_lane(pn_shuffle_kind kind, int lane, int amount, int lanes) {
  switch (kind) {
  case PN_SHUFFLE_XOR: return lane ^ amount;
  case PN_SHUFFLE_UP: return lane >= amount ? lane - amount : lane;
  case PN_SHUFFLE_DOWN: return lane + amount < lanes ? lane + amount : lane;
  default: return amount;
  }
}

static void shuffle(const pn_wave_state *wave, const pn_instruction *instruction) {
  const pn_lane32 *values = pn_lanes(wave, instruction->in[0]),
                  *amounts = pn_lanes(wave, instruction->in[1]);
  pn_lane32 *out = pn_lanes(wave, wave->at);
  for (int lane = 0, lanes = wave->lanes; lane < lanes; lane++) {
    int source = source_lane(instruction->variant, lane,
                             (int)(amounts[lane] & (uint32_t)(lanes - 1)), lanes);
    out[lane] = wave->everyone >> source & 1 ? values[source] : UINT32_MAX;
  }
}

enum { ROWS = 16, COLUMNS = 8, DEEPEST = 16, QUAD = 4 };

static float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

float pn_matrix_item(pn_dtype dtype, uint32_t bits) {
  const uint32_t tf32_bits = 0xffffe000;
  if (dtype == PN_F16) return (float)pn_decode_float(dtype, bits);
  return as_float(dtype == PN_BF16 ? bits << 16 : bits & tf32_bits);
}

// An F32 is a pair whose second item is zero, in both matrices.
static void unpack_word(pn_dtype input, uint32_t word, float pair[2]) {
  pair[0] = pn_matrix_item(input, word);
  pair[1] = input == PN_F32 ? 0 : pn_matrix_item(input, word >> 16);
}

static uint32_t add_products(uint32_t addend, const float *row, const float *column) {
  double sum = as_float(addend);
  for (int k = 0; k < DEEPEST; k++) sum += (double)row[k] * column[k];
  memcpy(&addend, &(float){(float)sum}, sizeof addend);
  return addend;
}

// Spreads register `item` of a fragment over 8 rows of `rows`, in the given half of the depth.
static void unpack(const pn_wave_state *wave, pn_dtype input, pn_reg item, int half,
                   float rows[][DEEPEST]) {
  const pn_lane32 *words = pn_lanes(wave, item);
  for (int lane = 0; lane < wave->lanes; lane++) {
    unpack_word(input, words[lane], &rows[lane / QUAD][half * DEEPEST / 2 + lane % QUAD * 2]);
  }
}

static void multiply(const pn_wave_state *wave, const pn_instruction *mma) {
  const pn_reg *a_items = wave->code[mma->in[0]].in, *b_items = wave->code[mma->in[1]].in;
  float a[ROWS][DEEPEST] = {0}, b[COLUMNS][DEEPEST] = {0};
  for (int i = 0; i < 4; i++)
    unpack(wave, mma->variant, a_items[i], i / 2, &a[i % 2 ? ROWS / 2 : 0]);
  for (int i = 0; i < 2; i++) unpack(wave, mma->variant, b_items[i], i, b);
  for (int i = 0; i < 4; i++) {
    const pn_lane32 *addends = pn_lanes(wave, wave->code[mma->in[2]].in[i]);
    pn_lane32 *out = pn_lanes(wave, wave->at + (pn_reg)i);
    for (int lane = 0; lane < wave->lanes; lane++) {
      out[lane] = add_products(addends[lane], a[lane / QUAD + i / 2 * ROWS / 2],
                               b[lane % QUAD * 2 + i % 2]);
    }
  }
}

// The lines of one of AMD's fragments.
static void unpack_lines(const pn_wave_state *wave, const pn_instruction *mma, int side,
                         float lines[ROWS][DEEPEST]) {
  const pn_instruction *group = &wave->code[mma->in[side]];
  bool is_exact = mma->value == PN_UNITS_CDNA && mma->variant == PN_F32;
  for (int i = 0; i < group->count; i++) {
    const pn_lane32 *words = pn_lanes(wave, group->in[i]);
    for (int lane = 0; lane < wave->lanes; lane++) {
      int depth = 2 * (lane / ROWS * group->count + i);
      unpack_word(mma->variant, words[lane], &lines[lane % ROWS][depth]);
      if (is_exact) lines[lane % ROWS][depth] = as_float(words[lane]);
    }
  }
}

static void multiply_square(const pn_wave_state *wave, const pn_instruction *mma) {
  const pn_square_layout *layout = pn_square_layout_of((pn_matrix_units)mma->value);
  float a[ROWS][DEEPEST] = {0}, b[ROWS][DEEPEST] = {0};
  unpack_lines(wave, mma, 0, a);
  unpack_lines(wave, mma, 1, b);
  for (int i = 0; i < mma->count; i++) {
    const pn_lane32 *addends = pn_lanes(wave, wave->code[mma->in[2 + i / 4]].in[i % 4]);
    pn_lane32 *out = pn_lanes(wave, wave->at + (pn_reg)i);
    int first_column = pn_sum_column(layout, i);
    for (int lane = 0; lane < wave->lanes; lane++) {
      out[lane] =
          add_products(addends[lane], a[lane % ROWS], b[first_column + lane / ROWS * layout->run]);
    }
  }
}

pn_status pn_run_collective(const pn_wave_state *wave) {
  const pn_instruction *instruction = &wave->code[wave->at];
  uint64_t full = UINT64_MAX >> (PN_MOST_LANES - wave->lanes);
  // A matrix needs a full wave; otherwise the lanes past the end of the block may be missing.
  uint64_t absent =
      (pn_instruction_has(instruction, PN_I_PARTS) ? full : wave->everyone) & ~wave->mask;
  if (absent)
    return pn_wave_fault(wave, __builtin_ctzll(absent), "not every thread of the wave arrives");
  if (instruction->op == PN_I_LOAD_MATRICES) return pn_run_load_matrices(wave);
  if (instruction->op == PN_I_TEAM_MMA) return pn_run_team_mma(wave);
  if (instruction->op == PN_I_SHUFFLE) shuffle(wave, instruction);
  if (instruction->op == PN_I_MMA) multiply(wave, instruction);
  if (instruction->op == PN_I_SQUARE_MMA) multiply_square(wave, instruction);
  if (instruction->op == PN_I_BALLOT) {
    uint64_t votes = pn_lanes_where(wave, instruction->in[0]);
    PN_EACH_LANE (lane, wave->mask)
      pn_put_lane(pn_lanes(wave, wave->at), instruction->type, lane, votes);
  }
  return NULL;
}
