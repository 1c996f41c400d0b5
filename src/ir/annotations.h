// What a program says about how its arrays lie on the devices: the partitioner's input.
#pragma once

#include "ir/ir.h"

// An axis of a mesh, or a part of one. A device's coordinate along it is its place / stride % size.
// Axes of size 1 are left out of every list.
typedef struct {
  int64_t size, stride;
} pn_mesh_axis;

typedef PN_LIST(pn_mesh_axis) pn_mesh_axes;

// One without axes holds each array whole on every device.
typedef struct {
  pn_mesh_axes axes;
  pn_ints order; // The device at each place, or empty if places are indices.
} pn_mesh;

typedef struct {
  pn_mesh_axes axes; // Major first.
  bool open;         // Propagation may add further ones.
  int64_t priority;  // Lower ones propagate first.
} pn_stated_dim;

typedef struct {
  const pn_mesh *mesh;
  PN_LIST(pn_stated_dim) dims;
  pn_mesh_axes replicated; // Propagation must not add these.
  // The array is what the devices along these hold, combined by `reduction`.
  pn_mesh_axes unreduced;
  pn_op reduction;
} pn_stated_sharding;

typedef enum {
  PN_CONSTRAINT,     // sharding: the result lies as stated.
  PN_SHARDING_GROUP, // sharding, with no use: the operands of a group's nodes should lie alike.
  PN_MANUAL,         // manual: the region sees only its device's part along the manual axes.
} pn_annotation_kind;

// A sharding or manual node's attribute is the position of one of these in `of_nodes`.
typedef struct {
  pn_annotation_kind kind;
  // A constraint's, where NULL leaves it open; or those of a manual node's operands and results.
  PN_LIST(const pn_stated_sharding *) shardings;
  bool forward, backward; // The ways that propagation may pass a constraint.
  int64_t group;          // Its name.
  const pn_mesh *mesh;
  pn_mesh_axes manual;
} pn_annotation;

// A channel to the host that one device serves for all. Device 0 serves those not listed.
typedef struct {
  int64_t channel, device;
} pn_host_channel;

typedef struct pn_annotations {
  PN_LIST(pn_annotation) of_nodes;
  PN_LIST(const pn_mesh *) meshes;
  PN_LIST(pn_host_channel) channels;
  const pn_stated_sharding **parameters, **results; // NULL where nothing is stated.
} pn_annotations;
