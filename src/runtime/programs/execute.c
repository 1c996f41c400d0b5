// Starting a run: checking arguments, finding memory for results, and choosing the thread.
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "runtime/buffers/storage.h"
#include "runtime/programs/replay.h"
#include "runtime/programs/run.h"

// A caller that gets further ahead of the worker waits, since each run holds its results' memory.
// Runs with collectives always queue, even on a GPU, where their results may be most of its memory.
enum { MOST_QUEUED_RUNS = 32, MOST_QUEUED_COLLECTIVE_RUNS = 2 };

// A GPU marks the end of a longer program, which costs about a microsecond.
static const double SHORT_SECONDS = 50e-6;

// A synchronous device runs a shorter program on the caller's thread, since waking the worker and
// being woken by it take a tenth of this.
static const double DIRECT_SECONDS = 500e-6;

// A longer program may fill a GPU's queue, and so hold the thread that launches it.
static const double LAUNCHED_AT_ONCE_SECONDS = 1;

// One allocation, with the arrays behind it.
struct pn_run {
  pn_worker_task task;
  pn_run *sibling; // The next of those that share its collectives.
  pn_loaded *loaded;
  pn_host_callbacks callbacks;
  const pn_stopwatch *stopwatch;
  pn_event *done;
  pn_pool_block *own_memory;
  pn_reading *arguments;
  pn_storage **results;
  pn_pointer *ports;
};

static pn_run *create_run(pn_loaded *loaded) {
  size_t arguments = (size_t)loaded->executable->arguments.count;
  size_t results = (size_t)loaded->executable->results.count;
  pn_run *run =
      pn_calloc(1, sizeof *run + arguments * sizeof(pn_reading) + results * sizeof(pn_storage *) +
                       (arguments + results) * sizeof(pn_pointer));
  if (!run) return NULL;
  loaded->references++;
  run->loaded = loaded;
  run->arguments = (pn_reading *)(run + 1);
  run->results = (pn_storage **)(run->arguments + arguments);
  run->ports = (pn_pointer *)(run->results + results);
  return run;
}

// Lets go of all memory, so that whoever learns that the run is done finds its arguments unshared.
static void release_memory(pn_run *run) {
  const pn_executable *executable = run->loaded->executable;
  for (int i = 0; i < executable->arguments.count; i++) pn_reading_end(&run->arguments[i]);
  for (int i = 0; i < executable->results.count; i++) pn_storage_release(run->results[i]);
  pn_pool_free(&run->loaded->executor->pools[PN_MEMORY_DEVICE], run->own_memory);
}

static void destroy_run(pn_run *run) {
  pn_event_release(run->done);
  pn_ffi_user_data_release(run->callbacks.user_data);
  pn_loaded_release(run->loaded);
  pn_free(run);
}

typedef struct {
  const pn_buffer_info *given;
  const pn_port *wanted;
} mismatch;

static void raise_mismatch(pn_arena *arena, void *context) {
  const mismatch *types = context;
  pn_text given = {.arena = arena}, wanted = {.arena = arena};
  pn_print_array_type(&given, types->given->dtype, types->given->dims);
  pn_print_array_type(&wanted, types->wanted->dtype, types->wanted->dims);
  pn_raise(arena, PN_INVALID_ARGUMENT, "it is %s, but the program takes %s", given.data,
           wanted.data);
}

static pn_status check_argument(const pn_loaded *loaded, const pn_port *port,
                                const pn_buffer *buffer) {
  const pn_buffer_info *info = pn_buffer_describe(buffer);
  if (info->executor != loaded->executor) {
    return pn_fail(PN_INVALID_ARGUMENT, "it is on device %d, but the program is on device %d",
                   info->executor->index, loaded->executor->index);
  }
  bool fits = port->dtype == PN_TOKEN
                  ? !info->size
                  : info->dtype == port->dtype && pn_ints_equal(info->dims, port->dims);
  if (!fits) return pn_in_new_arena(raise_mismatch, &(mismatch){info, port});
  if (!info->size || pn_ints_equal(info->order, port->order)) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "it has another layout than the program takes");
}

static pn_status bind_arguments(pn_run *run, const pn_run_inputs *inputs) {
  const pn_executable *executable = run->loaded->executable;
  for (int i = 0; i < inputs->argument_count; i++) {
    pn_status status =
        check_argument(run->loaded, &executable->arguments.at[i], inputs->arguments[i]);
    if (!status) status = pn_reading_begin(inputs->arguments[i], &run->arguments[i]);
    if (status) return pn_status_in(status, "argument %d", i);
    run->ports[i] = run->arguments[i].storage->block->address;
  }
  return NULL;
}

static bool is_donated(const pn_run_inputs *inputs, const pn_port *result) {
  return result->donor >= 0 && pn_ints_find(inputs->kept, result->donor) < 0;
}

static pn_status bind_result(pn_run *run, const pn_run_inputs *inputs, int index, pn_buffer **out) {
  const pn_executable *executable = run->loaded->executable;
  const pn_port *port = &executable->results.at[index];
  int number = executable->arguments.count + index;
  int64_t size = run->loaded->port_bytes[number];
  pn_memory memory = pn_port_memory(port);
  pn_buffer_info info = {run->loaded->executor, memory,
                         port->dtype,           port->dims,
                         port->order,           pn_array_bytes(port->dtype, port->dims)};
  if (is_donated(inputs, port) && run->arguments[port->donor].storage->memory == memory) {
    pn_reading *donor = &run->arguments[port->donor];
    pn_reading_claim(donor, inputs->arguments[port->donor]);
    if (donor->exclusive) run->results[index] = pn_storage_retain(donor->storage);
  }
  if (!run->results[index])
    PN_TRY(pn_storage_create(&info, size, "a result", &run->results[index]));
  run->ports[number] = run->results[index]->block->address;
  if (port->donor >= 0) run->ports[port->donor] = run->ports[number];
  return pn_buffer_create(&info, run->results[index], run->done, out);
}

// Done before the run is accepted, so that a lack of memory is the caller's error.
static pn_status reserve_scratch(pn_run *run) {
  const pn_loaded *loaded = run->loaded;
  pn_executor *executor = loaded->executor;
  int64_t size = loaded->executable->scratch_bytes;
  if (loaded->calls_host) {
    return pn_executor_allocate(executor, PN_MEMORY_DEVICE, loaded->control_bytes + size,
                                &run->own_memory);
  }
  if (size <= executor->scratch_bytes) return NULL;
  pn_status status = pn_executor_lock(executor);
  if (!status) status = pn_executor_grow_scratch(executor, size);
  pn_executor_unlock(executor);
  return status;
}

static pn_status bind(pn_run *run, const pn_run_inputs *inputs, pn_buffer **results) {
  run->callbacks = inputs->callbacks;
  pn_ffi_user_data_retain(run->callbacks.user_data);
  run->stopwatch = inputs->stopwatch;
  run->done = pn_event_create(run->loaded->executor);
  if (!run->done) return pn_out_of_memory();
  PN_TRY(bind_arguments(run, inputs));
  for (int i = 0; i < run->loaded->executable->results.count; i++)
    PN_TRY(bind_result(run, inputs, i, &results[i]));
  return reserve_scratch(run);
}

void pn_run_cancel(pn_run *run, const pn_run_inputs *inputs, pn_buffer **results) {
  for (int i = 0; i < inputs->argument_count; i++)
    pn_reading_unclaim(&run->arguments[i], inputs->arguments[i]);
  for (int i = 0; i < run->loaded->executable->results.count; i++) {
    pn_buffer_release(results[i]);
    results[i] = NULL;
  }
  release_memory(run);
  destroy_run(run);
}

static pn_status copy_shared_donors(const pn_run *run) {
  const pn_loaded *loaded = run->loaded;
  pn_device *device = loaded->executor->device;
  PN_EACH (result, loaded->executable->results) {
    int donor = result->donor;
    if (donor < 0 || run->arguments[donor].exclusive || !loaded->port_bytes[donor]) continue;
    PN_TRY(device->backend->copy(device, device->stream, run->ports[donor],
                                 run->arguments[donor].storage->block->address,
                                 loaded->port_bytes[donor]));
  }
  return NULL;
}

static void perform(pn_worker_task *task) {
  pn_run *run = (pn_run *)task;
  pn_loaded *loaded = run->loaded;
  pn_executor *executor = loaded->executor;
  pn_status status = NULL;
  pn_ticket ticket = 0;
  for (int i = 0; !status && i < loaded->executable->arguments.count; i++) {
    status = pn_event_follow(run->arguments[i].definition);
  }
  if (!status) {
    status = pn_executor_lock(executor);
    loaded->runs.latest = PN_BEING_ISSUED;
    if (!status) status = copy_shared_donors(run);
    if (!status)
      status = pn_replay(loaded, run->ports, &run->callbacks, run->stopwatch,
                         run->own_memory ? run->own_memory->address : 0);
    loaded->runs.latest = ticket = pn_timeline_issue(&executor->timeline);
    pn_executor_unlock(executor);
    if (status) status = pn_status_in(status, "%s", loaded->runs.name);
    if (loaded->actions.traits.seconds > SHORT_SECONDS || loaded->actions.traits.conditional_depth)
      pn_timeline_mark(&executor->timeline, ticket);
  }
  if (loaded->clique) status = loaded->clique->finish(loaded->clique, loaded->index, status);
  release_memory(run);
  pn_event_settle(run->done, ticket, status);
  destroy_run(run);
}

static bool can_start_here(const pn_run *run) {
  const pn_loaded *loaded = run->loaded;
  if (loaded->clique) return false;
  for (int i = 0; i < loaded->executable->arguments.count; i++) {
    if (!pn_event_is_settled(run->arguments[i].definition)) return false;
  }
  // In a callback. Another device's worker may be waiting for this one.
  if (pn_is_on_worker()) return true;
  // The caller is never held for a time without bound, since it could not see to Ctrl-C.
  pn_action_traits traits = loaded->actions.traits;
  bool may_not_end = loaded->executable->has_while;
  if (loaded->executor->device->backend->synchronous)
    return !may_not_end && traits.seconds <= DIRECT_SECONDS && !loaded->executor->runs.backlog;
  return !(may_not_end && traits.waits) && traits.seconds <= LAUNCHED_AT_ONCE_SECONDS;
}

static pn_event *indefinite_input(const pn_run *run) {
  for (; run; run = run->sibling) {
    for (int i = 0; i < run->loaded->executable->arguments.count; i++) {
      if (pn_event_is_indefinite(run->arguments[i].definition)) return run->arguments[i].definition;
    }
  }
  return NULL;
}

// Two programs would wait for each other if two devices took them in different orders.
static void queue_with_siblings(pn_run *run) {
  static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&order);
  for (pn_run *next; run; run = next) {
    next = run->sibling;
    pn_worker_queue(&run->loaded->executor->runs, &run->task);
  }
  pthread_mutex_unlock(&order);
}

static void queue_when_filled(void *context, pn_status outcome) {
  pn_run *run = context;
  pn_event *awaited = outcome ? NULL : indefinite_input(run);
  pn_status_destroy(outcome);
  if (awaited) {
    pn_event_on_ready(awaited, PN_PROMPTLY, queue_when_filled, run);
  } else {
    queue_with_siblings(run);
  }
}

static void submit(pn_run *run) {
  if (can_start_here(run)) {
    perform(&run->task);
  } else if (indefinite_input(run)) {
    for (pn_run *each = run; each; each = each->sibling) pn_event_make_indefinite(each->done);
    queue_when_filled(run, NULL);
  } else if (run->loaded->clique) {
    queue_with_siblings(run);
  } else {
    pn_worker_post(&run->loaded->executor->runs, &run->task);
  }
}

static pn_status try_binding(pn_loaded *loaded, const pn_run_inputs *inputs, pn_buffer **results,
                             pn_run **out) {
  pn_run *run = create_run(loaded);
  if (!run) return pn_out_of_memory();
  for (int i = 0; i < loaded->executable->results.count; i++) results[i] = NULL;
  pn_status status = bind(run, inputs, results);
  if (status) pn_run_cancel(run, inputs, results);
  *out = status ? NULL : run;
  return status;
}

pn_status pn_run_bind(pn_loaded *loaded, const pn_run_inputs *inputs, pn_buffer **results,
                      pn_run **out) {
  PN_TRY(pn_check_attached());
  const pn_executable *executable = loaded->executable;
  if (inputs->argument_count != executable->arguments.count) {
    return pn_fail(PN_INVALID_ARGUMENT, "the program takes %d arguments, not %d",
                   executable->arguments.count, inputs->argument_count);
  }
  pn_worker *worker = &loaded->executor->runs;
  pn_worker_pace(worker, loaded->clique ? MOST_QUEUED_COLLECTIVE_RUNS : MOST_QUEUED_RUNS);
  bool busy = worker->backlog;
  pn_status status = try_binding(loaded, inputs, results, out);
  if (busy && status && status != pn_out_of_memory() &&
      pn_status_code(status) == PN_RESOURCE_EXHAUSTED) {
    pn_status_destroy(status);
    pn_worker_throttle(worker, 0); // Queued runs give back what only they still hold.
    status = try_binding(loaded, inputs, results, out);
  }
  return pn_status_in(status, "%s", executable->name);
}

void pn_runs_start(pn_run *const *runs, int count, const pn_run_inputs *inputs, pn_event **done) {
  bool together = count && runs[0]->loaded->clique;
  for (int i = 0; i < count; i++) {
    PN_EACH (result, runs[i]->loaded->executable->results) {
      if (is_donated(&inputs[i], result)) pn_buffer_delete(inputs[i].arguments[result->donor]);
    }
    if (done) done[i] = pn_event_retain(runs[i]->done);
    runs[i]->task.run = perform;
    if (together && i) runs[i - 1]->sibling = runs[i];
  }
  for (int i = 0; i < (together ? 1 : count); i++) submit(runs[i]);
}

pn_status pn_execute(pn_loaded *loaded, const pn_run_inputs *inputs, pn_buffer **results,
                     pn_event **done) {
  pn_run *run = NULL;
  pn_status status = pn_run_bind(loaded, inputs, results, &run);
  if (run) pn_runs_start(&run, 1, inputs, done);
  return status;
}
