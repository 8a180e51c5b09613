#include "probe/search.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "probe/procfs.h"

enum {
    QUICK_DESCRIPTORS = 1024,
    MAX_KCMP_SOCKETS = 8, /* up to here, asking for each is cheaper than printing the whole epoll */
    THREAD_SAMPLES = 10,  /* a millisecond apart */
    NEW_PROCESS_MS = 3000
};

struct search {
    pthread_t thread;
    atomic_bool interrupted;
    bool thorough;
    uint64_t *inodes;
    size_t inode_count;
    struct search_result result;
};

struct held {
    uint64_t inode; /* first, so that it sorts as an inode does */
    int fd;
    bool polled;
};

struct thread {
    pid_t tid;
    int epoll; /* that it was seen waiting on, or -1 */
};

struct process {
    pid_t pid;
    bool is_new;
    struct held *sockets;
    int *epolls;
    struct thread *threads;
    size_t socket_count, epoll_count, thread_count;
};

static int compare_inodes(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

static int compare_holdings(const void *a, const void *b)
{
    const struct holding *first = a;
    const struct holding *second = b;

    if (first->inode != second->inode)
        return compare_inodes(&first->inode, &second->inode);
    return first->polls != second->polls ? second->polls - first->polls : first->pid - second->pid;
}

static void list_descriptors(const struct search *search, struct process *process)
{
    DIR *list = procfs_list("/proc/%d/fd", process->pid);
    unsigned others = 0;

    for (int fd; !search->interrupted && procfs_next(&list, &fd);) {
        struct procfs_descriptor found = procfs_descriptor(process->pid, fd);
        bool lacks_epoll = process->socket_count && !process->epoll_count;

        if (found.is_epoll)
            *APPEND(process->epolls, process->epoll_count) = fd;
        else if (bsearch(&found.socket_inode, search->inodes, search->inode_count, sizeof(uint64_t),
                         compare_inodes))
            *APPEND(process->sockets, process->socket_count) =
                (struct held){.inode = found.socket_inode, .fd = fd};
        else if (++others > QUICK_DESCRIPTORS && !search->thorough && !lacks_epoll)
            break;
    }
    if (list)
        closedir(list);
}

/* The epoll that a thread is waiting on, or -1. */
static int awaited_epoll(pid_t pid, pid_t tid)
{
    char text[64];
    char *arguments;

    if (!procfs_read(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, tid))
        return -1;

    long call = strtol(text, &arguments, 10);
    bool waits = call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
#ifdef SYS_epoll_wait
    waits |= call == SYS_epoll_wait;
#endif
    return waits ? (int)strtol(arguments, NULL, 16) : -1;
}

static bool has_waiter(const struct process *process, int epoll)
{
    for (size_t i = 0; i < process->thread_count; i++)
        if (process->threads[i].epoll == epoll)
            return true;
    return false;
}

/* Threads share their descriptors, so only catching one in its wait tells whose an epoll is. */
static void find_waiter(struct process *process, int epoll)
{
    if (process->thread_count == 1)
        process->threads[0].epoll = epoll;
    for (int sample = 0; sample < THREAD_SAMPLES && !has_waiter(process, epoll); sample++) {
        if (sample)
            usleep(1000);
        for (size_t i = 0; i < process->thread_count; i++)
            if (process->threads[i].epoll < 0)
                process->threads[i].epoll = awaited_epoll(process->pid, process->threads[i].tid);
    }
}

static void add_holding(struct search *search, const struct process *process,
                        const struct held *socket, pid_t tid, bool guessed)
{
    *APPEND(search->result.holdings, search->result.count) = (struct holding){
        .inode = socket->inode,
        .pid = process->pid,
        .tid = tid,
        .fd = socket->fd,
        .polls = socket->polled,
        .tentative = guessed || process->is_new,
    };
}

/* Without a known waiter, it may be any thread that does not wait on another epoll. */
static void add_pollers(struct search *search, const struct process *process, int epoll,
                        const struct held *socket)
{
    bool guessed = !has_waiter(process, epoll);
    size_t before = search->result.count;

    for (size_t i = 0; i < process->thread_count; i++)
        if (process->threads[i].epoll == (guessed ? -1 : epoll))
            add_holding(search, process, socket, process->threads[i].tid, guessed);
    if (search->result.count == before) /* one epoll inside another */
        add_holding(search, process, socket, process->pid, false);
}

static bool ask_kcmp(const struct process *process, int epoll, bool *polled)
{
    for (size_t i = 0; i < process->socket_count; i++) {
        int fd = process->sockets[i].fd;
        struct kcmp_epoll_slot slot = {.efd = (uint32_t)epoll, .tfd = (uint32_t)fd};
        long order = syscall(SYS_kcmp, process->pid, process->pid, KCMP_EPOLL_TFD, fd, &slot);

        if (order < 0 && errno != ENOENT)
            return false;
        polled[i] = order == 0;
    }
    return true;
}

static void read_fdinfo(const struct process *process, int epoll, bool *polled)
{
    FILE *file = procfs_open("/proc/%d/fdinfo/%d", process->pid, epoll);
    char line[256];
    uint64_t inode;

    if (!file)
        return;
    while (fgets(line, sizeof(line), file)) {
        if (strncmp(line, "tfd:", 4) != 0 || !procfs_number(line, " ino:", 16, &inode))
            continue;

        const struct held *socket = bsearch(&inode, process->sockets, process->socket_count,
                                            sizeof(*socket), compare_inodes);
        if (socket)
            polled[socket - process->sockets] = true;
    }
    fclose(file);
}

static void examine_epoll(struct search *search, struct process *process, int epoll)
{
    bool *polled = NEW_ARRAY(bool, process->socket_count);

    if (process->socket_count > MAX_KCMP_SOCKETS || !ask_kcmp(process, epoll, polled))
        read_fdinfo(process, epoll, polled);
    if (memchr(polled, true, process->socket_count))
        find_waiter(process, epoll);
    for (size_t i = 0; i < process->socket_count; i++) {
        if (polled[i]) {
            process->sockets[i].polled = true;
            add_pollers(search, process, epoll, &process->sockets[i]);
        }
    }
    free(polled);
}

static void examine_holder(struct search *search, struct process *process)
{
    DIR *list = procfs_list("/proc/%d/task", process->pid);
    uint64_t started_ms = procfs_thread(process->pid, process->pid).started_ms;

    process->is_new = clock_ns(CLOCK_BOOTTIME) / 1000000 < started_ms + NEW_PROCESS_MS;
    for (int tid; procfs_next(&list, &tid);)
        *APPEND(process->threads, process->thread_count) = (struct thread){tid, -1};
    qsort(process->sockets, process->socket_count, sizeof(*process->sockets), compare_inodes);
    for (size_t i = 0; i < process->epoll_count && !search->interrupted; i++)
        examine_epoll(search, process, process->epolls[i]);
    for (size_t i = 0; i < process->socket_count; i++)
        for (size_t j = 0; j < process->thread_count && !process->sockets[i].polled; j++)
            add_holding(search, process, &process->sockets[i], process->threads[j].tid, false);
}

static void *run(void *context)
{
    struct search *search = context;
    struct search_result *result = &search->result;
    DIR *list = procfs_list("/proc");

    qsort(search->inodes, search->inode_count, sizeof(uint64_t), compare_inodes);
    for (int pid; procfs_next(&list, &pid);) {
        struct process process = {.pid = pid};

        if (pid != getpid()) /* which holds duplicates for a moment */
            list_descriptors(search, &process);
        if (process.socket_count)
            examine_holder(search, &process);
        free(process.sockets);
        free(process.epolls);
        free(process.threads);
    }
    if (result->count)
        qsort(result->holdings, result->count, sizeof(*result->holdings), compare_holdings);
    result->cpu_ms = clock_ns(CLOCK_THREAD_CPUTIME_ID) / 1000000;
    return NULL;
}

static void release(struct search *search)
{
    free(search->inodes);
    free(search);
}

struct search *search_start(uint64_t *inodes, size_t count, bool thorough)
{
    struct search *search = NEW(struct search);
    pthread_attr_t attributes;
    sigset_t signals;

    search->inodes = inodes;
    search->inode_count = count;
    search->thorough = thorough;
    sigfillset(&signals);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &signals);

    int failure = pthread_create(&search->thread, &attributes, run, search);
    pthread_attr_destroy(&attributes);
    if (!failure)
        return search;
    release(search);
    return NULL;
}

bool search_finish(struct search *search, unsigned wait_ms, struct search_result *result)
{
    uint64_t ns = clock_ns(CLOCK_MONOTONIC) + wait_ms * UINT64_C(1000000);
    struct timespec limit = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};

    if (pthread_clockjoin_np(search->thread, NULL, CLOCK_MONOTONIC, &limit) != 0)
        return false;
    *result = search->result;
    release(search);
    return true;
}

void search_interrupt(struct search *search)
{
    search->interrupted = true;
}

void search_free(struct search *search)
{
    if (!search)
        return;
    search_interrupt(search);
    pthread_join(search->thread, NULL);
    free(search->result.holdings);
    release(search);
}
