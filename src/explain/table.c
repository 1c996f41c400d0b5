// A report as a table for a terminal.
#include "explain/words.h"

static void print_summary(pn_text *text, const pn_report *report) {
  pn_arena *arena = text->arena;
  pn_print(text, "%s on %s: %s%s, %s at the peak\n", report->name,
           pn_clean_name(arena, report->target.name), pn_show_seconds(arena, report->seconds),
           report->open_loops ? " with one iteration of each unknown loop" : "",
           pn_show_bytes(arena, (double)report->peak_bytes));
  if (report->devices > 1) {
    pn_print(text,
             "That is for each of %d devices on %d host%s. Collectives take %s, of which %s is "
             "exposed.\n",
             report->devices, report->hosts, report->hosts == 1 ? "" : "s",
             pn_show_seconds(arena, report->communication_seconds),
             pn_show_seconds(arena, report->exposed_seconds));
  }
  if (*report->measured_on) {
    pn_print(text, "Measured on %s: %s, %s at the peak\n", report->measured_on,
             pn_show_seconds(arena, report->measured_seconds),
             pn_show_bytes(arena, (double)report->measured_peak_bytes));
  }
  pn_sentences caveats = pn_caveats(arena, report);
  PN_EACH (caveat, caveats) pn_print(text, "%s\n", *caveat);
}

// Prints all but the last column, and returns where that starts.
static int print_cells(pn_text *text, const pn_report *report, const char *const cells[7]) {
  size_t start = text->size;
  pn_print(text, "%4s %8s", cells[0], cells[1]);
  if (*report->measured_on) pn_print(text, " %8s", cells[2]);
  pn_print(text, " %6s %8s %7s  %-7s  ", cells[3], cells[4], cells[5], cells[6]);
  return (int)(text->size - start);
}

static void print_step(pn_text *text, const pn_report *report, const pn_report_step *step) {
  pn_arena *arena = text->arena;
  bool works = !pn_has_bodies(step);
  const char *cells[] = {pn_format(arena, "%d", pn_step_number(report, step)),
                         pn_show_seconds(arena, step->seconds),
                         pn_show_seconds(arena, step->measured_seconds),
                         pn_show_count(arena, step->runs),
                         works ? pn_show_bytes(arena, step->bytes) : "",
                         works ? pn_show_count(arena, step->flops) : "",
                         works ? step->bound : ""};
  int indent = print_cells(text, report, cells) + 2 * step->depth + 2;
  pn_print(text, "%*s%s (%s)\n", 2 * step->depth, "", step->operations, step->method);
  if (step->sources.count) pn_print(text, "%*sat %s\n", indent, "", pn_show_sources(arena, step));
  if (step->kind == PN_STEP_COLLECTIVE && step->hidden_seconds > 0)
    pn_print(text, "%*s%s hidden\n", indent, "", pn_show_seconds(arena, step->hidden_seconds));
  if (step->unfused) pn_print(text, "%*snot fused %s\n", indent, "", step->unfused);
}

static void print_memory(pn_text *text, const pn_report *report) {
  pn_arena *arena = text->arena;
  pn_print(text, "\nMemory: %s\n", pn_show_memory(arena, report));
  if (report->peak_step) pn_print(text, "Largest at the peak, in step %d:\n", report->peak_step);
  PN_EACH (buffer, report->largest) {
    pn_print(text, "%13s  %s, %s\n", pn_show_bytes(arena, (double)buffer->bytes), buffer->type,
             buffer->origin);
  }
}

void pn_print_table(pn_text *text, const pn_report *report) {
  print_summary(text, report);
  pn_print(text, "\n");
  print_cells(text, report,
              (const char *[]){"step", "time", "measured", "runs", "bytes", "flops", "bound"});
  pn_print(text, "what\n");
  PN_EACH (step, report->steps) print_step(text, report, step);
  print_memory(text, report);
}
