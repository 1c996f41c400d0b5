// The transport within one process. The last member of a group to reach a collective makes all of
// its copies, on its own stream, and wakes the others. Only threads wait; a GPU is told by fences.
//
// Every device's state is known here, so devices that disagree get an error and not a hang.
#include <inttypes.h>
#include <pthread.h>

#include "base/memory.h"
#include "device/transport.h"

typedef enum { RUNNING, WAITING, BEING_SERVED, FINISHED } activity;

typedef struct party {
  pn_device *device;
  pn_fence *fence; // NULL on a synchronous device.
  pthread_cond_t woken;
  activity state;
  const pn_collective_call *call; // Unless it is running or has finished.
  int64_t *table;                 // Of a ragged call, on the host.
  const struct party *server;     // Who made the copies, if anyone did.
  pn_status outcome;              // Of the run, once all have finished.
} party;

typedef struct {
  pn_clique base;
  pthread_mutex_t lock;
  pn_status failure; // The run's first.
  int count, waiting, finished;
  party parties[];
} meeting;

// Copying.

// A group in a collective, by rank.
typedef struct {
  const party *server;
  party *const *members;
  int64_t size;
} group;

static pn_status copy(const group *g, pn_pointer to, pn_pointer from, int64_t size) {
  pn_device *device = g->server->device;
  return device->backend->copy(device, g->server->call->stream, to, from, size);
}

static pn_status fill_array(const group *g, int64_t rank, int array) {
  const pn_collective_call *call = g->members[rank]->call;
  const pn_collective *how = &call->command->exchange->how;
  int64_t size = call->command->call.results.at[array].size;
  pn_pointer to = call->results[array];
  if (how->kind == PN_PERMUTE || how->kind == PN_BROADCAST) {
    int64_t source = pn_source_rank(how, rank);
    if (source >= 0) return copy(g, to, g->members[source]->call->operands[array], size);
    pn_device *device = g->server->device;
    return device->backend->fill(device, g->server->call->stream, to, 0, 1, size);
  }
  int64_t part = size / g->size, skipped = how->kind == PN_ALL_TO_ALL ? rank * part : 0;
  for (int64_t source = 0; source < g->size; source++) {
    PN_TRY(copy(g, to + (uint64_t)(source * part),
                g->members[source]->call->operands[array] + (uint64_t)skipped, part));
  }
  return NULL;
}

static pn_status send_rows(const group *g, const party *sender) {
  const pn_command *command = sender->call->command;
  const pn_slot *slots = command->call.operands.at;
  int64_t row = command->exchange->row_bytes;
  int64_t columns = pn_ragged_columns(command);
  for (int64_t c = 0; c < columns; c++) {
    int64_t from = sender->table[PN_INPUT_OFFSETS * columns + c];
    int64_t count = sender->table[PN_SEND_SIZES * columns + c];
    int64_t to = sender->table[PN_OUTPUT_OFFSETS * columns + c];
    if (!count) continue;
    if (!pn_ragged_rows_fit(from, count, slots[1].size / row) ||
        !pn_ragged_rows_fit(to, count, slots[0].size / row)) {
      return pn_fail(PN_INVALID_ARGUMENT,
                     "device %d sends %" PRId64 " rows from row %" PRId64 " of %" PRId64
                     " to row %" PRId64 " of %" PRId64,
                     sender->call->index, count, from, slots[1].size / row, to,
                     slots[0].size / row);
    }
    const pn_collective_call *receiver = g->members[c / (columns / g->size)]->call;
    PN_TRY(copy(g, receiver->results[0] + (uint64_t)(to * row),
                sender->call->operands[1] + (uint64_t)(from * row), count * row));
  }
  return NULL;
}

static pn_status copy_all(const group *g) {
  const party *server = g->server;
  for (int64_t rank = 0; rank < g->size && server->fence; rank++) {
    if (g->members[rank] == server) continue;
    PN_TRY(server->device->backend->await(server->device, server->call->stream,
                                          g->members[rank]->fence));
  }
  int arrays = server->call->command->call.results.count;
  for (int64_t rank = 0; rank < g->size; rank++) {
    if (server->table) PN_TRY(send_rows(g, g->members[rank]));
    for (int i = 0; i < arrays && !server->table; i++) PN_TRY(fill_array(g, rank, i));
  }
  return NULL;
}

// Meeting. The lock is held in all of these.

static void fail(meeting *m, pn_status status) {
  if (m->failure || !status) {
    pn_status_destroy(status);
    return;
  }
  m->failure = status;
  for (int i = 0; i < m->count; i++) pthread_cond_signal(&m->parties[i].woken);
}

static void fail_if_stuck(meeting *m) {
  if (!m->waiting || m->waiting + m->finished < m->count) return;
  const party *stuck = m->parties;
  while (stuck->state != WAITING) stuck++;
  fail(m, pn_fail(PN_FAILED_PRECONDITION,
                  "%s: device %d waits for devices that took another path through the program",
                  stuck->call->command->label, stuck->call->index));
}

// Devices on different branches may still meet, in collectives that are alike.
static bool are_alike(const pn_command *a, const pn_command *b) {
  if (a == b) return true;
  bool alike = pn_collectives_equal(&a->exchange->how, &b->exchange->how) &&
               a->exchange->row_bytes == b->exchange->row_bytes &&
               a->call.operands.count == b->call.operands.count;
  for (int i = 0; alike && i < a->call.operands.count; i++) {
    alike = a->call.operands.at[i].size == b->call.operands.at[i].size;
  }
  return alike;
}

static bool has_gathered(const group *g) {
  for (int64_t rank = 0; rank < g->size; rank++) {
    const party *member = g->members[rank];
    if (member->state != WAITING) return false;
    if (!are_alike(member->call->command, g->server->call->command)) return false;
  }
  return true;
}

static pn_status signal_progress(const party *self) {
  pn_device *device = self->device;
  return self->fence ? device->backend->signal(device, self->call->stream, self->fence) : NULL;
}

// Even after a failure, the others must not reuse their memory before the copies so far are done.
static void serve(meeting *m, const group *g) {
  for (int64_t rank = 0; rank < g->size; rank++) g->members[rank]->state = BEING_SERVED;
  m->waiting -= (int)g->size;
  pthread_mutex_unlock(&m->lock);
  pn_status copying = copy_all(g), signalling = signal_progress(g->server);
  pthread_mutex_lock(&m->lock);
  fail(m, pn_status_in(copying, "%s", g->server->call->command->label));
  fail(m, signalling);
  for (int64_t rank = 0; rank < g->size; rank++) {
    g->members[rank]->state = RUNNING;
    g->members[rank]->server = g->server;
    pthread_cond_signal(&g->members[rank]->woken);
  }
}

static void wait_to_be_served(meeting *m, party *self) {
  const pn_collective_call *call = self->call;
  fail_if_stuck(m);
  call->pause(call->context);
  while (self->state == BEING_SERVED || (self->state == WAITING && !m->failure)) {
    pthread_cond_wait(&self->woken, &m->lock);
  }
  m->waiting -= self->state == WAITING;
  self->state = RUNNING;
  pthread_mutex_unlock(&m->lock);
  pn_status status = call->resume(call->context);
  if (!status && self->server && self->fence) {
    status = self->device->backend->await(self->device, call->stream, self->server->fence);
  }
  pthread_mutex_lock(&m->lock);
  fail(m, status);
}

// The interface.

static pn_status meet(meeting *m, party *self) {
  const pn_device_groups *groups = &self->call->command->exchange->how.groups;
  int64_t size = pn_group_size(groups);
  party *members[size];
  for (int64_t rank = 0; rank < size; rank++) {
    members[rank] = &m->parties[pn_group_member(groups, self->call->index, rank)];
  }
  group g = {self, members, size};
  pthread_mutex_lock(&m->lock);
  self->server = NULL;
  self->state = WAITING;
  m->waiting++;
  if (!m->failure && has_gathered(&g)) {
    serve(m, &g);
  } else {
    wait_to_be_served(m, self);
  }
  pn_status status = pn_status_copy(m->failure);
  pthread_mutex_unlock(&m->lock);
  return status;
}

static pn_status fetch_table(party *self) {
  const pn_collective_call *call = self->call;
  int64_t size = pn_ragged_table_bytes(call->command);
  if (!size) return NULL;
  self->table = pn_malloc((size_t)size);
  if (!self->table) return pn_out_of_memory();
  return self->device->backend->download(self->device, call->stream, self->table, call->operands[2],
                                         size);
}

static pn_status run(pn_clique *clique, const pn_collective_call *call) {
  meeting *m = (meeting *)clique;
  party *self = &m->parties[call->index];
  if (pn_combines(&call->command->exchange->how)) {
    return pn_fail(PN_FAILED_PRECONDITION, "the program was compiled for another transport");
  }
  self->call = call;
  pn_status status = fetch_table(self);
  if (!status) status = signal_progress(self);
  if (!status) status = meet(m, self);
  pn_free(self->table);
  self->table = NULL;
  return status;
}

static void end_run(meeting *m) {
  for (int i = 0; i < m->count; i++) {
    m->parties[i].outcome = pn_status_copy(m->failure);
    m->parties[i].state = RUNNING;
    pthread_cond_signal(&m->parties[i].woken);
  }
  pn_status_destroy(m->failure);
  m->failure = NULL;
  m->finished = 0;
}

static pn_status finish(pn_clique *clique, int index, pn_status outcome) {
  meeting *m = (meeting *)clique;
  party *self = &m->parties[index];
  pthread_mutex_lock(&m->lock);
  fail(m, pn_status_in(outcome, "device %d", index));
  self->state = FINISHED;
  if (++m->finished == m->count) {
    end_run(m);
  } else {
    fail_if_stuck(m);
  }
  while (self->state == FINISHED) pthread_cond_wait(&self->woken, &m->lock);
  pthread_mutex_unlock(&m->lock);
  return self->outcome;
}

static void destroy(pn_clique *clique) {
  meeting *m = (meeting *)clique;
  for (party *p = m->parties; p < m->parties + m->count; p++) {
    if (p->fence) p->device->backend->destroy_fence(p->device, p->fence);
  }
  pn_free(m);
}

static pn_status connect_locally(const pn_transport *transport, const pn_executable *executable,
                                 const pn_member *members, pn_clique **out) {
  (void)transport;
  int count = pn_device_count(executable);
  meeting *m = pn_calloc(1, sizeof *m + (size_t)count * sizeof(party));
  if (!m) return pn_out_of_memory();
  *m = (meeting){.base = {.run = run, .finish = finish, .destroy = destroy},
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .count = count};
  pn_status status = NULL;
  for (int i = 0; i < count && !status; i++) {
    pn_device *device = members[i].device;
    m->parties[i] = (party){.device = device, .woken = PTHREAD_COND_INITIALIZER};
    if (!device->backend->synchronous) {
      status = device->backend->create_fence(device, &m->parties[i].fence);
    }
  }
  if (status) destroy(&m->base);
  if (!status) *out = &m->base;
  return status;
}

const pn_transport pn_local_transport = {.only_copies = true, .connect = connect_locally};
