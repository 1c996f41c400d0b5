// What an op needs to know besides its operands and result types.
//
// Flags and enumerations are int64_t too, so that ir/fields.h can treat them all alike.
#pragma once

#include "base/list.h"
#include "target/collective.h"
#include "target/routine.h"

typedef enum { PN_EQ, PN_NE, PN_GE, PN_GT, PN_LE, PN_LT } pn_direction;
typedef enum { PN_FFT, PN_IFFT, PN_RFFT, PN_IRFFT } pn_fft_kind;
typedef enum { PN_RNG_DEFAULT, PN_RNG_THREE_FRY, PN_RNG_PHILOX } pn_rng_algorithm;

// How gather and scatter address their operand. The "windowed" array is gather's result or
// scatter's updates; its dimensions outside `window_dims` follow those of the indices.
typedef struct {
  pn_ints window_dims;    // Of the windowed array: offset_dims, update_window_dims.
  pn_ints collapsed_dims; // Of the operand: collapsed_slice_dims, inserted_window_dims.
  pn_ints operand_batch_dims, indices_batch_dims;
  pn_ints start_dims;       // The operand dimension that each component of an index moves.
  pn_ints slice_sizes;      // Gather only.
  int64_t index_vector_dim; // The rank of the indices if each index is a scalar.
  int64_t sorted, unique;
} pn_indexing;

// Every list is spelled out, with an entry for each dimension that the window moves along.
typedef struct {
  pn_ints sizes, strides, low, high, base_dilations, dilations;
} pn_window;

typedef struct {
  pn_window window;
  pn_ints reversed;
  pn_ints input_dims, output_dims; // Batch, feature, then spatial.
  pn_ints kernel_dims;             // Output feature, input feature, then spatial.
  int64_t feature_groups, batch_groups, precision;
} pn_convolution;

typedef struct {
  pn_ints lhs_batch, rhs_batch, lhs_contracting, rhs_contracting;
  int64_t precision; // A pn_precision.
} pn_dot;

// A block takes `waves` times `wave_rows` rows. It fetches the columns a tile at a time, and
// computes on them a step at a time.
typedef struct {
  int64_t wave_rows, waves, tile, step;
  int64_t splits;     // Blocks that share a row's tiles, and each leave a partial result.
  int64_t keeps_rows; // The row factors stay in registers.
  int64_t in_teams;   // Four waves multiply together, straight from shared memory.
  int64_t resident_blocks, nanoseconds;
} pn_attention_tiling;

// plan/attention.h says what these mean.
typedef struct {
  pn_ints dims;     // Of the domain: any batch dimensions, then the rows and the columns.
  pn_ints strides;  // For each result in turn: along the batch dimensions, the rows and its width.
  pn_ints scalings; // A pn_scaling for each mix.
  int64_t products, sums;
  int64_t shift, mask; // Which of the sides, or -1.
  int64_t finds_max, rows_are_keys;
  int64_t exponent_scale; // The bits of a positive f32.
  pn_attention_tiling tiling;
} pn_attention;

// A custom call's named integer, boolean or float settings.
typedef struct {
  const char *name;
  double value;
} pn_setting;

typedef struct {
  const char *target;
  const pn_setting *settings;
  int64_t setting_count;
} pn_custom_call;

// Where a barrier puts a copy of its one operand.
typedef enum { PN_UNPLACED, PN_ONTO_DEVICE, PN_ONTO_HOST } pn_placement;

typedef union {
  pn_bytes constant;  // Row-major elements, or one that fills the array. May be unaligned.
  int64_t dimension;  // iota, concatenate
  pn_ints dimensions; // broadcast_in_dim, transpose, reverse, reduce (rising)
  int64_t channel;    // send, recv
  int64_t annotation; // sharding, manual
  int64_t placement;  // barrier: a pn_placement
  int64_t lower;      // cholesky
  int64_t shared;     // multiply: it may have copies elsewhere, so it is always rounded
  int64_t algorithm;  // rng_bit_generator: a pn_rng_algorithm
  struct {
    int64_t direction, total_order;
  } compare;
  struct {
    int64_t exponent_bits, mantissa_bits;
  } reduce_precision;
  struct {
    pn_ints starts, strides;
  } slice;
  struct {
    pn_ints low, interior;
  } pad;
  struct {
    int64_t dimension, reverse;
  } scan;
  struct {
    int64_t dimension, stable;
  } sort;
  struct {
    int64_t trips;
  } repeat;
  struct {
    // Set by passes: the condition is an OR over lanes of a predicate, and a lane whose predicate
    // is false keeps its carries.
    int64_t per_lane;
  } loop; // while
  struct {
    int64_t kind;
    pn_ints lengths;
  } fft;
  struct {
    int64_t kind, dimension;
    int64_t length; // In complex points, each of which is two samples of a real signal.
    int64_t points; // That a thread holds. It divides the length, and has all its prime factors.
  } dft;
  struct {
    int64_t left_side, lower, unit_diagonal, transpose, conjugate;
  } triangular_solve;
  pn_indexing indexing; // gather, scatter
  pn_window window;     // reduce_window, select_and_scatter; windows has strides and dilations
  pn_dot dot;
  pn_collective collective;
  const pn_convolution *convolution;
  const pn_routine *routine;
  const pn_attention *attention;
  const void *box; // Any of the three above, for ir/fields.c.
  pn_custom_call custom_call;
  struct {
    pn_custom_call target; // Without settings.
    pn_bytes description;  // base/foreign_call.h
    int64_t in_place;      // This many leading results overwrite their operands.
  } foreign;
} pn_attributes;
