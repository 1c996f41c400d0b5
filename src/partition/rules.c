// The factors of each op.
#include "ir/collectives.h"
#include "ir/shapes.h"
#include "partition/factors.h"

// A factoring while it is made. Arrays go by their numbers: the operands, then the results.
typedef struct {
  pn_arena *arena;
  const pn_node *node;
  pn_factoring *factoring;
  int result; // The first result's number among the arrays.
} rule;

static int64_t size_of(const rule *r, int array, int64_t d) {
  return pn_dim(pn_node_array(r->node, array), d);
}

static int rank_of(const rule *r, int array) { return pn_rank(pn_node_array(r->node, array)); }

static int add_factor(rule *r, pn_factor_kind kind, int64_t size) {
  PN_PUSH(r->arena, &r->factoring->factors, {kind, size, false});
  return r->factoring->factors.count - 1;
}

static void add_term(rule *r, int array, int64_t dimension, int factor) {
  pn_op_factor *factors = r->factoring->factors.at;
  PN_EACH (term, r->factoring->terms[array]) {
    if (term->dimension == dimension) factors[term->factor].exact = factors[factor].exact = true;
  }
  PN_PUSH(r->arena, &r->factoring->terms[array], {(int)dimension, factor});
}

// A factor for pairs of an array and a dimension, with the first one's size.
static int relate(rule *r, pn_factor_kind kind, pn_ints pairs) {
  int factor = add_factor(r, kind, size_of(r, (int)pairs.at[0], pairs.at[1]));
  for (int i = 0; i < pairs.count; i += 2) add_term(r, (int)pairs.at[i], pairs.at[i + 1], factor);
  return factor;
}

// A factor for this dimension of every array that has so many.
static int relate_all(rule *r, pn_factor_kind kind, int d) {
  int factor = add_factor(r, kind, size_of(r, r->result, d));
  for (int array = 0; array < r->factoring->arrays; array++) {
    if (d < rank_of(r, array)) add_term(r, array, d, factor);
  }
  return factor;
}

// A factor for each of the first dimensions: parallel, unless it is in `whole`.
static void relate_leading(rule *r, int count, uint64_t whole) {
  for (int d = 0; d < count; d++) relate_all(r, pn_has_bit(whole, d) ? PN_WHOLE : PN_PARALLEL, d);
}

static void factor_broadcast(rule *r) {
  for (int d = 0; d < rank_of(r, 1); d++) {
    int factor = relate(r, PN_PARALLEL, PN_INTS(1, d));
    int source = pn_ints_find(r->node->attributes.dimensions, d);
    if (source >= 0 && size_of(r, 0, source) == size_of(r, 1, d)) add_term(r, 0, source, factor);
  }
}

// One side of a reshape, with what is left of its present dimension.
typedef struct {
  pn_ints dims;
  int d;
  int64_t left;
} cursor;

static void skip_spent(cursor *c) {
  while (c->left == 1 && c->d + 1 < c->dims.count) c->left = c->dims.at[++c->d];
}

// The two sides share the common divisors of their dimensions. Where none is left, the elements up
// to the next boundary that both have stay together.
static void factor_reshape(rule *r) {
  cursor sides[] = {{r->node->operands.at[0]->type.dims, -1, 1},
                    {r->node->results.at[0]->type.dims, -1, 1}};
  if (!pn_ints_product(sides[0].dims)) return;
  for (;;) {
    for (int i = 0; i < 2; i++) skip_spent(&sides[i]);
    if (sides[0].left == 1) return;
    int64_t common = pn_gcd(sides[0].left, sides[1].left);
    int shared = common > 1 ? add_factor(r, PN_PARALLEL, common) : -1;
    for (int i = 0; i < 2; i++) {
      add_term(r, i, sides[i].d, common > 1 ? shared : add_factor(r, PN_WHOLE, sides[i].left));
      sides[i].left /= common;
    }
    if (common > 1) continue;
    while (sides[0].left != sides[1].left) {
      cursor *behind = &sides[sides[1].left < sides[0].left];
      behind->left *= behind->dims.at[++behind->d];
    }
    sides[0].left = sides[1].left = 1;
  }
}

static void factor_slice(rule *r) {
  for (int d = 0; d < rank_of(r, 0); d++) {
    int64_t whole = size_of(r, 0, d), kept = size_of(r, r->result, d);
    if (kept == whole) {
      relate_all(r, PN_PARALLEL, d);
    } else if (r->node->op == PN_OP_SLICE && kept > 1) {
      relate_all(r, PN_SHIFTED, d);
    } else {
      relate(r, PN_INDEXED, PN_INTS(0, d));
    }
  }
}

static void factor_update(rule *r) {
  for (int d = 0; d < rank_of(r, 0); d++) {
    if (size_of(r, 0, d) == size_of(r, 1, d)) {
      relate_all(r, PN_PARALLEL, d);
    } else {
      relate(r, PN_INDEXED, PN_INTS(0, d, r->result, d));
    }
  }
}

static void factor_pad(rule *r) {
  for (int d = 0; d < rank_of(r, 0); d++) {
    bool stays = !r->node->attributes.pad.low.at[d] && size_of(r, 0, d) == size_of(r, r->result, d);
    pn_factor_kind kind = stays ? PN_PARALLEL : PN_SHIFTED;
    relate_all(r, r->node->attributes.pad.interior.at[d] ? PN_WHOLE : kind, d);
  }
}

// A window as long as its input, such as that of a cumulative sum, leaves nothing to split.
static pn_factor_kind window_kind(const pn_window *window, int i, int64_t size) {
  int64_t extent = pn_dilated_size(window->sizes.at[i], window->dilations.at[i]);
  if (window->base_dilations.at[i] > 1) return PN_WHOLE;
  if (extent == 1 && window->strides.at[i] == 1 && !window->low.at[i] && !window->high.at[i]) {
    return PN_PARALLEL;
  }
  return extent < size ? PN_SHIFTED : PN_WHOLE;
}

static void factor_windows(rule *r) {
  for (int d = 0; d < rank_of(r, 0); d++) {
    pn_factor_kind kind = window_kind(&r->node->attributes.window, d, size_of(r, 0, d));
    relate_all(r, kind == PN_SHIFTED && r->node->op != PN_OP_REDUCE_WINDOW ? PN_WHOLE : kind, d);
  }
}

static pn_op reduction_of(const pn_node *node) {
  pn_op op = pn_region_op(node->regions.at[0]);
  return pn_reduction_of(op) == PN_REDUCTION_COUNT ? PN_OP_COUNT : op;
}

static void factor_reduce(rule *r) {
  int count = r->node->results.count;
  r->factoring->reduction = reduction_of(r->node);
  if (r->factoring->reduction != PN_OP_COUNT) r->factoring->initial = 1;
  for (int d = 0, kept = 0; d < rank_of(r, 0); d++) {
    bool reduces = pn_ints_find(r->node->attributes.dimensions, d) >= 0;
    int factor = add_factor(r, reduces ? PN_REDUCED : PN_PARALLEL, size_of(r, 0, d));
    for (int i = 0; i < count; i++) {
      add_term(r, i, d, factor);
      if (!reduces) add_term(r, r->result + i, kept, factor);
    }
    kept += !reduces;
  }
}

static void factor_dot(rule *r) {
  const pn_dot *dot = &r->node->attributes.dot;
  int next = 0;
  for (; next < dot->lhs_batch.count; next++) {
    relate(r, PN_PARALLEL,
           PN_INTS(0, dot->lhs_batch.at[next], 1, dot->rhs_batch.at[next], 2, next));
  }
  for (int side = 0; side < 2; side++) {
    pn_ints unbound = pn_factor_of(r->arena, r->node->operands, dot, side).free;
    PN_EACH (d, unbound) {
      relate(r, PN_PARALLEL, PN_INTS(side, *d, 2, next));
      next++;
    }
  }
  for (int i = 0; i < dot->lhs_contracting.count; i++) {
    relate(r, PN_REDUCED, PN_INTS(0, dot->lhs_contracting.at[i], 1, dot->rhs_contracting.at[i]));
  }
}

static void factor_convolution(rule *r) {
  enum { INPUT, KERNEL, OUTPUT };
  const pn_convolution *how = r->node->attributes.convolution;
  const int64_t *in = how->input_dims.at, *kernel = how->kernel_dims.at, *out = how->output_dims.at;
  int64_t groups = how->feature_groups * how->batch_groups;
  if (groups > 1) {
    int group = add_factor(r, PN_PARALLEL, groups);
    add_term(r, INPUT, in[how->feature_groups > 1], group);
    add_term(r, KERNEL, kernel[0], group);
    add_term(r, OUTPUT, out[1], group);
  }
  relate(r, PN_PARALLEL, PN_INTS(OUTPUT, out[0], INPUT, in[0]));
  relate(r, PN_REDUCED, PN_INTS(KERNEL, kernel[1], INPUT, in[1]));
  int features = relate(r, PN_PARALLEL, PN_INTS(KERNEL, kernel[0], OUTPUT, out[1]));
  r->factoring->factors.at[features].size /= groups;
  // In a kernel's gradient the window is as large as the image, and the output is not an image.
  for (int i = 2; i < how->input_dims.count; i++) {
    if (size_of(r, OUTPUT, out[i]) < size_of(r, KERNEL, kernel[i])) continue;
    relate(r, window_kind(&how->window, i - 2, size_of(r, INPUT, in[i])),
           PN_INTS(OUTPUT, out[i], INPUT, in[i]));
  }
}

// Gather and scatter. Each of `count` operands has a windowed array and, in a scatter, a result.
typedef struct {
  int count, indices, windowed;
  bool scatters;
} lookup;

static void add_to_operands(rule *r, lookup l, int64_t d, int factor) {
  for (int i = 0; i < l.count; i++) {
    add_term(r, i, d, factor);
    if (l.scatters) add_term(r, r->result + i, d, factor);
  }
}

static void add_to_windowed(rule *r, lookup l, int64_t d, int factor) {
  for (int i = 0; i < l.count; i++) add_term(r, l.windowed + i, d, factor);
}

static void factor_indices(rule *r, lookup l) {
  const pn_indexing *how = &r->node->attributes.indexing;
  pn_factor_kind unbatched = r->factoring->reduction == PN_OP_COUNT ? PN_WHOLE : PN_REDUCED;
  for (int d = 0, place = 0; d < rank_of(r, l.indices); d++) {
    if (d == how->index_vector_dim) continue;
    while (pn_ints_find(how->window_dims, place) >= 0) place++;
    int batch = pn_ints_find(how->indices_batch_dims, d);
    int factor =
        relate(r, l.scatters && batch < 0 ? unbatched : PN_PARALLEL, PN_INTS(l.indices, d));
    add_to_windowed(r, l, place++, factor);
    if (batch >= 0) add_to_operands(r, l, how->operand_batch_dims.at[batch], factor);
  }
}

static void factor_lookup(rule *r, bool scatters) {
  const pn_indexing *how = &r->node->attributes.indexing;
  int count = r->node->results.count;
  lookup l = {count, count, count + 1, scatters};
  if (scatters) {
    r->factoring->reduction = reduction_of(r->node);
    r->factoring->initial = 0;
  }
  factor_indices(r, l);
  for (int d = 0, next = 0; d < rank_of(r, 0); d++) {
    if (pn_ints_find(how->operand_batch_dims, d) >= 0) continue;
    int64_t place = pn_ints_find(how->collapsed_dims, d) < 0 ? how->window_dims.at[next++] : -1;
    int64_t size = size_of(r, 0, d), window = place < 0 ? 1 : size_of(r, l.windowed, place);
    bool moves = pn_ints_find(how->start_dims, d) >= 0;
    bool spans = place >= 0 && window == size && !(scatters && moves);
    pn_factor_kind otherwise = moves && window == 1 ? PN_INDEXED : PN_WHOLE;
    int factor = add_factor(r, spans ? PN_PARALLEL : otherwise, size);
    add_to_operands(r, l, d, factor);
    if (spans) add_to_windowed(r, l, place, factor);
  }
}

static void factor_triangular_solve(rule *r) {
  int rank = rank_of(r, 0), left_side = (int)r->node->attributes.triangular_solve.left_side;
  relate_leading(r, rank - 2, 0);
  for (int i = 0; i < 2; i++) {
    relate(r, i == left_side ? PN_PARALLEL : PN_WHOLE, PN_INTS(1, rank - 2 + i, 2, rank - 2 + i));
  }
}

// ApproxTopK is parallel over its other dimensions, and linear algebra over those before its first
// operand's matrices or vectors.
static void factor_custom_call(rule *r) {
  static const struct {
    const char *prefix;
    int core_rank;
  } solvers[] = {{"pinion.lu_pivots_to_permutation", 1},
                 {"pinion.tridiagonal_solve", 1},
                 {"pinion.", 2},
                 {"Qr", 2},
                 {"ProductOfElementaryHouseholderReflectors", 2}};
  const pn_custom_call *call = &r->node->attributes.custom_call;
  const char *target = call->target;
  if (!r->result || !r->node->results.count) return;
  double reduced = pn_setting_of(call, "reduction_dim", -1);
  if (strcmp(target, "ApproxTopK") == 0 && reduced >= 0) {
    for (int d = 0; d < rank_of(r, r->result); d++) {
      if (d != reduced) relate_all(r, PN_PARALLEL, d);
    }
    return;
  }
  for (int i = 0; i < PN_COUNT_OF(solvers); i++) {
    if (!pn_starts_with(pn_string_bytes(target), solvers[i].prefix)) continue;
    relate_leading(r, (int)pn_min(rank_of(r, 0) - solvers[i].core_rank, rank_of(r, r->result)), 0);
    return;
  }
}

// Within a manual region, the free axes may split what a collective only carries along.
static void factor_collective(rule *r) {
  int64_t kind = r->node->attributes.collective.kind;
  if (kind == PN_RAGGED_ALL_TO_ALL || r->result != 1) return;
  int from = kind == PN_REDUCE_SCATTER || kind == PN_ALL_TO_ALL;
  int to = kind == PN_ALL_GATHER || kind == PN_ALL_TO_ALL;
  for (; from < rank_of(r, 0); from++, to++) relate(r, PN_PARALLEL, PN_INTS(0, from, 1, to));
}

static uint64_t last_dimensions(int rank, int count) {
  return ~(pn_bit(pn_max(rank - count, 0)) - 1);
}

static void factor_node(rule *r) {
  const pn_node *node = r->node;
  const pn_attributes *attributes = &node->attributes;
  int rank = node->results.count ? rank_of(r, r->result) : 0;
  switch (node->op) {
  case PN_OP_CONSTANT:
    if (pn_splat_element(node->results.at[0])) relate_leading(r, rank, 0);
    break;
  case PN_OP_IOTA: relate_leading(r, rank, 0); break;
  case PN_OP_BROADCAST: factor_broadcast(r); break;
  case PN_OP_RESHAPE: factor_reshape(r); break;
  case PN_OP_REPACK: relate_leading(r, (int)pn_min(rank, rank_of(r, 0)), 0); break;
  case PN_OP_TRANSPOSE:
    for (int d = 0; d < rank; d++)
      relate(r, PN_PARALLEL, PN_INTS(1, d, 0, attributes->dimensions.at[d]));
    break;
  case PN_OP_REVERSE:
    relate_leading(r, rank, 0);
    PN_EACH (d, attributes->dimensions) r->factoring->factors.at[*d].exact = true;
    break;
  case PN_OP_SLICE:
  case PN_OP_DYNAMIC_SLICE: factor_slice(r); break;
  case PN_OP_DYNAMIC_UPDATE_SLICE: factor_update(r); break;
  case PN_OP_PAD: factor_pad(r); break;
  case PN_OP_CONCATENATE:
    for (int d = 0; d < rank; d++)
      relate_all(r, d == attributes->dimension ? PN_SHIFTED : PN_PARALLEL, d);
    break;
  case PN_OP_GATHER:
  case PN_OP_SCATTER: factor_lookup(r, node->op == PN_OP_SCATTER); break;
  case PN_OP_DOT: factor_dot(r); break;
  case PN_OP_CONVOLUTION: factor_convolution(r); break;
  case PN_OP_REDUCE: factor_reduce(r); break;
  case PN_OP_REDUCE_WINDOW:
  case PN_OP_SELECT_AND_SCATTER: factor_windows(r); break;
  case PN_OP_SORT: relate_leading(r, rank, pn_bit(attributes->sort.dimension)); break;
  case PN_OP_TOP_K: relate_leading(r, rank - 1, 0); break;
  case PN_OP_FFT:
    relate_leading(r, rank, last_dimensions(rank, attributes->fft.lengths.count));
    break;
  case PN_OP_CHOLESKY: relate_leading(r, rank, last_dimensions(rank, 2)); break;
  case PN_OP_TRIANGULAR_SOLVE: factor_triangular_solve(r); break;
  case PN_OP_CUSTOM_CALL: factor_custom_call(r); break;
  case PN_OP_COLLECTIVE: factor_collective(r); break;
  default:
    if (pn_has_trait(node->op, PN_ELEMENTWISE)) relate_leading(r, rank, 0);
  }
}

static pn_factoring *new_factoring(pn_arena *arena, int arrays) {
  pn_factoring empty = {
      .terms = PN_NEW_ARRAY(arena, pn_factor_terms, arrays), arrays, PN_OP_ADD, -1};
  return PN_COPY_ARRAY(arena, pn_factoring, &empty, 1);
}

const pn_factoring *pn_factor_op(pn_arena *arena, const pn_node *node) {
  rule r = {arena, node, new_factoring(arena, node->operands.count + node->results.count),
            node->operands.count};
  factor_node(&r);
  // Splitting any other kind takes elements to pad or mask with, and a type that has a zero.
  bool is_degenerate = false;
  for (int array = 0; array < r.factoring->arrays; array++) {
    pn_type type = pn_node_array(node, array)->type;
    is_degenerate |= !pn_element_count(type) || type.dtype == PN_F8E8M0FNU;
  }
  PN_EACH (each, r.factoring->factors) {
    if (is_degenerate && each->kind != PN_PARALLEL) each->kind = PN_WHOLE;
  }
  return r.factoring;
}

const pn_factoring *pn_factor_tiling(pn_arena *arena, pn_ints parts, pn_ints dims) {
  rule r = {arena, .factoring = new_factoring(arena, 2)};
  for (int d = 0; d < dims.count; d++) {
    if (parts.count && parts.at[d] > 1)
      add_term(&r, 0, d, add_factor(&r, PN_PARALLEL, parts.at[d]));
    int inner = add_factor(&r, PN_PARALLEL, dims.at[d]);
    for (int array = 0; array < 2; array++) add_term(&r, array, d, inner);
  }
  return r.factoring;
}
