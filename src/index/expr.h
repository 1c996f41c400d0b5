// Index expressions: integer arithmetic on bounded variables, simplified as it is built.
//
// Expressions are interned in a space, so equal ones are one pointer. Each knows bounds on its
// value, and the simplifier trusts them: a variable must never leave its range.
#pragma once

#include "base/hash.h"
#include "base/list.h"

typedef enum {
  PN_INDEX_SUM,      // Of the terms and `constant`. No term is itself a sum.
  PN_INDEX_VARIABLE, // Named by `constant`.
  PN_INDEX_DIV,      // floor(operand / constant)
  PN_INDEX_MOD,      // operand - constant * floor(operand / constant)
  PN_INDEX_CLAMP,    // The operand, kept between `min` and `max`.
  PN_INDEX_LOOKUP,   // Known only at run time: element `operand` of the array named `constant`.
} pn_index_kind;

typedef struct pn_index pn_index;

typedef struct {
  const pn_index *atom;
  int64_t scale;
} pn_term;

struct pn_index {
  pn_index_kind kind;
  int id; // In order of creation.
  int64_t min, max, constant;
  uint64_t variables; // Bit n for the variable named n; the top bit for all later names.
  const pn_index *operand;
  struct {
    const pn_term *at; // By rising id.
    int count;
  } terms;
};

// Initialise with `{.arena = arena}`.
typedef struct {
  pn_arena *arena;
  pn_map interned, divisions;
} pn_index_space;

const pn_index *pn_index_constant(pn_index_space *space, int64_t value);
const pn_index *pn_index_variable(pn_index_space *space, int64_t name, int64_t size); // 0..size-1
const pn_index *pn_index_lookup(pn_index_space *space, int64_t name, const pn_index *at,
                                int64_t size);

// x * scale + y, and x * scale + offset.
const pn_index *pn_index_scale_add(pn_index_space *space, const pn_index *x, int64_t scale,
                                   const pn_index *y);
const pn_index *pn_index_affine(pn_index_space *space, const pn_index *x, int64_t scale,
                                int64_t offset);

const pn_index *pn_index_div(pn_index_space *space, const pn_index *x, int64_t divisor);
const pn_index *pn_index_mod(pn_index_space *space, const pn_index *x, int64_t divisor);
const pn_index *pn_index_clamp(pn_index_space *space, const pn_index *x, int64_t low, int64_t high);

// x / stride % size
const pn_index *pn_index_digit(pn_index_space *space, const pn_index *x, int64_t stride,
                               int64_t size);

// Equal to x wherever that is in 0..size-1, and somewhere in that range elsewhere. Unlike a clamp
// it keeps neighbours adjacent. x is in range exactly where `*quotient` is in 0..`*limit`-1.
const pn_index *pn_index_confine(pn_index_space *space, const pn_index *x, int64_t size,
                                 const pn_index **quotient, int64_t *limit);

// Puts values[n] for each variable named n below `count`. `x` may belong to another space.
const pn_index *pn_index_substitute(pn_index_space *space, const pn_index *x,
                                    const pn_index *const *values, int count);

// Variables not among `values` count as 0, and a lookup gives a fixed arbitrary value.
int64_t pn_index_evaluate(const pn_index *x, const int64_t *values, int count);

// How far x moves from where all variables are 0 to `values`, as if nothing were clamped.
int64_t pn_index_distance(const pn_index *x, const int64_t *values, int count);
int64_t pn_index_known_distance(const pn_index *x, const int64_t *values, int count); // No lookups.

static inline bool pn_index_is_constant(const pn_index *x) { return x->min == x->max; }

// The constant part of x, and the largest number known to divide the rest (0 if there is none).
int64_t pn_index_offset(const pn_index *x);
int64_t pn_index_step(const pn_index *x);
