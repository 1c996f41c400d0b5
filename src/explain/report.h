// A report: what a plan will cost and why, as plain data that outlives the plan.
#pragma once

#include "base/list.h"
#include "base/text.h"
#include "executable/executable.h"
#include "pinion/explain.h"
#include "target/target.h"

typedef enum {
  PN_STEP_KERNEL,
  PN_STEP_LIBRARY,
  PN_STEP_TRANSFER,
  PN_STEP_COLLECTIVE,
  // These have the steps of their bodies after them.
  PN_STEP_REPEAT,
  PN_STEP_WHILE,
  PN_STEP_CASE,
} pn_step_kind;

// One of the numbers that the model was given.
typedef struct {
  const char *name;
  double value;
} pn_quantity;

typedef PN_LIST(pn_quantity) pn_quantities;

// Steps are numbered from 1. Times and counts are those of one execution, in which a loop of
// unknown length runs once and each branch of a case is as likely as any other.
typedef struct {
  pn_step_kind kind;
  int parent, depth; // The number of the control flow that it is in, or 0; and how many enclose it.
  int body, position; // Which of its parent's bodies it is in, and where.
  const char *operations, *method;
  PN_LIST(const char *) sources; // Each "file:line".
  double runs;                   // In one run of the program.
  double seconds, bytes, flops;
  double iteration_seconds; // What one more iteration adds, if it has a loop of unknown length.
  double hidden_seconds; // Behind the end of the kernel before it, or a collective's behind steps.
  double deciding_seconds; // Of control flow: its time without that of its bodies.
  double measured_seconds; // NaN unless measured.
  const char *bound;       // The resource that limits it.
  const char *unfused;     // Why it is not part of an earlier step; NULL if none is related.
  int64_t live_bytes;
  PN_LIST(pn_quantities) inputs; // For each part.
} pn_report_step;

typedef struct {
  const char *type, *origin;
  int64_t bytes;
} pn_report_buffer;

struct pn_report {
  pn_arena arena; // Owns everything below.
  const char *name;
  pn_target target;
  PN_LIST(pn_report_step) steps;
  double seconds;
  int devices, hosts;
  double communication_seconds, exposed_seconds; // Of all collectives, and what they add to a run.
  int open_loops;                                // Those of unknown length.
  PN_LIST(const char *) gatherings; // A sentence for each op that could not work on a split array.

  // The four add up to the peak. Scratch holds every temporary.
  int64_t argument_bytes, result_bytes, constant_bytes, scratch_bytes, peak_bytes;
  int peak_step;
  PN_LIST(pn_report_buffer) largest; // At that step, in falling order.

  char measured_on[sizeof(((pn_target *)0)->name)]; // Empty unless measured.
  double measured_seconds;
  int64_t measured_peak_bytes;
};

static inline bool pn_has_bodies(const pn_report_step *step) {
  return step->kind >= PN_STEP_REPEAT;
}

static inline int pn_step_number(const pn_report *report, const pn_report_step *step) {
  return (int)(step - report->steps.at) + 1;
}

struct pn_kernel;
struct pn_plan;

// Fills in all but the measurements. Raises on the report's arena.
void pn_fill_report(pn_report *report, const struct pn_plan *plan, const pn_commands *commands,
                    const struct pn_kernel *const *kernels);

// table.c, json.c and html.c
void pn_print_table(pn_text *text, const pn_report *report);
void pn_print_json(pn_text *text, const pn_report *report);
void pn_print_html(pn_text *text, const pn_report *report);
