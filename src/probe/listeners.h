/*
 * The listening sockets of this network namespace, and the workers behind them.
 *
 * Sockets and queues need no privilege; `mptcp` needs CAP_NET_ADMIN. Workers, `cpus`, `stalled`,
 * `reuseport` and listener_duplicate need the workers' PID namespace and, for other users'
 * processes, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH. Without those a listener has no workers.
 */
#pragma once

#include <sys/types.h>

#include "base/address.h"
#include "base/cpus.h"
#include "base/error.h"

struct listener_worker {
    pid_t pid;
    int fd; /* the listener's number in that process */
};

struct listener {
    int protocol;          /* IPPROTO_TCP, or IPPROTO_UDP for an unconnected socket */
    int family;            /* of the socket */
    struct endpoint bound; /* a v4-mapped address is given as IPv4 */
    unsigned device;       /* the interface index that it is bound to, or 0 */
    bool v6only, reuseport, mptcp;
    uint64_t cookie, inode;
    uint32_t queue, backlog; /* TCP: connections not yet accepted; UDP: bytes not yet read */

    /* Those that poll it by epoll or, where none does, those that hold it. Empty until found. */
    const struct listener_worker *workers;
    size_t worker_count;
    cpu_set_t cpus; /* where the threads that serve it may run; kept while workers are replaced */
    bool settling;  /* it is new, and its workers may still be starting */

    bool stalled;            /* nobody is accepting: every worker is stopped, frozen or stuck */
    const char *stall_cause; /* in words, a constant; "" unless stalled */
};

struct listener_list {
    const struct listener *items;
    size_t count;
};

struct listeners;

struct listeners *listeners_new(void);
void listeners_free(struct listeners *listeners);
/* Makes the next scan wait, for some seconds at most, until it knows the workers. */
void listeners_be_patient(struct listeners *listeners);

/*
 * Finds the listeners on `ports`, which may repeat. Call it about every 250 ms with clock_ms():
 * stalls are judged across calls, and a thread searches /proc meanwhile, so a new socket's workers
 * may come a scan or two after it.
 * `*found` lasts until the next scan that succeeds; a failed one leaves it alone.
 */
int listeners_scan(struct listeners *listeners, const uint16_t *ports, size_t port_count,
                   uint64_t now_ms, struct listener_list *found, struct error *error);

/*
 * The part of a scan's list that the kernel would give traffic for `destination` that arrives on
 * interface `device` (0: on none that a socket is bound to): one socket or a reuseport group.
 * A wildcard destination stands for an address that has no listener of its own.
 */
struct listener_list listeners_match(struct listener_list all, int protocol,
                                     const struct endpoint *destination, unsigned device);

/*
 * A descriptor of the very socket, or a negative errno. Close it at once: while it is open, the
 * port of a server that has exited stays bound. For MPTCP it is the socket that the server holds.
 */
int listener_duplicate(const struct listener *listener, struct error *error);
