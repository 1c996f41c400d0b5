#include "runtime/timing.h"

#include <math.h>
#include <stdatomic.h>

#include "pinion/memory.h"

static atomic_int requests;

void pn_begin_timing_runs(void) { requests++; }
void pn_end_timing_runs(void) { requests--; }

void pn_timing_destroy_timer(pn_timing *timing, pn_device *device) {
  if (timing->timer) device->backend->timer->destroy(timing->timer);
  timing->timer = NULL;
}

static pn_status start_timer(pn_timing *timing, pn_device *device) {
  const pn_timer_calls *calls = device->backend->timer;
  pn_status status = timing->timer ? NULL : calls->create(device, device->stream, &timing->timer);
  if (!status) status = calls->start(timing->timer, false);
  if (status) pn_timing_destroy_timer(timing, device);
  return status;
}

pn_status pn_timing_begin_run(pn_timing *timing, pn_device *device, bool *timed) {
  *timed = false;
  if (requests <= 0 || !device->backend->timer) return NULL;
  if (!timing->runs) PN_TRY(start_timer(timing, device));
  timing->runs++;
  *timed = true;
  return NULL;
}

// A failure here is the device's, which the run reports by itself.
void pn_timing_end_run(pn_timing *timing, pn_device *device) {
  if (--timing->runs) return;
  double seconds = 0;
  pn_status_destroy(device->backend->timer->stop(timing->timer, &seconds));
  timing->seconds = timing->seconds + fmax(seconds, 0) + device->target.launch_seconds;
}
