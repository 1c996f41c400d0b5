// The memory of a report: how much is in use at each step, and what fills it at the peak.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "executable/executable.h"
#include "explain/describe.h"
#include "ir/print.h"

enum { MOST_LISTED = 8 };

static void add_buffer(pn_report *report, pn_type type, const char *origin) {
  PN_PUSH(&report->arena, &report->largest,
          (pn_report_buffer){pn_type_name(&report->arena, type), origin, pn_byte_size(type)});
}

static int64_t add_port(pn_report *report, const pn_value *value, const char *role, int index) {
  add_buffer(report, value->type, pn_format(&report->arena, "%s %d", role, index));
  return pn_round_up(pn_byte_size(value->type), PN_TENSOR_ALIGNMENT);
}

static void add_ports(pn_report *report, const pn_plan *plan) {
  const pn_graph *main = plan->module->main;
  for (int p = 0; p < main->parameters.count; p++) {
    if (plan->module->parameters[p].memory != PN_IN_DEVICE) continue;
    report->argument_bytes += add_port(report, main->parameters.at[p], "argument", p);
  }
  for (int r = 0; r < main->results.count; r++) {
    if (plan->donors[r] >= 0 || plan->module->result_memories[r] != PN_IN_DEVICE) continue;
    report->result_bytes += add_port(report, main->results.at[r], "result", r);
  }
}

// A tensor has no shape, but the task that writes it usually knows one.
static void find_shape(const pn_task *task, const pn_tensor *tensor, pn_type *type) {
  for (int i = 0; task->node && i < pn_min(task->write_count, task->node->results.count); i++) {
    pn_type result = task->node->results.at[i]->type;
    if (pn_tensor_root(pn_task_output(task, i)) == tensor &&
        pn_element_count(result) == tensor->count)
      type->dims = result.dims;
  }
}

static void add_temporary(pn_report *report, const pn_tensor *tensor, const pn_step *step,
                          int number) {
  pn_type type = {tensor->dtype, {&tensor->count, 1}};
  if (step->task) find_shape(step->task, tensor, &type);
  PN_EACH (part, step->parts) {
    PN_EACH (placed, (*part)->fusion->tasks) find_shape((*placed)->task, tensor, &type);
  }
  bool is_workspace = step->task && step->task->workspace == tensor;
  add_buffer(
      report, type,
      pn_format(&report->arena, "%s step %d", is_workspace ? "workspace of" : "from", number));
}

static int by_size(const void *left, const void *right) {
  const pn_report_buffer *a = left, *b = right;
  return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                              : strverscmp(a->origin, b->origin);
}

void pn_describe_memory(pn_report *report, const pn_plan *plan, const pn_step *const *steps) {
  add_ports(report, plan);
  report->constant_bytes = plan->constant_bytes;
  report->scratch_bytes =
      plan->scratch_bytes ? pn_max(plan->scratch_bytes, PN_SMALLEST_SCRATCH) : 0;
  int64_t live = report->argument_bytes + report->result_bytes + report->constant_bytes;
  report->peak_bytes = live + report->scratch_bytes;

  int moments = 2 * report->steps.count + 2;
  int64_t *changes = PN_NEW_ARRAY(&report->arena, int64_t, moments);
  int *number_at = PN_NEW_ARRAY(&report->arena, int, moments);
  PN_EACH (life, plan->lives) {
    changes[life->first] += pn_tensor_bytes(life->tensor);
    changes[life->last + 1] -= pn_tensor_bytes(life->tensor);
  }
  for (int s = 0, now = 0; s < report->steps.count; s++) {
    while (now < steps[s]->moment) live += changes[++now];
    number_at[now] = s + 1;
    report->steps.at[s].live_bytes = live;
    if (!s || live > report->steps.at[report->peak_step - 1].live_bytes) report->peak_step = s + 1;
  }

  PN_EACH (life, plan->lives) {
    int peak = steps[report->peak_step - 1]->moment, born = number_at[life->first];
    if (life->first <= peak && peak <= life->last)
      add_temporary(report, life->tensor, steps[born - 1], born);
  }
  PN_EACH (constant, plan->constants) {
    add_buffer(report, (pn_type){(*constant)->dtype, {&(*constant)->count, 1}}, "constant");
  }
  if (report->largest.count)
    qsort(report->largest.at, (size_t)report->largest.count, sizeof(pn_report_buffer), by_size);
  report->largest.count = (int)pn_min(report->largest.count, MOST_LISTED);
}
