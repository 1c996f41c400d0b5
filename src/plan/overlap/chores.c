#include "plan/overlap/chores.h"

typedef struct {
  pn_planner *planner;
  pn_map held; // By the id of a root.
  pn_chore *current;
} finder;

static void depend(finder *f, pn_chore *earlier) {
  pn_chore *later = f->current;
  if (!earlier || earlier == later) return;
  if (earlier->after.count && earlier->after.at[earlier->after.count - 1] == later) return;
  PN_PUSH(f->planner->arena, &earlier->after, later);
  PN_PUSH(f->planner->arena, &later->before, earlier);
}

// Collectives may pass one another, since all devices get the same plan, but no other effect. In a
// branch they may not: devices that took different ones could be meeting.
static void note_use(void *context, pn_tensor *tensor, bool written) {
  finder *f = context;
  pn_arena *arena = f->planner->arena;
  tensor = pn_tensor_root(tensor);
  if (tensor == f->planner->effects && !f->planner->branch_depth)
    written = !pn_can_overlap(&f->current->step);
  void **slot = pn_tensor_slot(arena, &f->held, tensor);
  if (!*slot) {
    bool counts = tensor->kind == PN_TENSOR_TEMPORARY && !tensor->offloaded;
    pn_held fresh = {counts ? pn_tensor_bytes(tensor) : 0, .first = f->current};
    *slot = PN_COPY_ARRAY(arena, pn_held, &fresh, 1);
  }
  pn_held *held = *slot;
  if (held->last != f->current) {
    PN_PUSH(arena, &f->current->tensors, held);
    held->last = f->current;
    held->users++;
  }
  depend(f, held->writer);
  if (!written) {
    PN_PUSH(arena, &held->readers, f->current);
    return;
  }
  PN_EACH (reader, held->readers) depend(f, *reader);
  held->readers.count = 0;
  held->writer = f->current;
}

pn_chores pn_find_chores(pn_planner *planner, const pn_block *block) {
  finder f = {.planner = planner};
  pn_chores chores = {0};
  PN_EACH (step, block->steps) {
    f.current =
        PN_COPY_ARRAY(planner->arena, pn_chore, (&(pn_chore){*step, .position = chores.count}), 1);
    PN_PUSH(planner->arena, &chores, f.current);
    pn_visit_step(planner->target, step, note_use, &f);
  }
  return chores;
}
