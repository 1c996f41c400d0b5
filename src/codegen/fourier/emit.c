// Runs a chain's stages in turn on the elements that a thread has of its line.
#include "base/numbers.h"
#include "codegen/commands.h"
#include "codegen/fourier/line.h"

enum { RESIDENT_POINTS = 4096 }; // What a processor should have in registers at the least.

// A thread's elements of one line.
typedef struct {
  pn_element at[2 * PN_MOST_LINE_POINTS];
} share;

typedef struct {
  pn_emitter *emitter;
  const pn_chain *chain;
  pn_line line;
  pn_position across;
  pn_reg inside;  // Threads past the last line repeat it, and store nothing.
  share *results; // By stage.
} chain_kernel;

static int64_t size_of(const chain_kernel *c, const pn_value *value) {
  return pn_dim(value, c->chain->along);
}

// Whether it is a real signal, of which each point holds two samples.
static bool is_paired(const chain_kernel *c, const pn_value *value) {
  return size_of(c, value) == 2 * (int64_t)c->chain->length;
}

static int share_size(const chain_kernel *c, const pn_value *value) {
  int points = c->chain->points;
  return is_paired(c, value) ? 2 * points : points + (size_of(c, value) > c->chain->length);
}

static pn_position position_of(const chain_kernel *c, const pn_value *value, int nth) {
  pn_index_space *space = c->emitter->space;
  const pn_index **position =
      PN_COPY_ARRAY(space->arena, const pn_index *, c->across, pn_rank(value));
  position[c->chain->along] =
      is_paired(c, value) ? pn_index_affine(space, pn_line_point(&c->line, nth / 2), 2, nth % 2)
      : nth < c->chain->points ? pn_line_point(&c->line, nth)
                               : pn_index_constant(space, c->chain->length);
  return position;
}

static int vector_for(const chain_kernel *c, const pn_value *value) {
  return is_paired(c, value) && c->chain->along == pn_rank(value) - 1 ? 2 : 1;
}

static bool is_among(pn_tensors tensors, const pn_tensor *tensor) {
  PN_EACH (other, tensors) {
    if (*other == tensor) return true;
  }
  return false;
}

// Where the thread's `nth` element of `value` is, in a tensor of its shape.
static const pn_index *place_of(const chain_kernel *c, const pn_tensor *tensor,
                                const pn_value *value, int nth) {
  pn_index_space *space = c->emitter->space;
  pn_position position = position_of(c, value, nth);
  if (!is_among(c->chain->tiled, tensor)) return pn_linearize(space, position, value->type.dims);
  int rows = pn_rank(value) - 2;
  const pn_index *flat = pn_linearize(space, position, (pn_ints){value->type.dims.at, rows});
  for (int d = rows; d < rows + 2; d++) {
    flat = pn_index_scale_add(space, flat, pn_ceil_div(pn_dim(value, d), PN_CHAIN_TILE),
                              pn_index_div(space, position[d], PN_CHAIN_TILE));
  }
  for (int d = rows; d < rows + 2; d++) {
    flat = pn_index_scale_add(space, flat, PN_CHAIN_TILE,
                              pn_index_mod(space, position[d], PN_CHAIN_TILE));
  }
  return flat;
}

static bool is_held(const chain_kernel *c, const pn_tensor *tensor) {
  PN_EACH (stage, c->chain->stages) {
    if (pn_task_output(*stage, 0) == tensor) return true;
  }
  return false;
}

static bool follows_from_position(const pn_index *index) {
  if (index->kind == PN_INDEX_LOOKUP || pn_has_bit(index->variables, 63)) return false;
  PN_EACH (term, index->terms) {
    if (!follows_from_position(term->atom)) return false;
  }
  return !index->operand || follows_from_position(index->operand);
}

// Lets a stage that is at its `nth` element find that of a tiled tensor.
static void hold_tiled(const chain_kernel *c, pn_tensor *tensor, const pn_value *input, int nth) {
  pn_emitter *emitter = c->emitter;
  pn_hold_element(emitter, tensor,
                  pn_load_array(emitter, pn_tensor_array(emitter, tensor), tensor->dtype,
                                place_of(c, tensor, input, nth), false));
}

// Starts the loads for one element of a stage. The emitter remembers them, and drops unused ones.
static void fetch_element(const chain_kernel *c, const pn_task *stage, int nth) {
  const pn_value *input = pn_stage_input(stage);
  c->emitter->vector = vector_for(c, input);
  PN_EACH (read, stage->accesses) {
    if (is_held(c, read->tensor) || !follows_from_position(read->index)) continue;
    if (is_among(c->chain->tiled, read->tensor)) {
      hold_tiled(c, read->tensor, input, nth);
    } else {
      pn_load_tensor(c->emitter, read->tensor,
                     pn_index_substitute(c->emitter->space, read->index, position_of(c, input, nth),
                                         pn_rank(input)));
    }
  }
}

static void fetch(const chain_kernel *c, const pn_task *stage) {
  for (int i = 0; i < share_size(c, pn_stage_input(stage)); i++) fetch_element(c, stage, i);
}

static void evaluate(const chain_kernel *c, int number) {
  pn_emitter *emitter = c->emitter;
  const pn_task *stage = c->chain->stages.at[number];
  const pn_value *input = pn_stage_input(stage);
  fetch(c, stage);
  for (int i = 0; i < share_size(c, input); i++) {
    fetch_element(c, stage, i);
    for (int s = 0; s < number; s++)
      pn_hold_element(emitter, pn_task_output(c->chain->stages.at[s], 0), c->results[s].at[i]);
    c->results[number].at[i] = (stage->value ? pn_emit_definition : pn_emit_value)(
        emitter, stage->scope, input, position_of(c, input, i));
  }
}

static void transform(chain_kernel *c, const pn_node *node, pn_element *x) {
  const pn_value *operand = node->operands.at[0], *result = node->results.at[0];
  pn_complex points[PN_MOST_LINE_POINTS + 1] = {0};
  for (int i = 0; i < share_size(c, operand); i++) {
    if (!is_paired(c, operand)) {
      points[i] = (pn_complex){x[i].re, x[i].im};
    } else if (i % 2) {
      points[i / 2] = (pn_complex){x[i - 1].re, x[i].re};
    }
  }
  pn_transform_line(&c->line, (pn_fft_kind)node->attributes.dft.kind, points);
  pn_dtype dtype = result->type.dtype;
  for (int i = 0; i < share_size(c, result); i++) {
    x[i] = is_paired(c, result)
               ? (pn_element){dtype, i % 2 ? points[i / 2].im : points[i / 2].re, 0}
               : (pn_element){dtype, points[i].re, points[i].im};
  }
}

static void store(const chain_kernel *c, const pn_value *value, pn_tensor *tensor,
                  const pn_element *x) {
  pn_emitter *emitter = c->emitter;
  int vector = vector_for(c, value);
  for (int i = 0; i < share_size(c, value); i += vector) {
    pn_reg guard = c->inside;
    if (!is_paired(c, value) && i == c->chain->points)
      guard = pn_both(emitter, guard, pn_is_first(emitter, c->line.thread));
    pn_store_tensor(emitter, tensor, place_of(c, tensor, value, i), vector, &x[i], guard);
  }
}

static void run_stage(chain_kernel *c, int number) {
  const pn_task *stage = c->chain->stages.at[number];
  pn_element *x = c->results[number].at;
  evaluate(c, number);
  if (!stage->value) {
    if (number + 1 < c->chain->stages.count) fetch(c, c->chain->stages.at[number + 1]);
    transform(c, stage->node, x);
  }
  pn_tensor *result = pn_task_output(stage, 0);
  if (is_among(c->chain->exported, result))
    store(c, stage->value ? stage->value : stage->node->results.at[0], result, x);
}

// Returns the number of blocks. A block's lines start at a tile's edge, if that wastes little.
static int64_t place_lines(chain_kernel *c) {
  const pn_chain *chain = c->chain;
  pn_emitter *emitter = c->emitter;
  pn_index_space *space = emitter->space;
  int64_t lines = pn_ints_product(chain->across), run = 1;
  PN_EACH (size, chain->across) run = *size > 1 ? *size : run;
  if (!chain->tiled.count || run < 4 * (int64_t)chain->block_lines) run = lines;
  int64_t run_blocks = pn_ceil_div(run, chain->block_lines), blocks = lines / run * run_blocks;
  const pn_index *block = pn_register_index(emitter, pn_k_block(emitter->k), blocks);
  const pn_index *within = pn_index_scale_add(space, pn_index_mod(space, block, run_blocks),
                                              chain->block_lines, c->line.line);
  c->inside = pn_both(emitter, 0, pn_emit_bound(emitter, (pn_bound){within, run}));
  const pn_index *line = pn_index_scale_add(space, pn_index_div(space, block, run_blocks), run,
                                            pn_index_clamp(space, within, 0, run - 1));
  c->across = pn_delinearize(space, line, chain->across);
  return blocks;
}

void pn_emit_chain(pn_codegen *codegen, const pn_task *task) {
  const pn_chain *chain = task->chain;
  int threads = chain->block_lines * chain->length / chain->points;
  pn_emitter *emitter = pn_begin_kernel(codegen, threads);
  PN_EACH (tensor, chain->exported) pn_declare_written(emitter, *tensor);
  chain_kernel c = {emitter, chain, pn_begin_lines(emitter, chain),
                    .results = PN_NEW_ARRAY(emitter->arena, share, chain->stages.count)};
  int64_t blocks = place_lines(&c);
  for (int s = 0; s < chain->stages.count; s++) run_stage(&c, s);
  pn_k_resident_blocks(emitter->k, (int)pn_ceil_div(RESIDENT_POINTS / chain->points, threads));
  pn_launch_kernel(emitter, blocks, task->seconds);
}
