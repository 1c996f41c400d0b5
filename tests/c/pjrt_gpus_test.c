// PJRT on a machine with several GPUs, or with none, which the queued backend imitates.
#include "pinion/ffi.h"
#include "pjrt_fixture.h"
#include "queued_backend.h"
#include "runtime/executor.h"
#include "runtime/ffi/abi.h"

static int gpu_count;
static _Atomic uint64_t opened; // A bit for each ordinal.

static pn_status count_gpus(int *out) {
  *out = gpu_count;
  return gpu_count ? NULL : pn_fail(PN_NOT_FOUND, "the driver finds no GPU");
}

static pn_status open_gpu(int ordinal, pn_device **out) {
  opened |= pn_bit(ordinal);
  return queued_open(0, out);
}

// Takes the place of the library's own at link time.
pn_status pn_backend_named(const char *name, const pn_backend **out) {
  (void)name;
  *out = &queued_backend;
  return NULL;
}

static pn_status create_client(int gpus, pn_ints visible, pjrt_client **out) {
  gpu_count = gpus;
  opened = 0;
  pjrt_named_value option =
      PJRT_NAMED("visible_devices", .type = PJRT_INT64_LIST, .int64_array_value = visible.at,
                 .value_size = visible.count);
  pjrt_Client_Create create =
      ARGS(Client_Create, .create_options = &option, .num_options = visible.count > 0);
  PN_TRY(CALL(Client_Create, &create));
  *out = create.client;
  return NULL;
}

// A client that asks for the `visible` ones of four GPUs has the `expected`, in that order.
static void check_devices(pn_ints visible, pn_ints expected) {
  pjrt_client *client = NULL;
  uint64_t wanted = 0;
  CHECK_OK(create_client(4, visible, &client));
  CHECK((int)GET(Client_Devices, num_devices, .client = client) == expected.count);
  for (int i = 0; i < expected.count; i++) {
    CHECK(client->devices[i]->executor->ordinal == expected.at[i]);
    wanted |= pn_bit((int)expected.at[i]);
  }
  CHECK(opened == wanted); // No other GPU has been touched.
  CHECK_OK(DO(Client_Destroy, .client = client));
}

static void test_visible_devices_filter(void) {
  check_devices((pn_ints){0}, PN_INTS(0, 1, 2, 3));
  check_devices(PN_INTS(2), PN_INTS(2));
  check_devices(PN_INTS(3, 1), PN_INTS(3, 1));
}

static void test_a_missing_gpu_is_an_error(void) {
  pjrt_client *client = NULL;
  CHECK_FAILS(create_client(0, (pn_ints){0}, &client), "finds no GPU");
  CHECK_FAILS(create_client(4, PN_INTS(1, 4), &client), "there is no device 4");
  CHECK(!client && !opened);
}

static const char copying[] =
    "func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {\n"
    "  %y = stablehlo.add %x, %x : tensor<2x3xi32>\n"
    "  %z = stablehlo.custom_call @copy(%y) {api_version = 4 : i32}\n"
    "    : (tensor<2x3xi32>) -> tensor<2x3xi32>\n"
    "  %w = stablehlo.add %z, %x : tensor<2x3xi32>\n"
    "  return %w : tensor<2x3xi32>\n"
    "}\n";

// It only adds work to its stream, so any other stream would give a wrong result.
static pn_status copy_on_stream(ffi_call_frame *frame) {
  if (frame->extension_start) return NULL;
  ffi_Stream_Get get = {.ctx = frame->ctx};
  PN_TRY(frame->api->Stream_Get(&get));
  const ffi_buffer *from = frame->args.args[0], *to = frame->rets.rets[0];
  return queued_copy(NULL, get.stream, (pn_pointer)to->data, (pn_pointer)from->data, sizeof rows);
}

static void test_a_handler_gets_the_stream_of_its_program(void) {
  pjrt_client *client = NULL;
  pjrt_executable *executable = NULL;
  CHECK_OK(pn_ffi_register_handler("copy", "pinion", &(pn_ffi_handler){.execute = copy_on_stream}));
  CHECK_OK(create_client(2, (pn_ints){0}, &client));
  CHECK_OK(compile(client, copying, &executable));
  pn_buffer *argument = upload_rows(client, client->memories[0], NULL), *result = NULL;
  CHECK_OK(execute(executable, argument, &result));
  check_multiple(result, 3);
  pn_buffer_release(argument);
  pn_buffer_release(result);
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = executable));
  CHECK_OK(DO(Client_Destroy, .client = client));
}

int main(void) {
  unsetenv("PINION_DEVICES");
  make_queued_backend();
  queued_backend.count = count_gpus;
  queued_backend.open = open_gpu;
  test_visible_devices_filter();
  test_a_missing_gpu_is_an_error();
  test_a_handler_gets_the_stream_of_its_program();
  return 0;
}
