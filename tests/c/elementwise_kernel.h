// Applies one elementwise op to arrays, through the interpreter.
#pragma once

#include "base/numbers.h"
#include "codegen/elementwise.h"
#include "kernel_fixture.h"

typedef struct {
  const char *target;
  pn_op op;
  pn_attributes attributes;
  pn_dtype from, to;
  const void *operands[2];
  const void *constant; // If not NULL, the second operand is this one element.
  bool order_key;       // Gives pn_emit_order_key in place of an op.
  int vector;           // Elements for each thread; 0 means 1.
  int count;            // A multiple of 32 times that.
  void *results;
  int instructions; // Set by the run.
} elementwise_run;

static inline void run_in_arena(pn_arena *arena, void *context) {
  elementwise_run *run = context;
  pn_target target = chip_named(run->target);
  int vector = run->vector ? run->vector : 1;
  pn_kernel_builder *k = pn_kernel_begin(arena, &target, target.wave_size);
  pn_reg first = pn_k_binary_int(k, PN_K_MUL, pn_k_block(k), target.wave_size);
  pn_reg index = pn_k_binary(k, PN_K_ADD, first, pn_k_thread(k));
  pn_element in[2][16] = {0}, out[16] = {0};
  for (int i = 0; i < 2; i++) {
    pn_address from = {pn_k_buffer(k, PN_READ_ONLY), index, vector * pn_dtype_bytes(run->from), 0};
    if (run->operands[i]) pn_element_load(k, from, run->from, vector, in[i]);
  }
  for (int i = 0; i < vector; i++) {
    pn_element operands[2] = {in[0][i], in[1][i]};
    if (run->constant) operands[1] = pn_element_constant(k, run->from, run->constant);
    out[i] = run->order_key ? (pn_element){run->to, pn_emit_order_key(k, operands[0]), 0}
                            : pn_emit_elementwise(k, run->op, &run->attributes, run->to, operands);
  }
  pn_address to = {pn_k_buffer(k, 0), index, vector * pn_dtype_bytes(run->to), 0};
  pn_element_store(k, to, vector, out, 0);
  const pn_kernel *kernel = pn_kernel_finish(k);
  run->instructions = pn_kernel_instruction_count(kernel);

  uint64_t words[] = {(uintptr_t)run->operands[0], (uintptr_t)run->operands[1],
                      (uintptr_t)run->results};
  CHECK_OK(interpret(arena, kernel, words, NULL, run->count / vector / target.wave_size));
}

static inline void run_elementwise(elementwise_run *run) {
  CHECK_OK(pn_in_new_arena(run_in_arena, run));
}

static inline uint64_t get_bits(const void *array, pn_dtype dtype, int i) {
  uint64_t bits = 0;
  size_t size = (size_t)pn_dtype_bytes(dtype);
  memcpy(&bits, (const char *)array + i * size, size);
  return bits;
}

static inline void set_bits(void *array, pn_dtype dtype, int i, uint64_t bits) {
  size_t size = (size_t)pn_dtype_bytes(dtype);
  memcpy((char *)array + i * size, &bits, size);
}

static inline double get_float(const void *array, pn_dtype dtype, int i) {
  return pn_decode_float(dtype, get_bits(array, dtype, i));
}

static inline void set_float(void *array, pn_dtype dtype, int i, double value) {
  set_bits(array, dtype, i, pn_encode_float(dtype, value));
}

// The same sequence on every run. The errors that docs/numerics.md gives were found with it.
static inline uint64_t random_bits(void) {
  static uint64_t state = 0x2545f4914f6cdd1d;
  state ^= state << 13;
  state ^= state >> 7;
  state ^= state << 17;
  return state;
}
