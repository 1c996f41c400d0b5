// Brings the operands of a tiled product into shared memory, one step of the depth at a time.
//
// Past an operand's edge a thread reads the last elements again. Such rows give sums that are never
// stored, and such depths become zeros.
#include "base/numbers.h"
#include "codegen/fragments.h"
#include "codegen/matmul/tile.h"

void pn_lay_out_panel(pn_tile *tile, int side, const pn_multiplier *multiplier, int buffers) {
  pn_panel *panel = &tile->panels[side];
  int rows = tile->tiling->block_rows[side], elements = rows * tile->tiling->step;
  panel->length = tile->problem->depth_minor[side] ? tile->tiling->step : rows;
  multiplier->pad(tile, side, panel);
  panel->elements = elements + elements / panel->length / panel->group * panel->padding;
  panel->array = pn_k_shared(tile->emitter->k,
                             buffers * panel->elements * pn_dtype_bytes(tile->problem->dtype));
}

const pn_index *pn_panel_index(const pn_tile *tile, int side, const pn_index *buffer,
                               const pn_index *row, const pn_index *depth) {
  pn_index_space *space = tile->emitter->space;
  const pn_panel *panel = &tile->panels[side];
  bool depth_minor = tile->problem->depth_minor[side];
  const pn_index *line = depth_minor ? row : depth, *at = depth_minor ? depth : row;
  at = pn_index_scale_add(space, line, panel->length, at);
  at = pn_index_scale_add(space, pn_index_div(space, line, panel->group), panel->padding, at);
  return pn_index_scale_add(space, buffer, panel->elements, at);
}

// The adjacent elements that a thread takes in one pass over a panel.
typedef struct {
  int side, width;
  pn_bound taken;              // A small panel leaves some threads idle.
  const pn_index *row, *depth; // Of the first, in the panel.
  const pn_index *whole_depth; // In the operand, perhaps past its end.
  pn_position positions[8];
} run;

static pn_position operand_position(const pn_tile *tile, int side, const pn_index *row,
                                    const pn_index *depth) {
  pn_index_space *space = tile->emitter->space;
  int64_t batch = pn_dim(tile->task->node->operands.at[side], 1);
  int64_t depth_dimension = pn_depth_dimension(tile->task->node, side);
  const pn_index **position = PN_NEW_ARRAY(space->arena, const pn_index *, PN_TILED_RANK);
  position[0] = pn_index_div(space, tile->batch, batch);
  position[1] = pn_index_mod(space, tile->batch, batch);
  position[depth_dimension] = depth;
  position[depth_dimension ^ 1] = row;
  return position;
}

static run run_of(const pn_tile *tile, const pn_index *step, int side, int pass) {
  pn_index_space *space = tile->emitter->space;
  const pn_matmul_problem *problem = tile->problem;
  bool depth_minor = problem->depth_minor[side];
  run r = {side, .width = pn_fetch_width(problem, side)};
  int length = tile->panels[side].length,
      elements = tile->tiling->block_rows[side] * tile->tiling->step;
  const pn_index *number = pn_index_affine(space, tile->thread, 1, (int64_t)pass * tile->threads);
  r.taken = (pn_bound){number, elements / r.width};
  const pn_index *line = pn_index_digit(space, number, length / r.width, elements / length);
  const pn_index *along =
      pn_index_affine(space, pn_index_mod(space, number, length / r.width), r.width, 0);
  r.row = depth_minor ? line : along;
  r.depth = depth_minor ? along : line;
  r.whole_depth = pn_index_scale_add(space, step, tile->tiling->step, r.depth);

  const pn_index *row = pn_keep_inside(space, pn_tile_sum(tile, tile->first_row[side], r.row, 0),
                                       depth_minor ? 1 : r.width, problem->rows[side]);
  const pn_index *depth =
      pn_keep_inside(space, r.whole_depth, depth_minor ? r.width : 1, problem->depth);
  for (int i = 0; i < r.width; i++) {
    r.positions[i] =
        operand_position(tile, side, pn_index_affine(space, row, 1, depth_minor ? 0 : i),
                         pn_index_affine(space, depth, 1, depth_minor ? i : 0));
  }
  return r;
}

static int pass_count(const pn_tile *tile, int side) {
  return (int)pn_ceil_div((int64_t)tile->tiling->block_rows[side] * tile->tiling->step,
                          (int64_t)tile->threads * pn_fetch_width(tile->problem, side));
}

// Emits the loads behind a value, and where it can, none of the arithmetic that waits for them.
// `seen` holds the values and positions that have been through here.
static void start_loads(const pn_tile *tile, const pn_value *value, pn_position position,
                        pn_map *seen) {
  pn_emitter *emitter = tile->emitter;
  const pn_node *node = value->node;
  int key[] = {value->id, pn_linearize(emitter->space, position, value->type.dims)->id};
  void **visited = pn_map_slot(emitter->arena, seen, key, sizeof key);
  if (*visited) return;
  *visited = seen;
  bool inlined = !tile->task->scope->tensors[value->id];
  if (inlined && pn_has_trait(node->op, PN_ELEMENTWISE)) {
    PN_EACH (operand, node->operands) start_loads(tile, *operand, position, seen);
  } else if (inlined && (pn_has_trait(node->op, PN_REINDEXES) || node->op == PN_OP_CONCATENATE ||
                         node->op == PN_OP_PAD)) {
    for (int i = 0; i < (node->op == PN_OP_PAD ? 1 : node->operands.count); i++) {
      pn_operand_use use = pn_map_operand(emitter->space, node, i, position);
      if (!use.never) start_loads(tile, node->operands.at[i], use.position, seen);
    }
  } else {
    pn_emit_value(emitter, tile->task->scope, value, position);
  }
}

void pn_fetch_step(const pn_tile *tile, int side, const pn_index *step) {
  pn_map seen = {0};
  for (int pass = 0; pass < pass_count(tile, side); pass++) {
    run r = run_of(tile, step, side, pass);
    tile->emitter->vector = r.width;
    for (int i = 0; i < r.width; i++) {
      start_loads(tile, tile->task->node->operands.at[side], r.positions[i], &seen);
    }
  }
}

static pn_element staged(const pn_tile *tile, int side, pn_position position,
                         const pn_index *depth) {
  pn_emitter *emitter = tile->emitter;
  pn_dtype dtype = tile->problem->dtype;
  pn_element x =
      pn_emit_value(emitter, tile->task->scope, tile->task->node->operands.at[side], position);
  if (dtype == PN_F32 && tile->problem->on_matrix_units) x.re = pn_round_to_tf32(emitter->k, x.re);
  return pn_element_select(emitter->k,
                           pn_emit_bound(emitter, (pn_bound){depth, tile->problem->depth}), x,
                           pn_element_zero(emitter->k, dtype));
}

pn_element pn_panel_element(const pn_tile *tile, int side, const pn_index *row,
                            const pn_index *depth) {
  pn_index_space *space = tile->emitter->space;
  pn_position position =
      operand_position(tile, side, pn_keep_inside(space, row, 1, tile->problem->rows[side]),
                       pn_keep_inside(space, depth, 1, tile->problem->depth));
  return staged(tile, side, position, depth);
}

void pn_stage_step(const pn_tile *tile, int side, const pn_index *step, const pn_index *buffer) {
  pn_emitter *emitter = tile->emitter;
  for (int pass = 0; pass < pass_count(tile, side); pass++) {
    run r = run_of(tile, step, side, pass);
    pn_element elements[PN_COUNT_OF(r.positions)];
    emitter->vector = r.width;
    for (int i = 0; i < r.width; i++)
      elements[i] = staged(tile, side, r.positions[i], r.whole_depth);
    pn_reg takes_part = pn_emit_bound(emitter, r.taken);
    pn_store_array(emitter, tile->panels[side].array,
                   pn_panel_index(tile, side, buffer, r.row, r.depth), r.width, elements,
                   takes_part);
  }
}
