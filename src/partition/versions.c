// Getting a value's part in the spread that a user wants.
#include <math.h>

#include "partition/frame.h"
#include "partition/reshard.h"

bool pn_is_lazy(const pn_frame *frame, const pn_value *value) {
  const pn_home *home = frame->scope->homes[value->id];
  return value->node && frame->scope->sites[value->node->id].laziness &&
         !(home && home->spread.partial);
}

pn_digit_set pn_pending_sum(const pn_frame *frame, const pn_value *value) {
  pn_versions versions = frame->versions[value->id];
  return versions.count && versions.at[0].spread.reduction == PN_OP_ADD
             ? versions.at[0].spread.partial
             : 0;
}

static const pn_version *cheapest(const pn_frame *frame, const pn_value *value, pn_spread spread,
                                  double *lowest) {
  const pn_version *best = NULL;
  *lowest = INFINITY;
  PN_EACH (version, frame->versions[value->id]) {
    double price = pn_reshard_price(frame->numbering, value->type, version->spread, spread);
    if (price >= *lowest && !pn_spreads_equal(version->spread, spread)) continue;
    best = version;
    *lowest = price;
  }
  return best;
}

double pn_fetch_price(const pn_frame *frame, const pn_value *value, pn_spread spread) {
  double price = 0;
  if (!pn_is_lazy(frame, value)) {
    cheapest(frame, value, spread, &price);
  } else if (frame->scope->homes[value->id] && value->node->op == PN_OP_BROADCAST) {
    pn_division division = pn_division_giving(frame, value->node, spread);
    price =
        pn_fetch_price(frame, value->node->operands.at[0], pn_spread_under(frame, &division, 0));
  }
  return price;
}

static pn_version build_lazily(pn_frame *frame, const pn_node *node, pn_spread spread) {
  pn_source_location user = frame->builder->location;
  pn_division division = pn_division_giving(frame, node, spread);
  frame->builder->location = node->location;
  pn_value *part = pn_build_divided(frame, &division).at[0];
  frame->builder->location = user;
  return (pn_version){pn_spread_under(frame, &division, node->operands.count), part};
}

pn_value *pn_fetch(pn_frame *frame, const pn_value *value, pn_spread spread) {
  pn_versions *versions = &frame->versions[value->id];
  PN_EACH (version, *versions) {
    if (pn_spreads_equal(version->spread, spread)) return version->part;
  }
  double price;
  pn_version source = pn_is_lazy(frame, value) ? build_lazily(frame, value->node, spread)
                                               : *cheapest(frame, value, spread, &price);
  pn_value *part =
      pn_reshard(frame->builder, frame->numbering, source.part, value->type, source.spread, spread);
  // Reducing it a second time could round differently.
  pn_digit_set reduced = source.spread.partial & ~spread.partial;
  if (reduced && reduced & ~frame->scope->homes[value->id]->spread.partial) versions->count = 0;
  PN_PUSH(frame->arena, versions, {spread, part});
  return part;
}
