// The toolchain: its cache under every kind of trouble, and how it uses the C compiler.
#include "toolchain/toolchain.h"

#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernel_fixture.h"
#include "toolchain/cache.h"
#include "toolchain/source.h"

enum { PLENTY = 1 << 26, IMAGE_BYTES = 1000 };

static char root[] = "/tmp/pinion-toolchain-test-XXXXXX";
static const pn_bytes identity = {"compiler", 8};

static void forget_memory(void) {
  pn_cache_limit(0, PLENTY);
  pn_cache_limit(PLENTY, PLENTY);
}

// Starts an empty cache, and returns the folder of its files.
static const char *fresh_cache(pn_arena *arena) {
  static int serial;
  const char *folder = pn_format(arena, "%s/cache%d", root, serial++);
  setenv("PINION_CACHE_DIR", folder, 1);
  forget_memory();
  return pn_format(arena, "%s/kernels", folder);
}

typedef PN_LIST(char *) path_list;

static path_list files_in(pn_arena *arena, const char *folder) {
  glob_t found = {0};
  path_list paths = {0};
  glob(pn_format(arena, "%s/*", folder), 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++)
    PN_PUSH(arena, &paths, pn_format(arena, "%s", found.gl_pathv[i]));
  globfree(&found);
  return paths;
}

// Caches `count` sources, which are numbers from `first`, with an image made of `first`.
static void add(int first, int count) {
  int numbers[] = {first, first + 1};
  pn_bytes sources[] = {{&numbers[0], sizeof(int)}, {&numbers[1], sizeof(int)}};
  int image[IMAGE_BYTES / sizeof(int)] = {first};
  pn_bundle *bundle;
  CHECK_OK(pn_cache_add(identity, sources, count, (pn_bytes){image, sizeof image}, &bundle));
  pn_bundle_release(bundle);
}

// What the image of that source was made of, or -1.
static int find(int number) {
  pn_bundle *bundle = pn_cache_find(identity, (pn_bytes){&number, sizeof number});
  int first = -1;
  if (bundle) memcpy(&first, pn_bundle_image(bundle).data, sizeof first);
  pn_bundle_release(bundle);
  return first;
}

static int find_on_disk(int number) {
  forget_memory();
  return find(number);
}

static void test_hits_and_misses(pn_arena *arena) {
  const char *folder = fresh_cache(arena);
  add(10, 2);
  CHECK(find(10) == 10 && find(11) == 10 && find(12) == -1);
  CHECK(find_on_disk(11) == 10 && find_on_disk(10) == 10);
  CHECK(!pn_cache_find((pn_bytes){"another", 7}, (pn_bytes){&(int){10}, sizeof(int)}));
  struct stat file;
  CHECK(stat(folder, &file) == 0 && (file.st_mode & 0777) == 0700);
  CHECK(stat(files_in(arena, folder).at[0], &file) == 0 && (file.st_mode & 0777) == 0600);
}

static void test_where_the_cache_lives(pn_arena *arena) {
  const char *folder = pn_format(arena, "%s/xdg/pinion/kernels", root);
  setenv("XDG_CACHE_HOME", pn_format(arena, "%s/xdg", root), 1);
  setenv("PINION_CACHE_DIR", "", 1);
  add(1, 1);
  CHECK(find(1) == 1 && find_on_disk(1) == -1 && files_in(arena, folder).count == 0);
  unsetenv("PINION_CACHE_DIR");
  add(1, 1);
  CHECK(find_on_disk(1) == 1 && files_in(arena, folder).count == 1);
}

static void test_damaged_entries_are_misses(pn_arena *arena) {
  const char *folder = fresh_cache(arena);
  add(1, 1);
  const char *path = files_in(arena, folder).at[0];
  pn_bytes good;
  CHECK_OK(pn_read_file(arena, path, &good));
  for (size_t at = 0; at < good.size; at += 7) {
    char *bad = pn_arena_copy(arena, good.data, good.size, 1);
    bad[at] ^= 1;
    CHECK_OK(pn_write_file(path, (pn_bytes){bad, at % 2 ? at : good.size}, 0600));
    CHECK(find_on_disk(1) == -1);
  }
  add(1, 1);
  CHECK(find_on_disk(1) == 1);
}

// As if two keys had the same hash.
static void test_entry_under_another_name(pn_arena *arena) {
  const char *folder = fresh_cache(arena);
  add(1, 1);
  add(2, 1);
  path_list paths = files_in(arena, folder);
  CHECK(rename(paths.at[0], paths.at[1]) == 0);
  CHECK(find_on_disk(1) == -1 && find_on_disk(2) == -1);
}

static void test_only_private_files_are_trusted(pn_arena *arena) {
  const char *folder = fresh_cache(arena);
  add(1, 1);
  const char *path = files_in(arena, folder).at[0];
  CHECK(chmod(folder, 0777) == 0 && find_on_disk(1) == -1);
  add(2, 1);
  CHECK(files_in(arena, folder).count == 1);
  CHECK(chmod(folder, 0700) == 0 && find_on_disk(1) == 1);
  CHECK(chmod(path, 0660) == 0 && find_on_disk(1) == -1);
  CHECK(chmod(path, 0600) == 0 && find_on_disk(1) == 1);
  if (chown(path, geteuid() + 1, (gid_t)-1) == 0) CHECK(find_on_disk(1) == -1);
}

static void test_unwritable_disks(pn_arena *arena) {
  const char *folder = fresh_cache(arena), *file = pn_format(arena, "%s/file", root);
  struct rlimit before;
  CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
  signal(SIGXFSZ, SIG_IGN);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){IMAGE_BYTES / 2, before.rlim_max}) == 0);
  add(1, 2);
  CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
  CHECK(find(1) == 1 && files_in(arena, folder).count == 0);
  CHECK_OK(pn_write_file(file, identity, 0600));
  setenv("PINION_CACHE_DIR", file, 1);
  add(3, 1);
  CHECK(find(3) == 3 && find_on_disk(3) == -1);
}

static void kill_self(int signal) {
  (void)signal;
  raise(SIGKILL);
}

static void test_kill_in_mid_write(pn_arena *arena) {
  const char *folder = fresh_cache(arena);
  add(1, 1);
  for (int key = 1, ending; key <= 2; key++) { // It replaces an entry, and then adds one.
    if (fork() == 0) {
      signal(SIGXFSZ, kill_self);
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){IMAGE_BYTES / 2, IMAGE_BYTES / 2});
      add(key, 1);
      _exit(0);
    }
    CHECK(wait(&ending) > 0 && WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
  }
  CHECK(files_in(arena, folder).count == 3 && find_on_disk(1) == 1 && find_on_disk(2) == -1);
  pn_cache_limit(0, 0); // The next write makes room, which takes the halves away too.
  add(2, 1);
  CHECK(files_in(arena, folder).count == 1 && find_on_disk(2) == 2);
}

// In a child, which can stop being the superuser.
static void test_read_only_disk(pn_arena *arena) {
  enum { NOBODY = 65534 };
  const char *folder = fresh_cache(arena), *home = getenv("PINION_CACHE_DIR");
  CHECK(home && chmod(root, 0711) == 0 && mkdir(home, 0700) == 0);
  if (fork() == 0) {
    if (geteuid() == 0 && (chown(home, NOBODY, NOBODY) != 0 || seteuid(NOBODY) != 0)) _exit(0);
    add(1, 1);
    CHECK(chmod(folder, 0500) == 0);
    add(2, 2);
    CHECK(find(3) == 2 && find_on_disk(2) == -1 && find_on_disk(1) == 1);
    _exit(chmod(folder, 0700));
  }
  int ending;
  CHECK(wait(&ending) > 0 && ending == 0);
}

static void test_sizes_are_bounded(pn_arena *arena) {
  enum { ADDED = 300, KEPT = 40 };
  const char *folder = fresh_cache(arena), *stranger = pn_format(arena, "%s/notes.txt", folder);
  add(0, 1);
  CHECK_OK(pn_write_file(stranger, identity, 0600));
  pn_cache_limit((int64_t)KEPT * IMAGE_BYTES, (int64_t)KEPT * IMAGE_BYTES);
  for (int i = 1; i < ADDED; i++) add(i, 1);
  int files = files_in(arena, folder).count;
  CHECK(files > KEPT / 2 && files < 2 * KEPT && access(stranger, F_OK) == 0);
  setenv("PINION_CACHE_DIR", "", 1);
  CHECK(find(ADDED - KEPT / 2) >= 0 && find(ADDED - KEPT) == -1);
}

static void test_parallel_writers(pn_arena *arena) {
  enum { WRITERS = 4, ROUNDS = 200, KEYS = 5 };
  fresh_cache(arena);
  for (int writer = 0; writer < WRITERS; writer++) {
    if (fork() != 0) continue;
    for (int i = 0; i < ROUNDS; i++) {
      int key = (i + writer) % KEYS, found = find_on_disk(key);
      CHECK(found == -1 || found == key || found == key - 1);
      add(key, 2);
    }
    _exit(0);
  }
  for (int writer = 0, ending; writer < WRITERS; writer++) CHECK(wait(&ending) > 0 && ending == 0);
  for (int key = 1; key < KEYS; key++) CHECK(find_on_disk(key) >= key - 1);
}

// Clamps each of `count` items, chooses by its sign, and stores it as `half`.
static const pn_kernel *elementwise_kernel(pn_arena *arena, pn_dtype half, int count) {
  pn_kernel_builder *k = pn_kernel_begin(arena, target_named(arena, "host"), 1);
  pn_kernel_array in = pn_k_buffer(k, PN_READ_ONLY | PN_INDIRECT), out = pn_k_buffer(k, 0);
  pn_reg start = pn_k_binary_int(k, PN_K_MUL, pn_k_block(k), count),
         zero = pn_k_float(k, PN_F32, 0);
  pn_reg i = pn_k_binary(k, PN_K_ADD, start,
                         pn_k_for(k, s32(k, 0), s32(k, count), s32(k, 1), PN_INDEPENDENT_TRIPS));
  pn_reg x = load_item(k, in, i, PN_F32),
         whole = pn_k_convert(k, pn_k_convert(k, x, PN_S32), PN_F32);
  pn_reg y = pn_k_select(k, pn_k_binary(k, PN_K_LT, x, zero), pn_k_binary(k, PN_K_MAX, x, whole),
                         pn_k_fma(k, x, x, x));
  pn_reg packed = pn_k_pack_halves(k, half, y, zero);
  pn_k_store(k, (pn_address){out, i, 2, 0}, PN_U16, 1, &packed, 0);
  pn_k_end(k);
  return pn_kernel_finish(k);
}

static pn_status build_for_host(pn_arena *arena, const pn_kernel *const *kernels, int count) {
  pn_executable built = {.target = *target_named(arena, "host")};
  pn_status status = pn_build_kernels(&built, kernels, count, PN_CODE_NATIVE, NULL);
  CHECK(status || built.kernels.count == count);
  pn_arena_release(&built.arena);
  return status;
}

// Makes $CC a script.
static void use_compiler(pn_arena *arena, const char *script) {
  const char *path = pn_format(arena, "%s/compiler", root),
             *text = pn_format(arena, "#!/bin/sh\n%s\n", script);
  CHECK_OK(pn_write_file(path, (pn_bytes){text, strlen(text)}, 0700));
  setenv("CC", path, 1);
}

static void test_each_kernel_compiles_once(pn_arena *arena) {
  const char *log = pn_format(arena, "%s/calls", root);
  const pn_kernel *kernels[5];
  for (int i = 0; i < PN_COUNT_OF(kernels); i++)
    kernels[i] = elementwise_kernel(arena, PN_BF16, 1 + i % 4);
  fresh_cache(arena);
  use_compiler(arena, pn_format(arena, "touch %s; exec cc \"$@\"", log));
  CHECK_OK(build_for_host(arena, kernels, 3));
  CHECK(unlink(log) == 0);
  for (int i = 0; i < 3; i++) {
    forget_memory();
    CHECK_OK(build_for_host(arena, &kernels[i], 1));
  }
  CHECK(access(log, F_OK) != 0);
  CHECK_OK(build_for_host(arena, kernels, 5));
  CHECK(unlink(log) == 0);
}

typedef struct {
  const pn_target *target;
  pn_text text;
} identification;

static void identify(pn_arena *arena, void *context) {
  identification *job = context;
  job->text.arena = arena;
  pn_identify_toolchain(&job->text, job->target);
}

// NULL if the chip's compiler is not installed.
static const char *key_of(pn_arena *arena, const pn_target *target) {
  identification job = {target, {0}};
  pn_status status = pn_arena_try(arena, identify, &job);
  if (status) CHECK_FAILS(status, "cannot load");
  return status ? NULL : job.text.data;
}

static void test_keys_cover_compiler_and_chip(pn_arena *arena) {
  pn_target host = *target_named(arena, "host"), other_cpu = host;
  other_cpu.architecture[strlen(host.architecture) - 1] ^= 1; // A hash of its features ends it.
  use_compiler(arena, "exec cc \"$@\"");
  const char *first = key_of(arena, &host);
  CHECK(strcmp(first, key_of(arena, &host)) == 0 && strcmp(first, key_of(arena, &other_cpu)) != 0);
  use_compiler(arena, "exec cc -O0 \"$@\"");
  const char *second = key_of(arena, &host);
  CHECK(strcmp(first, second) != 0);
  setenv("CC", pn_format(arena, "%s -g", getenv("CC")), 1);
  CHECK(strcmp(second, key_of(arena, &host)) != 0);
  unsetenv("CC");
  static const char *const chips[][2] = {{"a100", "h100"}, {"mi210", "mi300x"}};
  for (int i = 0; i < PN_COUNT_OF(chips); i++) {
    const char *key = key_of(arena, target_named(arena, chips[i][0]));
    CHECK(!key || strcmp(key, key_of(arena, target_named(arena, chips[i][1]))) != 0);
  }
}

static void test_a_changed_header_is_seen(pn_arena *arena) {
  const char *path = pn_format(arena, "%s/word.h", root), *words[] = {"\"earlier\"", "\"changed\""};
  const char *source = pn_format(arena, "const char word[] =\n#include \"%s\"\n;", path);
  fresh_cache(arena);
  for (int i = 0; i < PN_COUNT_OF(words); i++) {
    pn_image image;
    CHECK_OK(pn_write_file(path, (pn_bytes){words[i], strlen(words[i])}, 0600));
    CHECK_OK(pn_compile_source(arena, target_named(arena, "host"), source, &image));
    CHECK(memmem(image.code.data, image.code.size, words[i] + 1, strlen(words[i]) - 2));
  }
}

static void test_compiler_errors(pn_arena *arena) {
  const pn_kernel *kernel = elementwise_kernel(arena, PN_BF16, 1);
  fresh_cache(arena);
  setenv("CC", "no-such-compiler", 1);
  CHECK_FAILS(build_for_host(arena, &kernel, 1),
              "'no-such-compiler', which the host backend needs");
  use_compiler(arena, "echo out of order >&2; exit 1");
  setenv("TMPDIR", pn_format(arena, "%s/a b;c", root), 1);
  CHECK_FAILS(build_for_host(arena, &kernel, 1), "set TMPDIR");
  CHECK_OK(pn_make_folder(getenv("TMPDIR"), 0700));
  CHECK_FAILS(build_for_host(arena, &kernel, 1), "out of order");
  unsetenv("CC");
  CHECK_OK(build_for_host(arena, &kernel, 1));
  const char *temporary = getenv("TMPDIR");
  CHECK(temporary && rmdir(temporary) == 0); // Nothing is left behind.
  unsetenv("TMPDIR");
}

static void test_running_out_of_memory(pn_arena *arena) {
  const pn_kernel *kernel = elementwise_kernel(arena, PN_BF16, 1);
  pn_target host = *target_named(arena, "host");
  use_compiler(arena, "while [ \"$1\" != -o ]; do shift; done; echo code > \"$2\"");
  setenv("PINION_CACHE_DIR", "", 1);
  for (long nth = 1, left = 0; left <= 0; nth++) {
    pn_executable built = {.target = host};
    forget_memory();
    pn_fail_allocation(nth);
    pn_status status = pn_build_kernels(&built, &kernel, 1, PN_CODE_NATIVE, NULL);
    left = pn_fail_allocation(0);
    CHECK_FAILS(status, left > 0 ? NULL : "memory");
    pn_arena_release(&built.arena);
  }
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
  (void)file, (void)kind, (void)place;
  return remove(path);
}

int main(void) {
  CHECK(mkdtemp(root));
  CHECK_OK(in_arena(test_hits_and_misses));
  CHECK_OK(in_arena(test_where_the_cache_lives));
  CHECK_OK(in_arena(test_damaged_entries_are_misses));
  CHECK_OK(in_arena(test_entry_under_another_name));
  CHECK_OK(in_arena(test_only_private_files_are_trusted));
  CHECK_OK(in_arena(test_unwritable_disks));
  CHECK_OK(in_arena(test_kill_in_mid_write));
  CHECK_OK(in_arena(test_read_only_disk));
  CHECK_OK(in_arena(test_sizes_are_bounded));
  CHECK_OK(in_arena(test_parallel_writers));
  CHECK_OK(in_arena(test_each_kernel_compiles_once));
  CHECK_OK(in_arena(test_keys_cover_compiler_and_chip));
  CHECK_OK(in_arena(test_a_changed_header_is_seen));
  CHECK_OK(in_arena(test_compiler_errors));
  CHECK_OK(in_arena(test_running_out_of_memory));
  CHECK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
  return 0;
}
