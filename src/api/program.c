// The public face of executables: one that is only compiled, or one that is loaded on a device.
#include "pinion/program.h"

#include <string.h>

#include "api/device.h"
#include "api/executables.h"
#include "base/file.h"
#include "base/memory.h"
#include "executable/serialize.h"
#include "runtime/programs/loaded.h"

struct pn_program {
  pn_executable *executable; // Its arena also holds the lists in `info`.
  pn_loaded *loaded;         // Owns the executable, unless it is NULL.
  pn_program_info info;
};

static const pn_shape *list_shapes(pn_arena *arena, const pn_port *ports, int count) {
  pn_shape *shapes = PN_NEW_ARRAY(arena, pn_shape, count);
  for (int i = 0; i < count; i++) {
    pn_ints dims = ports[i].dims, order = ports[i].order;
    shapes[i] = (pn_shape){ports[i].dtype, dims.count, dims.at, order.count ? order.at : NULL};
  }
  return shapes;
}

static void describe(pn_arena *arena, void *context) {
  pn_program *program = context;
  const pn_executable *executable = program->executable;
  int arguments = executable->arguments.count, results = executable->results.count;
  int *donors = PN_NEW_ARRAY(arena, int, results);
  for (int i = 0; i < results; i++) donors[i] = executable->results.at[i].donor;
  program->info =
      (pn_program_info){.name = executable->name,
                        .chip = executable->target.name,
                        .recompiled = program->info.recompiled,
                        .argument_count = arguments,
                        .result_count = results,
                        .arguments = list_shapes(arena, executable->arguments.at, arguments),
                        .results = list_shapes(arena, executable->results.at, results),
                        .donors = donors,
                        .scratch_bytes = executable->scratch_bytes};
}

static pn_status compile(pn_program *program, const pn_target *target, pn_bytes code,
                         const char *name) {
  pn_status status =
      pn_has_executable_magic(code)
          ? pn_restore_executable(target, code, &program->executable, &program->info.recompiled)
          : pn_make_executable(target, code, name, &program->executable);
  // An error at a place in the text has the name already.
  size_t length = strlen(name);
  const char *message = status ? pn_status_message(status) : "";
  bool placed = strncmp(message, name, length) == 0 && message[length] == ':';
  PN_TRY(placed ? status : pn_status_in(status, "%s", name));
  return pn_arena_try(&program->executable->arena, describe, program);
}

static void destroy_executable(void *executable) { pn_executable_destroy(executable); }

static pn_status load(pn_program *program, pn_executor *executor) {
  pn_executable *executable = program->executable;
  if (pn_device_count(executable) > 1) {
    return pn_fail(PN_UNIMPLEMENTED, "%s runs on %d devices, which takes a PJRT client such as JAX",
                   executable->name, pn_device_count(executable));
  }
  pn_status status =
      pn_load(executor, executable, destroy_executable, executable, &program->loaded);
  if (status) program->executable = NULL;
  return status;
}

static pn_status create(const pn_target *target, pn_executor *executor, pn_bytes code,
                        const char *name, pn_program **out) {
  pn_program *program = pn_calloc(1, sizeof *program);
  pn_status status =
      program ? compile(program, target, code, name ? name : "program") : pn_out_of_memory();
  if (!status && executor) status = load(program, executor);
  if (status) pn_program_destroy(program);
  *out = status ? NULL : program;
  return status;
}

pn_status pn_program_load(pn_device *device, const void *code, size_t size, const char *name,
                          pn_program **out) {
  pn_executor *executor = pn_device_executor(device);
  pn_status status =
      create(pn_executor_target(executor), executor, (pn_bytes){code, size}, name, out);
  pn_runtime_note_load(pn_state_of(device)->runtime);
  return status;
}

pn_status pn_program_compile(const char *chip, const void *code, size_t size, const char *name,
                             pn_program **out) {
  pn_target target;
  *out = NULL;
  if (!chip) return pn_fail(PN_INVALID_ARGUMENT, "name a chip to compile for, such as h100");
  PN_TRY(pn_target_named(chip, &target));
  return create(&target, NULL, (pn_bytes){code, size}, name, out);
}

pn_status pn_program_save(const pn_program *program, const char *path) {
  pn_arena arena = {0};
  pn_bytes file;
  pn_status status = pn_store_executable(&arena, program->executable, &file);
  if (!status) status = pn_save_file(path, file);
  pn_arena_release(&arena);
  return status;
}

void pn_program_destroy(pn_program *program) {
  if (!program) return;
  if (!program->loaded) pn_executable_destroy(program->executable);
  pn_loaded_release(program->loaded);
  pn_free(program);
}

const pn_program_info *pn_program_describe(const pn_program *program) { return &program->info; }

pn_status pn_program_run(pn_program *program, pn_array *const *arguments, int argument_count,
                         pn_array **results, int result_count) {
  if (!program->loaded) {
    return pn_fail(PN_FAILED_PRECONDITION, "%s is on no device; save it, and load that file",
                   program->info.name);
  }
  if (result_count != program->info.result_count) {
    return pn_fail(PN_INVALID_ARGUMENT, "the program gives %d results, not %d",
                   program->info.result_count, result_count);
  }
  for (int i = 0; i < argument_count; i++) {
    if (!arguments[i]) return pn_fail(PN_INVALID_ARGUMENT, "argument %d is NULL", i);
  }
  if (argument_count && result_count && results < arguments + argument_count &&
      arguments < results + result_count)
    return pn_fail(PN_INVALID_ARGUMENT, "the lists of arguments and of results overlap");
  pn_run_inputs inputs = {.arguments = arguments, .argument_count = argument_count};
  if (result_count) return pn_execute(program->loaded, &inputs, results, NULL);
  pn_event *done = NULL;
  PN_TRY(pn_execute(program->loaded, &inputs, results, &done));
  pn_status status = pn_event_wait(done);
  pn_event_release(done);
  return status;
}
