// A module's functions: finding them by name, and the limits on inlining them.
#include <string.h>

#include "read/import/sharding.h"

// A program is refused if inlining its calls would give more values and ops than this.
enum { MAX_INLINED_SIZE = 1 << 24, MAX_CALL_DEPTH = 256 };

// What a block comes to once its calls are inlined.
typedef struct {
  int64_t size;
  int depth; // Of the calls and regions within.
} extent;

typedef struct {
  const pn_syntax_op *op;
  enum { UNSEEN, ENTERED, MEASURED } state;
  extent extent;
} function;

static function *find_function(const pn_import *import, const pn_literal *name) {
  pn_expect(import, name->kind == PN_LITERAL_STRING, "a function's name is malformed");
  function *found = pn_map_get(&import->importer->functions, name->string, strlen(name->string));
  if (!found || found->op->regions.count != 1) {
    pn_reject(import, PN_INVALID_ARGUMENT, "there is no function @%s", name->string);
  }
  return found;
}

const pn_syntax_op *pn_find_function(const pn_import *import, const pn_literal *name) {
  return find_function(import, name)->op;
}

static extent measure_block(const pn_import *outer, const pn_syntax_block *block, int depth);

static extent measure_function(const pn_import *call, function *callee, int depth) {
  if (callee->state == ENTERED) pn_reject(call, PN_UNIMPLEMENTED, "recursion is not supported");
  if (callee->state == UNSEEN) {
    callee->state = ENTERED;
    callee->extent = measure_block(call, callee->op->regions.at, depth);
    callee->state = MEASURED;
  }
  return callee->extent;
}

static void check_extent(const pn_import *import, extent total, int depth) {
  if (total.size > MAX_INLINED_SIZE) {
    pn_reject(import, PN_UNIMPLEMENTED,
              "with its calls inlined, the program has more than %d ops and operands",
              MAX_INLINED_SIZE);
  }
  if (depth + total.depth > MAX_CALL_DEPTH) {
    pn_reject(import, PN_UNIMPLEMENTED, "calls nest more than %d deep", MAX_CALL_DEPTH);
  }
}

static void include(extent *total, extent inner) {
  total->size += inner.size;
  total->depth = (int)pn_max(total->depth, inner.depth + 1);
}

static int64_t leaves_of(const pn_import *import, pn_value_range values) {
  int64_t count = 0;
  for (int i = 0; i < values.count; i++) {
    count += pn_max(import->importer->syntax->types.at[values.first + i]->leaf_count, 1);
  }
  return count;
}

static void measure_op(const pn_import *import, extent *total, int depth) {
  const pn_syntax_op *op = import->op;
  total->size += pn_max(leaves_of(import, op->results), 1);
  PN_EACH (operand, op->operands) total->size += leaves_of(import, (pn_value_range){*operand, 1});
  PN_EACH (region, op->regions) include(total, measure_block(import, region, depth + 1));
  const pn_literal *callee = NULL;
  if (strcmp(op->name, "call") == 0) callee = pn_get(import, "callee", PN_LITERAL_STRING);
  if (strcmp(op->name, "composite") == 0) {
    callee = pn_get(import, "decomposition", PN_LITERAL_STRING);
  }
  if (callee) include(total, measure_function(import, find_function(import, callee), depth + 1));
  if (strcmp(op->name, "custom_call") != 0) return;
  pn_entries called = pn_entries_of(pn_find_attribute(op, "called_computations"));
  PN_EACH (entry, called) {
    include(total, measure_function(import, find_function(import, entry->value), depth + 1));
  }
}

// Finds out what inlining would make before any of it is done, since it may be exponential.
static extent measure_block(const pn_import *outer, const pn_syntax_block *block, int depth) {
  extent total = {.size = leaves_of(outer, block->arguments)};
  check_extent(outer, total, depth);
  PN_EACH (op, block->ops) {
    pn_import import = pn_import_of(outer->importer, *op);
    measure_op(&import, &total, depth);
    check_extent(&import, total, depth);
  }
  return total;
}

// Returns the function named main, or else the only one.
static function *add_symbols(pn_importer *importer) {
  function *last = NULL;
  PN_EACH (op, importer->body->ops) {
    pn_import import = pn_import_of(importer, *op);
    if (strcmp((*op)->name, "sdy.mesh") == 0) pn_declare_mesh(&import);
    if (strcmp((*op)->name, "func") != 0) continue;
    const char *name = pn_get(&import, "sym_name", PN_LITERAL_STRING)->string;
    last = PN_NEW(importer->arena, function);
    last->op = *op;
    void **slot = pn_map_slot(importer->arena, &importer->functions, name, strlen(name));
    if (*slot) pn_reject(&import, PN_INVALID_ARGUMENT, "@%s is defined twice", name);
    *slot = last;
  }
  function *entry = importer->functions.count == 1
                        ? last
                        : pn_map_get(&importer->functions, "main", strlen("main"));
  if (!entry || entry->op->regions.count != 1) {
    pn_raise(importer->arena, PN_INVALID_ARGUMENT, "the program has no function @main");
  }
  return entry;
}

const pn_syntax_op *pn_declare_symbols(pn_importer *importer) {
  function *entry = add_symbols(importer);
  pn_import import = pn_import_of(importer, entry->op);
  measure_function(&import, entry, 0);
  return entry->op;
}
