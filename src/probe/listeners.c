/* Remembers each socket's workers from scan to scan, and decides when to search for them again. */
#include "probe/listeners.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "probe/procfs.h"
#include "probe/search.h"
#include "probe/sockets.h"
#include "probe/stall.h"

enum {
    SEARCH_WAIT_MS = 10, /* enough on a small machine for a new socket's first scan to be whole */
    PATIENT_WAIT_MS = 15000,
    RETRY_MS = 200,
    MAX_RETRY_DOUBLINGS = 5,
    URGENT_SEARCHES = 3,
    REST_FACTOR = 50, /* other searches take 2% of a CPU at most */
    REFRESH_BUDGET_MS = 2
};

struct worker_thread {
    pid_t pid, tid;
};

/* What outlasts a scan, for the listener of the same index. */
struct record {
    struct listener_worker *workers;
    struct worker_thread *threads;
    size_t worker_count, thread_count;
    cpu_set_t cpus;
    bool reuseport, was_polled;
    bool settled; /* its pollers are known, and nothing suggests that they have changed */
    bool sought;  /* by the search that is under way */
    unsigned searches;
    uint64_t next_search_ms;
    struct stall stall;
};

struct listeners {
    struct listener *items;
    struct record *records;
    size_t count, next_refresh;
    struct search *search;
    bool thorough, interrupted, patient;
    uint64_t rest_until_ms;
    struct stall_states states;
};

struct listeners *listeners_new(void)
{
    return NEW(struct listeners);
}

void listeners_be_patient(struct listeners *listeners)
{
    listeners->patient = true;
}

static void forget_workers(struct record *record)
{
    free(record->workers);
    free(record->threads);
    record->workers = NULL;
    record->threads = NULL;
    record->worker_count = record->thread_count = 0;
}

static void free_lists(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        forget_workers(&listeners->records[i]);
    free(listeners->records);
    free(listeners->items);
}

void listeners_free(struct listeners *listeners)
{
    if (!listeners)
        return;
    search_free(listeners->search);
    free_lists(listeners);
    free(listeners);
}

static void replace_items(struct listeners *listeners, struct listener *items, size_t count)
{
    struct record *records = NEW_ARRAY(struct record, count);

    for (size_t fresh = 0, old = 0; fresh < count && old < listeners->count;) {
        int order = sockets_compare(&items[fresh], &listeners->items[old]);

        if (order == 0) {
            records[fresh] = listeners->records[old];
            listeners->records[old] = (struct record){0};
        }
        fresh += order <= 0;
        old += order >= 0;
    }
    free_lists(listeners);
    listeners->items = items;
    listeners->records = records;
    listeners->count = count;
}

static void add_affinity(cpu_set_t *cpus, pid_t tid)
{
    cpu_set_t own;

    if (sched_getaffinity(tid, sizeof(own), &own) == 0)
        CPU_OR(cpus, cpus, &own);
}

/* With no worker left the last reading stays, so that a reload does not blank it. */
static void read_affinity(struct record *record)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (size_t i = 0; i < record->thread_count; i++)
        add_affinity(&cpus, record->threads[i].tid);
    if (CPU_COUNT(&cpus))
        record->cpus = cpus;
    else
        record->settled = false;
}

/* Both lists are ordered by process. */
static void drop_orphaned_threads(struct record *record)
{
    size_t kept = 0;

    for (size_t i = 0, worker = 0; i < record->thread_count && worker < record->worker_count;) {
        pid_t pid = record->workers[worker].pid;

        if (record->threads[i].pid == pid)
            record->threads[kept++] = record->threads[i];
        if (record->threads[i].pid <= pid)
            i++;
        else
            worker++;
    }
    record->thread_count = kept;
}

/* A worker that is on its way out closes its listeners long before it exits. */
static void drop_departed(struct record *record, uint64_t inode)
{
    size_t kept = 0;

    for (size_t i = 0; i < record->worker_count; i++)
        if (procfs_descriptor(record->workers[i].pid, record->workers[i].fd).socket_inode == inode)
            record->workers[kept++] = record->workers[i];
    if (kept == record->worker_count)
        return;
    record->worker_count = kept;
    if (!kept || record->settled) {
        record->searches = kept ? URGENT_SEARCHES : 0;
        record->next_search_ms = 0;
    }
    record->settled = false;
    drop_orphaned_threads(record);
}

/* In rotation: with thousands of listeners, a round takes several scans. */
static void refresh_workers(struct listeners *listeners)
{
    uint64_t end_ms = clock_ms() + REFRESH_BUDGET_MS;

    for (size_t done = 0; done < listeners->count && (!done || clock_ms() <= end_ms); done++) {
        size_t i = listeners->next_refresh++ % listeners->count;

        drop_departed(&listeners->records[i], listeners->items[i].inode);
        read_affinity(&listeners->records[i]);
    }
}

static bool is_urgent(const struct record *record)
{
    return record->searches < URGENT_SEARCHES;
}

static void publish(struct listener *listener, const struct record *record)
{
    listener->workers = record->workers;
    listener->worker_count = record->worker_count;
    listener->cpus = record->cpus;
    listener->reuseport = record->reuseport;
    listener->settling = listener->inode && !record->was_polled && is_urgent(record);
}

/* sock_diag does not report it. */
static void read_reuseport(struct listener *listener, struct record *record)
{
    struct error ignored;
    int value = 0;

    publish(listener, record);

    int fd = listener_duplicate(listener, &ignored);
    if (fd < 0)
        return;
    getsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &value, &(socklen_t){sizeof(value)});
    close(fd);
    record->reuseport = value;
}

static size_t first_holding(const struct search_result *result, uint64_t inode)
{
    size_t first = 0;

    for (size_t beyond = result->count; first < beyond;) {
        size_t middle = first + (beyond - first) / 2;

        if (result->holdings[middle].inode < inode)
            first = middle + 1;
        else
            beyond = middle;
    }
    return first;
}

static void adopt_workers(struct listener *listener, struct record *record,
                          const struct search_result *result)
{
    size_t first = first_holding(result, listener->inode);

    if (first == result->count || result->holdings[first].inode != listener->inode)
        return;

    bool polled = result->holdings[first].polls;
    /* Between two workers, or while one pauses, the others that hold it say nothing of its die. */
    if (!polled && record->was_polled && (record->worker_count || is_urgent(record)))
        return;
    forget_workers(record);
    record->settled = record->was_polled = polled;
    for (size_t i = first; i < result->count && result->holdings[i].inode == listener->inode; i++) {
        const struct holding *holding = &result->holdings[i];

        record->settled &= !holding->tentative;
        if (holding->polls != polled)
            continue;
        *APPEND(record->threads, record->thread_count) =
            (struct worker_thread){holding->pid, holding->tid};
        if (i == first || holding->pid != holding[-1].pid)
            *APPEND(record->workers, record->worker_count) =
                (struct listener_worker){holding->pid, holding->fd};
    }
    read_affinity(record);
    read_reuseport(listener, record);
}

static void collect_search(struct listeners *listeners, unsigned wait_ms, uint64_t now_ms)
{
    struct search_result result;

    if (!listeners->search || !search_finish(listeners->search, wait_ms, &result))
        return;
    listeners->search = NULL;
    listeners->rest_until_ms = now_ms + result.cpu_ms * REST_FACTOR;
    for (size_t i = 0; i < listeners->count; i++) {
        struct record *record = &listeners->records[i];

        if (record->sought && !listeners->interrupted) {
            adopt_workers(&listeners->items[i], record, &result);
            record->next_search_ms =
                now_ms + ((uint64_t)RETRY_MS << MIN(record->searches, MAX_RETRY_DOUBLINGS));
            record->searches++;
        }
        record->sought = false;
    }
    free(result.holdings);
}

/* A stalled worker may have been joined by a new one. The kernel's own sockets have no inode. */
static bool is_due(const struct listeners *listeners, size_t i, uint64_t now_ms)
{
    const struct record *record = &listeners->records[i];

    return listeners->items[i].inode && !record->sought && now_ms >= record->next_search_ms &&
           (!record->settled || record->stall.cause);
}

static unsigned urgent_wait_ms(const struct listeners *listeners)
{
    return listeners->patient ? PATIENT_WAIT_MS : SEARCH_WAIT_MS;
}

static void start_search(struct listeners *listeners, bool urgent, uint64_t now_ms)
{
    uint64_t *inodes = NULL;
    size_t count = 0;

    listeners->thorough = listeners->interrupted = false;
    for (size_t i = 0; i < listeners->count; i++) {
        struct record *record = &listeners->records[i];

        if (!is_due(listeners, i, now_ms) || is_urgent(record) != urgent)
            continue;
        record->sought = true;
        listeners->thorough |= !urgent && !record->worker_count;
        *APPEND(inodes, count) = listeners->items[i].inode;
    }
    if (!count)
        return;
    listeners->search = search_start(inodes, count, listeners->thorough);
    for (size_t i = 0; i < listeners->count && !listeners->search; i++)
        listeners->records[i].sought = false;
    collect_search(listeners, urgent ? urgent_wait_ms(listeners) : 0, now_ms);
}

static void plan_search(struct listeners *listeners, uint64_t now_ms)
{
    bool urgent = false;

    for (size_t i = 0; i < listeners->count; i++)
        urgent |= is_due(listeners, i, now_ms) && is_urgent(&listeners->records[i]);
    if (listeners->search && listeners->thorough && urgent) {
        /* It could take many seconds, while a restarted server waits. */
        listeners->interrupted = true;
        search_interrupt(listeners->search);
    }
    if (urgent)
        collect_search(listeners, urgent_wait_ms(listeners), now_ms);
    if (!listeners->search && (urgent || now_ms >= listeners->rest_until_ms))
        start_search(listeners, urgent, now_ms);
}

int listeners_scan(struct listeners *listeners, const uint16_t *ports, size_t port_count,
                   uint64_t now_ms, struct listener_list *found, struct error *error)
{
    struct listener *items;
    size_t count;
    int code = sockets_list(ports, port_count, &items, &count, error);

    if (code < 0)
        return code;
    replace_items(listeners, items, count);
    collect_search(listeners, 0, now_ms);
    refresh_workers(listeners);
    plan_search(listeners, now_ms);
    listeners->patient = false;
    for (size_t i = 0; i < count; i++) {
        struct record *record = &listeners->records[i];

        publish(&items[i], record);

        const char *cause = stall_judge(&record->stall, &items[i], &listeners->states, now_ms);
        items[i].stalled = cause != NULL;
        items[i].stall_cause = cause ? cause : "";
    }
    *found = (struct listener_list){items, count};
    return 0;
}
