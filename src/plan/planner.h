// The planner's state, and its stages. In the order in which they act on a graph:
//
//   attention/   a softmax between products becomes one node
//   products/    dots become library calls, tiled products or plain reductions
//   lowering/    which values are stored, and the tasks that fill them; loops go to control/
//   fourier.c    transforms gather into chains
//   grouping/    tasks to steps, with each merge proved by fusion/ and priced by schedule/ or cpu/
//   overlap/     which collectives combine, and what runs beside them
//   memory/      what the steps keep in the cache, and where each tensor lies
//
// A loop's body goes through all but the last of them for each way in which the loop is tried.
#pragma once

#include "ir/lists.h"
#include "ir/shapes.h"
#include "plan/plan.h"

typedef struct {
  pn_arena *arena;
  const pn_target *target;
  pn_index_space space;
  pn_plan *plan;
  int tensor_count;
  int repeat_depth, loop_depth, branch_depth; // Of commands around the graph being planned.
  int64_t overlap_bytes;    // What each block may spend on its collectives. With 0 they stay put.
  bool lanes_apart;         // Whether loops being put in a kernel may run a loop per lane.
  pn_tensor *effects;       // Every effect writes it, which keeps them in order.
  pn_map constants;         // By node.
  pn_map searches;          // Their outcomes, by signature.
  int64_t next_number;      // For the tensors in those signatures.
  int forced_schedule;      // That of pn_plan_program, until a kernel has taken it.
  struct pn_priced *priced; // If set, searches add to it.
} pn_planner;

// task.c

pn_tensor *pn_new_tensor(pn_planner *planner, pn_type type);
void pn_add_access(pn_planner *planner, pn_task *task, pn_tensor *tensor, const pn_index *index,
                   bool written);

// Appends a task whose accesses are complete, and counts those in their tensors.
void pn_add_task(pn_planner *planner, pn_tasks *tasks, pn_task *task);
void pn_add_move(pn_planner *planner, pn_tasks *tasks, pn_tensor *from, pn_tensor *to,
                 pn_ints dims);
pn_tasks pn_without_gaps(pn_planner *planner, pn_tasks tasks); // Drops the NULLs.

// The flat index at which each point of a domain finds its own element of an array of that shape.
const pn_index *pn_own_index(pn_planner *planner, pn_ints dims);

// attention/

// Replaces each softmax between products, outside the graph's regions, where that pays.
const pn_graph *pn_fuse_attention(pn_planner *planner, const pn_graph *graph);

// fourier.c

// Replaces each transform by a chain. Tensors that outlive the tasks must count that as an access.
pn_tasks pn_chain_transforms(pn_planner *planner, pn_tasks tasks);

// Whether the chain stays right if it writes `output` over `input`.
bool pn_chain_can_overwrite(pn_planner *planner, const struct pn_chain *chain, pn_tensor *input,
                            const pn_tensor *output);

// grouping/

// Turns tasks into steps that leave each of `results` in its destination.
pn_block *pn_plan_block(pn_planner *planner, pn_tasks tasks, int count, pn_tensor *const *results,
                        pn_tensor *const *destinations);

// memory/

// If the tasks touch more than the cache holds, what they only read has to come from memory.
void pn_mark_cold_inputs(pn_planner *planner, pn_tasks tasks);
void pn_plan_caching(pn_planner *planner, pn_block *block);

// Places every tensor of the finished plan.
void pn_assign_buffers(pn_planner *planner);
