// The order of steps, against reachability by brute force, while nodes merge and gain edges.
#include "plan/grouping/order.h"

#include "fixtures.h"

enum { NODES = 24, CHANGES = 200 };

typedef struct {
  pn_order order;
  pn_order_node nodes[NODES];
  bool edges[NODES][NODES];
} graph;

static int draw_node(graph *g, uint64_t *seed) {
  return (int)(pn_order_find(&g->nodes[random_below(seed, NODES)]) - g->nodes);
}

static pn_relation relation(const graph *g, int from, int to) {
  bool reached[NODES] = {0};
  for (int n = 0; n < NODES; n++) reached[n] = g->edges[from][n] && n != to;
  for (int round = 0; round < NODES; round++) {
    for (int e = 0; e < NODES * NODES; e++)
      reached[e % NODES] |= reached[e / NODES] && g->edges[e / NODES][e % NODES];
  }
  return reached[to] ? PN_APART : g->edges[from][to] ? PN_ADJACENT : PN_UNRELATED;
}

static void merge(graph *g, int earlier, int later) {
  pn_order_merge(&g->order, &g->nodes[earlier], &g->nodes[later]);
  for (int n = 0; n < NODES; n++) {
    g->edges[later][n] |= g->edges[earlier][n];
    g->edges[n][later] |= g->edges[n][earlier];
    g->edges[earlier][n] = g->edges[n][earlier] = false;
  }
  g->edges[later][later] = false;
}

// Questions about other nodes come between the changes, as they do in the planner.
static void change(graph *g, uint64_t *seed) {
  int a = draw_node(g, seed), b = draw_node(g, seed), kind = random_below(seed, 12);
  pn_order_node *first = &g->nodes[a], *second = &g->nodes[b];
  if (a == b) return;
  if (kind < 3) {
    g->edges[a][b] = relation(g, b, a) == PN_UNRELATED;
    CHECK(pn_order_require(&g->order, first, second) == g->edges[a][b]);
  } else if (kind == 3) {
    pn_order_postpone(&g->order, first);
  } else if (first->position < second->position) {
    if (kind == 4 && relation(g, a, b) != PN_APART) merge(g, a, b);
    if (kind > 4) CHECK(pn_order_relate(&g->order, first, second) == relation(g, a, b));
  }
}

static void edges_always_point_forward(pn_arena *arena, void *seed) {
  graph g = {.order = {.arena = arena}};
  for (int n = 0; n < NODES; n++) pn_order_append(&g.order, &g.nodes[n]);
  for (int i = 0; i < CHANGES; i++) {
    change(&g, seed);
    for (int e = 0; e < NODES * NODES; e++) {
      if (g.edges[e / NODES][e % NODES])
        CHECK(g.nodes[e / NODES].position < g.nodes[e % NODES].position);
    }
  }
}

int main(void) {
  for_each_seed(edges_always_point_forward, 200);
  return 0;
}
