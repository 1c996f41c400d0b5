// Ranges are found on demand and remembered. One that could wrap around is the whole type's.
#include "passes/ranges.h"

#include "passes/rules.h"

enum { DEEPEST_SEARCH = 16 };

static const pn_range unknown = {-((pn_int128)1 << 100), (pn_int128)1 << 100};

static pn_int128 least(pn_int128 a, pn_int128 b) { return a < b ? a : b; }
static pn_int128 most(pn_int128 a, pn_int128 b) { return a > b ? a : b; }
static pn_range point(pn_int128 number) { return (pn_range){number, number}; }

static pn_range either(pn_range a, pn_range b) {
  return (pn_range){least(a.low, b.low), most(a.high, b.high)};
}

pn_range pn_dtype_range(pn_dtype dtype) {
  pn_int128 count = (pn_int128)1 << pn_dtypes[dtype].bits;
  return pn_is_signed(dtype) ? (pn_range){-count / 2, count / 2 - 1} : (pn_range){0, count - 1};
}

static pn_range product(pn_range a, pn_range b) {
  pn_range signed_64 = pn_dtype_range(PN_S64);
  if (!pn_range_within(a, signed_64) || !pn_range_within(b, signed_64)) return unknown;
  return either(either(point(a.low * b.low), point(a.low * b.high)),
                either(point(a.high * b.low), point(a.high * b.high)));
}

static pn_range remainder_range(pn_range a, pn_range b) {
  if (b.low <= 0) return unknown;
  return (pn_range){most(least(a.low, 0), 1 - b.high), least(most(a.high, 0), b.high - 1)};
}

static pn_range binary_range(pn_op op, pn_range a, pn_range b, int bits) {
  switch (op) {
  case PN_OP_ADD: return (pn_range){a.low + b.low, a.high + b.high};
  case PN_OP_SUBTRACT: return (pn_range){a.low - b.high, a.high - b.low};
  case PN_OP_MULTIPLY: return product(a, b);
  case PN_OP_MAXIMUM: return (pn_range){most(a.low, b.low), most(a.high, b.high)};
  case PN_OP_MINIMUM: return (pn_range){least(a.low, b.low), least(a.high, b.high)};
  case PN_OP_REMAINDER: return remainder_range(a, b);
  case PN_OP_DIVIDE:
    return a.low >= 0 && b.low > 0 ? (pn_range){a.low / b.high, a.high / b.low} : unknown;
  case PN_OP_AND: return b.low >= 0 ? (pn_range){0, b.high} : unknown;
  case PN_OP_SHIFT_RIGHT_LOGICAL:
    return a.low >= 0 && b.low >= 0 && b.low < bits ? (pn_range){0, a.high >> b.low} : unknown;
  default: return unknown;
  }
}

static pn_range constant_range(const pn_value *value) {
  pn_bytes elements = value->node->attributes.constant;
  size_t width = pn_dtype_bytes(value->type.dtype);
  pn_range range = unknown;
  for (size_t at = 0; at < elements.size; at += width) {
    pn_range element = point(pn_integer_at(value->type.dtype, (const char *)elements.data + at));
    range = at ? either(range, element) : element;
  }
  return range;
}

static pn_range search(pn_builder *builder, const pn_value *value, int depth);

static pn_range any_of(pn_builder *builder, pn_values values, int depth) {
  pn_range range = search(builder, values.at[0], depth);
  PN_EACH (value, values) range = either(range, search(builder, *value, depth));
  return range;
}

static pn_range derive(pn_builder *builder, const pn_value *value, int depth) {
  const pn_node *node = value->node;
  pn_values operands = node->operands;
  switch (node->op) {
  case PN_OP_CONSTANT: return constant_range(value);
  case PN_OP_IOTA: return (pn_range){0, pn_dim(value, node->attributes.dimension) - 1};
  case PN_OP_SELECT: return any_of(builder, pn_values_after(operands, 1), depth);
  case PN_OP_PAD:
  case PN_OP_CONCATENATE: return any_of(builder, operands, depth);
  case PN_OP_SORT: return search(builder, operands.at[value->position], depth);
  case PN_OP_TOP_K:
    if (!value->position) return unknown;
    return (pn_range){0, pn_dim(operands.at[0], pn_rank(value) - 1) - 1};
  case PN_OP_CONVERT:
  case PN_OP_DYNAMIC_SLICE:
  case PN_OP_GATHER: return search(builder, operands.at[0], depth);
  default: break;
  }
  if (pn_has_trait(node->op, PN_REINDEXES)) return search(builder, operands.at[0], depth);
  if (!pn_has_trait(node->op, PN_ELEMENTWISE) || operands.count != 2) return unknown;
  if (!pn_is_integer(value->type.dtype)) return unknown;
  pn_range a = search(builder, operands.at[0], depth), b = search(builder, operands.at[1], depth);
  return binary_range(node->op, a, b, pn_dtypes[value->type.dtype].bits);
}

static pn_range search(pn_builder *builder, const pn_value *value, int depth) {
  if (!pn_is_exact(value->type.dtype)) return unknown;
  const pn_range *known = pn_map_get(&pn_folding_of(builder)->ranges, &value, sizeof(void *));
  if (known) return *known;
  pn_range whole = pn_dtype_range(value->type.dtype);
  if (!value->node || depth == DEEPEST_SEARCH) return whole;
  pn_range range = derive(builder, value, depth + 1);
  if (!pn_range_within(range, whole)) range = whole;
  pn_assume_range(builder, value, range);
  return range;
}

pn_range pn_range_of(pn_builder *builder, const pn_value *value) {
  return search(builder, value, 0);
}

void pn_assume_range(pn_builder *builder, const pn_value *value, pn_range range) {
  pn_range *kept = PN_COPY_ARRAY(builder->arena, pn_range, &range, 1);
  *pn_map_slot(builder->arena, &pn_folding_of(builder)->ranges, &value, sizeof(void *)) = kept;
}
