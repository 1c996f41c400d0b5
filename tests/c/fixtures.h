// What most tests of the internals start from: an arena, a chip, and seeded random numbers.
#pragma once

#include "base/arena.h"
#include "check.h"
#include "target/target.h"

static inline void call_test(pn_arena *arena, void *test) { (*(void (**)(pn_arena *))test)(arena); }

// Returns the error that `test` raises.
static inline pn_status in_arena(void (*test)(pn_arena *)) {
  return pn_in_new_arena(call_test, &test);
}

static inline pn_target chip_named(const char *name) {
  pn_target target;
  CHECK_OK(pn_target_named(name, &target));
  return target;
}

// The same, for callers that keep a pointer to it.
static inline const pn_target *target_named(pn_arena *arena, const char *name) {
  pn_target target = chip_named(name);
  return PN_COPY_ARRAY(arena, pn_target, &target, 1);
}

// SplitMix64.
static inline uint64_t next_random(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

static inline int random_below(uint64_t *state, int limit) {
  return (int)(next_random(state) % (uint64_t)limit);
}

// Both ends included.
static inline int64_t random_in(uint64_t *state, int64_t low, int64_t high) {
  return low + random_below(state, (int)(high - low + 1));
}

// Each call gets a new arena, and a state for the functions above.
static inline void for_each_seed(void (*test)(pn_arena *, void *state), uint64_t seeds) {
  for (uint64_t seed = 0; seed < seeds; seed++) CHECK_OK(pn_in_new_arena(test, &(uint64_t){seed}));
}
