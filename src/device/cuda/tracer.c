// The cuda backend's tracer: CUPTI for traces, and NVTX for Nsight.
//
// A record of activity names the driver call that launched it and, in a graph, its node. Callbacks
// on the calling thread note the tag of each call and of each new node.
#include "device/tracer.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cuda/cupti.h"
#include "device/cuda/libraries.h"
#include "device/gpu/notes.h"

enum { BUFFER_BYTES = 4 << 20 };

static struct { PN_CUPTI_SYMBOLS(PN_SYMBOL_FIELD) } cupti;
static const char *const cupti_symbols[] = {PN_CUPTI_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib cupti_library = PN_DYLIB("CUPTI", "install it with `pip install nvidia-cuda-cupti`",
                                         &cupti, cupti_symbols, "libcupti.so.13", "libcupti.so.12");

static struct { PN_NVTX_SYMBOLS(PN_SYMBOL_FIELD) } nvtx;
static const char *const nvtx_symbols[] = {PN_NVTX_SYMBOLS(PN_SYMBOL_NAME)};
static pn_dylib nvtx_library = PN_DYLIB("NVTX", "install it with `pip install nvidia-nvtx`", &nvtx,
                                        nvtx_symbols, "libnvtx3interop.so.1", "libnvToolsExt.so.1");

void pn_describe_cupti(pn_text *out) { pn_dylib_describe(out, &cupti_library); }
void pn_describe_nvtx(pn_text *out) { pn_dylib_describe(out, &nvtx_library); }

static const int kinds[] = {PN_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, PN_CUPTI_ACTIVITY_KIND_MEMCPY,
                            PN_CUPTI_ACTIVITY_KIND_MEMCPY2, PN_CUPTI_ACTIVITY_KIND_MEMSET};

static _Atomic(const pn_trace_sink *) sink;
static void *subscriber;
static int64_t clock_offset; // Another user of CUPTI may have given it a clock of its own.

static uint64_t id_of(void *node) {
  uint64_t id = 0;
  cupti.node_id(node, &id);
  return id;
}

// Building a graph clones its nodes, and it is the clones that run.
static void on_callback(void *user, int domain, uint32_t id, const void *data) {
  pn_trace_tag tag = ((const pn_trace_sink *)user)->current_tag();
  if (!tag) return;
  if (domain == PN_CUPTI_CB_DOMAIN_DRIVER_API) {
    const pn_cupti_call *call = data;
    if (call->callbackSite == PN_CUPTI_API_ENTER) pn_note(PN_TAG_OF_CALL, call->correlationId, tag);
  } else if (domain == PN_CUPTI_CB_DOMAIN_RESOURCE) {
    const pn_cupti_graph *graph = ((const pn_cupti_resource *)data)->resourceDescriptor;
    if (id == PN_CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
      tag = pn_noted(PN_TAG_OF_NODE, id_of(graph->originalNode));
    pn_note(PN_TAG_OF_NODE, id_of(graph->node), tag);
  }
}

// The fields that all records have, each at a place of its own.
#define ACTIVITY(record, ...)                                                                \
  (pn_activity) {                                                                            \
    .launched = pn_noted(PN_TAG_OF_CALL, (record)->correlationId),                           \
    .recorded = (record)->graphNodeId ? pn_noted(PN_TAG_OF_NODE, (record)->graphNodeId) : 0, \
    .ordinal = (int)(record)->deviceId, .stream = (record)->streamId,                        \
    .start = (int64_t)(record)->start, .end = (int64_t)(record)->end, __VA_ARGS__            \
  }

static pn_activity_kind direction_of(const pn_cupti_copy *copy) {
  switch (copy->copyKind) {
  case PN_CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return PN_ACTIVITY_UPLOAD;
  case PN_CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return PN_ACTIVITY_DOWNLOAD;
  case PN_CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: return PN_ACTIVITY_PEER_COPY;
  default: return PN_ACTIVITY_COPY;
  }
}

static pn_activity activity_of(const void *record) {
  const pn_cupti_kernel *kernel = record;
  const pn_cupti_copy *copy = record;
  const pn_cupti_peer_copy *peer = record;
  const pn_cupti_fill *fill = record;
  switch (*(const int *)record) {
  case PN_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
    return ACTIVITY(kernel, .kind = PN_ACTIVITY_KERNEL, .symbol = kernel->name,
                    .blocks = {kernel->gridX, kernel->gridY, kernel->gridZ},
                    .threads = {kernel->blockX, kernel->blockY, kernel->blockZ},
                    .registers = kernel->registersPerThread,
                    .shared_bytes = kernel->staticSharedMemory + kernel->dynamicSharedMemory);
  case PN_CUPTI_ACTIVITY_KIND_MEMCPY:
    return ACTIVITY(copy, .kind = direction_of(copy), .bytes = (int64_t)copy->bytes);
  case PN_CUPTI_ACTIVITY_KIND_MEMCPY2:
    return ACTIVITY(peer, .kind = PN_ACTIVITY_PEER_COPY, .bytes = (int64_t)peer->bytes);
  case PN_CUPTI_ACTIVITY_KIND_MEMSET:
    return ACTIVITY(fill, .kind = PN_ACTIVITY_FILL, .bytes = (int64_t)fill->bytes);
  default: return (pn_activity){0};
  }
}

// Without a buffer, CUPTI drops the records.
static void on_request(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = pn_malloc(BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void on_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t filled) {
  (void)context, (void)stream, (void)size;
  const pn_trace_sink *to = sink;
  for (void *record = NULL; to && cupti.next_record(buffer, filled, &record) == 0;) {
    pn_activity activity = activity_of(record);
    if (!activity.start || activity.end < activity.start) continue; // It had not ended.
    activity.start += clock_offset;
    activity.end += clock_offset;
    to->report(&activity);
  }
  pn_free(buffer);
}

static pn_status status_of(int result) {
  if (!result) return NULL;
  const char *text = "unknown error";
  cupti.error_string(result, &text);
  return pn_fail(PN_UNAVAILABLE, "CUPTI cannot trace: %s (%d); is another profiler running?", text,
                 result);
}

static pn_status enable(void) {
  uint64_t theirs = 0;
  PN_TRY(status_of(cupti.now(&theirs)));
  clock_offset = pn_clock_offset(theirs);
  PN_TRY(status_of(cupti.enable_domain(1, subscriber, PN_CUPTI_CB_DOMAIN_DRIVER_API)));
  PN_TRY(status_of(cupti.enable_callback(1, subscriber, PN_CUPTI_CB_DOMAIN_RESOURCE,
                                         PN_CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)));
  PN_TRY(status_of(cupti.enable_callback(1, subscriber, PN_CUPTI_CB_DOMAIN_RESOURCE,
                                         PN_CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)));
  PN_TRY(status_of(cupti.use_buffers(on_request, on_complete)));
  for (int i = 0; i < PN_COUNT_OF(kinds); i++) PN_TRY(status_of(cupti.enable(kinds[i])));
  return NULL;
}

static pn_status stop(void) {
  for (int i = 0; i < PN_COUNT_OF(kinds); i++) cupti.disable(kinds[i]);
  pn_status status = status_of(cupti.flush(PN_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  cupti.unsubscribe(subscriber);
  sink = NULL;
  pn_forget_notes();
  return status;
}

static pn_status start(const pn_trace_sink *to) {
  PN_TRY(pn_dylib_open(&cupti_library));
  PN_TRY(status_of(cupti.subscribe(&subscriber, on_callback, (void *)to)));
  sink = to;
  pn_status status = enable();
  if (status) pn_status_destroy(stop());
  return status;
}

// A tool names the library that takes the ranges in this variable.
static bool is_watched(void) {
  return getenv("NVTX_INJECTION64_PATH") && pn_dylib_opens(&nvtx_library);
}

static void push_range(const char *name) { nvtx.push(name); }
static void pop_range(void) { nvtx.pop(); }

const pn_tracer pn_cuda_tracer = {start, stop, is_watched, push_range, pop_range};
