#include "profile/events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} kinds[PROFILE_EVENTS] = {
    [PROFILE_CYCLES] = {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    [PROFILE_INSTRUCTIONS] = {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    [PROFILE_CACHE_MISSES] = {"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    [PROFILE_REMOTE_ACCESSES] = {"remote_accesses", PERF_TYPE_HW_CACHE,
                                 PERF_COUNT_HW_CACHE_NODE | PERF_COUNT_HW_CACHE_OP_READ << 8 |
                                     PERF_COUNT_HW_CACHE_RESULT_MISS << 16},
    [PROFILE_CONTEXT_SWITCHES] = {"context_switches", PERF_TYPE_SOFTWARE,
                                  PERF_COUNT_SW_CONTEXT_SWITCHES},
};

/* One event on one die. */
struct counter {
    int *fds;
    size_t count;
    int failure; /* an errno */
};

struct profile_events {
    struct counter (*dies)[PROFILE_EVENTS];
    size_t die_count;
};

static void counter_open(struct counter *counter, enum profile_event event, const cpu_set_t *cpus)
{
    /* A pinned counter is never shared out in time and scaled: it is exact, or it fails. */
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = kinds[event].type,
                                         .config = kinds[event].config,
                                         .pinned = 1};

    for (int cpu = 0; cpu < CPU_SETSIZE && !counter->failure; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            counter->failure = errno;
        else
            *APPEND(counter->fds, counter->count) = fd;
    }
}

struct profile_events *profile_events_open(const struct topology *topology)
{
    struct profile_events *events = NEW(struct profile_events);

    files_raise_limit();
    events->die_count = topology->die_count;
    events->dies = memory_array(events->die_count, sizeof(*events->dies));
    for (size_t die = 0; die < events->die_count; die++) {
        for (int event = 0; event < PROFILE_EVENTS; event++)
            counter_open(&events->dies[die][event], event, &topology->dies[die].cpus);
    }
    return events;
}

void profile_events_close(struct profile_events *events)
{
    for (size_t die = 0; die < events->die_count; die++) {
        for (int event = 0; event < PROFILE_EVENTS; event++) {
            struct counter *counter = &events->dies[die][event];

            for (size_t i = 0; i < counter->count; i++)
                close(counter->fds[i]);
            free(counter->fds);
        }
    }
    free(events->dies);
    free(events);
}

const char *profile_event_name(enum profile_event event)
{
    return kinds[event].name;
}

int64_t profile_events_read(const struct profile_events *events, unsigned die,
                            enum profile_event event)
{
    const struct counter *counter = &events->dies[die][event];
    int64_t sum = 0, value;

    if (counter->failure)
        return PROFILE_MISSING;
    for (size_t i = 0; i < counter->count; i++) {
        if (read(counter->fds[i], &value, sizeof(value)) != sizeof(value))
            return PROFILE_MISSING;
        sum += value;
    }
    return sum;
}

const char *profile_events_lack(const struct profile_events *events, enum profile_event event)
{
    for (size_t die = 0; die < events->die_count; die++) {
        int failure = events->dies[die][event].failure;

        if (failure == EACCES || failure == EPERM)
            return "needs root or CAP_PERFMON";
        if (failure == EMFILE)
            return "too many open files";
        if (failure)
            return "this machine has no such counter";
        if (profile_events_read(events, die, event) == PROFILE_MISSING)
            return "other programs hold the processor's counters";
    }
    return NULL;
}
