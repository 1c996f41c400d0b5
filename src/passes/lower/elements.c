// Applies a region one element at a time, taking apart the small arrays that it makes.
#include "index/maps.h"
#include "passes/lower/lower.h"

enum { MOST_UNROLLED_OPS = 4096 };

typedef struct {
  pn_builder *builder;
  pn_ints dims; // Of the array that stands for each element.
  pn_index_space space;
  int64_t budget; // Ops left for unrolling.
} application;

// What each value of a graph has become: its elements in row-major order, by id.
typedef pn_values *element_table;

static element_table apply_graph(application *self, const pn_graph *graph,
                                 const pn_values *arguments);

static _Noreturn void refuse(const application *self, const pn_node *node) {
  pn_raise_at(self->builder->arena, node, PN_UNIMPLEMENTED,
              "a combiner or comparator may only compute on scalars and small arrays, and may "
              "not loop");
}

static void spend(application *self, const pn_node *node, int64_t count, int64_t ops) {
  if (count > self->budget / ops) refuse(self, node);
  self->budget -= count * ops;
}

static pn_position position_of(application *self, int64_t element, pn_ints dims) {
  return pn_delinearize(&self->space, pn_index_constant(&self->space, element), dims);
}

static int64_t element_at(application *self, pn_position position, pn_ints dims) {
  return pn_index_evaluate(pn_linearize(&self->space, position, dims), NULL, 0);
}

static bool is_used(pn_operand_use use) {
  PN_EACH (bound, use.bounds) {
    int64_t index = pn_index_evaluate(bound->index, NULL, 0);
    if (index < 0 || index >= bound->size) return false;
  }
  return !use.never;
}

// For a reindexing op, a concatenate or a pad.
static pn_value *moved_element(application *self, const pn_node *node, element_table table,
                               pn_position position) {
  int sources = node->op == PN_OP_PAD ? 1 : node->operands.count;
  for (int i = 0; i < sources; i++) {
    const pn_value *source = node->operands.at[i];
    if (pn_is_empty(source)) continue;
    pn_operand_use use = pn_map_operand(&self->space, node, i, position);
    if (is_used(use))
      return table[source->id].at[element_at(self, use.position, source->type.dims)];
  }
  return table[node->operands.at[1]->id].at[0];
}

static pn_value *element_of(application *self, const pn_node *node, element_table table,
                            int64_t element) {
  pn_builder *builder = self->builder;
  pn_type whole = node->results.at[0]->type, type = {whole.dtype, self->dims};
  if (node->op == PN_OP_CONSTANT) {
    pn_bytes all = node->attributes.constant;
    size_t size = (size_t)pn_dtype_bytes(type.dtype);
    return pn_constant(
        builder, type,
        (pn_bytes){(const char *)all.data + (size_t)element * size % all.size, size});
  }
  if (pn_has_trait(node->op, PN_ELEMENTWISE)) {
    pn_value_list operands = {0};
    PN_EACH (x, node->operands) PN_PUSH(builder->arena, &operands, table[(*x)->id].at[element]);
    pn_node_spec spec = pn_spec_of(builder->arena, node, PN_AS_VALUES(operands));
    return pn_reapply(builder, &spec, spec.operands);
  }
  pn_position position = position_of(self, element, whole.dims);
  if (node->op == PN_OP_IOTA) {
    int64_t count = pn_index_evaluate(position[node->attributes.dimension], NULL, 0);
    return pn_full(builder, type, (double)count);
  }
  if (pn_has_trait(node->op, PN_REINDEXES) || node->op == PN_OP_CONCATENATE ||
      node->op == PN_OP_PAD) {
    return moved_element(self, node, table, position);
  }
  refuse(self, node);
}

static pn_value **elements_to_fill(element_table table, const pn_value *result) {
  return (pn_value **)table[result->id].at;
}

static void reduce_element(application *self, const pn_node *node, element_table table,
                           int64_t element) {
  pn_arena *arena = self->builder->arena;
  const pn_graph *combiner = node->regions.at[0];
  int width = node->results.count;
  pn_ints dims = node->operands.at[0]->type.dims, folded = pn_reduced_dims(arena, node);
  spend(self, node, pn_ints_product(folded), combiner->value_count);
  pn_position kept = position_of(self, element, node->results.at[0]->type.dims);
  pn_values *arguments = PN_NEW_ARRAY(arena, pn_values, 2 * (size_t)width);
  for (int i = 0; i < width; i++) arguments[i] = table[node->operands.at[width + i]->id];
  for (int64_t step = 0; step < pn_ints_product(folded); step++) {
    pn_position position =
        pn_map_reduced(&self->space, node, kept, position_of(self, step, folded));
    int at = (int)element_at(self, position, dims);
    for (int i = 0; i < width; i++) {
      arguments[width + i] = pn_values_part(table[node->operands.at[i]->id], at, 1);
    }
    element_table totals = apply_graph(self, combiner, arguments);
    for (int i = 0; i < width; i++) arguments[i] = totals[combiner->results.at[i]->id];
  }
  for (int i = 0; i < width; i++) {
    elements_to_fill(table, node->results.at[i])[element] = arguments[i].at[0];
  }
}

// Every branch is computed. An index out of range takes the last.
static void apply_case(application *self, const pn_node *node, element_table table) {
  pn_builder *builder = self->builder;
  pn_values *operands = PN_NEW_ARRAY(builder->arena, pn_values, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) operands[i] = table[node->operands.at[i]->id];
  pn_value *index = operands[0].at[0];
  for (int i = node->regions.count - 1; i >= 0; i--) {
    const pn_graph *branch = node->regions.at[i];
    element_table inner = apply_graph(self, branch, operands + 1);
    pn_value *taken = pn_compare(builder, PN_EQ, index, pn_integer(builder, index->type, i));
    for (int r = 0; r < node->results.count; r++) {
      pn_values given = inner[branch->results.at[r]->id];
      pn_value **later = elements_to_fill(table, node->results.at[r]);
      for (int e = 0; e < given.count; e++) {
        later[e] = later[e] ? pn_select(builder, taken, given.at[e], later[e]) : given.at[e];
      }
    }
  }
}

static void apply_node(application *self, const pn_node *node, element_table table) {
  if (!node->results.count || pn_is_effectful(node)) refuse(self, node);
  PN_EACH (result, node->results) {
    int64_t count = pn_element_count((*result)->type);
    if (count > 1) spend(self, node, count, node->operands.count + 1);
    table[(*result)->id] =
        (pn_values){PN_NEW_ARRAY(self->builder->arena, pn_value *, count), (int)count};
  }
  self->builder->location = node->location;
  if (node->op == PN_OP_CASE) {
    apply_case(self, node, table);
    return;
  }
  const pn_value *first = node->results.at[0];
  for (int64_t element = 0; element < table[first->id].count; element++) {
    if (node->op == PN_OP_REDUCE) {
      reduce_element(self, node, table, element);
    } else {
      elements_to_fill(table, first)[element] = element_of(self, node, table, element);
    }
  }
}

static element_table apply_graph(application *self, const pn_graph *graph,
                                 const pn_values *arguments) {
  element_table table = PN_NEW_ARRAY(self->builder->arena, pn_values, graph->value_count);
  PN_EACH (parameter, graph->parameters) table[(*parameter)->id] = *arguments++;
  PN_EACH (node, graph->nodes) apply_node(self, *node, table);
  return table;
}

pn_values pn_apply_region(pn_builder *builder, const pn_graph *region, pn_values arguments) {
  pn_arena *arena = builder->arena;
  application self = {builder, arguments.at[0]->type.dims, {.arena = arena}, MOST_UNROLLED_OPS};
  pn_values *scalars = PN_NEW_ARRAY(arena, pn_values, arguments.count);
  for (int i = 0; i < arguments.count; i++) scalars[i] = pn_values_part(arguments, i, 1);
  pn_source_location caller = builder->location;
  element_table table = apply_graph(&self, region, scalars);
  builder->location = caller;
  pn_value_list results = {0};
  PN_EACH (result, region->results) PN_PUSH(arena, &results, table[(*result)->id].at[0]);
  return PN_AS_VALUES(results);
}
