// States the arrays on a group's domain as scalars, computed from products and sides.
#include "plan/attention/finder.h"
#include "plan/matmul.h"

enum { WIDEST = 256, MOST_TERMS = 256 };

pn_position pn_width_position(pn_finder *f, const pn_value *value, pn_ints dimensions) {
  pn_ints dims = pn_ints_picked(f->space->arena, value->type.dims, dimensions);
  int64_t width = pn_ints_product(dims);
  if (width > WIDEST) return NULL;
  return pn_delinearize(f->space, pn_index_variable(f->space, PN_WIDTH_AXIS, width), dims);
}

static void place(const pn_index **position, pn_ints dimensions, pn_position coordinates) {
  for (int i = 0; i < dimensions.count; i++) position[dimensions.at[i]] = coordinates[i];
}

pn_on_axes pn_matrix_at(pn_finder *f, const pn_value *value, pn_position position) {
  pn_on_axes matrix = pn_array_at(f->space, value, position);
  return matrix.value ? pn_origin_of(f->space, matrix, PN_WIDENING_CONVERSION) : matrix;
}

bool pn_may_multiply(const pn_finder *f, const pn_node *dot, pn_dtype dtype) {
  return pn_fits_f32(dtype) && pn_fits_f32(dot->results.at[0]->type.dtype) &&
         pn_uses_matrix_units(f->group->planner->target, dtype, dot->attributes.dot.precision);
}

// Around a softmax, narrow floats are carried in f32.
static pn_dtype carried_as(const pn_finder *f, pn_dtype dtype) {
  return f->group->has_softmax && pn_is_half(dtype) ? PN_F32 : dtype;
}

static pn_value *add_input(pn_finder *f, pn_input input, pn_dtype dtype) {
  pn_attention_group *group = f->group;
  if (group->input_count == PN_MOST_INPUTS) return NULL;
  input.parameter = pn_add_parameter(f->scalars, (pn_type){.dtype = dtype});
  input.after = pn_sinks_before(f, input.side.value) | pn_sinks_before(f, input.factors[0].value) |
                pn_sinks_before(f, input.factors[1].value);
  group->inputs[group->input_count++] = input;
  return input.parameter;
}

static pn_value *product_scalar(pn_finder *f, pn_on_axes result) {
  const pn_node *dot = result.value->node;
  pn_position at = pn_position_in(f->space, result);
  pn_input input = {0};
  if (f->facts[result.value->id].claimed) return NULL;
  for (int side = 0; side < 2; side++) {
    pn_factor s = pn_side_of_dot(f->space->arena, dot, side);
    pn_position width = pn_width_position(f, s.value, s.contracting);
    if (!width) return NULL;
    const pn_index *position[PN_MAX_RANK];
    place(position, s.batch, at);
    place(position, s.free, at + pn_first_free(dot, side));
    place(position, s.contracting, width);
    pn_on_axes factor = pn_array_at(f->space, s.value, position);
    if (!factor.value || pn_varies_along(factor, 0) == pn_varies_along(factor, 1)) return NULL;
    input.factors[pn_varies_along(factor, 1)] = pn_matrix_at(f, s.value, position);
    input.width = pn_axis_size(factor.flat, PN_WIDTH_AXIS);
  }
  if (!input.factors[0].value || !input.factors[1].value) return NULL;
  input.dtype = input.factors[0].value->type.dtype;
  if (input.dtype != input.factors[1].value->type.dtype) input.dtype = PN_F32;
  pn_value *sum =
      input.width > 1 && pn_may_multiply(f, dot, input.dtype) ? add_input(f, input, PN_F32) : NULL;
  return sum ? pn_convert(f->scalars, sum, carried_as(f, result.value->type.dtype)) : NULL;
}

static const pn_sink *statistic_behind(const pn_finder *f, pn_on_axes side) {
  side = pn_origin_of(f->space, side, PN_ANY_CONVERSION);
  for (int i = 0; i < f->group->sink_count && f->group->has_softmax; i++) {
    const pn_sink *sink = &f->group->sinks[i];
    if (sink->kind != PN_SINK_MIX && pn_same_on_axes(sink->result, side)) return sink;
  }
  return NULL;
}

pn_value *pn_side_scalar(pn_finder *f, pn_on_axes side, bool reciprocal) {
  pn_attention_group *group = f->group;
  pn_type type = {.dtype = carried_as(f, side.value->type.dtype)};
  side = pn_origin_of(f->space, side, PN_WIDENING_CONVERSION);
  pn_dtype dtype = side.value->type.dtype;
  const void *element = pn_splat_element(side.value);
  if (element && pn_fits_f32(dtype)) {
    double number = pn_float_at(dtype, element);
    return pn_full(f->scalars, type, reciprocal ? 1 / number : number);
  }
  if (element)
    return pn_constant(f->scalars, type, (pn_bytes){element, (size_t)pn_dtype_bytes(dtype)});
  pn_input input = {.reciprocal = reciprocal, .statistic = statistic_behind(f, side)};
  input.side = input.statistic ? input.statistic->result : side;
  pn_value *parameter = NULL;
  for (const pn_input *old = group->inputs; old < group->inputs + group->input_count; old++) {
    if (pn_same_on_axes(old->side, input.side) && old->reciprocal == reciprocal) {
      parameter = old->parameter;
    }
  }
  if (!parameter) parameter = add_input(f, input, input.statistic || reciprocal ? PN_F32 : dtype);
  return parameter ? pn_convert(f->scalars, parameter, type.dtype) : NULL;
}

// The input that stands for exp(score - max), if that is what `spec` computes.
static pn_value *softmax_exponential(pn_finder *f, const pn_node_spec *spec) {
  pn_attention_group *group = f->group;
  const pn_value *exponent = spec->op == PN_OP_EXP ? spec->operands.at[0] : NULL;
  const pn_node *difference = exponent ? pn_defined_by(exponent, PN_OP_SUBTRACT) : NULL;
  if (!f->score || !difference) return NULL;
  const pn_value *score = difference->operands.at[0], *shift = difference->operands.at[1];
  if (score != f->score || shift->node) return NULL;
  const pn_input *input = &group->inputs[shift->position];
  if (input->statistic != group->sinks || input->reciprocal) return NULL;
  group->shift = input;
  return group->inputs[0].parameter;
}

// A large bias that is meant to swallow a score must do so, even in f32. So the score's sums and
// conversions round as they were written. So do the operands of a comparison, or no score would
// equal its row's maximum.
static pn_value *elementwise_scalar(pn_finder *f, pn_on_axes array) {
  const pn_node *node = array.value->node;
  pn_dtype dtype = array.value->type.dtype;
  if (node->op == PN_OP_BITCAST || pn_is_complex(dtype) || dtype == PN_F64) return NULL;
  pn_node_spec spec = {node->op, .types = &(pn_type){.dtype = carried_as(f, dtype)},
                       .result_count = 1, .attributes = node->attributes};
  pn_value *operands[3] = {0};
  for (int i = 0; i < node->operands.count; i++) {
    pn_on_axes operand = {node->operands.at[i], array.flat};
    bool inverts = f->group->has_softmax && node->op == PN_OP_DIVIDE && i && pn_fits_f32(dtype) &&
                   !f->facts[operand.value->id].from_product;
    if (inverts) spec.op = PN_OP_MULTIPLY;
    operands[i] = inverts ? pn_side_scalar(f, operand, true) : pn_scalar_of(f, operand);
    if (!operands[i]) return NULL;
    if (node->op == PN_OP_COMPARE)
      operands[i] = pn_convert(f->scalars, operands[i], operand.value->type.dtype);
  }
  spec.operands = (pn_values){operands, node->operands.count};
  pn_value *x = softmax_exponential(f, &spec);
  if (f->score && spec.op == PN_OP_ADD && pn_sinks_before(f, array.value)) {
    x = pn_factor_sum(f->scalars, spec.operands.at[0], spec.operands.at[1]);
  }
  if (x) return x;
  x = spec.op == PN_OP_CONVERT ? pn_convert(f->scalars, operands[0], carried_as(f, dtype))
                               : pn_build(f->scalars, &spec).at[0];
  bool rounds = spec.op == PN_OP_ADD || spec.op == PN_OP_SUBTRACT || spec.op == PN_OP_CONVERT;
  if (!rounds || !pn_is_live(f, array.value) || pn_sinks_before(f, array.value)) return x;
  return pn_convert(f->scalars, pn_convert(f->scalars, x, dtype), carried_as(f, dtype));
}

static pn_value *derive_scalar(pn_finder *f, pn_on_axes array) {
  const pn_node *node = array.value->node;
  bool live = pn_is_live(f, array.value);
  if (live && f->facts[array.value->id].flat != array.flat) return NULL;
  pn_value *x = NULL;
  // Computing a shared value again would give it a second rounding, which only attention may.
  const pn_finding *known = &f->facts[array.value->id];
  bool joins = live || f->group->has_softmax || (known->uses == 1 && known->last_user);
  if (joins && known->from_product && f->term_count++ < MOST_TERMS) {
    if (node->op == PN_OP_DOT) {
      x = product_scalar(f, array);
    } else if (pn_keeps_elements(node)) {
      pn_on_axes operand = pn_operand_on_axes(f->space, array);
      x = operand.value ? pn_scalar_of(f, operand) : NULL;
    } else {
      x = elementwise_scalar(f, array);
    }
  }
  return x || live ? x : pn_side_scalar(f, array, false);
}

pn_value *pn_scalar_of(pn_finder *f, pn_on_axes array) {
  int key[] = {array.value->id, array.flat->id};
  pn_value *x = pn_map_get(&f->terms, key, sizeof key);
  if (!x) x = derive_scalar(f, array);
  *pn_map_slot(f->space->arena, &f->terms, key, sizeof key) = x;
  return x;
}
