// The steps of a report: their order, how often they run, and why they are separate.
#include <string.h>

#include "base/numbers.h"
#include "explain/describe.h"
#include "explain/words.h"
#include "ir/print.h"

typedef struct {
  pn_report *report;
  const struct pn_kernel *const *kernels;
  pn_map traffic;
  PN_LIST(const pn_step *) steps;
  pn_map step_of;   // From the address of a task to its step.
  pn_map writer_of; // From the id of a tensor to the latest step that wrote it.
  int producer;     // The latest step that wrote what the current one reads.
} reporter;

static void remember(reporter *r, pn_map *map, const void *key, size_t size) {
  *pn_map_slot(&r->report->arena, map, key, size) =
      PN_COPY_ARRAY(&r->report->arena, int, &r->steps.count, 1);
}

static int recall(const pn_map *map, const void *key, size_t size) {
  const int *number = pn_map_get(map, key, size);
  return number ? *number : 0;
}

static void note_use(void *context, pn_tensor *tensor, bool written) {
  reporter *r = context;
  int writer = recall(&r->writer_of, &tensor->id, sizeof tensor->id);
  if (writer < r->steps.count && writer > r->producer) r->producer = writer;
  if (written) remember(r, &r->writer_of, &tensor->id, sizeof tensor->id);
}

// What keeps a step from taking in its neighbours, whatever they are.
static const char *why_closed(const pn_step *step) {
  if (!step->task) return NULL;
  switch (step->task->kind) {
  case PN_TASK_ROUTINE:
    if (pn_calls_library(step->task->routine)) return "is a library call";
    // Falls through.
  case PN_TASK_OWN_EMITTER: return "has kernels of its own";
  case PN_TASK_FOREIGN_CALL: return "calls an FFI handler";
  case PN_TASK_COLLECTIVE: return "is a collective";
  case PN_TASK_TRANSFER: return "calls the host";
  default: return "is control flow";
  }
}

static const char *why_refused(pn_arena *arena, const pn_refusal *refusal) {
  switch (refusal->reason) {
  case PN_TOO_LARGE: return "one kernel would be too large";
  case PN_STEP_BETWEEN: return "another step has to run between them";
  case PN_NO_SLICING: return "its blocks would need one another's results";
  default:
    return pn_format(arena, "one kernel would cost %s, and two cost %s",
                     pn_show_seconds(arena, refusal->together),
                     pn_show_seconds(arena, refusal->apart));
  }
}

static const char *why_unfused(const reporter *r, const pn_step *step, int parent) {
  pn_arena *arena = &r->report->arena;
  int other = recall(&r->step_of, &step->refusal.other, sizeof(const pn_task *));
  // If another step comes between, the one that this step reads from says more.
  if (step->refusal.reason == PN_STEP_BETWEEN && r->producer > other &&
      why_closed(r->steps.at[r->producer - 1]))
    other = 0;
  if (other && other != r->steps.count)
    return pn_format(arena, "with step %d: %s", other, why_refused(arena, &step->refusal));
  if (!r->producer || r->report->steps.at[r->producer - 1].parent != parent) return NULL;
  const pn_step *producer = r->steps.at[r->producer - 1];
  const char *whose = why_closed(step) ? "this" : "that";
  const char *why = why_closed(step) ? why_closed(step) : why_closed(producer);
  if (why) return pn_format(arena, "with step %d: %s step %s", r->producer, whose, why);
  why = "a copy or a shared launch is placed after fusing";
  PN_EACH (part, producer->parts) {
    if ((*part)->partials.count) why = "its blocks leave partial results to be combined";
  }
  return pn_format(arena, "with step %d: %s", r->producer, why);
}

static void add_step(reporter *r, const pn_step *step, const struct pn_kernel *kernel,
                     pn_report_step entry) {
  pn_report *report = r->report;
  PN_PUSH(&report->arena, &r->steps, step);
  pn_describe_step(&report->arena, &report->target, step, &r->traffic, kernel, &entry);
  PN_EACH (part, step->parts) {
    PN_EACH (placed, (*part)->fusion->tasks)
      remember(r, &r->step_of, &(*placed)->task, sizeof(const pn_task *));
  }
  r->producer = 0;
  pn_visit_step(&report->target, step, note_use, r);
  entry.unfused = why_unfused(r, step, entry.parent);
  PN_PUSH(&report->arena, &report->steps, entry);
}

static double add_block(reporter *r, const pn_block *block, const pn_commands *commands,
                        pn_report_step place);

// Control flow arrives priced for its own decisions, and gains the time of its bodies.
static void add_bodies(reporter *r, const pn_task *task, const pn_command *command, int number) {
  pn_report_step owner = r->report->steps.at[number - 1];
  double share = owner.kind == PN_STEP_REPEAT ? (double)task->node->attributes.repeat.trips
                                              : 1.0 / task->bodies.count;
  for (int body = 0; body < task->bodies.count; body++) {
    pn_report_step place = {
        .parent = number, .depth = owner.depth + 1, .body = body, .runs = owner.runs * share};
    owner.seconds += share * add_block(r, task->bodies.at[body], &command->bodies.at[body], place);
  }
  if (owner.kind == PN_STEP_WHILE) owner.iteration_seconds = owner.seconds;
  r->report->steps.at[number - 1] = owner;
}

static double add_block(reporter *r, const pn_block *block, const pn_commands *commands,
                        pn_report_step place) {
  double head_start = place.runs > 1 ? pn_head_start_time(&r->report->target) : 0;
  int next = 0, *numbers = PN_NEW_ARRAY(&r->report->arena, int, block->steps.count);
  PN_EACH (step, block->steps) {
    const pn_command *last = NULL;
    int first = next;
    while (next < commands->count && commands->at[next].step == place.position)
      last = &commands->at[next++];
    bool is_one_kernel = next == first + 1 && last->kind == PN_COMMAND_LAUNCH;
    add_step(r, step, is_one_kernel ? r->kernels[last->launch.kernel] : NULL, place);
    int number = numbers[place.position++] = r->steps.count;
    if (last && last->bodies.count) add_bodies(r, step->task, last, number);
    pn_report_step *entry = &r->report->steps.at[number - 1];
    if (entry->kind == PN_STEP_KERNEL) entry->hidden_seconds = head_start;
    head_start = entry->kind == PN_STEP_KERNEL ? pn_head_start_time(&r->report->target) : 0;
    r->report->open_loops += entry->iteration_seconds > 0;
  }
  return pn_hide_collectives(r->report, block, numbers);
}

static void add_gatherings(pn_report *report, const pn_module *module) {
  pn_arena *arena = &report->arena;
  pn_map said = {0};
  PN_EACH (each, module->gatherings) {
    pn_source_location place = each->location;
    char *sentence = pn_format(
        arena, "The %s at %s:%d needs dimension %d of %s whole, so each device gathers it.",
        each->op, place.file ? place.file : "?", place.line, each->dimension,
        pn_type_name(arena, each->type));
    void **slot = pn_map_slot(arena, &said, sentence, strlen(sentence));
    if (!*slot) PN_PUSH(arena, &report->gatherings, pn_clean_name(arena, sentence));
    *slot = sentence;
  }
}

void pn_fill_report(pn_report *report, const pn_plan *plan, const pn_commands *commands,
                    const struct pn_kernel *const *kernels) {
  report->name = pn_clean_name(&report->arena, plan->module->name);
  report->target = *plan->target;
  report->devices = (int)pn_max((int64_t)plan->module->replicas * plan->module->partitions, 1);
  report->hosts = (int)pn_ceil_div(report->devices, pn_cluster_of(plan->target).host_devices);
  reporter r = {report, kernels, .traffic = pn_find_traffic(&report->arena, plan)};
  report->seconds = add_block(&r, plan->main, commands, (pn_report_step){.runs = 1});
  pn_describe_memory(report, plan, r.steps.at);
  add_gatherings(report, plan->module);
}
