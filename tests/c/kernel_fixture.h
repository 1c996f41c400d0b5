// What the tests of kernels share: short names for the builder, and running the interpreter.
#pragma once

#include "base/numbers.h"
#include "fixtures.h"
#include "kernel/interpret.h"
#include "kernel/kernel.h"

static inline pn_kernel_builder *begin_on_gpu(pn_arena *arena, int block_threads) {
  return pn_kernel_begin(arena, target_named(arena, "h100"), block_threads);
}

static inline pn_reg s32(pn_kernel_builder *k, int64_t value) { return pn_k_int(k, PN_S32, value); }

static inline pn_reg load_item(pn_kernel_builder *k, pn_kernel_array array, pn_reg index,
                               pn_dtype type) {
  pn_reg item;
  pn_k_load(k, (pn_address){array, index, pn_dtype_bytes(type), 0}, type, 1, &item);
  return item;
}

static inline void store_item(pn_kernel_builder *k, pn_kernel_array array, pn_reg index,
                              pn_reg item) {
  pn_dtype type = pn_k_type(k, item);
  pn_k_store(k, (pn_address){array, index, pn_dtype_bytes(type), 0}, type, 1, &item, 0);
}

static inline pn_status interpret(pn_arena *arena, const pn_kernel *kernel, const uint64_t *words,
                                  const int64_t *extents, int64_t blocks) {
  pn_interpreter *loaded;
  PN_TRY(pn_interpreter_create(pn_kernel_encode(arena, kernel), &loaded));
  pn_status status = pn_interpreter_run(loaded, words, extents, 0, blocks);
  pn_interpreter_destroy(loaded);
  return status;
}
