// Arrays as clients describe them, in the runtime's terms.
#pragma once

#include "pjrt/objects.h"

typedef struct {
  pn_buffer_info info; // Its dimensions are the client's, and its order points into `order`.
  int64_t order[PN_MOST_DIMENSIONS];
} pjrt_array;

// `memory` may be NULL if there is a device, and `layout` for row-major. Fills in the size.
pn_status pn_pjrt_read_array(const pjrt_memory *memory, const pjrt_device *device,
                             const pjrt_shape *shape, const pjrt_layout *layout, pjrt_array *out);

// From the fields of PJRT_SHAPE.
#define PJRT_SHAPE_IN(args)                          \
  (&(pjrt_shape){.dims = (args)->shape_dims,         \
                 .num_dims = (args)->shape_num_dims, \
                 .element_type = (args)->shape_element_type})

// The layout of such an array, in `arena`.
pjrt_array_layout *pn_pjrt_layout_of(pn_arena *arena, const pn_port *port);

pn_status pn_pjrt_find_dtype(int type, pn_dtype *out);
int pn_pjrt_buffer_type(pn_dtype dtype);
