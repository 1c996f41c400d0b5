#include "runtime/programs/branches.h"

#include <math.h>

// On an H200: what a node adds to a plain chain and to a lane, and a wait for another lane.
static const double CHAINED_SECONDS = 0.55e-6, BRANCHED_SECONDS = 1.2e-6, JOIN_SECONDS = 2e-6;

// Predictions for small kernels are rough, so branching must save a good deal.
static const double LEAST_SAVED_SECONDS = 4e-6, LEAST_SAVED_SHARE = 0.2;

// A library call that takes longer probably fills the device.
static const double SMALL_ROUTINE_SECONDS = 10e-6;

static bool leaves_room(const pn_command *command, const pn_target *target) {
  if (command->kind == PN_COMMAND_ROUTINE) return command->seconds < SMALL_ROUTINE_SECONDS;
  return command->kind == PN_COMMAND_LAUNCH && 2 * command->launch.blocks <= target->processors;
}

// A result that takes over an argument's memory goes by that argument's name.
static pn_slot canonical(const pn_executable *executable, pn_slot slot) {
  if (!pn_is_port(slot)) slot.index = 0;
  int donor = slot.space == PN_IN_RESULT ? executable->results.at[slot.index].donor : -1;
  return donor < 0 ? slot : (pn_slot){PN_IN_ARGUMENT, donor, slot.offset, slot.size};
}

static bool overlap(const pn_executable *executable, pn_slot a, pn_slot b) {
  a = canonical(executable, a);
  b = canonical(executable, b);
  return a.space == b.space && a.index == b.index && a.offset < b.offset + b.size &&
         b.offset < a.offset + a.size;
}

bool pn_disturbs(const pn_executable *executable, const pn_command *command, const pn_word *other) {
  if (command->slot.size && overlap(executable, command->slot, other->slot)) return true;
  PN_EACH (word, command->launch.words) {
    if (pn_names_slot(word) && (word->written || other->written) &&
        overlap(executable, word->slot, other->slot))
      return true;
  }
  PN_EACH (slot, command->call.operands) {
    if (other->written && overlap(executable, *slot, other->slot)) return true;
  }
  PN_EACH (slot, command->call.results) {
    if (overlap(executable, *slot, other->slot)) return true;
  }
  return command->call.workspace.size && overlap(executable, command->call.workspace, other->slot);
}

// Routines share their libraries' handles, so they keep their order.
static bool conflict(const pn_executable *executable, const pn_command *a, const pn_command *b) {
  if (a->kind == PN_COMMAND_ROUTINE)
    return b->kind == PN_COMMAND_ROUTINE || conflict(executable, b, a);
  PN_EACH (word, a->launch.words) {
    if (pn_names_slot(word) && pn_disturbs(executable, b, word)) return true;
  }
  return false;
}

// When an action that must wait for `needs` could start in `lane`.
static double start_time(const pn_region *region, const double *ends, const int *needs, int lane) {
  double start = region->last[lane] < 0 ? (lane ? JOIN_SECONDS : 0) : ends[region->last[lane]];
  for (int other = 0; other < PN_LANES; other++) {
    if (other != lane && needs[other] >= 0) start = fmax(start, ends[needs[other]] + JOIN_SECONDS);
  }
  return start;
}

// Puts action `index` in the lane where it starts soonest, and returns when that is.
static double place(const pn_executable *executable, pn_region *region, const pn_action *actions,
                    const double *ends, int index) {
  int *needs = region->after[index], best = 0;
  for (int lane = 0; lane < PN_LANES; lane++) needs[lane] = -1;
  for (int earlier = index - 1; earlier >= 0; earlier--) {
    int *need = &needs[region->lane[earlier]];
    if (*need < 0 && conflict(executable, actions[index].command, actions[earlier].command))
      *need = earlier;
  }
  for (int lane = 1; lane < PN_LANES; lane++) {
    if (start_time(region, ends, needs, lane) < start_time(region, ends, needs, best)) best = lane;
  }
  double start = start_time(region, ends, needs, best);
  needs[best] = region->last[best];
  region->lane[index] = best;
  region->last[best] = index;
  return start;
}

void pn_plan_region(const pn_executable *executable, const pn_action *actions, int count,
                    pn_region *out) {
  const pn_target *target = &executable->target;
  *out = (pn_region){0};
  for (int lane = 0; lane < PN_LANES; lane++) out->last[lane] = -1;
  double ends[PN_REGION_ACTIONS], in_order = 0, in_lanes = 0;
  while (out->count < count && out->count < PN_REGION_ACTIONS &&
         leaves_room(actions[out->count].command, target)) {
    if (out->count && actions[out->count - 1].lands) break;
    int index = out->count++;
    double seconds = fmax(actions[index].command->seconds - target->launch_seconds, 0);
    ends[index] = place(executable, out, actions, ends, index) + BRANCHED_SECONDS + seconds;
    in_order += CHAINED_SECONDS + seconds;
    in_lanes = fmax(in_lanes, ends[index] + JOIN_SECONDS);
  }
  out->branches = in_order - in_lanes > fmax(LEAST_SAVED_SECONDS, LEAST_SAVED_SHARE * in_order);
  if (!out->count) out->count = 1;
}
