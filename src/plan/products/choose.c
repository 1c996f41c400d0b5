// Chooses how each dot is computed, and rewrites it into the form for that.
#include <math.h>

#include "base/numbers.h"
#include "ir/builder.h"
#include "plan/products/products.h"

static int64_t extent(const pn_factor *f, pn_ints dimensions) {
  int64_t product = 1;
  PN_EACH (d, dimensions) product *= pn_dim(f->value, *d);
  return product;
}

static pn_dtype accumulator_type(pn_dtype operand, pn_dtype result) {
  if (pn_is_integer(operand) || operand == PN_PRED) {
    return pn_is_float(result) && pn_dtype_bytes(result) < 4 ? PN_F32 : result;
  }
  pn_dtype wider = pn_dtype_bytes(result) > pn_dtype_bytes(operand) ? result : operand;
  return pn_dtype_bytes(wider) < 4 || pn_is_integer(wider) ? PN_F32 : wider;
}

// The order of the result's dimensions that follows the larger operand in memory: its batch
// dimensions that lie behind all of its free ones, such as a depthwise filter's features, go last.
static pn_ints natural_order(pn_arena *arena, const pn_factor *sides, int rank) {
  const pn_factor *f =
      &sides[pn_element_count(sides[1].value->type) > pn_element_count(sides[0].value->type)];
  int64_t last_free = -1;
  PN_EACH (d, f->free) last_free = pn_dim(f->value, *d) > 1 ? *d : last_free;
  pn_int_list order = {0}, behind = {0};
  for (int d = 0; d < rank; d++) {
    bool moves = d < f->batch.count && last_free >= 0 && f->batch.at[d] > last_free;
    PN_PUSH(arena, moves ? &behind : &order, d);
  }
  return pn_ints_joined(arena, PN_AS_INTS(order), PN_AS_INTS(behind));
}

// The dot as a sum, over its last dimensions, of a product of broadcasts.
static pn_values expand(pn_builder *builder, const pn_node_spec *dot) {
  pn_factor sides[] = {pn_factor_of(builder->arena, dot->operands, &dot->attributes.dot, 0),
                       pn_factor_of(builder->arena, dot->operands, &dot->attributes.dot, 1)};
  pn_type result = dot->types[0];
  int rank = result.dims.count, folds = sides[0].contracting.count,
      next_free = sides[0].batch.count;
  pn_ints order = natural_order(builder->arena, sides, rank);
  pn_ints moved_to = pn_ints_inverse(builder->arena, order);
  int64_t dims[2 * PN_MAX_RANK];
  for (int d = 0; d < rank + folds; d++) {
    dims[d] = d < rank ? result.dims.at[order.at[d]]
                       : pn_dim(sides[0].value, sides[0].contracting.at[d - rank]);
  }
  pn_dtype accumulator = accumulator_type(sides[0].value->type.dtype, result.dtype);
  pn_value *spread[2];
  for (int side = 0; side < 2; side++) {
    const pn_factor *f = &sides[side];
    int64_t places[PN_MAX_RANK];
    for (int i = 0; i < f->batch.count; i++) places[f->batch.at[i]] = moved_to.at[i];
    for (int i = 0; i < folds; i++) places[f->contracting.at[i]] = rank + i;
    PN_EACH (d, f->free) places[*d] = moved_to.at[next_free++];
    pn_value *x = pn_broadcast(builder, f->value, (pn_ints){dims, rank + folds},
                               (pn_ints){places, pn_rank(f->value)});
    spread[side] = pn_convert(builder, x, accumulator);
  }
  bool logical = accumulator == PN_PRED;
  pn_value *terms = pn_binary(builder, logical ? PN_OP_AND : PN_OP_MULTIPLY, spread[0], spread[1]);
  pn_value *sum = pn_reduce_with(builder, logical ? PN_OP_OR : PN_OP_ADD, terms,
                                 pn_ints_range(builder->arena, rank, rank + folds));
  return pn_values_kept(
      builder->arena,
      PN_VALUES(pn_transpose(builder, pn_convert(builder, sum, result.dtype), moved_to)));
}

// The dimension along which neighbours in memory lie.
static int minor_dimension(const pn_factor *f) {
  int last = pn_rank(f->value) - 1;
  while (last > 0 && pn_dim(f->value, last) == 1) last--;
  return last;
}

// Whether the depth, and not the free part, lies last in memory.
static bool contracts_last(const pn_factor *f) {
  return pn_ints_find(f->free, minor_dimension(f)) < 0;
}

// The operand as a batch of matrices, with whichever of its two parts lies last kept last.
static pn_value *as_matrices(pn_builder *builder, const pn_factor *f, pn_dtype dtype) {
  bool last = contracts_last(f);
  pn_ints parts[] = {f->batch, last ? f->free : f->contracting, last ? f->contracting : f->free};
  int64_t order[PN_MAX_RANK], dims[3];
  int count = 0;
  for (int i = 0; i < 3; i++) {
    PN_EACH (d, parts[i]) order[count++] = *d;
    dims[i] = extent(f, parts[i]);
  }
  pn_value *x = pn_convert(builder, f->value, dtype);
  return pn_reshape(builder, pn_transpose(builder, x, (pn_ints){order, count}), (pn_ints){dims, 3});
}

static pn_value *pad_matrices(pn_builder *builder, pn_value *x, int64_t rows, int64_t columns) {
  if (rows == pn_dim(x, PN_ROW_DIM) && columns == pn_dim(x, PN_COLUMN_DIM)) return x;
  return pn_pad(builder, x, pn_full(builder, (pn_type){x->type.dtype, {0}}, 0), PN_INTS(0, 0, 0),
                PN_INTS(0, rows - pn_dim(x, PN_ROW_DIM), columns - pn_dim(x, PN_COLUMN_DIM)),
                PN_INTS(0, 0, 0));
}

// The type in which matrices are multiplied; PN_TOKEN if only a reduction will do.
static pn_dtype matrix_type(pn_dtype operand, pn_dtype result) {
  if (!pn_is_float(operand) && !pn_is_complex(operand)) return PN_TOKEN;
  pn_dtype accumulator = accumulator_type(operand, result);
  if (accumulator != PN_F32) return accumulator;
  return pn_dtype_bytes(operand) == 1 ? PN_BF16 : operand;
}

// A dot, seen as a product of two batches of matrices.
typedef struct {
  pn_factor sides[2];
  pn_dtype dtype, product_type;
  pn_gemm gemm;
  bool contracts_last[2];
} product;

static product product_of(pn_arena *arena, const pn_node_spec *dot) {
  product p = {.sides = {pn_factor_of(arena, dot->operands, &dot->attributes.dot, 0),
                         pn_factor_of(arena, dot->operands, &dot->attributes.dot, 1)}};
  const pn_factor *lhs = &p.sides[0], *rhs = &p.sides[1];
  pn_dtype result = dot->types[0].dtype;
  p.dtype = matrix_type(lhs->value->type.dtype, result);
  p.product_type = result == p.dtype ? result : accumulator_type(p.dtype, p.dtype);
  p.gemm = (pn_gemm){extent(lhs, lhs->batch), extent(lhs, lhs->free), extent(rhs, rhs->free),
                     extent(lhs, lhs->contracting), .precision = dot->attributes.dot.precision};
  for (int side = 0; side < 2; side++) p.contracts_last[side] = contracts_last(&p.sides[side]);
  return p;
}

// Matrix units are fed in aligned vectors. Copying the operands to get those pays in a large
// product.
static pn_gemm aligned_sizes(const pn_target *target, pn_dtype dtype, pn_gemm gemm,
                             const bool *contracts_last) {
  const double worth_padding_seconds = 20e-6;
  if (!target->matrix_flops || pn_gemm_time(target, dtype, &gemm) < worth_padding_seconds ||
      pn_min(pn_min(gemm.m, gemm.n), gemm.k) < 64) {
    return gemm;
  }
  int64_t unit = PN_GEMM_ALIGNMENT / pn_dtype_bytes(dtype);
  gemm.n = pn_round_up(gemm.n, unit);
  if (!contracts_last[0]) gemm.m = pn_round_up(gemm.m, unit);
  if (contracts_last[0] || contracts_last[1]) gemm.k = pn_round_up(gemm.k, unit);
  return gemm;
}

// The product of two batches of matrices, whose batches may have several dimensions.
static pn_value *multiply(pn_builder *builder, const product *p, pn_value *const *matrices,
                          pn_dtype dtype) {
  int rows = pn_rank(matrices[0]) - 2;
  pn_ints batch = pn_ints_range(builder->arena, 0, rows);
  pn_dot how = {batch, batch, PN_INTS(rows + p->contracts_last[0]),
                PN_INTS(rows + p->contracts_last[1]), p->gemm.precision};
  return pn_dot_general(builder, matrices[0], matrices[1], &how, dtype);
}

static pn_value *for_library(pn_builder *builder, const pn_target *target, const product *p) {
  const bool *last = p->contracts_last;
  pn_gemm padded = aligned_sizes(target, p->dtype, p->gemm, last);
  pn_value *matrices[2];
  for (int side = 0; side < 2; side++) {
    int64_t free = side ? padded.n : padded.m;
    matrices[side] = pad_matrices(builder, as_matrices(builder, &p->sides[side], p->dtype),
                                  last[side] ? free : padded.k, last[side] ? padded.k : free);
  }
  pn_value *whole = multiply(builder, p, matrices, p->product_type);
  return pn_slice(builder, whole, PN_INTS(0, 0, 0), PN_INTS(p->gemm.batch, p->gemm.m, p->gemm.n),
                  PN_INTS(1, 1, 1));
}

// The operand with its depth cut into `splits` parts of `depth`, along a new first dimension.
static pn_value *split_matrices(pn_builder *builder, const product *p, int side, int64_t splits,
                                int64_t depth) {
  pn_value *x = as_matrices(builder, &p->sides[side], p->dtype);
  int64_t batch = p->gemm.batch, rows = side ? p->gemm.n : p->gemm.m;
  if (p->contracts_last[side]) {
    x = pad_matrices(builder, x, rows, splits * depth);
    x = pn_reshape(builder, x, PN_INTS(batch, rows, splits, depth));
    return pn_transpose(builder, x, PN_INTS(2, 0, 1, 3));
  }
  x = pad_matrices(builder, x, splits * depth, rows);
  x = pn_reshape(builder, x, PN_INTS(batch, splits, depth, rows));
  return pn_transpose(builder, x, PN_INTS(1, 0, 2, 3));
}

static pn_value *in_tiles(pn_builder *builder, const product *p, const pn_tiling *tiling) {
  pn_value *matrices[2];
  for (int side = 0; side < 2; side++)
    matrices[side] = split_matrices(builder, p, side, tiling->splits, tiling->split_depth);
  if (tiling->splits == 1) return multiply(builder, p, matrices, p->product_type);
  pn_value *parts = multiply(builder, p, matrices, accumulator_type(p->dtype, p->dtype));
  return pn_reduce_with(builder, PN_OP_ADD, parts, PN_INTS(0));
}

// Cores that share out a small result all read most of both operands.
static int64_t cpu_splits(const pn_target *target, const product *p) {
  enum { RESULTS_PER_CORE = 128 * 128, LEAST_SPLIT_DEPTH = 512 };
  const pn_gemm *gemm = &p->gemm;
  int64_t blocks = gemm->batch * pn_ceil_div(gemm->m * gemm->n, RESULTS_PER_CORE);
  int64_t most = pn_min(target->processors / blocks, gemm->k / LEAST_SPLIT_DEPTH);
  for (int64_t splits = most; gemm->batch == 1 && 2 * splits > most; splits--) {
    if (gemm->k % (splits * PN_GEMM_ALIGNMENT / 2) == 0) return splits;
  }
  return 1;
}

// A library leaves most of the chip idle on a small result of great depth, such as the gradient of
// a narrow layer. Returns into how many equal parts to cut the depth, as a batch, or 1.
static int64_t library_splits(const pn_target *target, const product *p) {
  if (!pn_is_gpu(target)) return cpu_splits(target, p);
  enum { MOST_TILES = 4, LEAST_DEPTH = 1 << 16 };
  const pn_gemm *gemm = &p->gemm;
  int64_t tiles = pn_library_tiles(gemm);
  pn_gemm padded = aligned_sizes(target, p->dtype, *gemm, p->contracts_last);
  if (gemm->batch > 1 || tiles > MOST_TILES || gemm->k < LEAST_DEPTH || padded.m != gemm->m ||
      padded.n != gemm->n)
    return 1;
  int64_t unit = PN_GEMM_ALIGNMENT / pn_dtype_bytes(p->dtype);
  for (int64_t splits = pn_most_library_splits(target, gemm);
       2 * splits * tiles > target->processors; splits--) {
    if (gemm->k % (splits * unit) == 0) return splits;
  }
  return 1;
}

// The library's product of each split, which joins the batch.
static pn_value *multiply_splits(pn_builder *builder, const product *p, int64_t splits,
                                 int64_t depth) {
  pn_value *matrices[2];
  for (int side = 0; side < 2; side++) {
    pn_value *x = split_matrices(builder, p, side, splits, depth);
    pn_ints dims =
        PN_INTS(splits * p->gemm.batch, pn_dim(x, 1 + PN_ROW_DIM), pn_dim(x, 1 + PN_COLUMN_DIM));
    matrices[side] = pn_reshape(builder, x, dims);
  }
  return multiply(builder, p, matrices, accumulator_type(p->dtype, p->dtype));
}

static pn_value *for_library_in_splits(pn_builder *builder, const product *p, int64_t splits) {
  pn_value *parts = multiply_splits(builder, p, splits, p->gemm.k / splits);
  return pn_reduce_with(builder, PN_OP_ADD, parts, PN_INTS(0));
}

// BF16 holds every byte, and F32 every sum of their products up to 2^24. So matrix units multiply
// bytes exactly, a stretch of the depth at a time. Returns NULL where a reduction is as quick.
static pn_value *bytes_on_matrix_units(pn_builder *builder, const pn_target *target, product p,
                                       pn_dtype result) {
  pn_dtype given = p.sides[0].value->type.dtype;
  if ((given != PN_S8 && given != PN_U8) || !pn_is_integer(result) || pn_dtype_bytes(result) > 4 ||
      !pn_units_take(target, PN_BF16, false) || pn_min(p.gemm.m, p.gemm.n) <= 1) {
    return NULL;
  }
  int64_t longest = given == PN_S8 ? 1024 : 256, splits = pn_ceil_div(p.gemm.k, longest);
  int64_t depth = pn_round_up(pn_ceil_div(p.gemm.k, splits), PN_GEMM_ALIGNMENT);
  p.dtype = PN_BF16;
  double part_bytes =
      4.0 * (double)splits * (double)p.gemm.batch * (double)p.gemm.m * (double)p.gemm.n;
  double seconds = pn_gemm_time(target, p.dtype, &p.gemm) + 3 * target->launch_seconds +
                   pn_streaming_time(target, 2 * part_bytes, 0);
  if (part_bytes > (double)target->memory_bytes / 16 ||
      pn_reduction_time(target, p.dtype, &p.gemm) < 2 * seconds)
    return NULL;
  pn_value *parts = pn_convert(builder, multiply_splits(builder, &p, splits, depth), PN_S32);
  parts = pn_reshape(builder, parts, PN_INTS(splits, p.gemm.batch, p.gemm.m, p.gemm.n));
  return pn_convert(builder, pn_reduce_with(builder, PN_OP_ADD, parts, PN_INTS(0)), result);
}

// Matrices that lie interleaved have to be pulled apart for tiles, but not for a reduction.
static double parting_time(const pn_target *target, const pn_factor *f) {
  if (pn_ints_find(f->batch, minor_dimension(f)) < 0) return 0;
  return pn_streaming_time(target, 2 * (double)pn_byte_size(f->value->type), 0);
}

// A library needs overlapping windows written out, where a generated kernel reads them in place.
static double unfolding_time(const pn_target *target, const pn_value *operand) {
  const pn_value *x = operand;
  while (x->node && pn_has_trait(x->node->op, PN_REINDEXES) && x->node->op != PN_OP_WINDOWS)
    x = x->node->operands.at[0];
  if (!pn_defined_by(x, PN_OP_WINDOWS)) return 0;
  return pn_streaming_time(target, (double)pn_byte_size(operand->type), 0);
}

static pn_matmul_problem problem_of(const pn_target *target, const product *p) {
  return (pn_matmul_problem){
      .dtype = p->dtype,
      .on_matrix_units = pn_uses_matrix_units(target, p->dtype, p->gemm.precision),
      .batch = p->gemm.batch,
      .rows = {p->gemm.m, p->gemm.n},
      .depth = p->gemm.k,
      .depth_minor = {p->contracts_last[0], p->contracts_last[1]}};
}

double pn_product_seconds(const pn_target *target, pn_dtype dtype, const pn_gemm *gemm) {
  product p = {.dtype = dtype, .gemm = *gemm, .contracts_last = {true, true}};
  pn_matmul_problem problem = problem_of(target, &p);
  return fmin(
      fmin(pn_gemm_time(target, dtype, gemm), pn_choose_tiling(target, &problem, true).seconds),
      pn_reduction_time(target, p.dtype, &p.gemm));
}

typedef struct {
  const pn_target *target;
  const pn_graph *graph;
  pn_map tilings; // By problem, since a model's layers repeat a few.
} preparation;

static pn_tiling best_tiling(pn_arena *arena, preparation *self, const pn_matmul_problem *p) {
  const int64_t key[] = {p->dtype,   p->on_matrix_units, p->batch,          p->rows[0],
                         p->rows[1], p->depth,           p->depth_minor[0], p->depth_minor[1]};
  void **known = pn_map_slot(arena, &self->tilings, key, sizeof key);
  if (!*known) {
    *known = PN_NEW(arena, pn_tiling);
    *(pn_tiling *)*known = pn_choose_tiling(self->target, p, true);
  }
  return *(pn_tiling *)*known;
}

static pn_values prepare_rule(pn_builder *builder, const pn_node_spec *dot, const pn_node *old,
                              void *context) {
  preparation *self = context;
  const pn_target *target = self->target;
  bool is_nested = old->id >= self->graph->nodes.count || self->graph->nodes.at[old->id] != old;
  if (dot->op != PN_OP_DOT || is_nested) return (pn_values){0};
  product p = product_of(builder->arena, dot);
  pn_value *exact = bytes_on_matrix_units(builder, target, p, dot->types[0].dtype);
  if (exact)
    return pn_values_kept(builder->arena,
                          PN_VALUES(pn_reshape(builder, exact, dot->types[0].dims)));
  if (p.dtype == PN_TOKEN || pn_min(p.gemm.m, p.gemm.n) <= 1) return expand(builder, dot);

  if (pn_is_opencl(target) && pn_is_half(p.dtype)) p.dtype = p.product_type = PN_F32;
  pn_matmul_problem problem = problem_of(target, &p);
  pn_tiling tiling = best_tiling(builder->arena, self, &problem);
  // A library call also keeps the kernels on either side of it from overlapping with it.
  double library =
      pn_gemm_time(target, p.dtype, &p.gemm) + (pn_is_gpu(target) ? target->launch_seconds : 0);
  for (int side = 0; side < 2; side++) library += unfolding_time(target, p.sides[side].value);
  if (pn_is_opencl(target)) library = INFINITY;
  double parting = parting_time(target, &p.sides[0]) + parting_time(target, &p.sides[1]);
  if (pn_reduction_time(target, p.dtype, &p.gemm) <= fmin(library, tiling.seconds) + parting)
    return expand(builder, dot);
  int64_t splits = library_splits(target, &p);
  pn_value *result = tiling.seconds < library ? in_tiles(builder, &p, &tiling)
                     : splits > 1             ? for_library_in_splits(builder, &p, splits)
                                              : for_library(builder, target, &p);
  result = pn_reshape(builder, result, dot->types[0].dims);
  return pn_values_kept(builder->arena,
                        PN_VALUES(pn_convert(builder, result, dot->types[0].dtype)));
}

static pn_values expand_rule(pn_builder *builder, const pn_node_spec *spec, const pn_node *old,
                             void *context) {
  (void)old, (void)context;
  return spec->op == PN_OP_DOT ? expand(builder, spec) : (pn_values){0};
}

static bool has_dots(const pn_graph *graph) {
  PN_EACH (node, graph->nodes) {
    if ((*node)->op == PN_OP_DOT) return true;
    PN_EACH (region, (*node)->regions) {
      if (has_dots(*region)) return true;
    }
  }
  return false;
}

const pn_graph *pn_prepare_products(pn_planner *planner, const pn_graph *graph) {
  if (!has_dots(graph)) return graph;
  graph = pn_fuse_attention(planner, graph);
  return pn_rewrite(planner->arena, graph, prepare_rule,
                    &(preparation){planner->target, graph, {0}});
}

const pn_graph *pn_expand_products(pn_planner *planner, const pn_graph *graph) {
  return has_dots(graph) ? pn_rewrite(planner->arena, graph, expand_rule, NULL) : graph;
}
