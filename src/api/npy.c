// A file is a magic string, a version, the header's length, the header, and the elements. The
// header is a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
#include "api/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "executable/executable.h"

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_AT = MAGIC_BYTES + 2 };
enum { MOST_DIMS = 64, DATA_ALIGNMENT = 64 }; // As in NumPy.

// A kind and a size in bytes. The types that are missing here are all "V1".
static const char *const type_codes[PN_DTYPE_COUNT] = {
    [PN_PRED] = "b1", [PN_S8] = "i1",   [PN_S16] = "i2",   [PN_S32] = "i4",
    [PN_S64] = "i8",  [PN_U8] = "u1",   [PN_U16] = "u2",   [PN_U32] = "u4",
    [PN_U64] = "u8",  [PN_BF16] = "V2", [PN_F16] = "f2",   [PN_F32] = "f4",
    [PN_F64] = "f8",  [PN_C64] = "c8",  [PN_C128] = "c16", [PN_TOKEN] = "V0"};

typedef struct {
  pn_arena *arena;
  const char *file, *at, *end; // The end is that of the header.
} scanner;

_Noreturn static void expected_here(const scanner *s, const char *what) {
  pn_raise(s->arena, PN_INVALID_ARGUMENT, "the .npy header is damaged: expected %s at byte %td",
           what, s->at - s->file);
}

static bool accept(scanner *s, const char *token) {
  size_t size = strlen(token);
  while (s->at < s->end && isspace((unsigned char)*s->at)) s->at++;
  if (size > (size_t)(s->end - s->at) || memcmp(s->at, token, size) != 0) return false;
  s->at += size;
  return true;
}

static void expect(scanner *s, const char *token) {
  if (!accept(s, token)) expected_here(s, pn_format(s->arena, "'%s'", token));
}

// Whether another item follows in a list that ends with `closer`, perhaps after a comma.
static bool has_item(scanner *s, bool first, const char *closer) {
  if (first || accept(s, ",")) return !accept(s, closer);
  expect(s, closer);
  return false;
}

static bool is_visible(char c) { return c > ' ' && c <= '~'; } // In any locale.

static const char *read_string(scanner *s) {
  enum { MOST_KEPT_CHARACTERS = 64 };
  if (!accept(s, "'") && !accept(s, "\"")) expected_here(s, "a string");
  const char *start = s->at, quote[] = {start[-1], '\0'};
  while (s->at < s->end && *s->at != *quote && is_visible(*s->at)) s->at++;
  int size = (int)pn_min(s->at - start, MOST_KEPT_CHARACTERS);
  expect(s, quote);
  return pn_format(s->arena, "%.*s", size, start);
}

static bool at_digit(const scanner *s) { return s->at < s->end && isdigit((unsigned char)*s->at); }

static int64_t read_size(scanner *s) {
  int64_t size = 0;
  accept(s, "");
  if (!at_digit(s)) expected_here(s, "a size");
  for (; at_digit(s); s->at++) {
    if (size >= INT64_MAX / 10) expected_here(s, "a smaller size");
    size = 10 * size + (*s->at - '0');
  }
  accept(s, "L"); // Python 2 wrote one.
  return size;
}

static pn_ints read_dims(scanner *s) {
  PN_LIST(int64_t) dims = {0};
  expect(s, "(");
  while (has_item(s, !dims.count, ")")) {
    if (dims.count == MOST_DIMS) expected_here(s, "no more than 64 dimensions");
    PN_PUSH(s->arena, &dims, read_size(s));
  }
  return (pn_ints){dims.at, dims.count};
}

typedef struct {
  const char *type;
  bool fortran_order;
  pn_ints dims;
} header;

static header read_header(scanner *s) {
  enum { TYPE = 1, ORDER = 2, SHAPE = 4 };
  header read = {.type = ""};
  int given = 0;
  expect(s, "{");
  while (has_item(s, !given, "}")) {
    const char *key = read_string(s);
    expect(s, ":");
    if (strcmp(key, "descr") == 0) {
      if (accept(s, "["))
        pn_raise(s->arena, PN_UNIMPLEMENTED, "it holds records; save each field on its own");
      read.type = read_string(s);
      given |= TYPE;
    } else if (strcmp(key, "fortran_order") == 0) {
      read.fortran_order = accept(s, "True");
      if (!read.fortran_order) expect(s, "False");
      given |= ORDER;
    } else if (strcmp(key, "shape") == 0) {
      read.dims = read_dims(s);
      given |= SHAPE;
    } else {
      expected_here(s, "no keys but descr, fortran_order and shape");
    }
  }
  if (given != (TYPE | ORDER | SHAPE)) expected_here(s, "descr, fortran_order and shape");
  return read;
}

static scanner open_header(pn_arena *arena, pn_bytes file) {
  const unsigned char *bytes = file.data;
  if (pn_starts_with(file, "PK"))
    pn_raise(arena, PN_INVALID_ARGUMENT, "it is a .npz archive; unzip it, and name its .npy files");
  if (file.size < LENGTH_AT || !pn_starts_with(file, MAGIC))
    pn_raise(arena, PN_INVALID_ARGUMENT, "it is not a .npy file; write it with numpy.save");
  int major = bytes[MAGIC_BYTES], minor = bytes[MAGIC_BYTES + 1];
  if (major < 1 || major > 3 || minor) {
    pn_raise(arena, PN_UNIMPLEMENTED, "it has .npy version %d.%d, but Pinion reads 1.0 to 3.0",
             major, minor);
  }
  size_t start = LENGTH_AT + (major == 1 ? 2 : 4);
  uint32_t length = 0;
  if (file.size >= start) memcpy(&length, bytes + LENGTH_AT, start - LENGTH_AT);
  if (file.size < start + length) pn_raise(arena, PN_DATA_LOSS, "it ends inside its header");
  const char *text = file.data;
  return (scanner){arena, text, text + start, text + start + length};
}

static pn_dtype dtype_of(pn_arena *arena, const char *type, pn_dtype expected) {
  const char *code = type + (*type && strchr("<>|=", *type));
  for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
    if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) return dtype;
  }
  if (strcmp(code, "f1") == 0) return PN_F8E5M2; // The only one that ml_dtypes calls a float.
  if (strcmp(code, "V1") != 0)
    pn_raise(arena, PN_UNIMPLEMENTED, "it holds NumPy's type '%s', which StableHLO lacks", type);
  if (!type_codes[expected]) return expected;
  pn_raise(arena, PN_INVALID_ARGUMENT,
           "it holds anonymous bytes, which can only stand for a narrow type that is expected");
}

static const void *reverse_bytes(pn_arena *arena, const char *data, int64_t size, int width) {
  char *reversed = PN_NEW_ARRAY(arena, char, size);
  for (int64_t i = 0; i < size; i++) reversed[i] = data[i ^ (width - 1)];
  return reversed;
}

// NumPy takes any byte but 0 for true.
static const void *normalise_booleans(pn_arena *arena, const char *data, int64_t size) {
  char *booleans = PN_NEW_ARRAY(arena, char, size);
  for (int64_t i = 0; i < size; i++) booleans[i] = (char)(data[i] != 0);
  return booleans;
}

static const int64_t *fortran_strides(pn_arena *arena, pn_ints dims, int64_t stride) {
  int64_t *strides = PN_NEW_ARRAY(arena, int64_t, dims.count);
  for (int i = 0; i < dims.count; stride *= dims.at[i++]) strides[i] = stride;
  return strides;
}

pn_npy pn_read_npy(pn_arena *arena, pn_bytes file, pn_dtype expected) {
  scanner s = open_header(arena, file);
  header read = read_header(&s);
  pn_npy npy = {.dtype = dtype_of(arena, read.type, expected), .dims = read.dims, .data = s.end};
  int64_t size = pn_array_bytes(npy.dtype, npy.dims);
  int64_t present = (int64_t)file.size - (s.end - s.file);
  if (size < 0) pn_raise(arena, PN_INVALID_ARGUMENT, "its shape is too large to address");
  if (present < size) {
    pn_raise(arena, PN_DATA_LOSS, "it ends after %" PRId64 " of its %" PRId64 " bytes of data",
             present, size);
  }
  if (!size) return npy;
  if (npy.dtype == PN_PRED) npy.data = normalise_booleans(arena, npy.data, size);
  if (*read.type == '>')
    npy.data = reverse_bytes(arena, npy.data, size, pn_dtype_bytes(pn_real_dtype(npy.dtype)));
  if (read.fortran_order)
    npy.byte_strides = fortran_strides(arena, npy.dims, pn_dtype_bytes(npy.dtype));
  return npy;
}

pn_bytes pn_npy_header(pn_arena *arena, pn_dtype dtype, pn_ints dims) {
  if (dims.count > MOST_DIMS)
    pn_raise(arena, PN_UNIMPLEMENTED, "a .npy file has at most %d dimensions", MOST_DIMS);
  uint16_t length = 0;
  pn_text text = {.arena = arena};
  pn_append(&text, MAGIC, MAGIC_BYTES);
  pn_append(&text, (char[]){1, 0}, 2);
  pn_append(&text, &length, sizeof length);
  const char *code = type_codes[dtype] ? type_codes[dtype] : "V1";
  pn_print(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
           pn_dtype_bytes(dtype) > 1 ? '<' : '|', code);
  PN_EACH (size, dims) pn_print(&text, "%" PRId64 ",", *size);
  pn_print(&text, ")}");
  pn_print(&text, "%*s\n", (int)(DATA_ALIGNMENT - 1 - text.size % DATA_ALIGNMENT), "");
  length = (uint16_t)(text.size - LENGTH_AT - sizeof length);
  memcpy(text.data + LENGTH_AT, &length, sizeof length);
  return pn_text_bytes(&text);
}
