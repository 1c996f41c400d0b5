#include "target/profile.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

enum { FORMAT_VERSION = 1 };

typedef struct {
  const char *key;
  enum { TEXT, FLAG, INT, LONG, REAL } type;
  size_t offset, size;
  double least, most;
  const char *comment;
} field;

#define PLACE(member) offsetof(pn_target, member), sizeof(((pn_target *)0)->member)
#define FIELD(member, type, least, most, comment) \
  { .key = #member, type, PLACE(member), least, most, comment }

// A cluster's keys may be left out, and are then 0.
#define CLUSTER_FIELD(member, type, least, most) \
  { .key = #member, type, PLACE(cluster.member), least, most, NULL }

// The ranges admit any GPU, and keep the planner's arithmetic from overflowing.
static const field fields[] = {
    FIELD(name, TEXT, 0, 0, NULL),
    FIELD(architecture, TEXT, 0, 0, NULL),
    FIELD(measured, FLAG, 0, 1, "False if the rates are estimated from a datasheet"),
    FIELD(compute_capability, INT, 0, 999, "0 unless NVIDIA's"),
    FIELD(processors, INT, 1, 1e4, NULL),
    FIELD(wave_size, INT, 32, 64, NULL),
    FIELD(block_threads, INT, 256, 1024, NULL),
    FIELD(processor_threads, INT, 1024, 8192, NULL),
    FIELD(processor_blocks, INT, 1, 256, NULL),
    FIELD(processor_registers, INT, 32768, 1e6, "Of 32 bits"),
    FIELD(vector_bytes, INT, 16, 32, "The widest load of one thread"),
    FIELD(sector_bytes, INT, 32, 64, "The least that memory moves"),
    FIELD(block_shared_bytes, LONG, 23 << 10, 1e7, NULL),
    FIELD(processor_shared_bytes, LONG, 32 << 10, 1e7, NULL),
    FIELD(cache_bytes, LONG, 1 << 16, 1e10, "Last level"),
    FIELD(memory_bytes, LONG, 1 << 20, 1e14, NULL),
    FIELD(clock_hz, REAL, 1e6, 1e11, NULL),
    FIELD(f32_lanes, REAL, 1, 4096, "Operations a clock on one processor"),
    FIELD(f64_lanes, REAL, 0.1, 4096, NULL),
    FIELD(matrix_flops, REAL, 0, 1e18, "A second, as a large bf16 product achieves"),
    FIELD(memory_bandwidth, REAL, 1e5, 1e15, "Bytes a second, as a copy achieves"),
    FIELD(cache_bandwidth, REAL, 1e5, 1e15, NULL),
    FIELD(memory_latency, REAL, 1e-9, 1e-2, "Seconds"),
    FIELD(cache_latency, REAL, 1e-9, 1e-2, NULL),
    FIELD(launch_seconds, REAL, 1e-9, 1, "What one more kernel adds to a run"),
    FIELD(compile_seconds, REAL, 0, 1e-2, "For one instruction of a kernel"),
    CLUSTER_FIELD(host_devices, INT, 1, 65536),
    CLUSTER_FIELD(link_bandwidth, REAL, 1e5, 1e15),
    CLUSTER_FIELD(link_latency, REAL, 1e-9, 1),
    CLUSTER_FIELD(switch_bandwidth, REAL, 1e5, 1e15),
    CLUSTER_FIELD(network_bandwidth, REAL, 1e5, 1e15),
    CLUSTER_FIELD(network_latency, REAL, 1e-9, 1),
};

static bool is_optional(const field *f) { return f->offset >= offsetof(pn_target, cluster); }

typedef struct {
  const char *name, *line, *at;
  int line_number;
  bool has_format;
  uint64_t given; // The fields.
} reader;

PN_PRINTF(2, 3) static pn_status fail(const reader *r, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(PN_INVALID_ARGUMENT, format, values);
  va_end(values);
  return pn_status_in(status, "%s:%d:%d", r->name, r->line_number, (int)(r->at - r->line) + 1);
}

static void skip_blanks(reader *r) { r->at += strspn(r->at, " \t"); }
static int word_length(const reader *r) { return (int)strcspn(r->at, " \t\r\n=#"); }

static bool is_word(const reader *r, const char *word) {
  return word_length(r) == (int)strlen(word) && strncmp(r->at, word, strlen(word)) == 0;
}

static pn_status read_text(reader *r, const field *f, char *out) {
  char quote = *r->at;
  size_t length = quote ? strcspn(r->at + 1, (char[]){quote, '\\', '\r', '\n', 0}) : 0;
  if ((quote != '"' && quote != '\'') || r->at[1 + length] != quote)
    return fail(r, "%s must be text in quotes, with no backslash", f->key);
  if (!length || length >= f->size)
    return fail(r, "%s must be 1 to %zu bytes long", f->key, f->size - 1);
  memcpy(out, r->at + 1, length);
  r->at += length + 2;
  return NULL;
}

static pn_status read_number(reader *r, const field *f, double *out) {
  char digits[64] = "";
  int length = word_length(r), kept = 0;
  for (int i = 0; i < length && length < (int)sizeof digits; i++) {
    if (r->at[i] != '_') digits[kept++] = r->at[i];
  }
  *out = f->type != FLAG       ? pn_parse_number(digits)
         : is_word(r, "true")  ? 1
         : is_word(r, "false") ? 0
                               : NAN;
  if (f->type == FLAG && isnan(*out)) return fail(r, "%s must be true or false", f->key);
  if (!(*out >= f->least && *out <= f->most) || (f->type != REAL && *out != floor(*out))) {
    return fail(r, "%s must be a%s number from %g to %g, not '%.*s'", f->key,
                f->type == REAL ? "" : " whole", f->least, f->most, length, r->at);
  }
  // The limits of 32 and 64, or 16 and 32, have nothing between them.
  if (f->most == 2 * f->least && *out != f->least && *out != f->most)
    return fail(r, "%s must be %g or %g", f->key, f->least, f->most);
  r->at += length;
  return NULL;
}

static pn_status read_value(reader *r, const field *f, pn_target *target) {
  void *member = (char *)target + f->offset;
  if (f->type == TEXT) return read_text(r, f, member);
  double value = 0;
  PN_TRY(read_number(r, f, &value));
  if (f->type == FLAG) *(bool *)member = value != 0;
  if (f->type == INT) *(int *)member = (int)value;
  if (f->type == LONG) *(int64_t *)member = (int64_t)value;
  if (f->type == REAL) *(double *)member = value;
  return NULL;
}

static pn_status read_equals(reader *r) {
  r->at += word_length(r);
  skip_blanks(r);
  if (*r->at != '=') return fail(r, "expected '='");
  r->at++;
  skip_blanks(r);
  return NULL;
}

static pn_status read_format(reader *r) {
  if (!is_word(r, "format")) return fail(r, "a profile starts with 'format = %d'", FORMAT_VERSION);
  PN_TRY(read_equals(r));
  const char *start = r->at;
  double version = 0;
  PN_TRY(read_number(r, &(field){"format", INT, .least = 1, .most = 1e6}, &version));
  r->has_format = true;
  if (version == FORMAT_VERSION) return NULL;
  r->at = start;
  return fail(r, "this Pinion reads format %d, not %g; upgrade it", FORMAT_VERSION, version);
}

static pn_status read_entry(reader *r, pn_target *target) {
  if (!r->has_format) return read_format(r);
  int f = 0;
  while (f < PN_COUNT_OF(fields) && !is_word(r, fields[f].key)) f++;
  if (f == PN_COUNT_OF(fields)) return fail(r, "unknown key '%.*s'", word_length(r), r->at);
  if (pn_has_bit(r->given, f)) return fail(r, "%s is given twice", fields[f].key);
  r->given |= pn_bit(f);
  PN_TRY(read_equals(r));
  return read_value(r, &fields[f], target);
}

pn_status pn_parse_profile(const char *text, const char *name, pn_target *out) {
  *out = (pn_target){0};
  reader r = {name, .at = pn_without_byte_order_mark(pn_string_bytes(text)).data};
  do {
    r.line = r.at;
    r.line_number++;
    skip_blanks(&r);
    if (!strchr("#\r\n", *r.at)) PN_TRY(read_entry(&r, out));
    skip_blanks(&r);
    if (!strchr("#\r\n", *r.at)) return fail(&r, "expected the end of the line");
    r.at += strcspn(r.at, "\r\n");
    r.at += strncmp(r.at, "\r\n", 2) == 0;
  } while (*r.at++);
  r.at--;
  if (!r.has_format) return read_format(&r);
  for (int f = 0; f < PN_COUNT_OF(fields); f++) {
    if (!pn_has_bit(r.given, f) && !is_optional(&fields[f]))
      return fail(&r, "%s is missing", fields[f].key);
  }
  bool is_amd = strncmp(out->architecture, "gfx", 3) == 0 && !out->compute_capability;
  bool is_opencl = strncmp(out->architecture, PN_PLAIN_OPENCL, strlen(PN_PLAIN_OPENCL)) == 0 &&
                   !out->compute_capability;
  out->libraries = is_amd ? PN_LIBRARIES_ROCM : is_opencl ? PN_LIBRARIES_NONE : PN_LIBRARIES_CUDA;
  if (!pn_is_power_of_two(out->block_threads) || (!is_opencl && out->block_threads < 1024))
    return fail(&r, "block_threads must be 1024, or for OpenCL also 256 or 512");
  if (is_opencl && out->wave_size != 32) return fail(&r, "wave_size must be 32 for OpenCL");
  out->code = pn_gpu_code(out);
  return NULL;
}

void pn_print_profile(pn_text *text, const pn_target *target) {
  const int comment_column = 32;
  pn_print(text, "format = %d\n", FORMAT_VERSION);
  for (const field *f = fields; f < fields + PN_COUNT_OF(fields); f++) {
    const void *member = (const char *)target + f->offset;
    if (is_optional(f) && memcmp(member, &(double){0}, f->size) == 0) continue;
    size_t start = text->size;
    pn_print(text, "%s = ", f->key);
    if (f->type == TEXT) pn_print(text, "\"%s\"", (const char *)member);
    if (f->type == FLAG) pn_print(text, "%s", *(const bool *)member ? "true" : "false");
    if (f->type == INT) pn_print(text, "%d", *(const int *)member);
    if (f->type == LONG) pn_print(text, "%lld", (long long)*(const int64_t *)member);
    if (f->type == REAL) pn_print(text, "%.4g", *(const double *)member);
    int padding = (int)pn_max(comment_column - (int)(text->size - start), 1);
    if (f->comment) pn_print(text, "%*s# %s", padding, "", f->comment);
    pn_print(text, "\n");
  }
}
