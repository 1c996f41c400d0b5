// FFI handlers through PJRT, for what JAX cannot reach: user data, the stages before each call,
// programs as text, and running out of memory.
#include "pjrt/executables/ffi.h"

#include "base/memory.h"
#include "pjrt_fixture.h"
#include "runtime/ffi/abi.h"

static const char program[] =
    "func.func @main() -> tensor<2xi32> {\n"
    "  %x = stablehlo.constant dense<[10, 20]> : tensor<2xi32>\n"
    "  %y = stablehlo.custom_call @shift(%x) {api_version = 4 : i32,\n"
    "    backend_config = {tag = \"a\\00b\", on = true, by = array<i16: 1, -2>},\n"
    "    output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [],\n"
    "      operand_index = 0, operand_tuple_indices = []>]} : (tensor<2xi32>) -> tensor<2xi32>\n"
    "  return %y : tensor<2xi32>\n"
    "}\n";

static pjrt_client *client;
static int64_t offset_type, state_type, last_run;
static int live_states;

// An extension's call, by its place in the table.
static pn_status call_extension(int type, int index, void *args) {
  return pn_pjrt_status(((pjrt_function *const *)(find_extension(type) + 1))[index](args));
}

static void drop_state(void *state) { --*(int *)state; }

static pn_status prepare(ffi_call_frame *frame) {
  PN_TRY(frame->api->State_Set(&(ffi_State_Set){
      .ctx = frame->ctx, .stage = FFI_PREPARE, .type_id = &state_type, .state = &live_states}));
  live_states++;
  return NULL;
}

// Adds the attribute `by`, and the user's offset.
static pn_status shift(ffi_call_frame *frame) {
  if (frame->extension_start) return NULL;
  ffi_State_Get state = {.ctx = frame->ctx, .stage = FFI_PREPARE, .type_id = &state_type};
  ffi_InvokeContext_Get offset = {.ctx = frame->ctx, .type_id = &offset_type};
  ffi_RunId_Get run = {.ctx = frame->ctx};
  PN_TRY(frame->api->State_Get(&state));
  PN_TRY(frame->api->InvokeContext_Get(&offset));
  PN_TRY(frame->api->RunId_Get(&run));
  PN_TRY(frame->api->DeviceMemory_Allocate(
      &(ffi_DeviceMemory_Allocate){.ctx = frame->ctx, .size = 100}));
  CHECK(state.state == &live_states && live_states == 1 && run.run_id != last_run);
  last_run = run.run_id;
  ffi_LogicalDeviceInfo_Get place = {.ctx = frame->ctx};
  PN_TRY(frame->api->LogicalDeviceInfo_Get(&place));
  CHECK(place.replica_count == 1 && place.partition_count == 1 && !place.partition_id);

  const ffi_array *by = frame->attrs.attrs[0];
  const ffi_scalar *on = frame->attrs.attrs[1];
  const ffi_span *tag = frame->attrs.attrs[2];
  CHECK(by->dtype == 3 && by->size == 2 && on->dtype == 1 && *(bool *)on->value);
  CHECK(tag->len == 3 && !memcmp(tag->ptr, "a\0b", 3));
  const ffi_buffer *x = frame->args.args[0], *y = frame->rets.rets[0];
  CHECK(x->data == y->data);
  for (int i = 0; i < 2; i++)
    ((int32_t *)y->data)[i] += ((int16_t *)by->data)[i] + *(int32_t *)offset.data;
  return NULL;
}

static int64_t register_type(const char *name, void (*deleter)(void *)) {
  pjrt_FFI_Type_Register args =
      ARGS(FFI_Type_Register, .type_name = name, .type_name_size = strlen(name),
           .type_info = &(pjrt_ffi_type_info){.deleter = deleter});
  CHECK_OK(call_extension(PJRT_EXTENSION_FFI, 0, &args));
  return args.type_id;
}

// The context goes as soon as the run has started.
static pn_status start(pjrt_executable *executable, int32_t *offset, pn_buffer **result) {
  pjrt_ExecuteContext_Create create = ARGS(ExecuteContext_Create, .context = NULL);
  PN_TRY(CALL(ExecuteContext_Create, &create));
  pjrt_FFI_UserData_Add add =
      ARGS(FFI_UserData_Add, .context = create.context, .user_data = {offset_type, offset});
  pn_status status = offset ? call_extension(PJRT_EXTENSION_FFI, 1, &add) : NULL;
  pjrt_execute_options options = {sizeof options, .context = create.context};
  pjrt_LoadedExecutable_Execute run =
      ARGS(LoadedExecutable_Execute, .executable = executable, .options = &options,
           .argument_lists = (pn_buffer *const *[]){NULL}, .num_devices = 1,
           .output_lists = (pn_buffer * *[]){result});
  if (!status) status = CALL(LoadedExecutable_Execute, &run);
  CHECK_OK(DO(ExecuteContext_Destroy, .context = create.context));
  return status;
}

static pn_status compile_and_run(int32_t *offset) {
  pjrt_executable *executable = NULL;
  pn_buffer *result = NULL;
  pn_pointer address = 0;
  PN_TRY(compile(client, program, &executable));
  pn_status status = start(executable, offset, &result);
  if (!status) status = pn_event_wait(pn_buffer_definition(result));
  if (!status) status = pn_buffer_address(result, &address);
  const int32_t *y = (const int32_t *)address;
  CHECK(status || (offset && y[0] == 11 + *offset && y[1] == 18 + *offset));
  CHECK(!live_states);
  pn_buffer_release(result);
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = executable));
  return status;
}

static void every_allocation_may_fail(void) {
  int64_t in_use = pn_executor_memory_stats(client->devices[0]->executor, PN_MEMORY_DEVICE).in_use;
  for (long nth = 1, unreached = 0; !unreached; nth++) {
    pn_fail_allocation(nth);
    pn_status status = compile_and_run(&(int32_t){7});
    unreached = pn_fail_allocation(0);
    CHECK(!status || (!unreached && pn_status_code(status) == PN_RESOURCE_EXHAUSTED));
    pn_status_destroy(status);
  }
  CHECK(pn_executor_memory_stats(client->devices[0]->executor, PN_MEMORY_DEVICE).in_use == in_use);
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  setenv("PINION_BACKEND", "host", 1);
  client = GET(Client_Create, client, .num_options = 0);
  CHECK_FAILS(compile_and_run(NULL), "\"shift\" has no handler");

  offset_type = register_type("offset", NULL);
  state_type = register_type("state", drop_state);
  CHECK_OK(call_extension(
      PJRT_EXTENSION_GPU_CUSTOM_CALL, 0,
      &ARGS(Gpu_Register_Custom_Call, .function_name = "shifted", .function_name_size = 5,
            .api_version = 1, .handler_prepare = prepare, .handler_execute = shift)));
  CHECK_OK(compile_and_run(&(int32_t){100}));
  CHECK_OK(compile_and_run(&(int32_t){-5}));
  CHECK_FAILS(compile_and_run(NULL), "has no user data");
  every_allocation_may_fail();
  CHECK_OK(DO(Client_Destroy, .client = client));
  return 0;
}
