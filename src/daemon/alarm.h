/* Logs when the packet path begins, and ceases, to turn connections away or lose packets. */
#pragma once

#include "daemon/model.h"

enum {
    ALARM_INTERVAL_MS = 1000
};

enum alarm_kind {
    ALARM_TABLE_FULL,
    ALARM_FLOOD,
    ALARM_NO_ROUTE,
    ALARM_COUNT
};

struct alarms {
    bool primed;
    struct alarm {
        uint64_t seen, at_start;    /* its counter */
        unsigned quiet_checks_left; /* 0: not raised */
    } items[ALARM_COUNT];
};

void alarms_check(struct alarms *alarms, const struct model *model);
