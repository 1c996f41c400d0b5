// A collective may block its thread, so each device's part of such a run goes to its own worker.
#include "runtime/programs/gang.h"

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/programs/replay.h"
#include "runtime/programs/run.h"

typedef struct {
  pn_executor *executor;
  int index;
  pn_loaded *loaded;
} seat;

struct pn_gang {
  atomic_int references; // The caller's, and one for each loaded program.
  const pn_executable *executable;
  void (*release)(void *owner);
  void *owner;
  pn_member *members;
  pn_clique *clique; // NULL if the program has no collectives.
  int count;
  seat seats[];
};

static void let_go(void *context) {
  pn_gang *gang = context;
  if (--gang->references) return;
  if (gang->clique) gang->clique->destroy(gang->clique);
  if (gang->release) gang->release(gang->owner);
  for (int i = 0; i < gang->count; i++) pn_executor_release(gang->seats[i].executor);
  pn_free(gang->members);
  pn_free(gang);
}

void pn_gang_release(pn_gang *gang) {
  if (!gang) return;
  for (int i = 0; i < gang->count; i++) pn_loaded_release(gang->seats[i].loaded);
  let_go(gang);
}

static bool has_collectives(const pn_commands *commands) {
  PN_EACH (command, *commands) {
    if (command->kind == PN_COMMAND_COLLECTIVE) return true;
    PN_EACH (body, command->bodies) {
      if (has_collectives(body)) return true;
    }
  }
  return false;
}

static pn_status connect_devices(pn_gang *gang, const pn_gang_devices *devices) {
  int count = pn_device_count(gang->executable);
  gang->members = pn_calloc((size_t)count, sizeof *gang->members);
  if (!gang->members) return pn_out_of_memory();
  for (int i = 0; i < count; i++) {
    const pn_executor *executor = devices->executors[i];
    gang->members[i] = (pn_member){executor ? executor->device : NULL, devices->ids[i]};
  }
  return devices->transport->connect(devices->transport, gang->executable, gang->members,
                                     &gang->clique);
}

static pn_status load_seat(void *context, int position) {
  pn_gang *gang = context;
  seat *s = &gang->seats[position];
  gang->references++;
  return pn_load_member(s->executor, gang->executable, s->index, gang->clique, let_go, gang,
                        &s->loaded);
}

pn_status pn_gang_load(const pn_gang_devices *devices, const pn_executable *executable,
                       void (*release)(void *owner), void *owner, pn_gang **out) {
  int count = pn_device_count(executable);
  pn_gang *gang = pn_calloc(1, sizeof *gang + (size_t)count * sizeof(seat));
  if (!gang) {
    if (release) release(owner);
    return pn_out_of_memory();
  }
  *gang = (pn_gang){.references = 1, .executable = executable, .release = release, .owner = owner};
  for (int i = 0; i < count; i++) {
    pn_executor *executor = devices->executors[i];
    if (executor) gang->seats[gang->count++] = (seat){pn_executor_retain(executor), .index = i};
  }
  bool connects = gang->count && has_collectives(&executable->commands);
  pn_status status = connects ? connect_devices(gang, devices) : NULL;
  if (!status) status = pn_parallel_for(gang->count, load_seat, gang);
  if (status) pn_gang_release(gang);
  *out = status ? NULL : gang;
  return status;
}

pn_status pn_gang_execute(pn_gang *gang, const pn_run_inputs *inputs, pn_buffer **const *results,
                          pn_event **done) {
  if (gang->clique && pn_is_on_worker()) {
    return pn_fail(PN_FAILED_PRECONDITION,
                   "a host callback cannot run %s, whose devices would wait for the callback's",
                   gang->executable->name);
  }
  pn_run *runs[gang->count + 1];
  for (int i = 0; i < gang->count; i++) {
    pn_status status = pn_run_bind(gang->seats[i].loaded, &inputs[i], results[i], &runs[i]);
    if (!status) continue;
    while (i--) pn_run_cancel(runs[i], &inputs[i], results[i]);
    return status;
  }
  pn_runs_start(runs, gang->count, inputs, done);
  return NULL;
}
