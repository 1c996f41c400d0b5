#include "device/sequence.h"

#include "base/memory.h"
#include "base/numbers.h"

static int body_count(const pn_item *item) {
  return item->kind == PN_ITEM_CONTROL ? pn_control_bodies(item->control)
                                       : item->kind == PN_ITEM_NESTED;
}

// What a sequence of this one item would know of itself.
static pn_sequence traits_of(const pn_item *item) {
  pn_sequence traits = {.needs_host = item->kind == PN_ITEM_UPLOAD || item->kind == PN_ITEM_CALL};
  for (int i = 0; i < body_count(item); i++) {
    const pn_sequence *body = &item->bodies[i];
    traits.depth = (int)pn_max(traits.depth, body->depth + 1);
    traits.control_depth =
        (int)pn_max(traits.control_depth, body->control_depth + (item->kind == PN_ITEM_CONTROL));
    traits.needs_host |= body->needs_host;
  }
  return traits;
}

static void append(pn_arena *arena, pn_sequence *sequence, const pn_item *item) {
  pn_sequence traits = traits_of(item);
  if (traits.depth > PN_MOST_SEQUENCE_DEPTH) {
    pn_raise(arena, PN_INVALID_ARGUMENT, "command buffers nest at most %d deep",
             PN_MOST_SEQUENCE_DEPTH);
  }
  pn_item copy = *item;
  copy.graph = NULL;
  if (item->kind == PN_ITEM_LAUNCH) {
    pn_launch *launch = &copy.launch;
    size_t count = (size_t)launch->word_count;
    launch->words = PN_COPY_ARRAY(arena, uint64_t, launch->words, count);
    if (launch->extents) launch->extents = PN_COPY_ARRAY(arena, int64_t, launch->extents, count);
    if (launch->shape) launch->shape = PN_COPY_ARRAY(arena, pn_launch_shape, launch->shape, 1);
  }
  if (item->kind == PN_ITEM_UPLOAD)
    copy.from = (pn_pointer)pn_arena_copy(arena, (void *)item->from, (size_t)item->size, 1);
  copy.bodies = PN_NEW_ARRAY(arena, pn_sequence, (size_t)body_count(item));
  for (int i = 0; i < body_count(item); i++) {
    PN_EACH (inner, item->bodies[i].items) append(arena, &copy.bodies[i], inner);
  }
  PN_PUSH(arena, &sequence->items, copy);
  sequence->depth = (int)pn_max(sequence->depth, traits.depth);
  sequence->control_depth = (int)pn_max(sequence->control_depth, traits.control_depth);
  sequence->needs_host |= traits.needs_host;
}

typedef struct {
  pn_sequence *sequence;
  const pn_item *item;
} addition;

static void add(pn_arena *arena, void *context) {
  append(arena, ((addition *)context)->sequence, ((addition *)context)->item);
}

pn_status pn_sequence_add(pn_arena *arena, pn_sequence *sequence, const pn_item *item) {
  return pn_arena_try(arena, add, &(addition){sequence, item});
}

// The most parallel branches in a graph: half of what a pn_branch holds, as traced work may fork.
enum { MOST_LANES = 8 };

// Where items go: to a stream, or with `lanes` into a graph that may have so many branches.
typedef struct {
  pn_device *device;
  pn_native_stream *stream;
  int lanes;
} outlet;

static pn_status issue(outlet out, const pn_item *item);

// Items that need no order among themselves take turns at the lanes, and share out what is left.
static pn_status issue_side_by_side(outlet out, const pn_item *items, int count) {
  const pn_graph_calls *graphs = out.device->backend->graphs;
  int lanes = (int)pn_min(count, out.lanes);
  pn_branch start, ends[MOST_LANES];
  out.lanes /= lanes;
  PN_TRY(graphs->current_branch(out.device, out.stream, &start));
  for (int lane = 0; lane < lanes; lane++) {
    PN_TRY(graphs->follow(out.device, out.stream, &start, 1));
    for (int i = lane; i < count; i += lanes) PN_TRY(issue(out, &items[i]));
    PN_TRY(graphs->current_branch(out.device, out.stream, &ends[lane]));
  }
  return graphs->follow(out.device, out.stream, ends, lanes);
}

static pn_status issue_all(outlet out, const pn_item *items, int count) {
  for (int i = 0, taken; i < count; i += taken) {
    taken = 1;
    if (items[i].graph && !out.lanes) {
      taken = items[i].span;
      PN_TRY(out.device->backend->graphs->replay(out.device, out.stream, items[i].graph));
      continue;
    }
    while (out.lanes > 1 && i + taken < count && items[i + taken].beside) taken++;
    PN_TRY(taken > 1 ? issue_side_by_side(out, &items[i], taken) : issue(out, &items[i]));
  }
  return NULL;
}

static pn_status issue_body(outlet out, const pn_item *item, int64_t index) {
  return issue_all(out, item->bodies[index].items.at, item->bodies[index].items.count);
}

typedef struct {
  pn_device *device;
  const pn_item *item;
  int span; // 0 to record the item's bodies.
} recording;

static pn_status record(void *context, pn_native_stream *stream, int index) {
  const recording *job = context;
  outlet out = {job->device, stream, MOST_LANES};
  return job->span ? issue_all(out, job->item, job->span) : issue_body(out, job->item, index);
}

static pn_status steer_from_host(outlet out, const pn_item *item) {
  const pn_backend *backend = out.device->backend;
  pn_control control = item->control;
  for (int trip = 0;; trip++) {
    int64_t body = 0;
    if (control.kind == PN_CONTROL_FOR) {
      PN_TRY(backend->fill(out.device, out.stream, control.address, (uint32_t)trip, 4, 1));
      if (trip == control.count) return NULL;
    } else {
      uint32_t value = 0;
      PN_TRY(backend->download(out.device, out.stream, &value, control.address,
                               control.kind == PN_CONTROL_CASE ? 4 : 1));
      if (control.kind == PN_CONTROL_WHILE && !value) return NULL;
      body = pn_min(value, pn_control_bodies(control) - 1);
      trip = 0; // A while may make more trips than an int can count.
    }
    PN_TRY(issue_body(out, item, body));
    if (!pn_control_loops(control)) return NULL;
  }
}

static pn_status issue(outlet out, const pn_item *item) {
  pn_device *device = out.device;
  const pn_backend *backend = device->backend;
  switch (item->kind) {
  case PN_ITEM_LAUNCH: return backend->launch(device, out.stream, &item->launch);
  case PN_ITEM_COPY: return backend->copy(device, out.stream, item->to, item->from, item->size);
  case PN_ITEM_UPLOAD:
    return backend->upload(device, out.stream, item->to, (void *)item->from, item->size);
  case PN_ITEM_FILL:
    return backend->fill(device, out.stream, item->to, item->pattern, item->width,
                         item->size / item->width);
  case PN_ITEM_CALL:
    if (!backend->synchronous)
      return backend->call_host(device, out.stream, item->call, item->context);
    item->call(item->context);
    return NULL;
  case PN_ITEM_TRACE: {
    int result = item->trace(out.stream, item->context);
    return result ? pn_fail(PN_CANCELLED, "a traced function returned %d", result) : NULL;
  }
  case PN_ITEM_NESTED: return issue_body(out, item, 0);
  case PN_ITEM_CONTROL: break;
  }
  if (!out.lanes) return steer_from_host(out, item);
  return backend->graphs->record_control(device, out.stream, item->control, record,
                                         &(recording){device, item, 0});
}

pn_status pn_item_issue(pn_device *device, pn_native_stream *stream, const pn_item *item) {
  return issue((outlet){device, stream, 0}, item);
}

static bool fits_graph(const pn_graph_calls *graphs, const pn_item *item) {
  if (!graphs) return false;
  pn_sequence traits = traits_of(item);
  return !traits.needs_host &&
         traits.control_depth <= (graphs->record_control ? PN_MOST_CONDITIONAL_DEPTH : 0);
}

typedef struct {
  pn_device *device;
  pn_graph_set *set;
  int used; // Of the set's graphs. The nth stretch of a sequence takes the nth of the last one.
} builder;

static pn_status build_graph(builder *b, pn_item *first, int span) {
  const pn_graph_calls *graphs = b->device->backend->graphs;
  pn_graph_set *set = b->set;
  if (b->used == set->count) {
    void *grown = pn_realloc(set->at, (size_t)(set->count + 1) * sizeof(pn_device_graph *));
    if (!grown) return pn_out_of_memory();
    set->at = grown;
    set->at[set->count++] = NULL;
  }
  pn_device_graph **graph = &set->at[b->used++];
  recording job = {b->device, first, span};
  bool updated = false;
  if (*graph && graphs->update) PN_TRY(graphs->update(b->device, record, &job, *graph, &updated));
  if (!updated) {
    if (*graph) graphs->destroy(b->device, *graph);
    *graph = NULL;
    PN_TRY(graphs->record(b->device, record, &job, graph));
  }
  ++*(updated ? &set->updates : &set->builds);
  first->graph = *graph;
  first->span = span;
  return NULL;
}

static pn_status build(builder *b, pn_sequence *sequence) {
  const pn_graph_calls *graphs = b->device->backend->graphs;
  for (int i = 0, span; i < sequence->items.count; i += (int)pn_max(span, 1)) {
    pn_item *item = &sequence->items.at[i];
    for (span = 0; i + span < sequence->items.count && fits_graph(graphs, item + span);) span++;
    if (span) {
      PN_TRY(build_graph(b, item, span));
      continue;
    }
    b->set->host_decides |= item->kind == PN_ITEM_CONTROL && item->control.kind != PN_CONTROL_FOR;
    for (int body = 0; body < body_count(item); body++) PN_TRY(build(b, &item->bodies[body]));
  }
  return NULL;
}

static void keep_graphs(pn_device *device, pn_graph_set *set, int count) {
  while (set->count > count) {
    pn_device_graph *graph = set->at[--set->count];
    if (graph) device->backend->graphs->destroy(device, graph);
  }
}

pn_status pn_sequence_build(pn_device *device, pn_sequence *sequence, pn_graph_set *set) {
  builder b = {device, set, 0};
  set->host_decides = false;
  pn_status status = build(&b, sequence);
  keep_graphs(device, set, status ? 0 : b.used);
  return status;
}

void pn_graph_set_destroy(pn_device *device, pn_graph_set *set) {
  keep_graphs(device, set, 0);
  pn_free(set->at);
}
