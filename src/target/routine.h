// A problem for a vendor library, as plain data. The library picks its algorithm at load.
//
// A routine reads its operand buffers and writes its result buffers, in the order given below,
// and may use `workspace_bytes` of scratch. Every field is an int64_t or an array of them, so that
// a routine is hashed, compared and stored as a row of numbers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/dtype.h"

typedef enum {
  PN_ROUTINE_GEMM,        // (a, b[, addend]) -> c
  PN_ROUTINE_CONVOLUTION, // The two other arrays, in their order -> the unknown
  PN_ROUTINE_FFT,         // x -> y, but from complex to real x -> (x destroyed, y)

  // The solvers mean what the LAPACK routines named here do, on column-major matrices.
  // pn_solver_signature gives their operands and results.
  PN_ROUTINE_CHOLESKY,          // potrf
  PN_ROUTINE_TRIANGULAR_SOLVE,  // trsm
  PN_ROUTINE_LU,                // getrf
  PN_ROUTINE_QR,                // geqrf
  PN_ROUTINE_PIVOTED_QR,        // geqp3
  PN_ROUTINE_FORM_Q,            // orgqr
  PN_ROUTINE_APPLY_Q,           // ormqr
  PN_ROUTINE_EIGH,              // syevd
  PN_ROUTINE_SVD,               // gesdd with m >= n, giving v and not its adjoint
  PN_ROUTINE_EIG,               // geev, with complex eigenvalues for any type
  PN_ROUTINE_SCHUR,             // gees
  PN_ROUTINE_HESSENBERG,        // gehrd
  PN_ROUTINE_TRIDIAGONAL,       // sytrd
  PN_ROUTINE_TRIDIAGONAL_SOLVE, // gtsv with m >= 3, and diagonals padded to m with a zero
  PN_ROUTINE_SPARSE_SOLVE,      // Of m compressed rows with k entries in all, for one vector.
  PN_ROUTINE_KIND_COUNT,
} pn_routine_kind;

// The least precision that the inputs of a product may be rounded to.
typedef enum { PN_PRECISION_DEFAULT, PN_PRECISION_HIGH, PN_PRECISION_HIGHEST } pn_precision;

// Strides in elements. The row or the column stride is 1, and the other is a valid BLAS leading
// dimension. An input's batch stride may be 0.
typedef struct {
  int64_t batch, row, column;
} pn_matrix_strides;

// c[batch, m, n] = a[batch, m, k] b[batch, k, n] + addend[batch, m, n], summed in at
// least 32 bits. No size is 0. Operands and results are aligned to `alignment` bytes.
typedef struct {
  int64_t batch, m, n, k;
  pn_matrix_strides a, b, c; // The columns of c are adjacent. The addend is laid out like c.
  int64_t result_dtype;      // Also that of the addend.
  int64_t precision;
  int64_t has_addend;
  int64_t subtracts; // The product is negated.
  int64_t alignment;
} pn_gemm;

typedef enum { PN_CONVOLVED_INPUT, PN_CONVOLVED_FILTER, PN_CONVOLVED_OUTPUT } pn_convolved_array;

// One spatial dimension, padded by the same amount at both ends.
typedef struct {
  int64_t sizes[3]; // By pn_convolved_array.
  int64_t stride, dilation, padding;
} pn_convolved_axis;

// The cross-correlation of input[batch, spatial..., inputs] with filter[outputs, spatial...,
// inputs / groups] into output[batch, spatial..., outputs]. If the unknown is not the output, this
// is the transposed map: the output is a gradient, and so is the result. F16, BF16 or F32.
typedef struct {
  int64_t unknown; // A pn_convolved_array.
  int64_t batch, inputs, outputs, groups;
  int64_t rank; // 2 or 3. Those are the last axes; with 2, the first is trivial.
  pn_convolved_axis axes[3];
  int64_t precision;
} pn_convolution_problem;

// Unscaled transforms of x[batch, lengths...]. The spectrum of a real signal has only the first
// n / 2 + 1 entries of its last dimension, and must be Hermitian where those include both halves.
typedef struct {
  int64_t batch, rank, lengths[3];
  int64_t inverse, real;
} pn_fft_problem;

// A batch of problems whose first operand has m rows and n columns.
typedef struct {
  int64_t batch, m, n;
  int64_t k; // Reflectors, or entries of a sparse matrix.
  int64_t lower, left_side, unit_diagonal;
  int64_t transpose;                   // With APPLY_Q, also conjugate.
  int64_t left_vectors, right_vectors; // Equal for SVD; Schur vectors count as right ones.
  int64_t full_matrices;
  // If set, no library gets this problem. Generated kernels take up to so many columns at a time.
  int64_t block;
  int64_t triangular_solution; // With `block`: the right-hand sides have the zeros that op(a) has.
} pn_solver_problem;

typedef struct {
  int64_t kind;  // A pn_routine_kind.
  int64_t dtype; // Of the first operand.
  int64_t workspace_bytes;
  int64_t in_place; // The first `in_place` results each overwrite the operand at their position.
  union {
    pn_gemm gemm;
    pn_convolution_problem convolution;
    pn_fft_problem fft;
    pn_solver_problem solver;
  };
} pn_routine;

const char *pn_routine_name(const pn_routine *routine);

// How a column-major library sees a matrix: as its transpose, unless `transposed` undoes that.
typedef struct {
  bool transposed;
  int64_t leading_dimension;
} pn_blas_layout;

pn_blas_layout pn_blas_layout_of(pn_matrix_strides strides, int64_t rows, int64_t columns);

// The sizes of one array of a convolution: batch or outputs, features, then the three axes.
void pn_convolved_sizes(const pn_convolution_problem *problem, pn_convolved_array array,
                        int64_t sizes[5]);

double pn_convolved_points(const pn_convolution_problem *problem, pn_convolved_array array);

// Which operand or result of a convolution holds `array`: 0, 1, or 2 for the result.
static inline int pn_convolved_position(const pn_convolution_problem *problem, int64_t array) {
  return array == problem->unknown ? 2 : (int)array - (array > problem->unknown);
}

// A solver's operand or result, for one problem of the batch. Unused sizes are 1.
typedef struct {
  pn_dtype dtype;
  int rank;
  int64_t rows, columns;
} pn_solver_array;

enum { PN_MOST_SOLVER_ARRAYS = 8 };

// The arrays of a solver, each once: first those that are both operand and result, then the other
// operands, then the other results. The last is LAPACK's S32 `info`, which a solver that cannot
// fail may leave unwritten.
typedef struct {
  int in_place, operand_count, count;
  pn_solver_array arrays[PN_MOST_SOLVER_ARRAYS];
} pn_signature;

pn_signature pn_solver_signature(const pn_routine *routine);

static inline bool pn_is_solver_result(const pn_signature *signature, int array) {
  return array < signature->in_place || array >= signature->operand_count;
}

static inline int64_t pn_solver_array_bytes(pn_solver_array array) {
  return array.rows * array.columns * pn_dtype_bytes(array.dtype);
}

// The position of F32, F64, C64 or C128 among the prefixes s, d, c and z.
static inline int pn_blas_type(pn_dtype dtype) {
  return 2 * pn_is_complex(dtype) + (pn_real_dtype(dtype) == PN_F64);
}

static inline pn_dtype pn_complex_dtype(pn_dtype dtype) {
  return pn_real_dtype(dtype) == PN_F64 ? PN_C128 : PN_C64;
}

// The largest matrices whose SVDs are made a batch at a time. They need `full_matrices`.
enum { PN_LARGEST_BATCHED_SVD = 32 };

enum { PN_SOLVE_TILE = 32, PN_LARGEST_SOLVE_BLOCK = 256 };

// The longer side of the matrix that is factorised or solved with.
int64_t pn_solver_order(const pn_routine *routine);

static inline bool pn_is_generated_solver(const pn_routine *routine) {
  return routine->kind >= PN_ROUTINE_CHOLESKY && routine->solver.block;
}

// A generated solve does so for the products between its blocks.
static inline bool pn_calls_library(const pn_routine *routine) {
  return !pn_is_generated_solver(routine) || pn_solver_order(routine) > routine->solver.block;
}

// A generated solver for which the lanes of a wave keep the rows of the matrix in registers.
bool pn_is_wave_solver(const pn_routine *routine);

// The shared memory for a block of a generated solve: padded tiles of its triangle and its sides.
static inline int64_t pn_solve_block_bytes(int64_t block, pn_dtype dtype) {
  int64_t tiles = (block + PN_SOLVE_TILE - 1) / PN_SOLVE_TILE;
  return tiles * (tiles + 3) / 2 * PN_SOLVE_TILE * (PN_SOLVE_TILE + 1) * pn_dtype_bytes(dtype);
}
