// A template for variants.h. The sums take three quarters of the registers.

#define vector VARIANT(vector)
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define PANEL_VECTORS (REGISTERS / 8)

typedef REAL vector __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES)));

FUNCTION __attribute__((noinline)) void VARIANT(store_edge)(const pn_gemm_tile *t,
                                                            const REAL *sums) {
  for (int64_t i = 0; i < t->rows; i++) {
    REAL *c = (REAL *)t->c + i * t->c_row_stride;
    const REAL *row = sums + i * PANEL_VECTORS * LANES;
    for (int j = 0; j < t->columns; j++) c[j] = t->adds ? c[j] + row[j] : row[j];
  }
}

// `rows` and `vectors` are constants that cover the tile. Extra rows repeat the last.
FUNCTION inline __attribute__((always_inline)) void VARIANT(multiply_as)(const pn_gemm_tile *t,
                                                                         int rows, int vectors) {
  vector sums[PN_TILE_ROWS][PANEL_VECTORS], edge[PN_TILE_ROWS][PANEL_VECTORS];
  const REAL *a[PN_TILE_ROWS];
#pragma GCC unroll 6
  for (int64_t i = 0; i < rows; i++) {
    int64_t row = i < t->rows ? i : t->rows - 1;
    a[i] = (const REAL *)t->a + row * t->a_row_stride;
#pragma GCC unroll 4
    for (int64_t j = 0; j < vectors; j++) {
      sums[i][j] = (vector){0};
      __builtin_prefetch((REAL *)t->c + row * t->c_row_stride + j * LANES, 1);
    }
  }
  const vector *b = t->b, *end = b + (int64_t)t->depth * PANEL_VECTORS;
#pragma GCC unroll 2
  for (int64_t at = 0, step = t->a_depth_stride; b < end; at += step, b += PANEL_VECTORS) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
#pragma GCC unroll 4
      for (int j = 0; j < vectors; j++) sums[i][j] += a[i][at] * b[j];
    }
  }
  bool whole = t->rows == rows && t->columns == vectors * LANES, adds = t->adds;
  REAL *c = t->c, sign = (REAL)t->sign;
  int64_t stride = t->c_row_stride;
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    vector *to = whole ? (vector *)(c + i * stride) : edge[i];
#pragma GCC unroll 4
    for (int j = 0; j < vectors; j++)
      to[j] = whole && adds ? to[j] + sign * sums[i][j] : sign * sums[i][j];
  }
  if (!whole) VARIANT(store_edge)(t, (const REAL *)edge);
}

FUNCTION inline __attribute__((always_inline)) void VARIANT(multiply_rows)(const pn_gemm_tile *t,
                                                                           int vectors) {
  if (t->rows <= 2) {
    VARIANT(multiply_as)(t, 2, vectors);
  } else if (t->rows <= 4) {
    VARIANT(multiply_as)(t, 4, vectors);
  } else {
    VARIANT(multiply_as)(t, PN_TILE_ROWS, vectors);
  }
}

FUNCTION void VARIANT(multiply)(const pn_gemm_tile *t) {
  if (t->columns <= LANES) {
    VARIANT(multiply_rows)(t, 1);
  } else if (PANEL_VECTORS == 2 || t->columns <= 2 * LANES) {
    VARIANT(multiply_rows)(t, 2);
  } else {
    VARIANT(multiply_rows)(t, PANEL_VECTORS);
  }
}

static const pn_tile_multiplier VARIANT(multiplier) = {VARIANT(multiply), (PANEL_VECTORS * LANES)};

#undef vector
#undef LANES
#undef PANEL_VECTORS
