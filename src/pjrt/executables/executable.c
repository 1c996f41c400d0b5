// Making, storing and ending executables. One object stands behind both kinds of handle.
#include <inttypes.h>

#include "base/memory.h"
#include "pjrt/executables/compile_options.h"
#include "pjrt/objects.h"

static void release(pjrt_executable *executable) {
  if (!executable || --executable->handles > 0) return;
  if (!executable->gang) pn_executable_destroy(executable->compiled);
  pn_gang_release(executable->gang);
  pn_arena_release(&executable->arena);
  pn_free(executable);
}

typedef struct {
  pjrt_client *client; // NULL to compile for `topology`, and load nowhere.
  const pjrt_topology *topology;
  pn_bytes options, code;
  bool stored; // The code is a serialized executable, not StableHLO.
  pjrt_executable *executable;
} request;

// The serialized form is the program's file and then its devices' ids, since a client may load it
// without options. If there are several, their count comes last, with this bit set.
#define SEVERAL_IDS 0x80000000U

static uint32_t take_last_word(pn_bytes *bytes) {
  uint32_t word = 0;
  if (bytes->size < sizeof word) return word;
  bytes->size -= sizeof word;
  memcpy(&word, (const char *)bytes->data + bytes->size, sizeof word);
  return word;
}

// Empty if the client lacks one of them.
static pn_ints take_stored_ids(pn_arena *arena, const pjrt_client *client, pn_bytes *code) {
  uint32_t last = take_last_word(code), count = last & SEVERAL_IDS ? last ^ SEVERAL_IDS : 1;
  if (count > PN_MOST_DEVICES) return (pn_ints){0};
  int64_t *ids = PN_NEW_ARRAY(arena, int64_t, count);
  bool present = true;
  for (int i = (int)count - 1; i >= 0; i--) {
    ids[i] = last & SEVERAL_IDS ? take_last_word(code) : last;
    present &= ids[i] < client->device_count;
  }
  return (pn_ints){ids, present ? (int)count : 0};
}

// Without ids, the program takes the first devices.
static void assign(pjrt_executable *executable, const pjrt_client *client, pn_ints ids) {
  pn_arena *arena = &executable->arena;
  const pn_executable *compiled = executable->compiled;
  int count = pn_device_count(compiled);
  if (!ids.count) {
    int64_t *first = PN_NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++) first[i] = pn_pjrt_first_device(client, count) + i;
    ids = (pn_ints){first, count};
  }
  if (ids.count != count) {
    pn_raise(arena, PN_INVALID_ARGUMENT,
             "%s has %d replicas of %d partitions, but is assigned %d devices", compiled->name,
             compiled->replicas, compiled->partitions, ids.count);
  }
  executable->ids = ids;
  executable->assignment = pn_pjrt_device_assignment(arena, ids, compiled->partitions);
}

static void destroy_executable(void *compiled) { pn_executable_destroy(compiled); }

static void load(pjrt_executable *executable, const pjrt_client *client) {
  pn_arena *arena = &executable->arena;
  pn_ints ids = executable->ids;
  int partitions = executable->compiled->partitions;
  pn_executor **executors = PN_NEW_ARRAY(arena, pn_executor *, ids.count);
  for (int i = 0; i < ids.count; i++) {
    pjrt_device *device;
    pn_raise_if(arena, pn_pjrt_find_device(client, ids.at[i], &device));
    if (pn_ints_find(ids, ids.at[i]) != i) {
      pn_raise(arena, PN_INVALID_ARGUMENT, "device %" PRId64 " is assigned twice", ids.at[i]);
    }
    executors[i] = device->executor;
    if (!device->executor) {
      executable->job = pn_runtime_job(client->runtime);
      continue;
    }
    PN_PUSH(arena, &executable->devices, device);
    PN_PUSH(arena, &executable->logical_ids, (pjrt_logical_ids){i / partitions, i % partitions});
  }
  pn_gang_devices devices = {pn_runtime_transport(client->runtime), executors, ids.at};
  pn_status status = pn_gang_load(&devices, executable->compiled, destroy_executable,
                                  executable->compiled, &executable->gang);
  if (status) executable->compiled = NULL;
  pn_raise_if(arena, status);
}

static const pn_target *target_of(pn_arena *arena, const request *wanted, pn_ints ids) {
  if (wanted->client) {
    pjrt_device *first;
    pn_raise_if(arena, pn_pjrt_find_device(wanted->client, ids.count ? ids.at[0] : 0, &first));
    return first->description.target;
  }
  PN_EACH (id, ids) {
    if (*id >= 0 && *id < wanted->topology->device_count) continue;
    pn_raise(arena, PN_INVALID_ARGUMENT, "there is no device %" PRId64 "; the topology has %d", *id,
             wanted->topology->device_count);
  }
  return &wanted->topology->target;
}

static void build(pn_arena *arena, void *context) {
  const request *wanted = context;
  pjrt_executable *executable = wanted->executable;
  pn_bytes options = wanted->options, code = wanted->code;
  pn_ints stored = wanted->stored ? take_stored_ids(arena, wanted->client, &code) : (pn_ints){0};
  pn_ints ids = pn_pjrt_assigned_devices(arena, options);
  if (!ids.count) ids = stored;

  const pn_target *target = target_of(arena, wanted, ids);
  pn_raise_if(arena, wanted->stored
                         ? pn_restore_executable(target, code, &executable->compiled, NULL)
                         : pn_make_executable(target, code, "program", &executable->compiled));
  executable->options = pn_bytes_copy(arena, options);
  assign(executable, wanted->client, ids);
  pn_pjrt_describe(executable);
  if (wanted->client) load(executable, wanted->client);
}

static pn_status create(request wanted, pjrt_executable **out) {
  wanted.executable = pn_calloc(1, sizeof *wanted.executable);
  if (!wanted.executable) return pn_out_of_memory();
  wanted.executable->handles = 1;
  pn_status status = pn_arena_try(&wanted.executable->arena, build, &wanted);
  if (status) release(wanted.executable);
  if (wanted.client) pn_runtime_note_load(wanted.client->runtime);
  *out = status ? NULL : wanted.executable;
  return status;
}

static pn_status compile(request wanted, const pjrt_program *program, pjrt_executable **out) {
  if (!pn_spells((pn_bytes){program->format, program->format_size}, "mlir")) {
    return pn_fail(PN_UNIMPLEMENTED, "Pinion reads programs of format mlir (StableHLO), not %.*s",
                   (int)program->format_size, program->format);
  }
  wanted.code = (pn_bytes){program->code, program->code_size};
  return create(wanted, out);
}

pn_status pn_pjrt_Client_Compile(pjrt_Client_Compile *args) {
  request wanted = {args->client, .options = {args->compile_options, args->compile_options_size}};
  return compile(wanted, args->program, &args->executable);
}

// A client is only offered for tuning on its devices, which Pinion never does.
pn_status pn_pjrt_Compile(pjrt_Compile *args) {
  request wanted = {.topology = args->topology,
                    .options = {args->compile_options, args->compile_options_size}};
  return compile(wanted, args->program, &args->executable);
}

pn_status pn_pjrt_Executable_DeserializeAndLoad(pjrt_Executable_DeserializeAndLoad *args) {
  request wanted = {
      .client = args->client,
      .options = {args->overridden_serialized_compile_options,
                  args->overridden_serialized_compile_options_size},
      .code = {args->serialized_executable, args->serialized_executable_size},
      .stored = true,
  };
  return create(wanted, &args->loaded_executable);
}

pn_status pn_pjrt_Executable_Serialize(pjrt_Executable_Serialize *args) {
  pn_ints ids = args->executable->ids;
  int words = ids.count + (ids.count > 1);
  pn_arena arena = {0};
  pn_bytes file;
  pn_status status = pn_store_executable(&arena, args->executable->compiled, &file);
  char *bytes = status ? NULL : pn_malloc(file.size + words * sizeof(uint32_t));
  if (bytes) {
    char *end = mempcpy(bytes, file.data, file.size);
    for (int i = 0; i < words; i++) {
      uint32_t word = i < ids.count ? (uint32_t)ids.at[i] : SEVERAL_IDS | (uint32_t)ids.count;
      end = mempcpy(end, &word, sizeof word);
    }
    args->serialized_bytes = args->serialized_executable = bytes;
    args->serialized_bytes_size = (size_t)(end - bytes);
    args->serialized_executable_deleter = pn_free;
  }
  pn_arena_release(&arena);
  return status || bytes ? status : pn_out_of_memory();
}

// By way of the stored form, so that the same rules decide whether its code can run there.
pn_status pn_pjrt_Client_Load(pjrt_Client_Load *args) {
  pjrt_Executable_Serialize stored = {.executable = args->executable};
  PN_TRY(pn_pjrt_Executable_Serialize(&stored));
  request wanted = {
      .client = args->client,
      .options = {args->compile_options, args->compile_options_size},
      .code = {stored.serialized_bytes, stored.serialized_bytes_size},
      .stored = true,
  };
  pn_status status = create(wanted, &args->loaded_executable);
  pn_free(stored.serialized_executable);
  return status;
}

pn_status pn_pjrt_LoadedExecutable_GetExecutable(pjrt_LoadedExecutable_GetExecutable *args) {
  args->executable = args->loaded_executable;
  args->executable->handles++;
  return NULL;
}

pn_status pn_pjrt_Executable_Destroy(pjrt_Executable_Destroy *args) {
  release(args->executable);
  return NULL;
}

pn_status pn_pjrt_LoadedExecutable_Destroy(pjrt_LoadedExecutable_Destroy *args) {
  release(args->executable);
  return NULL;
}

// The program stays until the last handle goes, so that a run needs no lock against this.
pn_status pn_pjrt_LoadedExecutable_Delete(pjrt_LoadedExecutable_Delete *args) {
  args->executable->deleted = true;
  return NULL;
}

pn_status pn_pjrt_LoadedExecutable_IsDeleted(pjrt_LoadedExecutable_IsDeleted *args) {
  args->is_deleted = args->executable->deleted;
  return NULL;
}
