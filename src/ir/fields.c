#include "ir/fields.h"

#include <string.h>

#include "base/hash.h"

#define FIELD(type, name, kind, path) \
  { #name, PN_FIELD_##kind, offsetof(type, path) }
#define PLAIN(kind, name) FIELD(pn_attributes, name, kind, name)
#define MEMBER(group, kind, name) FIELD(pn_attributes, name, kind, group.name)
#define CONVOLUTION(kind, name) FIELD(pn_convolution, name, kind, name)
#define ATTENTION(kind, name) FIELD(pn_attention, name, kind, name)
#define TILING(name) FIELD(pn_attention, name, INT, tiling.name)
#define GROUPS(name) FIELD(pn_attributes, name, INTS, collective.groups.name)
#define WINDOW_LIST(type, name) FIELD(type, name, INTS, window.name)

#define WINDOW(type)                                                            \
  WINDOW_LIST(type, sizes), WINDOW_LIST(type, strides), WINDOW_LIST(type, low), \
      WINDOW_LIST(type, high), WINDOW_LIST(type, base_dilations), WINDOW_LIST(type, dilations)

#define INDEXING                                                                              \
  MEMBER(indexing, INTS, window_dims), MEMBER(indexing, INTS, collapsed_dims),                \
      MEMBER(indexing, INTS, operand_batch_dims), MEMBER(indexing, INTS, indices_batch_dims), \
      MEMBER(indexing, INTS, start_dims), MEMBER(indexing, INT, index_vector_dim),            \
      MEMBER(indexing, INT, sorted), MEMBER(indexing, INT, unique)

#define BOXED(size, ...) \
  { (const pn_field[]){__VA_ARGS__}, sizeof((pn_field[]){__VA_ARGS__}) / sizeof(pn_field), size }
#define FIELDS(...) BOXED(0, __VA_ARGS__)

static const pn_fields op_fields[PN_OP_COUNT] = {
    [PN_OP_CONSTANT] = FIELDS(FIELD(pn_attributes, value, ELEMENTS, constant)),
    [PN_OP_IOTA] = FIELDS(PLAIN(INT, dimension)),
    [PN_OP_MULTIPLY] = FIELDS(PLAIN(FLAG, shared)),
    [PN_OP_REDUCE_PRECISION] = FIELDS(MEMBER(reduce_precision, INT, exponent_bits),
                                      MEMBER(reduce_precision, INT, mantissa_bits)),
    [PN_OP_COMPARE] = FIELDS(MEMBER(compare, INT, direction), MEMBER(compare, INT, total_order)),
    [PN_OP_BROADCAST] = FIELDS(PLAIN(INTS, dimensions)),
    [PN_OP_TRANSPOSE] = FIELDS(PLAIN(INTS, dimensions)),
    [PN_OP_SLICE] = FIELDS(MEMBER(slice, INTS, starts), MEMBER(slice, INTS, strides)),
    [PN_OP_REVERSE] = FIELDS(PLAIN(INTS, dimensions)),
    [PN_OP_WINDOWS] = FIELDS(MEMBER(window, INTS, strides), MEMBER(window, INTS, dilations)),
    [PN_OP_PAD] = FIELDS(MEMBER(pad, INTS, low), MEMBER(pad, INTS, interior)),
    [PN_OP_BARRIER] = FIELDS(PLAIN(FLAG, placement)),
    [PN_OP_CONCATENATE] = FIELDS(PLAIN(INT, dimension)),
    [PN_OP_GATHER] = FIELDS(INDEXING, MEMBER(indexing, INTS, slice_sizes)),
    [PN_OP_SCATTER] = FIELDS(INDEXING),
    [PN_OP_DOT] = FIELDS(MEMBER(dot, INTS, lhs_batch), MEMBER(dot, INTS, rhs_batch),
                         MEMBER(dot, INTS, lhs_contracting), MEMBER(dot, INTS, rhs_contracting),
                         MEMBER(dot, INT, precision)),
    [PN_OP_REDUCE] = FIELDS(PLAIN(INTS, dimensions)),
    [PN_OP_SCAN] = FIELDS(MEMBER(scan, INT, dimension), MEMBER(scan, INT, reverse)),
    [PN_OP_SORT] = FIELDS(MEMBER(sort, INT, dimension), MEMBER(sort, INT, stable)),
    [PN_OP_WHILE] = FIELDS(MEMBER(loop, INT, per_lane)),
    [PN_OP_REPEAT] = FIELDS(MEMBER(repeat, INT, trips)),
    [PN_OP_ROUTINE] = BOXED(sizeof(pn_routine), {"problem", PN_FIELD_ROUTINE, 0}),
    [PN_OP_ATTENTION] = BOXED(
        sizeof(pn_attention), ATTENTION(INTS, dims), ATTENTION(INTS, strides),
        ATTENTION(INTS, scalings), ATTENTION(INT, products), ATTENTION(INT, sums),
        ATTENTION(INT, shift), ATTENTION(INT, mask), ATTENTION(INT, finds_max),
        ATTENTION(INT, rows_are_keys), TILING(wave_rows), TILING(waves), TILING(tile), TILING(step),
        TILING(splits), TILING(keeps_rows), TILING(in_teams), ATTENTION(INT, exponent_scale)),
    [PN_OP_COLLECTIVE] =
        FIELDS(MEMBER(collective, INT, kind), MEMBER(collective, FLAG, reduction), GROUPS(sizes),
               GROUPS(strides), GROUPS(order), MEMBER(collective, INTS, sources)),
    [PN_OP_SHARDING] = FIELDS(PLAIN(INT, annotation)),
    [PN_OP_MANUAL] = FIELDS(PLAIN(INT, annotation)),
    [PN_OP_FOREIGN_CALL] =
        FIELDS(MEMBER(foreign, CUSTOM_CALL, target), MEMBER(foreign, BYTES, description),
               MEMBER(foreign, FLAG, in_place)),
    [PN_OP_SEND] = FIELDS(PLAIN(INT, channel)),
    [PN_OP_RECV] = FIELDS(PLAIN(INT, channel)),
    [PN_OP_REDUCE_WINDOW] = FIELDS(WINDOW(pn_attributes)),
    [PN_OP_SELECT_AND_SCATTER] = FIELDS(WINDOW(pn_attributes)),
    [PN_OP_CONVOLUTION] =
        BOXED(sizeof(pn_convolution), WINDOW(pn_convolution), CONVOLUTION(INTS, reversed),
              CONVOLUTION(INTS, input_dims), CONVOLUTION(INTS, kernel_dims),
              CONVOLUTION(INTS, output_dims), CONVOLUTION(INT, feature_groups),
              CONVOLUTION(INT, batch_groups), CONVOLUTION(INT, precision)),
    [PN_OP_FFT] = FIELDS(MEMBER(fft, INT, kind), MEMBER(fft, INTS, lengths)),
    [PN_OP_DFT] = FIELDS(MEMBER(dft, INT, kind), MEMBER(dft, INT, dimension),
                         MEMBER(dft, INT, length), MEMBER(dft, INT, points)),
    [PN_OP_CHOLESKY] = FIELDS(PLAIN(INT, lower)),
    [PN_OP_TRIANGULAR_SOLVE] =
        FIELDS(MEMBER(triangular_solve, INT, left_side), MEMBER(triangular_solve, INT, lower),
               MEMBER(triangular_solve, INT, unit_diagonal),
               MEMBER(triangular_solve, INT, transpose), MEMBER(triangular_solve, INT, conjugate)),
    [PN_OP_RNG_BIT_GENERATOR] = FIELDS(PLAIN(INT, algorithm)),
    [PN_OP_CUSTOM_CALL] = FIELDS(FIELD(pn_attributes, target, CUSTOM_CALL, custom_call)),
};

pn_fields pn_fields_of(pn_op op) { return op_fields[op]; }

const void *pn_field_value(pn_op op, const pn_attributes *attributes, const pn_field *field) {
  const void *fields = op_fields[op].boxed_size ? attributes->box : attributes;
  return (const char *)fields + field->offset;
}

static const char *copy_string(pn_arena *arena, const char *string) {
  return pn_bytes_copy(arena, pn_string_bytes(string)).data;
}

static void own_custom_call(pn_arena *arena, pn_custom_call *call) {
  pn_setting *settings = PN_COPY_ARRAY(arena, pn_setting, call->settings, call->setting_count);
  for (int i = 0; i < call->setting_count; i++) {
    settings[i].name = copy_string(arena, settings[i].name);
  }
  *call = (pn_custom_call){copy_string(arena, call->target), settings, call->setting_count};
}

pn_attributes pn_attributes_copy(pn_arena *arena, pn_op op, const pn_attributes *attributes) {
  pn_attributes copy = *attributes;
  pn_fields fields = op_fields[op];
  if (fields.boxed_size) copy.box = pn_arena_copy(arena, copy.box, 1, fields.boxed_size);
  PN_EACH (field, fields) {
    void *value = (void *)pn_field_value(op, &copy, field);
    if (field->kind == PN_FIELD_INTS) *(pn_ints *)value = pn_ints_copy(arena, *(pn_ints *)value);
    if (field->kind == PN_FIELD_CUSTOM_CALL) own_custom_call(arena, value);
  }
  return copy;
}

// The bytes that identify a field; for a custom call, its target's.
static pn_bytes field_bytes(const pn_field *field, const void *value) {
  const pn_ints *ints = value;
  const pn_custom_call *call = value;
  switch (field->kind) {
  case PN_FIELD_FLAG:
  case PN_FIELD_INT: return (pn_bytes){value, sizeof(int64_t)};
  case PN_FIELD_INTS: return (pn_bytes){ints->at, ints->count * sizeof(int64_t)};
  case PN_FIELD_BYTES:
  case PN_FIELD_ELEMENTS: return *(const pn_bytes *)value;
  case PN_FIELD_CUSTOM_CALL: return pn_string_bytes(call->target);
  default: return (pn_bytes){value, sizeof(pn_routine)};
  }
}

// Every pass hashes every constant again, so large ones are only sampled.
static uint64_t hash_sample(uint64_t hash, pn_bytes bytes) {
  const size_t pieces = 64, piece_size = 256;
  if (bytes.size <= pieces * piece_size) return pn_hash_bytes(hash, bytes.data, bytes.size);
  for (size_t i = 0; i < pieces; i++) {
    hash = pn_hash_bytes(hash, (const char *)bytes.data + i * (bytes.size / pieces), piece_size);
  }
  return hash;
}

uint64_t pn_attributes_hash(uint64_t hash, pn_op op, const pn_attributes *attributes) {
  PN_EACH (field, op_fields[op]) {
    hash = hash_sample(hash, field_bytes(field, pn_field_value(op, attributes, field)));
  }
  return hash;
}

static bool settings_equal(const pn_custom_call *a, const pn_custom_call *b) {
  if (a->setting_count != b->setting_count) return false;
  for (int i = 0; i < a->setting_count; i++) {
    pn_setting left = a->settings[i], right = b->settings[i];
    if (strcmp(left.name, right.name) != 0 || left.value != right.value) return false;
  }
  return true;
}

bool pn_attributes_equal(pn_op op, const pn_attributes *a, const pn_attributes *b) {
  PN_EACH (field, op_fields[op]) {
    const void *left = pn_field_value(op, a, field), *right = pn_field_value(op, b, field);
    if (!pn_bytes_equal(field_bytes(field, left), field_bytes(field, right))) return false;
    if (field->kind == PN_FIELD_CUSTOM_CALL && !settings_equal(left, right)) return false;
  }
  return true;
}
