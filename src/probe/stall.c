#include "probe/stall.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "probe/procfs.h"

enum {
    QUIET_MS = 900, /* four scans, even if the last is a little early */
    MAX_RESUMPTIONS = 3,
    RESUMPTION_MEMORY_MS = 60000
};

static const char stopped[] = "its worker is stopped";
static const char frozen[] = "its worker's cgroup is frozen";
static const char stuck[] = "its worker is stuck: clients wait, and it uses no CPU time";

static bool cgroup_is_frozen(const char *controllers, const char *path)
{
    char text[128];

    if (strcmp(controllers, "freezer") == 0)
        return procfs_read(text, sizeof(text), "/sys/fs/cgroup/freezer%s/freezer.state", path) &&
               strstr(text, "FROZEN");
    return !*controllers &&
           (procfs_read(text, sizeof(text), "/sys/fs/cgroup%s/cgroup.events", path) ||
            procfs_read(text, sizeof(text), "/sys/fs/cgroup/unified%s/cgroup.events", path)) &&
           strstr(text, "frozen 1");
}

static bool is_frozen(pid_t pid)
{
    char text[4096];

    if (!procfs_read(text, sizeof(text), "/proc/%d/cgroup", pid))
        return false;
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n"); /* NUMBER:CONTROLLERS:PATH */

        strsep(&line, ":");

        const char *controllers = strsep(&line, ":");
        if (line && cgroup_is_frozen(controllers, line))
            return true;
    }
    return false;
}

static struct stall_state *state_of(struct stall_states *states, pid_t pid, uint64_t now_ms)
{
    struct stall_state *state = &states->slots[(size_t)pid % COUNT_OF(states->slots)];

    if (state->pid == pid && state->read_ms == now_ms)
        return state;

    char letter = procfs_thread(pid, pid).state;
    *state = (struct stall_state){.pid = pid, .read_ms = now_ms};
    if (letter == 'T' || letter == 't')
        state->halted = stopped;
    else if (is_frozen(pid))
        state->halted = frozen;
    return state;
}

/* A thread that is throttled, or starved of CPU, uses no time but is runnable. */
static bool is_runnable(struct stall_state *state)
{
    DIR *list = state->runnable_known ? NULL : procfs_list("/proc/%d/task", state->pid);

    state->runnable_known = true;
    for (int tid; procfs_next(&list, &tid);)
        state->runnable = state->runnable || procfs_thread(state->pid, tid).state == 'R';
    return state->runnable;
}

static const char *examine(const struct listener *listener, struct stall_states *states,
                           bool overdue, uint64_t now_ms)
{
    const char *cause = NULL;

    for (size_t i = 0; i < listener->worker_count; i++) {
        struct stall_state *state = state_of(states, listener->workers[i].pid, now_ms);

        if (state->halted)
            cause = cause && cause != stuck ? cause : state->halted;
        else if (!overdue || is_runnable(state))
            return NULL;
        else if (!cause)
            cause = stuck;
    }
    return cause;
}

/* In nanoseconds, so that a single accept shows. */
static uint64_t workers_cpu_ns(const struct listener *listener)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < listener->worker_count; i++) {
        clockid_t clock;

        if (clock_getcpuclockid(listener->workers[i].pid, &clock) == 0)
            sum += clock_ns(clock);
    }
    return sum;
}

/* A worker that was taken for stuck and came back gets twice as long the next time. */
static void note_progress(struct stall *stall, const struct listener *listener, uint64_t now_ms)
{
    uint64_t cpu_ns = workers_cpu_ns(listener);
    bool ran = cpu_ns != stall->cpu_ns || listener->queue < stall->queue;

    if (ran && stall->cause == stuck) {
        stall->resumptions = MIN(stall->resumptions + 1, MAX_RESUMPTIONS);
        stall->resumed_ms = now_ms;
    } else if (now_ms - stall->resumed_ms > RESUMPTION_MEMORY_MS) {
        stall->resumptions = 0;
    }
    if (ran) {
        stall->ran_ms = now_ms;
        stall->cause = NULL;
    }
    if (ran || !stall->queue)
        stall->moved_ms = now_ms;
    stall->cpu_ns = cpu_ns;
    stall->queue = listener->queue;
}

const char *stall_judge(struct stall *stall, const struct listener *listener,
                        struct stall_states *states, uint64_t now_ms)
{
    note_progress(stall, listener, now_ms);

    bool overdue = now_ms - stall->moved_ms >= (uint64_t)QUIET_MS << stall->resumptions;
    bool stale = now_ms - MAX(stall->ran_ms, stall->examined_ms) >= QUIET_MS;
    if (stale || (overdue && !stall->cause)) {
        stall->examined_ms = now_ms;
        stall->cause = examine(listener, states, overdue, now_ms);
    }
    return stall->cause;
}
