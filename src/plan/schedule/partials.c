// Reductions that span blocks. Each block leaves its partial result in memory, and a later task,
// free to fuse with what follows, folds those in a fixed order, so results repeat exactly.
#include "ir/builder.h"
#include "plan/lowering/lowering.h"
#include "plan/schedule/search.h"

static pn_type partials_type(pn_arena *arena, pn_type result, int64_t count) {
  return (pn_type){result.dtype, pn_ints_joined(arena, PN_INTS(count), result.dims)};
}

static const pn_graph *finishing_graph(pn_arena *arena, const pn_node *reduce, int64_t count) {
  pn_builder *builder = pn_builder_create(arena);
  builder->location = reduce->location;
  int width = reduce->results.count;
  pn_value **partials = PN_NEW_ARRAY(arena, pn_value *, width);
  pn_value **inits = PN_NEW_ARRAY(arena, pn_value *, width);
  for (int i = 0; i < width; i++) {
    const pn_value *init = reduce->operands.at[width + i];
    partials[i] =
        pn_add_parameter(builder, partials_type(arena, reduce->results.at[i]->type, count));
    inits[i] = pn_constant(builder, init->type,
                           (pn_bytes){pn_splat_element(init), (size_t)pn_byte_size(init->type)});
  }
  return pn_builder_finish(
      builder, pn_reduce(builder, (pn_values){partials, width}, (pn_values){inits, width},
                         PN_INTS(0), reduce->regions.at[0]));
}

void pn_finish_partials(pn_planner *planner, pn_part *part, pn_tasks *tasks) {
  PN_EACH (placed, part->fusion->tasks) {
    int64_t count = pn_partial_count(part->fusion, *placed, &part->schedule);
    if (count == 1) continue;
    const pn_graph *graph = finishing_graph(planner->arena, (*placed)->task->node, count);
    pn_lowering *lowering = pn_begin_lowering(planner, graph, false, tasks);
    for (int i = 0; i < graph->results.count; i++) {
      pn_tensor *output = pn_task_output((*placed)->task, i);
      pn_tensor *partials = pn_new_tensor(planner, graph->parameters.at[i]->type);
      *pn_tensor_slot(planner->arena, &part->partials, output) = partials;
      pn_bind(lowering, graph->parameters.at[i], partials, false);
      pn_bind(lowering, graph->results.at[i], output, true);
      output->access_count--;
    }
    pn_task *task = pn_new_task(lowering, PN_TASK_REDUCE, graph->results.at[0]->node);
    pn_describe_reduce(lowering, task);
    pn_add_task(planner, tasks, task);
  }
}
