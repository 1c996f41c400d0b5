// The graph builder: merging equal nodes, dropping unused ones, helpers and rewriting.
#include "ir/builder.h"

#include <math.h>

#include "fixtures.h"
#include "ir/verify.h"

static void test_merges_equal_nodes(pn_builder *b, pn_value *x, pn_value *y) {
  CHECK(pn_binary(b, PN_OP_ADD, x, y) == pn_binary(b, PN_OP_ADD, y, x));
  CHECK(pn_binary(b, PN_OP_SUBTRACT, x, y) != pn_binary(b, PN_OP_SUBTRACT, y, x));
  CHECK(pn_compare(b, PN_LT, x, y) != pn_compare(b, PN_GT, x, y));
  CHECK(pn_full(b, x->type, 0.0) != pn_full(b, x->type, -0.0));
  CHECK(pn_reverse(b, x, PN_INTS(0)) != pn_reverse(b, x, PN_INTS(1)));
  pn_value *sum = pn_reduce_with(b, PN_OP_ADD, x, PN_INTS(1, 0));
  CHECK(sum == pn_reduce_with(b, PN_OP_ADD, x, PN_INTS(0, 1)));
  const pn_graph *maximum = pn_op_region(b->arena, PN_OP_MAXIMUM, PN_F32);
  pn_value *zero = sum->node->operands.at[1];
  CHECK(sum != pn_reduce(b, PN_VALUES(x), PN_VALUES(zero), PN_INTS(0, 1), maximum).at[0]);
  CHECK(pn_region_op(maximum) == PN_OP_MAXIMUM);
}

// Their hashes see only samples, which this one difference falls between.
static void test_large_constants_are_compared_in_full(pn_builder *b) {
  enum { SIZE = 1 << 20 };
  pn_value *constants[2];
  for (int i = 0; i < 2; i++) {
    char *bytes = PN_NEW_ARRAY(b->arena, char, SIZE);
    bytes[SIZE - 1] = (char)(i + 1);
    constants[i] = pn_constant(b, (pn_type){PN_U8, PN_INTS(SIZE)}, (pn_bytes){bytes, SIZE});
    CHECK(constants[i]->node->attributes.constant.data == bytes);
  }
  CHECK(constants[0] != constants[1]);
}

static void test_identities_add_no_node(pn_builder *b, pn_value *x) {
  int before = b->graph->nodes.count;
  CHECK(pn_convert(b, x, PN_F32) == x && pn_reshape(b, x, x->type.dims) == x);
  CHECK(pn_transpose(b, x, PN_INTS(0, 1)) == x && pn_slice_along(b, x, 1, 0, 6) == x);
  CHECK(pn_broadcast(b, x, x->type.dims, PN_INTS(0, 1)) == x);
  CHECK(b->graph->nodes.count == before);
}

static double identity(pn_builder *b, pn_op op, pn_dtype dtype) {
  uint64_t bits = 0;
  memcpy(&bits, pn_splat_element(pn_identity_of(b, op, dtype)), pn_dtype_bytes(dtype));
  return pn_is_float(dtype) ? pn_decode_float(dtype, bits) : (double)pn_decode_integer(dtype, bits);
}

static void test_identity_elements(pn_builder *b) {
  CHECK(identity(b, PN_OP_MAXIMUM, PN_BF16) == -INFINITY);
  CHECK(identity(b, PN_OP_MAXIMUM, PN_F8E4M3FN) == -448);
  CHECK(identity(b, PN_OP_MINIMUM, PN_F8E4M3FNUZ) == 240);
  CHECK(identity(b, PN_OP_MAXIMUM, PN_S4) == -8 && identity(b, PN_OP_MINIMUM, PN_U16) == 65535);
  CHECK(identity(b, PN_OP_AND, PN_PRED) == 1 && identity(b, PN_OP_MULTIPLY, PN_S64) == 1);
}

static pn_values add_to_maximum(pn_builder *b, const pn_node_spec *spec, const pn_node *old,
                                void *count) {
  if (old->op != PN_OP_ADD) return (pn_values){0};
  ++*(int *)count;
  return pn_binary(b, PN_OP_MAXIMUM, spec->operands.at[0], spec->operands.at[1])->node->results;
}

static void test_finishing_and_rewriting(pn_builder *b, pn_value *x, pn_value *y) {
  const pn_graph *adding = pn_op_region(b->arena, PN_OP_ADD, PN_F32);
  pn_value *one = pn_full(b, (pn_type){.dtype = PN_F32}, 1);
  b->location = (pn_source_location){.file = "model.py", .line = 3, .column = 1};
  pn_value *windows = pn_windows(b, x, PN_INTS(2, 2), PN_INTS(1, 2), PN_INTS(2, 1));
  CHECK(pn_ints_equal(windows->type.dims, PN_INTS(2, 3, 2, 2)));
  pn_value *pooled = pn_reduce(b, PN_VALUES(windows), PN_VALUES(one), PN_INTS(2, 3), adding).at[0];
  pn_value *total = pn_reduce(b, PN_VALUES(y), PN_VALUES(one), PN_INTS(0), adding).at[0];
  const pn_graph *graph = pn_builder_finish(b, PN_VALUES(pooled, total));
  CHECK(graph->nodes.count == 4 && graph->value_count == 6);
  pn_verify(b->arena, graph);

  int rewritten = 0;
  graph = pn_rewrite(b->arena, graph, add_to_maximum, &rewritten);
  pn_verify(b->arena, graph);
  const pn_node *last = graph->results.at[1]->node;
  CHECK(rewritten == 1 && pn_region_op(last->regions.at[0]) == PN_OP_MAXIMUM);
  CHECK(last->location.line == 3);
}

static void run_tests(pn_arena *arena) {
  pn_builder *b = pn_builder_create(arena);
  pn_type type = {PN_F32, PN_INTS(4, 6)};
  pn_value *x = pn_add_parameter(b, type), *y = pn_add_parameter(b, type);
  test_merges_equal_nodes(b, x, y);
  test_large_constants_are_compared_in_full(b);
  test_identities_add_no_node(b, x);
  test_identity_elements(b);
  test_finishing_and_rewriting(b, x, y);
}

int main(void) { CHECK_OK(in_arena(run_tests)); }
