// The plan as text, for dumps and tests.
#include <inttypes.h>

#include "plan/attention.h"
#include "plan/fourier.h"
#include "plan/matmul.h"
#include "plan/plan.h"

static void print_part(pn_text *text, const pn_part *part, int indent) {
  const pn_fusion *fusion = part->fusion;
  const pn_schedule *schedule = &part->schedule;
  const pn_kernel_work *work = &part->work;
  if (part->tiles.rows) {
    pn_print(text, "%*s%" PRId64 " tiles of %" PRId64 "x%" PRId64 "\n", indent, "", work->blocks,
             part->tiles.rows, part->tiles.columns);
    return;
  }
  pn_print(text, "%*s%d tasks in %d sweeps, %" PRId64 " slices of %" PRId64 ": ", indent, "",
           fusion->tasks.count, fusion->sweeps.count, fusion->slices, fusion->widest);
  pn_print(text, "%" PRId64 " blocks of %d, %d lanes%s, vectors %dx%d, unroll %d, ", work->blocks,
           work->threads, schedule->lanes, schedule->slices_minor ? " across" : "",
           schedule->slice_vector, schedule->vector, schedule->unroll);
  pn_print(text,
           "%" PRId64 " batches, %" PRId64 " splits; %.3g MB, %.0f instructions, bound by %s\n",
           schedule->batches, schedule->splits, work->memory_bytes / 1e6, work->code_instructions,
           pn_limit_name(part->estimate.limit));
}

static void print_matmul(pn_text *text, const pn_matmul *matmul, int indent) {
  const pn_matmul_problem *problem = &matmul->problem;
  const pn_tiling *tiling = &matmul->tiling;
  pn_print(text, "%*s%" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64, indent, "", problem->batch,
           problem->rows[0], problem->rows[1], problem->depth);
  pn_print(text, " in tiles of %dx%dx%d, %dx%d to a wave\n", tiling->block_rows[0],
           tiling->block_rows[1], tiling->step, tiling->wave_rows[0], tiling->wave_rows[1]);
  if (matmul->nest) {
    print_matmul(text,
                 &(pn_matmul){.problem = matmul->nest->inner->matmul->problem,
                              .tiling = matmul->nest->tiling},
                 indent + 2);
  }
}

static void print_attention(pn_text *text, const pn_attention *how, int indent) {
  const pn_attention_tiling *tiling = &how->tiling;
  pn_print(text, "%*s%d products and %d mixes%s", indent, "", (int)how->products,
           how->scalings.count, how->mask < 0 ? "" : " under a mask");
  pn_print(text, " in tiles of %dx%d, %dx%d to a wave%s, %d splits\n",
           (int)(tiling->waves * tiling->wave_rows), (int)tiling->tile, (int)tiling->wave_rows,
           (int)tiling->step, tiling->in_teams ? ", in teams" : "", (int)tiling->splits);
}

static void print_chain(pn_text *text, const pn_task *task, int indent) {
  const pn_chain *chain = task->chain;
  int transforms = pn_transform_count(chain);
  pn_print(text, "%*s%d transforms and %d maps of %" PRId64 " lines of %d, ", indent, "",
           transforms, chain->stages.count - transforms, pn_ints_product(chain->across),
           chain->length);
  pn_print(text, "%d to a block; %d reads, %d writes, %d tiled\n", chain->block_lines,
           task->accesses.count - task->write_count, task->write_count, chain->tiled.count);
}

static void print_block(pn_text *text, const pn_block *block, int indent) {
  PN_EACH (step, block->steps) {
    pn_print(text, "%*s%.1f us: %s\n", indent, "", step->seconds * 1e6,
             pn_step_label(text->arena, step));
    if (step->open > 1)
      pn_print(text, "%*sbeside collectives from %d steps back\n", indent + 2, "", step->open - 1);
    PN_EACH (part, step->parts) print_part(text, *part, indent + 2);
    if (!step->task) continue;
    if (step->task->chain) print_chain(text, step->task, indent + 2);
    if (step->task->matmul) print_matmul(text, step->task->matmul, indent + 2);
    if (step->task->node->op == PN_OP_ATTENTION)
      print_attention(text, step->task->node->attributes.attention, indent + 2);
    if (step->task->routine && step->task->routine->kind == PN_ROUTINE_GEMM) {
      const pn_gemm *gemm = &step->task->routine->gemm;
      pn_print(text, "%*s%" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64 "\n", indent + 2, "",
               gemm->batch, gemm->m, gemm->n, gemm->k);
    }
    PN_EACH (body, step->task->bodies) print_block(text, *body, indent + 4);
  }
}

void pn_print_plan(pn_text *text, const pn_plan *plan) {
  pn_print(text, "%.1f us, %" PRId64 " bytes of scratch\n", plan->main->seconds * 1e6,
           plan->scratch_bytes);
  print_block(text, plan->main, 0);
}
