#include "daemon/alarm.h"

#include <inttypes.h>

#include "base/log.h"
#include "dataplane/readings.h"

enum {
    QUIET_CHECKS = 10
};

static const struct {
    const char *name, *meaning, *unit;
} words[ALARM_COUNT] = {
    [ALARM_TABLE_FULL] = {"flow table full",
                          "connections are refused or go untracked; raise max-flows",
                          "refused or untracked"},
    [ALARM_FLOOD] = {"flood", "new connections are placed by hash", "placed by hash"},
    [ALARM_NO_ROUTE] = {"no route", "packets are dropped; dielbctl trace shows which", "dropped"},
};

static void read_counters(const struct model *model, uint64_t counts[ALARM_COUNT])
{
    struct totals totals;

    readings_totals(model->dataplane, &totals);
    counts[ALARM_TABLE_FULL] = totals.drops[DROP_TABLE_FULL];
    counts[ALARM_NO_ROUTE] = totals.drops[DROP_NO_ROUTE];
    counts[ALARM_FLOOD] = 0;
    for (size_t i = 0; i < model->service_count; i++) {
        union counter_row sum;

        readings_counters(model->dataplane, model->services[i].id, &sum);
        counts[ALARM_TABLE_FULL] += sum.fallbacks[FALLBACK_TABLE_FULL];
        counts[ALARM_FLOOD] += sum.fallbacks[FALLBACK_FLOOD];
    }
}

void alarms_check(struct alarms *alarms, const struct model *model)
{
    uint64_t counts[ALARM_COUNT];

    read_counters(model, counts);
    for (int i = 0; i < ALARM_COUNT; i++) {
        struct alarm *alarm = &alarms->items[i];

        if (alarms->primed && counts[i] > alarm->seen) {
            if (!alarm->quiet_checks_left) {
                alarm->at_start = alarm->seen;
                log_warning("%s, with %" PRIu64 " flows and max-flows %u: %s", words[i].name,
                            model_count_flows(model), model->config->max_flows, words[i].meaning);
            }
            alarm->quiet_checks_left = QUIET_CHECKS;
        } else if (alarm->quiet_checks_left && !--alarm->quiet_checks_left) {
            log_info("%s: over, after %" PRIu64 " were %s", words[i].name,
                     counts[i] > alarm->at_start ? counts[i] - alarm->at_start : 0, words[i].unit);
        }
        alarm->seen = counts[i];
    }
    alarms->primed = true;
}
