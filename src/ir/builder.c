// Adding nodes to a graph, merging equal ones, and copying or rewriting whole graphs.
#include "ir/builder.h"

#include <assert.h>

#include "ir/fields.h"

// Regions of up to this many nodes, none with regions, are compared by content; others by address.
enum { SMALL_REGION_NODES = 32 };

pn_builder *pn_builder_create(pn_arena *arena) {
  pn_builder *builder = PN_NEW(arena, pn_builder);
  builder->arena = arena;
  builder->graph = PN_NEW(arena, pn_graph);
  return builder;
}

pn_value *pn_add_parameter(pn_builder *builder, pn_type type) {
  pn_value *parameter = PN_NEW(builder->arena, pn_value);
  *parameter = (pn_value){.type = {type.dtype, pn_ints_copy(builder->arena, type.dims)},
                          .position = builder->parameters.count,
                          .id = builder->graph->value_count++};
  PN_PUSH(builder->arena, &builder->parameters, parameter);
  return parameter;
}

static void mark_definitions(bool *needed, pn_values values) {
  PN_EACH (value, values) {
    if ((*value)->node) needed[(*value)->node->id] = true;
  }
}

// A collective keeps its order among effects, but may be dropped or merged: ir/ops.h.
static bool must_stay(const pn_node *node) {
  return node->op != PN_OP_COLLECTIVE && pn_is_effectful(node);
}

static void drop_unneeded_nodes(pn_arena *arena, pn_graph *graph) {
  bool *needed = PN_NEW_ARRAY(arena, bool, graph->nodes.count);
  mark_definitions(needed, graph->results);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    needed[i] |= must_stay(graph->nodes.at[i]);
    if (needed[i]) mark_definitions(needed, graph->nodes.at[i]->operands);
  }
  int kept = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    if (needed[i]) graph->nodes.at[kept++] = graph->nodes.at[i];
  }
  graph->nodes.count = kept;
}

const pn_graph *pn_builder_finish(pn_builder *builder, pn_values results) {
  pn_graph *graph = builder->graph;
  graph->parameters = PN_AS_VALUES(builder->parameters);
  graph->results = pn_values_kept(builder->arena, results);
  drop_unneeded_nodes(builder->arena, graph);
  graph->value_count = 0;
  PN_EACH (parameter, graph->parameters) (*parameter)->id = graph->value_count++;
  for (int i = 0; i < graph->nodes.count; i++) {
    pn_node *node = graph->nodes.at[i];
    node->id = i;
    PN_EACH (result, node->results) (*result)->id = graph->value_count++;
  }
  return graph;
}

// Values are compared by id, which also serves across two finished graphs.
static bool same_ids(pn_values a, pn_values b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++) {
    if (a.at[i]->id != b.at[i]->id) return false;
  }
  return true;
}

static bool same_types(pn_values a, pn_values b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++) {
    if (!pn_types_equal(a.at[i]->type, b.at[i]->type)) return false;
  }
  return true;
}

static bool commutes(pn_op op, pn_values operands) {
  return pn_has_trait(op, PN_COMMUTES) && operands.count == 2;
}

static bool same_operation(const pn_node *node, pn_op op, pn_values operands,
                           const pn_attributes *attributes) {
  if (node->op != op || !pn_attributes_equal(op, &node->attributes, attributes)) return false;
  return same_ids(node->operands, operands) ||
         (commutes(op, operands) &&
          same_ids(node->operands, PN_VALUES(operands.at[1], operands.at[0])));
}

static uint64_t hash_operation(uint64_t hash, pn_op op, pn_values operands,
                               const pn_attributes *attributes) {
  hash = pn_attributes_hash(pn_hash_mix(hash, op), op, attributes);
  if (commutes(op, operands)) {
    return pn_hash_mix(hash,
                       pn_hash_mix(0, operands.at[0]->id) + pn_hash_mix(0, operands.at[1]->id));
  }
  PN_EACH (operand, operands) hash = pn_hash_mix(hash, (*operand)->id);
  return hash;
}

static bool is_small(const pn_graph *region) {
  if (region->nodes.count > SMALL_REGION_NODES) return false;
  PN_EACH (node, region->nodes) {
    if ((*node)->regions.count) return false;
  }
  return true;
}

static uint64_t hash_region(uint64_t hash, const pn_graph *region) {
  if (!is_small(region)) return pn_hash_mix(hash, (uintptr_t)region);
  PN_EACH (node, region->nodes) {
    hash = hash_operation(hash, (*node)->op, (*node)->operands, &(*node)->attributes);
  }
  return hash;
}

static bool same_region(const pn_graph *a, const pn_graph *b) {
  if (a == b) return true;
  if (a->nodes.count != b->nodes.count || !is_small(a) || !is_small(b)) return false;
  for (int i = 0; i < a->nodes.count; i++) {
    const pn_node *left = a->nodes.at[i], *right = b->nodes.at[i];
    if (!same_operation(left, right->op, right->operands, &right->attributes)) return false;
    if (!same_types(left->results, right->results)) return false;
  }
  return same_types(a->parameters, b->parameters) && same_ids(a->results, b->results);
}

static uint64_t hash_spec(const pn_node_spec *spec) {
  uint64_t hash = hash_operation(0, spec->op, spec->operands, &spec->attributes);
  for (int i = 0; i < spec->result_count; i++) {
    hash = pn_hash_mix(hash, spec->types[i].dtype);
    PN_EACH (size, spec->types[i].dims) hash = pn_hash_mix(hash, *size);
  }
  PN_EACH (region, spec->regions) hash = hash_region(hash, *region);
  return hash;
}

static bool matches(const pn_node *node, const pn_node_spec *spec) {
  if (node->results.count != spec->result_count || node->regions.count != spec->regions.count) {
    return false;
  }
  for (int i = 0; i < spec->result_count; i++) {
    if (!pn_types_equal(node->results.at[i]->type, spec->types[i])) return false;
  }
  for (int i = 0; i < spec->regions.count; i++) {
    if (!same_region(node->regions.at[i], spec->regions.at[i])) return false;
  }
  return same_operation(node, spec->op, spec->operands, &spec->attributes);
}

// Most results have the dimensions of the first operand, and can share its list.
static pn_ints own_dims(pn_arena *arena, pn_ints dims, pn_values operands) {
  if (operands.count && pn_ints_equal(dims, operands.at[0]->type.dims)) {
    return operands.at[0]->type.dims;
  }
  return pn_ints_copy(arena, dims);
}

// A rewrite may spell out an op's every step, as the terms of a product.
static void check_size(const pn_builder *builder, pn_op op, pn_ints dims) {
  double count = 1;
  PN_EACH (size, dims) count *= (double)*size;
  if (count <= PN_MOST_STEPS) return;
  pn_status status = pn_fail(PN_UNIMPLEMENTED, "an op of more than 2^56 steps is not supported");
  pn_raise_status(builder->arena, pn_status_at(status, builder->location, pn_ops[op].name));
}

static pn_node *append_node(pn_builder *builder, const pn_node_spec *spec) {
  pn_arena *arena = builder->arena;
  pn_graph *graph = builder->graph;
  pn_node *node = PN_NEW(arena, pn_node);
  pn_value **results = PN_NEW_ARRAY(arena, pn_value *, spec->result_count);
  for (int i = 0; i < spec->result_count; i++) {
    pn_type type = {spec->types[i].dtype, own_dims(arena, spec->types[i].dims, spec->operands)};
    check_size(builder, spec->op, type.dims);
    results[i] = PN_NEW(arena, pn_value);
    *results[i] = (pn_value){type, node, i, graph->value_count++};
  }
  pn_regions regions = spec->regions;
  *node = (pn_node){
      .op = spec->op,
      .id = graph->nodes.count,
      .operands = pn_values_kept(arena, spec->operands),
      .results = {results, spec->result_count},
      .regions = {PN_COPY_ARRAY(arena, const pn_graph *, regions.at, regions.count), regions.count},
      .location = builder->location,
      .attributes = pn_attributes_copy(arena, spec->op, &spec->attributes)};
  PN_PUSH(arena, &graph->nodes, node);
  return node;
}

pn_values pn_build(pn_builder *builder, const pn_node_spec *spec) {
  pn_values folded = builder->fold ? builder->fold(builder, spec) : (pn_values){0};
  if (folded.at) return folded;
  const pn_node outline = {.op = spec->op, .regions = spec->regions};
  builder->graph->effectful |= pn_is_effectful(&outline);
  if (must_stay(&outline)) return append_node(builder, spec)->results;
  // Unequal nodes with one hash take the keys that follow it.
  for (uint64_t key = hash_spec(spec);; key++) {
    void **slot = pn_map_slot(builder->arena, &builder->nodes, &key, sizeof key);
    if (!*slot) {
      *slot = append_node(builder, spec);
    } else if (!matches(*slot, spec)) {
      continue;
    }
    return ((const pn_node *)*slot)->results;
  }
}

pn_value *pn_build_one(pn_builder *builder, pn_op op, pn_values operands, pn_type type,
                       pn_attributes attributes) {
  pn_node_spec spec = {op, operands, &type, 1, .attributes = attributes};
  return pn_build(builder, &spec).at[0];
}

pn_node_spec pn_spec_of(pn_arena *arena, const pn_node *node, pn_values operands) {
  pn_type *types = PN_NEW_ARRAY(arena, pn_type, node->results.count);
  for (int i = 0; i < node->results.count; i++) types[i] = node->results.at[i]->type;
  return (pn_node_spec){node->op,      operands,        types, node->results.count,
                        node->regions, node->attributes};
}

typedef struct {
  pn_rewrite_rule rule;
  void *context;
  pn_map rewritten; // By the address of the old graph.
} rewriter;

static const pn_graph *rewrite_graph(pn_arena *arena, const pn_graph *graph, rewriter *rewrite);

static pn_values translate(pn_arena *arena, pn_value *const *copies, pn_values old) {
  pn_value **values = PN_NEW_ARRAY(arena, pn_value *, old.count);
  for (int i = 0; i < old.count; i++) values[i] = copies[old.at[i]->id];
  return (pn_values){values, old.count};
}

static void record(pn_value **copies, pn_values old, pn_values values) {
  assert(old.count == values.count);
  for (int i = 0; i < old.count; i++) copies[old.at[i]->id] = values.at[i];
}

static pn_values rewrite_node(pn_builder *builder, pn_node_spec *spec, const pn_node *old,
                              rewriter *rewrite) {
  const pn_graph **regions = PN_NEW_ARRAY(builder->arena, const pn_graph *, old->regions.count);
  for (int i = 0; i < old->regions.count; i++) {
    regions[i] = rewrite_graph(builder->arena, old->regions.at[i], rewrite);
  }
  spec->regions.at = regions;
  pn_values results = rewrite->rule(builder, spec, old, rewrite->context);
  return results.at ? results : pn_build(builder, spec);
}

// Without a rewriter, the nodes are copied as they are.
static pn_values copy_graph(pn_builder *builder, const pn_graph *graph, pn_values arguments,
                            rewriter *rewrite) {
  pn_arena *arena = builder->arena;
  pn_source_location outer = builder->location;
  pn_value **copies = PN_NEW_ARRAY(arena, pn_value *, graph->value_count);
  record(copies, graph->parameters, arguments);
  for (int i = 0; i < graph->nodes.count; i++) {
    const pn_node *old = graph->nodes.at[i];
    pn_node_spec spec = pn_spec_of(arena, old, translate(arena, copies, old->operands));
    builder->location = old->location.file ? old->location : outer;
    record(copies, old->results,
           rewrite ? rewrite_node(builder, &spec, old, rewrite) : pn_build(builder, &spec));
  }
  builder->location = outer;
  return translate(arena, copies, graph->results);
}

pn_values pn_inline(pn_builder *builder, const pn_graph *graph, pn_values arguments) {
  return copy_graph(builder, graph, arguments, NULL);
}

static const pn_graph *rewrite_graph(pn_arena *arena, const pn_graph *graph, rewriter *rewrite) {
  uintptr_t key = (uintptr_t)graph;
  const pn_graph *result = pn_map_get(&rewrite->rewritten, &key, sizeof key);
  if (result) return result;
  pn_builder *builder = pn_builder_create(arena);
  PN_EACH (parameter, graph->parameters) pn_add_parameter(builder, (*parameter)->type);
  pn_values parameters = PN_AS_VALUES(builder->parameters);
  result = pn_builder_finish(builder, copy_graph(builder, graph, parameters, rewrite));
  *pn_map_slot(arena, &rewrite->rewritten, &key, sizeof key) = (void *)result;
  return result;
}

const pn_graph *pn_rewrite(pn_arena *arena, const pn_graph *graph, pn_rewrite_rule rule,
                           void *context) {
  return rewrite_graph(arena, graph, &(rewriter){.rule = rule, .context = context});
}
