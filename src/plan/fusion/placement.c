// Placement: which points of each task's domain make up each slice.
//
// A slice's number has one digit for each factor, and a task gives each digit a stride in its flat
// domain. From the anchor, strides spread through the tensors that tasks have in common. That is
// only a guess; prove.c proves or refutes it.
#include <inttypes.h>

#include "base/numbers.h"
#include "plan/fusion/fuse.h"

enum { MOST_VARIABLES = PN_FIRST_FACTOR + PN_MAX_RANK };

bool pn_remaining_digits(pn_arena *arena, int64_t count, pn_ints factors, pn_ints strides,
                         pn_digits *out) {
  *out = (pn_digits){0};
  uint64_t done = 0;
  for (int64_t covered = 1;;) {
    int next = -1;
    for (int f = 0; f < strides.count; f++) {
      if (!strides.at[f] || pn_has_bit(done, f)) continue;
      if (next < 0 || strides.at[f] < strides.at[next]) next = f;
    }
    int64_t stride = next < 0 ? count : strides.at[next];
    if (stride < covered || stride % covered) return false;
    if (stride > covered) PN_PUSH(arena, out, (pn_flat_digit){covered, stride / covered});
    if (next < 0) return true;
    done |= pn_bit(next);
    if (__builtin_mul_overflow(stride, factors.at[next], &covered)) return false;
  }
}

typedef int64_t (*distance_function)(const pn_index *x, const int64_t *values, int count);

static int64_t distance_along(distance_function distance, const pn_index *index, int variable,
                              int64_t steps) {
  int64_t moved[MOST_VARIABLES];
  for (int v = 0; v <= variable; v++) moved[v] = v == variable ? steps : 0;
  return distance(index, moved, variable + 1);
}

// What decides who owns an element: a lookup may well stay within the slice's own part.
static int64_t stride_along(const pn_index *index, int variable) {
  return distance_along(pn_index_known_distance, index, variable, 1);
}

// What decides coalescing: a lookup may go anywhere.
static int64_t jump_along(const pn_index *index, int variable, int64_t steps) {
  int64_t first = distance_along(pn_index_distance, index, variable, steps);
  if (first >= 0) return first;
  // A roll may wrap round at its very first step.
  int64_t second = distance_along(pn_index_distance, index, variable, 2 * steps) - first;
  return second > 0 && second < -first ? second : first;
}

pn_ints pn_factor_strides(pn_arena *arena, const pn_index *index, int factor_count) {
  int64_t *strides = PN_NEW_ARRAY(arena, int64_t, factor_count);
  for (int f = 0; f < factor_count; f++) strides[f] = stride_along(index, PN_FIRST_FACTOR + f);
  return (pn_ints){strides, factor_count};
}

// Adds to `flat` the point that `number` names among the fields.
static const pn_index *spread(pn_index_space *space, const pn_index *number, pn_digits fields,
                              const pn_index *flat) {
  PN_EACH (field, fields) {
    flat = pn_index_scale_add(space, pn_index_mod(space, number, field->size), field->stride, flat);
    number = pn_index_div(space, number, field->size);
  }
  return flat;
}

static int64_t field_points(pn_digits fields) {
  int64_t points = 1;
  PN_EACH (field, fields) points *= field->size;
  return points;
}

// Parts the fields into those below the stride `boundary` and those from it up.
static bool cut_fields(pn_arena *arena, pn_digits fields, int64_t boundary, pn_digits *below,
                       pn_digits *above) {
  PN_EACH (field, fields) {
    int64_t end = field->stride * field->size, cut = pn_clamp(boundary, field->stride, end);
    if (cut % field->stride || end % cut) return false;
    if (cut > field->stride)
      PN_PUSH(arena, below, (pn_flat_digit){field->stride, cut / field->stride});
    if (cut < end) PN_PUSH(arena, above, (pn_flat_digit){cut, end / cut});
  }
  return true;
}

static bool choose_folding(pn_placed_task *placed, int64_t kept, int64_t folded) {
  int folded_factors = 0;
  for (int f = 0; f < placed->factors.count; f++) {
    int64_t stride = placed->strides.at[f];
    if (!stride || stride >= placed->task->folded) continue;
    if (placed->task->folded % (stride * placed->factors.at[f])) return false;
    folded_factors++;
  }
  if (placed->task->kind != PN_TASK_REDUCE) return true;
  placed->folding = !folded_factors                ? PN_FOLDS_WITHIN_SLICE
                    : kept <= placed->unroll_limit ? PN_FOLDS_EVERYTHING
                                                   : PN_FOLDS_SLICES;
  return !folded_factors || (folded_factors == placed->factors.count &&
                             (placed->folding == PN_FOLDS_EVERYTHING || folded == 1));
}

// The last dimension of the results, if it is short and lies within the slice.
static int64_t short_tail(const pn_task *task, pn_digits kept) {
  int64_t below = 1;
  for (int d = task->dims.count - 1; d >= 0; d--) {
    int64_t size = task->dims.at[d];
    if (below >= task->folded && size > 1) {
      bool inside = kept.count && kept.at[0].stride == below && kept.at[0].size % size == 0;
      return inside && size <= PN_FEW_POINTS ? size : 1;
    }
    below *= size;
  }
  return 1;
}

// Counts a slice's points by the outer, inner and unrolled variables, and returns the flat point.
static const pn_index *count_points(pn_index_space *space, pn_placed_task *placed, pn_digits kept,
                                    pn_digits folded) {
  int64_t results = field_points(kept);
  bool few = results <= placed->unroll_limit;
  bool inner_folds =
      placed->folding == PN_FOLDS_WITHIN_SLICE || placed->folding == PN_FOLDS_EVERYTHING;
  placed->unrolled = few ? results : inner_folds ? 1 : short_tail(placed->task, kept);
  placed->outer = inner_folds ? results / placed->unrolled : 1;
  placed->inner = inner_folds ? field_points(folded) : results / placed->unrolled;

  const pn_index *inner = pn_index_variable(space, PN_INNER, placed->inner);
  const pn_index *result = pn_index_scale_add(
      space, inner_folds ? pn_index_variable(space, PN_OUTER, placed->outer) : inner,
      placed->unrolled, pn_index_variable(space, PN_UNROLLED, placed->unrolled));
  const pn_index *flat = spread(space, result, kept, pn_index_constant(space, 0));
  if (inner_folds) flat = spread(space, inner, folded, flat);
  for (int f = 0; f < placed->factors.count; f++) {
    const pn_index *digit = pn_index_variable(space, PN_FIRST_FACTOR + f, placed->factors.at[f]);
    flat = pn_index_scale_add(space, digit, placed->strides.at[f], flat);
  }
  return flat;
}

static void survey_index(const pn_index *index, int64_t scale, pn_placed_access *access) {
  if (index->kind == PN_INDEX_VARIABLE && index->constant >= PN_FOLD_VARIABLE) {
    access->fold_count *= index->max + 1;
    if (!access->fold_stride || imaxabs(scale) < access->fold_stride) {
      access->fold_stride = imaxabs(scale);
    }
  }
  if ((index->kind == PN_INDEX_DIV || index->kind == PN_INDEX_MOD) &&
      index->operand->variables == pn_bit(PN_INNER) && index->operand->kind == PN_INDEX_VARIABLE) {
    access->run = access->run ? pn_min(access->run, index->constant) : index->constant;
  }
  if (index->operand) {
    access->digits++;
    access->has_lookup |= index->kind == PN_INDEX_LOOKUP;
    access->looks_up |= index->kind == PN_INDEX_LOOKUP && !pn_index_is_constant(index->operand);
    survey_index(index->operand, scale, access);
  }
  PN_EACH (term, index->terms) survey_index(term->atom, term->scale, access);
}

static pn_placed_access place_access(pn_index_space *space, const pn_placed_task *placed,
                                     const pn_access *access) {
  pn_placed_access out = {.tensor = access->tensor, .fold_count = 1, .written = access->written};
  out.index = pn_index_substitute(space, access->index, placed->position, placed->task->dims.count);
  for (int v = 0; v < PN_FIRST_FACTOR; v++) out.strides[v] = imaxabs(jump_along(out.index, v, 1));
  out.flat = true;
  int64_t previous = 0;
  for (int f = 0; f < placed->factors.count; f++) {
    int64_t stride = jump_along(out.index, PN_FIRST_FACTOR + f, 1);
    if (f) out.flat &= previous == stride * placed->factors.at[f];
    out.row_stride = imaxabs(previous);
    out.strides[PN_FIRST_FACTOR] = imaxabs(stride);
    previous = stride;
  }
  survey_index(out.index, 1, &out);
  if (placed->inner <= PN_THREAD_POINTS) out.run = 0; // One thread takes them all.
  if (out.run) out.run_stride = imaxabs(jump_along(out.index, PN_INNER, out.run));
  out.alignment = pn_index_offset(out.index);
  PN_EACH (term, out.index->terms) {
    if (term->scale > PN_FEW_POINTS) out.alignment = pn_gcd(out.alignment, term->scale);
  }
  if (out.run && out.strides[PN_INNER]) out.alignment = pn_gcd(out.alignment, out.run);
  return out;
}

static const pn_placed_task *place(pn_planner *planner, pn_task *task, pn_ints factors,
                                   pn_ints strides, int64_t unroll_limit) {
  const pn_placed_task *last = task->last_placed;
  if (last && last->unroll_limit == unroll_limit && pn_ints_equal(last->factors, factors) &&
      pn_ints_equal(last->strides, strides)) {
    return last;
  }
  pn_arena *arena = planner->arena;
  pn_placed_task placed = {task, factors, strides, unroll_limit, .uniform = true};
  pn_digits fields, folded = {0}, kept = {0};
  if (!pn_remaining_digits(arena, pn_ints_product(task->dims), factors, strides, &fields) ||
      !cut_fields(arena, fields, task->folded, &folded, &kept) ||
      !choose_folding(&placed, field_points(kept), field_points(folded))) {
    return NULL;
  }
  PN_EACH (stride, strides) placed.uniform &= !*stride;
  const pn_index *flat = count_points(&planner->space, &placed, kept, folded);
  placed.position = pn_delinearize(&planner->space, flat, task->dims);
  PN_EACH (access, task->accesses) {
    PN_PUSH(arena, &placed.accesses, place_access(&planner->space, &placed, access));
  }
  return task->last_placed = PN_COPY_ARRAY(arena, pn_placed_task, &placed, 1);
}

// The step in a task's flat domain that moves an access by `distance`, or 0.
static int64_t domain_stride(const pn_task *task, const pn_index *index, int64_t distance) {
  int64_t best = 0, best_move = 0, below = 1;
  for (int d = task->dims.count - 1; d >= 0; below *= task->dims.at[d--]) {
    if (task->dims.at[d] == 1) continue;
    int64_t move = stride_along(index, d);
    if (move <= best_move || distance % move || distance / move >= task->dims.at[d]) continue;
    best = below * (distance / move);
    best_move = move;
  }
  return best;
}

typedef struct {
  pn_planner *planner;
  pn_tasks tasks;
  const pn_placed_task **placed;
  pn_ints factors;
  int64_t unroll_limit;
  pn_arena *scratch; // For the two maps.
  pn_map written;    // Tensors.
  pn_map known;      // From a tensor to an access of a placed task.
} spreading;

static void record(spreading *s, int t, const pn_placed_task *placed) {
  s->placed[t] = placed;
  PN_EACH (access, placed->accesses) {
    void **known = pn_tensor_slot(s->scratch, &s->known, access->tensor);
    if (!*known) *known = (void *)access;
  }
}

// Places a task so that its access moves from slice to slice as a known one does; NULL if none can.
static const pn_placed_task *follow(spreading *s, pn_task *task, const pn_access *access,
                                    const pn_placed_access *known) {
  pn_ints moves = pn_factor_strides(s->planner->arena, known->index, s->factors.count);
  int64_t *strides = PN_NEW_ARRAY(s->planner->arena, int64_t, moves.count);
  for (int f = 0; f < moves.count; f++) {
    // What is the same for all slices is computed by each, but says nothing about who reads it.
    if (!moves.at[f] && access->written) continue;
    strides[f] = moves.at[f] > 0 ? domain_stride(task, access->index, moves.at[f]) : 0;
    if (!strides[f]) return NULL;
  }
  return place(s->planner, task, s->factors, (pn_ints){strides, moves.count}, s->unroll_limit);
}

// Places what it can in one pass each way, and says whether there was any.
static bool spread_once(spreading *s, bool through_inputs) {
  bool progress = false;
  for (int i = 0; i < 2 * s->tasks.count; i++) {
    int t = i < s->tasks.count ? i : 2 * s->tasks.count - 1 - i;
    PN_EACH (access, s->tasks.at[t]->accesses) {
      if (s->placed[t]) break;
      const pn_placed_access *known = pn_tensor_entry(&s->known, access->tensor);
      if (!known || (!through_inputs && !pn_tensor_entry(&s->written, access->tensor))) continue;
      const pn_placed_task *placed = follow(s, s->tasks.at[t], access, known);
      if (placed) record(s, t, placed);
      progress |= placed != NULL;
      if (placed && through_inputs) return true;
    }
  }
  return progress;
}

static const pn_placed_task *place_anchor(pn_planner *planner, pn_anchor anchor) {
  pn_ints dims = anchor.task->dims;
  int64_t *factors = PN_NEW_ARRAY(planner->arena, int64_t, anchor.dimensions.count);
  int64_t *strides = PN_NEW_ARRAY(planner->arena, int64_t, anchor.dimensions.count);
  int count = 0;
  PN_EACH (d, anchor.dimensions) {
    if (dims.at[*d] == 1) continue;
    factors[count] = dims.at[*d];
    strides[count++] = pn_ints_product((pn_ints){dims.at + *d + 1, dims.count - (int)*d - 1});
  }
  return place(planner, anchor.task, (pn_ints){factors, count}, (pn_ints){strides, count},
               anchor.unroll_limit);
}

bool pn_place_tasks(pn_planner *planner, pn_tasks tasks, pn_anchor anchor, pn_fusion *fusion) {
  pn_arena *arena = planner->arena;
  const pn_placed_task *first = place_anchor(planner, anchor);
  if (!first) return false;
  spreading s = {planner,
                 tasks,
                 PN_NEW_ARRAY(arena, const pn_placed_task *, tasks.count),
                 first->factors,
                 anchor.unroll_limit,
                 .scratch = pn_arena_scratch(arena)};
  for (int t = 0; t < tasks.count; t++) {
    if (tasks.at[t] == anchor.task) record(&s, t, first);
    for (int i = 0; i < tasks.at[t]->write_count; i++) {
      pn_tensor *output = pn_task_output(tasks.at[t], i);
      *pn_tensor_slot(s.scratch, &s.written, output) = output;
    }
  }
  for (bool more = s.factors.count; more;) more = spread_once(&s, false) || spread_once(&s, true);

  pn_ints none = {PN_NEW_ARRAY(arena, int64_t, s.factors.count), s.factors.count};
  for (int t = 0; t < tasks.count; t++) {
    if (!s.placed[t]) s.placed[t] = place(planner, tasks.at[t], s.factors, none, s.unroll_limit);
  }
  fusion->factors = s.factors;
  fusion->slices = pn_ints_product(s.factors);
  fusion->tasks.at = s.placed;
  fusion->tasks.count = tasks.count;
  return true;
}
