// The importer, which turns a syntax tree into the graph IR.
//
// Each op has a handler. Handlers build nodes with the types that the program declares, and leave
// the checking to the verifier unless they compute with a shape themselves.
#pragma once

#include "ir/builder.h"
#include "ir/shapes.h"
#include "read/syntax.h"

typedef struct pn_open_graph pn_open_graph;

// A value of the tree: the arrays that it flattens to, and the graph that they are in.
typedef struct {
  pn_values leaves;
  pn_open_graph *scope;
} pn_binding;

typedef struct {
  pn_arena *arena;
  const pn_syntax *syntax;
  pn_map functions, handlers; // By name.
  pn_binding *bindings;       // By value number. No function is entered twice at once.
  pn_open_graph *scope;
  const pn_syntax_block *body; // Of the module.
  int64_t devices;
  struct pn_annotations *annotations; // NULL unless there are several partitions.
  pn_map meshes, read_meshes;         // From a name to a literal, and from that to its meaning.
  bool uses_host_memory;              // So far.
} pn_importer;

// An op being imported, with its tuples flattened.
typedef struct {
  pn_importer *importer;
  pn_arena *arena;
  pn_builder *builder;
  const pn_syntax_op *op;
  pn_source_location location;
  pn_values operands;
  const pn_type *types; // Of the results.
  int result_count;
  pn_op ir_op; // From its handler's row.
} pn_import;

// For asking about an op that is in no graph, such as a function, and for rejecting it.
static inline pn_import pn_import_of(pn_importer *importer, const pn_syntax_op *op) {
  return (pn_import){
      .importer = importer, .arena = importer->arena, .op = op, .location = op->location};
}

typedef struct {
  const char *name;
  pn_values (*handle)(pn_import *import);
  int operand_count;
  pn_op ir_op;
  bool forwards; // It passes values on, so the types that it declares do not matter.
} pn_handler;

// `op` is COUNT for a handler that has no IR op of its own.
#define PN_HANDLER(name, handle, operand_count, op) \
  { name, handle, operand_count, PN_OP_##op, false }

// Each list ends with a row that has no name.
extern const pn_handler pn_array_handlers[], pn_control_handlers[], pn_expanding_handlers[],
    pn_sharding_handlers[], pn_collective_handlers[];

void pn_add_handlers(pn_importer *importer);

// Notes the module's functions and meshes. Returns the function to run, once it is known that its
// calls can be inlined.
const pn_syntax_op *pn_declare_symbols(pn_importer *importer);
const pn_syntax_op *pn_find_function(const pn_import *import, const pn_literal *name);

// Messages begin with the op's place and name.
_Noreturn void pn_reject(const pn_import *import, pn_code code, const char *format, ...)
    PN_PRINTF(3, 4);

static inline void pn_expect(const pn_import *import, bool condition, const char *problem) {
  if (!condition) pn_reject(import, PN_INVALID_ARGUMENT, "%s", problem);
}

pn_value *pn_get_operand(const pn_import *import, int position);
pn_type pn_declared_type(const pn_import *import); // Of the first result.
pn_values pn_only_result(const pn_import *import, pn_value *value);

// The handler's IR op, with the op's operands and declared results.
pn_values pn_import_node(const pn_import *import, pn_attributes attributes, pn_regions regions);
pn_values pn_import_plain(pn_import *import);
pn_values pn_import_as(pn_import *import, pn_op op); // The same, as another op.
pn_values pn_forward_operands(pn_import *import);

// Handlers that have a file to themselves, or that a custom call's target leads to.
pn_values pn_import_rng(pn_import *import);
pn_values pn_import_custom_call(pn_import *import);
pn_values pn_import_foreign_call(pn_import *import, const char *target, pn_entries config);
pn_values pn_import_ragged_all_to_all(pn_import *import, pn_entries config);

// Attributes. Those without a default value must be present; a missing list is empty.
const pn_literal *pn_get(const pn_import *import, const char *name, pn_literal_kind kind);
int64_t pn_get_int(const pn_import *import, const char *name);
int64_t pn_get_int_or(const pn_import *import, const char *name, int64_t otherwise);
pn_ints pn_get_ints(const pn_import *import, const char *name); // Nested lists are flattened.

// A list that may be as long as there are devices, or pairs of them; empty for a NULL literal.
pn_ints pn_device_list(const pn_import *import, const pn_literal *literal);

// The position of an enumeration's value among `choices`, which ends in NULL; 0 for a NULL literal.
int64_t pn_choice_among(const pn_import *import, const pn_literal *literal,
                        const char *const *choices);

// Imports a block into the current graph, and returns what it returns.
pn_values pn_import_block(const pn_import *import, const pn_syntax_block *block,
                          pn_values arguments);

// Imports blocks as graphs. Outer values that they use become further parameters of them all, and
// are listed in `captured`; where that is NULL, they are an error. Constants are copied in instead.
pn_regions pn_import_regions(const pn_import *import, const pn_syntax_block *blocks, int count,
                             pn_values *captured);

// Applies a region that works on scalars to each element of arrays, or of broadcast scalars.
pn_value *pn_map_region(const pn_import *import, const pn_graph *body, pn_values inputs,
                        pn_ints dims);
