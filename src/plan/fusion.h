// Fusions: tasks that run as one kernel.
//
// A fusion cuts the domain of each of its tasks into the same number of slices, such that no slice
// needs what another computes. A group of threads (one, some lanes of a wave, or a whole block)
// runs every task on its slice, keeping values in registers or shared memory in between.
// Elementwise code, softmax, a norm's gradient and a loop per lane are all this one case.
#pragma once

#include "plan/task.h"

// The variables of a fusion. Within a slice, a task's points are counted by the first three.
enum {
  PN_OUTER,        // Over the results of a reduction that has many in each slice.
  PN_INNER,        // Shared out among the group's threads.
  PN_UNROLLED,     // A few points that each thread takes together.
  PN_FIRST_FACTOR, // The digits of the slice's number, most significant first.
};

// How many points a thread takes together: usually a few, and at most a small slice's worth.
enum { PN_FEW_POINTS = 4, PN_THREAD_POINTS = 32 };

// What a reduction folds, once it is sliced.
typedef enum {
  PN_FOLDS_NOTHING,
  PN_FOLDS_WITHIN_SLICE,
  PN_FOLDS_SLICES,     // It keeps the inner points apart, as a sum over rows does.
  PN_FOLDS_EVERYTHING, // Slices and inner points alike.
} pn_folding;

// An access of a placed task.
typedef struct {
  pn_tensor *tensor;
  const pn_index *index;                // In the fusion's variables.
  int64_t strides[PN_FIRST_FACTOR + 1]; // Roughly, along each variable and from slice to slice.
  int64_t run, run_stride; // Unless 0, the inner stride holds for so many points, then jumps.
  int64_t fold_count, fold_stride; // Of the inlined reductions around it.
  int64_t row_stride;              // Along the last factor but one.
  int64_t alignment;               // Its rows start at multiples of so many elements.
  int digits;                      // Divisions and lookups in the index.
  bool flat; // It moves by one stride from each slice to the next, across all factors.
  bool written, has_lookup;
  bool looks_up; // At a place that varies, so the load waits for another.
} pn_placed_access;

// A task, cut into slices.
typedef struct pn_placed_task {
  const pn_task *task;
  pn_ints factors;
  pn_ints strides; // Of each factor in the flat domain; 0 if every slice repeats the same work.
  int64_t unroll_limit;
  int64_t outer, inner, unrolled; // The extents of those variables.
  pn_folding folding;
  bool uniform;         // Every slice does the very same work.
  pn_position position; // In the domain, by the fusion's variables.
  PN_LIST(pn_placed_access) accesses;
} pn_placed_task;

// A digit of a flat index.
typedef struct {
  int64_t stride, size;
} pn_flat_digit;

typedef PN_LIST(pn_flat_digit) pn_digits;

// A tensor that the fusion writes.
typedef struct {
  pn_tensor *tensor;
  pn_ints strides;  // Of each factor; no entries unless every slice keeps to its own part.
  pn_digits fields; // The remaining digits, least significant first.
  int64_t size;     // Elements in each slice.
  int64_t run;      // Adjacent ones that a thread has together.
  const pn_placed_task *writer; // The first.
  int sweep;                    // The last that writes it.
  int write_level, read_level;  // Of the latest sweeps so far that do; 0 if none has.
  int access_count;             // Inside the kernel.
  bool read;
  bool needed_whole; // By a sweep that every block runs in full.
  bool rewritten;    // Its elements change: it is carried, updated, or a branch's result.
  bool exported;     // It is in memory before or after the kernel.
  bool aligned;      // Each thread touches only the runs that it wrote.
  bool one_sweep;    // Nothing outside the sweep that writes it touches it afterwards.
} pn_local;

// One access in a sweep, and how it relates to the others.
typedef struct {
  const pn_placed_access *access;
  const pn_placed_task *task;
  const pn_local *local; // NULL unless the fusion writes the tensor.
  double bytes;          // Distinct ones.
  bool revisits;         // An earlier access read the same tensor.
  bool again;            // An earlier sweep read the same elements.
  bool nearby;           // This sweep has another access a few elements away.
} pn_sweep_access;

// A set of the loops around a point.
enum { PN_ALONG_OUTER = 1, PN_ALONG_INNER = 2, PN_ALONG_SLICES = 4, PN_ALONG_SETS = 8 };

// Tasks that share one loop nest, or one bracket of control flow.
typedef struct {
  PN_LIST(const pn_placed_task *) tasks;
  PN_LIST(pn_sweep_access) accesses; // Each once.
  int level; // From 1. It needs only what sweeps of lower levels have written.
  int64_t outer, inner;
  bool whole; // Every block runs all of it, however the inner points are split.
  bool folds;
  bool outer_minor; // Memory is closer along the outer variable than along the inner.
  // Of one point, by the set of loops that they vary along. A thread runs them once for all of its
  // points that differ only otherwise.
  double instructions[PN_ALONG_SETS];
  double trips;   // How often the loops around it run it.
  int open_loops; // Those of them whose trips are a guess.
} pn_kernel_sweep;

typedef struct {
  pn_ints factors; // The sizes of the digits of a slice's number.
  int64_t slices;
  PN_LIST(const pn_placed_task *) tasks;
  PN_LIST(pn_kernel_sweep) sweeps;
  PN_LIST(pn_local *) locals;
  pn_map local_of;        // By tensor.
  int64_t widest;         // The most points of any sweep in one slice.
  int64_t regular_slices; // Every access has one stride within aligned runs of this many.
  double memory_bytes;    // Distinct ones, of tensors that it must read or write in memory.
  double cold_bytes;
  bool has_control_flow;
  bool diverges; // Slices leave a loop at different times.
  bool folds_slices;
  bool has_fixed_inits; // Every reduction starts from a constant, so it can be finished elsewhere.
  bool splittable;      // Several blocks can share one slice's inner points.
  bool serial;          // One thread must run all the slices, in order.
} pn_fusion;

static inline pn_local *pn_find_local(const pn_fusion *fusion, const pn_tensor *tensor) {
  return pn_tensor_entry(&fusion->local_of, tensor);
}

// Where in its slice's part of a local an element is.
const pn_index *pn_local_index(pn_index_space *space, const pn_local *local, const pn_index *flat);
