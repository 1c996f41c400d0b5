// The runtime cannot say what parameters a kernel takes, but a note in its code object does, in
// MessagePack: {"amdhsa.kernels": [{".name": ..., ".args": [{".size": ..., ".value_kind": ...}]}]}.
#include <string.h>

#include "device/hip/hip.h"

// `at` is NULL once the bytes have turned out to be something else.
typedef struct {
  const unsigned char *at, *end;
} reader;

typedef struct {
  enum { OTHER, NUMBER, TEXT, ARRAY, MAP } kind;
  uint64_t size; // A number's value, a text's bytes, or how many items or pairs follow.
  pn_bytes text; // Empty unless it is one.
} token;

static const unsigned char *take(reader *r, uint64_t count) {
  const unsigned char *start = r->at && count <= (uint64_t)(r->end - r->at) ? r->at : NULL;
  r->at = start ? start + count : NULL;
  return start;
}

static uint64_t take_number(reader *r, int bytes) {
  const unsigned char *digits = take(r, (uint64_t)bytes);
  uint64_t value = 0;
  for (int i = 0; digits && i < bytes; i++) value = value << 8 | digits[i];
  return value;
}

static token take_head(reader *r) {
  unsigned first = (unsigned)take_number(r, 1);
  if (first < 0x80) return (token){NUMBER, .size = first};
  if (first < 0xa0) return (token){first < 0x90 ? MAP : ARRAY, .size = first & 0xf};
  if (first < 0xc0) return (token){TEXT, .size = first & 0x1f};
  if (first >= 0xcc && first <= 0xd3)
    return (token){NUMBER, .size = take_number(r, 1 << (first & 3))};
  if (first >= 0xd9 && first <= 0xdb)
    return (token){TEXT, .size = take_number(r, 1 << (first - 0xd9))};
  if (first >= 0xdc && first <= 0xdf)
    return (token){first < 0xde ? ARRAY : MAP, .size = take_number(r, 2 << (first & 1))};
  if (first > 0xc3 && first < 0xe0) r->at = NULL; // No code object has these.
  return (token){.kind = OTHER};
}

static token next(reader *r) {
  token found = take_head(r);
  if (found.kind == TEXT) found.text = (pn_bytes){take(r, found.size), found.size};
  return r->at ? found : (token){.kind = OTHER};
}

static void skip(reader *r) {
  for (uint64_t left = 1; left && r->at; left--) {
    token found = next(r);
    left += found.kind == MAP ? 2 * found.size : found.kind == ARRAY ? found.size : 0;
  }
}

// The first token of a key's value in the map at `map`. Its items are then at `rest`.
static token member(reader map, const char *key, reader *rest) {
  token head = next(&map);
  for (uint64_t i = 0; head.kind == MAP && i < head.size && map.at; i++, skip(&map)) {
    if (!pn_spells(next(&map).text, key)) continue;
    *rest = map;
    return next(rest);
  }
  return (token){.kind = OTHER};
}

static int sizes_of(reader kernel, size_t *sizes, int capacity) {
  reader each = {0}, unused;
  token all = member(kernel, ".args", &each);
  int count = 0;
  for (uint64_t i = 0; all.kind == ARRAY && i < all.size; i++, skip(&each)) {
    if (pn_starts_with(member(each, ".value_kind", &unused).text, "hidden_")) break;
    token size = member(each, ".size", &unused);
    if (size.kind != NUMBER || !size.size || size.size > UINT16_MAX || count == capacity) return -1;
    sizes[count++] = size.size;
  }
  return count;
}

int pn_hip_parameter_sizes(pn_bytes code, const char *symbol, size_t *sizes, int capacity) {
  static const char note[] = "\x20\0\0\0AMDGPU\0"; // Its type and its padded name.
  reader all = {memmem(code.data, code.size, note, sizeof note),
                (const unsigned char *)code.data + code.size};
  reader each = {0}, unused;
  take(&all, sizeof note);
  token kernels = member(all, "amdhsa.kernels", &each);
  for (uint64_t i = 0; kernels.kind == ARRAY && i < kernels.size && each.at; i++, skip(&each)) {
    if (pn_spells(member(each, ".name", &unused).text, symbol))
      return sizes_of(each, sizes, capacity);
  }
  return -1;
}
