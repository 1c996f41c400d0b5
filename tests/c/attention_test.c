// Attention kernels assemble for each generation of matrix units. test_attention.py checks results.
#include "compile/compile.h"
#include "fixtures.h"
#include "kernel/kernel.h"
#include "plan/plan.h"

// Every $ is the element type, and every # the length.
static const char pattern[] =
    "func.func @main(%q: tensor<64x#x64x$>, %k: tensor<64x#x64x$>) -> tensor<64x#x64x$> "
    "{\n"
    "  %s = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2]\n"
    "    : (tensor<64x#x64x$>, tensor<64x#x64x$>) -> tensor<64x#x#xf32>\n"
    "  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>\n"
    "  %max = stablehlo.reduce(%s init: %low) applies stablehlo.maximum across dimensions = [2]\n"
    "    : (tensor<64x#x#xf32>, tensor<f32>) -> tensor<64x#xf32>\n"
    "  %shift = stablehlo.broadcast_in_dim %max, dims = [0, 1]\n"
    "    : (tensor<64x#xf32>) -> tensor<64x#x#xf32>\n"
    "  %x = stablehlo.subtract %s, %shift : tensor<64x#x#xf32>\n"
    "  %e = stablehlo.exponential %x : tensor<64x#x#xf32>\n"
    "  %w = stablehlo.convert %e : (tensor<64x#x#xf32>) -> tensor<64x#x#x$>\n"
    "  %o = stablehlo.dot_general %w, %k, batching_dims = [0] x [0], contracting_dims = [2] x [1]\n"
    "    : (tensor<64x#x#x$>, tensor<64x#x64x$>) -> tensor<64x#x64x$>\n"
    "  return %o : tensor<64x#x64x$>\n"
    "}\n";

static pn_status note_tiling(void *context, const pn_plan *plan, const pn_commands *commands,
                             const pn_kernel *const *kernels) {
  (void)commands, (void)kernels;
  PN_EACH (step, plan->main->steps) {
    if (!step->task || step->task->node->op != PN_OP_ATTENTION) continue;
    *(pn_attention_tiling *)context = step->task->node->attributes.attention->tiling;
  }
  return NULL;
}

static pn_attention_tiling compile(const char *device, const char *type, int length) {
  char program[2 * sizeof pattern], *end = program;
  for (const char *c = pattern; *c; c++) {
    end += *c == '$'   ? sprintf(end, "%s", type)
           : *c == '#' ? sprintf(end, "%d", length)
                       : sprintf(end, "%c", *c);
  }
  pn_target target = chip_named(device);
  pn_attention_tiling tiling = {0};
  pn_compile_options options = {
      .inspect = note_tiling, .context = &tiling, .plan_only = !target.compute_capability};
  pn_executable *executable;
  pn_status status = pn_compile_executable(&target, (pn_bytes){program, (size_t)(end - program)},
                                           "attention", &options, &executable);
  if (pn_status_code(status) == PN_NOT_FOUND) {
    CHECK_FAILS(status, "cannot load nvJitLink");
    puts("no nvJitLink: PTX is not assembled");
    return tiling;
  }
  CHECK_OK(status);
  pn_executable_destroy(executable);
  return tiling;
}

int main(void) {
  setenv("PINION_CACHE_DIR", "", 1);
  CHECK(compile("h100", "bf16", 1000).in_teams);
  CHECK(compile("h100", "f16", 1000).in_teams);
  // The weights of the last 16 columns are then constants.
  pn_attention_tiling ragged = compile("h100", "bf16", 48);
  CHECK(ragged.in_teams && ragged.step == 64);
  CHECK(compile("h100", "f32", 8).waves); // And here those of the last 8.
  pn_attention_tiling tf32 = compile("h100", "f32", 1000), ampere = compile("a100", "bf16", 1000);
  CHECK(tf32.waves && !tf32.in_teams);
  CHECK(ampere.waves && !ampere.in_teams);
  CHECK(compile("mi300x", "bf16", 1000).waves);
  CHECK(!compile("t4", "bf16", 1000).waves); // Its matrix units take only f16.
  return 0;
}
