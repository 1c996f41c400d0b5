// A GPU's kernels, and how a launch's words become their parameters.
#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/gpu/gpu.h"

#define INSPECTING "inspecting a kernel"

pn_status pn_gpu_find_function(pn_device *device, pn_device_module *module, const char *symbol,
                               void **out) {
  PN_TRY(pn_gpu_enter(device));
  int result = pn_driver_of(device)->module_function(out, module, symbol);
  if (result == PN_GPU_NOT_FOUND) return pn_fail(PN_NOT_FOUND, "no kernel '%s'", symbol);
  return pn_gpu_status(pn_driver_of(device), result, "finding a kernel");
}

pn_status pn_gpu_make_kernel(void *function, const pn_kernel_entry *entry, const size_t *sizes,
                             int count, pn_device_kernel **out) {
  pn_gpu_kernel *kernel = pn_malloc(sizeof *kernel + (size_t)pn_max(count, 0) * sizeof(int));
  if (!kernel) return pn_out_of_memory();
  *kernel = (pn_gpu_kernel){function, (unsigned)entry->block_threads, (unsigned)entry->shared_bytes,
                            count, .word_count = count < 0 ? -1 : 0};
  for (int i = 0; i < count; i++) {
    kernel->first_words[i] = kernel->word_count;
    kernel->word_count += (int)pn_ceil_div((int64_t)sizes[i], sizeof(uint64_t));
  }
  *out = (pn_device_kernel *)kernel;
  return NULL;
}

void pn_gpu_drop_kernel(pn_device *device, pn_device_kernel *kernel) {
  (void)device;
  pn_free(kernel);
}

pn_status pn_gpu_prepare_launch(const pn_launch *launch, void **out) {
  if (!launch->shape && launch->blocks > INT32_MAX)
    return pn_fail(PN_RESOURCE_EXHAUSTED, "a GPU cannot launch %" PRId64 " blocks", launch->blocks);
  const pn_gpu_kernel *kernel = (pn_gpu_kernel *)launch->kernel;
  for (int i = 0; i < kernel->parameter_count; i++)
    out[i] = (void *)&launch->words[kernel->first_words[i]];
  for (int i = 0; kernel->parameter_count < 0 && i < launch->word_count; i++)
    out[i] = (void *)&launch->words[i];
  return NULL;
}

pn_status pn_gpu_inspect_kernel(pn_device *device, pn_device_kernel *handle, pn_kernel_facts *out) {
  const pn_gpu_kernel *kernel = (pn_gpu_kernel *)handle;
  const struct {
    int attribute, *value;
  } facts[] = {{PN_GPU_MOST_THREADS, &out->block_threads},
               {PN_GPU_REGISTERS, &out->registers},
               {PN_GPU_SHARED_BYTES, &out->static_shared_bytes},
               {PN_GPU_LOCAL_BYTES, &out->local_bytes}};
  PN_TRY(pn_gpu_enter(device));
  out->word_count = kernel->word_count;
  for (int i = 0; i < PN_COUNT_OF(facts); i++) {
    PN_TRY(PN_GPU_CALL(device, function_get(facts[i].value, facts[i].attribute, kernel->function),
                       INSPECTING));
  }
  return NULL;
}

pn_status pn_gpu_occupancy(pn_device *device, pn_device_kernel *kernel, int threads,
                           int shared_bytes, int *out) {
  PN_TRY(pn_gpu_enter(device));
  void *function = ((pn_gpu_kernel *)kernel)->function;
  return PN_GPU_CALL(device, occupancy(out, function, threads, (size_t)shared_bytes), INSPECTING);
}
