// The graph IR: arrays of static shape in SSA form, with nested graphs for control flow.
//
// A graph is closed: it uses only its own parameters and nodes, which are in dependency order.
// Calls are inlined and tuples flattened when reading. A finished graph never changes, so nodes may
// share one as a region; a pass builds a new graph.
#pragma once

#include "base/dtype.h"
#include "base/list.h"
#include "ir/attributes.h"
#include "ir/ops.h"

// The limits on programs. Passes double a rank at most, and sets of dimensions fit one word.
enum { PN_MAX_RANK = 64, PN_MAX_NESTING = 64 };
#define PN_MOST_STEPS 0x1p56 // Of an op or a kernel, so that a small multiple fits 64 bits.

typedef struct {
  pn_dtype dtype;
  pn_ints dims;
} pn_type;

// Where the user wrote an op. `file` is NULL if that is unknown.
typedef struct pn_source_location {
  const char *file;
  int line, column;
  const char *name; // With its scopes, as in "jit(f)/encoder/tanh". May be NULL.
  const struct pn_source_location *call; // Of the function that it is in, whose scopes come first.
} pn_source_location;

typedef struct pn_node pn_node;
typedef struct pn_graph pn_graph;

typedef struct {
  pn_type type;
  pn_node *node; // NULL for a parameter.
  int position;  // Among its node's results, or its graph's parameters.
  int id;        // Below its graph's `value_count`, for side tables.
} pn_value;

typedef struct {
  pn_value *const *at;
  int count;
} pn_values;

// A literal that lives until the end of the enclosing block.
#define PN_VALUES(...)                           \
  ((pn_values){(pn_value *const[]){__VA_ARGS__}, \
               sizeof((pn_value *[]){__VA_ARGS__}) / sizeof(pn_value *)})

typedef struct {
  const pn_graph *const *at;
  int count;
} pn_regions;

struct pn_node {
  pn_op op;
  int id; // Its position in its graph.
  pn_values operands, results;
  pn_regions regions;
  pn_source_location location;
  pn_attributes attributes;
};

struct pn_graph {
  pn_values parameters, results;
  PN_LIST(pn_node *) nodes;
  int value_count;
  bool effectful; // It holds an effectful node, at any depth.
};

// Where the caller keeps a parameter or a result. Executables store these numbers.
typedef enum { PN_IN_DEVICE, PN_IN_PINNED_HOST, PN_IN_UNPINNED_HOST } pn_memory_kind;

// What the caller says about a parameter of the program.
typedef struct {
  bool donated;
  int aliased_result; // The result meant to reuse a donated parameter's memory, or -1 for any.
  pn_memory_kind memory;
  const char *layout; // "default", "auto", or one in XLA's notation. May be NULL.
} pn_parameter_info;

// An operand that the partitioner gathered, because its op needs a split dimension whole.
typedef struct {
  pn_source_location location;
  const char *op;
  pn_type type;
  int dimension;
} pn_gathering;

typedef struct {
  const char *name;
  const pn_graph *main;
  const pn_parameter_info *parameters;
  const pn_memory_kind *result_memories;
  const char *const *result_layouts; // As for parameters. May be NULL.
  int partitions, replicas;
  const struct pn_annotations *annotations; // What the partitioner works from; NULL if it need not.
  // Set once `main` is the program of one device. NULL gives every device the whole of each.
  const pn_sharding *parameter_shardings, *result_shardings;
  PN_LIST(pn_gathering) gatherings;
} pn_module;

static inline bool pn_has_trait(pn_op op, unsigned traits) { return pn_ops[op].traits & traits; }
static inline int pn_rank(const pn_value *value) { return value->type.dims.count; }
static inline int64_t pn_dim(const pn_value *value, int64_t d) { return value->type.dims.at[d]; }
static inline int64_t pn_element_count(pn_type type) { return pn_ints_product(type.dims); }

static inline int64_t pn_byte_size(pn_type type) {
  return pn_element_count(type) * pn_dtype_bytes(type.dtype);
}

static inline bool pn_types_equal(pn_type a, pn_type b) {
  return a.dtype == b.dtype && pn_ints_equal(a.dims, b.dims);
}

// The node that defines `value` if it is an `op`, else NULL.
static inline pn_node *pn_defined_by(const pn_value *value, pn_op op) {
  return value->node && value->node->op == op ? value->node : NULL;
}

static inline pn_placement pn_placement_of(const pn_value *value) {
  const pn_node *barrier = pn_defined_by(value, PN_OP_BARRIER);
  return barrier ? barrier->attributes.placement : PN_UNPLACED;
}

bool pn_is_effectful(const pn_node *node); // Itself, or through its regions.

// The one element that fills `value`, seen through reindexing ops; NULL if there is none.
const void *pn_splat_element(const pn_value *value);

// The op that a two-parameter region applies to its parameters, or PN_OP_COUNT if it does more.
pn_op pn_region_op(const pn_graph *region);

// Whether a scatter only stores its updates, and whether its result is the same in any order.
bool pn_overwrites(const pn_node *scatter);
bool pn_ignores_order(const pn_node *scatter);

double pn_setting_of(const pn_custom_call *call, const char *name, double otherwise);

// How often each value is an operand or a result of the graph, by id.
int *pn_count_uses(pn_arena *arena, const pn_graph *graph);

// Consumes `status` and puts "file:line:column: <op>: " before its message.
pn_status pn_status_at(pn_status status, pn_source_location location, const char *op);

// Raises "file:line:column: <op>: <message>".
_Noreturn void pn_raise_at(pn_arena *arena, const pn_node *node, pn_code code, const char *format,
                           ...) PN_PRINTF(4, 5);
