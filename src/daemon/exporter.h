/* HTTP /metrics. */
#pragma once

#include <ev.h>

#include "daemon/balancer.h"

struct exporter;

/*
 * To move the port, open the new exporter with the old one as `previous` (else NULL), whose
 * address it may overlap. Then close the old one, or the new one if the reload is given up.
 * Port 0 succeeds and gives NULL. The balancer is first used when the loop runs.
 */
int exporter_open(struct ev_loop *loop, struct balancer *balancer, const struct endpoint *endpoint,
                  const struct exporter *previous, struct exporter **exporter, struct error *error);
/* Takes NULL. */
void exporter_close(struct exporter *exporter);
