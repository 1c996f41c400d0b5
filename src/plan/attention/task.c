// What an attention node reads.
#include "plan/attention.h"
#include "plan/lowering/lowering.h"

// Whether the elements of each chunk lie together, from an aligned start.
static bool is_chunked(pn_index_space *space, const pn_index *flat, const pn_index *within) {
  const pn_index *start = pn_index_scale_add(space, within, -1, flat);
  int64_t length = within->max + 1;
  return !(start->variables & within->variables) && pn_index_step(start) % length == 0 &&
         pn_index_offset(start) % length == 0;
}

pn_chunk_source pn_find_chunk_source(pn_index_space *space, const pn_value *matrix) {
  int rank = pn_rank(matrix);
  int64_t length = PN_CHUNK_BYTES / pn_dtype_bytes(matrix->type.dtype);
  const pn_index *within = pn_index_variable(space, rank, length);
  const pn_index **first = (const pn_index **)pn_any_position(space, matrix->type.dims, 0);
  first[rank - 1] = pn_index_scale_add(
      space, pn_index_variable(space, rank - 1, pn_dim(matrix, rank - 1) / length), length, within);
  pn_position position = first;
  pn_chunk_source best;
  for (const pn_value *value = matrix;; value = value->node->operands.at[0]) {
    const pn_index *flat = pn_linearize(space, position, value->type.dims);
    if (value == matrix || is_chunked(space, flat, within)) {
      best = (pn_chunk_source){value, pn_index_scale_add(space, within, -1, flat)};
    }
    if (!value->node || !pn_has_trait(value->node->op, PN_REINDEXES)) return best;
    position = pn_map_operand(space, value->node, 0, position).position;
  }
}

void pn_describe_attention(pn_lowering *lowering, pn_task *task) {
  pn_planner *planner = lowering->planner;
  const pn_node *node = task->node;
  int matrices = pn_matrix_count(node->attributes.attention);
  for (int i = 0; i < matrices; i++) {
    const pn_value *source = pn_find_chunk_source(&planner->space, node->operands.at[i]).value;
    pn_add_access(planner, task, lowering->scope->tensors[source->id], NULL, false);
  }
  pn_describe_reads(lowering, task, pn_values_after(node->operands, matrices));
  task->seconds = 1e-9 * (double)node->attributes.attention->tiling.nanoseconds;
}
