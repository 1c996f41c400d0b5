// Buffers: what they are and where. A handle is the runtime's buffer itself.
#include "pjrt/buffers/arrays.h"
#include "pjrt/buffers/dlpack.h"

static pjrt_device *device_of(const pn_buffer *buffer) {
  return pn_executor_owner(pn_buffer_describe(buffer)->executor);
}

pn_status pn_pjrt_Buffer_Destroy(pjrt_Buffer_Destroy *args) {
  pn_buffer_release(args->buffer);
  return NULL;
}

pn_status pn_pjrt_Buffer_Delete(pjrt_Buffer_Delete *args) {
  pn_buffer_delete(args->buffer);
  return NULL;
}

pn_status pn_pjrt_Buffer_IsDeleted(pjrt_Buffer_IsDeleted *args) {
  args->is_deleted = pn_buffer_is_deleted(args->buffer);
  return NULL;
}

pn_status pn_pjrt_Buffer_ElementType(pjrt_Buffer_ElementType *args) {
  args->type = pn_pjrt_buffer_type(pn_buffer_describe(args->buffer)->dtype);
  return NULL;
}

pn_status pn_pjrt_Buffer_Dimensions(pjrt_Buffer_Dimensions *args) {
  pn_ints dims = pn_buffer_describe(args->buffer)->dims;
  args->dims = dims.at;
  args->num_dims = dims.count;
  return NULL;
}

pn_status pn_pjrt_Buffer_UnpaddedDimensions(pjrt_Buffer_UnpaddedDimensions *args) {
  pn_ints dims = pn_buffer_describe(args->buffer)->dims;
  args->unpadded_dims = dims.at;
  args->num_dims = dims.count;
  return NULL;
}

pn_status pn_pjrt_Buffer_DynamicDimensionIndices(pjrt_Buffer_DynamicDimensionIndices *args) {
  args->dynamic_dim_indices = NULL;
  args->num_dynamic_dims = 0;
  return NULL;
}

pn_status pn_pjrt_Buffer_OnDeviceSizeInBytes(pjrt_Buffer_OnDeviceSizeInBytes *args) {
  const pn_buffer_info *info = pn_buffer_describe(args->buffer);
  args->on_device_size_in_bytes = pn_stored_bytes(info->dtype, info->dims);
  return NULL;
}

pn_status pn_pjrt_Buffer_Device(pjrt_Buffer_Device *args) {
  args->device = device_of(args->buffer);
  return NULL;
}

pn_status pn_pjrt_Buffer_Memory(pjrt_Buffer_Memory *args) {
  args->memory = &device_of(args->buffer)->memory[pn_buffer_describe(args->buffer)->memory];
  return NULL;
}

// A client reads such a buffer in place, under an external reference, and caches no copy. The host
// backend's device memory does not count, since that reference would make a donation copy it.
pn_status pn_pjrt_Buffer_IsOnCpu(pjrt_Buffer_IsOnCpu *args) {
  args->is_on_cpu = pn_buffer_describe(args->buffer)->memory == PN_MEMORY_PINNED_HOST;
  return NULL;
}

pn_status pn_pjrt_Buffer_ReadyEvent(pjrt_Buffer_ReadyEvent *args) {
  args->event = pn_pjrt_event(pn_event_retain(pn_buffer_definition(args->buffer)), PN_PROMPTLY);
  return NULL;
}

pn_status pn_pjrt_Buffer_UnsafePointer(pjrt_Buffer_UnsafePointer *args) {
  pn_pointer address;
  PN_TRY(pn_buffer_address(args->buffer, &address));
  pn_pjrt_offer_buffer(args->buffer);
  args->buffer_pointer = address;
  return NULL;
}
