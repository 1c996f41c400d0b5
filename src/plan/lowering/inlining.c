// Which values are stored, and which are computed again wherever they are needed.
//
// Going backwards, each value learns in how many distinct ways it is read. One read once is inlined
// for free. Going forwards, the model then weighs each of the others: the repeated work against the
// trip through memory. Storing is the cautious choice, since grouping can still keep a stored value
// in registers.
#include <limits.h>
#include <math.h>

#include "base/numbers.h"
#include "plan/attention.h"
#include "plan/lowering/lowering.h"
#include "plan/products/products.h"

enum {
  MOST_INLINED_FOLDS = 16,
  MOST_JOINED_OPERANDS = 8, // An inlined concatenate evaluates them all.
  LARGE_CONCATENATE = 1 << 15,
  MOST_INLINED_NODES = 1000, // Caps the size of a task,
  MOST_INLINED_DEPTH = 300,  // and the recursion of those who walk it.
  MOST_INDEX_COPIES = 256,
  MOST_TRACKED_READS = 6,
  LONG_LINE = 1 << 16,
  LONG_COMPUTATION = 150, // In instructions.
};

// Each copy of an instruction lengthens a thread's path and the compile.
static const double seconds_per_copied_instruction = 8e-9;

// One way of reading a value: by one task, through one chain of index ops.
typedef struct {
  uint64_t signature; // A hash of the task and the chain.
  double evaluations; // Of elements, when it runs.
  double copies;      // Of the value's code.
} reading;

// A reshape splits a flat index into digits. If an op under it moves those, they may not join
// again, and the next reshape repeats all of them in each of its own. These bound how often an
// inlined value repeats its index, when it is read by position and through a reshape.
typedef struct {
  int64_t by_position, reshaped;
} index_copies;

// All the readings of a value, and what inlining it would bring along.
typedef struct {
  reading tracked[MOST_TRACKED_READS]; // The first ones.
  int count;
  double evaluations, copies;
  bool forced; // It must be stored.
  bool is_update_target;
  bool is_looked_up;   // By a gather, whose repeated reads share nothing.
  bool ends_transform; // Storing it would save storing the result of a transform.
  double size;         // In nodes, with its share of those inlined into it.
  int depth;
  index_copies index;
} demand;

typedef struct {
  pn_lowering *lowering;
  demand *demands; // By value id.
} chooser;

bool pn_is_small_reduce(const pn_node *node) {
  if (node->op != PN_OP_REDUCE || node->results.count > 1) return false;
  return pn_element_count(node->operands.at[0]->type) <=
         MOST_INLINED_FOLDS * pn_element_count(node->results.at[0]->type);
}

const pn_value *pn_same_elements(const pn_value *value) {
  if (pn_placement_of(value)) return NULL;
  if (pn_defined_by(value, PN_OP_BARRIER)) return value->node->operands.at[value->position];
  return pn_defined_by(value, PN_OP_RESHAPE) ? value->node->operands.at[0] : NULL;
}

// Inlining it adds nothing but index arithmetic.
static bool is_free(const pn_node *node) {
  return !node->operands.count || node->op == PN_OP_BARRIER || pn_has_trait(node->op, PN_REINDEXES);
}

static bool can_inline(const pn_node *node) {
  switch (node->op) {
  case PN_OP_AFTER_ALL: return false;
  case PN_OP_PAD:
  case PN_OP_CONCATENATE:
  case PN_OP_DYNAMIC_SLICE:
  case PN_OP_GATHER: return true;
  default:
    return is_free(node) || pn_has_trait(node->op, PN_ELEMENTWISE) || pn_is_small_reduce(node);
  }
}

static double elements(const pn_value *value) { return (double)pn_element_count(value->type); }

static void add_reading(chooser *c, const pn_value *value, reading added) {
  demand *d = &c->demands[value->id];
  c->lowering->facts[value->id].needed = true;
  for (int i = 0; i < pn_min(d->count, MOST_TRACKED_READS); i++) {
    if (d->tracked[i].signature == added.signature) return;
  }
  if (d->count < MOST_TRACKED_READS) d->tracked[d->count] = added;
  d->count++;
  d->evaluations += added.evaluations;
  d->copies += added.copies;
}

// Hands the readings of `value` on to an operand that is read `fanout` times for each.
static void pass_on(chooser *c, const pn_value *value, const pn_value *operand, uint64_t path,
                    double fanout) {
  const demand *d = &c->demands[value->id];
  reading untracked = {pn_hash_mix(path, (uint64_t)value->id), d->evaluations, d->copies};
  for (int i = 0; i < pn_min(d->count, MOST_TRACKED_READS); i++) {
    reading r = d->tracked[i];
    untracked.evaluations -= r.evaluations;
    untracked.copies -= r.copies;
    uint64_t signature = path ? pn_hash_mix(r.signature, path) : r.signature;
    add_reading(c, operand, (reading){signature, r.evaluations * fanout, r.copies * fanout});
  }
  if (d->count > MOST_TRACKED_READS) add_reading(c, operand, untracked);
  c->demands[operand->id].is_looked_up |= d->is_looked_up;
}

// Stores `source`, and keeps the views that lead from it to `value`.
static void force(chooser *c, const pn_value *value, const pn_value *source) {
  for (; value != source; value = value->node->operands.at[value->position]) {
    c->lowering->facts[value->id].needed = true;
  }
  c->lowering->facts[source->id].needed = c->demands[source->id].forced = true;
}

static void force_dense(chooser *c, const pn_value *value) {
  const pn_value *source = value;
  while (pn_same_elements(source)) source = pn_same_elements(source);
  force(c, value, source);
}

int pn_taken_operands(const pn_node *node) {
  switch (node->op) {
  case PN_OP_DYNAMIC_UPDATE_SLICE:
  case PN_OP_SCATTER:
  case PN_OP_WHILE:
  case PN_OP_REPEAT: return node->results.count;
  case PN_OP_FOREIGN_CALL: return (int)node->attributes.foreign.in_place;
  case PN_OP_ROUTINE: return (int)node->attributes.routine->in_place;
  case PN_OP_COLLECTIVE: return node->attributes.collective.kind == PN_RAGGED_ALL_TO_ALL;
  default: return 0;
  }
}

static bool reads_dense_tensors(pn_op op) {
  return op == PN_OP_WHILE || op == PN_OP_REPEAT || op == PN_OP_CASE || op == PN_OP_ROUTINE ||
         op == PN_OP_AFTER_ALL || pn_has_trait(op, PN_EFFECTFUL);
}

static double domain_size(const pn_node *node) {
  if (pn_is_update(node)) return elements(pn_windowed_array(node));
  bool by_result = can_inline(node) && node->op != PN_OP_REDUCE;
  return elements(by_result ? node->results.at[0] : node->operands.at[0]);
}

// The stored value that a node reads in an operand's place, or NULL.
static const pn_value *viewed_source(pn_planner *planner, const pn_node *node, int operand) {
  if (node->op == PN_OP_ATTENTION && operand < pn_matrix_count(node->attributes.attention)) {
    return pn_find_chunk_source(&planner->space, node->operands.at[operand]).value;
  }
  bool by_library = node->op == PN_OP_DOT && !pn_is_tiled_product(node);
  return by_library ? pn_matrix_source(planner, node, operand) : NULL;
}

// A long line is read twice, which is best not done a sector for each element.
static bool scans_across_rows(const pn_node *node, const pn_value *operand) {
  const pn_node *transpose = pn_defined_by(operand, PN_OP_TRANSPOSE);
  int last = pn_rank(operand) - 1;
  return node->op == PN_OP_SCAN && transpose && transpose->attributes.dimensions.at[last] != last &&
         pn_dim(operand, last) >= LONG_LINE;
}

// The demands of a node that is a task of its own.
static void demand_operands(chooser *c, const pn_node *node) {
  bool in_pieces =
      node->op == PN_OP_CONCATENATE && c->lowering->facts[node->results.at[0]->id].in_pieces;
  uint64_t task = pn_hash_mix(0, (uint64_t)node->id);
  for (int i = 0; i < node->operands.count; i++) {
    const pn_value *operand = node->operands.at[i];
    const pn_value *source = viewed_source(c->lowering->planner, node, i);
    uint64_t alone = pn_hash_mix(task, (uint64_t)i); // Shares nothing with the other operands.
    if (source) {
      force(c, operand, source);
    } else if (i < pn_taken_operands(node) || in_pieces) {
      add_reading(c, operand, (reading){alone, elements(operand), 1});
    } else if (pn_is_tiled_product(node)) {
      // Unlike what a broadcast repeats, what several tiles need is shared by no thread.
      pn_refetch refetch = pn_tiled_refetch(c->lowering->planner->target, node, i);
      double times = refetch.times > 1 ? refetch.times * PN_FEW_POINTS : 1;
      add_reading(c, operand, (reading){alone, times * elements(operand), refetch.copies});
    } else if (node->op == PN_OP_ATTENTION) {
      // Blocks share no work, so only what is cheap is worth computing there.
      add_reading(c, operand,
                  (reading){alone, 2 * PN_FEW_POINTS * elements(operand), PN_FEW_POINTS});
    } else if (reads_dense_tensors(node->op) || scans_across_rows(node, operand)) {
      force_dense(c, operand);
    } else {
      double copies =
          pn_is_small_reduce(node) ? domain_size(node) / elements(node->results.at[0]) : 1;
      add_reading(c, operand, (reading){task, domain_size(node), copies});
    }
  }
}

// Reindexing ops that read the same way, such as equal transposes of different values, get one
// path. No path is 0, which stands for reading in step.
static uint64_t path_through(chooser *c, const pn_node *node, int operand) {
  if (!pn_has_trait(node->op, PN_REINDEXES))
    return pn_hash_mix((uint64_t)node->id, (uint64_t)operand) | 1;
  pn_index_space *space = &c->lowering->planner->space;
  pn_position result = pn_any_position(space, node->results.at[0]->type.dims, 0);
  pn_position read = pn_map_operand(space, node, 0, result).position;
  return pn_hash_mix(UINT64_MAX,
                     (uint64_t)pn_linearize(space, read, node->operands.at[0]->type.dims)->id) |
         1;
}

static void pass_through(chooser *c, const pn_node *node) {
  const pn_value *result = node->results.at[0];
  for (int i = 0; i < node->operands.count; i++) {
    const pn_value *operand = node->operands.at[i];
    if (node->op == PN_OP_BARRIER) {
      pass_on(c, node->results.at[i], operand, 0, 1);
    } else if (pn_has_trait(node->op, PN_ELEMENTWISE)) {
      pass_on(c, result, operand, 0, 1);
    } else {
      bool folded = node->op == PN_OP_REDUCE && i == 0;
      pass_on(c, result, operand, path_through(c, node, i),
              folded ? elements(operand) / elements(result) : 1);
    }
  }
}

static bool is_shared(const demand *d, const pn_value *value) {
  return !is_free(value->node) && (d->count > 1 || d->evaluations > 1.01 * elements(value));
}

static bool is_computed(const pn_value *value) {
  while (value->node && pn_has_trait(value->node->op, PN_REINDEXES)) {
    value = value->node->operands.at[0];
  }
  return value->node && can_inline(value->node) && !is_free(value->node);
}

static bool wants_pieces(const chooser *c, const pn_node *node) {
  if (node->op != PN_OP_CONCATENATE) return false;
  if (node->operands.count > MOST_JOINED_OPERANDS) return true;
  const pn_value *result = node->results.at[0];
  if (c->lowering->in_kernel || elements(result) < LARGE_CONCATENATE ||
      pn_dim(result, node->attributes.dimension) <= MOST_JOINED_OPERANDS) {
    return false;
  }
  PN_EACH (operand, node->operands) {
    if (is_computed(*operand)) return true;
  }
  return c->demands[result->id].forced;
}

// A late read of a small part would make an update copy the whole.
static bool reads_part_of_update_target(const chooser *c, const pn_node *node) {
  return (node->op == PN_OP_SLICE || node->op == PN_OP_DYNAMIC_SLICE || node->op == PN_OP_GATHER) &&
         c->demands[node->operands.at[0]->id].is_update_target;
}

bool pn_is_needed(const pn_lowering *lowering, const pn_node *node) {
  PN_EACH (result, node->results) {
    if (lowering->facts[(*result)->id].needed) return true;
  }
  return pn_is_effectful(node);
}

static void gather_demands(chooser *c, const pn_node *node) {
  if (!pn_is_needed(c->lowering, node)) return;
  if (!can_inline(node)) {
    demand_operands(c, node);
    return;
  }
  if (!node->results.count) return;
  if (node->op == PN_OP_GATHER) c->demands[node->operands.at[0]->id].is_looked_up = true;
  const pn_value *result = node->results.at[0];
  demand *d = &c->demands[result->id];
  c->lowering->facts[result->id].in_pieces = wants_pieces(c, node);
  d->forced |= pn_placement_of(result) != PN_UNPLACED;
  d->forced |= c->lowering->facts[result->id].in_pieces || reads_part_of_update_target(c, node);
  if (d->forced || is_shared(d, result)) {
    demand_operands(c, node);
  } else {
    pass_through(c, node);
  }
}

static bool storing_pays(pn_lowering *lowering, const pn_value *value, const demand *d) {
  const pn_target *target = lowering->planner->target;
  pn_task *trial = pn_new_task(lowering, PN_TASK_MAP, value->node);
  trial->value = value;
  trial->defines_value = true;
  pn_describe_map(lowering, trial, NULL);

  double count = elements(value), input_bytes = 0, instructions = trial->instructions;
  PN_EACH (access, trial->accesses) {
    if (access->written) continue;
    instructions++;
    const pn_access *first = trial->accesses.at;
    while (first->tensor != access->tensor) first++;
    if (first != access && 2 * count > (double)access->tensor->count) continue; // A stencil.
    double reach = (double)(access->index->max - access->index->min + 1);
    input_bytes += fmin(count, reach) * pn_dtype_bytes(access->tensor->dtype);
  }
  double passes = fmin(d->is_looked_up ? INFINITY : d->count, d->evaluations / count);
  // A thread shares what a broadcast repeats among the few points that it takes at once. That is
  // too unsure to count on for a long computation.
  double sharers = instructions > LONG_COMPUTATION ? 1 : PN_FEW_POINTS;
  double evaluations = fmax(passes * count, d->evaluations / sharers);
  double inlined = pn_streaming_time(target, passes * input_bytes, evaluations * instructions) +
                   (d->copies - 1) * instructions * seconds_per_copied_instruction;
  double own_bytes = (1 + passes) * (double)pn_byte_size(value->type);
  double stored = pn_streaming_time(target, input_bytes + own_bytes, count * instructions);
  // One more task may cost a launch, or inside a kernel a barrier.
  double task_seconds = target->launch_seconds / (lowering->in_kernel ? 40 : 3);
  return stored + task_seconds < inlined;
}

static index_copies count_index_copies(const chooser *c, const pn_value *value) {
  const pn_node *node = value->node;
  index_copies most = {1, 1};
  PN_EACH (operand, node->operands) {
    index_copies own = c->demands[(*operand)->id].index;
    most = (index_copies){pn_max(most.by_position, own.by_position),
                          pn_max(most.reshaped, own.reshaped)};
  }
  if (node->op == PN_OP_RESHAPE) {
    most.by_position = most.reshaped;
  } else if (!pn_has_trait(node->op, PN_ELEMENTWISE)) {
    int digits = pn_rank(value) - __builtin_popcountll(pn_unit_dims(value->type.dims));
    most.reshaped = most.by_position * digits;
  }
  return most;
}

static bool must_store(chooser *c, const pn_value *value) {
  const pn_node *node = value->node;
  demand *d = &c->demands[value->id];
  if (!can_inline(node) || d->forced) return true;
  if (node->op == PN_OP_BARRIER) {
    const demand *operand = &c->demands[pn_same_elements(value)->id];
    d->size = operand->size;
    d->depth = operand->depth;
    d->index = operand->index;
    return ++d->depth > MOST_INLINED_DEPTH;
  }
  PN_EACH (operand, node->operands) {
    const demand *inlined = &c->demands[(*operand)->id];
    d->size += inlined->size / c->lowering->scope->uses[(*operand)->id];
    d->depth = (int)pn_max(d->depth, inlined->depth + 1);
    d->ends_transform |= pn_has_trait(node->op, PN_ELEMENTWISE) && inlined->count == 1 &&
                         !inlined->forced &&
                         (inlined->ends_transform || pn_defined_by(*operand, PN_OP_DFT));
  }
  d->size = (d->size + 1) * (node->op == PN_OP_REDUCE ? domain_size(node) / elements(value) : 1);
  d->index = count_index_copies(c, value);
  if (d->size > MOST_INLINED_NODES || d->depth > MOST_INLINED_DEPTH ||
      d->index.by_position > MOST_INDEX_COPIES) {
    return true;
  }
  return is_shared(d, value) && (d->ends_transform || storing_pays(c->lowering, value, d));
}

static pn_tensor *constant_tensor(pn_planner *planner, const pn_value *value) {
  const pn_node *node = pn_defined_by(value, PN_OP_CONSTANT); // NULL for the device's index.
  void **slot = pn_map_slot(planner->arena, &planner->constants, &node, sizeof(pn_node *));
  if (*slot) return *slot;
  pn_tensor *tensor = *slot = pn_new_tensor(planner, value->type);
  tensor->kind = PN_TENSOR_CONSTANT;
  if (node) tensor->elements = node->attributes.constant;
  return tensor;
}

static void decide(chooser *c, const pn_value *value) {
  pn_lowering *lowering = c->lowering;
  bool is_table =
      value->node->op == PN_OP_CONSTANT && pn_byte_size(value->type) && !pn_splat_element(value);
  if (is_table || value->node->op == PN_OP_DEVICE_INDEX) {
    pn_bind(lowering, value, constant_tensor(lowering->planner, value), false);
  } else if (!pn_byte_size(value->type) || must_store(c, value)) {
    pn_bind(lowering, value, pn_new_tensor(lowering->planner, value->type), true);
    c->demands[value->id].size = c->demands[value->id].depth = 0;
    c->demands[value->id].index = (index_copies){0};
    c->demands[value->id].ends_transform = false;
  }
}

static void note_read(pn_lowering *lowering, const pn_value *value, int time) {
  struct pn_value_facts *facts = &lowering->facts[value->id];
  facts->second_read = (int)pn_max(facts->second_read, pn_min(facts->last_read, time));
  facts->last_read = (int)pn_max(facts->last_read, time);
}

static void time_reads(pn_lowering *lowering, pn_values results) {
  const pn_graph *graph = lowering->scope->graph;
  PN_EACH (result, results) note_read(lowering, *result, INT_MAX);
  for (int n = graph->nodes.count - 1; n >= 0; n--) {
    const pn_node *node = graph->nodes.at[n];
    if (!pn_is_needed(lowering, node)) continue;
    for (int i = 0; i < node->operands.count; i++) {
      int id = can_inline(node) ? node->results.at[node->op == PN_OP_BARRIER ? i : 0]->id : -1;
      bool inlined = id >= 0 && !lowering->scope->tensors[id];
      note_read(lowering, node->operands.at[i], inlined ? lowering->facts[id].last_read : n);
      // A view reaches past the values in between, even where those are stored.
      const pn_value *source = viewed_source(lowering->planner, node, i);
      if (source && source != node->operands.at[i]) note_read(lowering, source, n);
    }
  }
}

void pn_choose_stored_values(pn_lowering *lowering, pn_values results) {
  const pn_graph *graph = lowering->scope->graph;
  chooser c = {lowering, PN_NEW_ARRAY(lowering->planner->arena, demand, graph->value_count)};
  PN_EACH (node, graph->nodes) {
    if (pn_is_update(*node)) c.demands[(*node)->operands.at[0]->id].is_update_target = true;
  }
  PN_EACH (result, results) force_dense(&c, *result);
  for (int n = graph->nodes.count - 1; n >= 0; n--) gather_demands(&c, graph->nodes.at[n]);
  PN_EACH (node, graph->nodes) {
    if (!pn_is_needed(lowering, *node)) continue;
    PN_EACH (result, (*node)->results) {
      if (!can_inline(*node) || lowering->facts[(*result)->id].needed) decide(&c, *result);
      lowering->facts[(*result)->id].needed |= !can_inline(*node);
    }
  }
  time_reads(lowering, results);
}
