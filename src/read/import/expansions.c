// Handlers for ops that the IR spells with several others.
#include "base/numbers.h"
#include "read/import/import.h"

// Broadcasts a scalar, and leaves anything else.
static pn_value *as_array(const pn_import *import, pn_value *x, pn_ints dims) {
  return pn_rank(x) ? x : pn_broadcast_scalar(import->builder, x, dims);
}

static pn_values import_select(pn_import *import) {
  pn_value *condition =
      as_array(import, pn_get_operand(import, 0), pn_get_operand(import, 1)->type.dims);
  pn_import select = *import;
  select.operands = PN_VALUES(condition, pn_get_operand(import, 1), pn_get_operand(import, 2));
  return pn_import_plain(&select);
}

static pn_values import_clamp(pn_import *import) {
  pn_value *x = pn_get_operand(import, 1);
  pn_value *low = as_array(import, pn_get_operand(import, 0), x->type.dims);
  pn_value *high = as_array(import, pn_get_operand(import, 2), x->type.dims);
  pn_value *raised = pn_binary(import->builder, PN_OP_MAXIMUM, x, low);
  return pn_only_result(import, pn_binary(import->builder, PN_OP_MINIMUM, raised, high));
}

static pn_values import_square(pn_import *import) {
  pn_value *x = pn_get_operand(import, 0);
  return pn_only_result(import, pn_binary(import->builder, PN_OP_MULTIPLY, x, x));
}

static pn_values import_get_dimension_size(pn_import *import) {
  pn_value *x = pn_get_operand(import, 0);
  int64_t dimension = pn_get_int(import, "dimension");
  pn_expect(import, dimension >= 0 && dimension < pn_rank(x) && pn_dim(x, dimension) <= INT32_MAX,
            "the dimension is out of range");
  pn_type type = {.dtype = PN_S32};
  return pn_only_result(import, pn_full_bits(import->builder, type, pn_dim(x, dimension)));
}

static pn_value *map_node(const pn_import *import, const pn_node *node, pn_value **arrays,
                          pn_ints dims) {
  bool is_scalar = node->results.count == 1 && !pn_rank(node->results.at[0]);
  if (!is_scalar || (node->op != PN_OP_CONSTANT && !pn_has_trait(node->op, PN_ELEMENTWISE))) {
    pn_reject(import, PN_UNIMPLEMENTED, "%s is not supported in its body", pn_ops[node->op].name);
  }
  pn_value_list operands = {0};
  PN_EACH (operand, node->operands) PN_PUSH(import->arena, &operands, arrays[(*operand)->id]);
  return pn_build_one(import->builder, node->op, PN_AS_VALUES(operands),
                      (pn_type){node->results.at[0]->type.dtype, dims}, node->attributes);
}

pn_value *pn_map_region(const pn_import *import, const pn_graph *body, pn_values inputs,
                        pn_ints dims) {
  pn_expect(import, body->parameters.count == inputs.count && body->results.count == 1,
            "its body must take one value of each operand and return one");
  pn_value **arrays = PN_NEW_ARRAY(import->arena, pn_value *, body->value_count);
  for (int i = 0; i < inputs.count; i++) {
    pn_type scalar = {.dtype = inputs.at[i]->type.dtype};
    pn_expect(import, pn_types_equal(body->parameters.at[i]->type, scalar),
              "its body must work on scalars of the operands' types");
    arrays[body->parameters.at[i]->id] = as_array(import, inputs.at[i], dims);
  }
  PN_EACH (node, body->nodes) {
    pn_value *array = map_node(import, *node, arrays, dims);
    arrays[(*node)->results.at[0]->id] = array;
  }
  return arrays[body->results.at[0]->id];
}

static pn_values import_map(pn_import *import) {
  pn_expect(import, import->op->regions.count == 1, "it needs one region");
  pn_ints dims = pn_declared_type(import).dims;
  pn_values captured;
  const pn_graph *body = pn_import_regions(import, import->op->regions.at, 1, &captured).at[0];
  pn_values inputs = pn_values_joined(import->arena, import->operands, captured);
  return pn_only_result(import, pn_map_region(import, body, inputs, dims));
}

// Batch normalisation, in the specification's terms. Statistics have an element for each feature.
typedef struct {
  const pn_import *import;
  pn_builder *builder;
  pn_value *x;
  int64_t feature;
} batch_norm;

static batch_norm begin_batch_norm(const pn_import *import) {
  batch_norm norm = {import, import->builder, pn_get_operand(import, 0),
                     pn_get_int(import, "feature_index")};
  pn_expect(import, norm.feature >= 0 && norm.feature < pn_rank(norm.x),
            "feature_index is out of range");
  pn_expect(import, pn_is_float(norm.x->type.dtype), "the operand must hold floats");
  return norm;
}

static pn_value *with_features(const batch_norm *norm, pn_op op, pn_value *x, pn_value *features) {
  pn_expect(norm->import,
            pn_ints_equal(features->type.dims, PN_INTS(pn_dim(norm->x, norm->feature))),
            "an operand lacks one element for each feature");
  return pn_binary(
      norm->builder, op, x,
      pn_broadcast(norm->builder, features, norm->x->type.dims, PN_INTS(norm->feature)));
}

static pn_ints other_dimensions(const batch_norm *norm) {
  return pn_ints_of_mask(norm->builder->arena, ~pn_bit(norm->feature), pn_rank(norm->x));
}

static pn_value *sum_of(const batch_norm *norm, pn_value *x) {
  pn_expect(norm->import, pn_types_equal(x->type, norm->x->type), "the operands' types differ");
  return pn_reduce_with(norm->builder, PN_OP_ADD, x, other_dimensions(norm));
}

static pn_value *mean_from(const batch_norm *norm, pn_value *sum) {
  pn_ints sizes = pn_ints_picked(norm->builder->arena, norm->x->type.dims, other_dimensions(norm));
  return pn_with_number(norm->builder, PN_OP_DIVIDE, sum, (double)pn_ints_product(sizes));
}

static pn_value *deviation_from(const batch_norm *norm, pn_value *variance) {
  pn_expect(norm->import, variance->type.dtype == norm->x->type.dtype,
            "the operands' types differ");
  double epsilon = pn_get(norm->import, "epsilon", PN_LITERAL_FLOAT)->real;
  pn_value *padded = pn_with_number(norm->builder, PN_OP_ADD, variance, epsilon);
  return pn_unary(norm->builder, PN_OP_SQRT, padded);
}

static pn_value *normalize(const batch_norm *norm, pn_value *mean, pn_value *deviation) {
  return with_features(norm, PN_OP_DIVIDE, with_features(norm, PN_OP_SUBTRACT, norm->x, mean),
                       deviation);
}

static pn_value *normalize_and_scale(const batch_norm *norm, pn_value *mean, pn_value *variance) {
  pn_value *unit = normalize(norm, mean, deviation_from(norm, variance));
  pn_value *scaled = with_features(norm, PN_OP_MULTIPLY, unit, pn_get_operand(norm->import, 1));
  return with_features(norm, PN_OP_ADD, scaled, pn_get_operand(norm->import, 2));
}

static pn_values import_batch_norm_inference(pn_import *import) {
  batch_norm norm = begin_batch_norm(import);
  return pn_only_result(
      import, normalize_and_scale(&norm, pn_get_operand(import, 3), pn_get_operand(import, 4)));
}

static pn_values import_batch_norm_training(pn_import *import) {
  batch_norm norm = begin_batch_norm(import);
  pn_value *mean = mean_from(&norm, sum_of(&norm, norm.x));
  pn_value *centered = with_features(&norm, PN_OP_SUBTRACT, norm.x, mean);
  pn_value *squares = pn_binary(norm.builder, PN_OP_MULTIPLY, centered, centered);
  pn_value *variance = mean_from(&norm, sum_of(&norm, squares));
  pn_value *output = normalize_and_scale(&norm, mean, variance);
  return pn_values_joined(import->arena, PN_VALUES(output), PN_VALUES(mean, variance));
}

// With u the normalised input and g the output's gradient, the input's gradient is
// (g - mean(g) - u * mean(g * u)) * scale / deviation.
static pn_values import_batch_norm_grad(pn_import *import) {
  batch_norm norm = begin_batch_norm(import);
  pn_builder *builder = norm.builder;
  pn_value *gradient = pn_get_operand(import, 4);
  pn_value *deviation = deviation_from(&norm, pn_get_operand(import, 3));
  pn_value *unit = normalize(&norm, pn_get_operand(import, 2), deviation);
  pn_value *offset_gradient = sum_of(&norm, gradient);
  pn_value *scale_gradient = sum_of(&norm, pn_binary(builder, PN_OP_MULTIPLY, gradient, unit));
  pn_value *centered =
      with_features(&norm, PN_OP_SUBTRACT, gradient, mean_from(&norm, offset_gradient));
  pn_value *along = with_features(&norm, PN_OP_MULTIPLY, unit, mean_from(&norm, scale_gradient));
  pn_value *across = pn_binary(builder, PN_OP_SUBTRACT, centered, along);
  pn_value *gain = pn_binary(builder, PN_OP_DIVIDE, pn_get_operand(import, 1), deviation);
  pn_value *input_gradient = with_features(&norm, PN_OP_MULTIPLY, across, gain);
  return pn_values_joined(import->arena, PN_VALUES(input_gradient),
                          PN_VALUES(scale_gradient, offset_gradient));
}

const pn_handler pn_expanding_handlers[] = {
    PN_HANDLER("select", import_select, 3, SELECT),
    PN_HANDLER("clamp", import_clamp, 3, COUNT),
    PN_HANDLER("chlo.square", import_square, 1, COUNT),
    PN_HANDLER("get_dimension_size", import_get_dimension_size, 1, COUNT),
    PN_HANDLER("map", import_map, PN_VARIADIC, COUNT),
    PN_HANDLER("batch_norm_inference", import_batch_norm_inference, 5, COUNT),
    PN_HANDLER("batch_norm_training", import_batch_norm_training, 3, COUNT),
    PN_HANDLER("batch_norm_grad", import_batch_norm_grad, 5, COUNT),
    PN_HANDLER("rng", pn_import_rng, 3, COUNT),
    {0},
};
