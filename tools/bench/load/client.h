/* Clients that make visits: connect, ask for pages with pauses between them, linger, close. */
#pragma once

#include "plan.h"
#include "tally.h"

#include <ev.h>
#include <sys/queue.h>

struct crowd {
    struct plan plan;
    struct tally tally;
    struct ev_loop *loop;
    double count_from; /* pages due earlier are the warm-up */
    bool stopping;
    size_t added;
    LIST_HEAD(, client) clients;
};

/* Adds a client whose first page is due at `due`. Its choices depend on `seed` alone. */
void client_add(struct crowd *crowd, double due, uint64_t seed);
/* No more pages start; clients in the middle of one leave when it ends. */
void client_dismiss_all(struct crowd *crowd);
