// The reader: both formats, their errors and limits, and damaged input.
//
// After a change to tour.mlir, make tour.mlirbc with jaxlib's
// stablehlo.serialize_portable_artifact_str(text, "1.13.0").
#include "base/hash.h"
#include "base/memory.h"
#include "read_fixture.h"

static pn_bytes load(pn_arena *arena, const char *path) {
  pn_bytes bytes;
  CHECK_OK(pn_read_file(arena, path, &bytes));
  return bytes;
}

static void check_reads_as(pn_bytes program, const char *expected) {
  reading result;
  CHECK_OK(read_program(program, &result));
  if (strcmp(result.printed, expected) != 0) fputs(result.printed, stderr);
  CHECK(strcmp(result.printed, expected) == 0);
  pn_arena_release(&result.arena);
}

static void test_signature_and_locations(pn_bytes tour) {
  reading result;
  CHECK_OK(read_program(tour, &result));
  const pn_module *module = result.module;
  const pn_parameter_info *parameters = module->parameters;
  CHECK(strcmp(module->name, "tour") == 0 && module->main->effectful);
  CHECK(parameters[0].donated && parameters[0].aliased_result == 0);
  CHECK(parameters[1].donated && parameters[1].aliased_result == -1 && !parameters[2].donated);
  CHECK(parameters[0].memory == PN_IN_DEVICE && parameters[1].memory == PN_IN_PINNED_HOST);
  CHECK(module->result_memories[1] == PN_IN_PINNED_HOST && !module->result_memories[2]);
  const pn_graph *body = module->main->nodes.at[1]->regions.at[1];
  pn_source_location sum = body->results.at[1]->node->regions.at[0]->nodes.at[0]->location;
  CHECK(strcmp(sum.file, "model.py") == 0 && sum.line == 12 && sum.column == 5);
  pn_arena_release(&result.arena);
}

static void test_line_endings_and_spacing(pn_arena *arena, const char *tour, const char *expected) {
  pn_text text = {.arena = arena};
  pn_print(&text, "\xEF\xBB\xBF\n");
  for (const char *c = tour; *c; c++) {
    if (*c == '\n' || *c == ' ') {
      pn_print(&text, *c == ' ' ? " \t" : " \r\n");
    } else {
      pn_append(&text, c, 1);
    }
  }
  check_reads_as(pn_string_bytes(text.data), expected);
}

static void test_a_square_is_a_product(void) {
  reading result;
  CHECK_OK(read_program(pn_string_bytes("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {"
                                        "  %0 = chlo.square %x : tensor<2xf32> -> tensor<2xf32>"
                                        "  return %0 : tensor<2xf32> }"),
                        &result));
  CHECK(strstr(result.printed, "multiply %0, %0"));
  pn_arena_release(&result.arena);
}

// The least f64 takes over a thousand digits to write out in full.
static void test_a_long_decimal(pn_arena *arena) {
  const char *program = pn_format(arena,
                                  "func.func @main() -> tensor<f64> {"
                                  "  %%0 = stablehlo.constant dense<%.1074f> : tensor<f64>"
                                  "  return %%0 : tensor<f64> }",
                                  0x1p-1074);
  check_reads_as(pn_string_bytes(program),
                 "() {\n  %0: f64[] = constant value=4.9406564584124654e-324\n  return %0\n}\n");
}

static void test_sharding_vanishes_on_one_device(void) {
  check_reads_as(
      pn_string_bytes(
          "module { sdy.mesh @m = <[\"x\"=1]>"
          "func.func @main(%x: tensor<2xf32> {sdy.sharding = #sdy.sharding<@m, [{\"x\"}]>})"
          "    -> tensor<2xf32> {"
          "  %0 = sdy.sharding_constraint %x <@m, [{\"x\", ?}]> : tensor<2xf32>"
          "  %1 = sdy.manual_computation(%0) in_shardings=[<@m, [{}]>] out_shardings=[<@m, [{}]>]"
          "      manual_axes={\"x\"} (%y: tensor<2xf32>) {"
          "    %2 = stablehlo.negate %y : tensor<2xf32>"
          "    sdy.return %2 : tensor<2xf32>"
          "  } : (tensor<2xf32>) -> tensor<2xf32>"
          "  return %1 : tensor<2xf32> } }"),
      "(%0: f32[2]) {\n  %1: f32[2] = negate %0\n  return %1\n}\n");
}

static void test_errors(void) {
  static const char *const cases[][2] = {
      {"", "no function @main"},
      {"\x01", "input:1:1: expected an op, but found the byte 0x01"},
      {"func.func @main() {\r\n  return %x : tensor<f32> }", "input:2:10: %x is not defined"},
      {"func.func @main() {", "input:1:20: expected an op, but the text ends"},
      {"func.func @main() { }", "does not end in a return"},
      {"func.func @main(%x: tensor<f32>, %x: tensor<f32>) { return }", "%x is already defined"},
      {"func.func @main(%x: tensor<?xf32>) { return }", "a dynamic shape is not supported"},
      {"func.func @main(%x: tensor<!quant.uniform<i8:f32, 1.0>>) { return }", "a quantized type"},
      {"func.func @main(%x: tensor<99999999x99999999xf32>) { return }", "more than 2^48 bytes"},
      {"func.func @main(%x: tensor<f32>) -> tensor<i32> { return %x : tensor<f32> }",
       "return: operand 0 is f32[], but is declared as i32[]"},
      {"func.func @main() { \"stablehlo.infeed\"() : () -> () loc(#a) return }"
       "#a = loc(\"f\"(#b)) #b = loc(\"user.py\":3:4 to :9)",
       "user.py:3:4: infeed: this op is not supported"},
      {"func.func @main() { %0 = stablehlo.constant dense<256> : tensor<i8> return }",
       "does not fit 8 bits"},
      {"func.func @main() { %0 = stablehlo.constant dense<[1]> : tensor<2xi8> return }",
       "length differs"},
      {"func.func @main() { call @main() : () -> () return }", "recursion is not supported"},
      {"func.func @main() { call @f() : () -> () return }", "there is no function @f"},
      {"func.func @main() { stablehlo.custom_call @log() {has_side_effect = true} : () -> () "
       "return }",
       "the target log is not supported"},
      {"func.func @main(%x: tensor<f32>) {"
       "%0 = stablehlo.tuple %x : tuple<tensor<2xf32>> return }",
       "result 0 is f32[], but is declared as f32[2]"},
      {"module attributes {mhlo.num_partitions = 2} { sdy.mesh @m = <[], device_ids=[1]>"
       "func.func @main(%x: tensor<f32>, %t: !stablehlo.token) {"
       "\"stablehlo.send\"(%x, %t) {channel_id = 1, is_host_transfer = true, sdy.sharding ="
       "#sdy.sharding_per_value<[<@m, []>]>} : (tensor<f32>, !stablehlo.token) -> () return } }",
       "the number of results is 0"},
      {"module attributes {mhlo.num_partitions = 2, mhlo.num_replicas = 2} { }", "but not both"},
      {"ML\xEFR\x0F", "version 7 is not supported"},
  };
  for (int i = 0; i < PN_COUNT_OF(cases); i++) {
    CHECK_FAILS(status_of_reading(pn_string_bytes(cases[i][0])), cases[i][1]);
  }
}

// Each function calls the next one `fan_out` times.
static pn_bytes call_chain(pn_arena *arena, int length, int fan_out) {
  pn_text text = {.arena = arena};
  pn_print(&text, "func.func @main() { call @f0() : () -> () return }\n");
  for (int i = 0; i <= length; i++) {
    pn_print(&text, "func.func @f%d() {", i);
    for (int j = 0; j < fan_out && i < length; j++) {
      pn_print(&text, " call @f%d() : () -> ()", i + 1);
    }
    pn_print(&text, " return }\n");
  }
  return pn_string_bytes(text.data);
}

static pn_bytes nested_cases(pn_arena *arena, int depth) {
  pn_text text = {.arena = arena};
  pn_print(&text, "func.func @main(%%i: tensor<i32>) -> tensor<i32> {");
  for (int i = 0; i < depth; i++) pn_print(&text, "%%r = \"stablehlo.case\"(%%i) ({");
  pn_print(&text, "%%r = stablehlo.negate %%i : tensor<i32> ");
  for (int i = 0; i < depth; i++) {
    pn_print(&text, "stablehlo.return %%r : tensor<i32> }) : (tensor<i32>) -> tensor<i32> ");
  }
  pn_print(&text, "return %%r : tensor<i32> }");
  return pn_string_bytes(text.data);
}

static void test_limits(pn_arena *arena) {
  CHECK_OK(status_of_reading(call_chain(arena, 200, 1)));
  CHECK_FAILS(status_of_reading(call_chain(arena, 5000, 1)), "calls nest more than");
  CHECK_FAILS(status_of_reading(call_chain(arena, 100, 2)), "with its calls inlined");
  CHECK_OK(status_of_reading(nested_cases(arena, PN_MAX_NESTING)));
  CHECK_FAILS(status_of_reading(nested_cases(arena, PN_MAX_NESTING + 1)), "regions nest more than");
}

// The copy is exact in size, so that a sanitizer sees any read past its end.
static pn_code read_damaged(pn_bytes program, size_t size, uint64_t seed) {
  uint8_t *copy = malloc(size + !size);
  CHECK(copy);
  memcpy(copy, program.data, size);
  if (seed && size) {
    uint64_t random = pn_hash_mix(pn_hash_mix(0, seed), 0), other = pn_hash_mix(random, 0);
    uint8_t *byte = &copy[random % size];
    *byte = seed % 2 ? *byte ^ 1 << other % 8 : ((const uint8_t *)program.data)[other % size];
  }
  pn_status status = status_of_reading((pn_bytes){copy, size});
  pn_code code = pn_status_code(status);
  CHECK(code == PN_OK || code == PN_INVALID_ARGUMENT || code == PN_UNIMPLEMENTED);
  pn_status_destroy(status);
  free(copy);
  return code;
}

static void test_damage(pn_bytes program, int mutations) {
  for (size_t size = 0; size + 1 < program.size; size += 7) CHECK(read_damaged(program, size, 0));
  int refused = 0;
  for (int seed = 1; seed <= mutations; seed++) {
    refused += read_damaged(program, program.size, seed) != PN_OK;
  }
  CHECK(refused > mutations / 4);
}

static void test_running_out_of_memory(pn_bytes program) {
  for (long nth = 1;; nth++) {
    pn_fail_allocation(nth);
    pn_status status = status_of_reading(program);
    if (pn_fail_allocation(0) > 0) {
      CHECK_OK(status);
      CHECK(nth > 1);
      return;
    }
    CHECK_FAILS(status, "out of host memory");
  }
}

static void run_tests(pn_arena *arena, void *mutations) {
  const char *expected = load(arena, "data/read/tour.expected").data;
  pn_bytes tours[] = {load(arena, "data/read/tour.mlir"), load(arena, "data/read/tour.mlirbc")};
  for (int i = 0; i < PN_COUNT_OF(tours); i++) {
    check_reads_as(tours[i], expected);
    test_signature_and_locations(tours[i]);
    test_damage(tours[i], *(const int *)mutations);
    test_running_out_of_memory(tours[i]);
  }
  test_line_endings_and_spacing(arena, tours[0].data, expected);
  test_sharding_vanishes_on_one_device();
  test_a_square_is_a_product();
  test_a_long_decimal(arena);
  test_errors();
  test_limits(arena);
}

// An argument sets the number of damaged copies of each program.
int main(int argc, char **argv) {
  int mutations = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 3000;
  CHECK_OK(pn_in_new_arena(run_tests, &mutations));
}
