// Lowers bitcasts between widths, and dots whose operands are of another kind than their result.
#include "passes/rules.h"

// The first piece of a word is its lowest.
static pn_value *split_words(pn_builder *builder, pn_value *words, pn_type pieces) {
  int rank = pn_rank(words), bits = pn_dtypes[pieces.dtype].bits;
  words = pn_broadcast(builder, words, pieces.dims, pn_ints_range(builder->arena, 0, rank));
  pn_value *shifts =
      pn_with_integer(builder, PN_OP_MULTIPLY, pn_iota(builder, words->type, rank), bits);
  words = pn_binary(builder, PN_OP_SHIFT_RIGHT_LOGICAL, words, shifts);
  if (pieces.dtype == PN_PRED) words = pn_with_integer(builder, PN_OP_AND, words, 1);
  return pn_convert(builder, words, pieces.dtype);
}

static pn_value *join_pieces(pn_builder *builder, pn_value *pieces, pn_type type) {
  int last = type.dims.count, bits = pn_dtypes[pieces->type.dtype].bits;
  pn_value *words = pn_integer(builder, type, 0);
  for (int64_t i = 0; i < pn_dim(pieces, last); i++) {
    pn_value *piece = pn_reshape(builder, pn_slice_along(builder, pieces, last, i, 1), type.dims);
    piece = pn_convert(builder, piece, type.dtype);
    piece = pn_with_integer(builder, PN_OP_SHIFT_LEFT, piece, (pn_int128)i * bits);
    words = pn_binary(builder, PN_OP_OR, words, piece);
  }
  return words;
}

static pn_value *lower_repack(pn_builder *builder, const pn_node_spec *spec) {
  pn_value *x = spec->operands.at[0];
  pn_dtype from = pn_unsigned_of_width(pn_dtypes[x->type.dtype].bits);
  pn_type to = {pn_unsigned_of_width(pn_dtypes[spec->types[0].dtype].bits), spec->types[0].dims};
  if (from == PN_DTYPE_COUNT || to.dtype == PN_DTYPE_COUNT) {
    pn_refuse(builder, spec->op, "both widths must be powers of two, of at most 64 bits");
  }
  x = pn_bitcast(builder, x, from);
  x = to.dims.count > pn_rank(x) ? split_words(builder, x, to) : join_pieces(builder, x, to);
  return pn_bitcast(builder, x, spec->types[0].dtype);
}

// Operands of another kind than the result, such as integers for a float, become its type first.
static pn_value *match_dot_kinds(pn_builder *builder, const pn_node_spec *spec) {
  pn_dtype given = spec->operands.at[0]->type.dtype, result = spec->types[0].dtype;
  if (pn_dtypes[given].kind == pn_dtypes[result].kind) return NULL;
  if (pn_is_integer(given) && pn_is_integer(result)) return NULL;
  pn_values operands = pn_convert_all(builder, spec->operands, result);
  return pn_dot_general(builder, operands.at[0], operands.at[1], &spec->attributes.dot, result);
}

static const pn_rule rules[] = {
    {PN_OP_REPACK, .value = lower_repack},
    {PN_OP_DOT, .value = match_dot_kinds},
};
const pn_rules pn_type_rules = {rules, PN_COUNT_OF(rules)};
