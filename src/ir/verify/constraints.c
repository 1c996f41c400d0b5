#include "ir/verify/constraints.h"

#include <inttypes.h>

#include "ir/print.h"

void pn_require_count(pn_check check, const char *what, int64_t count, int64_t expected) {
  PN_REQUIRE(check, count == expected, "the number of %s is %" PRId64 ", but must be %" PRId64,
             what, count, expected);
}

void pn_require_choice(pn_check check, const char *what, int64_t choice, int64_t last) {
  PN_REQUIRE(check, choice >= 0 && choice <= last, "the %s is unknown", what);
}

void pn_require_kind(pn_check check, pn_dtype dtype, unsigned kinds) {
  PN_REQUIRE(check, pn_has_bit(kinds, pn_dtypes[dtype].kind), "type %s is not allowed here",
             pn_dtypes[dtype].name);
}

void pn_require_type(pn_check check, const char *what, pn_type type, pn_type expected) {
  PN_REQUIRE(check, pn_types_equal(type, expected), "%s is %s, but must be %s", what,
             pn_type_name(check.arena, type), pn_type_name(check.arena, expected));
}

void pn_require_types(pn_check check, const char *what, pn_values values, pn_values like) {
  pn_require_count(check, what, values.count, like.count);
  for (int i = 0; i < values.count; i++) {
    pn_type type = values.at[i]->type, expected = like.at[i]->type;
    PN_REQUIRE(check, pn_types_equal(type, expected), "number %d of the %s is %s, but must be %s",
               i, what, pn_type_name(check.arena, type), pn_type_name(check.arena, expected));
  }
}

void pn_require_result_dims(pn_check check, pn_ints dims) {
  pn_require_type(check, "the result", pn_result_type(check, 0),
                  (pn_type){pn_operand_type(check, 0).dtype, dims});
}

void pn_require_list(pn_check check, const char *what, pn_ints list, int count, int64_t least) {
  pn_require_count(check, what, list.count, count);
  PN_EACH (entry, list) {
    PN_REQUIRE(check, *entry >= least && *entry <= PN_MAX_SIZE,
               "%" PRId64 " is out of range for the %s", *entry, what);
  }
}

void pn_require_dims(pn_check check, const char *what, pn_ints list, int rank) {
  uint64_t seen = 0;
  PN_EACH (d, list) {
    PN_REQUIRE(check, *d >= 0 && *d < rank && *d < PN_MAX_RANK,
               "the %s include %" PRId64 ", but the rank is %d", what, *d, rank);
    PN_REQUIRE(check, !pn_has_bit(seen, *d), "the %s include %" PRId64 " twice", what, *d);
    seen |= pn_bit(*d);
  }
}

void pn_require_rising_dims(pn_check check, const char *what, pn_ints list, int rank) {
  pn_require_dims(check, what, list, rank);
  for (int i = 1; i < list.count; i++) {
    PN_REQUIRE(check, list.at[i - 1] < list.at[i], "the %s must be sorted", what);
  }
}

void pn_require_dilatable(pn_check check, pn_ints sizes, pn_ints dilations, int64_t extra) {
  for (int d = 0; d < sizes.count; d++) {
    PN_REQUIRE(check, sizes.at[d] - 1 <= PN_MAX_SIZE / (dilations.at[d] + extra),
               "dimension %d is too large once its elements are spread out", d);
  }
}

void pn_require_combiner(pn_check check, const pn_graph *region, pn_values values) {
  pn_require_count(check, "region's parameters", region->parameters.count, 2L * values.count);
  pn_require_count(check, "region's results", region->results.count, values.count);
  for (int i = 0; i < values.count; i++) {
    pn_type scalar = {.dtype = values.at[i]->type.dtype};
    for (int side = 0; side < 2; side++) {
      const pn_value *parameter = region->parameters.at[side * values.count + i];
      pn_require_type(check, "a parameter of the region", parameter->type, scalar);
    }
    pn_require_type(check, "a result of the region", region->results.at[i]->type, scalar);
  }
  PN_REQUIRE(check, !region->effectful, "the region must have no effects");
}
