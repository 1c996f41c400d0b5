// Clients: a runtime and the handles of its devices.
#include "base/memory.h"
#include "base/text.h"
#include "pinion/pinion.h"
#include "pjrt/clients/client_options.h"
#include "pjrt/clients/processes.h"
#include "pjrt/objects.h"

static void destroy(pjrt_client *client) {
  pn_pjrt_unlist_client(client);
  pn_runtime_destroy(client->runtime);
  for (int i = 0; i < client->own_count * PN_MEMORY_COUNT; i++) {
    pn_pjrt_drop_user_data(client->memories[i]);
  }
  pn_pjrt_topology_destroy(client->topology);
  pn_arena_release(&client->arena);
  pn_free(client);
}

static void describe_topology(pn_arena *arena, pjrt_client *client, const pn_job_options *job) {
  int count = pn_runtime_executor_count(client->runtime);
  pn_ints shape = job->shape.count ? job->shape : PN_INTS(1, job->processes, count);
  if (shape.at[2] != count) {
    pn_raise(arena, PN_INVALID_ARGUMENT,
             "the mock topology has %lld devices on each host, but this process has %d; see "
             "PINION_DEVICES",
             (long long)shape.at[2], count);
  }
  const pn_target *target = pn_executor_target(pn_runtime_executor(client->runtime, 0));
  pn_raise_if(arena, pn_pjrt_topology_create(target, shape.at, &client->topology));
}

static void list_devices(pn_arena *arena, pjrt_client *client, int process) {
  int count = pn_runtime_executor_count(client->runtime), all = client->topology->device_count;
  client->devices = PN_NEW_ARRAY(arena, pjrt_device *, all);
  client->memories = PN_NEW_ARRAY(arena, pjrt_memory *, count * PN_MEMORY_COUNT);
  for (int id = 0; id < all; id++) {
    bool own = id / count == process;
    client->devices[id] = PN_NEW(arena, pjrt_device);
    pn_pjrt_init_device(client->devices[id], id, client->topology,
                        own ? pn_runtime_executor(client->runtime, id % count) : NULL,
                        own ? &client->memories[id % count * PN_MEMORY_COUNT] : NULL);
  }
  client->own = &client->devices[process * count];
  client->device_count = all;
  client->own_count = count;
}

static void start(pn_arena *arena, void *context) {
  const pjrt_Client_Create *args = context;
  pjrt_client *client = args->client;
  pn_runtime_options options =
      pn_pjrt_client_options(arena, args->create_options, args->num_options);
  if (pn_has_peers(&options.job)) options.job.store = pn_pjrt_store(arena, args);
  pn_raise_if(arena, pn_runtime_create(&options, &client->runtime));

  // JAX's persistent cache is keyed by this.
  client->version =
      pn_format(arena, "pinion %s (%s)", pn_version(), pn_runtime_backend(client->runtime));
  describe_topology(arena, client, &options.job);
  list_devices(arena, client, options.job.process);
  if (pn_has_peers(&options.job)) pn_pjrt_list_client(client);
}

pn_status pn_pjrt_Client_Create(pjrt_Client_Create *args) {
  args->client = pn_calloc(1, sizeof *args->client);
  if (!args->client) return pn_out_of_memory();
  pn_status status = pn_arena_try(&args->client->arena, start, args);
  if (status) {
    destroy(args->client);
    args->client = NULL;
  }
  return status;
}

pn_status pn_pjrt_Client_Destroy(pjrt_Client_Destroy *args) {
  if (args->client) destroy(args->client);
  return NULL;
}

pn_status pn_pjrt_Client_PlatformName(pjrt_Client_PlatformName *args) {
  PJRT_SET_STRING(args->platform_name, "pinion");
  return NULL;
}

pn_status pn_pjrt_Client_PlatformVersion(pjrt_Client_PlatformVersion *args) {
  PJRT_SET_STRING(args->platform_version, args->client->version);
  return NULL;
}

pn_status pn_pjrt_Client_ProcessIndex(pjrt_Client_ProcessIndex *args) {
  args->process_index = args->client->own[0]->description.process_index;
  return NULL;
}

pn_status pn_pjrt_Client_Devices(pjrt_Client_Devices *args) {
  args->devices = args->client->devices;
  args->num_devices = args->client->device_count;
  return NULL;
}

pn_status pn_pjrt_Client_AddressableDevices(pjrt_Client_AddressableDevices *args) {
  args->addressable_devices = args->client->own;
  args->num_addressable_devices = args->client->own_count;
  return NULL;
}

pn_status pn_pjrt_Client_AddressableMemories(pjrt_Client_AddressableMemories *args) {
  args->addressable_memories = args->client->memories;
  args->num_addressable_memories = args->client->own_count * PN_MEMORY_COUNT;
  return NULL;
}

pn_status pn_pjrt_find_device(const pjrt_client *client, int64_t id, pjrt_device **out) {
  if (id < 0 || id >= client->device_count) {
    return pn_fail(PN_INVALID_ARGUMENT, "there is no device %lld; the client has %d", (long long)id,
                   client->device_count);
  }
  *out = client->devices[id];
  return NULL;
}

int pn_pjrt_first_device(const pjrt_client *client, int64_t count) {
  return client && count <= client->own_count ? client->own[0]->description.id : 0;
}

pn_status pn_pjrt_Client_LookupDevice(pjrt_Client_LookupDevice *args) {
  return pn_pjrt_find_device(args->client, args->id, &args->device);
}

// Logical devices share an ordinal, but clients need each to have a hardware id of its own.
pn_status pn_pjrt_Client_LookupAddressableDevice(pjrt_Client_LookupAddressableDevice *args) {
  int index = args->local_hardware_id;
  if (index < 0 || index >= args->client->own_count) {
    return pn_fail(PN_INVALID_ARGUMENT, "there is no device %d; the process has %d", index,
                   args->client->own_count);
  }
  args->addressable_device = args->client->own[index];
  return NULL;
}

pn_status pn_pjrt_Client_DefaultDeviceAssignment(pjrt_Client_DefaultDeviceAssignment *args) {
  int64_t count = (int64_t)args->num_replicas * args->num_partitions;
  if (count < 1 || count > args->client->device_count ||
      (size_t)count > args->default_assignment_size) {
    return pn_fail(PN_INVALID_ARGUMENT, "cannot assign %d replicas of %d partitions to %d devices",
                   args->num_replicas, args->num_partitions, args->client->device_count);
  }
  for (int i = 0; i < count; i++)
    args->default_assignment[i] = pn_pjrt_first_device(args->client, count) + i;
  return NULL;
}
