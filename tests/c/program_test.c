// The public API for programs and arrays, on the backend that PINION_BACKEND names.
#include "pinion/program.h"

#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "fixtures.h"
#include "pinion/memory.h"

static const char step[] =
    "module @step { func.func @main(%x: tensor<2x3xi32> {tf.aliasing_output = 1 : i32},\n"
    "                %y: tensor<2x3xi32>) -> (tensor<2x3xi32>, tensor<2x3xi32>) {\n"
    "  %product = stablehlo.multiply %x, %y : tensor<2x3xi32>\n"
    "  %sum = stablehlo.add %x, %y : tensor<2x3xi32>\n"
    "  return %product, %sum : tensor<2x3xi32>, tensor<2x3xi32>\n"
    "} }\n";
static const int32_t rows[] = {1, 2, 3, 4, 5, 6}, squares[] = {1, 4, 9, 16, 25, 36};
static const int32_t doubles[] = {2, 4, 6, 8, 10, 12};
static const pn_shape matrix = {PN_S32, 2, (const int64_t[]){2, 3}, NULL};

static pn_device *device;
static char path[] = "/tmp/pinion-program-test-XXXXXX";

static pn_array *upload_rows(void) {
  pn_array *array = NULL;
  CHECK_OK(pn_array_create(device, matrix, rows, &array));
  return array;
}

static void check_and_destroy(pn_array *array, const int32_t *expected) {
  int32_t host[6];
  CHECK_OK(pn_array_read(array, host, sizeof host));
  CHECK(memcmp(host, expected, sizeof host) == 0);
  pn_array_destroy(array);
}

static void run_and_destroy(pn_program *program) {
  pn_array *arguments[] = {upload_rows(), upload_rows()}, *results[2];
  CHECK_OK(pn_program_run(program, arguments, 2, results, 2));
  CHECK_FAILS(pn_program_run(program, arguments, 2, (pn_array *[2]){0}, 2), "deleted or donated");
  pn_program_destroy(program);
  pn_array_destroy(arguments[0]);
  check_and_destroy(arguments[1], rows);
  check_and_destroy(results[0], squares);
  check_and_destroy(results[1], doubles);
}

static pn_program *load_saved(pn_arena *arena) {
  pn_bytes file;
  pn_program *program = NULL;
  CHECK_OK(pn_read_file(arena, path, &file));
  CHECK_OK(pn_program_load(device, file.data, file.size, path, &program));
  return program;
}

static void test_the_first_load_records_free_memory(void) {
  int64_t recorded = 0;
  pn_usage usage;
  pn_program *program = NULL;
  CHECK_OK(pn_device_free_bytes_at_load(0, &recorded));
  CHECK(recorded == -1);
  CHECK_OK(pn_program_load(device, step, strlen(step), "step.mlir", &program));
  CHECK_OK(pn_device_free_bytes_at_load(0, &recorded));
  CHECK_OK(pn_device_usage(0, &usage));
  CHECK(usage.free_bytes < 0 ? recorded == -1 : recorded > 0);
  CHECK_FAILS(pn_device_free_bytes_at_load(1, &recorded), "no device 1");
  pn_program_destroy(program);
}

static void test_describing_saving_and_loading(pn_arena *arena) {
  pn_program *program = NULL;
  CHECK_OK(pn_program_load(device, step, strlen(step), "step.mlir", &program));
  CHECK_OK(pn_program_save(program, path));
  run_and_destroy(program);

  program = load_saved(arena);
  const pn_program_info *info = pn_program_describe(program);
  CHECK(strcmp(info->name, "step") == 0 && !info->recompiled);
  CHECK(info->argument_count == 2 && info->result_count == 2);
  CHECK(info->donors[0] == -1 && info->donors[1] == 0);
  CHECK(info->arguments[1].dtype == PN_S32 && pn_shape_bytes(info->arguments[1]) == sizeof rows);
  CHECK(info->results[0].rank == 2 && info->results[0].dims[1] == 3);
  run_and_destroy(program);
}

static void test_compiling_without_a_device(pn_arena *arena) {
  pn_program *program = NULL;
  CHECK_FAILS(pn_program_compile("h1000", step, strlen(step), NULL, &program), "unknown device");
  CHECK_FAILS(pn_program_compile("host", step, 170, "step.mlir", &program), "step.mlir:3:");
  CHECK_OK(pn_program_compile("host", step, strlen(step), NULL, &program));
  CHECK(strcmp(pn_program_describe(program)->chip, "host") == 0);
  CHECK_FAILS(pn_program_run(program, NULL, 0, NULL, 0), "step is on no device");
  CHECK_OK(pn_program_save(program, path));
  pn_program_destroy(program);
  run_and_destroy(load_saved(arena));
}

static void test_misuse_changes_nothing(void) {
  pn_program *program = NULL;
  pn_array *x = upload_rows(), *scalar = NULL, *unmade = NULL, *results[2];
  CHECK_OK(pn_program_load(device, step, strlen(step), NULL, &program));
  CHECK_OK(pn_array_create(device, (pn_shape){.dtype = PN_F32}, &(float){1}, &scalar));
  pn_array *both[] = {x, x};
  CHECK_FAILS(pn_program_run(program, both, 1, results, 2), "takes 2 arguments, not 1");
  CHECK_FAILS(pn_program_run(program, both, 2, results, 1), "gives 2 results, not 1");
  CHECK_FAILS(pn_program_run(program, both, 2, both, 2), "overlap");
  CHECK_FAILS(pn_program_run(program, (pn_array *[]){x, NULL}, 2, results, 2), "1 is NULL");
  CHECK_FAILS(pn_program_run(program, (pn_array *[]){x, scalar}, 2, results, 2),
              "argument 1: it is f32[], but the program takes i32[2,3]");
  CHECK_FAILS(pn_array_read(x, &(int32_t){0}, 4), "has 24 bytes, not 4");
  CHECK_FAILS(pn_array_create(device, matrix, NULL, &unmade), "NULL");
  CHECK_FAILS(pn_array_create(device, (pn_shape){PN_F32, 1, (int64_t[]){-1}, NULL}, rows, &unmade),
              "negative");
  CHECK_FAILS(pn_array_create(device, (pn_shape){.dtype = PN_DTYPE_COUNT}, rows, &unmade),
              "unknown type");
  CHECK_FAILS(pn_program_save(program, "/no/such/folder/step.pnx"), "cannot write");
  pn_program_destroy(program);
  pn_array_destroy(scalar);
  check_and_destroy(x, rows);
}

static void test_results_are_ordered_on_the_main_stream(void) {
  pn_program *program = NULL;
  pn_array *arguments[] = {upload_rows(), upload_rows()}, *results[2];
  void *address = NULL;
  int32_t host[6];
  CHECK_OK(pn_program_load(device, step, strlen(step), NULL, &program));
  CHECK_OK(pn_program_run(program, arguments, 2, results, 2));
  CHECK_OK(pn_array_address(results[0], &address));
  CHECK_OK(pn_stream_download(pn_device_main_stream(device), host, address, sizeof host));
  CHECK(memcmp(host, squares, sizeof host) == 0);
  for (int i = 0; i < 2; i++) pn_array_destroy(arguments[i]);
  for (int i = 0; i < 2; i++) pn_array_destroy(results[i]);
  pn_program_destroy(program);
}

static void test_an_array_lies_in_the_order_of_its_shape(void) {
  pn_shape columns = {PN_S32, 2, matrix.dims, (int64_t[]){1, 0}};
  pn_array *array = NULL, *unmade = NULL;
  void *address = NULL;
  int32_t host[6];
  CHECK_OK(pn_array_create(device, columns, rows, &array));
  CHECK(pn_array_shape(array).order[0] == 1);
  CHECK_OK(pn_array_address(array, &address));
  CHECK_OK(pn_stream_download(pn_device_main_stream(device), host, address, sizeof host));
  CHECK(memcmp(host, (int32_t[]){1, 4, 2, 5, 3, 6}, sizeof host) == 0);
  check_and_destroy(array, rows);
  columns.order = (int64_t[]){1, 1};
  CHECK_FAILS(pn_array_create(device, columns, rows, &unmade), "no order of 2 dimensions");
}

static pn_bytes save_rows(pn_arena *arena) {
  pn_array *array = upload_rows();
  pn_bytes file;
  CHECK_OK(pn_array_save_npy(array, path));
  CHECK_OK(pn_read_file(arena, path, &file));
  pn_array_destroy(array);
  return file;
}

static void test_npy_files_that_are_cut_short(pn_arena *arena) {
  pn_bytes file = save_rows(arena);
  pn_array *array = NULL;
  for (size_t size = 0; size < file.size; size++) {
    CHECK_FAILS(pn_array_from_npy(device, file.data, size, NULL, &array),
                size < 8 ? "not a .npy file" : "it ends");
  }
  CHECK_OK(pn_array_from_npy(device, file.data, file.size, NULL, &array));
  check_and_destroy(array, rows);
}

static pn_status whole_journey(pn_bytes program_file, pn_bytes array_file, char **text) {
  pn_program *program = NULL;
  pn_array *x = NULL, *results[2] = {0};
  pn_status status = pn_program_load(device, program_file.data, program_file.size, NULL, &program);
  if (!status) status = pn_array_from_npy(device, array_file.data, array_file.size, &matrix, &x);
  if (!status) status = pn_program_run(program, (pn_array *[]){x, x}, 2, results, 2);
  if (!status) status = pn_array_print(results[0], 4, text);
  for (int i = 0; i < 2; i++) pn_array_destroy(results[i]);
  pn_array_destroy(x);
  pn_program_destroy(program);
  return status;
}

static void test_every_allocation_may_fail(pn_arena *arena) {
  pn_program *program = NULL;
  pn_bytes array_file = save_rows(arena), program_file;
  CHECK_OK(pn_program_load(device, step, strlen(step), NULL, &program));
  CHECK_OK(pn_program_save(program, path));
  CHECK_OK(pn_read_file(arena, path, &program_file));
  pn_program_destroy(program);
  bool failed = true;
  for (long nth = 1; failed; nth++) {
    char *text = NULL;
    pn_fail_allocation(nth);
    pn_status status = whole_journey(program_file, array_file, &text);
    failed = pn_fail_allocation(0) <= 0;
    CHECK(status ? failed : strcmp(text, "i32[2,3] 1 4 9 16 ...") == 0);
    pn_status_destroy(status);
    free(text);
  }
}

static void run_tests(pn_arena *arena) {
  test_the_first_load_records_free_memory();
  test_describing_saving_and_loading(arena);
  test_compiling_without_a_device(arena);
  test_misuse_changes_nothing();
  test_results_are_ordered_on_the_main_stream();
  test_an_array_lies_in_the_order_of_its_shape();
  test_npy_files_that_are_cut_short(arena);
  test_every_allocation_may_fail(arena);
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  CHECK(close(mkstemp(path)) == 0);
  CHECK_OK(pn_device_open(PN_PLATFORM_DEFAULT, 0, &device));
  CHECK_OK(in_arena(run_tests));
  pn_device_close(device);
  unlink(path);
  return 0;
}
