// Tasks: the units of work that the planner arranges.
//
// A value is either stored in a tensor or inlined, which means computed again wherever it is
// needed. A task fills tensors by evaluating inlined values at every point of its domain. Tensors
// are mutable memory, so the order of a task list carries its meaning.
#pragma once

#include "index/maps.h"
#include "target/routine.h"
#include "target/target.h"

typedef enum {
  PN_TENSOR_TEMPORARY,
  PN_TENSOR_ARGUMENT,
  PN_TENSOR_RESULT,
  PN_TENSOR_CONSTANT,
  PN_TENSOR_TRIP, // The trip number of a repeat that runs as a command.
} pn_tensor_kind;

typedef struct pn_scope pn_scope;

// A dense row-major array. It has no shape of its own: accesses are flat indices.
typedef struct pn_tensor {
  int id;
  pn_tensor_kind kind;
  pn_dtype dtype;
  int64_t count;
  int index;              // Which argument or result; for a trip, how many repeats enclose its own.
  bool donated;           // An argument whose memory a result takes.
  bool stays_in_scratch;  // A library call in a loop uses it, and a recording bakes its address in.
  bool offloaded;         // A temporary in pinned host memory.
  bool cold;              // It will have left the cache by the time that it is read.
  bool detachable;        // A loop body's view of a small carry, which may become a copy of it.
  int access_count;       // By tasks, plus one if it outlives its scope.
  struct pn_tensor *host; // The tensor whose memory it shares, if any.
  int64_t number;         // Counts the distinct tensors in a search's signature.
  int64_t offset;         // In the scratch or the constants.
  pn_bytes elements;      // Of a constant. The device's index has none until it is loaded.
} pn_tensor;

typedef PN_LIST(pn_tensor *) pn_tensors;

// One use of a graph.
struct pn_scope {
  const pn_graph *graph;
  pn_tensor **tensors; // By value id; NULL for an inlined value.
  const int *uses;     // By value id.
};

// Variables below the rank of the task's domain are its coordinates. Those from PN_FOLD_VARIABLE
// up run over the elements of inlined reductions.
enum { PN_FOLD_VARIABLE = 1024 };

typedef struct {
  pn_tensor *tensor;
  const pn_index *index; // NULL for a task that does not say which elements it touches.
  bool written;
} pn_access;

// The arithmetic for one inlined value at one position.
typedef struct {
  int value, occurrence; // Tasks that have the same two probably share the work.
  uint64_t dimensions;   // Those of the domain that it varies along.
  double instructions;
  double flops; // Over the whole domain.
} pn_operation;

typedef enum {
  // These fuse with one another.
  PN_TASK_MAP,    // Computes `value`, or copies `source`.
  PN_TASK_REDUCE, // Its domain is the result's dimensions, then the folded ones.
  PN_TASK_UPDATE, // A dynamic update or a scatter, in place. Its domain is that of the updates.
  // These bracket the tasks of control flow inside a kernel.
  PN_TASK_BEGIN_REPEAT, // Writes the trip number.
  PN_TASK_BEGIN_LOOP,
  PN_TASK_LEAVE_UNLESS, // Reads the predicate.
  PN_TASK_BEGIN_BRANCH, // Reads the index of a case.
  PN_TASK_END,
  // These are steps of their own.
  PN_TASK_OWN_EMITTER, // An ordering, transform, tiled product or attention. May inline operands.
  PN_TASK_ROUTINE,
  PN_TASK_KERNEL,  // Control flow inside one kernel.
  PN_TASK_CONTROL, // Control flow run by commands.
  PN_TASK_TRANSFER,
  PN_TASK_FOREIGN_CALL,
  PN_TASK_COLLECTIVE,
} pn_task_kind;

// Part of a tensor, for a library.
typedef struct {
  pn_tensor *tensor;
  int64_t offset;
} pn_view;

typedef struct pn_block pn_block;

typedef struct pn_task {
  pn_task_kind kind;
  const pn_scope *scope;
  const pn_node *node; // What it is named after; NULL for a plain copy.
  const pn_value *value;
  bool defines_value; // Otherwise it copies `value` to somewhere else.
  bool disjoint;      // It writes a part of its tensor that no other task does.
  pn_tensor *source;
  pn_ints dims;
  int64_t folded;              // The points of the domain for each element of the result.
  PN_LIST(pn_access) accesses; // The writes come first, in the order of the results.
  int write_count;
  PN_LIST(pn_operation) operations;
  double instructions;                // Their total.
  int branch;                         // Of a case.
  struct pn_placed_task *last_placed; // Saves placing it the same way again.

  // The rest is for tasks that are steps of their own.
  struct pn_matmul *matmul; // Of a tiled product.
  struct pn_chain *chain;   // Of a transform.
  const pn_routine *routine;
  PN_LIST(pn_view) operands; // Of a routine, a foreign call or a collective.
  pn_tensor *workspace;
  struct pn_part *part; // Of control flow inside one kernel.
  pn_tensor *selector;  // The predicate or index of control flow, or what a transfer moves.
  pn_tensor *guard;     // Of a while that runs several trips for each decision: the last predicate.
  PN_LIST(pn_block *) bodies;
  double seconds;
} pn_task;

typedef PN_LIST(pn_task *) pn_tasks;

static inline bool pn_task_fuses(const pn_task *task) { return task->kind <= PN_TASK_UPDATE; }
static inline pn_tensor *pn_task_output(const pn_task *task, int i) {
  return task->accesses.at[i].tensor;
}

// How the task scatters, or NULL if it does not.
static inline const pn_indexing *pn_scatter_of(const pn_task *task) {
  bool scatters = task->kind == PN_TASK_UPDATE && task->node->op == PN_OP_SCATTER;
  return scatters ? &task->node->attributes.indexing : NULL;
}

// How far an access moves with one step along a dimension of its task's domain.
int64_t pn_step_along(const pn_access *access, int dimension);

// pn_map_get and pn_map_slot, for a map from tensors.
static inline void *pn_tensor_entry(const pn_map *map, const pn_tensor *tensor) {
  return pn_map_get(map, &tensor->id, sizeof tensor->id);
}
static inline void **pn_tensor_slot(pn_arena *arena, pn_map *map, const pn_tensor *tensor) {
  return pn_map_slot(arena, map, &tensor->id, sizeof tensor->id);
}

static inline int64_t pn_tensor_bytes(const pn_tensor *tensor) {
  return tensor->count * pn_dtype_bytes(tensor->dtype);
}

// The tensor that owns the memory.
static inline pn_tensor *pn_tensor_root(pn_tensor *tensor) {
  while (tensor->host) tensor = tensor->host;
  return tensor;
}

static inline bool pn_task_touches(const pn_task *task, pn_tensor *tensor) {
  PN_EACH (access, task->accesses) {
    if (pn_tensor_root(access->tensor) == pn_tensor_root(tensor)) return true;
  }
  return false;
}

// Whether `a` writes memory that `b` reads or writes.
static inline bool pn_task_disturbs(const pn_task *a, const pn_task *b) {
  PN_EACH (x, a->accesses) {
    if (x->written && pn_task_touches(b, x->tensor)) return true;
  }
  return false;
}

// Whether nothing in the program writes it.
static inline bool pn_is_settled(pn_tensor *tensor) {
  tensor = pn_tensor_root(tensor);
  return tensor->kind == PN_TENSOR_CONSTANT ||
         (tensor->kind == PN_TENSOR_ARGUMENT && !tensor->donated);
}

// How the updates of a task combine with what is there.
typedef enum {
  PN_UPDATE_OVERWRITES,
  PN_UPDATE_NEVER_COLLIDES,
  PN_UPDATE_ATOMICALLY,
  PN_UPDATE_IN_TURN, // No atomic covers it, so only one thread may run it.
} pn_update_mode;

pn_update_mode pn_update_mode_of(const pn_node *node, const pn_target *target);

enum { PN_GUESSED_TRIPS = 16 }; // Of a while.

static inline double pn_expected_trips(const pn_node *loop) {
  return loop->op == PN_OP_REPEAT ? (double)loop->attributes.repeat.trips : PN_GUESSED_TRIPS;
}
