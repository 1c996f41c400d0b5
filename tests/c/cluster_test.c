// What jobs on loopback cannot show: several GPUs in one process, on an imitation of NCCL; a lost
// coordinator; allocations that fail; and transfers that PJRT must refuse.
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/threads.h"
#include "check.h"
#include "cluster/nccl_abi.h"
#include "cluster/network.h"
#include "pjrt/buffers/arrays.h"
#include "pjrt/clients/processes.h"

enum { GPUS = 4, MOST_COMMUNICATORS = 8, INVALID_ARGUMENT = 4 };

// NCCL. A communicator is in progress until all ranks have come, and so is a sum on its stream.

typedef struct {
  int id, rank;
  _Atomic int sums;
  _Atomic bool aborted;
  int32_t given[8], *result;
} fake_rank;

static struct {
  _Atomic int size, opened;
  fake_rank ranks[GPUS];
} fakes[MOST_COMMUNICATORS];
static atomic_int ids_made, ranks_open;
static _Thread_local int group_depth;
static fake_rank *summing[GPUS]; // By stream.

static int unique_id(pn_ncclUniqueId *id) {
  id->internal[0] = (char)ids_made++;
  return PN_ncclSuccess;
}

static int open_rank(void **out, int size, pn_ncclUniqueId id, int rank, pn_ncclConfig_t *config) {
  CHECK(!config->blocking && !group_depth);
  int number = (unsigned char)id.internal[0];
  fake_rank *self = *out = &fakes[number].ranks[rank];
  self->id = number;
  self->rank = rank;
  fakes[number].size = size;
  fakes[number].opened++;
  ranks_open++;
  return PN_ncclInProgress;
}

static int state(void *handle, int *out) {
  const fake_rank *self = handle;
  CHECK(!self->aborted);
  *out = fakes[self->id].opened < fakes[self->id].size ? PN_ncclInProgress : PN_ncclSuccess;
  return PN_ncclSuccess;
}

static int all_reduce(void *from, void *to, size_t count, int type, int operation, void *handle,
                      void *stream) {
  fake_rank *self = handle;
  CHECK(group_depth == 1 && !self->aborted && fakes[self->id].opened == fakes[self->id].size);
  if (count != 1 || type != PN_ncclInt32 || operation != PN_ncclSum) return INVALID_ARGUMENT;
  self->given[self->sums] = *(int32_t *)from;
  self->result = to;
  self->sums++;
  *(fake_rank **)stream = self;
  return PN_ncclSuccess;
}

static int abort_rank(void *handle) {
  CHECK(!atomic_exchange(&((fake_rank *)handle)->aborted, true));
  ranks_open--;
  return PN_ncclSuccess;
}

static int finalize(void *handle) { return ((fake_rank *)handle)->aborted; }
static int group_start(void) { return !++group_depth; }
static int group_end(void) { return !group_depth--; }
static const char *error_string(int code) { return code ? "invalid argument" : ""; }
static const char *last_error(void *handle) { return handle ? "" : "see above"; }

// GPUs, which have nothing but a stream for those sums.

static pn_status create_fence(pn_device *device, pn_fence **out) {
  *out = (pn_fence *)device;
  return NULL;
}

static void destroy_fence(pn_device *device, pn_fence *fence) { CHECK((void *)device == fence); }

static pn_status signal_fence(pn_device *device, pn_native_stream *stream, pn_fence *fence) {
  CHECK(stream == device->stream && fence);
  return NULL;
}

static pn_status wait_for_sum(pn_device *device, pn_fence *fence) {
  (void)fence;
  fake_rank *self = *(fake_rank **)device->stream;
  *(fake_rank **)device->stream = NULL;
  for (int rank = 0; self && rank < fakes[self->id].size; rank++) {
    const fake_rank *other = &fakes[self->id].ranks[rank];
    while (other->sums < self->sums && !self->aborted) usleep(100);
    if (!self->aborted) *self->result += other->given[self->sums - 1];
  }
  return NULL;
}

static const pn_backend gpu_backend = {"cuda", .create_fence = create_fence,
                                       .destroy_fence = destroy_fence, .signal = signal_fence,
                                       .wait = wait_for_sum};
static pn_device gpus[GPUS];
static pn_member members[GPUS];

typedef struct {
  pn_job *job;
  pn_network *network;
} node;

static pn_status start_node(node *n) {
  pn_device *devices[GPUS];
  for (int i = 0; i < GPUS; i++) {
    gpus[i] = (pn_device){&gpu_backend, .stream = (pn_native_stream *)&summing[i]};
    CHECK_OK(pn_target_named("h100", &gpus[i].target));
    members[i] = (pn_member){devices[i] = &gpus[i], i};
  }
  memset(fakes, 0, sizeof fakes);
  ids_made = 0;
  *n = (node){0};
  PN_TRY(pn_job_create(&(pn_job_options){.processes = 1}, &n->job));
  return pn_network_create(n->job, devices, GPUS, true, &n->network);
}

static void stop_node(node *n) {
  if (n->job) pn_job_stop(n->job);
  pn_network_release(n->network);
  pn_job_destroy(n->job);
  CHECK(ranks_open == 0);
}

typedef struct {
  pn_clique *clique;
  const pn_command *command;
  int index;
  int stale; // The device that must record its graphs again, or -1.
  bool fails;
  int32_t sum;
  pn_status outcome;
} seat;

static bool fails_late;

static void *take_part(void *context) {
  seat *s = context;
  int32_t value = 1 << s->index;
  pn_collective_call call = {s->index, s->command, &(pn_pointer){(pn_pointer)&value},
                             &(pn_pointer){(pn_pointer)&s->sum}, .stream = gpus[s->index].stream};
  bool afresh = s->index == s->stale;
  pn_status status = NULL;
  if (!s->fails || fails_late) {
    status = s->clique->begin(s->clique, s->index, &afresh);
    CHECK(status || afresh == (s->stale >= 0));
  }
  if (s->fails && !status) {
    usleep(20000); // The others get as far as they can.
    status = pn_fail(PN_INTERNAL, "bad input");
  }
  if (!status) status = s->clique->run(s->clique, &call);
  s->outcome = s->clique->finish(s->clique, s->index, status);
  return NULL;
}

// Adds up over pairs of GPUs that are `stride` apart. Gives an outcome that the `failing` one's
// partner saw, or else the first that any did.
static pn_status add_pairs(const node *n, int64_t stride, pn_dtype dtype, int failing) {
  pn_exchange exchange = {{PN_ALL_REDUCE, .groups = {PN_INTS(2), PN_INTS(stride)}},
                          .dtypes = {&dtype, 1, 0}};
  pn_slot slot = {.size = sizeof(int32_t)};
  pn_command command = {PN_COMMAND_COLLECTIVE, .exchange = &exchange,
                        .call = {.operands = {&slot, 1, 0}, .results = {&slot, 1, 0}}};
  pn_executable program = {.commands = {&command, 1, 0}, .replicas = 1, .partitions = GPUS};
  const pn_transport *transport = pn_network_transport(n->network);
  pn_clique *clique = NULL;
  PN_TRY(transport->connect(transport, &program, members, &clique));
  CHECK(clique->recordable && !transport->only_copies);
  seat seats[GPUS];
  pthread_t threads[GPUS];
  for (int i = 0; i < GPUS; i++) {
    seats[i] = (seat){clique, &command, i, stride == 2 ? 3 : -1, .fails = i == failing};
    CHECK_OK(pn_thread_start(&threads[i], take_part, &seats[i]));
  }
  pn_status status = NULL;
  for (int i = 0; i < GPUS; i++) {
    pthread_join(threads[i], NULL);
    CHECK(seats[i].outcome || seats[i].sum == (1 << i | 1 << (i ^ stride)));
    bool counts = !status && (failing < 0 || i == (failing ^ stride));
    counts ? (void)(status = seats[i].outcome) : pn_status_destroy(seats[i].outcome);
  }
  clique->destroy(clique);
  return status;
}

static void test_each_group_has_one_communicator(void) {
  node n;
  CHECK_OK(start_node(&n));
  CHECK(ids_made == 0);
  for (int i = 0; i < 4; i++) CHECK_OK(add_pairs(&n, 1 + i % 2, PN_S32, -1));
  CHECK(ids_made == 4 && ranks_open == 8);
  stop_node(&n);
}

// With a failure before its start, the others wait to meet that device. With a later one, its
// partner waits in a kernel.
static void test_a_failure_frees_the_others(bool late) {
  node n;
  CHECK_OK(start_node(&n));
  fails_late = late;
  CHECK_FAILS(add_pairs(&n, 1, PN_S32, 2), "device 2: bad input");
  CHECK_FAILS(add_pairs(&n, 2, PN_S32, -1), "device 2: bad input");
  stop_node(&n);
}

static void test_an_error_of_nccl_is_passed_on(void) {
  node n;
  CHECK_OK(start_node(&n));
  CHECK_FAILS(add_pairs(&n, 1, PN_F32, -1), "NCCL failed while starting a collective: invalid");
  stop_node(&n);
}

static void test_each_allocation_may_fail(void) {
  for (long nth = 1, unreached = 0; !unreached; nth++) {
    node n;
    CHECK_OK(start_node(&n));
    pn_fail_allocation(nth);
    pn_status status = add_pairs(&n, 1, PN_S32, -1);
    unreached = pn_fail_allocation(0);
    CHECK(!status == (unreached != 0));
    if (status) CHECK_FAILS(status, "out of host memory");
    stop_node(&n);
  }
}

static pn_status get_nothing(void *context, const char *key, void *value, size_t *size) {
  (void)context, (void)value, (void)size;
  return pn_fail(PN_UNAVAILABLE, "no answer about %s", key);
}

static void test_a_lost_coordinator_is_a_failure(void) {
  pn_job *job = NULL;
  CHECK_OK(pn_job_create(&(pn_job_options){1, 2, .timeout = 0.02, .store.get = get_nothing}, &job));
  pn_status status = NULL;
  while (!(status = pn_job_failure(job))) usleep(1000);
  CHECK_FAILS(status, "the coordinator is out of reach");
  pn_job_destroy(job);
}

static void test_transfers_need_a_device_of_another_process(void) {
  pjrt_named_value options[] = {
      PJRT_NAMED("backend", PJRT_STRING, .string_value = "host", .value_size = 4),
      PJRT_NAMED("visible_devices", PJRT_STRING, .string_value = "0,0", .value_size = 3),
      PJRT_NAMED("mock_gpu_topology", PJRT_STRING, .string_value = "2x2", .value_size = 3)};
  pjrt_Client_Create create = {.create_options = options, .num_options = 3};
  CHECK_OK(pn_pjrt_Client_Create(&create));
  pjrt_client *client = create.client;
  CHECK(client->device_count == 4 && client->own_count == 2);
  pn_buffer *buffer = NULL;
  int32_t peer = 1;
  pjrt_Transfers_PJRT_Client_CrossHostReceiveBuffers receive = {
      .client = client,
      .num_shapes = 1,
      .shape_num_dims = &(size_t){0},
      .num_dims = &(const int64_t *){NULL},
      .element_types = &(int){pn_pjrt_buffer_type(PN_F32)},
      .device = client->own[0],
      .src_global_device_ids = &peer,
      .buffers = &buffer};
  pjrt_Transfers_PJRT_Client_CrossHostSendBuffers send = {
      .client = client, .num_buffers = 1, .buffers = &buffer, .dst_global_device_ids = &peer};
  CHECK_FAILS(pn_pjrt_Transfers_PJRT_Client_CrossHostReceiveBuffers(&receive), "in this process");
  CHECK_FAILS(pn_pjrt_Transfers_PJRT_Client_CrossHostSendBuffers(&send), "in this process");
  peer = 4;
  CHECK_FAILS(pn_pjrt_Transfers_PJRT_Client_CrossHostSendBuffers(&send), "there is no device 4");
  peer = 2;
  CHECK_OK(pn_pjrt_Transfers_PJRT_Client_CrossHostReceiveBuffers(&receive));
  CHECK_OK(pn_event_wait(pn_buffer_definition(buffer)));
  pjrt_Buffer_CopyToDevice copy = {.buffer = buffer, .dst_device = client->devices[3]};
  CHECK_FAILS(pn_pjrt_Buffer_CopyToDevice(&copy), "pinion:3 belongs to process 1");
  pn_buffer_release(buffer);
  CHECK_OK(pn_pjrt_Client_Destroy(&(pjrt_Client_Destroy){.client = client}));
}

int main(void) {
  *(pn_nccl_table *)pn_nccl_library.table = (pn_nccl_table){.error_string = error_string,
                                                            .last_error = last_error,
                                                            .unique_id = unique_id,
                                                            .open = open_rank,
                                                            .state = state,
                                                            .finalize = finalize,
                                                            .abort = abort_rank,
                                                            .group_start = group_start,
                                                            .group_end = group_end,
                                                            .all_reduce = all_reduce};
  pn_nccl_library.handle = &fakes;
  test_each_group_has_one_communicator();
  test_a_failure_frees_the_others(false);
  test_a_failure_frees_the_others(true);
  test_an_error_of_nccl_is_passed_on();
  test_each_allocation_may_fail();
  test_a_lost_coordinator_is_a_failure();
  test_transfers_need_a_device_of_another_process();
}
