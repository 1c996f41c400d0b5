// Building graphs. Builders copy the lists that they are given, except a constant's elements.
//
// Equal nodes are merged as they are added, so two values that are computed alike are one pointer.
// A builder checks no types; the verifier does.
#pragma once

#include "base/hash.h"
#include "ir/lists.h"

typedef struct {
  pn_op op;
  pn_values operands;
  const pn_type *types; // Of the results.
  int result_count;
  pn_regions regions;
  pn_attributes attributes;
} pn_node_spec;

typedef struct pn_builder {
  pn_arena *arena;
  pn_graph *graph;
  pn_source_location location; // Given to new nodes.
  pn_value_list parameters;
  pn_map nodes; // For finding equal nodes.
  // If set, sees each node first, and returns values that stand for it or `.at == NULL`.
  pn_values (*fold)(struct pn_builder *builder, const pn_node_spec *spec);
  void *fold_context;
} pn_builder;

pn_builder *pn_builder_create(pn_arena *arena);
pn_value *pn_add_parameter(pn_builder *builder, pn_type type);

// Ends the graph, dropping the nodes that neither the results nor an effect need.
const pn_graph *pn_builder_finish(pn_builder *builder, pn_values results);

// Adds a node and returns its results, or those of an equal node without effects.
pn_values pn_build(pn_builder *builder, const pn_node_spec *spec);

// The spec that would build `node` again from other operands.
pn_node_spec pn_spec_of(pn_arena *arena, const pn_node *node, pn_values operands);

// Copies a graph's nodes in, with `arguments` for its parameters, and returns its results.
pn_values pn_inline(pn_builder *builder, const pn_graph *graph, pn_values arguments);

// A rule gets each node of the old graph in turn, as a spec whose operands and regions are already
// rewritten. It returns the values that replace the results, or `.at == NULL` to keep the node.
typedef pn_values (*pn_rewrite_rule)(pn_builder *builder, const pn_node_spec *spec,
                                     const pn_node *old, void *context);

// Rebuilds a graph, and its regions first, through `rule`.
const pn_graph *pn_rewrite(pn_arena *arena, const pn_graph *graph, pn_rewrite_rule rule,
                           void *context);

// The only result of a new node without regions.
pn_value *pn_build_one(pn_builder *builder, pn_op op, pn_values operands, pn_type type,
                       pn_attributes attributes);

// One op each, with the result type inferred, or no op where it would change nothing. An empty
// list of strides or dilations stands for ones, and one of padding for zeros.
pn_value *pn_constant(pn_builder *builder, pn_type type, pn_bytes elements);
pn_value *pn_full(pn_builder *builder, pn_type type, double value); // Any element type.
pn_value *pn_full_bits(pn_builder *builder, pn_type type, uint64_t bits);
pn_value *pn_scalar(pn_builder *builder, pn_dtype dtype, double value);
pn_value *pn_iota(pn_builder *builder, pn_type type, int64_t dimension);
pn_value *pn_unary(pn_builder *builder, pn_op op, pn_value *x);
pn_value *pn_binary(pn_builder *builder, pn_op op, pn_value *a, pn_value *b);
pn_value *pn_with_number(pn_builder *builder, pn_op op, pn_value *x, double number); // x op number
pn_value *pn_compare(pn_builder *builder, pn_direction direction, pn_value *a, pn_value *b);
pn_value *pn_select(pn_builder *builder, pn_value *condition, pn_value *yes, pn_value *no);
pn_value *pn_convert(pn_builder *builder, pn_value *x, pn_dtype dtype);
pn_value *pn_bitcast(pn_builder *builder, pn_value *x, pn_dtype dtype);
pn_value *pn_broadcast(pn_builder *builder, pn_value *x, pn_ints dims, pn_ints dimensions);
pn_value *pn_broadcast_scalar(pn_builder *builder, pn_value *scalar, pn_ints dims);
pn_value *pn_reshape(pn_builder *builder, pn_value *x, pn_ints dims);
pn_value *pn_transpose(pn_builder *builder, pn_value *x, pn_ints permutation);
pn_value *pn_reverse(pn_builder *builder, pn_value *x, pn_ints dimensions);
pn_value *pn_slice(pn_builder *builder, pn_value *x, pn_ints starts, pn_ints sizes,
                   pn_ints strides);
pn_value *pn_slice_along(pn_builder *builder, pn_value *x, int64_t dimension, int64_t start,
                         int64_t size);
pn_value *pn_windows(pn_builder *builder, pn_value *x, pn_ints sizes, pn_ints strides,
                     pn_ints dilations);
pn_value *pn_pad(pn_builder *builder, pn_value *x, pn_value *fill, pn_ints low, pn_ints high,
                 pn_ints interior);
pn_value *pn_concatenate(pn_builder *builder, pn_values parts, int64_t dimension);
pn_value *pn_dynamic_slice(pn_builder *builder, pn_value *x, pn_values starts, pn_ints sizes);
pn_value *pn_dynamic_update_slice(pn_builder *builder, pn_value *x, pn_value *update,
                                  pn_values starts);
pn_value *pn_gather(pn_builder *builder, pn_value *x, pn_value *indices, const pn_indexing *how);
pn_value *pn_dot_general(pn_builder *builder, pn_value *lhs, pn_value *rhs, const pn_dot *how,
                         pn_dtype dtype);
pn_values pn_reduce(pn_builder *builder, pn_values inputs, pn_values inits, pn_ints dimensions,
                    const pn_graph *combiner);

// A pad, a dynamic slice and a dynamic update along one dimension. A NULL `fill` is zero.
pn_value *pn_pad_along(pn_builder *builder, pn_value *x, int64_t dimension, int64_t low,
                       int64_t high, pn_value *fill);
pn_value *pn_cut_at(pn_builder *builder, pn_value *x, int dimension, pn_value *start, int64_t size);
pn_value *pn_paste_at(pn_builder *builder, pn_value *x, pn_value *update, int dimension,
                      pn_value *start);

// The scalar that add, multiply, maximum, minimum, and, or or xor leaves other values unchanged by.
pn_value *pn_identity_of(pn_builder *builder, pn_op op, pn_dtype dtype);

// Reduces with one of those ops, starting from its identity.
pn_value *pn_reduce_with(pn_builder *builder, pn_op op, pn_value *x, pn_ints dimensions);

// The region that applies `op` to two scalars.
const pn_graph *pn_op_region(pn_arena *arena, pn_op op, pn_dtype dtype);
