// The innermost step of a matrix product: a tile of the result, summed in registers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PN_TILE_ROWS = 6 };

// c[rows, columns] (+)= sign * a[rows, depth] b[depth, columns]. Strides are in elements.
typedef struct {
  const void *a;
  int64_t a_row_stride, a_depth_stride;
  const void *b; // In whole rows of a panel, aligned to them, and padded to whole vectors.
  void *c;
  int64_t c_row_stride;
  int rows, columns, depth; // At most PN_TILE_ROWS and a panel's columns.
  int sign;
  bool adds;
} pn_gemm_tile;

typedef struct {
  void (*multiply)(const pn_gemm_tile *tile);
  int panel_columns;
} pn_tile_multiplier;

const pn_tile_multiplier *pn_tile_multiplier_for(bool is_double);
