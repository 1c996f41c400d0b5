// Running blocks: their memory, and the order in which their waves go from barrier to barrier.
#include <stdalign.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "kernel/interpreter/machine.h"

enum { STACK_BYTES = 8 << 10, CACHE_LINE = 64 };

typedef struct {
  pn_block_state block;
  pn_wave_state *waves;
  int *order;
  int wave_count;
  size_t private_bytes, copies_bytes, commits_bytes;
} runner;

// Hands out pieces of one allocation. Without `base` it only adds up their sizes.
typedef struct {
  char *base;
  size_t used;
} carver;

static void *carve(carver *memory, size_t bytes) {
  size_t offset = memory->used;
  memory->used += (size_t)pn_round_up((int64_t)bytes, CACHE_LINE);
  return memory->base ? memory->base + offset : NULL;
}

static void lay_out(runner *run, carver *memory) {
  const pn_interpreter *interpreter = run->block.interpreter;
  const pn_kernel *kernel = interpreter->kernel;
  run->waves = carve(memory, (size_t)run->wave_count * sizeof *run->waves);
  run->order = carve(memory, (size_t)run->wave_count * sizeof *run->order);
  run->block.shared = carve(memory, (size_t)kernel->shared_bytes);
  run->block.copies = carve(memory, run->copies_bytes);
  run->block.commits = carve(memory, run->commits_bytes);
  pn_wave_state wave = {.block = &run->block,
                        .code = kernel->code,
                        .homes = interpreter->homes,
                        .bases[1] = interpreter->constants,
                        .lanes = kernel->wave_size};
  for (int i = 0; i < run->wave_count; i++) {
    // Without barriers each wave runs to its end, and the next can have its memory.
    if (i == 0 || interpreter->has_barriers) {
      wave.bases[0] = carve(memory, interpreter->frame_bytes);
      wave.private_memory = carve(memory, run->private_bytes);
      wave.parked = carve(memory, (size_t)(interpreter->depth + 1) * sizeof *wave.parked);
    }
    wave.first_thread = i * wave.lanes;
    wave.everyone = UINT64_MAX >>
                    (PN_MOST_LANES - pn_min(wave.lanes, kernel->block_threads - wave.first_thread));
    if (run->waves) run->waves[i] = wave;
  }
}

static void shuffle_order(runner *run, uint64_t *seed) {
  for (int i = 0; i < run->wave_count; i++) {
    *seed = pn_hash_mix(*seed, (uint64_t)i);
    int other = (int)((*seed >> 32) * (uint64_t)(i + 1) >> 32);
    if (other != i) run->order[i] = run->order[other];
    run->order[other] = i;
  }
}

static pn_status check_meeting(const runner *run) {
  const pn_wave_state *first = run->waves;
  for (const pn_wave_state *wave = first + 1; wave < first + run->wave_count; wave++) {
    if (wave->at == first->at) continue;
    const pn_wave_state *waiting = wave->at < first->at ? wave : first;
    return pn_wave_fault(waiting, 0, "not every thread of the block arrives");
  }
  return NULL;
}

static pn_status run_block(runner *run) {
  const pn_interpreter *interpreter = run->block.interpreter;
  memset(run->block.shared, PN_POISON, (size_t)interpreter->kernel->shared_bytes);
  memset(run->block.copies, 0, run->copies_bytes);
  memset(run->block.commits, 0, run->commits_bytes);
  uint64_t seed = (uint64_t)run->block.index;
  for (pn_reg resume = interpreter->start;; resume = run->waves->at + 1) {
    shuffle_order(run, &seed);
    for (int i = 0; i < run->wave_count; i++) {
      pn_wave_state *wave = &run->waves[run->order[i]];
      if (resume == interpreter->start) memset(wave->private_memory, PN_POISON, run->private_bytes);
      wave->at = resume;
      wave->mask = wave->everyone;
      PN_TRY(pn_run_wave(wave));
    }
    PN_TRY(check_meeting(run));
    if (run->waves->at == (pn_reg)interpreter->kernel->count) return NULL;
  }
}

pn_status pn_interpreter_run(const pn_interpreter *interpreter, const uint64_t *words,
                             const int64_t *extents, int64_t first_block, int64_t block_count) {
  const pn_kernel *kernel = interpreter->kernel;
  runner run = {.block = {.interpreter = interpreter, .words = words, .extents = extents},
                .wave_count = (int)pn_ceil_div(kernel->block_threads, kernel->wave_size),
                .private_bytes = (size_t)kernel->private_bytes * (size_t)kernel->wave_size};
  if (interpreter->has_copies) {
    run.copies_bytes = (size_t)kernel->shared_bytes / PN_COPY_BYTES * sizeof(pn_pending_copy);
    run.commits_bytes = (size_t)kernel->block_threads * sizeof(int64_t);
  }
  carver sizes = {0};
  lay_out(&run, &sizes);
  alignas(CACHE_LINE) char stack[STACK_BYTES];
  char *heap = NULL, *base = stack;
  if (sizes.used > sizeof stack) {
    heap = pn_malloc(sizes.used + CACHE_LINE);
    if (!heap) return pn_out_of_memory();
    base = heap + CACHE_LINE - (uintptr_t)heap % CACHE_LINE;
  }
  lay_out(&run, &(carver){.base = base});
  pn_status status = NULL;
  for (int64_t i = 0; i < block_count && !status; i++) {
    run.block.index = first_block + i;
    status = run_block(&run);
  }
  pn_free(heap);
  return status;
}
