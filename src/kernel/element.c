#include "kernel/element.h"

#include <string.h>

#include "base/numbers.h"
#include "kernel/math/formula.h"
#include "kernel/math/integer.h"
#include "kernel/math/narrow.h"

enum { WORD_BYTES = 4, VECTOR_BYTES = 16 };

pn_dtype pn_register_type(pn_dtype dtype) {
  if (pn_dtypes[dtype].bits >= 32) return pn_real_dtype(dtype);
  if (pn_is_float(dtype)) return PN_F32;
  if (pn_is_integer(dtype)) return pn_is_signed(dtype) ? PN_S32 : PN_U32;
  return PN_PRED;
}

pn_element pn_element_constant(pn_kernel_builder *k, pn_dtype dtype, const void *bytes) {
  pn_dtype part = pn_real_dtype(dtype), word = pn_dtypes[part].bits == 64 ? PN_U64 : PN_U32;
  size_t size = (size_t)pn_dtype_bytes(part);
  pn_reg parts[2] = {0};
  for (int i = 0; i <= pn_is_complex(dtype); i++) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)bytes + i * size, size);
    if (dtype == PN_PRED) bits = bits != 0;
    parts[i] = pn_element_from_bits(k, part, pn_k_bits(k, word, bits)).re;
  }
  return (pn_element){dtype, parts[0], parts[1]};
}

pn_element pn_element_zero(pn_kernel_builder *k, pn_dtype dtype) {
  static const uint64_t parts[2];
  return pn_element_constant(k, dtype, parts);
}

// Whether every value of `from` is one of the narrow float type `to`.
static bool fits_narrow_float(pn_dtype from, pn_dtype to) {
  return pn_is_half(to) && pn_dtypes[from].bits <= 8 &&
         pn_dtypes[from].exponent_bits <= pn_dtypes[to].exponent_bits;
}

static pn_reg convert_to_integer(pn_kernel_builder *k, pn_reg x, pn_dtype from, pn_dtype to) {
  const int bits = pn_dtypes[to].bits;
  if (pn_is_integer(from)) {
    bool widens = pn_dtypes[from].bits < bits && (pn_is_signed(to) || pn_is_unsigned(from));
    return widens ? pn_k_convert(k, x, pn_register_type(to)) : pn_wrap(k, x, to);
  }
  x = pn_k_convert(k, x, pn_register_type(to));
  if (bits >= 32) return x;
  int64_t limit = (int64_t)pn_bit(bits - pn_is_signed(to));
  x = BINARY(PN_K_MIN, x, limit - 1);
  return pn_is_signed(to) ? BINARY(PN_K_MAX, x, -limit) : x;
}

static pn_reg convert_part(pn_kernel_builder *k, pn_reg x, pn_dtype from, pn_dtype to) {
  if (from == to) return x;
  if (to == PN_PRED) return NE(x, 0);
  if (from == PN_PRED) {
    pn_reg number = pn_k_convert(k, x, pn_register_type(to));
    return to == PN_F8E8M0FNU ? pn_narrow_round(k, number, to) : number;
  }
  if (pn_is_integer(to)) return convert_to_integer(k, x, from, to);
  if (!pn_is_narrow_float(to) || fits_narrow_float(from, to)) {
    return pn_k_convert(k, x, pn_register_type(to));
  }
  return pn_narrow_round(k, pn_dtypes[from].bits <= 16 ? pn_k_convert(k, x, PN_F32) : x, to);
}

pn_element pn_element_convert(pn_kernel_builder *k, pn_element x, pn_dtype dtype) {
  pn_dtype from = pn_real_dtype(x.dtype), to = pn_real_dtype(dtype);
  pn_element result = {.dtype = dtype, .re = convert_part(k, x.re, from, to)};
  if (pn_is_complex(dtype)) result.im = x.im ? convert_part(k, x.im, from, to) : LIKE(result.re, 0);
  return result;
}

pn_element pn_element_select(pn_kernel_builder *k, pn_reg condition, pn_element yes,
                             pn_element no) {
  yes.re = SELECT(condition, yes.re, no.re);
  if (yes.im) yes.im = SELECT(condition, yes.im, no.im);
  return yes;
}

pn_element pn_element_select_exactly(pn_kernel_builder *k, pn_reg condition, pn_element yes,
                                     pn_element no) {
  if (!pn_is_native_f16(k, yes.dtype)) return pn_element_select(k, condition, yes, no);
  return (pn_element){PN_F16, pn_select_f16(k, condition, yes.re, no.re), 0};
}

pn_element pn_element_shuffle(pn_kernel_builder *k, pn_shuffle_kind kind, pn_element x,
                              pn_reg lane) {
  x.re = pn_k_shuffle(k, kind, x.re, lane);
  if (x.im) x.im = pn_k_shuffle(k, kind, x.im, lane);
  return x;
}

pn_reg pn_element_to_bits(pn_kernel_builder *k, pn_element x) {
  if (x.dtype == PN_PRED) return pn_k_convert(k, x.re, PN_U32);
  if (pn_is_narrow_float(x.dtype)) return pn_narrow_encode(k, x.re, x.dtype);
  if (pn_is_signed(x.dtype)) return pn_zero_extend(k, x.re, pn_dtypes[x.dtype].bits);
  pn_reg bits = pn_as_unsigned(k, x.re);
  if (!x.im) return bits;
  pn_reg upper = SHL(pn_k_convert(k, pn_as_unsigned(k, x.im), PN_U64), 32);
  return OR(pn_k_convert(k, bits, PN_U64), upper);
}

pn_element pn_element_from_bits(pn_kernel_builder *k, pn_dtype dtype, pn_reg bits) {
  pn_element x = {.dtype = dtype};
  if (dtype == PN_PRED) {
    x.re = NE(AND(bits, 1), 0);
  } else if (pn_is_integer(dtype)) {
    x.re = pn_wrap(k, bits, dtype);
  } else if (pn_is_complex(dtype)) {
    x.re = pn_as_float(k, pn_wrap(k, bits, PN_U32));
    x.im = pn_as_float(k, pn_wrap(k, SHR(bits, 32), PN_U32));
  } else {
    x.re = pn_is_narrow_float(dtype) ? pn_narrow_decode(k, bits, dtype) : pn_as_float(k, bits);
  }
  return x;
}

// How adjacent elements travel: in moves of `items` items each, all of one type.
typedef struct {
  pn_dtype item_type;
  int items, elements; // In one move.
  int packed;          // Elements in one item, or 0 if items are the elements' own registers.
} transfer;

static transfer plan_transfer(pn_dtype dtype, int count) {
  int size = pn_dtype_bytes(dtype), bytes = (int)pn_min((int64_t)count * size, VECTOR_BYTES);
  transfer t = {.elements = bytes / size};
  if (size >= WORD_BYTES) {
    t.item_type = pn_register_type(dtype);
  } else {
    t.item_type = bytes == 1 ? PN_U8 : bytes == 2 ? PN_U16 : PN_U32;
    t.packed = pn_dtype_bytes(t.item_type) / size;
  }
  t.items = bytes / pn_dtype_bytes(t.item_type);
  return t;
}

static pn_element unpack(pn_kernel_builder *k, pn_dtype dtype, pn_reg word, int position) {
  int shift = position * pn_dtype_bytes(dtype) * 8;
  if (dtype == PN_PRED) return (pn_element){dtype, NE(AND(word, (int64_t)0xff << shift), 0), 0};
  if (dtype == PN_BF16 && shift) return (pn_element){dtype, pn_as_float(k, AND(word, -0x10000)), 0};
  return pn_element_from_bits(k, dtype, SHR(word, shift));
}

static pn_reg pack(pn_kernel_builder *k, const pn_element *elements, int count) {
  pn_dtype dtype = elements->dtype;
  if (count == 2 && pn_is_half(dtype)) {
    return pn_narrow_encode_pair(k, elements[0].re, elements[1].re, dtype);
  }
  pn_reg word = pn_element_to_bits(k, elements[0]);
  for (int i = 1; i < count; i++) {
    word = OR(word, SHL(pn_element_to_bits(k, elements[i]), i * pn_dtype_bytes(dtype) * 8));
  }
  return word;
}

void pn_element_load(pn_kernel_builder *k, pn_address from, pn_dtype dtype, int count,
                     pn_element *out) {
  transfer t = plan_transfer(dtype, count);
  for (; count > 0; count -= t.elements, from.offset += VECTOR_BYTES) {
    pn_reg items[VECTOR_BYTES / WORD_BYTES];
    pn_k_load(k, from, t.item_type, t.items, items);
    for (const pn_reg *item = items; item < items + t.items; item++) {
      for (int i = 0; i < t.packed; i++) *out++ = unpack(k, dtype, *item, i);
      if (t.packed) continue;
      *out = (pn_element){.dtype = dtype, .re = *item};
      if (pn_is_complex(dtype)) out->im = *++item;
      out++;
    }
  }
}

void pn_element_store(pn_kernel_builder *k, pn_address to, int count, const pn_element *elements,
                      pn_reg guard) {
  transfer t = plan_transfer(elements->dtype, count);
  for (; count > 0; count -= t.elements, to.offset += VECTOR_BYTES) {
    pn_reg items[VECTOR_BYTES / WORD_BYTES];
    for (int i = 0; i < t.items; elements += t.packed ? t.packed : 1) {
      items[i++] = t.packed ? pack(k, elements, t.packed) : elements->re;
      if (elements->im) items[i++] = elements->im;
    }
    pn_k_store(k, to, t.item_type, t.items, items, guard);
  }
}

pn_element_variable pn_element_declare(pn_kernel_builder *k, pn_dtype dtype) {
  pn_element_variable variable = {.dtype = dtype, .re = pn_k_variable(k, pn_register_type(dtype))};
  if (pn_is_complex(dtype)) variable.im = pn_k_variable(k, pn_register_type(dtype));
  return variable;
}

pn_element_variable pn_element_declare_exactly(pn_kernel_builder *k, pn_dtype dtype) {
  if (!pn_is_native_f16(k, dtype)) return pn_element_declare(k, dtype);
  return (pn_element_variable){dtype, pn_k_variable(k, PN_U32), .holds_bits = true};
}

pn_element pn_element_get(pn_kernel_builder *k, pn_element_variable variable) {
  pn_element x = {.dtype = variable.dtype, .re = pn_k_get(k, variable.re)};
  if (pn_is_complex(x.dtype)) x.im = pn_k_get(k, variable.im);
  return variable.holds_bits ? pn_element_from_bits(k, x.dtype, x.re) : x;
}

void pn_element_set(pn_kernel_builder *k, pn_element_variable variable, pn_element x) {
  pn_k_set(k, variable.re, variable.holds_bits ? pn_f16_word(k, x.re) : x.re);
  if (x.im) pn_k_set(k, variable.im, x.im);
}
