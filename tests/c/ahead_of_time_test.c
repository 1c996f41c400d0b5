// Compiling without a device: which code a chip gets, which stored code it keeps, and assembling.
#include <elf.h>

#include "api/executables.h"
#include "base/file.h"
#include "device/cuda/versions.h"
#include "device/device.h"
#include "fixtures.h"
#include "pinion/assemble.h"
#include "pinion/launch.h"
#include "target/profile.h"
#include "toolchain/toolchain.h"

static const char doubling[] =
    "func.func @main(%x: tensor<65536xf32>) -> tensor<65536xf32> {\n"
    "  %y = stablehlo.add %x, %x : tensor<65536xf32>\n"
    "  return %y : tensor<65536xf32>\n"
    "}\n";

static pn_executable *compile_for(const char *chip) {
  pn_target target = chip_named(chip);
  pn_executable *executable = NULL;
  CHECK_OK(pn_make_executable(&target, (pn_bytes){doubling, sizeof doubling - 1}, "doubling",
                              &executable));
  return executable;
}

static int machine_of(pn_bytes image) {
  Elf64_Ehdr header;
  CHECK(image.size > sizeof header && memcmp(image.data, ELFMAG, SELFMAG) == 0);
  memcpy(&header, image.data, sizeof header);
  return header.e_machine;
}

static void check_compiler_of(pn_arena *arena, const pn_target *target) {
  const char *architecture = target->architecture;
  bool is_amd = strncmp(architecture, "gfx", 3) == 0;
  pn_executable *executable = NULL;
  pn_status status = pn_make_executable(target, pn_string_bytes(doubling), "doubling", &executable);
  if (status && is_amd) { // It was the right compiler that is missing.
    CHECK_FAILS(status, "ROCm");
    return;
  }
  CHECK_OK(status);
  pn_image image = executable->images.at[0];
  const char *mark = architecture;
  if (target->compute_capability) {
    CHECK(image.format == PN_CODE_CUBIN && machine_of(image.code) == EM_CUDA);
    mark = pn_format(arena, "sm_%d", target->compute_capability);
  } else if (is_amd) {
    CHECK(image.format == PN_CODE_HSACO && machine_of(image.code) == EM_AMDGPU);
  } else {
    CHECK(image.format == PN_CODE_OPENCL);
    mark = "get_local_id";
  }
  CHECK(memmem(image.code.data, image.code.size, mark, strlen(mark)));
  pn_executable_destroy(executable);
}

static void test_each_chip_gets_its_compiler(pn_arena *arena) {
  for (const pn_built_in_profile *profile = pn_built_in_profiles; profile->name; profile++)
    check_compiler_of(arena, target_named(arena, profile->name));
  pn_executable *executable = compile_for("host");
  pn_bytes own;
  CHECK_OK(pn_read_file(arena, "/proc/self/exe", &own));
  CHECK(machine_of(executable->images.at[0].code) == machine_of(own));
  pn_executable_destroy(executable);
}

static bool is_kept(pn_arena *arena, const pn_executable *stored, pn_target present) {
  pn_bytes file;
  pn_executable *restored = NULL;
  bool recompiled = false;
  CHECK_OK(pn_store_executable(arena, stored, &file));
  CHECK_OK(pn_restore_executable(&present, file, &restored, &recompiled));
  CHECK(strcmp(restored->target.name, recompiled ? present.name : stored->target.name) == 0);
  pn_executable_destroy(restored);
  return !recompiled;
}

static void test_stored_code_is_kept_where_it_runs(pn_arena *arena) {
  pn_executable *hopper = compile_for("h100"), *ampere = compile_for("a100");
  pn_executable *ada = compile_for("l4");
  pn_target simulated = chip_named("h100"), embedded = chip_named("l4");
  simulated.code = PN_CODE_KERNEL_IR;
  embedded.compute_capability = 87;
  CHECK(is_kept(arena, hopper, chip_named("h200")));
  CHECK(!is_kept(arena, hopper, chip_named("b200")));
  CHECK(!is_kept(arena, hopper, chip_named("a100")));
  CHECK(!is_kept(arena, hopper, chip_named("host")));
  CHECK(!is_kept(arena, hopper, simulated));
  CHECK(is_kept(arena, ada, chip_named("rtx4090")));
  CHECK(!is_kept(arena, ada, chip_named("a100")));
  CHECK(is_kept(arena, ampere, chip_named("l4")));
  CHECK(!is_kept(arena, ampere, embedded));
  ampere->kernels.at[0].shared_bytes = chip_named("l4").block_shared_bytes + 1;
  CHECK(!is_kept(arena, ampere, chip_named("l4")));
  pn_executable_destroy(hopper);
  pn_executable_destroy(ampere);
  pn_executable_destroy(ada);
}

static void test_a_job_keeps_only_what_its_peers_would_plan(pn_arena *arena) {
  const char *sharded =
      pn_format(arena, "module attributes {mhlo.num_partitions = 2} {%s}", doubling);
  pn_target own = chip_named("h100"), other = chip_named("h200");
  own.has_peers = true;
  pn_executable *executable = NULL;
  CHECK_OK(pn_make_executable(&own, (pn_bytes){sharded, strlen(sharded)}, "sharded", &executable));
  CHECK(is_kept(arena, executable, own) && is_kept(arena, executable, other));
  other.has_peers = true;
  CHECK(!is_kept(arena, executable, other));
  pn_executable_destroy(executable);
}

static void test_an_old_driver_is_named(pn_arena *arena) {
  pn_text assembler = {.arena = arena};
  pn_describe_nvjitlink(&assembler);
  int major = (int)strtol(assembler.data, NULL, 10);
  if (major < 13) return; // Every driver that Pinion accepts runs its code.
  pn_executable *executable = compile_for("h100");
  pn_bytes cubin = executable->images.at[0].code;
  CHECK_OK(pn_cuda_check_release(cubin, 1000 * major));
  CHECK_FAILS(pn_cuda_check_release(cubin, 12080),
              pn_format(arena, "they need CUDA %d.0, and it supports 12.8", major));
  pn_executable_destroy(executable);
}

#define PTX ".version 8.1\n.target sm_80\n.address_size 64\n"
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char caller[] = PTX
    ".extern .func (.reg .b32 x) helper();\n"
    ".visible .entry k(.param .u64 p) {\n"
    "  .reg .b64 a; .reg .b32 x; call (x), helper; ld.param.u64 a, [p]; st.u32 [a], x; ret; }";
static const char callee[] = PTX ".visible .func (.reg .b32 x) helper() { mov.b32 x, 42; ret; }";

static pn_code failure(pn_assembly_request request, const char *words) {
  pn_assembly assembly;
  pn_status status = pn_assemble(&request, &assembly);
  CHECK(status && !assembly.cubin);
  pn_code code = pn_status_code(status);
  CHECK_FAILS(status, words);
  return code;
}

static void test_sources_link_and_are_cached(void) {
  pn_assembly_request request = {"h100", STRINGS(caller, callee), .refuse_spills = true};
  pn_assembly first, second, other;
  CHECK_OK(pn_assemble(&request, &first));
  CHECK_OK(pn_assemble(&request, &second));
  request.flags = STRINGS("-lineinfo");
  CHECK_OK(pn_assemble(&request, &other));
  CHECK(machine_of((pn_bytes){first.cubin, first.size}) == EM_CUDA);
  CHECK(!first.cached && second.cached && !other.cached);
  CHECK(first.size == second.size && memcmp(first.cubin, second.cubin, first.size) == 0);
  free(first.cubin);
  free(second.cubin);
  free(other.cubin);
}

// A profile as a file, which lasts until the process ends.
static const char *path_of(pn_arena *arena, const pn_target *target) {
  pn_text profile = {.arena = arena};
  pn_print_profile(&profile, target);
  FILE *file = tmpfile();
  CHECK(file && fputs(profile.data, file) >= 0 && fflush(file) == 0);
  return pn_format(arena, "/dev/fd/%d", fileno(file));
}

static void test_linked_code_runs(pn_arena *arena) {
  if (!pn_platform_present(PN_PLATFORM_CUDA)) return;
  pn_device *device = NULL;
  pn_kernel_library *library = NULL;
  const pn_function *kernel = NULL;
  pn_assembly linked;
  void *answer = NULL;
  CHECK_OK(pn_device_open(PN_PLATFORM_CUDA, 0, &device));
  pn_assembly_request request = {path_of(arena, &device->target),
                                 .sources = STRINGS(caller, callee)};
  CHECK_OK(pn_assemble(&request, &linked));
  CHECK_OK(pn_kernel_library_load(device, linked.cubin, linked.size, &library));
  CHECK_OK(pn_function_find(library, "k", &kernel));
  CHECK_OK(pn_device_allocate(device, PN_ON_PINNED_HOST, sizeof(int32_t), &answer));
  CHECK_OK(pn_stream_launch(pn_device_main_stream(device), kernel,
                            &(pn_grid){.blocks = {1}, .threads = {1}},
                            &(pn_argument){.pointer = answer}, 1));
  CHECK_OK(pn_device_wait(device));
  CHECK(*(int32_t *)answer == 42);
  free(linked.cubin);
  pn_kernel_library_destroy(library);
  pn_device_close(device);
}

static void test_failures_differ(pn_arena *arena) {
  pn_target future = chip_named("h100");
  future.compute_capability = 990;
  pn_assembly_request request = {path_of(arena, &future), .sources = STRINGS(callee)};
  CHECK(failure(request, "does not know sm_990") == PN_UNIMPLEMENTED);
  request.chip = "host";
  CHECK(failure(request, "runs no PTX") == PN_UNIMPLEMENTED);
  request = (pn_assembly_request){"h100", STRINGS(callee), STRINGS("-no-such-flag"), false};
  CHECK(failure(request, "-no-such-flag") == PN_INVALID_ARGUMENT);
  request = (pn_assembly_request){"h100", .sources = STRINGS(caller)};
  CHECK(failure(request, "Undefined reference to 'helper'") == PN_INVALID_ARGUMENT);
  request.sources = STRINGS(PTX ".visible .entry k() {\nrot; }");
  CHECK(failure(request, "line 5") == PN_INVALID_ARGUMENT);
}

// It holds 64 words at once in 24 registers.
static void test_spills_are_counted(pn_arena *arena) {
  enum { WORDS = 64, REGISTERS = 24 };
  pn_text ptx = {.arena = arena};
  pn_print(&ptx, "%s.visible .entry k(.param .u64 p) .maxnreg %d {\n", PTX, REGISTERS);
  pn_print(&ptx, ".reg .b32 r<%d>; .reg .b64 a; ld.param.u64 a, [p];\n", WORDS);
  for (int i = 0; i < WORDS; i++) pn_print(&ptx, "ld.volatile.u32 r%d, [a+%d];\n", i, 4 * i);
  for (int i = WORDS; i--;) pn_print(&ptx, "st.volatile.u32 [a], r%d;\n", i);
  pn_print(&ptx, "ret; }");
  pn_assembly_request request = {"h100", .sources = STRINGS(ptx.data)};
  for (int pass = 0; pass < 2; pass++) {
    pn_assembly assembly;
    CHECK_OK(pn_assemble(&request, &assembly));
    CHECK(assembly.spill_store_bytes >= 4 * (WORDS - REGISTERS));
    CHECK(assembly.spill_load_bytes >= 4 * (WORDS - REGISTERS));
    free(assembly.cubin);
  }
  request.refuse_spills = true;
  CHECK(failure(request, "registers spill") == PN_CANCELLED);
}

// Pinion 0.1.0 wrote this file.
static void test_a_released_profile_reads_whole(pn_arena *arena) {
  const char *path = "data/released/calibrated.toml";
  pn_target target = chip_named(path);
  pn_text printed = {.arena = arena};
  pn_bytes file;
  pn_print_profile(&printed, &target);
  CHECK_OK(pn_read_file(arena, path, &file));
  char *rest = (char *)file.data;
  strtok_r(rest, "\n", &rest); // The format's version.
  for (char *line; (line = strtok_r(NULL, "\n", &rest));) {
    line[strcspn(line, "#")] = '\0';
    CHECK(strstr(printed.data, line));
  }
}

static void describe_assembler(pn_arena *arena) {
  pn_describe_nvjitlink(&(pn_text){.arena = arena});
}

static void run_tests(pn_arena *arena) {
  test_a_released_profile_reads_whole(arena);
  pn_status missing = in_arena(describe_assembler);
  if (missing) {
    printf("skipping the rest: %s\n", pn_status_message(missing));
    pn_status_destroy(missing);
    return;
  }
  test_each_chip_gets_its_compiler(arena);
  test_stored_code_is_kept_where_it_runs(arena);
  test_a_job_keeps_only_what_its_peers_would_plan(arena);
  test_an_old_driver_is_named(arena);
  test_sources_link_and_are_cached();
  test_linked_code_runs(arena);
  test_failures_differ(arena);
  test_spills_are_counted(arena);
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  CHECK_OK(in_arena(run_tests));
  return 0;
}
