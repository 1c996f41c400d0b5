#include "target/collective.h"

#include "base/numbers.h"

// The axes must be distinct digits of a place.
static bool axes_are_valid(const pn_device_groups *groups, int64_t places) {
  if (groups->sizes.count != groups->strides.count) return false;
  for (int i = 0; i < groups->sizes.count; i++) {
    int64_t size = groups->sizes.at[i], stride = groups->strides.at[i];
    if (size < 1 || stride < 1 || size > places / stride || places % (size * stride)) return false;
    for (int j = 0; j < i; j++) {
      int64_t other = groups->strides.at[j];
      if (stride % (other * groups->sizes.at[j]) && other % (stride * size)) return false;
    }
  }
  return true;
}

static bool lists_each_once(pn_ints order, int64_t devices) {
  uint64_t seen[PN_MOST_DEVICES / 64] = {0};
  PN_EACH (device, order) {
    if (*device < 0 || *device >= devices) return false;
    if (pn_has_bit(seen[*device / 64], *device % 64)) return false;
    seen[*device / 64] |= pn_bit(*device % 64);
  }
  return order.count == devices;
}

bool pn_groups_are_valid(const pn_device_groups *groups, int64_t devices) {
  return devices >= 1 && devices <= PN_MOST_DEVICES && axes_are_valid(groups, devices) &&
         (!groups->order.count || lists_each_once(groups->order, devices));
}

static int64_t place_of(const pn_device_groups *groups, int64_t device) {
  return groups->order.count ? pn_ints_find(groups->order, device) : device;
}

int64_t pn_rank_in_group(const pn_device_groups *groups, int64_t device) {
  int64_t place = place_of(groups, device), rank = 0;
  for (int i = 0; i < groups->sizes.count; i++) {
    rank = rank * groups->sizes.at[i] + place / groups->strides.at[i] % groups->sizes.at[i];
  }
  return rank;
}

int64_t pn_group_member(const pn_device_groups *groups, int64_t device, int64_t rank) {
  int64_t place = place_of(groups, device);
  for (int i = groups->sizes.count - 1; i >= 0; i--) {
    int64_t size = groups->sizes.at[i], stride = groups->strides.at[i];
    place += (rank % size - place / stride % size) * stride;
    rank /= size;
  }
  return groups->order.count ? groups->order.at[place] : place;
}

pn_device_groups pn_groups_copy(pn_arena *arena, const pn_device_groups *groups) {
  return (pn_device_groups){pn_ints_copy(arena, groups->sizes),
                            pn_ints_copy(arena, groups->strides),
                            pn_ints_copy(arena, groups->order)};
}

const char *pn_collective_name(const pn_collective *collective) {
  static const char *const names[] = {"all_reduce", "all_gather", "reduce_scatter",   "all_to_all",
                                      "permute",    "broadcast",  "ragged_all_to_all"};
  _Static_assert(PN_COUNT_OF(names) == PN_COLLECTIVE_KIND_COUNT, "a collective has no name");
  return names[collective->kind];
}

bool pn_groups_equal(const pn_device_groups *a, const pn_device_groups *b) {
  return pn_ints_equal(a->sizes, b->sizes) && pn_ints_equal(a->strides, b->strides) &&
         pn_ints_equal(a->order, b->order);
}

bool pn_collectives_equal(const pn_collective *a, const pn_collective *b) {
  return a->kind == b->kind && a->reduction == b->reduction &&
         pn_ints_equal(a->sources, b->sources) && pn_groups_equal(&a->groups, &b->groups);
}

bool pn_collective_is_valid(const pn_collective *collective, int64_t devices) {
  const pn_device_groups *groups = &collective->groups;
  if ((uint64_t)collective->kind >= PN_COLLECTIVE_KIND_COUNT) return false;
  if ((uint64_t)collective->reduction >= PN_REDUCTION_COUNT) return false;
  if (!pn_groups_are_valid(groups, devices)) return false;
  int64_t size = pn_group_size(groups);
  PN_EACH (source, collective->sources) {
    if (*source < -1 || *source >= size) return false;
  }
  return collective->sources.count == (collective->kind == PN_PERMUTE ? size : 0);
}
