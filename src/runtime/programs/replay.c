// Readying a run's scratch, control block and graphs for the walk over its actions.
#include "runtime/programs/replay.h"

#include "runtime/programs/walk.h"
#include "runtime/trace.h"

static pn_status refresh_control(const pn_walk *walk) {
  pn_loaded *loaded = walk->loaded;
  PN_EACH (port, loaded->tabled_ports) {
    uint64_t *entry = &loaded->control_copy[pn_table_index(loaded, *port)];
    loaded->control_is_current &= *entry == walk->ports[*port];
    *entry = walk->ports[*port];
  }
  if (loaded->control_is_current || !loaded->control_bytes) return NULL;
  int ports = loaded->executable->arguments.count + loaded->executable->results.count;
  int64_t size = pn_table_index(loaded, ports) * (int64_t)sizeof(uint64_t);
  PN_TRY(walk->device->backend->upload(walk->device, walk->stream, walk->control,
                                       loaded->control_copy, size));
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

static pn_status run_program(pn_walk *walk) {
  pn_loaded *loaded = walk->loaded;
  pn_executor *executor = loaded->executor;
  const pn_stopwatch *stopwatch = walk->stopwatch;
  int64_t scratch_bytes = loaded->executable->scratch_bytes;
  if (!loaded->calls_host && scratch_bytes) {
    PN_TRY(pn_executor_grow_scratch(executor, scratch_bytes));
    walk->scratch = executor->scratch->address;
    pn_executor_poison(executor, walk->scratch, scratch_bytes);
    if (walk->scratch != loaded->recorded_scratch) pn_forget_graphs(loaded);
    loaded->recorded_scratch = walk->scratch;
  }
  if (loaded->clique && loaded->clique->begin) PN_TRY(pn_join_clique(loaded));
  PN_TRY(refresh_control(walk));
  PN_TRY(pn_stopwatch_start(stopwatch, NULL, loaded->actions.traits.waits));
  PN_TRY(pn_walk_actions(walk, loaded->actions.at, loaded->actions.count));
  return pn_stopwatch_stop(stopwatch, NULL);
}

// The block is taken for each run, so that programs share pinned memory as they share the scratch.
static pn_status run_with_offloaded(pn_walk *walk) {
  static const pn_purpose purpose = {.role = "offloaded temporaries"};
  pn_loaded *loaded = walk->loaded;
  pn_pool *pool = &loaded->executor->pools[PN_MEMORY_PINNED_HOST];
  pn_pool_block *block = NULL;
  PN_TRY(pn_executor_allocate_locked(loaded->executor, pool, loaded->executable->offloaded_bytes,
                                     &purpose, &block));
  pn_executor_poison(loaded->executor, block->address, block->size);
  if (block->address != loaded->recorded_offloaded) pn_forget_graphs(loaded);
  loaded->recorded_offloaded = walk->offloaded = block->address;
  pn_status status = run_program(walk);
  pn_pool_free(pool, block);
  return status;
}

pn_status pn_replay(pn_loaded *loaded, const pn_pointer *ports, const pn_host_callbacks *callbacks,
                    const pn_stopwatch *stopwatch, pn_pointer own_memory) {
  pn_executor *executor = loaded->executor;
  pn_walk walk = {.loaded = loaded,
                  .device = executor->device,
                  .callbacks = callbacks,
                  .stopwatch = stopwatch,
                  .ports = ports,
                  .run_id = loaded->foreign_calls && !callbacks->run_id ? pn_ffi_next_run_id()
                                                                        : callbacks->run_id,
                  .control = loaded->control ? loaded->control->address : own_memory,
                  .scratch = own_memory + (uint64_t)loaded->control_bytes,
                  .stream = executor->device->stream};
  PN_SPAN(span, executor, .program = loaded->executable->name);
  if (span.trace && span.trace != loaded->recorded_trace) { // It names nodes as they are recorded.
    pn_forget_graphs(loaded);
    loaded->recorded_trace = span.trace;
  }
  bool timed = false;
  PN_TRY(pn_timing_begin_run(&executor->timing, walk.device, &timed));
  pn_status status =
      (loaded->executable->offloaded_bytes ? run_with_offloaded : run_program)(&walk);
  if (status) pn_airway_abandon(&loaded->airway, walk.device);
  if (timed) pn_timing_end_run(&executor->timing, walk.device);
  return status;
}
