// Instructions that touch memory, each checked for bounds and alignment before it does.
#include <inttypes.h>
#include <string.h>

#include "kernel/interpreter/machine.h"

void pn_run_address(const pn_wave_state *wave) {
  const pn_instruction *address = &wave->code[wave->at];
  pn_lane64 *restrict out = pn_lanes(wave, wave->at);
  const void *index = pn_lanes(wave, address->in[1]);
  uint64_t scale = (uint64_t)address->value;
  pn_dtype type = wave->code[address->in[1]].type;
  int lanes = wave->lanes;
  if (pn_is_wide(type)) {
    for (int lane = 0; lane < lanes; lane++) out[lane] = ((const pn_lane64 *)index)[lane] * scale;
    return;
  }
  uint64_t sign = type == PN_S32 ? (uint64_t)1 << 31 : 0;
  for (int lane = 0; lane < lanes; lane++)
    out[lane] = ((((const pn_lane32 *)index)[lane] ^ sign) - sign) * scale;
}

typedef struct {
  uintptr_t start;
  size_t lane_stride; // Each lane has a private array of its own.
  int64_t bytes;
  bool bounded;
} region;

static region region_of(const pn_wave_state *wave, const pn_instruction *array) {
  const pn_block_state *block = wave->block;
  const pn_kernel *kernel = block->interpreter->kernel;
  if (array->op != PN_I_BUFFER) {
    bool own = array->op == PN_I_PRIVATE;
    const char *all = own                        ? wave->private_memory
                      : array->op == PN_I_SHARED ? block->shared
                                                 : pn_kernel_tables(kernel);
    return (region){(uintptr_t)(all + array->place), own ? (size_t)kernel->private_bytes : 0,
                    array->value, true};
  }
  region buffer = {.start = block->words[array->value], .bounded = block->extents != NULL};
  if (buffer.bounded) buffer.bytes = block->extents[array->value];
  if (array->variant & PN_INDIRECT && (!buffer.bounded || buffer.bytes > 0))
    buffer.start = *(const pn_lane64 *)buffer.start;
  return buffer;
}

// Finds the `bytes` that each lane of `mask` touches.
static pn_status locate(const pn_wave_state *wave, pn_reg address, int64_t offset, int bytes,
                        uint64_t mask, char *out[]) {
  const pn_instruction *array = pn_array_of(wave->code, address);
  region within = region_of(wave, array);
  const pn_lane64 *offsets = pn_lanes(wave, address);
  uint64_t limit = within.bytes < bytes ? 0 : (uint64_t)(within.bytes - bytes) + 1;
  PN_EACH_LANE (lane, mask) {
    uint64_t at = offsets[lane] + (uint64_t)offset;
    uintptr_t pointer = within.start + lane * within.lane_stride + at;
    if (within.bounded && at >= limit) {
      return pn_wave_fault(
          wave, lane,
          "%d bytes at offset %" PRId64 " are out of bounds of %s %%%u, which has %" PRId64, bytes,
          (int64_t)at, pn_opcodes[array->op].name, wave->code[address].in[0], within.bytes);
    }
    if (pointer & (uintptr_t)(bytes - 1)) {
      return pn_wave_fault(wave, lane, "%d bytes at offset %" PRId64 " are misaligned", bytes,
                           (int64_t)at);
    }
    out[lane] = (char *)pointer;
  }
  return NULL;
}

static pn_status locate_items(const pn_wave_state *wave, uint64_t mask, char *out[]) {
  const pn_instruction *access = &wave->code[wave->at];
  return locate(wave, access->in[0], access->value, access->count * pn_dtype_bytes(access->variant),
                mask, out);
}

#define MOVE(to, from, Item)                          \
  PN_EACH_LANE (lane, mask) {                         \
    typedef Item aliasing __attribute__((may_alias)); \
    aliasing *memory = (aliasing *)places[lane] + i;  \
    (to) = (from);                                    \
  }                                                   \
  break

pn_status pn_run_load(const pn_wave_state *wave) {
  const pn_instruction *load = &wave->code[wave->at];
  uint64_t mask = wave->mask;
  char *places[PN_MOST_LANES];
  PN_TRY(locate_items(wave, mask, places));
  for (pn_reg i = 0; i < load->count; i++) {
    pn_lane32 *out = pn_lanes(wave, wave->at + i);
    switch (pn_is_wide(load->variant) ? PN_U64 : load->variant) {
    case PN_S8: MOVE(out[lane], (uint32_t)*memory, int8_t);
    case PN_U8: MOVE(out[lane], *memory, uint8_t);
    case PN_S16: MOVE(out[lane], (uint32_t)*memory, int16_t);
    case PN_U16: MOVE(out[lane], *memory, uint16_t);
    case PN_U64: MOVE(((pn_lane64 *)out)[lane], *memory, uint64_t);
    default: MOVE(out[lane], *memory, uint32_t);
    }
  }
  return NULL;
}

pn_status pn_run_store(const pn_wave_state *wave) {
  const pn_instruction *store = &wave->code[wave->at];
  uint64_t mask = pn_lanes_where(wave, store->in[2]);
  char *places[PN_MOST_LANES];
  PN_TRY(locate_items(wave, mask, places));
  for (int i = 0; i < store->count; i++) {
    const pn_lane32 *item = pn_lanes(wave, wave->code[store->in[1]].in[i]);
    switch (pn_dtype_bytes(store->variant)) {
    case 1: MOVE(*memory, (uint8_t)item[lane], uint8_t);
    case 2: MOVE(*memory, (uint16_t)item[lane], uint16_t);
    case 4: MOVE(*memory, item[lane], uint32_t);
    default: MOVE(*memory, ((const pn_lane64 *)item)[lane], uint64_t);
    }
  }
  return NULL;
}

static uint64_t sum_of_halves(pn_dtype half, uint64_t a, uint64_t b) {
  uint64_t sums = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    double sum = pn_decode_float(half, (uint16_t)(a >> shift)) +
                 pn_decode_float(half, (uint16_t)(b >> shift));
    sums |= pn_encode_float(half, sum) << shift;
  }
  return sums;
}

static uint64_t updated(const pn_wave_state *wave, const pn_instruction *atomic, int lane,
                        uint64_t old) {
  static const uint8_t ops[] = {
      [PN_ATOMIC_ADD] = PN_K_ADD, [PN_ATOMIC_MIN] = PN_K_MIN, [PN_ATOMIC_MAX] = PN_K_MAX,
      [PN_ATOMIC_AND] = PN_K_AND, [PN_ATOMIC_OR] = PN_K_OR,   [PN_ATOMIC_XOR] = PN_K_XOR};
  uint64_t x = pn_lane(wave, atomic->in[1], lane), result = 0;
  if (atomic->op == PN_I_COMPARE_AND_SWAP)
    return old == x ? pn_lane(wave, atomic->in[2], lane) : old;
  if (atomic->op == PN_I_ACCUMULATE) return sum_of_halves(atomic->variant, old, x);
  if (atomic->variant == PN_ATOMIC_EXCHANGE) return x;
  pn_evaluate(&(pn_instruction){.op = ops[atomic->variant]}, atomic->type, 1, &result, &old, &x,
              &x);
  return result;
}

// Other blocks may be running on other threads.
static bool swap_if_equal(char *place, bool wide, uint64_t *expected, uint64_t x) {
  return wide ? __atomic_compare_exchange_n((pn_lane64 *)place, (pn_lane64 *)expected, x, false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)
              : __atomic_compare_exchange_n((pn_lane32 *)place, (pn_lane32 *)expected, (uint32_t)x,
                                            false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

// Returns the old contents.
static uint64_t update(const pn_wave_state *wave, const pn_instruction *atomic, int lane,
                       char *place) {
  uint64_t old = 0;
  while (!swap_if_equal(place, pn_is_wide(atomic->type), &old, updated(wave, atomic, lane, old))) {
  }
  return old;
}

pn_status pn_run_atomic(const pn_wave_state *wave) {
  const pn_instruction *atomic = &wave->code[wave->at];
  uint64_t mask = wave->mask;
  char *places[PN_MOST_LANES];
  PN_TRY(locate(wave, atomic->in[0], atomic->value, pn_dtype_bytes(atomic->type), mask, places));
  void *out = pn_lanes(wave, wave->at);
  PN_EACH_LANE (lane, mask)
    pn_put_lane(out, atomic->type, lane, update(wave, atomic, lane, places[lane]));
  return NULL;
}

pn_status pn_run_accumulate(const pn_wave_state *wave) {
  const pn_instruction *sum = &wave->code[wave->at];
  uint64_t mask = pn_lanes_where(wave, sum->in[2]);
  char *places[PN_MOST_LANES];
  PN_TRY(
      locate(wave, sum->in[0], sum->value, sum->count * pn_dtype_bytes(sum->type), mask, places));
  for (size_t i = 0; i < sum->count; i++) {
    pn_instruction add = *sum;
    if (sum->type == PN_F32)
      add = (pn_instruction){.op = PN_I_ATOMIC, .type = PN_F32, .variant = PN_ATOMIC_ADD};
    add.in[1] = wave->code[sum->in[1]].in[i];
    PN_EACH_LANE (lane, mask) update(wave, &add, lane, places[lane] + i * sizeof(float));
  }
  return NULL;
}

pn_status pn_run_load_matrices(const pn_wave_state *wave) {
  enum { SIDE = 8 };
  const pn_instruction *load = &wave->code[wave->at];
  char *places[PN_MOST_LANES];
  PN_TRY(locate(wave, load->in[0], load->value, SIDE * sizeof(uint16_t), wave->mask, places));
  for (pn_reg i = 0; i < load->count; i++) {
    uint16_t matrix[SIDE][SIDE];
    for (pn_reg row = 0; row < SIDE; row++)
      memcpy(matrix[row], places[i * SIDE + row], sizeof *matrix);
    pn_lane32 *out = pn_lanes(wave, wave->at + i);
    for (int lane = 0; lane < wave->lanes; lane++) {
      int major = lane / 4, minor = lane % 4 * 2;
      uint32_t low = load->variant ? matrix[minor][major] : matrix[major][minor];
      uint32_t high = load->variant ? matrix[minor + 1][major] : matrix[major][minor + 1];
      out[lane] = low | high << 16;
    }
  }
  return NULL;
}

// A copy poisons its destination at once, and lands as late as the rules allow.
pn_status pn_run_copy(const pn_wave_state *wave) {
  const pn_instruction *copy = &wave->code[wave->at];
  const pn_block_state *block = wave->block;
  uint64_t mask = wave->mask, reading = pn_lanes_where(wave, copy->in[2]);
  char *from[PN_MOST_LANES] = {0}, *to[PN_MOST_LANES];
  PN_TRY(locate(wave, copy->in[0], copy->value, PN_COPY_BYTES, reading, from));
  PN_TRY(locate(wave, copy->in[1], copy->place, PN_COPY_BYTES, mask, to));
  PN_EACH_LANE (lane, mask) {
    int thread = wave->first_thread + lane;
    pn_pending_copy *pending = &block->copies[(to[lane] - block->shared) / PN_COPY_BYTES];
    *pending = (pn_pending_copy){.group = block->commits[thread] + 1, .thread = thread};
    if (from[lane]) memcpy(pending->bytes, from[lane], PN_COPY_BYTES);
    memset(to[lane], PN_POISON, PN_COPY_BYTES);
  }
  return NULL;
}

void pn_run_wait(const pn_wave_state *wave) {
  const pn_block_state *block = wave->block;
  for (int offset = 0; offset < block->interpreter->kernel->shared_bytes; offset += PN_COPY_BYTES) {
    pn_pending_copy *pending = &block->copies[offset / PN_COPY_BYTES];
    int lane = pending->thread - wave->first_thread;
    if (!pending->group || lane < 0 || lane >= wave->lanes || !(wave->mask >> lane & 1)) continue;
    if (pending->group > block->commits[pending->thread] - wave->code[wave->at].value) continue;
    memcpy(block->shared + offset, pending->bytes, PN_COPY_BYTES);
    pending->group = 0;
  }
}
