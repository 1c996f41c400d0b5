#include "read/text/scanner.h"

#include <string.h>

static bool is_word_character(char c) {
  return pn_is_digit(c) || pn_is_letter(c) || c == '_' || c == '.' || c == '$';
}

// The length of the white space at `at`: ASCII's, a no-break space or a byte order mark.
static int space_at(const char *at) {
  if (*at == ' ' || (*at >= '\t' && *at <= '\r')) return 1;
  if (at[0] == '\xC2' && at[1] == '\xA0') return 2;
  return at[0] == '\xEF' && at[1] == '\xBB' && at[2] == '\xBF' ? 3 : 0;
}

void pn_scanner_move(pn_scanner *scanner, const char *to) {
  for (size_t skipped = 1; skipped; to += skipped) {
    skipped = to[0] == '/' && to[1] == '/' ? strcspn(to, "\r\n") : (size_t)space_at(to);
  }
  scanner->at = to;
}

pn_scanner pn_scanner_over(pn_arena *arena, pn_bytes text, const char *name) {
  const char *copy = pn_bytes_copy(arena, text).data;
  pn_scanner scanner = {arena, copy, .end = copy + text.size, .name = pn_format(arena, "%s", name),
                        .number.arena = arena};
  pn_scanner_move(&scanner, copy);
  return scanner;
}

pn_source_location pn_scanner_location(pn_scanner *scanner) {
  if (!scanner->counted || scanner->counted > scanner->at) {
    scanner->counted = scanner->line_start = scanner->start;
    scanner->line = 1;
  }
  for (const char *c = scanner->counted; c < scanner->at; c++) {
    if (*c > '\r' || (*c != '\n' && (*c != '\r' || c[1] == '\n'))) continue;
    scanner->line += scanner->line < INT32_MAX;
    scanner->line_start = c + 1;
  }
  scanner->counted = scanner->at;
  int column = (int)pn_min(scanner->at - scanner->line_start + 1, INT32_MAX);
  return (pn_source_location){scanner->name, scanner->line, .column = column};
}

void pn_syntax_error(pn_scanner *scanner, const char *format, ...) {
  pn_text message = {.arena = scanner->arena};
  va_list values;
  va_start(values, format);
  pn_vprint(&message, format, values);
  va_end(values);
  pn_source_location place = pn_scanner_location(scanner);
  pn_raise(scanner->arena, PN_INVALID_ARGUMENT, "%s:%d:%d: %s", place.file, place.line,
           place.column, message.data);
}

void pn_unexpected(pn_scanner *scanner, const char *expected) {
  if (scanner->at == scanner->end) {
    pn_syntax_error(scanner, "expected %s, but the text ends", expected);
  }
  int size = 0;
  while (size < 24 && scanner->at[size] > ' ' && scanner->at[size] <= '~') size++;
  if (size) pn_syntax_error(scanner, "expected %s, but found '%.*s'", expected, size, scanner->at);
  pn_syntax_error(
      scanner, "expected %s, but found the byte 0x%02X; a program is MLIR bytecode or UTF-8 text",
      expected, (unsigned char)*scanner->at);
}

bool pn_next_is(const pn_scanner *scanner, const char *token) {
  const char *at = scanner->at;
  for (; *token; token++, at++) {
    if (*at != *token) return false;
  }
  return !is_word_character(at[-1]) || !is_word_character(*at);
}

bool pn_accept(pn_scanner *scanner, const char *token) {
  if (!pn_next_is(scanner, token)) return false;
  pn_scanner_move(scanner, scanner->at + strlen(token));
  return true;
}

void pn_consume(pn_scanner *scanner, const char *token) {
  if (!pn_accept(scanner, token)) pn_unexpected(scanner, pn_format(scanner->arena, "'%s'", token));
}

bool pn_next_item(pn_scanner *scanner, const char *closer, int items_so_far) {
  if (pn_accept(scanner, closer)) return false;
  if (items_so_far && !pn_accept(scanner, ",")) {
    pn_unexpected(scanner, pn_format(scanner->arena, "',' or '%s'", closer));
  }
  return true;
}

pn_bytes pn_scan_word(pn_scanner *scanner) {
  const char *start = scanner->at, *end = start + (*start && strchr("%#!^", *start));
  while (is_word_character(*end) || (*end == '-' && *start == '%')) end++;
  pn_scanner_move(scanner, end);
  return (pn_bytes){start, (size_t)(end - start)};
}

static int hex_digit(char c) {
  if (pn_is_digit(c)) return c - '0';
  return (c | ' ') >= 'a' && (c | ' ') <= 'f' ? (c | ' ') - 'a' + 10 : -1;
}

// The byte that two hexadecimal digits spell, or -1.
static int hex_byte(const char *at) {
  if (hex_digit(at[0]) < 0 || hex_digit(at[1]) < 0) return -1;
  return hex_digit(at[0]) << 4 | hex_digit(at[1]);
}

// The closing quote of the string that starts at `quote`.
static const char *string_end(pn_scanner *scanner, const char *quote) {
  for (const char *at = quote + 1;; at += 2) {
    at += strcspn(at, "\"\\\n");
    if (*at == '"') return at;
    if (*at != '\\' || !at[1]) break;
  }
  scanner->at = quote;
  pn_syntax_error(scanner, "this string has no closing quote");
}

pn_bytes pn_scan_string(pn_scanner *scanner) {
  const char *end = string_end(scanner, scanner->at);
  char *string = PN_NEW_ARRAY(scanner->arena, char, end - scanner->at), *out = string;
  for (const char *at = scanner->at + 1; at < end; at++, out++) {
    *out = *at;
    if (*at != '\\') continue;
    int byte = hex_byte(++at);
    *out = (char)(byte >= 0 ? byte : *at == 'n' ? '\n' : *at == 't' ? '\t' : *at);
    at += byte >= 0;
  }
  pn_scanner_move(scanner, end + 1);
  return (pn_bytes){string, (size_t)(out - string)};
}

const char *pn_scan_name(pn_scanner *scanner) {
  if (*scanner->at == '"') return pn_scan_string(scanner).data;
  if (!is_word_character(*scanner->at)) pn_unexpected(scanner, "a name");
  return pn_bytes_copy(scanner->arena, pn_scan_word(scanner)).data;
}

pn_bytes pn_scan_hex_string(pn_scanner *scanner) {
  const char *end = string_end(scanner, scanner->at), *digits = scanner->at + strlen("\"0x");
  if (strncmp(scanner->at, "\"0x", strlen("\"0x")) != 0) pn_unexpected(scanner, "hexadecimal data");
  size_t size = (size_t)(end - digits + 1) / 2;
  uint8_t *bytes = PN_NEW_ARRAY(scanner->arena, uint8_t, size);
  for (size_t i = 0; i < size; i++) {
    int byte = hex_byte(digits + 2 * i);
    if (byte < 0) pn_unexpected(scanner, "pairs of hexadecimal digits");
    bytes[i] = (uint8_t)byte;
  }
  pn_scanner_move(scanner, end + 1);
  return (pn_bytes){bytes, size};
}

// Accepts what fits `bits` bits as a signed or an unsigned number.
static uint64_t scan_bits(pn_scanner *scanner, int bits) {
  bool negative = *scanner->at == '-';
  const char *at = scanner->at + negative;
  if (!pn_is_digit(*at)) pn_unexpected(scanner, "an integer");
  int base = at[0] == '0' && at[1] == 'x' && hex_digit(at[2]) >= 0 ? 16 : 10;
  uint64_t value = 0, largest = negative ? pn_bit(bits - 1) : UINT64_MAX >> (64 - bits);
  for (at += base == 16 ? 2 : 0; hex_digit(*at) >= 0 && hex_digit(*at) < base; at++) {
    if (__builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, hex_digit(*at), &value) || value > largest) {
      pn_syntax_error(scanner, "this number does not fit %d bits", bits);
    }
  }
  pn_scanner_move(scanner, at);
  return (negative ? -value : value) & UINT64_MAX >> (64 - bits);
}

int64_t pn_scan_integer(pn_scanner *scanner) { return (int64_t)scan_bits(scanner, 64); }

static double scan_decimal(pn_scanner *scanner) {
  const char *start = scanner->at, *at = start + (*start == '-');
  if (!pn_is_digit(*at)) pn_unexpected(scanner, "a number");
  while (pn_is_digit(*at)) at++;
  for (at += *at == '.'; pn_is_digit(*at);) at++;
  if ((*at | ' ') == 'e') {
    const char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
    while (pn_is_digit(*exponent)) at = ++exponent;
  }
  scanner->number.size = 0;
  pn_append(&scanner->number, start, (size_t)(at - start));
  pn_scanner_move(scanner, at);
  return pn_parse_number(scanner->number.data);
}

uint64_t pn_scan_element(pn_scanner *scanner, pn_dtype dtype) {
  if (dtype == PN_PRED && pn_accept(scanner, "true")) return 1;
  if (dtype == PN_PRED && pn_accept(scanner, "false")) return 0;
  bool is_hex = scanner->at[0] == '0' && scanner->at[1] == 'x';
  if (!pn_is_float(dtype) || is_hex) return scan_bits(scanner, pn_dtypes[dtype].bits);
  return pn_encode_float(dtype, scan_decimal(scanner));
}

void pn_skip_brackets(pn_scanner *scanner) {
  const char *at = scanner->at;
  int64_t open = 0;
  do {
    if (!*at) pn_syntax_error(scanner, "this bracket is never closed");
    if (*at == '"') at = string_end(scanner, at);
    if (at[0] == '-' && at[1] == '>') {
      at++;
    } else {
      open += (strchr("<([{", *at) != NULL) - (strchr(">)]}", *at) != NULL);
    }
    at++;
  } while (open > 0);
  pn_scanner_move(scanner, at);
}
