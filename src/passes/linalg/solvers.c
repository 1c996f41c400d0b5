#include "passes/linalg/solvers.h"

enum { PRODUCT_WORKSPACE = 4 << 20 }; // For the products between the blocks of a generated solve.

void pn_require_suitable(pn_builder *builder, bool condition) {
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

static pn_values expanded(pn_builder *builder, const pn_routine *routine, pn_values given) {
  pn_values results = pn_expand_solver(builder, routine, given);
  if (results.at) return results;
  pn_refuse(builder, PN_OP_CUSTOM_CALL, "OpenCL devices have no %s; run it on the CPU",
            pn_routine_name(routine));
}

// How many columns a generated kernel should take at a time, or 0 if a library should do the work.
static int64_t generated_block(const pn_target *target, const pn_routine *routine) {
  pn_dtype dtype = (pn_dtype)routine->dtype;
  bool solves = routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE;
  bool factorises = routine->kind == PN_ROUTINE_CHOLESKY || routine->kind == PN_ROUTINE_LU;
  if (!pn_has_gpu_libraries(target) || target->wave_size % PN_SOLVE_TILE || pn_is_complex(dtype))
    return 0;
  if (pn_solver_order(routine) <= PN_SOLVE_TILE) return solves || factorises ? PN_SOLVE_TILE : 0;
  int64_t block = solves ? PN_LARGEST_SOLVE_BLOCK : 0;
  while (pn_solve_block_bytes(block, dtype) > target->block_shared_bytes) block /= 2;
  return block;
}

pn_values pn_solve(pn_builder *builder, pn_routine_kind kind, pn_solver_problem problem,
                   pn_values given, bool column_major) {
  pn_value *first = given.at[0], *operands[PN_MOST_SOLVER_ARRAYS] = {0};
  pn_ints batch = pn_batch_dims(first, 2);
  problem.batch = pn_ints_product(batch);
  problem.m = pn_last_dim(first, column_major ? 1 : 2);
  problem.n = pn_last_dim(first, column_major ? 2 : 1);
  pn_routine *routine = pn_new_routine(builder, kind, first->type.dtype);
  routine->solver = problem;
  routine->solver.block = generated_block(pn_target_of(builder), routine);
  if (routine->solver.block && pn_calls_library(routine))
    routine->workspace_bytes = PRODUCT_WORKSPACE;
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
      pn_require_suitable(builder, pn_types_equal(operands[i]->type, types[count]));
      empty |= !pn_element_count(types[count]);
    }
    count += pn_is_solver_result(&signature, i);
  }
  if (!empty && pn_is_opencl(pn_target_of(builder))) return expanded(builder, routine, given);
  pn_values results = {operands, signature.in_place};
  if (!empty) {
    results = pn_call_routine(builder, routine, (pn_values){operands, given.count}, types, count);
  }
  pn_value **out = PN_NEW_ARRAY(builder->arena, pn_value *, count);
  for (int i = 0; i < count; i++) {
    out[i] = i < results.count ? results.at[i] : trivial_result(builder, types[i], ranks[i]);
    if (ranks[i] == 2 && !column_major) out[i] = pn_transpose_matrices(builder, out[i]);
  }
  return (pn_values){out, count};
}

pn_values pn_nan_where_failed(pn_builder *builder, pn_values results, pn_value *valid) {
  int count = results.count - 1;
  pn_value *info = results.at[count], **out = PN_NEW_ARRAY(builder->arena, pn_value *, count);
  pn_value *good = pn_compare(builder, PN_EQ, info, pn_full_like(builder, info, 0));
  if (valid) good = pn_binary(builder, PN_OP_AND, good, valid);
  for (int i = 0; i < count; i++) out[i] = pn_nan_unless(builder, good, results.at[i]);
  return (pn_values){out, count};
}

static pn_value *widened(pn_builder *builder, pn_value *x) {
  return pn_convert(builder, x, pn_f32_if_narrow(x->type.dtype));
}

pn_value *pn_lower_cholesky(pn_builder *builder, const pn_node_spec *spec) {
  bool lower = spec->attributes.lower;
  pn_value *a = widened(builder, spec->operands.at[0]);
  if (!lower) a = pn_adjoint(builder, a);
  if (pn_last_dim(a, 1) <= PN_LARGEST_UNROLLED) {
    a = pn_unrolled_cholesky(builder, a);
  } else {
    pn_values out = pn_solve(builder, PN_ROUTINE_CHOLESKY, (pn_solver_problem){.lower = true},
                             PN_VALUES(a), false);
    a = pn_triangle(builder, pn_nan_where_failed(builder, out, NULL).at[0], true);
  }
  return pn_convert(builder, lower ? a : pn_adjoint(builder, a), spec->types[0].dtype);
}

pn_value *pn_lower_triangular_solve(pn_builder *builder, const pn_node_spec *spec) {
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
  if (pn_is_opencl(pn_target_of(builder)))
    return pn_convert(builder, pn_expand_triangular_solve(builder, a, b, &how),
                      spec->types[0].dtype);
  // Read as column-major, a x = b says x' a' = b'. A vector is its own transpose in memory, so it
  // can stay on the left side, where libraries are quicker.
  bool is_vector = how.left_side && pn_last_dim(b, 1) == 1;
  how.lower = !how.lower;
  how.left_side = is_vector || !how.left_side;
  how.transpose = how.transpose != is_vector;
  if (is_vector) b = pn_transpose_matrices(builder, b);
  pn_value *x = pn_solve(builder, PN_ROUTINE_TRIANGULAR_SOLVE, how, PN_VALUES(b, a), true).at[0];
  return pn_convert(builder, pn_reshape(builder, x, spec->types[0].dims), spec->types[0].dtype);
}
