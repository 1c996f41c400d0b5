// The Layouts extension. A layout's handle is its text in XLA's notation, which lists dimensions
// from minor to major, and the bits of a packed element: {2,1,0} or {0,1:E(4)}.
#include <stdio.h>

#include "base/memory.h"
#include "pjrt/buffers/arrays.h"

static size_t room_for(size_t rank) { return sizeof "{:E(4)}" + rank * sizeof "2147483647"; }

static pjrt_array_layout *spell(char *text, pn_dtype dtype, int rank, pn_ints order) {
  char *at = text, *end = text + room_for(rank);
  *at++ = '{';
  while (rank--)
    at += snprintf(at, end - at, "%d%s", pn_dimension_at(order, rank), rank ? "," : "");
  if (pn_packing(dtype) > 1) at += snprintf(at, end - at, ":E(%d)", pn_dtypes[dtype].bits);
  memcpy(at, "}", sizeof "}");
  return (pjrt_array_layout *)text;
}

static pn_status create(pn_dtype dtype, size_t rank, pn_ints order, pjrt_array_layout **out) {
  char *text = pn_malloc(room_for(rank));
  if (!text) return pn_out_of_memory();
  *out = spell(text, dtype, (int)rank, order);
  return NULL;
}

pjrt_array_layout *pn_pjrt_layout_of(pn_arena *arena, const pn_port *port) {
  char *text = PN_NEW_ARRAY(arena, char, room_for(port->dims.count));
  return spell(text, port->dtype, port->dims.count, port->order);
}

static pn_status create_default(int type, size_t rank, pjrt_array_layout **out) {
  pn_dtype dtype = PN_TOKEN;
  PN_TRY(pn_pjrt_find_dtype(type, &dtype));
  return create(dtype, rank, (pn_ints){0}, out);
}

pn_status pn_pjrt_Layouts_MemoryLayout_Destroy(pjrt_Layouts_MemoryLayout_Destroy *args) {
  pn_free(args->layout);
  return NULL;
}

pn_status pn_pjrt_Layouts_MemoryLayout_Serialize(pjrt_Layouts_MemoryLayout_Serialize *args) {
  size_t size = strlen((const char *)args->layout);
  char *copy = pn_malloc(size);
  if (!copy) return pn_out_of_memory();
  args->serialized_bytes = args->serialized_layout = memcpy(copy, args->layout, size);
  args->serialized_bytes_size = size;
  args->serialized_layout_deleter = pn_free;
  return NULL;
}

pn_status pn_pjrt_Layouts_PJRT_Client_GetDefaultLayout(
    pjrt_Layouts_PJRT_Client_GetDefaultLayout *args) {
  return create_default(args->type, args->num_dims, &args->layout);
}

pn_status pn_pjrt_Layouts_PJRT_Topology_GetDefaultLayout(
    pjrt_Layouts_PJRT_Topology_GetDefaultLayout *args) {
  return create_default(args->type, args->num_dims, &args->layout);
}

pn_status pn_pjrt_Layouts_PJRT_Buffer_MemoryLayout(pjrt_Layouts_PJRT_Buffer_MemoryLayout *args) {
  const pn_buffer_info *info = pn_buffer_describe(args->buffer);
  return create(info->dtype, info->dims.count, info->order, &args->layout);
}

pn_status pn_pjrt_Layouts_PJRT_Executable_GetOutputLayouts(
    pjrt_Layouts_PJRT_Executable_GetOutputLayouts *args) {
  args->num_outputs = args->executable->compiled->results.count;
  args->layouts = args->executable->results.layouts;
  return NULL;
}

pn_status pn_pjrt_Layouts_PJRT_Executable_GetParameterLayouts(
    pjrt_Layouts_PJRT_Executable_GetParameterLayouts *args) {
  args->num_parameters = args->executable->compiled->arguments.count;
  args->layouts = args->executable->arguments.layouts;
  return NULL;
}
