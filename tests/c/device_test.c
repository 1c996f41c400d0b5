// The public device layer, on every platform: devices, memory, streams, kernels and timers.
#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "device_fixture.h"

static bool on_cpu(void) { return platform == PN_PLATFORM_HOST || platform == PN_PLATFORM_SIM; }

static pn_description described(void) {
  pn_description description;
  pn_device_describe(device, &description);
  return description;
}

static void test_platforms(void) {
  char name[16] = "", driver[64] = "?";
  pn_platform found = PN_PLATFORM_DEFAULT;
  snprintf(name, sizeof name, "%s", pn_platform_name(platform));
  name[0] = (char)toupper(name[0]);
  CHECK_OK(pn_platform_named(name, &found));
  CHECK(found == platform && pn_device_platform(device) == platform && !pn_device_ordinal(device));
  CHECK_OK(pn_platform_named(NULL, &found));
  CHECK(found != PN_PLATFORM_DEFAULT && pn_platform_present(found));
  CHECK_FAILS(pn_platform_named("abacus", &found), "abacus");
  CHECK_OK(pn_platform_driver(platform, driver, sizeof driver));
  CHECK(on_cpu() == !*driver);

  int count = 0;
  pn_device *none = NULL;
  CHECK_OK(pn_platform_device_count(platform, &count));
  CHECK_FAILS(pn_device_open(platform, count, &none), "there is no device");
  while (pn_platform_name(found)) found++;
  CHECK_FAILS(pn_device_open(found, 0, &none), "no platform has the number");
  CHECK(count >= 1 && !none && !pn_platform_present(found));
}

static void test_description_round_trips(void) {
  pn_description live = described(), stored;
  char *text = NULL, path[] = "/tmp/pinion-profile-XXXXXX";
  CHECK(*live.name && *live.architecture && live.processors > 0 && live.memory_bytes > 0);
  if (live.wave_size == 1) {
    CHECK_FAILS(pn_device_profile(device, &text), "only a GPU");
    if (platform != PN_PLATFORM_HOST) return;
    CHECK_OK(pn_profile_describe("host", &stored));
  } else {
    CHECK_OK(pn_device_profile(device, &text));
    int file = mkstemp(path);
    CHECK(file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text) && !close(file));
    CHECK_OK(pn_profile_describe(path, &stored));
    unlink(path);
    free(text);
  }
  CHECK(!strcmp(live.name, stored.name) && !strcmp(live.architecture, stored.architecture));
#define SAME(field) (live.field == stored.field)
  CHECK(SAME(processors) && SAME(wave_size) && SAME(block_threads) && SAME(processor_threads));
  CHECK(SAME(cluster_blocks) && SAME(block_shared_bytes) && SAME(cache_bytes) &&
        SAME(memory_bytes));
  CHECK(fabs(live.memory_bandwidth / stored.memory_bandwidth - 1) < 1e-3);
}

static pn_location location_of(const void *address) {
  pn_location where = PN_ON_HOST;
  CHECK_OK(pn_device_locate(device, address, &where));
  return where;
}

static void test_memory(void) {
  if (!has_pinned_memory()) return;
  char *blocks[20];
  for (int i = 0; i < 20; i++)
    blocks[i] = allocate(i % 2 ? PN_ON_PINNED_HOST : PN_ON_DEVICE, 1000 + (size_t)i);
  for (int i = 0; i < 20; i += 3) CHECK_OK(pn_device_free(device, blocks[i]));
  for (int i = 0; i < 20; i++) {
    if (i % 3 == 0) continue;
    CHECK((uintptr_t)blocks[i] % 256 == 0);
    CHECK(location_of(blocks[i] + 999 + i) == (i % 2 ? PN_ON_PINNED_HOST : PN_ON_DEVICE));
  }
  CHECK(location_of(blocks) == PN_ON_HOST && location_of(NULL) == PN_ON_HOST);
  CHECK_FAILS(pn_device_free(device, blocks[0]), "no block");
  CHECK_FAILS(pn_device_free(device, blocks[1] + 1), "no block");
  CHECK(!allocate(PN_ON_DEVICE, 0));
  void *none = NULL;
  CHECK_FAILS(pn_device_allocate(device, PN_ON_DEVICE, (size_t)1 << 60, &none),
              "out of device memory");
  CHECK_FAILS(pn_device_allocate(device, PN_ON_DEVICE, SIZE_MAX, &none), "out of device memory");
  CHECK_FAILS(pn_device_allocate(device, PN_ON_HOST, 1, &none), "PN_ON_DEVICE or");

  int32_t *pinned = memset(blocks[1], 0, 4);
  LAUNCH(stream, "append", {pinned}, {.i32 = 7});
  CHECK_OK(pn_stream_wait(stream));
  CHECK(*pinned == 7);
}

static void test_copies(void) {
  for (size_t size = 3; size < 8 << 20; size = size * 100 + 1) {
    unsigned char *sent = malloc(size), *back = calloc(size, 1);
    char *first = allocate(PN_ON_DEVICE, size), *second = allocate(PN_ON_DEVICE, size + 1);
    for (size_t i = 0; i < size; i++) sent[i] = (unsigned char)(i % 251);
    CHECK_OK(pn_stream_upload(stream, first, sent, size));
    memset(sent, 0, size);
    CHECK_OK(pn_stream_copy(stream, second + 1, first, size));
    CHECK_OK(pn_stream_download(stream, back, second + 1, size));
    for (size_t i = 0; i < size; i++) CHECK(back[i] == i % 251);
    CHECK_FAILS(pn_stream_copy(stream, first, second, size + 1), "overrun a block");
    CHECK_FAILS(pn_stream_download(stream, back, first + 1, size), "at offset 1 overrun");
    CHECK_FAILS(pn_stream_copy(stream, second + 1, second, size), "overlap");
    CHECK_FAILS(pn_stream_upload(stream, NULL, sent, size), "NULL");
    CHECK_OK(pn_device_free(device, first));
    CHECK_OK(pn_device_free(device, second));
    free(sent);
    free(back);
  }
  CHECK_OK(pn_stream_copy(stream, NULL, NULL, 0));
}

static void test_fills(void) {
  char *bytes = (char *)cells;
  CHECK_OK(pn_stream_fill(stream, bytes, 12, 0x11223344, 4));
  CHECK_OK(pn_stream_fill(stream, bytes + 2, 4, 0xffff5566, 2));
  CHECK_OK(pn_stream_fill(stream, bytes + 9, 2, 0xffffff77, 1));
  CHECK(get(0) == 0x55663344 && get(1) == 0x11225566 && get(2) == 0x11777744 && get(3) == 0);
  CHECK_FAILS(pn_stream_fill(stream, bytes + 1, 4, 0, 4), "not aligned");
  CHECK_FAILS(pn_stream_fill(stream, bytes, 6, 0, 4), "not aligned");
  CHECK_FAILS(pn_stream_fill(stream, bytes, 8, 0, 8), "1, 2 or 4");
  CHECK_FAILS(pn_stream_fill(stream, cells + CELLS - 1, 8, 0, 4), "overrun");
}

static void test_events_order_streams(void) {
  pn_stream *other = NULL;
  pn_stream_event *event = NULL;
  bool done = false;
  CHECK_OK(pn_stream_create(device, PN_PRIORITY_URGENT, &other));
  CHECK_OK(pn_stream_event_create(device, &event));
  CHECK_OK(pn_stream_await(stream, event));
  CHECK_OK(pn_stream_event_poll(event, &done));
  CHECK(done);
  pn_stream *relay[] = {other, pn_device_main_stream(device), stream};
  for (int round = 1; round < 3; round++) { // The first round may wait for kernels to load.
    set_late(relay[0], 0, round);
    for (int i = 1; i < 3; i++) {
      CHECK_OK(pn_stream_signal(relay[i - 1], event));
      CHECK_OK(pn_stream_await(relay[i], event));
      append(relay[i], 0, i);
    }
    CHECK(get(0) == round * 100 + 12);
  }
  set_late(other, 1, 5);
  CHECK_OK(pn_stream_signal(other, event));
  CHECK_OK(pn_stream_event_wait(event));
  CHECK_OK(pn_stream_event_poll(event, &done));
  CHECK(done && get(1) == 5);
  set_late(other, 1, 6);
  pn_stream_destroy(other);
  CHECK(get(1) == 6);
  pn_stream_event_destroy(event);
}

static void test_two_devices(void) {
  if (!has_pinned_memory()) return;
  pn_device *host = NULL;
  pn_stream_event *event = NULL;
  int32_t *pinned = allocate(PN_ON_PINNED_HOST, 4), seen = 0;
  CHECK_OK(pn_device_open(PN_PLATFORM_HOST, 0, &host));
  pn_stream *foreign = pn_device_main_stream(host);
  CHECK_OK(pn_stream_event_create(device, &event));
  LAUNCH(stream, "dawdle", {pinned}, {.i32 = 1000}, {.i32 = 9});
  CHECK_OK(pn_stream_signal(stream, event));
  CHECK_OK(pn_stream_await(foreign, event));
  CHECK_OK(pn_stream_download(foreign, &seen, pinned, 4));
  CHECK(seen == 9);
  CHECK_FAILS(pn_stream_signal(foreign, event), "another device");
  CHECK_FAILS(pn_stream_launch(foreign, kernel("place"), &one_thread, ARGUMENTS({cells})),
              "not one of");
  pn_stream_event_destroy(event);
  pn_device_close(host);
}

static void double_it(void *cell) { *(int32_t *)cell *= 2; }

static void test_host_functions_keep_their_place(void) {
  if (!has_pinned_memory()) return;
  int32_t *pinned = allocate(PN_ON_PINNED_HOST, 4);
  set_late(stream, 0, 21);
  CHECK_OK(pn_stream_copy(stream, pinned, cells, 4));
  CHECK_OK(pn_stream_call(stream, double_it, pinned));
  CHECK_OK(pn_stream_copy(stream, cells + 1, pinned, 4));
  CHECK(get(1) == 42);
}

static void test_streams_are_found_by_handle(void) {
  pn_stream *all[3] = {pn_device_main_stream(device), stream}, *found = NULL;
  CHECK_OK(pn_stream_create(device, PN_PRIORITY_NORMAL, &all[2]));
  for (int i = 0; i < 3; i++) {
    CHECK_OK(pn_stream_find(device, pn_stream_native(all[i]), &found));
    CHECK(found == all[i]);
  }
  void *handle = pn_stream_native(all[2]);
  if (on_cpu()) {
    CHECK_FAILS(pn_stream_borrow(device, handle, &found), "no driver");
  } else {
    CHECK_OK(pn_stream_borrow(device, handle, &found));
    set_late(all[2], 0, 1);
    append(found, 0, 2);
    pn_stream_destroy(found);
    append(all[2], 0, 3);
    CHECK_OK(pn_stream_wait(all[2]));
    CHECK(get(0) == 123);
  }
  pn_stream_destroy(all[2]);
  CHECK_FAILS(pn_stream_find(device, handle, &found), "no stream");
  CHECK_FAILS(pn_stream_find(device, NULL, &found), "no stream");
}

static void *work_alone(void *cell) {
  pn_stream *own = NULL;
  CHECK_OK(pn_stream_create(device, PN_PRIORITY_NORMAL, &own));
  int32_t *one = allocate(PN_ON_DEVICE, 4);
  CHECK_OK(pn_stream_fill(own, one, 4, 1, 4));
  CHECK_OK(pn_stream_wait(own));
  for (int i = 0; i < 50; i++) {
    LAUNCH(own, "add", {cell}, {one});
    LAUNCH(pn_device_main_stream(device), "add", {cells}, {one});
  }
  CHECK_OK(pn_device_free(device, one));
  pn_stream_destroy(own);
  return NULL;
}

static void test_threads(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, work_alone, cells + 1 + i));
  for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], NULL));
  CHECK(get(0) == 150 && get(1) == 50 && get(2) == 50 && get(3) == 50);
}

static void test_arguments_and_grids(void) {
  double sum = 0;
  LAUNCH(stream, "mix", {cells}, {.i32 = 1}, {.f32 = 0.25f}, {.i64 = -((int64_t)1 << 40)},
         {.f64 = 0.125});
  CHECK_OK(pn_stream_download(stream, &sum, cells, sizeof sum));
  CHECK(sum == 1.625 - 0x1p40);

  enum { X = 9 * 8, Y = 7 * 4, Z = 5 * 2 }; // Enough for a CPU to use several cores.
  static int32_t codes[Z][Y][X];
  void *out = allocate(PN_ON_DEVICE, sizeof codes);
  pn_grid grid = {.blocks = {9, 7, 5}, .threads = {8, 4, 2}};
  CHECK_OK(pn_stream_launch(stream, kernel("place"), &grid, ARGUMENTS({out})));
  CHECK_OK(pn_stream_download(stream, codes, out, sizeof codes));
  for (int i = 0; i < X * Y * Z; i++) {
    int x = i % X, y = i / X % Y, z = i / X / Y;
    CHECK(codes[z][y][x] ==
          (x / 8 * 10 + x % 8) * 10000 + (y / 4 * 10 + y % 4) * 100 + z / 2 * 10 + z % 2);
  }
  CHECK_OK(
      pn_stream_launch(stream, kernel("place"), &(pn_grid){.threads = {1}}, ARGUMENTS({NULL})));
}

static pn_status place(pn_grid grid) {
  return pn_stream_launch(stream, kernel("place"), &grid, ARGUMENTS({cells}));
}

static void test_bad_launches(void) {
  const pn_function *none = NULL;
  pn_function_description facts;
  pn_function_describe(kernel("mix"), &facts);
  CHECK(facts.arguments == 5 || (facts.arguments == -1 && platform == PN_PLATFORM_HIP));
  if (facts.arguments > 0)
    CHECK_FAILS(pn_stream_launch(stream, kernel("mix"), &one_thread, ARGUMENTS({cells})),
                "takes 5 arguments, not 1");
  CHECK_FAILS(pn_function_find(library, "sqrt", &none), "no kernel 'sqrt'");
  CHECK_FAILS(place((pn_grid){.blocks = {1}}), "threads, not 0");
  CHECK_FAILS(place((pn_grid){.blocks = {1}, .threads = {1 << 16, 1 << 16}}), "not 4294967296");
  CHECK_FAILS(place((pn_grid){.blocks = {1, 1 << 16}, .threads = {1}}), "on axis 1");
  CHECK_FAILS(place((pn_grid){.blocks = {1}, .threads = {1}, .shared_bytes = 1 << 30}),
              "shared memory");
  CHECK_FAILS(place((pn_grid){.blocks = {3}, .threads = {1}, .cluster = {2}}), "do not divide");
  CHECK_FAILS(place((pn_grid){.blocks = {64}, .threads = {1}, .cluster = {64}}), "not 64");
}

static void test_source_text(void) {
  pn_kernel_library *other = NULL;
  const pn_function *function = NULL;
  CHECK_FAILS(
      pn_kernel_library_compile(device, "PN_KERNEL(f, (int, x)) {\n  x = missing;\n}", &other),
      "missing");
  CHECK_OK(pn_kernel_library_compile(device,
                                     "\xEF\xBB\xBF#define VALUE \\\r\n 100 % 7\r\nPN_KERNEL(f, "
                                     "(PN_GLOBAL int *, x)) { *x = VALUE; } // %s",
                                     &other));
  CHECK_OK(pn_function_find(other, "f", &function));
  CHECK_OK(pn_stream_launch(stream, function, &one_thread, ARGUMENTS({cells})));
  pn_kernel_library_destroy(other);
  CHECK(get(0) == 2);
  CHECK_FAILS(pn_kernel_library_load(device, "\177ELF\2\1\1", 7, &other), "cut short");
  CHECK_FAILS(pn_kernel_library_load(device, "no code", 7, &other), "");
}

// The driver refuses this, as it would real code that bears such a note from the assembler.
static void test_code_from_a_later_cuda_names_the_release(void) {
  static const char later[] = "Cuda compilation tools, release 99.1";
  pn_kernel_library *other = NULL;
  if (platform != PN_PLATFORM_CUDA) return;
  CHECK_FAILS(pn_kernel_library_load(device, later, strlen(later), &other), "need CUDA 99.0");
}

static void test_occupancy(void) {
  int few = 0, many = 0;
  pn_function_description facts;
  pn_function_describe(kernel("add"), &facts);
  CHECK_OK(pn_function_occupancy(kernel("add"), facts.block_threads, facts.shared_bytes, &few));
  CHECK_OK(pn_function_occupancy(kernel("add"), 64, 0, &many));
  CHECK(few >= 1 && many >= few);
  if (platform == PN_PLATFORM_CUDA) CHECK(few == 1 && many > 8 && facts.registers > 0);
  CHECK_FAILS(pn_function_occupancy(kernel("add"), 0, 0, &few), "threads, not 0");
}

static void test_all_shared_memory(void) {
  if (on_cpu()) return;
  pn_function_description facts;
  pn_function_describe(kernel("reverse"), &facts);
  if (platform == PN_PLATFORM_CUDA) CHECK(facts.shared_bytes > 48 << 10);
  int count = facts.shared_bytes / 4;
  size_t size = (size_t)count * 4;
  int32_t *values = malloc(size), *x = allocate(PN_ON_DEVICE, size);
  for (int i = 0; i < count; i++) values[i] = i;
  pn_grid grid = {.blocks = {1}, .threads = {256}, .shared_bytes = (unsigned)size};
  CHECK_OK(pn_stream_upload(stream, x, values, size));
  CHECK_OK(pn_stream_launch(stream, kernel("reverse"), &grid, ARGUMENTS({x}, {.i32 = count})));
  CHECK_OK(pn_stream_download(stream, values, x, size));
  for (int i = 0; i < count; i++) CHECK(values[i] == count - 1 - i);
  free(values);
}

// Each block writes its rank in its cluster, plus the last member of a struct of 16 bytes.
static const char rank_ptx[] =
    ".version 8.0\n.target sm_90\n.address_size 64\n"
    ".visible .entry rank(.param .align 8 .b8 wide[16], .param .u64 out) {\n"
    "  .reg .b32 %block, %rank, %extra;\n  .reg .b64 %out;\n"
    "  ld.param.u64 %out, [out];\n  ld.param.u32 %extra, [wide+12];\n"
    "  mov.u32 %block, %ctaid.x;\n  mov.u32 %rank, %cluster_ctarank;\n"
    "  mad.wide.u32 %out, %block, 4, %out;\n  add.u32 %rank, %rank, %extra;\n"
    "  st.u32 [%out], %rank;\n  ret;\n}\n";

static void test_ptx_in_clusters(void) {
  if (platform != PN_PLATFORM_CUDA || !described().cluster_blocks) return;
  pn_kernel_library *other = NULL;
  const pn_function *rank = NULL;
  CHECK_FAILS(pn_kernel_library_load(device, rank_ptx, 150, &other), "line");
  CHECK_OK(pn_kernel_library_load(device, rank_ptx, strlen(rank_ptx), &other));
  CHECK_OK(pn_function_find(other, "rank", &rank));
  pn_grid grid = {.blocks = {12}, .threads = {1}, .cluster = {4}};
  CHECK_OK(
      pn_stream_launch(stream, rank, &grid, ARGUMENTS({0}, {.u64 = (uint64_t)100 << 32}, {cells})));
  for (int i = 0; i < 12; i++) CHECK(get(i) == 100 + i % 4);
  pn_kernel_library_destroy(other);
}

static void nap(void *microseconds) { usleep((useconds_t)(uintptr_t)microseconds); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void test_timers(void) {
  pn_timer *timer = NULL;
  double seconds = 0;
  append(stream, 0, 1);
  CHECK_OK(pn_timer_create(stream, &timer));
  CHECK_OK(pn_timer_start(timer));
  CHECK_FAILS(pn_timer_start(timer), "already running");
  CHECK_OK(pn_stream_call(stream, nap, (void *)5000));
  CHECK_OK(pn_timer_stop(timer, &seconds));
  CHECK(seconds > 4e-3);
  CHECK_FAILS(pn_timer_stop(timer, &seconds), "not running");

  // The host's delay does not count. Another process may take the GPU, so the least is what counts.
  double least = INFINITY;
  for (int trial = 0; platform == PN_PLATFORM_CUDA && trial < 5; trial++) {
    CHECK_OK(pn_timer_start(timer));
    usleep(30000);
    append(stream, 1, 1);
    CHECK_OK(pn_timer_stop(timer, &seconds));
    least = fmin(least, seconds);
  }
  CHECK(platform != PN_PLATFORM_CUDA || least < 15e-3);

  // This would never return unless the hold gave up. Its 2e8 cycles take this long even at 4 GHz.
  double began = now();
  CHECK_OK(pn_timer_start(timer));
  CHECK(get(0) == 1);
  CHECK(platform != PN_PLATFORM_CUDA || now() - began > 0.05);
  pn_timer_destroy(timer);
}

int main(int argc, char **argv) {
  static const device_test tests[] = {TEST(test_platforms),
                                      TEST(test_description_round_trips),
                                      TEST(test_memory),
                                      TEST(test_copies),
                                      TEST(test_fills),
                                      TEST(test_events_order_streams),
                                      TEST(test_two_devices),
                                      TEST(test_host_functions_keep_their_place),
                                      TEST(test_streams_are_found_by_handle),
                                      TEST(test_threads),
                                      TEST(test_arguments_and_grids),
                                      TEST(test_bad_launches),
                                      TEST(test_source_text),
                                      TEST(test_code_from_a_later_cuda_names_the_release),
                                      TEST(test_occupancy),
                                      TEST(test_all_shared_memory),
                                      TEST(test_ptx_in_clusters),
                                      TEST(test_timers),
                                      {0}};
  return run_on_every_platform(argc, argv, tests);
}
