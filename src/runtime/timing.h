// The time that a device spends on runs, while pn_begin_timing_runs is in force.
#pragma once

#include "device/device.h"

// Zero-initialise. The stream lock guards all but `seconds`.
typedef struct {
  pn_native_timer *timer; // Made for the first timed run.
  int runs;               // In progress. There are several only during callbacks.
  _Atomic double seconds;
} pn_timing;

// These bracket the stream calls of a run. The second is only for a run that was `timed`.
pn_status pn_timing_begin_run(pn_timing *timing, pn_device *device, bool *timed);
void pn_timing_end_run(pn_timing *timing, pn_device *device);

void pn_timing_destroy_timer(pn_timing *timing, pn_device *device);
