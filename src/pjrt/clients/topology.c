#include "pjrt/clients/topology.h"

#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/protobuf.h"
#include "pinion/pinion.h"
#include "pjrt/objects.h"
#include "target/profile.h"

// Field numbers of XLA's PjRtTopologyDescriptionProto, of the Any in that, and of ours in that.
enum { DESCRIPTION_PLATFORM = 2, DESCRIPTION_VERSION = 3, DESCRIPTION_SPECIFIC = 9 };
enum { ANY_TYPE = 1, ANY_VALUE = 2 };
enum { TOPOLOGY_SHAPE = 1, TOPOLOGY_PROFILE = 2, TOPOLOGY_SIMULATED = 3, TOPOLOGY_ONLY_COPIES = 4 };

static const char TYPE_NAME[] = "type.googleapis.com/pinion.Topology";

// A GPU goes as its profile, which every release reads. No profile means the reader's own CPU.
static pn_bytes serialize(pn_arena *arena, const pjrt_topology *topology) {
  pn_text profile = {.arena = arena}, ours = profile, any = profile, description = profile;
  pn_proto_put_ints(&ours, TOPOLOGY_SHAPE, (pn_ints){topology->shape, PJRT_COORDINATES});
  pn_proto_put_int(&ours, TOPOLOGY_ONLY_COPIES, topology->target.only_copies);
  if (pn_is_gpu(&topology->target)) {
    pn_print_profile(&profile, &topology->target);
    pn_proto_put_message(&ours, TOPOLOGY_PROFILE, &profile);
    pn_proto_put_int(&ours, TOPOLOGY_SIMULATED, topology->target.code == PN_CODE_KERNEL_IR);
  }
  pn_proto_put_string(&any, ANY_TYPE, TYPE_NAME);
  pn_proto_put_message(&any, ANY_VALUE, &ours);
  pn_proto_put_string(&description, DESCRIPTION_PLATFORM, "pinion");
  pn_proto_put_string(&description, DESCRIPTION_VERSION, topology->version);
  pn_proto_put_message(&description, DESCRIPTION_SPECIFIC, &any);
  return pn_text_bytes(&description);
}

// The target and the shape are set.
static void fill(pn_arena *arena, void *context) {
  pjrt_topology *topology = context;
  int64_t count = 1;
  for (int i = 0; i < PJRT_COORDINATES; i++) {
    int64_t size = topology->shape[i];
    if (size < 1 || size > PN_MOST_DEVICES / count)
      pn_raise(arena, PN_INVALID_ARGUMENT, "a topology has from 1 to %d devices", PN_MOST_DEVICES);
    count *= size;
  }
  topology->device_count = (int)count;
  topology->target.has_peers = count > topology->shape[2];
  topology->descriptions = PN_NEW_ARRAY(arena, pjrt_description *, count);
  for (int id = 0; id < count; id++) {
    topology->descriptions[id] = PN_NEW(arena, pjrt_description);
    pn_pjrt_init_description(topology->descriptions[id], &topology->target, id, topology->shape);
  }
  topology->version = pn_format(arena, "pinion %s (%s)", pn_version(), topology->target.name);
  topology->attributes[0] = (pjrt_named_value)PJRT_NAMED("shape", .type = PJRT_INT64_LIST,
                                                         .int64_array_value = topology->shape,
                                                         .value_size = PJRT_COORDINATES);
  topology->serialized = serialize(arena, topology);
}

pn_status pn_pjrt_topology_create(const pn_target *target, const int64_t shape[PJRT_COORDINATES],
                                  pjrt_topology **out) {
  pjrt_topology *topology = pn_calloc(1, sizeof *topology);
  if (!topology) return pn_out_of_memory();
  memcpy(&topology->target, target, sizeof *target);
  memcpy(topology->shape, shape, sizeof topology->shape);
  pn_status status = pn_arena_try(&topology->arena, fill, topology);
  if (status) pn_pjrt_topology_destroy(topology);
  *out = status ? NULL : topology;
  return status;
}

void pn_pjrt_topology_destroy(pjrt_topology *topology) {
  if (!topology) return;
  pn_arena_release(&topology->arena);
  pn_free(topology);
}

static const char *string_of(pn_arena *arena, const void *data, size_t size) {
  return pn_bytes_copy(arena, (pn_bytes){data, size}).data;
}

static void read_shape(pn_arena *arena, const pjrt_named_value *option, int64_t *shape) {
  if (!pn_spells((pn_bytes){option->name, option->name_size}, "topology")) {
    pn_raise(arena, PN_INVALID_ARGUMENT, "unknown topology option %.*s; Pinion has only topology",
             (int)option->name_size, option->name);
  }
  const char *text =
      option->type == PJRT_STRING ? string_of(arena, option->string_value, option->value_size) : "";
  pn_raise_if(arena, pn_parse_topology(text, shape));
}

static void create_named(pn_arena *arena, void *context) {
  pjrt_TopologyDescription_Create *args = context;
  const char *chip = string_of(arena, args->topology_name, args->topology_name_size);
  int64_t shape[PJRT_COORDINATES] = {1, 1, 1};
  pn_target target;
  for (size_t i = 0; i < args->num_options; i++) read_shape(arena, &args->create_options[i], shape);
  pn_raise_if(arena, pn_target_named(chip, &target));
  target.only_copies = shape[0] == 1 && shape[1] == 1; // As the transport within a process.
  if (!target.only_copies) target.cluster.host_devices = (int)shape[2];
  pn_raise_if(arena, pn_pjrt_topology_create(&target, shape, &args->topology));
}

static void deserialize(pn_arena *arena, void *context) {
  pjrt_TopologyDescription_Deserialize *args = context;
  pn_bytes description = {args->serialized_topology, args->serialized_topology_size};
  pn_bytes any = pn_proto_find(arena, description, DESCRIPTION_SPECIFIC).bytes;
  pn_bytes type = pn_proto_find(arena, any, ANY_TYPE).bytes;
  pn_bytes ours = pn_proto_find(arena, any, ANY_VALUE).bytes;
  if (!pn_spells(type, TYPE_NAME))
    pn_raise(arena, PN_INVALID_ARGUMENT, "the stored topology is not one of Pinion's");
  pn_ints shape = pn_proto_find_ints(arena, ours, TOPOLOGY_SHAPE);
  if (shape.count != PJRT_COORDINATES) pn_raise(arena, PN_DATA_LOSS, "the topology has no shape");
  pn_bytes profile = pn_proto_find(arena, ours, TOPOLOGY_PROFILE).bytes;
  const char *text = string_of(arena, profile.data, profile.size);
  pn_target target;
  pn_raise_if(arena, *text ? pn_parse_profile(text, "stored topology", &target)
                           : pn_target_named("host", &target));
  if (pn_proto_find(arena, ours, TOPOLOGY_SIMULATED).value) target.code = PN_CODE_KERNEL_IR;
  target.only_copies = pn_proto_find(arena, ours, TOPOLOGY_ONLY_COPIES).value;
  pn_raise_if(arena, pn_pjrt_topology_create(&target, shape.at, &args->topology));
}

pn_status pn_pjrt_TopologyDescription_Create(pjrt_TopologyDescription_Create *args) {
  return pn_in_new_arena(create_named, args);
}

pn_status pn_pjrt_TopologyDescription_Deserialize(pjrt_TopologyDescription_Deserialize *args) {
  return pn_in_new_arena(deserialize, args);
}

pn_status pn_pjrt_TopologyDescription_Destroy(pjrt_TopologyDescription_Destroy *args) {
  pn_pjrt_topology_destroy(args->topology);
  return NULL;
}

pn_status pn_pjrt_Client_TopologyDescription(pjrt_Client_TopologyDescription *args) {
  args->topology = args->client->topology;
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_PlatformName(pjrt_TopologyDescription_PlatformName *args) {
  PJRT_SET_STRING(args->platform_name, "pinion");
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_PlatformVersion(
    pjrt_TopologyDescription_PlatformVersion *args) {
  PJRT_SET_STRING(args->platform_version, args->topology->version);
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_GetDeviceDescriptions(
    pjrt_TopologyDescription_GetDeviceDescriptions *args) {
  args->descriptions = args->topology->descriptions;
  args->num_descriptions = (size_t)args->topology->device_count;
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_Attributes(pjrt_TopologyDescription_Attributes *args) {
  args->attributes = args->topology->attributes;
  args->num_attributes = PN_COUNT_OF(args->topology->attributes);
  return NULL;
}

// The copy may outlive the topology.
pn_status pn_pjrt_TopologyDescription_Serialize(pjrt_TopologyDescription_Serialize *args) {
  pn_bytes bytes = args->topology->serialized;
  char *copy = pn_malloc(bytes.size);
  if (!copy) return pn_out_of_memory();
  args->serialized_bytes = args->serialized_topology = memcpy(copy, bytes.data, bytes.size);
  args->serialized_bytes_size = bytes.size;
  args->serialized_topology_deleter = pn_free;
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_Fingerprint(pjrt_TopologyDescription_Fingerprint *args) {
  pn_bytes bytes = args->topology->serialized;
  args->fingerprint = pn_hash_bytes(0, bytes.data, bytes.size);
  return NULL;
}

pn_status pn_pjrt_TopologyDescription_GetMemorySpaceKindIds(
    pjrt_TopologyDescription_GetMemorySpaceKindIds *args) {
  static const int kinds[PN_MEMORY_COUNT] = {PN_MEMORY_DEVICE, PN_MEMORY_PINNED_HOST};
  args->memory_space_kind_ids = kinds;
  args->num_memory_space_kind_ids = PN_MEMORY_COUNT;
  return NULL;
}
