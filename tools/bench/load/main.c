/* bench-load: seeded HTTP load that goes on arriving however slow the server is. */
#include "base/files.h"
#include "client.h"
#include "draw.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Arrivals are set up this far ahead, so each starts on a timer of its own. */
#define LOOK_AHEAD_S 0.1

struct run {
    struct crowd crowd;
    uint64_t random;
    double next_arrival, stopped_at;
    ev_timer arrivals, end;
    ev_signal signals[2];
};

static void on_arrivals(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct run *run = ev_userdata(loop);

    (void)timer, (void)events;
    while (run->next_arrival < ev_now(loop) + LOOK_AHEAD_S) {
        client_add(&run->crowd, run->next_arrival, draw_bits(&run->random));
        run->next_arrival += draw_exponential(&run->random, 1 / run->crowd.plan.rate);
    }
}

/* The loop ends by itself when the last client has left. */
static void stop(struct ev_loop *loop)
{
    struct run *run = ev_userdata(loop);

    run->stopped_at = ev_now(loop);
    ev_timer_stop(loop, &run->arrivals);
    ev_timer_stop(loop, &run->end);
    client_dismiss_all(&run->crowd);
}

static void on_end(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)timer, (void)events;
    stop(loop);
}

static void on_signal(struct ev_loop *loop, ev_signal *signal, int events)
{
    const struct run *run = ev_userdata(loop);

    (void)signal, (void)events;
    if (!run->crowd.stopping)
        stop(loop);
}

static void start(struct run *run, struct ev_loop *loop)
{
    const struct plan *plan = &run->crowd.plan;

    ev_set_userdata(loop, run);
    run->crowd.loop = loop;
    run->crowd.count_from = ev_now(loop) + plan->warmup;
    run->random = (uint64_t)plan->seed;
    run->next_arrival = ev_now(loop);
    for (int i = 0; i < 2; i++) {
        ev_signal_init(&run->signals[i], on_signal, i ? SIGINT : SIGTERM);
        ev_signal_start(loop, &run->signals[i]);
        ev_unref(loop);
    }
    ev_timer_init(&run->end, on_end, plan->warmup + plan->duration, 0);
    ev_timer_start(loop, &run->end);
    ev_timer_init(&run->arrivals, on_arrivals, 0, LOOK_AHEAD_S / 2);
    if (plan->rate > 0)
        ev_timer_start(loop, &run->arrivals);
    for (unsigned i = 0; i < (unsigned)plan->clients; i++)
        client_add(&run->crowd, ev_now(loop) + plan->think * i / plan->clients,
                   draw_bits(&run->random));
}

int main(int argc, char **argv)
{
    struct run run = {.crowd.plan = plan_parse(argc, argv)};

    files_raise_limit();
    start(&run, EV_DEFAULT);
    fputs("started\n", stderr);
    ev_run(run.crowd.loop, 0);
    tally_print(&run.crowd.tally, fmax(0, run.stopped_at - run.crowd.count_from));
    tally_free(&run.crowd.tally);
    free(run.crowd.plan.targets.items);
    free(run.crowd.plan.sources.items);
    return EXIT_SUCCESS;
}
