// The kernel builder: what it simplifies, reuses, drops and refuses.
#include <math.h>

#include "kernel/print.h"
#include "kernel_fixture.h"

static uint64_t bits_of(pn_kernel_builder *k, pn_reg x) {
  uint64_t bits = 0;
  CHECK(pn_k_is_constant(k, x, &bits));
  return bits;
}

static uint64_t fold_floats(pn_kernel_builder *k, pn_kernel_op op, double a, double b) {
  return bits_of(k, pn_k_binary(k, op, pn_k_float(k, PN_F32, a), pn_k_float(k, PN_F32, b)));
}

static uint64_t fold_conversion(pn_kernel_builder *k, double x, pn_dtype type) {
  return bits_of(k, pn_k_convert(k, pn_k_float(k, PN_F32, x), type));
}

static void test_folding(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  CHECK(bits_of(k, pn_k_binary_int(k, PN_K_ADD, s32(k, INT32_MAX), 1)) == 0x80000000);
  CHECK(pn_k_binary_int(k, PN_K_DIV, s32(k, -7), 2) == s32(k, -3));
  CHECK(pn_k_binary_int(k, PN_K_REM, s32(k, -7), 2) == s32(k, -1));
  CHECK(pn_k_binary_int(k, PN_K_SHR, s32(k, -7), 1) == s32(k, -4));
  CHECK(pn_k_unary(k, PN_K_CLZ, s32(k, 0)) == s32(k, 32));
  CHECK(fold_floats(k, PN_K_ADD, 0x1p24, 1) == 0x4b800000);
  CHECK(fold_floats(k, PN_K_MIN, 0.0, -0.0) == 0x80000000);
  CHECK(fold_floats(k, PN_K_MAX, -0.0, 0.0) == 0);
  CHECK(isnan(pn_decode_float(PN_F32, fold_floats(k, PN_K_MAX, 1, NAN))));
  CHECK(fold_floats(k, PN_K_NE, NAN, NAN) && !fold_floats(k, PN_K_GE, NAN, NAN));
  CHECK(fold_conversion(k, 3e9, PN_S32) == INT32_MAX && fold_conversion(k, -3.5, PN_U64) == 0);
  CHECK(fold_conversion(k, NAN, PN_S64) == 0);
  pn_reg tie = pn_k_float(k, PN_F32, 0x1.01p0), over = pn_k_float(k, PN_F32, 65520);
  CHECK(bits_of(k, pn_k_pack_halves(k, PN_BF16, tie, over)) == 0x47803f80);
  CHECK(bits_of(k, pn_k_pack_halves(k, PN_F16, tie, over)) == 0x7c003c04);
  CHECK(bits_of(k, pn_k_pack_halves(k, PN_F16, pn_k_float(k, PN_F32, -NAN), tie)) == 0x3c047fff);
}

static void test_identities(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_reg x = pn_k_thread(k), u = pn_k_bitcast(k, x, PN_U32), f = pn_k_bitcast(k, u, PN_F32);
  CHECK(pn_k_binary(k, PN_K_ADD, s32(k, 0), x) == x && pn_k_binary_int(k, PN_K_MUL, x, 1) == x);
  CHECK(pn_k_binary_int(k, PN_K_SUB, pn_k_binary_int(k, PN_K_ADD, x, 5), 5) == x);
  CHECK(pn_k_binary_int(k, PN_K_MUL, x, 8) == pn_k_binary_int(k, PN_K_SHL, x, 3));
  CHECK(pn_k_binary_int(k, PN_K_DIV, u, 8) == pn_k_binary_int(k, PN_K_SHR, u, 3));
  CHECK(pn_k_binary_int(k, PN_K_REM, u, 8) == pn_k_binary_int(k, PN_K_AND, u, 7));
  CHECK(pn_k_binary_int(k, PN_K_DIV, x, 8) != pn_k_binary_int(k, PN_K_SHR, x, 3));
  CHECK(pn_k_bitcast(k, f, PN_S32) == x);
  CHECK(pn_k_select(k, pn_k_int(k, PN_PRED, 0), s32(k, 3), x) == x);
  CHECK(pn_k_binary(k, PN_K_ADD, f, pn_k_float(k, PN_F32, -0.0)) == f);
  CHECK(pn_k_binary(k, PN_K_ADD, f, pn_k_float(k, PN_F32, 0.0)) != f);
  CHECK(!pn_k_is_constant(k, pn_k_binary(k, PN_K_SUB, f, f), NULL));
}

static uint64_t any_size(uint64_t *state, uint64_t largest) {
  uint64_t bits = next_random(state) & largest, near = (uint64_t)random_below(state, 3);
  const uint64_t choices[] = {bits, bits >> random_below(state, 64), largest - near,
                              (largest >> random_below(state, 64)) + near, 0 - bits % 100};
  return choices[random_below(state, PN_COUNT_OF(choices))] & largest;
}

// Errors show first just below a multiple of the divisor, at the end of the range.
static void check_division(pn_arena *arena, pn_dtype type, bool as_index, uint64_t *state) {
  enum { CASES = 32 };
  uint64_t all = UINT64_MAX >> (64 - pn_dtypes[type].bits), range = as_index ? all / 2 : all;
  uint64_t divisor = any_size(state, range), largest = as_index ? any_size(state, range) : all;
  bool with_sign = pn_is_signed(type) && !as_index;
  if (!divisor || (with_sign && divisor == all)) return;
  uint64_t in[CASES], out[2][CASES] = {0}, top = with_sign ? all / 2 : largest;
  for (uint64_t i = 0; i < CASES; i++) {
    in[i] = (i < 3 ? top - top % divisor - i : i < 6 ? top + 4 - i : any_size(state, all)) & all;
    if (in[i] > largest) in[i] = largest;
  }
  pn_kernel_builder *k = begin_on_gpu(arena, CASES);
  pn_reg x = pn_k_convert(k, load_item(k, pn_k_buffer(k, 0), pn_k_thread(k), PN_U64), type);
  for (pn_kernel_op op = PN_K_DIV; op <= PN_K_REM; op++) {
    pn_reg y = as_index ? pn_k_divide_index(k, op, x, (int64_t)divisor, (int64_t)largest)
                        : pn_k_binary_int(k, op, x, (int64_t)divisor);
    store_item(k, pn_k_buffer(k, 0), pn_k_thread(k), pn_k_convert(k, y, PN_U64));
  }
  CHECK_OK(interpret(arena, pn_kernel_finish(k),
                     (uint64_t[]){(uintptr_t)in, (uintptr_t)out[0], (uintptr_t)out[1]}, NULL, 1));
  for (int i = 0; i < CASES; i++) {
    int64_t a = pn_decode_integer(type, in[i]), b = pn_decode_integer(type, divisor);
    CHECK(out[0][i] == (with_sign ? (uint64_t)(a / b) : in[i] / divisor));
    CHECK(out[1][i] == (with_sign ? (uint64_t)(a % b) : in[i] % divisor));
  }
}

static void test_division_by_constants(pn_arena *arena) {
  static const pn_dtype types[] = {PN_S32, PN_U32, PN_S64, PN_U64};
  uint64_t state = 1;
  for (int i = 0; i < 4000; i++) check_division(arena, types[i % 4], i % 8 >= 4, &state);
}

static void test_reuse_follows_scopes(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_kernel_array fixed = pn_k_buffer(k, PN_READ_ONLY), changing = pn_k_buffer(k, 0);
  pn_reg x = pn_k_thread(k), outer = pn_k_binary(k, PN_K_ADD, x, pn_k_block(k));
  CHECK(load_item(k, fixed, x, PN_F32) == load_item(k, fixed, x, PN_F32));
  CHECK(load_item(k, changing, x, PN_F32) != load_item(k, changing, x, PN_F32));
  pn_k_if(k, pn_k_binary_int(k, PN_K_LT, x, 3));
  pn_reg inner = pn_k_binary_int(k, PN_K_XOR, x, 9), constant = s32(k, 1234);
  CHECK(pn_k_binary(k, PN_K_ADD, pn_k_block(k), x) == outer);
  pn_k_else(k);
  CHECK(!pn_k_in_scope(k, inner) && pn_k_in_scope(k, constant));
  CHECK(pn_k_binary_int(k, PN_K_XOR, x, 9) != inner);
}

static const pn_kernel *doubling_kernel(pn_arena *arena, bool with_waste) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_kernel_array data = pn_k_buffer(k, 0);
  pn_reg count = pn_k_scalar_parameter(k, PN_S32), zero = s32(k, 0), one = s32(k, 1);
  pn_reg i = pn_k_for(k, zero, count, one, PN_INDEPENDENT_TRIPS), x = load_item(k, data, i, PN_F32);
  store_item(k, data, i, pn_k_binary(k, PN_K_ADD, x, x));
  if (with_waste) {
    pn_variable unread = pn_k_variable(k, PN_F32);
    pn_k_loop(k);
    pn_k_set(
        k, unread,
        pn_k_binary(k, PN_K_MUL, pn_k_get(k, unread), load_item(k, pn_k_shared(k, 64), i, PN_F32)));
    pn_k_break_if(k, pn_k_binary(k, PN_K_LT, x,
                                 load_item(k, pn_k_table(k, (pn_bytes){"four", 4}), 0, PN_F32)));
    pn_k_end(k);
  }
  pn_k_end(k);
  return pn_kernel_finish(k);
}

static void test_waste_leaves_no_trace(pn_arena *arena) {
  pn_bytes plain = pn_kernel_encode(arena, doubling_kernel(arena, false));
  pn_bytes cleaned = pn_kernel_encode(arena, doubling_kernel(arena, true));
  CHECK(plain.size == cleaned.size && memcmp(plain.data, cleaned.data, plain.size) == 0);
}

static void test_text(pn_arena *arena) {
  pn_text text = {.arena = arena};
  pn_print_kernel_ir(&text, doubling_kernel(arena, false), "twice");
  CHECK(strcmp(text.data,
               "kernel twice: 32 threads, 2 parameters\n"
               "  %1 = buffer 0\n"
               "  %4: s32 = parameter 1\n"
               "  %5: s32 = for independent 0, %4, 1\n"
               "    %6 = %1 + %5 * 4\n"
               "    %7: f32 = load f32 [%6 + 0]\n"
               "    %8: f32 = add %7, %7\n"
               "    store f32 [%6 + 0], %8\n"
               "  end\n") == 0);
}

static const char *ptx_of(pn_arena *arena, pn_kernel_builder *k) {
  pn_text text = {.arena = arena};
  pn_print_ptx(&text, pn_kernel_finish(k), pn_k_target(k), "kernel");
  return text.data;
}

static void test_ptx_loads_only_settled_buffers_before_it_waits(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_kernel_array fresh = pn_k_buffer(k, PN_READ_ONLY), total = pn_k_buffer(k, 0);
  pn_kernel_array weights = pn_k_buffer(k, PN_READ_ONLY | PN_SETTLED);
  pn_reg position = load_item(k, fresh, pn_k_thread(k), PN_S32);
  pn_reg gathered = pn_k_convert(k, load_item(k, weights, position, PN_U32), PN_F32);
  pn_k_atomic(k, PN_ATOMIC_ADD, (pn_address){.array = total},
              pn_k_binary(k, PN_K_MUL, gathered, load_item(k, weights, pn_k_thread(k), PN_F32)));
  const char *text = ptx_of(arena, k), *wait = strstr(text, "griddepcontrol.wait");
  CHECK(wait && strstr(text, "ld.global.nc.f32") && !strstr(wait, "ld.global.nc.f32"));
  CHECK(strstr(wait, "ld.global.nc.s32") && strstr(wait, "ld.global.nc.u32"));
  CHECK(strstr(wait, "red.global.add.f32"));
}

static void test_ptx_waits_on_every_path(pn_arena *arena) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_address cell = {.array = pn_k_buffer(k, 0)};
  pn_reg thread = pn_k_thread(k);
  pn_k_if(k, pn_k_binary_int(k, PN_K_LT, thread, 5));
  pn_k_store(k, cell, PN_S32, 1, &thread, 0);
  pn_k_else(k);
  pn_k_store(k, cell, PN_S32, 1, &thread, 0);
  pn_k_end(k);
  pn_k_store(k, cell, PN_S32, 1, &thread, 0);
  const char *rest = ptx_of(arena, k);
  for (int path = 0; path < 3 && rest; path++) {
    const char *wait = strstr(rest, "griddepcontrol.wait"), *store = strstr(rest, "st.global");
    CHECK(wait && store && wait < store);
    rest = store ? store + 1 : NULL;
  }
}

// Quadratic work, or recursion as deep as the kernel, would not get through this.
static void test_long_and_deep_kernel(pn_arena *arena) {
  enum { DEPTH = 50000 };
  pn_kernel_builder *k = begin_on_gpu(arena, 1);
  pn_kernel_array out = pn_k_buffer(k, 0);
  pn_reg x = pn_k_block(k);
  for (int i = 0; i < DEPTH; i++)
    x = pn_k_binary_int(k, PN_K_ADD, pn_k_for(k, x, s32(k, i + 1), s32(k, 1), 0), 1);
  store_item(k, out, 0, x);
  for (int i = 0; i < DEPTH; i++) pn_k_end(k);
  int32_t result = 0;
  CHECK_OK(interpret(arena, pn_kernel_finish(k), &(uint64_t){(uintptr_t)&result}, NULL, 1));
  CHECK(result == DEPTH);
}

static void make_mistake(pn_arena *arena, void *which) {
  pn_kernel_builder *k = begin_on_gpu(arena, 32);
  pn_reg counter = pn_k_for(k, s32(k, 0), pn_k_thread(k), s32(k, 1), 0), items[4];
  pn_k_end(k);
  switch (*(int *)which) {
  case 0: pn_k_binary_int(k, PN_K_ADD, counter, 0); break;
  case 1: pn_k_binary(k, PN_K_ADD, s32(k, 1), pn_k_int(k, PN_U32, 1)); break;
  case 2: pn_k_unary(k, PN_K_SQRT, s32(k, 4)); break;
  case 3: store_item(k, pn_k_buffer(k, PN_READ_ONLY), 0, s32(k, 1)); break;
  case 4: pn_k_load(k, (pn_address){.array = pn_k_buffer(k, 0)}, PN_F64, 4, items); break;
  case 5: pn_k_break_if(k, pn_k_int(k, PN_PRED, 1)); break;
  default: pn_k_loop(k);
  }
  pn_kernel_finish(k);
}

static void test_mistakes_are_errors(pn_arena *arena) {
  static const char *const messages[] = {"out of scope",        "operand 1 of i32 add is ui32",
                                         "no sqrt of type i32", "misused store",
                                         "misused load",        "misused break_if",
                                         "has no end"};
  for (int i = 0; i < PN_COUNT_OF(messages); i++)
    CHECK_FAILS(pn_arena_try(arena, make_mistake, &i), messages[i]);
}

int main(void) {
  CHECK_OK(in_arena(test_folding));
  CHECK_OK(in_arena(test_identities));
  CHECK_OK(in_arena(test_division_by_constants));
  CHECK_OK(in_arena(test_reuse_follows_scopes));
  CHECK_OK(in_arena(test_waste_leaves_no_trace));
  CHECK_OK(in_arena(test_text));
  CHECK_OK(in_arena(test_ptx_loads_only_settled_buffers_before_it_waits));
  CHECK_OK(in_arena(test_ptx_waits_on_every_path));
  CHECK_OK(in_arena(test_long_and_deep_kernel));
  CHECK_OK(in_arena(test_mistakes_are_errors));
  return 0;
}
