// Scatters of many updates into few elements, where a GPU's atomics would queue up. A batch of
// scatters into small copies can instead run in shared memory.
#include "ir/collectives.h"
#include "passes/simplify/simplify.h"

enum {
  LARGEST_COPY_BYTES = 48 << 10,
  FEWEST_UPDATES = 1 << 18,
  UPDATES_PER_ELEMENT = 4, // Of each copy, to repay filling and reducing it.
  COPIES_PER_PROCESSOR = 4,
};

// Replaces the first `rank` dimensions by two, the first of which counts `copies`.
static pn_value *deal_out(pn_builder *builder, pn_value *x, int rank, int64_t copies,
                          pn_value *fill) {
  pn_arena *arena = builder->arena;
  pn_ints rest = pn_ints_part(x->type.dims, rank, pn_rank(x) - rank);
  int64_t count = pn_ints_product(pn_ints_part(x->type.dims, 0, rank));
  int64_t share = pn_round_up(pn_ceil_div(count, copies), 8); // Keeps vectors aligned.
  x = pn_reshape(builder, x, pn_ints_joined(arena, PN_INTS(count), rest));
  x = pn_pad_along(builder, x, 0, 0, copies * share - count, fill);
  return pn_reshape(builder, x, pn_ints_joined(arena, PN_INTS(copies, share), rest));
}

pn_values pn_privatise_scatter(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  pn_arena *arena = builder->arena;
  const pn_target *target = pn_target_of(builder);
  pn_indexing how = spec->attributes.indexing;
  pn_op op = pn_region_op(spec->regions.at[0]);
  if (!pn_is_gpu(target) || how.unique || how.operand_batch_dims.count ||
      (op != PN_OP_ADD && op != PN_OP_MINIMUM && op != PN_OP_MAXIMUM)) {
    return PN_NO_MATCH;
  }
  pn_value *x = spec->operands.at[0], *indices = spec->operands.at[1],
           *updates = spec->operands.at[2];
  pn_type wide = {pn_f32_if_narrow(x->type.dtype), x->type.dims};
  int rank = pn_rank(updates) - how.window_dims.count;
  int64_t count = pn_element_count(updates->type);
  // A power of two is the likeliest to divide the updates.
  int64_t copies = pn_min(count / (UPDATES_PER_ELEMENT * pn_element_count(wide)),
                          COPIES_PER_PROCESSOR * (int64_t)target->processors);
  if (pn_byte_size(wide) > LARGEST_COPY_BYTES || count < FEWEST_UPDATES ||
      2 * copies < target->processors || how.index_vector_dim != rank ||
      (how.window_dims.count && how.window_dims.at[0] != rank)) {
    return PN_NO_MATCH;
  }
  copies = (int64_t)1 << pn_floor_log2(copies);

  // Only -0 leaves a -0 as it is, and an array of +0 never gets one.
  pn_value *nothing =
      (pn_is_filled_with(x, 0) ? pn_identity_of : pn_neutral)(builder, op, wide.dtype);
  pn_value *origin = pn_integer(builder, (pn_type){.dtype = indices->type.dtype}, 0);
  pn_type all = {wide.dtype, pn_ints_joined(arena, PN_INTS(copies), wide.dims)};
  how.window_dims = pn_ints_shifted(arena, how.window_dims, 2 - rank);
  how.collapsed_dims = pn_ints_shifted(arena, how.collapsed_dims, 1);
  how.start_dims = pn_ints_shifted(arena, how.start_dims, 1);
  how.operand_batch_dims = how.indices_batch_dims = pn_ints_range(arena, 0, 1);
  how.index_vector_dim = 2;
  how.sorted = false;
  pn_values operands =
      PN_VALUES(pn_broadcast_scalar(builder, nothing, all.dims),
                deal_out(builder, indices, rank, copies, origin),
                deal_out(builder, pn_convert(builder, updates, wide.dtype), rank, copies, nothing));
  pn_node_spec batched = {PN_OP_SCATTER, operands, &all, 1, .attributes.indexing = how};
  const pn_graph *combiner = pn_op_region(arena, op, wide.dtype);
  pn_values filled = pn_build_with_region(builder, batched, combiner);
  pn_value *totals = pn_reduce(builder, filled, PN_VALUES(nothing), PN_INTS(0), combiner).at[0];
  totals = pn_binary(builder, op, pn_convert(builder, x, wide.dtype), totals);
  return pn_match(builder, pn_convert(builder, totals, x->type.dtype));
}
