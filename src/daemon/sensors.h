/* Local mode's readings: listeners, accept queues, CPU time and page allocations. */
#pragma once

#include "daemon/model.h"

enum {
    SENSORS_INTERVAL_MS = 250
};

struct sensors {
    struct listeners *listeners;
    struct load *load;
    uint64_t signature; /* of what decides the wiring */
};

/*
 * Fills `model->listeners`; if `patient`, waits until their workers are known.
 * True if the local services should be wired again.
 */
bool sensors_scan(struct sensors *sensors, struct model *model, bool patient);
/* Fills each local die's readings. */
void sensors_read(struct sensors *sensors, struct model *model);
void sensors_close(struct sensors *sensors);
