// Packing code for several chips into one file. tests/test_offload_bundles.py reads AMD's back.
#include "toolchain/containers.h"

#include <elf.h>

#include "base/numbers.h"
#include "device/device.h"
#include "fixtures.h"
#include "pinion/assemble.h"
#include "pinion/launch.h"
#include "toolchain/toolchain.h"

static const Elf64_Ehdr amd_object = {.e_ident = ELFMAG, .e_machine = EM_AMDGPU};

static const char *kernel_that_stores(pn_arena *arena, int number) {
  return pn_format(arena,
                   ".version 8.0\n.target sm_75\n.address_size 64\n"
                   ".visible .entry k(.param .u64 p) {\n"
                   "  .reg .b64 a; ld.param.u64 a, [p]; st.u32 [a], %d; ret; }",
                   number);
}

static void check_refused(const pn_chip_code *parts, int count, const char *words) {
  pn_packed_code packed;
  CHECK_FAILS(pn_pack_code(parts, count, &packed), words);
  CHECK(!packed.code);
}

static void check_only_all_is_whole(pn_packed_code packed, size_t magic_size) {
  CHECK(pn_is_whole_code((pn_bytes){packed.code, packed.size}));
  for (size_t size = magic_size; size < packed.size; size++)
    CHECK(!pn_is_whole_code((pn_bytes){packed.code, size}));
}

static void test_bad_parts_are_refused(void) {
  const pn_chip_code amd = {"mi210", &amd_object, sizeof amd_object}, ptx = {"h100", "text", 4};
  check_refused(&amd, 0, "at least one part");
  check_refused(&(pn_chip_code){.chip = "h100"}, 1, "needs a chip and code");
  check_refused(&(pn_chip_code){"host", "text", 4}, 1, "no container");
  check_refused(&(pn_chip_code){"mi210", "text", 4}, 1, "not an AMD code object");
  check_refused(&(pn_chip_code){"h100", amd.code, amd.size}, 1, "not a cubin or PTX");
  check_refused(&(pn_chip_code){"mi210", amd.code, amd.size - 1}, 1, "cut short");
  check_refused((pn_chip_code[]){amd, ptx}, 2, "cannot share a file");
}

static void test_a_cut_bundle_is_noticed(void) {
  const pn_chip_code parts[] = {{"mi210", &amd_object, sizeof amd_object},
                                {"mi300x", &amd_object, sizeof amd_object}};
  pn_packed_code packed;
  CHECK_OK(pn_pack_code(parts, PN_COUNT_OF(parts), &packed));
  check_only_all_is_whole(packed, strlen("__CLANG_OFFLOAD_BUNDLE__"));
  free(packed.code);
}

static int32_t stored_by(pn_device *device, pn_packed_code packed) {
  pn_kernel_library *library = NULL;
  const pn_function *kernel = NULL;
  void *answer = NULL;
  CHECK_OK(pn_kernel_library_load(device, packed.code, packed.size, &library));
  CHECK_OK(pn_function_find(library, "k", &kernel));
  CHECK_OK(pn_device_allocate(device, PN_ON_PINNED_HOST, sizeof(int32_t), &answer));
  CHECK_OK(pn_stream_launch(pn_device_main_stream(device), kernel,
                            &(pn_grid){.blocks = {1}, .threads = {1}},
                            &(pn_argument){.pointer = answer}, 1));
  pn_kernel_library_destroy(library);
  return *(int32_t *)answer;
}

// Each cubin stores its chip's major version, and the PTX stores 1.
static void test_a_gpu_picks_its_part(pn_arena *arena) {
  const char *ptx = kernel_that_stores(arena, 1);
  pn_chip_code parts[] = {{"t4", ptx, strlen(ptx)}, {.chip = "a100"}, {.chip = "h100"}};
  for (int i = 1; i < PN_COUNT_OF(parts); i++) {
    const char *sources[] = {kernel_that_stores(arena, 7 + i), NULL};
    pn_assembly cubin;
    CHECK_OK(pn_assemble(&(pn_assembly_request){parts[i].chip, .sources = sources}, &cubin));
    parts[i].code = pn_arena_copy(arena, cubin.cubin, cubin.size, 1);
    parts[i].size = cubin.size;
    free(cubin.cubin);
  }
  check_refused(&(pn_chip_code){"a100", parts[2].code, parts[2].size}, 1, "code for sm_80");
  check_refused(&(pn_chip_code){"h100", "text", 4}, 1, "code for sm_90");
  pn_packed_code all, only_ptx;
  CHECK_OK(pn_pack_code(parts, PN_COUNT_OF(parts), &all));
  CHECK_OK(pn_pack_code(parts, 1, &only_ptx));
  check_only_all_is_whole(all, sizeof(uint32_t));
  CHECK(all.size > only_ptx.size);
  if (pn_platform_present(PN_PLATFORM_CUDA)) {
    pn_device *device = NULL;
    CHECK_OK(pn_device_open(PN_PLATFORM_CUDA, 0, &device));
    int major = device->target.compute_capability / 10;
    CHECK(stored_by(device, all) == (major == 8 || major == 9 ? major : 1));
    CHECK(stored_by(device, only_ptx) == 1);
    pn_device_close(device);
  }
  free(all.code);
  free(only_ptx.code);
}

static void find_tools(pn_arena *arena) {
  pn_describe_nvjitlink(&(pn_text){.arena = arena});
  pn_describe_nvfatbin(&(pn_text){.arena = arena});
}

int main(void) {
  test_bad_parts_are_refused();
  test_a_cut_bundle_is_noticed();
  pn_status missing = in_arena(find_tools);
  if (missing) {
    CHECK_FAILS(missing, "cannot load");
    puts("no nvJitLink or nvFatbin: no fatbin is made");
    return 0;
  }
  CHECK_OK(in_arena(test_a_gpu_picks_its_part));
  return 0;
}
