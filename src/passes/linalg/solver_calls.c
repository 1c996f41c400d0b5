// The custom calls for the factorisations and solves that StableHLO lacks. Each means what the JAX
// primitive of its name does.
#include <string.h>

#include "passes/linalg/solvers.h"

#define OUTPUTS(...) pn_values_kept(builder->arena, PN_VALUES(__VA_ARGS__))

static bool is_set(const pn_node_spec *spec, const char *name) {
  return pn_setting_of(&spec->attributes.custom_call, name, 0) != 0;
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
static pn_values iterate(pn_builder *builder, pn_routine_kind kind, pn_solver_problem problem,
                         pn_value *a) {
  pn_value *finite = are_finite(builder, a);
  a = pn_select(builder, pn_spread_like(builder, finite, a), a, pn_full_like(builder, a, 0));
  return pn_nan_where_failed(builder, pn_solve(builder, kind, problem, PN_VALUES(a), false),
                             finite);
}

static pn_values lu(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0], *factors, *pivots;
  int64_t rows = pn_last_dim(a, 2);
  if (!pn_is_empty(a) && pn_max(rows, pn_last_dim(a, 1)) <= PN_LARGEST_UNROLLED) {
    pn_unrolled_lu(builder, a, &factors, &pivots);
  } else {
    pn_values out = pn_solve(builder, PN_ROUTINE_LU, (pn_solver_problem){0}, spec->operands, false);
    factors = out.at[0];
    pivots = pn_binary(builder, PN_OP_SUBTRACT, out.at[1], pn_full_like(builder, out.at[1], 1));
  }
  return OUTPUTS(factors, pivots, pn_permutation_of_pivots(builder, pivots, rows));
}

static pn_values permutation(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *pivots = pn_convert(builder, spec->operands.at[0], PN_S32);
  pn_ints dims = spec->types[0].dims;
  pn_require_suitable(
      builder, dims.count == pn_rank(pivots) && dims.at[dims.count - 1] >= pn_last_dim(pivots, 1));
  return OUTPUTS(pn_permutation_of_pivots(builder, pivots, dims.at[dims.count - 1]));
}

static pn_values qr(pn_builder *builder, const pn_node_spec *spec) {
  pn_routine_kind kind = spec->operands.count == 2 ? PN_ROUTINE_PIVOTED_QR : PN_ROUTINE_QR;
  pn_values out = pn_solve(builder, kind, (pn_solver_problem){0}, spec->operands, false);
  return pn_values_part(out, 0, out.count - 1);
}

// A GPU's library would take these one after another, and each would leave it mostly idle.
static bool has_many_reflections(pn_builder *builder, const pn_value *a, const pn_value *taus) {
  const int64_t reflectors_per_matrix = 128;
  int64_t batch = pn_ints_product(pn_batch_dims(a, 2));
  pn_require_suitable(builder, pn_ints_equal(pn_batch_dims(a, 2), pn_batch_dims(taus, 1)) &&
                                   a->type.dtype == taus->type.dtype);
  if (pn_is_opencl(pn_target_of(builder))) return batch && !pn_is_empty(taus);
  return pn_is_gpu(pn_target_of(builder)) && batch > 1 && !pn_is_empty(taus) &&
         pn_last_dim(taus, 1) / reflectors_per_matrix < batch;
}

static pn_values form_q(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0];
  pn_solver_problem problem = {.k = pn_last_dim(spec->operands.at[1], 1)};
  pn_require_suitable(builder,
                      pn_last_dim(a, 2) >= pn_last_dim(a, 1) && pn_last_dim(a, 1) >= problem.k);
  if (!problem.k) return OUTPUTS(pn_identity_like(builder, a));
  if (has_many_reflections(builder, a, spec->operands.at[1])) {
    return OUTPUTS(
        pn_apply_reflectors(builder, a, spec->operands.at[1], pn_identity_like(builder, a), false));
  }
  return OUTPUTS(pn_solve(builder, PN_ROUTINE_FORM_Q, problem, spec->operands, false).at[0]);
}

static pn_values apply_q(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0], *taus = spec->operands.at[1], *c = spec->operands.at[2];
  pn_solver_problem problem = {.k = pn_last_dim(taus, 1),
                               .left_side = is_set(spec, "left"),
                               .transpose = is_set(spec, "transpose")};
  pn_require_suitable(builder, problem.k <= pn_min(pn_last_dim(a, 2), pn_last_dim(a, 1)));
  a = pn_slice_along(builder, a, pn_rank(a) - 1, 0, problem.k);
  if (has_many_reflections(builder, a, taus) && !pn_is_empty(c)) {
    if (!problem.left_side) c = pn_adjoint(builder, c);
    pn_require_suitable(builder, c->type.dtype == a->type.dtype &&
                                     pn_ints_equal(pn_batch_dims(a, 1), pn_batch_dims(c, 1)));
    c = pn_apply_reflectors(builder, a, taus, c, problem.transpose == problem.left_side);
    return OUTPUTS(problem.left_side ? c : pn_adjoint(builder, c));
  }
  return OUTPUTS(
      pn_solve(builder, PN_ROUTINE_APPLY_Q, problem, PN_VALUES(c, a, taus), false).at[0]);
}

static bool suits_jacobi(const pn_builder *builder, const pn_value *a) {
  return pn_is_gpu(pn_target_of(builder)) && !pn_is_complex(a->type.dtype) && !pn_is_empty(a) &&
         pn_last_dim(a, 2) <= PN_LARGEST_JACOBI;
}

static pn_values nan_unless_finite(pn_builder *builder, pn_value *a, pn_values results) {
  pn_value *finite = are_finite(builder, a),
           **out = PN_NEW_ARRAY(builder->arena, pn_value *, results.count);
  for (int i = 0; i < results.count; i++) out[i] = pn_nan_unless(builder, finite, results.at[i]);
  return (pn_values){out, results.count};
}

static pn_values eigh(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.lower = is_set(spec, "lower")};
  pn_value *a = pn_triangle(builder, spec->operands.at[0], problem.lower);
  if (!suits_jacobi(builder, a)) return iterate(builder, PN_ROUTINE_EIGH, problem, a);
  return nan_unless_finite(builder, a,
                           pn_jacobi_eigh(builder, problem.lower ? a : pn_adjoint(builder, a)));
}

// A wide matrix is the adjoint of a tall one, with the two sets of vectors exchanged.
static pn_values svd(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *a = spec->operands.at[0];
  bool wide = pn_last_dim(a, 2) < pn_last_dim(a, 1);
  bool vectors = spec->result_count > 1;
  bool full = vectors && is_set(spec, "full_matrices");
  if (wide) a = pn_adjoint(builder, a);
  pn_solver_problem problem = {
      .left_vectors = vectors,
      .right_vectors = vectors,
      .full_matrices = full || pn_last_dim(a, 2) <= PN_LARGEST_BATCHED_SVD};
  // The routine's first result is the matrix that it has destroyed.
  pn_value *const *out = suits_jacobi(builder, a)
                             ? nan_unless_finite(builder, a, pn_jacobi_svd(builder, a)).at
                             : iterate(builder, PN_ROUTINE_SVD, problem, a).at + 1;
  if (!vectors) return OUTPUTS(out[0]);
  pn_value *u = out[1], *v = out[2];
  if (!full) u = pn_slice_along(builder, u, pn_rank(u) - 1, 0, pn_last_dim(a, 1));
  return OUTPUTS(out[0], wide ? v : u, pn_adjoint(builder, wide ? u : v));
}

static pn_value *shift_columns(pn_builder *builder, pn_value *x, int64_t by) {
  return pn_pad_along(builder, x, pn_rank(x) - 1, by, -by, NULL);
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

static pn_values eig(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.left_vectors = is_set(spec, "compute_left_eigenvectors"),
                               .right_vectors = is_set(spec, "compute_right_eigenvectors")};
  pn_values all = iterate(builder, PN_ROUTINE_EIG, problem, spec->operands.at[0]);
  pn_value *values = all.at[1], *out[3] = {values};
  int count = 1;
  if (problem.left_vectors) out[count++] = complex_eigenvectors(builder, values, all.at[2]);
  if (problem.right_vectors) out[count++] = complex_eigenvectors(builder, values, all.at[3]);
  return pn_values_kept(builder->arena, (pn_values){out, count});
}

static pn_values schur(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.right_vectors = spec->result_count > 1};
  pn_values out = iterate(builder, PN_ROUTINE_SCHUR, problem, spec->operands.at[0]);
  return pn_values_part(out, 0, problem.right_vectors ? 2 : 1);
}

static pn_value *without_last(pn_builder *builder, pn_value *x) {
  return pn_slice_along(builder, x, pn_rank(x) - 1, 0, pn_max(pn_last_dim(x, 1) - 1, 0));
}

static pn_values hessenberg(pn_builder *builder, const pn_node_spec *spec) {
  pn_values out =
      pn_solve(builder, PN_ROUTINE_HESSENBERG, (pn_solver_problem){0}, spec->operands, false);
  return OUTPUTS(out.at[0], without_last(builder, out.at[1]));
}

static pn_values tridiagonal(pn_builder *builder, const pn_node_spec *spec) {
  pn_solver_problem problem = {.lower = is_set(spec, "lower")};
  pn_values out = pn_solve(builder, PN_ROUTINE_TRIDIAGONAL, problem, spec->operands, false);
  return OUTPUTS(out.at[0], out.at[1], without_last(builder, out.at[2]),
                 without_last(builder, out.at[3]));
}

static pn_values tridiagonal_solve(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *const *at = spec->operands.at;
  pn_require_suitable(builder, pn_last_dim(at[3], 2) >= 3);
  // Shifting there and back zeroes the two entries that lie outside the matrix.
  pn_value *below = shift_columns(builder, shift_columns(builder, at[0], -1), 1);
  pn_value *above = shift_columns(builder, shift_columns(builder, at[2], 1), -1);
  pn_values out = pn_solve(builder, PN_ROUTINE_TRIDIAGONAL_SOLVE, (pn_solver_problem){0},
                           PN_VALUES(at[3], below, at[1], above), false);
  return OUTPUTS(pn_nan_where_failed(builder, out, NULL).at[0]);
}

static pn_values sparse_solve(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *const *at = spec->operands.at;
  pn_require_suitable(builder, pn_rank(at[3]) == 1);
  pn_value *b = pn_reshape(builder, at[3], PN_INTS(1, pn_dim(at[3], 0)));
  pn_values operands =
      PN_VALUES(b, at[0], pn_convert(builder, at[1], PN_S32), pn_convert(builder, at[2], PN_S32));
  pn_solver_problem problem = {.k = pn_last_dim(at[0], 1)};
  pn_value *has_entries = pn_scalar(builder, PN_PRED, problem.k > 0);
  pn_values out = pn_nan_where_failed(
      builder, pn_solve(builder, PN_ROUTINE_SPARSE_SOLVE, problem, operands, true), has_entries);
  return OUTPUTS(pn_reshape(builder, out.at[0], at[3]->type.dims));
}

// `operands` has a letter for each: v for vectors, m for matrices, s for square ones, and i for
// vectors of integers.
static const struct solver {
  const char *target, *operands;
  pn_values (*lower)(pn_builder *, const pn_node_spec *);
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
  pn_refuse(builder, PN_OP_CUSTOM_CALL, "Unsupported dtype %s; convert it to f32 or f64",
            pn_dtypes[dtype].name);
}

static bool suits(const pn_value *x, char letter) {
  if (letter == 'i' && !pn_is_integer(x->type.dtype)) return false;
  if (letter == 'i' || letter == 'v') return pn_rank(x) >= 1;
  return pn_rank(x) >= 2 && (letter == 'm' || pn_last_dim(x, 1) == pn_last_dim(x, 2));
}

pn_values pn_lower_solver_call(pn_builder *builder, const pn_node_spec *spec) {
  for (const struct solver *solver = solvers; solver < solvers + PN_COUNT_OF(solvers); solver++) {
    if (strcmp(solver->target, spec->attributes.custom_call.target) != 0) continue;
    pn_require_suitable(
        builder, spec->result_count && spec->operands.count == (int)strlen(solver->operands));
    for (int i = 0; i < spec->operands.count; i++) {
      if (solver->operands[i] != 'i')
        require_solvable_dtype(builder, spec->operands.at[i]->type.dtype);
      pn_require_suitable(builder, suits(spec->operands.at[i], solver->operands[i]));
    }
    pn_values out = solver->lower(builder, spec);
    pn_require_suitable(builder, out.count == spec->result_count);
    for (int i = 0; i < out.count; i++)
      pn_require_suitable(builder, pn_types_equal(out.at[i]->type, spec->types[i]));
    return out;
  }
  return PN_NO_MATCH;
}
