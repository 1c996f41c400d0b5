// Random edits rarely get past the verifier, so half of them change one size, type or op in every
// place where it stands. That leaves valid programs of extreme shapes.
#include <ctype.h>
#include <string.h>

#include "base/numbers.h"
#include "program.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

static const char *const sizes[] = {"0",    "1",    "2",          "3",          "17",
                                    "128",  "1025", "65537",      "1048576",    "2147483647",
                                    "4096", "33",   "2147483648", "4294967297", "1099511627776"};
static const char *const types[] = {"i1",  "i4",  "ui8", "i16",  "i32",      "ui32",        "i64",
                                    "f16", "f32", "f64", "bf16", "f8E4M3FN", "complex<f32>"};
static const char *const ops[] = {"add", "subtract", "multiply", "divide",  "remainder", "power",
                                  "and", "or",       "xor",      "maximum", "minimum"};

typedef struct {
  const char *const *words;
  int count;
} family;

static bool stands_at(const uint8_t *data, size_t size, size_t at, const char *word,
                      size_t length) {
  if (!at || at + length >= size || memcmp(data + at, word, length) != 0) return false;
  // Such as %17, %cst_17 and %arg17.
  bool name = data[at - 1] == '%' || data[at - 1] == '_' || data[at - 1] == 'g';
  bool number = isdigit((unsigned char)word[0]);
  return !name && !isdigit(data[at + length]) &&
         !(number && isalnum(data[at - 1]) && data[at - 1] != 'x');
}

static size_t replace_all(uint8_t *data, size_t size, size_t capacity, const char *old,
                          const char *fresh) {
  size_t from = strlen(old), to = strlen(fresh);
  for (size_t at = 0; at < size && size + to - from <= capacity; at++) {
    if (!stands_at(data, size, at, old, from)) continue;
    memmove(data + at + to, data + at + from, size - at - from);
    memcpy(data + at, fresh, to); // NOLINT(bugprone-not-null-terminated-result)
    size += to - from;
    at += to;
  }
  return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  static const family families[] = {
      {sizes, PN_COUNT_OF(sizes)}, {types, PN_COUNT_OF(types)}, {ops, PN_COUNT_OF(ops)}};
  int choice = rand_r(&seed) % 8;
  if (!size || choice > 3) return LLVMFuzzerMutate(data, size, capacity);
  family from = families[choice % PN_COUNT_OF(families)];
  char old[24] = "";
  for (size_t at = (size_t)rand_r(&seed) % size; at < size && !*old; at++) {
    for (int i = 0; from.words != sizes && i < from.count; i++) {
      if (stands_at(data, size, at, from.words[i], strlen(from.words[i])))
        memcpy(old, from.words[i], strlen(from.words[i]) + 1);
    }
    if (from.words != sizes || !at || !strchr("<x", data[at - 1])) continue;
    for (size_t i = 0; i + 1 < sizeof old && at + i < size && isdigit(data[at + i]); i++)
      old[i] = (char)data[at + i];
  }
  if (!*old) return LLVMFuzzerMutate(data, size, capacity);
  return replace_all(data, size, capacity, old, from.words[rand_r(&seed) % from.count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  compile_anywhere(data, size);
  return 0;
}
