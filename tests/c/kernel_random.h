// Seeded random kernels. Each of ITEMS threads reads its column of `in` and fills that of `out`.
//
// The same seed gives the same function on any target, so they check each other.
#pragma once

#include <math.h>

#include "kernel/math/narrow.h"
#include "kernel_fixture.h"

enum { ITEMS = 128, GPU_THREADS = 64, INPUTS = 8, STEPS = 100, CELL_BYTES = 16, TYPES = 7 };

typedef struct {
  _Alignas(CELL_BYTES) uint64_t in[INPUTS][ITEMS][2], out[STEPS][ITEMS][2], totals[STEPS][2];
} random_memory;

typedef enum {
  HIDDEN_CONSTANTS = 1 << 0, // They come from a table, so the builder can fold nothing.
  COLLECTIVES = 1 << 1,
  APPROXIMATIONS = 1 << 2,
  IN_LANES = 1 << 3, // A few blocks take the items in an independent loop that a CPU can vectorise.
  NARROW = 1 << 4,   // No register has 64 bits.
} random_options;

static const pn_dtype register_types[TYPES] = {PN_S32, PN_U32, PN_S64, PN_U64,
                                               PN_F32, PN_F64, PN_PRED};
enum { INTEGERS = 4, NUMBERS = 6 };

typedef struct {
  pn_kernel_builder *k;
  uint64_t state;
  unsigned options;
  pn_kernel_array in, out, totals;
  pn_reg item;
  pn_variable variables[TYPES];
  PN_LIST(pn_reg) values;
  int step, depth, loops;
} generator;

static uint64_t awkward_bits(uint64_t *state, pn_dtype type) {
  static const double floats[] = {
      0,      1,        0.5,       2.5,       8,     NAN,   INFINITY, 0x1p31,   0x1p32, 0x1p63,
      0x1p64, 0x1p-140, 0x1p-1060, 0x1.8p-24, 65520, 65519, 0x1.01p0, 0x1.03p0, 3.4e38};
  uint64_t bits = next_random(state), power = pn_bit(random_below(state, pn_dtypes[type].bits));
  if (!pn_is_float(type)) {
    const uint64_t choices[] = {bits,  bits % 3,  0 - bits % 3, bits % 100,
                                power, power - 1, ~(power - 1)};
    return choices[random_below(state, PN_COUNT_OF(choices))];
  }
  double sign = bits & 1 ? -1 : 1,
         ordinary = ldexp((double)(bits >> 11), random_below(state, 50) - 80);
  return pn_encode_float(
      type, sign * (bits & 2 ? ordinary : floats[random_below(state, PN_COUNT_OF(floats))]));
}

static inline void fill_inputs(random_memory *memory, uint64_t seed) {
  memset(memory, 0, sizeof *memory);
  for (int row = 0; row < INPUTS; row++) {
    for (int i = 0; i < 2 * ITEMS; i++)
      memory->in[row][i / 2][i % 2] = awkward_bits(&seed, register_types[row % NUMBERS]);
  }
}

static int draw(generator *g, int limit) { return random_below(&g->state, limit); }

static pn_dtype type_number(const generator *g, int number) {
  pn_dtype type = register_types[number];
  if (!(g->options & NARROW) || pn_dtypes[type].bits < 64) return type;
  return type == PN_F64 ? PN_F32 : type == PN_S64 ? PN_S32 : PN_U32;
}

static pn_dtype any_type(generator *g, int among) { return type_number(g, draw(g, among)); }

static pn_reg constant(generator *g, pn_dtype type) {
  uint64_t bits = awkward_bits(&g->state, type);
  if (!(g->options & HIDDEN_CONSTANTS)) return pn_k_bits(g->k, type, bits);
  if (type == PN_PRED) bits &= 1;
  pn_kernel_array table = pn_k_table(g->k, (pn_bytes){&bits, sizeof bits});
  return pn_k_convert(g->k, load_item(g->k, table, 0, type == PN_PRED ? PN_U32 : type), type);
}

// Favours recent values, so that chains form.
static pn_reg value(generator *g, pn_dtype type) {
  if (draw(g, 4) == 0) return constant(g, type);
  for (int i = g->values.count - 1; i >= 0; i--) {
    if (pn_k_type(g->k, g->values.at[i]) == type && draw(g, 3) == 0) return g->values.at[i];
  }
  return pn_k_convert(g->k, g->values.at[draw(g, INPUTS)], type);
}

// Which NaN a result is, is left open.
static pn_reg one_nan(generator *g, pn_reg x) {
  pn_dtype type = pn_k_type(g->k, x);
  if (!pn_is_float(type)) return x;
  return pn_k_select(g->k, pn_k_binary(g->k, PN_K_EQ, x, x), x, pn_k_float(g->k, type, NAN));
}

static pn_address cell(generator *g, pn_kernel_array array, int row) {
  return (pn_address){array, pn_k_binary_int(g->k, PN_K_ADD, g->item, (int64_t)row * ITEMS),
                      CELL_BYTES, 0};
}

static pn_reg random_operation(generator *g) {
  pn_kernel_builder *k = g->k;
  pn_kernel_op op = draw(g, g->options & APPROXIMATIONS ? PN_K_FAST_RSQRT + 1 : PN_K_GE + 1);
  bool bitwise = op == PN_K_NOT || (op >= PN_K_AND && op <= PN_K_XOR),
       shifts = op == PN_K_SHL || op == PN_K_SHR;
  bool integral = bitwise || shifts || op == PN_K_POPCNT || op == PN_K_CLZ || op == PN_K_MULHI ||
                  op == PN_K_REM;
  bool boolean = bitwise || op == PN_K_MIN || op == PN_K_MAX || op >= PN_K_EQ;
  pn_dtype type = boolean && draw(g, 4) == 0 ? PN_PRED : any_type(g, integral ? INTEGERS : NUMBERS);
  if (op >= PN_K_SQRT && op <= PN_K_RINT) type = type_number(g, NUMBERS - 1 - draw(g, 2));
  pn_reg a = value(g, op > PN_K_GE ? PN_F32 : type);
  if (op < PN_K_ADD || op > PN_K_GE) return pn_k_unary(k, op, a);
  pn_reg b = value(g, shifts ? any_type(g, INTEGERS) : type);
  if (shifts) b = pn_k_binary_int(k, PN_K_AND, b, pn_dtypes[type].bits - 1);
  if ((op == PN_K_DIV || op == PN_K_REM) && pn_is_integer(type)) {
    pn_reg unsafe = pn_k_binary(k, PN_K_OR, pn_k_binary_int(k, PN_K_EQ, b, 0),
                                pn_k_binary_int(k, PN_K_EQ, b, -1));
    b = pn_k_select(k, unsafe, pn_k_int(k, type, 1), b);
  }
  return pn_k_binary(k, op, a, b);
}

static pn_reg rounded_number(generator *g, pn_dtype half) {
  pn_reg x = value(g, PN_F32), is_number = pn_k_binary(g->k, PN_K_EQ, x, x);
  return pn_narrow_round(g->k, pn_k_select(g->k, is_number, x, pn_k_float(g->k, PN_F32, 0)), half);
}

static pn_reg random_conversion(generator *g) {
  pn_dtype half = draw(g, 2) ? PN_F16 : PN_BF16, from = any_type(g, NUMBERS),
           to = any_type(g, NUMBERS);
  pn_reg x = value(g, from), low = rounded_number(g, half);
  switch (draw(g, 6)) {
  case 0: return pn_narrow_encode_pair(g->k, low, rounded_number(g, half), half);
  case 1: return pn_narrow_decode(g->k, value(g, PN_U32), half);
  case 2:
    return pn_dtypes[from].bits == pn_dtypes[to].bits ? pn_k_bitcast(g->k, one_nan(g, x), to) : x;
  default: return pn_k_convert(g->k, x, to);
  }
}

static pn_reg random_choice(generator *g) {
  pn_dtype type = any_type(g, TYPES);
  pn_reg a = value(g, type), b = value(g, type);
  return pn_is_float(type) && draw(g, 2) ? pn_k_fma(g->k, a, b, value(g, type))
                                         : pn_k_select(g->k, value(g, PN_PRED), a, b);
}

// A guarded store of some width to a private array, and a load of another.
static pn_reg random_round_trip(generator *g) {
  static const pn_dtype narrow[] = {PN_S8, PN_U8, PN_S16, PN_U16};
  pn_dtype type = any_type(g, NUMBERS);
  int count = CELL_BYTES / pn_dtype_bytes(type), small = draw(g, 4), part = draw(g, count);
  pn_kernel_array scratch = pn_k_private(g->k, CELL_BYTES);
  pn_reg items[4], patch = value(g, PN_S32);
  for (int i = 0; i < count; i++) items[i] = one_nan(g, value(g, type));
  pn_k_store(g->k, (pn_address){.array = scratch}, type, count, items, 0);
  pn_address at = {scratch, pn_k_binary_int(g->k, PN_K_AND, value(g, any_type(g, INTEGERS)), 7), -2,
                   14};
  pn_k_store(g->k, at, narrow[small], 1, &patch, value(g, PN_PRED));
  pn_k_load(g->k, (pn_address){.array = scratch}, type, count, items);
  if (draw(g, 2)) pn_k_load(g->k, at, narrow[draw(g, 4)], 1, &items[part]);
  return items[part];
}

// An index such as reshapes, slices, padding and reversal make of the item's number.
static pn_reg random_index(generator *g, int depth) {
  pn_kernel_builder *k = g->k;
  if (!depth) return g->item;
  pn_reg x = random_index(g, depth - 1);
  int size = 1 + draw(g, 40);
  switch (draw(g, 8)) {
  case 0: return pn_k_divide_index(k, PN_K_DIV, x, size, INT32_MAX);
  case 1: return pn_k_divide_index(k, PN_K_REM, x, size, INT32_MAX);
  case 2: return pn_k_binary_int(k, PN_K_MAX, pn_k_binary_int(k, PN_K_SUB, x, size), 0);
  case 3: return pn_k_binary_int(k, PN_K_MIN, x, 3 * (int64_t)size);
  case 4: return pn_k_binary_int(k, PN_K_MAX, pn_k_binary(k, PN_K_SUB, s32(k, 100), x), 0);
  case 5: return pn_k_binary_int(k, PN_K_MUL, x, 2 + draw(g, 2));
  case 6: return pn_k_binary(k, PN_K_ADD, x, random_index(g, depth - 1));
  default: return pn_k_binary_int(k, PN_K_ADD, x, size);
  }
}

// Moves items that lie side by side: in from such an index, and out under a guard or by way of a
// private array.
static pn_reg random_move(generator *g) {
  static const pn_dtype narrow[] = {PN_S8, PN_U8, PN_S16, PN_U16};
  pn_kernel_builder *k = g->k;
  pn_dtype type = draw(g, 3) ? any_type(g, INTEGERS) : narrow[draw(g, 4)];
  int count = pn_dtype_bytes(type) < 4 ? 1 : 1 << draw(g, pn_dtype_bytes(type) == 4 ? 3 : 2),
      bytes = count * pn_dtype_bytes(type);
  pn_reg index = random_index(g, draw(g, 4)), items[4];
  if (!(g->options & NARROW) && draw(g, 2)) index = pn_k_convert(k, index, PN_S64);
  pn_k_load(k, (pn_address){g->in, pn_k_binary_int(k, PN_K_MIN, index, 1000), bytes, 0}, type,
            count, items);
  if (draw(g, 3) == 0) {
    pn_kernel_array pair = pn_k_private(k, 2 * (int64_t)bytes);
    pn_reg which = pn_k_convert(k, value(g, PN_PRED), PN_S32);
    pn_k_store(k, (pn_address){.array = pair}, type, count, items, 0);
    pn_k_store(k, (pn_address){pair, .offset = bytes}, type, count, items, 0);
    items[0] = pn_k_binary_int(k, PN_K_ADD, items[0], 1);
    pn_k_store(k, (pn_address){pair, which, bytes, 0}, type, count, items, value(g, PN_PRED));
    pn_k_load(k, (pn_address){pair, draw(g, 2) ? which : 0, bytes, 0}, type, count, items);
  }
  pn_address row = {g->out, g->item, bytes, (int64_t)g->step++ * ITEMS * CELL_BYTES};
  pn_k_store(k, row, type, count, items, draw(g, 2) ? value(g, PN_PRED) : 0);
  return items[count - 1];
}

// All threads update a total in any order, and then each updates its own cell.
static pn_reg random_atomic(generator *g) {
  pn_atomic_op op = draw(g, PN_ATOMIC_EXCHANGE + 1);
  pn_dtype type = any_type(g, op == PN_ATOMIC_ADD ? NUMBERS : INTEGERS);
  pn_reg x = pn_is_float(type) ? pn_k_convert(g->k, g->item, type) : value(g, type);
  pn_address own = cell(g, g->out, g->step);
  own.offset = 8;
  if (op != PN_ATOMIC_EXCHANGE)
    pn_k_atomic(g->k, op, (pn_address){g->totals, .offset = (int64_t)g->step * CELL_BYTES}, x);
  pn_reg expected = pn_k_convert(g->k, value(g, PN_PRED), type);
  pn_k_compare_and_swap(g->k, own, expected, pn_k_int(g->k, type, 77));
  return pn_k_atomic(g->k, op, own, x);
}

static pn_reg random_accumulation(generator *g) {
  pn_dtype type = draw(g, 2) ? PN_F32 : any_type(g, NUMBERS);
  pn_reg items[4];
  for (int i = 0; i < 4; i++)
    items[i] = pn_k_convert(g->k, pn_k_binary_int(g->k, PN_K_ADD, g->item, i), type);
  int count = CELL_BYTES / pn_dtype_bytes(type) >> draw(g, 2);
  pn_k_accumulate(g->k, (pn_address){g->totals, .offset = (int64_t)g->step * CELL_BYTES}, type,
                  count, items, value(g, PN_PRED));
  return items[0];
}

static pn_reg random_collective(generator *g) {
  pn_kernel_builder *k = g->k;
  pn_dtype type = any_type(g, NUMBERS);
  int kind = draw(g, 6);
  pn_reg x = value(g, kind == 4 ? PN_PRED : type),
         lane = pn_k_binary_int(k, PN_K_AND, value(g, PN_S32), 31);
  if (kind <= PN_SHUFFLE_FROM) return pn_k_shuffle(k, kind, x, lane);
  if (kind == 4) return pn_k_ballot(k, x);
  pn_kernel_array tile = pn_k_shared(k, sizeof(uint64_t[GPU_THREADS]));
  store_item(k, tile, pn_k_thread(k), x);
  pn_k_barrier(k);
  return load_item(k, tile,
                   pn_k_binary_int(k, PN_K_AND, value(g, any_type(g, INTEGERS)), GPU_THREADS - 1),
                   type);
}

static void random_steps(generator *g, int count);

// A load whose index is affine in the counter, as the C printer likes them.
static void load_by_counter(generator *g, pn_reg counter) {
  int stride = draw(g, 7) - 3;
  pn_reg moved = pn_k_binary_int(g->k, PN_K_MUL, counter, stride);
  pn_reg index = pn_k_binary(g->k, draw(g, 2) ? PN_K_ADD : PN_K_SUB, g->item, moved);
  PN_PUSH(pn_k_arena(g->k), &g->values,
          load_item(g->k, g->in, pn_k_binary_int(g->k, PN_K_ADD, index, 64), PN_U32));
}

static void random_scope(generator *g) {
  pn_kernel_builder *k = g->k;
  int kind = draw(g, 4), known = g->values.count;
  pn_reg condition = value(g, PN_PRED), trips = pn_k_binary_int(k, PN_K_AND, value(g, PN_S32), 7);
  if (kind == 2 && g->options & IN_LANES) trips = s32(k, 3);
  int loops = g->loops;
  g->depth++;
  g->loops = kind == 3 || (loops && !(g->options & IN_LANES));
  if (kind < 2) pn_k_if(k, condition);
  if (kind == 2) load_by_counter(g, pn_k_for(k, s32(k, -2), trips, s32(k, 1 + draw(g, 3)), 0));
  if (kind == 3) {
    pn_variable left = pn_k_variable(k, PN_S32);
    pn_k_set(k, left, trips);
    pn_k_loop(k);
    pn_k_break_if(k, pn_k_binary_int(k, PN_K_LE, pn_k_get(k, left), 0));
    pn_k_set(k, left, pn_k_binary_int(k, PN_K_SUB, pn_k_get(k, left), 2));
  }
  random_steps(g, draw(g, 10));
  g->values.count = known;
  if (kind == 1) {
    pn_k_else(k);
    random_steps(g, draw(g, 6));
    g->values.count = known;
  }
  pn_k_end(k);
  g->depth--;
  g->loops = loops;
}

// The index and the offset are both too large for 32 bits, and cancel.
static pn_reg far_load(generator *g) {
  pn_reg index =
             pn_k_binary_int(g->k, PN_K_XOR, pn_k_convert(g->k, g->item, PN_U32), (int64_t)1 << 31),
         x;
  if (draw(g, 2)) index = pn_k_convert(g->k, index, PN_S64);
  pn_k_load(g->k, (pn_address){g->in, index, 16, -((int64_t)16 << 31)}, PN_U64, 1, &x);
  return x;
}

static pn_reg random_value(generator *g) {
  int which = draw(g, TYPES);
  int kind = draw(g, 20);
  if (g->options & IN_LANES && kind < 4) return g->step < STEPS - 1 ? random_move(g) : g->item;
  switch (kind) {
  case 0: return random_round_trip(g);
  case 1: return draw(g, 2) ? random_atomic(g) : random_accumulation(g);
  case 2: return g->options & COLLECTIVES && !g->depth ? random_collective(g) : random_choice(g);
  case 3: return draw(g, 4) ? pn_k_get(g->k, g->variables[which]) : far_load(g);
  case 4: return pn_k_get(g->k, g->variables[which]);
  case 5:
  case 6:
  case 7: return random_conversion(g);
  default: return random_operation(g);
  }
}

static void random_steps(generator *g, int count) {
  for (; count > 0 && g->step < STEPS; count--) {
    pn_reg x = random_value(g);
    pn_dtype type = pn_k_type(g->k, x);
    PN_PUSH(pn_k_arena(g->k), &g->values, x);
    pn_reg stored = type == PN_PRED ? pn_k_convert(g->k, x, PN_U32) : one_nan(g, x);
    if (draw(g, 4))
      pn_k_store(g->k, cell(g, g->out, g->step), pn_k_type(g->k, stored), 1, &stored, 0);
    g->step++;
    int which = draw(g, TYPES), then = draw(g, 20);
    if (then < 4) pn_k_set(g->k, g->variables[which], value(g, type_number(g, which)));
    if (then == 4 && g->loops) pn_k_break_if(g->k, value(g, PN_PRED));
    if (then > 17 && g->depth < 4) random_scope(g);
  }
}

enum { RANDOM_WORDS = 5 };

// The words are: `in`, a pointer to `out`, `totals`, and two of any bits.
static const pn_kernel *random_kernel(pn_arena *arena, const pn_target *target, uint64_t seed,
                                      unsigned options) {
  int threads = pn_is_gpu(target) ? GPU_THREADS : 1;
  pn_kernel_builder *k = pn_kernel_begin(arena, target, threads);
  generator g = {.k = k, .state = seed, .options = options};
  g.in = pn_k_buffer(k, PN_READ_ONLY | (seed % 2 ? PN_SETTLED : PN_STREAMED));
  g.out = pn_k_buffer(k, PN_INDIRECT);
  g.totals = pn_k_buffer(k, 0);
  g.item = pn_k_binary(k, PN_K_ADD, pn_k_binary_int(k, PN_K_MUL, pn_k_block(k), threads),
                       pn_k_thread(k));
  if (options & IN_LANES) {
    int64_t stretch = seed % 3 ? 43 : 64;
    pn_reg first = pn_k_binary_int(k, PN_K_MUL, g.item, stretch);
    pn_reg end = pn_k_binary_int(k, PN_K_MIN, pn_k_binary_int(k, PN_K_ADD, first, stretch), ITEMS);
    g.item =
        pn_k_for(k, first, end, s32(k, 1), PN_INDEPENDENT_TRIPS | (seed % 2 ? PN_TWO_VECTORS : 0));
  }

  for (int row = 0; row < INPUTS; row++) {
    pn_reg pair[2];
    pn_k_load(k, cell(&g, g.in, row), type_number(&g, row % NUMBERS), 1 + row / NUMBERS, pair);
    PN_PUSH(arena, &g.values, pair[0]);
  }
  for (int i = 0; i < 2; i++)
    PN_PUSH(arena, &g.values, pn_k_scalar_parameter(k, any_type(&g, TYPES)));
  for (int i = 0; i < TYPES; i++) {
    g.variables[i] = pn_k_variable(k, type_number(&g, i));
    pn_k_set(k, g.variables[i], value(&g, type_number(&g, i)));
  }
  // A short body gets whole steps as well as masked ones.
  random_steps(&g, options & IN_LANES ? 25 : STEPS);
  if (options & IN_LANES) pn_k_end(k);
  return pn_kernel_finish(k);
}
