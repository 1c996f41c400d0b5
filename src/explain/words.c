#include "explain/words.h"

#include <iconv.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

static const char *scaled(pn_arena *arena, double value, const char *const *units, int count) {
  int unit = 0;
  for (; value >= 999.5 && unit < count - 1; unit++) value /= 1000;
  return pn_format(arena, value < 999.5 ? "%.3g%s" : "%.0f%s", value, units[unit]);
}

const char *pn_show_seconds(pn_arena *arena, double seconds) {
  static const char *const units[] = {" ns", " us", " ms", " s"};
  return isnan(seconds) ? "-"
         : seconds == 0 ? "0"
                        : scaled(arena, seconds * 1e9, units, PN_COUNT_OF(units));
}

const char *pn_show_bytes(pn_arena *arena, double bytes) {
  static const char *const units[] = {" B", " kB", " MB", " GB", " TB"};
  return scaled(arena, bytes, units, PN_COUNT_OF(units));
}

const char *pn_show_count(pn_arena *arena, double count) {
  static const char *const units[] = {"", " k", " M", " G", " T", " P"};
  return scaled(arena, count, units, PN_COUNT_OF(units));
}

const char *pn_step_kind_name(pn_step_kind kind) {
  static const char *const names[] = {"kernel", "library", "transfer", "collective",
                                      "repeat", "while",   "case"};
  return names[kind];
}

const char *pn_clean_name(pn_arena *arena, const char *name) {
  char *clean = pn_format(arena, "%s", name), *next = clean;
  bool ascii = true;
  for (unsigned char *c = (unsigned char *)clean; *c; c++) {
    if (*c < ' ' || *c == 0x7f) *c = '?';
    ascii &= *c < 0x80;
  }
  if (ascii) return clean;
  size_t left = strlen(clean), room = 4 * left;
  char *wide = PN_NEW_ARRAY(arena, char, room);
  iconv_t decoder = iconv_open("UCS-4LE", "UTF-8");
  while (iconv(decoder, &next, &left, &wide, &room) == (size_t)-1 && *next != '?') *next = '?';
  iconv_close(decoder);
  return clean;
}

const char *pn_escaped(pn_arena *arena, const char *words) {
  pn_text text = {.arena = arena};
  for (const char *c = pn_clean_name(arena, words); *c; c++) {
    strchr("&<>\"'", *c) ? pn_print(&text, "&#%d;", *c) : pn_append(&text, c, 1);
  }
  return text.size ? text.data : "";
}

const char *pn_show_sources(pn_arena *arena, const pn_report_step *step) {
  enum { MOST_SHOWN = 6 };
  pn_text text = {.arena = arena};
  const char *last = "";
  for (int i = 0; i < pn_min(step->sources.count, MOST_SHOWN); i++) {
    const char *source = step->sources.at[i], *slash = strrchr(source, '/');
    size_t file = (size_t)(strrchr(source, ':') - source) + 1;
    if (strncmp(source, last, file) == 0) {
      pn_print(&text, ", %s", source + file);
    } else {
      pn_print(&text, "%s%s", i ? "; " : "", slash ? slash + 1 : source);
    }
    last = source;
  }
  pn_print(&text, "%s", step->sources.count > MOST_SHOWN ? ", ..." : "");
  return text.data;
}

const char *pn_show_memory(pn_arena *arena, const pn_report *report) {
  return pn_format(arena, "%s of arguments, %s of results, %s of constants, %s of scratch",
                   pn_show_bytes(arena, (double)report->argument_bytes),
                   pn_show_bytes(arena, (double)report->result_bytes),
                   pn_show_bytes(arena, (double)report->constant_bytes),
                   pn_show_bytes(arena, (double)report->scratch_bytes));
}

pn_sentences pn_caveats(pn_arena *arena, const pn_report *report) {
  pn_sentences caveats = {0};
  for (int s = 0; s < report->steps.count; s++) {
    double each = report->steps.at[s].iteration_seconds;
    if (each <= 0) continue;
    PN_PUSH(arena, &caveats,
            pn_format(arena,
                      "Step %d loops an unknown number of times. The total counts one iteration; "
                      "each further one adds %s.",
                      s + 1, pn_show_seconds(arena, each)));
  }
  PN_EACH (sentence, report->gatherings) PN_PUSH(arena, &caveats, *sentence);
  if (!report->target.measured) {
    PN_PUSH(arena, &caveats, "This device's rates are estimates, not measurements.");
  }
  if (report->peak_bytes > report->target.memory_bytes) {
    PN_PUSH(arena, &caveats,
            pn_format(arena, "The program does not fit in this device's %s.",
                      pn_show_bytes(arena, (double)report->target.memory_bytes)));
  }
  return caveats;
}
