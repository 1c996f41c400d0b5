// Importing blocks: dispatching their ops, flattening tuples and closing regions.
#include "read/import/import.h"

#include <assert.h>
#include <string.h>

#include "ir/print.h"
#include "read/import/sharding.h"

// A region computes again a constant expression from outside of up to this many ops.
enum { MOST_CLONED_OPS = 256 };

// The outer values that the regions of one op use.
typedef struct {
  pn_value_list values;
  pn_map positions; // From a value's address to its place in the list.
  const pn_import *owner;
  bool allowed;
} closure;

// A graph being built.
struct pn_open_graph {
  pn_builder *builder;
  pn_open_graph *outer;
  closure *closure;
  int own_parameters; // Those before the captured values.
  pn_values results;
};

// Whether it is a constant, or a few scalar ops on constants, or a broadcast of those.
static bool is_constant_expression(const pn_value *value, int *budget) {
  const pn_node *node = value->node;
  if (!node || --*budget < 0) return false;
  if (node->op == PN_OP_CONSTANT) return true;
  if (!pn_has_trait(node->op, PN_ELEMENTWISE | PN_REINDEXES)) return false;
  if (pn_rank(value) && node->op != PN_OP_BROADCAST) return false;
  PN_EACH (operand, node->operands) {
    if (!is_constant_expression(*operand, budget)) return false;
  }
  return true;
}

static pn_value *clone_expression(pn_builder *builder, const pn_value *value) {
  const pn_node *node = value->node;
  pn_value **operands = PN_NEW_ARRAY(builder->arena, pn_value *, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = clone_expression(builder, node->operands.at[i]);
  }
  pn_node_spec spec = pn_spec_of(builder->arena, node, (pn_values){operands, node->operands.count});
  builder->location = node->location;
  return pn_build(builder, &spec).at[value->position];
}

static void add_captured_parameters(pn_open_graph *scope) {
  const closure *captured = scope->closure;
  int next = scope->builder->parameters.count - scope->own_parameters;
  assert(next >= 0);
  for (; next < captured->values.count; next++) {
    pn_add_parameter(scope->builder, captured->values.at[next]->type);
  }
}

static pn_value *capture(pn_open_graph *scope, pn_value *outer) {
  closure *captured = scope->closure;
  pn_arena *arena = scope->builder->arena;
  if (!captured->allowed) {
    pn_reject(captured->owner, PN_UNIMPLEMENTED,
              "its region uses a value from outside that is not a constant");
  }
  uintptr_t key = (uintptr_t)outer;
  int *position = pn_map_get(&captured->positions, &key, sizeof key);
  if (!position) {
    position = PN_COPY_ARRAY(arena, int, &captured->values.count, 1);
    *pn_map_slot(arena, &captured->positions, &key, sizeof key) = position;
    PN_PUSH(arena, &captured->values, outer);
  }
  add_captured_parameters(scope);
  return scope->builder->parameters.at[scope->own_parameters + *position];
}

// The value that stands in `scope` for one of the enclosing scope `home`.
static pn_value *localize(pn_open_graph *scope, pn_value *value, const pn_open_graph *home) {
  if (scope == home) return value;
  int budget = MOST_CLONED_OPS;
  if (is_constant_expression(value, &budget)) return clone_expression(scope->builder, value);
  return capture(scope, localize(scope->outer, value, home));
}

static pn_values flat_operands(const pn_import *import) {
  pn_importer *importer = import->importer;
  pn_value_list operands = {0};
  PN_EACH (number, import->op->operands) {
    const pn_binding *binding = &importer->bindings[*number];
    pn_expect(import, binding->scope, "an operand comes from outside its function");
    PN_EACH (leaf, binding->leaves) {
      PN_PUSH(import->arena, &operands, localize(importer->scope, *leaf, binding->scope));
    }
  }
  return PN_AS_VALUES(operands);
}

static int leaf_count(const pn_import *import, pn_value_range values) {
  int count = 0;
  for (int i = 0; i < values.count; i++) {
    count += import->importer->syntax->types.at[values.first + i]->leaf_count;
  }
  return count;
}

// Returns the place after the last type written.
static pn_type *flatten_type(const pn_import *import, const pn_syntax_type *type, pn_type *out) {
  if (type->kind == PN_TYPE_ARRAY) {
    *out = type->array;
    return out + 1;
  }
  if (type->kind != PN_TYPE_TUPLE) {
    pn_reject(import, PN_UNIMPLEMENTED, "%s is not supported", type->description);
  }
  PN_EACH (member, type->members) {
    if ((*member)->leaf_count) out = flatten_type(import, *member, out);
  }
  return out;
}

static const pn_type *flat_types(const pn_import *import, pn_value_range values) {
  pn_type *types = PN_NEW_ARRAY(import->arena, pn_type, leaf_count(import, values)), *next = types;
  for (int i = 0; i < values.count; i++) {
    next = flatten_type(import, import->importer->syntax->types.at[values.first + i], next);
  }
  return types;
}

// Handlers rely on this: every array that they are given has a type that the parser accepted.
static void check_leaves(const pn_import *import, const char *what, int position,
                         const pn_syntax_type *type, pn_values leaves) {
  if (type->kind == PN_TYPE_ARRAY && !pn_types_equal(type->array, leaves.at[0]->type)) {
    pn_reject(import, PN_INVALID_ARGUMENT, "%s %d is %s, but is declared as %s", what, position,
              pn_type_name(import->arena, leaves.at[0]->type),
              pn_type_name(import->arena, type->array));
  }
  PN_EACH (member, type->members) {
    if ((*member)->leaf_count) check_leaves(import, what, position, *member, leaves);
    leaves = pn_values_after(leaves, (*member)->leaf_count);
  }
}

static void bind(const pn_import *import, const char *what, pn_value_range values,
                 pn_values leaves) {
  pn_importer *importer = import->importer;
  int expected = leaf_count(import, values), next = 0;
  if (leaves.count != expected) {
    pn_reject(import, PN_INVALID_ARGUMENT, "the number of %ss is %d, but is declared as %d", what,
              leaves.count, expected);
  }
  for (int i = 0; i < values.count; i++) {
    const pn_syntax_type *type = importer->syntax->types.at[values.first + i];
    pn_values own = pn_values_part(leaves, next, type->leaf_count);
    check_leaves(import, what, i, type, own);
    importer->bindings[values.first + i] = (pn_binding){own, importer->scope};
    next += type->leaf_count;
  }
}

static void add_handler(pn_importer *importer, const pn_handler *handler) {
  *pn_map_slot(importer->arena, &importer->handlers, handler->name, strlen(handler->name)) =
      (void *)handler;
}

void pn_add_handlers(pn_importer *importer) {
  pn_handler *elementwise = PN_NEW_ARRAY(importer->arena, pn_handler, PN_OP_COUNT);
  for (pn_op op = 0; op < PN_OP_COUNT; op++) {
    elementwise[op] =
        (pn_handler){pn_ops[op].name, pn_import_plain, pn_ops[op].operand_count, op, false};
    if (pn_has_trait(op, PN_ELEMENTWISE)) add_handler(importer, &elementwise[op]);
  }
  const pn_handler *lists[] = {pn_array_handlers, pn_control_handlers, pn_expanding_handlers,
                               pn_sharding_handlers, pn_collective_handlers};
  for (int i = 0; i < PN_COUNT_OF(lists); i++) {
    for (const pn_handler *handler = lists[i]; handler->name; handler++) {
      add_handler(importer, handler);
    }
  }
}

// An op without a location takes that of the call or op around it.
static pn_import begin_op(const pn_import *outer, const pn_syntax_op *op) {
  pn_import import = {.importer = outer->importer,
                      .arena = outer->arena,
                      .builder = outer->importer->scope->builder,
                      .op = op,
                      .location = op->location.file ? op->location : outer->location};
  if (op->location.name) import.location.name = op->location.name;
  import.location.call = outer->location.call;
  import.operands = flat_operands(&import);
  import.builder->location = import.location;
  return import;
}

static void import_op(pn_import *import) {
  const pn_syntax_op *op = import->op;
  const pn_handler *handler = pn_map_get(&import->importer->handlers, op->name, strlen(op->name));
  if (!handler) {
    bool is_chlo = pn_starts_with(pn_string_bytes(op->name), "chlo.");
    pn_reject(import, PN_UNIMPLEMENTED, "this op is not supported%s",
              is_chlo ? "; write the program with jax.export, which expands CHLO" : "");
  }
  if (handler->operand_count != PN_VARIADIC && handler->operand_count != import->operands.count) {
    pn_reject(import, PN_INVALID_ARGUMENT, "the number of operands is %d, but must be %d",
              import->operands.count, handler->operand_count);
  }
  import->ir_op = handler->ir_op;
  import->result_count = leaf_count(import, op->results);
  if (!handler->forwards) import->types = flat_types(import, op->results);
  pn_values results = handler->handle(import);
  if (import->importer->annotations) results = pn_constrain_results(import, results);
  bind(import, "result", op->results, results);
}

pn_values pn_import_block(const pn_import *import, const pn_syntax_block *block,
                          pn_values arguments) {
  const char *last = block->ops.count ? block->ops.at[block->ops.count - 1]->name : "";
  pn_expect(import, strcmp(last, "return") == 0 || strcmp(last, "sdy.return") == 0,
            "a body does not end in a return");
  bind(import, "argument", block->arguments, arguments);
  for (int i = 0;; i++) {
    pn_import inner = begin_op(import, block->ops.at[i]);
    if (i == block->ops.count - 1) return inner.operands;
    import_op(&inner);
  }
}

static void import_region(const pn_import *import, const pn_syntax_block *block,
                          pn_open_graph *scope) {
  pn_builder *builder = scope->builder;
  const pn_type *types = flat_types(import, block->arguments);
  scope->own_parameters = leaf_count(import, block->arguments);
  for (int i = 0; i < scope->own_parameters; i++) pn_add_parameter(builder, types[i]);
  import->importer->scope = scope;
  scope->results =
      pn_import_block(import, block, (pn_values){builder->parameters.at, scope->own_parameters});
  import->importer->scope = scope->outer;
}

pn_regions pn_import_regions(const pn_import *import, const pn_syntax_block *blocks, int count,
                             pn_values *captured) {
  closure *shared = PN_NEW(import->arena, closure);
  *shared = (closure){.owner = import, .allowed = captured};
  pn_open_graph *scopes = PN_NEW_ARRAY(import->arena, pn_open_graph, count);
  for (int i = 0; i < count; i++) {
    scopes[i] = (pn_open_graph){.builder = pn_builder_create(import->arena),
                                .outer = import->importer->scope,
                                .closure = shared};
    import_region(import, &blocks[i], &scopes[i]);
  }
  const pn_graph **graphs = PN_NEW_ARRAY(import->arena, const pn_graph *, count);
  for (int i = 0; i < count; i++) {
    add_captured_parameters(&scopes[i]);
    graphs[i] = pn_builder_finish(scopes[i].builder, scopes[i].results);
  }
  if (captured) *captured = PN_AS_VALUES(shared->values);
  if (import->builder) import->builder->location = import->location;
  return (pn_regions){graphs, count};
}
