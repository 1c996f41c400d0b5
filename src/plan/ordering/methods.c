// Chooses the algorithms and launch shapes of scans, sorts and top-k, by their predicted time.
#include <math.h>

#include "model/model.h"
#include "plan/ordering.h"

enum {
  GPU_THREADS = 256,
  SCAN_ITEMS = 4,
  SCAN_LOADS = 8, // That a thread should have in flight.
  MERGE_ITEMS = 8,
  RADIX_ITEMS = 16,
  FEWEST_RADIX_ITEMS = 4,   // For a sort too small to fill the chip.
  RANKING_BYTES = 10 << 10, // Of shared memory, for the counts by which a tile is ranked.
  SIDE_BY_SIDE = 8,         // So many adjacent lines fill a sector, and may each have a thread.
  CPU_ABREAST = 1024,       // Lines whose running values stay in the first-level cache.
  LONGEST_COUNTED = 128,
  CPU_GRAIN = 1 << 14,  // Elements that are worth handing to another core.
  CPU_SORT_TILE = 1024, // Both of its copies stay in the first-level cache.
  MOST_INSERTED = 64,   // Even if every element moves so many, sorting would cost no less.
  LONGEST_GENERAL_SCAN = 1 << 16,
  MOST_GENERAL_OPERANDS = 4,
  SELECTION_TILE = 4096,
  LARGEST_SELECTION_TILE = 1 << 14, // The emitter packs two counts of a tile into one word.
  THINNING = 8,                     // A round of top-k must shrink its lines this much.
};

// Instructions for each element, besides those of the user's region.
static const double scan_instructions = 16, merge_instructions = 14, count_instructions = 16,
                    rank_instructions = 150, select_instructions = 14;

int pn_ordered_dimension(const pn_node *node) {
  if (node->op == PN_OP_SCAN) return (int)node->attributes.scan.dimension;
  if (node->op == PN_OP_SORT) return (int)node->attributes.sort.dimension;
  return pn_rank(node->operands.at[0]) - 1;
}

pn_lines pn_lines_of(const pn_node *node) {
  pn_ints dims = node->operands.at[0]->type.dims;
  int along = pn_ordered_dimension(node);
  int64_t stride = pn_ints_product((pn_ints){dims.at + along + 1, dims.count - along - 1});
  return (pn_lines){pn_ints_product((pn_ints){dims.at, along}) * stride, dims.at[along], stride};
}

// A kernel that reads and writes each element of `lines` once.
typedef struct {
  pn_lines lines;
  int64_t blocks;
  int threads;
  int64_t shared_bytes;
  double bytes, instructions; // For each element.
  double barriers;
  int loads_together;
} line_kernel;

static double kernel_seconds(const pn_target *target, line_kernel kernel) {
  double elements = (double)kernel.lines.count * (double)kernel.lines.length;
  // Measured: shared memory and branches make a GPU's instructions here this much slower than adds.
  double slowness = pn_is_gpu(target) ? 2.2 : 1;
  double each = ceil(elements / (double)kernel.blocks / kernel.threads);
  pn_kernel_work work = {.blocks = kernel.blocks,
                         .shared_bytes = kernel.shared_bytes,
                         .threads = kernel.threads,
                         .registers = 40,
                         .instructions = each * kernel.instructions * slowness,
                         .barriers = kernel.barriers,
                         .load_rounds = each / (double)pn_max(kernel.loads_together, 1),
                         .memory_bytes = elements * kernel.bytes,
                         .read_bytes = elements * kernel.bytes / 2,
                         .written_bytes = elements * kernel.bytes / 2};
  return pn_kernel_time(target, &work).seconds;
}

static int64_t resident_threads(const pn_target *target) {
  return (int64_t)target->processors * target->processor_threads;
}

// Scans.

static void shape_gpu_scan(const pn_target *target, pn_scan_plan *plan) {
  pn_lines lines = plan->lines;
  int64_t resident = resident_threads(target);
  plan->items = (int)pn_min(lines.length, SCAN_ITEMS);
  if (lines.stride >= SIDE_BY_SIDE) {
    // A thread folds the totals of the chunks before its own, which must not take the longer.
    int64_t most = lines.length < 256 ? 1 : (int64_t)sqrt((double)lines.length);
    plan->chunks = pn_clamp(resident / 2 / lines.count, 1, most);
  } else {
    bool many = lines.count * target->wave_size >= resident / 2;
    // Where bandwidth counts, a thread takes no more than it can store as one vector.
    if (lines.length > SCAN_ITEMS && lines.count * lines.length > 4 * resident) {
      plan->items = lines.stride > 1 ? 1 : (int)pn_gcd(lines.length, SCAN_ITEMS);
    }
    int64_t lanes = pn_ceil_power_of_two(pn_ceil_div(lines.length, plan->items));
    plan->lanes = (int)pn_min(lanes, many ? target->wave_size : GPU_THREADS);
    int64_t most = lines.length / (4 * GPU_THREADS * SCAN_ITEMS);
    if (!many && most > 2) plan->chunks = pn_clamp(resident / GPU_THREADS / lines.count, 1, most);
  }
  int64_t steps = lines.length / (plan->chunks * plan->lanes * plan->items);
  if (plan->lanes <= target->wave_size && steps >= 2 * SCAN_LOADS / plan->items)
    plan->steps = SCAN_LOADS / plan->items;
  int64_t needed = pn_round_up(lines.count * plan->chunks * plan->lanes, target->wave_size);
  plan->threads =
      (int)(plan->lanes > target->wave_size ? plan->lanes : pn_min(needed, GPU_THREADS));
}

static void shape_cpu_scan(const pn_target *target, pn_scan_plan *plan, int64_t record_bytes) {
  pn_lines lines = plan->lines;
  if (lines.stride >= SIDE_BY_SIDE) {
    int64_t fits = target->block_shared_bytes / pn_max(record_bytes, 1) - 16;
    plan->abreast = pn_clamp(fits, 1, pn_min(lines.stride, CPU_ABREAST));
  } else if (lines.length >= 8 * CPU_GRAIN) {
    plan->chunks = pn_max(target->processors / lines.count, 1);
  }
}

static pn_scan_plan plan_scan(const pn_target *target, pn_lines lines, int64_t record_bytes,
                              double instructions) {
  pn_scan_plan plan = {lines,      .threads = 1, .lanes = 1,  .items = 1,
                       .steps = 1, .chunks = 1,  .abreast = 1};
  if (pn_is_gpu(target)) {
    shape_gpu_scan(target, &plan);
  } else {
    shape_cpu_scan(target, &plan, record_bytes);
  }
  int64_t step = (int64_t)plan.lanes * plan.items * plan.steps;
  plan.chunk_length = pn_round_up(pn_ceil_div(lines.length, plan.chunks), step);
  plan.chunks = pn_ceil_div(lines.length, plan.chunk_length);
  plan.groups = lines.count / lines.stride * pn_ceil_div(lines.stride, plan.abreast) * plan.chunks;
  plan.batch = pn_is_gpu(target) ? 1 : pn_ceil_div(CPU_GRAIN, plan.chunk_length * plan.abreast);
  plan.blocks = pn_ceil_div(plan.groups, plan.threads / plan.lanes * plan.batch);
  line_kernel walk = {lines,
                      plan.blocks,
                      plan.threads,
                      .bytes = 2 * (double)record_bytes,
                      .instructions = scan_instructions + instructions * (plan.lanes > 1 ? 4 : 1),
                      .loads_together = (plan.lanes > 1 ? plan.items : 1) * plan.steps};
  plan.cost.seconds = kernel_seconds(target, walk) * (plan.chunks > 1 ? 1.7 : 1);
  if (plan.chunks > 1) plan.cost.workspace_bytes = pn_table_bytes(plan.groups, record_bytes);
  return plan;
}

// Rounding errors pile up along a running sum, the more so on a CPU, which adds one at a time.
pn_dtype pn_scan_accumulator(const pn_target *target, const pn_node *node, int operand) {
  pn_dtype dtype = node->results.at[operand]->type.dtype;
  pn_op op = pn_region_op(node->regions.at[0]);
  if (!pn_is_float(dtype) || (op != PN_OP_ADD && op != PN_OP_MULTIPLY)) return dtype;
  if (pn_dtypes[dtype].bits < 32) return PN_F32;
  return op == PN_OP_ADD && !pn_is_gpu(target) ? PN_F64 : dtype;
}

pn_scan_plan pn_plan_scan(const pn_target *target, const pn_node *node) {
  int64_t bytes = 0;
  for (int i = 0; i < node->results.count; i++) {
    bytes += pn_dtype_bytes(pn_scan_accumulator(target, node, i));
  }
  return plan_scan(target, pn_lines_of(node), bytes,
                   pn_region_instructions(target, node->regions.at[0]));
}

// Sorts.

typedef struct {
  const pn_target *target;
  pn_lines lines;
  int64_t record_bytes;
  int key_bits;
  double instructions; // Of one comparison.
} sorting;

static sorting describe_sort(const pn_target *target, const pn_node *node) {
  sorting sort = {target, pn_lines_of(node), .key_bits = pn_sort_key_of(node).bits};
  for (int i = 0; i < node->operands.count; i++) {
    if (pn_is_compared(node, i))
      sort.record_bytes += pn_dtype_bytes(node->operands.at[i]->type.dtype);
  }
  if (pn_carries_position(node)) {
    sort.record_bytes += pn_dtype_bytes(pn_position_type(sort.lines.length));
  }
  sort.instructions = node->regions.count ? pn_region_instructions(target, node->regions.at[0]) : 8;
  return sort;
}

// The most records, as a power of two, that leave room for the padding of a table in shared memory.
static int64_t shared_records(const sorting *sort, int64_t bytes) {
  return (int64_t)1 << pn_floor_log2(pn_max(bytes * 3 / 4 / pn_max(sort->record_bytes, 1), 4));
}

static void shape_merging(const sorting *sort, pn_sort_plan *plan) {
  const pn_target *target = sort->target;
  pn_lines lines = sort->lines;
  bool gpu = pn_is_gpu(target);
  int64_t fits = shared_records(sort, target->block_shared_bytes) / 2;
  int64_t usual = pn_min(fits, gpu ? GPU_THREADS * MERGE_ITEMS : CPU_SORT_TILE);
  int64_t largest = gpu ? pn_min(fits, target->block_threads * MERGE_ITEMS) : usual;
  plan->tile = lines.length <= largest ? lines.length : usual;
  plan->tiles = pn_ceil_div(lines.length, plan->tile);
  int64_t items = pn_ceil_power_of_two(plan->tile);
  if (gpu) {
    // With too little work to fill the chip, more threads shorten each one's chain of steps.
    bool idle = plan->tiles == 1 && lines.count * lines.length < resident_threads(target) / 8;
    int64_t fewest = pn_ceil_power_of_two(pn_ceil_div(plan->tile, target->block_threads));
    items = pn_min(items, idle ? fewest : MERGE_ITEMS);
  }
  int64_t lanes = pn_ceil_div(plan->tile, items);
  int64_t room = pn_min(usual / (lanes * items), gpu ? GPU_THREADS / lanes : usual);
  plan->items = (int)items;
  plan->block_tiles = pn_clamp(room, 1, lines.count);
  plan->threads = gpu ? (int)pn_round_up(plan->block_tiles * lanes, target->wave_size) : 1;
  plan->passes = pn_ceil_log2(plan->tiles);
}

static int64_t both_buffers(const sorting *sort) {
  return pn_table_bytes(2 * sort->lines.count * sort->lines.length, sort->record_bytes);
}

static pn_sort_plan plan_merging(const sorting *sort) {
  pn_sort_plan plan = {PN_SORT_BY_MERGING, .lines = sort->lines};
  shape_merging(sort, &plan);
  double levels = pn_ceil_log2(plan.tile);
  double level = (merge_instructions + sort->instructions) * (1 + levels / plan.items);
  if (!pn_is_gpu(sort->target)) level *= 2.5; // Each comparison waits for the one before.
  line_kernel tiles = {sort->lines,
                       pn_ceil_div(sort->lines.count * plan.tiles, plan.block_tiles),
                       plan.threads,
                       2 * plan.block_tiles * plan.tile * sort->record_bytes,
                       .bytes = 2 * (double)sort->record_bytes,
                       .instructions = levels * level,
                       .barriers = levels};
  line_kernel pass = tiles;
  pass.instructions = level + 2 * merge_instructions;
  plan.cost.seconds =
      kernel_seconds(sort->target, tiles) + plan.passes * kernel_seconds(sort->target, pass);
  if (plan.passes) plan.cost.workspace_bytes = both_buffers(sort);
  return plan;
}

static pn_sort_plan plan_digits(const sorting *sort) {
  const pn_target *target = sort->target;
  pn_lines lines = sort->lines;
  bool gpu = pn_is_gpu(target);
  pn_sort_plan plan = {PN_SORT_BY_DIGITS, lines, .block_tiles = 1, .threads = gpu ? PN_DIGITS : 1};
  plan.items = !gpu ? CPU_GRAIN : sort->record_bytes <= 8 ? RADIX_ITEMS : RADIX_ITEMS / 2;
  if (gpu && lines.count * lines.length < 2 * resident_threads(target))
    plan.items = FEWEST_RADIX_ITEMS;
  plan.tile = (int64_t)plan.threads * plan.items;
  plan.tiles = pn_ceil_div(lines.length, plan.tile);
  plan.passes = (int)pn_ceil_div(sort->key_bits, PN_DIGIT_BITS);
  int count_bytes = pn_dtype_bytes(pn_position_type(lines.length));
  pn_lines counts = {lines.count, plan.tiles * PN_DIGITS, 1};
  plan.sums = plan_scan(target, counts, count_bytes, 1);
  line_kernel count = {lines, lines.count * plan.tiles, plan.threads,
                       .bytes = (double)sort->record_bytes / 2, .instructions = count_instructions};
  line_kernel scatter = count;
  scatter.bytes = 2 * (double)sort->record_bytes;
  scatter.loads_together = 2;
  if (gpu) {
    scatter.shared_bytes = plan.tile * sort->record_bytes + RANKING_BYTES;
    scatter.instructions = rank_instructions;
  }
  plan.cost.seconds = plan.passes * (kernel_seconds(target, count) + plan.sums.cost.seconds +
                                     kernel_seconds(target, scatter));
  plan.cost.workspace_bytes = both_buffers(sort) + plan.sums.cost.workspace_bytes +
                              2 * pn_table_bytes(counts.count * counts.length, count_bytes);
  return plan;
}

static pn_sort_plan plan_counting(const sorting *sort) {
  const int64_t lanes = 8;
  pn_lines lines = sort->lines;
  pn_sort_plan plan = {PN_SORT_BY_COUNTING, lines, .threads = 1,
                       .block_tiles = pn_round_up(pn_ceil_div(CPU_GRAIN / 4, lines.length), lanes)};
  line_kernel all = {
      lines, pn_ceil_div(lines.count, plan.block_tiles), 1, .bytes = 2 * (double)sort->record_bytes,
      .instructions = 12 + 4 * (double)lines.length / (double)pn_min(lines.count, lanes)};
  plan.cost.seconds = kernel_seconds(sort->target, all);
  return plan;
}

static pn_sort_plan plan_sort(const sorting *sort) {
  if (!pn_is_gpu(sort->target) && sort->key_bits && sort->lines.length <= LONGEST_COUNTED)
    return plan_counting(sort);
  pn_sort_plan merging = plan_merging(sort);
  // One small kernel compiles sooner than three, and short lines have more counts than elements.
  bool worth_digits = !pn_is_gpu(sort->target) && sort->lines.length >= PN_DIGITS / 2 &&
                      sort->lines.count * sort->lines.length >= CPU_GRAIN / 8;
  if (!sort->key_bits || !(merging.passes || worth_digits)) return merging;
  pn_sort_plan digits = plan_digits(sort);
  return digits.cost.seconds < merging.cost.seconds ? digits : merging;
}

pn_sort_plan pn_plan_sort(const pn_target *target, const pn_node *node) {
  sorting sort = describe_sort(target, node);
  return plan_sort(&sort);
}

// Top-k.

static pn_ordering_cost add_costs(pn_ordering_cost a, pn_ordering_cost b) {
  return (pn_ordering_cost){a.workspace_bytes + b.workspace_bytes, a.seconds + b.seconds};
}

// Shortens the lines of `sort` by one round, and returns its cost.
static pn_ordering_cost thin_out(const pn_top_k_plan *plan, sorting *sort) {
  pn_lines *lines = &sort->lines;
  double passes = (double)pn_ceil_div(sort->key_bits, PN_DIGIT_BITS) + 3;
  line_kernel round = {*lines,
                       lines->count * pn_ceil_div(lines->length, plan->tile),
                       plan->threads,
                       pn_min(plan->tile, lines->length) * sort->record_bytes,
                       .bytes = (double)sort->record_bytes,
                       .instructions = passes * select_instructions,
                       .barriers = 5 * passes};
  lines->length = pn_survivors(plan, lines->length);
  return (pn_ordering_cost){pn_table_bytes(lines->count * lines->length, sort->record_bytes),
                            kernel_seconds(sort->target, round)};
}

pn_top_k_plan pn_plan_top_k(const pn_target *target, const pn_node *node) {
  sorting sort = describe_sort(target, node);
  pn_top_k_plan plan = {.threads = pn_is_gpu(target) ? PN_DIGITS : 1,
                        .k = pn_dim(node->results.at[0], pn_ordered_dimension(node)),
                        .sort = plan_sort(&sort)};
  if (!pn_is_gpu(target) && plan.k <= MOST_INSERTED) {
    plan.inserting_lines = pn_ceil_div(CPU_GRAIN, sort.lines.length);
    line_kernel walk = {sort.lines, pn_ceil_div(sort.lines.count, plan.inserting_lines), 1,
                        .bytes = (double)sort.record_bytes, .instructions = select_instructions};
    plan.cost.seconds = kernel_seconds(target, walk);
    return plan;
  }
  int64_t fits = pn_min(shared_records(&sort, target->block_shared_bytes), LARGEST_SELECTION_TILE);
  plan.tile = pn_min(pn_max(pn_ceil_power_of_two(THINNING * plan.k), SELECTION_TILE), fits);
  plan.cost = plan.sort.cost;
  pn_top_k_plan best = plan;
  pn_ordering_cost rounds = {0};
  while (sort.key_bits && sort.lines.length > PN_DIGITS &&
         THINNING * plan.k <= pn_min(sort.lines.length, plan.tile)) {
    rounds = add_costs(rounds, thin_out(&plan, &sort));
    plan.rounds++;
    plan.sort = plan_sort(&sort);
    plan.cost = add_costs(rounds, plan.sort.cost);
    if (plan.cost.seconds < best.cost.seconds) best = plan;
  }
  return best;
}

// Kernels for any size.

static int general_threads(const pn_target *target, const pn_node *node) {
  if (node->op == PN_OP_SCAN) return target->block_threads;
  return (int)pn_clamp(pn_ceil_power_of_two(pn_lines_of(node).length), GPU_THREADS,
                       target->block_threads);
}

bool pn_suits_any_size(const pn_target *target, const pn_node *node) {
  pn_lines lines = pn_lines_of(node);
  int threads = general_threads(target, node);
  int64_t longest = node->op == PN_OP_SCAN ? LONGEST_GENERAL_SCAN : threads;
  return pn_is_gpu(target) && node->operands.count <= MOST_GENERAL_OPERANDS &&
         lines.length <= longest && lines.count <= resident_threads(target) / threads &&
         (lines.stride == 1 || lines.length <= threads);
}

pn_scan_plan pn_plan_general_scan(const pn_target *target, const pn_node *node) {
  pn_lines lines = pn_lines_of(node);
  int threads = general_threads(target, node);
  return (pn_scan_plan){lines,
                        threads,
                        .lanes = threads,
                        .items = SCAN_ITEMS,
                        .steps = 1,
                        .chunks = 1,
                        .chunk_length = lines.length,
                        .abreast = 1,
                        .groups = lines.count,
                        .batch = 1,
                        .blocks = lines.count,
                        .cost.seconds = pn_cost_ordering(target, node).seconds};
}

pn_sort_plan pn_plan_general_sort(const pn_target *target, const pn_node *node) {
  int threads = general_threads(target, node);
  return (pn_sort_plan){PN_SORT_BY_MERGING, pn_lines_of(node),
                        .tile = threads,    .tiles = 1,
                        .block_tiles = 1,   .threads = threads,
                        .items = 1,         .cost.seconds = pn_cost_ordering(target, node).seconds};
}

pn_ordering_cost pn_cost_ordering(const pn_target *target, const pn_node *node) {
  if (!pn_element_count(node->results.at[0]->type)) return (pn_ordering_cost){0};
  if (node->op == PN_OP_SCAN) return pn_plan_scan(target, node).cost;
  if (node->op == PN_OP_SORT) return pn_plan_sort(target, node).cost;
  return pn_plan_top_k(target, node).cost;
}
