// Buffer assignment: gives each temporary an offset in the scratch, and each constant one in the
// constants.
//
// A kernel writes over an input that it is the last to read, where it safely can, and a large
// temporary borrows the memory of a result that is written later. The others share bytes if their
// lives are disjoint. The largest are packed first, each as low as it fits. That is quadratic, so
// the rest go above them in order of birth, each in the smallest gap that holds it.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "plan/overlap/overlap.h"

enum { LEAST_REUSED_BYTES = 1 << 20, MOST_LENDERS = 128, MOST_BORROWERS = 1024, MOST_PACKED = 512 };

static const double direct_launch_seconds = 10e-6; // For the host to start a library call.

typedef struct life {
  pn_tensor *tensor;
  int first, last;
  bool needs_scratch;      // A recording names its address.
  struct life *next_guest; // Of a result: those that borrow its memory.
  struct life *dies_with;  // The next that has the same last step.
} life;

typedef struct {
  int64_t start, end;
} gap;

typedef struct {
  pn_planner *planner;
  life **life_of; // By tensor id.
  PN_LIST(life *) lives, results;
  int now;   // The moment of the latest step.
  int depth; // Of control flow around it.
  const pn_step *step;
  PN_LIST(gap) gaps; // In rising order; the last has no end.
} assigner;

static void note_use(void *context, pn_tensor *tensor, bool written) {
  (void)written;
  assigner *a = context;
  pn_arena *arena = a->planner->arena;
  pn_plan *plan = a->planner->plan;
  pn_tensor_root(tensor)->offloaded |= tensor->offloaded;
  tensor = pn_tensor_root(tensor);
  life **found = &a->life_of[tensor->id];
  if (!*found) {
    *found = PN_COPY_ARRAY(arena, life, (&(life){.tensor = tensor, .first = a->now}), 1);
    if (tensor->kind == PN_TENSOR_TEMPORARY && pn_tensor_bytes(tensor))
      PN_PUSH(arena, &a->lives, *found);
    if (tensor->kind == PN_TENSOR_RESULT) PN_PUSH(arena, &a->results, *found);
    if (tensor->kind == PN_TENSOR_CONSTANT) {
      tensor->offset = plan->constant_bytes;
      plan->constant_bytes += pn_round_up(pn_tensor_bytes(tensor), PN_TENSOR_ALIGNMENT);
      PN_PUSH(arena, &plan->constants, tensor);
    }
  }
  (*found)->last = a->now;
  const pn_task *task = a->step->task;
  bool recorded = task && task->routine && (a->depth || task->seconds < direct_launch_seconds);
  (*found)->needs_scratch |= recorded && pn_is_gpu(a->planner->target);
}

static int note_step(assigner *a, const pn_step *step) {
  a->now++;
  a->step = step;
  pn_visit_step(a->planner->target, step, note_use, a);
  return a->now;
}

// What control flow itself touches lives from before its bodies until after them, and what a
// collective touches until it has been awaited.
static void find_lives(assigner *a, const pn_block *block) {
  const pn_step *awaited = block->steps.at;
  PN_EACH (step, block->steps) {
    step->moment = note_step(a, step);
    if (step->task && step->task->bodies.count) {
      a->depth++;
      PN_EACH (body, step->task->bodies) find_lives(a, *body);
      a->depth--;
      note_step(a, step);
    }
    for (; step - awaited >= step->open; awaited++) {
      if (awaited != step && pn_is_collective(awaited)) note_step(a, awaited);
    }
  }
}

static life *life_of(const assigner *a, pn_tensor *tensor) {
  return a->life_of[pn_tensor_root(tensor)->id];
}

static bool can_hold(const assigner *a, const life *host, const life *guest) {
  const pn_tensor *tensor = host->tensor;
  if (tensor->offloaded || guest->tensor->offloaded) return false;
  if (tensor->kind == PN_TENSOR_TEMPORARY) return true;
  return tensor->kind == PN_TENSOR_RESULT && !guest->needs_scratch &&
         a->planner->plan->module->result_memories[tensor->index] == PN_IN_DEVICE;
}

typedef struct {
  const pn_tensor *tensor, *root;
  bool aliased;
} alias_search;

static void find_alias(void *context, pn_tensor *tensor, bool written) {
  (void)written;
  alias_search *search = context;
  search->aliased |= tensor != search->tensor && pn_tensor_root(tensor) == search->root;
}

static bool has_alias(const assigner *a, const pn_step *step, pn_tensor *tensor) {
  alias_search search = {tensor, pn_tensor_root(tensor), false};
  pn_visit_step(a->planner->target, step, find_alias, &search);
  return search.aliased;
}

static void overwrite_an_input(assigner *a, const pn_step *step, pn_tensor *output) {
  const pn_part *part = step->parts.at[0];
  if (pn_tensor_bytes(output) < LEAST_REUSED_BYTES ||
      pn_part_destination(a->planner->target, part, output) != output)
    return;
  life *born = life_of(a, output);
  if (born->first != step->moment) return;
  PN_EACH (sweep, part->fusion->sweeps) {
    PN_EACH (use, sweep->accesses) {
      pn_tensor *input = use->access->tensor;
      if (use->local || input->count != output->count ||
          pn_tensor_bytes(input) != pn_tensor_bytes(output))
        continue;
      life *dying = life_of(a, input);
      if (dying->tensor->kind != PN_TENSOR_TEMPORARY || dying->last != step->moment ||
          !can_hold(a, born, dying) || !pn_can_overwrite(part, input, output) ||
          has_alias(a, step, input)) {
        continue;
      }
      dying->tensor->host = born->tensor;
      born->first = dying->first;
      born->needs_scratch |= dying->needs_scratch;
      return;
    }
  }
}

static void overwrite_inputs(assigner *a, const pn_block *block) {
  PN_EACH (step, block->steps) {
    if (step->task) {
      PN_EACH (body, step->task->bodies) overwrite_inputs(a, *body);
    } else if (step->parts.count == 1) {
      PN_EACH (local, step->parts.at[0]->fusion->locals)
        overwrite_an_input(a, step, (*local)->tensor);
    }
  }
}

static int by_falling_size(const void *left, const void *right) {
  const pn_tensor *a = (*(life *const *)left)->tensor, *b = (*(life *const *)right)->tensor;
  int64_t more = pn_tensor_bytes(b) - pn_tensor_bytes(a);
  return more ? (more > 0) - (more < 0) : a->id - b->id;
}

static bool overlap(const life *a, const life *b) {
  return a->first <= b->last && b->first <= a->last;
}

static bool has_room(const assigner *a, const life *host, const life *guest) {
  if (pn_tensor_bytes(host->tensor) < pn_tensor_bytes(guest->tensor)) return false;
  for (const life *other = host->next_guest; other; other = other->next_guest) {
    if (overlap(other, guest)) return false;
  }
  return guest->last < host->first && can_hold(a, host, guest);
}

// The largest go first, each to the smallest result that is free for all of its life.
static void borrow_results(assigner *a) {
  if (!a->results.count) return;
  qsort((void *)a->results.at, (size_t)a->results.count, sizeof(life *), by_falling_size);
  for (int i = 0; i < pn_min(a->lives.count, MOST_BORROWERS); i++) {
    life *guest = a->lives.at[i];
    if (pn_tensor_bytes(guest->tensor) < LEAST_REUSED_BYTES) break;
    for (int r = (int)pn_min(a->results.count, MOST_LENDERS) - 1; r >= 0 && !guest->tensor->host;
         r--) {
      life *host = a->results.at[r];
      if (!has_room(a, host, guest)) continue;
      guest->tensor->host = host->tensor;
      guest->next_guest = host->next_guest;
      host->next_guest = guest;
    }
  }
}

static int by_birth(const void *left, const void *right) {
  const life *a = *(life *const *)left, *b = *(life *const *)right;
  return a->first != b->first ? a->first - b->first : by_falling_size(left, right);
}

static int64_t footprint(const life *l) {
  return pn_round_up(pn_tensor_bytes(l->tensor), PN_TENSOR_ALIGNMENT);
}

static void remove_gap(assigner *a, gap *removed) {
  memmove(removed, removed + 1, (size_t)(a->gaps.at + --a->gaps.count - removed) * sizeof *removed);
}

static void place(assigner *a, const life *l) {
  int64_t size = footprint(l);
  gap *best = &a->gaps.at[a->gaps.count - 1];
  PN_EACH (candidate, a->gaps) {
    int64_t room = candidate->end - candidate->start;
    if (room >= size && room < best->end - best->start) best = candidate;
  }
  l->tensor->offset = best->start;
  best->start += size;
  if (best->start == best->end) remove_gap(a, best);
}

static void release(assigner *a, const life *l) {
  gap freed = {l->tensor->offset, l->tensor->offset + footprint(l)};
  PN_PUSH(a->planner->arena, &a->gaps, freed);
  gap *at = &a->gaps.at[a->gaps.count - 1];
  for (; at > a->gaps.at && at[-1].start > freed.start; at--) at[0] = at[-1];
  *at = freed;
  if (at[1].start == at->end) {
    at->end = at[1].end;
    remove_gap(a, at + 1);
  }
  if (at > a->gaps.at && at[-1].end == at->start) {
    at[-1].end = at->end;
    remove_gap(a, at);
  }
}

static void note_placed(assigner *a, const life *l) {
  pn_plan *plan = a->planner->plan;
  plan->scratch_bytes = pn_max(plan->scratch_bytes, l->tensor->offset + footprint(l));
  PN_PUSH(a->planner->arena, &plan->lives, (pn_life){l->tensor, l->first, l->last});
}

// Keeps the lives that it has placed sorted by offset.
static void pack_largest(assigner *a, life **lives, int count) {
  for (int i = 0; i < count; i++) {
    life *l = lives[i];
    int64_t offset = 0;
    for (int below = 0; below < i && lives[below]->tensor->offset < offset + footprint(l);
         below++) {
      const life *other = lives[below];
      if (overlap(other, l)) offset = pn_max(offset, other->tensor->offset + footprint(other));
    }
    l->tensor->offset = offset;
    note_placed(a, l);
    int at = i;
    for (; at && lives[at - 1]->tensor->offset > offset; at--) lives[at] = lives[at - 1];
    lives[at] = l;
  }
}

static void place_by_birth(assigner *a, life **lives, int count) {
  qsort((void *)lives, (size_t)count, sizeof(life *), by_birth);
  PN_PUSH(a->planner->arena, &a->gaps, (gap){a->planner->plan->scratch_bytes, INT64_MAX});
  life **dying = PN_NEW_ARRAY(a->planner->arena, life *, a->now + 1);
  int released = 0; // Every life that ends before this step.
  for (int i = 0; i < count; i++) {
    life *l = lives[i];
    for (; released < l->first; released++) {
      for (const life *dead = dying[released]; dead; dead = dead->dies_with) release(a, dead);
    }
    place(a, l);
    note_placed(a, l);
    l->dies_with = dying[l->last];
    dying[l->last] = l;
  }
}

void pn_assign_buffers(pn_planner *planner) {
  assigner a = {planner, .life_of = PN_NEW_ARRAY(planner->arena, life *, planner->tensor_count)};
  find_lives(&a, planner->plan->main);
  if (!a.lives.count) return;
  overwrite_inputs(&a, planner->plan->main);
  qsort((void *)a.lives.at, (size_t)a.lives.count, sizeof(life *), by_falling_size);
  borrow_results(&a);
  int count = 0;
  PN_EACH (l, a.lives) {
    if ((*l)->tensor->offloaded) { // These mostly live at once, so they share nothing.
      (*l)->tensor->offset = planner->plan->offloaded_bytes;
      planner->plan->offloaded_bytes += footprint(*l);
    } else if (!(*l)->tensor->host) {
      a.lives.at[count++] = *l;
    }
  }
  int packed = (int)pn_min(count, MOST_PACKED);
  pack_largest(&a, a.lives.at, packed);
  place_by_birth(&a, a.lives.at + packed, count - packed);
}
