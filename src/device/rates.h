// The rates of a GPU: from a measured profile, or else scaled from those of a similar chip.
#pragma once

#include "base/status.h"
#include "target/target.h"

// Scales the rates of `target`, which were `model`'s, to its own processors and clock.
void pn_gpu_scale_rates(const pn_target *model, pn_target *target);

// Takes the rates of PINION_PROFILE, or else of a built-in profile measured on such a card.
pn_status pn_gpu_use_profile(pn_target *target);
