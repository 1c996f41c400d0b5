// Plans a whole program: binds its arguments and results, and runs the stages in between.
#include "plan/planner.h"

#include "base/numbers.h"
#include "plan/lowering/lowering.h"
#include "plan/products/products.h"

static pn_tensor *new_port(pn_planner *planner, pn_tensor_kind kind, int index, pn_type type) {
  pn_tensor *tensor = pn_new_tensor(planner, type);
  tensor->kind = kind;
  tensor->index = index;
  tensor->access_count = 1;
  return tensor;
}

// Gives each donated argument to the result that its caller named, or else to any of its size.
static int *match_donors(pn_arena *arena, const pn_module *module) {
  const pn_graph *graph = module->main;
  int *donors = PN_NEW_ARRAY(arena, int, graph->results.count);
  for (int r = 0; r < graph->results.count; r++) donors[r] = -1;
  for (int named = 1; named >= 0; named--) {
    for (int p = 0; p < graph->parameters.count; p++) {
      const pn_parameter_info *info = &module->parameters[p];
      if (!info->donated || (info->aliased_result >= 0) != named) continue;
      pn_type type = graph->parameters.at[p]->type;
      int end = named ? info->aliased_result + 1 : graph->results.count;
      for (int r = named ? info->aliased_result : 0; r < end; r++) {
        pn_type result = graph->results.at[r]->type;
        if (donors[r] >= 0 || result.dtype != type.dtype ||
            pn_byte_size(result) != pn_byte_size(type) ||
            module->result_memories[r] != info->memory) {
          continue;
        }
        donors[r] = p;
        break;
      }
    }
  }
  return donors;
}

// Takes a copy of a `planner` that has only its arena, target and settings.
static pn_plan *plan_once(pn_planner planner, const pn_module *module, const pn_graph *graph) {
  pn_arena *arena = planner.arena;
  int schedule = planner.forced_schedule;
  pn_plan *plan = PN_NEW(arena, pn_plan);
  *plan = (pn_plan){planner.target, module, .donors = match_donors(arena, module)};
  planner.plan = plan;
  planner.effects = pn_new_tensor(&planner, (pn_type){PN_TOKEN, {0}});
  graph = pn_prepare_products(&planner, graph);

  pn_tasks tasks = {0};
  pn_lowering *lowering = pn_begin_lowering(&planner, graph, false, &tasks);
  for (int p = 0; p < graph->parameters.count; p++) {
    const pn_value *parameter = graph->parameters.at[p];
    pn_bind(lowering, parameter, new_port(&planner, PN_TENSOR_ARGUMENT, p, parameter->type), false);
  }
  pn_tensor **destinations = PN_NEW_ARRAY(arena, pn_tensor *, graph->results.count);
  for (int r = 0; r < graph->results.count; r++) {
    if (plan->donors[r] < 0) {
      destinations[r] = new_port(&planner, PN_TENSOR_RESULT, r, graph->results.at[r]->type);
      continue;
    }
    const pn_value *donor = graph->parameters.at[plan->donors[r]];
    destinations[r] = pn_stored_tensor(lowering, donor);
    destinations[r]->donated = true;
    pn_bind(lowering, donor, destinations[r], true);
  }
  pn_tensor **results = pn_lower(lowering, graph->results, destinations);
  // A result goes wherever its destination is.
  for (int r = 0; r < graph->results.count; r++) results[r]->offloaded = false;
  plan->main = pn_plan_block(&planner, tasks, graph->results.count, results, destinations);

  if (planner.forced_schedule) pn_raise(arena, PN_NOT_FOUND, "there is no schedule %d", schedule);
  pn_assign_buffers(&planner);
  return plan;
}

// What is left of the memory that a plan may fill. The rest is for the driver and the libraries.
static int64_t room_beside(const pn_plan *plan) {
  const pn_module *module = plan->module;
  int64_t room = plan->target->memory_bytes / 10 * 9 - plan->scratch_bytes - plan->constant_bytes;
  for (int p = 0; p < module->main->parameters.count; p++) {
    if (module->parameters[p].memory == PN_IN_DEVICE)
      room -= pn_byte_size(module->main->parameters.at[p]->type);
  }
  for (int r = 0; r < module->main->results.count; r++) {
    if (plan->donors[r] < 0 && module->result_memories[r] == PN_IN_DEVICE)
      room -= pn_byte_size(module->main->results.at[r]->type);
  }
  return room;
}

// Only a finished plan tells what hiding its collectives has cost in memory. If that is too much,
// it gets what the plain order leaves, and failing that nothing.
pn_plan *pn_plan_program(pn_arena *arena, const pn_target *target, const pn_module *module,
                         const pn_graph *graph, int schedule) {
  enum { OVERLAP_SHARE = 16 };
  pn_planner planner = {arena, target, {.arena = arena}, .forced_schedule = schedule};
  int64_t most = planner.overlap_bytes = target->memory_bytes / OVERLAP_SHARE;
  pn_plan *plan = plan_once(planner, module, graph);
  if (!plan->overlaps || room_beside(plan) >= 0) return plan;
  planner.overlap_bytes = 0;
  pn_plan *plain = plan_once(planner, module, graph);
  if (room_beside(plain) <= 0) return room_beside(plan) >= room_beside(plain) ? plan : plain;
  planner.overlap_bytes = pn_min(room_beside(plain), most / 2);
  plan = plan_once(planner, module, graph);
  return room_beside(plan) >= 0 ? plan : plain;
}
