// A team's product. Each wave's rows depend on no other wave, so it computes them by itself.
#include <string.h>

#include "kernel/interpreter/machine.h"

enum { ROWS = 16, QUAD = 4, CHUNK = 8 };

static pn_status find_squares(const pn_wave_state *wave, pn_reg address, int64_t lines,
                              const char **out) {
  const pn_instruction *product = &wave->code[wave->at], *array = pn_array_of(wave->code, address);
  const pn_lane64 *offsets = pn_lanes(wave, address);
  uint64_t bytes = (uint64_t)pn_square_offset(product, lines, 0), size = (uint64_t)array->value;
  PN_EACH_LANE (lane, wave->mask) {
    if (offsets[lane] != offsets[0]) return pn_wave_fault(wave, lane, "the lanes' matrices differ");
  }
  if (bytes > size || offsets[0] > size - bytes || (array->place + offsets[0]) % PN_SQUARE_BYTES) {
    return pn_wave_fault(wave, 0, "a matrix is misaligned or out of bounds");
  }
  *out = wave->block->shared + array->place + offsets[0];
  return NULL;
}

static void read_line(const pn_instruction *product, const char *matrix, int64_t line, float *out) {
  int bytes = pn_dtype_bytes(product->variant);
  for (int64_t i = 0; i < product->value; i++) {
    uint32_t bits = 0;
    memcpy(&bits,
           matrix +
               pn_square_offset(product, line, i * bytes ^ line % PN_SQUARE_LINES * PN_COPY_BYTES),
           (size_t)bytes);
    out[i] = pn_matrix_item(product->variant, bits);
  }
}

typedef float rows[ROWS][PN_MOST_TEAM_COLUMNS];

static pn_status multiply_lines(const pn_wave_state *wave, rows sums) {
  const pn_instruction *product = &wave->code[wave->at];
  const char *a = "", *b = "";
  PN_TRY(find_squares(wave, product->in[1], PN_TEAM_ROWS, &a));
  PN_TRY(find_squares(wave, product->in[0], 2 * (int64_t)product->count, &b));
  rows own = {0};
  int first_row = wave->first_thread / wave->lanes * ROWS % PN_TEAM_ROWS;
  for (int row = 0; row < ROWS; row++) read_line(product, a, first_row + row, own[row]);
  for (int column = 0; column < 2 * product->count; column++) {
    float line[PN_MOST_TEAM_COLUMNS] = {0};
    read_line(product, b, column, line);
    for (int row = 0; row < ROWS; row++) {
      double sum = 0;
      for (int k = 0; k < product->value; k++) sum += (double)own[row][k] * line[k];
      sums[row][column] = (float)sum;
    }
  }
  return NULL;
}

static pn_status mix_lines(const pn_wave_state *wave, rows sums) {
  const pn_instruction *product = &wave->code[wave->at];
  int depth = ROWS * wave->code[product->in[2]].count;
  const char *b = "";
  PN_TRY(find_squares(wave, product->in[0], depth, &b));
  for (int k = 0; k < depth; k++) {
    float line[PN_MOST_TEAM_COLUMNS] = {0};
    read_line(product, b, k, line);
    const pn_reg *a = wave->code[pn_list_group(wave->code, product->in[2], k / ROWS)].in;
    for (int row = 0; row < ROWS; row++) {
      uint64_t pair =
          pn_lane(wave, a[k / CHUNK % 2 * 2 + row / CHUNK], row % CHUNK * QUAD + k % CHUNK / 2);
      float weight = pn_matrix_item(product->variant, (uint16_t)(pair >> k % 2 * 16));
      for (int column = 0; column < product->value; column++)
        sums[row][column] += weight * line[column];
    }
  }
  return NULL;
}

pn_status pn_run_team_mma(const pn_wave_state *wave) {
  const pn_instruction *product = &wave->code[wave->at];
  if (wave->block->interpreter->kernel->block_threads % (PN_TEAM_ROWS / ROWS * wave->lanes)) {
    return pn_wave_fault(wave, 0, "the block is not made of whole teams");
  }
  rows sums = {0};
  PN_TRY((product->in[1] ? multiply_lines : mix_lines)(wave, sums));
  for (int i = 0; i < product->count; i++) {
    char *out = pn_lanes(wave, wave->at + (pn_reg)i);
    const char *addends =
        product->in[3]
            ? pn_lanes(wave, wave->code[pn_list_group(wave->code, product->in[3], i / 4)].in[i % 4])
            : NULL;
    for (size_t lane = 0; lane < (size_t)wave->lanes; lane++) {
      float x = 0;
      if (addends) memcpy(&x, addends + lane * sizeof x, sizeof x);
      x += sums[lane / QUAD + i / 2 % 2 * CHUNK][i / 4 * CHUNK + lane % QUAD * 2 + i % 2];
      memcpy(out + lane * sizeof x, &x, sizeof x);
    }
  }
  return NULL;
}
