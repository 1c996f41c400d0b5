#include "plan/attention/axes.h"

#include "base/numbers.h"

bool pn_is_on_axes(const pn_index *flat) {
  if (flat->kind == PN_INDEX_VARIABLE) return true;
  if (flat->kind != PN_INDEX_SUM || flat->constant) return false;
  PN_EACH (term, flat->terms) {
    if (term->atom->kind != PN_INDEX_VARIABLE || term->scale < 0) return false;
  }
  return true;
}

static pn_term term_of(const pn_index *flat, int64_t axis) {
  if (flat->kind == PN_INDEX_VARIABLE && flat->constant == axis) return (pn_term){flat, 1};
  PN_EACH (term, flat->terms) {
    if (term->atom->constant == axis) return *term;
  }
  return (pn_term){0};
}

int64_t pn_axis_size(const pn_index *flat, int64_t axis) {
  pn_term term = term_of(flat, axis);
  return term.atom ? term.atom->max + 1 : 1;
}

int64_t pn_axis_stride(const pn_index *flat, int64_t axis) { return term_of(flat, axis).scale; }

pn_ints pn_axes_in(pn_arena *arena, const pn_index *flat) {
  int64_t *axes = PN_NEW_ARRAY(arena, int64_t, PN_MOST_AXES);
  int count = 0;
  for (int axis = 0; axis < PN_MOST_AXES; axis++) {
    if (!pn_has_bit(flat->variables, axis)) continue;
    int at = count++;
    for (; at && pn_axis_stride(flat, axes[at - 1]) < pn_axis_stride(flat, axis); at--) {
      axes[at] = axes[at - 1];
    }
    axes[at] = axis;
  }
  return (pn_ints){axes, count};
}

pn_position pn_position_in(pn_index_space *space, pn_on_axes array) {
  return pn_delinearize(space, array.flat, array.value->type.dims);
}

pn_on_axes pn_array_at(pn_index_space *space, const pn_value *value, pn_position position) {
  const pn_index *flat = pn_linearize(space, position, value->type.dims);
  return pn_is_on_axes(flat) ? (pn_on_axes){value, flat} : (pn_on_axes){0};
}

pn_on_axes pn_operand_on_axes(pn_index_space *space, pn_on_axes array) {
  const pn_node *node = array.value->node;
  const pn_value *operand = node->operands.at[0];
  if (node->op != PN_OP_TRANSPOSE && node->op != PN_OP_BROADCAST) {
    return (pn_on_axes){operand, array.flat};
  }
  pn_operand_use use = pn_map_operand(space, node, 0, pn_position_in(space, array));
  return pn_array_at(space, operand, use.position);
}

pn_on_axes pn_result_on_axes(pn_index_space *space, const pn_node *node, pn_on_axes operand) {
  if (node->op != PN_OP_TRANSPOSE) return (pn_on_axes){node->results.at[0], operand.flat};
  pn_position position = pn_position_in(space, operand);
  const pn_index *moved[PN_MAX_RANK];
  pn_ints order = node->attributes.dimensions;
  for (int d = 0; d < order.count; d++) moved[d] = position[order.at[d]];
  return pn_array_at(space, node->results.at[0], moved);
}

pn_on_axes pn_origin_of(pn_index_space *space, pn_on_axes array, pn_conversions passed) {
  for (const pn_node *node; (node = array.value->node);) {
    pn_dtype from = node->operands.count ? node->operands.at[0]->type.dtype : PN_TOKEN;
    pn_dtype to = array.value->type.dtype;
    bool converts = node->op == PN_OP_CONVERT &&
                    (passed == PN_ANY_CONVERSION ? pn_fits_f32(from) && pn_fits_f32(to)
                                                 : pn_is_half(from) && to == PN_F32);
    if (!converts && !pn_keeps_elements(node) && node->op != PN_OP_BROADCAST) break;
    pn_on_axes operand = pn_operand_on_axes(space, array);
    if (!operand.value) break;
    array = operand;
  }
  return array;
}

pn_value *pn_spread_to_axes(pn_builder *builder, pn_value *x, const pn_index *flat, pn_ints axes,
                            pn_ints dims) {
  pn_ints own = pn_axes_in(builder->arena, flat);
  int64_t sizes[PN_MOST_AXES], places[PN_MOST_AXES];
  for (int i = 0; i < own.count; i++) {
    sizes[i] = pn_axis_size(flat, own.at[i]);
    places[i] = pn_ints_find(axes, own.at[i]);
  }
  x = pn_reshape(builder, x, (pn_ints){sizes, own.count});
  return pn_broadcast(builder, x, dims, (pn_ints){places, own.count});
}

pn_ints pn_axis_sizes(pn_arena *arena, const pn_index *flat, pn_ints axes) {
  int64_t *sizes = PN_NEW_ARRAY(arena, int64_t, axes.count);
  for (int i = 0; i < axes.count; i++) sizes[i] = pn_axis_size(flat, axes.at[i]);
  return (pn_ints){sizes, axes.count};
}

pn_value *pn_spread_over(pn_builder *builder, pn_value *x, const pn_index *from, const pn_index *to,
                         pn_dtype dtype) {
  pn_ints axes = pn_axes_in(builder->arena, to);
  x = pn_spread_to_axes(builder, x, from, axes, pn_axis_sizes(builder->arena, to, axes));
  return pn_convert(builder, x, dtype);
}
