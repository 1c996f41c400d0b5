// Each constraint that keeps later stages in bounds: a valid op, and one edit that breaks it.
#include "read_fixture.h"

#define PARAMETERS                                                             \
  "%m: tensor<4x6xf32>, %v: tensor<6xf32>, %s: tensor<f32>, %i: tensor<i32>, " \
  "%rows: tensor<3x1xi32>, %u: tensor<3x6xf32>, %image: tensor<2x4x6xf32>"

#define ADDING                                                                          \
  "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.add %a, %b : tensor<f32> " \
  "stablehlo.return %c : tensor<f32> })"

typedef struct {
  const char *op, *result;
  const char *edits[5][3]; // What to replace in the op or its result, by what, and the message.
} example;

// Operands' types are left out: the short form allows it, and edits stay small.
static const example examples[] = {
    {"stablehlo.add %m, %m",
     "4x6xf32",
     {{"%m,", "%v,", "an operand is f32[6]"},
      {"f32", "f16", "the result is"},
      {"add", "xor", "type f32 is not allowed"}}},
    {"stablehlo.bitcast_convert %v",
     "6x4xi8",
     {{"x4x", "x2x", "the narrower side"}, {"x4xi8", "xf6E2M3FN", "cannot be read as"}}},
    {"stablehlo.iota dim = 1", "2x2xi32", {{"= 1", "= 2", "the rank is 2"}}},
    {"stablehlo.broadcast_in_dim %v, dims = [1]",
     "4x6xf32",
     {{"[1]", "[0]", "neither size 1"},
      {"[1]", "[-1]", "include -1"},
      {"[1]", "[]", "number of broadcast"}}},
    {"stablehlo.reshape %m", "24xf32", {{"24", "25", "result's elements is 25"}}},
    {"stablehlo.transpose %m, dims = [1, 0]",
     "6x4xf32",
     {{"1, 0", "1, 1", "twice"}, {"1, 0", "0, 1", "must be f32[4,6]"}}},
    {"stablehlo.slice %v [1:6:2]",
     "3xf32",
     {{"1:6", "2:7", "ends past"},
      {"1:6", "-1:4", "out of range"},
      {":2]", ":0]", "runs backwards"}}},
    {"stablehlo.pad %v, %s, low = [-1], high = [2], interior = [1]",
     "12xf32",
     {{"[2]", "[3]", "does not follow"},
      {"r = [1]", "r = [281474976710655]", "too large"},
      {"%s", "%i", "the padding value"}}},
    {"stablehlo.concatenate %m, %u, dim = 0",
     "7x6xf32",
     {{"7x", "8x", "must be f32[7,6]"}, {"%u", "%v", "dimensions of an operand"}}},
    {"stablehlo.dynamic_slice %v, %i, sizes = [2]",
     "2xf32",
     {{"%i", "%s", "not allowed"}, {"%i", "%i, %i", "start indices"}}},
    {"stablehlo.dynamic_update_slice %m, %u, %i, %i",
     "4x6xf32",
     {{"%m, %u", "%u, %m", "exceed the operand"}}},
    {"stablehlo.gather %m, %rows {offset_dims = [1], collapsed_slice_dims = [0], start_index_map = "
     "[0], index_vector_dim = 1, slice_sizes = [1, 6]}",
     "3x6xf32",
     {{"[1, 6]", "[1, 7]", "exceed the operand"},
      {"[1, 6]", "[2, 6]", "must be 1"},
      {"map = [0]", "map = [2]", "the rank is 2"},
      {"dim = 1", "dim = 0", "indexed dimensions"},
      {"offset_dims = [1]", "offset_dims = []", "window dimensions"}}},
    {"stablehlo.scatter %m, %rows, %u " ADDING
     " {update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
     "index_vector_dim = 1}",
     "4x6xf32",
     {{"%u", "%m", "an update is f32[4,6]"},
      {"inserted_window_dims = [0]", "inserted_window_dims = [1]", "exceed the operand"},
      {"return %c", "return %s", "not a constant"}}},
    {"stablehlo.reduce(%m init: %s) applies stablehlo.add across dimensions = [0]",
     "6xf32",
     {{"[0]", "[0, 0]", "twice"},
      {"[0]", "[1]", "must be f32[4]"},
      {"%s", "%v", "an initial value"}}},
    {"stablehlo.reduce_window %v, %s " ADDING " {window_dimensions = [3], window_strides = [2]}",
     "2xf32",
     {{"[2]", "[0]", "out of range for the strides"}, {"[3]", "[2]", "must be f32[3]"}}},
    {"stablehlo.dot_general %m, %v, contracting_dims = [1] x [0]",
     "4xf32",
     {{"[1] x", "[0] x", "the operands differ"}, {"x [0]", "x [1]", "the rank is 1"}}},
    {"stablehlo.convolution(%image, %image) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0] "
     "{feature_group_count = 1, batch_group_count = 1}",
     "2x2x1xf32",
     {{"1, batch", "0, batch", "group counts"},
      {"1, batch", "2, batch", "kernel's input features"},
      {"2x2x1", "2x2x2", "spatial sizes"}}},
    {"stablehlo.fft %m, type = RFFT, length = [6]",
     "4x4xcomplex<f32>",
     {{"[6]", "[4]", "the lengths differ"}, {"4x4", "4x6", "the spectrum"}}},
    {"stablehlo.case %i ({ stablehlo.return %v : tensor<6xf32> })",
     "6xf32",
     {{"%i", "%s", "the index"}, {"%v : tensor<6", "%m : tensor<4x6", "branch's results"}}},
};

static pn_status verify(pn_arena *arena, const example *op, const char *from, const char *to) {
  const char *text = pn_format(arena, "%s : tensor<%s>", op->op, op->result),
             *at = strstr(text, from);
  CHECK(at);
  text = pn_format(arena, "%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
  const char *type = strrchr(text, ':') + 1;
  return status_of_reading(
      pn_string_bytes(pn_format(arena, "func.func @main(%s) -> %s { %%r = %s return %%r : %s }",
                                PARAMETERS, type, text, type)));
}

static void run_tests(pn_arena *arena) {
  for (const example *op = examples; op < examples + PN_COUNT_OF(examples); op++) {
    CHECK_OK(verify(arena, op, "", ""));
    for (int i = 0; i < PN_COUNT_OF(op->edits) && op->edits[i][0]; i++) {
      CHECK_FAILS(verify(arena, op, op->edits[i][0], op->edits[i][1]), op->edits[i][2]);
    }
  }
}

int main(void) { CHECK_OK(in_arena(run_tests)); }
