// The hip backend's tracer: roctracer for traces, and ROCTX for rocprof.
//
// A record of activity names the call that launched it, and a callback on the calling thread notes
// each call's tag and device. Records do not name a graph's nodes, so those go by their symbols.
#include "device/tracer.h"

#include <stdlib.h>

#include "device/gpu/notes.h"
#include "device/hip/hip.h"
#include "device/hip/roctracer.h"

enum { BUFFER_BYTES = 4 << 20 };

static struct { PN_ROCTRACER_SYMBOLS(PN_SYMBOL_FIELD) } roctracer;
static const char *const roctracer_symbols[] = {PN_ROCTRACER_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib roctracer_library =
    PN_ROCM_DYLIB("roctracer", &roctracer, roctracer_symbols, "libroctracer64.so.4");

static struct { PN_ROCTX_SYMBOLS(PN_SYMBOL_FIELD) } roctx;
static const char *const roctx_symbols[] = {PN_ROCTX_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib roctx_library =
    PN_ROCM_DYLIB("ROCTX", &roctx, roctx_symbols, "librocprofiler-sdk-roctx.so.1",
                  "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4");

static void *pool;
static int64_t clock_offset;

static void on_call(uint32_t domain, uint32_t id, const void *data, void *context) {
  (void)domain, (void)id;
  const pn_hip_api_data_t *call = data;
  if (call->phase != PN_ACTIVITY_API_PHASE_ENTER) return;
  pn_note(PN_TAG_OF_CALL, call->correlation_id, ((const pn_trace_sink *)context)->current_tag());
  pn_note(PN_DEVICE_OF_CALL, call->correlation_id, (uint32_t)pn_hip_entered);
}

static pn_activity_kind kind_of(const pn_activity_record_t *record) {
  if (record->op == PN_HIP_OP_ID_DISPATCH) return PN_ACTIVITY_KERNEL;
  switch (record->kind) {
  case PN_CL_COMMAND_WRITE_BUFFER: return PN_ACTIVITY_UPLOAD;
  case PN_CL_COMMAND_READ_BUFFER: return PN_ACTIVITY_DOWNLOAD;
  case PN_CL_COMMAND_FILL_BUFFER: return PN_ACTIVITY_FILL;
  default: return PN_ACTIVITY_COPY;
  }
}

// A record's own `device_id` is the kernel driver's number for the GPU, and no ordinal.
static void report(const pn_trace_sink *sink, const pn_activity_record_t *record) {
  if (record->domain != PN_ACTIVITY_DOMAIN_HIP_OPS || record->op > PN_HIP_OP_ID_COPY) return;
  pn_activity activity = {.kind = kind_of(record),
                          .launched = pn_noted(PN_TAG_OF_CALL, record->correlation_id),
                          .ordinal = (int)pn_noted(PN_DEVICE_OF_CALL, record->correlation_id),
                          .stream = (int64_t)record->queue_id,
                          .start = (int64_t)record->begin_ns + clock_offset,
                          .end = (int64_t)record->end_ns + clock_offset};
  if (activity.kind == PN_ACTIVITY_KERNEL) {
    activity.symbol = record->kernel_name ? record->kernel_name : "kernel";
  } else {
    activity.bytes = (int64_t)record->bytes;
  }
  sink->report(&activity);
}

static void on_records(const char *begin, const char *end, void *sink) {
  const pn_activity_record_t *record = (const void *)begin;
  while ((const char *)record < end) {
    report(sink, record);
    if (roctracer.next_record(record, &record)) break;
  }
}

static pn_status status_of(int result) {
  if (!result) return NULL;
  return pn_fail(PN_UNAVAILABLE, "roctracer cannot trace: %s (%d); is another profiler running?",
                 roctracer.error_string(), result);
}

static pn_status stop(void) {
  roctracer.disable_calls(PN_ACTIVITY_DOMAIN_HIP_API);
  roctracer.disable_activity(PN_ACTIVITY_DOMAIN_HIP_OPS);
  pn_status status = status_of(roctracer.flush(pool));
  roctracer.close_pool(pool);
  pn_forget_notes();
  return status;
}

static pn_status start(const pn_trace_sink *sink) {
  uint64_t now = 0;
  PN_TRY(pn_dylib_open(&roctracer_library));
  PN_TRY(status_of(roctracer.now(&now)));
  clock_offset = pn_clock_offset(now);
  pn_roctracer_properties_t properties = {.buffer_size = BUFFER_BYTES,
                                          .buffer_callback_fun = on_records,
                                          .buffer_callback_arg = (void *)sink};
  PN_TRY(status_of(roctracer.open_pool(&properties, &pool)));
  pn_status status =
      status_of(roctracer.enable_calls(PN_ACTIVITY_DOMAIN_HIP_API, on_call, (void *)sink));
  if (!status) status = status_of(roctracer.enable_activity(PN_ACTIVITY_DOMAIN_HIP_OPS, pool));
  if (status) pn_status_destroy(stop());
  return status;
}

// rocprofv3 names its library in the first variable, and its forerunners theirs in the second.
static bool is_watched(void) {
  return (getenv("ROCP_TOOL_LIBRARIES") || getenv("ROCTRACER_DOMAIN")) &&
         pn_dylib_opens(&roctx_library);
}

static void push_range(const char *name) { roctx.push(name); }
static void pop_range(void) { roctx.pop(); }

const pn_tracer pn_hip_tracer = {start, stop, is_watched, push_range, pop_range};
