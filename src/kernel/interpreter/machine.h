// The interpreter's state. A register is a row of lanes, and an instruction runs for a whole wave.
//
// Arithmetic fills every lane, active or not, which is safe because a register is dead outside its
// scope. Only variables and memory obey the mask.
#pragma once

#include "kernel/evaluate.h"
#include "kernel/interpret.h"
#include "kernel/listing.h"

enum {
  PN_MOST_LANES = 64,
  PN_POISON = 0xff,   // A NaN of every float type, and the integer -1.
  PN_COPY_BYTES = 16, // Of one asynchronous copy.
};

struct pn_interpreter {
  pn_arena arena;
  const pn_kernel *kernel;
  const pn_nesting *nesting;
  // Where each register's lanes are: an offset in the wave's frame, or one more than an offset in
  // `constants`. Registers that are never live together share lanes.
  size_t *homes;
  char *constants;
  size_t frame_bytes;
  pn_reg start; // The first instruction that is not static.
  int depth;    // Of the deepest scope.
  bool has_barriers, has_copies;
};

// A piece of shared memory that an asynchronous copy is on its way to.
typedef struct {
  char bytes[PN_COPY_BYTES];
  int64_t group; // Counting from 1; 0 if there is no such copy.
  int thread;
} pn_pending_copy;

typedef struct {
  const pn_interpreter *interpreter;
  const uint64_t *words;
  const int64_t *extents;
  int64_t index;
  char *shared;
  pn_pending_copy *copies;
  int64_t *commits; // How many groups of copies each thread has made.
} pn_block_state;

// The lanes that resume at the end of a scope, and at its else.
typedef struct {
  uint64_t at_end, at_else;
} pn_parked_lanes;

typedef struct {
  const pn_block_state *block;
  const pn_instruction *code;
  const size_t *homes;
  char *bases[2]; // The frame and the constants.
  char *private_memory;
  pn_parked_lanes *parked; // By depth.
  uint64_t mask, everyone; // The lanes that are running, and those that exist.
  int first_thread, lanes;
  pn_reg at;
} pn_wave_state;

static inline void *pn_lanes(const pn_wave_state *wave, pn_reg x) {
  size_t home = wave->homes[x];
  return wave->bases[home & 1] + (home & ~(size_t)1);
}

static inline uint64_t pn_lane(const pn_wave_state *wave, pn_reg x, int lane) {
  const void *lanes = pn_lanes(wave, x);
  return pn_is_wide(wave->code[x].type) ? ((const pn_lane64 *)lanes)[lane]
                                        : ((const pn_lane32 *)lanes)[lane];
}

static inline void pn_put_lane(void *lanes, pn_dtype type, int lane, uint64_t bits) {
  if (pn_is_wide(type)) {
    ((pn_lane64 *)lanes)[lane] = bits;
  } else {
    ((pn_lane32 *)lanes)[lane] = (uint32_t)bits;
  }
}

// The active lanes that hold true.
static inline uint64_t pn_mask_of(const pn_wave_state *wave, const pn_lane32 *holds) {
  uint64_t mask = 0;
  for (int lane = 0; lane < wave->lanes; lane++) mask |= (uint64_t)(holds[lane] & 1) << lane;
  return mask & wave->mask;
}

// The same for a register, which is true everywhere if it is none.
static inline uint64_t pn_lanes_where(const pn_wave_state *wave, pn_reg condition) {
  return condition ? pn_mask_of(wave, pn_lanes(wave, condition)) : wave->mask;
}

// An operand as matrix units read it: a half in the low bits, or an F32 cut down to TF32.
float pn_matrix_item(pn_dtype dtype, uint32_t bits);

#define PN_EACH_LANE(lane, mask)                           \
  for (uint64_t left_ = (mask); left_; left_ &= left_ - 1) \
    for (int lane = __builtin_ctzll(left_), once_ = 1; once_; once_ = 0)

// An error that says where the wave is.
pn_status pn_wave_fault(const pn_wave_state *wave, int lane, const char *format, ...)
    PN_PRINTF(3, 4);

// Each of these runs the instruction that the wave is at.
void pn_run_address(const pn_wave_state *wave);
pn_status pn_run_load(const pn_wave_state *wave);
pn_status pn_run_store(const pn_wave_state *wave);
pn_status pn_run_atomic(const pn_wave_state *wave);
pn_status pn_run_accumulate(const pn_wave_state *wave);
pn_status pn_run_load_matrices(const pn_wave_state *wave);
pn_status pn_run_team_mma(const pn_wave_state *wave);
pn_status pn_run_copy(const pn_wave_state *wave);
void pn_run_wait(const pn_wave_state *wave);
pn_status pn_run_collective(const pn_wave_state *wave);

// Runs until the wave is at a barrier or past the last instruction.
pn_status pn_run_wave(pn_wave_state *wave);
