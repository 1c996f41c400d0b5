// Skips the zeros of large triangular matrices, such as the gradient of a Cholesky factorisation is
// made of.
#include "passes/linalg/linalg.h"
#include "passes/linalg/matrix.h"
#include "passes/simplify/products.h"

enum { MOST_PANELS = 8, PANEL_UNIT = 128, DEEPEST_SEARCH = 8 };

// Where a matrix may be other than zero or false. The diagonal always may.
typedef enum { DIAGONAL = 0, BELOW = 1, ABOVE = 2, FULL = BELOW | ABOVE } shape;

static shape transposed(shape s) { return s == BELOW ? ABOVE : s == ABOVE ? BELOW : s; }

// Each element is its position along `dimension` plus `offset`.
typedef struct {
  int64_t dimension; // -1 if that is not so.
  pn_int128 offset;
} ramp;

static ramp ramp_of(const pn_value *x) {
  pn_int128 added;
  if (x->type.dtype != PN_S32 && x->type.dtype != PN_S64) return (ramp){-1, 0};
  if (pn_defined_by(x, PN_OP_IOTA)) return (ramp){x->node->attributes.dimension, 0};
  if (pn_defined_by(x, PN_OP_BROADCAST)) {
    ramp r = ramp_of(pn_operand(x, 0));
    if (r.dimension < 0 || pn_dim(pn_operand(x, 0), r.dimension) == 1) return (ramp){-1, 0};
    return (ramp){x->node->attributes.dimensions.at[r.dimension], r.offset};
  }
  if (pn_defined_by(x, PN_OP_ADD) && pn_defined_by(pn_operand(x, 0), PN_OP_IOTA) &&
      pn_splat_integer(pn_operand(x, 1), &added)) {
    ramp r = ramp_of(pn_operand(x, 0));
    if (added + pn_dim(x, r.dimension) <= INT32_MAX) return (ramp){r.dimension, added};
  }
  return (ramp){-1, 0};
}

static bool repeats_matrices(const pn_value *x) {
  if (!pn_defined_by(x, PN_OP_BROADCAST)) return false;
  pn_ints places = x->node->attributes.dimensions;
  for (int back = 1; back <= 2; back++) {
    if (places.count < 2 || places.at[places.count - back] != pn_rank(x) - back ||
        pn_last_dim(pn_operand(x, 0), back) != pn_last_dim(x, back)) {
      return false;
    }
  }
  return true;
}

// Where a condition may have the value `truth`.
static shape shape_of_condition(const pn_value *x, bool truth) {
  static const pn_direction opposites[] = {[PN_EQ] = PN_NE, [PN_NE] = PN_EQ, [PN_GE] = PN_LT,
                                           [PN_GT] = PN_LE, [PN_LE] = PN_GT, [PN_LT] = PN_GE};
  if (repeats_matrices(x)) return shape_of_condition(pn_operand(x, 0), truth);
  if (!pn_defined_by(x, PN_OP_COMPARE)) return FULL;
  ramp left = ramp_of(pn_operand(x, 0)), right = ramp_of(pn_operand(x, 1));
  int64_t rows = pn_rank(x) - 2, direction = x->node->attributes.compare.direction;
  if (!truth) direction = opposites[direction];
  if (pn_min(left.dimension, right.dimension) != rows || left.dimension == right.dimension)
    return FULL;
  // With the row on the left, this compares row - column with `bound`.
  pn_int128 bound = right.offset - left.offset + (direction == PN_GT) - (direction == PN_LT);
  bool at_least = direction == PN_GE || direction == PN_GT || direction == PN_EQ;
  bool at_most = direction == PN_LE || direction == PN_LT || direction == PN_EQ;
  shape s = (at_least && bound >= 0 ? 0 : ABOVE) | (at_most && bound <= 0 ? 0 : BELOW);
  return left.dimension == rows ? s : transposed(s);
}

static bool exchanges_last_two(const pn_node *transpose) {
  pn_ints order = transpose->attributes.dimensions;
  return order.at[order.count - 1] == order.count - 2 &&
         order.at[order.count - 2] == order.count - 1;
}

static bool is_solve(const pn_node *node) {
  return node && node->op == PN_OP_ROUTINE &&
         node->attributes.routine->kind == PN_ROUTINE_TRIANGULAR_SOLVE;
}

static shape shape_within(const pn_value *x, int depth) {
  if (!x->node || !depth--) return FULL;
  switch (x->node->op) {
  case PN_OP_CONSTANT: return pn_is_filled_with(x, 0) ? DIAGONAL : FULL;
  case PN_OP_COMPARE: return shape_of_condition(x, true);
  case PN_OP_CONVERT:
  case PN_OP_NEGATE: return shape_within(pn_operand(x, 0), depth);
  case PN_OP_ADD:
  case PN_OP_SUBTRACT:
    return shape_within(pn_operand(x, 0), depth) | shape_within(pn_operand(x, 1), depth);
  case PN_OP_SELECT:
    return (shape_of_condition(pn_operand(x, 0), true) & shape_within(pn_operand(x, 1), depth)) |
           (shape_of_condition(pn_operand(x, 0), false) & shape_within(pn_operand(x, 2), depth));
  case PN_OP_TRANSPOSE:
    return exchanges_last_two(x->node) ? transposed(shape_within(pn_operand(x, 0), depth)) : FULL;
  case PN_OP_BROADCAST: return repeats_matrices(x) ? shape_within(pn_operand(x, 0), depth) : FULL;
  default: return FULL;
  }
}

static shape shape_of(const pn_value *x) { return shape_within(x, DEEPEST_SEARCH); }

// The part of an old value that can reach anything through a chain of elementwise ops.
static shape used_shape(const pn_sweep *sweep, const pn_value *x) {
  for (int depth = 0; depth < DEEPEST_SEARCH && sweep->uses[x->id] == 1; depth++) {
    const pn_node *user = sweep->last_user[x->id];
    if (!user || !pn_has_trait(user->op, PN_ELEMENTWISE)) break;
    if (user->op == PN_OP_SELECT && user->operands.at[0] != x)
      return shape_of_condition(user->operands.at[0], user->operands.at[1] == x);
    x = user->results.at[0];
  }
  return FULL;
}

// Products

typedef struct {
  int64_t start, end;
} span;

// The columns that a matrix has in some rows.
static span columns_in(shape s, span rows, int64_t columns) {
  return (span){s & BELOW ? 0 : rows.start, s & ABOVE ? columns : rows.end};
}

static pn_value *part_along(pn_builder *builder, pn_value *x, int64_t dimension, span part) {
  return pn_slice_along(builder, x, dimension, part.start, part.end - part.start);
}

// A product of square matrices, of which factor `side` is cut into panels across its free
// dimension.
typedef struct {
  pn_factor factors[2];
  int side;
  shape depths, others; // Against that dimension: the factor's depth, and the result's other one.
  int64_t size, panel;
} cut_product;

// What zeros make of the other factor, summed over each panel of its depth: zero, or NaN where it
// is not finite. The result is [batch..., panel, free].
static pn_value *zeroed_sums(pn_builder *builder, const cut_product *p, pn_dtype dtype) {
  const pn_factor *other = &p->factors[!p->side];
  pn_arena *arena = builder->arena;
  int64_t depth = other->contracting.at[0], panels = pn_ceil_div(p->size, p->panel);
  pn_value *x = pn_convert(builder, other->value, dtype);
  x = pn_binary(builder, PN_OP_MULTIPLY, x, pn_full_like(builder, x, 0));
  x = pn_pad_along(builder, x, depth, 0, panels * p->panel - p->size, NULL);
  x = pn_transpose(builder, x,
                   pn_ints_joined(arena, other->batch, PN_INTS(depth, other->free.at[0])));
  x = pn_reshape(builder, x,
                 pn_ints_joined(arena, pn_batch_dims(x, 2), PN_INTS(panels, p->panel, p->size)));
  return pn_reduce_with(builder, PN_OP_ADD, x, PN_INTS(pn_rank(x) - 2));
}

static pn_value *multiply_panel(pn_builder *builder, const pn_node_spec *dot, const cut_product *p,
                                span own) {
  span depth = columns_in(p->depths, own, p->size), others = columns_in(p->others, own, p->size);
  pn_factor parts[] = {p->factors[0], p->factors[1]};
  for (int side = 0; side < 2; side++) {
    pn_value *x = part_along(builder, parts[side].value, parts[side].contracting.at[0], depth);
    parts[side].value =
        part_along(builder, x, parts[side].free.at[0], side == p->side ? own : others);
  }
  pn_dtype dtype = dot->types[0].dtype;
  pn_value *panel = pn_multiply_factors(builder, parts, dot->attributes.dot.precision, dtype);
  int rows = pn_rank(panel) - 2, across = rows + !p->side;
  panel = pn_pad_along(builder, panel, across, others.start, p->size - others.end, NULL);
  // The terms left out are the same for the whole panel.
  const span skipped[] = {{0, depth.start / p->panel},
                          {pn_ceil_div(depth.end, p->panel), pn_ceil_div(p->size, p->panel)}};
  for (const span *part = skipped; part < skipped + 2; part++) {
    if (part->start == part->end) continue;
    pn_value *sums = part_along(builder, zeroed_sums(builder, p, dtype), rows, *part);
    sums = pn_broadcast(
        builder, pn_reduce_with(builder, PN_OP_ADD, sums, PN_INTS(rows)), panel->type.dims,
        pn_ints_joined(builder->arena, pn_ints_range(builder->arena, 0, rows), PN_INTS(across)));
    panel = pn_binary(builder, PN_OP_ADD, panel, sums);
  }
  return panel;
}

// The narrowest panel whose product keeps the target busy. Matrix units finish too soon to gain.
static int64_t panel_size(const pn_target *target, int64_t size, bool on_matrix_units) {
  int64_t least = !pn_is_gpu(target) ? PANEL_UNIT : on_matrix_units ? 2048 : 512;
  return pn_max(least, pn_round_up(pn_ceil_div(size, MOST_PANELS), PANEL_UNIT));
}

pn_values pn_trim_product(const pn_sweep *sweep, const pn_node_spec *spec) {
  pn_builder *builder = sweep->builder;
  pn_type type = spec->types[0];
  int rows = type.dims.count - 2;
  if (rows < 0 || pn_is_exact(type.dtype) || pn_is_narrow_float(type.dtype)) return PN_NO_MATCH;
  cut_product p = {.size = type.dims.at[rows]};
  shape shapes[2];
  for (int side = 0; side < 2; side++) {
    pn_factor f = p.factors[side] =
        pn_factor_of(builder->arena, spec->operands, &spec->attributes.dot, side);
    if (pn_rank(f.value) != rows + 2 || f.free.count != 1 || f.contracting.count != 1 ||
        pn_min(f.free.at[0], f.contracting.at[0]) != rows || pn_last_dim(f.value, 1) != p.size ||
        pn_last_dim(f.value, 2) != p.size) {
      return PN_NO_MATCH;
    }
    shapes[side] = f.free.at[0] == rows ? shape_of(f.value) : transposed(shape_of(f.value));
  }
  shape used = used_shape(sweep, sweep->node->results.at[0]);
  p.side = shapes[0] == FULL && shapes[1] != FULL;
  p.depths = shapes[p.side];
  p.others = p.side ? transposed(used) : used;
  bool plain =
      spec->attributes.dot.precision == PN_PRECISION_HIGHEST || pn_real_dtype(type.dtype) == PN_F64;
  p.panel = panel_size(pn_target_of(builder), p.size, !plain);
  if ((p.depths & p.others) == FULL || p.size < 4 * p.panel) return PN_NO_MATCH;
  pn_value_list panels = {0};
  for (int64_t start = 0; start < p.size; start += p.panel) {
    PN_PUSH(builder->arena, &panels,
            multiply_panel(builder, spec, &p, (span){start, pn_min(start + p.panel, p.size)}));
  }
  return pn_match(builder, pn_concatenate(builder, PN_AS_VALUES(panels), rows + p.side));
}

// Solves

// Routines are column-major, so they see the transposes of these matrices.
static bool keeps_zeros(const pn_solver_problem *p, const pn_value *b) {
  return p->block && p->m == p->n && p->m > p->block &&
         !(shape_of(b) & (p->lower != p->transpose ? BELOW : ABOVE));
}

static pn_values solve_again(pn_builder *builder, pn_node_spec spec, pn_value *b) {
  pn_routine *routine = PN_COPY_ARRAY(builder->arena, pn_routine, spec.attributes.routine, 1);
  routine->solver.triangular_solution = keeps_zeros(&routine->solver, b);
  return pn_call_routine(builder, routine, PN_VALUES(b, spec.operands.at[1]), spec.types,
                         spec.result_count);
}

pn_values pn_trim_solve(const pn_sweep *sweep, const pn_node_spec *spec) {
  if (!is_solve(sweep->node)) return PN_NO_MATCH;
  pn_builder *builder = sweep->builder;
  const pn_solver_problem *problem = &spec->attributes.routine->solver;
  pn_value *b = spec->operands.at[0];
  if (keeps_zeros(problem, b)) return solve_again(builder, *spec, b);
  if (!is_solve(b->node) || sweep->uses[sweep->node->operands.at[0]->id] != 1) return PN_NO_MATCH;
  const pn_solver_problem *earlier = &b->node->attributes.routine->solver;
  if (earlier->left_side == problem->left_side || earlier->triangular_solution ||
      !keeps_zeros(problem, pn_operand(b, 0))) {
    return PN_NO_MATCH;
  }
  pn_value *x = solve_again(builder, *spec, pn_operand(b, 0)).at[0];
  return solve_again(builder, pn_spec_of(builder->arena, b->node, b->node->operands), x);
}
