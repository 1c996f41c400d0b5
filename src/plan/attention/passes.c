// Shares a group's sinks out among as few passes as pay.
#include <math.h>

#include "base/numbers.h"
#include "plan/attention/group.h"
#include "plan/products/products.h"

static uint64_t inputs_of(const pn_attention_group *group, const pn_pass *pass) {
  uint64_t inputs = group->inputs_of[group->score->id];
  for (int i = 0; i < pass->count; i++) inputs |= group->inputs_of[pass->sinks[i]->weight->id];
  if (!group->has_softmax) return inputs;
  if (!pass->finds_max) return inputs | pn_bit(group->shift - group->inputs);
  for (int i = 0; i < group->input_count; i++) {
    if (pn_is_normaliser(group, &group->inputs[i])) inputs &= ~pn_bit(i);
  }
  return inputs;
}

// The instructions of the scalar graph that a pass needs.
static double instructions_of(const pn_attention_group *group, const pn_pass *pass) {
  const pn_graph *scalars = group->scalars;
  bool *needed = PN_NEW_ARRAY(group->planner->arena, bool, scalars->value_count);
  needed[group->score->id] = true;
  const double exponential = 3, comparisons_are_slower = 1.5;
  double instructions = group->has_softmax ? exponential : 0;
  for (int i = 0; i < pass->count; i++) {
    const pn_sink *sink = pass->sinks[i];
    needed[sink->weight->id] = true;
    if (sink->kind != PN_SINK_FOLD) {
      instructions += sink->kind == PN_SINK_MIX ? 0.5 : 1;
    } else if (!sink->result.value->position) {
      instructions += comparisons_are_slower *
                      pn_region_instructions(group->planner->target, sink->node->regions.at[0]);
    }
  }
  for (int n = scalars->nodes.count - 1; n >= 0; n--) {
    const pn_node *node = scalars->nodes.at[n];
    if (!needed[node->results.at[0]->id] || !node->operands.count) continue;
    PN_EACH (operand, node->operands) needed[(*operand)->id] = true;
    instructions += pn_op_instructions(group->planner->target, node);
  }
  return instructions;
}

static int64_t batch_size(const pn_attention_group *group) {
  return pn_ints_product(
      (pn_ints){group->sizes + PN_FIRST_BATCH_AXIS, group->axis_count - PN_FIRST_BATCH_AXIS});
}

static bool is_column_factor(const pn_attention_group *group, const pn_pass *pass,
                             const pn_sink *mix) {
  for (int i = 0; i < group->input_count; i++) {
    const pn_input *input = &group->inputs[i];
    if (pn_has_bit(pass->inputs, i) && input->dtype == mix->dtype &&
        pn_same_on_axes(input->factors[mix->along], mix->matrix)) {
      return true;
    }
  }
  return false;
}

// Sets the pass's inputs and tiling, and returns its seconds.
static double price(const pn_attention_group *group, pn_pass *pass) {
  int along = pass->sinks[0]->along, sums = 0, empty_row_sums = 0;
  pass->inputs = inputs_of(group, pass);
  pn_pass_problem problem = {batch_size(group),
                             group->sizes[!along],
                             group->sizes[along],
                             .instructions = instructions_of(group, pass),
                             .finds_max = pass->finds_max,
                             .may_split = true,
                             .has_mask = group->mask,
                             .skips = pn_weights_where_masked(group, pass) != PN_IS_ANYTHING};
  for (int i = 1; i < group->input_count; i++) {
    const pn_input *input = &group->inputs[i];
    if (!pn_has_bit(pass->inputs, i) || input == group->mask) continue;
    if (input->side.value) {
      ++*(pn_varies_along(input->side, along) ? &problem.column_sides : &problem.row_sides);
      continue;
    }
    if (problem.product_count == PN_MOST_PRODUCTS) return INFINITY;
    problem.products[problem.product_count++] =
        (struct pn_panel_shape){input->width, pn_dtype_bytes(input->dtype), true};
  }
  for (int i = 0; i < pass->count; i++) {
    const pn_sink *sink = pass->sinks[i];
    sums += sink->kind == PN_SINK_SUM;
    empty_row_sums += pass->finds_max && sink->drops_nan;
    problem.may_split &= !pass->finds_max || !sink->also_along;
    problem.result_words +=
        sink->kind == PN_SINK_MIX ? pn_axis_size(sink->result.flat, PN_WIDTH_AXIS) : 1;
    problem.fold_count += sink->kind == PN_SINK_FOLD;
    if (sink->kind != PN_SINK_MIX) continue;
    if (problem.mix_count == PN_MOST_MIXES) return INFINITY;
    problem.mixes[problem.mix_count++] =
        (struct pn_panel_shape){pn_axis_size(sink->result.flat, PN_WIDTH_AXIS),
                                pn_dtype_bytes(sink->dtype), !is_column_factor(group, pass, sink)};
  }
  if (!problem.product_count || sums + problem.fold_count > PN_MOST_ROW_SUMS) return INFINITY;
  problem.may_split &= sums + empty_row_sums <= PN_MOST_ROW_SUMS;
  return pass->seconds =
             pn_choose_attention_tiling(group->planner->target, &problem, &pass->tiling);
}

// Adds the sink to the pass, if that costs less than `alone`.
static bool join(const pn_attention_group *group, pn_pass *pass, pn_sink *sink, double alone) {
  pn_pass joint = *pass;
  joint.sinks[joint.count++] = sink;
  if (!(price(group, &joint) < pass->seconds + alone)) return false;
  *pass = joint;
  sink->pass = pass;
  return true;
}

static bool can_share(const pn_attention_group *group, const pn_pass *pass, const pn_sink *sink) {
  for (int i = 0; i < pass->count; i++) {
    if (pn_has_bit(sink->after, pass->sinks[i] - group->sinks)) return false;
  }
  return pass->sinks[0]->along == sink->along;
}

static bool place_sink(pn_attention_group *group, pn_sink *sink) {
  pn_pass *forward = group->sinks[0].pass;
  if (forward && pn_rescales(group, sink) && join(group, forward, sink, INFINITY)) {
    if (forward->count == 2 && sink->kind == PN_SINK_SUM && !sink->also_along)
      group->denominator = sink;
    return true;
  }
  sink->scaling = PN_UNSCALED;
  for (int i = 0; forward && sink->kind == PN_SINK_SUM && i < forward->count; i++) {
    if (forward->sinks[i]->kind != PN_SINK_MIX) continue;
    sink->shortcut = pn_find_shortcut(group, sink, forward->sinks[i]);
    if (sink->shortcut) return true;
  }
  pn_pass own = {{sink}, 1, .finds_max = !forward};
  double alone = price(group, &own);
  for (const pn_sink *other = group->sinks; other < sink; other++) {
    pn_pass *pass = other->pass;
    if (pass && !pass->finds_max && can_share(group, pass, sink) &&
        join(group, pass, sink, alone)) {
      return true;
    }
  }
  sink->pass = PN_COPY_ARRAY(group->planner->arena, pn_pass, &own, 1);
  return alone < INFINITY;
}

static double product_seconds(const pn_attention_group *group, pn_dtype dtype, int64_t m, int64_t n,
                              int64_t depth) {
  return pn_product_seconds(group->planner->target, dtype,
                            &(pn_gemm){batch_size(group), m, n, .k = depth});
}

// Each product writes the domain or reads it, and another kernel does the opposite.
static double unfused_seconds(const pn_attention_group *group) {
  const double cycles_per_instruction = 1.5;
  const pn_target *target = group->planner->target;
  const int64_t *sizes = group->sizes;
  double points = (double)batch_size(group) * (double)sizes[0] * (double)sizes[1];
  double seconds = 0, bytes = 0, instructions = 0;
  for (const pn_input *input = group->inputs; input < group->inputs + group->input_count; input++) {
    if (!input->width) continue;
    seconds += product_seconds(group, input->dtype, sizes[0], sizes[1], input->width) +
               pn_empty_kernel_time(target);
    bytes += pn_dtype_bytes(input->dtype);
    instructions += instructions_of(group, group->sinks[0].pass);
  }
  for (const pn_sink *sink = group->sinks; sink < group->sinks + group->sink_count; sink++) {
    if (sink->kind != PN_SINK_MIX) continue;
    seconds += product_seconds(group, sink->dtype, sizes[!sink->along],
                               pn_axis_size(sink->result.flat, PN_WIDTH_AXIS), sizes[sink->along]);
    bytes += pn_dtype_bytes(sink->dtype);
  }
  return seconds +
         pn_streaming_time(target, points * bytes, points * instructions * cycles_per_instruction);
}

// Two passes might not round a product alike, so without a softmax there is only one.
static bool place_together(pn_attention_group *group) {
  pn_pass *pass = PN_NEW(group->planner->arena, pn_pass);
  for (pn_sink *sink = group->sinks; sink < group->sinks + group->sink_count; sink++) {
    if (sink->after || sink->along != group->sinks[0].along) return false;
    pass->sinks[pass->count++] = sink;
    sink->pass = pass;
  }
  return pass->count && price(group, pass) < INFINITY;
}

static bool place_sinks(pn_attention_group *group) {
  if (!group->has_softmax) return place_together(group);
  pn_find_mask(group);
  for (pn_sink *sink = group->sinks; sink < group->sinks + group->sink_count; sink++) {
    if (!place_sink(group, sink)) return false;
  }
  return true;
}

// A factor is copied first if it has to be rounded to TF32, or if it is made of windows.
static double copying_seconds(const pn_attention_group *group, const pn_input *product) {
  double bytes = 0;
  for (int axis = 0; axis < 2; axis++) {
    const pn_value *factor = product->factors[axis].value;
    bool copied = factor->type.dtype == PN_F32 || pn_defined_by(factor, PN_OP_WINDOWS);
    bytes += copied ? (double)pn_byte_size(factor->type) : 0;
  }
  return pn_streaming_time(group->planner->target, 2 * bytes, 0);
}

bool pn_plan_passes(pn_attention_group *group) {
  if (!place_sinks(group)) return false;
  double fused = 0;
  for (const pn_sink *sink = group->sinks; sink < group->sinks + group->sink_count; sink++) {
    if (sink->pass && sink->pass->sinks[0] == sink) fused += sink->pass->seconds;
  }
  for (int i = 0; i < group->input_count; i++) {
    if (group->inputs[i].width) fused += copying_seconds(group, &group->inputs[i]);
  }
  return fused < unfused_seconds(group);
}
