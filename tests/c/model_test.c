// Maps, slices and coalescing against brute force, and the model against worked examples.
#include "base/numbers.h"
#include "fixtures.h"
#include "ir/builder.h"
#include "model/cache.h"
#include "passes/passes.h"
#include "plan/plan.h"

enum { RANK = 3, MOST_ELEMENTS = 4096, ABSENT = -1 };

static pn_target h100;

static void unravel(int64_t flat, const int64_t *dims, int rank, int64_t *point) {
  for (int d = rank - 1; d >= 0; flat /= dims[d--]) point[d] = flat % dims[d];
}

// Maps.

// A value, and for each of its elements the one of the parameter that it holds.
typedef struct {
  pn_value *value;
  int64_t *sources;
} traced;

// Along each dimension d of the result, element i is the operand's (first + i * step) / spread
// along its dimension `from`, if there is one.
typedef struct {
  int64_t from[RANK], first[RANK], step[RANK], spread[RANK], sizes[RANK];
} movement;

static traced moved(pn_arena *arena, traced x, pn_value *result, const movement *m) {
  const int64_t *before = x.value->type.dims.at, strides[] = {before[1] * before[2], before[2], 1};
  traced y = {result, PN_NEW_ARRAY(arena, int64_t, pn_element_count(result->type))};
  for (int64_t e = 0, point[RANK]; e < pn_element_count(result->type); e++) {
    unravel(e, result->type.dims.at, RANK, point);
    int64_t flat = 0;
    for (int d = 0; d < RANK && flat != ABSENT; d++) {
      int64_t at = m->first[d] + point[d] * m->step[d];
      bool inside = at >= 0 && at % m->spread[d] == 0 && at / m->spread[d] < before[m->from[d]];
      flat = inside ? flat + at / m->spread[d] * strides[m->from[d]] : ABSENT;
    }
    y.sources[e] = flat == ABSENT ? ABSENT : x.sources[flat];
  }
  return y;
}

static traced random_reshape(pn_builder *b, uint64_t *seed, traced x) {
  int64_t rest = pn_element_count(x.value->type), dims[RANK];
  for (int d = 0; d < RANK; rest /= dims[d++])
    dims[d] = d == RANK - 1 ? rest : pn_gcd(rest, random_in(seed, 1, 12));
  return (traced){pn_reshape(b, x.value, (pn_ints){dims, RANK}), x.sources};
}

static traced random_op(pn_builder *b, uint64_t *seed, traced x) {
  const int64_t *dims = x.value->type.dims.at;
  movement m = {{0, 1, 2}, {0}, {1, 1, 1}, {1, 1, 1}, {dims[0], dims[1], dims[2]}};
  int64_t d = random_in(seed, 0, RANK - 1), low[RANK] = {0}, high[RANK] = {0}, interior[RANK] = {0};
  pn_value *y = NULL;
  switch (random_in(seed, 0, pn_element_count(x.value->type) < MOST_ELEMENTS / 8 ? 5 : 3)) {
  case 0: return random_reshape(b, seed, x);
  case 1:
    m.from[d] = (d + 1) % RANK, m.from[(d + 1) % RANK] = d;
    y = pn_transpose(b, x.value, (pn_ints){m.from, RANK});
    break;
  case 2:
    m.first[d] = dims[d] - 1, m.step[d] = -1;
    y = pn_reverse(b, x.value, PN_INTS(d));
    break;
  case 3:
    m.first[d] = random_in(seed, 0, (dims[d] - 1) / 2), m.step[d] = random_in(seed, 1, 3);
    m.sizes[d] = pn_ceil_div(dims[d] - m.first[d], m.step[d]);
    y = pn_slice(b, x.value, (pn_ints){m.first, RANK}, (pn_ints){m.sizes, RANK},
                 (pn_ints){m.step, RANK});
    break;
  case 4:
    if (dims[d] == 1) m.sizes[d] = 3, m.step[d] = 0;
    y = pn_broadcast(b, x.value, (pn_ints){m.sizes, RANK}, PN_INTS(0, 1, 2));
    break;
  default:
    low[d] = random_in(seed, 0, 2), high[d] = random_in(seed, 0, 2),
    interior[d] = random_in(seed, 0, 2);
    m.first[d] = -low[d], m.spread[d] = interior[d] + 1;
    y = pn_pad(b, x.value, pn_full(b, (pn_type){PN_F32, {0}}, 0), (pn_ints){low, RANK},
               (pn_ints){high, RANK}, (pn_ints){interior, RANK});
  }
  return moved(b->arena, x, y, &m);
}

static void composed_maps_find_every_element(pn_arena *arena, void *seed) {
  pn_builder *b = pn_builder_create(arena);
  pn_type type = {PN_F32,
                  PN_INTS(random_in(seed, 1, 6), random_in(seed, 1, 8), random_in(seed, 1, 10))};
  traced x = {pn_add_parameter(b, type), PN_NEW_ARRAY(arena, int64_t, pn_element_count(type))};
  for (int64_t e = 0; e < pn_element_count(type); e++) x.sources[e] = e;
  for (int64_t ops = random_in(seed, 1, 7); ops; ops--) x = random_op(b, seed, x);

  pn_index_space space = {.arena = arena};
  pn_operand_use whole = {.position = pn_any_position(&space, x.value->type.dims, 0)};
  for (const pn_value *v = x.value; v->node && !whole.never; v = v->node->operands.at[0]) {
    pn_operand_use use = pn_map_operand(&space, v->node, 0, whole.position);
    PN_EACH (bound, use.bounds) PN_PUSH(arena, &whole.bounds, *bound);
    whole.position = use.position, whole.never = use.never;
  }
  const pn_index *flat = whole.never ? NULL : pn_linearize(&space, whole.position, type.dims);
  for (int64_t e = 0, point[RANK]; e < pn_element_count(x.value->type); e++) {
    unravel(e, x.value->type.dims.at, RANK, point);
    bool used = !whole.never;
    PN_EACH (bound, whole.bounds) {
      int64_t value = pn_index_evaluate(bound->index, point, RANK);
      used &= value >= 0 && value < bound->size;
    }
    CHECK((used ? pn_index_evaluate(flat, point, RANK) : ABSENT) == x.sources[e]);
  }
}

// Coalescing.

// Boxes whose sides are powers of two and do not overlap, as those of aligned arrays are.
static void coalescing_counts_every_sector(pn_arena *arena, void *seed) {
  enum { SIDES = 4, MOST_BYTES = 1 << 24 };
  pn_extent box[SIDES];
  int64_t counts[SIDES], stride = 1, turn = random_in(seed, 0, SIDES - 1), points = 1;
  int bytes = 1 << random_in(seed, 0, 3);
  for (int s = 0; s < SIDES; s++) {
    int side = (int)(s + turn) % SIDES;
    stride <<= random_in(seed, 0, 1) * random_in(seed, 0, 3);
    counts[side] = (int64_t)1 << random_in(seed, 0, 2);
    box[side] = (pn_extent){counts[side], random_in(seed, 0, 7) ? stride : 0};
    stride *= counts[side], points *= counts[side];
  }
  bool *touched = PN_NEW_ARRAY(arena, bool, MOST_BYTES / h100.sector_bytes);
  int64_t sectors = 0;
  for (int64_t p = 0, point[SIDES]; p < points; p++) {
    unravel(p, counts, SIDES, point);
    int64_t at = 0;
    for (int s = 0; s < SIDES; s++) at += point[s] * box[s].stride * bytes;
    sectors += !touched[at / h100.sector_bytes];
    touched[at / h100.sector_bytes] = true;
  }
  CHECK(pn_coalesce(&h100, box, SIDES, 1, bytes, 0).sector_bytes ==
        (double)(sectors * h100.sector_bytes));
}

// The cache.

static void the_cache_remembers_what_fits(pn_arena *arena) {
  const double size = (double)h100.cache_bytes;
  pn_touch small = {.place = 1, .read = size / 20}, large = {.place = 2, .read = 4 * size};
  pn_cache cache = {.arena = arena, .target = &h100};
  CHECK(pn_run_through_cache(&cache, &small, 1, false).read == small.read);
  CHECK(pn_run_through_cache(&cache, &small, 1, false).read < 0.1 * small.read);
  CHECK(pn_run_through_cache(&cache, &large, 1, false).read == large.read);
  CHECK(pn_run_through_cache(&cache, &large, 1, false).read == large.read);
  // Turning round finds the end that was read last.
  double saved = large.read - pn_run_through_cache(&cache, &large, 1, true).read;
  CHECK(saved > size / 4 && saved < size);
  CHECK(pn_run_through_cache(&cache, &small, 1, false).read == small.read);

  // What is written reaches memory in the end, and only once.
  pn_touch result = {.place = 3, .written = size};
  double early = pn_run_through_cache(&cache, &result, 1, false).written;
  double late = pn_run_through_cache(&cache, &large, 1, false).written;
  CHECK(early < 0.6 * size && fabs(early + late - size) < 0.01 * size);
}

// Slices.

static const pn_plan *plan_of(pn_builder *b, pn_value *result) {
  pn_arena *arena = b->arena;
  const pn_graph *graph = pn_builder_finish(b, PN_VALUES(result));
  pn_module *module = PN_NEW(arena, pn_module);
  *module =
      (pn_module){.name = "test",
                  .main = graph,
                  .parameters = PN_NEW_ARRAY(arena, pn_parameter_info, graph->parameters.count),
                  .result_memories = PN_NEW(arena, pn_memory_kind),
                  .partitions = 1,
                  .replicas = 1};
  return pn_plan_program(arena, &h100, module, pn_run_passes(arena, graph, &h100), 0);
}

static const pn_part *only_part(const pn_plan *plan) {
  CHECK(plan->main->steps.count == 1 && plan->main->steps.at[0].parts.count == 1);
  return plan->main->steps.at[0].parts.at[0];
}

static pn_value *input(pn_builder *b, pn_ints dims) {
  return pn_add_parameter(b, (pn_type){PN_F32, dims});
}

// x less its maximum along one dimension.
static pn_value *centred(pn_builder *b, pn_value *x, int64_t along) {
  int64_t kept[PN_MAX_RANK];
  for (int d = 0; d + 1 < pn_rank(x); d++) kept[d] = d + (d >= along);
  pn_value *most = pn_reduce_with(b, PN_OP_MAXIMUM, x, PN_INTS(along));
  return pn_binary(b, PN_OP_SUBTRACT, x,
                   pn_broadcast(b, most, x->type.dims, (pn_ints){kept, pn_rank(x) - 1}));
}

// The slices cover the task's domain once, or once each where they repeat its work. And no slice
// touches an element of a value on the chip that another slice owns.
static void check_placement(pn_arena *arena, const pn_fusion *fusion,
                            const pn_placed_task *placed) {
  int64_t sizes[PN_FIRST_FACTOR + PN_MAX_RANK] = {placed->outer, placed->inner, placed->unrolled};
  int64_t point[PN_COUNT_OF(sizes)], repeats = 1, domain = pn_ints_product(placed->task->dims);
  int variables = PN_FIRST_FACTOR + fusion->factors.count;
  for (int f = 0; f < fusion->factors.count; f++) {
    sizes[PN_FIRST_FACTOR + f] = fusion->factors.at[f];
    if (!placed->strides.at[f]) repeats *= fusion->factors.at[f];
  }
  CHECK(pn_ints_product((pn_ints){sizes, variables}) == domain * repeats);
  int64_t *visits = PN_NEW_ARRAY(arena, int64_t, domain);
  for (int64_t p = 0; p < domain * repeats; p++) {
    unravel(p, sizes, variables, point);
    int64_t flat = 0;
    for (int d = 0; d < placed->task->dims.count; d++)
      flat = flat * placed->task->dims.at[d] +
             pn_index_evaluate(placed->position[d], point, variables);
    CHECK(flat >= 0 && flat < domain && ++visits[flat] <= repeats);
    PN_EACH (access, placed->accesses) {
      const pn_local *local = pn_find_local(fusion, access->tensor);
      int64_t element = pn_index_evaluate(access->index, point, variables);
      for (int f = 0; local && local->read && f < fusion->factors.count; f++) {
        int64_t stride = local->strides.at[f];
        CHECK(!stride || element / stride % fusion->factors.at[f] == point[PN_FIRST_FACTOR + f]);
      }
    }
  }
}

static void slices_partition_their_tasks(pn_arena *arena, void *seed) {
  pn_builder *b = pn_builder_create(arena);
  pn_value *first =
      input(b, PN_INTS(random_in(seed, 1, 6), random_in(seed, 2, 12), random_in(seed, 2, 48)));
  traced x = {first, PN_NEW_ARRAY(arena, int64_t, pn_element_count(first->type))};
  for (int64_t ops = random_in(seed, 1, 3); ops; ops--) {
    x = random_op(b, seed, x);
    x.value = centred(b, x.value, random_in(seed, 0, RANK - 1));
  }
  const pn_plan *plan = plan_of(b, x.value);
  PN_EACH (step, plan->main->steps) {
    PN_EACH (part, step->parts) {
      PN_EACH (placed, (*part)->fusion->tasks) check_placement(arena, (*part)->fusion, *placed);
    }
  }
}

static void slices_match_worked_examples(pn_arena *arena) {
  pn_builder *b = pn_builder_create(arena);
  const pn_fusion *rows = only_part(plan_of(b, centred(b, input(b, PN_INTS(2, 97)), 1)))->fusion;
  CHECK(rows->slices == 2 && rows->widest == 97);

  // Rows stay whole through reshapes, even one that no rectangular tile survives.
  const pn_ints shapes[][2] = {{PN_INTS(1, 8, 6, 400), PN_INTS(48, 400)},
                               {PN_INTS(12, 4, 190), PN_INTS(4, 12, 190)}};
  for (int i = 0; i < PN_COUNT_OF(shapes); i++) {
    b = pn_builder_create(arena);
    pn_value *x =
        pn_reshape(b, centred(b, input(b, shapes[i][0]), shapes[i][0].count - 1), shapes[i][1]);
    CHECK(only_part(plan_of(b, centred(b, x, pn_rank(x) - 1)))->fusion->slices == 48);
  }

  // Element (x, y, z) of a batched product reads the 19 elements at (x, y) of its left operand.
  b = pn_builder_create(arena);
  pn_value *left = input(b, PN_INTS(11, 17, 19)), *right = input(b, PN_INTS(11, 19, 23));
  pn_dot how = {PN_INTS(0), PN_INTS(0), PN_INTS(2), PN_INTS(1), PN_PRECISION_HIGHEST};
  const pn_task *dot = only_part(plan_of(b, pn_dot_general(b, left, right, &how, PN_F32)))
                           ->fusion->tasks.at[0]
                           ->task;
  CHECK(pn_ints_equal(dot->dims, PN_INTS(11, 17, 23, 19)));
  CHECK(pn_index_evaluate(dot->accesses.at[1].index, PN_INTS(3, 5, 22, 18).at, 4) ==
        (3 * 17 + 5) * 19 + 18);
}

// Costs.

static pn_kernel_work work_under(const pn_part *part, pn_schedule schedule) {
  pn_kernel_work work;
  CHECK(pn_describe_work(&h100, part->fusion, &schedule, &work));
  return work;
}

static void accesses_are_priced_by_their_sectors(pn_arena *arena) {
  const double bytes = 4 << 24;
  for (int along = 0; along < 2; along++) {
    pn_builder *b = pn_builder_create(arena);
    pn_value *sums = pn_reduce_with(b, PN_OP_ADD, input(b, PN_INTS(4096, 4096)), PN_INTS(along));
    const pn_part *part = plan_of(b, sums)->main->steps.at[0].parts.at[0];
    CHECK(fabs(part->work.read_bytes / bytes - 1) < 0.02);
    // With its lanes the other way, a wave uses one element of each sector.
    pn_schedule across = {256, along ? 1 : 32, false, 1, 1, 1, 1, 1, .any_size = false};
    if (!part->fusion->folds_slices) CHECK(work_under(part, across).read_bytes == 8 * bytes);
  }

  pn_builder *b = pn_builder_create(arena);
  pn_value *table = input(b, PN_INTS(1 << 24));
  pn_value *places = pn_add_parameter(b, (pn_type){PN_S32, PN_INTS(1 << 24, 1)});
  pn_indexing one_each = {.collapsed_dims = PN_INTS(0),
                          .start_dims = PN_INTS(0),
                          .index_vector_dim = 1,
                          .slice_sizes = PN_INTS(1)};
  CHECK(only_part(plan_of(b, pn_gather(b, table, places, &one_each)))->work.read_bytes ==
        9 * bytes);
}

static void spills_and_rereads_cost_time(pn_arena *arena) {
  pn_builder *b = pn_builder_create(arena);
  const pn_part *part = only_part(plan_of(b, centred(b, input(b, PN_INTS(4096, 65536)), 1)));
  pn_kernel_work roomy = part->work, spilling = roomy;
  spilling.registers = 2000;
  double slow = pn_kernel_time(&h100, &spilling).seconds;
  CHECK(isfinite(slow) && slow > 2 * pn_kernel_time(&h100, &roomy).seconds);

  // A vector that each of 512 rows adds comes from memory once, but from the cache for each.
  b = pn_builder_create(arena);
  pn_value *x = input(b, PN_INTS(512, 91136)), *bias = input(b, PN_INTS(91136));
  bias = pn_broadcast(b, bias, x->type.dims, PN_INTS(1));
  part = only_part(plan_of(b, pn_binary(b, PN_OP_ADD, x, bias)));
  CHECK(part->work.memory_bytes == 4.0 * 91136 * (2 * 512 + 1));
  CHECK(fabs(part->work.read_bytes / (4.0 * 91136 * 2 * 512) - 1) < 0.02);
}

int main(void) {
  h100 = chip_named("h100");
  for_each_seed(composed_maps_find_every_element, 3000);
  for_each_seed(coalescing_counts_every_sector, 2000);
  for_each_seed(slices_partition_their_tasks, 500);
  CHECK_OK(in_arena(the_cache_remembers_what_fits));
  CHECK_OK(in_arena(slices_match_worked_examples));
  CHECK_OK(in_arena(accesses_are_priced_by_their_sectors));
  CHECK_OK(in_arena(spills_and_rereads_cost_time));
  return 0;
}
