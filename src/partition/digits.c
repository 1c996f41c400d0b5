#include "partition/digits.h"

#include <assert.h>

#include "ir/collectives.h"

// The strides at which axes begin or end, in falling order. Each divides the one before it.
typedef struct {
  pn_ints order;
  int64_t cuts[PN_MOST_GRID_DIGITS + 1];
  int count;
  pn_digit_set digits;
} grid;

static bool add_cut(grid *g, int64_t cut) {
  int place = 0;
  while (g->cuts[place] > cut) place++;
  if (g->cuts[place] == cut) return true;
  if (g->cuts[place - 1] % cut || cut % g->cuts[place]) return false;
  memmove(g->cuts + place + 1, g->cuts + place, (size_t)(g->count++ - place) * sizeof cut);
  g->cuts[place] = cut;
  return true;
}

static void **grid_slot(pn_numbering *numbering, const pn_mesh *mesh) {
  uintptr_t key = (uintptr_t)mesh;
  return pn_map_slot(numbering->arena, &numbering->grids, &key, sizeof key);
}

static void add_axes(pn_numbering *numbering, const pn_mesh *mesh, pn_mesh_axes axes) {
  PN_EACH (axis, axes) {
    grid *g = *grid_slot(numbering, mesh);
    if (add_cut(g, axis->stride) && add_cut(g, axis->stride * axis->size)) continue;
    pn_raise(numbering->arena, PN_UNIMPLEMENTED, "two sub-axes of one mesh straddle each other");
  }
}

static void add_shardings(pn_numbering *numbering, const pn_stated_sharding *const *all,
                          int count) {
  for (int i = 0; i < count; i++) {
    if (!all[i]) continue;
    PN_EACH (dim, all[i]->dims) add_axes(numbering, all[i]->mesh, dim->axes);
    add_axes(numbering, all[i]->mesh, all[i]->replicated);
    add_axes(numbering, all[i]->mesh, all[i]->unreduced);
  }
}

static bool merge(grid *into, const grid *from) {
  grid merged = *into;
  bool fits = pn_ints_equal(into->order, from->order);
  for (int i = 0; fits && i < from->count; i++) fits = add_cut(&merged, from->cuts[i]);
  if (fits) *into = merged;
  return fits;
}

static void add_digits(pn_numbering *numbering, grid *g) {
  int first = numbering->digits.count;
  for (int i = 1; i < g->count; i++) {
    for (int64_t stride = g->cuts[i - 1], prime = 2; stride > g->cuts[i];) {
      while (stride / g->cuts[i] % prime) prime++;
      if (numbering->digits.count == PN_MOST_DIGITS) {
        pn_raise(numbering->arena, PN_UNIMPLEMENTED, "the program has too many unlike meshes");
      }
      stride /= prime;
      g->digits |= pn_bit(numbering->digits.count);
      PN_PUSH(numbering->arena, &numbering->digits, {prime, stride, .order = g->order});
    }
  }
  for (int d = first; d < numbering->digits.count; d++) numbering->digits.at[d].grid = g->digits;
}

const pn_numbering *pn_number_devices(pn_arena *arena, const pn_module *module) {
  const pn_annotations *annotations = module->annotations;
  pn_numbering *numbering = PN_NEW(arena, pn_numbering);
  numbering->arena = arena;
  grid uncut = {.cuts = {module->partitions, 1}, .count = 2};
  PN_EACH (mesh, annotations->meshes) {
    grid *own = *grid_slot(numbering, *mesh) = PN_COPY_ARRAY(arena, grid, &uncut, 1);
    own->order = (*mesh)->order;
    add_axes(numbering, *mesh, (*mesh)->axes);
  }
  add_shardings(numbering, annotations->parameters, module->main->parameters.count);
  add_shardings(numbering, annotations->results, module->main->results.count);
  PN_EACH (annotation, annotations->of_nodes) {
    add_shardings(numbering, annotation->shardings.at, annotation->shardings.count);
  }

  PN_LIST(grid *) grids = {0};
  PN_PUSH(arena, &grids, PN_COPY_ARRAY(arena, grid, &uncut, 1));
  PN_EACH (mesh, annotations->meshes) {
    void **own = grid_slot(numbering, *mesh);
    int g = 0;
    while (g < grids.count && !merge(grids.at[g], *own)) g++;
    if (g == grids.count) PN_PUSH(arena, &grids, *own);
    *own = grids.at[g];
  }
  PN_EACH (g, grids) add_digits(numbering, *g);
  return numbering;
}

const pn_numbering *pn_numbering_without(const pn_numbering *numbering, pn_digit_set manual) {
  pn_numbering *rest = PN_COPY_ARRAY(numbering->arena, pn_numbering, numbering, 1);
  rest->digits.at = PN_COPY_ARRAY(rest->arena, pn_digit, rest->digits.at, rest->digits.count);
  PN_EACH (digit, rest->digits) digit->grid &= ~manual;
  return rest;
}

pn_split pn_split_along(const pn_numbering *numbering, const pn_mesh *mesh, pn_mesh_axes axes) {
  uintptr_t key = (uintptr_t)mesh;
  const grid *g = pn_map_get(&numbering->grids, &key, sizeof key);
  pn_split all = pn_split_of_set(g->digits), split = {0};
  PN_EACH (axis, axes) {
    PN_EACH (digit, all) {
      int64_t stride = numbering->digits.at[*digit].stride;
      if (stride < axis->stride || stride >= axis->stride * axis->size) continue;
      split.at[split.count++] = *digit;
    }
  }
  return split;
}

pn_split pn_split_of_set(pn_digit_set set) {
  pn_split split = {0};
  for (; set; set &= set - 1) split.at[split.count++] = (uint8_t)__builtin_ctzll(set);
  return split;
}

pn_split pn_split_part(pn_split split, int start, int count) {
  pn_split part = {.count = (uint8_t)count};
  memcpy(part.at, split.at + start, part.count);
  return part;
}

pn_split pn_splits_joined(pn_split major, pn_split minor) {
  assert(major.count + minor.count <= PN_MOST_GRID_DIGITS);
  PN_EACH (digit, minor) major.at[major.count++] = *digit;
  return major;
}

pn_digit_set pn_digits_in(pn_split split) {
  pn_digit_set set = 0;
  PN_EACH (digit, split) set |= pn_bit(*digit);
  return set;
}

int64_t pn_part_count(const pn_numbering *numbering, pn_split split) {
  int64_t parts = 1;
  PN_EACH (digit, split) parts *= numbering->digits.at[*digit].size;
  return parts;
}

pn_split pn_split_avoiding(pn_split split, pn_digit_set barred) {
  int count = 0;
  while (count < split.count && !pn_has_bit(barred, split.at[count])) count++;
  return pn_split_part(split, 0, count);
}

pn_split pn_split_dividing(const pn_numbering *numbering, pn_split split, int64_t size) {
  while (size % pn_part_count(numbering, split)) split.at[--split.count] = 0;
  return split;
}

pn_digit_set pn_grid_of(const pn_numbering *numbering, pn_digit_set set) {
  return numbering->digits.at[set ? __builtin_ctzll(set) : 0].grid;
}

pn_digit_set pn_clashing(const pn_numbering *numbering, pn_digit_set set) {
  return set ? set | ~pn_grid_of(numbering, set) : 0;
}

pn_device_groups pn_groups_of(const pn_numbering *numbering, pn_split split) {
  int64_t *sizes = PN_NEW_ARRAY(numbering->arena, int64_t, split.count);
  int64_t *strides = PN_NEW_ARRAY(numbering->arena, int64_t, split.count);
  int count = 0;
  pn_ints order = {0};
  PN_EACH (each, split) {
    const pn_digit *digit = &numbering->digits.at[*each];
    if (!count || strides[count - 1] != digit->stride * digit->size) sizes[count++] = 1;
    sizes[count - 1] *= digit->size;
    strides[count - 1] = digit->stride;
    order = digit->order;
  }
  return (pn_device_groups){{sizes, count}, {strides, count}, order};
}

pn_value *pn_part_start(pn_builder *builder, const pn_numbering *numbering, pn_split split,
                        int64_t step, int64_t first) {
  pn_device_groups groups = pn_groups_of(numbering, split);
  int64_t reach = pn_max(step, -step) * pn_group_size(&groups) + pn_max(first, -first);
  pn_dtype dtype = reach <= INT32_MAX / 2 ? PN_S32 : PN_S64;
  pn_value *part = pn_convert(builder, pn_own_rank(builder, &groups), dtype);
  pn_value *start = pn_with_number(builder, PN_OP_MULTIPLY, part, (double)step);
  return pn_with_number(builder, PN_OP_ADD, start, (double)first);
}
