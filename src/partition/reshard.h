// Changing how an array lies on the devices.
#pragma once

#include "partition/spread.h"

// `x` is the device's part, under `from`, of an array of this type. Returns its part under `to`.
pn_value *pn_reshard(pn_builder *builder, const pn_numbering *numbering, pn_value *x, pn_type type,
                     pn_spread from, pn_spread to);

// About how many bytes that makes each device receive.
double pn_reshard_price(const pn_numbering *numbering, pn_type type, pn_spread from, pn_spread to);
