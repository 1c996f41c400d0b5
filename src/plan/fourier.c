// Gathers tasks into chains. Each starts at a transform, takes in the later tasks that can follow
// it, and then the earlier ones that it reads.
#include "plan/fourier.h"

#include "base/numbers.h"
#include "plan/planner.h"

enum {
  FEWEST_THREADS = 128,
  MOST_THREADS = 512,
  REACH = 64,              // In tasks, either way.
  MOST_HELD_BYTES = 384,   // Of a thread's transforms, which at worst are all in registers at once.
  MOST_INSTRUCTIONS = 400, // Of the elementwise work on one point.
};

static bool is_transform(const pn_task *task) {
  return task->kind == PN_TASK_OWN_EMITTER && task->node->op == PN_OP_DFT && !task->chain;
}

// The dimensions of the tensor that a stage writes.
static pn_ints written_dims(const pn_task *stage) {
  return stage->value ? stage->dims : stage->node->results.at[0]->type.dims;
}

static pn_chain *begin_chain(pn_planner *planner, pn_task *transform) {
  const pn_target *target = planner->target;
  const pn_attributes *how = &transform->node->attributes;
  pn_ints dims = written_dims(transform);
  pn_chain *chain = PN_NEW(planner->arena, pn_chain);
  *chain = (pn_chain){.across = pn_ints_replaced(planner->arena, dims, how->dft.dimension, 1),
                      .dtype = pn_complex_dtype(pn_task_output(transform, 0)->dtype),
                      .along = (int)how->dft.dimension,
                      .length = (int)how->dft.length,
                      .points = (int)how->dft.points};
  for (int d = chain->along + 1; d < dims.count; d++) chain->interleaved |= dims.at[d] > 1;
  int element_bytes = pn_dtype_bytes(chain->dtype);
  int64_t line_threads = chain->length / chain->points, lines = pn_ints_product(chain->across);
  // Strided lines are taken a sector at a time, or up to four where that leaves enough blocks.
  int64_t least = chain->interleaved ? target->sector_bytes / element_bytes : 1;
  for (int i = 0; i < 2 && chain->interleaved; i++) {
    if (2 * least * line_threads <= MOST_THREADS && lines >= 4 * least * target->processors)
      least *= 2;
  }
  int64_t wanted = pn_max(least, pn_ceil_power_of_two(pn_ceil_div(FEWEST_THREADS, line_threads)));
  chain->block_lines = (int)pn_min(wanted, lines);
  PN_PUSH(planner->arena, &chain->stages, transform);
  return chain;
}

static bool conflicts_with_any(pn_tasks tasks, const pn_task *task) {
  PN_EACH (other, tasks) {
    if (pn_task_disturbs(*other, task) || pn_task_disturbs(task, *other)) return true;
  }
  return false;
}

// Whether a stage reads the memory of `tensor`, which has `dims`, only at its own position.
static bool reads_in_step(pn_planner *planner, const pn_task *stage, pn_tensor *tensor,
                          pn_ints dims) {
  const pn_index *own = pn_own_index(planner, dims);
  PN_EACH (access, stage->accesses) {
    if (pn_tensor_root(access->tensor) != pn_tensor_root(tensor)) continue;
    if (access->tensor != tensor || access->index != own ||
        !pn_ints_equal(dims, pn_stage_input(stage)->type.dims)) {
      return false;
    }
  }
  return true;
}

static bool can_follow(pn_planner *planner, const pn_task *earlier, const pn_task *later) {
  return !pn_task_touches(earlier, pn_task_output(later, 0)) &&
         reads_in_step(planner, later, pn_task_output(earlier, 0), written_dims(earlier));
}

bool pn_chain_can_overwrite(pn_planner *planner, const pn_chain *chain, pn_tensor *input,
                            const pn_tensor *output) {
  const pn_task *writer = NULL;
  for (int i = chain->stages.count - 1; i >= 0; i--) {
    const pn_task *stage = chain->stages.at[i];
    if (pn_task_output(stage, 0) == output) writer = stage;
    if (!pn_task_touches(stage, input)) continue;
    if (!writer || !reads_in_step(planner, stage, input, written_dims(writer))) return false;
  }
  return input->dtype == output->dtype;
}

static bool runs_along_lines(pn_arena *arena, const pn_chain *chain, const pn_task *task) {
  const pn_attributes *how = is_transform(task) ? &task->node->attributes : NULL;
  if (!how && (task->kind != PN_TASK_MAP || !task->defines_value)) return false;
  pn_ints dims = written_dims(task);
  if (dims.count != chain->across.count ||
      !pn_ints_equal(pn_ints_replaced(arena, dims, chain->along, 1), chain->across)) {
    return false;
  }
  int64_t size = dims.at[chain->along], length = chain->length;
  if (!how) return size == length || size == length + 1 || size == 2 * length;
  return how->dft.dimension == chain->along && how->dft.length == length &&
         how->dft.points == chain->points &&
         pn_complex_dtype(pn_task_output(task, 0)->dtype) == chain->dtype;
}

static int held_bytes(const pn_chain *chain, const pn_task *stage) {
  return stage->value ? 0 : chain->points * pn_dtype_bytes(chain->dtype);
}

static bool has_room(const pn_chain *chain, const pn_task *task) {
  int bytes = held_bytes(chain, task);
  double instructions = task->instructions;
  PN_EACH (stage, chain->stages) {
    bytes += held_bytes(chain, *stage);
    instructions += (*stage)->instructions;
  }
  return bytes <= MOST_HELD_BYTES && instructions <= MOST_INSTRUCTIONS;
}

// A map that is not tied to the chain is left to fuse with something else.
static bool try_stage(pn_planner *planner, pn_chain *chain, pn_task *task, bool first) {
  if (!runs_along_lines(planner->arena, chain, task) || !has_room(chain, task)) return false;
  if (task->value && !conflicts_with_any(chain->stages, task)) return false;
  PN_EACH (stage, chain->stages) {
    if (!can_follow(planner, first ? task : *stage, first ? *stage : task)) return false;
  }
  PN_PUSH(planner->arena, &chain->stages, task);
  for (int i = chain->stages.count - 1; first && i >= 0; i--)
    chain->stages.at[i] = i ? chain->stages.at[i - 1] : task;
  return true;
}

static int count_accesses(const pn_chain *chain, const pn_tensor *tensor) {
  int count = 0;
  PN_EACH (stage, chain->stages) {
    PN_EACH (access, (*stage)->accesses) count += access->tensor == tensor;
  }
  return count;
}

static bool is_written(const pn_chain *chain, const pn_tensor *tensor) {
  PN_EACH (stage, chain->stages) {
    if (pn_task_output(*stage, 0) == tensor) return true;
  }
  return false;
}

static double chain_time(const pn_planner *planner, const pn_task *task) {
  const double instructions_per_level = 7;
  const pn_chain *chain = task->chain;
  const pn_target *target = planner->target;
  double bytes = 0, instructions = 0, lines = (double)pn_ints_product(chain->across);
  PN_EACH (access, task->accesses) bytes += (double)pn_tensor_bytes(access->tensor);
  PN_EACH (stage, chain->stages) {
    instructions += (*stage)->instructions * (double)pn_element_count(pn_stage_input(*stage)->type);
    if (!(*stage)->value)
      instructions += instructions_per_level * lines * chain->length * pn_ceil_log2(chain->length);
  }
  return pn_empty_kernel_time(target) + pn_blend(pn_streaming_time(target, bytes, 0),
                                                 pn_streaming_time(target, 0, 1.2 * instructions));
}

// The task that stands for the chain, with what it touches in memory.
static pn_task *finish_chain(pn_planner *planner, pn_chain *chain, const pn_task *transform) {
  pn_task *task = PN_NEW(planner->arena, pn_task);
  *task = (pn_task){.kind = PN_TASK_OWN_EMITTER,
                    .scope = transform->scope,
                    .node = transform->node,
                    .chain = chain};
  PN_EACH (stage, chain->stages) {
    pn_tensor *result = pn_task_output(*stage, 0);
    if (result->access_count == count_accesses(chain, result)) continue;
    PN_PUSH(planner->arena, &chain->exported, result);
    pn_add_access(planner, task, result, NULL, true);
  }
  pn_map seen = {0};
  PN_EACH (stage, chain->stages) {
    PN_EACH (read, (*stage)->accesses) {
      void **slot = pn_tensor_slot(planner->arena, &seen, read->tensor);
      if (!*slot && !is_written(chain, read->tensor))
        pn_add_access(planner, task, read->tensor, NULL, false);
      *slot = task;
    }
  }
  task->seconds = chain_time(planner, task);
  return task;
}

// Adds the later tasks that can be stages, and clears their places. Others that the chain now needs
// stay where they are, and so it moves down to its last stage, followed by those that wait for it.
static int extend_forwards(pn_planner *planner, pn_chain *chain, pn_tasks tasks, int start,
                           pn_tasks *waiting) {
  int last = start, passed = 0;
  tasks.at[start] = NULL;
  for (int i = start + 1; i < pn_min(start + REACH, tasks.count); i++) {
    pn_task *task = tasks.at[i];
    bool waits = conflicts_with_any(*waiting, task);
    if (!waits && try_stage(planner, chain, task, false)) {
      tasks.at[last = i] = NULL;
      passed = waiting->count;
    } else if (waits || conflicts_with_any(chain->stages, task)) {
      PN_PUSH(planner->arena, waiting, task);
    }
  }
  waiting->count = passed;
  for (int i = start, next = 0; next < passed; i++) {
    if (tasks.at[i] != waiting->at[next]) continue;
    tasks.at[i] = NULL;
    next++;
  }
  return last;
}

// Adds the earlier maps that can move down to `last`, and clears their places.
static void extend_backwards(pn_planner *planner, pn_chain *chain, pn_tasks tasks, int last) {
  pn_tasks between = {0};
  for (int i = last; i >= pn_max(last - REACH, 0); i--) {
    pn_task *task = tasks.at[i];
    if (!task) continue;
    if (task->value && !conflicts_with_any(between, task) &&
        try_stage(planner, chain, task, true)) {
      tasks.at[i] = NULL;
    } else {
      PN_PUSH(planner->arena, &between, task);
    }
  }
}

// A tensor that a chain writes, and that may be stored in tiles.
typedef struct {
  pn_ints dims;
  int accesses; // By chains that could take it in tiles.
  bool by_columns;
} tile_candidate;

static bool suits_tiles(const pn_chain *chain) {
  int rank = chain->across.count, line_threads = chain->length / chain->points;
  if (rank < 2 || chain->along < rank - 2) return false;
  int other = chain->along == rank - 1 ? rank - 2 : rank - 1;
  if (chain->across.at[other] < 8 * (int64_t)PN_CHAIN_TILE) return false;
  return chain->along == rank - 1 ? 2 * line_threads <= MOST_THREADS
                                  : chain->block_lines <= PN_CHAIN_TILE;
}

static void vote_for_tiles(pn_planner *planner, const pn_chain *chain, pn_map *candidates) {
  PN_EACH (stage, chain->stages) {
    PN_EACH (access, (*stage)->accesses) {
      pn_tensor *tensor = access->tensor;
      void **slot = pn_tensor_slot(planner->arena, candidates, tensor);
      if (!*slot && access->written) {
        *slot = PN_COPY_ARRAY(planner->arena, tile_candidate,
                              (&(tile_candidate){.dims = written_dims(*stage)}), 1);
      }
      tile_candidate *c = *slot;
      if (!c || !(access->written || reads_in_step(planner, *stage, tensor, c->dims))) continue;
      c->accesses++;
      c->by_columns |= chain->along < c->dims.count - 1;
    }
  }
}

static void take_tiles(pn_planner *planner, const pn_task *task, const pn_map *candidates) {
  pn_chain *chain = task->chain;
  PN_EACH (access, task->accesses) {
    pn_tensor *tensor = access->tensor;
    const tile_candidate *c = pn_tensor_entry(candidates, tensor);
    if (!c || !c->by_columns || c->accesses != tensor->access_count) continue;
    PN_PUSH(planner->arena, &chain->tiled, tensor);
    tensor->count = 1;
    for (int d = 0; d < c->dims.count; d++)
      tensor->count *= pn_round_up(c->dims.at[d], d < c->dims.count - 2 ? 1 : PN_CHAIN_TILE);
  }
  if (!chain->tiled.count || chain->interleaved) return;
  chain->interleaved = true;
  chain->block_lines =
      (int)pn_min(chain->block_lines > PN_CHAIN_TILE ? 2 * PN_CHAIN_TILE : PN_CHAIN_TILE,
                  MOST_THREADS / (chain->length / chain->points));
}

static void lay_out_in_tiles(pn_planner *planner, pn_tasks tasks) {
  pn_map candidates = {0};
  PN_EACH (task, tasks) {
    if ((*task)->chain && suits_tiles((*task)->chain))
      vote_for_tiles(planner, (*task)->chain, &candidates);
  }
  PN_EACH (task, tasks) {
    if ((*task)->chain) take_tiles(planner, *task, &candidates);
  }
}

// The empty places that a chain leaves all lie behind the next task to be looked at.
pn_tasks pn_chain_transforms(pn_planner *planner, pn_tasks tasks) {
  tasks.at = PN_COPY_ARRAY(planner->arena, pn_task *, tasks.at, tasks.count);
  for (int start = 0; start < tasks.count; start++) {
    pn_task *transform = tasks.at[start];
    if (!transform || !is_transform(transform)) continue;
    pn_tasks waiting = {0};
    pn_chain *chain = begin_chain(planner, transform);
    int last = extend_forwards(planner, chain, tasks, start, &waiting), next = start;
    extend_backwards(planner, chain, tasks, last);
    pn_tasks stretch = {0};
    for (int i = start; i < last; i++) {
      if (tasks.at[i]) PN_PUSH(planner->arena, &stretch, tasks.at[i]);
    }
    PN_PUSH(planner->arena, &stretch, finish_chain(planner, chain, transform));
    PN_EACH (task, waiting) PN_PUSH(planner->arena, &stretch, *task);
    while (next + stretch.count <= last) tasks.at[next++] = NULL;
    PN_EACH (task, stretch) tasks.at[next++] = *task;
    start = last - stretch.count;
  }
  pn_tasks chained = pn_without_gaps(planner, tasks);
  lay_out_in_tiles(planner, chained);
  return chained;
}
