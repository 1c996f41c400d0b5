// A large transpose by itself. In registers, one of its two sides moves in scraps of sectors; a
// tile in shared memory lets both move in lines.
#include "base/numbers.h"
#include "plan/schedule/search.h"

enum { SIDE = 64, TILE_POINTS = SIDE * SIDE, THREADS = 256 };

static bool is_bulk(const pn_task *task, const pn_access *access) {
  return 2 * access->tensor->count >= pn_ints_product(task->dims);
}

int pn_transposed_dimension(const pn_task *task, int minor) {
  if (task->kind == PN_TASK_REDUCE) return -1;
  PN_EACH (access, task->accesses) {
    for (int d = 0; d < minor && is_bulk(task, access); d++) {
      if (task->dims.at[d] > 1 && pn_step_along(access, d) == 1) return d;
    }
  }
  return -1;
}

// Whether every large input moves by `step` along a dimension.
static bool inputs_move_by(const pn_task *task, int d, int64_t step) {
  PN_EACH (access, task->accesses) {
    if (!access->written && is_bulk(task, access) && pn_step_along(access, d) != step) return false;
  }
  return true;
}

// At most `most`, and such that the last tile is nearly as full as the others.
static int64_t even_share(int64_t extent, int64_t most) {
  return pn_ceil_div(extent, pn_ceil_div(extent, most));
}

void pn_try_tiles(pn_planner *planner, pn_part *part) {
  const pn_target *target = planner->target;
  const pn_task *task = part->fusion->tasks.at[0]->task;
  if (!pn_is_gpu(target) || part->fusion->tasks.count > 1 || task->kind != PN_TASK_MAP ||
      !task->value || task->disjoint || part->schedule.any_size ||
      part->estimate.seconds < 5 * target->launch_seconds) {
    return;
  }
  int last = pn_transposed_dimension(task, task->dims.count - 1), first = last;
  if (last < 0 || !inputs_move_by(task, last, 1)) return;
  int64_t rows = task->dims.at[last];
  while (first && inputs_move_by(task, first - 1, rows)) rows *= task->dims.at[--first];
  int64_t columns =
      pn_ints_product((pn_ints){task->dims.at + last + 1, task->dims.count - last - 1});
  int bytes = pn_dtype_bytes(pn_task_output(task, 0)->dtype);
  int64_t points = bytes > 4 ? TILE_POINTS / 2 : TILE_POINTS;
  if (rows * columns < points || columns == 1) return;

  pn_tiles tiles = {.first_row = first, .first_column = last + 1};
  tiles.columns = even_share(columns, points / pn_min(pn_ceil_power_of_two(rows), SIDE));
  tiles.rows = even_share(rows, (int64_t)1 << pn_floor_log2(points / tiles.columns));
  double each = (double)pn_ceil_div(tiles.rows * tiles.columns, THREADS);
  const double moving_instructions = 14;
  double written = (double)pn_tensor_bytes(pn_task_output(task, 0));
  pn_kernel_work work = {.blocks = pn_ints_product((pn_ints){task->dims.at, first}) *
                                   pn_ceil_div(rows, tiles.rows) *
                                   pn_ceil_div(columns, tiles.columns),
                         .threads = THREADS,
                         .registers = 40,
                         .shared_bytes = tiles.rows * (tiles.columns + 1) * bytes,
                         .instructions = each * (moving_instructions + task->instructions),
                         .code_instructions = each * (moving_instructions + task->instructions),
                         .lines = 5 * each,
                         .barriers = 1,
                         .load_rounds = 1,
                         .memory_bytes = part->work.memory_bytes,
                         .cold_bytes = part->work.cold_bytes,
                         .read_bytes = part->work.memory_bytes - written,
                         .written_bytes = written};
  pn_estimate estimate = pn_kernel_time(target, &work);
  if (work.blocks > INT32_MAX || estimate.seconds >= part->estimate.seconds) return;
  part->schedule.threads = THREADS;
  part->tiles = tiles;
  part->work = work;
  part->estimate = estimate;
}
