#include "partition/links.h"

// The links that have work to do, for the stated dimensions up to one priority.
typedef struct {
  const pn_numbering *numbering;
  int64_t priority;
  pn_link_level level; // That of the queue that the running link came from.
  struct {
    pn_links links;
    int next;
  } queues[PN_LEVEL_COUNT];
} runner;

// The split that a factor should have, and the size of the array that it comes from.
typedef struct {
  pn_split split;
  int64_t weight;
  int source;
} offer;

static void enqueue(runner *r, pn_link *link) {
  for (pn_link_level level = link->level; level <= link->last_level; level++) {
    if (!link->queued[level]) PN_PUSH(r->numbering->arena, &r->queues[level].links, link);
    link->queued[level] = true;
  }
}

static pn_link *dequeue(runner *r) {
  for (r->level = 0; r->level < PN_LEVEL_COUNT; r->level++) {
    __auto_type queue = &r->queues[r->level];
    if (queue->next < queue->links.count) {
      pn_link *link = queue->links.at[queue->next++];
      link->queued[r->level] = false;
      return link;
    }
    queue->next = queue->links.count = 0;
  }
  return NULL;
}

static bool has_joined(const runner *r, const pn_home *home, int d) {
  return !home->stated || home->stated->dims.at[d].priority <= r->priority;
}

static bool may_grow(const runner *r, const pn_home *home, int d) {
  return has_joined(r, home, d) && (!home->stated || home->stated->dims.at[d].open);
}

// Of splits that disagree the larger array's wins, since that is the dearer one to move.
static bool collect_offers(const runner *r, const pn_link *link, offer *offers) {
  const pn_factoring *factoring = link->factoring;
  pn_split splits[PN_MOST_FACTORS];
  bool any = false;
  memset(offers, 0, factoring->factors.count * sizeof *offers);
  for (int array = 0; array < factoring->arrays; array++) {
    const pn_home *home = link->homes[array];
    if (!home) continue;
    int64_t weight = link->looks_up && array == 1 ? INT64_MAX : pn_element_count(home->type);
    pn_project(r->numbering, factoring, array, home->spread, splits);
    PN_EACH (term, factoring->terms[array]) {
      offer *best = &offers[term->factor];
      offer own = {splits[term->factor], weight, array};
      bool waits =
          r->level < PN_LAST_RESORT && factoring->factors.at[term->factor].kind == PN_REDUCED;
      if (!own.split.count || waits || !has_joined(r, home, term->dimension)) continue;
      bool is_heavier = own.weight > best->weight;
      bool wins = pn_is_prefix(own.split, best->split)
                      ? is_heavier && own.split.count == best->split.count
                      : is_heavier || pn_is_prefix(best->split, own.split);
      if (wins) *best = own;
      any = true;
    }
  }
  return any;
}

static void extend(runner *r, const pn_link *link, int array, const pn_factor_term *term,
                   pn_split offered) {
  const pn_numbering *numbering = r->numbering;
  pn_home *home = link->homes[array];
  pn_split splits[PN_MOST_FACTORS], dims[PN_MAX_RANK], *own = &splits[term->factor];
  pn_split *dim = &home->spread.dims[term->dimension];
  if (pn_splits_equal(*dim, offered) || !may_grow(r, home, term->dimension)) return;
  pn_project(numbering, link->factoring, array, home->spread, splits);
  if (!pn_is_prefix(*own, offered)) return;
  pn_digit_set used = pn_splitting_digits(home->spread) | home->spread.partial;
  *own = pn_split_avoiding(offered,
                           (pn_clashing(numbering, used) | home->barred) & ~pn_digits_in(*own));
  pn_compose(numbering, link->factoring, array, splits,
             (pn_spread){dims, .rank = home->spread.rank});
  pn_split grown = dims[term->dimension];
  int64_t size = home->type.dims.at[term->dimension];
  while (size && pn_part_count(numbering, grown) > size) grown.at[--grown.count] = 0;
  if (grown.count <= dim->count || !pn_is_prefix(*dim, grown)) return;
  *dim = grown;
  PN_EACH (other, home->links) enqueue(r, *other);
}

static bool may_reach(const runner *r, const pn_link *link, int array) {
  if (!link->homes[array]) return false;
  if (array < link->operands) return !link->no_backward;
  return !link->no_forward && !(link->broadcasts && r->level < PN_LAST_RESORT);
}

// Where two factors want one digit, that of the larger array goes first.
static int weightiest(const offer *offers, int count) {
  int best = -1;
  for (int f = 0; f < count; f++) {
    if (!offers[f].split.count) continue;
    bool is_better =
        best < 0 || offers[f].weight > offers[best].weight ||
        (offers[f].weight == offers[best].weight && offers[f].source < offers[best].source);
    if (is_better) best = f;
  }
  return best;
}

static void run_link(runner *r, const pn_link *link) {
  const pn_factoring *factoring = link->factoring;
  offer offers[PN_MOST_FACTORS];
  if (!collect_offers(r, link, offers)) return;
  for (int f; (f = weightiest(offers, factoring->factors.count)) >= 0;) {
    for (int array = 0; array < factoring->arrays; array++) {
      PN_EACH (term, factoring->terms[array]) {
        if (term->factor == f && may_reach(r, link, array))
          extend(r, link, array, term, offers[f].split);
      }
    }
    offers[f].split.count = 0;
  }
}

void pn_run_links(const pn_numbering *numbering, pn_links links, pn_ints priorities) {
  runner r = {.numbering = numbering};
  PN_EACH (priority, priorities) {
    r.priority = *priority;
    PN_EACH (link, links) enqueue(&r, *link);
    for (const pn_link *link; (link = dequeue(&r));) run_link(&r, link);
  }
}
