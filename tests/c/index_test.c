// The index simplifier against plain arithmetic, and indexing maps against worked examples.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "fixtures.h"
#include "index/maps.h"
#include "ir/builder.h"

enum { VARIABLES = 3, MOST_POINTS = 12 * 12 * 12 };

// An expression beside its value at every point, worked out without the simplifier.
typedef struct {
  const pn_index *index;
  int64_t values[MOST_POINTS];
} sample;

typedef struct {
  pn_index_space space;
  uint64_t seed;
  int64_t sizes[VARIABLES];
  int points;
} generator;

static void point_at(const generator *g, int64_t number, int64_t *point) {
  for (int v = 0; v < VARIABLES; number /= g->sizes[v++]) point[v] = number % g->sizes[v];
}

static sample *random_variable(generator *g) {
  sample *x = PN_NEW(g->space.arena, sample);
  int64_t name = random_in(&g->seed, 0, VARIABLES - 1), point[VARIABLES];
  x->index = pn_index_variable(&g->space, name, g->sizes[name]);
  for (int p = 0; p < g->points; p++) {
    point_at(g, p, point);
    x->values[p] = point[name];
  }
  return x;
}

static sample *random_sample(generator *g, int depth) {
  static const int64_t numbers[] = {1, 2, 3, 4, 6, 8, 12, 24, 5};
  if (!depth) return random_variable(g);
  pn_index_space *space = &g->space;
  sample *x = random_sample(g, depth - 1),
         *y = random_sample(g, (int)random_in(&g->seed, 0, depth - 1));
  int64_t kind = random_in(&g->seed, 0, 6),
          n = numbers[random_in(&g->seed, 0, PN_COUNT_OF(numbers) - 1)];
  int64_t m = numbers[random_in(&g->seed, 0, 5)], offset = random_in(&g->seed, -9, 9),
          scale = random_in(&g->seed, 0, 4) ? n : -n;
  const pn_index *a = x->index;
  const pn_index *digits =
      pn_index_scale_add(space, pn_index_digit(space, a, n, m), n, pn_index_mod(space, a, n));
  const pn_index *built[] = {pn_index_scale_add(space, a, scale, y->index),
                             pn_index_scale_add(space, a, y->index->max + 1, y->index),
                             pn_index_affine(space, a, scale, offset),
                             pn_index_div(space, a, n),
                             pn_index_mod(space, a, n),
                             pn_index_clamp(space, a, offset, offset + n),
                             digits};
  for (int p = 0; p < g->points; p++) {
    int64_t u = x->values[p], w = y->values[p];
    int64_t plain[] = {u * scale + w,         u * (y->index->max + 1) + w,
                       u * scale + offset,    pn_floor_div(u, n),
                       pn_floor_mod(u, n),    pn_clamp(u, offset, offset + n),
                       pn_floor_mod(u, n * m)};
    x->values[p] = plain[kind];
  }
  x->index = built[kind];
  return x;
}

static void simplifying_keeps_values_and_bounds(pn_arena *arena, void *seed) {
  generator g = {{.arena = arena}, *(uint64_t *)seed, .points = 1};
  for (int v = 0; v < VARIABLES; v++) g.points *= (int)(g.sizes[v] = random_in(&g.seed, 1, 12));
  const sample *x = random_sample(&g, (int)random_in(&g.seed, 1, 5));
  const pn_index *quotient;
  int64_t size = random_in(&g.seed, 1, 6) * 4, limit, point[VARIABLES];
  const pn_index *confined = pn_index_confine(&g.space, x->index, size, &quotient, &limit);
  for (int p = 0; p < g.points; p++) {
    point_at(&g, p, point);
    int64_t value = x->values[p], kept = pn_index_evaluate(confined, point, VARIABLES);
    int64_t whole = pn_index_evaluate(quotient, point, VARIABLES);
    bool inside = value >= 0 && value < size;
    CHECK(pn_index_evaluate(x->index, point, VARIABLES) == value);
    CHECK(x->index->min <= value && value <= x->index->max);
    CHECK(inside ? kept == value : kept >= 0 && kept < size);
    CHECK(inside == (whole >= 0 && whole < limit));
  }
}

static void print_index(pn_text *text, const pn_index *x) {
  static const char *const names[] = {"", "v", "div", "mod", "clamp", "lookup"};
  pn_print(text, "%s", names[x->kind]);
  if (x->operand) {
    pn_print(text, "(");
    print_index(text, x->operand);
    if (x->kind == PN_INDEX_CLAMP) pn_print(text, ", %" PRId64, x->min);
    pn_print(text, ", %" PRId64 ")", x->kind == PN_INDEX_CLAMP ? x->max : x->constant);
    return;
  }
  PN_EACH (term, x->terms) {
    if (term != x->terms.at) pn_print(text, " + ");
    if (term->scale != 1) pn_print(text, "%" PRId64 "*", term->scale);
    print_index(text, term->atom);
  }
  if (!x->terms.count || x->constant) {
    pn_print(text, "%s%" PRId64, x->terms.count ? " + " : "", x->constant);
  }
}

static void check_map(pn_index_space *space, const pn_value *result, const char *expected) {
  pn_position position = pn_any_position(space, result->type.dims, 0);
  for (; result->node; result = result->node->operands.at[0]) {
    position = pn_map_operand(space, result->node, 0, position).position;
  }
  pn_text text = {.arena = space->arena};
  for (int d = 0; d < pn_rank(result); d++) {
    pn_print(&text, d ? ", " : "");
    print_index(&text, position[d]);
  }
  CHECK(text.data);
  if (strcmp(text.data, expected) != 0) fprintf(stderr, "got %s\n", text.data);
  CHECK(strcmp(text.data, expected) == 0);
}

static void maps_match_worked_examples(pn_arena *arena) {
  pn_index_space space = {.arena = arena};
  pn_builder *b = pn_builder_create(arena);
  pn_value *x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(4, 8)});
  check_map(&space, pn_reshape(b, x, PN_INTS(2, 4, 4)), "2*v0 + div(v1, 2), v2 + 4*mod(v1, 2)");
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(10, 20, 50)});
  check_map(&space, pn_slice(b, x, PN_INTS(5, 3, 0), PN_INTS(5, 3, 25), PN_INTS(1, 7, 2)),
            "v0 + 5, 7*v1 + 3, 2*v2");
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(10, 10, 10)});
  check_map(&space, pn_reshape(b, pn_reshape(b, x, PN_INTS(50, 20)), PN_INTS(10, 10, 10)),
            "v0, v1, v2");
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(179)});
  check_map(&space, pn_reverse(b, x, PN_INTS(0)), "-1*v0 + 178");

  // Element a of a pad with low 1 and interior 1 is (a - 1) / 2, for odd a.
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(4)});
  x = pn_pad(b, x, pn_full(b, (pn_type){PN_F32, {0}}, 0), PN_INTS(1), PN_INTS(1), PN_INTS(1));
  pn_operand_use use = pn_map_operand(&space, x->node, 0, pn_any_position(&space, x->type.dims, 0));
  for (int64_t a = 0; a < 9; a++) {
    bool used = true;
    PN_EACH (bound, use.bounds)
      used &= (uint64_t)pn_index_evaluate(bound->index, &a, 1) < (uint64_t)bound->size;
    CHECK(used == a % 2 && (!used || pn_index_evaluate(use.position[0], &a, 1) == (a - 1) / 2));
  }

  // A dynamic slice of 32 from 258 starts somewhere in 0..226.
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(258)});
  x = pn_dynamic_slice(b, x, PN_VALUES(pn_add_parameter(b, (pn_type){PN_S32, {0}})), PN_INTS(32));
  pn_position window = pn_any_position(&space, x->type.dims, 0);
  pn_starts starts = pn_map_starts(&space, x->node, window);
  const pn_index *start = pn_index_variable(&space, 1, starts.at[0].choices);
  CHECK(start->max == 226);
  CHECK(pn_map_window(&space, x->node, window, starts, &start)[0] ==
        pn_index_scale_add(&space, window[0], 1, start));

  // (a + b / 16, b % 16) is (a, b) for b in 0..14.
  pn_position small = pn_any_position(&space, PN_INTS(7, 15), 0);
  CHECK(pn_index_scale_add(&space, pn_index_div(&space, small[1], 16), 1, small[0]) == small[0]);
  CHECK(pn_index_mod(&space, small[1], 16) == small[1]);
}

// A tile is a position in two variables: which tile (0), and where in it (1). It keeps its shape
// through a map if no term of the result depends on both.
static bool is_same_for_every_tile(pn_position position, int rank) {
  for (int d = 0; d < rank; d++) {
    if (position[d]->kind != PN_INDEX_SUM && position[d]->variables == 3) return false;
    PN_EACH (term, position[d]->terms) {
      if (term->atom->variables == 3) return false;
    }
  }
  return true;
}

static void tiles_match_worked_examples(pn_arena *arena) {
  pn_index_space space = {.arena = arena};
  pn_builder *b = pn_builder_create(arena);

  // Through [1,8,6,4] to [48,4], a tile's rows must divide 6 or be a multiple of it.
  pn_value *x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(1, 8, 6, 4)});
  x = pn_reshape(b, x, PN_INTS(48, 4));
  for (int64_t rows = 1; rows <= 48; rows++) {
    if (48 % rows) continue;
    pn_position tile = pn_any_position(&space, PN_INTS(48 / rows, rows, 4), 0);
    const pn_index *at[] = {pn_index_scale_add(&space, tile[0], rows, tile[1]), tile[2]};
    CHECK(is_same_for_every_tile(pn_map_operand(&space, x->node, 0, at).position, 4) ==
          (6 % rows == 0 || rows % 6 == 0));
  }

  // Of 20 tiles of (1, 10) over [2,97], tile p needs the maximum of all of row p / 10.
  x = pn_add_parameter(b, (pn_type){PN_F32, PN_INTS(2, 97)});
  pn_value *most = pn_reduce_with(b, PN_OP_MAXIMUM, x, PN_INTS(1));
  pn_value *spread = pn_broadcast(b, most, x->type.dims, PN_INTS(0));
  pn_position tile = pn_any_position(&space, PN_INTS(20, 10, 97), 0);
  const pn_index *row = pn_index_div(&space, tile[0], 10);
  const pn_index *column =
      pn_index_scale_add(&space, pn_index_mod(&space, tile[0], 10), 10, tile[1]);
  const pn_index *at[] = {row, pn_index_clamp(&space, column, 0, 96)};
  pn_position read = pn_map_reduced(&space, most->node,
                                    pn_map_operand(&space, spread->node, 0, at).position, &tile[2]);
  CHECK(read[0] == row && read[1] == tile[2]);
}

int main(void) {
  for_each_seed(simplifying_keeps_values_and_bounds, 4000);
  CHECK_OK(in_arena(maps_match_worked_examples));
  CHECK_OK(in_arena(tiles_match_worked_examples));
  return 0;
}
