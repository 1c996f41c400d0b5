// Handlers for Shardy's ops, which become annotations for the partitioner.
#include "read/import/sharding.h"

#include <string.h>

#include "base/numbers.h"

// A mesh, with what only the importer needs of it.
typedef struct {
  pn_mesh mesh;
  pn_map axes;    // By name, with those of size 1.
  int64_t device; // The one device that a mesh without axes names, or 0.
} named_mesh;

static const pn_literal *member(const pn_import *import, const pn_literal *record, const char *name,
                                pn_literal_kind kind) {
  const pn_literal *value = pn_find_entry(pn_entries_of(record), name);
  pn_expect(import, value && value->kind == kind, "a mesh or sharding is malformed");
  return value;
}

static pn_entries members(const pn_literal *record, const char *name) {
  return pn_entries_of(pn_find_entry(pn_entries_of(record), name));
}

static int64_t get_size(const pn_import *import, const pn_literal *record, const char *name) {
  int64_t size = member(import, record, name, PN_LITERAL_INTEGER)->integer;
  pn_expect(import, size >= 1 && size <= PN_MOST_DEVICES, "the size of an axis is out of range");
  return size;
}

static void add_axis(pn_arena *arena, pn_mesh_axes *axes, pn_mesh_axis axis) {
  if (axis.size > 1) PN_PUSH(arena, axes, axis);
}

static pn_device_groups groups_along(pn_arena *arena, pn_mesh_axes axes, pn_ints order) {
  int64_t *sizes = PN_NEW_ARRAY(arena, int64_t, axes.count);
  int64_t *strides = PN_NEW_ARRAY(arena, int64_t, axes.count);
  for (int i = 0; i < axes.count; i++) {
    sizes[i] = axes.at[i].size;
    strides[i] = axes.at[i].stride;
  }
  return (pn_device_groups){{sizes, axes.count}, {strides, axes.count}, order};
}

static void read_order(const pn_import *import, named_mesh *named, const pn_literal *ids) {
  int64_t devices = import->importer->devices;
  pn_ints order = pn_device_list(import, ids);
  if (!named->mesh.axes.count) {
    named->device = order.count ? order.at[0] : 0;
    pn_expect(import, named->device >= 0 && named->device < devices, "there is no such device");
    return;
  }
  if (pn_ints_equal(order, pn_ints_range(import->arena, 0, order.count))) return;
  named->mesh.order = order;
  pn_expect(
      import,
      order.count == devices && pn_groups_are_valid(&(pn_device_groups){.order = order}, devices),
      "a mesh must list each device once");
}

static named_mesh *read_mesh(const pn_import *import, const pn_literal *literal) {
  pn_importer *importer = import->importer;
  named_mesh *named = PN_NEW(import->arena, named_mesh);
  pn_entries axes = member(import, literal, "axes", PN_LITERAL_LIST)->entries;
  int64_t stride = 1;
  PN_EACH (axis, axes) {
    stride = pn_min(stride * get_size(import, axis->value, "size"), PN_MOST_DEVICES + 1);
  }
  if (stride > 1 && stride != importer->devices) {
    pn_reject(import, PN_INVALID_ARGUMENT, "a mesh has %d devices, but the program has %d",
              (int)stride, (int)importer->devices);
  }
  PN_EACH (entry, axes) {
    const char *name = member(import, entry->value, "name", PN_LITERAL_STRING)->string;
    pn_mesh_axis *axis = PN_NEW(import->arena, pn_mesh_axis);
    axis->size = get_size(import, entry->value, "size");
    axis->stride = stride /= axis->size;
    *pn_map_slot(import->arena, &named->axes, name, strlen(name)) = axis;
    add_axis(import->arena, &named->mesh.axes, *axis);
  }
  read_order(import, named, pn_find_entry(literal->entries, "device_ids"));
  if (importer->annotations) PN_PUSH(import->arena, &importer->annotations->meshes, &named->mesh);
  return named;
}

void pn_declare_mesh(const pn_import *mesh_op) {
  const char *name = pn_get(mesh_op, "sym_name", PN_LITERAL_STRING)->string;
  *pn_map_slot(mesh_op->arena, &mesh_op->importer->meshes, name, strlen(name)) =
      (void *)pn_get(mesh_op, "mesh", PN_LITERAL_DICTIONARY);
}

// The mesh of a sharding or of groups, read on first use.
static const named_mesh *mesh_of(const pn_import *import, const pn_literal *record) {
  pn_importer *importer = import->importer;
  const pn_literal *mesh = pn_find_entry(pn_entries_of(record), "mesh");
  if (mesh && mesh->kind == PN_LITERAL_STRING) {
    mesh = pn_map_get(&importer->meshes, mesh->string, strlen(mesh->string));
  }
  pn_expect(import, mesh, "there is no such mesh");
  uintptr_t key = (uintptr_t)mesh;
  void **slot = pn_map_slot(import->arena, &importer->read_meshes, &key, sizeof key);
  if (!*slot) *slot = read_mesh(import, mesh);
  return *slot;
}

// Of an axis, or the name of one.
static pn_mesh_axis read_axis(const pn_import *import, const named_mesh *mesh,
                              const pn_literal *axis) {
  const char *name = axis->kind == PN_LITERAL_STRING
                         ? axis->string
                         : member(import, axis, "name", PN_LITERAL_STRING)->string;
  const pn_mesh_axis *whole = pn_map_get(&mesh->axes, name, strlen(name));
  if (!whole) pn_reject(import, PN_INVALID_ARGUMENT, "the mesh has no axis \"%s\"", name);
  const pn_literal *part = pn_find_entry(pn_entries_of(axis), "part");
  if (!part) return *whole;
  int64_t size = get_size(import, part, "size"), major = get_size(import, part, "pre_size") * size;
  pn_expect(import, whole->size % major == 0, "a sub-axis does not divide its axis");
  return (pn_mesh_axis){size, whole->stride * (whole->size / major)};
}

// Also adds them to `all`.
static pn_mesh_axes read_axes(const pn_import *import, const named_mesh *mesh, pn_entries entries,
                              pn_mesh_axes *all) {
  pn_mesh_axes axes = {0};
  PN_EACH (entry, entries) add_axis(import->arena, &axes, read_axis(import, mesh, entry->value));
  PN_EACH (axis, axes) PN_PUSH(import->arena, all, *axis);
  return axes;
}

static void expect_distinct(const pn_import *import, pn_mesh_axes axes) {
  pn_device_groups groups = groups_along(import->arena, axes, (pn_ints){0});
  pn_expect(import, pn_groups_are_valid(&groups, import->importer->devices),
            "it uses an axis twice");
}

pn_device_groups pn_read_mesh_groups(const pn_import *import, const pn_literal *literal) {
  const named_mesh *mesh = mesh_of(import, literal);
  pn_mesh_axes axes = {0};
  read_axes(import, mesh, members(literal, "axes"), &axes);
  return groups_along(import->arena, axes, mesh->mesh.order);
}

const pn_stated_sharding *pn_read_sharding(const pn_import *import, const pn_literal *literal,
                                           pn_type type) {
  static const char *const reduction_names[] = {"sum", "max", "min", NULL};
  static const pn_op reductions[] = {PN_OP_ADD, PN_OP_MAXIMUM, PN_OP_MINIMUM};
  if (!literal) return NULL;
  const named_mesh *mesh = mesh_of(import, literal);
  pn_stated_sharding *stated = PN_NEW(import->arena, pn_stated_sharding);
  pn_entries dims = members(literal, "dims");
  pn_mesh_axes all = {0};
  stated->mesh = &mesh->mesh;
  // That of a single device lists no dimensions, whatever the rank.
  pn_expect(import, dims.count == type.dims.count || !mesh->mesh.axes.count,
            "a sharding's rank differs from its array's");
  for (int d = 0; d < type.dims.count; d++) {
    pn_stated_dim dim = {0};
    if (d < dims.count) {
      const pn_literal *given = dims.at[d].value;
      dim.axes = read_axes(import, mesh, members(given, "axes"), &all);
      dim.open = !member(import, given, "closed", PN_LITERAL_INTEGER)->integer;
      if (pn_find_entry(given->entries, "priority")) {
        dim.priority = pn_max(member(import, given, "priority", PN_LITERAL_INTEGER)->integer, 0);
      }
    }
    PN_PUSH(import->arena, &stated->dims, dim);
  }
  stated->replicated = read_axes(import, mesh, members(literal, "replicated"), &all);
  stated->unreduced = read_axes(import, mesh, members(literal, "unreduced"), &all);
  stated->reduction = reductions[pn_choice_among(
      import, pn_find_entry(literal->entries, "reduction"), reduction_names)];
  expect_distinct(import, all);
  pn_expect(import, type.dtype != PN_TOKEN || !stated->unreduced.count, "a token has no parts");
  return stated;
}

void pn_refuse_gspmd(const pn_import *import) {
  if (!import->importer->annotations) return;
  pn_reject(import, PN_UNIMPLEMENTED,
            "GSPMD's annotations are not supported; lower the program with Shardy's");
}

static pn_attributes annotate(const pn_import *import, pn_annotation annotation) {
  pn_annotations *annotations = import->importer->annotations;
  PN_PUSH(import->arena, &annotations->of_nodes, annotation);
  return (pn_attributes){.annotation = annotations->of_nodes.count - 1};
}

// Scalars get no node unless they are unreduced, which keeps the regions of reductions plain.
static pn_value *constrain(const pn_import *import, pn_value *x, const pn_literal *sharding,
                           bool forward, bool backward) {
  if (!import->importer->annotations) return x;
  const pn_stated_sharding *stated = pn_read_sharding(import, sharding, x->type);
  if (!pn_rank(x) && !(stated && stated->unreduced.count)) return x;
  pn_annotation annotation = {PN_CONSTRAINT, .forward = forward, .backward = backward};
  PN_PUSH(import->arena, &annotation.shardings, stated);
  return pn_build_one(import->builder, PN_OP_SHARDING, PN_VALUES(x), x->type,
                      annotate(import, annotation));
}

pn_values pn_constrain(const pn_import *import, pn_values values, const pn_literal *list) {
  pn_entries entries = pn_entries_of(list);
  if (!import->importer->annotations || entries.count != values.count) return values;
  pn_value **constrained = PN_COPY_ARRAY(import->arena, pn_value *, values.at, values.count);
  for (int i = 0; i < values.count; i++) {
    const pn_literal *sharding = entries.at[i].value;
    if (!pn_find_entry(pn_entries_of(sharding), "mesh")) {
      sharding = pn_find_entry(pn_entries_of(sharding), "sdy.sharding");
    }
    if (sharding) constrained[i] = constrain(import, values.at[i], sharding, true, true);
  }
  return (pn_values){constrained, values.count};
}

pn_values pn_constrain_results(const pn_import *import, pn_values results) {
  const pn_literal *list = pn_find_attribute(import->op, "sdy.sharding");
  if (import->ir_op != PN_OP_SEND && import->ir_op != PN_OP_RECV) {
    return pn_constrain(import, results, list);
  }
  pn_entries shardings = pn_entries_of(list);
  int64_t device = shardings.count ? mesh_of(import, shardings.at[0].value)->device : 0;
  if (device) {
    PN_PUSH(import->arena, &import->importer->annotations->channels,
            {pn_get_int(import, "channel_id"), device});
  }
  return results;
}

static pn_values import_constraint(pn_import *import) {
  const pn_literal *sharding = pn_find_attribute(import->op, "sharding");
  return pn_only_result(import, constrain(import, import->operands.at[0], sharding, true, true));
}

// A collective of Shardy's is the change to the sharding that it names.
static pn_values import_reshard(pn_import *import) {
  const pn_literal *sharding = pn_find_attribute(import->op, "sharding");
  if (!sharding) sharding = pn_find_attribute(import->op, "out_sharding");
  return pn_only_result(import, constrain(import, import->operands.at[0], sharding, false, false));
}

static pn_values import_barrier(pn_import *import) {
  enum { FORWARD = 1, BACKWARD = 2 };
  static const char *const directions[] = {"NONE", "FORWARD", "BACKWARD", "BOTH", NULL};
  int64_t ways =
      pn_choice_among(import, pn_find_attribute(import->op, "allowed_direction"), directions);
  return pn_only_result(
      import, constrain(import, import->operands.at[0], NULL, ways & FORWARD, ways & BACKWARD));
}

static pn_values import_group(pn_import *import) {
  if (import->importer->annotations && pn_rank(import->operands.at[0])) {
    pn_annotation annotation = {PN_SHARDING_GROUP, .group = pn_get_int(import, "group_id")};
    pn_build_one(import->builder, PN_OP_SHARDING, import->operands, import->operands.at[0]->type,
                 annotate(import, annotation));
  }
  return (pn_values){0};
}

static pn_values import_named(pn_import *import) {
  pn_expect(import, import->op->regions.count == 1, "it needs one region");
  pn_values arguments =
      pn_constrain(import, import->operands, pn_find_attribute(import->op, "in_shardings"));
  return pn_constrain(import, pn_import_block(import, import->op->regions.at, arguments),
                      pn_find_attribute(import->op, "out_shardings"));
}

static bool is_among(pn_mesh_axis axis, pn_mesh_axes wholes) {
  PN_EACH (whole, wholes) {
    if (axis.stride >= whole->stride && axis.stride < whole->stride * whole->size) return true;
  }
  return false;
}

// The manual axes of a dimension come first, and cut it evenly into the region's part.
static void expect_part(const pn_import *import, const pn_stated_sharding *stated,
                        pn_mesh_axes manual, pn_type whole, pn_type part) {
  bool fits = whole.dtype == part.dtype && whole.dims.count == part.dims.count;
  for (int d = 0; fits && d < whole.dims.count; d++) {
    int64_t parts = 1;
    bool seen_free = false;
    PN_EACH (axis, stated->dims.at[d].axes) {
      bool is_manual = is_among(*axis, manual);
      pn_expect(import, !is_manual || !seen_free, "a manual axis follows a free one");
      seen_free |= !is_manual;
      if (is_manual) parts *= axis->size;
    }
    fits = whole.dims.at[d] % parts == 0 && whole.dims.at[d] / parts == part.dims.at[d];
  }
  pn_expect(import, fits, "the body's types do not follow from the shardings");
}

static bool are_alike(const pn_mesh *a, const pn_mesh *b) {
  return a->axes.count == b->axes.count && pn_ints_equal(a->order, b->order) &&
         memcmp(a->axes.at, b->axes.at, a->axes.count * sizeof *a->axes.at) == 0;
}

// With no operand or result to name the mesh, it is the first that has the axes.
static const named_mesh *mesh_with_axes(const pn_import *import, pn_entries names) {
  PN_EACH (op, import->importer->body->ops) {
    if (strcmp((*op)->name, "sdy.mesh") != 0) continue;
    pn_literal record = {PN_LITERAL_DICTIONARY, .entries = (*op)->attributes};
    const named_mesh *mesh = mesh_of(import, &record);
    bool has_all = true;
    PN_EACH (name, names) {
      pn_expect(import, name->value->kind == PN_LITERAL_STRING, "an axis has no name");
      has_all =
          has_all && pn_map_get(&mesh->axes, name->value->string, strlen(name->value->string));
    }
    if (has_all) return mesh;
  }
  pn_reject(import, PN_INVALID_ARGUMENT, "no mesh has its manual axes");
}

static pn_values import_manual(pn_import *import) {
  pn_entries names = pn_entries_of(pn_find_attribute(import->op, "manual_axes"));
  if (!import->importer->annotations || !names.count) return import_named(import);
  pn_expect(import, import->op->regions.count == 1, "it needs one region");
  pn_regions regions = pn_import_regions(import, import->op->regions.at, 1, NULL);
  const pn_graph *body = regions.at[0];
  pn_entries in = pn_get(import, "in_shardings", PN_LITERAL_LIST)->entries;
  pn_entries out = pn_get(import, "out_shardings", PN_LITERAL_LIST)->entries;
  pn_expect(import,
            in.count == import->operands.count && in.count == body->parameters.count &&
                out.count == import->result_count && out.count == body->results.count,
            "it needs a sharding for each operand and result");
  const named_mesh *mesh = NULL;
  for (int i = 0; i < in.count + out.count && !(mesh && mesh->axes.count); i++) {
    mesh = mesh_of(import, i < in.count ? in.at[i].value : out.at[i - in.count].value);
  }
  if (!mesh || !mesh->axes.count) mesh = mesh_with_axes(import, names);
  pn_annotation annotation = {PN_MANUAL, .mesh = &mesh->mesh};
  read_axes(import, mesh, names, &annotation.manual);
  expect_distinct(import, annotation.manual);
  for (int i = 0; i < in.count + out.count; i++) {
    int result = i - in.count;
    pn_type whole = result < 0 ? import->operands.at[i]->type : import->types[result];
    const pn_stated_sharding *stated =
        pn_read_sharding(import, (result < 0 ? in.at[i] : out.at[result]).value, whole);
    pn_expect(import, !stated->mesh->axes.count || are_alike(stated->mesh, &mesh->mesh),
              "its shardings have different meshes");
    expect_part(import, stated, annotation.manual, whole,
                (result < 0 ? body->parameters.at[i] : body->results.at[result])->type);
    PN_PUSH(import->arena, &annotation.shardings, stated);
  }
  return pn_import_node(import, annotate(import, annotation), regions);
}

#define ON_ONE(name, handle) \
  { name, handle, 1, PN_OP_COUNT, true }

const pn_handler pn_sharding_handlers[] = {
    ON_ONE("sdy.sharding_constraint", import_constraint),
    ON_ONE("sdy.data_flow_edge", import_constraint),
    ON_ONE("sdy.func_data_flow_edge", pn_forward_operands),
    ON_ONE("sdy.propagation_barrier", import_barrier),
    ON_ONE("sdy.sharding_group", import_group),
    ON_ONE("sdy.reshard", import_reshard),
    ON_ONE("sdy.all_gather", import_reshard),
    ON_ONE("sdy.all_reduce", import_reshard),
    ON_ONE("sdy.all_slice", import_reshard),
    ON_ONE("sdy.all_to_all", import_reshard),
    ON_ONE("sdy.collective_permute", import_reshard),
    ON_ONE("sdy.reduce_scatter", import_reshard),
    ON_ONE("sdy.sharded_to_unreduced", import_reshard),
    ON_ONE("sdy.replicated_to_unreduced", import_reshard),
    PN_HANDLER("sdy.named_computation", import_named, PN_VARIADIC, COUNT),
    PN_HANDLER("sdy.manual_computation", import_manual, PN_VARIADIC, MANUAL),
    {0},
};
