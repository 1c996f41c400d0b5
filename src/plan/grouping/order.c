#include "plan/grouping/order.h"

enum { FARTHEST = 4096 };

void pn_order_append(pn_order *order, pn_order_node *node) {
  *node = (pn_order_node){.position = order->nodes.count};
  PN_PUSH(order->arena, &order->nodes, node);
}

pn_order_node *pn_order_find(pn_order_node *node) {
  pn_order_node *root = node;
  while (root->merged_into) root = root->merged_into;
  if (root != node) node->merged_into = root;
  return root;
}

// Also stamps `earlier` and those of its descendants that come before `later`.
pn_relation pn_order_relate(pn_order *order, pn_order_node *earlier, pn_order_node *later) {
  if (later->position - earlier->position > FARTHEST) return PN_APART;
  pn_relation relation = PN_UNRELATED;
  earlier->stamp = ++order->stamp;
  order->stack.count = 0;
  PN_PUSH(order->arena, &order->stack, earlier);
  while (order->stack.count) {
    pn_order_node *node = order->stack.at[--order->stack.count];
    PN_EACH (edge, node->successors) {
      pn_order_node *next = *edge = pn_order_find(*edge);
      if (next == later && node != earlier) return PN_APART;
      if (next == later) relation = PN_ADJACENT;
      if (next->position >= later->position || next->stamp == order->stamp) continue;
      next->stamp = order->stamp;
      PN_PUSH(order->arena, &order->stack, next);
    }
  }
  return relation;
}

// Moves the stamped nodes between two positions after the others, keeping the order of each kind.
static void sink_stamped(pn_order *order, int first, int last) {
  pn_order_node **nodes = order->nodes.at;
  int next = first;
  order->stack.count = 0;
  for (int i = first; i <= last; i++) {
    if (nodes[i] && nodes[i]->stamp == order->stamp) {
      PN_PUSH(order->arena, &order->stack, nodes[i]);
    } else {
      nodes[next++] = nodes[i];
    }
  }
  PN_EACH (node, order->stack) nodes[next++] = *node;
  for (int i = first; i <= last; i++) {
    if (nodes[i]) nodes[i]->position = i;
  }
}

bool pn_order_require(pn_order *order, pn_order_node *before, pn_order_node *after) {
  if (before->position > after->position) {
    if (pn_order_relate(order, after, before) != PN_UNRELATED) return false;
    sink_stamped(order, after->position, before->position);
  }
  int count = before->successors.count;
  if (!count || before->successors.at[count - 1] != after) {
    PN_PUSH(order->arena, &before->successors, after);
  }
  return true;
}

void pn_order_merge(pn_order *order, pn_order_node *earlier, pn_order_node *later) {
  if (pn_order_relate(order, earlier, later) == PN_APART)
    pn_raise(order->arena, PN_INTERNAL, "two steps were merged across one between them");
  order->nodes.at[earlier->position] = NULL;
  sink_stamped(order, earlier->position, later->position);
  earlier->merged_into = later;
  PN_EACH (edge, earlier->successors) {
    if (pn_order_find(*edge) != later) PN_PUSH(order->arena, &later->successors, *edge);
  }
}

int pn_order_latest(const pn_order *order, const pn_order_node *node) {
  int needed = order->nodes.count;
  PN_EACH (edge, node->successors) {
    int position = pn_order_find(*edge)->position;
    if (position < needed) needed = position;
  }
  return needed - 1;
}

void pn_order_postpone(pn_order *order, pn_order_node *node) {
  node->stamp = ++order->stamp;
  sink_stamped(order, node->position, pn_order_latest(order, node));
}
