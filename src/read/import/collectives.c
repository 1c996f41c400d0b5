// Handlers for StableHLO's collectives.
//
// A program has several partitions or several replicas, never both. So the ids in a list of groups
// either are the devices' indices, or name the only partition or replica.
#include "ir/collectives.h"

#include <string.h>

#include "base/numbers.h"
#include "read/import/sharding.h"

static pn_device_groups all_devices(const pn_import *import) {
  return (pn_device_groups){pn_ints_filled(import->arena, 1, import->importer->devices),
                            .strides = pn_ints_filled(import->arena, 1, 1)};
}

static bool has_channel(pn_entries attributes) {
  const pn_literal *channel = pn_find_entry(attributes, "channel_id");
  return channel && channel->kind == PN_LITERAL_INTEGER && channel->integer > 0;
}

// With a channel the ids are of partitions, and without one of replicas.
static bool names_devices(const pn_import *import, pn_entries attributes) {
  return has_channel(attributes) == (import->importer->annotations != NULL);
}

// One row each. A broadcast's may leave devices out.
static pn_device_groups listed_groups(const pn_import *import, const pn_literal *rows) {
  if (rows && rows->kind == PN_LITERAL_DICTIONARY) return pn_read_mesh_groups(import, rows);
  pn_ints order = pn_device_list(import, rows);
  if (!rows || !order.count) return all_devices(import);
  pn_expect(import, rows->kind == PN_LITERAL_DENSE && rows->type->array.dims.count == 2,
            "its groups must be a matrix");
  pn_device_groups groups = {
      {rows->type->array.dims.at + 1, 1}, all_devices(import).strides, order};
  if (pn_ints_equal(order, pn_ints_range(import->arena, 0, import->importer->devices))) {
    groups.order = (pn_ints){0};
  }
  return groups;
}

// An all-reduce's groups may differ in size, by being padded with -1.
static pn_device_groups checked(const pn_import *import, pn_collective_kind kind,
                                pn_device_groups groups) {
  pn_device_groups plain = groups;
  if (kind == PN_ALL_REDUCE && pn_ints_find(groups.order, -1) >= 0) {
    pn_int_list listed = {0};
    PN_EACH (device, groups.order) {
      if (*device != -1) PN_PUSH(import->arena, &listed, *device);
    }
    pn_expect(import, listed.count, "its groups are empty");
    plain = (pn_device_groups){.order = PN_AS_INTS(listed)};
  }
  pn_expect(
      import,
      pn_groups_are_valid(&plain, import->importer->devices) && pn_ints_find(plain.order, -1) < 0,
      "its groups must hold each of the program's devices once");
  return groups;
}

static pn_device_groups groups_in(const pn_import *import, pn_entries attributes) {
  if (!names_devices(import, attributes)) return (pn_device_groups){0};
  return listed_groups(import, pn_find_entry(attributes, "replica_groups"));
}

// For the ops whose ids, with a channel, are of replicas that each bring all their partitions,
// unless a flag says that they are the devices'.
static pn_device_groups get_global_groups(const pn_import *import, pn_collective_kind kind) {
  bool lists_devices =
      !import->importer->annotations || pn_get_int_or(import, "use_global_device_ids", 0);
  if (lists_devices) {
    return checked(import, kind,
                   listed_groups(import, pn_find_attribute(import->op, "replica_groups")));
  }
  return has_channel(import->op->attributes) ? all_devices(import) : (pn_device_groups){0};
}

static int64_t get_dimension(const pn_import *import, const char *name, const pn_value *x,
                             int64_t parts) {
  int64_t dimension = pn_get_int(import, name);
  pn_expect(import, dimension >= 0 && dimension < pn_rank(x), "a dimension is out of range");
  pn_expect(import, pn_dim(x, dimension) % parts == 0, "the groups do not divide a dimension");
  return dimension;
}

typedef pn_value *(*exchanger)(const pn_import *, pn_value *, const pn_device_groups *);

static pn_values exchange_each(const pn_import *import, int count, pn_device_groups groups,
                               exchanger exchange) {
  pn_value **results = PN_NEW_ARRAY(import->arena, pn_value *, count);
  for (int i = 0; i < count; i++) {
    pn_value *x = pn_get_operand(import, i);
    pn_expect(import, x->type.dtype != PN_TOKEN, "an operand is a token");
    results[i] = exchange(import, x, &groups);
  }
  return (pn_values){results, count};
}

static pn_value *stack_members(const pn_import *import, pn_value *x,
                               const pn_device_groups *groups) {
  pn_device_groups even = checked(import, PN_ALL_GATHER, *groups);
  x = pn_reshape(import->builder, x, pn_ints_joined(import->arena, PN_INTS(1), x->type.dims));
  return pn_all_gather(import->builder, x, 0, &even);
}

// Part `index` of so many along a dimension.
static pn_value *part_at(const pn_import *import, pn_value *x, int64_t dimension, int64_t parts,
                         pn_value *index) {
  pn_builder *builder = import->builder;
  int64_t size = pn_dim(x, dimension) / parts;
  pn_value *start =
      pn_with_number(builder, PN_OP_MULTIPLY, pn_convert(builder, index, PN_S64), (double)size);
  return pn_cut_at(builder, x, (int)dimension, start, size);
}

// Combines neighbouring rows with a region until one is left.
static pn_value *fold_rows(const pn_import *import, const pn_graph *combiner, pn_value *rows) {
  pn_builder *builder = import->builder;
  pn_arena *arena = import->arena;
  pn_ints zeros = pn_ints_filled(arena, pn_rank(rows), 0);
  pn_ints strides = pn_ints_replaced(arena, pn_ints_filled(arena, pn_rank(rows), 1), 0, 2);
  for (int64_t count; (count = pn_dim(rows, 0)) > 1;) {
    pn_ints half = pn_ints_replaced(arena, rows->type.dims, 0, count / 2);
    pn_value *even = pn_slice(builder, rows, zeros, half, strides);
    pn_value *odd = pn_slice(builder, rows, pn_ints_replaced(arena, zeros, 0, 1), half, strides);
    pn_value *pairs = pn_map_region(import, combiner, PN_VALUES(even, odd), half);
    pn_value *last = pn_slice_along(builder, rows, 0, count - 1, 1);
    rows = count % 2 ? pn_concatenate(builder, PN_VALUES(pairs, last), 0) : pairs;
  }
  return pn_reshape(builder, rows, pn_ints_without(arena, rows->type.dims, 1));
}

// The region may be wider than the operand, which is then converted to it.
static const pn_graph *get_combiner(const pn_import *import, pn_value **x) {
  pn_expect(import, import->op->regions.count == 1, "it needs one region");
  const pn_graph *combiner = pn_import_regions(import, import->op->regions.at, 1, NULL).at[0];
  pn_expect(import, combiner->results.count == 1, "its region must return one value");
  *x = pn_convert(import->builder, *x, combiner->results.at[0]->type.dtype);
  return combiner;
}

static bool is_reduction(pn_op op) { return pn_reduction_of(op) != PN_REDUCTION_COUNT; }

static pn_value *all_reduce(const pn_import *import, pn_value *x, const pn_device_groups *groups) {
  const pn_graph *combiner = get_combiner(import, &x);
  pn_op op = pn_region_op(combiner);
  if (is_reduction(op)) return pn_all_reduce(import->builder, x, op, groups);
  return fold_rows(import, combiner, stack_members(import, x, groups));
}

static pn_value *reduce_scatter(const pn_import *import, pn_value *x,
                                const pn_device_groups *groups) {
  int64_t members = pn_group_size(groups);
  int64_t dimension = get_dimension(import, "scatter_dimension", x, members);
  pn_op op = pn_region_op(get_combiner(import, &x));
  if (is_reduction(op)) return pn_reduce_scatter(import->builder, x, op, dimension, groups);
  pn_value *all = all_reduce(import, x, groups);
  return part_at(import, all, dimension, members, pn_own_rank(import->builder, groups));
}

static pn_value *all_gather(const pn_import *import, pn_value *x, const pn_device_groups *groups) {
  return pn_all_gather(import->builder, x, get_dimension(import, "all_gather_dim", x, 1), groups);
}

static pn_value *all_to_all(const pn_import *import, pn_value *x, const pn_device_groups *groups) {
  int64_t split = get_dimension(import, "split_dimension", x, pn_group_size(groups));
  return pn_all_to_all(import->builder, x, split, get_dimension(import, "concat_dimension", x, 1),
                       groups);
}

static pn_values import_all_reduce(pn_import *import) {
  return exchange_each(import, import->result_count, get_global_groups(import, PN_ALL_REDUCE),
                       all_reduce);
}

static pn_values import_reduce_scatter(pn_import *import) {
  return exchange_each(import, 1, get_global_groups(import, PN_REDUCE_SCATTER), reduce_scatter);
}

static pn_values import_all_gather(pn_import *import) {
  return exchange_each(import, import->result_count, get_global_groups(import, PN_ALL_GATHER),
                       all_gather);
}

static pn_values import_all_to_all(pn_import *import) {
  pn_device_groups groups = groups_in(import, import->op->attributes);
  return exchange_each(import, import->result_count, checked(import, PN_ALL_TO_ALL, groups),
                       all_to_all);
}

// Whether each group along one axis does within itself what the first does.
static bool repeats_along(pn_ints sources, int64_t size, int64_t stride) {
  for (int64_t target = 0; target < sources.count; target++) {
    int64_t place = target / stride % size * stride, source = sources.at[place];
    if (source >= 0 && (source % stride || source >= size * stride)) return false;
    if (sources.at[target] != (source < 0 ? -1 : target - place + source)) return false;
  }
  return true;
}

// In the smallest groups that will do, so that those may take different paths through the program.
static pn_value *permute_in_groups(const pn_import *import, pn_value *x, pn_ints sources) {
  for (int64_t size = 1;; size++) {
    for (int64_t stride = 1; sources.count % size == 0 && stride <= sources.count / size;
         stride++) {
      if (sources.count % (size * stride) || !repeats_along(sources, size, stride)) continue;
      int64_t *ranks = PN_NEW_ARRAY(import->arena, int64_t, size);
      for (int r = 0; r < size; r++) ranks[r] = pn_floor_div(sources.at[r * stride], stride);
      pn_device_groups groups = {PN_INTS(size), .strides = PN_INTS(stride)};
      return pn_permute(import->builder, x, (pn_ints){ranks, (int)size}, &groups);
    }
  }
}

// `pairs` are sources and targets. A device that nothing is sent to gets zeros.
static pn_value *permute(const pn_import *import, pn_value *x, pn_ints pairs) {
  int devices = (int)import->importer->devices;
  int64_t *sources = (int64_t *)pn_ints_filled(import->arena, devices, -1).at;
  pn_expect(import, pairs.count % 2 == 0, "a source has no target");
  for (int i = 0; i < pairs.count; i += 2) {
    int64_t source = pairs.at[i], target = pairs.at[i + 1];
    pn_expect(import, pn_min(source, target) >= 0 && pn_max(source, target) < devices,
              "there is no such device");
    pn_expect(import, sources[target] < 0, "a device is a target twice");
    sources[target] = source;
  }
  return permute_in_groups(import, x, (pn_ints){sources, devices});
}

static pn_values import_permute(pn_import *import) {
  pn_ints pairs = pn_device_list(import, pn_find_attribute(import->op, "source_target_pairs"));
  bool stays =
      pairs.count && pn_ints_all(pairs, 0) && !names_devices(import, import->op->attributes);
  return stays ? import->operands
               : pn_only_result(import, permute(import, import->operands.at[0], pairs));
}

// The rank that sends or receives result `position`: 0, unless a last operand lists them.
static pn_value *get_root(const pn_import *import, int position) {
  pn_builder *builder = import->builder;
  if (!pn_get_int_or(import, "has_dynamic_root", 0)) return pn_scalar(builder, PN_S32, 0);
  pn_value *roots = pn_get_operand(import, import->result_count);
  pn_expect(import, pn_types_equal(roots->type, (pn_type){PN_S32, PN_INTS(import->result_count)}),
            "it needs a root for each result");
  return pn_reshape(builder, pn_slice_along(builder, roots, 0, position, 1), (pn_ints){0});
}

static pn_value *broadcast(const pn_import *import, pn_value *x, const pn_device_groups *groups) {
  pn_ints order = groups->order;
  if (!order.count || order.count >= import->importer->devices) {
    pn_device_groups whole = checked(import, PN_BROADCAST, *groups);
    return pn_collective_broadcast(import->builder, x, &whole);
  }
  pn_int_list pairs = {0};
  for (int place = 0; place < order.count; place++) {
    PN_PUSH(import->arena, &pairs, order.at[place - place % pn_group_size(groups)]);
    PN_PUSH(import->arena, &pairs, order.at[place]);
  }
  return permute(import, x, PN_AS_INTS(pairs));
}

static pn_values import_collective_broadcast(pn_import *import) {
  pn_device_groups groups = groups_in(import, import->op->attributes);
  int count = import->result_count;
  if (!pn_get_int_or(import, "has_dynamic_root", 0)) {
    return exchange_each(import, count, groups, broadcast);
  }
  pn_values stacks = exchange_each(import, count, groups, stack_members);
  pn_value **results = PN_NEW_ARRAY(import->arena, pn_value *, count);
  for (int i = 0; i < count; i++) {
    pn_value *row = part_at(import, stacks.at[i], 0, pn_group_size(&groups), get_root(import, i));
    results[i] = pn_reshape(import->builder, row, import->operands.at[i]->type.dims);
  }
  return (pn_values){results, count};
}

// All but the root get zeros.
static pn_values import_collective_reduce(pn_import *import) {
  pn_builder *builder = import->builder;
  pn_device_groups groups = get_global_groups(import, PN_ALL_REDUCE);
  pn_values totals = exchange_each(import, import->result_count, groups, all_reduce);
  if (pn_group_size(&groups) == 1) return totals;
  pn_value **results = PN_NEW_ARRAY(import->arena, pn_value *, totals.count);
  for (int i = 0; i < totals.count; i++) {
    pn_value *x = totals.at[i], *rank = pn_own_rank(builder, &groups);
    pn_value *is_root = pn_compare(builder, PN_EQ, rank, get_root(import, i));
    is_root = pn_broadcast_scalar(builder, is_root, x->type.dims);
    results[i] = pn_select(builder, is_root, x, pn_full_bits(builder, x->type, 0));
  }
  return (pn_values){results, totals.count};
}

pn_values pn_import_ragged_all_to_all(pn_import *import, pn_entries config) {
  pn_expect(import, import->operands.count == 2 + PN_RAGGED_ROW_COUNT, "it needs six operands");
  pn_values rows = {import->operands.at + 2, PN_RAGGED_ROW_COUNT};
  PN_EACH (row, rows) {
    pn_expect(import, pn_is_integer((*row)->type.dtype), "offsets and sizes must be integers");
  }
  pn_device_groups groups = checked(import, PN_RAGGED_ALL_TO_ALL, groups_in(import, config));
  return pn_only_result(import, pn_ragged_all_to_all(import->builder, import->operands.at[0],
                                                     import->operands.at[1], rows, &groups));
}

static pn_values import_id(pn_import *import) {
  bool of_partition = strcmp(import->op->name, "partition_id") == 0;
  bool varies = import->importer->devices > 1 && of_partition == !!import->importer->annotations;
  pn_type type = {.dtype = PN_U32};
  pn_value *id = varies ? pn_device_index(import->builder) : pn_full(import->builder, type, 0);
  return pn_only_result(import, pn_convert(import->builder, id, type.dtype));
}

const pn_handler pn_collective_handlers[] = {
    PN_HANDLER("partition_id", import_id, 0, COUNT),
    PN_HANDLER("replica_id", import_id, 0, COUNT),
    PN_HANDLER("all_reduce", import_all_reduce, PN_VARIADIC, COUNT),
    PN_HANDLER("all_gather", import_all_gather, PN_VARIADIC, COUNT),
    PN_HANDLER("all_to_all", import_all_to_all, PN_VARIADIC, COUNT),
    PN_HANDLER("reduce_scatter", import_reduce_scatter, 1, COUNT),
    PN_HANDLER("collective_broadcast", import_collective_broadcast, PN_VARIADIC, COUNT),
    PN_HANDLER("collective_reduce", import_collective_reduce, PN_VARIADIC, COUNT),
    PN_HANDLER("collective_permute", import_permute, 1, COUNT),
    {0},
};
