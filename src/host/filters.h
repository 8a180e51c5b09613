#pragma once

#include <stdbool.h>

#include "host/host.h"

/* Whether the device's clsact has any tc filter. True, too, if that can't be told. */
bool host_has_tc_filters(struct host *host, int ifindex);
