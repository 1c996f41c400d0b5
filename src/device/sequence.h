// A sequence: work for a stream, as plain data. This is what a command buffer holds.
//
// One routine issues a sequence, whether to a stream or into a graph that is being recorded. Each
// stretch that the backend's graphs can hold becomes one, and the host issues the rest. So a
// backend without graphs, or without conditional nodes, has nothing to add.
#pragma once

#include "device/device.h"

enum { PN_MOST_SEQUENCE_DEPTH = 32 };

typedef struct pn_sequence pn_sequence;

typedef struct {
  enum {
    PN_ITEM_LAUNCH,
    PN_ITEM_COPY,
    PN_ITEM_UPLOAD, // `from` is any host memory.
    PN_ITEM_FILL,
    PN_ITEM_CALL,   // The host calls `call` when the stream gets there.
    PN_ITEM_TRACE,  // The user's `trace` adds work of its own to the stream or the recording.
    PN_ITEM_NESTED, // Runs body 0.
    PN_ITEM_CONTROL,
  } kind;
  bool beside; // It need not follow the item before it, only what that one follows.
  union {
    pn_launch launch;
    struct {
      pn_pointer to, from;
      int64_t size;
      uint32_t pattern;
      int width;
    };
    struct {
      void (*call)(void *context);
      int (*trace)(void *stream, void *context);
      void *context;
    };
    pn_control control;
  };
  pn_sequence *bodies;
  pn_device_graph *graph; // If set, it stands for `span` items from this one on.
  int span;
} pn_item;

// Zeroes are an empty one.
struct pn_sequence {
  PN_LIST(pn_item) items;
  int depth, control_depth; // Of the bodies within.
  bool needs_host;          // It holds an upload or a call, which no graph can.
};

// Appends a copy of `item` and of all that it points to, but for its graphs.
pn_status pn_sequence_add(pn_arena *arena, pn_sequence *sequence, const pn_item *item);

// The graphs of a sequence, which pass on to the next one that is built with them. Zero-initialise.
typedef struct {
  pn_device_graph **at;
  int count;
  int builds, updates;
  bool host_decides; // Some predicate or index is left for the host to read.
} pn_graph_set;

// Gives a fresh sequence its graphs, by updating those of `set` where it can. Counts as a call on
// the main stream. After a failure the sequence cannot be issued.
pn_status pn_sequence_build(pn_device *device, pn_sequence *sequence, pn_graph_set *set);
void pn_graph_set_destroy(pn_device *device, pn_graph_set *set);

// Stream. Replays the graphs that the item's bodies have.
pn_status pn_item_issue(pn_device *device, pn_native_stream *stream, const pn_item *item);
