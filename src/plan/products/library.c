// Products as library calls, on views of stored values wherever strides can express them.
#include "base/numbers.h"
#include "plan/lowering/lowering.h"
#include "plan/products/products.h"

// A batch of matrices inside a value.
typedef struct {
  const pn_value *source;
  int64_t offset, strides[3];
} matrix_view;

// False unless `flat` is an aligned offset plus strides that a library takes.
static bool find_strides(const pn_index *flat, pn_ints dims, int element_bytes, matrix_view *view) {
  *view = (matrix_view){.offset = pn_index_offset(flat)};
  if (flat->kind == PN_INDEX_VARIABLE) {
    view->strides[flat->constant] = 1;
  } else if (flat->kind != PN_INDEX_SUM) {
    return false;
  }
  PN_EACH (term, flat->terms) {
    if (term->atom->kind != PN_INDEX_VARIABLE || term->scale < 0) return false;
    view->strides[term->atom->constant] = term->scale;
  }
  if (view->offset * element_bytes % PN_GEMM_ALIGNMENT) return false;
  for (int minor = PN_COLUMN_DIM; minor >= PN_ROW_DIM; minor--) {
    int major = PN_ROW_DIM + PN_COLUMN_DIM - minor;
    if (dims.at[minor] > 1 && view->strides[minor] != 1) continue;
    if (dims.at[major] > 1 && view->strides[major] < dims.at[minor]) continue;
    view->strides[minor] = 1;
    if (dims.at[major] == 1) view->strides[major] = dims.at[minor];
    return true;
  }
  return false;
}

// The view of the earliest value, back through reindexing ops, that a library can take.
static matrix_view view_of(pn_index_space *space, const pn_value *matrices) {
  pn_ints dims = matrices->type.dims;
  pn_position position = pn_any_position(space, dims, 0);
  matrix_view best = {.source = matrices}, view;
  for (const pn_value *value = matrices;; value = value->node->operands.at[value->position]) {
    if (find_strides(pn_linearize(space, position, value->type.dims), dims,
                     pn_dtype_bytes(value->type.dtype), &view)) {
      best = view;
      best.source = value;
    }
    if (pn_defined_by(value, PN_OP_BARRIER) && !pn_placement_of(value)) continue;
    if (!value->node || !pn_has_trait(value->node->op, PN_REINDEXES)) return best;
    position = pn_map_operand(space, value->node, 0, position).position;
  }
}

const pn_value *pn_matrix_source(pn_planner *planner, const pn_node *dot, int operand) {
  return view_of(&planner->space, dot->operands.at[operand]).source;
}

int64_t pn_library_tiles(const pn_gemm *gemm) {
  enum { TILE = 128 };
  return gemm->batch * pn_ceil_div(gemm->m, TILE) * pn_ceil_div(gemm->n, TILE);
}

int64_t pn_most_library_splits(const pn_target *target, const pn_gemm *gemm) {
  enum { LEAST_SPLIT_DEPTH = 512 };
  return pn_min(2 * (int64_t)target->processors / pn_library_tiles(gemm),
                gemm->k / LEAST_SPLIT_DEPTH);
}

// With room for the partial sums of a product that the library splits along its depth.
static int64_t workspace_bytes(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  const int64_t least = 2 << 20, most = 32 << 20;
  if (!pn_has_gpu_libraries(target)) return 0;
  int64_t splits = pn_most_library_splits(target, gemm);
  if (splits <= 1) return least;
  int64_t sums = splits * gemm->batch * gemm->m * gemm->n;
  return pn_min(most, least + sums * pn_max(4, pn_dtype_bytes(dtype)));
}

void pn_describe_library_product(pn_lowering *lowering, pn_task *task) {
  pn_planner *planner = lowering->planner;
  const pn_node *dot = task->node;
  const pn_value *result = dot->results.at[0];
  pn_routine *routine = PN_NEW(planner->arena, pn_routine);
  pn_gemm *gemm = &routine->gemm;
  int64_t depths[] = {pn_depth_dimension(dot, 0), pn_depth_dimension(dot, 1)};
  *gemm = (pn_gemm){pn_dim(result, PN_BATCH_DIM),       pn_dim(result, PN_ROW_DIM),
                    pn_dim(result, PN_COLUMN_DIM),      pn_dim(dot->operands.at[0], depths[0]),
                    .result_dtype = result->type.dtype, .precision = dot->attributes.dot.precision,
                    .alignment = PN_GEMM_ALIGNMENT};
  gemm->c = (pn_matrix_strides){gemm->m * gemm->n, gemm->n, 1};
  for (int side = 0; side < 2; side++) {
    matrix_view view = view_of(&planner->space, dot->operands.at[side]);
    int64_t depth = view.strides[depths[side]],
            free = view.strides[PN_ROW_DIM + PN_COLUMN_DIM - depths[side]];
    *(side ? &gemm->b : &gemm->a) =
        (pn_matrix_strides){view.strides[PN_BATCH_DIM], side ? depth : free, side ? free : depth};
    PN_PUSH(planner->arena, &task->operands,
            (pn_view){lowering->scope->tensors[view.source->id], view.offset});
  }
  routine->kind = PN_ROUTINE_GEMM;
  routine->dtype = dot->operands.at[0]->type.dtype;
  routine->workspace_bytes = workspace_bytes(planner->target, routine->dtype, gemm);
  task->routine = routine;
}
