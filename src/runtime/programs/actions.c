#include "runtime/programs/actions.h"

#include <math.h>

#include "base/numbers.h"
#include "runtime/programs/overlap.h"

// A graph launches as fast as one kernel. A large one is slow to build and late to start.
enum { FEWEST_NODES = 2, MOST_NODES = 256 };

typedef struct {
  pn_arena *arena;
  const pn_map *prepared;
  const pn_clique *clique;
  pn_airway *airway;
  const pn_graph_calls *graphs;
  int graph_count;
} planner;

static bool stays_put(pn_slot slot) { return !pn_is_port(slot); }

static void include(pn_action_traits *whole, pn_action_traits part) {
  whole->recordable &= part.recordable;
  whole->waits |= part.waits;
  whole->exchanges |= part.exchanges;
  whole->conditional_depth = (int)pn_max(whole->conditional_depth, part.conditional_depth);
  whole->nodes += part.nodes;
  whole->trip_levels |= part.trip_levels;
  whole->seconds += part.seconds;
}

static pn_action_traits launch_traits(const pn_command *command) {
  pn_action_traits traits = {.recordable = true, .nodes = 1, .seconds = command->seconds};
  PN_EACH (word, command->launch.words) {
    if (word->kind == PN_WORD_ADDRESS) traits.recordable &= stays_put(word->slot);
    if (word->kind == PN_WORD_TRIP_BASE_ADDRESS)
      traits.trip_levels |= pn_trip_level_bit(word->value);
  }
  return traits;
}

static pn_action_traits call_traits(const pn_command *command, bool never_waits) {
  bool recordable = never_waits;
  PN_EACH (slot, command->call.operands) recordable &= stays_put(*slot);
  PN_EACH (slot, command->call.results) recordable &= stays_put(*slot);
  recordable &= !command->call.workspace.size || stays_put(command->call.workspace);
  return (pn_action_traits){.recordable = recordable,
                            .waits = !never_waits,
                            .exchanges = command->exchange,
                            .nodes = 1,
                            .seconds = command->seconds};
}

static pn_action_traits repeat_traits(const pn_action *action) {
  pn_action_traits traits = action->bodies[0].traits;
  int64_t trips = action->command->trips;
  traits.nodes = pn_min(traits.nodes * pn_min(trips, MOST_NODES + 1), INT32_MAX);
  traits.recordable &= trips == 1 || traits.nodes <= MOST_NODES;
  traits.seconds *= (double)trips;
  return traits;
}

static pn_action_traits conditional_traits(const planner *plan, const pn_action *action) {
  const pn_command *command = action->command;
  bool supported = plan->graphs && plan->graphs->record_control;
  pn_action_traits traits = {.recordable = supported && stays_put(command->slot), .nodes = 2};
  for (int i = 0; i < command->bodies.count; i++) include(&traits, action->bodies[i].traits);
  traits.recordable &= ++traits.conditional_depth <= PN_MOST_CONDITIONAL_DEPTH && !traits.exchanges;
  traits.waits |= !traits.recordable;
  return traits;
}

static pn_action_traits traits_of(const planner *plan, const pn_action *action) {
  switch (action->command->kind) {
  case PN_COMMAND_LAUNCH: return launch_traits(action->command);
  case PN_COMMAND_FOREIGN_CALL:
  case PN_COMMAND_ROUTINE: return call_traits(action->command, action->routine->recordable);
  case PN_COMMAND_COLLECTIVE: return call_traits(action->command, plan->clique->recordable);
  case PN_COMMAND_REPEAT: return repeat_traits(action);
  case PN_COMMAND_WHILE:
  case PN_COMMAND_CASE: return conditional_traits(plan, action);
  default: return (pn_action_traits){.waits = true, .nodes = 1, .seconds = INFINITY};
  }
}

static pn_actions describe(const planner *plan, const pn_commands *commands) {
  pn_actions actions = {
      PN_NEW_ARRAY(plan->arena, pn_action, commands->count), 0, {.recordable = true}};
  PN_EACH (command, *commands) {
    if (command->kind == PN_COMMAND_LAUNCH && command->launch.blocks <= 0) continue;
    if (command->kind == PN_COMMAND_REPEAT && command->trips <= 0) continue;
    pn_action action = {.command = command};
    if (command->kind == PN_COMMAND_ROUTINE) {
      action.routine =
          *(pn_prepared **)pn_map_get(plan->prepared, command->call.routine, sizeof(pn_routine));
    }
    if (command->kind == PN_COMMAND_FOREIGN_CALL)
      action.routine = pn_map_get(plan->prepared, &command, sizeof(void *));
    action.bodies = PN_NEW_ARRAY(plan->arena, pn_actions, command->bodies.count);
    for (int i = 0; i < command->bodies.count; i++)
      action.bodies[i] = describe(plan, &command->bodies.at[i]);
    action.traits = traits_of(plan, &action);
    if (!action.traits.nodes) continue;
    include(&actions.traits, action.traits);
    actions.at[actions.count++] = action;
  }
  if (plan->airway) pn_plan_flights(plan->arena, plan->airway, &actions);
  return actions;
}

// Among the long stretches, the one that leaves the fewest trips to record in all.
static int64_t choose_unroll(int64_t trips, int64_t body_nodes) {
  int64_t most = pn_clamp(MOST_NODES / body_nodes, 1, trips), best = most;
  for (int64_t unroll = most; 2 * unroll > most; unroll--) {
    if (unroll + trips % unroll < best + trips % best) best = unroll;
  }
  return best;
}

static uint64_t place_graphs(planner *plan, pn_actions *actions, int level);

// For an action that the host drives. Returns the trip levels that graphs within it read.
static uint64_t place_within(planner *plan, pn_action *action, int level) {
  bool repeats = action->command->kind == PN_COMMAND_REPEAT;
  uint64_t read = 0;
  if (repeats && !action->traits.recordable && action->bodies[0].traits.recordable) {
    action->unroll = choose_unroll(action->command->trips, action->bodies[0].traits.nodes);
    action->graph = plan->graph_count;
    plan->graph_count += 2;
    read = action->traits.trip_levels;
  } else {
    for (int i = 0; i < action->command->bodies.count; i++) {
      read |= place_graphs(plan, &action->bodies[i], level + repeats);
    }
  }
  action->counts_trips = repeats && (read & pn_trip_level_bit(level));
  return read;
}

// `level` counts the repeats around the list. Returns the trip levels that its graphs read.
static uint64_t place_graphs(planner *plan, pn_actions *actions, int level) {
  uint64_t read = 0;
  for (pn_action *first = actions->at, *end = first + actions->count; first < end;) {
    pn_action_traits span = {.recordable = true};
    pn_action *next = first;
    bool inside = false; // The graph holds a collective in flight, and so cannot end here.
    while (next < end && next->traits.recordable) {
      inside = next->flight || (inside && next->shadowed);
      if (span.nodes >= MOST_NODES && !(inside && next->shadowed)) break;
      include(&span, next->traits);
      if (next++->lands && !inside) break;
    }
    if (span.nodes >= FEWEST_NODES || span.conditional_depth) {
      first->span = (int)(next - first);
      first->graph = plan->graph_count++;
      read |= span.trip_levels;
      first = next;
    } else {
      read |= place_within(plan, first++, level);
    }
  }
  return read;
}

pn_actions pn_plan_actions(pn_arena *arena, const pn_commands *commands, const pn_map *prepared,
                           const pn_clique *clique, pn_airway *airway, const pn_graph_calls *graphs,
                           int *graph_count) {
  planner plan = {arena, prepared, clique, airway, graphs, 0};
  pn_actions actions = describe(&plan, commands);
  if (graphs) place_graphs(&plan, &actions, 0);
  *graph_count = plan.graph_count;
  return actions;
}
