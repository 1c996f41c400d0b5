// A clique finds each device's groups as the program loads, and opens them when it first runs,
// since only then are the other processes sure to come.
#include "cluster/network.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "cluster/messages.h"
#include "cluster/signature.h"
#include "pinion/pinion.h"

struct pn_network {
  pn_transport transport;
  atomic_int references; // The runtime's, and one for each clique.
  pn_job *job;
  pn_engine *engine;
  int devices;     // Of one process.
  pn_desk desks[]; // For each of those. Open only if there are other processes.
};

typedef struct {
  const pn_device_groups *groups;
  pn_channel channel;
} membership;

// A device of this process.
typedef struct {
  pn_device *device;
  PN_LIST(membership) groups; // In the order of their first collectives.
  pn_channel *everyone;       // Only if some of the devices are another process's.
  pn_postbox box;
  pn_fence *fence; // NULL on a synchronous device.
  pn_watched_work work;
  pn_ints peers; // The other processes, for the first device only.
  int64_t runs;
  bool opened;
} party;

typedef struct {
  pn_clique base;
  pn_arena arena;
  pn_network *network;
  const pn_executable *executable;
  const pn_member *members;
  party **parties; // By index.
  int64_t most_messages, table_bytes;
  uint64_t signature;
  // For devices that meet within this process.
  int party_count;
  _Atomic int64_t arrivals;       // At the start of a run, over all runs.
  _Atomic int64_t afresh_runs[2]; // The latest even and odd runs that some device records afresh.
} clique;

// Running.

static pn_status check(const pn_clique *base) {
  return pn_job_failure(((const clique *)base)->network->job);
}

static pn_channel *find_channel(const party *self, const pn_device_groups *groups) {
  PN_EACH (known, self->groups) {
    if (pn_groups_equal(known->groups, groups)) return &known->channel;
  }
  return NULL;
}

static int64_t arrived_bytes(const clique *c) {
  return pn_round_up(c->table_bytes, PN_BUFFER_ALIGNMENT);
}

static pn_status enter(pn_device *device) {
  return device->backend->enter ? device->backend->enter(device) : NULL;
}

static pn_status open_channel(const clique *c, pn_channel *channel) {
  pn_engine *engine = c->network->engine;
  return engine->open && !channel->link ? engine->open(engine, channel) : NULL;
}

// This comes first, since different programs would wait for ever to open different groups.
static pn_status check_company(const clique *c, const party *self, int64_t id, bool *afresh) {
  const pn_network *network = c->network;
  PN_TRY(open_channel(c, self->everyone));
  pn_status status =
      pn_compare_signatures(&network->desks[id % network->devices], network->engine, self->everyone,
                            self->box.messages, c->signature, afresh);
  return pn_status_in(status, "%s", c->executable->name);
}

// Devices are at most one run apart, so two notes are enough.
static pn_status meet_here(clique *c, party *self, bool *afresh) {
  int64_t number = ++self->runs;
  if (*afresh) c->afresh_runs[number % 2] = number;
  c->arrivals++;
  for (double start = pn_monotonic_seconds(); c->arrivals < number * c->party_count;
       pn_back_off(start))
    PN_TRY(check(&c->base));
  *afresh = c->afresh_runs[number % 2] == number;
  return NULL;
}

static pn_status open_party(const clique *c, party *self) {
  pn_device *device = self->device;
  if (!device->backend->synchronous) PN_TRY(device->backend->create_fence(device, &self->fence));
  if (c->table_bytes) {
    PN_TRY(
        device->backend->allocate(device, PN_MEMORY_DEVICE, arrived_bytes(c), &self->box.arrived));
    if (!self->box.arrived) return pn_out_of_memory();
  }
  PN_EACH (group, self->groups) PN_TRY(open_channel(c, &group->channel));
  self->opened = true;
  return NULL;
}

static pn_status begin(pn_clique *base, int index, bool *afresh) {
  clique *c = (clique *)base;
  party *self = c->parties[index];
  PN_TRY(check(base));
  pn_job_begin_work(c->network->job, &self->work, self->peers);
  PN_TRY(enter(self->device));
  PN_TRY(self->everyone ? check_company(c, self, c->members[index].id, afresh)
                        : meet_here(c, self, afresh));
  return self->opened ? NULL : open_party(c, self);
}

static pn_status run(pn_clique *base, const pn_collective_call *call) {
  const clique *c = (clique *)base;
  const party *self = c->parties[call->index];
  const pn_channel *channel = find_channel(self, &call->command->exchange->how.groups);
  PN_TRY(check(base));
  return pn_carry_out(c->network->engine, channel, call, &self->box);
}

static pn_status drain(const party *self) {
  pn_device *device = self->device;
  PN_TRY(enter(device));
  PN_TRY(device->backend->signal(device, device->stream, self->fence));
  return device->backend->wait(device, self->fence);
}

// An aborted collective ends as if it had worked, so the outcome is known only when the GPU is
// done.
static pn_status finish(pn_clique *base, int index, pn_status outcome) {
  const clique *c = (clique *)base;
  party *self = c->parties[index];
  pn_job *job = c->network->job;
  pn_job_fail(job, pn_status_in(outcome, "device %d", (int)c->members[index].id));
  if (self->fence) pn_job_fail(job, drain(self));
  pn_job_end_work(job, &self->work);
  return pn_job_failure(job);
}

// Connecting.

static pn_channel channel_of(pn_arena *arena, const clique *c, int index,
                             const pn_device_groups *groups) {
  int size = (int)pn_group_size(groups);
  int64_t *ids = PN_NEW_ARRAY(arena, int64_t, size);
  for (int rank = 0; rank < size; rank++)
    ids[rank] = c->members[pn_group_member(groups, index, rank)].id;
  return (pn_channel){c->members[index].device, {ids, size}, pn_rank_in_group(groups, index), NULL};
}

static void survey(pn_arena *arena, clique *c, int index, const pn_commands *commands) {
  party *self = c->parties[index];
  PN_EACH (command, *commands) {
    PN_EACH (body, command->bodies) survey(arena, c, index, body);
    if (!command->exchange) continue;
    c->most_messages = pn_max(c->most_messages, pn_most_messages(command));
    c->table_bytes = pn_max(c->table_bytes, pn_ragged_table_bytes(command));
    const pn_device_groups *groups = &command->exchange->how.groups;
    if (find_channel(self, groups)) continue;
    PN_PUSH(arena, &self->groups, (membership){groups, channel_of(arena, c, index, groups)});
  }
}

static pn_ints list_peers(pn_arena *arena, const clique *c) {
  int processes = pn_job_describe(c->network->job)->processes;
  bool *listed = PN_NEW_ARRAY(arena, bool, processes);
  PN_LIST(int64_t) peers = {0};
  for (int i = 0; i < pn_device_count(c->executable); i++) {
    int64_t process = c->members[i].id / c->network->devices;
    if (!c->members[i].device && !listed[process]) PN_PUSH(arena, &peers, process);
    listed[process] = true;
  }
  return (pn_ints){peers.at, peers.count};
}

static void seat_parties(pn_arena *arena, void *context) {
  clique *c = context;
  int count = pn_device_count(c->executable);
  pn_ints peers = list_peers(arena, c);
  bool signs = peers.count && pn_has_peers(pn_job_describe(c->network->job));
  if (signs) c->signature = pn_signature_of(c->executable, c->members);
  c->most_messages = 2 * (int64_t)count;
  c->parties = PN_NEW_ARRAY(arena, party *, count);
  for (int i = 0; i < count; i++) {
    if (!c->members[i].device) continue;
    party *self = c->parties[i] = PN_NEW(arena, party);
    *self = (party){c->members[i].device, .peers = peers};
    peers = (pn_ints){0};
    c->party_count++;
    if (signs) {
      self->everyone = PN_NEW(arena, pn_channel);
      *self->everyone =
          channel_of(arena, c, i, &(pn_device_groups){PN_INTS(count), .strides = PN_INTS(1)});
    }
    survey(arena, c, i, &c->executable->commands);
    self->box.messages = PN_NEW_ARRAY(arena, pn_message, c->most_messages);
    self->box.tables = pn_arena_alloc(arena, 2, (size_t)c->table_bytes);
  }
  c->base.recordable = c->network->engine->recordable && !c->table_bytes;
}

static void let_go(pn_network *network) {
  if (--network->references) return;
  if (network->engine && network->engine->destroy) network->engine->destroy(network->engine);
  pn_free(network);
}

static void destroy(pn_clique *base) {
  clique *c = (clique *)base;
  for (int i = 0; c->parties && i < pn_device_count(c->executable); i++) {
    const party *self = c->parties[i];
    if (!self) continue;
    pn_device *device = self->device;
    if (self->fence) device->backend->destroy_fence(device, self->fence);
    if (self->box.arrived)
      device->backend->free(device, PN_MEMORY_DEVICE, self->box.arrived, arrived_bytes(c));
  }
  let_go(c->network);
  pn_arena_release(&c->arena);
  pn_free(c);
}

static pn_status connect_members(const pn_transport *transport, const pn_executable *executable,
                                 const pn_member *members, pn_clique **out) {
  bool all_here = true;
  for (int i = 0; i < pn_device_count(executable); i++) all_here &= members[i].device != NULL;
  if (all_here && transport->only_copies)
    return pn_local_transport.connect(&pn_local_transport, executable, members, out);
  clique *c = pn_malloc(sizeof *c);
  if (!c) return pn_out_of_memory();
  *c = (clique){.base = {begin, run, check, finish, .destroy = destroy},
                .network = (pn_network *)transport,
                .executable = executable,
                .members = members};
  c->network->references++;
  pn_status status = pn_arena_try(&c->arena, seat_parties, c);
  if (status) destroy(&c->base);
  if (!status) *out = &c->base;
  return status;
}

// Starting.

static pn_status receive_zeros(pn_engine *engine, const pn_channel *channel,
                               const pn_collective_call *call, const pn_message *messages,
                               int count) {
  (void)engine;
  pn_device *device = channel->device;
  for (const pn_message *m = messages; m < messages + count; m++) {
    if (!m->sends) PN_TRY(device->backend->fill(device, call->stream, m->address, 0, 1, m->size));
  }
  return NULL;
}

static pn_engine mock_engine = {.exchange = receive_zeros, .recordable = true};

// Checks this process's devices against process 0's, and gives GPUs the target of those.
static pn_status agree(pn_job *job, pn_device *const *devices, int count) {
  struct {
    char summary[256];
    pn_target target;
  } ours, first;
  const pn_target *target = &devices[0]->target;
  for (int i = 0; i < count; i++) devices[i]->target.has_peers = true;
  memset(&ours, 0, sizeof ours);
  memcpy(&ours.target, target, sizeof *target);
  snprintf(ours.summary, sizeof ours.summary, "%d of %s (%s) with Pinion %s", count, target->name,
           devices[0]->backend->name, pn_version());
  int process = pn_job_describe(job)->process;
  if (!process) return pn_job_put(job, "devices", (pn_bytes){&ours, sizeof ours});
  memset(&first, 0, sizeof first);
  PN_TRY(pn_status_in(pn_job_await(job, "devices", false, &first, &(size_t){sizeof first}),
                      "waiting for process 0"));
  if (strncmp(ours.summary, first.summary, sizeof ours.summary) != 0) {
    return pn_fail(PN_FAILED_PRECONDITION,
                   "all processes need the same devices, but process 0 has %.256s and process %d "
                   "has %s",
                   first.summary, process, ours.summary);
  }
  for (int i = 0; i < count && pn_is_gpu(target); i++)
    memcpy(&devices[i]->target, &first.target, sizeof *target);
  return NULL;
}

static bool has_nccl(const pn_device *device) {
  return !device->backend->synchronous && pn_has_gpu_libraries(&device->target) &&
         device->target.code == pn_gpu_code(&device->target);
}

static pn_status start_engine(pn_network *network, pn_device *const *devices, bool distinct) {
  pn_job *job = network->job;
  const pn_device *first = devices[0];
  if (pn_job_describe(job)->mock) {
    network->engine = &mock_engine;
    return NULL;
  }
  if (!first->backend->synchronous && !(has_nccl(first) && distinct)) {
    return pn_fail(PN_UNIMPLEMENTED, "several processes cannot share work on %s %s devices",
                   distinct ? "their" : "logical", first->backend->name);
  }
  if (pn_has_peers(pn_job_describe(job))) {
    int everywhere = network->devices * pn_job_describe(job)->processes;
    for (int i = 0; i < network->devices; i++)
      PN_TRY(pn_desk_open(&network->desks[i], devices[i], everywhere));
    PN_TRY(agree(job, devices, network->devices));
    PN_TRY(pn_job_barrier(job));
  }
  PN_TRY(first->backend->synchronous
             ? pn_mpi_create(job, network->devices, &network->engine)
             : pn_nccl_create(job, network->devices, first->target.libraries, &network->engine));
  return pn_job_watch(job, &network->engine->ward);
}

static pn_status wants_nccl(bool *out) {
  const char *setting = getenv("PINION_TRANSPORT");
  *out = !setting || !*setting || strcmp(setting, "nccl") == 0;
  if (*out || strcmp(setting, "copies") == 0) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "PINION_TRANSPORT is \"%s\", but must be nccl or copies",
                 setting);
}

pn_status pn_network_create(pn_job *job, pn_device *const *devices, int count, bool distinct,
                            pn_network **out) {
  bool wanted = false;
  PN_TRY(wants_nccl(&wanted));
  *out = NULL;
  if (pn_job_describe(job)->processes == 1 &&
      !(wanted && count > 1 && distinct && has_nccl(devices[0])))
    return NULL;
  pn_network *network = pn_calloc(1, sizeof *network + (size_t)count * sizeof(pn_desk));
  if (!network) return pn_out_of_memory();
  *network = (pn_network){
      .transport.connect = connect_members, .references = 1, .job = job, .devices = count};
  pn_status status = start_engine(network, devices, distinct);
  if (status) {
    pn_network_release(network);
    return status;
  }
  network->transport.only_copies = !network->engine->collective;
  *out = network;
  return NULL;
}

void pn_network_release(pn_network *network) {
  if (!network) return;
  for (int i = 0; i < network->devices; i++) pn_desk_close(&network->desks[i]);
  let_go(network);
}

const pn_transport *pn_network_transport(const pn_network *network) {
  return network ? &network->transport : &pn_local_transport;
}
