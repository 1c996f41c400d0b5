// The time of a pass, and the search for its best tiling.
#include <math.h>

#include "base/numbers.h"
#include "plan/attention/group.h"

// A processor has four quarters, each of which runs its own waves.
enum { QUARTERS = 4, MOST_REGISTERS = 255, MOST_STEP_POINTS = 64, LOAD_BYTES = 512 };

typedef struct {
  const pn_target *target;
  const pn_pass_problem *problem;
  pn_attention_tiling tiling;
  int row_lanes;            // How many rows a wave's instruction covers.
  double lanes, rows, step; // Of a wave.
  // The bytes in one line of the panels, added up: as multiplied, and as they lie in shared memory.
  double factors, mixes, row_panels, column_panels;
  double mixed_columns;
} candidate;

static void measure_lines(candidate *c) {
  const pn_pass_problem *problem = c->problem;
  double padding = c->tiling.in_teams ? 0 : PN_CHUNK_BYTES;
  for (int i = 0; i < problem->product_count + problem->mix_count; i++) {
    bool is_mix = i >= problem->product_count;
    struct pn_panel_shape shape =
        is_mix ? problem->mixes[i - problem->product_count] : problem->products[i];
    double width = (double)pn_panel_width(&c->tiling, shape.width, shape.element_bytes);
    double bytes = width * (double)shape.element_bytes;
    if (is_mix) {
      c->mixes += bytes;
      c->mixed_columns += width;
    } else {
      c->factors += bytes;
      c->row_panels += bytes + padding;
    }
    if (shape.fetched) c->column_panels += bytes + padding;
  }
  c->column_panels += 4 * problem->column_sides;
}

static double registers_of(const candidate *c) {
  const pn_pass_problem *problem = c->problem;
  double per_row = c->mixed_columns + problem->product_count * c->step +
                   (c->tiling.keeps_rows ? c->factors / 4 : 0) +
                   4 * (problem->row_sides + problem->fold_count + 2 * problem->finds_max);
  if (!c->tiling.in_teams) return 36 + per_row * c->rows / c->lanes + 4 * problem->column_sides;
  // Sides are loaded while the products run, and weights stay until they are mixed.
  return 26 + per_row * c->rows / c->lanes +
         (fmax(problem->mix_count - 1, 0) + problem->column_sides) * c->step / 4;
}

// Only its products have to cover all of a wave's rows.
static double used_rows(const candidate *c) {
  return fmin(c->rows, (double)pn_round_up(c->problem->rows, c->row_lanes));
}

// Of one wave in one step, apart from its products and their loads.
static double instructions_of(const candidate *c) {
  const pn_pass_problem *problem = c->problem;
  return used_rows(c) * c->step / c->lanes * problem->instructions +
         c->step / 8 * problem->column_sides +
         (problem->finds_max ? c->rows / c->lanes * (c->mixed_columns + 56) : 0);
}

static double multiplying_cycles(const candidate *c) {
  const pn_target *target = c->target;
  return c->rows * c->step * (c->factors + c->mixes) * target->processors * QUARTERS *
         target->clock_hz / target->matrix_flops;
}

// These two give the cycles of one step on a quarter of a processor, when each wave there takes
// one. Their constants are fitted to an H200. A team's products overlap with the work of others,
// the more so if no barrier ties them together.
static double team_cycles(const candidate *c, double waves, double blocks) {
  double reading = ((c->step + 4 * c->rows) * c->factors + c->step * c->mixes) / 128;
  double multiplying = 0.77 * fmax(multiplying_cycles(c), reading);
  double arithmetic = 0.87 * (instructions_of(c) + 30 + 260 * c->step / (double)c->tiling.tile);
  double waiting = 0.25 * (multiplying + arithmetic) + 600;
  return pn_blend(waves * pn_blend(multiplying, arithmetic), waiting) * (1 + 0.55 / blocks);
}

// A single wave's products barely overlap with anything.
static double wave_cycles(const candidate *c, double waves) {
  double loads =
      (c->step * (c->factors + c->mixes) + (c->tiling.keeps_rows ? 0 : c->rows * c->factors)) /
      LOAD_BYTES;
  double fetches = c->step * c->column_panels / (double)c->tiling.waves / LOAD_BYTES;
  double instructions =
      instructions_of(c) + 8 * fetches + 10 + 30 * c->step / (double)c->tiling.tile;
  return (multiplying_cycles(c) / 0.85 + 6 * loads + 1.5 * instructions) *
         (waves + 0.6 / (waves * waves));
}

static bool skips(const candidate *c) { return c->problem->skips && c->tiling.splits == 1; }
static int64_t tiles_of(const candidate *c) {
  return pn_ceil_div(c->problem->columns, c->tiling.tile);
}

static double code_of(const candidate *c) {
  double products = c->tiling.in_teams ? 40 : c->rows * c->step * (c->factors + c->mixes) / 4096;
  return (1 + skips(c)) * (instructions_of(c) + 1.5 * products) +
         c->rows * c->mixed_columns / c->lanes;
}

// 0 if a block does not fit.
static int64_t resident_blocks(const candidate *c) {
  const pn_target *target = c->target;
  const pn_attention_tiling *tiling = &c->tiling;
  double buffers = tiling->splits == tiles_of(c) && !skips(c) ? 1 : 2;
  double lists = 128 + (c->problem->has_mask ? 4 * (double)tiles_of(c) : 0);
  double shared =
      (double)tiling->waves * c->rows * c->row_panels + lists +
      buffers * (double)tiling->tile * (c->column_panels + 4 * c->problem->column_sides);
  double registers = registers_of(c);
  if (registers > MOST_REGISTERS || shared > (double)target->block_shared_bytes) return 0;
  return (int64_t)fmin(
      target->processor_registers / (ceil(registers / 8) * 8 * c->lanes * (double)tiling->waves),
      (double)target->processor_shared_bytes / (shared + 1024));
}

static double kernel_seconds(const candidate *c) {
  const double fetch_cycles = 3; // For each instruction, the first time that it runs.
  const pn_target *target = c->target;
  const pn_pass_problem *problem = c->problem;
  const pn_attention_tiling *tiling = &c->tiling;
  int64_t block_rows = tiling->waves * tiling->wave_rows;
  double batch = (double)problem->batch, tile = (double)tiling->tile;
  double blocks = batch * (double)(pn_ceil_div(problem->rows, block_rows) * tiling->splits);
  double each = ceil(blocks / target->processors),
         resident = fmin((double)tiling->resident_blocks, each);
  double tiles = (double)pn_ceil_div(tiles_of(c), tiling->splits);
  // A mask is taken to hide half of the domain, with an edge that tiles overshoot.
  if (skips(c)) tiles = fmin(tiles, (tiles + fmax((double)block_rows / tile, 1)) / 2);
  double waves = ceil(resident * (double)tiling->waves / QUARTERS);
  double per_tile = tile / c->step / target->clock_hz *
                    (tiling->in_teams ? team_cycles(c, waves, resident) : wave_cycles(c, waves));
  double latency = 1.5 * target->memory_latency, start = (each > 1 ? 3.3 : 1) * latency;
  double round = (1 + skips(c)) * start + per_tile + (tiles - 1) * fmax(per_tile, latency);
  double fetched = blocks * tiles * tile * c->column_panels;
  double distinct = fmin(fetched, batch * (double)problem->columns * c->column_panels) +
                    batch * (double)problem->rows * c->row_panels;
  return target->launch_seconds + fetch_cycles * code_of(c) / target->clock_hz +
         fmax(pn_blend(each / resident * round, distinct / target->memory_bandwidth),
              fetched / target->cache_bandwidth);
}

static double joining_seconds(const candidate *c) {
  const pn_pass_problem *problem = c->problem;
  const pn_target *target = c->target;
  if (c->tiling.splits == 1) return 0;
  double words = (double)problem->batch * (double)problem->rows *
                 (double)(problem->result_words * c->tiling.splits);
  return target->launch_seconds +
         target->cache_latency * (2 + (double)pn_ceil_log2(c->tiling.splits) / 2) +
         pn_streaming_time(target, 8 * words, 10 * words);
}

static bool suits_teams(const candidate *c) {
  const int64_t longest_line = 512;
  const pn_pass_problem *problem = c->problem;
  for (int i = 0; i < problem->product_count; i++) {
    if (problem->products[i].width * problem->products[i].element_bytes > longest_line)
      return false;
  }
  for (int i = 0; i < problem->mix_count; i++) {
    if (problem->mixes[i].element_bytes > 2) return false;
  }
  return pn_has_teams(c->target);
}

// Tilings are numbered by how many choices there are for each of these, the first varying fastest.
enum { WAVE_ROWS = 2, TILES = 4, STEPS = 4, MODES = 3, WAVES = 5 };

static int take_choice(int *number, int choices) {
  int choice = *number % choices;
  *number /= choices;
  return choice;
}

// Sets the tiling that `number` stands for; false if there is none.
static bool set_tiling(candidate *c, int number) {
  pn_attention_tiling *t = &c->tiling;
  t->wave_rows = PN_FRAGMENT_SIZE << take_choice(&number, WAVE_ROWS);
  t->tile = PN_FRAGMENT_SIZE << take_choice(&number, TILES);
  t->step = PN_FRAGMENT_SIZE << take_choice(&number, STEPS);
  int mode = take_choice(&number, MODES);
  t->keeps_rows = mode == 1;
  t->in_teams = mode == 2;
  t->waves = 1 << take_choice(&number, WAVES);
  c->rows = (double)t->wave_rows;
  c->step = (double)t->step;
  if (t->step > t->tile || c->step * c->rows / c->lanes > MOST_STEP_POINTS) return false;
  return !t->in_teams ||
         (suits_teams(c) && t->wave_rows == PN_FRAGMENT_SIZE && t->waves >= QUARTERS);
}

double pn_choose_attention_tiling(const pn_target *target, const pn_pass_problem *problem,
                                  pn_attention_tiling *out) {
  enum { TILINGS = WAVE_ROWS * TILES * STEPS * MODES * WAVES, MOST_BLOCKS_TO_SPLIT = 2048 };
  int row_lanes = pn_square_layout_of(pn_matrix_units_of(target))->row.size;
  double best_price = INFINITY, best_seconds = INFINITY;
  for (int number = 0; number < TILINGS; number++) {
    candidate c = {
        .target = target, .problem = problem, .row_lanes = row_lanes, .lanes = target->wave_size};
    if (!set_tiling(&c, number)) continue;
    measure_lines(&c);
    int64_t tiles = tiles_of(&c),
            blocks =
                problem->batch * pn_ceil_div(problem->rows, c.tiling.waves * c.tiling.wave_rows);
    for (int64_t each = tiles;; each = pn_ceil_div(each, 2)) {
      c.tiling.splits = pn_ceil_div(tiles, each);
      c.tiling.resident_blocks = resident_blocks(&c);
      double kernel = c.tiling.resident_blocks ? kernel_seconds(&c) : INFINITY;
      double seconds = kernel + joining_seconds(&c),
             price = pn_price_with_compile(target, seconds, code_of(&c));
      if (price < best_price) {
        best_price = price;
        best_seconds = seconds;
        *out = c.tiling;
        out->nanoseconds = (int64_t)(1e9 * kernel);
      }
      if (each == 1 || !problem->may_split || blocks * c.tiling.splits > MOST_BLOCKS_TO_SPLIT)
        break;
    }
  }
  return best_seconds;
}
