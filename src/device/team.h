// The process's team: a thread for each core, which takes up work within a microsecond when warm.
#pragma once

#include "base/status.h"

int pn_team_size(void); // Counting the caller.

// Calls `job` for each index below `count`, on the caller's thread and the process's team. While
// the team is busy, the caller does it all. One of the errors is returned.
pn_status pn_team_run(int count, pn_status (*job)(void *context, int index), void *context);
