// The handler for `rng`, whose state is hidden. Each draw takes a fresh key from the host, so that
// it differs from other draws, from trip to trip of a loop, and from run to run.
#include <math.h>

#include "base/channels.h"
#include "read/import/import.h"

static pn_value *random_words(pn_builder *builder, pn_ints dims) {
  pn_type token = {.dtype = PN_TOKEN}, state = {PN_U64, PN_INTS(2)};
  pn_value *start =
      pn_build_one(builder, PN_OP_AFTER_ALL, (pn_values){0}, token, (pn_attributes){0});
  pn_node_spec receive = {PN_OP_RECV, PN_VALUES(start), (pn_type[]){state, token}, 2,
                          .attributes.channel = PN_ENTROPY_CHANNEL};
  pn_value *key = pn_build(builder, &receive).at[0];
  pn_node_spec generate = {PN_OP_RNG_BIT_GENERATOR, PN_VALUES(key),
                           (pn_type[]){state, {PN_U64, dims}}, 2,
                           .attributes.algorithm = PN_RNG_PHILOX};
  return pn_build(builder, &generate).at[1];
}

// In (0, 1].
static pn_value *random_fractions(pn_builder *builder, pn_type type) {
  int digits = pn_dtypes[type.dtype].mantissa_bits + 1;
  pn_value *words = random_words(builder, type.dims);
  words = pn_with_number(builder, PN_OP_SHIFT_RIGHT_LOGICAL, words, 64 - digits);
  pn_value *whole = pn_with_number(builder, PN_OP_ADD, pn_convert(builder, words, type.dtype), 1);
  return pn_with_number(builder, PN_OP_MULTIPLY, whole, ldexp(1, -digits));
}

static pn_value *uniform_integers(pn_builder *builder, pn_value *low, pn_value *high) {
  pn_value *words = random_words(builder, low->type.dims);
  pn_value *span = pn_binary(builder, PN_OP_SUBTRACT, high, low);
  return pn_binary(builder, PN_OP_ADD, low, pn_binary(builder, PN_OP_REMAINDER, words, span));
}

// A weighted mean of the bounds, since their difference may overflow.
static pn_value *uniform_floats(pn_builder *builder, pn_value *low, pn_value *high) {
  pn_value *weight = random_fractions(builder, low->type);
  pn_value *rest = pn_binary(builder, PN_OP_SUBTRACT, pn_full(builder, low->type, 1), weight);
  pn_value *from_low = pn_binary(builder, PN_OP_MULTIPLY, low, weight);
  pn_value *from_high = pn_binary(builder, PN_OP_MULTIPLY, high, rest);
  return pn_binary(builder, PN_OP_MAXIMUM, low, pn_binary(builder, PN_OP_ADD, from_low, from_high));
}

// The Box-Muller transform.
static pn_value *normal_floats(pn_builder *builder, pn_value *mean, pn_value *deviation) {
  pn_value *logarithm = pn_unary(builder, PN_OP_LOG, random_fractions(builder, mean->type));
  pn_value *radius =
      pn_unary(builder, PN_OP_SQRT, pn_with_number(builder, PN_OP_MULTIPLY, logarithm, -2));
  pn_value *angle =
      pn_with_number(builder, PN_OP_MULTIPLY, random_fractions(builder, mean->type), 2 * M_PI);
  pn_value *unit = pn_binary(builder, PN_OP_MULTIPLY, radius, pn_unary(builder, PN_OP_COS, angle));
  return pn_binary(builder, PN_OP_ADD, mean, pn_binary(builder, PN_OP_MULTIPLY, unit, deviation));
}

pn_values pn_import_rng(pn_import *import) {
  enum { INVALID, UNIFORM, NORMAL };
  static const char *const distributions[] = {"INVALID", "UNIFORM", "NORMAL", NULL};
  int64_t distribution =
      pn_choice_among(import, pn_find_attribute(import->op, "rng_distribution"), distributions);
  pn_expect(import, distribution != INVALID, "it needs a distribution");
  bool is_normal = distribution == NORMAL;
  pn_builder *builder = import->builder;
  pn_type type = pn_declared_type(import);
  bool is_float = pn_is_float(type.dtype);
  pn_expect(import,
            is_float || (!is_normal && (pn_is_integer(type.dtype) || type.dtype == PN_PRED)),
            "the distribution does not suit the element type");
  pn_dtype working = !is_float ? PN_U64 : type.dtype == PN_F64 ? PN_F64 : PN_F32;
  pn_value *given[2], *wide[2];
  for (int i = 0; i < 2; i++) {
    pn_value *scalar = pn_get_operand(import, i);
    pn_expect(import, pn_types_equal(scalar->type, (pn_type){.dtype = type.dtype}),
              "the distribution's parameters must be scalars of the result's element type");
    given[i] = pn_broadcast_scalar(builder, scalar, type.dims);
    wide[i] = pn_convert(builder, given[i], working);
  }
  pn_value *drawn = is_normal  ? normal_floats(builder, wide[0], wide[1])
                    : is_float ? uniform_floats(builder, wide[0], wide[1])
                               : uniform_integers(builder, wide[0], wide[1]);
  drawn = pn_convert(builder, drawn, type.dtype);
  if (is_float && !is_normal) { // Rounding may reach the upper bound, which is excluded.
    drawn = pn_select(builder, pn_compare(builder, PN_LT, drawn, given[1]), drawn, given[0]);
  }
  return pn_only_result(import, drawn);
}
