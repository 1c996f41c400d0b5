// What clients ask about an executable: its signature, placement, cost and memory.
#include <pthread.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "pinion/pinion.h"
#include "pjrt/buffers/arrays.h"

static pjrt_ports list_ports(pn_arena *arena, const pn_port *ports, int count) {
  pjrt_ports list = {
      .memory_kinds = PN_NEW_ARRAY(arena, const char *, count),
      .memory_kind_sizes = PN_NEW_ARRAY(arena, size_t, count),
      .layouts = PN_NEW_ARRAY(arena, pjrt_array_layout *, count),
  };
  for (int i = 0; i < count; i++) {
    list.memory_kinds[i] = pn_pjrt_memory_kind(pn_port_memory(&ports[i]));
    list.memory_kind_sizes[i] = strlen(list.memory_kinds[i]);
    list.layouts[i] = pn_pjrt_layout_of(arena, &ports[i]);
  }
  return list;
}

static void list_shardings(pjrt_executable *executable) {
  pn_arena *arena = &executable->arena;
  const pn_executable *compiled = executable->compiled;
  int count = compiled->shardings.count, arguments = compiled->arguments.count;
  const char **messages = PN_NEW_ARRAY(arena, const char *, count);
  size_t *sizes = PN_NEW_ARRAY(arena, size_t, count);
  for (int i = 0; i < count; i++) {
    const pn_port *port =
        i < arguments ? &compiled->arguments.at[i] : &compiled->results.at[i - arguments];
    pn_bytes message = pn_pjrt_sharding(arena, &compiled->shardings.at[i], port->dims.count,
                                        pn_device_count(compiled));
    messages[i] = message.data;
    sizes[i] = message.size;
  }
  executable->arguments.shardings = messages;
  executable->arguments.sharding_sizes = sizes;
  if (count == arguments) return; // jaxlib takes an empty list of results' shardings for an error.
  executable->results.shardings = messages + arguments;
  executable->results.sharding_sizes = sizes + arguments;
}

static void list_results(pjrt_executable *executable) {
  pn_arena *arena = &executable->arena;
  const pn_executable *compiled = executable->compiled;
  executable->result_types = PN_NEW_ARRAY(arena, int, compiled->results.count);
  executable->result_ranks = PN_NEW_ARRAY(arena, size_t, compiled->results.count);
  PN_LIST(int64_t) dims = {0};
  for (int i = 0; i < compiled->results.count; i++) {
    const pn_port *result = &compiled->results.at[i];
    executable->result_types[i] = pn_pjrt_buffer_type(result->dtype);
    executable->result_ranks[i] = result->dims.count;
    PN_EACH (dim, result->dims) PN_PUSH(arena, &dims, *dim);
  }
  executable->result_dims = dims.at;
}

void pn_pjrt_describe(pjrt_executable *executable) {
  pn_arena *arena = &executable->arena;
  const pn_executable *compiled = executable->compiled;
  executable->arguments = list_ports(arena, compiled->arguments.at, compiled->arguments.count);
  executable->results = list_ports(arena, compiled->results.at, compiled->results.count);
  if (pn_device_count(compiled) > 1) list_shardings(executable);
  list_results(executable);
  executable->fingerprint =
      pn_format(arena, "%016llx %s %s",
                (unsigned long long)pn_hash_bytes(0, compiled->source.data, compiled->source.size),
                compiled->target.name, pn_version());
}

pn_status pn_pjrt_Executable_Name(pjrt_Executable_Name *args) {
  PJRT_SET_STRING(args->executable_name, args->executable->compiled->name);
  return NULL;
}

pn_status pn_pjrt_Executable_Fingerprint(pjrt_Executable_Fingerprint *args) {
  PJRT_SET_STRING(args->executable_fingerprint, args->executable->fingerprint);
  return NULL;
}

pn_status pn_pjrt_Executable_GetCompileOptions(pjrt_Executable_GetCompileOptions *args) {
  args->serialized_bytes = args->executable->options.data;
  args->serialized_bytes_size = args->executable->options.size;
  args->serialized_compile_options = NULL;
  args->serialized_compile_options_deleter = pn_pjrt_keep;
  return NULL;
}

// Signature.

pn_status pn_pjrt_Executable_NumOutputs(pjrt_Executable_NumOutputs *args) {
  args->num_outputs = args->executable->compiled->results.count;
  return NULL;
}

pn_status pn_pjrt_Executable_OutputElementTypes(pjrt_Executable_OutputElementTypes *args) {
  args->output_types = args->executable->result_types;
  args->num_output_types = args->executable->compiled->results.count;
  return NULL;
}

pn_status pn_pjrt_Executable_OutputDimensions(pjrt_Executable_OutputDimensions *args) {
  args->num_outputs = args->executable->compiled->results.count;
  args->dims = args->executable->result_dims;
  args->dim_sizes = args->executable->result_ranks;
  return NULL;
}

pn_status pn_pjrt_Executable_OutputMemoryKinds(pjrt_Executable_OutputMemoryKinds *args) {
  args->num_outputs = args->executable->compiled->results.count;
  args->memory_kinds = args->executable->results.memory_kinds;
  args->memory_kind_sizes = args->executable->results.memory_kind_sizes;
  return NULL;
}

pn_status pn_pjrt_Executable_ParameterMemoryKinds(pjrt_Executable_ParameterMemoryKinds *args) {
  args->num_parameters = args->executable->compiled->arguments.count;
  args->memory_kinds = args->executable->arguments.memory_kinds;
  args->memory_kind_sizes = args->executable->arguments.memory_kind_sizes;
  return NULL;
}

// Placement.

pn_status pn_pjrt_Executable_NumReplicas(pjrt_Executable_NumReplicas *args) {
  args->num_replicas = args->executable->compiled->replicas;
  return NULL;
}

pn_status pn_pjrt_Executable_NumPartitions(pjrt_Executable_NumPartitions *args) {
  args->num_partitions = args->executable->compiled->partitions;
  return NULL;
}

pn_status pn_pjrt_LoadedExecutable_AddressableDevices(
    pjrt_LoadedExecutable_AddressableDevices *args) {
  args->addressable_devices = args->executable->devices.at;
  args->num_addressable_devices = args->executable->devices.count;
  return NULL;
}

pn_status pn_pjrt_LoadedExecutable_AddressableDeviceLogicalIds(
    pjrt_LoadedExecutable_AddressableDeviceLogicalIds *args) {
  args->addressable_device_logical_ids = args->executable->logical_ids.at;
  args->num_addressable_device_logical_ids = args->executable->logical_ids.count;
  return NULL;
}

pn_status pn_pjrt_LoadedExecutable_GetDeviceAssignment(
    pjrt_LoadedExecutable_GetDeviceAssignment *args) {
  args->serialized_bytes = args->executable->assignment.data;
  args->serialized_bytes_size = args->executable->assignment.size;
  args->serialized_device_assignment = NULL;
  args->serialized_device_assignment_deleter = pn_pjrt_keep;
  return NULL;
}

// Cost and memory.

#define COST(name, value) \
  (pjrt_named_value)      \
      PJRT_NAMED(name, .type = PJRT_FLOAT, .float_value = (float)(value), .value_size = 1)

pn_status pn_pjrt_Executable_GetCostAnalysis(pjrt_Executable_GetCostAnalysis *args) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pjrt_named_value *costs = args->executable->costs;
  pn_costs totals = {0};
  pthread_mutex_lock(&lock);
  pn_status status = costs->name ? NULL : pn_executable_costs(args->executable->compiled, &totals);
  if (!status && !costs->name) {
    costs[0] = COST("flops", totals.flops);
    costs[1] = COST("bytes accessed", totals.bytes);
    costs[2] = COST("optimal_seconds", totals.seconds);
  }
  pthread_mutex_unlock(&lock);
  args->properties = costs;
  args->num_properties = PN_COUNT_OF(args->executable->costs);
  return status;
}

static int64_t code_size(const pn_executable *compiled) {
  size_t size = compiled->constants.size;
  PN_EACH (image, compiled->images) size += image->code.size;
  return (int64_t)size;
}

pn_status pn_pjrt_Executable_SizeOfGeneratedCodeInBytes(
    pjrt_Executable_SizeOfGeneratedCodeInBytes *args) {
  args->size_in_bytes = code_size(args->executable->compiled);
  return NULL;
}

static void count_port(const pn_port *port, int64_t *on_device, int64_t *on_host) {
  int64_t *total = pn_port_memory(port) == PN_MEMORY_DEVICE ? on_device : on_host;
  *total += pn_stored_bytes(port->dtype, port->dims);
}

pn_status pn_pjrt_Executable_GetCompiledMemoryStats(pjrt_Executable_GetCompiledMemoryStats *args) {
  const pn_executable *compiled = args->executable->compiled;
  PJRT_CLEAR_FROM(args, generated_code_size_in_bytes);
  args->generated_code_size_in_bytes = code_size(compiled);
  args->temp_size_in_bytes = compiled->scratch_bytes;
  args->host_temp_size_in_bytes = compiled->offloaded_bytes;
  PN_EACH (port, compiled->arguments) {
    count_port(port, &args->argument_size_in_bytes, &args->host_argument_size_in_bytes);
  }
  PN_EACH (port, compiled->results) {
    count_port(port, &args->output_size_in_bytes, &args->host_output_size_in_bytes);
    if (port->donor < 0) continue;
    count_port(port, &args->alias_size_in_bytes, &args->host_alias_size_in_bytes);
  }
  args->peak_memory_in_bytes = args->argument_size_in_bytes + args->output_size_in_bytes -
                               args->alias_size_in_bytes + args->temp_size_in_bytes;
  args->total_size_in_bytes = args->peak_memory_in_bytes + args->generated_code_size_in_bytes;
  return NULL;
}
