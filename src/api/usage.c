// What all the clients of the process use of their devices' memory, for the public API.
#include "base/process.h"
#include "pinion/memory.h"
#include "runtime/executor.h"
#include "runtime/roster.h"

static pn_status not_open(int device) {
  return pn_fail(PN_NOT_FOUND, "no device %d is open", device);
}

static void add_pools(pn_executor *executor, pn_usage *usage) {
  usage->device_bytes += pn_pool_stats(&executor->pools[PN_MEMORY_DEVICE]).reserved;
  usage->pinned_bytes += pn_pool_stats(&executor->pools[PN_MEMORY_PINNED_HOST]).reserved;
  usage->collective_bytes += pn_pool_stats(&executor->collective).reserved;
}

pn_status pn_device_usage(int device, pn_usage *out) {
  PN_TRY(pn_check_attached());
  bool found = false;
  *out = (pn_usage){0};
  for (pn_executor *executor = pn_roster_lock(); executor; executor = executor->next_on_roster) {
    if (executor->index != device) continue;
    found = true;
    add_pools(executor, out);
    out->free_bytes = pn_device_free_bytes(executor->device);
    out->seconds += executor->timing.seconds;
  }
  pn_roster_unlock();
  return found ? NULL : not_open(device);
}

pn_status pn_device_free_bytes_at_load(int device, int64_t *out) {
  *out = -1;
  PN_TRY(pn_check_attached());
  const pn_executor *latest = NULL;
  for (pn_executor *executor = pn_roster_lock(); executor; executor = executor->next_on_roster) {
    if (executor->index == device && (!latest || executor->last_load > latest->last_load))
      latest = executor;
  }
  if (latest) *out = latest->free_bytes_at_load;
  pn_roster_unlock();
  return latest ? NULL : not_open(device);
}

static int64_t held_bytes(pn_executor *executor) {
  pn_usage usage = {0};
  add_pools(executor, &usage);
  return usage.device_bytes + usage.pinned_bytes + usage.collective_bytes;
}

int64_t pn_release_cached_memory(void) {
  if (pn_is_detached()) return 0;
  int64_t released = 0;
  for (pn_executor *executor = pn_roster_lock(); executor; executor = executor->next_on_roster) {
    pn_status_destroy(pn_executor_lock(executor));
    int64_t before = held_bytes(executor);
    pn_executor_trim(executor);
    int64_t after = held_bytes(executor); // Other threads may have allocated meanwhile.
    if (after < before) released += before - after;
    pn_executor_unlock(executor);
  }
  pn_roster_unlock();
  return released;
}
