// Handing runs and collectives to the transport, and leaving the device to others while that waits.
#include "runtime/programs/replay.h"

typedef struct {
  const pn_loaded *loaded;
  pn_pool_block *scratch;
} absence;

// The run takes its scratch along, so work that comes in meanwhile gets another.
static void leave(void *context) {
  absence *self = context;
  pn_executor *executor = self->loaded->executor;
  if (!self->loaded->calls_host && self->loaded->executable->scratch_bytes) {
    self->scratch = executor->scratch;
    executor->scratch = NULL;
  }
  pn_executor_unlock(executor);
}

static pn_status come_back(void *context) {
  absence *self = context;
  pn_executor *executor = self->loaded->executor;
  pn_status status = pn_executor_lock(executor);
  if (self->scratch) {
    if (executor->scratch) pn_executor_free_scratch(executor);
    executor->scratch = self->scratch;
    executor->scratch_bytes = self->scratch->size;
  }
  return status;
}

pn_status pn_join_clique(pn_loaded *loaded) {
  absence self = {.loaded = loaded};
  bool afresh = loaded->lost_graphs;
  leave(&self);
  pn_status status = loaded->clique->begin(loaded->clique, loaded->index, &afresh);
  pn_status resuming = come_back(&self);
  if (afresh) pn_forget_graphs(loaded);
  loaded->lost_graphs = false;
  return pn_first_error(status, resuming);
}

pn_status pn_exchange_arrays(const pn_loaded *loaded, const pn_command *command,
                             const pn_routine_call *arrays) {
  pn_collective_call call = {.index = loaded->index,
                             .command = command,
                             .operands = arrays->operands,
                             .results = arrays->results,
                             .stream = arrays->stream,
                             .pause = leave,
                             .resume = come_back,
                             .context = &(absence){.loaded = loaded}};
  return loaded->clique->run(loaded->clique, &call);
}
