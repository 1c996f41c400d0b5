// A change of spread is a series of moves. Those that shrink a device's part come first (slices and
// reduce-scatters), then those that keep its size (all-to-alls, all-reduces and at most one
// permute), and all-gathers last. Pricing walks the same moves without building them.
#include "partition/reshard.h"

#include "ir/collectives.h"
#include "partition/masks.h"

// So that of two ways with equal bytes, the one with fewer collectives wins.
static const double collective_bytes = 8;

typedef struct {
  const pn_numbering *numbering;
  pn_type type;
  pn_spread to;
  pn_split dims[PN_MAX_RANK];
  pn_digit_set partial;
  pn_op reduction;
  bool may_permute;
  double price;
  pn_builder *builder; // NULL when pricing.
  pn_value *x;
} route;

static int64_t parts(const route *r, pn_split split) { return pn_part_count(r->numbering, split); }

static int64_t part_size(const route *r, int d, pn_split split) {
  return pn_ceil_div(r->type.dims.at[d], parts(r, split));
}

// Whether each part of a dimension under `coarse` is made of whole parts under `fine`.
static bool leads_to(const route *r, int d, pn_split coarse, pn_split fine) {
  return pn_is_prefix(coarse, fine) &&
         (!coarse.count ||
          part_size(r, d, coarse) * parts(r, coarse) == part_size(r, d, fine) * parts(r, fine));
}

static pn_digit_set digits_in_use(route *r) {
  return pn_splitting_digits((pn_spread){.dims = r->dims, .rank = r->to.rank}) | r->partial;
}

// Each device receives its present part so many times.
static void pay(route *r, double times) {
  double bytes = pn_dtype_bytes(r->type.dtype);
  for (int d = 0; d < r->to.rank; d++) bytes *= (double)part_size(r, d, r->dims[d]);
  r->price += bytes * times + collective_bytes;
}

static double others_share(const route *r, pn_split split) {
  return 1 - 1 / (double)parts(r, split);
}

// Notes that a dimension is cut further, and pads it to suit.
static void refine(route *r, int d, pn_split added) {
  r->dims[d] = pn_splits_joined(r->dims[d], added);
  if (!r->builder) return;
  int64_t size = part_size(r, d, r->dims[d]) * parts(r, added);
  r->x = pn_pad_along(r->builder, r->x, d, 0, size - pn_dim(r->x, d), NULL);
}

// Notes that a dimension keeps only so many digits, and drops the padding that it no longer needs.
static void coarsen(route *r, int d, int kept) {
  r->dims[d] = pn_split_part(r->dims[d], 0, kept);
  if (r->builder) r->x = pn_slice_along(r->builder, r->x, d, 0, part_size(r, d, r->dims[d]));
}

static pn_split after(pn_split split, int start) {
  return pn_split_part(split, start, split.count - start);
}

static void slice(route *r, int d, pn_split added) {
  refine(r, d, added);
  if (!r->builder) return;
  int64_t size = part_size(r, d, r->dims[d]);
  pn_value *start = pn_part_start(r->builder, r->numbering, added, size, 0);
  r->x = pn_cut_at(r->builder, r->x, d, start, size);
}

static void reduce_scatter(route *r, int d, pn_split added) {
  pay(r, others_share(r, added));
  refine(r, d, added);
  r->partial &= ~pn_digits_in(added);
  if (!r->builder) return;
  pn_device_groups groups = pn_groups_of(r->numbering, added);
  r->x = pn_reduce_scatter(r->builder, r->x, r->reduction, d, &groups);
}

// The digits among `usable` that would take a dimension straight towards its goal.
static pn_split next_digits(const route *r, int d, pn_digit_set usable) {
  pn_split goal = r->to.dims[d], own = r->dims[d];
  if (!leads_to(r, d, own, goal)) return (pn_split){0};
  pn_split next = pn_split_avoiding(after(goal, own.count), ~usable);
  return leads_to(r, d, pn_splits_joined(own, next), goal) ? next : (pn_split){0};
}

static bool try_shrinking(route *r, pn_digit_set usable, void (*shrink)(route *, int, pn_split)) {
  for (int d = 0; d < r->to.rank; d++) {
    pn_split next = next_digits(r, d, usable);
    if (!next.count) continue;
    shrink(r, d, next);
    return true;
  }
  return false;
}

static void all_to_all(route *r, int from, int to, pn_split moved) {
  pay(r, others_share(r, moved));
  refine(r, to, moved);
  if (r->builder) {
    pn_device_groups groups = pn_groups_of(r->numbering, moved);
    r->x = pn_all_to_all(r->builder, r->x, to, from, &groups);
  }
  coarsen(r, from, r->dims[from].count - moved.count);
}

static bool try_all_to_all(route *r) {
  for (int from = 0; from < r->to.rank; from++) {
    pn_split own = r->dims[from];
    for (int kept = 0; kept < own.count; kept++) {
      pn_split moved = after(own, kept);
      if (!leads_to(r, from, pn_split_part(own, 0, kept), own)) continue;
      for (int to = 0; to < r->to.rank; to++) {
        if (!pn_splits_equal(next_digits(r, to, pn_digits_in(moved)), moved)) continue;
        all_to_all(r, from, to, moved);
        return true;
      }
    }
  }
  return false;
}

static bool divides(const route *r, int d, pn_split added) {
  return r->type.dims.at[d] % (parts(r, r->dims[d]) * parts(r, added)) == 0;
}

// Digits that the goal splits by are scattered even if they land out of order.
static bool try_reducing(route *r) {
  pn_digit_set due = r->partial & ~(r->reduction == r->to.reduction ? r->to.partial : 0);
  if (!due) return false;
  for (int d = 0; d < r->to.rank; d++) {
    pn_split wanted = pn_split_of_set(due & pn_digits_in(r->to.dims[d]));
    if (!wanted.count || !divides(r, d, wanted)) continue;
    reduce_scatter(r, d, wanted);
    return true;
  }
  pay(r, 2 * others_share(r, pn_split_of_set(due)));
  r->partial &= ~due;
  if (!r->builder) return true;
  pn_device_groups groups = pn_groups_of(r->numbering, pn_split_of_set(due));
  r->x = pn_all_reduce(r->builder, r->x, r->reduction, &groups);
  return true;
}

static pn_value *identities(const route *r, pn_ints dims) {
  return pn_broadcast_scalar(r->builder, pn_identity_of(r->builder, r->to.reduction, r->type.dtype),
                             dims);
}

// Parts become partial results by standing among identities.
static bool try_embedding(route *r) {
  for (int d = 0; d < r->to.rank; d++) {
    pn_split own = r->dims[d], kept = pn_split_avoiding(own, r->to.partial);
    pn_split moved = after(own, kept.count);
    if (!moved.count || pn_digits_in(moved) & ~r->to.partial || !leads_to(r, d, kept, own))
      continue;
    if (r->builder) {
      int64_t size = pn_dim(r->x, d);
      pn_value *whole = pn_pad_along(r->builder, r->x, d, 0, size * (parts(r, moved) - 1), NULL);
      pn_value *start = pn_part_start(r->builder, r->numbering, moved, size, 0);
      r->x = pn_paste_at(r->builder, identities(r, whole->type.dims), r->x, d, start);
    }
    coarsen(r, d, kept.count);
    r->partial |= pn_digits_in(moved);
    r->reduction = r->to.reduction;
    return true;
  }
  return false;
}

// Takes digits from `offered`, in order, while `*needed` parts can use them.
static pn_split take_fitting(const route *r, pn_split offered, int64_t *needed,
                             pn_digit_set *taken) {
  pn_split chosen = {0};
  PN_EACH (digit, offered) {
    int64_t size = r->numbering->digits.at[*digit].size;
    if (pn_has_bit(*taken, *digit) || *needed % size) continue;
    chosen.at[chosen.count++] = *digit;
    *needed /= size;
    *taken |= pn_bit(*digit);
  }
  return chosen;
}

// Splits into as many parts as now, each beginning like the goal, and ending in digits that an
// all-to-all can take to where they belong.
static void relabel(const route *r, pn_split *dims) {
  pn_digit_set goal = pn_splitting_digits(r->to), taken = r->partial;
  pn_split wanted = {0}, grid = pn_split_of_set(pn_grid_of(r->numbering, goal)), ends[PN_MAX_RANK];
  int64_t needed[PN_MAX_RANK];
  for (int d = 0; d < r->to.rank; d++) {
    dims[d] = pn_split_dividing(r->numbering, r->to.dims[d], parts(r, r->dims[d]));
    needed[d] = parts(r, r->dims[d]) / parts(r, dims[d]);
    taken |= pn_digits_in(dims[d]);
    wanted = pn_splits_joined(wanted, r->to.dims[d]);
  }
  for (int d = 0; d < r->to.rank; d++) ends[d] = take_fitting(r, wanted, &needed[d], &taken);
  for (int d = 0; d < r->to.rank; d++) {
    pn_split filler = take_fitting(r, grid, &needed[d], &taken);
    dims[d] = pn_splits_joined(pn_splits_joined(dims[d], filler), ends[d]);
  }
}

// Groups along `digits`, whose ranks count the parts and then the copies of each.
static pn_device_groups groups_by_part(const route *r, const pn_split *dims, pn_digit_set digits) {
  pn_split all = {0};
  for (int d = 0; d < r->to.rank; d++) all = pn_splits_joined(all, dims[d]);
  return pn_groups_of(r->numbering,
                      pn_splits_joined(all, pn_split_of_set(digits & ~pn_digits_in(all))));
}

static void build_permute(route *r, pn_split *dims) {
  pn_digit_set old = digits_in_use(r) & ~r->partial;
  pn_digit_set new = pn_splitting_digits((pn_spread){.dims = dims, .rank = r->to.rank});
  pn_digit_set old_grid = pn_grid_of(r->numbering, old), new_grid = pn_grid_of(r->numbering, new);
  pn_device_groups from = groups_by_part(r, r->dims, old_grid == new_grid ? old | new : old_grid);
  pn_device_groups to = groups_by_part(r, dims, old_grid == new_grid ? old | new : new_grid);
  int members = (int)pn_group_size(&to);
  int64_t *sources = PN_NEW_ARRAY(r->builder->arena, int64_t, members);
  for (int rank = 0; rank < members; rank++) {
    int64_t holder = pn_group_member(&from, from.order.count ? from.order.at[0] : 0, rank);
    sources[rank] = pn_rank_in_group(&to, holder);
  }
  r->x = pn_permute(r->builder, r->x, (pn_ints){sources, members}, &to);
}

// Any two spreads with the same numbers of parts are one permute apart. Slicing first by whatever
// digits are idle makes that permute smaller.
static void permute(route *r) {
  pn_digit_set taken = digits_in_use(r);
  pn_split grid = pn_split_of_set(pn_grid_of(r->numbering, taken)), dims[PN_MAX_RANK];
  for (int d = 0; d < r->to.rank; d++) {
    int64_t goal = parts(r, r->to.dims[d]), needed = goal / pn_gcd(goal, parts(r, r->dims[d]));
    pn_digit_set tried = taken;
    pn_split idle = take_fitting(r, grid, &needed, &tried);
    if (!idle.count || !divides(r, d, idle)) continue;
    slice(r, d, idle);
    taken = tried;
  }
  relabel(r, dims);
  pay(r, 1);
  if (r->builder) build_permute(r, dims);
  memcpy(r->dims, dims, r->to.rank * sizeof *dims);
}

static void travel(route *r);

static double price_of_rest(const route *r, bool permuting) {
  route trial = *r;
  trial.builder = NULL;
  if (permuting) permute(&trial);
  travel(&trial);
  return trial.price;
}

static bool try_permuting(route *r) {
  if (!r->may_permute || !pn_splitting_digits(r->to) || digits_in_use(r) == r->partial)
    return false;
  r->may_permute = false;
  if (price_of_rest(r, true) >= price_of_rest(r, false)) return false;
  permute(r);
  return true;
}

static bool try_gathering(route *r) {
  for (int d = 0; d < r->to.rank; d++) {
    pn_split own = r->dims[d], kept = own;
    while (!leads_to(r, d, kept, r->to.dims[d]) || !leads_to(r, d, kept, own)) {
      kept = pn_split_part(own, 0, kept.count - 1);
    }
    if (kept.count == own.count) continue;
    pn_split gathered = after(own, kept.count);
    pay(r, (double)parts(r, gathered) - 1);
    if (r->builder) {
      pn_device_groups groups = pn_groups_of(r->numbering, gathered);
      r->x = pn_all_gather(r->builder, r->x, d, &groups);
    }
    coarsen(r, d, kept.count);
    return true;
  }
  return false;
}

static void travel(route *r) {
  while (try_shrinking(r, ~pn_clashing(r->numbering, digits_in_use(r)), slice) ||
         try_shrinking(r, r->partial, reduce_scatter) || try_all_to_all(r) || try_reducing(r) ||
         try_embedding(r) || try_permuting(r) || try_gathering(r)) {
  }
}

static void begin(route *r, const pn_numbering *numbering, pn_type type, pn_spread from,
                  pn_spread to) {
  *r = (route){numbering,          type, to, .partial = from.partial, .reduction = from.reduction,
               .may_permute = true};
  memcpy(r->dims, from.dims, from.rank * sizeof *from.dims);
}

pn_value *pn_reshard(pn_builder *builder, const pn_numbering *numbering, pn_value *x, pn_type type,
                     pn_spread from, pn_spread to) {
  if (pn_spreads_equal(from, to)) return x;
  if (!pn_element_count(type)) return pn_full_bits(builder, pn_local_type(numbering, type, to), 0);
  route r;
  begin(&r, numbering, type, from, to);
  r.builder = builder;
  r.x = x;
  travel(&r);
  // A whole value becomes a partial one by staying on the first device alone.
  pn_split others = pn_split_of_set(to.partial & ~r.partial);
  if (!others.count) return r.x;
  const void *element = pn_splat_element(r.x);
  pn_value *rest = identities(&r, r.x->type.dims);
  if (element && !memcmp(element, pn_splat_element(rest), pn_dtype_bytes(type.dtype))) return r.x;
  pn_value *is_first = pn_is_within(builder, pn_part_start(builder, numbering, others, 1, 0), 1);
  return pn_select(builder, pn_broadcast_scalar(builder, is_first, r.x->type.dims), r.x, rest);
}

double pn_reshard_price(const pn_numbering *numbering, pn_type type, pn_spread from, pn_spread to) {
  if (pn_spreads_equal(from, to) || !pn_element_count(type)) return 0;
  route r;
  begin(&r, numbering, type, from, to);
  travel(&r);
  return r.price;
}
