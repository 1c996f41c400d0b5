// How the values of a fusion get from the task that writes them to those that read them: through
// registers, shared memory or global memory, with the barriers that the last two need.
#include "base/numbers.h"
#include "codegen/fused/state.h"
#include "kernel/math/narrow.h"

enum { VECTOR_BYTES = 16 };

struct pn_pending_store {
  pn_place place;
  pn_element x;
  bool adds; // Atomically, to what is there.
};

typedef struct {
  const pn_local *plan;
  pn_local_home home;
  pn_kernel_array shared;
  pn_tensor *destination;
  int written_at, read_at; // The count of barriers at the time, plus one.
} local_state;

// One element in registers: a plain value, or a variable if the tensor is rewritten.
typedef struct {
  pn_element x;
  pn_element_variable variable;
  bool declared;
} held_element;

static int64_t slots_per_group(const pn_fusion_state *state, const pn_local *local) {
  return local->writer->uniform ? 1 : state->part->schedule.slice_vector;
}

// The distance between slices in shared memory, which keeps each one aligned.
static int64_t shared_pitch(const pn_local *local) {
  return local->size == 1
             ? 1
             : pn_round_up(local->size,
                           pn_max(1, VECTOR_BYTES / pn_dtype_bytes(local->tensor->dtype)));
}

static local_state *state_of(pn_emitter *emitter, pn_tensor *tensor) {
  pn_fusion_state *state = emitter->fusion;
  const pn_local *plan = state ? pn_find_local(state->fusion, tensor) : NULL;
  if (!plan) return NULL;
  void **slot = pn_map_slot(emitter->arena, &state->locals, &tensor->id, sizeof tensor->id);
  if (*slot) return *slot;
  const pn_schedule *schedule = &state->part->schedule;
  local_state *local = *slot = PN_NEW(emitter->arena, local_state);
  *local = (local_state){plan, pn_home_of(emitter->target, state->fusion, plan, schedule),
                         .destination = pn_part_destination(emitter->target, state->part, tensor)};
  if (local->home == PN_HOME_SHARED) {
    int64_t slots = schedule->threads / schedule->lanes * slots_per_group(state, plan);
    int64_t bytes = slots * shared_pitch(plan) * pn_dtype_bytes(tensor->dtype);
    bool in_lanes = pn_slice_axis(state->fusion, schedule).abreast;
    local->shared = in_lanes ? pn_k_private(emitter->k, bytes) : pn_shared_array(emitter, bytes);
  }
  return local;
}

// A private array keeps its lanes' items apart, and so takes only one size of them.
int pn_cpu_vector_width(const pn_emitter *emitter, pn_dtype dtype, const pn_index *index) {
  const pn_part *part = emitter->fusion ? emitter->fusion->part : NULL;
  int width = VECTOR_BYTES / pn_dtype_bytes(dtype);
  if (!part || (part->schedule.slices_minor && part->work.shared_bytes)) return 1;
  bool aligned = pn_index_step(index) && pn_index_step(index) % width == 0;
  return aligned && (width == 4 || width == 8) ? width : 1;
}

static const pn_index *shared_index(pn_emitter *emitter, const pn_local *local,
                                    const pn_index *flat) {
  const pn_fusion_state *state = emitter->fusion;
  int64_t slots = slots_per_group(state, local);
  const pn_index *slot =
      pn_index_affine(emitter->space, state->group, slots, state->point->copy % slots);
  return pn_index_scale_add(emitter->space, slot, shared_pitch(local),
                            pn_local_index(emitter->space, local, flat));
}

static bool is_held(const local_state *local) {
  return local->plan->aligned && (local->home == PN_HOME_REGISTERS || !local->plan->rewritten);
}

// The planner has proved that an access is to the current point's own run, so that and the place in
// the run name a register.
static held_element *held_at(pn_emitter *emitter, const pn_local *local, int64_t place) {
  pn_fusion_state *state = emitter->fusion;
  const pn_point *point = state->point;
  int key[] = {local->tensor->id, local->writer->uniform ? 0 : point->copy, (int)place,
               local->run == local->size ? 0 : point->variables[PN_INNER]->id};
  void **slot = pn_map_slot(emitter->arena, &state->held, key, sizeof key);
  if (!*slot) *slot = PN_NEW(emitter->arena, held_element);
  held_element *held = *slot;
  if (local->rewritten && !held->declared) {
    held->variable = pn_element_declare_exactly(emitter->k, local->tensor->dtype);
    held->declared = true;
  }
  return held;
}

static const pn_index *place_in_run(pn_emitter *emitter, const pn_local *local,
                                    const pn_index *flat) {
  return pn_index_mod(emitter->space, pn_local_index(emitter->space, local, flat), local->run);
}

static pn_reg is_at(pn_emitter *emitter, const pn_index *place, int64_t candidate) {
  return pn_is_first(emitter, pn_index_affine(emitter->space, place, 1, -candidate));
}

// A place that is not constant picks among the registers by selects. Gives none if they are gone.
static pn_element read_held(pn_emitter *emitter, const pn_local *local, const pn_index *flat) {
  const pn_index *place = place_in_run(emitter, local, flat);
  pn_element found = {0};
  for (int64_t p = place->min; p <= place->max; p++) {
    held_element *held = held_at(emitter, local, p);
    pn_element x = held->declared ? pn_element_get(emitter->k, held->variable) : held->x;
    if (!pn_element_in_scope(emitter, x)) return (pn_element){0};
    found =
        found.re ? pn_element_select_exactly(emitter->k, is_at(emitter, place, p), x, found) : x;
  }
  return found;
}

static void write_held(pn_emitter *emitter, const pn_local *local, const pn_index *flat,
                       pn_element x) {
  const pn_index *place = place_in_run(emitter, local, flat);
  if (!local->rewritten && !pn_index_is_constant(place)) {
    pn_raise(emitter->arena, PN_INTERNAL, "a fused value has no fixed register");
  }
  for (int64_t p = place->min; p <= place->max; p++) {
    held_element *held = held_at(emitter, local, p);
    held->x = x;
    if (!pn_index_is_constant(place)) {
      held->x = pn_element_select_exactly(emitter->k, is_at(emitter, place, p), x,
                                          pn_element_get(emitter->k, held->variable));
    }
    if (held->declared) pn_element_set(emitter->k, held->variable, held->x);
  }
}

// What is read where a clamp bites is never used, so any element will do. A CPU would cut each
// short row of a stencil into three runs, and does better to read on into the next row.
static const pn_index *across_row_ends(pn_index_space *space, const pn_index *index,
                                       int64_t count) {
  enum { LONGEST_ROW = 256, WIDEST_BORDER = 4 };
  PN_EACH (term, index->terms) {
    const pn_index *clamp = term->atom, *x = clamp->operand;
    if (clamp->kind != PN_INDEX_CLAMP || term->scale != 1 || clamp->max > LONGEST_ROW ||
        x->max - x->min > clamp->max - clamp->min + WIDEST_BORDER) {
      continue;
    }
    index = pn_index_scale_add(space, x, 1, pn_index_scale_add(space, clamp, -1, index));
    return pn_index_clamp(space, index, 0, count - 1);
  }
  return index;
}

pn_element pn_read_tensor(pn_emitter *emitter, pn_tensor *tensor, const pn_index *index) {
  const local_state *local = state_of(emitter, tensor);
  const pn_fusion_state *state = emitter->fusion;
  if (!local && state && state->axes.inner.abreast && state->sweep->outer == 1)
    index = across_row_ends(emitter->space, index, tensor->count);
  if (local && is_held(local)) {
    pn_element x = read_held(emitter, local->plan, index);
    if (x.re) return x;
  }
  if (!local || local->home == PN_HOME_GLOBAL) return pn_load_tensor(emitter, tensor, index);
  if (local->home == PN_HOME_REGISTERS) {
    pn_raise(emitter->arena, PN_INTERNAL, "a fused value is not in its register");
  }
  return pn_load_array(emitter, local->shared, tensor->dtype,
                       shared_index(emitter, local->plan, index), true);
}

static pn_place shared_place(pn_emitter *emitter, const local_state *local, const pn_index *index) {
  const pn_fusion_state *state = emitter->fusion;
  return (pn_place){local->shared, shared_index(emitter, local->plan, index),
                    pn_both(emitter, state->point->valid, state->leader)};
}

// Of all the threads that compute an element, one stores it.
static pn_place global_place(pn_emitter *emitter, const pn_placed_task *placed,
                             const local_state *local, const pn_index *index) {
  const pn_fusion_state *state = emitter->fusion;
  const pn_point *point = state->point;
  pn_reg guard =
      pn_both(emitter, pn_both(emitter, point->slice_valid, state->leader), point->valid);
  if (state->sweep->whole) guard = pn_both(emitter, guard, pn_is_first(emitter, state->split));
  for (int f = 0; f < placed->strides.count; f++) {
    if (placed->strides.at[f]) continue;
    guard = pn_both(emitter, guard, pn_is_first(emitter, point->variables[PN_FIRST_FACTOR + f]));
  }
  const pn_tensor *tensor = local->plan->tensor;
  if (local->destination != tensor) {
    bool split = !state->sweep->whole && placed->folding != PN_FOLDS_SLICES;
    const pn_index *number = split ? state->split : pn_index_constant(emitter->space, 0);
    if (placed->folding != PN_FOLDS_WITHIN_SLICE) {
      number = pn_index_scale_add(emitter->space, state->slice_block,
                                  split ? state->part->schedule.splits : 1, number);
    }
    index = pn_index_scale_add(emitter->space, number, tensor->count, index);
  }
  return (pn_place){pn_tensor_array(emitter, local->destination), index, guard};
}

pn_place pn_place_in_memory(pn_emitter *emitter, const pn_placed_task *placed, pn_tensor *tensor,
                            const pn_index *index) {
  const local_state *local = state_of(emitter, tensor);
  if (local->home == PN_HOME_SHARED) return shared_place(emitter, local, index);
  return global_place(emitter, placed, local, index);
}

static void queue(pn_emitter *emitter, pn_place place, pn_element x, pn_reg guard) {
  place.guard = pn_both(emitter, place.guard, guard);
  PN_PUSH(emitter->arena, &emitter->fusion->stores, (struct pn_pending_store){place, x, false});
}

void pn_write_tensor(pn_emitter *emitter, const pn_placed_task *placed, pn_tensor *tensor,
                     const pn_index *index, pn_element x, pn_reg guard) {
  const local_state *local = state_of(emitter, tensor);
  if (is_held(local)) write_held(emitter, local->plan, index, x);
  if (local->home == PN_HOME_SHARED) queue(emitter, shared_place(emitter, local, index), x, guard);
  if (local->destination) queue(emitter, global_place(emitter, placed, local, index), x, guard);
}

void pn_add_atomically(pn_emitter *emitter, pn_place place, pn_element x) {
  PN_PUSH(emitter->arena, &emitter->fusion->stores, (struct pn_pending_store){place, x, true});
}

typedef struct {
  pn_kernel_array array;
  pn_reg guard;
  int index;
} store_key;

static store_key key_of(pn_emitter *emitter, pn_place place, int64_t further) {
  return (store_key){place.array, place.guard,
                     pn_index_affine(emitter->space, place.index, 1, further)->id};
}

// Halves are added in pairs. One by itself goes with -0, which leaves its neighbour as it is.
static void accumulate(pn_emitter *emitter, pn_place place, int count, const pn_element *elements) {
  pn_kernel_builder *k = emitter->k;
  pn_dtype dtype = elements->dtype;
  pn_address to = pn_element_address(emitter, place.array, dtype, place.index);
  pn_reg items[VECTOR_BYTES];
  for (int i = 0; i < count; i++) items[i] = elements[i].re;
  if (pn_is_half(dtype) && count == 1) {
    pn_reg even = pn_is_first(emitter, pn_index_mod(emitter->space, place.index, 2));
    pn_reg x = items[0], nothing = pn_k_float(k, PN_F32, -0.0);
    items[0] = pn_k_select(k, even, x, nothing);
    items[count++] = pn_k_select(k, even, nothing, x);
    to = pn_element_address(emitter, place.array, PN_U32,
                            pn_index_div(emitter->space, place.index, 2));
  }
  if (pn_is_half(dtype)) {
    for (int i = 0; i < count; i += 2)
      items[i / 2] = pn_narrow_encode_pair(k, items[i], items[i + 1], dtype);
    count /= 2;
  }
  pn_k_accumulate(k, to, dtype, count, items, place.guard);
}

// Stores the widest aligned vector that the waiting stores fill around this one, and marks them
// done.
static void store_vector(pn_emitter *emitter, const pn_map *waiting,
                         struct pn_pending_store *store) {
  pn_place place = store->place;
  pn_dtype dtype = store->x.dtype;
  for (int width = pn_vector_width(emitter, dtype, place.index);; width /= 2) {
    int64_t lane = pn_floor_mod(pn_index_offset(place.index), width);
    struct pn_pending_store *members[VECTOR_BYTES] = {store};
    int found = 0;
    for (; found < width; found++) {
      store_key key = key_of(emitter, place, found - lane);
      members[found] = found == lane ? store : pn_map_get(waiting, &key, sizeof key);
      if (!members[found] || !members[found]->x.re || members[found]->adds != store->adds) break;
    }
    if (found < width) continue;
    pn_element elements[VECTOR_BYTES] = {0};
    for (int i = 0; i < width; i++) {
      elements[i] = members[i]->x;
      members[i]->x.re = 0;
    }
    place = members[0]->place;
    if (store->adds) {
      accumulate(emitter, place, width, elements);
    } else {
      pn_store_array(emitter, place.array, place.index, width, elements, place.guard);
    }
    return;
  }
}

void pn_flush_writes(pn_emitter *emitter) {
  pn_fusion_state *state = emitter->fusion;
  pn_map waiting = {0};
  PN_EACH (store, state->stores) {
    store_key key = key_of(emitter, store->place, 0);
    *pn_map_slot(emitter->arena, &waiting, &key, sizeof key) = store;
  }
  PN_EACH (store, state->stores) {
    if (store->x.re) store_vector(emitter, &waiting, store);
  }
  state->stores.count = 0;
  emitter->epoch++;
}

void pn_order_everything(pn_emitter *emitter) {
  pn_fusion_state *state = emitter->fusion;
  const pn_schedule *schedule = &state->part->schedule;
  emitter->epoch++;
  if (!state->unordered) return;
  state->unordered = false;
  state->barriers++;
  if (schedule->lanes == 1) return;
  bool within_wave = schedule->lanes <= emitter->target->wave_size && !schedule->slices_minor;
  (within_wave ? pn_k_wave_barrier : pn_k_barrier)(emitter->k);
}

// The state of an access's tensor, if threads may meet in its memory.
static local_state *shared_between_threads(pn_emitter *emitter, const pn_sweep_access *use) {
  local_state *local = state_of(emitter, use->access->tensor);
  return local && local->home != PN_HOME_REGISTERS && local->plan->size ? local : NULL;
}

void pn_order_before_sweep(pn_emitter *emitter) {
  const pn_fusion_state *state = emitter->fusion;
  PN_EACH (use, state->sweep->accesses) {
    const local_state *local = shared_between_threads(emitter, use);
    if (!local) continue;
    bool written = local->written_at > state->barriers, read = local->read_at > state->barriers;
    if (use->access->written ? read || (written && local->plan->rewritten) : written) {
      pn_order_everything(emitter);
    }
  }
}

void pn_order_after_sweep(pn_emitter *emitter) {
  pn_fusion_state *state = emitter->fusion;
  PN_EACH (use, state->sweep->accesses) {
    local_state *local = shared_between_threads(emitter, use);
    if (!local) continue;
    *(use->access->written ? &local->written_at : &local->read_at) = state->barriers + 1;
    state->unordered = true;
  }
}
