// Matrix products. Threads take blocks of the result. For a block and a stretch of the depth, b is
// packed into panels that stay in the second-level cache, and a few rows of a meet each in turn.
// Packing also widens 16-bit floats. Complex blocks go to OpenBLAS. Real ones do not, so that they
// need no library: docs/host.md compares the two.
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/halves.h"
#include "device/host/libraries.h"
#include "device/host/openblas.h"
#include "device/host/shuffle.h"
#include "device/host/tiles.h"
#include "device/team.h"

enum {
  MOST_DEPTH = 256,
  PACKED_BYTES = 256 << 10,      // Of b.
  MOST_ROWS = 96 * PN_TILE_ROWS, // Of a block.
  BAND_ROWS = 8 * PN_TILE_ROWS,  // Of a, packed at once.
  LINES_AT_ONCE = 4,             // Of b, widened or transposed together.
  COPIED_BYTES = 32,             // Divides a row of any panel.
  CACHE_LINE_BYTES = 64,
  COMPLEX_COLUMNS = 16, // A complex block has a multiple of so many.
};

typedef struct {
  char *data;
  pn_dtype dtype;
  int64_t row_stride, column_stride; // One of them is 1.
} matrix;

typedef struct {
  const pn_routine *routine;
  const pn_routine_call *call;
  const pn_tile_multiplier *multiplier; // NULL for complex numbers.
  pn_dtype sum_dtype;
  int64_t bytes;                // Of a sum.
  int64_t rows, columns, depth; // Of a block, and of one stretch.
  int64_t row_blocks, column_blocks;
  _Atomic int64_t next_block;
} product;

typedef struct {
  matrix a, b, c, addend;
  int64_t rows, columns;
} block;

// A thread's own memory.
typedef struct {
  char *panels; // Of b, for one stretch.
  char *band;   // Of a, unless it is read in place.
  char *lines;  // Of b, widened on their way to the panels.
  char *sums;   // Of a block whose result is narrower than they are.
} room;

static matrix moved(matrix x, int64_t row, int64_t column) {
  x.data += (row * x.row_stride + column * x.column_stride) * pn_dtype_bytes(x.dtype);
  return x;
}

static matrix transposed(matrix x) {
  return (matrix){x.data, x.dtype, x.column_stride, x.row_stride};
}

static matrix matrix_of(pn_pointer data, int64_t dtype, pn_matrix_strides strides, int64_t batch) {
  return (matrix){(void *)(data + batch * strides.batch * pn_dtype_bytes((pn_dtype)dtype)),
                  (pn_dtype)dtype, strides.row, strides.column};
}

static block block_of(const product *p, int64_t number) {
  const pn_gemm *gemm = &p->routine->gemm;
  const pn_pointer *operands = p->call->operands;
  int64_t row = number % p->row_blocks * p->rows, rest = number / p->row_blocks;
  int64_t column = rest % p->column_blocks * p->columns, batch = rest / p->column_blocks;
  pn_pointer last = operands[p->call->operand_count - 1];
  pn_matrix_strides c = {gemm->c.batch, gemm->c.row, 1};
  return (block){moved(matrix_of(operands[0], p->routine->dtype, gemm->a, batch), row, 0),
                 moved(matrix_of(operands[1], p->routine->dtype, gemm->b, batch), 0, column),
                 moved(matrix_of(p->call->results[0], gemm->result_dtype, c, batch), row, column),
                 moved(matrix_of(last, gemm->result_dtype, c, batch), row, column),
                 pn_min(p->rows, gemm->m - row),
                 pn_min(p->columns, gemm->n - column)};
}

// Copies rows whose elements are adjacent, between a type and that of its sums.
static void copy_rows(matrix to, matrix from, int64_t rows, int64_t columns) {
  if (to.row_stride == columns && from.row_stride == columns) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t i = 0; i < rows && to.data != from.data; i++) {
    void *target = moved(to, i, 0).data, *source = moved(from, i, 0).data;
    if (to.dtype == from.dtype) {
      memcpy(target, source, (size_t)columns * pn_dtype_bytes(to.dtype));
    } else if (to.dtype == PN_F32) {
      pn_widen(target, source, from.dtype, columns);
    } else {
      pn_narrow(target, source, to.dtype, columns);
    }
  }
}

// The same rows in the type of the sums: where they are, or else in `spare`.
static matrix widened(const product *p, matrix x, int64_t rows, int64_t columns, char *spare) {
  if (x.dtype == p->sum_dtype) return x;
  matrix wide = {spare, p->sum_dtype, columns, 1};
  copy_rows(wide, x, rows, columns);
  return wide;
}

static void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
  typedef float four __attribute__((vector_size(16), aligned(4)));
  four x[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) x[i] = *(const four *)(from + i * from_stride);
#pragma GCC unroll 2
  for (int round = 0; round < 2; round++) {
    four a = x[0], b = x[1], c = x[2], d = x[3];
    x[0] = PN_SHUFFLE(a, c, 0, 4, 1, 5);
    x[1] = PN_SHUFFLE(a, c, 2, 6, 3, 7);
    x[2] = PN_SHUFFLE(b, d, 0, 4, 1, 5);
    x[3] = PN_SHUFFLE(b, d, 2, 6, 3, 7);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) *(four *)(to + i * to_stride) = x[i];
}

// Makes columns of a panel out of up to LINES_AT_ONCE rows.
static void transpose_lines(char *to, int64_t width, matrix lines, int64_t count, int64_t depth) {
  int64_t done = 0, stride = lines.row_stride;
  for (; lines.dtype == PN_F32 && count == 4 && done + 4 <= depth; done += 4)
    transpose_square((float *)to + done * width, width, (float *)lines.data + done, stride);
  for (int64_t k = done; k < depth; k++) {
    for (int64_t j = 0; j < count; j++) {
      if (lines.dtype == PN_F32) {
        ((float *)to)[k * width + j] = ((float *)lines.data)[j * stride + k];
      } else {
        ((double *)to)[k * width + j] = ((double *)lines.data)[j * stride + k];
      }
    }
  }
}

// Panels lie a little apart, so that a row of all of them does not crowd into one set of the cache.
static int64_t panel_bytes(const product *p) {
  return (p->depth + 1) * p->multiplier->panel_columns * p->bytes;
}

// Gives each panel its part of some rows.
static void deal_rows(const product *p, char *panels, matrix rows, int64_t count, int64_t columns) {
  int64_t row_bytes = p->multiplier->panel_columns * p->bytes, apart = panel_bytes(p);
  for (int64_t k = 0; k < count; k++) {
    const char *from = rows.data + k * rows.row_stride * p->bytes;
    char *to = panels + k * row_bytes;
    int64_t left = columns * p->bytes;
    for (; left >= row_bytes; left -= row_bytes, from += row_bytes, to += apart) {
      for (int64_t at = 0; at < row_bytes; at += COPIED_BYTES)
        memcpy(to + at, from + at, COPIED_BYTES);
    }
    if (left) memcpy(to, from, (size_t)left);
  }
}

static void pack_panels(const product *p, const room *r, matrix b, int64_t depth, int64_t columns) {
  int64_t width = p->multiplier->panel_columns, row_bytes = width * p->bytes;
  int64_t apart = panel_bytes(p);
  if (columns % width) memset(r->panels + columns / width * apart, 0, (size_t)(depth * row_bytes));
  for (int64_t j = 0; b.column_stride != 1 && j < columns; j += LINES_AT_ONCE) {
    int64_t count = pn_min(LINES_AT_ONCE, columns - j);
    transpose_lines(r->panels + j / width * apart + j % width * p->bytes, width,
                    widened(p, transposed(moved(b, 0, j)), count, depth, r->lines), count, depth);
  }
  int64_t together = LINES_AT_ONCE * p->depth / columns + 1;
  for (int64_t k = 0; b.column_stride == 1 && k < depth; k += together) {
    int64_t count = pn_min(together, depth - k);
    deal_rows(p, r->panels + k * row_bytes, widened(p, moved(b, k, 0), count, columns, r->lines),
              count, columns);
  }
}

// Rows that run along the depth are read in place. Columns are gathered, being a line each.
static matrix pack_band(const product *p, const room *r, matrix a, int64_t rows, int64_t depth) {
  if (a.column_stride == 1) return widened(p, a, rows, depth, r->band);
  if (a.dtype == p->sum_dtype && a.column_stride <= 2 * (int64_t)BAND_ROWS) return a;
  matrix packed = {r->band, p->sum_dtype, BAND_ROWS, 1};
  copy_rows(packed, transposed(a), depth, rows);
  return transposed(packed);
}

static void multiply_stretch(const product *p, const room *r, const block *x, matrix sums,
                             int64_t first, bool adds) {
  int64_t depth = pn_min(p->depth, p->routine->gemm.k - first),
          width = p->multiplier->panel_columns;
  pack_panels(p, r, moved(x->b, first, 0), depth, x->columns);
  pn_gemm_tile tile = {.c_row_stride = sums.row_stride,
                       .depth = (int)depth,
                       .sign = p->routine->gemm.subtracts ? -1 : 1,
                       .adds = adds};
  for (int64_t top = 0; top < x->rows; top += BAND_ROWS) {
    int64_t rows = pn_min(BAND_ROWS, x->rows - top);
    matrix band = pack_band(p, r, moved(x->a, top, first), rows, depth);
    tile.a_row_stride = band.row_stride;
    tile.a_depth_stride = band.column_stride;
    for (int64_t i = 0; i < rows; i += tile.rows) {
      // Two tiles of four rows keep the units busier than one of six and one of two.
      tile.rows = (int)(rows - i == PN_TILE_ROWS + 2 ? 4 : pn_min(PN_TILE_ROWS, rows - i));
      tile.a = moved(band, i, 0).data;
      tile.b = r->panels;
      tile.c = moved(sums, top + i, 0).data;
      for (int64_t j = 0; j < x->columns; j += width) {
        tile.columns = (int)pn_min(width, x->columns - j);
        p->multiplier->multiply(&tile);
        tile.b = (const char *)tile.b + panel_bytes(p);
        tile.c = (char *)tile.c + width * p->bytes;
      }
    }
  }
}

static void multiply_real(const product *p, const room *r, const block *x) {
  const pn_gemm *gemm = &p->routine->gemm;
  matrix sums = x->c.dtype == p->sum_dtype ? x->c : (matrix){r->sums, p->sum_dtype, x->columns, 1};
  if (gemm->has_addend) copy_rows(sums, x->addend, x->rows, x->columns);
  for (int64_t first = 0; first < gemm->k; first += p->depth)
    multiply_stretch(p, r, x, sums, first, first || gemm->has_addend);
  copy_rows(x->c, sums, x->rows, x->columns);
}

// OpenBLAS is column-major, so it is asked for c' = b' a'.
static pn_status multiply_complex(const pn_gemm *gemm, const block *x) {
  pn_blas_layout a = pn_blas_layout_of(gemm->a, x->rows, gemm->k),
                 b = pn_blas_layout_of(gemm->b, gemm->k, x->columns);
  int64_t c_stride = pn_max(gemm->c.row, x->columns);
  if (pn_max(pn_max(a.leading_dimension, b.leading_dimension), pn_max(c_stride, gemm->k)) >
      INT32_MAX)
    return pn_fail(PN_UNIMPLEMENTED, "OpenBLAS takes no matrix with 2^31 rows or columns");
  if (gemm->has_addend) copy_rows(x->c, x->addend, x->rows, x->columns);
  pn_dtype dtype = x->c.dtype;
  pn_lapack.gemm[pn_blas_type(dtype)](
      b.transposed ? "T" : "N", a.transposed ? "T" : "N", &(int){(int)x->columns},
      &(int){(int)x->rows}, &(int){(int)gemm->k}, pn_blas_scalar(dtype, gemm->subtracts ? -1 : 1),
      x->b.data, &(int){(int)b.leading_dimension}, x->a.data, &(int){(int)a.leading_dimension},
      pn_blas_scalar(dtype, (int)gemm->has_addend), x->c.data, &(int){(int)c_stride}, 1, 1);
  return NULL;
}

// Returns what to free, or NULL if memory ran out.
static void *make_room(const product *p, room *r) {
  bool narrows = p->routine->gemm.result_dtype != p->sum_dtype;
  int64_t panels = pn_ceil_div(p->columns, p->multiplier->panel_columns) * panel_bytes(p);
  int64_t band = BAND_ROWS * p->depth * p->bytes,
          lines = (LINES_AT_ONCE * p->depth + p->columns) * p->bytes;
  char *memory = pn_malloc((size_t)(CACHE_LINE_BYTES + panels + band + lines +
                                    (narrows ? p->rows * p->columns * p->bytes : 0)));
  if (!memory) return NULL;
  char *start = memory + -(uintptr_t)memory % CACHE_LINE_BYTES;
  *r = (room){start, start + panels, start + panels + band, start + panels + band + lines};
  return memory;
}

static pn_status take_blocks(void *context, int job) {
  (void)job;
  product *p = context;
  const pn_gemm *gemm = &p->routine->gemm;
  room r = {0};
  void *memory = p->multiplier ? make_room(p, &r) : NULL;
  pn_status status = p->multiplier && !memory ? pn_out_of_memory() : NULL;
  for (int64_t number;
       !status && (number = p->next_block++) < gemm->batch * p->row_blocks * p->column_blocks;) {
    block x = block_of(p, number);
    if (p->multiplier) {
      multiply_real(p, &r, &x);
    } else {
      status = multiply_complex(gemm, &x);
    }
  }
  pn_free(memory);
  return status;
}

static int64_t even_share(int64_t extent, int64_t parts, int64_t unit) {
  return pn_min(extent, pn_round_up(pn_ceil_div(extent, parts), unit));
}

// Cuts the longer side of the blocks until the jobs, taking them in rounds, are 7/8 busy.
static void choose_blocks(product *p, int jobs) {
  const pn_gemm *gemm = &p->routine->gemm;
  int64_t width = p->multiplier ? p->multiplier->panel_columns : COMPLEX_COLUMNS;
  p->depth = even_share(gemm->k, pn_ceil_div(gemm->k, MOST_DEPTH), LINES_AT_ONCE);
  int64_t down = pn_ceil_div(gemm->m, MOST_ROWS);
  int64_t across = pn_ceil_div(gemm->n, PACKED_BYTES / p->bytes / pn_max(p->depth, MOST_DEPTH / 2));
  for (;;) {
    p->rows = even_share(gemm->m, down, PN_TILE_ROWS);
    p->columns = even_share(gemm->n, across, width);
    p->row_blocks = pn_ceil_div(gemm->m, p->rows);
    p->column_blocks = pn_ceil_div(gemm->n, p->columns);
    int64_t blocks = gemm->batch * p->row_blocks * p->column_blocks;
    bool least = p->rows <= PN_TILE_ROWS && p->columns <= width;
    if (least || 8 * blocks >= 7 * pn_round_up(blocks, jobs)) return;
    if (2 * p->columns > p->rows && p->columns > width) {
      across++;
    } else {
      down++;
    }
  }
}

pn_status pn_host_gemm(const pn_routine *routine, const pn_routine_call *call) {
  const double terms_per_cycle = 12, cycles_to_pack = 0.5;
  const pn_gemm *gemm = &routine->gemm;
  pn_dtype dtype = (pn_dtype)routine->dtype;
  product p = {routine, call, pn_is_complex(dtype) ? NULL : pn_tile_multiplier_for(dtype == PN_F64),
               .sum_dtype = pn_is_half(dtype) ? PN_F32 : dtype};
  p.bytes = pn_dtype_bytes(p.sum_dtype);
  int64_t results = gemm->batch * gemm->m * gemm->n;
  int jobs = pn_host_job_count(
      (double)results * (double)gemm->k *
          (1 / terms_per_cycle + cycles_to_pack / (double)pn_min(gemm->m, gemm->n)),
      results);
  choose_blocks(&p, jobs);
  if (!p.multiplier) pn_begin_serial_blas();
  pn_status status = pn_team_run(jobs, take_blocks, &p);
  if (!p.multiplier) pn_end_serial_blas();
  return status;
}
