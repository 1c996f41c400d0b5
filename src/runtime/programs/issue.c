// Issuing the commands that have no bodies: launches, calls, collectives and host transfers.
#include <assert.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/channels.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/programs/walk.h"

pn_pointer pn_walk_address(const pn_walk *walk, pn_slot slot) {
  if (walk->redzones) return pn_redzones_address(walk->redzones, slot);
  uint64_t offset = (uint64_t)slot.offset;
  if (slot.space == PN_IN_OFFLOADED) return walk->offloaded + offset;
  if (slot.space == PN_IN_SCRATCH) return walk->scratch + offset;
  if (slot.space == PN_IN_CONSTANTS) return walk->loaded->constants->address + offset;
  return walk->ports[pn_port_number(walk->loaded->executable, slot)] + offset;
}

static const pn_trip *trip_at(const pn_walk *walk, int64_t level) {
  const pn_trip *found = walk->trip;
  while (found && found->level != level) found = found->outer;
  assert(found);
  return found;
}

static uint64_t word_value(const pn_walk *walk, const pn_word *word) {
  switch (word->kind) {
  case PN_WORD_ADDRESS: return pn_walk_address(walk, word->slot);
  case PN_WORD_TABLE_ENTRY:
    if (walk->redzones) return pn_redzones_table_entry(walk->redzones, word->slot);
    return pn_control_word(
        walk, pn_table_index(walk->loaded, pn_port_number(walk->loaded->executable, word->slot)));
  case PN_WORD_TRIP_BASE_ADDRESS: return trip_at(walk, word->value)->base;
  case PN_WORD_TRIP_OFFSET: return (uint64_t)trip_at(walk, word->value)->offset;
  default: return (uint64_t)word->value;
  }
}

static pn_status run_launch(pn_walk *walk, const pn_command *command) {
  int count = command->launch.words.count;
  uint64_t words[count + 1];
  int64_t extents[count + 1];
  for (int i = 0; i < count; i++) {
    const pn_word *word = &command->launch.words.at[i];
    words[i] = word_value(walk, word);
    extents[i] = word->kind == PN_WORD_TRIP_BASE_ADDRESS
                     ? (int64_t)sizeof(int32_t)
                     : pn_round_up(word->slot.size, PN_ACCESS_GRAIN);
  }
  pn_launch launch = {.kernel = walk->loaded->kernels[command->launch.kernel],
                      .blocks = command->launch.blocks,
                      .words = words,
                      .extents = extents,
                      .word_count = count,
                      .seconds = command->seconds,
                      .chained = walk->chained};
  walk->chained = true;
  return walk->device->backend->launch(walk->device, walk->stream, &launch);
}

static pn_status run_call(pn_walk *walk, const pn_action *action) {
  const pn_command *command = action->command;
  int operands = command->call.operands.count, count = 0;
  pn_pointer addresses[operands + command->call.results.count + 1];
  PN_EACH (slot, command->call.operands) addresses[count++] = pn_walk_address(walk, *slot);
  PN_EACH (slot, command->call.results) addresses[count++] = pn_walk_address(walk, *slot);
  pn_slot workspace = command->call.workspace;
  pn_routine_call call = {.stream = walk->stream,
                          .operands = addresses,
                          .results = addresses + operands,
                          .operand_count = operands,
                          .result_count = count - operands,
                          .workspace = workspace.size ? pn_walk_address(walk, workspace) : 0};
  walk->chained = false;
  if (command->exchange) return pn_exchange_arrays(walk->loaded, command, &call);
  if (command->kind == PN_COMMAND_ROUTINE) return action->routine->run(action->routine, &call);
  const pn_executable *executable = walk->loaded->executable;
  pn_ffi_run about = {.user_data = walk->callbacks->user_data,
                      .id = walk->run_id,
                      .device = walk->loaded->index,
                      .replicas = executable->replicas,
                      .partitions = executable->partitions,
                      .recording = walk->recording};
  return pn_ffi_invoke(action->routine, &call, &about);
}

pn_status pn_read_slot(pn_walk *walk, pn_slot slot, void *host, int64_t size) {
  walk->chained = false;
  return walk->device->backend->download(walk->device, walk->stream, host,
                                         pn_walk_address(walk, slot), size);
}

// The stream is unlocked meanwhile, so that the callback may run programs of its own.
static pn_status call_host(pn_walk *walk, const pn_command *command, void *data) {
  const pn_host_callbacks *host = walk->callbacks;
  bool sends = command->kind == PN_COMMAND_SEND;
  if (!sends && command->channel == PN_ENTROPY_CHANNEL) {
    bool failed = getentropy(data, (size_t)command->slot.size);
    return failed ? pn_fail(PN_INTERNAL, "the system gave no random bytes") : NULL;
  }
  if (sends ? !host->send : !host->recv) {
    return pn_fail(PN_INVALID_ARGUMENT, "no host callback serves channel %" PRId64,
                   command->channel);
  }
  pn_executor_unlock(walk->loaded->executor);
  pn_status status = sends ? host->send(host->context, command->channel, data, command->slot.size)
                           : host->recv(host->context, command->channel, data, command->slot.size);
  pn_status entering = pn_executor_lock(walk->loaded->executor);
  walk->chained = false;
  return pn_first_error(status, entering);
}

static pn_status run_host_transfer(pn_walk *walk, const pn_command *command) {
  pn_slot slot = command->slot;
  void *data = pn_malloc((size_t)slot.size);
  if (!data) return pn_out_of_memory();
  pn_status status = NULL;
  if (command->kind == PN_COMMAND_SEND && slot.size)
    status = pn_read_slot(walk, slot, data, slot.size);
  if (!status) status = call_host(walk, command, data);
  if (!status && command->kind == PN_COMMAND_RECV && slot.size) {
    status = walk->device->backend->upload(walk->device, walk->stream, pn_walk_address(walk, slot),
                                           data, slot.size);
  }
  pn_free(data);
  return status;
}

static pn_status run_work(pn_walk *walk, const pn_action *action) {
  const pn_command *command = action->command;
  walk->chained &= !pn_times_commands(walk);
  PN_TRY(pn_stopwatch_start(walk->stopwatch, command, action->traits.waits));
  PN_TRY(command->kind == PN_COMMAND_LAUNCH ? run_launch(walk, command) : run_call(walk, action));
  return pn_stopwatch_stop(walk->stopwatch, command);
}

static pn_pointer locate_slot(const void *walk, pn_slot slot) {
  return pn_walk_address(walk, slot);
}

static pn_status run_between_redzones(pn_walk *walk, const pn_action *action) {
  const pn_command *command = action->command;
  pn_redzones *zones = NULL;
  pn_status status = pn_redzones_begin(walk->loaded->executor, command, locate_slot, walk, &zones);
  pn_walk guarded = *walk;
  guarded.redzones = zones;
  guarded.chained = false;
  if (!status) status = run_work(&guarded, action);
  return pn_redzones_end(zones, pn_symbol_of(walk, command), status);
}

static pn_status take_off(pn_walk *walk, const pn_action *action) {
  pn_walk aside = *walk;
  pn_branch main;
  walk->chained = false;
  PN_TRY(pn_flight_begin(&walk->loaded->airway, walk->device, action->flight, walk->recording,
                         &aside.stream, &main));
  PN_TRY(run_work(&aside, action));
  return pn_flight_end(walk->device, action->flight, aside.stream, &main);
}

pn_status pn_issue(pn_walk *walk, const pn_action *action) {
  switch (action->command->kind) {
  case PN_COMMAND_SEND:
  case PN_COMMAND_RECV: return run_host_transfer(walk, action->command);
  case PN_COMMAND_COLLECTIVE: return (action->flight ? take_off : run_work)(walk, action);
  default:
    return (walk->loaded->executor->redzone_bytes ? run_between_redzones : run_work)(walk, action);
  }
}
