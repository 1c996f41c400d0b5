// Factorisations and solves: StableHLO's two, and the custom calls for JAX's others.
//
// A custom call means what the JAX primitive of its name does. Routines are column-major, so
// matrices are transposed on the way in and out, except where that only changes the problem.
#include <string.h>

#include "passes/linalg/lowerings.h"
#include "passes/rules.h"

enum { PRODUCT_WORKSPACE = 4 << 20 };

typedef struct {
  pn_value *at[PN_MOST_SOLVER_ARRAYS];
  int count;
} outputs;

#define OUTPUTS(...) \
  ((outputs){{__VA_ARGS__}, sizeof((pn_value *[]){__VA_ARGS__}) / sizeof(pn_value *)})

static void require(pn_builder *builder, bool condition) {
  if (condition) return;
  pn_status status = pn_fail(PN_INVALID_ARGUMENT, "the arrays' types do not suit this solver");
  pn_raise_status(builder->arena, pn_status_at(status, builder->location, "custom_call"));
}

static pn_type type_of(pn_builder *builder, pn_ints batch, pn_solver_array array) {
  const int64_t core[] = {array.columns, array.rows};
  pn_ints dims = {core + 2 - array.rank, array.rank};
  return (pn_type){array.dtype, pn_ints_joined(builder->arena, batch, dims)};
}

// With nothing to solve, operands stay as they are, and bases are the standard ones.
static pn_value *trivial_result(pn_builder *builder, pn_type type, int rank) {
  pn_value *zeros = pn_full(builder, type, 0);
  return rank == 2 ? pn_identity_like(builder, zeros) : zeros;
}

static bool lacks_libraries(const pn_builder *builder) {
  return pn_is_opencl(pn_folding_of(builder)->target);
}

static outputs expanded(pn_builder *builder, const pn_routine *routine, pn_values given) {
  pn_values results = pn_expand_solver(builder, routine, given);
  if (!results.at) {
    pn_status status = pn_fail(PN_UNIMPLEMENTED, "OpenCL devices have no %s; run it on the CPU",
                               pn_routine_name(routine));
    pn_raise_status(builder->arena, pn_status_at(status, builder->location, "custom_call"));
  }
  outputs out = {.count = results.count};
  for (int i = 0; i < PN_MOST_SOLVER_ARRAYS; i++) out.at[i] = results.at[i % results.count];
  return out;
}

// Calls a solver, and returns its results with `info` last. Matrices are transposed both ways,
// unless the caller has made them `column_major`.
static outputs solve(pn_builder *builder, pn_routine_kind kind, pn_solver_problem problem,
                     pn_values given, bool column_major) {
  pn_value *first = given.at[0], *operands[PN_MOST_SOLVER_ARRAYS] = {0};
  pn_ints batch = pn_batch_dims(first, 2);
  problem.batch = pn_ints_product(batch);
  problem.m = pn_last_dim(first, column_major ? 1 : 2);
  problem.n = pn_last_dim(first, column_major ? 2 : 1);
  pn_routine *routine = pn_new_routine(builder, kind, first->type.dtype);
  routine->solver = problem;
  routine->workspace_bytes = problem.block ? PRODUCT_WORKSPACE : 0;
  pn_signature signature = pn_solver_signature(routine);
  routine->in_place = signature.in_place;

  pn_type types[PN_MOST_SOLVER_ARRAYS];
  int ranks[PN_MOST_SOLVER_ARRAYS], count = 0;
  bool empty = false;
  for (int i = 0; i < signature.count; i++) {
    ranks[count] = signature.arrays[i].rank;
    types[count] = type_of(builder, batch, signature.arrays[i]);
    if (i < given.count) {
      bool transposes = ranks[count] == 2 && !column_major;
      operands[i] = transposes ? pn_transpose_matrices(builder, given.at[i]) : given.at[i];
      require(builder, pn_types_equal(operands[i]->type, types[count]));
      empty |= !pn_element_count(types[count]);
    }
    count += pn_is_solver_result(&signature, i);
  }
  if (!empty && lacks_libraries(builder)) return expanded(builder, routine, given);
  pn_values results = {operands, signature.in_place};
  if (!empty) {
    results = pn_call_routine(builder, routine, (pn_values){operands, given.count}, types, count);
  }
  outputs out = {.count = count};
  for (int i = 0; i < PN_MOST_SOLVER_ARRAYS; i++) out.at[i] = first; // None is left null.
  for (int i = 0; i < count; i++) {
    out.at[i] = i < results.count ? results.at[i] : trivial_result(builder, types[i], ranks[i]);
    if (ranks[i] == 2 && !column_major) out.at[i] = pn_transpose_matrices(builder, out.at[i]);
  }
  return out;
}

// Drops `info`, and makes NaN the results of problems that failed or that were not `valid`.
static outputs checked(pn_builder *builder, outputs out, pn_value *valid) {
  pn_value *info = out.at[--out.count];
  pn_value *good = pn_compare(builder, PN_EQ, info, pn_full_like(builder, info, 0));
  if (valid) good = pn_binary(builder, PN_OP_AND, good, valid);
  for (int i = 0; i < out.count; i++) out.at[i] = pn_nan_unless(builder, good, out.at[i]);
  return out;
}

static pn_value *are_finite(pn_builder *builder, pn_value *a) {
  pn_value *finite = pn_unary(builder, PN_OP_IS_FINITE, pn_unary(builder, PN_OP_REAL, a));
  if (pn_is_complex(a->type.dtype)) {
    finite = pn_binary(builder, PN_OP_AND, finite,
                       pn_unary(builder, PN_OP_IS_FINITE, pn_unary(builder, PN_OP_IMAG, a)));
  }
  return pn_reduce_with(builder, PN_OP_AND, finite, PN_INTS(pn_rank(a) - 2, pn_rank(a) - 1));
}

// Iterations may never end on infinities and NaNs, so they get zeros in place of such a matrix.
static outputs iterate(pn_builder *builder, pn_routine_kind kind, pn_solver_problem problem,
                       pn_value *a) {
  pn_value *finite = are_finite(builder, a);
  a = pn_select(builder, pn_spread_like(builder, finite, a), a, pn_full_like(builder, a, 0));
  return checked(builder, solve(builder, kind, problem, PN_VALUES(a), false), finite);
}

static pn_value *widened(pn_builder *builder, pn_value *x) {
  return pn_is_narrow_float(x->type.dtype) ? pn_convert(builder, x, PN_F32) : x;
}

pn_value *pn_lower_cholesky(pn_builder *builder, const pn_node_spec *spec,
                            const pn_target *target) {
  (void)target;
  bool lower = spec->attributes.lower;
  pn_value *a = widened(builder, spec->operands.at[0]);
  if (!lower) a = pn_adjoint(builder, a);
  if (pn_last_dim(a, 1) <= PN_LARGEST_UNROLLED) {
    a = pn_unrolled_cholesky(builder, a);
  } else {
    outputs out = solve(builder, PN_ROUTINE_CHOLESKY, (pn_solver_problem){.lower = true},
                        PN_VALUES(a), false);
    a = pn_triangle(builder, checked(builder, out, NULL).at[0], true);
  }
  return pn_convert(builder, lower ? a : pn_adjoint(builder, a), spec->types[0].dtype);
}

// How many unknowns a generated kernel should find at a time, or 0 if a library should solve.
static int64_t solve_block(const pn_value *a, const pn_target *target) {
  if (!pn_is_gpu(target) || target->wave_size % PN_SOLVE_TILE || pn_is_complex(a->type.dtype) ||
      pn_last_dim(a, 1) <= PN_SOLVE_TILE) {
    return 0;
  }
  int64_t block = PN_LARGEST_SOLVE_BLOCK;
  while (pn_solve_block_bytes(block, a->type.dtype) > target->block_shared_bytes) block /= 2;
  return block;
}

pn_value *pn_lower_triangular_solve(pn_builder *builder, const pn_node_spec *spec,
                                    const pn_target *target) {
  pn_value *a = widened(builder, spec->operands.at[0]), *b = widened(builder, spec->operands.at[1]);
  if (spec->attributes.triangular_solve.conjugate) a = pn_conjugate(builder, a);
  pn_solver_problem how = {.left_side = spec->attributes.triangular_solve.left_side,
                           .lower = spec->attributes.triangular_solve.lower,
                           .unit_diagonal = spec->attributes.triangular_solve.unit_diagonal,
                           .transpose = spec->attributes.triangular_solve.transpose};
  if (pn_last_dim(a, 1) <= PN_LARGEST_UNROLLED) {
    return pn_convert(builder, pn_unrolled_triangular_solve(builder, a, b, &how),
                      spec->types[0].dtype);
  }
  if (lacks_libraries(builder))
    return pn_convert(builder, pn_expand_triangular_solve(builder, a, b, &how),
                      spec->types[0].dtype);
  // Read as column-major, a x = b says x' a' = b'. A vector is its own transpose in memory, so it
  // can stay on the left side, where libraries are quicker.
  bool is_vector = how.left_side && pn_last_dim(b, 1) == 1;
  how.block = solve_block(a, target);
  how.lower = !how.lower;
  how.left_side = is_vector || !how.left_side;
  how.transpose = how.transpose != is_vector;
  if (is_vector) b = pn_transpose_matrices(builder, b);
  pn_value *x = solve(builder, PN_ROUTINE_TRIANGULAR_SOLVE, how, PN_VALUES(b, a), true).at[0];
  return pn_convert(builder, pn_reshape(builder, x, spec->types[0].dims), spec->types[0].dtype);
}

static int64_t setting(const pn_node_spec *spec, const char *name) {
  const pn_custom_call *call = &spec->attributes.custom_call;
  for (int64_t i = 0; i < call->setting_count; i++) {
    if (strcmp(call->settings[i].name, name) == 0) return call->settings[i].value != 0;
  }
  return false;
}

static outputs lu(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0], *factors, *pivots;
  int64_t rows = pn_last_dim(a, 2);
  if (!pn_is_empty(a) && pn_max(rows, pn_last_dim(a, 1)) <= PN_LARGEST_UNROLLED) {
    pn_unrolled_lu(builder, a, &factors, &pivots);
  } else {
    outputs out = solve(builder, PN_ROUTINE_LU, (pn_solver_problem){0}, spec->operands, false);
    factors = out.at[0];
    pivots = pn_binary(builder, PN_OP_SUBTRACT, out.at[1], pn_full_like(builder, out.at[1], 1));
  }
  return OUTPUTS(factors, pivots, pn_permutation_of_pivots(builder, pivots, rows));
}

static outputs permutation(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *pivots = pn_convert(builder, spec->operands.at[0], PN_S32);
  pn_ints dims = spec->types[0].dims;
  require(builder,
          dims.count == pn_rank(pivots) && dims.at[dims.count - 1] >= pn_last_dim(pivots, 1));
  return OUTPUTS(pn_permutation_of_pivots(builder, pivots, dims.at[dims.count - 1]));
}

static outputs qr(pn_builder *builder, const pn_node_spec *spec) {
  pn_routine_kind kind = spec->operands.count == 2 ? PN_ROUTINE_PIVOTED_QR : PN_ROUTINE_QR;
  outputs out = solve(builder, kind, (pn_solver_problem){0}, spec->operands, false);
  out.count--;
  return out;
}

static bool is_for_gpu(const pn_builder *builder) {
  return pn_is_gpu(pn_folding_of(builder)->target);
}

// A GPU's library would take these one after another, and each would leave it mostly idle.
static bool has_many_reflections(pn_builder *builder, const pn_value *a, const pn_value *taus) {
  const int64_t reflectors_per_matrix = 128;
  int64_t batch = pn_ints_product(pn_batch_dims(a, 2));
  require(builder, pn_ints_equal(pn_batch_dims(a, 2), pn_batch_dims(taus, 1)) &&
                       a->type.dtype == taus->type.dtype);
  if (lacks_libraries(builder)) return batch && !pn_is_empty(taus);
  return is_for_gpu(builder) && batch > 1 && !pn_is_empty(taus) &&
         pn_last_dim(taus, 1) / reflectors_per_matrix < batch;
}

static outputs form_q(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0];
  pn_solver_problem problem = {.k = pn_last_dim(spec->operands.at[1], 1)};
  require(builder, pn_last_dim(a, 2) >= pn_last_dim(a, 1) && pn_last_dim(a, 1) >= problem.k);
  if (!problem.k) return OUTPUTS(pn_identity_like(builder, a));
  if (has_many_reflections(builder, a, spec->operands.at[1])) {
    return OUTPUTS(
        pn_apply_reflectors(builder, a, spec->operands.at[1], pn_identity_like(builder, a), false));
  }
  return OUTPUTS(solve(builder, PN_ROUTINE_FORM_Q, problem, spec->operands, false).at[0]);
}

static outputs apply_q(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0], *taus = spec->operands.at[1], *c = spec->operands.at[2];
  pn_solver_problem problem = {.k = pn_last_dim(taus, 1),
                               .left_side = setting(spec, "left"),
                               .transpose = setting(spec, "transpose")};
  require(builder, problem.k <= pn_min(pn_last_dim(a, 2), pn_last_dim(a, 1)));
  a = pn_slice_along(builder, a, pn_rank(a) - 1, 0, problem.k);
  if (has_many_reflections(builder, a, taus) && !pn_is_empty(c)) {
    if (!problem.left_side) c = pn_adjoint(builder, c);
    require(builder, c->type.dtype == a->type.dtype &&
                         pn_ints_equal(pn_batch_dims(a, 1), pn_batch_dims(c, 1)));
    c = pn_apply_reflectors(builder, a, taus, c, problem.transpose == problem.left_side);
    return OUTPUTS(problem.left_side ? c : pn_adjoint(builder, c));
  }
  return OUTPUTS(solve(builder, PN_ROUTINE_APPLY_Q, problem, PN_VALUES(c, a, taus), false).at[0]);
}

static outputs eigh(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.lower = setting(spec, "lower")};
  pn_value *a = pn_triangle(builder, spec->operands.at[0], problem.lower), *vectors, *values;
  if (!is_for_gpu(builder) || pn_is_complex(a->type.dtype) || pn_is_empty(a) ||
      pn_last_dim(a, 1) > PN_LARGEST_JACOBI) {
    return iterate(builder, PN_ROUTINE_EIGH, problem, a);
  }
  pn_jacobi_eigh(builder, problem.lower ? a : pn_adjoint(builder, a), &vectors, &values);
  pn_value *finite = are_finite(builder, a);
  return OUTPUTS(pn_nan_unless(builder, finite, vectors), pn_nan_unless(builder, finite, values));
}

// A wide matrix is the adjoint of a tall one, with the two sets of vectors exchanged.
static outputs svd(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0];
  bool wide = pn_last_dim(a, 2)<pn_last_dim(a, 1), vectors = spec->result_count> 1;
  bool full = vectors && setting(spec, "full_matrices");
  if (wide) a = pn_adjoint(builder, a);
  pn_solver_problem problem = {
      .left_vectors = vectors,
      .right_vectors = vectors,
      .full_matrices = full || pn_last_dim(a, 2) <= PN_LARGEST_BATCHED_SVD};
  outputs out = iterate(builder, PN_ROUTINE_SVD, problem, a);
  if (!vectors) return OUTPUTS(out.at[1]);
  pn_value *u = out.at[2], *v = out.at[3];
  if (!full) u = pn_slice_along(builder, u, pn_rank(u) - 1, 0, pn_last_dim(a, 1));
  return OUTPUTS(out.at[1], wide ? v : u, pn_adjoint(builder, wide ? u : v));
}

static pn_value *shift_columns(pn_builder *builder, pn_value *x, int64_t by) {
  pn_ints zeros = pn_ints_filled(builder->arena, pn_rank(x), 0);
  return pn_pad(builder, x, pn_full(builder, (pn_type){.dtype = x->type.dtype}, 0),
                pn_ints_replaced(builder->arena, zeros, pn_rank(x) - 1, by),
                pn_ints_replaced(builder->arena, zeros, pn_rank(x) - 1, -by), (pn_ints){0});
}

// For a real matrix, LAPACK stores a conjugate pair of eigenvectors as two columns: the real and
// imaginary parts of the one whose eigenvalue has the positive imaginary part.
static pn_value *complex_eigenvectors(pn_builder *builder, pn_value *values, pn_value *packed) {
  if (pn_is_complex(packed->type.dtype)) return packed;
  int rank = pn_rank(packed);
  pn_ints along_rows = pn_ints_replaced(builder->arena, pn_ints_range(builder->arena, 0, rank - 1),
                                        rank - 2, rank - 1);
  pn_value *turn =
      pn_broadcast(builder, pn_unary(builder, PN_OP_IMAG, values), packed->type.dims, along_rows);
  pn_value *zero = pn_full_like(builder, packed, 0);
  pn_value *is_first = pn_compare(builder, PN_GT, turn, zero);
  pn_value *is_real = pn_compare(builder, PN_EQ, turn, zero);
  pn_value *real = pn_select(builder, pn_compare(builder, PN_LT, turn, zero),
                             shift_columns(builder, packed, 1), packed);
  pn_value *imaginary = pn_select(builder, is_first, shift_columns(builder, packed, -1),
                                  pn_unary(builder, PN_OP_NEGATE, packed));
  return pn_binary(builder, PN_OP_COMPLEX, real, pn_select(builder, is_real, zero, imaginary));
}

static outputs eig(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.left_vectors = setting(spec, "compute_left_eigenvectors"),
                               .right_vectors = setting(spec, "compute_right_eigenvectors")};
  outputs all = iterate(builder, PN_ROUTINE_EIG, problem, spec->operands.at[0]);
  outputs out = OUTPUTS(all.at[1]);
  if (problem.left_vectors)
    out.at[out.count++] = complex_eigenvectors(builder, all.at[1], all.at[2]);
  if (problem.right_vectors)
    out.at[out.count++] = complex_eigenvectors(builder, all.at[1], all.at[3]);
  return out;
}

static outputs schur(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.right_vectors = spec->result_count > 1};
  outputs out = iterate(builder, PN_ROUTINE_SCHUR, problem, spec->operands.at[0]);
  out.count = problem.right_vectors ? 2 : 1;
  return out;
}

static pn_value *without_last(pn_builder *builder, pn_value *x) {
  return pn_slice_along(builder, x, pn_rank(x) - 1, 0, pn_max(pn_last_dim(x, 1) - 1, 0));
}

static outputs hessenberg(pn_builder *builder, const pn_node_spec *spec) {
  outputs out =
      solve(builder, PN_ROUTINE_HESSENBERG, (pn_solver_problem){0}, spec->operands, false);
  return OUTPUTS(out.at[0], without_last(builder, out.at[1]));
}

static outputs tridiagonal(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.lower = setting(spec, "lower")};
  outputs out = solve(builder, PN_ROUTINE_TRIDIAGONAL, problem, spec->operands, false);
  return OUTPUTS(out.at[0], out.at[1], without_last(builder, out.at[2]),
                 without_last(builder, out.at[3]));
}

static outputs tridiagonal_solve(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *const *at = spec->operands.at;
  require(builder, pn_last_dim(at[3], 2) >= 3);
  // Shifting there and back zeroes the two entries that lie outside the matrix.
  pn_value *below = shift_columns(builder, shift_columns(builder, at[0], -1), 1);
  pn_value *above = shift_columns(builder, shift_columns(builder, at[2], 1), -1);
  outputs out = solve(builder, PN_ROUTINE_TRIDIAGONAL_SOLVE, (pn_solver_problem){0},
                      PN_VALUES(at[3], below, at[1], above), false);
  return OUTPUTS(checked(builder, out, NULL).at[0]);
}

static outputs sparse_solve(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *const *at = spec->operands.at;
  require(builder, pn_rank(at[3]) == 1);
  pn_value *b = pn_reshape(builder, at[3], PN_INTS(1, pn_dim(at[3], 0)));
  pn_values operands =
      PN_VALUES(b, at[0], pn_convert(builder, at[1], PN_S32), pn_convert(builder, at[2], PN_S32));
  pn_solver_problem problem = {.k = pn_last_dim(at[0], 1)};
  pn_value *has_entries = pn_full(builder, (pn_type){.dtype = PN_PRED}, problem.k > 0);
  outputs out = checked(builder, solve(builder, PN_ROUTINE_SPARSE_SOLVE, problem, operands, true),
                        has_entries);
  return OUTPUTS(pn_reshape(builder, out.at[0], at[3]->type.dims));
}

// Each letter of `operands` is a vector, a matrix or a square one, or a vector of integers.
static const struct solver {
  const char *target, *operands;
  outputs (*lower)(pn_builder *, const pn_node_spec *);
} solvers[] = {
    {"Qr", "m", qr}, // JAX itself gives these two names.
    {"ProductOfElementaryHouseholderReflectors", "mv", form_q},
    {"pinion.lu", "m", lu},
    {"pinion.lu_pivots_to_permutation", "i", permutation},
    {"pinion.geqp3", "mi", qr},
    {"pinion.ormqr", "mvm", apply_q},
    {"pinion.eigh", "s", eigh},
    {"pinion.svd", "m", svd},
    {"pinion.eig", "s", eig},
    {"pinion.schur", "s", schur},
    {"pinion.hessenberg", "s", hessenberg},
    {"pinion.tridiagonal", "s", tridiagonal},
    {"pinion.tridiagonal_solve", "vvvm", tridiagonal_solve},
    {"pinion.spsolve", "viiv", sparse_solve},
};

static void require_solvable_dtype(pn_builder *builder, pn_dtype dtype) {
  if (pn_real_dtype(dtype) == PN_F32 || pn_real_dtype(dtype) == PN_F64) return;
  pn_status status = pn_fail(PN_UNIMPLEMENTED, "Unsupported dtype %s; convert it to f32 or f64",
                             pn_dtypes[dtype].name);
  pn_raise_status(builder->arena, pn_status_at(status, builder->location, "custom_call"));
}

static bool suits(const pn_value *x, char letter) {
  if (letter == 'i' && !pn_is_integer(x->type.dtype)) return false;
  if (letter == 'i' || letter == 'v') return pn_rank(x) >= 1;
  return pn_rank(x) >= 2 && (letter == 'm' || pn_last_dim(x, 1) == pn_last_dim(x, 2));
}

pn_values pn_lower_solver_call(pn_builder *builder, const pn_node_spec *spec) {
  for (const struct solver *solver = solvers; solver < solvers + PN_COUNT_OF(solvers); solver++) {
    if (strcmp(solver->target, spec->attributes.custom_call.target) != 0) continue;
    require(builder, spec->result_count && spec->operands.count == (int)strlen(solver->operands));
    for (int i = 0; i < spec->operands.count; i++) {
      if (solver->operands[i] != 'i')
        require_solvable_dtype(builder, spec->operands.at[i]->type.dtype);
      require(builder, suits(spec->operands.at[i], solver->operands[i]));
    }
    outputs out = solver->lower(builder, spec);
    require(builder, out.count == spec->result_count);
    for (int i = 0; i < out.count; i++)
      require(builder, pn_types_equal(out.at[i]->type, spec->types[i]));
    return pn_values_kept(builder->arena, (pn_values){out.at, out.count});
  }
  return (pn_values){0};
}
