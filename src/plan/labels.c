// The names under which steps appear in dumps, reports and traces.
#include "plan/plan.h"

enum { MOST_NAMED_OPS = 6 };

static const char *op_name(const pn_node *node) {
  if (node->op == PN_OP_ROUTINE) return pn_routine_name(node->attributes.routine);
  if (node->op == PN_OP_FOREIGN_CALL) return node->attributes.foreign.target.target;
  if (node->op == PN_OP_COLLECTIVE) return pn_collective_name(&node->attributes.collective);
  const pn_attention *how = node->op == PN_OP_ATTENTION ? node->attributes.attention : NULL;
  return how && !how->finds_max && how->shift < 0 ? "pairwise" : pn_ops[node->op].name;
}

bool pn_name_op(pn_op_names *names, const pn_node *node) {
  if (names->named[node->op]) return false;
  names->named[node->op] = true;
  if (names->count <= MOST_NAMED_OPS) {
    pn_print(&names->text, "%s%s", names->count ? ", " : "",
             names->count < MOST_NAMED_OPS ? op_name(node) : "...");
  }
  names->count++;
  return true;
}

typedef struct {
  pn_op_names ops;
  pn_source_location location; // The first that is known.
} label;

static void name_task(label *l, const pn_task *task) {
  if (task->node && pn_name_op(&l->ops, task->node) && !l->location.file)
    l->location = task->node->location;
}

static label name_step(pn_arena *arena, const pn_step *step) {
  label l = {.ops.text.arena = arena};
  if (step->task) name_task(&l, step->task);
  PN_EACH (part, step->parts) {
    PN_EACH (placed, (*part)->fusion->tasks) name_task(&l, (*placed)->task);
  }
  return l;
}

const char *pn_step_label(pn_arena *arena, const pn_step *step) {
  label l = name_step(arena, step);
  if (!l.ops.count) pn_print(&l.ops.text, "copy");
  if (l.location.file) pn_print(&l.ops.text, " at %s:%d", l.location.file, l.location.line);
  return l.ops.text.data;
}

static void print_scopes(pn_text *text, const pn_source_location *location) {
  if (location->call) print_scopes(text, location->call);
  if (location->name) pn_print(text, "%s%s", text->size ? "/" : "", location->name);
}

const char *pn_step_scope(pn_arena *arena, const pn_step *step) {
  label l = name_step(arena, step);
  pn_text text = {.arena = arena};
  print_scopes(&text, &l.location);
  return text.size ? text.data : "";
}
