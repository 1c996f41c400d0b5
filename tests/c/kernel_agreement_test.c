// Every way of running a kernel gives the same bits: folded or not, interpreted by the wave or by
// the thread, compiled as C and, where there is a GPU, as PTX or HIP. An argument sets the number
// of seeds, and "hip" after it runs only that backend.
#include <elf.h>
#include <stddef.h>

#include "base/text.h"
#include "device/device.h"
#include "kernel/print.h"
#include "kernel_random.h"
#include "toolchain/toolchain.h"

static int seeds = 12;

// A device, and the kernels that were last built for it.
typedef struct {
  pn_device *device;
  pn_executable built;
} machine;

static machine open_machine(const pn_backend *backend) {
  machine opened = {0};
  CHECK_OK(backend->open(0, &opened.device));
  if (backend->enter) CHECK_OK(backend->enter(opened.device));
  opened.built.target = opened.device->target;
  return opened;
}

static void close_machine(machine *on) {
  pn_arena_release(&on->built.arena);
  on->device->backend->close(on->device);
}

static void finish_work(pn_device *device) {
  if (device->backend->synchronous) return;
  pn_fence *fence;
  CHECK_OK(device->backend->create_fence(device, &fence));
  CHECK_OK(device->backend->signal(device, device->stream, fence));
  for (bool reached = false; !reached;) CHECK_OK(device->backend->poll(device, fence, &reached));
  device->backend->destroy_fence(device, fence);
}

// A block of memory, and a launch whose first `addresses` words are offsets into it.
typedef struct {
  void *memory;
  int64_t size, threads;
  uint64_t words[RANDOM_WORDS];
  int word_count, addresses;
  pn_pointer *self_pointer; // Within the block: an offset that becomes an address too.
} problem;

static void solve(machine *on, int index, problem given) {
  pn_device *device = on->device;
  const pn_backend *calls = device->backend;
  const pn_kernel_entry *entry = &on->built.kernels.at[index];
  pn_pointer base;
  pn_device_module *module;
  int64_t extents[RANDOM_WORDS] = {0};
  pn_launch launch = {.blocks = given.threads / entry->block_threads,
                      .words = given.words,
                      .extents = extents,
                      .word_count = given.word_count};
  CHECK_OK(calls->allocate(device, PN_MEMORY_DEVICE, given.size, &base));
  for (int i = 0; i < given.addresses; i++) {
    given.words[i] += base;
    extents[i] = given.size;
  }
  if (given.self_pointer) *given.self_pointer += base;
  CHECK_OK(calls->upload(device, device->stream, base, given.memory, given.size));
  CHECK_OK(calls->load(device, &on->built.images.at[entry->image], &module));
  CHECK_OK(calls->find_kernel(device, module, entry, &launch.kernel));
  CHECK_OK(calls->launch(device, device->stream, &launch));
  finish_work(device);
  CHECK_OK(calls->download(device, NULL, given.memory, base, given.size));
  calls->drop_kernel(device, launch.kernel);
  calls->unload(device, module);
  calls->free(device, PN_MEMORY_DEVICE, base, given.size);
}

// Returns the index of the first.
static int build(machine *on, const pn_kernel *const *kernels, int count, pn_code_format format) {
  int first = on->built.kernels.count;
  CHECK_OK(pn_build_kernels(&on->built, kernels, count, format, getenv("PINION_DUMP")));
  return first;
}

static const pn_kernel **random_kernels(pn_arena *arena, const pn_target *target, unsigned options,
                                        int count) {
  const pn_kernel **kernels = PN_NEW_ARRAY(arena, const pn_kernel *, count);
  for (int seed = 0; seed < count; seed++)
    kernels[seed] = random_kernel(arena, target, (uint64_t)seed, options);
  return kernels;
}

typedef struct {
  random_memory memory;
  pn_pointer out;
} random_block;

static void run_random(machine *on, int index, uint64_t seed, random_block *block) {
  fill_inputs(&block->memory, seed);
  block->out = offsetof(random_memory, out);
  solve(on, index,
        (problem){block,
                  sizeof *block,
                  ITEMS,
                  {offsetof(random_memory, in), offsetof(random_block, out),
                   offsetof(random_memory, totals), next_random(&seed), 0x3ff8000040490fdb},
                  RANDOM_WORDS,
                  3,
                  &block->out});
}

// One way to build and run the random kernels.
typedef struct {
  const char *name;
  const pn_backend *backend;
  const pn_target *target;
  unsigned options;
  pn_code_format format;
} way;

static void compare(pn_arena *arena, int count, way expected, way actual) {
  static random_block blocks[2];
  const way ways[] = {expected, actual};
  machine machines[2];
  for (int i = 0; i < 2; i++) {
    machines[i] = open_machine(ways[i].backend);
    machines[i].built.target.vector_bytes = ways[i].target->vector_bytes;
    build(&machines[i], random_kernels(arena, ways[i].target, ways[i].options, count), count,
          ways[i].format);
  }
  int differing = 0;
  for (int seed = 0; seed < count; seed++) {
    for (int i = 0; i < 2; i++) run_random(&machines[i], seed, (uint64_t)seed, &blocks[i]);
    const uint64_t *want = (const void *)&blocks[0].memory, *got = (const void *)&blocks[1].memory;
    for (size_t i = 0; i < sizeof(random_memory) / sizeof *want; i++) {
      if (want[i] == got[i]) continue;
      fprintf(stderr, "seed %d, %s, step %zu, item %zu: %s gives %#llx, %s %#llx\n", seed,
              machines[1].built.kernels.at[seed].symbol, i / 2 / ITEMS - INPUTS, i / 2 % ITEMS,
              expected.name, (unsigned long long)want[i], actual.name, (unsigned long long)got[i]);
      differing++;
      break;
    }
  }
  for (int i = 0; i < 2; i++) close_machine(&machines[i]);
  CHECK(!differing);
}

static way interpreted(const char *name, const pn_target *target, unsigned options) {
  return (way){name, &pn_sim_backend, target, options, PN_CODE_KERNEL_IR};
}

static void test_simplifying_changes_nothing(pn_arena *arena) {
  const pn_target *gpu = target_named(arena, "h100");
  compare(arena, 20 * seeds, interpreted("unfolded", gpu, COLLECTIVES | HIDDEN_CONSTANTS),
          interpreted("folded", gpu, COLLECTIVES));
}

static void test_waves_agree_with_single_threads(pn_arena *arena) {
  compare(arena, 10 * seeds, interpreted("a thread", target_named(arena, "host"), 0),
          interpreted("a wave", target_named(arena, "h100"), 0));
}

static void test_c_agrees(pn_arena *arena) {
  const pn_target *host = target_named(arena, "host");
  compare(arena, seeds, interpreted("the interpreter", host, APPROXIMATIONS),
          (way){"C", &pn_host_backend, host, APPROXIMATIONS, PN_CODE_NATIVE});
}

static void test_lanes_agree(pn_arena *arena) {
  // The last two are for CPUs without AVX2.
  static const struct {
    unsigned options;
    int vector_bytes;
  } kinds[] = {{IN_LANES, 0}, {IN_LANES | NARROW, 0}, {IN_LANES, 16}, {IN_LANES | NARROW, 16}};
  const char *given = getenv("CC"), *compiler = pn_format(arena, "%s", given ? given : "cc");
  for (int i = 0; i < PN_COUNT_OF(kinds); i++) {
    pn_target host = *target_named(arena, "host");
    unsigned options = kinds[i].options;
    if (kinds[i].vector_bytes) {
      host.vector_bytes = kinds[i].vector_bytes;
      setenv("CC", pn_format(arena, "%s -DPORTABLE", compiler), 1);
    }
    for (int seed = 0; seed < seeds / 2; seed++) {
      pn_text source = {.arena = arena};
      pn_print_c(&source, random_kernel(arena, &host, (uint64_t)seed, options), &host, "kernel");
      CHECK(strstr(source.data, "#define LANES"));
    }
    compare(arena, seeds / 2, interpreted("the interpreter", &host, options),
            (way){"lanes", &pn_host_backend, &host, options, PN_CODE_NATIVE});
  }
  setenv("CC", compiler, 1);
}

static void test_ptx_agrees(pn_arena *arena) {
  const pn_target *gpu = target_named(arena, "h100");
  compare(arena, 8 * seeds, interpreted("the interpreter", gpu, COLLECTIVES),
          (way){"PTX", &pn_cuda_backend, gpu, COLLECTIVES, PN_CODE_CUBIN});
}

static void test_hip_agrees(pn_arena *arena) {
  machine on = open_machine(&pn_hip_backend);
  const pn_target *gpu = PN_COPY_ARRAY(arena, pn_target, &on.device->target, 1);
  close_machine(&on);
  compare(arena, seeds, interpreted("the interpreter", gpu, COLLECTIVES),
          (way){"HIP", &pn_hip_backend, gpu, COLLECTIVES, PN_CODE_HSACO});
}

// OpenCL's waves are built another way than an H100's, whether the device has its own or not.
static void test_opencl_agrees(pn_arena *arena) {
  way expected = interpreted("an H100", target_named(arena, "h100"), COLLECTIVES);
  pn_target target = *target_named(arena, "max1100");
  compare(arena, seeds, expected, interpreted("Intel's waves", &target, COLLECTIVES));
  strcpy(target.architecture, PN_PLAIN_OPENCL);
  compare(arena, seeds, expected, interpreted("imitated waves", &target, COLLECTIVES));
  if (is_sanitized() || !pn_opencl_backend.present()) return;
  machine on = open_machine(&pn_opencl_backend);
  compare(arena, seeds / 4, expected,
          (way){"OpenCL C", &pn_opencl_backend, &on.device->target, COLLECTIVES, PN_CODE_OPENCL});
  close_machine(&on);
}

// c = a b + 1 for c[16, 16]. A row of `a` or `b` is 32 bytes of 16-bit items, or 32 or 64 of F32.
enum { SIDE = 16, ZEROED_ROW = 5 };

typedef struct {
  _Alignas(16) char a[SIDE * 32], b[SIDE * 32];
  float c[SIDE][SIDE];
} matrices;

static pn_reg field(pn_kernel_builder *k, int divisor, int modulus, int factor) {
  pn_reg quotient = pn_k_binary_int(k, PN_K_DIV, pn_k_thread(k), divisor);
  return pn_k_binary_int(k, PN_K_MUL, pn_k_binary_int(k, PN_K_REM, quotient, modulus), factor);
}

static pn_reg sum(pn_kernel_builder *k, pn_reg a, pn_reg b) {
  return pn_k_binary(k, PN_K_ADD, a, b);
}

static const pn_kernel *product_kernel(pn_arena *arena, const pn_target *target, pn_dtype input) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target, 32);
  int64_t shared_bytes = target->block_shared_bytes; // A kernel may have all of it.
  pn_k_resident_blocks(k, 1);
  pn_kernel_array memory = pn_k_buffer(k, 0), tiles = pn_k_shared(k, shared_bytes);
  pn_reg lane = pn_k_thread(k), a[4], b[4], one = pn_k_float(k, PN_F32, 1);
  pn_reg kept = pn_k_binary_int(k, PN_K_NE, field(k, 2, SIDE, 1), ZEROED_ROW);
  pn_k_copy_async(k, (pn_address){tiles, lane, 16, 0}, (pn_address){memory, lane, 16, 0}, kept);
  pn_k_copy_async(k, (pn_address){tiles, lane, 16, offsetof(matrices, b)},
                  (pn_address){memory, lane, 16, offsetof(matrices, b)}, 0);
  pn_k_commit_copies(k);
  pn_k_wait_copies(k, 0);
  pn_k_barrier(k);
  pn_reg row = sum(k, field(k, 1, SIDE, 32), field(k, SIDE, 2, 16));
  pn_k_load_matrices(k, (pn_address){tiles, row, 1, 0}, false, a);
  pn_k_load_matrices(k, (pn_address){tiles, row, 1, offsetof(matrices, b)}, true, b);
  for (int i = 0; input == PN_F32 && i < 4; i++) {
    pn_reg item = sum(k, field(k, 1, 4, SIDE), field(k, 4, 8, 1));
    pn_k_load(
        k, (pn_address){tiles, item, 4, (int64_t)offsetof(matrices, b) + i % 2 * 256 + i / 2 * 32},
        PN_F32, 1, &b[i]);
  }
  for (int64_t half = 0; half < 2; half++) {
    pn_reg c[4], item = sum(k, field(k, 4, 8, SIDE), field(k, 1, 4, 2));
    pn_k_mma(k, input, a, &b[2 * half], (pn_reg[]){one, one, one, one}, c);
    for (int64_t low = 0; low < 2; low++) {
      pn_k_store(k,
                 (pn_address){memory, item, 4,
                              (int64_t)offsetof(matrices, c) + 4 * (8 * half + 8 * low * SIDE)},
                 PN_F32, 2, &c[2 * low], 0);
    }
  }
  return pn_kernel_finish(k);
}

static void check_product(pn_arena *arena, const pn_backend *backend, pn_dtype input) {
  int bytes = pn_dtype_bytes(input), depth = 32 / bytes, a[SIDE * SIDE] = {0}, b[SIDE * SIDE] = {0};
  uint64_t state = input;
  matrices block = {0};
  for (int i = 0; i < SIDE * depth; i++) {
    a[i] = random_below(&state, 19) - 9;
    b[i] = random_below(&state, 19) - 9;
    uint64_t ignored = input == PN_F32 ? 0x1fff : 0;
    memcpy(&block.a[(size_t)i * bytes], &(uint64_t){pn_encode_float(input, a[i]) | ignored}, bytes);
    memcpy(&block.b[(size_t)i * bytes], &(uint64_t){pn_encode_float(input, b[i])}, bytes);
  }
  machine on = open_machine(backend);
  const pn_kernel *kernel = product_kernel(arena, &on.device->target, input);
  solve(&on, build(&on, &kernel, 1, on.device->target.code),
        (problem){&block, sizeof block, 32, .word_count = 1, .addresses = 1});
  close_machine(&on);
  for (int i = 0; i < SIDE * SIDE; i++) {
    int row = i / SIDE, column = i % SIDE, expected = 1;
    for (int j = 0; row != ZEROED_ROW && j < depth; j++)
      expected += a[row * depth + j] * b[j * SIDE + column];
    CHECK(block.c[row][column] == expected);
  }
}

static const pn_dtype product_inputs[] = {PN_F16, PN_BF16, PN_F32};

static void test_tensor_cores(pn_arena *arena) {
  for (int i = 0; i < PN_COUNT_OF(product_inputs); i++) {
    check_product(arena, &pn_sim_backend, product_inputs[i]);
    if (pn_cuda_backend.present()) check_product(arena, &pn_cuda_backend, product_inputs[i]);
  }
}

// Left to itself, the assembler starts loads like these before the wait for the previous kernel.
static const pn_kernel *lookup_kernel(pn_arena *arena, const pn_target *target) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target, 256);
  pn_reg index = pn_k_binary(k, PN_K_MUL, pn_k_block(k), pn_k_scalar_parameter(k, PN_S32));
  pn_reg first = pn_k_binary_int(k, PN_K_LT, sum(k, index, pn_k_thread(k)), 1), place = s32(k, 0);
  for (int i = 0; i < 2; i++) {
    pn_reg start =
        pn_k_binary_int(k, PN_K_MIN, load_item(k, pn_k_buffer(k, PN_READ_ONLY), 0, PN_S32), 63);
    place = sum(k, pn_k_binary_int(k, PN_K_MUL, place, 64), pn_k_binary_int(k, PN_K_MAX, start, 0));
  }
  pn_reg item = load_item(k, pn_k_buffer(k, PN_READ_ONLY), place, PN_F32);
  pn_k_store(k, (pn_address){.array = pn_k_buffer(k, 0)}, PN_F32, 1, &item, first);
  return pn_kernel_finish(k);
}

// An instruction of sm_90 is 16 bytes, with its opcode in the low 12 bits.
static void check_wait_comes_first(const char *cubin, const char *section_name) {
  enum { GLOBAL_LOAD = 0x981, WAIT = 0x82e };
  const Elf64_Ehdr *header = (const void *)cubin;
  const Elf64_Shdr *sections = (const void *)(cubin + header->e_shoff);
  const char *names = cubin + sections[header->e_shstrndx].sh_offset;
  const Elf64_Shdr *section = sections;
  while (strcmp(names + section->sh_name, section_name) != 0)
    CHECK(++section < sections + header->e_shnum);
  int opcode = 0;
  for (size_t at = 0; at < section->sh_size && opcode != WAIT && opcode != GLOBAL_LOAD; at += 16)
    opcode = *(const uint16_t *)(cubin + section->sh_offset + at) & 0xfff;
  CHECK(opcode == WAIT);
}

static void test_ptx_assembles(pn_arena *arena) {
  static const int capabilities[] = {75, 80, 89, 90};
  for (int i = 0; i < PN_COUNT_OF(capabilities); i++) {
    pn_executable built = {.target = *target_named(arena, "h100")};
    built.target.compute_capability = capabilities[i];
    int count = 2 + (capabilities[i] == 90 ? seeds : seeds / 4);
    const pn_kernel **kernels =
        random_kernels(arena, &built.target, COLLECTIVES | APPROXIMATIONS, count);
    kernels[count - 1] = lookup_kernel(arena, &built.target);
    if (i > 0) kernels[count - 2] = product_kernel(arena, &built.target, product_inputs[i - 1]);
    pn_status status =
        pn_build_kernels(&built, kernels, count, PN_CODE_CUBIN, getenv("PINION_DUMP"));
    if (pn_status_code(status) == PN_NOT_FOUND) {
      CHECK_FAILS(status, "cannot load nvJitLink");
      puts("no nvJitLink: PTX is not assembled");
      return;
    }
    CHECK_OK(status);
    CHECK(built.kernels.count == count);
    PN_EACH (image, built.images) {
      CHECK(memcmp(image->code.data, ELFMAG, SELFMAG) == 0);
    }
    const pn_kernel_entry *lookup = &built.kernels.at[count - 1];
    if (capabilities[i] == 90) {
      check_wait_comes_first(built.images.at[lookup->image].code.data,
                             pn_format(arena, ".text.%s", lookup->symbol));
    }
    pn_arena_release(&built.arena);
  }
}

int main(int argc, char **argv) {
  if (argc > 1) seeds = (int)strtol(argv[1], NULL, 10);
  setenv("PINION_CACHE_DIR", "", 1);
  bool only_hip = argc > 2 && strcmp(argv[2], "hip") == 0;
  if (only_hip || pn_hip_backend.present()) CHECK_OK(in_arena(test_hip_agrees));
  if (only_hip) return 0;
  CHECK_OK(in_arena(test_simplifying_changes_nothing));
  CHECK_OK(in_arena(test_waves_agree_with_single_threads));
  CHECK_OK(in_arena(test_tensor_cores));
  CHECK_OK(in_arena(test_c_agrees));
  CHECK_OK(in_arena(test_lanes_agree));
  CHECK_OK(in_arena(test_opencl_agrees));
  CHECK_OK(in_arena(test_ptx_assembles));
  if (pn_cuda_backend.present()) CHECK_OK(in_arena(test_ptx_agrees));
  return 0;
}
