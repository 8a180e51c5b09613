/* A network device that carries nothing. Its state is a signal that any routing daemon can follow,
 * and it vanishes with the process, however that ends. */
#pragma once

#include <net/if.h>
#include <stdbool.h>

#include "base/error.h"

struct beacon {
    char name[IF_NAMESIZE];
    int device, control;
};

/* It starts down. -EINVAL for a bad name. */
int beacon_open(struct beacon *beacon, const char *name, struct error *error);
int beacon_set(const struct beacon *beacon, bool up, struct error *error);
void beacon_close(struct beacon *beacon);
