// The cost model: how long work takes on a target. Every decision of the planner asks it.
#pragma once

#include <math.h>

#include "ir/ir.h"
#include "target/routine.h"
#include "target/target.h"

// op_cost.c

// The instructions that one element of an elementwise op takes, in units of an f32 add.
double pn_op_instructions(const pn_target *target, const pn_node *node);
double pn_region_instructions(const pn_target *target, const pn_graph *region);

// The multiply-adds of this type that one processor does in a cycle, without matrix units.
double pn_lanes_for(const pn_target *target, pn_dtype dtype);

// coalescing.c

enum { PN_LINE_BYTES = 128 }; // Of a GPU's caches.

// One side of the box of elements that an access covers.
typedef struct {
  int64_t count, stride;
} pn_extent;

typedef struct {
  double instructions;   // Of each thread.
  double sector_bytes;   // Moved for the whole wave.
  double lines;          // Passes through the first-level cache for the whole wave.
  double sector_touches; // Sectors, counted once for each instruction that touches them.
  double distinct_lines;
  double elements; // Distinct ones in each thread.
} pn_coalescing;

// What it takes for a wave to access a box of elements, of which the first `thread_sides` sides lie
// within each thread and the rest across threads. Rows start at multiples of `alignment` elements.
pn_coalescing pn_coalesce(const pn_target *target, const pn_extent *box, int sides,
                          int thread_sides, int element_bytes, int64_t alignment);

// kernel_time.c

// A CPU's instructions and requests are its cycles, at these rates.
enum { PN_CPU_ISSUE_WIDTH = 2, PN_CPU_REQUEST_CYCLES = 3 };

// A kernel, as the model sees it.
#define PN_KERNEL_WORK(X)                                                                     \
  X(int64_t, blocks)                                                                          \
  X(int, threads)                                                                             \
  X(bool, admits_next) /* To start early, which doubles the cost of a block. */               \
  X(int64_t, shared_bytes)                                                                    \
  X(double, registers)                                                                        \
  X(double, code_instructions)                                                                \
  /* Along each wave: */                                                                      \
  X(double, instructions)                                                                     \
  X(double, lines)                                                                            \
  X(double, barriers)                                                                         \
  X(double, load_rounds) /* Waits for memory, one after another. */                           \
  /* In all: */                                                                               \
  X(double, memory_bytes)   /* Distinct ones, read and written. */                            \
  X(double, cold_bytes)     /* Those of them that no recent kernel has touched. */            \
  X(double, remissed_bytes) /* From memory once more, having left the cache meanwhile. */     \
  X(double, stray_bytes)    /* What memory loses on short pieces, if all of them miss. */     \
  X(double, read_bytes)     /* These four are between processors and the last-level cache. */ \
  X(double, written_bytes)                                                                    \
  X(double, read_requests)                                                                    \
  X(double, write_requests)                                                                   \
  X(double, atomic_sectors)                                                                   \
  X(double, contention) /* Atomics on each line. */

typedef struct {
#define X(type, field) type field;
  PN_KERNEL_WORK(X)
#undef X
} pn_kernel_work;

typedef enum {
  PN_BOUND_BY_MEMORY,
  PN_BOUND_BY_CACHE,
  PN_BOUND_BY_COMPUTE,
  PN_BOUND_BY_LATENCY,
} pn_limit;

const char *pn_limit_name(pn_limit limit);
pn_limit pn_largest_limit(double memory, double cache, double compute, double latency);

typedef struct {
  double seconds; // Launch included. Infinite if the kernel cannot run.
  pn_limit limit;
} pn_estimate;

// The time of two activities that overlap, but not completely.
static inline double pn_blend(double a, double b) { return sqrt(a * a + b * b); }

// Bytes that move between memory and the last-level cache. While planning, they are guessed from
// sizes. For a finished plan, model/cache.h works them out for the functions that end in `_given`.
typedef struct {
  double read, written;
} pn_traffic;

pn_estimate pn_kernel_time(const pn_target *target, const pn_kernel_work *work);
pn_estimate pn_kernel_time_given(const pn_target *target, const pn_kernel_work *work,
                                 pn_traffic traffic);

double pn_empty_kernel_time(const pn_target *target);
double pn_head_start_time(const pn_target *target); // What a kernel gains by following another.

// A kernel's seconds, plus a charge for the time it takes to compile so many instructions.
double pn_price_with_compile(const pn_target *target, double seconds, double instructions);

// A kernel that streams `bytes` and executes `instructions` at full speed, launch excluded.
double pn_streaming_time(const pn_target *target, double bytes, double instructions);

// What it costs a device to decide on a trip or a branch between kernels.
double pn_decision_time(const pn_target *target);

// routine_time.c, which leaves a CPU's routines to cpu_routines.c

double pn_gemm_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm);
double pn_routine_time(const pn_target *target, const pn_routine *routine);
pn_estimate pn_routine_time_given(const pn_target *target, const pn_routine *routine,
                                  pn_traffic traffic);
pn_estimate pn_cpu_routine_time(const pn_target *target, const pn_routine *routine);

// The product as a generated kernel that sums it term by term.
double pn_reduction_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm);
double pn_cpu_reduction_time(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm);

// routine_work.c

double pn_routine_flops(const pn_routine *routine);
double pn_routine_bytes(const pn_routine *routine);
