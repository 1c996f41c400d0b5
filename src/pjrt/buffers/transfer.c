// Moving whole arrays to, from and between devices, and sharing them with other libraries.
#include "pjrt/buffers/arrays.h"
#include "runtime/buffers/foreign.h"
#include "runtime/dma.h"

pn_status pn_pjrt_Client_BufferFromHostBuffer(pjrt_Client_BufferFromHostBuffer *args) {
  if (args->num_byte_strides && args->num_byte_strides != args->num_dims) {
    return pn_fail(PN_INVALID_ARGUMENT, "an array of %zu dimensions has %zu strides",
                   args->num_dims, args->num_byte_strides);
  }
  pjrt_shape shape = {.dims = args->dims, .num_dims = args->num_dims, .element_type = args->type};
  pjrt_array array;
  PN_TRY(pn_pjrt_read_array(args->memory, args->device, &shape, args->device_layout, &array));
  PN_TRY(pn_buffer_upload(array.info, args->data,
                          args->num_byte_strides ? args->byte_strides : NULL, &args->buffer));
  args->done_with_host_buffer = pn_pjrt_ready_event();
  return NULL;
}

pn_status pn_pjrt_Buffer_ToHostBuffer(pjrt_Buffer_ToHostBuffer *args) {
  const pn_buffer_info *info = pn_buffer_describe(args->src);
  pjrt_shape shape = {.dims = info->dims.at,
                      .num_dims = info->dims.count,
                      .element_type = pn_pjrt_buffer_type(info->dtype)};
  pjrt_array host;
  PN_TRY(pn_pjrt_read_array(NULL, pn_executor_owner(info->executor), &shape, args->host_layout,
                            &host));
  if (!args->dst) { // The client asks how much room it needs.
    args->dst_size = info->size;
    args->event = pn_pjrt_ready_event();
    return NULL;
  }
  if (args->dst_size < (size_t)info->size) {
    return pn_fail(PN_INVALID_ARGUMENT, "a buffer of %lld bytes does not fit in %zu",
                   (long long)info->size, args->dst_size);
  }
  pn_event *done = NULL;
  PN_TRY(pn_buffer_download_as(args->src, args->host_layout ? host.info.order : info->order,
                               args->dst, &done));
  args->event = pn_pjrt_event(done, PN_PROMPTLY);
  return NULL;
}

pn_status pn_pjrt_Buffer_CopyToDevice(pjrt_Buffer_CopyToDevice *args) {
  PN_TRY(pn_pjrt_check_addressable(args->dst_device));
  return pn_buffer_copy(args->buffer, args->dst_device->executor, PN_MEMORY_DEVICE,
                        &args->dst_buffer);
}

pn_status pn_pjrt_Buffer_CopyToMemory(pjrt_Buffer_CopyToMemory *args) {
  const pjrt_memory *memory = args->dst_memory;
  PN_TRY(pn_pjrt_check_addressable(memory->device));
  return pn_buffer_copy(args->buffer, memory->device->executor, memory->kind, &args->dst_buffer);
}

pn_status pn_pjrt_Client_DmaMap(pjrt_Client_DmaMap *args) {
  return pn_dma_map(pn_runtime_executor(args->client->runtime, 0), args->data, (int64_t)args->size);
}

pn_status pn_pjrt_Client_DmaUnmap(pjrt_Client_DmaUnmap *args) { return pn_dma_unmap(args->data); }

pn_status pn_pjrt_Client_CreateViewOfDeviceBuffer(pjrt_Client_CreateViewOfDeviceBuffer *args) {
  pjrt_shape shape = {
      .dims = args->dims, .num_dims = args->num_dims, .element_type = args->element_type};
  pjrt_array array;
  PN_TRY(pn_pjrt_read_array(args->memory, args->device, &shape, args->layout, &array));
  pn_foreign_memory memory = {(pn_pointer)args->device_buffer_ptr, (void *)args->stream,
                              args->on_delete_callback, args->on_delete_callback_arg};
  return pn_buffer_view(array.info, &memory, &args->buffer);
}

pn_status pn_pjrt_Buffer_IncreaseExternalReferenceCount(
    pjrt_Buffer_IncreaseExternalReferenceCount *args) {
  return pn_buffer_lend(args->buffer);
}

pn_status pn_pjrt_Buffer_DecreaseExternalReferenceCount(
    pjrt_Buffer_DecreaseExternalReferenceCount *args) {
  return pn_buffer_take_back(args->buffer);
}

pn_status pn_pjrt_Buffer_OpaqueDeviceMemoryDataPointer(
    pjrt_Buffer_OpaqueDeviceMemoryDataPointer *args) {
  pn_pointer address = 0;
  PN_TRY(pn_buffer_address(args->buffer, &address));
  args->device_memory_ptr = (void *)address;
  return NULL;
}
