// Splitting slices, pads, concatenations and sliding windows along the dimension that they move.
//
// A device's part of the result reads one span of the operand. It gets the ends of that span from
// its two neighbours; or, where they lack it, the parts that it overlaps from whoever has them; or
// cuts it out of the whole operand, if those would be most of it.
#include <math.h>

#include "ir/collectives.h"
#include "ir/shapes.h"
#include "partition/frame.h"
#include "partition/masks.h"

// Part i reads `length` elements from `first + i * step` on.
typedef struct {
  int64_t first, step, length, parts;
  int64_t own;           // The size of a part of the operand.
  int64_t before, after; // How far any span reaches past its device's own part.
  int64_t overlapped;    // The most parts that any span overlaps.
} span;

static const pn_window *window_of(const pn_node *node) {
  return node->op == PN_OP_CONVOLUTION ? &node->attributes.convolution->window
                                       : &node->attributes.window;
}

static int place_in_window(const pn_node *node, int d) {
  if (node->op != PN_OP_CONVOLUTION) return d;
  return pn_ints_find(node->attributes.convolution->input_dims, d) - 2;
}

static span span_of(const pn_frame *frame, const pn_node *node, int operand, int d,
                    pn_split split) {
  int64_t first = 0, stride = 1, extent = 1, result_dim = d;
  if (node->op == PN_OP_SLICE) {
    first = node->attributes.slice.starts.at[d];
    stride = node->attributes.slice.strides.at[d];
  } else if (node->op == PN_OP_PAD) {
    first = -node->attributes.pad.low.at[d];
  } else if (node->op == PN_OP_CONCATENATE) {
    for (int i = 0; i < operand; i++) first -= pn_dim(node->operands.at[i], d);
  } else {
    const pn_window *window = window_of(node);
    int i = place_in_window(node, d);
    first = -window->low.at[i];
    stride = window->strides.at[i];
    extent = pn_dilated_size(window->sizes.at[i], window->dilations.at[i]);
    if (node->op == PN_OP_CONVOLUTION)
      result_dim = node->attributes.convolution->output_dims.at[i + 2];
  }
  int64_t parts = pn_part_count(frame->numbering, split);
  int64_t results = pn_ceil_div(pn_dim(node->results.at[0], result_dim), parts);
  span s = {first, results * stride, (results - 1) * stride + extent, parts,
            .own = pn_ceil_div(pn_dim(node->operands.at[operand], d), parts)};
  int64_t drift = (s.step - s.own) * (parts - 1);
  s.before = pn_max(0, -first - pn_min(drift, 0));
  s.after = pn_max(0, first + pn_max(drift, 0) + s.length - s.own);
  int64_t common = pn_gcd(s.step, s.own);
  s.overlapped = pn_ceil_div(s.own - common + pn_floor_mod(first, common) + s.length, s.own);
  return s;
}

static bool is_near(span s) { return s.before <= s.own && s.after <= s.own; }

double pn_span_price(const pn_frame *frame, const pn_node *node, int operand, int dimension,
                     pn_split split) {
  span s = span_of(frame, node, operand, dimension, split);
  if (is_near(s)) return (double)(s.before + s.after) / (double)s.own;
  // One gathering would serve all the operand's users.
  bool pays = s.overlapped * frame->uses[node->operands.at[operand]->id] < s.parts - 1;
  return pays ? (double)s.overlapped : INFINITY;
}

// Elements of the part before (`distance` is -1) or after (1).
static pn_value *borrow(const pn_local_op *op, pn_value *x, int d, pn_split split, int distance,
                        int64_t start, int64_t count) {
  pn_device_groups groups = pn_groups_of(op->frame->numbering, split);
  int parts = (int)pn_group_size(&groups);
  pn_ints sources = pn_ints_range(op->builder->arena, distance, parts + distance);
  if (distance > 0) sources = pn_ints_replaced(op->builder->arena, sources, parts - 1, -1);
  return pn_permute(op->builder, pn_slice_along(op->builder, x, d, start, count), sources, &groups);
}

static pn_value *take_near(const pn_local_op *op, pn_value *x, int d, pn_split split, span s) {
  pn_builder *builder = op->builder;
  pn_value *pieces[3];
  int count = 0;
  if (s.before) pieces[count++] = borrow(op, x, d, split, -1, s.own - s.before, s.before);
  pieces[count++] = x;
  if (s.after) pieces[count++] = borrow(op, x, d, split, 1, 0, s.after);
  x = pn_concatenate(builder, (pn_values){pieces, count}, d);
  int64_t skipped = s.first + s.before;
  if (s.step == s.own) return pn_slice_along(builder, x, d, skipped, s.length);
  pn_value *start = pn_part_start(builder, op->frame->numbering, split, s.step - s.own, skipped);
  return pn_cut_at(builder, x, d, start, s.length);
}

static pn_value *take_far(const pn_local_op *op, pn_value *x, int d, pn_split split, span s) {
  pn_builder *builder = op->builder;
  pn_device_groups groups = pn_groups_of(op->frame->numbering, split);
  pn_value **pieces = PN_NEW_ARRAY(builder->arena, pn_value *, s.overlapped);
  int64_t *sources = PN_NEW_ARRAY(builder->arena, int64_t, s.parts);
  for (int piece = 0; piece < s.overlapped; piece++) {
    for (int64_t i = 0; i < s.parts; i++) {
      int64_t first = s.first + i * s.step, source = pn_floor_div(first, s.own) + piece;
      sources[i] =
          source >= 0 && source < s.parts && source * s.own < first + s.length ? source : -1;
    }
    pieces[piece] = pn_permute(builder, x, (pn_ints){sources, (int)s.parts}, &groups);
  }
  pn_value *start =
      pn_part_start(builder, op->frame->numbering, split, s.step, pn_floor_mod(s.first, s.own));
  start = pn_with_number(builder, PN_OP_REMAINDER, start, (double)s.own);
  return pn_cut_at(builder, pn_concatenate(builder, (pn_values){pieces, (int)s.overlapped}, d), d,
                   start, s.length);
}

// Positions outside the operand read `fill`, or anything if that is NULL.
static pn_value *take_span(const pn_local_op *op, int operand, int d, pn_split split,
                           pn_value *fill) {
  pn_builder *builder = op->builder;
  const pn_numbering *numbering = op->frame->numbering;
  span s = span_of(op->frame, op->node, operand, d, split);
  pn_value *x = op->operands[operand];
  int64_t size = pn_dim(op->node->operands.at[operand], d);
  int64_t under = pn_max(0, -s.first);
  int64_t over = pn_max(0, s.first + s.step * (s.parts - 1) + s.length - size);
  if (!op->spreads[operand].dims[d].count) {
    pn_value *start = pn_part_start(builder, numbering, split, s.step, s.first + under);
    return pn_cut_at(builder, pn_pad_along(builder, x, d, under, over, fill), d, start, s.length);
  }
  x = (is_near(s) ? take_near : take_far)(op, x, d, split, s);
  if (!fill || (!under && !over)) return x;
  return pn_keep_within(builder, x, d, pn_part_start(builder, numbering, split, s.step, s.first),
                        size, fill);
}

static pn_value *fill_of(const pn_local_op *op, int operand) {
  switch (op->node->op) {
  case PN_OP_PAD: return op->operands[1];
  case PN_OP_REDUCE_WINDOW: return op->operands[op->node->results.count + operand];
  case PN_OP_CONVOLUTION:
    return pn_identity_of(op->builder, PN_OP_ADD, op->operands[0]->type.dtype);
  default: return NULL;
  }
}

// The span starts at the right element and has its padding.
static void drop_edges(pn_local_op *op, int d) {
  pn_arena *arena = op->builder->arena;
  pn_attributes *attributes = &op->spec.attributes;
  if (op->node->op == PN_OP_SLICE) {
    attributes->slice.starts = pn_ints_replaced(arena, attributes->slice.starts, d, 0);
  } else if (op->node->op == PN_OP_PAD) {
    attributes->pad.low = pn_ints_replaced(arena, attributes->pad.low, d, 0);
  } else if (op->node->op != PN_OP_CONCATENATE) {
    pn_window *window = &attributes->window;
    if (op->node->op == PN_OP_CONVOLUTION) {
      pn_convolution *copy = PN_COPY_ARRAY(arena, pn_convolution, attributes->convolution, 1);
      attributes->convolution = copy;
      window = &copy->window;
    }
    window->low = pn_ints_replaced(arena, window->low, place_in_window(op->node, d), 0);
    window->high = pn_ints_replaced(arena, window->high, place_in_window(op->node, d), 0);
  }
}

void pn_take_spans(pn_local_op *op) {
  for (int operand = 0; operand < op->node->operands.count; operand++) {
    for (int d = 0; d < pn_rank(op->operands[operand]); d++) {
      pn_split split = pn_split_at(op->division, operand, d, PN_SHIFTED);
      if (!split.count) continue;
      op->operands[operand] = take_span(op, operand, d, split, fill_of(op, operand));
      if (!operand) drop_edges(op, d);
    }
  }
}

pn_value *pn_join_spans(pn_local_op *op) {
  int d = (int)op->node->attributes.dimension;
  pn_split split = pn_split_of_kind(op->division, PN_SHIFTED);
  pn_value *joined = op->operands[0];
  for (int i = 1; i < op->node->operands.count; i++) {
    span s = span_of(op->frame, op->node, i, d, split);
    pn_value *first = pn_part_start(op->builder, op->frame->numbering, split, s.step, s.first);
    joined = pn_keep_within(op->builder, op->operands[i], d, first,
                            pn_dim(op->node->operands.at[i], d), joined);
  }
  return joined;
}
