// Kernels' parameters, index arithmetic, loads and stores.
#include <stdlib.h>

#include "base/numbers.h"
#include "codegen/commands.h"
#include "codegen/fused/state.h"
#include "kernel/math/formula.h"

enum { FARTHEST_OFFSET = 1 << 23 }; // In bytes, that fits in a GPU's load or store.

// Index variables are named after the registers that hold them, clear of the planner's names.
static const int64_t first_register_name = (int64_t)1 << 32;

// The kernel does nothing once the predicate of its loop is false, but pass that on.
static void open_guard(pn_emitter *emitter) {
  pn_codegen *codegen = emitter->codegen;
  pn_kernel_builder *k = emitter->k;
  pn_element runs = pn_load_tensor(emitter, codegen->guard, pn_index_constant(emitter->space, 0));
  if (codegen->unless_run) {
    pn_declare_written(emitter, codegen->unless_run);
    pn_reg first =
        pn_k_binary_int(k, PN_K_EQ, pn_k_binary(k, PN_K_OR, pn_k_block(k), pn_k_thread(k)), 0);
    pn_element_store(k, (pn_address){.array = pn_tensor_array(emitter, codegen->unless_run)}, 1,
                     &runs, pn_both(emitter, first, pn_k_unary(k, PN_K_NOT, runs.re)));
    codegen->unless_run = NULL;
  }
  pn_k_if(k, runs.re);
}

pn_emitter *pn_begin_kernel(pn_codegen *codegen, int block_threads) {
  pn_arena *arena = codegen->scratch;
  pn_emitter *emitter = PN_NEW(arena, pn_emitter);
  *emitter = (pn_emitter){codegen,
                          arena,
                          codegen->target,
                          pn_kernel_begin(arena, codegen->target, block_threads),
                          PN_NEW(arena, pn_index_space),
                          .vector = 1};
  emitter->space->arena = arena;
  if (codegen->guard) open_guard(emitter);
  return emitter;
}

void pn_declare_written(pn_emitter *emitter, pn_tensor *tensor) {
  tensor = pn_tensor_root(tensor);
  *pn_map_slot(emitter->arena, &emitter->written, &tensor->id, sizeof tensor->id) = tensor;
}

static bool is_written(const pn_emitter *emitter, pn_tensor *tensor) {
  return pn_map_get(&emitter->written, &pn_tensor_root(tensor)->id, sizeof tensor->id);
}

void pn_launch_kernel(pn_emitter *emitter, int64_t blocks, double seconds) {
  pn_codegen *codegen = emitter->codegen;
  if (codegen->guard) pn_k_end(emitter->k);
  if (codegen->holds_chip && !emitter->any_size) pn_k_fill_chip(emitter->k);
  pn_bytes encoding = pn_kernel_encode(emitter->arena, pn_kernel_finish(emitter->k));
  void **number =
      pn_map_slot(codegen->arena, &codegen->kernel_numbers, encoding.data, encoding.size);
  if (!*number) {
    *number = PN_COPY_ARRAY(codegen->arena, int, &codegen->kernels.count, 1);
    PN_PUSH(codegen->arena, &codegen->kernels,
            pn_arena_copy(codegen->arena, encoding.data, encoding.size, 1));
  }
  pn_command *command = pn_add_command(codegen, PN_COMMAND_LAUNCH, seconds);
  command->launch.kernel = *(int *)*number;
  command->launch.blocks = blocks;
  PN_EACH (word, emitter->words)
    PN_PUSH(&codegen->executable->arena, &command->launch.words, *word);
}

static pn_reg add_scalar(pn_emitter *emitter, pn_dtype type, pn_word word) {
  PN_PUSH(emitter->arena, &emitter->words, word);
  return pn_k_scalar_parameter(emitter->k, type);
}

pn_reg pn_immediate(pn_emitter *emitter, pn_dtype type, int64_t value) {
  return add_scalar(emitter, type, (pn_word){PN_WORD_IMMEDIATE, .value = value});
}

// Applies `op` to x and a number that follows from sizes.
static pn_reg with_size(pn_emitter *emitter, pn_kernel_op op, pn_reg x, int64_t value) {
  if (!emitter->any_size || llabs(value) <= 1) return pn_k_binary_int(emitter->k, op, x, value);
  return pn_k_binary(emitter->k, op, x, pn_immediate(emitter, pn_k_type(emitter->k, x), value));
}

pn_dtype pn_index_type(int64_t largest) { return largest < INT32_MAX / 2 ? PN_S32 : PN_S64; }

const pn_index *pn_register_index(pn_emitter *emitter, pn_reg x, int64_t size) {
  uint64_t bits;
  if (pn_k_is_constant(emitter->k, x, &bits))
    return pn_index_constant(emitter->space, (int64_t)bits);
  return pn_index_variable(emitter->space, first_register_name + x, size);
}

static pn_dtype type_of(const pn_index *index) {
  return pn_index_type(pn_max(index->max, -index->min));
}

static pn_reg emit_sum(pn_emitter *emitter, const pn_index *sum) {
  pn_kernel_builder *k = emitter->k;
  int64_t largest = pn_max(sum->max, -sum->min);
  PN_EACH (term, sum->terms) largest = pn_max(largest, llabs(term->scale * term->atom->max));
  pn_dtype type = pn_index_type(largest);
  pn_reg total = pn_k_int(k, type, 0);
  PN_EACH (term, sum->terms) {
    pn_reg atom = pn_k_convert(k, pn_emit_index(emitter, term->atom), type);
    total = pn_k_binary(k, PN_K_ADD, total, with_size(emitter, PN_K_MUL, atom, term->scale));
  }
  return with_size(emitter, PN_K_ADD, total, sum->constant);
}

static pn_reg compute_index(pn_emitter *emitter, const pn_index *index) {
  pn_kernel_builder *k = emitter->k;
  if (index->kind == PN_INDEX_VARIABLE) return (pn_reg)(index->constant - first_register_name);
  if (index->kind == PN_INDEX_SUM) return emit_sum(emitter, index);
  pn_reg x = pn_emit_index(emitter, index->operand);
  if (index->kind != PN_INDEX_CLAMP) { // The simplifier leaves no negative dividend.
    pn_kernel_op op = index->kind == PN_INDEX_DIV ? PN_K_DIV : PN_K_REM;
    if (emitter->any_size) return with_size(emitter, op, pn_as_unsigned(k, x), index->constant);
    return pn_k_divide_index(k, op, x, index->constant, index->operand->max);
  }
  if (index->operand->min < index->min) x = with_size(emitter, PN_K_MAX, x, index->min);
  return index->operand->max > index->max ? with_size(emitter, PN_K_MIN, x, index->max) : x;
}

pn_reg pn_emit_index(pn_emitter *emitter, const pn_index *index) {
  while (emitter->indices.count <= index->id) PN_PUSH(emitter->arena, &emitter->indices, 0);
  pn_reg known = emitter->indices.at[index->id];
  if (known && pn_k_in_scope(emitter->k, known)) return known;
  known = pn_k_convert(emitter->k, compute_index(emitter, index), type_of(index));
  return emitter->indices.at[index->id] = known;
}

pn_reg pn_emit_bound(pn_emitter *emitter, pn_bound bound) {
  pn_kernel_builder *k = emitter->k;
  const pn_index *index = bound.index;
  if (index->min >= 0 && index->max < bound.size) return pn_k_int(k, PN_PRED, 1);
  if (index->max < 0 || index->min >= bound.size) return pn_k_int(k, PN_PRED, 0);
  return with_size(emitter, PN_K_LT, pn_as_unsigned(k, pn_emit_index(emitter, index)),
                   pn_min(bound.size, index->max + 1));
}

pn_reg pn_is_first(pn_emitter *emitter, const pn_index *index) {
  return pn_emit_bound(emitter, (pn_bound){index, 1});
}

const pn_index *pn_keep_inside(pn_index_space *space, const pn_index *x, int64_t run,
                               int64_t size) {
  if (x->max < size) return x;
  const pn_index *runs = pn_index_clamp(space, pn_index_div(space, x, run), 0, size / run - 1);
  return pn_index_scale_add(space, runs, run, pn_index_mod(space, x, run));
}

pn_reg pn_both(pn_emitter *emitter, pn_reg a, pn_reg b) {
  uint64_t holds;
  if (!a || (pn_k_is_constant(emitter->k, a, &holds) && holds)) a = 0;
  if (!b || (pn_k_is_constant(emitter->k, b, &holds) && holds)) return a;
  return a ? pn_k_binary(emitter->k, PN_K_AND, a, b) : b;
}

typedef struct {
  pn_kernel_array array;
  pn_reg trip_offset;
} parameter;

static const parameter *parameter_for(pn_emitter *emitter, pn_tensor *tensor) {
  tensor = pn_tensor_root(tensor);
  void **slot = pn_map_slot(emitter->arena, &emitter->buffers, &tensor->id, sizeof tensor->id);
  if (*slot) return *slot;
  parameter *added = *slot = PN_NEW(emitter->arena, parameter);
  if (tensor->kind == PN_TENSOR_TRIP) {
    PN_PUSH(emitter->arena, &emitter->words,
            (pn_word){PN_WORD_TRIP_BASE_ADDRESS, .value = tensor->index});
    added->array = pn_k_buffer(emitter->k, PN_READ_ONLY | PN_SETTLED);
    added->trip_offset =
        add_scalar(emitter, PN_S32, (pn_word){PN_WORD_TRIP_OFFSET, .value = tensor->index});
    return added;
  }
  bool written = is_written(emitter, tensor);
  bool indirect = emitter->codegen->recorded &&
                  (tensor->kind == PN_TENSOR_ARGUMENT || tensor->kind == PN_TENSOR_RESULT);
  PN_PUSH(
      emitter->arena, &emitter->words,
      (pn_word){indirect ? PN_WORD_TABLE_ENTRY : PN_WORD_ADDRESS, written, pn_slot_of(tensor), 0});
  unsigned flags = (written ? 0 : PN_READ_ONLY) | (indirect ? PN_INDIRECT : 0);
  if (pn_is_settled(tensor)) flags |= PN_SETTLED;
  PN_EACH (streamed, emitter->streamed) {
    if (pn_tensor_root(*streamed) == tensor) flags |= PN_STREAMED;
  }
  added->array = pn_k_buffer(emitter->k, flags);
  return added;
}

// Vector loads and atomics on words may reach past the last element.
pn_kernel_array pn_shared_array(pn_emitter *emitter, int64_t bytes) {
  return pn_k_shared(emitter->k, pn_round_up(bytes, emitter->target->vector_bytes));
}

pn_kernel_array pn_tensor_array(pn_emitter *emitter, pn_tensor *tensor) {
  return parameter_for(emitter, tensor)->array;
}

pn_address pn_element_address(pn_emitter *emitter, pn_kernel_array array, pn_dtype dtype,
                              const pn_index *index) {
  int bytes = pn_dtype_bytes(dtype);
  int64_t offset = pn_index_offset(index);
  if (pn_index_is_constant(index)) return (pn_address){array, 0, bytes, offset * bytes};
  // Neighbours then share one register and differ in the instruction's own offset.
  if (llabs(offset) * bytes >= FARTHEST_OFFSET || emitter->any_size) offset = 0;
  pn_reg base = pn_emit_index(emitter, pn_index_affine(emitter->space, index, 1, -offset));
  return (pn_address){array, base, bytes, offset * bytes};
}

int pn_vector_width(const pn_emitter *emitter, pn_dtype dtype, const pn_index *index) {
  if (!pn_is_gpu(emitter->target)) return pn_cpu_vector_width(emitter, dtype, index);
  int64_t width = pn_min(emitter->vector, emitter->target->vector_bytes / pn_dtype_bytes(dtype));
  return (int)pn_gcd((int64_t)1 << pn_floor_log2(width), pn_index_step(index));
}

bool pn_element_in_scope(const pn_emitter *emitter, pn_element x) {
  return x.re && pn_k_in_scope(emitter->k, x.re) && (!x.im || pn_k_in_scope(emitter->k, x.im));
}

pn_element pn_load_array(pn_emitter *emitter, pn_kernel_array array, pn_dtype dtype,
                         const pn_index *index, bool may_change) {
  int width = pn_vector_width(emitter, dtype, index);
  int64_t lane = pn_floor_mod(pn_index_offset(index), width);
  const pn_index *first = pn_index_affine(emitter->space, index, 1, -lane);
  int key[] = {(int)array.id, first->id, width, may_change ? emitter->epoch : -1};
  void **slot = pn_map_slot(emitter->arena, &emitter->loads, key, sizeof key);
  pn_element *loaded = *slot;
  if (!loaded || !pn_element_in_scope(emitter, loaded[lane])) {
    loaded = *slot = PN_NEW_ARRAY(emitter->arena, pn_element, width);
    pn_element_load(emitter->k, pn_element_address(emitter, array, dtype, first), dtype, width,
                    loaded);
  }
  return loaded[lane];
}

void pn_hold_element(pn_emitter *emitter, const pn_tensor *tensor, pn_element x) {
  *pn_map_slot(emitter->arena, &emitter->held, &tensor->id, sizeof tensor->id) =
      PN_COPY_ARRAY(emitter->arena, pn_element, &x, 1);
}

pn_element pn_load_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index) {
  pn_kernel_builder *k = emitter->k;
  const pn_element *held = pn_map_get(&emitter->held, &tensor->id, sizeof tensor->id);
  if (held) return *held;
  if (tensor->elements.size && pn_index_is_constant(index)) {
    return pn_element_constant(
        k, tensor->dtype,
        (const char *)tensor->elements.data + index->min * pn_dtype_bytes(tensor->dtype));
  }
  const parameter *source = parameter_for(emitter, tensor);
  if (!source->trip_offset) {
    return pn_load_array(emitter, source->array, tensor->dtype, index, is_written(emitter, tensor));
  }
  pn_reg base;
  pn_k_load(k, (pn_address){.array = source->array}, PN_S32, 1, &base);
  return (pn_element){PN_S32, pn_k_binary(k, PN_K_ADD, base, source->trip_offset), 0};
}

void pn_store_array(pn_emitter *emitter, pn_kernel_array array, const pn_index *index, int count,
                    const pn_element *elements, pn_reg guard) {
  pn_address to = pn_element_address(emitter, array, elements->dtype, index);
  pn_element_store(emitter->k, to, count, elements, guard);
}

void pn_store_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index, int count,
                     const pn_element *elements, pn_reg guard) {
  pn_store_array(emitter, pn_tensor_array(emitter, tensor), index, count, elements, guard);
}
