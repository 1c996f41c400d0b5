#include "pjrt/buffers/arrays.h"

#include "base/numbers.h"
#include "runtime/buffers/arrange.h"
#include "runtime/buffers/storage.h"

pn_status pn_pjrt_find_dtype(int type, pn_dtype *out) {
#define X(name, number) \
  case number: *out = PN_##name; return NULL;
  switch (type) {
    PJRT_BUFFER_TYPES(X)
  default: return pn_fail(PN_UNIMPLEMENTED, "Pinion has no arrays of PJRT element type %d", type);
  }
#undef X
}

int pn_pjrt_buffer_type(pn_dtype dtype) {
#define X(name, number) [PN_##name] = (number),
  static const int types[PN_DTYPE_COUNT] = {PJRT_BUFFER_TYPES(X)};
#undef X
  return types[dtype];
}

static pn_status read_tiled(const pjrt_tiled_layout *layout, pjrt_array *array) {
  int rank = array->info.dims.count;
  if (layout->num_tiles) {
    return pn_fail(PN_UNIMPLEMENTED, "a layout may only reorder dimensions: no tiles");
  }
  if (layout->minor_to_major_size != (size_t)rank) {
    return pn_fail(PN_INVALID_ARGUMENT, "the layout is no order of %d dimensions", rank);
  }
  for (int i = 0; i < rank; i++) array->order[i] = layout->minor_to_major[rank - 1 - i];
  array->info.order = (pn_ints){array->order, rank};
  return NULL;
}

static bool has_strides(const pn_buffer_info *info, pn_ints order, const int64_t *strides) {
  int64_t dense[PN_MOST_DIMENSIONS];
  pn_strides_in_order(info, order, dense);
  for (int i = 0; i < info->dims.count; i++) {
    if (info->dims.at[i] > 1 && strides[i] != dense[i]) return false;
  }
  return true;
}

static pn_status read_strides(const pjrt_strided_layout *layout, pjrt_array *array) {
  pn_buffer_info *info = &array->info;
  const int64_t *strides = layout->byte_strides;
  if (layout->num_byte_strides != (size_t)info->dims.count) {
    return pn_fail(PN_INVALID_ARGUMENT, "an array of %d dimensions has %zu strides",
                   info->dims.count, layout->num_byte_strides);
  }
  if (!info->size || has_strides(info, (pn_ints){0}, strides)) return NULL;
  for (int i = 0; i < info->dims.count; i++) { // Sorts by falling stride.
    int at = i;
    for (; at && strides[array->order[at - 1]] < strides[i]; at--) {
      array->order[at] = array->order[at - 1];
    }
    array->order[at] = i;
  }
  info->order = (pn_ints){array->order, info->dims.count};
  if (has_strides(info, info->order, strides)) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "a layout may only reorder dimensions: no gaps or overlaps");
}

pn_status pn_pjrt_read_array(const pjrt_memory *memory, const pjrt_device *device,
                             const pjrt_shape *shape, const pjrt_layout *layout, pjrt_array *out) {
  if (!memory && !device)
    return pn_fail(PN_INVALID_ARGUMENT, "a buffer needs a memory or a device");
  if (!memory) memory = &device->memory[PN_MEMORY_DEVICE];
  PN_TRY(pn_pjrt_check_addressable(memory->device));
  pn_ints dims = {shape->dims, (int)pn_clamp((int64_t)shape->num_dims, 0, INT32_MAX)};
  out->info = (pn_buffer_info){memory->device->executor, memory->kind, .dims = dims};
  PN_TRY(pn_pjrt_find_dtype(shape->element_type, &out->info.dtype));
  PN_TRY(pn_buffer_measure(&out->info));
  if (!layout) return NULL;
  PN_TRY(layout->type == PJRT_LAYOUT_TILED ? read_tiled(&layout->tiled, out)
                                           : read_strides(&layout->strides, out));
  return pn_check_order(dims.count, &out->info.order);
}
