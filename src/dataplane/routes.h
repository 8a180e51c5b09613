/* Governs the routes that each CPU caches. */
#pragma once

#include "dataplane/dataplane.h"

/* Makes every CPU learn its routes again. */
void routes_end_period(struct dataplane *dataplane);
/* The host's routes may have changed: each client is looked up, until they are surveyed again. */
void routes_doubt(struct dataplane *dataplane);
/*
 * Lets nat replies share a default gateway's route for a little longer. Call it often, and only
 * while changes to the host's routes lead to routes_doubt.
 */
void routes_maintain(struct dataplane *dataplane, uint64_t now_ms);
