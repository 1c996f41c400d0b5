#include "passes/linalg/expand/steps.h"

#include "passes/linalg/repeat.h"

enum { PANEL_WIDTH = 128 };

pn_values pn_take_steps(pn_builder *builder, int64_t trips, pn_trip_step step, int carries,
                        pn_values state) {
  pn_open_repeat steps = pn_begin_repeat(builder, state);
  step(steps.body, steps.state, steps.trip);
  return pn_end_repeat(&steps, trips, carries);
}

static pn_column_panel panel_from(pn_builder *builder, pn_value *first, int64_t width) {
  return (pn_column_panel){first, pn_with_integer(builder, PN_OP_ADD, first, width), width};
}

pn_values pn_take_panels(pn_builder *builder, int64_t columns, pn_panel_step step, int carries,
                         pn_values state) {
  pn_value **now = PN_COPY_ARRAY(builder->arena, pn_value *, state.at, state.count);
  int64_t trips = columns / PANEL_WIDTH, done = trips > 1 ? trips * PANEL_WIDTH : 0;
  if (done) {
    pn_open_repeat panels = pn_begin_repeat(builder, state);
    pn_value *first = pn_with_integer(panels.body, PN_OP_MULTIPLY, panels.trip, PANEL_WIDTH);
    step(panels.body, panels.state, panel_from(panels.body, first, PANEL_WIDTH));
    pn_values results = pn_end_repeat(&panels, trips, carries);
    for (int i = 0; i < carries; i++) now[i] = results.at[i];
  }
  for (; done < columns; done += PANEL_WIDTH) {
    pn_value *first = pn_integer(builder, (pn_type){.dtype = PN_S32}, done);
    step(builder, now, panel_from(builder, first, pn_min(columns - done, PANEL_WIDTH)));
  }
  return (pn_values){now, carries};
}

// Gives all the arrays the largest of their sizes.
static void spread(pn_builder *builder, pn_value **arrays, int count) {
  int64_t sizes[PN_MAX_RANK] = {0};
  pn_ints dims = {sizes, 0};
  for (int i = 0; i < count; i++) {
    dims.count = (int)pn_max(dims.count, pn_rank(arrays[i]));
    for (int d = 0; d < pn_rank(arrays[i]); d++) sizes[d] = pn_max(sizes[d], pn_dim(arrays[i], d));
  }
  for (int i = 0; i < count; i++) {
    arrays[i] = pn_broadcast(builder, arrays[i], dims,
                             pn_ints_range(builder->arena, 0, pn_rank(arrays[i])));
  }
}

pn_value *pn_spread_binary(pn_builder *builder, pn_op op, pn_value *a, pn_value *b) {
  pn_value *x[] = {a, b};
  spread(builder, x, 2);
  if (a->type.dtype != b->type.dtype) return pn_with_real(builder, op, x[0], x[1]);
  return pn_binary(builder, op, x[0], x[1]);
}

pn_value *pn_spread_compare(pn_builder *builder, pn_direction direction, pn_value *a, pn_value *b) {
  pn_value *x[] = {a, b};
  spread(builder, x, 2);
  return pn_compare(builder, direction, x[0], x[1]);
}

pn_value *pn_spread_select(pn_builder *builder, pn_value *condition, pn_value *yes, pn_value *no) {
  pn_value *x[] = {condition, pn_convert(builder, yes, no->type.dtype), no};
  spread(builder, x, 3);
  return pn_select(builder, x[0], x[1], x[2]);
}

pn_value *pn_fold_lines(pn_builder *builder, pn_op op, pn_value *x, int back) {
  int along = pn_rank(x) - back;
  return pn_reshape(builder, pn_reduce_with(builder, op, x, PN_INTS(along)),
                    pn_ints_replaced(builder->arena, x->type.dims, along, 1));
}

pn_value *pn_panel_of(pn_builder *builder, pn_value *x, int back, pn_column_panel panel) {
  return pn_cut_at(builder, x, pn_rank(x) - back, panel.first, panel.width);
}

pn_value *pn_with_panel(pn_builder *builder, pn_value *x, int back, pn_column_panel panel,
                        pn_value *part) {
  return pn_paste_at(builder, x, part, pn_rank(x) - back, panel.first);
}

pn_value *pn_line_at(pn_builder *builder, pn_value *x, int back, pn_value *position) {
  return pn_panel_of(builder, x, back, (pn_column_panel){.first = position, .width = 1});
}

pn_value *pn_some_lines(pn_builder *builder, pn_value *x, int back, int64_t start, int64_t count) {
  return pn_slice_along(builder, x, pn_rank(x) - back, start, count);
}

pn_value *pn_joined(pn_builder *builder, int back, pn_value *first, pn_value *second) {
  return pn_concatenate(builder, PN_VALUES(first, second), pn_rank(first) - back);
}

pn_value *pn_reversed(pn_builder *builder, pn_value *x, int back) {
  return pn_reverse(builder, x, PN_INTS(pn_rank(x) - back));
}

pn_value *pn_take_rows(pn_builder *builder, pn_value *x, pn_value *positions) {
  pn_arena *arena = builder->arena;
  int rows = pn_rank(x) - PN_ROW;
  pn_indexing how = {.window_dims = PN_INTS(rows + 1),
                     .collapsed_dims = PN_INTS(rows),
                     .operand_batch_dims = pn_ints_range(arena, 0, rows),
                     .indices_batch_dims = pn_ints_range(arena, 0, rows),
                     .start_dims = PN_INTS(rows),
                     .slice_sizes = pn_ints_joined(arena, pn_ints_filled(arena, rows + 1, 1),
                                                   PN_INTS(pn_last_dim(x, PN_COLUMN))),
                     .index_vector_dim = rows + 1};
  return pn_gather(builder, x, positions, &how);
}

pn_value *pn_zero_row(pn_builder *builder, const pn_value *like, pn_dtype dtype, int64_t length) {
  pn_ints dims = pn_ints_joined(builder->arena, pn_batch_dims(like, 2), PN_INTS(1, length));
  return pn_full(builder, (pn_type){dtype, dims}, 0);
}

pn_value *pn_as_vector(pn_builder *builder, pn_value *line) {
  int64_t length = pn_last_dim(line, PN_ROW) * pn_last_dim(line, PN_COLUMN);
  return pn_reshape(builder, line,
                    pn_ints_joined(builder->arena, pn_batch_dims(line, 2), PN_INTS(length)));
}

pn_value *pn_diagonal(pn_builder *builder, pn_value *x) {
  return FOLD(ADD, SELECT(IS(ROWS(x), EQ, COLUMNS(x)), x, NUMBER(x, 0)), PN_ROW);
}

pn_value *pn_squared_size(pn_builder *builder, pn_value *x) {
  pn_value *real = OP(MULTIPLY, UNARY(REAL, x), UNARY(REAL, x));
  if (!pn_is_complex(x->type.dtype)) return real;
  return OP(ADD, real, OP(MULTIPLY, UNARY(IMAG, x), UNARY(IMAG, x)));
}

pn_value *pn_one_if_zero(pn_builder *builder, pn_value *x) {
  return SELECT(IS(x, EQ, NUMBER(x, 0)), NUMBER(x, 1), x);
}

pn_value *pn_scale_of(pn_builder *builder, pn_value *x) {
  pn_value *rows = FOLD(MAXIMUM, pn_magnitude(builder, x), PN_COLUMN);
  return pn_one_if_zero(builder, FOLD(MAXIMUM, rows, PN_ROW));
}

// If a size is NaN, none is smaller than the largest, and the first will do.
pn_value *pn_first_largest(pn_builder *builder, pn_value *sizes, int back, pn_value *first) {
  pn_value *positions = pn_positions(builder, sizes, back), *passed = IS(positions, LT, first);
  pn_value *largest = FOLD(MAXIMUM, SELECT(passed, NUMBER(sizes, 0), sizes), back);
  pn_value *loses = OP(OR, passed, IS(sizes, LT, largest));
  return FOLD(MINIMUM, SELECT(loses, NUMBER(positions, INT32_MAX), positions), back);
}

pn_value *pn_swap_rows(pn_builder *builder, pn_value *x, pn_value *k, pn_value *other) {
  return SELECT(IS(ROWS(x), EQ, k), pn_take_rows(builder, x, other),
                SELECT(IS(ROWS(x), EQ, other), ROW_AT(x, k), x));
}
