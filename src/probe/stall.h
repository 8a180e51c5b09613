/* Tells workers that have ceased to serve from those that are idle, slow or short of CPU. */
#pragma once

#include "probe/listeners.h"

/* One listener's history; all zeros at first. */
struct stall {
    uint64_t cpu_ns;
    uint32_t queue;
    uint64_t ran_ms;      /* when a worker last used CPU time */
    uint64_t moved_ms;    /* when that happened, or the queue was empty or shrank */
    uint64_t examined_ms; /* when the workers' states were last read */
    uint64_t resumed_ms;  /* when they last turned out to have been merely blocked */
    unsigned resumptions;
    const char *cause; /* or NULL */
};

/* Processes' states as last read, since one process may serve thousands of listeners. */
struct stall_states {
    struct stall_state {
        pid_t pid;
        uint64_t read_ms;
        const char *halted; /* the cause, if it is stopped or frozen */
        bool runnable_known, runnable;
    } slots[1024];
};

/* The cause, or NULL if the listener is not stalled. */
const char *stall_judge(struct stall *stall, const struct listener *listener,
                        struct stall_states *states, uint64_t now_ms);
