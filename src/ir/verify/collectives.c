// The constraints of collectives. The number of devices is the module's, so whether the groups
// suit it is checked with the executable.
#include "ir/collectives.h"

#include "ir/verify/constraints.h"

// The fewest devices that the groups could be of.
static int64_t least_devices(const pn_device_groups *groups) {
  if (groups->order.count) return groups->order.count;
  int64_t devices = 1;
  for (int i = 0; i < groups->sizes.count && i < groups->strides.count; i++) {
    int64_t size = pn_clamp(groups->sizes.at[i], 1, PN_MOST_DEVICES);
    devices = pn_max(devices, size * pn_clamp(groups->strides.at[i], 1, PN_MOST_DEVICES));
  }
  return devices;
}

static void check_ragged(pn_check check, int64_t members) {
  pn_require_count(check, "operands", check.node->operands.count, 3);
  pn_require_count(check, "results", check.node->results.count, 1);
  pn_type output = pn_operand_type(check, 0), input = pn_operand_type(check, 1);
  pn_type table = pn_operand_type(check, 2);
  PN_REQUIRE(check, input.dims.count && table.dims.count == 2, "an operand has the wrong rank");
  PN_REQUIRE(check, output.dims.count, "the output has no rows");
  pn_require_result_dims(check, output.dims);
  output.dims = pn_ints_replaced(check.arena, output.dims, 0, input.dims.at[0]);
  pn_require_type(check, "the input", input, output);
  pn_require_type(
      check, "the table of offsets and sizes", table,
      (pn_type){PN_S64, PN_INTS(PN_RAGGED_ROW_COUNT, pn_round_up(table.dims.at[1], members))});
}

void pn_check_collective(pn_check check) {
  const pn_collective *how = &check.node->attributes.collective;
  PN_REQUIRE(check, pn_collective_is_valid(how, least_devices(&how->groups)),
             "its groups of devices are malformed");
  int64_t members = pn_group_size(&how->groups);
  if (how->kind == PN_RAGGED_ALL_TO_ALL) {
    check_ragged(check, members);
    return;
  }
  pn_require_count(check, "results", check.node->results.count, check.node->operands.count);
  for (int i = 0; i < check.node->operands.count; i++) {
    pn_type x = pn_operand_type(check, i);
    if (how->kind == PN_REDUCE_SCATTER || how->kind == PN_ALL_TO_ALL) {
      pn_require_count(check, "parts", x.dims.count ? x.dims.at[0] : 0, members);
    }
    if (pn_combines(how) && how->reduction >= PN_REDUCE_AND) {
      pn_require_kind(check, x.dtype, PN_BOOLEANS | PN_INTEGERS);
    }
    pn_require_type(check, "a result", pn_result_type(check, i),
                    pn_collective_type(check.arena, how, x));
  }
}
