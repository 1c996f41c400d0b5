// The roster: every running executor of the process, whichever client it belongs to.
#pragma once

#include "runtime/runtime.h"

void pn_roster_add(pn_executor *executor);
void pn_roster_remove(pn_executor *executor); // Accepts one that is not on it.

// Gives the first, from which `next_on_roster` leads on. None comes or goes until the unlock.
// Several threads may hold the lock at once, since each may wait for a stream meanwhile.
pn_executor *pn_roster_lock(void);
void pn_roster_unlock(void);
