// Starting threads, and waiting for them without sleeping.
#pragma once

#include <pthread.h>

#include "base/status.h"

// With room on its stack for a vendor's compiler, or for a kernel's shared arrays.
pn_status pn_thread_start(pthread_t *thread, void *(*body)(void *), void *context);

void pn_spin_briefly(void); // A fraction of a microsecond.
