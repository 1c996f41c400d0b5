// What the tests of the public device layer share. They use nothing but the public headers.
#pragma once

#include "check.h"
#include "pinion/commands.h"
#include "pinion/launch.h"

static const char kernel_source[] =
    "PN_FUNCTION int step(int x, int digit) { return (int)(x * 10u + digit); }\n"
    // The decimal digits of a cell tell which launches ran, and in which order.
    "PN_KERNEL(append, (PN_GLOBAL int *, cell), (int, digit)) { *cell = step(*cell, digit); }\n"
    "PN_KERNEL(add, (PN_GLOBAL int *, to), (PN_GLOBAL const int *, from)) {\n"
    "  to[pn_index(0)] += from[pn_index(0)];\n"
    "}\n"
    "PN_KERNEL(count_down, (PN_GLOBAL int *, left), (PN_GLOBAL bool *, more)) {\n"
    "  *more = --*left > 0;\n"
    "}\n"
    "PN_KERNEL(dawdle, (PN_GLOBAL volatile int *, cell), (int, trips), (int, value)) {\n"
    "  for (int i = 0; i < trips; i++) *cell += 0;\n"
    "  *cell = value;\n"
    "}\n"
    "PN_KERNEL(mix, (PN_GLOBAL double *, out), (char, a), (float, b), (long, c), (double, d)) {\n"
    "  *out = d + a + sqrt(b) + c;\n"
    "}\n"
    "PN_KERNEL(place, (PN_GLOBAL int *, out)) {\n"
    "  long width = pn_blocks(0) * pn_threads(0), height = pn_blocks(1) * pn_threads(1);\n"
    "  int code = 0;\n"
    "  for (int axis = 0; axis < 3; axis++)\n"
    "    code = step(step(code, pn_block(axis)), pn_thread(axis));\n"
    "  out[(pn_index(2) * height + pn_index(1)) * width + pn_index(0)] = code;\n"
    "}\n"
    "#ifdef PN_SHARED\n"
    "PN_KERNEL(reverse, (PN_GLOBAL int *, x), (int, n)) {\n"
    "  PN_SHARED(int, held);\n"
    "  for (int i = pn_thread(0); i < n; i += pn_threads(0)) held[i] = x[i];\n"
    "  pn_barrier();\n"
    "  for (int i = pn_thread(0); i < n; i += pn_threads(0)) x[i] = held[n - 1 - i];\n"
    "}\n"
    "#endif\n";

enum { CELLS = 64, DAWDLE_TRIPS = 20000 }; // Milliseconds on a GPU.

static pn_platform platform;
static pn_device *device;
static pn_kernel_library *library;
static pn_stream *stream;
static int32_t *cells; // On the device. Zeroes at the start of each test.

static const pn_grid one_thread = {.blocks = {1}, .threads = {1}};

static inline const pn_function *kernel(const char *name) {
  const pn_function *function = NULL;
  CHECK_OK(pn_function_find(library, name, &function));
  return function;
}

#define ARGUMENTS(...) \
  (pn_argument[]){__VA_ARGS__}, (int)(sizeof((pn_argument[]){__VA_ARGS__}) / sizeof(pn_argument))
#define LAUNCH(on, name, ...) \
  CHECK_OK(pn_stream_launch(on, kernel(name), &one_thread, ARGUMENTS(__VA_ARGS__)))

static inline void append(pn_stream *on, int cell, int digit) {
  LAUNCH(on, "append", {cells + cell}, {.i32 = digit});
}

static inline void set_late(pn_stream *on, int cell, int value) {
  LAUNCH(on, "dawdle", {cells + cell}, {.i32 = DAWDLE_TRIPS}, {.i32 = value});
}

static inline void set(pn_stream *on, int cell, int value) {
  CHECK_OK(pn_stream_fill(on, cells + cell, 4, (uint32_t)value, 4));
}

static inline int get(int cell) {
  int32_t value = 0;
  CHECK_OK(pn_stream_download(stream, &value, cells + cell, sizeof value));
  return value;
}

static inline void *allocate(pn_location where, size_t size) {
  void *address = NULL;
  CHECK_OK(pn_device_allocate(device, where, size, &address));
  return address;
}

// An OpenCL device may have none.
static inline bool has_pinned_memory(void) {
  void *address = NULL;
  pn_status status = pn_device_allocate(device, PN_ON_PINNED_HOST, 1, &address);
  if (platform == PN_PLATFORM_OPENCL && status) {
    CHECK_FAILS(status, "no pinned host memory");
    return false;
  }
  CHECK_OK(status);
  CHECK_OK(pn_device_free(device, address));
  return true;
}

typedef struct {
  const char *name;
  void (*run)(void);
} device_test;

#define TEST(name) \
  { #name, name }

// Runs the tests on every platform that is present. The arguments may name a platform and a test.
static inline int run_on_every_platform(int argc, char **argv, const device_test *tests) {
  int tests_run = 0;
  for (platform = PN_PLATFORM_HOST; pn_platform_name(platform); platform++) {
    if (argc > 1 ? strcmp(argv[1], pn_platform_name(platform)) != 0
                 : !pn_platform_present(platform))
      continue;
    if (platform == PN_PLATFORM_OPENCL && is_sanitized()) continue; // Its drivers cannot load then.
    fprintf(stderr, "on %s\n", pn_platform_name(platform));
    CHECK_OK(pn_device_open(platform, 0, &device));
    CHECK_OK(pn_kernel_library_compile(device, kernel_source, &library));
    CHECK_OK(pn_stream_create(device, PN_PRIORITY_NORMAL, &stream));
    cells = allocate(PN_ON_DEVICE, CELLS * sizeof *cells);
    for (const device_test *test = tests; test->name; test++) {
      if (argc > 2 && strcmp(argv[2], test->name) != 0) continue;
      fprintf(stderr, "  %s\n", test->name);
      CHECK_OK(pn_stream_fill(stream, cells, CELLS * sizeof *cells, 0, 1));
      CHECK_OK(pn_stream_wait(stream));
      test->run();
      tests_run++;
      CHECK_OK(pn_device_wait(device));
    }
    pn_kernel_library_destroy(library);
    pn_device_close(device);
  }
  CHECK(tests_run); // Or a name is misspelt.
  return 0;
}
