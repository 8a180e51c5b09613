/*
 * A search of /proc for the threads behind some sockets. It has a thread of its own, because a
 * single read of a busy epoll's fdinfo can take a tenth of a second.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct holding {
    uint64_t inode;
    pid_t pid, tid;
    int fd;
    bool polls;
    bool tentative; /* the process is new, or its threads could not be told apart */
};

struct search_result {
    struct holding *holdings; /* by inode, pollers first, then by process; the caller frees it */
    size_t count;
    uint64_t cpu_ms;
};

struct search;

/*
 * Takes over `inodes`. Unless `thorough`, it gives up on a process after its first thousand or so
 * descriptors, where servers keep their listeners. NULL if no thread could be started.
 */
struct search *search_start(uint64_t *inodes, size_t count, bool thorough);
/* If it ends within `wait_ms`, gives the result and frees the search. */
bool search_finish(struct search *search, unsigned wait_ms, struct search_result *result);
/* Asks it to end soon, with a result that is incomplete. */
void search_interrupt(struct search *search);
void search_free(struct search *search);
