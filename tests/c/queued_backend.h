// A backend that behaves like a GPU, so that the runtime's use of one is tested everywhere.
//
// Work waits in a queue and is done by the sim backend only when someone polls, one piece at a
// time. Graphs are recorded with their addresses, and run their branches in the least expected
// order.
#pragma once

#include <pthread.h>

#include "base/numbers.h"
#include "check.h"
#include "device/device.h"

typedef enum {
  NODE_LAUNCH,
  NODE_COPY,
  NODE_AWAIT,
  NODE_GEMM,
  NODE_GRAPH,
  NODE_WHILE,
  NODE_CASE,
  NODE_IF,
  NODE_FOR
} node_kind;

typedef struct node {
  node_kind kind;
  pn_launch launch;
  uint64_t words[8];
  int64_t extents[8], size;
  void *owned_source;
  pn_native_stream *bodies[4];
  int body_count;
  pn_branch after;
  bool done;
} node;

// A graph is the stream that it was recorded into.
struct pn_native_stream {
  node **nodes;
  int count, done;
  pn_branch frontier;
};

struct pn_fence {
  pn_native_stream *stream;
  int position;
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pn_backend queued_backend;
static struct {
  _Atomic int graphs, largest_graph, conditionals, forks, chained, launches, modules, allocations;
} counted;
static pn_status queued_fault;

static inline void run_graph(pn_device *device, pn_native_stream *graph);

// c = a b, all square and row-major.
static inline void multiply(const float *a, const float *b, float *c, int64_t n) {
  for (int64_t i = 0; i < n * n; i++) {
    c[i] = 0;
    for (int64_t k = 0; k < n; k++) c[i] += a[i / n * n + k] * b[k * n + i % n];
  }
}

static inline void run_node(pn_device *device, const node *work) {
  void *first = (void *)work->words[0], *second = (void *)work->words[1];
  if (queued_fault) return;
  switch (work->kind) {
  case NODE_LAUNCH: queued_fault = pn_sim_backend.launch(device, NULL, &work->launch); break;
  case NODE_COPY: memcpy(first, second, (size_t)work->size); break;
  case NODE_AWAIT:
    for (pn_native_stream *other = first; other->done < work->size;)
      run_node(device, other->nodes[other->done++]);
    break;
  case NODE_GEMM: multiply(first, second, (float *)work->words[2], work->size); break;
  case NODE_GRAPH: run_graph(device, work->bodies[0]); break;
  case NODE_CASE:
    run_graph(device, work->bodies[pn_min(*(uint32_t *)first, work->body_count - 1)]);
    break;
  case NODE_IF: run_graph(device, work->bodies[*(uint8_t *)first != 0]); break;
  case NODE_FOR:
    for (int32_t *trip = memset(first, 0, 4); *trip < work->size; ++*trip)
      run_graph(device, work->bodies[0]);
    break;
  case NODE_WHILE:
    while (*(uint8_t *)first && !queued_fault) run_graph(device, work->bodies[0]);
  }
}

static inline void run_after_needs(pn_device *device, node *work) {
  if (work->done) return;
  for (int i = work->after.count - 1; i >= 0; i--) run_after_needs(device, work->after.nodes[i]);
  run_node(device, work);
  work->done = true;
}

static inline void run_graph(pn_device *device, pn_native_stream *graph) {
  for (int i = 0; i < graph->count; i++) graph->nodes[i]->done = false;
  for (int i = graph->count - 1; i >= 0; i--) run_after_needs(device, graph->nodes[i]);
}

// Does at most `most` pieces of work, and returns how many the stream has done.
static inline int advance_queue(pn_device *device, int most) {
  pthread_mutex_lock(&queue_lock);
  pn_native_stream *stream = device->stream;
  while (most-- && stream->done < stream->count) run_node(device, stream->nodes[stream->done++]);
  int done = stream->done;
  pthread_mutex_unlock(&queue_lock);
  return done;
}

static inline pn_status enqueue(pn_native_stream *stream, node work) {
  node *added = malloc(sizeof work);
  *added = work;
  added->launch.words = added->words;
  added->launch.extents = added->extents;
  pthread_mutex_lock(&queue_lock);
  added->after = stream->frontier;
  stream->frontier = (pn_branch){{added}, 1};
  void *grown =
      realloc(stream->nodes, (size_t)pn_ceil_power_of_two(stream->count + 1) * sizeof added);
  CHECK(grown);
  stream->nodes = grown;

  stream->nodes[stream->count++] = added;
  pthread_mutex_unlock(&queue_lock);
  return NULL;
}

static inline void free_stream(pn_native_stream *stream) {
  for (int i = 0; i < stream->count; i++) {
    for (int j = 0; j < stream->nodes[i]->body_count; j++) free_stream(stream->nodes[i]->bodies[j]);
    free(stream->nodes[i]->owned_source);
    free(stream->nodes[i]);
  }
  free(stream->nodes);
  free(stream);
}

static inline pn_status queued_open(int ordinal, pn_device **out) {
  PN_TRY(pn_sim_backend.open(ordinal, out));
  (*out)->backend = &queued_backend;
  (*out)->stream = calloc(1, sizeof(pn_native_stream));
  return NULL;
}

static inline void queued_close(pn_device *device) {
  free_stream(device->stream);
  pn_sim_backend.close(device);
}

static inline pn_status queued_allocate(pn_device *device, pn_memory memory, int64_t size,
                                        pn_pointer *out) {
  counted.allocations++;
  return pn_sim_backend.allocate(device, memory, size, out);
}

static inline pn_status queued_load(pn_device *device, const pn_image *image,
                                    pn_device_module **out) {
  counted.modules++;
  return pn_sim_backend.load(device, image, out);
}

static inline pn_status queued_launch(pn_device *device, pn_native_stream *stream,
                                      const pn_launch *launch) {
  node work = {NODE_LAUNCH, .launch = *launch};
  memcpy(work.words, launch->words, (size_t)launch->word_count * sizeof(uint64_t));
  memcpy(work.extents, launch->extents, (size_t)launch->word_count * sizeof(int64_t));
  CHECK(!launch->chained ||
        (stream->frontier.count == 1 && ((node *)stream->frontier.nodes[0])->kind == NODE_LAUNCH));
  counted.chained += launch->chained;
  counted.launches += stream == device->stream;
  return enqueue(stream, work);
}

static inline pn_status queued_copy(pn_device *device, pn_native_stream *stream, pn_pointer to,
                                    pn_pointer from, int64_t size) {
  (void)device;
  return enqueue(stream, (node){NODE_COPY, .words = {to, from}, .size = size});
}

static inline pn_status queued_upload(pn_device *device, pn_native_stream *stream, pn_pointer to,
                                      const void *from, int64_t size) {
  (void)device;
  void *copy = memcpy(malloc((size_t)size), from, (size_t)size);
  return enqueue(stream, (node){NODE_COPY, .words = {to, (pn_pointer)copy}, .size = size,
                                .owned_source = copy});
}

static inline pn_status queued_fill(pn_device *device, pn_native_stream *stream, pn_pointer to,
                                    uint32_t pattern, int width, int64_t count) {
  void *copy = malloc((size_t)(width * count));
  CHECK_OK(pn_sim_backend.fill(device, NULL, (pn_pointer)copy, pattern, width, count));
  return enqueue(stream, (node){NODE_COPY, .words = {to, (pn_pointer)copy}, .size = width * count,
                                .owned_source = copy});
}

static inline pn_status fault_status(void) {
  pthread_mutex_lock(&queue_lock);
  pn_status status = pn_status_copy(queued_fault);
  pthread_mutex_unlock(&queue_lock);
  return status;
}

static inline pn_status queued_download(pn_device *device, pn_native_stream *stream, void *to,
                                        pn_pointer from, int64_t size) {
  if (stream) advance_queue(device, INT32_MAX);
  memcpy(to, (void *)from, (size_t)size);
  return fault_status();
}

static inline pn_status queued_create_fence(pn_device *device, pn_fence **out) {
  (void)device;
  *out = calloc(1, sizeof **out);
  return NULL;
}

static inline void queued_destroy_fence(pn_device *device, pn_fence *fence) {
  (void)device;
  free(fence);
}

static inline pn_status queued_signal(pn_device *device, pn_native_stream *stream,
                                      pn_fence *fence) {
  (void)device;
  pthread_mutex_lock(&queue_lock);
  *fence = (pn_fence){stream, stream->count};
  pthread_mutex_unlock(&queue_lock);
  return NULL;
}

static inline pn_status queued_await(pn_device *device, pn_native_stream *stream, pn_fence *fence) {
  (void)device;
  pthread_mutex_lock(&queue_lock);
  pn_fence latest = *fence;
  pthread_mutex_unlock(&queue_lock);
  return enqueue(stream,
                 (node){NODE_AWAIT, .words = {(uint64_t)latest.stream}, .size = latest.position});
}

static inline pn_status queued_poll(pn_device *device, pn_fence *fence, bool *reached) {
  *reached = advance_queue(device, 1) >= fence->position;
  return fault_status();
}

static inline pn_status record_into(pn_native_stream **graph, pn_record_body body, void *context,
                                    int index) {
  *graph = calloc(1, sizeof **graph);
  pn_status status = body(context, *graph, index);
  counted.largest_graph = (int)pn_max(counted.largest_graph, (*graph)->count);
  return status;
}

static inline pn_status queued_record(pn_device *device, pn_record_body body, void *context,
                                      pn_device_graph **out) {
  (void)device;
  counted.graphs++;
  pn_native_stream *graph;
  pn_status status = record_into(&graph, body, context, 0);
  status ? free_stream(graph) : (void)(*out = (pn_device_graph *)graph);
  return status;
}

static inline pn_status queued_replay(pn_device *device, pn_native_stream *stream,
                                      pn_device_graph *graph) {
  (void)device;
  return enqueue(stream, (node){NODE_GRAPH, .bodies = {(pn_native_stream *)graph}});
}

static inline void queued_destroy_graph(pn_device *device, pn_device_graph *graph) {
  advance_queue(device, INT32_MAX);
  free_stream((pn_native_stream *)graph);
}

static inline pn_status record_bodies(pn_native_stream *stream, node work, pn_record_body body,
                                      void *context) {
  counted.conditionals++;
  pn_status status = NULL;
  int recorded = 0;
  for (; recorded < work.body_count && !status; recorded++)
    status = record_into(&work.bodies[recorded], body, context, recorded);
  work.body_count = recorded;
  CHECK_OK(enqueue(stream, work)); // Even a part, since the stream frees it.
  return status;
}

static inline pn_status queued_control(pn_device *device, pn_native_stream *stream,
                                       pn_control control, pn_record_body body, void *context) {
  (void)device;
  node_kind kinds[] = {NODE_WHILE, NODE_CASE, NODE_IF, NODE_FOR};
  node work = {kinds[control.kind], .words = {control.address}, .size = control.count,
               .body_count = pn_control_bodies(control)};
  return record_bodies(stream, work, body, context);
}

static inline pn_status queued_branch(pn_device *device, pn_native_stream *stream, pn_branch *out) {
  (void)device;
  *out = stream->frontier;
  return NULL;
}

static inline pn_status queued_follow(pn_device *device, pn_native_stream *stream,
                                      const pn_branch *branches, int count) {
  (void)device;
  counted.forks++;
  pn_branch *joined = &stream->frontier;
  joined->count = 0;
  for (const pn_branch *branch = branches; branch < branches + count; branch++) {
    for (int i = 0; i < branch->count; i++) joined->nodes[joined->count++] = branch->nodes[i];
  }
  return NULL;
}

typedef struct {
  pn_prepared base;
  int64_t size;
} queued_gemm;

static inline pn_status run_gemm(pn_prepared *prepared, const pn_routine_call *call) {
  return enqueue(
      call->stream,
      (node){NODE_GEMM, .words = {call->operands[0], call->operands[1], call->results[0]},
             .size = ((queued_gemm *)prepared)->size});
}

static inline void destroy_gemm(pn_prepared *prepared) { free(prepared); }

static inline pn_status prepare_gemm(pn_device *device, const pn_routine *routine,
                                     pn_prepared **out) {
  (void)device;
  queued_gemm *gemm = malloc(sizeof *gemm);
  *gemm = (queued_gemm){{run_gemm, destroy_gemm, true}, routine->gemm.n};
  *out = &gemm->base;
  return NULL;
}

static inline pn_status queued_finish(pn_device *device, pn_native_stream *stream) {
  (void)stream;
  advance_queue(device, INT32_MAX);
  return NULL;
}

// Its work is done only once another stream's needs it. Queued work may still name it when it is
// destroyed, so it lives as long as the device.
static inline pn_status queued_create_stream(pn_device *device, bool urgent,
                                             pn_native_stream **out) {
  (void)urgent;
  *out = calloc(1, sizeof **out);
  return enqueue(device->stream,
                 (node){NODE_AWAIT, .bodies = {*out}, .body_count = 1, .words = {(uint64_t)*out}});
}

static inline void queued_destroy_stream(pn_device *device, pn_native_stream *stream) {
  (void)device, (void)stream;
}

static inline const pn_backend *make_queued_backend(void) {
  static const pn_graph_calls graphs = {queued_record,        NULL,           queued_replay,
                                        queued_destroy_graph, queued_control, queued_branch,
                                        queued_follow};
  static pn_library_bindings libraries;
  libraries = (pn_library_bindings){prepare_gemm, pn_host_libraries.close};
  const pn_backend *sim = &pn_sim_backend;
  queued_backend = (pn_backend){.name = "queued",
                                .libraries = &libraries,
                                .graphs = &graphs,
                                .count = sim->count,
                                .open = queued_open,
                                .close = queued_close,
                                .allocate = queued_allocate,
                                .free = sim->free,
                                .upload = queued_upload,
                                .download = queued_download,
                                .copy = queued_copy,
                                .fill = queued_fill,
                                .load = queued_load,
                                .unload = sim->unload,
                                .find_kernel = sim->find_kernel,
                                .drop_kernel = sim->drop_kernel,
                                .launch = queued_launch,
                                .memory = sim->memory,
                                .create_stream = queued_create_stream,
                                .destroy_stream = queued_destroy_stream,
                                .finish = queued_finish,
                                .create_fence = queued_create_fence,
                                .destroy_fence = queued_destroy_fence,
                                .signal = queued_signal,
                                .await = queued_await,
                                .poll = queued_poll};
  return &queued_backend;
}
