#include "runtime/programs/replay.h"

#include <assert.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/channels.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/programs/branches.h"
#include "runtime/programs/redzones.h"
#include "runtime/trace.h"

// An enclosing repeat. Its trip number is the S32 at `base` plus `offset`.
typedef struct trip {
  const struct trip *outer;
  int level;
  pn_pointer base;
  int64_t offset;
} trip;

// Launching and recording are the same walk over the actions, into different streams.
typedef struct {
  pn_loaded *loaded;
  pn_device *device;
  const pn_host_callbacks *callbacks;
  const pn_stopwatch *stopwatch;
  const pn_pointer *ports;
  int64_t id; // It differs from run to run.
  pn_pointer scratch, offloaded, control;
  const pn_redzones *redzones; // Where the current command's buffers are, if they have moved.
  const trip *trip;
  pn_native_stream *stream;
  bool recording;
  bool chained; // The last thing on the stream is a launch of this run.
} replay;

static pn_status run_actions(replay *run, const pn_action *actions, int count);

static pn_status run_body(replay *run, const pn_action *action, int index) {
  return run_actions(run, action->bodies[index].at, action->bodies[index].count);
}

static pn_pointer address_of(const replay *run, pn_slot slot) {
  if (run->redzones) return pn_redzones_address(run->redzones, slot);
  uint64_t offset = (uint64_t)slot.offset;
  if (slot.space == PN_IN_OFFLOADED) return run->offloaded + offset;
  if (slot.space == PN_IN_SCRATCH) return run->scratch + offset;
  if (slot.space == PN_IN_CONSTANTS) return run->loaded->constants->address + offset;
  return run->ports[pn_port_number(run->loaded->executable, slot)] + offset;
}

static pn_pointer control_word(const replay *run, int index) {
  return run->control + (uint64_t)index * sizeof(uint64_t);
}

static int table_index(const pn_loaded *loaded, int port) { return 1 + loaded->trip_levels + port; }

static const trip *trip_at(const replay *run, int64_t level) {
  const trip *found = run->trip;
  while (found && found->level != level) found = found->outer;
  assert(found);
  return found;
}

static uint64_t word_value(const replay *run, const pn_word *word) {
  switch (word->kind) {
  case PN_WORD_ADDRESS: return address_of(run, word->slot);
  case PN_WORD_TABLE_ENTRY:
    if (run->redzones) return pn_redzones_table_entry(run->redzones, word->slot);
    return control_word(
        run, table_index(run->loaded, pn_port_number(run->loaded->executable, word->slot)));
  case PN_WORD_TRIP_BASE_ADDRESS: return trip_at(run, word->value)->base;
  case PN_WORD_TRIP_OFFSET: return (uint64_t)trip_at(run, word->value)->offset;
  default: return (uint64_t)word->value;
  }
}

static pn_status run_launch(replay *run, const pn_command *command) {
  int count = command->launch.words.count;
  uint64_t words[count + 1];
  int64_t extents[count + 1];
  for (int i = 0; i < count; i++) {
    const pn_word *word = &command->launch.words.at[i];
    words[i] = word_value(run, word);
    extents[i] = word->kind == PN_WORD_TRIP_BASE_ADDRESS
                     ? (int64_t)sizeof(int32_t)
                     : pn_round_up(word->slot.size, PN_ACCESS_GRAIN);
  }
  pn_launch launch = {.kernel = run->loaded->kernels[command->launch.kernel],
                      .blocks = command->launch.blocks,
                      .words = words,
                      .extents = extents,
                      .word_count = count,
                      .seconds = command->seconds,
                      .chained = run->chained};
  run->chained = true;
  return run->device->backend->launch(run->device, run->stream, &launch);
}

static pn_status run_routine(replay *run, const pn_action *action) {
  const pn_command *command = action->command;
  int operands = command->call.operands.count, count = 0;
  pn_pointer addresses[operands + command->call.results.count + 1];
  PN_EACH (slot, command->call.operands) addresses[count++] = address_of(run, *slot);
  PN_EACH (slot, command->call.results) addresses[count++] = address_of(run, *slot);
  pn_slot workspace = command->call.workspace;
  pn_routine_call call = {run->stream,          addresses,
                          addresses + operands, operands,
                          count - operands,     workspace.size ? address_of(run, workspace) : 0};
  run->chained = false;
  if (command->exchange) return pn_exchange_arrays(run->loaded, command, &call);
  if (command->kind == PN_COMMAND_ROUTINE) return action->routine->run(action->routine, &call);
  const pn_executable *executable = run->loaded->executable;
  pn_ffi_run about = {run->callbacks->user_data, run->id,
                      run->loaded->index,        executable->replicas,
                      executable->partitions,    run->recording};
  return pn_ffi_invoke(action->routine, &call, &about);
}

// Something to record: `count` actions, or with `base` set, `count` trips of one repeat.
typedef struct {
  replay run;
  const pn_action *action;
  int64_t count;
  pn_pointer base;
} recording;

static replay recording_into(const replay *run, pn_native_stream *stream) {
  replay inner = *run;
  inner.stream = stream;
  inner.recording = true;
  inner.chained = false;
  return inner;
}

static int next_level(const replay *run) { return run->trip ? run->trip->level + 1 : 0; }

static pn_status run_trips(replay *run, const pn_action *action, pn_pointer base, int64_t count) {
  trip current = {.outer = run->trip, .level = next_level(run), .base = base};
  run->trip = &current;
  pn_status status = NULL;
  for (; !status && current.offset < count; current.offset++) status = run_body(run, action, 0);
  run->trip = current.outer;
  return status;
}

static pn_status record_graph(void *context, pn_native_stream *stream, int index) {
  (void)index;
  const recording *job = context;
  replay run = recording_into(&job->run, stream);
  return job->action->unroll ? run_trips(&run, job->action, job->base, job->count)
                             : run_actions(&run, job->action, (int)job->count);
}

static pn_status record_conditional_body(void *context, pn_native_stream *stream, int index) {
  const recording *job = context;
  replay run = recording_into(&job->run, stream);
  return run_body(&run, job->action, index);
}

static pn_status run_graph(replay *run, int number, recording job) {
  const pn_graph_calls *graphs = run->device->backend->graphs;
  pn_device_graph **graph = &run->loaded->graphs[number];
  if (!*graph) PN_TRY(graphs->record(run->device, record_graph, &job, graph));
  run->chained = false;
  return graphs->replay(run->device, run->stream, *graph);
}

static bool times_commands(const replay *run) { return run->stopwatch && run->stopwatch->commands; }

static pn_status run_repeat(replay *run, const pn_action *action) {
  int64_t trips = action->command->trips, stride = pn_max(action->unroll, 1);
  if (run->recording || times_commands(run) || !(action->unroll || action->counts_trips)) {
    return run_trips(run, action, control_word(run, 0), trips);
  }
  pn_pointer base = control_word(run, 1 + next_level(run));
  for (int64_t first = 0; first < trips; first += stride) {
    if (action->counts_trips)
      PN_TRY(run->device->backend->fill(run->device, run->stream, base, (uint32_t)first, 4, 1));
    run->chained = false;
    int64_t count = pn_min(stride, trips - first);
    PN_TRY(action->unroll ? run_graph(run, action->graph + (count < stride),
                                      (recording){*run, action, count, base})
                          : run_trips(run, action, base, 1));
  }
  return NULL;
}

static pn_status read_slot(replay *run, pn_slot slot, void *host, int64_t size) {
  run->chained = false;
  return run->device->backend->download(run->device, run->stream, host, address_of(run, slot),
                                        size);
}

static pn_status run_while(replay *run, const pn_action *action) {
  for (const pn_clique *clique = run->loaded->clique;;) {
    if (clique && clique->check) PN_TRY(clique->check(clique));
    uint8_t again = 0;
    PN_TRY(read_slot(run, action->command->slot, &again, sizeof again));
    if (!again) return NULL;
    PN_TRY(run_body(run, action, 0));
  }
}

static pn_status run_case(replay *run, const pn_action *action) {
  uint32_t index = 0;
  PN_TRY(read_slot(run, action->command->slot, &index, sizeof index));
  return run_body(run, action, (int)pn_min(index, action->command->bodies.count - 1));
}

static pn_status record_conditional(replay *run, const pn_action *action) {
  const pn_graph_calls *graphs = run->device->backend->graphs;
  const pn_command *command = action->command;
  recording job = {.run = *run, .action = action};
  pn_control control = {command->kind == PN_COMMAND_WHILE ? PN_CONTROL_WHILE : PN_CONTROL_CASE,
                        address_of(run, command->slot), command->bodies.count};
  run->chained = false;
  return graphs->record_control(run->device, run->stream, control, record_conditional_body, &job);
}

// The stream is unlocked meanwhile, so that the callback may run programs of its own.
static pn_status call_host(replay *run, const pn_command *command, void *data) {
  const pn_host_callbacks *host = run->callbacks;
  bool sends = command->kind == PN_COMMAND_SEND;
  if (!sends && command->channel == PN_ENTROPY_CHANNEL) {
    bool failed = getentropy(data, (size_t)command->slot.size);
    return failed ? pn_fail(PN_INTERNAL, "the system gave no random bytes") : NULL;
  }
  if (sends ? !host->send : !host->recv) {
    return pn_fail(PN_INVALID_ARGUMENT, "no host callback serves channel %" PRId64,
                   command->channel);
  }
  pn_executor_unlock(run->loaded->executor);
  pn_status status = sends ? host->send(host->context, command->channel, data, command->slot.size)
                           : host->recv(host->context, command->channel, data, command->slot.size);
  pn_status entering = pn_executor_lock(run->loaded->executor);
  run->chained = false;
  if (!status) return entering;
  pn_status_destroy(entering);
  return status;
}

static pn_status run_host_transfer(replay *run, const pn_command *command) {
  pn_slot slot = command->slot;
  void *data = pn_malloc((size_t)slot.size);
  if (!data) return pn_out_of_memory();
  pn_status status = NULL;
  if (command->kind == PN_COMMAND_SEND && slot.size) status = read_slot(run, slot, data, slot.size);
  if (!status) status = call_host(run, command, data);
  if (!status && command->kind == PN_COMMAND_RECV && slot.size) {
    status = run->device->backend->upload(run->device, run->stream, address_of(run, slot), data,
                                          slot.size);
  }
  pn_free(data);
  return status;
}

static pn_status run_work(replay *run, const pn_action *action) {
  const pn_command *command = action->command;
  run->chained &= !times_commands(run);
  PN_TRY(pn_stopwatch_start(run->stopwatch, command, action->traits.waits));
  PN_TRY(command->kind == PN_COMMAND_LAUNCH ? run_launch(run, command) : run_routine(run, action));
  return pn_stopwatch_stop(run->stopwatch, command);
}

static const char *symbol_of(const replay *run, const pn_command *command) {
  const pn_kernel_entry *kernels = run->loaded->executable->kernels.at;
  return command->kind == PN_COMMAND_LAUNCH ? kernels[command->launch.kernel].symbol : NULL;
}

static pn_pointer locate_slot(const void *run, pn_slot slot) { return address_of(run, slot); }

static pn_status run_between_redzones(replay *run, const pn_action *action) {
  const pn_command *command = action->command;
  pn_redzones *zones = NULL;
  pn_status status = pn_redzones_begin(run->loaded->executor, command, locate_slot, run, &zones);
  replay guarded = *run;
  guarded.redzones = zones;
  guarded.chained = false;
  if (!status) status = run_work(&guarded, action);
  return pn_redzones_end(zones, symbol_of(run, command), status);
}

static pn_status take_off(replay *run, const pn_action *action) {
  replay aside = *run;
  pn_branch main;
  run->chained = false;
  PN_TRY(pn_flight_begin(&run->loaded->airway, run->device, action->flight, run->recording,
                         &aside.stream, &main));
  PN_TRY(run_work(&aside, action));
  return pn_flight_end(run->device, action->flight, aside.stream, &main);
}

// A collective is awaited where it started: within a graph, or between graphs.
static pn_status land_after(replay *run, const pn_action *action) {
  if (!action->lands || action->lands->recorded != run->recording) return NULL;
  run->chained = false;
  return pn_flight_await(run->device, action->lands, run->stream);
}

static pn_status run_action(replay *run, const pn_action *action) {
  const pn_command *command = action->command;
  PN_SPAN(span, run->loaded->executor, .program = run->loaded->executable->name,
          .label = command->label, .scope = command->scope, .symbol = symbol_of(run, command));
  pn_status status = NULL;
  switch (command->kind) {
  case PN_COMMAND_REPEAT: return run_repeat(run, action);
  case PN_COMMAND_WHILE: return (run->recording ? record_conditional : run_while)(run, action);
  case PN_COMMAND_CASE: return (run->recording ? record_conditional : run_case)(run, action);
  case PN_COMMAND_LAUNCH:
  case PN_COMMAND_FOREIGN_CALL:
  case PN_COMMAND_ROUTINE:
    status = (run->loaded->executor->redzone_bytes ? run_between_redzones : run_work)(run, action);
    break;
  case PN_COMMAND_COLLECTIVE: status = (action->flight ? take_off : run_work)(run, action); break;
  default: status = run_host_transfer(run, command);
  }
  return status && command->label ? pn_status_in(status, "%s", command->label) : status;
}

// Makes what is recorded next wait for the actions that `after` names, or else for `start`.
static pn_status follow_lanes(replay *run, const pn_action *actions, const pn_branch *ends,
                              const int *after, const pn_branch *start) {
  pn_branch awaited[PN_LANES] = {*start};
  int count = 0;
  run->chained = false;
  for (int lane = 0; lane < PN_LANES; lane++) {
    if (after[lane] < 0) continue;
    awaited[count++] = ends[after[lane]];
    run->chained = count == 1 && actions[after[lane]].command->kind == PN_COMMAND_LAUNCH;
  }
  return run->device->backend->graphs->follow(run->device, run->stream, awaited,
                                              (int)pn_max(count, 1));
}

static pn_status record_branches(replay *run, const pn_action *actions, const pn_region *region) {
  const pn_graph_calls *graphs = run->device->backend->graphs;
  pn_branch start, ends[PN_REGION_ACTIONS];
  PN_TRY(graphs->current_branch(run->device, run->stream, &start));
  for (int i = 0; i < region->count; i++) {
    PN_TRY(follow_lanes(run, actions, ends, region->after[i], &start));
    run->chained &= region->after[i][region->lane[i]] >= 0;
    PN_TRY(run_action(run, &actions[i]));
    PN_TRY(graphs->current_branch(run->device, run->stream, &ends[i]));
  }
  return follow_lanes(run, actions, ends, region->last, &start);
}

static pn_status record_actions(replay *run, const pn_action *actions, int count) {
  pn_region region;
  for (const pn_action *end = actions + count; actions < end; actions += region.count) {
    pn_plan_region(run->loaded->executable, actions, (int)(end - actions), &region);
    if (region.branches) PN_TRY(record_branches(run, actions, &region));
    for (int i = 0; !region.branches && i < region.count; i++) PN_TRY(run_action(run, &actions[i]));
    PN_TRY(land_after(run, &actions[region.count - 1]));
  }
  return NULL;
}

static pn_status run_actions(replay *run, const pn_action *actions, int count) {
  if (run->recording) return record_actions(run, actions, count);
  for (const pn_action *action = actions; action < actions + count;) {
    int span = times_commands(run) ? 0 : action->span;
    PN_TRY(span ? run_graph(run, action->graph, (recording){*run, action, span, 0})
                : run_action(run, action));
    action += pn_max(span, 1);
    PN_TRY(land_after(run, action - 1));
  }
  return NULL;
}

static pn_status refresh_control(const replay *run) {
  pn_loaded *loaded = run->loaded;
  PN_EACH (port, loaded->tabled_ports) {
    uint64_t *entry = &loaded->control_copy[table_index(loaded, *port)];
    loaded->control_is_current &= *entry == run->ports[*port];
    *entry = run->ports[*port];
  }
  if (loaded->control_is_current || !loaded->control_bytes) return NULL;
  int ports = loaded->executable->arguments.count + loaded->executable->results.count;
  int64_t size = table_index(loaded, ports) * (int64_t)sizeof(uint64_t);
  PN_TRY(run->device->backend->upload(run->device, run->stream, run->control, loaded->control_copy,
                                      size));
  loaded->control_is_current = !loaded->calls_host;
  return NULL;
}

void pn_forget_graphs(pn_loaded *loaded) {
  pn_device *device = loaded->executor->device;
  for (int i = 0; loaded->graphs && i < loaded->graph_count; i++) {
    if (!loaded->graphs[i]) continue;
    device->backend->graphs->destroy(device, loaded->graphs[i]);
    loaded->graphs[i] = NULL;
    loaded->lost_graphs = true;
  }
}

static pn_status run_program(replay *run) {
  pn_loaded *loaded = run->loaded;
  pn_executor *executor = loaded->executor;
  const pn_stopwatch *stopwatch = run->stopwatch;
  int64_t scratch_bytes = loaded->executable->scratch_bytes;
  if (!loaded->calls_host && scratch_bytes) {
    PN_TRY(pn_executor_grow_scratch(executor, scratch_bytes));
    run->scratch = executor->scratch->address;
    pn_executor_poison(executor, run->scratch, scratch_bytes);
    if (run->scratch != loaded->recorded_scratch) pn_forget_graphs(loaded);
    loaded->recorded_scratch = run->scratch;
  }
  if (loaded->clique && loaded->clique->begin) PN_TRY(pn_join_clique(loaded));
  PN_TRY(refresh_control(run));
  PN_TRY(pn_stopwatch_start(stopwatch, NULL, loaded->actions.traits.waits));
  PN_TRY(run_actions(run, loaded->actions.at, loaded->actions.count));
  return pn_stopwatch_stop(stopwatch, NULL);
}

// The block is taken for each run, so that programs share pinned memory as they share the scratch.
static pn_status run_with_offloaded(replay *run) {
  static const pn_purpose purpose = {.role = "offloaded temporaries"};
  pn_loaded *loaded = run->loaded;
  pn_pool *pool = &loaded->executor->pools[PN_MEMORY_PINNED_HOST];
  pn_pool_block *block = NULL;
  PN_TRY(pn_executor_allocate_locked(loaded->executor, pool, loaded->executable->offloaded_bytes,
                                     &purpose, &block));
  pn_executor_poison(loaded->executor, block->address, block->size);
  if (block->address != loaded->recorded_offloaded) pn_forget_graphs(loaded);
  loaded->recorded_offloaded = run->offloaded = block->address;
  pn_status status = run_program(run);
  pn_pool_free(pool, block);
  return status;
}

pn_status pn_replay(pn_loaded *loaded, const pn_pointer *ports, const pn_host_callbacks *callbacks,
                    const pn_stopwatch *stopwatch, pn_pointer own_memory) {
  pn_executor *executor = loaded->executor;
  replay run = {
      .loaded = loaded,
      .device = executor->device,
      .callbacks = callbacks,
      .stopwatch = stopwatch,
      .ports = ports,
      .id = loaded->foreign_calls && !callbacks->run_id ? pn_ffi_next_run_id() : callbacks->run_id,
      .control = loaded->control ? loaded->control->address : own_memory,
      .scratch = own_memory + (uint64_t)loaded->control_bytes,
      .stream = executor->device->stream};
  PN_SPAN(span, executor, .program = loaded->executable->name);
  if (span.trace && span.trace != loaded->recorded_trace) { // It names nodes as they are recorded.
    pn_forget_graphs(loaded);
    loaded->recorded_trace = span.trace;
  }
  bool timed = false;
  PN_TRY(pn_timing_begin_run(&executor->timing, run.device, &timed));
  pn_status status = (loaded->executable->offloaded_bytes ? run_with_offloaded : run_program)(&run);
  if (status) pn_airway_abandon(&loaded->airway, run.device);
  if (timed) pn_timing_end_run(&executor->timing, run.device);
  return status;
}
