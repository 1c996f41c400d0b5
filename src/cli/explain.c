// The commands of the cost model: explain and calibrate.
#include "pinion/explain.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

// A NULL path is standard output, which main checks at the end.
static void write_text(const char *path, const char *text) {
  if (path) {
    check(pn_save_text(path, text));
  } else {
    fputs(text, stdout);
  }
}

static void write_report(pn_report *report, pn_report_format format, const char *path) {
  const char *text = NULL;
  check(pn_report_print(report, format, &text));
  write_text(path, text);
}

void explain(const request *given) {
  if (given->operand_count != 1) die(EXIT_USAGE, "explain takes one file");
  input program = read_input(given->operands[0]);
  pn_explain_options options = {.device = given->device || given->measure ? given->device : "h100",
                                .topology = given->topology};
  if (given->measure) check(pn_meter_open(&options.meter));
  pn_report *report = NULL;
  check(pn_explain(program.data, program.size, program.name, &options, &report));
  if (given->html) write_report(report, PN_REPORT_HTML, given->html);
  write_report(report, given->json ? PN_REPORT_JSON : PN_REPORT_TABLE, NULL);
  pn_report_destroy(report);
  pn_meter_close(options.meter);
  free(program.data);
}

static void show_progress(void *context, const char *rate, int done, int count) {
  (void)context;
  fprintf(stderr, "[%d/%d] %s\n", done + 1, count, rate);
}

void calibrate(const request *given) {
  if (given->operand_count || given->output_count > 1)
    die(EXIT_USAGE, "calibrate takes no file but that of one --output");
  pn_meter *meter = NULL;
  char *profile = NULL;
  check(pn_meter_open(&meter));
  check(pn_calibrate(meter, given->device, show_progress, NULL, &profile));
  write_text(given->outputs[0], profile);
  free(profile);
  pn_meter_close(meter);
}
