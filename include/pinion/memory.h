// What the programs of this process use of their devices: memory and time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pinion/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  int64_t device_bytes, pinned_bytes, collective_bytes; // That each pool holds, in use or cached.
  int64_t free_bytes; // On the device now, taken by no process. -1 if it cannot tell.
  double seconds;     // That it has spent on timed runs.
} pn_usage;

// `device` counts from 0 among a client's own devices. Several clients' figures are added up.
PN_API pn_status pn_device_usage(int device, pn_usage *out);

// The device's `free_bytes` as they were just after a program was last compiled or loaded for any
// device of its client. -1 before the first. Of several clients, the last to do so counts.
PN_API pn_status pn_device_free_bytes_at_load(int device, int64_t *out);

// Waits for the work on each device, and gives the memory that the pools only cache back to the
// driver. What was preallocated stays. Returns how many bytes that was.
PN_API int64_t pn_release_cached_memory(void);

// Between these, every run is timed on its device, and is waited for. They may nest.
PN_API void pn_begin_timing_runs(void);
PN_API void pn_end_timing_runs(void);

#ifdef __cplusplus
}
#endif
