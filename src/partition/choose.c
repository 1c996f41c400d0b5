// Choosing how to split an op whose arrays' homes disagree.
//
// The arrays take turns to give their splits to the factors. Each order of turns is a candidate,
// priced by the bytes that bringing the operands in and the results home would move.
#include <math.h>

#include "partition/frame.h"
#include "partition/reshard.h"

enum { MOST_LEADERS = 4 };

typedef enum {
  ALL_OFFERS,
  RESULTS_DECIDE, // Operands split only the factors that the results lack.
  RELOCATING,     // Digits that no factor took move to one that is parallel.
  MANNER_COUNT
} manner;

typedef enum {
  NONLINEAR,
  ADDITIVE,       // Linear in all such operands together.
  MULTIPLICATIVE, // Linear in each such operand alone.
} linearity;

static linearity linearity_in(const pn_node *node, int operand) {
  pn_dtype from = node->operands.at[operand]->type.dtype;
  switch (node->op) {
  case PN_OP_ADD:
  case PN_OP_SUBTRACT:
  case PN_OP_NEGATE:
  case PN_OP_BROADCAST:
  case PN_OP_RESHAPE:
  case PN_OP_TRANSPOSE:
  case PN_OP_SLICE:
  case PN_OP_REVERSE:
  case PN_OP_PAD:
  case PN_OP_CONCATENATE: return ADDITIVE;
  case PN_OP_SELECT: return operand ? ADDITIVE : NONLINEAR;
  case PN_OP_GATHER:
  case PN_OP_DYNAMIC_SLICE: return operand ? NONLINEAR : ADDITIVE;
  case PN_OP_DYNAMIC_UPDATE_SLICE: return operand < 2 ? ADDITIVE : NONLINEAR;
  case PN_OP_REDUCE: return pn_region_op(node->regions.at[0]) == PN_OP_ADD ? ADDITIVE : NONLINEAR;
  case PN_OP_CONVERT:
    return pn_is_float(from) && pn_is_float(node->results.at[0]->type.dtype) ? ADDITIVE : NONLINEAR;
  case PN_OP_DIVIDE: return !operand && pn_is_float(from) ? MULTIPLICATIVE : NONLINEAR;
  case PN_OP_MULTIPLY:
  case PN_OP_DOT:
  case PN_OP_CONVOLUTION: return MULTIPLICATIVE;
  default: return NONLINEAR;
  }
}

static const pn_home *home_at(const pn_frame *frame, const pn_node *node, int array) {
  return frame->scope->homes[pn_node_array(node, array)->id];
}

// A result stays a partial sum where the program says so. So does a sum of partial sums, or one
// rearranged, since one reduction then serves for all.
static void defer_sums(const pn_frame *frame, pn_division *division) {
  const pn_node *node = division->node;
  const pn_home *home =
      node->results.count == 1 ? home_at(frame, node, node->operands.count) : NULL;
  pn_digit_set stated = home && home->spread.reduction == PN_OP_ADD ? home->spread.partial : 0;
  bool is_exact = node->op == PN_OP_ADD || node->op == PN_OP_RESHAPE || node->op == PN_OP_TRANSPOSE;
  pn_digit_set common = is_exact ? UINT64_MAX : 0;
  for (int i = 0; (stated || common) && i < node->operands.count; i++) {
    pn_digit_set own = pn_pending_sum(frame, node->operands.at[i]);
    linearity kind = linearity_in(node, i);
    common &= own;
    if (kind == NONLINEAR || !(own & stated)) continue;
    division->deferred |= own & stated;
    if (kind == ADDITIVE) continue;
    division->deferring = i;
    return;
  }
  if (!division->deferred) division->deferred = common;
}

pn_split pn_split_of_kind(const pn_division *division, pn_factor_kind kind) {
  pn_split all = {0};
  for (int f = 0; f < division->factoring->factors.count; f++) {
    if (division->factoring->factors.at[f].kind != kind) continue;
    all = pn_splits_joined(all, division->splits[f]);
  }
  return all;
}

pn_split pn_split_at(const pn_division *division, int array, int dimension, pn_factor_kind kind) {
  PN_EACH (term, division->factoring->terms[array]) {
    bool is_it =
        term->dimension == dimension && division->factoring->factors.at[term->factor].kind == kind;
    if (is_it) return division->splits[term->factor];
  }
  return (pn_split){0};
}

// An operand stays whole along a shifted factor if it is so already, or if its parts are no help.
static void widen_spans(const pn_frame *frame, const pn_division *division, int operand,
                        pn_spread spread) {
  const pn_home *home = home_at(frame, division->node, operand);
  for (int d = 0; d < spread.rank; d++) {
    if (!pn_split_at(division, operand, d, PN_SHIFTED).count) continue;
    bool is_split = home && pn_splitting_digits(home->spread) & pn_digits_in(spread.dims[d]);
    if (is_split && isfinite(pn_span_price(frame, division->node, operand, d, spread.dims[d])))
      continue;
    spread.dims[d] = (pn_split){0};
  }
}

static pn_spread spread_in(const pn_frame *frame, const pn_division *division, int array,
                           pn_split *dims) {
  const pn_node *node = division->node;
  const pn_factoring *factoring = division->factoring;
  pn_spread spread = {dims, pn_rank(pn_node_array(node, array)), .reduction = factoring->reduction};
  pn_compose(frame->numbering, factoring, array, division->splits, spread);
  bool is_result = array >= node->operands.count;
  if (!is_result) widen_spans(frame, division, array, spread);
  if ((is_result || array == factoring->initial) && factoring->reduction != PN_OP_COUNT) {
    spread.partial = pn_digits_in(pn_split_of_kind(division, PN_REDUCED));
  }
  if (is_result && node->op != PN_OP_SCATTER && node->op != PN_OP_DYNAMIC_UPDATE_SLICE) {
    spread.partial |= pn_digits_in(pn_split_of_kind(division, PN_INDEXED));
  }
  bool defers = division->deferred && (is_result || array == division->deferring ||
                                       linearity_in(node, array) == ADDITIVE);
  if (defers) spread.partial |= division->deferred;
  return spread;
}

pn_spread pn_spread_under(const pn_frame *frame, const pn_division *division, int array) {
  int rank = pn_rank(pn_node_array(division->node, array));
  return spread_in(frame, division, array, PN_NEW_ARRAY(frame->arena, pn_split, rank));
}

static double price_of_operand(const pn_frame *frame, const pn_division *division, int operand,
                               pn_spread spread) {
  const pn_value *value = division->node->operands.at[operand];
  double price = pn_fetch_price(frame, value, spread);
  for (int d = 0; d < spread.rank; d++) {
    if (!spread.dims[d].count || !pn_split_at(division, operand, d, PN_SHIFTED).count) continue;
    price += pn_span_price(frame, division->node, operand, d, spread.dims[d]) *
             (double)pn_byte_size(pn_local_type(frame->numbering, value->type, spread));
  }
  return price;
}

static double price_of(const pn_frame *frame, const pn_division *division) {
  double price = 0;
  for (int array = 0; array < division->factoring->arrays; array++) {
    pn_split dims[PN_MAX_RANK];
    const pn_value *value = pn_node_array(division->node, array);
    const pn_home *home = home_at(frame, division->node, array);
    if (!home) continue;
    pn_spread spread = spread_in(frame, division, array, dims);
    price += array < division->node->operands.count
                 ? price_of_operand(frame, division, array, spread)
                 : pn_reshard_price(frame->numbering, value->type, spread, home->spread);
  }
  return price;
}

static pn_digit_set digits_taken(const pn_division *division) {
  pn_digit_set taken = division->deferred;
  for (int f = 0; f < division->factoring->factors.count; f++) {
    taken |= pn_digits_in(division->splits[f]);
  }
  return taken;
}

// Clears the splits of factors that lie within one that is not split fully.
static void drop_unusable(const pn_frame *frame, pn_division *division) {
  for (int array = 0; array < division->factoring->arrays; array++) {
    pn_split dims[PN_MAX_RANK];
    pn_spread spread = {dims, .rank = pn_rank(pn_node_array(division->node, array))};
    int unusable =
        pn_compose(frame->numbering, division->factoring, array, division->splits, spread);
    if (unusable < 0) continue;
    division->splits[unusable] = (pn_split){0};
    array = -1; // That may leave another unusable.
  }
}

// Returns whether any factor took more digits.
static bool take_turn(const pn_frame *frame, pn_division *division, int array, pn_spread spread,
                      manner how) {
  const pn_factoring *factoring = division->factoring;
  pn_split offered[PN_MOST_FACTORS];
  pn_digit_set before = digits_taken(division);
  pn_project(frame->numbering, factoring, array, spread, offered);
  PN_EACH (term, factoring->terms[array]) {
    pn_factor_kind kind = factoring->factors.at[term->factor].kind;
    pn_split *own = &division->splits[term->factor];
    bool yields = how == RESULTS_DECIDE && array < division->node->operands.count &&
                  (kind == PN_PARALLEL || kind == PN_SHIFTED);
    if (kind == PN_WHOLE || yields || !pn_is_prefix(*own, offered[term->factor])) continue;
    pn_digit_set barred = pn_clashing(frame->numbering, digits_taken(division));
    *own = pn_split_avoiding(offered[term->factor], barred & ~pn_digits_in(*own));
  }
  return digits_taken(division) != before;
}

// An all-to-all each way can beat gathering what the op needs whole.
static void relocate(const pn_frame *frame, pn_division *division, pn_spread spread) {
  for (int d = 0; d < spread.rank; d++) {
    pn_digit_set barred = pn_clashing(frame->numbering, digits_taken(division));
    if (pn_digits_in(spread.dims[d]) & barred) continue;
    for (int f = 0; f < division->factoring->factors.count; f++) {
      const pn_op_factor *factor = &division->factoring->factors.at[f];
      pn_split longer = pn_splits_joined(division->splits[f], spread.dims[d]);
      if (factor->kind != PN_PARALLEL || factor->size % pn_part_count(frame->numbering, longer))
        continue;
      division->splits[f] = longer;
      break;
    }
  }
}

// An operand with one use has not gone home, and offers the spread that it was made in.
static pn_spread offer_of(const pn_frame *frame, const pn_node *node, int64_t array) {
  pn_versions versions = frame->versions[pn_node_array(node, (int)array)->id];
  bool is_away = versions.count == 1 && !versions.at[0].spread.partial;
  return is_away && !pn_is_lazy(frame, pn_node_array(node, (int)array))
             ? versions.at[0].spread
             : home_at(frame, node, (int)array)->spread;
}

static void fill(const pn_frame *frame, pn_division *division, pn_ints turns, manner how) {
  const pn_node *node = division->node;
  memset(division->splits, 0, division->factoring->factors.count * sizeof(pn_split));
  PN_EACH (array, turns) {
    pn_spread spread = offer_of(frame, node, *array);
    if (take_turn(frame, division, (int)*array, spread, how)) drop_unusable(frame, division);
  }
  if (how != RELOCATING) return;
  PN_EACH (array, turns) relocate(frame, division, offer_of(frame, node, *array));
  drop_unusable(frame, division);
}

static pn_division undivided(const pn_frame *frame, const pn_node *node) {
  const pn_factoring *factoring = frame->scope->sites[node->id].factoring;
  return (pn_division){node, factoring,
                       PN_NEW_ARRAY(frame->arena, pn_split, factoring->factors.count),
                       .deferring = -1};
}

pn_division pn_division_giving(const pn_frame *frame, const pn_node *node, pn_spread result) {
  pn_division division = undivided(frame, node);
  take_turn(frame, &division, node->operands.count, result, ALL_OFFERS);
  drop_unusable(frame, &division);
  return division;
}

typedef struct {
  pn_division division;
  double price;
  int digits;
} candidate;

// Of equal prices, the division into more parts wins, and then the earlier one.
static void consider(const pn_frame *frame, candidate *best, pn_ints turns, manner how) {
  pn_split splits[PN_MOST_FACTORS];
  pn_division trial = best->division;
  trial.splits = splits;
  fill(frame, &trial, turns, how);
  double price = price_of(frame, &trial);
  int digits = __builtin_popcountll(digits_taken(&trial));
  if (price > best->price || (price == best->price && digits <= best->digits)) return;
  memcpy(best->division.splits, splits, trial.factoring->factors.count * sizeof *splits);
  best->price = price;
  best->digits = digits;
}

// The arrays that have a split to offer. The results come first, so that they win ties.
static pn_ints split_arrays(const pn_frame *frame, const pn_node *node) {
  int arrays = node->operands.count + node->results.count;
  pn_int_list split = {0};
  for (int i = 0; i < arrays; i++) {
    int array = (node->operands.count + i) % arrays;
    if (!home_at(frame, node, array)) continue;
    if (pn_splitting_digits(offer_of(frame, node, array))) PN_PUSH(frame->arena, &split, array);
  }
  return PN_AS_INTS(split);
}

// Each pair of the first few arrays leads once, and then all take a turn.
pn_division pn_choose_division(const pn_frame *frame, const pn_node *node) {
  candidate best = {undivided(frame, node), .price = INFINITY};
  defer_sums(frame, &best.division);
  pn_ints arrays = split_arrays(frame, node);
  pn_ints leaders = pn_ints_part(arrays, 0, pn_min(arrays.count, MOST_LEADERS));
  for (manner how = 0; how < MANNER_COUNT; how++) {
    PN_EACH (first, leaders) {
      PN_EACH (second, leaders) {
        if (first == second && leaders.count > 1) continue;
        consider(frame, &best, pn_ints_joined(frame->arena, PN_INTS(*first, *second), arrays), how);
        if (!best.price) return best.division;
      }
    }
  }
  return best.division;
}
