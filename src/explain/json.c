// A report as JSON, with one step on a line.
#include <math.h>

#include "explain/words.h"

enum { FORMAT_VERSION = 1 };

// Starts a member, or with a NULL name an element, after whatever came before it.
static void begin(pn_text *text, const char *name) {
  char last = text->data[text->size - 1];
  pn_print(text, "%s", last == '{' || last == '[' || last == '\n' ? "" : ", ");
  if (name) pn_print(text, "\"%s\": ", name);
}

static void string(pn_text *text, const char *name, const char *value) {
  begin(text, name);
  pn_print(text, value ? "\"" : "null");
  for (const char *c = value; c && *c; c++) {
    if (*c == '"' || *c == '\\') pn_append(text, "\\", 1);
    pn_append(text, c, 1);
  }
  if (value) pn_print(text, "\"");
}

static void number(pn_text *text, const char *name, double value) {
  begin(text, name);
  if (isfinite(value)) {
    pn_print(text, value == floor(value) ? "%.0f" : "%.6g", value);
  } else {
    pn_print(text, "null");
  }
}

static void nest(pn_text *text, const char *name, const char *bracket) {
  begin(text, name);
  pn_print(text, "%s", bracket);
}

static void print_step(pn_text *text, const pn_report *report, const pn_report_step *step) {
  pn_print(text, "%s\n{", step == report->steps.at ? "" : ",");
  number(text, "step", pn_step_number(report, step));
  number(text, "parent", step->parent ? (double)step->parent : NAN);
  string(text, "kind", pn_step_kind_name(step->kind));
  string(text, "operations", step->operations);
  string(text, "method", step->method);
  nest(text, "sources", "[");
  PN_EACH (source, step->sources) string(text, NULL, *source);
  pn_print(text, "]");
  number(text, "runs", step->runs);
  number(text, "seconds", step->seconds);
  number(text, "hidden_seconds", step->hidden_seconds);
  number(text, "iteration_seconds", step->iteration_seconds > 0 ? step->iteration_seconds : NAN);
  number(text, "measured_seconds", step->measured_seconds);
  number(text, "bytes", step->bytes);
  number(text, "flops", step->flops);
  string(text, "bound", step->bound);
  string(text, "not_fused", step->unfused);
  number(text, "live_bytes", (double)step->live_bytes);
  nest(text, "model_inputs", "[");
  PN_EACH (part, step->inputs) {
    nest(text, NULL, "{");
    PN_EACH (input, *part) number(text, input->name, input->value);
    pn_print(text, "}");
  }
  pn_print(text, "]}");
}

static void print_memory(pn_text *text, const pn_report *report) {
  nest(text, "memory", "{");
  number(text, "arguments", (double)report->argument_bytes);
  number(text, "results", (double)report->result_bytes);
  number(text, "constants", (double)report->constant_bytes);
  number(text, "scratch", (double)report->scratch_bytes);
  number(text, "peak_step", report->peak_step ? (double)report->peak_step : NAN);
  nest(text, "largest", "[");
  PN_EACH (buffer, report->largest) {
    nest(text, NULL, "{");
    string(text, "type", buffer->type);
    string(text, "origin", buffer->origin);
    number(text, "bytes", (double)buffer->bytes);
    pn_print(text, "}");
  }
  pn_print(text, "]}");
}

void pn_print_json(pn_text *text, const pn_report *report) {
  pn_print(text, "{");
  number(text, "format", FORMAT_VERSION);
  string(text, "name", report->name);
  string(text, "device", pn_clean_name(text->arena, report->target.name));
  number(text, "seconds", report->seconds);
  number(text, "devices", report->devices);
  number(text, "hosts", report->hosts);
  number(text, "communication_seconds", report->communication_seconds);
  number(text, "exposed_seconds", report->exposed_seconds);
  number(text, "unknown_loops", report->open_loops);
  number(text, "peak_bytes", (double)report->peak_bytes);
  string(text, "measured_on", *report->measured_on ? report->measured_on : NULL);
  number(text, "measured_seconds", *report->measured_on ? report->measured_seconds : NAN);
  number(text, "measured_peak_bytes",
         *report->measured_on ? (double)report->measured_peak_bytes : NAN);
  nest(text, "notes", "[");
  pn_sentences caveats = pn_caveats(text->arena, report);
  PN_EACH (caveat, caveats) string(text, NULL, *caveat);
  pn_print(text, "],\n");
  print_memory(text, report);
  pn_print(text, ",\n\"steps\": [");
  PN_EACH (step, report->steps) print_step(text, report, step);
  pn_print(text, "]}\n");
}
