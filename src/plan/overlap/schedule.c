// The latency-hiding schedule: a list scheduler with one clock for steps and one for collectives.
//
// Steps keep their order unless one would wait for a collective, in which case a later one fills
// the gap. A collective starts when the links are about to be idle, the most urgent first, so that
// none queues behind one that could have waited. One that takes memory starts only just in time.
//
// Call the first chore that is left the head. Whatever is in memory either would be there at the
// head in the old order, or was written early, or is kept for a collective in flight. The last two
// are counted, which bounds the peak.
#include "base/numbers.h"
#include "plan/overlap/chores.h"

enum { LOOKAHEAD = 256 };

// Predictions are rough, so a collective is given this many times its own.
static const double margin = 1.5;

typedef struct entry {
  const pn_chore *chore;
  struct entry *next; // Of those that are left.
  bool overlaps, feeds_collective;
  int unmet;      // Chores before it that are left.
  double due;     // When it should start, counting only the steps that are no collectives.
  double needed;  // Of a collective: when its results are, on that same count.
  double arrival; // When the collectives that it needs end.
  double end;     // Of a collective.
  int place;      // In the new order.
} entry;

typedef struct {
  pn_block *block;
  entry *entries, *head;
  PN_LIST(entry *) started; // Collectives. Those from `landed` on are in flight.
  int landed, passed;       // The head has passed so many positions.
  double now, links_free, progress;
  int64_t spare_bytes;
} scheduler;

static double seconds_of(const entry *e) { return e->chore->step.seconds; }

// Going backwards, each collective must leave the links to the next in time. A step that serves
// only a collective is due before that.
static void find_deadlines(scheduler *s, int count) {
  double total = 0;
  for (entry *e = s->entries; e < s->entries + count; e++) {
    e->due = total;
    if (!e->overlaps) total += seconds_of(e);
  }
  double links_needed = total;
  for (entry *e = s->entries + count; e-- > s->entries;) {
    pn_chores after = e->chore->after;
    double needed = total;
    PN_EACH (later, after) needed = fmin(needed, s->entries[(*later)->position].due);
    e->needed = needed;
    if (e->overlaps) {
      e->due = fmin(needed - margin * seconds_of(e), links_needed - seconds_of(e));
      links_needed = fmin(links_needed, e->needed > e->due && needed < total ? e->due : total);
    } else if (after.count == 1) {
      const entry *only = &s->entries[after.at[0]->position];
      e->feeds_collective = only->overlaps;
      if (e->feeds_collective) e->due = fmin(e->due, needed - seconds_of(e));
    }
  }
}

// What starting it now would take of the spare bytes.
static int64_t cost_of(const scheduler *s, const entry *e) {
  int64_t bytes = 0;
  PN_EACH (held, e->chore->tensors) {
    bool born_early = e != s->head && (*held)->first->position >= s->passed && !(*held)->early;
    bytes += (*held)->bytes * (born_early + e->overlaps);
  }
  return bytes;
}

// A tensor that was written early is no longer an extra once it is dead or its time has come.
static void stop_charging(scheduler *s, pn_held *held) {
  if (held->early) s->spare_bytes += held->bytes;
  held->early = false;
}

static void release(scheduler *s, const entry *e) {
  PN_EACH (held, e->chore->tensors) {
    if (e->overlaps) s->spare_bytes += (*held)->bytes;
    if (!--(*held)->users) stop_charging(s, *held);
  }
}

static entry *oldest_in_flight(const scheduler *s) {
  return s->landed < s->started.count ? s->started.at[s->landed] : NULL;
}

static void land(scheduler *s) {
  const entry *e = s->started.at[s->landed++];
  s->now = fmax(s->now, e->end);
  release(s, e);
}

// Records what is in flight after the latest step.
static void close_step(scheduler *s) {
  int count = s->block->steps.count;
  const entry *oldest = oldest_in_flight(s);
  if (count) s->block->steps.at[count - 1].open = oldest ? count - oldest->place : 0;
}

static void advance_head(scheduler *s, const entry *taken) {
  entry **link = &s->head;
  while (*link != taken) link = &(*link)->next;
  *link = taken->next;
  for (; s->head && s->passed < s->head->chore->position; s->passed++) {
    PN_EACH (held, s->entries[s->passed].chore->tensors) stop_charging(s, *held);
  }
}

static void take(scheduler *s, entry *e) {
  for (const entry *oldest; (oldest = oldest_in_flight(s)); land(s)) {
    bool awaited = !e->overlaps && oldest->end <= e->arrival;
    bool long_over = oldest->end + margin * seconds_of(oldest) < s->now;
    if (!awaited && !long_over && cost_of(s, e) <= s->spare_bytes) break;
  }
  close_step(s);
  s->spare_bytes -= cost_of(s, e);
  PN_EACH (held, e->chore->tensors)
    (*held)->early |= e != s->head && (*held)->first->position >= s->passed;
  e->place = s->block->steps.count;
  s->block->steps.at[s->block->steps.count++] = e->chore->step;
  if (e->overlaps) {
    e->end = s->links_free = fmax(s->now, s->links_free) + seconds_of(e);
    s->started.at[s->started.count++] = e;
  } else {
    s->now += seconds_of(e);
    s->progress += seconds_of(e);
    release(s, e);
  }
  PN_EACH (later, e->chore->after) {
    entry *next = &s->entries[(*later)->position];
    next->unmet--;
    next->arrival = fmax(next->arrival, e->end);
  }
  advance_head(s, e);
}

// Steps that only fill a gap leave half of the memory to collectives.
static entry *choose_step(const scheduler *s, int64_t reserve) {
  entry *best = NULL, *e = s->head;
  for (int seen = 0; e && seen < LOOKAHEAD; e = e->next, seen++) {
    if (e->overlaps || e->unmet || e->arrival > s->now || (best && e->due >= best->due)) continue;
    int64_t cost = cost_of(s, e);
    if (!cost || cost <= s->spare_bytes - (e->feeds_collective ? 0 : reserve)) best = e;
  }
  return best;
}

// Of two that are equally urgent, the longer has more to hide.
static bool is_more_urgent(const entry *a, const entry *b) {
  return a->needed != b->needed ? a->needed < b->needed : seconds_of(a) > seconds_of(b);
}

static entry *choose_collective(const scheduler *s, double horizon) {
  entry *best = NULL, *e = s->head;
  for (int seen = 0; e && seen < LOOKAHEAD; e = e->next, seen++) {
    if (!e->overlaps || e->unmet || (best && !is_more_urgent(e, best))) continue;
    bool grows = e->chore->step.task->node->attributes.collective.kind == PN_ALL_GATHER;
    if (e == s->head || ((!grows || e->due <= horizon) && cost_of(s, e) <= s->spare_bytes))
      best = e;
  }
  return best;
}

static entry *choose(const scheduler *s, int64_t reserve) {
  entry *step = choose_step(s, reserve);
  if (!step && s->head->overlaps) return choose_collective(s, s->progress);
  if (!step) step = s->head;
  if (s->links_free >= fmax(s->now, step->arrival) + seconds_of(step)) return step;
  entry *collective = choose_collective(s, s->progress + seconds_of(step));
  return collective ? collective : step;
}

void pn_schedule_collectives(pn_planner *planner, pn_block *block, int64_t spare_bytes) {
  pn_chores chores = pn_find_chores(planner, block);
  scheduler s = {block, PN_NEW_ARRAY(planner->arena, entry, chores.count),
                 .spare_bytes = spare_bytes};
  s.started.at = PN_NEW_ARRAY(planner->arena, entry *, chores.count);
  for (int i = chores.count - 1; i >= 0; i--) {
    const pn_chore *chore = chores.at[i];
    s.entries[i] =
        (entry){chore, s.head, pn_can_overlap(&chore->step), .unmet = chore->before.count};
    s.head = &s.entries[i];
  }
  find_deadlines(&s, chores.count);
  block->steps.count = 0;
  while (s.head) take(&s, choose(&s, spare_bytes / 2));
}
