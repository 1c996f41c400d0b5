// The time of a collective, as NCCL would carry it out with no other traffic on its links.
#pragma once

#include "ir/ir.h"
#include "target/collective.h"
#include "target/target.h"

typedef struct {
  double seconds;
  double fixed_seconds;  // The part that does not grow with the bytes.
  const char *algorithm; // "ring", "tree", "switch" or "direct".
  int64_t members, hosts;
} pn_collective_estimate;

// `bytes` are those of the operands or of the results on one device, whichever are more.
pn_collective_estimate pn_collective_time(const pn_target *target, const pn_collective *how,
                                          double bytes, int arrays);

double pn_exchanged_bytes(const pn_node *collective); // As pn_collective_time counts them.
pn_collective_estimate pn_estimate_collective(const pn_target *target, const pn_node *collective);
