// Piecemeal, raw and shared memory through PJRT's function table, on the backend of PINION_BACKEND.
#include <stdatomic.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pjrt_fixture.h"

#define MANAGE(name, ...) \
  DO(AsyncHostToDeviceTransferManager_##name, .transfer_manager = manager, __VA_ARGS__)

typedef struct {
  pjrt_extension base;
  PJRT_RAW_BUFFER_CALLS(PJRT_SLOT, PJRT_SLOT)
} raw_buffer_api;

static const int32_t columns[] = {1, 4, 2, 5, 3, 6};
static const int64_t dims[] = {2, 3}, column_major[] = {0, 1};
static pjrt_layout by_columns = {
    .tiled = {.minor_to_major = column_major, .minor_to_major_size = 2}};

static pjrt_client *client;
static pjrt_executable *executable;
static pjrt_memory *on_device, *on_host, *elsewhere;

static bool is_ready(pjrt_event *event) { return GET(Event_IsReady, is_ready, .event = event); }

// These two consume their argument.
static pn_buffer *doubled(pn_buffer *argument) {
  pn_buffer *result = NULL;
  CHECK_OK(execute(executable, argument, &result));
  pn_buffer_release(argument);
  return result;
}

static pn_buffer *moved(pn_buffer *buffer, pjrt_memory *memory) {
  pn_buffer *copy = GET(Buffer_CopyToMemory, dst_buffer, .buffer = buffer, .dst_memory = memory);
  pn_buffer_release(buffer);
  return copy;
}

static void check_failed(pn_buffer *buffer, const char *words) {
  int32_t got[6];
  CHECK_FAILS(await(start_download(buffer, got)), words);
  pn_buffer_release(buffer);
}

static void *address_of(pn_buffer *buffer) {
  return GET(Buffer_OpaqueDeviceMemoryDataPointer, device_memory_ptr, .buffer = buffer);
}

static pjrt_transfer_manager *new_manager(int count, pjrt_layout *layout) {
  pjrt_shape shape = {.dims = dims, .num_dims = 2, .element_type = S32};
  return GET(Client_CreateBuffersForAsyncHostToDevice, transfer_manager, .client = client,
             .shape_specs = (pjrt_shape[]){shape, shape, shape}, .num_shape_specs = count,
             .device_layouts = &layout, .num_device_layouts = layout != NULL, .memory = on_device);
}

static pn_buffer *retrieve(pjrt_transfer_manager *manager, int index) {
  return GET(AsyncHostToDeviceTransferManager_RetrieveBuffer, buffer_out,
             .transfer_manager = manager, .buffer_index = index);
}

static void transfer(pjrt_transfer_manager *manager, int64_t offset, int64_t size) {
  CHECK_OK(
      await(GET(AsyncHostToDeviceTransferManager_TransferData, done_with_h2d_transfer,
                .transfer_manager = manager, .data = (const char *)rows + offset, .offset = offset,
                .transfer_size = size, .is_last_transfer = offset + size == sizeof rows)));
}

static void memories_have_unique_ids(void) {
  uint64_t seen = 0;
  for (int i = 0; i < 2 * PN_MEMORY_COUNT; i++) {
    seen |= pn_bit(GET(Memory_Id, id, .memory = client->memories[i]));
  }
  CHECK(__builtin_popcountll(seen) == 2 * PN_MEMORY_COUNT);
}

static void readers_wait_for_the_last_chunk(void) {
  pjrt_transfer_manager *manager = new_manager(1, NULL);
  pn_buffer *buffer = retrieve(manager, 0);
  int32_t early[6] = {0};
  pjrt_event *read = start_download(buffer, early);
  pn_buffer *result = doubled(moved(moved(doubled(buffer), elsewhere), on_device));

  pn_buffer *unrelated =
      doubled(moved(moved(upload_rows(client, on_host, NULL), elsewhere), on_device));
  check_multiple(unrelated, 2); // It is not held up.
  pn_buffer_release(unrelated);

  CHECK_FAILS(MANAGE(TransferData, .data = rows, .offset = 22, .transfer_size = 3), "outside");
  for (int offset = 0; offset < (int)sizeof rows; offset += 3) {
    CHECK(!is_ready(read));
    transfer(manager, offset, 3);
  }
  CHECK_OK(await(read));
  CHECK(!memcmp(early, rows, sizeof rows));
  check_multiple(result, 4);
  CHECK_FAILS(MANAGE(TransferData, .data = rows, .transfer_size = 3), "last transfer");
  CHECK_FAILS(MANAGE(RetrieveBuffer, .buffer_index = 0), "has been retrieved");
  CHECK_FAILS(MANAGE(BufferSize, .buffer_index = 1), "no buffer 1");
  pn_buffer_release(result);
  CHECK_OK(MANAGE(Destroy, ));
}

static void unfilled_buffers_can_be_deleted_failed_and_abandoned(void) {
  pjrt_transfer_manager *manager = new_manager(3, NULL);
  pn_buffer *deleted = retrieve(manager, 0);
  CHECK_OK(DO(Buffer_Delete, .buffer = deleted));
  CHECK_OK(DO(Buffer_Destroy, .buffer = deleted));
  transfer(manager, 0, sizeof rows);
  pn_buffer *failed = doubled(retrieve(manager, 1)), *abandoned = doubled(retrieve(manager, 2));
  CHECK_OK(MANAGE(SetBufferError, .buffer_index = 1, .error_code = PN_DATA_LOSS,
                  .error_message = "disk on fire", .error_message_size = 7));
  check_failed(failed, "disk on");
  CHECK_OK(MANAGE(Destroy, ));
  check_failed(abandoned, "destroyed before buffer 2");
}

static void layouts_decide_the_raw_bytes(void) {
  pjrt_transfer_manager *manager = new_manager(1, &by_columns);
  CHECK_OK(await(GET(AsyncHostToDeviceTransferManager_TransferLiteral, done_with_h2d_transfer,
                     .transfer_manager = manager, .data = rows, .shape_dims = dims,
                     .shape_num_dims = 2, .shape_element_type = S32)));
  pn_buffer *buffers[] = {retrieve(manager, 0), upload_rows(client, on_host, &by_columns)},
            *result = NULL;
  for (int i = 0; i < 2; i++) {
    int32_t got[6];
    CHECK_OK(await(GET(Buffer_CopyRawToHost, event, .buffer = buffers[i], .dst = got, .offset = 4,
                       .transfer_size = 20)));
    CHECK(!memcmp(got, columns + 1, 20));
    pjrt_layout by_rows = {
        .tiled = {.minor_to_major = (int64_t[]){1, 0}, .minor_to_major_size = 2}};
    CHECK_OK(await(GET(Buffer_ToHostBuffer, event, .src = buffers[i], .host_layout = &by_rows,
                       .dst = got, .dst_size = sizeof got)));
    CHECK(!memcmp(got, rows, sizeof rows));
    CHECK_FAILS(execute(executable, buffers[i], &result), "another layout");
    pn_buffer_release(buffers[i]);
  }
  CHECK_OK(MANAGE(Destroy, ));
}

static void ranges_are_checked_and_may_be_read_later(void) {
  pn_buffer *buffer = upload_rows(client, on_device, NULL);
  int32_t got[6] = {0};
  const int64_t bad[][2] = {{-1, 4}, {21, 4}, {25, 0}, {4, -1}, {INT64_MAX, INT64_MAX}};
  for (int i = 0; i < PN_COUNT_OF(bad); i++) {
    CHECK_FAILS(DO(Buffer_CopyRawToHost, .buffer = buffer, .dst = got, .offset = bad[i][0],
                   .transfer_size = bad[i][1]),
                "outside a buffer of 24");
  }
  pjrt_Buffer_CopyRawToHostFuture later =
      ARGS(Buffer_CopyRawToHostFuture, .buffer = buffer, .offset = 8, .transfer_size = 8);
  CHECK_OK(CALL(Buffer_CopyRawToHostFuture, &later));
  pn_buffer_release(doubled(buffer));
  CHECK(!is_ready(later.event));
  later.future_ready_callback(
      &(pjrt_destination){.callback_data = later.callback_data, .dst = got});
  CHECK_OK(await(later.event));
  CHECK(got[0] == 3 && got[1] == 4 && got[2] == 0);
}

static void raw_aliases_copy_through_mapped_memory(void) {
  enum { SIZE = 3 << 20 };
  const raw_buffer_api *raw = (const raw_buffer_api *)find_extension(PJRT_EXTENSION_RAW_BUFFER);
  uint8_t *host = aligned_alloc(4096, 2 * SIZE);
  for (int i = 0; i < 2 * SIZE; i++) host[i] = i < SIZE ? (uint8_t)(i % 251) : 0;
  CHECK_OK(DO(Client_DmaMap, .client = client, .data = host, .size = 2 * SIZE));
  CHECK_FAILS(DO(Client_DmaMap, .client = client, .data = host + SIZE, .size = 1), "already");
  for (int pinned = 0; pinned < 2; pinned++) {
    pjrt_memory *memory = pinned ? on_host : on_device;
    pn_buffer *buffer = GET(Client_CreateUninitializedBuffer, buffer, .client = client,
                            .shape_dims = (int64_t[]){SIZE + 5}, .shape_num_dims = 1,
                            .shape_element_type = U8, .memory = memory);
    pjrt_raw_buffer *alias =
        GET_FROM(raw, RawBuffer_CreateRawAliasOfBuffer, raw_buffer, .buffer = buffer);
    pn_buffer_release(buffer);
    CHECK(GET_FROM(raw, RawBuffer_GetOnDeviceSizeInBytes, on_device_size_in_bytes,
                   .buffer = alias) == SIZE + 5);
    CHECK(GET_FROM(raw, RawBuffer_GetMemorySpace, memory_space, .buffer = alias) == memory);
    pjrt_event *written = GET_FROM(raw, RawBuffer_CopyRawHostToDevice, event, .buffer = alias,
                                   .src = host, .offset = 5, .transfer_size = SIZE);
    CHECK_OK(await(GET_FROM(raw, RawBuffer_CopyRawDeviceToHost, event, .buffer = alias,
                            .dst = host + SIZE, .offset = 6 + pinned, .transfer_size = SIZE - 2)));
    CHECK_OK(await(written));
    CHECK(!memcmp(host + SIZE, host + 1 + pinned, SIZE - 2) && !host[2 * SIZE - 1]);
    uint8_t *visible = GET_FROM(raw, RawBuffer_GetHostPointer, host_pointer, .buffer = alias);
    CHECK(pinned ? !memcmp(visible + 5, host, SIZE) : !visible);
    CHECK_FAILS(pn_pjrt_status(raw->RawBuffer_CopyRawHostToDevice(
                    &ARGS(RawBuffer_CopyRawHostToDevice, .buffer = alias, .src = host, .offset = 6,
                          .transfer_size = SIZE))),
                "outside");
    CHECK_OK(pn_pjrt_status(raw->RawBuffer_Destroy(&ARGS(RawBuffer_Destroy, .buffer = alias))));
  }
  CHECK_FAILS(DO(Client_DmaUnmap, .client = client, .data = host + 1), "no mapping");
  CHECK_OK(DO(Client_DmaUnmap, .client = client, .data = host));
  free(host);
}

static void count_deletion(void *address, void *count) {
  CHECK(address);
  ++*(atomic_int *)count;
}

static void external_references_and_views_keep_their_memory(void) {
  pn_buffer *lent = upload_rows(client, on_device, NULL);
  CHECK_OK(DO(Buffer_IncreaseExternalReferenceCount, .buffer = lent));
  char *address = address_of(lent);
  pn_buffer *result = doubled(pn_buffer_retain(lent));
  CHECK(pn_buffer_is_deleted(lent) && address_of(result) != address);

  atomic_int deletions = 0;
  pjrt_layout strided = {.strides = {.byte_strides = (int64_t[]){4, 12}, .num_byte_strides = 2},
                         .type = PJRT_LAYOUT_STRIDES};
  pjrt_Client_CreateViewOfDeviceBuffer view =
      ARGS(Client_CreateViewOfDeviceBuffer, .client = client, .device_buffer_ptr = address + 4,
           .dims = (int64_t[]){3, 2}, .num_dims = 2, .element_type = S32, .layout = &strided,
           .memory = on_device, .on_delete_callback = count_deletion,
           .on_delete_callback_arg = &deletions);
  CHECK_FAILS(CALL(Client_CreateViewOfDeviceBuffer, &view), "is not aligned to");
  view.device_buffer_ptr = address;
  CHECK_OK(CALL(Client_CreateViewOfDeviceBuffer, &view));
  check_multiple(view.buffer, 1);
  CHECK(pn_ints_equal(pn_buffer_describe(view.buffer)->order, PN_INTS(1, 0)) && !deletions);
  pn_buffer_release(view.buffer);
  while (!deletions) sched_yield();

  CHECK_OK(DO(Buffer_DecreaseExternalReferenceCount, .buffer = lent));
  CHECK_FAILS(DO(Buffer_DecreaseExternalReferenceCount, .buffer = lent), "no external reference");
  CHECK_FAILS(DO(Buffer_IncreaseExternalReferenceCount, .buffer = lent), "deleted");
  pn_buffer_release(lent);
  address = address_of(result);
  result = doubled(result);
  CHECK(address_of(result) == address); // Nothing stops this donation.
  check_multiple(result, 4);
  pn_buffer_release(result);
}

static pn_buffer *error_buffer(void) {
  return GET(Client_CreateErrorBuffer, buffer, .client = client, .error_code = PN_CANCELLED,
             .error_message = "never mind", .error_message_size = 10, .shape_dims = dims,
             .shape_num_dims = 2, .shape_element_type = S32, .memory = on_device);
}

static void errors_reach_results_and_copies(void) {
  check_failed(doubled(doubled(error_buffer())), "never mind");
  check_failed(moved(error_buffer(), on_host), "never mind");
  check_failed(moved(error_buffer(), elsewhere), "never mind");
  pn_buffer *buffer = error_buffer();
  pn_status status = await(GET(Buffer_ReadyEvent, event, .buffer = buffer));
  CHECK(pn_status_code(status) == PN_CANCELLED);
  pn_status_destroy(status);
  CHECK_FAILS(DO(Buffer_OpaqueDeviceMemoryDataPointer, .buffer = buffer), "holds an error");
  pn_buffer_release(buffer);
}

static pn_status fill_and_view(void) {
  pjrt_Client_CreateBuffersForAsyncHostToDevice create =
      ARGS(Client_CreateBuffersForAsyncHostToDevice, .client = client, .num_shape_specs = 1,
           .shape_specs = &(pjrt_shape){.dims = dims, .num_dims = 2, .element_type = S4},
           .memory = on_device);
  PN_TRY(CALL(Client_CreateBuffersForAsyncHostToDevice, &create));
  pjrt_transfer_manager *manager = create.transfer_manager;
  pjrt_AsyncHostToDeviceTransferManager_TransferLiteral fill = ARGS(
      AsyncHostToDeviceTransferManager_TransferLiteral, .transfer_manager = manager,
      .data = "\1\2\3\4\5\6", .shape_dims = dims, .shape_num_dims = 2, .shape_element_type = S4);
  pn_status status = CALL(AsyncHostToDeviceTransferManager_TransferLiteral, &fill);
  if (!status) status = await(fill.done_with_h2d_transfer);
  pn_buffer *buffer = retrieve(manager, 0);
  char got[6];
  pjrt_Client_CreateViewOfDeviceBuffer view =
      ARGS(Client_CreateViewOfDeviceBuffer, .client = client, .dims = dims, .num_dims = 2,
           .device_buffer_ptr = address_of(buffer), .element_type = S4, .memory = on_device);
  if (!status) status = CALL(Client_CreateViewOfDeviceBuffer, &view);
  pjrt_Buffer_ToHostBuffer read =
      ARGS(Buffer_ToHostBuffer, .src = view.buffer, .dst = got, .dst_size = sizeof got);
  if (!status) status = CALL(Buffer_ToHostBuffer, &read);
  if (!status) status = await(read.event);
  CHECK(status || !memcmp(got, fill.data, sizeof got));
  pn_buffer_release(view.buffer);
  pn_buffer_release(buffer);
  CHECK_OK(MANAGE(Destroy, ));
  return status;
}

static int64_t bytes_in_use(void) {
  return pn_executor_memory_stats(on_device->device->executor, PN_MEMORY_DEVICE).in_use;
}

static void each_heap_allocation_may_fail(void) {
  CHECK_OK(fill_and_view());
  int64_t in_use = bytes_in_use();
  for (long nth = 1, unreached = 0; !unreached; nth++) {
    pn_fail_allocation(nth);
    pn_status status = fill_and_view();
    unreached = pn_fail_allocation(0);
    if (status) CHECK_FAILS(status, "out of host memory");
    CHECK(bytes_in_use() == in_use);
  }
}

static void statistics_can_be_cleared(void) {
  pjrt_device *device = on_device->device;
  CHECK(GET(Device_MemoryStats, peak_bytes_in_use, .device = device) > 3 << 20);
  CHECK_OK(DO(Device_ClearMemoryStats, .device = device));
  CHECK(GET(Device_MemoryStats, peak_bytes_in_use, .device = device) < 1 << 20);
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  const pjrt_named_value options[] = {
      PJRT_NAMED("visible_devices", .type = PJRT_INT64_LIST, .int64_array_value = (int64_t[]){0, 0},
                 .value_size = 2),
      PJRT_NAMED("preallocate", .type = PJRT_BOOL, .bool_value = false),
      PJRT_NAMED("memory_fraction", .type = PJRT_FLOAT, .float_value = 0.125f)};
  client = GET(Client_Create, client, .create_options = options, .num_options = 3);
  on_device = client->memories[0];
  on_host = client->memories[1];
  elsewhere = client->memories[2];
  CHECK_OK(compile(client, doubling, &executable));

  memories_have_unique_ids();
  if (!pn_executor_target(on_device->device->executor)->compute_capability) {
    each_heap_allocation_may_fail(); // Elsewhere, other threads allocate too.
  }
  readers_wait_for_the_last_chunk();
  unfilled_buffers_can_be_deleted_failed_and_abandoned();
  layouts_decide_the_raw_bytes();
  ranges_are_checked_and_may_be_read_later();
  raw_aliases_copy_through_mapped_memory();
  external_references_and_views_keep_their_memory();
  errors_reach_results_and_copies();
  statistics_can_be_cleared();
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = executable));
  CHECK_OK(DO(Client_Destroy, .client = client));
}
