/* Works out each service's gates and targets from the config, the routes and the listeners. */
#pragma once

#include "daemon/model.h"

void wiring_front(struct model *model);
void wiring_local(struct model *model);

/* For those two. A gate or target that gets no id is left out, and NULL is returned. */
struct gate *wiring_add_gate(struct service *service, const struct endpoint *address);
struct target *wiring_add_target(struct gate *gate, struct die *die, struct endpoint_key key);
void wiring_finish(struct service *service);
