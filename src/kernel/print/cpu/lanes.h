// How a CPU runs the trips of an independent loop side by side, one in each lane of its vectors.
//
// The loop is cut into runs, within which each index moves by a fixed stride from lane to lane. A
// run ends where a digit of the counter wraps round, or where a clamp starts or stops biting. So
// reshapes, broadcasts and padding still move whole vectors. A run's last vector has a mask.
#pragma once

#include "kernel/listing.h"

// How a register differs from lane to lane.
typedef enum { PN_UNIFORM, PN_LINEAR, PN_VARYING } pn_lane_variation;

typedef struct {
  pn_lane_variation spread;
  int32_t stride; // Of a linear register, unless its gate is shut.
  pn_reg gate;    // The clamp that makes the stride 0 in the runs where it bites, or none.
  // The loop in lanes, or the merge, around it. For a variable or private array, the loop in whose
  // lanes it has a copy each.
  pn_reg loop;
  pn_reg divergence; // The innermost scope around it that only some lanes enter, or none.
  bool indexes;      // An address depends on it.
  bool foreseen;     // It can be computed before a run starts.
  bool cuts;         // It is uniform or linear only within a run.
  bool in_header;    // The length of a run depends on it.
  bool widened;      // It is not varying, but is wanted as a vector.
  bool diverges;     // Of a scope: it has a mask of its own.
  bool carried;      // Of a variable: it outlives the trips that set it.

  // The rest is for loops in lanes, and merges.
  int copies; // Vectors in each step, which hide one another's latency.
  bool has_runs;
  bool has_whole_steps, has_masked_steps; // Each needs a copy of the code.
} pn_lane_facts;

typedef struct {
  const pn_kernel *kernel;
  const pn_nesting *nesting;
  int width;            // Lanes in a vector; 0 if the kernel has no loop in lanes.
  pn_lane_facts *facts; // By register.
} pn_lane_analysis;

// A kernel that lanes cannot run, such as one with atomics in an independent loop, gets none.
pn_lane_analysis pn_find_lanes(pn_arena *arena, const pn_kernel *kernel, const pn_nesting *nesting,
                               int vector_bytes);

// The divisor of an unsigned quotient or remainder by a constant, however it is spelled; or 0.
uint64_t pn_digit_divisor(const pn_instruction *code, pn_reg x);

// Which operand of a cut is linear.
pn_reg pn_cut_operand(const pn_lane_analysis *lanes, pn_reg cut);
