// The wording that the table, the JSON and the page share.
#pragma once

#include "explain/report.h"

// Three digits and a unit, such as "12.5 us", "3 MB" and "140 G".
const char *pn_show_seconds(pn_arena *arena, double seconds);
const char *pn_show_bytes(pn_arena *arena, double bytes);
const char *pn_show_count(pn_arena *arena, double count);

const char *pn_step_kind_name(pn_step_kind kind);

// A name from the user's program as valid UTF-8, with "?" for control characters and stray bytes.
const char *pn_clean_name(pn_arena *arena, const char *name);

const char *pn_escaped(pn_arena *arena, const char *words); // Cleaned, and safe within HTML.

// The step's lines without their folders, such as "model.py:12, 14; nn.py:3".
const char *pn_show_sources(pn_arena *arena, const pn_report_step *step);

const char *pn_show_memory(pn_arena *arena, const pn_report *report); // The parts of the peak.

// What the reader should know about the totals, a sentence each.
typedef PN_LIST(const char *) pn_sentences;
pn_sentences pn_caveats(pn_arena *arena, const pn_report *report);
