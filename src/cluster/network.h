// The transport between the GPUs of a job, and between its processes.
#pragma once

#include "cluster/job.h"
#include "device/transport.h"

typedef struct pn_network pn_network;

// Every process of the job calls this, with its devices. They are checked against process 0's, and
// GPUs take on its profile, so that all plan a program alike. Gives NULL where pn_local_transport
// serves: in a lone process, unless it has several `distinct` GPUs.
pn_status pn_network_create(pn_job *job, pn_device *const *devices, int count, bool distinct,
                            pn_network **out);

// The job has stopped. Cliques may be destroyed later, but not otherwise used. Accepts NULL.
void pn_network_release(pn_network *network);

const pn_transport *pn_network_transport(const pn_network *network); // Accepts NULL.
