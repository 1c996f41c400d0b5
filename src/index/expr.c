#include "index/expr.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"

// Above the variables and digits of any array of the greatest rank.
enum { MOST_TERMS = 192 };

// A sum being put together.
typedef struct {
  int64_t constant;
  int count;
  pn_term at[MOST_TERMS];
} draft;

static void start(draft *sum, int64_t constant) {
  sum->constant = constant;
  sum->count = 0;
}

static const pn_index *intern(pn_index_space *space, pn_index shape) {
  int64_t key[4 + 2 * MOST_TERMS];
  int size = 0;
  key[size++] = (shape.operand ? (int64_t)shape.operand->id << 8 : 0) | shape.kind;
  key[size++] = shape.constant;
  key[size++] = shape.min;
  key[size++] = shape.max;
  PN_EACH (term, shape.terms) {
    key[size++] = term->atom->id;
    key[size++] = term->scale;
  }
  void **slot = pn_map_slot(space->arena, &space->interned, key, size * sizeof *key);
  if (!*slot) {
    shape.id = (int)space->interned.count;
    if (shape.kind == PN_INDEX_VARIABLE) shape.variables = pn_bit(pn_min(shape.constant, 63));
    if (shape.operand) shape.variables = shape.operand->variables;
    PN_EACH (term, shape.terms) shape.variables |= term->atom->variables;
    shape.terms.at = PN_COPY_ARRAY(space->arena, pn_term, shape.terms.at, shape.terms.count);
    *slot = PN_COPY_ARRAY(space->arena, pn_index, &shape, 1);
  }
  return *slot;
}

const pn_index *pn_index_constant(pn_index_space *space, int64_t value) {
  return intern(space, (pn_index){PN_INDEX_SUM, .min = value, .max = value, .constant = value});
}

static const pn_index *atom(pn_index_space *space, pn_index_kind kind, const pn_index *operand,
                            int64_t constant, int64_t min, int64_t max) {
  if (min == max) return pn_index_constant(space, min);
  return intern(space, (pn_index){kind, 0, min, max, constant, .operand = operand});
}

const pn_index *pn_index_variable(pn_index_space *space, int64_t name, int64_t size) {
  return atom(space, PN_INDEX_VARIABLE, NULL, name, 0, size - 1);
}

const pn_index *pn_index_lookup(pn_index_space *space, int64_t name, const pn_index *at,
                                int64_t size) {
  return atom(space, PN_INDEX_LOOKUP, at, name, 0, size - 1);
}

static void add_term(pn_index_space *space, draft *sum, const pn_index *x, int64_t scale) {
  int i = 0;
  while (i < sum->count && sum->at[i].atom->id < x->id) i++;
  pn_term *place = &sum->at[i];
  if (i < sum->count && place->atom == x) {
    place->scale += scale;
    if (!place->scale) memmove(place, place + 1, (--sum->count - i) * sizeof *place);
    return;
  }
  if (sum->count == MOST_TERMS) {
    pn_raise(space->arena, PN_RESOURCE_EXHAUSTED, "an index has over %d terms", MOST_TERMS);
  }
  memmove(place + 1, place, (sum->count++ - i) * sizeof *place);
  *place = (pn_term){x, scale};
}

static void add(pn_index_space *space, draft *sum, const pn_index *x, int64_t scale) {
  if (!scale) return;
  if (x->kind != PN_INDEX_SUM) {
    add_term(space, sum, x, scale);
    return;
  }
  sum->constant += x->constant * scale;
  PN_EACH (term, x->terms) add_term(space, sum, term->atom, term->scale * scale);
}

// (y % c) + c * (y / c) -> y, and (y % c) + c * (y / c % b) -> y % (c * b). A reshape splits a flat
// index into digits; joining them again is what lets reshapes cancel.
static bool join_digits(pn_index_space *space, draft *sum) {
  PN_EACH (low, *sum) {
    if (low->atom->kind != PN_INDEX_MOD) continue;
    const pn_index *y = low->atom->operand;
    int64_t base = low->atom->constant;
    PN_EACH (high, *sum) {
      if (high->scale != low->scale * base) continue;
      const pn_index *quotient = pn_index_div(space, y, base), *joined = y;
      if (high->atom != quotient) {
        if (high->atom->kind != PN_INDEX_MOD) continue;
        if (high->atom != pn_index_mod(space, quotient, high->atom->constant)) continue;
        joined = pn_index_mod(space, y, base * high->atom->constant);
      }
      pn_term first = *low, second = *high;
      add_term(space, sum, first.atom, -first.scale);
      add_term(space, sum, second.atom, -second.scale);
      add(space, sum, joined, first.scale);
      return true;
    }
  }
  return false;
}

static void bound(const draft *sum, int64_t *min, int64_t *max) {
  *min = *max = sum->constant;
  PN_EACH (term, *sum) {
    *min += term->scale * (term->scale > 0 ? term->atom->min : term->atom->max);
    *max += term->scale * (term->scale > 0 ? term->atom->max : term->atom->min);
  }
}

static const pn_index *finish(pn_index_space *space, draft *sum) {
  for (int round = 0; round < MOST_TERMS; round++) {
    if (!join_digits(space, sum)) break;
  }
  if (sum->count == 1 && sum->at[0].scale == 1 && !sum->constant) return sum->at[0].atom;
  pn_index shape = {PN_INDEX_SUM, .constant = sum->constant, .terms = {sum->at, sum->count}};
  bound(sum, &shape.min, &shape.max);
  return intern(space, shape);
}

const pn_index *pn_index_scale_add(pn_index_space *space, const pn_index *x, int64_t scale,
                                   const pn_index *y) {
  draft sum;
  start(&sum, 0);
  add(space, &sum, x, scale);
  add(space, &sum, y, 1);
  return finish(space, &sum);
}

const pn_index *pn_index_affine(pn_index_space *space, const pn_index *x, int64_t scale,
                                int64_t offset) {
  if (scale == 1 && !offset) return x;
  draft sum;
  start(&sum, offset);
  add(space, &sum, x, scale);
  return finish(space, &sum);
}

// x = unit * whole + rest. The rest has the terms that `unit` does not divide, and the constant
// that puts its least value in 0..unit-1.
typedef struct {
  int64_t unit;
  const pn_index *whole, *rest;
} division;

static division divide_terms(pn_index_space *space, const pn_index *x, int64_t unit) {
  draft all, whole, rest;
  start(&all, 0);
  add(space, &all, x, 1);
  start(&whole, 0);
  start(&rest, all.constant);
  PN_EACH (term, all) {
    if (term->scale % unit) {
      rest.at[rest.count++] = *term;
    } else {
      whole.at[whole.count++] = (pn_term){term->atom, term->scale / unit};
    }
  }
  int64_t min, max;
  bound(&rest, &min, &max);
  whole.constant = pn_floor_div(min, unit);
  rest.constant -= whole.constant * unit;
  return (division){unit, finish(space, &whole), finish(space, &rest)};
}

// The largest unit that divides `multiple` and leaves a rest below itself, as when x is a row
// number times the row's length plus a column. The unit is 1 if there is no other.
static division find_unit(pn_index_space *space, const pn_index *x, int64_t multiple) {
  division best = {1, x, NULL};
  PN_EACH (smallest, x->terms) {
    int64_t unit = multiple;
    PN_EACH (term, x->terms) {
      if (imaxabs(term->scale) >= imaxabs(smallest->scale)) unit = pn_gcd(unit, term->scale);
    }
    if (unit <= best.unit) continue;
    division parts = divide_terms(space, x, unit);
    if (parts.rest->max < unit) best = parts;
  }
  return best;
}

// The quotient of an x in which `divisor` divides no term and whose least value is below it.
static const pn_index *divide_rest(pn_index_space *space, const pn_index *x, int64_t divisor) {
  division parts = find_unit(space, x, divisor);
  if (parts.unit > 1) return pn_index_div(space, parts.whole, divisor / parts.unit);
  if (x->kind == PN_INDEX_DIV) return pn_index_div(space, x->operand, x->constant * divisor);
  if (x->kind == PN_INDEX_MOD && x->constant % divisor == 0) {
    return pn_index_digit(space, x->operand, divisor, x->constant / divisor);
  }
  return atom(space, PN_INDEX_DIV, x, divisor, 0, x->max / divisor);
}

static const pn_index *quotient_of(pn_index_space *space, const pn_index *x, int64_t divisor) {
  division parts = divide_terms(space, x, divisor);
  if (parts.rest->max < divisor) return parts.whole;
  return pn_index_scale_add(space, divide_rest(space, parts.rest, divisor), 1, parts.whole);
}

static const pn_index *remainder_of(pn_index_space *space, const pn_index *x, int64_t divisor) {
  x = divide_terms(space, x, divisor).rest;
  if (x->max < divisor) return x;
  division parts = find_unit(space, x, divisor);
  if (parts.unit > 1) {
    const pn_index *whole = pn_index_mod(space, parts.whole, divisor / parts.unit);
    return pn_index_scale_add(space, whole, parts.unit, parts.rest);
  }
  if (x->kind == PN_INDEX_MOD && x->constant % divisor == 0) {
    return pn_index_mod(space, x->operand, divisor);
  }
  return atom(space, PN_INDEX_MOD, x, divisor, 0, divisor - 1);
}

static const pn_index *divide(pn_index_space *space, pn_index_kind kind, const pn_index *x,
                              int64_t divisor) {
  bool wants_quotient = kind == PN_INDEX_DIV;
  if (divisor == 1) return wants_quotient ? x : pn_index_constant(space, 0);
  if (x->min >= 0 && x->max < divisor) return wants_quotient ? pn_index_constant(space, 0) : x;
  int64_t key[] = {(int64_t)x->id << 1 | wants_quotient, divisor};
  const pn_index *result = pn_map_get(&space->divisions, key, sizeof key);
  if (result) return result;
  result = wants_quotient ? quotient_of(space, x, divisor) : remainder_of(space, x, divisor);
  *pn_map_slot(space->arena, &space->divisions, key, sizeof key) = (void *)result;
  return result;
}

const pn_index *pn_index_div(pn_index_space *space, const pn_index *x, int64_t divisor) {
  return divide(space, PN_INDEX_DIV, x, divisor);
}

const pn_index *pn_index_mod(pn_index_space *space, const pn_index *x, int64_t divisor) {
  return divide(space, PN_INDEX_MOD, x, divisor);
}

const pn_index *pn_index_digit(pn_index_space *space, const pn_index *x, int64_t stride,
                               int64_t size) {
  return pn_index_mod(space, pn_index_div(space, x, stride), size);
}

const pn_index *pn_index_clamp(pn_index_space *space, const pn_index *x, int64_t low,
                               int64_t high) {
  if (x->min >= low && x->max <= high) return x;
  return atom(space, PN_INDEX_CLAMP, x, 0, pn_clamp(x->min, low, high),
              pn_clamp(x->max, low, high));
}

const pn_index *pn_index_confine(pn_index_space *space, const pn_index *x, int64_t size,
                                 const pn_index **quotient, int64_t *limit) {
  *quotient = x;
  *limit = size;
  if (x->min >= 0 && x->max < size) return x;
  division parts = find_unit(space, x, size);
  *quotient = parts.whole;
  *limit = size / parts.unit;
  const pn_index *kept = pn_index_clamp(space, parts.whole, 0, *limit - 1);
  return parts.unit == 1 ? kept : pn_index_scale_add(space, kept, parts.unit, parts.rest);
}

const pn_index *pn_index_substitute(pn_index_space *space, const pn_index *x,
                                    const pn_index *const *values, int count) {
  const pn_index *operand = x->operand ? pn_index_substitute(space, x->operand, values, count) : x;
  switch (x->kind) {
  case PN_INDEX_VARIABLE:
    if (x->constant < count) return values[x->constant];
    return pn_index_variable(space, x->constant, x->max + 1);
  case PN_INDEX_DIV: return pn_index_div(space, operand, x->constant);
  case PN_INDEX_MOD: return pn_index_mod(space, operand, x->constant);
  case PN_INDEX_CLAMP: return pn_index_clamp(space, operand, x->min, x->max);
  case PN_INDEX_LOOKUP: return pn_index_lookup(space, x->constant, operand, x->max + 1);
  case PN_INDEX_SUM: break;
  }
  draft sum;
  start(&sum, x->constant);
  PN_EACH (term, x->terms) {
    add(space, &sum, pn_index_substitute(space, term->atom, values, count), term->scale);
  }
  return finish(space, &sum);
}

// Without these, a clamp passes its operand on, and a lookup gives 0.
enum { CLAMPS = 1 << 0, LOOKS_UP = 1 << 1 };

static int64_t evaluate(const pn_index *x, const int64_t *values, int count, unsigned flags) {
  int64_t operand = x->operand ? evaluate(x->operand, values, count, flags) : 0;
  switch (x->kind) {
  case PN_INDEX_VARIABLE: return x->constant < count ? values[x->constant] : 0;
  case PN_INDEX_DIV: return pn_floor_div(operand, x->constant);
  case PN_INDEX_MOD: return pn_floor_mod(operand, x->constant);
  case PN_INDEX_CLAMP: return flags & CLAMPS ? pn_clamp(operand, x->min, x->max) : operand;
  case PN_INDEX_LOOKUP:
    return flags & LOOKS_UP ? (int64_t)(pn_hash_mix(0, (uint64_t)operand) >> 1) % (x->max + 1) : 0;
  case PN_INDEX_SUM: break;
  }
  int64_t total = x->constant;
  PN_EACH (term, x->terms) total += term->scale * evaluate(term->atom, values, count, flags);
  return total;
}

int64_t pn_index_evaluate(const pn_index *x, const int64_t *values, int count) {
  return evaluate(x, values, count, CLAMPS | LOOKS_UP);
}

int64_t pn_index_distance(const pn_index *x, const int64_t *values, int count) {
  return evaluate(x, values, count, LOOKS_UP) - evaluate(x, NULL, 0, LOOKS_UP);
}

int64_t pn_index_known_distance(const pn_index *x, const int64_t *values, int count) {
  return evaluate(x, values, count, 0) - evaluate(x, NULL, 0, 0);
}

int64_t pn_index_offset(const pn_index *x) { return x->kind == PN_INDEX_SUM ? x->constant : 0; }

int64_t pn_index_step(const pn_index *x) {
  int64_t step = x->kind != PN_INDEX_SUM;
  PN_EACH (term, x->terms) step = pn_gcd(step, term->scale);
  return step;
}
