// What the verifier's checks of single ops share.
#pragma once

#include "base/numbers.h"
#include "ir/shapes.h"
#include "ir/verify.h"

typedef struct {
  pn_arena *arena;
  const pn_node *node;
} pn_check;

// Sets of kinds of element type.
enum {
  PN_BOOLEANS = 1 << PN_BOOLEAN,
  PN_INTEGERS = 1 << PN_SIGNED | 1 << PN_UNSIGNED,
  PN_FLOATS = 1 << PN_FLOAT,
  PN_INEXACT = PN_FLOATS | 1 << PN_COMPLEX,
  PN_NUMBERS = PN_INTEGERS | PN_INEXACT,
  PN_ARRAYS = PN_BOOLEANS | PN_NUMBERS,
};

#define PN_REQUIRE(check, condition, ...) \
  ((condition) ? (void)0                  \
               : pn_raise_at((check).arena, (check).node, PN_INVALID_ARGUMENT, __VA_ARGS__))

static inline pn_type pn_operand_type(pn_check check, int i) {
  return check.node->operands.at[i]->type;
}

static inline pn_type pn_result_type(pn_check check, int i) {
  return check.node->results.at[i]->type;
}

// `what` names the thing checked, for the message.
void pn_require_count(pn_check check, const char *what, int64_t count, int64_t expected);
void pn_require_choice(pn_check check, const char *what, int64_t choice, int64_t last);
void pn_require_kind(pn_check check, pn_dtype dtype, unsigned kinds);
void pn_require_type(pn_check check, const char *what, pn_type type, pn_type expected);
void pn_require_types(pn_check check, const char *what, pn_values values, pn_values like);

// The op has one result, with its first operand's element type and these dimensions.
void pn_require_result_dims(pn_check check, pn_ints dims);

// The list has `count` entries from `least` to PN_MAX_SIZE.
void pn_require_list(pn_check check, const char *what, pn_ints list, int count, int64_t least);

// The list holds distinct dimensions below `rank`, or rising ones.
void pn_require_dims(pn_check check, const char *what, pn_ints list, int rank);
void pn_require_rising_dims(pn_check check, const char *what, pn_ints list, int rank);

// Elements that lie `dilations` plus `extra` apart span at most PN_MAX_SIZE.
void pn_require_dilatable(pn_check check, pn_ints sizes, pn_ints dilations, int64_t extra);

// The region takes a scalar of each value's type, then those again, and returns one of each.
void pn_require_combiner(pn_check check, const pn_graph *region, pn_values values);

void pn_check_collective(pn_check check);

// Each of these checks the ops of its family, and ignores the others.
void pn_check_movement(pn_check check);
void pn_check_arithmetic(pn_check check);
