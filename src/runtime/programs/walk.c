#include "runtime/programs/walk.h"

#include "base/numbers.h"
#include "runtime/programs/branches.h"
#include "runtime/trace.h"

static pn_status run_body(pn_walk *walk, const pn_action *action, int index) {
  return pn_walk_actions(walk, action->bodies[index].at, action->bodies[index].count);
}

// Something to record: `count` actions, or of a repeat that is unrolled, `count` trips from `base`.
typedef struct {
  pn_walk walk;
  const pn_action *action;
  int64_t count;
  pn_pointer base;
} recording;

static pn_walk recording_into(const pn_walk *walk, pn_native_stream *stream) {
  pn_walk inner = *walk;
  inner.stream = stream;
  inner.recording = true;
  inner.chained = false;
  return inner;
}

static int next_level(const pn_walk *walk) { return walk->trip ? walk->trip->level + 1 : 0; }

static pn_status run_trips(pn_walk *walk, const pn_action *action, pn_pointer base, int64_t count) {
  pn_trip current = {.outer = walk->trip, .level = next_level(walk), .base = base};
  walk->trip = &current;
  pn_status status = NULL;
  for (; !status && current.offset < count; current.offset++) status = run_body(walk, action, 0);
  walk->trip = current.outer;
  return status;
}

static pn_status record_graph(void *context, pn_native_stream *stream, int index) {
  (void)index;
  const recording *job = context;
  pn_walk walk = recording_into(&job->walk, stream);
  return job->action->unroll ? run_trips(&walk, job->action, job->base, job->count)
                             : pn_walk_actions(&walk, job->action, (int)job->count);
}

static pn_status record_conditional_body(void *context, pn_native_stream *stream, int index) {
  const recording *job = context;
  pn_walk walk = recording_into(&job->walk, stream);
  return run_body(&walk, job->action, index);
}

static pn_status run_graph(pn_walk *walk, int number, recording job) {
  const pn_graph_calls *graphs = walk->device->backend->graphs;
  pn_device_graph **graph = &walk->loaded->graphs[number];
  if (!*graph) PN_TRY(graphs->record(walk->device, record_graph, &job, graph));
  walk->chained = false;
  return graphs->replay(walk->device, walk->stream, *graph);
}

static pn_status run_repeat(pn_walk *walk, const pn_action *action) {
  int64_t trips = action->command->trips, stride = pn_max(action->unroll, 1);
  if (walk->recording || pn_times_commands(walk) || !(action->unroll || action->counts_trips)) {
    return run_trips(walk, action, pn_control_word(walk, PN_ZERO_WORD), trips);
  }
  pn_pointer base = pn_control_word(walk, PN_FIRST_TRIP_WORD + next_level(walk));
  for (int64_t first = 0; first < trips; first += stride) {
    if (action->counts_trips)
      PN_TRY(walk->device->backend->fill(walk->device, walk->stream, base, (uint32_t)first,
                                         sizeof(int32_t), 1));
    walk->chained = false;
    int64_t count = pn_min(stride, trips - first);
    PN_TRY(action->unroll ? run_graph(walk, action->graph + (count < stride),
                                      (recording){*walk, action, count, base})
                          : run_trips(walk, action, base, 1));
  }
  return NULL;
}

static pn_status run_while(pn_walk *walk, const pn_action *action) {
  for (const pn_clique *clique = walk->loaded->clique;;) {
    if (clique && clique->check) PN_TRY(clique->check(clique));
    uint8_t again = 0;
    PN_TRY(pn_read_slot(walk, action->command->slot, &again, sizeof again));
    if (!again) return NULL;
    PN_TRY(run_body(walk, action, 0));
  }
}

static pn_status run_case(pn_walk *walk, const pn_action *action) {
  uint32_t index = 0;
  PN_TRY(pn_read_slot(walk, action->command->slot, &index, sizeof index));
  return run_body(walk, action, (int)pn_min(index, action->command->bodies.count - 1));
}

static pn_status record_conditional(pn_walk *walk, const pn_action *action) {
  const pn_graph_calls *graphs = walk->device->backend->graphs;
  const pn_command *command = action->command;
  recording job = {.walk = *walk, .action = action};
  pn_control control = {command->kind == PN_COMMAND_WHILE ? PN_CONTROL_WHILE : PN_CONTROL_CASE,
                        pn_walk_address(walk, command->slot), command->bodies.count};
  walk->chained = false;
  return graphs->record_control(walk->device, walk->stream, control, record_conditional_body, &job);
}

// A collective is awaited where it started: within a graph, or between graphs.
static pn_status land_after(pn_walk *walk, const pn_action *action) {
  if (!action->lands || action->lands->recorded != walk->recording) return NULL;
  walk->chained = false;
  return pn_flight_await(walk->device, action->lands, walk->stream);
}

static pn_status run_action(pn_walk *walk, const pn_action *action) {
  const pn_command *command = action->command;
  PN_SPAN(span, walk->loaded->executor, .program = walk->loaded->executable->name,
          .label = command->label, .scope = command->scope, .symbol = pn_symbol_of(walk, command));
  switch (command->kind) {
  case PN_COMMAND_REPEAT: return run_repeat(walk, action);
  case PN_COMMAND_WHILE: return (walk->recording ? record_conditional : run_while)(walk, action);
  case PN_COMMAND_CASE: return (walk->recording ? record_conditional : run_case)(walk, action);
  default: break;
  }
  pn_status status = pn_issue(walk, action);
  return status && command->label ? pn_status_in(status, "%s", command->label) : status;
}

// Makes what is recorded next wait for the actions that `after` names, or else for `start`.
static pn_status follow_lanes(pn_walk *walk, const pn_action *actions, const pn_branch *ends,
                              const int *after, const pn_branch *start) {
  pn_branch awaited[PN_LANES] = {*start};
  int count = 0;
  walk->chained = false;
  for (int lane = 0; lane < PN_LANES; lane++) {
    if (after[lane] < 0) continue;
    awaited[count++] = ends[after[lane]];
    walk->chained = count == 1 && actions[after[lane]].command->kind == PN_COMMAND_LAUNCH;
  }
  return walk->device->backend->graphs->follow(walk->device, walk->stream, awaited,
                                               (int)pn_max(count, 1));
}

static pn_status record_branches(pn_walk *walk, const pn_action *actions, const pn_region *region) {
  const pn_graph_calls *graphs = walk->device->backend->graphs;
  pn_branch start, ends[PN_REGION_ACTIONS];
  PN_TRY(graphs->current_branch(walk->device, walk->stream, &start));
  for (int i = 0; i < region->count; i++) {
    PN_TRY(follow_lanes(walk, actions, ends, region->after[i], &start));
    walk->chained &= region->after[i][region->lane[i]] >= 0;
    PN_TRY(run_action(walk, &actions[i]));
    PN_TRY(graphs->current_branch(walk->device, walk->stream, &ends[i]));
  }
  return follow_lanes(walk, actions, ends, region->last, &start);
}

static pn_status record_actions(pn_walk *walk, const pn_action *actions, int count) {
  pn_region region;
  for (const pn_action *end = actions + count; actions < end; actions += region.count) {
    pn_plan_region(walk->loaded->executable, actions, (int)(end - actions), &region);
    if (region.branches) PN_TRY(record_branches(walk, actions, &region));
    for (int i = 0; !region.branches && i < region.count; i++)
      PN_TRY(run_action(walk, &actions[i]));
    PN_TRY(land_after(walk, &actions[region.count - 1]));
  }
  return NULL;
}

pn_status pn_walk_actions(pn_walk *walk, const pn_action *actions, int count) {
  if (walk->recording) return record_actions(walk, actions, count);
  for (const pn_action *action = actions; action < actions + count;) {
    int span = pn_times_commands(walk) ? 0 : action->span;
    PN_TRY(span ? run_graph(walk, action->graph, (recording){*walk, action, span, 0})
                : run_action(walk, action));
    action += pn_max(span, 1);
    PN_TRY(land_after(walk, action - 1));
  }
  return NULL;
}
