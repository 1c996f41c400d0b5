// The structure of graphs, and the constraints of elementwise ops and control flow.
#include "base/hash.h"
#include "ir/verify/constraints.h"

static const pn_type token = {.dtype = PN_TOKEN}, index_type = {.dtype = PN_S32};

bool pn_type_is_valid(pn_type type) {
  if (type.dtype >= PN_DTYPE_COUNT || type.dims.count > PN_MAX_RANK) return false;
  if (type.dtype == PN_TOKEN) return !type.dims.count;
  int64_t bytes = pn_dtype_bytes(type.dtype);
  PN_EACH (size, type.dims) {
    if (*size < 0 || __builtin_mul_overflow(bytes, pn_max(*size, 1), &bytes)) return false;
  }
  return bytes <= PN_MAX_SIZE;
}

// Counts of results and regions that are not fixed.
enum { ANY = -1, SOME = -2 };

typedef struct {
  int results, regions;
  bool takes_tokens;
} signature;

static signature signature_of(pn_op op) {
  switch (op) {
  case PN_OP_SCATTER:
  case PN_OP_REDUCE:
  case PN_OP_SCAN:
  case PN_OP_SORT:
  case PN_OP_REDUCE_WINDOW: return (signature){SOME, 1, false};
  case PN_OP_SELECT_AND_SCATTER: return (signature){1, 2, false};
  case PN_OP_TOP_K:
  case PN_OP_RNG_BIT_GENERATOR: return (signature){2, 0, false};
  case PN_OP_COLLECTIVE:
  case PN_OP_ROUTINE: return (signature){SOME, 0, false};
  case PN_OP_WHILE: return (signature){ANY, 2, true};
  case PN_OP_MANUAL:
  case PN_OP_REPEAT: return (signature){ANY, 1, true};
  case PN_OP_CASE: return (signature){ANY, SOME, true};
  case PN_OP_FOREIGN_CALL:
  case PN_OP_BARRIER: return (signature){ANY, 0, true};
  case PN_OP_SHARDING:
  case PN_OP_AFTER_ALL:
  case PN_OP_SEND: return (signature){1, 0, true};
  case PN_OP_RECV: return (signature){2, 0, true};
  case PN_OP_CUSTOM_CALL: return (signature){ANY, ANY, true};
  default: return (signature){1, 0, false};
  }
}

static void require_arity(pn_check check, const char *what, int count, int expected) {
  PN_REQUIRE(check, count || expected != SOME, "it has no %s", what);
  if (expected >= 0) pn_require_count(check, what, count, expected);
}

static void check_signature(pn_check check) {
  const pn_node *node = check.node;
  signature expected = signature_of(node->op);
  require_arity(check, "operands", node->operands.count, pn_ops[node->op].operand_count);
  require_arity(check, "results", node->results.count, expected.results);
  require_arity(check, "regions", node->regions.count, expected.regions);
  PN_EACH (result, node->results) {
    PN_REQUIRE(check, pn_type_is_valid((*result)->type), "a result is too large or has no shape");
  }
  if (expected.takes_tokens) return;
  PN_EACH (operand, node->operands) pn_require_kind(check, (*operand)->type.dtype, PN_ARRAYS);
  PN_EACH (result, node->results) pn_require_kind(check, (*result)->type.dtype, PN_ARRAYS);
}

static unsigned operand_kinds(pn_op op) {
  switch (op) {
  case PN_OP_ABS:
  case PN_OP_SIGN: return 1 << PN_SIGNED | PN_INEXACT;
  case PN_OP_NOT:
  case PN_OP_AND:
  case PN_OP_OR:
  case PN_OP_XOR: return PN_BOOLEANS | PN_INTEGERS;
  case PN_OP_POPCNT:
  case PN_OP_CLZ:
  case PN_OP_SHIFT_LEFT:
  case PN_OP_SHIFT_RIGHT_ARITHMETIC:
  case PN_OP_SHIFT_RIGHT_LOGICAL: return PN_INTEGERS;
  case PN_OP_FLOOR:
  case PN_OP_CEIL:
  case PN_OP_ROUND_AFZ:
  case PN_OP_ROUND_EVEN:
  case PN_OP_IS_FINITE:
  case PN_OP_ERF:
  case PN_OP_FMA:
  case PN_OP_REDUCE_PRECISION:
  case PN_OP_COMPLEX: return PN_FLOATS;
  case PN_OP_NEGATE:
  case PN_OP_SUBTRACT:
  case PN_OP_DIVIDE:
  case PN_OP_REMAINDER:
  case PN_OP_POWER: return PN_NUMBERS;
  case PN_OP_CONVERT:
  case PN_OP_BITCAST:
  case PN_OP_ADD:
  case PN_OP_MULTIPLY:
  case PN_OP_MAXIMUM:
  case PN_OP_MINIMUM:
  case PN_OP_COMPARE:
  case PN_OP_SELECT: return PN_ARRAYS;
  default: return PN_INEXACT;
  }
}

static void check_elementwise(pn_check check) {
  const pn_node *node = check.node;
  pn_type x = pn_operand_type(check, node->operands.count - 1), result = pn_result_type(check, 0);
  pn_require_kind(check, x.dtype, operand_kinds(node->op));
  for (int i = 0; i < node->operands.count - 1; i++) {
    pn_dtype dtype = node->op == PN_OP_SELECT && !i ? PN_PRED : x.dtype;
    pn_require_type(check, "an operand", pn_operand_type(check, i), (pn_type){dtype, x.dims});
  }
  bool casts = node->op == PN_OP_CONVERT || node->op == PN_OP_BITCAST;
  pn_dtype dtype = casts ? result.dtype : pn_elementwise_dtype(node->op, x.dtype);
  pn_require_type(check, "the result", result, (pn_type){dtype, x.dims});
}

static void check_bitcast(pn_check check) {
  pn_type from = pn_operand_type(check, 0), to = pn_result_type(check, 0);
  int from_bits = pn_dtypes[from.dtype].bits, to_bits = pn_dtypes[to.dtype].bits;
  PN_REQUIRE(check,
             pn_is_complex(from.dtype) == pn_is_complex(to.dtype) &&
                 (from_bits == to_bits) == (check.node->op == PN_OP_BITCAST) &&
                 pn_max(from_bits, to_bits) % pn_min(from_bits, to_bits) == 0,
             "the bits of %s cannot be read as %s", pn_dtypes[from.dtype].name,
             pn_dtypes[to.dtype].name);
  pn_type wide = from_bits < to_bits ? to : from, narrow = from_bits < to_bits ? from : to;
  pn_require_type(check, "the narrower side", narrow,
                  (pn_type){narrow.dtype, pn_repacked_dims(check.arena, wide, narrow.dtype)});
}

static void check_complex(pn_check check) {
  pn_type result = pn_result_type(check, 0);
  pn_require_type(check, "a part", pn_operand_type(check, 0),
                  (pn_type){pn_real_dtype(result.dtype), result.dims});
}

static void check_constant(pn_check check) {
  pn_type type = pn_result_type(check, 0);
  int64_t size = (int64_t)check.node->attributes.constant.size;
  if (size != pn_dtype_bytes(type.dtype)) {
    pn_require_count(check, "bytes", size, pn_byte_size(type));
  }
}

static void check_iota(pn_check check) {
  pn_type type = pn_result_type(check, 0);
  pn_require_kind(check, type.dtype, PN_NUMBERS);
  pn_require_dims(check, "counted dimensions", PN_INTS(check.node->attributes.dimension),
                  type.dims.count);
}

static void check_reduce_precision(pn_check check) {
  int64_t exponent = check.node->attributes.reduce_precision.exponent_bits;
  int64_t mantissa = check.node->attributes.reduce_precision.mantissa_bits;
  PN_REQUIRE(check, exponent >= 1 && mantissa >= 0 && pn_max(exponent, mantissa) <= INT32_MAX,
             "the number of bits is out of range");
}

static void require_loop_body(pn_check check, const pn_graph *body, int extra_parameters) {
  const pn_node *node = check.node;
  PN_REQUIRE(check, node->operands.count >= node->results.count, "a carry has no initial value");
  pn_require_types(check, "results", node->results,
                   (pn_values){node->operands.at, node->results.count});
  pn_require_count(check, "body's parameters", body->parameters.count,
                   node->operands.count + extra_parameters);
  pn_require_types(check, "body's parameters",
                   (pn_values){body->parameters.at, node->operands.count}, node->operands);
  pn_require_types(check, "body's results", body->results, node->results);
}

static void check_while(pn_check check) {
  const pn_graph *condition = check.node->regions.at[0];
  require_loop_body(check, check.node->regions.at[1], 0);
  pn_require_types(check, "condition's parameters", condition->parameters, check.node->operands);
  pn_require_count(check, "condition's results", condition->results.count, 1);
  pn_require_type(check, "the condition", condition->results.at[0]->type,
                  (pn_type){.dtype = PN_PRED});
}

static void check_repeat(pn_check check) {
  const pn_graph *body = check.node->regions.at[0];
  int64_t trips = check.node->attributes.repeat.trips;
  PN_REQUIRE(check, trips >= 0 && trips <= INT32_MAX, "the number of trips is out of range");
  require_loop_body(check, body, 1);
  pn_require_type(check, "the trip number", body->parameters.at[body->parameters.count - 1]->type,
                  index_type);
}

static void check_case(pn_check check) {
  pn_values operands = check.node->operands;
  require_arity(check, "operands", operands.count, SOME);
  pn_require_type(check, "the index", operands.at[0]->type, index_type);
  PN_EACH (branch, check.node->regions) {
    pn_require_types(check, "branch's parameters", (*branch)->parameters,
                     pn_values_after(operands, 1));
    pn_require_types(check, "branch's results", (*branch)->results, check.node->results);
  }
}

// Every value is a token, except the array that a send or a receive moves.
static void check_tokens(pn_check check) {
  const pn_node *node = check.node;
  int sent = node->op == PN_OP_SEND, received = node->op == PN_OP_RECV;
  if (sent) pn_require_kind(check, pn_operand_type(check, 0).dtype, PN_ARRAYS);
  if (received) pn_require_kind(check, pn_result_type(check, 0).dtype, PN_ARRAYS);
  for (int i = sent; i < node->operands.count; i++) {
    pn_require_type(check, "an operand", pn_operand_type(check, i), token);
  }
  pn_require_type(check, "the last result", pn_result_type(check, received), token);
}

void pn_verify_node(pn_arena *arena, const pn_node *node) {
  pn_check check = {arena, node};
  check_signature(check);
  if (pn_has_trait(node->op, PN_ELEMENTWISE)) check_elementwise(check);
  switch (node->op) {
  case PN_OP_CONSTANT: check_constant(check); break;
  case PN_OP_IOTA: check_iota(check); break;
  case PN_OP_BITCAST:
  case PN_OP_REPACK: check_bitcast(check); break;
  case PN_OP_REDUCE_PRECISION: check_reduce_precision(check); break;
  case PN_OP_COMPLEX: check_complex(check); break;
  case PN_OP_COMPARE:
    pn_require_choice(check, "direction", node->attributes.compare.direction, PN_LT);
    break;
  case PN_OP_WHILE: check_while(check); break;
  case PN_OP_REPEAT: check_repeat(check); break;
  case PN_OP_CASE: check_case(check); break;
  case PN_OP_COLLECTIVE: pn_check_collective(check); break;
  case PN_OP_DEVICE_INDEX:
    pn_require_type(check, "the result", pn_result_type(check, 0), index_type);
    break;
  case PN_OP_BARRIER: pn_require_types(check, "results", node->results, node->operands); break;
  case PN_OP_AFTER_ALL:
  case PN_OP_SEND:
  case PN_OP_RECV: check_tokens(check); break;
  default: pn_check_movement(check); pn_check_arithmetic(check);
  }
}

typedef struct {
  const pn_graph *graph;
  const pn_value **defined; // By id.
} definitions;

static bool define(definitions known, pn_values values, const pn_node *node) {
  for (int i = 0; i < values.count; i++) {
    const pn_value *value = values.at[i];
    if (value->node != node || value->position != i || !pn_type_is_valid(value->type)) return false;
    if (value->id < 0 || value->id >= known.graph->value_count) return false;
    if (known.defined[value->id]) return false;
    known.defined[value->id] = value;
  }
  return true;
}

static bool are_defined(definitions known, pn_values values) {
  PN_EACH (value, values) {
    int id = *value ? (*value)->id : -1;
    if (id < 0 || id >= known.graph->value_count || known.defined[id] != *value) return false;
  }
  return true;
}

// Returns the levels of regions in the graph. `heights` has those of the graphs already seen.
static int verify_graph(pn_arena *arena, const pn_graph *graph, pn_map *heights, int depth) {
  uintptr_t key = (uintptr_t)graph;
  int *height = pn_map_get(heights, &key, sizeof key);
  if (height) return *height;
  height = *pn_map_slot(arena, heights, &key, sizeof key) = PN_NEW(arena, int);
  definitions known = {graph, PN_NEW_ARRAY(arena, const pn_value *, graph->value_count)};
  if (!define(known, graph->parameters, NULL)) {
    pn_raise(arena, PN_INVALID_ARGUMENT, "a parameter is too large or malformed");
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const pn_node *node = graph->nodes.at[i];
    pn_check check = {arena, node};
    PN_REQUIRE(check, are_defined(known, node->operands), "an operand is not defined before it");
    PN_EACH (region, node->regions) {
      int below = depth < PN_MAX_NESTING ? verify_graph(arena, *region, heights, depth + 1) : 0;
      *height = (int)pn_max(*height, below + 1);
      PN_REQUIRE(check, depth + *height <= PN_MAX_NESTING, "regions nest more than %d deep",
                 PN_MAX_NESTING);
    }
    pn_verify_node(arena, node);
    PN_REQUIRE(check, node->id == i && define(known, node->results, node), "it is misnumbered");
  }
  if (!are_defined(known, graph->results)) {
    pn_raise(arena, PN_INVALID_ARGUMENT, "a graph returns a value that it does not define");
  }
  return *height;
}

void pn_verify(pn_arena *arena, const pn_graph *graph) {
  verify_graph(arena, graph, &(pn_map){0}, 0);
}
