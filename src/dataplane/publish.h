/* Writes a draft into the half of the plan that is not in use, and switches to it. */
#pragma once

#include "dataplane/draft.h"
#include "dataplane/instance.h"
#include "dielb/state.h"

/* After a failure the plan in use is as it was. */
int publish(struct instance *instance, const struct draft *draft, const struct devices *devices,
            const struct endpoint_slot *endpoints, struct error *error);
