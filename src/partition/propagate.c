// Giving each array a home, and linking the homes that ops and annotations relate.
#include "partition/links.h"

enum { LONGEST_LAZY_CHAIN = 8 };

typedef struct {
  pn_arena *arena;
  const pn_numbering *numbering;
  const pn_annotations *annotations;
  pn_links links;
  pn_int_list priorities;
  pn_map groups; // From a name to its first member's home.
} linker;

static const pn_annotation *annotation_of(const linker *l, const pn_node *node) {
  return &l->annotations->of_nodes.at[node->attributes.annotation];
}

static pn_home *new_home(linker *l, const pn_sharded_graph *scope, pn_type type) {
  pn_home home = {type, pn_replicated(l->arena, type.dims.count),
                  .barred = pn_clashing(l->numbering, scope->manual)};
  return PN_COPY_ARRAY(l->arena, pn_home, &home, 1);
}

static void note_priority(linker *l, int64_t priority) {
  if (pn_ints_find(PN_AS_INTS(l->priorities), priority) >= 0) return;
  PN_PUSH(l->arena, &l->priorities, priority);
}

static pn_digit_set digits_along(const linker *l, const pn_mesh *mesh, pn_mesh_axes axes) {
  return pn_digits_in(pn_split_along(l->numbering, mesh, axes));
}

static void require_free(const linker *l, const pn_sharded_graph *scope, pn_digit_set digits) {
  if (!(digits & pn_clashing(l->numbering, scope->manual))) return;
  pn_raise(l->arena, PN_INVALID_ARGUMENT,
           "a sharding within a manual computation uses a manual axis, or an unlike mesh");
}

// Gives a home what the program states of it, if anything. Returns the home.
static pn_home *state(linker *l, const pn_sharded_graph *scope, pn_home *home,
                      const pn_stated_sharding *stated) {
  if (!stated) return home;
  home->stated = stated;
  for (int d = 0; d < home->spread.rank; d++) {
    home->spread.dims[d] = pn_split_along(l->numbering, stated->mesh, stated->dims.at[d].axes);
    note_priority(l, stated->dims.at[d].priority);
  }
  home->spread.partial = digits_along(l, stated->mesh, stated->unreduced) & ~scope->manual;
  home->spread.reduction = stated->reduction;
  home->barred |= digits_along(l, stated->mesh, stated->replicated);
  require_free(l, scope, pn_splitting_digits(home->spread) | home->spread.partial);
  return home;
}

static pn_link *add_link(linker *l, const pn_factoring *factoring, pn_home *const *homes,
                         int operands, pn_link_level level) {
  pn_link *link = PN_NEW(l->arena, pn_link);
  *link = (pn_link){factoring, PN_COPY_ARRAY(l->arena, pn_home *, homes, factoring->arrays),
                    operands, .level = level, .last_level = level};
  for (int array = 0; array < factoring->arrays; array++) {
    if (link->homes[array]) PN_PUSH(l->arena, &link->homes[array]->links, link);
  }
  PN_PUSH(l->arena, &l->links, link);
  return link;
}

// The same array lies in both, and `from` may be NULL.
static pn_link *link_alike(linker *l, pn_home *from, pn_home *to, pn_link_level level) {
  const pn_factoring *same = pn_factor_tiling(l->arena, (pn_ints){0}, to->type.dims);
  return add_link(l, same, (pn_home *[]){from, to}, 1, level);
}

// Control flow hands an array on, and leaves it unreduced if it was stated so.
static void carry(linker *l, pn_home *from, pn_home *to) {
  link_alike(l, from, to, PN_CARRIED_LINKS);
  if (!from || to->stated || to->spread.partial) return;
  to->spread.partial = from->spread.partial;
  to->spread.reduction = from->spread.reduction;
}

static pn_home *home_of(const pn_sharded_graph *scope, const pn_value *value) {
  return scope->homes[value->id];
}

static pn_home *some_home(linker *l, const pn_sharded_graph *scope, const pn_value *value) {
  return home_of(scope, value) ? home_of(scope, value) : new_home(l, scope, value->type);
}

static void link_graph(linker *l, pn_sharded_graph *scope, const pn_graph *graph,
                       pn_digit_set manual, pn_home *const *parameters);

static void link_control_flow(linker *l, pn_sharded_graph *scope, const pn_node *node) {
  pn_site *site = &scope->sites[node->id];
  int is_case = node->op == PN_OP_CASE, count = node->operands.count - is_case;
  pn_home **parameters = PN_NEW_ARRAY(l->arena, pn_home *, count);
  for (int i = 0; i < count; i++) {
    const pn_value *operand = node->operands.at[is_case + i];
    bool is_carry = !is_case && i < node->results.count;
    parameters[i] = is_carry ? home_of(scope, node->results.at[i]) : some_home(l, scope, operand);
    if (is_carry) carry(l, home_of(scope, operand), parameters[i]);
  }
  site->regions = PN_NEW_ARRAY(l->arena, pn_sharded_graph, node->regions.count);
  for (int r = 0; r < node->regions.count; r++) {
    pn_sharded_graph *region = &site->regions[r];
    link_graph(l, region, node->regions.at[r], scope->manual, parameters);
    if (!is_case && r == 0) continue; // A loop's condition.
    for (int i = 0; i < node->results.count; i++) {
      carry(l, home_of(region, region->graph->results.at[i]), home_of(scope, node->results.at[i]));
    }
  }
}

static pn_border make_border(linker *l, const pn_sharded_graph *scope, const pn_value *outer,
                             const pn_stated_sharding *stated, pn_digit_set manual) {
  pn_home *home = state(l, scope, new_home(l, scope, outer->type), stated);
  int64_t parts[PN_MAX_RANK], dims[PN_MAX_RANK];
  int rank = pn_rank(outer);
  home->barred |= pn_clashing(l->numbering, manual);
  for (int d = 0; d < rank; d++) {
    parts[d] = pn_part_count(l->numbering, pn_split_avoiding(home->spread.dims[d], ~manual));
    dims[d] = pn_dim(outer, d) / parts[d];
  }
  link_alike(l, home_of(scope, outer), home, PN_STATED_LINKS);
  return (pn_border){home,
                     pn_factor_tiling(l->arena, (pn_ints){parts, rank}, (pn_ints){dims, rank})};
}

static void link_manual(linker *l, pn_sharded_graph *scope, const pn_node *node) {
  const pn_annotation *annotation = annotation_of(l, node);
  pn_digit_set manual = digits_along(l, annotation->mesh, annotation->manual);
  require_free(l, scope, manual);
  pn_site *site = &scope->sites[node->id];
  pn_sharded_graph *region = site->regions = PN_NEW(l->arena, pn_sharded_graph);
  const pn_graph *body = node->regions.at[0];
  link_graph(l, region, body, scope->manual | manual, NULL);
  site->borders = PN_NEW_ARRAY(l->arena, pn_border, annotation->shardings.count);
  for (int i = 0; i < annotation->shardings.count; i++) {
    int result = i - node->operands.count;
    pn_border border = site->borders[i] =
        make_border(l, scope, pn_node_array(node, i), annotation->shardings.at[i], manual);
    pn_home *inner =
        home_of(region, result < 0 ? body->parameters.at[i] : body->results.at[result]);
    add_link(l, border.tiling, (pn_home *[]){border.home, inner}, 1, PN_STATED_LINKS);
  }
}

static bool is_closed(const pn_stated_sharding *stated) {
  PN_EACH (dim, stated->dims) {
    if (dim->open) return false;
  }
  return true;
}

static void link_annotation(linker *l, pn_sharded_graph *scope, const pn_node *node) {
  const pn_annotation *annotation = annotation_of(l, node);
  pn_home *operand = home_of(scope, node->operands.at[0]);
  if (annotation->kind == PN_SHARDING_GROUP) {
    void **first = pn_map_slot(l->arena, &l->groups, &annotation->group, sizeof annotation->group);
    if (!*first) *first = operand;
    if (pn_ints_equal(((pn_home *)*first)->type.dims, operand->type.dims)) {
      link_alike(l, *first, operand, PN_STATED_LINKS);
    }
    return;
  }
  const pn_stated_sharding *stated = annotation->shardings.at[0];
  pn_home *result = state(l, scope, home_of(scope, node->results.at[0]), stated);
  pn_link *link = link_alike(l, operand, result, stated ? PN_STATED_LINKS : PN_CARRIED_LINKS);
  link->no_forward = !annotation->forward;
  link->no_backward = !annotation->backward;
  // The first constraint on an array also says how to compute it.
  if (!operand || !stated || operand->stated || !annotation->backward) return;
  if (operand->spread.partial || (operand->is_port && result->spread.partial)) return;
  if (is_closed(stated) || result->spread.partial) state(l, scope, operand, stated);
}

static bool carries_elements(pn_op op) {
  return pn_has_trait(op, PN_ELEMENTWISE) || op == PN_OP_RESHAPE || op == PN_OP_TRANSPOSE;
}

// Sets the node's laziness, and returns whether its result needs no home.
static bool weigh_laziness(pn_sharded_graph *scope, const pn_node *node) {
  bool generates = node->op == PN_OP_CONSTANT || node->op == PN_OP_IOTA, is_free = true;
  if (!generates && node->op != PN_OP_BROADCAST && !carries_elements(node->op)) return false;
  int below = 0;
  PN_EACH (operand, node->operands) {
    is_free &= !pn_rank(*operand) || !home_of(scope, *operand);
    if ((*operand)->node) below = (int)pn_max(below, scope->sites[(*operand)->node->id].laziness);
  }
  if (!pn_rank(node->results.at[0]) || below == LONGEST_LAZY_CHAIN) return false;
  if (is_free || node->op == PN_OP_BROADCAST) scope->sites[node->id].laziness = below + 1;
  return is_free;
}

static void link_op(linker *l, pn_sharded_graph *scope, const pn_node *node) {
  const pn_factoring *factoring = scope->sites[node->id].factoring = pn_factor_op(l->arena, node);
  if (!factoring->factors.count) return;
  pn_home **homes = PN_NEW_ARRAY(l->arena, pn_home *, factoring->arrays);
  for (int i = 0; i < factoring->arrays; i++) homes[i] = home_of(scope, pn_node_array(node, i));
  bool broadcasts = node->op == PN_OP_BROADCAST && pn_element_count(node->operands.at[0]->type) <
                                                       pn_element_count(node->results.at[0]->type);
  bool carries = carries_elements(node->op) || (node->op == PN_OP_BROADCAST && !broadcasts);
  pn_link *link = add_link(l, factoring, homes, node->operands.count,
                           carries ? PN_CARRIED_LINKS : PN_OTHER_LINKS);
  link->broadcasts = broadcasts;
  link->looks_up = node->op == PN_OP_GATHER;
  if (!carries) link->last_level = PN_LAST_RESORT;
}

static void link_node(linker *l, pn_sharded_graph *scope, const pn_node *node) {
  bool is_free = weigh_laziness(scope, node);
  PN_EACH (result, node->results) {
    pn_home **home = &scope->homes[(*result)->id];
    if (node->op == PN_OP_BARRIER) *home = home_of(scope, node->operands.at[(*result)->position]);
    if (!*home && !is_free) *home = new_home(l, scope, (*result)->type);
  }
  switch (node->op) {
  case PN_OP_BARRIER: break;
  case PN_OP_WHILE:
  case PN_OP_CASE: link_control_flow(l, scope, node); break;
  case PN_OP_MANUAL: link_manual(l, scope, node); break;
  case PN_OP_SHARDING: link_annotation(l, scope, node); break;
  default: link_op(l, scope, node);
  }
}

// The parameters get homes of their own if none are given.
static void link_graph(linker *l, pn_sharded_graph *scope, const pn_graph *graph,
                       pn_digit_set manual, pn_home *const *parameters) {
  *scope = (pn_sharded_graph){graph, manual, PN_NEW_ARRAY(l->arena, pn_site, graph->nodes.count),
                              PN_NEW_ARRAY(l->arena, pn_home *, graph->value_count)};
  PN_EACH (each, graph->parameters) {
    scope->homes[(*each)->id] =
        parameters ? parameters[(*each)->position] : new_home(l, scope, (*each)->type);
  }
  PN_EACH (node, graph->nodes) { // Even a constant has a home if it is in a group.
    if ((*node)->op != PN_OP_SHARDING || annotation_of(l, *node)->kind != PN_SHARDING_GROUP)
      continue;
    const pn_value *member = (*node)->operands.at[0];
    scope->homes[member->id] = some_home(l, scope, member);
  }
  PN_EACH (node, graph->nodes) link_node(l, scope, *node);
}

// The longest prefix of a port's split that divides it evenly, and ends at the end of a mesh's axis
// or of what was stated.
static pn_split presentable(const linker *l, const pn_mesh *mesh, const pn_home *home, int d) {
  pn_split split = pn_split_dividing(l->numbering, home->spread.dims[d], home->type.dims.at[d]);
  pn_split kept = {0};
  if (home->stated)
    kept = pn_split_along(l->numbering, home->stated->mesh, home->stated->dims.at[d].axes);
  if (!pn_is_prefix(kept, split)) return split;
  for (int i = 0; i < mesh->axes.count; i++) {
    pn_split axis = pn_split_along(l->numbering, mesh, (pn_mesh_axes){&mesh->axes.at[i], 1, 1});
    if (!pn_is_prefix(axis, pn_split_part(split, kept.count, split.count - kept.count))) continue;
    kept = pn_splits_joined(kept, axis);
    i = -1; // Any axis may come next.
  }
  return kept;
}

// The caller must be able to name a port's sharding, so it takes the mesh that keeps most of it.
static void settle_port(const linker *l, pn_home *home) {
  pn_spread best = home->spread;
  int most = -1;
  PN_EACH (mesh, l->annotations->meshes) {
    pn_spread kept = pn_replicated(l->arena, best.rank);
    for (int d = 0; d < kept.rank; d++) kept.dims[d] = presentable(l, *mesh, home, d);
    int digits = __builtin_popcountll(pn_splitting_digits(kept));
    if (digits > most) best = kept;
    most = (int)pn_max(most, digits);
  }
  home->spread.dims = best.dims;
}

static pn_home **make_ports(linker *l, pn_values values, const pn_stated_sharding **stated) {
  const pn_sharded_graph outside = {0};
  pn_home **homes = PN_NEW_ARRAY(l->arena, pn_home *, values.count);
  for (int i = 0; i < values.count; i++) {
    homes[i] = state(l, &outside, new_home(l, &outside, values.at[i]->type), stated[i]);
    homes[i]->is_port = true;
  }
  return homes;
}

pn_propagation pn_propagate(const pn_numbering *numbering, const pn_module *module) {
  linker l = {numbering->arena, numbering, .annotations = module->annotations};
  const pn_graph *main = module->main;
  note_priority(&l, 0);
  pn_home **parameters = make_ports(&l, main->parameters, l.annotations->parameters);
  pn_home **results = make_ports(&l, main->results, l.annotations->results);
  pn_propagation found = {.results = PN_NEW_ARRAY(l.arena, pn_spread, main->results.count)};
  link_graph(&l, &found.main, main, 0, parameters);
  for (int i = 0; i < main->results.count; i++) {
    link_alike(&l, home_of(&found.main, main->results.at[i]), results[i], PN_STATED_LINKS);
  }
  pn_run_links(numbering, l.links, pn_ints_sorted(l.arena, PN_AS_INTS(l.priorities)));
  for (int i = 0; i < main->parameters.count; i++) settle_port(&l, parameters[i]);
  for (int i = 0; i < main->results.count; i++) {
    settle_port(&l, results[i]);
    found.results[i] = results[i]->spread;
  }
  return found;
}
