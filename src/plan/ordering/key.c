// What a sort's comparator looks at, and whether it orders elements by one key.
#include "ir/fields.h"
#include "plan/ordering.h"

// Bounds the time and the depth of matching; a larger comparator is still sorted, by merging.
enum { MATCH_STEPS = 512 };

static bool names_operand(pn_values values, int operand) {
  PN_EACH (value, values) {
    if (!(*value)->node && (*value)->position / 2 == operand) return true;
  }
  return false;
}

bool pn_is_compared(const pn_node *node, int operand) {
  if (node->op == PN_OP_TOP_K) return true;
  const pn_graph *comparator = node->regions.at[0];
  PN_EACH (user, comparator->nodes) {
    if (names_operand((*user)->operands, operand)) return true;
  }
  return names_operand(comparator->results, operand);
}

bool pn_carries_position(const pn_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (!pn_is_compared(node, i)) return true;
  }
  return node->op == PN_OP_TOP_K;
}

// Whether `first` is some function of the first element, and `second` the same of the second.
static bool are_mirrored(const pn_value *first, const pn_value *second, int *steps) {
  if (--*steps < 0 || !pn_types_equal(first->type, second->type)) return false;
  const pn_node *a = first->node, *b = second->node;
  if (!a || !b) {
    return !a && !b && first->position % 2 == 0 && second->position == first->position + 1;
  }
  if (a->op != b->op || a->regions.count || a->operands.count != b->operands.count ||
      first->position != second->position ||
      !pn_attributes_equal(a->op, &a->attributes, &b->attributes)) {
    return false;
  }
  for (int i = 0; i < a->operands.count; i++) {
    if (!are_mirrored(a->operands.at[i], b->operands.at[i], steps)) return false;
  }
  return true;
}

// A narrow float is ordered by the leading bits of the f32 that holds it.
static int key_bits(pn_dtype dtype) {
  const pn_dtype_info *info = &pn_dtypes[dtype];
  if (pn_is_complex(dtype)) return 0;
  if (!pn_is_float(dtype) || info->bits >= 32) return info->bits;
  return 1 + pn_dtypes[PN_F32].exponent_bits + (int)pn_max(info->mantissa_bits, 1);
}

pn_sort_key pn_sort_key_of(const pn_node *node) {
  if (node->op == PN_OP_TOP_K) {
    return (pn_sort_key){key_bits(node->operands.at[0]->type.dtype), NULL, true, true};
  }
  const pn_node *compare = pn_defined_by(node->regions.at[0]->results.at[0], PN_OP_COMPARE);
  if (!compare) return (pn_sort_key){0};
  int64_t direction = compare->attributes.compare.direction;
  if (direction != PN_LT && direction != PN_GT) return (pn_sort_key){0};
  for (int side = 0; side < 2; side++) {
    pn_value *key = compare->operands.at[side];
    int steps = MATCH_STEPS;
    if (are_mirrored(key, compare->operands.at[1 - side], &steps)) {
      return (pn_sort_key){key_bits(key->type.dtype), key, (direction == PN_GT) != side,
                           compare->attributes.compare.total_order};
    }
  }
  return (pn_sort_key){0};
}
