// An algorithm is a chain of hops and a time on the busiest link. A protocol trades one against the
// other, and the fastest pair is taken. The constants are fitted: benchmarks/model/collectives.py.
#include "model/collective_time.h"

#include <math.h>

#include "base/numbers.h"

static const double start_seconds = 19e-6;
static const double tree_share = 0.87; // Of the bandwidth, where a tree spans hosts.
static const double peers_at_once = 8; // In an all-to-all. Not fitted.

// A flag in every 8 bytes, a flag in every 128, and a fence after each chunk.
static const struct {
  double hop_factor, share;
} protocols[] = {{1, 0.46}, {6.25, 0.86}, {17.5, 1}};

typedef struct {
  pn_cluster links;
  double members, hosts, local; // The last is the members on each host.
  pn_collective_estimate best;
} group;

static int64_t first_device(const pn_device_groups *groups) {
  return groups->order.count ? groups->order.at[0] : 0;
}

static int64_t host_of(const pn_device_groups *groups, int64_t rank, int64_t host_devices) {
  return pn_group_member(groups, first_device(groups), rank) / host_devices;
}

// The first group stands for all. Only one whose members are listed takes time to look through.
static int64_t local_members(const pn_device_groups *groups, int64_t host_devices) {
  if (groups->order.count) {
    int64_t local = 1, home = host_of(groups, 0, host_devices);
    for (int64_t rank = 1; rank < pn_group_size(groups); rank++)
      local += host_of(groups, rank, host_devices) == home;
    return local;
  }
  int64_t local = 1;
  for (int i = 0; i < groups->sizes.count; i++)
    local *= pn_min(groups->sizes.at[i], pn_ceil_div(host_devices, groups->strides.at[i]));
  return pn_min(local, host_devices);
}

static bool permutes_across_hosts(const pn_collective *how, int64_t host_devices) {
  for (int rank = 0; rank < how->sources.count; rank++) {
    int64_t source = how->sources.at[rank];
    if (source >= 0 &&
        host_of(&how->groups, source, host_devices) != host_of(&how->groups, rank, host_devices))
      return true;
  }
  return false;
}

static void consider(group *g, const char *algorithm, double link_hops, double network_hops,
                     double sending) {
  double hopping = link_hops * g->links.link_latency + network_hops * g->links.network_latency;
  for (int p = 0; p < PN_COUNT_OF(protocols); p++) {
    double fixed = start_seconds + hopping * protocols[p].hop_factor;
    double seconds = fixed + sending / protocols[p].share;
    if (seconds >= g->best.seconds) continue;
    g->best.seconds = seconds;
    g->best.fixed_seconds = fixed;
    g->best.algorithm = algorithm;
  }
}

// Rings run side by side, and each leaves a host by the port of a different member.
static void consider_ring(group *g, double laps, double bytes) {
  double bandwidth = g->links.link_bandwidth;
  if (g->hosts > 1) bandwidth = fmin(bandwidth, g->local * g->links.network_bandwidth);
  consider(g, "ring", laps * (g->members - g->hosts), laps * (g->hosts - 1),
           laps * bytes / bandwidth);
}

// Each host reduces on its own, up a tree of hosts and down again.
static void consider_tree(group *g, double bytes) {
  double within = 2 * bytes * (g->local - 1) / g->local / g->links.link_bandwidth;
  double switched = g->links.switch_bandwidth > 0
                        ? bytes * (1 + 1 / g->local) / g->links.switch_bandwidth
                        : INFINITY;
  double across = 2 * bytes * (g->hosts - 1) / g->hosts / (g->local * g->links.network_bandwidth);
  consider(g, g->hosts == 1 && switched < within ? "switch" : "tree", 2 * (g->local - 1),
           2 * ceil(log2(g->hosts)),
           fmax(fmin(within, switched), across) / (g->hosts > 1 ? tree_share : 1));
}

// Each part goes straight to its receiver, so a device has only its own port.
static void consider_direct(group *g, double near_peers, double far_peers, double part) {
  consider(
      g, "direct", ceil(near_peers / peers_at_once), ceil(far_peers / peers_at_once),
      part * fmax(near_peers / g->links.link_bandwidth, far_peers / g->links.network_bandwidth));
}

pn_collective_estimate pn_collective_time(const pn_target *target, const pn_collective *how,
                                          double bytes, int arrays) {
  int64_t members = pn_group_size(&how->groups);
  if (members == 1)
    return (pn_collective_estimate){target->launch_seconds, target->launch_seconds, "direct", 1, 1};
  pn_cluster links = pn_cluster_of(target);
  int64_t local = local_members(&how->groups, links.host_devices);
  int64_t hosts = pn_ceil_div(members, local);
  group g = {links,
             (double)members,
             (double)hosts,
             (double)local,
             {INFINITY, .members = members, .hosts = hosts}};
  double part = bytes / g.members;
  switch (how->kind) {
  case PN_ALL_REDUCE:
    consider_ring(&g, 2, bytes - part);
    consider_tree(&g, bytes);
    break;
  case PN_ALL_GATHER:
  case PN_REDUCE_SCATTER: consider_ring(&g, 1, bytes - part); break;
  case PN_BROADCAST: consider_ring(&g, 1, bytes); break;
  case PN_PERMUTE: {
    bool far = hosts > 1 && permutes_across_hosts(how, links.host_devices);
    consider_direct(&g, !far, far, bytes);
    break;
  }
  default: consider_direct(&g, g.local - 1, g.members - g.local, part);
  }
  g.best.seconds += (arrays - 1) * target->launch_seconds;
  return g.best;
}

double pn_exchanged_bytes(const pn_node *collective) {
  double sent = 0, received = 0;
  PN_EACH (operand, collective->operands) sent += (double)pn_byte_size((*operand)->type);
  PN_EACH (result, collective->results) received += (double)pn_byte_size((*result)->type);
  bool ragged = collective->attributes.collective.kind == PN_RAGGED_ALL_TO_ALL;
  return ragged ? (double)pn_byte_size(collective->operands.at[1]->type) : fmax(sent, received);
}

pn_collective_estimate pn_estimate_collective(const pn_target *target, const pn_node *collective) {
  return pn_collective_time(target, &collective->attributes.collective,
                            pn_exchanged_bytes(collective), collective->results.count);
}
