// Loading: a program's modules, routines and constants go to the device.
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "base/process.h"
#include "runtime/programs/replay.h"

typedef struct {
  pn_loaded *loaded;
  pn_map prepared; // From a routine's bytes to its place in `loaded->prepared`.
  bool *tabled;    // For each port.
  bool reads_trips;
} loader;

static void survey_word(pn_arena *arena, loader *load, const pn_word *word) {
  load->reads_trips |= word->kind == PN_WORD_TRIP_BASE_ADDRESS;
  if (word->kind != PN_WORD_TABLE_ENTRY) return;
  int port = pn_port_number(load->loaded->executable, word->slot);
  if (!load->tabled[port]) PN_PUSH(arena, &load->loaded->tabled_ports, port);
  load->tabled[port] = true;
}

static void survey_commands(pn_arena *arena, loader *load, const pn_commands *commands, int level) {
  pn_loaded *loaded = load->loaded;
  loaded->trip_levels = (int)pn_max(loaded->trip_levels, level);
  PN_EACH (command, *commands) {
    loaded->calls_host |= command->kind == PN_COMMAND_SEND || command->kind == PN_COMMAND_RECV;
    PN_EACH (word, command->launch.words) survey_word(arena, load, word);
    if (command->exchange && !loaded->clique)
      pn_raise(arena, PN_UNIMPLEMENTED, "%s: collectives run only through PJRT", command->label);
    if (command->kind == PN_COMMAND_ROUTINE) {
      void **seen = pn_map_slot(arena, &load->prepared, command->call.routine, sizeof(pn_routine));
      if (!*seen) PN_PUSH(arena, &loaded->routines, command->call.routine);
      *seen = loaded;
    }
    PN_EACH (body, command->bodies) {
      survey_commands(arena, load, body, level + (command->kind == PN_COMMAND_REPEAT));
    }
  }
}

static void survey(pn_arena *arena, void *context) {
  loader *load = context;
  pn_loaded *loaded = load->loaded;
  const pn_executable *executable = loaded->executable;
  int ports = executable->arguments.count + executable->results.count;
  load->tabled = PN_NEW_ARRAY(arena, bool, ports);
  survey_commands(arena, load, &executable->commands, 0);

  loaded->modules = PN_NEW_ARRAY(arena, pn_shared_module *, executable->images.count);
  loaded->kernels = PN_NEW_ARRAY(arena, pn_device_kernel *, executable->kernels.count);
  loaded->prepared = PN_NEW_ARRAY(arena, pn_prepared *, loaded->routines.count);
  for (int i = 0; i < loaded->routines.count; i++) {
    *pn_map_slot(arena, &load->prepared, loaded->routines.at[i], sizeof(pn_routine)) =
        &loaded->prepared[i];
  }
  int64_t *bytes = loaded->port_bytes = PN_NEW_ARRAY(arena, int64_t, ports);
  PN_EACH (port, executable->arguments) *bytes++ = pn_stored_bytes(port->dtype, port->dims);
  PN_EACH (port, executable->results) *bytes++ = pn_stored_bytes(port->dtype, port->dims);
  for (int i = 0; i < ports; i++) {
    if (loaded->port_bytes[i] < 0)
      pn_raise(arena, PN_RESOURCE_EXHAUSTED, "an argument or result is too large to address");
  }
  if (load->reads_trips || loaded->tabled_ports.count) {
    int words = pn_table_index(loaded, ports);
    loaded->control_copy = PN_NEW_ARRAY(arena, uint64_t, words);
    loaded->control_bytes = pn_round_up(words * (int64_t)sizeof(uint64_t), PN_BUFFER_ALIGNMENT);
  }
}

static void plan(pn_arena *arena, void *context) {
  loader *load = context;
  pn_loaded *loaded = load->loaded;
  const pn_graph_calls *graphs = loaded->calls_host || loaded->executor->redzone_bytes
                                     ? NULL
                                     : loaded->executor->device->backend->graphs;
  pn_ffi_link(arena, loaded->executor, &loaded->executable->commands, &load->prepared,
              &loaded->foreign_calls);
  bool overlaps = loaded->clique && loaded->executor->device->backend->create_stream &&
                  !loaded->executor->redzone_bytes;
  loaded->airway.executable = loaded->executable;
  loaded->actions =
      pn_plan_actions(arena, &loaded->executable->commands, &load->prepared, loaded->clique,
                      overlaps ? &loaded->airway : NULL, graphs, &loaded->graph_count);
  loaded->graphs = PN_NEW_ARRAY(arena, pn_device_graph *, loaded->graph_count);
}

static pn_status prepare_routines(pn_loaded *loaded) {
  pn_executor *executor = loaded->executor;
  pn_device *device = executor->device;
  pthread_mutex_lock(&executor->library_lock);
  pn_status status = pn_executor_enter(executor);
  for (int i = 0; !status && i < loaded->routines.count; i++) {
    pn_prepared *prepared = NULL;
    status = device->backend->libraries->prepare(device, loaded->routines.at[i], &prepared);
    if (!status) loaded->prepared[i] = prepared;
  }
  pthread_mutex_unlock(&executor->library_lock);
  return status;
}

static pn_status load_image(pn_loaded *loaded, int image) {
  const pn_executable *executable = loaded->executable;
  pn_device *device = loaded->executor->device;
  PN_TRY(pn_module_acquire(&loaded->executor->modules, &executable->images.at[image],
                           &loaded->modules[image]));
  for (int i = 0; i < executable->kernels.count; i++) {
    const pn_kernel_entry *entry = &executable->kernels.at[i];
    if (entry->image != image) continue;
    PN_TRY(device->backend->find_kernel(device, loaded->modules[image]->module, entry,
                                        &loaded->kernels[i]));
  }
  return NULL;
}

// Routines start first, since opening a library takes longer than all the rest.
static pn_status load_part(void *context, int index) {
  pn_loaded *loaded = context;
  int image = index - (loaded->routines.count > 0);
  return image < 0 ? prepare_routines(loaded) : load_image(loaded, image);
}

static pn_status place_memory(pn_loaded *loaded) {
  pn_executor *executor = loaded->executor;
  if (loaded->control_bytes && !loaded->calls_host) {
    PN_TRY(
        pn_executor_allocate(executor, PN_MEMORY_DEVICE, loaded->control_bytes, &loaded->control));
  }
  pn_bytes constants = loaded->executable->constants;
  PN_TRY(pn_executor_allocate(executor, PN_MEMORY_DEVICE, (int64_t)constants.size,
                              &loaded->constants));
  if (!constants.size) return NULL;
  pn_status status = pn_executor_begin_copy(executor);
  pn_device *device = executor->device;
  pn_pointer address = loaded->constants->address;
  if (!status) {
    status = device->backend->upload(device, device->stream, address, constants.data,
                                     (int64_t)constants.size);
  }
  pn_slot index = loaded->executable->device_index;
  if (!status && index.size) {
    status = device->backend->fill(device, device->stream, address + (uint64_t)index.offset,
                                   (uint32_t)loaded->index, sizeof(int32_t), 1);
  }
  pn_executor_end_copy(executor);
  return status;
}

pn_status pn_load_member(pn_executor *executor, const pn_executable *executable, int index,
                         pn_clique *clique, void (*release)(void *owner), void *owner,
                         pn_loaded **out) {
  pn_loaded *loaded = pn_malloc(sizeof *loaded);
  if (!loaded) {
    if (release) release(owner);
    return pn_out_of_memory();
  }
  *loaded = (pn_loaded){.references = 1,
                        .executor = pn_executor_retain(executor),
                        .executable = executable,
                        .release = release,
                        .owner = owner,
                        .index = index,
                        .clique = clique,
                        .runs.name = executable->name};
  loader load = {.loaded = loaded};
  pn_status status = pn_check_attached();
  if (!status) pn_timeline_add_user(&executor->timeline, &loaded->runs);
  if (!status) status = pn_arena_try(&loaded->arena, survey, &load);
  int parts = executable->images.count + (loaded->routines.count > 0);
  if (!status) status = pn_parallel_for(parts, load_part, loaded);
  if (!status) status = pn_arena_try(&loaded->arena, plan, &load);
  if (!status) status = pn_airway_open(&loaded->airway, executor->device);
  if (!status) status = place_memory(loaded);
  if (status) {
    pn_loaded_release(loaded);
    return pn_executor_explain(executor, status);
  }
  *out = loaded;
  return NULL;
}

pn_status pn_load(pn_executor *executor, const pn_executable *executable,
                  void (*release)(void *owner), void *owner, pn_loaded **out) {
  if (pn_device_count(executable) == 1) {
    return pn_load_member(executor, executable, 0, NULL, release, owner, out);
  }
  pn_status status = pn_fail(PN_INVALID_ARGUMENT, "%s is for %d devices, and cannot run on one",
                             executable->name, pn_device_count(executable));
  if (release) release(owner);
  return status;
}

static void unload_code(pn_loaded *loaded) {
  pn_executor *executor = loaded->executor;
  pn_device *device = executor->device;
  pn_forget_graphs(loaded);
  for (int i = 0; loaded->kernels && i < loaded->executable->kernels.count; i++) {
    if (loaded->kernels[i]) device->backend->drop_kernel(device, loaded->kernels[i]);
  }
  for (int i = 0; loaded->modules && i < loaded->executable->images.count; i++) {
    pn_module_release(&executor->modules, loaded->modules[i]);
  }
  if (!loaded->prepared || !loaded->routines.count) return;
  pthread_mutex_lock(&executor->library_lock);
  for (int i = 0; i < loaded->routines.count; i++) {
    if (loaded->prepared[i]) loaded->prepared[i]->destroy(loaded->prepared[i]);
  }
  pthread_mutex_unlock(&executor->library_lock);
}

static void unload(pn_worker_task *task) {
  pn_loaded *loaded = (pn_loaded *)task;
  pn_executor *executor = loaded->executor;
  pn_timeline_remove_user(&executor->timeline, &loaded->runs);
  // Unloading may wait for the whole device, which would spoil another thread's recording.
  pn_status_destroy(pn_executor_begin_copy(executor));
  unload_code(loaded);
  pn_airway_close(&loaded->airway, executor->device);
  pn_executor_end_copy(executor);
  pn_ffi_unlink(loaded->foreign_calls);
  pn_pool_free(&executor->pools[PN_MEMORY_DEVICE], loaded->constants);
  pn_pool_free(&executor->pools[PN_MEMORY_DEVICE], loaded->control);
  if (loaded->release) loaded->release(loaded->owner);
  pn_arena_release(&loaded->arena);
  pn_free(loaded);
  pn_executor_release(executor);
}

// Its last run may be far from its end, which the caller should not have to wait for.
void pn_loaded_release(pn_loaded *loaded) {
  if (!loaded || pn_is_detached() || --loaded->references) return;
  pn_executor *executor = loaded->executor;
  loaded->unloading.run = unload;
  if (pn_timeline_poll(&executor->timeline, loaded->runs.latest)) {
    unload(&loaded->unloading);
  } else {
    pn_worker_post(&executor->runs, &loaded->unloading);
  }
}
