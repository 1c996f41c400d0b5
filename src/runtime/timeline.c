#include "runtime/timeline.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/threads.h"

enum { SPINS_BEFORE_NAPPING = 1000, NAP_MICROSECONDS = 50 };

void pn_timeline_init(pn_timeline *timeline, pn_device *device) {
  *timeline = (pn_timeline){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void pn_timeline_destroy(pn_timeline *timeline) {
  pn_device *device = timeline->device;
  for (int i = 0; i < PN_TIMELINE_FENCES; i++) {
    if (timeline->ring[i].fence) device->backend->destroy_fence(device, timeline->ring[i].fence);
  }
  pn_status_destroy(timeline->fault);
}

void pn_timeline_add_user(pn_timeline *timeline, pn_timeline_user *user) {
  pthread_mutex_lock(&timeline->lock);
  user->next = timeline->users;
  if (user->next) user->next->link = &user->next;
  user->link = &timeline->users;
  timeline->users = user;
  pthread_mutex_unlock(&timeline->lock);
}

void pn_timeline_remove_user(pn_timeline *timeline, pn_timeline_user *user) {
  pn_timeline_wait(timeline, user->latest);
  pthread_mutex_lock(&timeline->lock);
  *user->link = user->next;
  if (user->next) user->next->link = user->link;
  pthread_mutex_unlock(&timeline->lock);
}

static pn_status name_suspects(const pn_timeline *timeline, pn_status fault) {
  if (!fault) return NULL;
  char names[1024] = "";
  for (const pn_timeline_user *user = timeline->users; user; user = user->next) {
    size_t length = strlen(names);
    if (user->latest > timeline->done)
      snprintf(names + length, sizeof names - length, "%s%s", length ? " or " : " in ", user->name);
  }
  return pn_status_in(fault, "the device failed%s, and is lost to this process", names);
}

pn_ticket pn_timeline_issue(pn_timeline *timeline) {
  return timeline->device->backend->synchronous ? 0 : ++timeline->issued;
}

static int newest(const pn_timeline *timeline) {
  return (timeline->oldest + timeline->pending - 1) % PN_TIMELINE_FENCES;
}

// When the ring is full, its newest fence moves later.
static pn_status cover(pn_timeline *timeline, pn_ticket ticket) {
  if (timeline->pending && timeline->ring[newest(timeline)].covers >= ticket) return NULL;
  if (timeline->pending < PN_TIMELINE_FENCES) timeline->pending++;
  pn_device *device = timeline->device;
  pn_fence **fence = &timeline->ring[newest(timeline)].fence;
  if (!*fence) PN_TRY(device->backend->create_fence(device, fence));
  timeline->ring[newest(timeline)].covers = timeline->issued;
  return device->backend->signal(device, device->stream, *fence);
}

static pn_status advance(pn_timeline *timeline, pn_ticket ticket) {
  PN_TRY(cover(timeline, ticket));
  pn_device *device = timeline->device;
  while (timeline->done < ticket) {
    bool reached = false;
    PN_TRY(device->backend->poll(device, timeline->ring[timeline->oldest].fence, &reached));
    if (!reached) break;
    timeline->done = timeline->ring[timeline->oldest].covers;
    timeline->oldest = (timeline->oldest + 1) % PN_TIMELINE_FENCES;
    timeline->pending--;
  }
  return NULL;
}

// The lock is held for one quick call to the driver, far less than it takes to sleep and wake.
static void update(pn_timeline *timeline, pn_status (*change)(pn_timeline *, pn_ticket),
                   pn_ticket ticket) {
  while (!pn_timeline_passed(timeline, ticket)) {
    if (pthread_mutex_trylock(&timeline->lock) == 0) {
      if (!pn_timeline_passed(timeline, ticket))
        timeline->fault = name_suspects(timeline, change(timeline, ticket));
      pthread_mutex_unlock(&timeline->lock);
      return;
    }
    pn_spin_briefly();
  }
}

void pn_timeline_mark(pn_timeline *timeline, pn_ticket ticket) { update(timeline, cover, ticket); }

bool pn_timeline_passed(const pn_timeline *timeline, pn_ticket ticket) {
  return ticket <= timeline->done || timeline->fault;
}

bool pn_timeline_poll(pn_timeline *timeline, pn_ticket ticket) {
  update(timeline, advance, ticket);
  return pn_timeline_passed(timeline, ticket);
}

void pn_timeline_wait(pn_timeline *timeline, pn_ticket ticket) {
  for (int64_t spins = 0; !pn_timeline_poll(timeline, ticket); spins++) {
    if (spins < SPINS_BEFORE_NAPPING) {
      pn_spin_briefly();
    } else {
      usleep(NAP_MICROSECONDS);
    }
  }
  // It may be only a fence that failed, while the work goes on.
  pn_device *device = timeline->device;
  if (ticket > timeline->done) pn_status_destroy(device->backend->finish(device, device->stream));
}

pn_status pn_timeline_outcome(const pn_timeline *timeline, pn_ticket ticket) {
  return ticket <= timeline->done ? NULL : timeline->fault;
}
