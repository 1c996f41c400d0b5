// The plugin through its function table, for what JAX never asks of it.
#include "base/memory.h"
#include "pjrt_fixture.h"

static pjrt_client *client;

#define BYTES(literal) ((pn_bytes){literal, sizeof(literal) - 1})

static pn_status download(pn_buffer *buffer, pn_ints minor_to_major, int32_t *out, size_t size) {
  pjrt_layout layout = {
      .tiled = {.minor_to_major = minor_to_major.at, .minor_to_major_size = minor_to_major.count}};
  pjrt_Buffer_ToHostBuffer args = ARGS(Buffer_ToHostBuffer, .src = buffer, .host_layout = &layout,
                                       .dst = out, .dst_size = size);
  PN_TRY(CALL(Buffer_ToHostBuffer, &args));
  return await(args.event);
}

static void downloads_follow_the_host_layout(void) {
  pn_buffer *buffer = upload_rows(client, client->memories[0], NULL);
  int32_t host[6];
  CHECK_OK(download(buffer, PN_INTS(0, 1), host, sizeof host));
  CHECK(!memcmp(host, (int32_t[]){1, 4, 2, 5, 3, 6}, sizeof host));
  CHECK_FAILS(download(buffer, PN_INTS(1, 1), host, sizeof host), "no order of 2 dimensions");
  CHECK_FAILS(download(buffer, PN_INTS(1, 0), host, sizeof host - 1), "does not fit");
  pn_buffer_release(buffer);
}

static void corrupt_programs_and_options_are_refused(void) {
  pjrt_executable *executable;
  pn_bytes none = {0};
  CHECK_FAILS(compile_with(client, BYTES("ML\xefR\x0d\xff\xff\xff"), none, &executable),
              "bytecode");
  CHECK_FAILS(compile_with(client, (pn_bytes){doubling, 120}, none, &executable), "program:2:");
  CHECK_FAILS(compile_with(client, BYTES(doubling), BYTES("\x1a\x7f"), &executable), "is damaged");
  CHECK_FAILS(
      compile_with(client, BYTES(doubling), BYTES("\x1a\x06\x4a\x04\x1a\x02\x08\x09"), &executable),
      "no device 9");
}

static void a_kept_argument_is_not_donated(void) {
  pjrt_executable *executable = NULL;
  CHECK_OK(compile(client, doubling, &executable));
  pn_buffer *argument = upload_rows(client, client->memories[0], NULL), *result = NULL;
  pjrt_execute_options options = {sizeof options, .non_donatable_input_indices = (int64_t[]){0},
                                  .num_non_donatable_input_indices = 1};
  pjrt_LoadedExecutable_Execute run =
      ARGS(LoadedExecutable_Execute, .executable = executable, .options = &options,
           .argument_lists = (pn_buffer *const *[]){&argument}, .num_devices = 1, .num_args = 1,
           .output_lists = (pn_buffer * *[]){&result});
  CHECK_OK(CALL(LoadedExecutable_Execute, &run));

  check_multiple(result, 2);
  check_multiple(argument, 1);

  CHECK_OK(DO(LoadedExecutable_Delete, .executable = executable));
  CHECK_FAILS(CALL(LoadedExecutable_Execute, &run), "has been deleted");
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = executable));
  pn_buffer_release(argument);
  pn_buffer_release(result);
}

static void missing_calls_and_short_structs_are_errors(void) {
  CHECK_FAILS(CALL(Buffer_GetMemoryLayout, NULL), "does not implement PJRT_Buffer_GetMemoryLayout");
  pjrt_Client_Devices devices = {offsetof(pjrt_Client_Devices, num_devices), .client = client};
  CHECK_FAILS(CALL(Client_Devices, &devices), "too old");
}

static void an_error_needs_no_memory(void) {
  pn_fail_allocation(2);
  CHECK_FAILS(CALL(Buffer_GetMemoryLayout, NULL), "out of host memory");
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  client = GET(Client_Create, client, .num_options = 0);
  an_error_needs_no_memory();
  missing_calls_and_short_structs_are_errors();
  downloads_follow_the_host_layout();
  corrupt_programs_and_options_are_refused();
  a_kept_argument_is_not_donated();
  CHECK_OK(DO(Client_Destroy, .client = client));
  return 0;
}
