// Schedules: how a fusion's slices and points are dealt out to blocks and threads.
#pragma once

#include "model/model.h"
#include "plan/fusion.h"

// `threads`, `lanes`, `slice_vector` and `vector` are powers of two.
typedef struct {
  int threads;       // In a block.
  int lanes;         // In the group that runs one slice.
  bool slices_minor; // Adjacent threads run adjacent slices, rather than one slice together.
  int slice_vector;  // Adjacent slices that a group runs at once.
  int vector;        // Adjacent inner points that a thread takes at once.
  int unroll;        // The most inner points that a thread takes in one trip of its loop.
  int64_t batches;   // Rounds of slices that a block runs one after another.
  int64_t splits;    // Blocks that share a slice's inner points.
  bool any_size;     // Sizes are the kernel's parameters, so other shapes can share its code.
  bool backwards;    // It starts at the end of its arrays, where the kernel before it stopped.
} pn_schedule;

// Without vectors, batches or splits.
static inline pn_schedule pn_plain_schedule(int threads, int lanes, int unroll) {
  return (pn_schedule){threads,          lanes,        .slice_vector = 1, .vector = 1,
                       .unroll = unroll, .batches = 1, .splits = 1};
}

// One loop of a kernel. Its `extent` points, in vectors, are dealt to `parts` blocks; in each of
// its batches, a block gives `depth` vectors to each of `lanes` threads, numbered `spacing` apart.
// Points left over from the last whole vector are not covered.
typedef struct {
  int64_t extent, parts, batches;
  int vector, depth, lanes, spacing;
  int abreast; // Unless 0, a CPU runs its batches side by side, in the lanes of so many vectors.
} pn_axis;

// One thread takes the points, one in each batch.
static inline pn_axis pn_serial_axis(int64_t extent) {
  return (pn_axis){extent,     .parts = 1, .batches = extent, .vector = 1,
                   .depth = 1, .lanes = 1, .spacing = 1};
}

pn_axis pn_slice_axis(const pn_fusion *fusion, const pn_schedule *schedule);
int64_t pn_block_count(const pn_fusion *fusion, const pn_schedule *schedule);

typedef struct {
  pn_axis outer, inner;
} pn_sweep_axes;

pn_sweep_axes pn_axes_of(const pn_target *target, const pn_kernel_sweep *sweep,
                         const pn_schedule *schedule);

// Where a local is read back from.
typedef enum { PN_HOME_REGISTERS, PN_HOME_SHARED, PN_HOME_GLOBAL } pn_local_home;

pn_local_home pn_home_of(const pn_target *target, const pn_fusion *fusion, const pn_local *local,
                         const pn_schedule *schedule);

// The farthest place that an access goes to: a write of an exported local also reaches memory.
pn_local_home pn_reach_of(const pn_target *target, const pn_fusion *fusion,
                          const pn_sweep_access *use, const pn_schedule *schedule);

// How many blocks each leave a partial result of a reduction; 1 if it is finished in the kernel.
int64_t pn_partial_count(const pn_fusion *fusion, const pn_placed_task *placed,
                         const pn_schedule *schedule);

// What the model needs to know of a fusion under a schedule. False if the two do not go together.
bool pn_describe_work(const pn_target *target, const pn_fusion *fusion, const pn_schedule *schedule,
                      pn_kernel_work *work);
