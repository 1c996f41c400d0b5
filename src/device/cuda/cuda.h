// The state of an NVIDIA GPU, shared by the files of the cuda backend.
#pragma once

#include "device/cuda/driver.h"
#include "device/gpu/gpu.h"

typedef struct {
  pn_gpu gpu;
  void *context;
  pn_device_module *conditions; // The kernel that steers conditional nodes.
  void *set_condition;
} pn_cuda_gpu;

pn_status pn_cuda_describe(int handle, pn_target *out);

extern const pn_graph_calls pn_cuda_graphs;
extern const struct pn_tracer pn_cuda_tracer;
