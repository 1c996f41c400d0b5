// Bytecode's primitive encodings. Every read is checked against the end of its cursor.
#include <limits.h>
#include <string.h>

#include "base/numbers.h"
#include "read/bytecode/bytecode.h"

void pn_corrupt(const pn_cursor *cursor, const char *problem) {
  pn_raise(cursor->file->arena, PN_INVALID_ARGUMENT, "corrupt MLIR bytecode at byte %td: %s",
           cursor->at - cursor->file->start, problem);
}

pn_bytes pn_take_bytes(pn_cursor *cursor, uint64_t size) {
  if (size > (uint64_t)(cursor->end - cursor->at)) pn_corrupt(cursor, "the data ends too soon");
  cursor->at += size;
  return (pn_bytes){cursor->at - size, size};
}

uint8_t pn_take_byte(pn_cursor *cursor) { return *(const uint8_t *)pn_take_bytes(cursor, 1).data; }

// The first byte has a trailing zero for each byte that follows it.
uint64_t pn_take_varint(pn_cursor *cursor) {
  unsigned first = pn_take_byte(cursor);
  if (first & 1) return first >> 1;
  int more = first ? __builtin_ctz(first) : 8;
  uint64_t rest = 0;
  memcpy(&rest, pn_take_bytes(cursor, more).data, more);
  return first ? rest << (7 - more) | first >> (more + 1) : rest;
}

uint64_t pn_take_flagged(pn_cursor *cursor, bool *flag) {
  uint64_t bits = pn_take_varint(cursor);
  *flag = bits & 1;
  return bits >> 1;
}

uint64_t pn_take_zigzag(pn_cursor *cursor) {
  uint64_t bits = pn_take_varint(cursor);
  return bits >> 1 ^ -(bits & 1);
}

int pn_checked_index(const pn_cursor *cursor, uint64_t index, int count) {
  if (index >= (uint64_t)count) pn_corrupt(cursor, "an index is out of range");
  return (int)index;
}

int pn_checked_count(const pn_cursor *cursor, uint64_t count) {
  if (count > (uint64_t)pn_min(cursor->end - cursor->at, INT_MAX)) {
    pn_corrupt(cursor, "a list is longer than the data");
  }
  return (int)count;
}

int pn_take_count(pn_cursor *cursor) { return pn_checked_count(cursor, pn_take_varint(cursor)); }

int pn_take_index(pn_cursor *cursor, int count) {
  return pn_checked_index(cursor, pn_take_varint(cursor), count);
}

pn_bytes pn_take_string(pn_cursor *cursor) {
  int index = pn_take_index(cursor, cursor->file->strings.count);
  const char *const *string = &cursor->file->strings.at[index];
  return (pn_bytes){string[0], (size_t)(string[1] - string[0] - 1)};
}
