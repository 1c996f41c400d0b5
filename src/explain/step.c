// One step of a report: what it computes, where the user wrote that, and what it costs.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "explain/describe.h"
#include "explain/words.h"
#include "kernel/count.h"
#include "plan/attention.h"
#include "plan/fourier.h"
#include "plan/matmul.h"
#include "plan/ordering.h"

typedef struct {
  pn_arena *arena;
  const pn_target *target;
  const pn_map *traffic;
  pn_report_step *out;
  pn_map seen; // Nodes by address, sources by text, and operations.
  pn_op_names operations;
} describer;

static bool is_new(describer *d, const void *key, size_t size) {
  void **slot = pn_map_slot(d->arena, &d->seen, key, size);
  bool fresh = !*slot;
  *slot = d;
  return fresh;
}

static void add_source(describer *d, pn_source_location location) {
  if (!location.file) return;
  char *source = pn_format(d->arena, "%s:%d", location.file, location.line);
  if (is_new(d, source, strlen(source) + 1))
    PN_PUSH(d->arena, &d->out->sources, pn_clean_name(d->arena, source));
}

// The task's node and all that is inlined into it, nearest first.
static void name_task(describer *d, const pn_task *task) {
  PN_LIST(const pn_node *) nodes = {0};
  if (task->node) PN_PUSH(d->arena, &nodes, task->node);
  for (int n = 0; n < nodes.count; n++) {
    const pn_node *node = nodes.at[n];
    bool is_plumbing = node->op == PN_OP_CONSTANT || node->op == PN_OP_BROADCAST ||
                       node->op == PN_OP_RESHAPE || node->op == PN_OP_ROUTINE;
    if (!n || !is_plumbing) pn_name_op(&d->operations, node);
    if (node->op != PN_OP_CONSTANT && (!n || !is_plumbing)) add_source(d, node->location);
    if (!pn_task_fuses(task) && task->kind != PN_TASK_OWN_EMITTER) return;
    if (task->value && !task->defines_value && task->scope->tensors[task->value->id]) return;
    PN_EACH (operand, node->operands) {
      const pn_node *inlined = task->scope->tensors[(*operand)->id] ? NULL : (*operand)->node;
      if (inlined && is_new(d, &inlined, sizeof(const pn_node *)))
        PN_PUSH(d->arena, &nodes, inlined);
    }
  }
}

// Counts an elementwise op, or one application of a combiner, as one for each element.
static double count_flops(describer *d, const pn_task *task) {
  double flops = 0;
  PN_EACH (operation, task->operations) {
    const int64_t key[] = {(intptr_t)task->scope, operation->value, operation->occurrence};
    if (is_new(d, key, sizeof key)) flops += operation->flops;
  }
  return flops;
}

static void begin_inputs(describer *d) { PN_PUSH(d->arena, &d->out->inputs, (pn_quantities){0}); }

static void add_inputs(describer *d, const pn_quantity *inputs, int count) {
  pn_quantities *latest = &d->out->inputs.at[d->out->inputs.count - 1];
  for (int i = 0; i < count; i++) PN_PUSH(d->arena, latest, inputs[i]);
}

#define INPUT(owner, field) \
  { #field, (double)(owner)->field }
#define ADD_INPUTS(d, ...) \
  add_inputs(d, (pn_quantity[]){__VA_ARGS__}, PN_COUNT_OF(((pn_quantity[]){__VA_ARGS__})))

// The part's fusion, with each loop of unknown length running `trips` times.
static pn_fusion with_trips(pn_arena *arena, const pn_fusion *planned, double trips) {
  pn_fusion fusion = *planned;
  fusion.sweeps.at =
      PN_COPY_ARRAY(arena, pn_kernel_sweep, planned->sweeps.at, planned->sweeps.count);
  PN_EACH (sweep, fusion.sweeps) sweep->trips *= pow(trips / PN_GUESSED_TRIPS, sweep->open_loops);
  return fusion;
}

static pn_traffic traffic_of(const describer *d, const void *owner) {
  return *(const pn_traffic *)pn_map_get(d->traffic, (const void *)&owner, sizeof owner);
}

static pn_kernel_work work_with_trips(const describer *d, const pn_part *part, double trips) {
  if (part->tiles.rows) return part->work;
  pn_fusion fusion = with_trips(d->arena, part->fusion, trips);
  pn_kernel_work work;
  pn_describe_work(d->target, &fusion, &part->schedule, &work);
  return work;
}

// `kernel`, if it holds just this part, gives the instructions that the planner had to estimate.
static pn_estimate describe_part(describer *d, const pn_part *part, const pn_kernel *kernel) {
  pn_report_step *out = d->out;
  pn_fusion once = with_trips(d->arena, part->fusion, 1);
  bool is_open = false;
  PN_EACH (placed, once.tasks) {
    name_task(d, (*placed)->task);
    if ((*placed)->task->kind == PN_TASK_BEGIN_BRANCH) kernel = NULL;
  }
  PN_EACH (sweep, once.sweeps) {
    is_open |= sweep->open_loops > 0;
    PN_EACH (placed, sweep->tasks) out->flops += sweep->trips * count_flops(d, (*placed)->task);
  }
  pn_kernel_work work = work_with_trips(d, part, 1);
  double counted = kernel && pn_is_gpu(d->target) ? pn_count_issue_slots(d->target, kernel) : NAN;
  if (!isnan(counted)) work.instructions = counted;
  pn_traffic traffic = traffic_of(d, part);
  pn_estimate estimate = pn_kernel_time_given(d->target, &work, traffic);
  if (is_open) { // Over many iterations, since the first few hide behind other work.
    const double many = 1000;
    pn_kernel_work longer = work_with_trips(d, part, 1 + many);
    out->iteration_seconds =
        (pn_kernel_time_given(d->target, &longer, traffic).seconds - estimate.seconds) / many;
  }
  out->bytes += work.memory_bytes;
  begin_inputs(d);
#define X(type, field) INPUT(&work, field),
  ADD_INPUTS(d, PN_KERNEL_WORK(X){"memory_read", traffic.read}, {"memory_written", traffic.written},
             {"planned_seconds", part->estimate.seconds});
#undef X
  return estimate;
}

static void describe_fused(describer *d, const pn_step *step, const pn_kernel *kernel) {
  const pn_kernel_work *first = &step->parts.at[0]->work;
  double fixed = pn_empty_kernel_time(d->target), longest = 0;
  d->out->seconds = fixed;
  PN_EACH (part, step->parts) {
    pn_estimate estimate = describe_part(d, *part, step->parts.count == 1 ? kernel : NULL);
    d->out->seconds += estimate.seconds - fixed;
    if (estimate.seconds > longest) d->out->bound = pn_limit_name(estimate.limit);
    longest = fmax(longest, estimate.seconds);
  }
  d->out->method = step->parts.count > 1
                       ? pn_format(d->arena, "%d kernels in one launch", step->parts.count)
                       : pn_format(d->arena, "%" PRId64 " block%s of %d", first->blocks,
                                   first->blocks == 1 ? "" : "s", first->threads);
}

static double product_flops(const pn_matmul_problem *p) {
  return 2 * (double)p->batch * (double)p->rows[0] * (double)p->rows[1] * (double)p->depth;
}

static void describe_tiled(describer *d, const pn_matmul *matmul) {
  const pn_matmul_problem *p = &matmul->problem;
  const pn_tiling *t = &matmul->tiling;
  d->out->flops += product_flops(p);
  d->out->method =
      pn_format(d->arena, "%" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64 " in tiles of %dx%d",
                p->batch, p->rows[0], p->rows[1], p->depth, t->block_rows[0], t->block_rows[1]);
  if (matmul->nest) {
    d->out->flops += product_flops(&matmul->nest->inner->matmul->problem);
    d->out->method = pn_format(d->arena, "%s, with a product nested in it", d->out->method);
  }
  ADD_INPUTS(d, {"element_bytes", pn_dtype_bytes(p->dtype)}, INPUT(p, on_matrix_units),
             INPUT(p, batch), INPUT(p, rows[0]), INPUT(p, rows[1]), INPUT(p, depth),
             INPUT(p, depth_minor[0]), INPUT(p, depth_minor[1]), INPUT(t, block_rows[0]),
             INPUT(t, block_rows[1]), INPUT(t, wave_rows[0]), INPUT(t, wave_rows[1]),
             INPUT(t, step));
}

static void describe_chain(describer *d, const pn_chain *chain) {
  int64_t lines = pn_ints_product(chain->across);
  int transforms = pn_transform_count(chain);
  PN_EACH (stage, chain->stages) {
    name_task(d, *stage);
    d->out->flops += count_flops(d, *stage);
  }
  d->out->flops += 5.0 * transforms * (double)lines * chain->length * log2(chain->length);
  d->out->method = pn_format(d->arena, "%d transform%s of %" PRId64 " by %d points", transforms,
                             transforms == 1 ? "" : "s", lines, chain->length);
  ADD_INPUTS(d, {"element_bytes", pn_dtype_bytes(chain->dtype)}, {"transforms", transforms},
             {"lines", (double)lines}, INPUT(chain, length), INPUT(chain, points),
             INPUT(chain, block_lines), INPUT(chain, interleaved));
}

// Each product has two matrices and each mix one. Tiles that a mask hides are counted too.
static void describe_attention(describer *d, const pn_node *node) {
  const pn_attention *how = node->attributes.attention;
  double points = (double)pn_ints_product(how->dims);
  for (int i = 0; i < pn_matrix_count(how); i++) {
    const pn_value *matrix = node->operands.at[i];
    d->out->flops +=
        points * (double)pn_dim(matrix, pn_rank(matrix) - 1) * (i < 2 * how->products ? 1 : 2);
  }
  d->out->method = pn_format(d->arena, "%s scores in tiles of %" PRId64 "x%" PRId64,
                             pn_show_count(d->arena, points),
                             how->tiling.waves * how->tiling.wave_rows, how->tiling.tile);
  ADD_INPUTS(d, {"points", points}, INPUT(how, products), INPUT(how, sums),
             INPUT(&how->tiling, step));
}

static void describe_ordering(describer *d, const pn_node *node) {
  pn_lines lines = pn_lines_of(node);
  d->out->method = pn_format(d->arena, "%" PRId64 " line%s of %" PRId64, lines.count,
                             lines.count == 1 ? "" : "s", lines.length);
  ADD_INPUTS(d, INPUT(&lines, count), INPUT(&lines, length), INPUT(&lines, stride));
}

static void describe_routine(describer *d, const pn_routine *routine) {
  const pn_gemm *g = &routine->gemm;
  const pn_convolution_problem *c = &routine->convolution;
  const pn_fft_problem *f = &routine->fft;
  const pn_solver_problem *s = &routine->solver;
  pn_quantity bytes = {"element_bytes", pn_dtype_bytes((pn_dtype)routine->dtype)};
  pn_text method = {.arena = d->arena};
  pn_print(&method, "%s ", pn_dtypes[routine->dtype].name);
  switch (routine->kind) {
  case PN_ROUTINE_GEMM:
    pn_print(&method, "%" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64, g->batch, g->m, g->n,
             g->k);
    ADD_INPUTS(d, bytes, INPUT(g, batch), INPUT(g, m), INPUT(g, n), INPUT(g, k),
               INPUT(g, precision), INPUT(g, a.row), INPUT(g, a.column), INPUT(g, b.row),
               INPUT(g, b.column), INPUT(g, has_addend),
               {"result_bytes", pn_dtype_bytes((pn_dtype)g->result_dtype)});
    break;
  case PN_ROUTINE_CONVOLUTION:
    pn_print(&method, "%" PRId64 " of %" PRId64 " to %" PRId64 " features", c->batch, c->inputs,
             c->outputs);
    ADD_INPUTS(d, bytes, INPUT(c, unknown), INPUT(c, batch), INPUT(c, inputs), INPUT(c, outputs),
               INPUT(c, groups), INPUT(c, precision),
               {"input_points", pn_convolved_points(c, PN_CONVOLVED_INPUT)},
               {"filter_points", pn_convolved_points(c, PN_CONVOLVED_FILTER)},
               {"output_points", pn_convolved_points(c, PN_CONVOLVED_OUTPUT)});
    break;
  case PN_ROUTINE_FFT:
    pn_print(&method, "%" PRId64 " of ", f->batch);
    for (int i = 0; i < f->rank; i++) pn_print(&method, "%s%" PRId64, i ? "x" : "", f->lengths[i]);
    ADD_INPUTS(d, bytes, INPUT(f, batch), INPUT(f, rank), INPUT(f, lengths[0]),
               INPUT(f, lengths[1]), INPUT(f, lengths[2]), INPUT(f, inverse), INPUT(f, real));
    break;
  default:
    pn_print(&method, "%" PRId64 " of %" PRId64 "x%" PRId64, s->batch, s->m, s->n);
    ADD_INPUTS(d, bytes, INPUT(s, batch), INPUT(s, m), INPUT(s, n), INPUT(s, k),
               INPUT(s, left_side), INPUT(s, left_vectors), INPUT(s, right_vectors));
  }
  d->out->method = method.data;
  d->out->flops = pn_routine_flops(routine);
  d->operations.text = (pn_text){.arena = d->arena};
  pn_print(&d->operations.text, "%s", pn_routine_name(routine));
}

static void describe_control(describer *d, const pn_task *task) {
  pn_op op = task->node->op;
  pn_report_step *out = d->out;
  if (op == PN_OP_REPEAT) {
    out->kind = PN_STEP_REPEAT;
    out->method =
        pn_format(d->arena, "%" PRId64 " iterations", task->node->attributes.repeat.trips);
  } else if (op == PN_OP_WHILE) {
    out->kind = PN_STEP_WHILE;
    out->method = "priced for one iteration";
  } else {
    out->kind = PN_STEP_CASE;
    out->method = pn_format(d->arena, "the mean of %d branches", task->bodies.count);
  }
  out->seconds = out->deciding_seconds =
      op == PN_OP_REPEAT ? 0 : pn_decision_time(d->target) / (task->guard ? PN_GUARDED_TRIPS : 1);
  out->bound = pn_limit_name(PN_BOUND_BY_LATENCY);
}

static void describe_task(describer *d, const pn_task *task) {
  pn_report_step *out = d->out;
  name_task(d, task);
  if (task->kind == PN_TASK_CONTROL) {
    describe_control(d, task);
    return;
  }
  PN_EACH (access, task->accesses) {
    const int key[] = {access->tensor->id, access->written, 0};
    if (access->tensor != task->workspace && is_new(d, key, sizeof key))
      out->bytes += (double)pn_tensor_bytes(access->tensor);
  }
  out->flops = count_flops(d, task);
  out->method = "";
  pn_traffic traffic = traffic_of(d, task);
  begin_inputs(d);
  ADD_INPUTS(d, {"memory_read", traffic.read}, {"memory_written", traffic.written});
  if (task->routine) {
    if (pn_calls_library(task->routine)) out->kind = PN_STEP_LIBRARY;
    describe_routine(d, task->routine);
    pn_estimate estimate = pn_routine_time_given(d->target, task->routine, traffic);
    out->seconds = estimate.seconds;
    out->bound = pn_limit_name(estimate.limit);
    return;
  }
  if (task->chain) {
    describe_chain(d, task->chain);
  } else if (task->matmul) {
    describe_tiled(d, task->matmul);
  } else if (task->node->op == PN_OP_ATTENTION) {
    describe_attention(d, task->node);
  } else if (task->kind == PN_TASK_FOREIGN_CALL) {
    out->kind = PN_STEP_LIBRARY;
    out->method = "an FFI handler, taken to read and write each array once";
  } else if (task->kind == PN_TASK_COLLECTIVE) {
    pn_describe_collective(d->arena, d->target, task->node, out);
    return;
  } else if (task->kind == PN_TASK_TRANSFER) {
    out->kind = PN_STEP_TRANSFER;
    out->method = "the callback's own time is not counted";
  } else if (task->node->op == PN_OP_SCAN || task->node->op == PN_OP_SORT ||
             task->node->op == PN_OP_TOP_K) {
    describe_ordering(d, task->node);
  }
  // Unless memory accounts for most of the time, few flops for each byte leave only the waiting.
  double busy = pn_streaming_time(d->target, out->bytes, 0), idle = 4 * d->target->launch_seconds;
  out->bound = pn_limit_name(2 * busy > out->seconds   ? PN_BOUND_BY_MEMORY
                             : out->seconds > 2 * idle ? PN_BOUND_BY_COMPUTE
                                                       : PN_BOUND_BY_LATENCY);
}

void pn_describe_step(pn_arena *arena, const pn_target *target, const pn_step *step,
                      const pn_map *traffic, const pn_kernel *kernel, pn_report_step *out) {
  describer d = {arena, target, traffic, out, .operations.text.arena = arena};
  out->seconds = step->seconds;
  out->measured_seconds = NAN;
  if (step->parts.count) {
    describe_fused(&d, step, kernel);
  } else {
    describe_task(&d, step->task);
  }
  out->operations = d.operations.text.size ? pn_clean_name(arena, d.operations.text.data) : "copy";
}
