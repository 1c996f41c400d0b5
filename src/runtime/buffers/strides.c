#include "runtime/buffers/strides.h"

#include <string.h>

#include "base/numbers.h"
#include "device/team.h"

// Rows are copied a tile at a time, so that a transposed source uses all of each cache line.
enum { TILE = 64, PIECE_BYTES = 1 << 20 };

typedef struct {
  char *dense;
  const char *source;
  pn_ints dims;
  const int64_t *strides;
  int item_bytes;
  int64_t rows, piece_rows;
} gather_job;

bool pn_strides_are_dense(pn_ints dims, const int64_t *byte_strides, int item_bytes) {
  int64_t dense = item_bytes;
  for (int i = dims.count - 1; byte_strides && i >= 0; dense *= dims.at[i--]) {
    if (dims.at[i] > 1 && byte_strides[i] != dense) return false;
  }
  return true;
}

static const char *row_start(const gather_job *job, int64_t row) {
  const char *start = job->source;
  for (int i = job->dims.count - 2; i >= 0; row /= job->dims.at[i--]) {
    start += row % job->dims.at[i] * job->strides[i];
  }
  return start;
}

static inline void copy_items(char *to, const char *from, int64_t count, int64_t stride,
                              int bytes) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * bytes, from + i * stride, (size_t)bytes);
}

// A constant size turns each memcpy into one move.
static void copy_run(char *to, const char *from, int64_t count, int64_t stride, int bytes) {
  switch (bytes) {
  case 1: copy_items(to, from, count, stride, 1); break;
  case 2: copy_items(to, from, count, stride, 2); break;
  case 4: copy_items(to, from, count, stride, 4); break;
  case 8: copy_items(to, from, count, stride, 8); break;
  default: copy_items(to, from, count, stride, bytes);
  }
}

static pn_status gather_piece(void *context, int index) {
  const gather_job *job = context;
  int64_t columns = job->dims.at[job->dims.count - 1], stride = job->strides[job->dims.count - 1];
  int64_t end = pn_min((index + 1) * job->piece_rows, job->rows);
  for (int64_t first = index * job->piece_rows; first < end; first += TILE) {
    const char *starts[TILE];
    int64_t rows = pn_min(TILE, end - first);
    for (int i = 0; i < rows; i++) starts[i] = row_start(job, first + i);
    for (int64_t column = 0; column < columns; column += TILE) {
      for (int i = 0; i < rows; i++) {
        copy_run(job->dense + ((first + i) * columns + column) * job->item_bytes,
                 starts[i] + column * stride, pn_min(TILE, columns - column), stride,
                 job->item_bytes);
      }
    }
  }
  return NULL;
}

void pn_gather_strided(void *dense, const void *source, pn_ints dims, const int64_t *byte_strides,
                       int item_bytes) {
  int64_t columns = dims.at[dims.count - 1], rows = pn_ints_product(dims) / columns;
  int64_t piece_rows = pn_round_up(pn_ceil_div(PIECE_BYTES, columns * item_bytes), TILE);
  gather_job job = {dense, source, dims, byte_strides, item_bytes, rows, piece_rows};
  pn_team_run((int)pn_ceil_div(rows, piece_rows), gather_piece, &job);
}
